"""AQT's float formats: a range of exponents, with no subnormals and no encoding."""

from functools import lru_cache
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike

from ...codec.operands import as_array
from ...formats import Format
from ...formats.arguments import as_integer
from ...training.casts import Cast


class FloatingPointBounds(NamedTuple):
    flush_to_zero_bound: float
    saturation_bound: float


def get_bounds(exp_min: int, exp_max: int, sig_bits: int) -> FloatingPointBounds:
    """The smallest and the largest magnitude.

    >>> get_bounds(-11, 4, 3).saturation_bound
    30.0
    """
    return FloatingPointBounds(2.0**exp_min, 2.0**exp_max * (2 - 2.0**-sig_bits))


@lru_cache(maxsize=256, typed=True)
def sat_ftz_cast(exp_min: int, exp_max: int, sig_bits: int) -> Cast:
    """`downcast_sat_ftz` as a Cast, to plug into `fp8ref.torch` or `fp8ref.jax`.

    >>> sat_ftz_cast(-11, 4, 3)([1.1, 100])
    array([ 1.125, 30.   ])
    """
    # The inputs are normal float32 values, so exponents beyond theirs are never reached.
    lowest = max(as_integer("exp_min", exp_min), -126)
    highest = min(as_integer("exp_max", exp_max), 127)
    if lowest > highest or not 0 <= as_integer("sig_bits", sig_bits) <= 23:
        raise ValueError(
            "exp_min to exp_max must include an exponent of float32, and sig_bits must be 0 to "
            f"23: got {exp_min}, {exp_max} and {sig_bits}"
        )
    fields = highest - lowest + 3  # with one for zero, and one for Inf and NaN
    largest = get_bounds(lowest, highest, sig_bits).saturation_bound
    return Cast(
        Format((fields - 1).bit_length(), sig_bits, 1 - lowest, max_value=largest),
        # AQT breaks ties on the significand, whose only bit is then its leading 1.
        rounding="nearest_even" if sig_bits else "nearest_away",
        flush="after",
        flush_inputs=lowest == -126,
    )


def check_dtype(dtype: np.dtype[Any]) -> None:
    if dtype.type not in (np.float32, ml_dtypes.bfloat16):
        raise ValueError(f"AQT's cast takes float32 or bfloat16, not {dtype}")


def downcast_sat_ftz(x: ArrayLike, exp_min: int, exp_max: int, sig_bits: int) -> Any:
    """Rounds to `sig_bits` fraction bits, then saturates and flushes. NaN and Inf stay.

    >>> downcast_sat_ftz(np.float32([1.1, 100, -1e-4, np.inf]), -11, 4, 3)
    array([ 1.125, 30.   , -0.   ,    inf], dtype=float32)
    """
    values = as_array(x)
    check_dtype(values.dtype)
    return sat_ftz_cast(exp_min, exp_max, sig_bits)(values)
