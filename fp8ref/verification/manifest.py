"""What a vector file records about itself, in a comment or in a JSON file beside it."""

import json
import os
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

from .cases import Cases
from .operations.elementwise import Elementwise

VERSION = 1
MARK = "fp8ref-vectors"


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


def parse(text: str | bytes, origin: str) -> dict[str, Any]:
    try:
        manifest = json.loads(text)
        usable = manifest["kind"] == MARK and all(
            type(manifest[key]) is kind
            for key, kind in {
                "version": int,
                "count": int,
                "operation": str,
                "options": dict,
            }.items()
        )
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


def find(dump: Path | None, given: str | os.PathLike[str] | None) -> dict[str, Any] | None:
    """The one given, or else the one beside the dump. Another tool's JSON there is ignored."""
    if given is not None:
        text = Path(given).read_bytes()
        in_comment = re.match(rb"// (\{.*)", text)
        return parse(in_comment[1] if in_comment else text, str(given))
    if dump and dump.is_file() and (beside := path_beside(dump)).is_file():
        text = beside.read_bytes()
        return parse(text, str(beside)) if MARK.encode() in text else None
    return None
