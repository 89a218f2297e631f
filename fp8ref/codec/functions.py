"""encode, decode, round, convert and astype."""

from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..formats import FormatLike, ModeKeywords
from .dtypes import DType, native
from .outputs import Out, given_result
from .resolve import call_for
from .seeds import RandomLike


def _out_dtype(out: Out) -> DType | None:
    result = given_result(out)
    return native(result.dtype) if isinstance(result, np.ndarray) else None


def encode(
    x: ArrayLike,
    fmt: FormatLike,
    *,
    flags: bool = False,
    out: Out = None,
    workers: int | None = None,
    rng: RandomLike = None,
    random: ArrayLike | None = None,
    **mode: Unpack[ModeKeywords],
) -> Any:
    """Values to codes, in the smallest unsigned integer type. The exact input is rounded once.

    >>> encode([1.0, 0.3, 1000], "e4m3", saturate=True, flags=True)
    (array([ 56,  42, 126], dtype=uint8), array([0, 1, 5], dtype=uint8))
    """
    call = call_for("encode", fmt, None, None, flags, mode)
    return call.run((x,), out, workers, rng, random)


def decode(
    codes: ArrayLike,
    fmt: FormatLike,
    dtype: DTypeLike | None = None,
    *,
    out: Out = None,
    workers: int | None = None,
) -> Any:
    """Codes to their exact values: float32 where that holds the whole format, else float64.

    >>> decode([0x38, 0x7E, 0x7F], "e4m3")
    array([  1., 448.,  nan], dtype=float32)
    """
    if dtype is None and out is not None:
        dtype = _out_dtype(out)
    call = call_for("decode", fmt, None, dtype, False, {})
    return call.run((codes,), out, workers)


def round(
    x: ArrayLike,
    fmt: FormatLike,
    *,
    flags: bool = False,
    out: Out = None,
    workers: int | None = None,
    rng: RandomLike = None,
    random: ArrayLike | None = None,
    **mode: Unpack[ModeKeywords],
) -> Any:
    """Values to the format's values, in x's float type unless that could not hold a result.

    >>> round([0.3, 2.5], "e2m1", rounding="toward_positive")
    array([0.5, 3. ])
    """
    call = call_for("round", fmt, None, None if out is None else _out_dtype(out), flags, mode)
    return call.run((x,), out, workers, rng, random)


def convert(
    codes: ArrayLike,
    source: FormatLike,
    target: FormatLike,
    *,
    flags: bool = False,
    out: Out = None,
    workers: int | None = None,
    rng: RandomLike = None,
    random: ArrayLike | None = None,
    **mode: Unpack[ModeKeywords],
) -> Any:
    """Codes of one format to codes of another, rounded once.

    >>> hex(convert(0x3F80, "bf16", "e5m2"))
    '0x3c'
    """
    call = call_for("convert", source, target, None, flags, mode)
    return call.run((codes,), out, workers, rng, random)


def astype(
    x: ArrayLike,
    dtype: FormatLike,
    *,
    flags: bool = False,
    out: Out = None,
    workers: int | None = None,
    rng: RandomLike = None,
    random: ArrayLike | None = None,
    **mode: Unpack[ModeKeywords],
) -> Any:
    """Like `x.astype(dtype)` for a NumPy or ml_dtypes float type, with modes.

    >>> astype([0.3, 1000], "float8_e4m3fn", saturate=True).tolist()
    [0.3125, 448.0]
    """
    call = call_for("astype", dtype, None, None, flags, mode)
    if (
        out is not None
        and (given := _out_dtype(out)) is not None
        and given != call.planner.to.dtype
    ):
        raise TypeError(f"out has dtype {given}, but the result is {call.planner.to.dtype}")
    return call.run((x,), out, workers, rng, random, typed=True)
