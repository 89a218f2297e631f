"""What every reader of dumps gives."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Protocol

from ...codec.operands import Array
from ..layout import Layout


@dataclass
class Chunk:
    values: Array  # a column for each of the layout's fields
    unknown: Array  # where a field had an x or z digit
    lines: Array


@dataclass
class Notes:
    """What the reader met besides cases."""

    chatter: int = 0
    first_chatter: str = ""
    comments: int = 0
    damaged: int = 0
    first_damaged: list[str] = field(default_factory=list)
    manifest: dict[str, Any] | None = None

    def damage(self, line: int, reason: str, text: str) -> None:
        self.damaged += 1
        if len(self.first_damaged) < 3:
            self.first_damaged.append(f"line {line} {reason}: {text.strip()[:80]!r}")


class Dump(Protocol):
    layout: Layout
    notes: Notes  # complete once every chunk has been read

    def __iter__(self) -> Iterator[Chunk]: ...
