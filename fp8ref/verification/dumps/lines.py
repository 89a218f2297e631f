"""Cutting text into lines and tokens, and telling a damaged case from chatter."""

import codecs
import re
from collections.abc import Iterator, Sequence
from typing import BinaryIO

from ..operations import Field
from ..styles import digits_of

MAX_LINE_BYTES = 1 << 16  # bytes; a dot product of the greatest length needs two thirds of this
BLOCK_BYTES = 1 << 18
SEPARATORS = re.compile(r'[\s,;|"{}]+')
# An unclosed /* is matched only so that the rest of the line is not searched again and again.
_COMMENT = re.compile(r"/\*.*?\*/|(?P<unclosed>/\*.*)|(#|//|--(?!\S)|^\s*--|^\s*;\s).*")
# Digits may be unknown: x and z from Verilog, u and w from VHDL.
HEX = re.compile(r"(0x|\d*'h)?([0-9a-fxzuw][0-9a-fxzuw_]*)")
_GARBLED = re.compile(r"[0-9a-fxzuw]*[?-][0-9a-fxzuw?-]?")
_PREFIX = re.compile(r"0x|\d{0,4}'h")
_NOT_HEX = re.compile(r"[^0-9a-f_]")
WORD = re.compile(r"(?=[a-z]{0,15}[g-tvy])[a-z]{3}")


def refuse_long_line(length: int) -> None:
    """`length` counts the line's end, as one byte."""
    if length > MAX_LINE_BYTES + 1:
        raise ValueError(f"the dump has a line of more than {MAX_LINE_BYTES:,} bytes")


def blocks_of(stream: BinaryIO, start: bytes) -> Iterator[bytes]:
    """Whole lines, each ending in a line feed."""
    rest, unread = b"", start.removeprefix(codecs.BOM_UTF8)
    while unread or rest:
        block, unread = rest + unread, stream.read(BLOCK_BYTES)
        if b"\0" in block:
            raise ValueError(
                "the dump has NUL bytes: it is binary or UTF-16, and must be plain text"
            )
        cut = max(block.rfind(b"\n"), block.rfind(b"\r", 0, -1)) + 1 if unread else len(block)
        block, rest = block[:cut], block[cut:]
        refuse_long_line(len(rest))
        if b"\r" in block:
            block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        if block:
            yield block if block.endswith(b"\n") else block + b"\n"


def in_parts(block: bytes, max_lines: int) -> Iterator[bytes]:
    """The block, cut between lines."""
    if len(block) <= max_lines or block.count(b"\n") <= max_lines:
        yield block
        return
    lines = block.splitlines(keepends=True)
    for start in range(0, len(lines), max_lines):
        yield b"".join(lines[start : start + max_lines])


def without_comments(line: str) -> str:
    return _COMMENT.sub(lambda match: match["unclosed"] or " ", line)


def tokens_of(line: str) -> list[str]:
    return [token for token in SEPARATORS.split(without_comments(line.lower())) if token]


def nearly_hex(tokens: Sequence[str], digits: int = 0) -> bool:
    """Whether they have that many digits or more, all in hex but for a stray character or so."""
    text = _PREFIX.sub("", " ".join(tokens)).replace(" ", "")
    return len(text) >= digits and len(_NOT_HEX.findall(text)) <= 1 + len(text) // 16


def looks_like_case(tokens: Sequence[str], fields: Sequence[Field]) -> bool:
    """Whether a line that cannot be read is a damaged case, rather than chatter."""
    hex_like = [bool(HEX.fullmatch(token)) for token in tokens]
    garbled = sum(map(bool, map(_GARBLED.fullmatch, tokens)))
    if any(hex_like) and sum(hex_like) + garbled == len(tokens):
        return True
    # A stray character may have replaced a digit or a separator.
    if nearly_hex(tokens) and (
        len(tokens) >= max(2, len(fields) - 1) or nearly_hex(tokens, digits_of(fields))
    ):
        return True
    if not any(character.isdigit() for token in tokens for character in token):
        return False
    mostly_hex = 2 <= sum(hex_like) >= len(tokens) / 2
    one_bad_field = sum(hex_like) + 1 == len(tokens) == len(fields) and not WORD.search(
        " ".join(tokens)
    )
    # A message printed into the middle of a case.
    interrupted = re.match(
        rf"(?=.?\d)[0-9a-f]{{{fields[0].digits}}}( \d|[g-z][a-z]{{2}})", " ".join(tokens)
    )
    return mostly_hex or one_bad_field or bool(interrupted)


def value_of(token: str, digits: int, prefixed: bool, skipped: bool) -> int | None:
    match = HEX.fullmatch(token)
    # "0x3f" may be four digits, one unknown, unless the dump has shown that it uses prefixes.
    if not match or (match[1] == "0x" and len(token) == digits and not prefixed and not skipped):
        return None
    try:
        value = int(match[2].replace("_", ""), 16)
    except ValueError:
        return None
    return None if value >> 64 and digits == 16 else min(value, 2**64 - 1)
