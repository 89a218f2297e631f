"""The float arithmetic that recipes put around a rounding, one IEEE operation at a time."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from ..codec.dtypes import FLOAT32, DType, native
from ..codec.functions import astype, round
from ..codec.operands import Array, refuse_masked
from ..codec.pieces import THREADED_FROM, count_workers, run_tasks
from ..formats import Format

Axes: TypeAlias = int | tuple[int, ...] | None
_PIECE = 1 << 17  # elements whose intermediate arrays stay in cache together


def largest_magnitude(x: Array, axis: Axes = None, keepdims: bool = False) -> Any:
    """max |x|, or 0 if x is empty. As bit patterns, whose order puts NaN on top."""
    refuse_masked("a scale", x)
    x = np.asarray(x, native(x.dtype))
    signed, unsigned = x.view(f"i{x.itemsize}"), x.view(f"u{x.itemsize}")
    sign_bit = unsigned.dtype.type(1 << 8 * x.itemsize - 1)
    positive = np.maximum.reduce(signed, axis, None, None, keepdims, 0)
    negative = np.maximum.reduce(unsigned, axis, None, None, keepdims, sign_bit) - sign_bit
    return np.maximum(positive.view(unsigned.dtype), negative).view(x.dtype)


def in_type(x: Any, dtype: DType) -> Any:
    """x.astype(dtype), which NumPy does slowly for 16-bit floats, and rounds twice for bfloat16."""
    return np.asarray(x if hasattr(x, "dtype") and x.dtype == dtype else astype(x, dtype))


def widened(x: Array) -> Array:
    """To compute in. float32 has over twice the precision of a 16-bit float, so a sum, product or
    quotient that is then narrowed again is still rounded correctly."""
    return in_type(x, FLOAT32 if x.itemsize < 4 else native(x.dtype))


def in_pieces(function: Callable[[Array, Array], Array], x: Array, scale: Array) -> Array:
    """An elementwise function of x and a scale, some rows at a time so that it works in cache."""
    refuse_masked("a scale", x)
    quietly = np.errstate(all="ignore")(function)  # NaN and Inf are results like any other
    if x.size <= _PIECE or np.broadcast(x, scale).shape != x.shape:
        return np.asarray(quietly(x, scale))
    scales = np.broadcast_to(scale, x.shape)
    results = np.empty_like(x, quietly(x[:0], scales[:0]).dtype)
    outermost = max(range(x.ndim), key=lambda axis: (x.shape[axis] > 1) * abs(x.strides[axis]))
    rows = max(1, _PIECE * x.shape[outermost] // x.size)

    def task(start: int) -> None:
        part = (slice(None),) * outermost + (slice(start, start + rows),)
        results[part] = quietly(x[part], scales[part])

    workers = count_workers(None) if x.size >= THREADED_FROM else 1
    run_tasks(task, range(0, x.shape[outermost], rows), workers)
    return results


def through_format(x: Array, scale: Array, fmt: Format, compute: DType) -> Array:
    """round(clip(x / scale)) x scale: the quotient in x's type, the product in `compute`."""

    def piece(values: Array, divisor: Array) -> Array:
        quotients = in_type(widened(values) / divisor, native(x.dtype))
        elements = widened(in_type(round(quotients, fmt, saturate=True), compute))
        return in_type(np.multiply(elements, divisor, out=elements), compute)

    return in_pieces(piece, x, widened(in_type(scale, compute)))
