"""What a vector file records about itself, in a comment or in a JSON file beside it."""

import json
import os
import re
from dataclasses import asdict
from itertools import chain
from pathlib import Path
from typing import Any

from .cases import Cases
from .operations.elementwise import Elementwise

VERSION = 1
MARK = "fp8ref-vectors"
MAX_BYTES = 1 << 20  # the widest operation's is under a twentieth of this


def describe(cases: Cases, style: str, count: int) -> dict[str, Any]:
    operation, sharded = cases.operation, cases.shard[1] > 1
    formats = {fmt.name: asdict(fmt) | {"max": fmt.max} for fmt in operation.formats()}
    return {
        "kind": MARK,
        "version": VERSION,
        "style": style,
        "operation": operation.name,
        "options": operation.options(),
        **({"mode": asdict(operation.mode)} if isinstance(operation, Elementwise) else {}),
        "formats": formats,
        "columns": {field.name: field.bits for field in operation.columns},
        "count": count,
        "exhaustive": cases.enumerated and not sharded,
        **({"shard": "{}/{}".format(*cases.shard)} if sharded else {}),
        "level": cases.level,
        "seed": cases.seed,
    }


def path_beside(path: Path) -> Path:
    return path.with_name(f"{path.name}.json")


def _is_sound(manifest: Any) -> bool:
    """Whatever a report may quote from it is printable."""
    kinds = {"version": int, "count": int, "operation": str, "options": dict}
    if manifest["kind"] != MARK or any(type(manifest[k]) is not kind for k, kind in kinds.items()):
        return False
    quoted = manifest["operation"], manifest.get("shard"), *chain(*manifest["options"].items())
    return 0 <= manifest["count"] < 2**64 and all(str(text).isprintable() for text in quoted)


def parse(text: str | bytes, origin: str) -> dict[str, Any]:
    try:
        manifest = json.loads(text)
        usable = _is_sound(manifest)
    except (ValueError, KeyError, TypeError, RecursionError):
        usable = False
    if not usable:
        raise ValueError(f"{origin} is not an fp8ref manifest, or is damaged")
    if manifest["version"] > VERSION:
        raise ValueError(
            f"{origin} has file-format version {manifest['version']}, but this fp8ref reads "
            f"up to {VERSION}"
        )
    return dict(manifest)


def joined(earlier: dict[str, Any] | None, later: dict[str, Any]) -> dict[str, Any]:
    """For files that were concatenated, such as shards: the cases of each must be there."""
    if earlier is None:
        return later
    whole = {key: value for key, value in later.items() if key != "shard"}
    return whole | {"count": earlier["count"] + later["count"]}


def _head(path: str | os.PathLike[str]) -> bytes:
    with open(path, "rb") as stream:
        return stream.read(MAX_BYTES)


def find(dump: Path | None, given: str | os.PathLike[str] | None) -> dict[str, Any] | None:
    """The one given, or else the one beside the dump. Another tool's JSON there is ignored."""
    if given is not None:
        text = _head(given)
        in_comment = re.match(rb"// (\{.*)", text)
        return parse(in_comment[1] if in_comment else text, str(given))
    if dump and dump.is_file() and (beside := path_beside(dump)).is_file():
        text = _head(beside)
        return parse(text, str(beside)) if MARK.encode() in text else None
    return None
