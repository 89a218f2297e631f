"""Text that several commands print."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest

import click

from ..formats import Flags, Format, Mode


def number(value: float) -> str:
    return repr(value).removesuffix(".0")


def hex_code(code: int | None, fmt: Format) -> str:
    return "-" if code is None else f"0x{code:0{-(-fmt.bits // 4)}X}"


def flag_names(flags: int) -> str:
    return ", ".join(str(flag.name).lower() for flag in Flags(flags))


def summary(fmt: Format) -> str:
    """A name alone is not enough: "E4M3" means four things in the field."""
    return (
        f"{fmt} ({fmt.bits} bits, bias {fmt.bias}, specials {fmt.specials}, max {number(fmt.max)})"
    )


def mode_summary(mode: Mode) -> str:
    changes = mode.changes()
    if mode.nan is not None:
        changes["nan"] = f"{mode.nan:#x}"
    return ", ".join(f"{key}={value}" for key, value in changes.items())


def print_table(rows: Iterable[Sequence[object]]) -> None:
    """Columns are padded but never wrapped or cut, so a number is always whole."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip_longest(*cells, fillvalue="")]
    for row in cells:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())
