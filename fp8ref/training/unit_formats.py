"""unit-scaling's formats, as casts."""

from ..formats import Format
from .casts import Cast


def lost_bits(mantissa_bits: int) -> int:
    """Those of a float32, which is as many random bits as the original draws by default."""
    return max(23 - mantissa_bits, 0)


def unit_cast(
    exponent_bits: int, mantissa_bits: int, rounding: str = "stochastic", srbits: int = 0
) -> Cast:
    fmt = Format(exponent_bits, mantissa_bits, 2 ** (exponent_bits - 1), specials="none")
    if rounding == "nearest":
        return Cast(fmt, rounding="nearest_zero", saturate=True)
    lost = lost_bits(mantissa_bits)
    # The original adds half a step of its random integer wherever a float32 has room for that.
    rule = "stochastic_b" if 0 < srbits < lost else "stochastic_c"
    return Cast(fmt, rounding=rule, random_bits=srbits or lost or 1, saturate=True)
