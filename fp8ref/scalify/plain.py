"""Arithmetic on plain arrays, NumPy's or JAX's. JAX is touched only if the caller imported it."""

import sys
from functools import cache
from importlib import import_module
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from ..codec.dtypes import FLOAT32, FORMAT_OF
from ..codec.functions import astype

Array: TypeAlias = Any  # a NumPy array or scalar, a JAX array, or a tracer
DType: TypeAlias = Any

finfo: Any = ml_dtypes.finfo  # knows NumPy's types too
_NARROW_FLOATS = {dtype for dtype, fmt in FORMAT_OF.items() if fmt.bits <= 16 and fmt.nan_code}


def is_jax(x: object) -> bool:
    return "jax" in sys.modules and isinstance(x, sys.modules["jax"].Array)


def namespace(*arrays: object) -> Any:
    return import_module("jax.numpy") if any(map(is_jax, arrays)) else np


def jax_primitives() -> Any:
    return import_module("fp8ref.jax.primitives")


def as_plain(x: Any, dtype: DType = None) -> Array:
    return namespace(x).asarray(x, dtype)


@cache
def _is_float_type(dtype: DType) -> bool:
    # By name, since NumPy does not count ml_dtypes' types as floating.
    return getattr(dtype, "name", "").startswith(("float", "bfloat"))


def is_float(x: object) -> bool:
    return _is_float_type(getattr(x, "dtype", None))


def wide_dtype(*dtypes: DType) -> DType:
    """float32, or float64 if that is among them."""
    return np.dtype(np.float64 if any(dtype == np.float64 for dtype in dtypes) else np.float32)


def as_type(x: Array, dtype: DType) -> Array:
    """x.astype(dtype), which the core does far sooner between float32 and the narrow floats."""
    types = {x.dtype, dtype := np.dtype(dtype)}
    narrow = FLOAT32 in types and not types.isdisjoint(_NARROW_FLOATS)
    return astype(x, dtype) if narrow and type(x) is np.ndarray and x.ndim else x.astype(dtype)


def widen(x: Array) -> Array:
    return as_type(x, wide_dtype(x.dtype))


def ratio(p: Array, q: Array) -> Array:
    """p / q, or zero if q is zero."""
    xp = namespace(p, q)
    return xp.where(q == 0, xp.zeros_like(q), p / xp.where(q == 0, xp.ones_like(q), q))


def times(data: Array, factor: Array) -> Array:
    """data x factor, in data's type. Inf survives a factor of zero."""
    xp, wide = namespace(data, factor), widen(data)
    factor = _narrow(factor, data.dtype)
    if xp is np and np.all((factor > 0) & (factor < np.inf)):
        return as_type(np.asarray(wide * factor), data.dtype)
    finite = xp.isfinite(wide)
    return as_type(xp.where(finite, xp.where(finite, wide, 0) * factor, wide), data.dtype)


def over(data: Array, divisor: Array) -> Array:
    """data / divisor, in data's type."""
    # Given a scalar divisor, XLA would multiply by its reciprocal.
    divisors = namespace(data, divisor).broadcast_to(_narrow(divisor, data.dtype), data.shape)
    return as_type(widen(data) / divisors, data.dtype)


@np.errstate(over="ignore", under="ignore")
def _narrow(factor: Array, dtype: DType) -> Array:
    """A factor takes the data's precision, unless it lies outside that type's normal range."""
    info, wide = finfo(dtype), widen(factor)
    fits = (wide >= widen(info.smallest_normal)) & (wide <= widen(info.max))
    narrowed = namespace(factor).where(fits, factor.astype(dtype).astype(wide.dtype), wide)
    return narrowed.astype(wide_dtype(dtype))
