"""Whatever callers pass, as arrays that have lost nothing."""

from collections.abc import Sequence
from decimal import Decimal
from fractions import Fraction
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..formats import Format
from .dtypes import FLOAT64, FORMAT_OF, native

Array: TypeAlias = NDArray[Any]
# Values to round. NumPy's ArrayLike leaves out the numbers that it would keep as objects.
Values: TypeAlias = ArrayLike | Fraction | Decimal | Sequence["Values"]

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


def _may_have_rounded_integers(array: Array) -> bool:
    return array.dtype == FLOAT64 and bool((abs(array) >= 2**53).any())


def _from_other_library(x: Any) -> Array:
    try:
        array = np.asarray(x)
    except (TypeError, RuntimeError) as error:
        if not hasattr(x, "requires_grad"):
            raise
        raise TypeError(
            "NumPy cannot read this tensor: pass fp8ref.from_torch(tensor), or use fp8ref.torch "
            "to keep its device and gradients"
        ) from error
    # pandas makes floats of integers that have float columns or missing values beside them.
    if hasattr(x, "iat"):
        kinds = {dtype.kind for dtype in (x.dtypes if x.ndim == 2 else [x.dtype])}
        if kinds != {"f"} and _may_have_rounded_integers(array):
            return np.where(np.isnan(array), array, x.astype(object))
    return array


def as_array(x: ArrayLike) -> Array:
    """Like np.asarray, but masks are kept, and numbers that one type would round stay objects."""
    if type(x) is np.ndarray:
        return x
    if type(x) in _PYTHON_NUMBERS or isinstance(x, np.generic):
        return np.asarray(x)
    if is_masked(x):
        return x  # type: ignore[return-value]
    if not _is_nest(x):
        return _from_other_library(x)
    types = _leaf_types(x)
    if types <= _PYTHON_NUMBERS:
        array = np.asarray(x)
        if not (int in types and _may_have_rounded_integers(array)):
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
    own = FORMAT_OF.get(native(array.dtype))
    if own == fmt and (fmt.bits < 64 or hasattr(codes, "dtype")):
        return view_codes(array, fmt)
    if array.dtype.kind in "SV" and not own:
        advice = f"np.frombuffer(data, np.{fmt.code_dtype}) reads raw bytes"
    elif own and own.bits <= 8:
        advice = f"the operand is {own}"
    else:
        advice = "fp8ref.encode turns values into codes"
    raise TypeError(f"codes of {fmt} must be integers, not {array.dtype}; {advice}")


def view_codes(array: Array, fmt: Format) -> Array:
    return array.view(fmt.code_dtype.newbyteorder(array.dtype.byteorder))


def code_error(fmt: Format) -> str:
    return f"a code does not fit {fmt}, whose {fmt.bits}-bit codes run from 0 to {2**fmt.bits - 1}"
