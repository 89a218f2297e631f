"""A dump as text: hex fields among comments, headers and chatter."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import BinaryIO

import numpy as np

from ...codec.operands import Array
from .. import manifest
from .._hex import scan
from ..layout import SKIPPED, Layout, field_name, parse_columns, standard_layouts
from ..operations import Operation
from ..operations.base import columns_of
from ..styles import ROM_STYLES, digits_of, packed_digits
from .base import Chunk, Notes
from .lines import (
    HEX,
    SEPARATORS,
    WORD,
    blocks_of,
    in_parts,
    looks_like_case,
    nearly_hex,
    refuse_long_line,
    tokens_of,
    value_of,
    without_comments,
)

_CHUNK_FIELDS = 1 << 22  # a line takes a whole row of memory, even a blank one


class TextDump:
    """Settles the layout from the first lines, and then yields chunks of cases."""

    def __init__(
        self, stream: BinaryIO, start: bytes, operation: Operation, layout: Layout | None
    ) -> None:
        self.notes, self._operation = Notes(), operation
        self._headers: set[int] = set()
        self._blocks = blocks_of(stream, start)
        self._in_comment = False
        self._padded = self._prefixed = False  # a leading zero in the last column; a 0x
        self._lines_before = 0
        self.layout, self._packed = layout or standard_layouts(operation)[0], False
        self._choices = [layout] if layout else standard_layouts(operation)
        self._given = layout is not None
        self._digits_by_width = {
            len(own.fields): digits_of(own.fields)
            for own in standard_layouts(operation) + self._choices
        }
        self._usual = {own.name: k for k, own in enumerate(operation.columns)}
        # Chatter may fill any number of blocks before the first case.
        for block in self._blocks:
            if self._settle_layout(block.decode(errors="replace").split("\n")[:-1]):
                self._blocks = chain([block], self._blocks)
                break
            for _ in self._chunks(block):
                pass

    def _settle_layout(self, lines: list[str]) -> bool:
        votes: Counter[tuple[Layout, bool]] = Counter()
        for number, tokens in enumerate(map(tokens_of, lines), self._lines_before + 1):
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
        names = [token for token in tokens if token.isidentifier()]
        if not tokens or len(set(names)) < len(tokens):
            return False
        digits = self._digits_by_width.get(len(tokens))
        letters = all(len(token) == 1 for token in tokens)
        if all(map(HEX.fullmatch, tokens)):
            return bool(digits) and letters and any(f.digits > 1 for f in self._operation.inputs)
        # A first case such as "E989 FF J5" is damaged, although its fields could be names.
        if digits and (letters or not nearly_hex(tokens, digits)):
            return True
        return self._named_layout(tokens) is not None

    def _named_layout(self, tokens: Sequence[str]) -> Layout | None:
        """None if the header leaves the usual order standing."""
        usual = self._usual
        known = {k: name for k, name in enumerate(map(field_name, tokens)) if name in usual}
        if not known:
            return None
        in_place = all(usual[name] == k for k, name in known.items())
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
            if not all(own == SKIPPED or HEX.fullmatch(token) for token, own in pairs):
                continue
            if len(tokens) == len(layout.fields):
                yield layout, False
            elif len(tokens) == 1 and len(tokens[0].replace("_", "")) in (
                digits_of(layout.fields),
                packed_digits(layout.fields),
            ):
                yield layout, True

    def __iter__(self) -> Iterator[Chunk]:
        for block in self._blocks:
            yield from self._chunks(block)
        if self._in_comment:
            self.notes.damage(self._lines_before, "ends inside a comment", "/*")

    def _chunks(self, block: bytes) -> Iterator[Chunk]:
        for part in in_parts(block, max(1, _CHUNK_FIELDS // len(self.layout.fields))):
            if len((chunk := self._read_part(part)).lines):
                yield chunk
        self._headers.clear()

    def _read_part(self, block: bytes) -> Chunk:
        fields = self.layout.fields
        values, lengths, starts = scan(block, 1 if self._packed else len(fields))
        refuse_long_line(np.diff(starts).max())
        lines = np.arange(self._lines_before, self._lines_before + len(values)) + 1
        self._lines_before += len(values)

        def text(row: int) -> str:
            return block[starts[row] : starts[row + 1]].decode(errors="replace")

        is_case = lengths[:, 0] > 0
        if self._in_comment or b"*" in block:  # one byte is far quicker to find than "/*"
            is_case[:] = False
        if self._headers:
            is_case &= ~np.isin(lines, list(self._headers))
        if self._packed:
            values, is_case = self._unpacked(values[:, 0], lengths[:, 0], is_case)
        unknown, unread = np.zeros_like(values, bool), np.flatnonzero(~is_case).tolist()
        if not self._packed and is_case.any():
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
        self,
        values: Array,
        lengths: Array,
        is_case: Array,
        lines: Array,
        text: Callable[[int], str],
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
        line = without_comments(line)
        if not self._in_comment and line.lstrip().startswith("/*"):
            line, self._in_comment = "", True
        return line

    def _read_line(self, line: str, number: int) -> list[int | None] | None:
        """A case's fields, with None for an unknown one. Other lines are noted."""
        if manifest.MARK in line and "{" in line:
            found = manifest.parse(line[line.index("{") :], f"line {number}")
            if found.get("style") in ROM_STYLES:
                raise ValueError("this is a look-up ROM, which has no cases to check")
            self.notes.manifest = manifest.joined(self.notes.manifest, found)
            return None
        tokens, fields = tokens_of(self._uncommented(line)), self.layout.fields
        if "-" in line and line.split() == [
            "-" * own.digits for own in fields
        ]:  # VHDL's don't-care digits
            return [None] * len(fields)
        if not tokens or (number in self._headers and not any(map(WORD.search, tokens))):
            self.notes.comments += not tokens and bool(SEPARATORS.sub("", line))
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
                value_of(token, own.digits, self._prefixed, own == SKIPPED)
                for token, own in zip(tokens, fields, strict=True)
            ]
        if looks_like_case(tokens, fields):
            wanted = "one packed word" if self._packed else f"{len(fields)} hex fields"
            self.notes.damage(number, f"is damaged or cut off (it needs {wanted})", line)
        else:
            self.notes.chatter += 1
            self.notes.first_chatter = (
                self.notes.first_chatter or f"line {number}: {line.strip()[:80]!r}"
            )
        return None
