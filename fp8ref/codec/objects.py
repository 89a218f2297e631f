"""The items of an object array, taken apart exactly for the C core."""

from decimal import Decimal
from numbers import Rational
from typing import TypeAlias

import numpy as np

from ..formats import Format
from .dtypes import FORMAT_OF, LONGDOUBLE
from .operands import Array, code_error, view_codes

# A sign, an integer and a power of two; or a code and its format; or a long double.
ExactParts: TypeAlias = tuple[bool, int, int] | tuple[int, Format] | Array

# Any exponent past these overflows or underflows every format alike.
_DECIMAL_EXPONENT_LIMIT = 400
_BINARY_EXPONENT_LIMIT = 1 << 20


def exact_parts(item: object) -> ExactParts:
    """One object, as the C core takes it."""
    if isinstance(item, Decimal):
        if not item.is_finite() or item.is_zero():
            return exact_parts(np.nan if item.is_snan() else float(item))
        if abs(item.adjusted()) > _DECIMAL_EXPONENT_LIMIT:
            return item < 0, 1, _BINARY_EXPONENT_LIMIT * (1 if item.adjusted() > 0 else -1)
        return _ratio_parts(*item.as_integer_ratio())
    if isinstance(item, Rational) and not isinstance(item, np.timedelta64):
        return _ratio_parts(int(item.numerator), int(item.denominator))
    if isinstance(item, float | np.generic):
        array = np.asarray(item)
        if fmt := FORMAT_OF.get(array.dtype):
            if (code := int(view_codes(array, fmt))) >> fmt.bits:
                raise ValueError(code_error(fmt))
            return code, fmt
        if array.dtype == LONGDOUBLE:
            return array
        if np.can_cast(array.dtype, np.int64):
            return _ratio_parts(int(array.astype(np.int64)), 1)
    raise TypeError(f"values must be real numbers, not {type(item).__name__}")


def _ratio_parts(numerator: int, denominator: int) -> tuple[bool, int, int]:
    """The leading 126 or 127 bits, then a sticky bit."""
    scale = numerator.bit_length() - denominator.bit_length() - 126
    leading, rest = divmod(abs(numerator) << max(-scale, 0), denominator << max(scale, 0))
    scale = min(max(scale, -_BINARY_EXPONENT_LIMIT), _BINARY_EXPONENT_LIMIT)
    return numerator < 0, 2 * leading + (rest > 0), scale - 1
