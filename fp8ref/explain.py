"""What a code means, and where a value lies among a format's codes."""

import re
from dataclasses import dataclass, replace
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from math import inf, nan

from . import oracle
from .formats import DEFAULT_RANDOM_BITS, DETERMINISTIC, Format, Mode

_EXPONENT_LIMIT = 5000  # far past float64, yet quick to expand
_LENGTH_LIMIT = 4000


def parse_code(text: str) -> int | None:
    """Hex and binary integers are codes. Anything else is a value."""
    is_code = re.fullmatch(r"0x[0-9a-f][0-9a-f_]*|0b[01][01_]*", text.strip().lower())
    return int(text.replace("_", ""), 0) if is_code else None


def parse_value(text: str) -> oracle.Value:
    """A decimal, a ratio or a hex float, read exactly."""
    text = text.strip().lower().replace("_", "")
    negative, body = text.startswith("-"), text.removeprefix("-").removeprefix("+")
    if body in ("inf", "infinity", "nan"):
        return oracle.Value(negative, nan if body == "nan" else inf)
    exponent = re.search(r"[p]([-+]?\d+)$" if body.startswith("0x") else r"e([-+]?\d+)$", body)
    if len(body) > _LENGTH_LIMIT or (exponent and abs(int(exponent[1])) > _EXPONENT_LIMIT):
        raise ValueError(
            f"a value may have {_LENGTH_LIMIT} digits, and an exponent within {_EXPONENT_LIMIT}"
        )
    try:
        if match := re.fullmatch(r"0x([0-9a-f]*)\.?([0-9a-f]*)p([-+]?\d+)", body):
            power = Fraction(2) ** (int(match[3]) - 4 * len(match[2]))
            return oracle.Value(negative, int(match[1] + match[2], 16) * power)
        if not body.startswith("-"):
            return oracle.Value(negative, Fraction(body if "/" in body else Decimal(body)))
    except (InvalidOperation, ValueError, OverflowError, ZeroDivisionError):
        pass
    raise ValueError(
        f"cannot read {text!r}: give a value such as 0.3, 1/3, 0x1.8p-3, inf or nan, "
        "or a code such as 0x7E or 0b0111_1110"
    )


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
    value: oracle.Value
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
        return Explanation(value, None, None, roundings, {})
    below, above = (_neighbour(Fraction(value.number), direction, fmt) for direction in (-1, 1))
    return Explanation(value, below, above, roundings, _chances(value, fmt, mode))
