"""Which NumPy types have which formats, and which can hold a result exactly."""

from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from .._core import ERROR_NO_NAN, convert_code
from ..formats import F64, Flags, Format, Mode, named_formats

DType: TypeAlias = np.dtype[Any]
DTypes: TypeAlias = tuple[DType, ...]

FLOAT32, FLOAT64, LONGDOUBLE = map(np.dtype, (np.float32, np.float64, np.longdouble))
INT64, UINT64, UINT8, OBJECT = map(np.dtype, (np.int64, np.uint64, np.uint8, object))

FORMAT_OF: dict[DType, Format] = {
    fmt.dtype: fmt for fmt in named_formats() if fmt.dtype is not None
}


def native(dtype: DType) -> DType:
    return dtype if dtype.isnative else dtype.newbyteorder()


def float_format(dtype: DType) -> Format:
    """The format that results take on their way into a float type."""
    if dtype == LONGDOUBLE:
        return F64
    if dtype not in FORMAT_OF:
        raise TypeError(f"values need a float type, such as float32 or bfloat16, not {dtype}")
    return FORMAT_OF[dtype]


def _extreme_codes(fmt: Format) -> set[int]:
    """Codes that between them ask the most of range, precision and special values."""
    first_normal = 1 << fmt.mantissa_bits
    finite = {0, 1, first_normal, first_normal + 1, fmt.top_code - 1, fmt.top_code}
    codes = {code for code in finite if 0 <= code <= fmt.top_code}
    codes |= {code for code in (fmt.inf_code, fmt.nan_code) if code is not None}
    return codes | {code | fmt.sign_bit for code in codes}


def _survive(codes: Iterable[int], fmt: Format, carrier: Format) -> bool:
    def value(code: int, code_format: Format) -> int:
        return convert_code(code, code_format, F64, Mode(nan=F64.nan_code))[0]

    for code in codes:
        carried, flags = convert_code(code, fmt, carrier, Mode())
        # A signalling NaN is invalid to convert, yet any NaN stands for it.
        if flags & ~Flags.INVALID.value or value(carried, carrier) != value(code, fmt):
            return False
    return True


@lru_cache(maxsize=1024)
def holds(dtype: DType, fmt: Format) -> bool:
    """Whether the float type has every value of the format."""
    return _survive(_extreme_codes(fmt), fmt, float_format(dtype))


def decoded_dtype(fmt: Format) -> DType:
    return FLOAT32 if holds(FLOAT32, fmt) else FLOAT64


def rounded_dtype(dtype: DType, fmt: Format, mode: Mode) -> DType:
    """`dtype` if it holds whatever its own values round to, or else the next type that does.

    A value that moves lands on a coarser grid than its own, so only the extremes can fail to fit.
    """
    if dtype not in FORMAT_OF:
        return LONGDOUBLE if dtype.char == "g" else FLOAT64
    source = FORMAT_OF[dtype]
    bits = (mode.random_bits or 64) if mode.stochastic else 0
    mode = replace(mode, random_bits=bits)
    results = {
        convert_code(code, source, fmt, mode, random)
        for code in _extreme_codes(source)
        for random in {0, 2**bits - 1}
    }
    codes = {code for code, flags in results if not flags & ERROR_NO_NAN}
    return next(
        wider for wider in (dtype, FLOAT32, FLOAT64) if _survive(codes, fmt, FORMAT_OF[wider])
    )
