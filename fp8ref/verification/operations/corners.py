"""Inputs that reach the corners of a conversion. Random patterns almost never hit a tie."""

from fractions import Fraction

import numpy as np

from ... import oracle
from ...codec.operands import Array
from ...formats import Format, Mode

_TRUNCATE = Mode("toward_zero", saturate=True)


def boundary_codes(fmt: Format) -> list[int]:
    """Unsigned codes at the ends of each binade and subnormal position; all, if they are few."""
    m, limit = fmt.mantissa_bits, 1 << (fmt.bits - fmt.signed)
    if limit <= 256:
        return list(range(limit))
    landmarks = [field << m for field in range((1 << fmt.exponent_bits) + 1)]
    landmarks += [base + (1 << k) for base in (0, limit - (1 << m)) for k in range(m)]
    landmarks.append(fmt.max_code)
    return sorted({(code + step) % limit for code in landmarks for step in (-2, -1, 0, 1)})


def _floor_code(value: Fraction, fmt: Format) -> int:
    return oracle.encode(oracle.Value(False, value), fmt, _TRUNCATE).code or 0


def conversion_corners(source: Format, fmt: Format) -> Array:
    """Codes of `source`, in order and in both signs."""
    codes = set(boundary_codes(source))
    lows = [code for code in boundary_codes(fmt) if code <= fmt.max_code]
    normal = fmt.zero << fmt.mantissa_bits
    walked = {0, 1, normal - 1, normal, normal + 1, fmt.max_code - 1, fmt.max_code}
    for code in lows:
        low, high = fmt.magnitude(code), fmt.magnitude(code + 1)
        # Each value and midpoint, with the source's values on either side.
        centres = [_floor_code(point, source) for point in (low, (low + high) / 2, high)]
        codes.update(centre + step for centre in centres for step in (-1, 0, 1))
        if code in walked:  # one set bit in every discarded place, with the guard bit clear and set
            codes.update(c + (1 << k) for c in centres for k in range(source.mantissa_bits))
    # Where a value starts to round up to the smallest normal, were the exponent unbounded.
    for eighths in (4, 6, 7):
        gap = Fraction(8 - eighths, 8 << fmt.mantissa_bits)
        centre = _floor_code(Fraction(2) ** fmt.min_exponent * (1 - gap), source)
        codes.update((centre - 1, centre, centre + 1))

    unsigned = [code for code in codes if 0 <= code < 1 << (source.bits - source.signed)]
    signed = {code | sign for code in unsigned for sign in (0, source.sign_bit)}
    return np.array(sorted(signed), source.code_dtype)
