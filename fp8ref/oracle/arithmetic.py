"""Each operation exactly, by the clauses of IEEE 754, and then one rounding."""

from collections.abc import Sequence
from fractions import Fraction
from math import inf, isqrt, nan

from ..formats import Flags, Format, Mode, Ordering
from .rounding import Result, Value, decode, encode

_NAN = Value(False, nan)
_INVALID = Value(False, nan, signalling=True)  # encoding it raises the flag


def _nan_among(*operands: Value) -> Value | None:
    if any(x.signalling for x in operands):
        return _INVALID
    return _NAN if any(x.is_nan for x in operands) else None


def _add(a: Value, b: Value, mode: Mode) -> Value:
    if inf in (a.magnitude, b.magnitude):
        return _INVALID if a.number == -b.number else max(a, b, key=lambda x: x.magnitude)
    total = a.number + b.number
    if total == 0:  # clause 6.3
        same_sign = a.negative == b.negative
        return Value(a.negative if same_sign else mode.rounding == "toward_negative", total)
    return Value(total < 0, abs(Fraction(total)))


def _multiply(a: Value, b: Value) -> Value:
    negative, magnitudes = a.negative != b.negative, (a.magnitude, b.magnitude)
    if inf in magnitudes:
        return _INVALID if 0 in magnitudes else Value(negative, inf)
    return Value(negative, a.magnitude * b.magnitude)


def _divide(a: Value, b: Value, p3109: bool) -> Value:
    negative = a.negative != b.negative
    if a.magnitude == b.magnitude and a.magnitude in (0, inf):
        return _INVALID
    if b.magnitude == 0 and p3109:
        return _INVALID if a.magnitude == inf else _NAN
    if b.magnitude == 0 or a.magnitude == inf:
        return Value(negative, inf)
    return Value(negative, Fraction(0) if b.magnitude == inf else a.magnitude / b.magnitude)


def _sqrt(x: Value) -> Value:
    """An irrational root is replaced by a rational far closer to it than any rounding can tell."""
    if x.number < 0:
        return _INVALID
    if isinstance(x.magnitude, float):
        return x
    scale = x.magnitude.denominator << 200
    square = int(x.magnitude * scale * scale)
    root = isqrt(square)
    return Value(x.negative, Fraction(2 * root + (root * root < square), 2 * scale))


def _value(operation: str, x: Sequence[Value], to: Format, mode: Mode) -> Value:
    if operation == "fma":
        product = _nan_among(*x[:2]) or _multiply(*x[:2])
        return _nan_among(product, x[2]) or _add(product, x[2], mode)
    if propagated := _nan_among(*x):
        return propagated
    match operation:
        case "add":
            return _add(x[0], x[1], mode)
        case "subtract":
            return _add(x[0], x[1]._replace(negative=not x[1].negative), mode)
        case "multiply":
            return _multiply(x[0], x[1])
        case "divide":
            return _divide(x[0], x[1], to.p3109)
        case "sqrt":
            return _sqrt(x[0])
    # Clause 9.6 puts -0 below +0.
    lower, upper = sorted(x, key=lambda value: (value.number, not value.negative))
    return {"minimum": lower, "maximum": upper}[operation]


def exact(operation: str, x: Sequence[Value], to: Format, mode: Mode) -> tuple[Value, int]:
    """The result before rounding, and the one flag that rounding cannot know of."""
    by_zero = operation == "divide" and x[1].magnitude == 0 and 0 < x[0].magnitude < inf
    return _value(operation, x, to, mode), Flags.DIVIDE_BY_ZERO if by_zero else 0


def compare(a: Value, b: Value) -> Result:
    if unordered := _nan_among(a, b):
        return Result(Ordering.UNORDERED, Flags.INVALID if unordered.signalling else 0)
    if a.number == b.number:
        return Result(Ordering.EQUAL)
    return Result(Ordering.LESS if a.number < b.number else Ordering.GREATER)


def compute(
    operation: str,
    codes: Sequence[int],
    formats: Sequence[Format],
    to: Format,
    mode: Mode,
    random: int = 0,
) -> Result:
    x = [decode(code, fmt, mode) for code, fmt in zip(codes, formats, strict=True)]
    if operation == "compare":
        return compare(*x)
    value, flags = exact(operation, x, to, mode)
    result = encode(value, to, mode, random)
    return Result(result.code, result.flags | flags)
