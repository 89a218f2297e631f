"""quantize and fake_quantize."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .._core import active_target
from ..codec.dtypes import FLOAT32, FLOAT64, native
from ..codec.functions import astype, encode
from ..codec.operands import Array, as_array, as_integers, refuse_masked
from ..codec.seeds import RandomLike, as_seed, stream
from ..formats import DEFAULT_RANDOM_BITS, Flags, FormatLike, Mode, ModeKeywords, get_mode
from .blocks import Shape, any_in_block, block_shape, grid_shape, tiling
from .quantized import KERNEL_DTYPES, Quantized, plain, prefers_transpose, scaler
from .schemes import POWER_RULES, TWO_LEVEL_RULES, Block, Scheme, SchemeLike, get_scheme


class Keywords(ModeKeywords, total=False):
    block: Block
    axis: int | None
    channel_axis: int | None
    scale_format: FormatLike | None
    scale_rule: str | None
    scale: ArrayLike | None
    tensor_scale: float | None
    rng: RandomLike
    random: ArrayLike | None


@lru_cache(maxsize=1024, typed=True)
def _resolve(
    spec: Any, block: Any = None, scale_format: Any = None, scale_rule: Any = None, **keywords: Any
) -> tuple[Scheme, Mode]:
    scheme = get_scheme(spec, block, scale_format, scale_rule)
    mode = get_mode(scheme.element_format, **keywords)
    if mode.flush_inputs or (
        scheme.element_format.nan_code is None and keywords.get("nan") is not None
    ):
        raise ValueError("quantising takes no flush_inputs, and no nan for elements that lack one")
    # Non-finite values are dealt with apart, so an infinite quotient is only an overflow.
    return scheme, replace(mode, saturate=keywords.get("saturate") is None or bool(mode.saturate))


def _in_kernel_type(x: Array, scheme: Scheme) -> Array:
    refuse_masked("a scale", x)
    if x.dtype in KERNEL_DTYPES:
        return x
    # Rounding to odd first changes no result of a power-of-two rule.
    rounding = "to_odd" if scheme.scale_rule in POWER_RULES else "nearest_even"
    narrowed, flags = astype(x, FLOAT32, rounding=rounding, flags=True)
    if np.any(flags & Flags.OVERFLOW):
        raise ValueError("scaling works in float32, and x has finite values beyond its range")
    return np.asarray(narrowed)


def _given_scales(scale: ArrayLike, scheme: Scheme, grid: Shape) -> Array:
    scales, flags = astype(scale, scheme.scale_format, flags=True)
    if scheme.scale_format.bits < 32 and np.any(flags & Flags.INEXACT):
        raise ValueError(f"scale has values that {scheme.scale_format} scales cannot hold")
    values = astype(scales, FLOAT64)
    if not np.all((values > 0) & (values < np.inf)):
        raise ValueError("every scale must be positive and finite, in float32")
    try:
        return np.array(np.broadcast_to(scales, grid), order="C")
    except ValueError:
        raise ValueError(
            f"scale has shape {np.shape(scales)}, but the blocks need {grid}"
        ) from None


def _random_integers(
    mode: Mode, shape: Shape, rng: RandomLike, random: ArrayLike | None
) -> tuple[Mode, Array | None]:
    if not mode.stochastic:
        if rng is not None or random is not None:
            raise ValueError("rng and random need a stochastic rounding: rounding='stochastic'")
        return mode, None
    if random is None:
        bits = mode.random_bits or DEFAULT_RANDOM_BITS
        return replace(mode, random_bits=bits), stream(as_seed(rng), bits, 0, int(np.prod(shape)))
    integers = as_integers(random, mode.random_bits, "random must fit random_bits")
    if rng is not None or integers.dtype.kind not in ("iu" if mode.random_bits else "u"):
        raise ValueError(
            "random must be integers, unsigned unless random_bits is given, and comes without rng"
        )
    integers = integers.astype(native(integers.dtype) if integers.dtype.kind == "u" else np.uint64)
    return replace(mode, random_bits=mode.random_bits or 8 * integers.itemsize), plain(
        np.broadcast_to(integers, shape)
    )


@dataclass(slots=True)
class _Job:
    """An array with all that is needed to quantise it."""

    x: Array
    scheme: Scheme
    mode: Mode
    block: Shape
    scales: Array | None
    tensor_scale: float
    random: Array | None
    single_scale: bool

    def transposed(self) -> "_Job":
        scales = None if self.scales is None else plain(self.scales.T)
        return replace(self, x=self.x.T, block=self.block[::-1], scales=scales)

    @property
    def goes_transposed(self) -> bool:
        return self.random is None and prefers_transpose(self.x)

    def run(
        self, x: Array, codes: Array | None, results: Array | None
    ) -> tuple[Array, Array] | None:
        """The scales and the tensor's scale, or None if x is not all finite."""
        random_size = 0 if self.random is None else self.random.itemsize
        kernel = scaler(self.scheme, x.dtype, self.mode, random_size, active_target())
        return kernel.quantize(
            tiling(x.shape, self.block),
            plain(x),
            self.scales,
            self.tensor_scale,
            self.random,
            codes,
            results,
        )

    def quantized(self) -> Quantized:
        if self.goes_transposed:
            return self.transposed().quantized().T
        x, fmt, grid = self.x, self.scheme.element_format, grid_shape(self.x.shape, self.block)
        codes = np.empty(x.shape, fmt.code_dtype)
        if not x.size:
            found = (
                np.ones(() if self.single_scale else grid, self.scheme.scale_format.dtype),
                np.ones((), FLOAT32),
            )
        else:
            found = self.run(x, codes, None) or self._with_non_finite(codes)
        scales = found[0].reshape(() if self.single_scale else grid)
        return Quantized(codes, scales, found[1][()], self.scheme, self.block)

    def _with_non_finite(self, codes: Array) -> tuple[Array, Array]:
        """Scales come from the finite values alone."""
        x, fmt = self.x, self.scheme.element_format
        special = ~np.isfinite(x)
        found = self.run(np.where(special, np.zeros((), x.dtype), x), codes, None)
        assert found is not None
        if fmt.nan_code is not None:
            codes[special] = encode(x[special], fmt, nan=self.mode.nan)
        elif self.scales is None:
            found[0][any_in_block(np.asarray(special), self.block).ravel()] = np.nan
        else:
            raise ValueError(
                f"{self.scheme.element} has no NaN or Inf, and a given scale cannot become NaN"
            )
        return found


def _job(
    x: ArrayLike,
    spec: SchemeLike,
    *,
    axis: int | None = None,
    channel_axis: int | None = None,
    scale: ArrayLike | None = None,
    tensor_scale: float | None = None,
    rng: RandomLike = None,
    random: ArrayLike | None = None,
    **keywords: Any,
) -> _Job:
    if isinstance(keywords.get("block"), list):
        keywords["block"] = tuple(keywords["block"])
    scheme, mode = _resolve(spec, **keywords)
    array = _in_kernel_type(as_array(x), scheme)
    block = block_shape(scheme.block, array.shape, axis, channel_axis)
    single, scales = scheme.block is None and channel_axis is None, None
    if scale is not None:
        if single and np.size(scale) > 1:  # its shape says what each one spans
            spans = (1,) * (array.ndim - np.ndim(scale)) + np.shape(scale)
            block = tuple(whole if n == 1 else 1 for whole, n in zip(block, spans, strict=False))
            single = False
        grid = () if single else grid_shape(array.shape, block)
        if channel_axis is not None and np.shape(scale) == (array.shape[channel_axis],):
            scale = np.reshape(scale, grid)
        scales = _given_scales(np.reshape(scale, ()) if single else scale, scheme, grid)

    if tensor_scale is None:
        tensor_scale = 0.0 if scale is None else 1.0  # 0 asks for one to be chosen
    elif scheme.scale_rule not in TWO_LEVEL_RULES or not 2**-126 <= tensor_scale < 2**127:
        raise ValueError("tensor_scale must be a positive, normal float32, and needs e4m3 scales")
    mode, integers = _random_integers(mode, array.shape, rng, random)
    return _Job(array, scheme, mode, block, scales, tensor_scale, integers, single)


def quantize(x: ArrayLike, scheme: SchemeLike, **keywords: Unpack[Keywords]) -> Quantized:
    """Values to codes and scales.

    `scheme` is a name such as "mxfp4" or "nvfp4", a Scheme, or an element format, which gets one
    scale. `block`, `scale_format` and `scale_rule` change the scheme. Blocks of one length lie
    along `axis`, by default the last; `channel_axis` gives a scale to each index along it. `scale`
    and `tensor_scale` are used instead of chosen ones. Mode keywords apply to the elements.

    >>> q = quantize([1.0, 2.5, 13.0], "mxfp4")
    >>> q.codes.tolist(), q.scales.tolist(), q.dequantize().tolist()
    ([1, 2, 7], [2.0], [1.0, 2.0, 12.0])
    """
    return _job(x, scheme, **keywords).quantized()


def dequantize(q: Quantized, dtype: DTypeLike = np.float32) -> Array:
    """Codes and scales to values: the same as `q.dequantize(dtype)`."""
    if not isinstance(q, Quantized):
        raise TypeError("dequantize takes what quantize returns; for bare codes, use decode")
    return q.dequantize(dtype)


def fake_quantize(x: ArrayLike, scheme: SchemeLike, **keywords: Unpack[Keywords]) -> Array:
    """`quantize` and then `dequantize`, in one pass. Floats keep their type.

    >>> fake_quantize(np.array([0.1, 0.3, 7], np.float16), "e4m3")
    array([0.10156, 0.3125 , 7.     ], dtype=float16)
    """
    array = as_array(x)
    job, dtype = _job(array, scheme, **keywords), native(array.dtype)
    if dtype == job.x.dtype and array.size:
        fused = job.transposed() if (flipped := job.goes_transposed) else job
        results = np.empty(fused.x.shape, dtype)
        if fused.run(fused.x, None, results):
            return results.T if flipped else results
    return job.quantized().dequantize(
        dtype if dtype in KERNEL_DTYPES or dtype.char in "dg" else FLOAT32
    )
