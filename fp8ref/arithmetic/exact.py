"""Matrix products with one rounding. BLAS does the work wherever float64 is provably exact."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from .._core import exact_dots
from ..codec.calls import Call
from ..codec.dtypes import FLOAT32, FLOAT64, UINT64, holds
from ..codec.functions import decode, encode
from ..codec.operands import Array
from ..codec.planners import Compute
from ..formats import F64, Format, Mode
from .tiles import Tile, product, run_in_tiles

_MOST_SLICES = 6
_BLOCK = 1 << 22  # partial sums held at a time
_TASK = 1 << 21  # multiply-adds in the long accumulator that a thread takes at a time
# Nanoseconds for a multiply-add in BLAS, and in the C core's long accumulator.
_BLAS_COST, _LONG_COST = 0.06, 4.0


def values_of(codes: Array, fmt: Format) -> Array:
    """F64 marks a quantised array's exact values, which lie within 2**400 either way."""
    return codes.view(FLOAT64) if fmt == F64 else decode(codes, fmt, FLOAT64)


def _largest(x: Array) -> float:
    return float(np.maximum(x.max(initial=0), -x.min(initial=0)))


def _slices(x: Array, largest: float, fmt: Format, width: int) -> Iterator[Array]:
    """Arrays that add up to x. Each holds integers of `width` bits, times one power of two."""
    finest = math.ldexp(1, fmt.min_exponent - fmt.mantissa_bits)
    while (unit := math.ldexp(1, math.frexp(largest)[1] - width)) > finest:
        head = np.trunc(x * (1 / unit))
        head *= unit
        yield head
        if not (largest := _largest(x := x - head)):
            return
    yield x


def _signs(x: Array) -> Array:
    """1, -1 or 0, from the bits: a CPU that flushes would take a subnormal for zero."""
    return np.copysign(x.view(UINT64) << np.uint64(1) != 0, x, dtype=FLOAT64)  # type: ignore[no-any-return]


def _sign_zeros(sums: Array, a: Array, b: Array, c: Array | None, rounding: str) -> None:
    """In IEEE 754 a zero sum is -0 if every term is negative or, rounding down, if any is."""
    zero, downward = sums.view(UINT64) << np.uint64(1) == 0, rounding == "toward_negative"
    if not zero.any():
        return
    terms, balance = a.shape[-1], product(np.copysign(1, a), np.copysign(1, b))
    if c is not None:
        terms, balance = terms + 1, balance + np.copysign(1, c)
    negative = balance < terms if downward else balance == -terms
    np.copyto(sums, np.where(negative, -0.0, 0.0), where=zero)


def non_finite_sums(a: Array, b: Array, c: Array) -> Array:
    """Inf or NaN where a @ b + c is, else 0. Some BLAS skip zeros, so none is shown an infinity."""
    special = np.where(np.isfinite(c), 0, c)
    a_infinite, b_infinite = np.isinf(a), np.isinf(b)
    if a_infinite.any() or b_infinite.any():
        a_sign, b_sign = _signs(a), _signs(b)
        # Counts of the products that have an infinite factor: all of them, and net of sign.
        count = a_infinite.sum(-1, keepdims=True) + b_infinite.sum(-2, keepdims=True)
        net = product(a_sign * a_infinite, b_sign) + product(a_sign, b_sign * b_infinite)
        agreed = np.where(abs(net) == count, np.copysign(np.inf, net), np.nan)
        with np.errstate(invalid="ignore"):
            special = special + np.where(count > 0, agreed, 0)
    poisoned = np.isnan(a).any(-1, keepdims=True) | np.isnan(b).any(-2, keepdims=True)
    return np.where(poisoned, np.nan, special)


def _long_dots(a: Array, b_transposed: Array, c: Array) -> Array:
    sums = np.empty(c.shape)

    def task(tile: Tile) -> None:
        sums[tile] = exact_dots(a[tile], b_transposed[tile[0]], c[tile])

    run_in_tiles(task, len(c), c.shape[1], max(1, _TASK // max(1, b_transposed[0].size)))
    return sums


def _to_odd(a: Array, b: Array, c: Array, sliced: Sequence[Sequence[Array]] | None) -> Array:
    """a @ b + c, rounded to odd in float64, so that a second rounding does no harm."""
    if sliced is None:
        return _long_dots(a, np.ascontiguousarray(b.swapaxes(1, 2)), c)
    count, sums = len(sliced[0]) * len(sliced[1]), np.empty(c.shape)
    step = max(1, _BLOCK // (count * c[:, :1].size))
    for start in range(0, c.shape[1], step):
        rows = np.s_[:, start : start + step]
        partials = np.stack([product(x[rows], y) for x in sliced[0] for y in sliced[1]])
        partials = partials.reshape(count, -1)
        added = _long_dots(partials.T[None], np.ones((1, 1, count)), c[rows].reshape(1, -1, 1))
        sums[rows] = added.reshape(c[rows].shape)
    return sums


def exact_step(
    a_codes: Array, b_codes: Array, formats: Sequence[Format], c: Array, to: Format, rounding: str
) -> Array:
    """The codes of a @ b + c. The arrays are stacks of matrices, and c holds float64 values."""
    a, b = values_of(a_codes, formats[0]), values_of(b_codes, formats[1])
    largest = [_largest(a), _largest(b)]
    distinct_c = c[tuple(slice(None if stride else 1) for stride in c.strides)]
    special = None
    if not all(map(math.isfinite, (*largest, _largest(distinct_c)))):
        special = non_finite_sums(a, b, c)
        a, b, c = (np.where(np.isfinite(x), x, 0) for x in (a, b, c))
        largest = [_largest(a), _largest(b)]

    sliced, depth = None, a.shape[-1]
    if all(fmt == F64 or holds(FLOAT32, fmt) for fmt in formats):  # so products are normal doubles
        width = (53 - (depth - 1).bit_length()) // 2
        sliced = [
            list(islice(_slices(x, top, fmt, width), _MOST_SLICES + 1))
            for x, top, fmt in zip((a, b), largest, formats, strict=True)
        ]
        counts = len(sliced[0]), len(sliced[1])
        cost = counts[0] * counts[1] * (depth * _BLAS_COST + 2 * _LONG_COST)
        if counts != (1, 1) and (max(counts) > _MOST_SLICES or cost > depth * _LONG_COST):
            sliced = None

    if sliced and len(sliced[0]) == len(sliced[1]) == 1:
        products = product(a, b)
        if rounding == "toward_negative" or np.signbit(distinct_c[distinct_c == 0]).any():
            _sign_zeros(products, a, b, None, rounding)
        else:  # adding c will give +0, whichever zero BLAS chose
            np.copyto(products, 0, where=products == 0)
        if distinct_c.view(UINT64).any():
            add = Call(Compute("add", (F64, F64), to, Mode(rounding)))
            codes: Array = add.run([products.view(UINT64), c.view(UINT64)], None, None)
        else:
            codes = encode(products, to, rounding=rounding)
    else:
        sums = _to_odd(a, b, c, sliced)
        _sign_zeros(sums, a, b, c, rounding)
        codes = encode(sums, to, rounding=rounding)
    if special is not None:
        np.copyto(codes, encode(special, to), where=special != 0)
    return codes
