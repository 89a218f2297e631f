"""Text that several commands print."""

import shutil
import sys
import textwrap
from collections.abc import Iterable, Sequence

import click

from ..formats import Flags, Format, Mode
from ..text import table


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


def width() -> int:
    """The terminal's. Output to a file or a pipe is never fitted."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize


def wrapped(text: str) -> str:
    """Broken between words. A command stays on one line, so that it can be copied."""
    wrapper = textwrap.TextWrapper(
        width(), subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return "\n".join(
        line if len(line) <= wrapper.width or "fp8ref " in line else wrapper.fill(line)
        for line in text.split("\n")
    )


def print_table(rows: Iterable[Sequence[object]]) -> None:
    click.echo(table(rows))
