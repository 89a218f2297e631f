"""encode, decode, round, convert and astype."""

from functools import lru_cache
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..formats import F64, Format, FormatLike, Mode, ModeKeywords, get_format, get_mode
from ..formats.format import as_choice
from .calls import Call, Out
from .dtypes import DType, decoded_dtype, float_format, holds, native
from .operands import as_codes, as_values
from .planners import Planner
from .seeds import RandomLike
from .ufuncs import PLANNERS


def result_format(fmt: FormatLike) -> Format:
    if (resolved := get_format(fmt)) == F64:
        raise ValueError("f64 is a source only: a result format has at most 32 bits")
    return resolved


def _value_dtype(dtype: DTypeLike) -> DType:
    """Names mean what they mean as formats: NumPy would read "f16" as a long double."""
    if isinstance(dtype, str) and dtype.lower() in ("f16", "bf16", "f32", "f64"):
        return np.dtype(get_format(dtype).dtype)
    return native(np.dtype(dtype))


def _decoder(source: Format, dtype: DTypeLike | None) -> Planner:
    chosen = decoded_dtype(source) if dtype is None else _value_dtype(dtype)
    if not holds(chosen, source):
        raise TypeError(
            f"{chosen} cannot hold every value of {source}: use {decoded_dtype(source)}"
        )
    return PLANNERS["decode"]("decode", (source,), float_format(chosen), Mode(), False, chosen)


@lru_cache(maxsize=4096, typed=True)
def _cached_call(
    operation: str, fmt: Any, to: Any, dtype: Any, flags: bool, /, **keywords: Any
) -> Call:
    flags = as_choice("flags", flags, (False, True))
    if operation == "decode":
        if keywords or flags:
            raise TypeError("decoding is exact, so it takes no mode and gives no flags")
        return Call(_decoder(get_format(fmt), dtype))
    sources = (get_format(fmt),) if operation == "convert" else ()
    # A dtype is a valid result for astype even where its format is a source only.
    result = get_format(fmt) if operation == "astype" else result_format(to if sources else fmt)
    operation = operation.replace("astype", "encode")
    mode = get_mode(result, **keywords)
    return Call(PLANNERS[operation](operation, sources, result, mode, flags, dtype))


def _call(operation: str, fmt: Any, to: Any, dtype: Any, flags: bool, keywords: Any) -> Call:
    try:
        return _cached_call(operation, fmt, to, dtype, flags, **keywords)
    except TypeError:
        pass  # perhaps an unhashable argument, for which the checks have a better message
    return _cached_call.__wrapped__(operation, fmt, to, dtype, flags, **keywords)


def _out_dtype(out: Out) -> DType | None:
    result = out[0] if isinstance(out, tuple) and out else out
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
    call = _call("encode", fmt, None, None, flags, mode)
    return call.run([as_values(x)], out, workers, rng, random)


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
    call = _call("decode", fmt, None, dtype, False, {})
    return call.run([as_codes(codes, call.planner.sources[0])], out, workers)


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
    call = _call("round", fmt, None, _out_dtype(out), flags, mode)
    return call.run([as_values(x)], out, workers, rng, random)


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
    call = _call("convert", source, target, None, flags, mode)
    return call.run([as_codes(codes, call.planner.sources[0])], out, workers, rng, random)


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
    call = _call("astype", dtype, None, None, flags, mode)
    typed, given = call.planner.to.dtype, _out_dtype(out)
    if typed is None:
        raise ValueError(
            f"{call.planner.to} has no dtype: encode gives its codes, round its values"
        )
    if given is not None and given != typed:
        raise TypeError(f"out has dtype {given}, but the result is {typed}")
    result = call.run([as_values(x)], out, workers, rng, random)
    if given is not None:
        return result
    return (result[0].view(typed), result[1]) if flags else result.view(typed)


def ufunc(
    operation: str,
    fmt: FormatLike,
    to: FormatLike | None = None,
    *,
    dtype: DTypeLike | None = None,
    flags: bool = False,
    **mode: Unpack[ModeKeywords],
) -> np.ufunc:
    """The numpy.ufunc behind an elementwise function.

    `to` is the target of "convert", and `dtype` the result type of "decode". A stochastic ufunc
    takes its random integers as a last operand.

    >>> ufunc("encode", "e5m2", rounding="toward_zero")([1.2, 1e6])
    array([ 60, 123], dtype=uint8)
    """
    operation = as_choice("operation", operation, tuple(PLANNERS))
    if (to is None) == (operation == "convert"):
        raise TypeError("'convert' takes a source and a target format; the others take one format")
    if dtype is not None and operation != "decode":
        raise TypeError("only 'decode' takes a dtype")
    return _call(operation, fmt, to, dtype, flags, mode).ufunc
