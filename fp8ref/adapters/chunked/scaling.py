"""Block quantisation of Dask arrays.

Chunks are made to hold whole blocks, except where a block spans an axis. There, and for a tensor's
scale, a first pass over the chunks finds the largest magnitudes.
"""

from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from operator import attrgetter
from typing import Any

import numpy as np

from ...codec.dtypes import DType
from ...codec.operands import Array, refuse_masked
from ...extras import require
from ...scaling import arguments
from ...scaling.blocks import Shape, grid_shape
from ...scaling.jobs import FINITE, Job
from ...scaling.kernels import Kernels
from ...scaling.quantized import Quantized
from ...scaling.schemes import Scheme
from .arrays import Chunks, as_dask, da, in_chunks, meta, part_of, require_sizes


def _aligned(array: Any, block: Shape) -> Any:
    """Each cut moves back to the start of its block, unless that block spans the axis."""
    chunks = []
    for own, size, length in zip(array.chunks, array.shape, block, strict=True):
        step = length if length < size else 1
        cuts = sorted({0, size, *(cut - cut % step for cut in accumulate(own) if cut < size)})
        chunks.append(tuple(stop - start for start, stop in pairwise(cuts)) or (0,))
    return array.rechunk(tuple(chunks))


def _blocks_per_chunk(array: Any, block: Shape) -> Chunks:
    return tuple(
        grid_shape(own, (length,) * len(own))
        for own, length in zip(array.chunks, block, strict=True)
    )


def _spanned(array: Any, block: Shape) -> tuple[int, ...]:
    """The axes on which several chunks share a block."""
    return tuple(k for k, n in enumerate(array.numblocks) if n > 1 and block[k] >= array.shape[k])


def _per_block(source: Any, array: Any, block: Shape) -> Any:
    """A value for each block, in chunks that match the array's."""
    spanned, chunks = _spanned(array, block), _blocks_per_chunk(array, block)
    return in_chunks(source, tuple((1,) if k in spanned else c for k, c in enumerate(chunks)))


def _each_chunk(function: Any, dtype: Any, array: Any, *others: Any) -> Any:
    """The others have the array's axes, and perhaps a last one more; or none; or are None."""
    index = tuple(range(array.ndim))
    pairs = ((x, None if x is None else tuple(range(x.ndim))) for x in (array, *others))
    result = da.blockwise(
        function,
        index,
        *(item for pair in pairs for item in pair),
        align_arrays=False,
        concatenate=True,
        token="fp8ref",
        meta=meta(dtype, array.ndim),
    )
    assert result.chunks == array.chunks
    return result


def _survey_chunk(kernels: Kernels, block: Shape, workers: int, x: Array) -> Array:
    return Job(np.asarray(x), kernels, block).survey(workers)


def _survey(x: Any, kernels: Kernels, block: Shape, workers: int) -> Any:
    parts = x.map_blocks(
        partial(_survey_chunk, kernels, block, workers),
        chunks=(*_blocks_per_chunk(x, block), (2,)),
        new_axis=x.ndim,
        meta=meta(np.uint32, x.ndim + 1),
    )
    return parts.max(spanned, keepdims=True) if (spanned := _spanned(x, block)) else parts


def _quantize_chunk(
    job: Job, fake: bool, workers: int, x: Any, scales: Any, random: Any, maxima: Any, largest: Any
) -> Any:
    refuse_masked("a scale", x)
    scales, random = (None if a is None else np.asarray(a) for a in (scales, random))
    largest = None if largest is None else int(largest)
    job = replace(
        job, x=np.asarray(x), scales=scales, random=random, maxima=maxima, largest=largest
    )
    return job.faked(workers) if fake else job.quantized(workers)


def typed_scales(scale: Any, kernels: Kernels) -> Any:
    require_sizes("a scale", scale)
    function = partial(arguments.typed_scales, kernels=kernels)
    return _each_chunk(function, function(meta(scale.dtype, 1)).dtype, scale)


def quantize(given: Any, spec: Any, fake: bool, workers: int | None, keywords: Any) -> Any:
    given, workers = as_dask(given), 1 if workers is None else workers
    require_sizes("quantising", given)
    refuse_masked("a scale", da.utils.meta_from_array(given))
    job = arguments.job_for(given, spec, workers, **keywords)
    kernels, block, scheme = job.kernels, job.block, job.kernels.scheme
    rehearsal = Job(meta(given.dtype, 1), kernels, (1,)).faked(workers)
    if not given.size:
        job.x = np.empty(given.shape, given.dtype)
        q = job.quantized(workers)
        lazy = replace(q, codes=as_dask(q.codes), scales=as_dask(q.scales))
        return as_dask(job.faked(workers)) if fake else lazy

    x = _aligned(given, block)
    scales = random = maxima = largest = None
    if job.scales is not None:
        scales = _per_block(job.scales, x, block)
    elif _spanned(x, block):
        maxima = _survey(x, kernels, block, workers)
    if job.needs_largest:
        largest = _survey(x, kernels, x.shape, workers)[..., FINITE].max()
    if job.random is not None:
        random = in_chunks(job.random, x.chunks)
    bare = Job(rehearsal, kernels, block, tensor_scale=job.tensor_scale)
    function = partial(_quantize_chunk, bare, fake, workers)
    done = _each_chunk(
        function, rehearsal.dtype if fake else object, x, scales, random, maxima, largest
    )
    if fake:
        return done.rechunk(given.chunks)

    codes = part_of(done, attrgetter("codes"), scheme.element_format.code_dtype, x.chunks)
    chunks = _blocks_per_chunk(x, block)
    scales = part_of(done, attrgetter("scales"), scheme.scale_format.dtype, chunks)
    if spanned := _spanned(x, block):  # chunks agree on the scales that they share
        scales = scales[tuple(slice(1 if k in spanned else None) for k in range(x.ndim))]
    whole = np.float32(job.tensor_scale or 1)
    if largest is not None:
        whole = largest.map_blocks(partial(_tensor_scale, kernels), meta=meta(np.float32, 0))
    return Quantized(
        codes, scales.reshape(()) if job.single_scale else scales, whole, scheme, block
    )


def _tensor_scale(kernels: Kernels, largest: Any) -> Any:
    return Job(np.asarray(largest).view(np.float32), kernels, ()).quantized(1).tensor_scale


def _dequantize_chunk(
    scheme: Scheme, block: Shape, dtype: DType, workers: int, codes: Any, scales: Any, whole: Any
) -> Array:
    q = Quantized(np.asarray(codes), np.asarray(scales), whole, scheme, block)
    return q.dequantize(dtype, workers=workers)


def dequantize(q: Quantized, dtype: DType, workers: int | None) -> Any:
    require_sizes("dequantising", q.codes, q.scales)
    q.check()
    if not q.codes.size:
        return as_dask(np.empty(q.shape, dtype))
    codes = _aligned(as_dask(q.codes), q.block)
    scales = _per_block(q.scales.reshape(grid_shape(q.shape, q.block)), codes, q.block)
    function = partial(_dequantize_chunk, q.scheme, q.block, dtype, workers or 1)
    return _each_chunk(function, dtype, codes, scales, as_dask(q.tensor_scale))


def compute(q: Quantized, options: dict[str, Any]) -> Quantized:
    parts = require("dask", "dask").compute(q.codes, q.scales, q.tensor_scale, **options)
    codes, scales, whole = map(np.asarray, parts)
    return replace(q, codes=codes, scales=scales, tensor_scale=whole[()])
