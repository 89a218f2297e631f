"""Narrowing the data in one direction of differentiation. The scale stays as it is."""

from functools import cache, partial
from typing import Any

import numpy as np

from ..formats import Format
from ..training.casts import Cast
from .array import ScaledArray
from .plain import DType, as_plain, as_type, finfo, is_jax, jax_primitives, widen


@cache
def _reduction(source: DType, target: DType) -> Cast:
    """XLA's ReducePrecision, which flushes only if it takes exponent bits away."""
    had, wanted = finfo(source), finfo(target)
    fmt = Format(min(had.nexp, wanted.nexp), min(had.nmant, wanted.nmant), specials="ieee")
    return Cast(fmt, saturate=False, flush="after" if wanted.nexp < had.nexp else None)


def _cast(cast: Cast, dtype: DType, x: Any) -> Any:
    if isinstance(x, ScaledArray):
        return ScaledArray(_cast(cast, dtype, x.data), x.scale)
    wide = widen(as_plain(x))
    return as_type(jax_primitives().host_cast(cast, wide) if is_jax(x) else cast(wide), dtype)


def _on_backward(cast: Cast, x: Any) -> Any:
    if isinstance(x, ScaledArray):
        return ScaledArray(_on_backward(cast, x.data), x.scale)
    return jax_primitives().on_gradient(partial(_cast, cast, x.dtype), x) if is_jax(x) else x


def reduce_precision_on_forward(arr: Any, dtype: DType) -> Any:
    """Rounds to the type's field widths, with Inf on overflow and no subnormals.

    >>> reduce_precision_on_forward(np.float32([1.1, 247, 448]), "float8_e4m3fn")
    array([  1.125, 240.   ,     inf], dtype=float32)
    """
    return _cast(_reduction(arr.dtype, np.dtype(dtype)), arr.dtype, arr)


def reduce_precision_on_backward(arr: Any, dtype: DType) -> Any:
    """Returns its argument, and applies `reduce_precision_on_forward` to the gradient.

    >>> reduce_precision_on_backward(np.float32([1.1]), "float8_e5m2")
    array([1.1], dtype=float32)
    """
    return _on_backward(_reduction(arr.dtype, np.dtype(dtype)), arr)


def cast_on_forward(arr: Any, dtype: DType) -> Any:
    """Casts to the type, without saturation. JAX gives the result's gradient that type too.

    >>> cast_on_forward(np.float32([1.1, 448]), "float8_e4m3fn").tolist()
    [1.125, 448.0]
    """
    if np.dtype(dtype) == np.float64:
        return arr.astype(dtype)
    return _cast(Cast(np.dtype(dtype), saturate=False), dtype, arr)


def cast_on_backward(arr: Any, dtype: DType) -> Any:
    """Returns its argument, and rounds the gradient to the type's values, without saturation.

    >>> cast_on_backward(np.float32([1.1]), "float8_e5m2")
    array([1.1], dtype=float32)
    """
    if np.dtype(dtype) == np.float64:
        return arr
    return _on_backward(Cast(np.dtype(dtype), saturate=False), arr)
