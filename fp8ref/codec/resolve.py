"""From an operation's name, formats and keywords to the Call that does it."""

from __future__ import annotations  # help() then shows the aliases, not their expansions

from functools import lru_cache
from typing import Any, Unpack

import numpy as np
from numpy.typing import DTypeLike

from ..formats import F64, OPERANDS, Format, FormatLike, Mode, ModeKeywords, get_format, get_mode
from ..formats.arguments import as_choice
from ..formats.profiles import ARITHMETIC_PROFILES, PROFILES
from .calls import Call
from .dtypes import DType, decoded_dtype, float_format, holds, native
from .planners import ORDERINGS, Compute, Convert, Encode, Planner, Round
from .ufuncs import OPERATIONS, lasting_ufunc

Formats = FormatLike | tuple[FormatLike, ...]


def result_format(fmt: FormatLike) -> Format:
    if (resolved := get_format(fmt)) == F64:
        raise ValueError(
            "f64 is a source only, for conversions: other formats have at most 32 bits"
        )
    return resolved


def operand_formats(fmt: Formats, count: int) -> tuple[Format, ...]:
    given = tuple(fmt) if isinstance(fmt, tuple | list) else (fmt,) * count
    if len(given) != count:
        raise ValueError(
            f"give one format, or one for each of the {count} operands, not {len(given)}"
        )
    return tuple(map(result_format, given))


@lru_cache(maxsize=256)
def _named_dtype(name: str) -> DType | None:
    try:
        return get_format(name).dtype
    except ValueError:
        return None


def value_dtype(dtype: DTypeLike) -> DType:
    """A format's name comes first: NumPy would read "f16" as a long double."""
    named = _named_dtype(dtype) if isinstance(dtype, str) else None
    return native(np.dtype(dtype)) if named is None else named


def _decode_planner(source: Format, dtype: DTypeLike | None) -> Planner:
    chosen = decoded_dtype(source) if dtype is None else value_dtype(dtype)
    if not holds(chosen, source):
        raise TypeError(
            f"{chosen} cannot hold every value of {source}: use {decoded_dtype(source)}"
        )
    return Convert("decode", (source,), float_format(chosen), Mode(), False, chosen)


def _arithmetic_planner(
    operation: str, fmt: Formats, to: Any, flags: bool, keywords: Any
) -> Planner:
    sources = operand_formats(fmt, OPERANDS[operation])
    profile = str(keywords.get("profile") or "").lower()
    if profile in PROFILES and profile not in ARITHMETIC_PROFILES:
        raise ValueError(
            f"profile {profile!r} describes only conversions; arithmetic takes "
            f"{', '.join(ARITHMETIC_PROFILES)}"
        )
    if profile and operation in ("minimum", "maximum"):
        raise ValueError(
            f"profile {profile!r} has its own {operation}, which prefers a number to NaN"
        )
    if operation == "compare":
        if to is not None or not keywords.keys() <= {"flush_inputs", "profile"}:
            raise TypeError(
                "compare does not round: of the modes it takes flush_inputs and profile"
            )
        mode = get_mode(min(sources, key=lambda fmt: fmt.bits), **keywords)
        reading = Mode(flush_inputs=mode.flush_inputs, quiet_fp8=mode.quiet_fp8)
        return Compute(operation, sources, ORDERINGS, reading, flags)
    if to is None and len(set(sources)) > 1:
        raise ValueError(
            f"the operands are {', '.join(map(str, sources))}, so to= must name the result's format"
        )
    result = sources[0] if to is None else result_format(to)
    return Compute(operation, sources, result, get_mode(result, **keywords), flags)


def planner_for(
    operation: str, fmt: Any, to: Any, dtype: Any, flags: bool, keywords: Any
) -> Planner:
    flags = as_choice("flags", flags, (False, True))
    if operation in OPERANDS:
        return _arithmetic_planner(operation, fmt, to, flags, keywords)
    if operation == "decode":
        if keywords or flags:
            raise TypeError("decoding is exact, so it takes no mode and gives no flags")
        return _decode_planner(get_format(fmt), dtype)
    if operation == "convert":
        result = result_format(to)
        return Convert(operation, (get_format(fmt),), result, get_mode(result, **keywords), flags)
    result = get_format(fmt) if operation == "astype" else result_format(fmt)  # float64 is a dtype
    if operation == "astype" and result.dtype is None:
        raise ValueError(f"{result} has no dtype: use encode for its codes, or round for values")
    mode = get_mode(result, **keywords)
    if operation == "round":
        return Round(operation, (), result, mode, flags, dtype)
    return Encode("encode", (), result, mode, flags)


@lru_cache(maxsize=4096, typed=True)
def _cached(operation: str, fmt: Any, to: Any, dtype: Any, flags: bool, /, **keywords: Any) -> Call:
    return Call(planner_for(operation, fmt, to, dtype, flags, keywords))


def call_for(operation: str, fmt: Any, to: Any, dtype: Any, flags: bool, keywords: Any) -> Call:
    try:
        return _cached(operation, fmt, to, dtype, flags, **keywords)
    except TypeError:
        pass  # perhaps an unhashable argument, which is either fine or has a better message
    return Call(planner_for(operation, fmt, to, dtype, flags, keywords))


def ufunc(
    operation: str,
    fmt: Formats,
    to: FormatLike | None = None,
    *,
    dtype: DTypeLike | None = None,
    flags: bool = False,
    **mode: Unpack[ModeKeywords],
) -> np.ufunc:
    """The numpy.ufunc behind an elementwise function.

    `to` is the result's format for "convert" and arithmetic, and `dtype` the result type of
    "decode". A stochastic ufunc takes its random integers as a last operand.

    >>> ufunc("encode", "e5m2", rounding="toward_zero")([1.2, 1e6])
    array([ 60, 123], dtype=uint8)
    """
    operation = as_choice("operation", operation, OPERATIONS)
    if operation not in OPERANDS and (to is None) == (operation == "convert"):
        raise TypeError(
            "'convert' takes a source and a target format; 'encode', 'decode' and 'round' take one"
        )
    if dtype is not None and operation != "decode":
        raise TypeError("only 'decode' takes a dtype")
    if mode.keys() & {"rng", "random"}:
        raise TypeError("a ufunc takes random integers as its last operand: see fp8ref.random_bits")
    return lasting_ufunc(call_for(operation, fmt, to, dtype, flags, mode).planner)
