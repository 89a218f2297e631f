"""The float arithmetic that recipes put around a rounding, one IEEE operation at a time."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..codec.dtypes import FLOAT32, DType, native
from ..codec.functions import astype, round
from ..codec.operands import Array, refuse_masked
from ..codec.pieces import PIECE
from ..codec.threads import run_tasks, workers_for
from ..formats import Format
from ..scaling.jobs import block_maxima
from ..scaling.kernels import KERNEL_DTYPES

Axes: TypeAlias = int | tuple[int, ...] | None


def largest_magnitude(x: Array, axis: Axes = None, keepdims: bool = False) -> Any:
    """max |x|: NaN if there is one, and 0 if x is empty."""
    refuse_masked("a scale", x)
    axis = tuple(axis) if np.iterable(axis) else axis
    if not x.size or native(x.dtype) not in KERNEL_DTYPES:
        return np.max(np.abs(x), axis, keepdims=keepdims, initial=0)
    spanned = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim)
    block = tuple(size if k in spanned else 1 for k, size in enumerate(x.shape))
    largest = in_type(block_maxima(x, block), native(x.dtype))
    return largest if keepdims else largest.squeeze(axis)[()]


def in_type(x: Any, dtype: DType) -> Array:
    """x.astype(dtype), which NumPy does slowly for 16-bit floats, and rounds twice for bfloat16."""
    return np.asarray(x if hasattr(x, "dtype") and x.dtype == dtype else astype(x, dtype))


def widened(x: Array) -> Array:
    """To compute in. float32 has over twice the precision of a 16-bit float, so a sum, product or
    quotient that is then narrowed again is still rounded correctly."""
    return in_type(x, FLOAT32 if x.itemsize < 4 else native(x.dtype))


def times(x: Array, factor: Array) -> Array:
    """In a new array of the type to compute in."""
    wide = widened(x)
    reusable = x.itemsize < 4 and wide.shape == np.broadcast(wide, factor).shape
    return np.asarray(np.multiply(wide, factor, out=wide if reusable else None))


def in_pieces(function: Callable[[Array, Array], Array], x: Array, scale: Array) -> Array:
    """An elementwise function of x and a scale, some rows at a time so that it works in cache."""
    refuse_masked("a scale", x)
    quietly = np.errstate(all="ignore")(function)  # NaN and Inf are results like any other
    if x.size <= PIECE or np.broadcast(x, scale).shape != x.shape:
        return np.asarray(quietly(x, scale))
    scales = np.broadcast_to(scale, x.shape)
    results = np.empty_like(x, quietly(x[:0], scales[:0]).dtype)
    outermost = max(range(x.ndim), key=lambda axis: (x.shape[axis] > 1) * abs(x.strides[axis]))
    rows = max(1, PIECE * x.shape[outermost] // x.size)

    def task(start: int) -> None:
        part = (slice(None),) * outermost + (slice(start, start + rows),)
        results[part] = quietly(x[part], scales[part])

    run_tasks(task, range(0, x.shape[outermost], rows), workers_for(x.size, None))
    return results


def through_format(x: Array, scale: Array, fmt: Format, compute: DType) -> Array:
    """round(clip(x / scale)) x scale: the quotient in x's type, the product in `compute`."""

    def piece(values: Array, divisor: Array) -> Array:
        quotients = in_type(widened(values) / divisor, native(x.dtype))
        elements = widened(in_type(round(quotients, fmt, saturate=True), compute))
        return in_type(np.multiply(elements, divisor, out=elements), compute)

    return in_pieces(piece, x, widened(in_type(scale, compute)))
