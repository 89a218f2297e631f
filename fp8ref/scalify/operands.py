"""What a rule is given, and how a plain operand gets a scale."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from .array import ScaledArray, as_scale
from .config import scale_dtype_for
from .plain import Array, DType, finfo, is_jax, namespace, widen
from .pow2 import pow2_decompose


@dataclass(frozen=True)
class Filled:
    """A plain array that repeats one scalar, which may be wider than the array's type."""

    value: Array
    shape: tuple[int, ...]
    dtype: DType

    @property
    def is_constant(self) -> bool:
        """Whether the value is known while JAX traces."""
        return not is_jax(self.value)


Operand: TypeAlias = ScaledArray | Filled | Array


def namespace_of(*operands: Operand) -> Array:
    parts = (vars(x).values() if isinstance(x, ScaledArray | Filled) else [x] for x in operands)
    return namespace(*(part for group in parts for part in group))


def values(x: Operand, dtype: DType = None, xp: Array = np) -> Array:
    """The plain array that x stands for. A constant is spread over its shape by `xp`."""
    if isinstance(x, ScaledArray):
        return x.to_array(dtype)
    if isinstance(x, Filled):
        spread = (xp if x.is_constant else namespace(x.value)).broadcast_to
        return spread(x.value.astype(x.dtype if dtype is None else dtype), x.shape)
    return x if dtype is None else x.astype(dtype)


def promote(*operands: Operand) -> list[ScaledArray]:
    """A repeated scalar is split at its power of two. Any other plain array has scale 1."""
    xp = namespace_of(*operands)
    return [_promote(x, xp) for x in operands]


def _promote(x: Operand, xp: Array) -> ScaledArray:
    if isinstance(x, ScaledArray):
        as_scale(x.scale, x.dtype)  # refuses the batch of scales that jax.vmap returns
        return x
    if isinstance(x, Filled):
        data, scale = _split(x)
        return ScaledArray(xp.broadcast_to(data.astype(x.dtype), x.shape), scale)
    return ScaledArray(x, 1)


@np.errstate(over="ignore", under="ignore")
def _split(x: Filled) -> tuple[Array, Array]:
    # A zero that is no constant keeps a scale, or its gradient would be lost.
    if x.is_constant and x.value == 0:
        return x.value, 0
    xp = namespace(x.value)
    power, significand = pow2_decompose(x.value, scale_dtype_for(x.dtype))
    usable = xp.isfinite(power) & (power != 0)
    return xp.where(usable, significand, x.value), xp.where(usable, power, xp.ones_like(power))


def claim(x: Operand, scale: Array) -> Array:
    """The scale that x asks for when it must share one with other operands.

    Zero, Inf and NaN fit any. A mask of the type's lowest value must not flush the others.
    """
    if not isinstance(x, Filled):
        return scale
    xp, magnitude = namespace(x.value, scale), abs(widen(x.value))
    is_mask = magnitude == widen(finfo(x.dtype).max)
    is_free = (magnitude == 0) | ~xp.isfinite(magnitude)
    return xp.where(is_free | is_mask, xp.asarray(~is_free, scale.dtype), scale)
