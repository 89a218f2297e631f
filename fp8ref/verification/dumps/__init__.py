"""Reading a simulator's dump, as chunks of cases."""

from typing import BinaryIO

from ..layout import Layout
from ..operations import Operation
from .base import Chunk, Dump, Notes
from .lines import BLOCK_BYTES
from .npz import NpzDump
from .text import TextDump

__all__ = ["Chunk", "Dump", "Notes", "open_dump"]


def open_dump(stream: BinaryIO, operation: Operation, layout: Layout | None) -> Dump:
    start = stream.read(BLOCK_BYTES)
    reader = NpzDump if start.startswith(b"PK\3\4") else TextDump
    return reader(stream, start, operation, layout)
