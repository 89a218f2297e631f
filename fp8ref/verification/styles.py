"""How each style of vector file spells its header, its cases and its end."""

import json
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, BinaryIO

import numpy as np

from ..codec.operands import Array
from ._hex import render
from .operations import Field, Operation
from .operations.base import columns_of

Manifest = dict[str, Any]
# Takes the operation, its manifest and its rows.
TextStyle = Callable[[Operation, Manifest, Iterable[Array]], Iterator[bytes | bytearray | str]]


def _lines(
    rows: Iterable[Array], fields: Sequence[Field], start: str, between: str, end: str
) -> Iterator[bytearray]:
    digits = np.array([field.digits for field in fields], np.int64)
    ends = len(start) + np.cumsum(digits + len(between)) - len(between)
    template = f"{start}{between.join('0' * count for count in digits)}{end}\n".encode()
    return (render(chunk, template, ends, digits) for chunk in rows)


def digits_of(fields: Sequence[Field]) -> int:
    return sum(field.digits for field in fields)


def packed_digits(fields: Sequence[Field]) -> int:
    """A word of up to 32 bits is padded to 1, 2 or 4 bytes, the sizes that SRecord reads."""
    digits = digits_of(fields)
    return next((size for size in (2, 4, 8) if digits <= size), digits)


def bit_ranges(fields: Sequence[Field]) -> Iterator[tuple[Field, int]]:
    """Each field of a packed word, and its lowest bit. Fields start on whole hex digits."""
    low = 4 * digits_of(fields)
    for field in fields:
        low -= 4 * field.digits
        yield field, low


def _testfloat(operation: Operation, _: Manifest, rows: Iterable[Array]) -> Iterator[bytearray]:
    return _lines(rows, operation.columns, "", " ", "")


def _csv(operation: Operation, _: Manifest, rows: Iterable[Array]) -> Iterator[bytearray | str]:
    yield ",".join(field.name for field in operation.columns) + "\n"
    # The prefix stops a spreadsheet from reading 1E05 as a number.
    yield from _lines(rows, operation.columns, "0x", ",0x", "")


def _memh(
    operation: Operation, manifest: Manifest, rows: Iterable[Array]
) -> Iterator[bytearray | str]:
    fields = operation.columns
    ranges = (f"{field.name}[{low + field.bits - 1}:{low}]" for field, low in bit_ranges(fields))
    yield f"// {json.dumps(manifest)}\n// {' '.join(ranges)}\n"
    padding = packed_digits(fields) - digits_of(fields)
    yield from _lines(rows, fields, "0" * padding, "", "")


def _c_header(
    operation: Operation, manifest: Manifest, rows: Iterable[Array]
) -> Iterator[bytearray | str]:
    fields, name = operation.columns, f"fp8ref_{re.sub('[^0-9a-z]', '_', operation.name.lower())}"
    bits = next(size for size in (8, 16, 32, 64) if size >= max(field.bits for field in fields))
    yield (
        f"// {json.dumps(manifest)}\n#ifndef {name.upper()}_H\n#define {name.upper()}_H\n"
        f"#include <stdint.h>\n\n#define {name.upper()}_COUNT {manifest['count']}\n\n"
        f"// Columns: {', '.join(field.name for field in fields)}\n"
        f"static const uint{bits}_t {name}[{name.upper()}_COUNT][{len(fields)}] = {{\n"
    )
    yield from _lines(rows, fields, "    {0x", ", 0x", "},")
    yield "};\n\n#endif\n"


def _rom_note(operation: Operation) -> str:
    address = ", ".join(field.name for field in operation.inputs)
    return f"The address is {{{address}}}, high bits first. The word is the result, without flags."


def _coe(
    operation: Operation, manifest: Manifest, rows: Iterable[Array]
) -> Iterator[bytearray | str]:
    yield (
        f"; {json.dumps(manifest)}\n; {_rom_note(operation)}\n"
        "memory_initialization_radix = 16;\nmemory_initialization_vector =\n"
    )
    words = (chunk[:, len(operation.inputs), None] for chunk in rows)
    held = bytearray()
    for text in _lines(words, operation.results, "", "", ","):
        yield held
        held = text
    yield held[:-2] + b";\n"


def _mif(
    operation: Operation, manifest: Manifest, rows: Iterable[Array]
) -> Iterator[bytearray | str]:
    (result,), written = operation.results, 0
    yield (
        f"-- {json.dumps(manifest)}\n-- {_rom_note(operation)}\nDEPTH = {manifest['count']};\n"
        f"WIDTH = {result.bits};\nADDRESS_RADIX = HEX;\nDATA_RADIX = HEX;\nCONTENT BEGIN\n"
    )
    for chunk in rows:
        entries = columns_of(written + np.arange(len(chunk)), chunk[:, len(operation.inputs)])
        yield from _lines(
            [entries], [Field("address", operation.operand_bits), result], "", " : ", ";"
        )
        written += len(chunk)
    yield "END;\n"


def write_npz(
    stream: BinaryIO, operation: Operation, manifest: Manifest, rows: Callable[[], Iterable[Array]]
) -> None:
    """An array for each port. The cases are made again for each, so that none is held whole."""

    def member(name: str) -> Any:
        entry = zipfile.ZipInfo(f"{name}.npy")  # dated 1980, so that every run gives the same bytes
        return archive.open(entry, "w", force_zip64=True)

    with zipfile.ZipFile(stream, "w") as archive:
        with member("manifest") as file:
            np.lib.format.write_array(file, np.array(json.dumps(manifest)))
        for port in dict.fromkeys(field.port for field in operation.columns):
            places = [k for k, field in enumerate(operation.columns) if field.port == port]
            first = operation.columns[places[0]]
            dtype = next(f"<u{size}" for size in (1, 2, 4, 8) if 8 * size >= first.bits)
            shape = (manifest["count"], *([] if first.element is None else [len(places)]))
            with member(port) as file:
                header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
                np.lib.format.write_array_header_1_0(file, header)
                for chunk in rows():
                    file.write(chunk[:, places].astype(dtype).tobytes())


TEXT_STYLES: dict[str, TextStyle] = {
    "testfloat": _testfloat,
    "memh": _memh,
    "csv": _csv,
    "c": _c_header,
    "coe": _coe,
    "mif": _mif,
}
STYLES = (*TEXT_STYLES, "npz")
ROM_STYLES = ("coe", "mif")
COMMENTLESS_STYLES = ("testfloat", "csv")
SUFFIXES = {".memh": "memh", ".mem": "memh", ".vmem": "memh", ".hex": "memh", ".h": "c"}
SUFFIXES |= {f".{style}": style for style in ("csv", "npz", "coe", "mif")}
