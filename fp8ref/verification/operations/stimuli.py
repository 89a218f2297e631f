"""Operands that reach the corners of arithmetic."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product

import numpy as np

from ...arithmetic.elementwise import multiply
from ...codec.functions import convert, decode, encode
from ...codec.operands import Array
from ...formats import F64, Format, ModeKeywords
from .base import Draws, columns_of
from .corners import conversion_corners

# The last operand that would give the result t, from the others.
_SOLVERS: dict[str, Callable[..., Array]] = {
    "add": lambda t, a: t - a,
    "subtract": lambda t, a: a - t,
    "multiply": lambda t, a: t / a,
    "divide": lambda t, a: a / t,
    "sqrt": lambda t: t * t,
    "fma": lambda t, a, b: t - a * b,
}


def class_codes(fmt: Format, thorough: bool) -> list[int]:
    """A member of each class in both signs; if thorough, with the neighbours of its boundaries."""
    normal, one = 1 << fmt.mantissa_bits, int(encode(1, fmt, saturate=True))
    codes = {0, 1, normal - 1, normal, one, one + normal - 1, fmt.max_code}
    codes |= {fmt.top_code + 1, fmt.top_code + 2, fmt.nan_code or 0}
    if thorough:
        codes |= {code + step for code in codes for step in (-1, 1)} | {
            one + normal // 2,
            2 * normal,
        }
    return sorted({code % 2**fmt.bits ^ sign for code in codes for sign in (0, fmt.sign_bit)})


def significands(draws: Draws, bits: int, count: int) -> Array:
    """Half are random. The rest are runs of ones or a few leading bits, which make ties."""
    one, ones = np.uint64(1), np.uint64(2**bits - 1)
    low, high = (one << draws.below(bits + 1, count).astype(np.uint64) for _ in range(2))
    random = draws.bits(bits, count)
    shapes = [
        random,
        random,
        random,
        (low - one) ^ (high - one),
        ~(low - one),
        random & ~(low - one),
    ]
    return np.choose(draws.below(len(shapes), count), shapes) & ones  # type: ignore[no-any-return]


def codes_near(draws: Draws, fmt: Format, exponents: Array) -> Array:
    """Codes of either sign with these exponents, or with the nearest that the format has."""
    count, m = len(exponents), fmt.mantissa_bits
    fields = np.clip(exponents + fmt.bias, 0, fmt.top_code >> m).astype(np.uint64)
    magnitudes = np.minimum(fields << np.uint64(m) | significands(draws, m, count), fmt.top_code)
    return magnitudes | draws.bits(1, count) * np.uint64(fmt.sign_bit)  # type: ignore[no-any-return]


def any_exponents(draws: Draws, fmt: Format, count: int, beyond: int = 0) -> Array:
    """Spread evenly over the format's range, and a little past both ends."""
    lowest = fmt.min_exponent - (fmt.mantissa_bits + beyond if beyond else 1)
    highest = (fmt.top_code >> fmt.mantissa_bits) - fmt.bias + beyond
    return lowest + draws.below(highest - lowest + 1, count)


def _values(codes: Array, fmt: Format) -> Array:
    return decode(codes, fmt, np.float64)  # type: ignore[no-any-return]


def _around(codes: Array, fmt: Format) -> Iterator[Array]:
    for step in (-1, 0, 1):
        yield (codes.astype(np.int64) + step) % 2**fmt.bits


def _aimed(
    operation: str, sources: Sequence[Format], to: Format, draws: Draws, count: int
) -> Iterator[Array]:
    """Results on and beside the values, ties and thresholds of the result's format."""
    targets = conversion_corners(F64, to).view(np.float64)
    with np.errstate(all="ignore"):
        targets = targets[
            (abs(targets) >= to.smallest_subnormal / 4) & (abs(targets) <= to.max * 2)
        ]
        ends = targets[(abs(targets) < 2 * to.smallest_normal) | (abs(targets) > to.max / 2)]
        targets = np.concatenate([draws.pick(targets, count), draws.pick(ends, count)])
        # Leading operands that leave the last a part to play, or that are of any size.
        share = np.frexp(targets)[1] // max(1, len(sources) - 1) * draws.below(2, len(targets))
        leading = [
            codes_near(draws, f, share + draws.below(5, len(share)) - 3) for f in sources[:-1]
        ]
        wanted = _SOLVERS[operation](targets, *map(_values, leading, sources))
    for last in _around(encode(np.nan_to_num(wanted), sources[-1], saturate=True), sources[-1]):
        yield columns_of(*leading, last)


def _aligned(
    operation: str, sources: Sequence[Format], draws: Draws, count: int
) -> Iterator[Array]:
    """The last operand at every distance from the rest, and cancelling them to every depth."""
    last = sources[-1]
    leading = [codes_near(draws, fmt, any_exponents(draws, fmt, count)) for fmt in sources[:-1]]
    # In FNUZ and P3109 formats, a drawn "negative zero" is NaN, which the last format may lack.
    mode: ModeKeywords = {"saturate": True, "nan": 0 if last.nan_code is None else None}
    if operation == "fma":
        near = multiply(leading[0], leading[1], (sources[0], sources[1]), last, **mode)
    else:
        near = convert(leading[0], sources[0], last, **mode)
    reach = sum(fmt.mantissa_bits + 2 for fmt in sources)
    exponents = np.frexp(_values(near, last))[1] + np.arange(count) % (2 * reach + 1) - reach
    yield columns_of(*leading, codes_near(draws, last, exponents))

    depths = np.arange(count, dtype=np.uint64) % np.uint64(last.mantissa_bits + 2)
    changed = draws.bits(last.mantissa_bits + 1, count) >> depths
    opposite = near ^ changed ^ np.uint64(last.sign_bit if operation in ("add", "fma") else 0)
    yield columns_of(*leading, opposite % np.uint64(2**last.bits))


def arithmetic_corners(
    operation: str, sources: Sequence[Format], to: Format, draws: Draws, count: int
) -> Array:
    classes = [class_codes(fmt, thorough=len(sources) < 3) for fmt in sources]
    parts = [np.array([*product(*classes)], np.uint64)]
    if operation in _SOLVERS:
        parts += _aimed(operation, sources, to, draws, count)
    if len(sources) > 1:
        parts += _aligned(operation, sources, draws, count)
    return np.concatenate(parts)
