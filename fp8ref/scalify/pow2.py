"""Powers of two, by which data can be rescaled without error."""

from enum import IntEnum
from typing import Any

import numpy as np

from .plain import Array, DType, as_plain, is_float, namespace, widen


class Pow2RoundMode(IntEnum):
    """How a new scale becomes a power of two. UP is twice DOWN, even for a power of two.

    >>> [float(pow2_round(4.0, mode)) for mode in Pow2RoundMode]
    [4.0, 4.0, 8.0]
    """

    NONE = 0
    DOWN = 1
    UP = 2


def pow2_round(val: Any, mode: Pow2RoundMode = Pow2RoundMode.DOWN) -> Array:
    """Rounds magnitudes to powers of two, as the mode says.

    >>> pow2_round(np.float32([0.3, 5]), Pow2RoundMode.UP)
    array([0.5, 8. ], dtype=float32)
    """
    roundings = (_as_floats, pow2_round_down, pow2_round_up)
    return roundings[Pow2RoundMode(mode)](val)


def pow2_round_down(val: Any) -> Array:
    """Keeps the exponent field alone: float32's subnormals give 0, and NaN gives Inf.

    >>> pow2_round_down(np.float32([-6, 1e-40, np.nan]))
    array([ 4.,  0., inf], dtype=float32)
    """
    val = _as_floats(val)
    return _exponent_field(widen(val)).astype(val.dtype)


@np.errstate(over="ignore")
def pow2_round_up(val: Any) -> Array:
    """Twice `pow2_round_down`.

    >>> pow2_round_up(np.float32([1, 3]))
    array([2., 4.], dtype=float32)
    """
    down = pow2_round_down(val)
    return down + down


@np.errstate(invalid="ignore")
def pow2_decompose(val: Any, scale_dtype: DType = None) -> tuple[Array, Array]:
    """The power of two `pow2_round_down(val)`, and the signed significand.

    >>> pow2_decompose(np.float32([-6]))
    (array([4.], dtype=float32), array([-1.5], dtype=float32))
    """
    val = _as_floats(val)
    xp, wide = namespace(val), widen(val)
    power = _exponent_field(wide)
    significand = wide / xp.where(xp.isfinite(power) & (power != 0), power, 1)
    # XLA reads a subnormal as zero, so its significand comes from its bits.
    fraction = _bits(wide) & (2 ** np.finfo(wide.dtype).nmant - 1)
    subnormal = xp.copysign(fraction.astype(wide.dtype) * np.finfo(wide.dtype).eps, wide)
    significand = xp.where(power == 0, subnormal, significand)
    return power.astype(scale_dtype or val.dtype), significand.astype(val.dtype)


def _as_floats(val: Any) -> Array:
    val = as_plain(val)
    if not is_float(val):
        raise TypeError(f"powers of two are taken of floats, not of {val.dtype}")
    return val


def _bits(x: Array) -> Array:
    return x.view(f"i{x.dtype.itemsize}")


def _exponent_field(x: Array) -> Array:
    return (_bits(x) & _bits(np.array(np.inf, x.dtype))).view(x.dtype)
