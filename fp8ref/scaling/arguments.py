"""From the arguments of `quantize` to a Job."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..codec.dispatch import adapter_for, needs_adapter
from ..codec.operands import Array, as_array, refuse_masked
from ..codec.resolve import call_for
from ..codec.seeds import RandomLike, Seeded, as_random, random_dtype, seed_for, seeded_bits
from ..codec.threads import count_workers
from ..formats import Flags, get_mode
from .blocks import Shape, block_shape, grid_shape
from .jobs import Job
from .kernels import Kernels
from .schemes import TWO_LEVEL_RULES, SchemeLike, get_scheme

_INEXACT = Flags.INEXACT.value


@lru_cache(maxsize=1024, typed=True)
def _kernels(
    spec: Any, block: Any = None, scale_format: Any = None, scale_rule: Any = None, **keywords: Any
) -> Kernels:
    scheme = get_scheme(spec, block, scale_format, scale_rule)
    mode = get_mode(scheme.element_format, **keywords)
    if mode.flush_inputs or (
        scheme.element_format.nan_code is None and keywords.get("nan") is not None
    ):
        raise ValueError("quantising takes no flush_inputs, and no nan for elements that lack one")
    # Non-finite values are dealt with apart, so an infinite quotient is only an overflow.
    saturate = keywords.get("saturate") is None or bool(mode.saturate)
    return Kernels(scheme, replace(mode, saturate=saturate))


@lru_cache(maxsize=1024)
def _scale_reader(kernels: Kernels) -> Callable[[Array], Array]:
    """All that the format decides is looked up once: training passes a scale to every call."""
    fmt = kernels.scheme.scale_format
    must_be_exact, dtype = fmt.bits < 32, np.dtype(fmt.dtype)
    encode = call_for("encode", fmt, None, None, must_be_exact, {}).ufunc
    # Among codes, NaN, Inf and whatever is negative come above the top.
    valid = range(fmt.zero, fmt.top_code + 1)

    def read(scale: Array) -> Array:
        codes = encode(scale)
        if must_be_exact:
            codes, flags = codes
            if np.count_nonzero(flags & _INEXACT):
                raise ValueError(f"scale has values that {fmt} scales cannot hold")
        codes = np.asarray(codes)
        if codes.size == 1:
            usable = codes.item() in valid
        else:  # argmin is quicker to call than min
            usable = not codes.size or (
                codes.item(codes.argmin()) in valid and codes.item(codes.argmax()) in valid
            )
        if not usable:
            raise ValueError("every scale must be positive and finite, in float32")
        return codes.view(dtype)

    return read


def typed_scales(scale: Any, kernels: Kernels) -> Array:
    """Given scales, in the scheme's type for them."""
    if type(array := as_array(scale)) is not np.ndarray:
        refuse_masked("a scale", array)
    return _scale_reader(kernels)(array)


@lru_cache(maxsize=1024)
def _layout(
    given: Shape, shape: Shape, block: Shape, single: bool, channel_axis: int | None
) -> tuple[Shape, bool, Shape, Shape]:
    """For scales of a given shape: the block, whether there is a single scale, the shape in which
    they broadcast to the grid of blocks, and that grid."""
    spans = (1,) * (len(shape) - len(given)) + given
    if single and prod(given) == 1:
        return block, True, (1,) * len(shape), (1,) * len(shape)
    if single:  # its shape says what each one spans
        spanned = zip(block, spans, strict=False)
        block = tuple(whole if n == 1 else 1 for whole, n in spanned)
    grid = grid_shape(shape, block)
    if channel_axis is not None and given == (shape[channel_axis],) and 0 not in grid:
        spans = grid
    if len(spans) > len(grid) or any(n not in (1, m) for n, m in zip(spans, grid, strict=True)):
        raise ValueError(f"scale has shape {given}, but the blocks need {grid}")
    return block, False, spans, grid


def _give_scales(job: Job, scale: Any, channel_axis: int | None) -> None:
    read = adapter_for(scale).typed_scales if needs_adapter(scale) else typed_scales
    scales = read(scale, job.kernels)
    job.block, job.single_scale, spans, grid = _layout(
        scales.shape, job.x.shape, job.block, job.single_scale, channel_axis
    )
    scales = scales.reshape(spans)
    job.scales = scales if spans == grid else np.broadcast_to(scales, grid)


def _give_random(job: Job, rng: RandomLike, random: Any) -> None:
    mode = job.kernels.mode
    if (seed := seed_for(mode, rng, random)) is not None:
        job.random = Seeded(seed, seeded_bits(mode), job.x.shape)
        return
    refuse_masked("a scale", random)
    integers = random if needs_adapter(random) else as_random(random, mode)
    random_dtype(integers.dtype, mode)
    job.random = np.broadcast_to(integers, job.x.shape)


def job_for(
    x: Array,
    spec: SchemeLike,
    workers: int | None,
    axis: int | None = None,
    channel_axis: int | None = None,
    scale: ArrayLike | None = None,
    tensor_scale: float | None = None,
    rng: RandomLike = None,
    random: ArrayLike | None = None,
    **keywords: Any,
) -> Job:
    """This reads only x's shape, and leaves Dask arrays lazy."""
    if workers is not None:
        count_workers(workers)
    if keywords and isinstance(keywords.get("block"), list):
        keywords["block"] = tuple(keywords["block"])
    kernels = _kernels(spec, **keywords)
    scheme = kernels.scheme
    if tensor_scale is None:
        tensor_scale = 0.0 if scale is None else 1.0
    elif scheme.scale_rule not in TWO_LEVEL_RULES or not 2**-126 <= tensor_scale < 2**127:
        raise ValueError("tensor_scale must be a positive, normal float32, and needs e4m3 scales")
    block = block_shape(scheme.block, x.shape, axis, channel_axis)
    single = scheme.block is None and channel_axis is None
    job = Job(x, kernels, block, None, tensor_scale, None, single)
    if scale is not None:
        _give_scales(job, scale, channel_axis)
    if kernels.mode.stochastic or rng is not None or random is not None:
        _give_random(job, rng, random)
    return job
