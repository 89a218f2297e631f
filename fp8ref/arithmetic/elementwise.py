"""Elementwise arithmetic: the exact result, rounded once.

Integer operands are codes of `fmt`, which is one format or a tuple with one for each operand, and
they give codes. ml_dtypes operands bring their own format, and give an ml_dtypes result. `to` is
the result's format, needed where the operands' differ. The other keywords are those of `encode`.
"""

from functools import lru_cache
from typing import Any, Unpack

from numpy.typing import ArrayLike

from ..codec.calls import Call
from ..codec.dtypes import FORMAT_OF, DType
from ..codec.outputs import Out
from ..codec.resolve import Formats, call_for
from ..codec.seeds import RandomLike
from ..formats import F64, FormatLike, ModeKeywords
from .operands import any_is_typed, formats_of, shared_dtype


class Keywords(ModeKeywords, total=False):
    flags: bool
    out: Out
    workers: int | None
    rng: RandomLike
    random: ArrayLike | None


_NOT_MODES: dict[str, Any] = {"flags": False} | dict.fromkeys(["out", "workers", "rng", "random"])


@lru_cache(maxsize=256)
def _default_call(operation: str, dtype: DType | None) -> Call | None:
    """For operands that all have this type, if it is one that brings its own format."""
    fmt = F64 if dtype is None else FORMAT_OF.get(dtype, F64)
    return None if fmt is F64 else call_for(operation, fmt, None, None, False, {})


def _calculate(
    operation: str,
    operands: tuple[Any, ...],
    fmt: Formats | None,
    to: FormatLike | None,
    keywords: Any,
) -> Any:
    is_bare = fmt is None and to is None and not keywords  # as in add(a, b): it should cost little
    if is_bare and (usual := _default_call(operation, shared_dtype(operands))):
        code_dtype = usual.planner.sources[0].code_dtype
        codes = [x.view(code_dtype) for x in operands]
        return usual.run(codes, None, None, None, None, operation != "compare")
    flags, out, workers, rng, random = (
        map(keywords.pop, _NOT_MODES, _NOT_MODES.values()) if keywords else _NOT_MODES.values()
    )
    call = call_for(operation, formats_of(operands, fmt), to, None, flags, keywords)
    typed = operation != "compare" and (fmt is None or any_is_typed(operands))
    return call.run(operands, out, workers, rng, random, typed)


def add(
    a: ArrayLike,
    b: ArrayLike,
    fmt: Formats | None = None,
    to: FormatLike | None = None,
    **keywords: Unpack[Keywords],
) -> Any:
    """a + b.

    >>> hex(add(0x38, 0x40, "e4m3"))
    '0x44'
    """
    return _calculate("add", (a, b), fmt, to, keywords)


def subtract(
    a: ArrayLike,
    b: ArrayLike,
    fmt: Formats | None = None,
    to: FormatLike | None = None,
    **keywords: Unpack[Keywords],
) -> Any:
    """a - b.

    >>> hex(subtract(0x38, 0x40, "e4m3"))
    '0xb8'
    """
    return _calculate("subtract", (a, b), fmt, to, keywords)


def multiply(
    a: ArrayLike,
    b: ArrayLike,
    fmt: Formats | None = None,
    to: FormatLike | None = None,
    **keywords: Unpack[Keywords],
) -> Any:
    """a * b.

    >>> hex(multiply(0x7E, 0x7B, ("e4m3", "e5m2"), to="bf16"))
    '0x4bc4'
    """
    return _calculate("multiply", (a, b), fmt, to, keywords)


def divide(
    a: ArrayLike,
    b: ArrayLike,
    fmt: Formats | None = None,
    to: FormatLike | None = None,
    **keywords: Unpack[Keywords],
) -> Any:
    """a / b. Where the result's format is P3109's, x / 0 is NaN.

    >>> hex(divide(0x38, 0x40, "e4m3"))
    '0x30'
    """
    return _calculate("divide", (a, b), fmt, to, keywords)


def sqrt(
    a: ArrayLike,
    fmt: Formats | None = None,
    to: FormatLike | None = None,
    **keywords: Unpack[Keywords],
) -> Any:
    """The square root.

    >>> hex(sqrt(0x48, "e4m3"))
    '0x40'
    """
    return _calculate("sqrt", (a,), fmt, to, keywords)


def fma(
    a: ArrayLike,
    b: ArrayLike,
    c: ArrayLike,
    fmt: Formats | None = None,
    to: FormatLike | None = None,
    **keywords: Unpack[Keywords],
) -> Any:
    """a * b + c, with one rounding.

    >>> hex(fma(0x40, 0x40, 0x38, "e4m3"))
    '0x4a'
    """
    return _calculate("fma", (a, b, c), fmt, to, keywords)


def minimum(
    a: ArrayLike,
    b: ArrayLike,
    fmt: Formats | None = None,
    to: FormatLike | None = None,
    **keywords: Unpack[Keywords],
) -> Any:
    """The lesser, with -0 below +0; NaN if either is.

    >>> hex(minimum(0x00, 0x80, "e4m3"))
    '0x80'
    """
    return _calculate("minimum", (a, b), fmt, to, keywords)


def maximum(
    a: ArrayLike,
    b: ArrayLike,
    fmt: Formats | None = None,
    to: FormatLike | None = None,
    **keywords: Unpack[Keywords],
) -> Any:
    """The greater, with +0 above -0; NaN if either is.

    >>> hex(maximum(0x38, 0xFF, "e4m3"))
    '0x7f'
    """
    return _calculate("maximum", (a, b), fmt, to, keywords)


def compare(
    a: ArrayLike,
    b: ArrayLike,
    fmt: Formats | None = None,
    to: None = None,
    **keywords: Unpack[Keywords],
) -> Any:
    """How a stands to b, as `Ordering` values in uint8. Only a signalling NaN is invalid.

    >>> compare([0x30, 0x38, 0x40, 0x7F], 0x38, "e4m3")
    array([0, 1, 2, 3], dtype=uint8)
    """
    return _calculate("compare", (a, b), fmt, to, keywords)
