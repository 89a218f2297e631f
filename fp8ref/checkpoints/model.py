"""Reading a model: one safetensors file, or a folder of shards with its config."""

import errno
import re
from pathlib import Path
from typing import Any

from ..scaling.quantized import Quantized
from .conventions import UNSCALED, find_groups
from .documents import JsonObject, as_object, parse_object, read_object
from .native import records_in
from .shards import Entry, PathLike, read_array, read_header

CONFIG, QUANTIZATION = "config.json", "quantization_config"
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*(?<!\.safetensors)")
_SHARD_NAME = re.compile(r"[^/\\:\0]+\.safetensors")


def _check_exists(path: Path) -> None:
    if not path.exists() and _HUB_NAME.fullmatch(path.as_posix()) and not path.parent.exists():
        raise FileNotFoundError(
            errno.ENOENT,
            "No such file or directory. For a model on the Hugging Face Hub, first run\n"
            f"  hf download {path.as_posix()} --local-dir {path.name}",
            str(path),
        )


def _index_of(folder: Path) -> Path:
    """Some libraries give it another stem."""
    found = list(folder.glob("*.safetensors.index.json"))
    return found[0] if len(found) == 1 else folder / "model.safetensors.index.json"


def _weight_map(index: Path) -> dict[str, str]:
    homes = as_object(read_object(index).get("weight_map", {}), f"the weight_map in {index}")
    for home in homes.values():
        if not (isinstance(home, str) and _SHARD_NAME.fullmatch(home)):
            raise ValueError(f"{index} names {home!r}, not a safetensors file in its own folder")
    return homes


def _shards_in(folder: Path, weight_map: dict[str, str]) -> list[Path]:
    listed = {folder / name for name in weight_map.values()}
    if not (shards := sorted(listed or folder.glob("*.safetensors"))):
        raise ValueError(f"{folder} has no safetensors files")
    return shards


def _layer_order(name: str) -> str:
    """Layer 2 comes before layer 10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(8), name)


class Model:
    """Only headers are read at first, so a damaged shard is found before any work is done."""

    def __init__(self, source: PathLike) -> None:
        self.path = path = Path(source)
        _check_exists(path)
        self.is_folder, self.index = path.is_dir(), _index_of(path)
        weight_map = _weight_map(self.index)
        self.shards = _shards_in(path, weight_map) if self.is_folder else [path]
        # A lone shard is described by its own metadata, or by the config beside it.
        config_path = (path if self.is_folder else path.parent) / CONFIG
        self.config = read_object(config_path)

        entries: dict[str, Entry] = {}
        records: JsonObject = {}
        self.metadata: dict[Path, dict[str, str]] = {}
        for shard in self.shards:
            found, self.metadata[shard] = read_header(shard)
            if repeated := found.keys() & entries.keys():
                raise ValueError(
                    f"{min(repeated)} is in two of {path}'s files: name one file instead"
                )
            entries |= found
            records |= records_in(shard, found, self.metadata[shard])
        if missing := weight_map.keys() - entries.keys():
            raise ValueError(f"{min(missing)} is in the index, but in none of the shards")
        self.entries = {name: entries[name] for name in sorted(entries, key=_layer_order)}

        if own := self.metadata[self.shards[0]].get(QUANTIZATION):
            quantization = parse_object(own, f"the {QUANTIZATION} in {self.shards[0]}")
        else:
            stated = self.config.get(QUANTIZATION) or {}
            quantization = as_object(stated, f"the {QUANTIZATION} in {config_path}")
        self.groups = find_groups(self.entries, quantization, records)

        # Each tensor, by the shard that it belongs to. A weight's scales may lie in another.
        self.names_in: dict[Path, list[str]] = {shard: [] for shard in self.shards}
        parts = {part for group in self.groups.values() for part in group.parts}
        for name, group in self.groups.items():
            if name in entries and name not in group.parts:
                raise ValueError(f"{name} is stored twice: under that name and as {group.parts[0]}")
            self.names_in[entries[group.parts[0]].shard].append(name)
        for name, entry in self.entries.items():
            if name not in parts:
                self.names_in[entry.shard].append(name)
        self.tensor_count = sum(map(len, self.names_in.values()))

    def check_unquantized(self) -> None:
        forms = {n: g.convention for n, g in self.groups.items() if g.convention != UNSCALED}
        forms |= {name: "FP4" for name, entry in self.entries.items() if entry.dtype == "F4"}
        if forms:
            name, form = next(iter(forms.items()))
            raise ValueError(
                f"{self.path} is quantised already ({name} is {form}): "
                "use the original, or dequantize it first"
            )

    def read(self, name: str) -> Any:
        """An array, or a quantised weight put together from its parts."""
        group = self.groups.get(name)
        if group is None:
            return read_array(name, self.entries[name])
        arrays = [read_array(part, self.entries[part]) for part in group.parts]
        try:
            tensor = group.read(*arrays)
            if isinstance(tensor, Quantized):
                tensor.check()
        except (ValueError, TypeError) as error:
            raise ValueError(f"{name} is not valid {group.convention}: {error}") from error
        return tensor
