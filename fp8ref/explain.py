"""What a code means, and where a value lies among a format's codes."""

import re
from dataclasses import dataclass, replace
from fractions import Fraction
from math import inf, nan

from . import oracle
from .formats import DEFAULT_RANDOM_BITS, DETERMINISTIC, Format, Mode

_MAX_EXPONENT = 5000  # far past float64, yet quick to expand
_MAX_LENGTH = 4000
_VALUE = re.compile(
    r"""(?P<sign>[-+]?) (?: (?P<special>inf|infinity|nan)
    | 0x (?P<hex>[0-9a-f]+ (?:\.[0-9a-f]*)? | \.[0-9a-f]+) p (?P<twos>[-+]?\d+)
    | (?P<ratio>\d+ / 0*[1-9]\d*)
    | (?P<decimal>\d+ (?:\.\d*)? | \.\d+) (?:e (?P<tens>[-+]?\d+))? )""",
    re.VERBOSE | re.ASCII,
)


def parse_code(text: str) -> int | None:
    """Hex and binary integers are codes. Anything else is a value."""
    is_code = re.fullmatch(r"0x[0-9a-f][0-9a-f_]*|0b[01][01_]*", text.strip().lower())
    return int(text.replace("_", ""), 0) if is_code else None


def parse_value(text: str) -> oracle.Value:
    """A decimal, a ratio or a hex float, read exactly."""
    if len(text) > _MAX_LENGTH:
        raise ValueError(f"a value may have at most {_MAX_LENGTH} characters")
    match = _VALUE.fullmatch(text.strip().lower().replace("_", ""))
    if not match:
        raise ValueError(
            f"cannot read {text!r}: give a value such as 0.3, 1/3, 0x1.8p-3, inf or nan, "
            "or a code such as 0x7E or 0b0111_1110"
        )
    negative, exponent = match["sign"] == "-", int(match["twos"] or match["tens"] or 0)
    if abs(exponent) > _MAX_EXPONENT:
        raise ValueError(f"a value may have an exponent within {_MAX_EXPONENT}")
    if match["special"]:
        return oracle.Value(negative, nan if match["special"] == "nan" else inf)
    if match["hex"]:
        whole, _, fraction = match["hex"].partition(".")
        power = Fraction(2) ** (exponent - 4 * len(fraction))
        return oracle.Value(negative, int(whole + fraction, 16) * power)
    digits = Fraction(match["ratio"] or match["decimal"])
    return oracle.Value(negative, digits * Fraction(10) ** exponent)


def kind_of(code: int, fmt: Format) -> str:
    value = oracle.decode(code, fmt)
    if value.is_nan:
        return "signalling NaN" if value.signalling else "NaN"
    if value.magnitude in (0, inf):
        return "infinity" if value.magnitude else "zero"
    if code & ~fmt.sign_bit > fmt.max_code:
        return "above the maximum"
    return "subnormal" if value.magnitude < Fraction(2) ** fmt.min_exponent else "normal"


def fields_of(code: int, fmt: Format) -> str:
    """Sign, exponent and mantissa in binary."""
    digits, split = f"{code:0{fmt.bits}b}", fmt.signed + fmt.exponent_bits
    return " ".join(
        filter(None, (digits[: fmt.signed], digits[fmt.signed : split], digits[split:]))
    )


@dataclass(frozen=True)
class Explanation:
    below: int | None  # the nearest finite codes on each side, other than the value's own
    above: int | None
    roundings: dict[str, oracle.Result]
    chances: dict[int | None, Fraction]  # of each code, under stochastic rounding


def _chances(x: oracle.Value, fmt: Format, mode: Mode) -> dict[int | None, Fraction]:
    bits = mode.random_bits or DEFAULT_RANDOM_BITS
    mode = replace(
        mode, rounding=mode.rounding if mode.stochastic else "stochastic_c", random_bits=bits
    )
    low, high = (oracle.encode(x, fmt, mode, random).code for random in (0, 2**bits - 1))
    # The magnitude rounds up from some random integer onward.
    down, up = 0, 2**bits - 1
    while up - down > 1:
        middle = (down + up) // 2
        down, up = (
            (middle, up) if oracle.encode(x, fmt, mode, middle).code == low else (down, middle)
        )
    return (
        {low: Fraction(1)}
        if low == high
        else {low: Fraction(up, 2**bits), high: 1 - Fraction(up, 2**bits)}
    )


def _neighbour(x: Fraction, direction: int, fmt: Format) -> int | None:
    nudged = x + direction * Fraction(1, 1 << 20_000) / x.denominator
    mode = Mode("toward_positive" if direction > 0 else "toward_negative", saturate=True)
    code = oracle.encode(oracle.Value(nudged < 0, abs(nudged)), fmt, mode).code or 0
    return code if oracle.decode(code, fmt).number * direction > x * direction else None


def explain(value: oracle.Value, fmt: Format, mode: Mode) -> Explanation:
    roundings = {
        rounding: oracle.encode(value, fmt, replace(mode, rounding=rounding))
        for rounding in DETERMINISTIC
    }
    if isinstance(value.magnitude, float):
        return Explanation(None, None, roundings, {})
    below, above = (_neighbour(Fraction(value.number), direction, fmt) for direction in (-1, 1))
    return Explanation(below, above, roundings, _chances(value, fmt, mode))
