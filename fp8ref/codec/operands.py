"""Whatever callers pass, as arrays that have lost nothing."""

from collections.abc import Sequence
from decimal import Decimal
from numbers import Integral, Rational
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..formats import Format
from .dtypes import FORMAT_OF, LONGDOUBLE, native

Array: TypeAlias = NDArray[Any]
# A sign, an integer and a power of two; or a code and its format; or a long double.
ExactParts: TypeAlias = tuple[bool, int, int] | tuple[int, Format] | Array

# Any exponent past these overflows or underflows every format alike.
_DECIMAL_EXPONENT_LIMIT = 400
_BINARY_EXPONENT_LIMIT = 1 << 20
_PYTHON_NUMBERS = {bool, int, float}


def is_masked(array: object) -> bool:
    """Asks without importing numpy.ma, which is slow to load."""
    return isinstance(array, np.ndarray) and hasattr(array, "filled")


def refuse_masked(taker: str, *arrays: object) -> None:
    if any(map(is_masked, arrays)):
        raise TypeError(f"{taker} cannot keep a mask: fill the masked array first")


def _is_nest(x: object) -> bool:
    return isinstance(x, Sequence) and not isinstance(x, str | bytes | bytearray | memoryview)


def _leaf_types(nest: Any) -> set[object]:
    """The types of the numbers in nested sequences, and the dtypes of the arrays."""
    types: set[object] = {*map(type, nest)}
    if types <= _PYTHON_NUMBERS:
        return types
    types = set()
    for item in nest:
        if is_masked(item):
            raise TypeError("a list would lose its arrays' masks: join them with np.ma.stack")
        types |= _leaf_types(item) if _is_nest(item) else {getattr(item, "dtype", type(item))}
    return types


def _scalars(x: Any) -> Any:
    """The same nest, with arrays opened into scalars that keep their types."""
    if hasattr(x, "__array__") and not (x := np.asarray(x)).ndim:
        return x[()]
    return [*map(_scalars, x)] if _is_nest(x) or isinstance(x, np.ndarray) else x


def as_array(x: ArrayLike) -> Array:
    """Like np.asarray, but masks are kept, and numbers that one type would round stay objects."""
    if type(x) is np.ndarray:
        return x
    if type(x) in _PYTHON_NUMBERS:
        return np.asarray(x)
    if is_masked(x):
        return x  # type: ignore[return-value]
    if not _is_nest(x):
        return np.asarray(x)
    types = _leaf_types(x)
    if types <= _PYTHON_NUMBERS:
        array = np.asarray(x)
        if not (int in types and array.dtype.kind == "f" and (abs(array) >= 2**53).any()):
            return array
    elif len(types) == 1:
        return np.asarray(x)
    return np.array(_scalars(x), object)


def as_integers(x: ArrayLike, bits: int | None, too_wide: str) -> Array:
    """Integers of any kind, in a type that the loops take. Anything else is left to be refused."""
    array = as_array(x)
    kind = array.dtype.kind
    if kind == "u" or (kind == "i" and bits != 64):
        return array
    if kind == "V" and np.can_cast(array.dtype, np.int8):  # ml_dtypes' narrow integers
        return array.astype(np.int8)
    if kind == "i" or (kind == "O" and all(isinstance(n, Integral) for n in array.flat)):
        if array.size and not 0 <= array.min() <= array.max() < 2 ** (bits or 63):
            raise ValueError(too_wide)
    elif array.size or not _is_nest(x):  # NumPy takes an empty list for floats
        return array
    return array.astype(np.uint64 if bits == 64 else np.int64)


def as_codes(codes: ArrayLike, fmt: Format) -> Array:
    if type(codes) is np.ndarray and codes.dtype.kind == "u":
        return codes
    if type(codes) is np.ndarray and codes.dtype is fmt.dtype:
        return codes.view(fmt.code_dtype)
    if type(codes) is int and 0 <= codes < 2**32 and fmt.bits < 64:
        return np.asarray(codes)
    array = as_integers(codes, fmt.bits, code_error(fmt))
    if array.dtype.kind in "iu":
        return array
    if FORMAT_OF.get(native(array.dtype)) == fmt and (fmt.bits < 64 or hasattr(codes, "dtype")):
        return view_codes(array, fmt)
    own = FORMAT_OF.get(native(array.dtype))
    advice = (
        f"the operand is {own}"
        if own and own.bits <= 8
        else "fp8ref.encode turns values into codes"
    )
    raise TypeError(f"codes of {fmt} must be integers, not {array.dtype}; {advice}")


def view_codes(array: Array, fmt: Format) -> Array:
    return array.view(fmt.code_dtype.newbyteorder(array.dtype.byteorder))


def code_error(fmt: Format) -> str:
    return f"a code does not fit {fmt}, whose {fmt.bits}-bit codes run from 0 to {2**fmt.bits - 1}"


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
