"""The codec, elementwise arithmetic and matmul, on Dask arrays."""

from collections.abc import Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from ...arithmetic.matmul import product_shape
from ...codec.calls import Call
from ...codec.outputs import Out
from ...codec.seeds import RandomLike, Seeded, as_random, seed_for, seeded_bits
from ..products import Product
from .arrays import as_dask, da, in_chunks, last_axes, meta, part_of, require_sizes


def _run_chunks(call: Call, workers: int, typed: bool, *chunks: Any) -> Any:
    if call.planner.mode.stochastic:
        return call.run(chunks[:-1], None, workers, None, chunks[-1], typed)
    return call.run(chunks, None, workers, typed=typed)


def _broadcast(function: Any, arrays: Sequence[Any], dtype: Any) -> Any:
    index = max(map(last_axes, arrays), key=len)
    pairs = (item for array in arrays for item in (array, last_axes(array)))
    return da.blockwise(function, index, *pairs, token="fp8ref", meta=meta(dtype, len(index)))


def _without_empty_chunks(array: Any) -> Any:
    """Dask broadcasts an axis of length 1 only if it is a single chunk."""
    return array.rechunk({axis: -1 for axis, size in enumerate(array.shape) if size == 1})


def elementwise(
    call: Call,
    operands: Sequence[Any],
    out: Out,
    workers: int | None,
    rng: RandomLike,
    random: Any,
    typed: bool,
) -> Any:
    if out is not None:
        raise TypeError("a Dask result is lazy, so it takes no out: use dask.array.store")
    mode = call.planner.mode
    seed = seed_for(mode, rng, random)
    arrays = [as_dask(x, partial(call.as_operand, position=k)) for k, x in enumerate(operands)]
    if random is not None:
        arrays.append(as_dask(random, partial(as_random, mode=mode)))
    da.core.broadcast_shapes(*(array.shape for array in arrays))
    arrays = [*map(_without_empty_chunks, arrays)]
    if seed is not None:
        require_sizes("a seed", *arrays)
        like = _broadcast(np.broadcast, arrays, bool)
        arrays.append(in_chunks(Seeded(seed, seeded_bits(mode), like.shape), like.chunks))
        call = call.seeded

    function = partial(_run_chunks, call, 1 if workers is None else workers, typed)
    rehearsal = function(*(meta(array.dtype, 1) for array in arrays))
    if not call.planner.flags:
        return _broadcast(function, arrays, rehearsal.dtype)
    pairs = _broadcast(function, arrays, object)
    return tuple(
        part_of(pairs, itemgetter(k), part.dtype, pairs.chunks) for k, part in enumerate(rehearsal)
    )


def matmul(a: Any, b: Any, fmt: Any, c: Any, accumulator: Any, workers: int | None) -> Any:
    """Each task has whole rows and columns, so no sum is ever split."""
    product, given = Product.split(a, b, fmt, accumulator, 1 if workers is None else workers)
    arrays = [_without_empty_chunks(as_dask(x)) for x in (*given, *([] if c is None else [c]))]
    require_sizes("matmul", *arrays)
    a, b, *addends = arrays
    ndim = len(product_shape(a.shape, b.shape, addends[0].shape if addends else ()))
    product(*(meta(array.dtype, 2) for array in arrays))

    rows, columns = ["rows"] * (a.ndim > 1), ["columns"] * (b.ndim > 1)
    index = [*reversed(range(ndim - len(rows + columns))), *rows, *columns]
    pairs = [
        (a.rechunk({a.ndim - 1: -1}), [*reversed(range(a.ndim - 2)), *rows, "depth"]),
        (b.rechunk({max(b.ndim - 2, 0): -1}), [*reversed(range(b.ndim - 2)), "depth", *columns]),
        *((addend, index[ndim - addend.ndim :]) for addend in addends),
    ]
    # Dask sorts an index's labels, so they must be of one type.
    flat = (item for array, own in pairs for item in (array, tuple(map(str, own))))
    return da.blockwise(
        product,
        tuple(map(str, index)),
        *flat,
        concatenate=True,
        token="fp8ref",
        meta=meta(np.float32, ndim),
    )
