"""encode, decode, round, convert and astype."""

from __future__ import annotations  # help() then shows the aliases, not their expansions

from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..formats import FormatLike, ModeKeywords
from .dtypes import DType, native
from .operands import Values
from .outputs import Out, given_result
from .resolve import call_for
from .seeds import RandomLike


def _out_dtype(out: Out) -> DType | None:
    result = given_result(out)
    return native(result.dtype) if isinstance(result, np.ndarray) else None


def encode(
    x: Values,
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

    x             Real numbers: an array, a scalar or a list.
    fmt           A name such as "e4m3" or "bf16", a NumPy or ml_dtypes type, or a Format.
    flags         Return (result, flags), where the uint8 flags have the bits of `Flags`.
    out           An array for the result or, with flags, a pair of arrays.
    workers       The most threads to use. The result does not depend on it.
    rounding      "nearest_even" (the default, but for E8M0), "nearest_away" (E8M0's default),
                  "nearest_zero", "toward_zero", "toward_positive", "toward_negative", "to_odd",
                  "stochastic" (the same as "stochastic_c"), "stochastic_a" or "stochastic_b".
    saturate      True clamps overflow and Inf to the maximum; "propagate" clamps overflow alone.
    flush         "before" or "after": results that are tiny before or after rounding become zero.
    flush_inputs  Subnormal inputs count as zero.
    tininess      "before" or "after" (the default), for the underflow flag.
    nan           The code for every NaN result. Without it, NaN raises in a format that has none.
    rng           For stochastic rounding: a seed, a numpy.random.Generator, or None for a new seed.
    random        In place of rng, your own random integers, each `random_bits` wide.
    profile       The conventions of "cuda", "torch", "onnx", "riscv" or "hardfloat".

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

    `codes` are integers, or an array of the format's own type. `dtype` chooses any other float
    type that holds the whole format. `fmt`, `out` and `workers` are as for `encode`.

    >>> decode([0x38, 0x7E, 0x7F], "e4m3")
    array([  1., 448.,  nan], dtype=float32)
    """
    if dtype is None and out is not None:
        dtype = _out_dtype(out)
    call = call_for("decode", fmt, None, dtype, False, {})
    return call.run((codes,), out, workers)


def round(
    x: Values,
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

    The arguments are those of `encode`.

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

    The keywords are those of `encode`.

    >>> hex(convert(0x3F80, "bf16", "e5m2"))
    '0x3c'
    """
    call = call_for("convert", source, target, None, flags, mode)
    return call.run((codes,), out, workers, rng, random)


def astype(
    x: Values,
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

    The keywords are those of `encode`. As from a ufunc, the result is a new NumPy array in native
    byte order, or a scalar if x has no dimensions.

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
