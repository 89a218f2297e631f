"""Which column of a dump is which."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ..formats import DETERMINISTIC
from ..formats.arguments import as_choice
from .operations import Field, Operation
from .operations.base import FLAGS

ROUNDING, SKIPPED = Field("rounding", 8), Field("_", 64)
_ALIASES = {
    **dict.fromkeys(("x", "in", "input"), "a"),
    **dict.fromkeys(("result", "out", "output"), "y"),
    **dict.fromkeys(("rm", "frm", "mode"), "rounding"),
    **dict.fromkeys(("skip", "-"), "_"),
    "r": "random",
    "fflags": "flags",
}
_FIRST_FIVE = ("nearest_even", "toward_zero", "toward_negative", "toward_positive", "nearest_away")
_ROUNDING_CODES = {
    "riscv": dict(enumerate([*_FIRST_FIVE, "to_odd"])),
    "softfloat": dict(enumerate(_FIRST_FIVE)) | {6: "to_odd"},
}
_SHORT_NAMES = dict(
    zip(("rne", "rtz", "rdn", "rup", "rmm", "odd"), (*_FIRST_FIVE, "to_odd"), strict=True)
)


@dataclass(frozen=True)
class Layout:
    fields: tuple[Field, ...]
    selectors: tuple[tuple[int, int], ...] = ()  # only lines with this value in this column count

    def places(self, fields: Sequence[Field]) -> list[int]:
        return [self._place_of[field.name] for field in fields]

    @cached_property
    def _place_of(self) -> dict[str, int]:
        return {field.name: k for k, field in enumerate(self.fields)}

    def exchanging(self, first: Field, second: Field) -> "Layout":
        other = {first: second, second: first}
        return Layout(tuple(other.get(field, field) for field in self.fields), self.selectors)

    def __str__(self) -> str:
        selected = dict(self.selectors)
        names = (
            f"op={selected[k]:X}" if k in selected else f.name for k, f in enumerate(self.fields)
        )
        return ",".join(names)


def standard_layouts(operation: Operation) -> list[Layout]:
    """With flags and without."""
    plain = (*operation.inputs, *operation.results)
    return [Layout(fields) for fields in dict.fromkeys([operation.columns, plain])]


def field_name(name: str) -> str:
    return _ALIASES.get(name, name)


def parse_columns(
    columns: str | Sequence[str], operation: Operation, ignore_others: bool = False
) -> Layout:
    """Names such as a,b,rounding,y,flags. `_` is ignored, and `op=2` picks lines by a column."""
    names = columns.replace(",", " ").split() if isinstance(columns, str) else columns
    known = (*operation.inputs, *operation.results, FLAGS, ROUNDING, SKIPPED)
    named = {field.name: [field] for field in known if field.element is not None}
    for field in known:
        named.setdefault(field.port, []).append(field)
    fields: list[Field] = []
    selectors, seen = [], set[str]()
    for name in (name.lower() for name in names):
        if "=" in name:
            if not (value := re.fullmatch(r"[^=]*=(?:0x)?([0-9a-f]{1,16})", name)):
                raise ValueError(f"the column {name!r} needs a hex value, as in op=2")
            selectors.append((len(fields), int(value[1], 16)))
            fields.append(SKIPPED)
            continue
        matches = named.get(field_name(name), [SKIPPED] * ignore_others)
        if not matches or any(field.name in seen for field in matches):
            ports = ", ".join(dict.fromkeys(field.port for field in known))
            raise ValueError(f"the column {name!r} is unknown or repeated: choose from {ports}")
        fields += matches
        seen.update(field.name for field in matches if field != SKIPPED)
    for field in (*operation.inputs, *operation.results):
        if field.name not in seen:
            raise ValueError(f"the columns lack {field.name!r}, which {operation.name} needs")
    return Layout(tuple(fields), tuple(selectors))


def parse_rounding_codes(codes: str | Mapping[int, str]) -> dict[int, str]:
    """A design's numbers for its rounding modes: "riscv", "softfloat", or "0=rne,1=rtz,..."."""
    if not isinstance(codes, str):
        pairs = list(codes.items())
    elif codes.lower() in _ROUNDING_CODES:
        return _ROUNDING_CODES[codes.lower()]
    else:
        try:
            items = (item.split("=") for item in codes.split(","))
            pairs = [(int(code, 0), name.strip().lower()) for code, name in items]
        except ValueError:
            raise ValueError(
                f"rounding codes are riscv, softfloat or a list such as 0=rne,1=rtz, not {codes!r}"
            ) from None
    limit = 2**ROUNDING.bits
    if not pairs or len({code for code, _ in pairs if code in range(limit)}) < len(pairs):
        raise ValueError(f"rounding codes are distinct numbers below {limit}, unlike {codes!r}")
    return {
        code: as_choice("a rounding mode", _SHORT_NAMES.get(name, name), DETERMINISTIC)
        for code, name in pairs
    }
