"""Reading a simulator's dump: hex fields among comments, headers and chatter."""

import codecs
import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, BinaryIO

import numpy as np

from ..codec.operands import Array
from . import manifest
from ._hex import scan
from .layout import SKIPPED, Layout, field_name, parse_columns, standard_layouts
from .operations import Field, Operation
from .operations.base import columns_of
from .styles import ROM_STYLES, packed_digits

MAX_LINE = 1 << 16  # bytes; a dot product of the greatest length needs a third of this
_BLOCK = 1 << 18
_SEPARATORS = re.compile(r'[\s,;|"{}]+')
_COMMENT = re.compile(r"/\*.*?\*/|(#|//|--(?!\S)|^\s*--|^\s*;\s).*")
# Digits may be unknown: x and z from Verilog, u and w from VHDL.
_TOKEN = re.compile(r"(0x|\d*'h)?([0-9a-fxzuw][0-9a-fxzuw_]*)")
_GARBLED = re.compile(r"[0-9a-fxzuw]*[?-][0-9a-fxzuw?-]?")
_WORD = re.compile(r"(?=[a-z]*[g-tvy])[a-z]{3}")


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


def _blocks(stream: BinaryIO, start: bytes) -> Iterator[bytes]:
    """Whole lines, each ending in a line feed."""
    rest, unread = b"", start.removeprefix(codecs.BOM_UTF8)
    while unread or rest:
        block, unread = rest + unread, stream.read(_BLOCK)
        if b"\0" in block:
            raise ValueError(
                "the dump has NUL bytes: it is binary or UTF-16, and must be plain text"
            )
        cut = max(block.rfind(b"\n"), block.rfind(b"\r", 0, -1)) + 1 if unread else len(block)
        block, rest = block[:cut], block[cut:]
        if len(rest) > MAX_LINE:
            raise ValueError(f"the dump has a line of more than {MAX_LINE:,} bytes")
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if block:
            yield block if block.endswith(b"\n") else block + b"\n"


def _tokens(line: str) -> list[str]:
    return [token for token in _SEPARATORS.split(_COMMENT.sub(" ", line.lower())) if token]


def _looks_like_data(tokens: Sequence[str], fields: Sequence[Field]) -> bool:
    """Whether a line that cannot be read is a damaged case, rather than chatter."""
    hex_like = [bool(_TOKEN.fullmatch(token)) for token in tokens]
    garbled = sum(map(bool, map(_GARBLED.fullmatch, tokens)))
    if any(hex_like) and sum(hex_like) + garbled == len(tokens):
        return True
    if not any(character.isdigit() for token in tokens for character in token):
        return False
    mostly_hex = 2 <= sum(hex_like) >= len(tokens) / 2
    one_bad_field = sum(hex_like) + 1 == len(tokens) == len(fields) and not _WORD.search(
        " ".join(tokens)
    )
    # A message printed into the middle of a case.
    interrupted = re.match(
        rf"(?=.?\d)[0-9a-f]{{{fields[0].digits}}}( \d|[g-z][a-z]{{2}})", " ".join(tokens)
    )
    return mostly_hex or one_bad_field or bool(interrupted)


class TextDump:
    """Settles the layout from the first lines, and then yields chunks of cases."""

    def __init__(
        self, stream: BinaryIO, start: bytes, operation: Operation, layout: Layout | None
    ) -> None:
        self.notes, self._operation = Notes(), operation
        self._headers: set[int] = set()
        self._blocks = _blocks(stream, start)
        self._in_comment = False
        self._padded = self._prefixed = False  # a leading zero in the last column; a 0x
        self._lines_before = 0
        self.layout, self._packed = layout or standard_layouts(operation)[0], False
        self._choices = [layout] if layout else standard_layouts(operation)
        self._given = layout is not None
        # Chatter may fill any number of blocks before the first case.
        for block in self._blocks:
            if self._settle_layout(block.decode(errors="replace").split("\n")[:-1]):
                self._blocks = chain([block], self._blocks)
                break
            self._read_block(block)

    def _settle_layout(self, lines: list[str]) -> bool:
        votes: Counter[tuple[Layout, bool]] = Counter()
        for number, tokens in enumerate(map(_tokens, lines), self._lines_before + 1):
            if not votes and self._is_header(tokens):
                self._headers.add(number)
                if not self._given and (named := self._named_layout(tokens)):
                    self.layout, self._choices = named, [named]
            elif tokens:
                votes.update(self._readings(tokens))
                if votes.total() >= 50:
                    break
        if votes:
            self.layout, self._packed = votes.most_common(1)[0][0]
        return bool(votes)

    def _is_header(self, tokens: Sequence[str]) -> bool:
        """Names such as a, b and c are hex too, but are cases only where fields have one digit."""
        widths = {
            len(layout.fields) for layout in standard_layouts(self._operation) + self._choices
        }
        names = [token for token in tokens if token.isidentifier()]
        if not tokens or len(set(names)) < len(tokens):
            return False
        if not all(map(_TOKEN.fullmatch, tokens)):
            return len(tokens) in widths or self._named_layout(tokens) is not None
        narrow = all(own.digits == 1 for own in self._operation.inputs)
        return not narrow and len(tokens) in widths and all(len(token) == 1 for token in tokens)

    def _named_layout(self, tokens: Sequence[str]) -> Layout | None:
        """None if the header leaves the usual order standing."""
        usual = [own.name for own in self._operation.columns]
        known = {k: name for k, name in enumerate(map(field_name, tokens)) if name in usual}
        in_place = all(usual[k : k + 1] == [name] for k, name in known.items())
        try:  # other columns are ignored, unless one of them might be the flags
            return parse_columns(
                tokens, self._operation, ignore_others="flags" in tokens or not in_place
            )
        except ValueError as error:
            if in_place or len(known) < 2 or self._given or len(tokens) > len(usual):
                return None
            raise ValueError(
                f"in the header {' '.join(tokens)!r}, {error}: give --columns"
            ) from None

    def _readings(self, tokens: Sequence[str]) -> Iterator[tuple[Layout, bool]]:
        for layout in self._choices:
            pairs = zip(tokens, layout.fields, strict=False)
            if not all(own == SKIPPED or _TOKEN.fullmatch(token) for token, own in pairs):
                continue
            digits = sum(own.digits for own in layout.fields)
            if len(tokens) == len(layout.fields):
                yield layout, False
            elif len(tokens) == 1 and len(tokens[0].replace("_", "")) in (
                digits,
                packed_digits(layout.fields),
            ):
                yield layout, True

    def __iter__(self) -> Iterator[Chunk]:
        yield from filter(lambda chunk: len(chunk.lines), map(self._read_block, self._blocks))
        if self._in_comment:
            self.notes.damage(self._lines_before, "ends inside a comment", "/*")

    def _read_block(self, block: bytes) -> Chunk:
        fields = self.layout.fields
        values, lengths, starts = scan(block, 1 if self._packed else len(fields))
        if np.diff(starts).max() > MAX_LINE:
            raise ValueError(f"the dump has a line of more than {MAX_LINE:,} bytes")
        lines = np.arange(self._lines_before, self._lines_before + len(values)) + 1
        self._lines_before += len(values)

        def text(row: int) -> str:
            return block[starts[row] : starts[row + 1]].decode(errors="replace")

        is_case = lengths[:, 0] > 0
        if self._in_comment or b"*" in block:  # one byte is far quicker to find than "/*"
            is_case[:] = False
        is_case[[number - lines[0] for number in self._headers if number >= lines[0]]] = False
        if self._packed:
            values, is_case = self._unpacked(values[:, 0], lengths[:, 0], is_case)
        unknown, unread = np.zeros_like(values, bool), np.flatnonzero(~is_case).tolist()
        if not self._packed:
            self._find_cut_fields(values, lengths, is_case, lines, text)
        for row in unread:
            if case := self._read_line(text(row), int(lines[row])):
                values[row], unknown[row], is_case[row] = (
                    [n or 0 for n in case],
                    [n is None for n in case],
                    True,
                )

        for k, own in enumerate(fields):
            if own.bits < 64 and values[:, k].max() >> own.bits:
                for row in np.flatnonzero(is_case & (values[:, k] >> own.bits > 0)).tolist():
                    self.notes.damage(
                        int(lines[row]), f"has more than {own.bits} bits in {own.name}", text(row)
                    )
                    is_case[row] = False
        kept = slice(None) if is_case.all() else is_case
        return Chunk(values[kept], unknown[kept], lines[kept])

    def _unpacked(self, words: Array, lengths: Array, is_case: Array) -> tuple[Array, Array]:
        digits = [own.digits for own in self.layout.fields]
        is_case &= (lengths == sum(digits)) | (lengths == packed_digits(self.layout.fields))
        if sum(digits) > 16:
            return np.zeros((len(words), len(digits)), np.uint64), is_case
        # The first field keeps any stray high bits, so that they are noticed.
        shifted = [words >> 4 * sum(digits[k + 1 :]) for k in range(len(digits))]
        masked = (
            column & 16**count - 1 for column, count in zip(shifted[1:], digits[1:], strict=True)
        )
        return columns_of(shifted[0], *masked), is_case

    def _find_cut_fields(
        self, values: Array, lengths: Array, is_case: Array, lines: Array, text: Any
    ) -> None:
        """In a dump that pads its fields, a short one has lost digits."""
        digits = np.array(
            [0 if own == SKIPPED else own.digits for own in self.layout.fields], np.uint8
        )
        short = lengths < digits
        if self._padded and not short.any():
            return
        short &= is_case[:, None]
        whole = is_case & ~short.any(1)
        leading = values[whole] >> (4 * np.maximum(digits, 1) - 4).astype(np.uint64)
        pads = ((leading == 0) & (digits > 1) & (lengths[whole] == digits)).any(0)
        self._padded |= bool(pads[-1])
        rows = np.flatnonzero(short.any(1))
        # Many short fields are only another way of printing, unless all end lines.
        if (self._padded and not short[:, :-1].any()) or (
            len(rows) <= 2 and pads[short.any(0)].all()
        ):
            for row in rows.tolist():
                self.notes.damage(int(lines[row]), "has a field that is cut short", text(row))
                is_case[row] = False

    def _uncommented(self, line: str) -> str:
        """Without what lies in a /* comment */ of several lines."""
        if self._in_comment:
            _, closed, line = line.partition("*/")
            self._in_comment = not closed
        line = _COMMENT.sub(" ", line)
        if not self._in_comment and line.lstrip().startswith("/*"):
            line, self._in_comment = "", True
        return line

    def _read_line(self, line: str, number: int) -> list[int | None] | None:
        """A case's fields, with None for an unknown one. Other lines are noted."""
        if manifest.MARK in line and "{" in line:
            self.notes.manifest = manifest.parse(line[line.index("{") :], f"line {number}")
            if self.notes.manifest.get("style") in ROM_STYLES:
                raise ValueError("this is a look-up ROM, which has no cases to check")
            return None
        tokens, fields = _tokens(self._uncommented(line)), self.layout.fields
        if line.split() == ["-" * own.digits for own in fields]:  # VHDL's don't-care digits
            return [None] * len(fields)
        if not tokens or (number in self._headers and not any(map(_WORD.search, tokens))):
            self.notes.comments += not tokens and bool(_SEPARATORS.sub("", line))
            return None
        if self._packed and len(tokens) == 1 and tokens[0].startswith("@"):
            return None  # $readmemh's address
        if number in self._headers and self._named_layout(tokens):
            return None
        if (self.layout, self._packed) in self._readings(tokens):
            if self._packed:
                word, ends = tokens[0].replace("_", ""), np.cumsum([own.digits for own in fields])
                tokens = [
                    word[end - ends[-1] - own.digits :][: own.digits]
                    for own, end in zip(fields, ends, strict=True)
                ]
            self._prefixed |= any(
                token[:2] == "0x" and len(token) != own.digits
                for token, own in zip(tokens, fields, strict=True)
            )
            return [
                _number(token, own.digits, self._prefixed, own == SKIPPED)
                for token, own in zip(tokens, fields, strict=True)
            ]
        if _looks_like_data(tokens, fields):
            wanted = "one packed word" if self._packed else f"{len(fields)} hex fields"
            self.notes.damage(number, f"is damaged or cut off (it needs {wanted})", line)
        else:
            self.notes.chatter += 1
            self.notes.first_chatter = (
                self.notes.first_chatter or f"line {number}: {line.strip()[:80]!r}"
            )
        return None


def _number(token: str, digits: int, prefixed: bool, skipped: bool) -> int | None:
    match = _TOKEN.fullmatch(token)
    # "0x3f" may be four digits, one unknown, unless the dump has shown that it uses prefixes.
    if not match or (match[1] == "0x" and len(token) == digits and not prefixed and not skipped):
        return None
    try:
        value = int(match[2].replace("_", ""), 16)
    except ValueError:
        return None
    return None if value >> 64 and digits == 16 else min(value, 2**64 - 1)


class ArrayDump:
    """An npz file with an array for each port."""

    def __init__(self, stream: BinaryIO, operation: Operation, layout: Layout | None) -> None:
        self.notes = Notes()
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
        step = max(1, _BLOCK // len(self._columns))
        for start in range(0, len(self._columns[0]), step):
            values = columns_of(*(column[start : start + step] for column in self._columns))
            yield Chunk(values, np.zeros(values.shape, bool), np.arange(len(values)) + start + 1)


def open_dump(
    stream: BinaryIO, operation: Operation, layout: Layout | None
) -> TextDump | ArrayDump:
    start = stream.read(_BLOCK)
    if not start.startswith(b"PK\3\4"):
        return TextDump(stream, start, operation, layout)
    if not stream.seekable():
        stream = io.BytesIO(start + stream.read())
    stream.seek(0)
    return ArrayDump(stream, operation, layout)
