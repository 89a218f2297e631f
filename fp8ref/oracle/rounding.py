"""Decoding and rounding.

It follows the wording of the standards: round with no upper limit on the exponent, then deal with
overflow, then encode.
"""

from fractions import Fraction
from math import floor, inf, nan
from typing import NamedTuple

from ..formats import Flags, Format, Mode

HALF = Fraction(1, 2)


class Value(NamedTuple):
    """An exact number, an infinity or a NaN, with its sign."""

    negative: bool
    magnitude: Fraction | float  # a float only for Inf and NaN
    signalling: bool = False

    @property
    def is_nan(self) -> bool:
        return self.magnitude != self.magnitude

    @property
    def number(self) -> Fraction | float:
        return -self.magnitude if self.negative else self.magnitude

    def __float__(self) -> float:
        return -float(self.magnitude) if self.negative else float(self.magnitude)


class Result(NamedTuple):
    code: int | None  # None where the result is a NaN that the format lacks
    flags: int = 0


def decode(code: int, fmt: Format, mode: Mode = Mode()) -> Value:  # noqa: B008 (frozen)
    negative, unsigned = bool(code & fmt.sign_bit), code & ~fmt.sign_bit
    if code == fmt.nan_code:
        return Value(negative and not fmt.p3109, nan)
    if unsigned == fmt.inf_code:
        return Value(negative, inf)
    if unsigned > fmt.top_code:
        quiet = fmt.specials != "ieee" or unsigned >> (fmt.mantissa_bits - 1) & 1
        return Value(negative, nan, not quiet and not (mode.quiet_fp8 and fmt.bits <= 8))
    magnitude = fmt.magnitude(unsigned)
    if mode.flush_inputs and magnitude < _power(fmt.min_exponent):
        magnitude = Fraction(0)
    return Value(negative, magnitude)


def encode(x: Value, fmt: Format, mode: Mode, random: int = 0) -> Result:
    if mode.ignore_sign and not fmt.signed:
        x = x._replace(negative=False)
    if x.is_nan:
        return _nan(x, fmt, mode, Flags.INVALID if x.signalling else 0)
    if isinstance(x.magnitude, float):
        return _infinity(x, fmt, mode)
    if x.magnitude == 0 and not fmt.zero:
        return _out_of_domain(x, fmt, mode, clamp=bool(mode.saturate) or mode.ignore_sign)
    if x.magnitude == 0:
        return Result(_signed(0, x, fmt))

    rounded, flags = _round(x.magnitude, x.negative, fmt, mode, random)
    inward = mode.rounding in (
        "toward_zero",
        "toward_positive" if x.negative else "toward_negative",
    )
    if x.negative and not fmt.signed and not (fmt.p3109 and rounded == 0):
        return _out_of_domain(x, fmt, mode, clamp=bool(mode.saturate) or (fmt.p3109 and inward))
    if rounded > fmt.magnitude(fmt.max_code):
        clamp = bool(mode.saturate) or inward or (mode.rounding == "to_odd" and not fmt.p3109)
        return _beyond_max(x, fmt, mode, clamp, Flags.OVERFLOW | Flags.INEXACT)
    return Result(_signed(_code_of(rounded, fmt), x, fmt), flags)


def convert(code: int, source: Format, target: Format, mode: Mode, random: int = 0) -> Result:
    x = decode(code, source, mode)
    result = encode(x, target, mode, random)
    copied = x.is_nan and source == target and mode.nan is None
    return result._replace(code=code) if copied else result


def _power(exponent: int) -> Fraction:
    return Fraction(1 << exponent) if exponent >= 0 else Fraction(1, 1 << -exponent)


def floor_log2(x: Fraction) -> int:
    estimate = x.numerator.bit_length() - x.denominator.bit_length()
    return estimate - (x < _power(estimate))


def _round(
    x: Fraction, negative: bool, fmt: Format, mode: Mode, random: int
) -> tuple[Fraction, int]:
    """The magnitude x on the format's grid, extended upward without limit, and its flags."""

    def to_multiple(step: Fraction) -> Fraction:
        n = floor(x / step)
        # With no mantissa, it is the exponent field that makes a code even or odd.
        even = n % 2 == 0 if fmt.mantissa_bits or n == 0 else (exponent + fmt.bias) % 2 == 0
        return (n + _rounds_up(x / step - n, even, negative, mode, random)) * step

    exponent, smallest_normal = floor_log2(x), _power(fmt.min_exponent)
    unbounded = to_multiple(_power(exponent - fmt.mantissa_bits))
    tiny = {"before": x < smallest_normal, "after": unbounded < smallest_normal}

    if isinstance(mode.flush, str) and tiny[mode.flush]:
        return Fraction(0), Flags.UNDERFLOW | Flags.INEXACT
    if not tiny["before"]:
        rounded = unbounded
    elif fmt.subnormals:
        rounded = to_multiple(_power(fmt.min_exponent - fmt.mantissa_bits))
    else:
        rounded = to_multiple(smallest_normal) if fmt.zero else smallest_normal
    if rounded == x:
        return rounded, 0
    return rounded, Flags.INEXACT | (Flags.UNDERFLOW if tiny[mode.tininess] else 0)


def _rounds_up(f: Fraction, even: bool, negative: bool, mode: Mode, random: int) -> bool:
    """P3109's table. f is how far x lies above its lower neighbour, in steps."""
    span = 1 << (mode.random_bits or 0)
    match mode.rounding:
        case "nearest_even":
            return f > HALF or (f == HALF and not even)
        case "nearest_away":
            return f >= HALF
        case "nearest_zero":
            return f > HALF
        case "toward_zero":
            return False
        case "toward_positive":
            return f > 0 and not negative
        case "toward_negative":
            return f > 0 and negative
        case "to_odd":
            return f > 0 and even
        case "stochastic_a":
            return floor(f * span) + random >= span
        case "stochastic_b":
            return floor(f * 2 * span) + 2 * random + 1 >= 2 * span
        case _:
            return round(f * span) + random >= span


def _code_of(magnitude: Fraction, fmt: Format) -> int:
    """The unsigned code of a value that the format has."""
    steps = 1 << fmt.mantissa_bits
    if magnitude < _power(fmt.min_exponent):
        return int(magnitude / _power(fmt.min_exponent) * steps)
    exponent = floor_log2(magnitude)
    return (exponent + fmt.bias) * steps + int((magnitude / _power(exponent) - 1) * steps)


def _signed(code: int, x: Value, fmt: Format) -> int:
    lone_zero = code == 0 and fmt.zero and not fmt.has_negative_zero
    return code | fmt.sign_bit if x.negative and not lone_zero else code


def _nan(x: Value, fmt: Format, mode: Mode, flags: int) -> Result:
    if mode.nan is not None:
        return Result(_signed(mode.nan, x, fmt) if mode.signed_nan else mode.nan, flags)
    return Result(None if fmt.nan_code is None else _signed(fmt.nan_code, x, fmt), flags)


def _infinity(x: Value, fmt: Format, mode: Mode) -> Result:
    in_domain = fmt.signed or not x.negative
    representable = in_domain and fmt.inf_code is not None
    clamp = mode.saturate is True or (bool(mode.saturate) and fmt.p3109 and not representable)
    return _beyond_max(x, fmt, mode, clamp, 0) if in_domain else _out_of_domain(x, fmt, mode, clamp)


def _beyond_max(x: Value, fmt: Format, mode: Mode, clamp: bool, flags: int) -> Result:
    if clamp or fmt.specials == "none":
        return Result(_signed(fmt.max_code, x, fmt), flags)
    if fmt.inf_code is None:
        return _nan(x, fmt, mode, flags)
    return Result(_signed(fmt.inf_code, x, fmt), flags)


def _out_of_domain(x: Value, fmt: Format, mode: Mode, clamp: bool) -> Result:
    if clamp:
        return Result(_signed(0, x, fmt), Flags.INVALID)
    return _nan(x, fmt, mode, Flags.INVALID)
