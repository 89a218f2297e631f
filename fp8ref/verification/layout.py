"""Which column of a dump is which."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..formats import DETERMINISTIC
from ..formats.format import as_choice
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
NUMBERINGS = {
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
        return [self.fields.index(field) for field in fields]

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
    fields: list[Field] = []
    selectors = []
    for name in (name.lower() for name in names):
        if "=" in name:
            try:
                selectors.append((len(fields), int(name.partition("=")[2], 16)))
            except ValueError:
                raise ValueError(f"the column {name!r} needs a hex value, as in op=2") from None
            fields.append(SKIPPED)
            continue
        name = field_name(name)
        matches = [field for field in known if name in (field.name, field.port)]
        matches = matches or [SKIPPED] * ignore_others
        if not matches or (matches[0] in fields and matches != [SKIPPED]):
            ports = ", ".join(dict.fromkeys(field.port for field in known))
            raise ValueError(f"the column {name!r} is unknown or repeated: choose from {ports}")
        fields += matches
    for field in (*operation.inputs, *operation.results):
        if field not in fields:
            raise ValueError(f"the columns lack {field.name!r}, which {operation.name} needs")
    return Layout(tuple(fields), tuple(selectors))


def parse_rounding_codes(numbering: str | Mapping[int, str]) -> dict[int, str]:
    """A design's numbers for its rounding modes: "riscv", "softfloat", or "0=rne,1=rtz,..."."""
    if isinstance(numbering, str):
        if numbering.lower() in NUMBERINGS:
            return NUMBERINGS[numbering.lower()]
        try:
            pairs = (item.split("=") for item in numbering.split(","))
            numbering = {int(code, 0): name.strip().lower() for code, name in pairs}
        except ValueError:
            raise ValueError(
                "rounding codes are riscv, softfloat or a list such as 0=rne,1=rtz, not "
                f"{numbering!r}"
            ) from None
    return {
        code: as_choice("a rounding mode", _SHORT_NAMES.get(name, name), DETERMINISTIC)
        for code, name in numbering.items()
    }
