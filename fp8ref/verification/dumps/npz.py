"""A dump as an npz file, with an array for each port."""

import io
from collections import Counter
from collections.abc import Iterator
from math import prod
from typing import BinaryIO
from zipfile import ZipFile

import numpy as np

from ...codec.operands import Array
from .. import manifest
from ..layout import Layout, parse_columns
from ..operations import Operation
from ..operations.base import columns_of
from .base import Chunk, Notes

MAX_NPZ_BYTES = 1 << 29  # it is loaded whole, since each array runs from first case to last
_CHUNK_FIELDS = 1 << 18
_DIRECTORY_ENTRY = b"PK\1\2"


def _refuse_large(size: int) -> None:
    if size > MAX_NPZ_BYTES:
        raise ValueError(f"it holds over {MAX_NPZ_BYTES >> 20} MiB; a text dump may be of any size")


def _seekable(stream: BinaryIO, start: bytes) -> BinaryIO:
    if stream.seekable():
        return stream
    held, block = io.BytesIO(), start
    while block:
        _refuse_large(held.tell() + len(block))
        held.write(block)
        block = stream.read(1 << 20)
    return held


def _load(stream: BinaryIO) -> dict[str, Array]:
    arrays = {}
    with ZipFile(stream) as archive:
        _refuse_large(sum(entry.file_size for entry in archive.infolist()))
        for entry in archive.infolist():
            if _DIRECTORY_ENTRY in entry.extra + entry.comment:  # a wrong length hides an array
                raise ValueError("its directory is damaged")
            with archive.open(entry) as member:
                arrays[entry.filename.removesuffix(".npy")] = np.lib.format.read_array(member)
                if member.read(1):  # the checksum is tested only at the end
                    raise ValueError(f"{entry.filename!r} is longer than its header says")
    return arrays


class NpzDump:
    def __init__(
        self, stream: BinaryIO, start: bytes, operation: Operation, layout: Layout | None
    ) -> None:
        self.notes = Notes()
        try:
            arrays = _load(_seekable(stream, start))
        except Exception as error:  # zipfile, its codecs and NumPy raise a dozen kinds
            raise ValueError(f"cannot read the npz file: {error}") from error
        if "manifest" in arrays:
            self.notes.manifest = manifest.parse(str(arrays.pop("manifest")), "the npz's manifest")
        self.layout = layout or parse_columns(list(arrays), operation)

        tables = [array.reshape(1) if array.ndim == 0 else array for array in arrays.values()]
        widths = [prod(table.shape[1:]) for table in tables]
        ports = Counter(field.port for field in self.layout.fields)
        if (
            sum(widths) != len(self.layout.fields)
            or (not layout and len(widths) == len(ports) and widths != [*ports.values()])
            or len({len(table) for table in tables}) > 1
            or any(table.ndim > 2 for table in tables)
        ):
            raise ValueError(f"the npz file's arrays do not have the shapes of {operation.name}")
        self._columns = [column for table in tables for column in np.atleast_2d(table.T)]
        for own, column in zip(self.layout.fields, self._columns, strict=True):
            if column.dtype.kind not in "iu" or (
                column.size and not 0 <= column.min() <= column.max() < 2**own.bits
            ):
                raise ValueError(f"the npz file's {own.name} must be integers of {own.bits} bits")

    def __iter__(self) -> Iterator[Chunk]:
        step = max(1, _CHUNK_FIELDS // len(self._columns))
        for start in range(0, len(self._columns[0]), step):
            values = columns_of(*(column[start : start + step] for column in self._columns))
            yield Chunk(values, np.zeros(values.shape, bool), np.arange(len(values)) + start + 1)
