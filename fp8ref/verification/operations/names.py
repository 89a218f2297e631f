"""From a name in TestFloat's style, and keywords, to an Operation."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from ...arithmetic.accumulators import get_accumulator
from ...codec.resolve import operand_formats, result_format
from ...formats import OPERANDS, Format, FormatLike, get_format
from ...scaling.schemes import SCHEMES
from .base import Operation
from .blocks import BlockDotProduct, BlockQuantizer
from .dot import DotProduct
from .elementwise import ARITHMETIC, PREDICATES, Elementwise

_WORDS = {word.lower(): word for word in (*ARITHMETIC, *PREDICATES)}
_WORDS |= {function: word for word, function in ARITHMETIC.items()}
_PATTERN = re.compile(rf"(.+?)_({'|'.join(_WORDS)}|dot\d{{1,9}})(?:_to_(.+))?")
_BLOCK_SCHEMES = {name: s for name, s in SCHEMES.items() if isinstance(s.block, int)}
_SCHEME = "|".join(_BLOCK_SCHEMES)
_BY_ELEMENT = {str(s.element): name for name, s in _BLOCK_SCHEMES.items() if name.startswith("mx")}
_MAX_LENGTH = 400


def format_list(formats: FormatLike | Iterable[FormatLike]) -> list[Format]:
    """A lone name counts as a list of one."""
    several = isinstance(formats, Iterable) and not isinstance(formats, str)
    return [*map(get_format, formats if several else [formats])]  # type: ignore[arg-type]


def _formats(text: str) -> list[Format]:
    """Formats joined by underscores, which their own names may hold too."""
    for cut in (match.start() for match in re.finditer("_", text)):
        with suppress(ValueError):
            return [get_format(text[:cut]), *_formats(text[cut + 1 :])]
    return [get_format(text)]


def _operands(text: str, count: int) -> tuple[Format, ...]:
    formats = _formats(text)
    return operand_formats(formats[0] if len(formats) == 1 else tuple(formats), count)


def _refuse_options(name: str, options: dict[str, Any], allowed: str) -> None:
    if options:
        raise ValueError(f"{name} does not take {', '.join(options)}: {allowed}")


def _block_operation(text: str, options: dict[str, Any]) -> Operation | None:
    text = re.sub(r"mx_(e\dm\d)", lambda match: _BY_ELEMENT.get(match[1], match[0]), text)
    if match := re.fullmatch(rf"(.+)_to_({_SCHEME})", text):
        rule, offset = options.pop("scale_rule", None), options.pop("scale_offset", 0)
        return BlockQuantizer(get_format(match[1]), match[2], rule, tuple(options.items()), offset)
    if match := re.fullmatch(rf"({_SCHEME})(?:_({_SCHEME}))?_dot(\d{{1,9}})", text):
        rounding = options.pop("rounding", "nearest_even")
        _refuse_options(text, options, "its sum is exact, and takes only a rounding")
        return BlockDotProduct((match[1], match[2] or match[1]), int(match[3]), rounding)
    return None


def get_operation(name: str | Operation, **options: Any) -> Operation:
    """An operation such as "f32_to_e4m3", "e5m2_mul", "e4m3_e5m2_mul_to_f16" or "e4m3_dot32".

    The options are the mode keywords, `via` and `unfused`; for a dot product, `accumulator`.

    >>> get_operation("E4M3_muladd", rounding="toward_zero").command_line()
    'e4m3_mulAdd --rounding toward_zero'
    """
    options = {key: value for key, value in options.items() if value is not None}
    if isinstance(name, Operation):
        return get_operation(name.name, **name.options() | options) if options else name
    text = name.strip().lower()
    if len(text) > _MAX_LENGTH or text.count("_") > 12:
        raise ValueError("that is too long for the name of an operation")
    if block_operation := _block_operation(text, options):
        return block_operation
    match = _PATTERN.fullmatch(text)

    if match and match[2].startswith("dot") and not match[3]:
        sources = _operands(match[1], 2)
        accumulator = get_accumulator(options.pop("accumulator", "exact"), sources)
        _refuse_options(name, options, "the accumulator says how it rounds")
        return DotProduct(sources, int(match[2].removeprefix("dot")), accumulator)

    if match and match[2] in _WORDS:
        word = _WORDS[match[2]]
        function = ARITHMETIC.get(word, "compare")
        sources = _operands(match[1], OPERANDS[function])
        if not match[3] and len({*sources}) > 1 and function != "compare":
            raise ValueError(f"{name} mixes formats, so name the result's too: {name}_to_FORMAT")
        to = result_format(match[3]) if match[3] else sources[0]
    elif "_to_" in text:
        source, _, target = text.partition("_to_")
        word, sources, to = "to", (get_format(source),), result_format(target)
    else:
        raise ValueError(
            f"unknown operation {name!r}: write a conversion such as f32_to_e4m3, a dot product "
            f"such as e4m3_dot32, or a format and one of {', '.join([*ARITHMETIC, *PREDICATES])}, "
            "such as e5m2_mul"
        )
    if "accumulator" in options:
        raise ValueError(f"only a dot product takes an accumulator, not {name}")
    via, unfused = options.pop("via", None), options.pop("unfused", False)
    return Elementwise(
        word, sources, to, tuple(options.items()), via and result_format(via), unfused
    )
