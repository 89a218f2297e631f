"""Making Dask arrays, and running a function on their chunks."""

from collections.abc import Callable
from functools import partial
from math import isnan
from typing import Any

import numpy as np

from ...codec.dtypes import DType
from ...codec.operands import Array, as_array
from ...codec.seeds import Seeded
from ...extras import require

da = require("dask.array", "dask")

Chunks = tuple[tuple[int, ...], ...]


def dtype_of(array: Any) -> DType:
    dtype: DType = array.dtype
    return dtype


def as_dask(x: Any, convert: Callable[[Any], Array] = as_array) -> Any:
    return x if isinstance(x, da.Array) else da.from_array(convert(x), chunks=-1, asarray=False)


def require_sizes(taker: str, *arrays: Any) -> None:
    if any(isnan(size) for array in arrays for size in array.shape):
        raise ValueError(f"{taker} needs the chunks' sizes: call compute_chunk_sizes() first")


def meta(dtype: Any, ndim: int) -> Array:
    return np.empty((0,) * ndim, dtype)


def last_axes(array: Any) -> tuple[int, ...]:
    """Dask's index for an array, counted from the end so that arrays broadcast."""
    return tuple(reversed(range(array.ndim)))


def part_of(packed: Any, pick: Callable[[Any], Any], dtype: Any, chunks: Chunks) -> Any:
    """An array, from one whose tasks each give several things."""
    return packed.map_blocks(pick, chunks=chunks, meta=meta(dtype, packed.ndim))


def _seeded_chunk(seeded: Seeded, block_info: Any) -> Array:
    return seeded[tuple(slice(*ends) for ends in block_info[None]["array-location"])]


def in_chunks(source: Any, chunks: Chunks) -> Any:
    """A Dask array, a NumPy array or a seed's integers, in these chunks."""
    if isinstance(source, Seeded):
        if not chunks:
            return as_dask(source.whole())
        made = partial(_seeded_chunk, source)
        name = f"random_bits-{require('dask.base', 'dask').tokenize(source, chunks)}"
        return da.map_blocks(made, name=name, chunks=chunks, meta=meta(source.dtype, len(chunks)))
    if isinstance(source, np.ndarray) and source.ndim:  # what is broadcast goes in the graph once
        distinct = source[tuple(slice(None if stride else 1) for stride in source.strides)]
        own = [c if n > 1 else -1 for c, n in zip(chunks, distinct.shape, strict=True)]
        return da.broadcast_to(da.from_array(distinct, tuple(own)), source.shape, chunks)
    return as_dask(source).rechunk(chunks)
