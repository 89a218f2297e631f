"""Writing golden vectors."""

import json
import os
import re
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

from ..files import is_stream_path, refuse_foreign, replacing
from ..formats.arguments import as_choice
from . import manifest
from .cases import Cases, Tally
from .operations import Operation, get_operation
from .operations.elementwise import Elementwise
from .styles import COMMENTLESS_STYLES, ROM_STYLES, STYLES, SUFFIXES, TEXT_STYLES, write_npz


def _rom_cases(operation: Operation) -> Cases:
    if not isinstance(operation, Elementwise) or len(operation.inputs) > len(operation.sources):
        raise ValueError("a look-up ROM needs a conversion or arithmetic, in a deterministic mode")
    return Cases(operation, exhaustive=True)


def _as_shard(shard: str | tuple[int, int]) -> tuple[int, int]:
    if isinstance(shard, str) and (parts := re.fullmatch(r"\s*(\d+)/(\d+)\s*", shard)):
        return int(parts[1]), int(parts[2])
    if isinstance(shard, tuple | list) and len(shard) == 2:
        return shard[0], shard[1]
    raise ValueError(f"a shard is i/n, such as 2/8, not {shard!r}")


def _count_cases(cases: Cases) -> Tally:
    tally = Tally()
    for _ in cases.rows(tally):
        pass
    return tally


def write_cases(cases: Cases, style: str, stream: BinaryIO) -> Tally:
    tally, description = Tally(corners=None if cases.enumerated else Counter()), {}
    if style not in COMMENTLESS_STYLES:  # the header needs the count
        counted = _count_cases(cases)
        if style in ROM_STYLES and counted.left_out:
            raise ValueError(
                f"a ROM needs every entry, and {counted.left_out} are NaN: choose their code "
                "with nan"
            )
        description = manifest.describe(cases, style, counted.cases)
    if style == "npz":
        passes = iter([tally])
        write_npz(stream, cases.operation, description, lambda: cases.rows(next(passes, Tally())))
    else:
        for text in TEXT_STYLES[style](cases.operation, description, cases.rows(tally)):
            stream.write(text.encode() if isinstance(text, str) else text)
    stream.flush()
    return tally


def write_vectors(
    operation: str | Operation,
    output: str | os.PathLike[str] | BinaryIO,
    *,
    style: str | None = None,
    level: int = 1,
    seed: int = 1,
    count: int = 0,
    exhaustive: bool = False,
    shard: str | tuple[int, int] = (1, 1),
    **options: Any,
) -> Tally:
    """Writes golden vectors to a file or a binary stream, and says how many.

    Every input is there if the operands total 16 bits or fewer, or with `exhaustive`. Otherwise
    corner cases come first, then random ones from `seed`, up to at least `count` in all; level 2
    has 16 times as many. `style` defaults to the file's suffix, or else to TestFloat's text.
    `shard`, as (i, n) or "i/n" with i from 1, gives the i-th of n consecutive parts of the cases.

    >>> import io
    >>> write_vectors("e2m1_mul", text := io.BytesIO()).cases, text.getvalue().splitlines()[0x35]
    (256, b'3 5 6 01')
    """
    resolved = get_operation(operation, **options)
    path = Path(output) if isinstance(output, str | os.PathLike) else None
    style = as_choice(
        "style", style or SUFFIXES.get(path.suffix.lower() if path else "", "testfloat"), STYLES
    )
    cases = Cases(resolved, level, seed, count, exhaustive, _as_shard(shard))
    if style in ROM_STYLES:
        if cases.shard != (1, 1):
            raise ValueError("a ROM needs every entry, so it cannot be a shard")
        cases = _rom_cases(resolved)
    if path is None:
        return write_cases(cases, style, output)  # type: ignore[arg-type]

    needs_manifest = style in COMMENTLESS_STYLES and not is_stream_path(path)
    if needs_manifest:
        refuse_foreign(manifest.path_beside(path), manifest.MARK)
    with ExitStack() as files:  # both files appear only if both are whole
        tally = write_cases(cases, style, files.enter_context(replacing(path)))
        if needs_manifest:
            text = json.dumps(manifest.describe(cases, style, tally.cases), indent=2)
            files.enter_context(replacing(manifest.path_beside(path))).write(f"{text}\n".encode())
    return tally
