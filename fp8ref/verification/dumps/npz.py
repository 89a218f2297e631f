"""A dump as an npz file, with an array for each port."""

import io
import zipfile
import zlib
from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from .. import manifest
from ..layout import Layout, parse_columns
from ..operations import Operation
from ..operations.base import columns_of
from .base import Chunk, Notes

_CHUNK_FIELDS = 1 << 18


class NpzDump:
    def __init__(
        self, stream: BinaryIO, start: bytes, operation: Operation, layout: Layout | None
    ) -> None:
        self.notes = Notes()
        if not stream.seekable():
            stream = io.BytesIO(start + stream.read())
        stream.seek(0)
        try:
            with np.load(stream) as archive:
                arrays = dict(archive)
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            MemoryError,
            OSError,
            RuntimeError,
            ValueError,
        ) as error:
            raise ValueError(f"the npz file is damaged: {error}") from error
        if "manifest" in arrays:
            self.notes.manifest = manifest.parse(str(arrays.pop("manifest")), "the npz's manifest")
        self.layout = layout or parse_columns(list(arrays), operation)
        self._columns = [c for array in arrays.values() for c in np.atleast_2d(np.transpose(array))]
        shapes = {column.shape for column in self._columns}
        if len(self._columns) != len(self.layout.fields) or len(shapes) > 1 or len(min(shapes)) > 1:
            raise ValueError(f"the npz file's arrays do not have the shapes of {operation.name}")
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
