"""Whatever callers pass, as arrays that have lost nothing."""

from decimal import Decimal
from numbers import Rational
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..formats import Format
from .dtypes import FLOAT64, FORMAT_OF, native

Array: TypeAlias = NDArray[Any]

# Any decimal exponent past this overflows or underflows every format alike.
_DECIMAL_EXPONENT_LIMIT = 400
_BINARY_EXPONENT_LIMIT = 1 << 20


def as_array(x: ArrayLike) -> Array:
    """Like np.asarray, but a masked array stays one."""
    array = np.asanyarray(x)
    return array if hasattr(array, "filled") else np.asarray(array)


def as_values(x: ArrayLike) -> Array:
    if type(x) is np.ndarray:
        return x
    array = as_array(x)
    if array.dtype.kind == "f" and isinstance(x, list | tuple):
        # NumPy has made floats of any integers in the list, and may have rounded large ones.
        with np.errstate(invalid="ignore"):
            if (abs(array) >= FLOAT64.type(2**53)).any():
                return np.asarray(x, dtype=object)
    return array


def as_codes(codes: ArrayLike, fmt: Format) -> Array:
    array = codes if type(codes) is np.ndarray else as_array(codes)
    if array.dtype.kind in "iu":
        # The loops see no difference between a negative code and a 64-bit one.
        if array.dtype.kind == "i" and fmt.bits == 64 and (array < 0).any():
            raise ValueError(code_error(fmt))
        return array
    if FORMAT_OF.get(native(array.dtype)) == fmt and hasattr(codes, "dtype"):
        return view_codes(array, fmt)
    if array.size == 0 and isinstance(codes, list | tuple):
        return array.astype(fmt.code_dtype)
    if array.dtype.kind == "O" and all(isinstance(code, int) for code in array.flat):
        if all(0 <= code < 1 << fmt.bits for code in array.flat):
            return array.astype(fmt.code_dtype)
        raise ValueError(code_error(fmt))
    raise TypeError(
        f"codes of {fmt} must be integers, not {array.dtype}; fp8ref.encode turns values into codes"
    )


def view_codes(array: Array, fmt: Format) -> Array:
    return array.view(fmt.code_dtype.newbyteorder(array.dtype.byteorder))


def code_error(fmt: Format) -> str:
    return f"a code does not fit {fmt}, whose {fmt.bits}-bit codes run from 0 to {2**fmt.bits - 1}"


def exact_parts(item: object) -> tuple[bool, int, int] | Array:
    """One object as the C core takes it: a float, or a sign, an integer and a power of two."""
    if isinstance(item, Decimal):
        if not item.is_finite() or item.is_zero():
            return np.array(np.nan if item.is_snan() else float(item))
        if abs(item.adjusted()) > _DECIMAL_EXPONENT_LIMIT:
            return item < 0, 1, _BINARY_EXPONENT_LIMIT * (1 if item.adjusted() > 0 else -1)
        return _ratio_parts(*item.as_integer_ratio())
    if isinstance(item, Rational):
        return _ratio_parts(int(item.numerator), int(item.denominator))
    if isinstance(item, float | np.generic | np.ndarray):
        array = np.asarray(item)
        if array.dtype.kind in "iu":
            return _ratio_parts(int(array), 1)
        if np.can_cast(array.dtype, np.longdouble):
            return array.astype(np.longdouble if array.dtype.char == "g" else np.float64)
    raise TypeError(f"values must be real numbers, not {type(item).__name__}")


def _ratio_parts(numerator: int, denominator: int) -> tuple[bool, int, int]:
    """The leading 126 or 127 bits, then a sticky bit."""
    scale = numerator.bit_length() - denominator.bit_length() - 126
    leading, rest = divmod(abs(numerator) << max(-scale, 0), denominator << max(scale, 0))
    scale = min(max(scale, -_BINARY_EXPONENT_LIMIT), _BINARY_EXPONENT_LIMIT)
    return numerator < 0, 2 * leading + (rest > 0), scale - 1
