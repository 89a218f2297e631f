"""The JSON in a checkpoint: configs, indexes and metadata, any of which may be damaged."""

import json
from pathlib import Path
from typing import Any

JsonObject = dict[str, Any]

_MAX_DEPTH = 64  # so that nothing which walks a document can exhaust the stack


def as_object(value: Any, origin: object) -> JsonObject:
    if not isinstance(value, dict):
        raise ValueError(f"{origin} is not a JSON object")
    return value


def parse_object(text: str | bytes, origin: object) -> JsonObject:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{origin} is not valid JSON ({error})") from error
    level: list[Any] = [document := as_object(value, origin)]
    for _ in range(_MAX_DEPTH):
        members = (m for node in level for m in (node.values() if type(node) is dict else node))
        level = [member for member in members if isinstance(member, dict | list)]
    if level:
        raise ValueError(f"{origin} is nested more than {_MAX_DEPTH} deep")
    return document


def read_object(path: Path) -> JsonObject:
    """Empty if there is no such file."""
    return parse_object(path.read_bytes(), path) if path.is_file() else {}
