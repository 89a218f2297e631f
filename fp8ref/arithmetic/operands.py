"""Operands that are codes, or that bring their own format."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ..codec.dispatch import adapter_for
from ..codec.dtypes import FORMAT_OF, DType, native
from ..codec.operands import as_array
from ..codec.resolve import Formats
from ..formats import F64, Format


def own_format(operand: ArrayLike) -> Format | None:
    """That of an ml_dtypes, float16 or float32 operand."""
    if isinstance(operand, np.ndarray):
        dtype = operand.dtype
    elif adapter := adapter_for(operand):
        dtype = adapter.dtype_of(operand)
    else:
        dtype = as_array(operand).dtype
    fmt = None if dtype.kind in "iu" else FORMAT_OF.get(native(dtype))
    if fmt is not F64:
        return fmt
    if np.size(operand) == 0:  # NumPy takes an empty list for floats
        return None
    raise TypeError(
        "arithmetic takes codes, not float64 values: fp8ref.encode turns values into codes"
    )


def shared_dtype(operands: Sequence[ArrayLike]) -> DType | None:
    """None unless they are plain arrays of one type."""
    dtype = None
    for operand in operands:
        if type(operand) is not np.ndarray or (dtype is not None and operand.dtype is not dtype):
            return None
        dtype = operand.dtype
    return dtype


def any_is_typed(operands: Sequence[ArrayLike]) -> bool:
    for operand in operands:
        is_codes = type(operand) is int or (
            type(operand) is np.ndarray and operand.dtype.kind == "u"
        )
        if not is_codes and own_format(operand):
            return True
    return False


def formats_of(operands: Sequence[ArrayLike], fmt: Formats | None) -> Formats:
    if fmt is not None:
        return fmt
    own = tuple(filter(None, map(own_format, operands)))
    if len(own) < len(operands):
        raise TypeError("integer operands are codes, so fmt must name their format")
    return own
