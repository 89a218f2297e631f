"""A model: one safetensors file, or a folder of shards with its config."""

import json
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ..codec.operands import Array
from ..files import drafting
from ..scaling.quantized import Quantized
from . import native
from .conventions import Group, find_groups
from .shards import Entry, read_arrays, read_header, write_arrays

QUANTIZATION = "quantization_config"
_INDEX = "model.safetensors.index.json"
_CONFIGS = ("config.json", "hf_quant_config.json")
_WEIGHTS = (
    ".safetensors",
    ".bin",
    ".pt",
    ".pth",
    ".h5",
    ".msgpack",
    ".onnx",
    ".gguf",
    ".ot",
    ".index.json",
)


def _json_object(text: str | bytes, origin: object) -> dict[str, Any]:
    try:
        if isinstance(value := json.loads(text), dict):
            return value
    except (ValueError, RecursionError):
        pass
    raise ValueError(f"{origin} is not a JSON object")


def _json_file(path: Path) -> dict[str, Any] | None:
    return _json_object(path.read_bytes(), path) if path.is_file() else None


def _index_of(path: Path) -> Path:
    """Some libraries give it another stem."""
    found = list(path.glob("*.safetensors.index.json"))
    return found[0] if len(found) == 1 else path / _INDEX


def _weight_map(index: Path) -> dict[str, Any]:
    homes = (_json_file(index) or {}).get("weight_map", {})
    if not isinstance(homes, dict):
        raise ValueError(f"the weight_map in {index} is not a JSON object")
    return homes


def _files_in(folder: Path) -> set[Path]:
    return {file.relative_to(folder) for file in folder.rglob("*") if not file.is_dir()}


def _shards_of(path: Path, index: Path, weight_map: Mapping[str, Any]) -> list[Path]:
    if not path.is_dir():
        return [path]
    names = {*map(str, weight_map.values())}
    if any(Path(name).name != name for name in names):
        raise ValueError(f"{index} names a file outside its folder")
    shards = sorted([path / name for name in names] or path.glob("*.safetensors"))
    if not shards:
        raise ValueError(f"{path} has no safetensors files")
    return shards


class Model:
    """Only headers are read at first, so a damaged shard is found before any work is done."""

    def __init__(self, path: Path) -> None:
        self.path, self._index = path, _index_of(path)
        weight_map = _weight_map(self._index)
        self.shards = _shards_of(path, self._index, weight_map)
        self.config = _json_file(path / "config.json")
        self.entries: dict[str, Entry] = {}
        self.metadata: dict[Path, dict[str, str]] = {}
        self._homes: dict[str, Path] = {}
        records: dict[str, Any] = {}
        for shard in self.shards:
            entries, self.metadata[shard] = read_header(shard)
            if repeated := entries.keys() & self.entries.keys():
                raise ValueError(
                    f"{min(repeated)} is in two of {path}'s files: name one file instead"
                )
            self.entries |= entries
            self._homes |= dict.fromkeys(entries, shard)
            records |= native.records_in(self.metadata[shard], shard)
        if missing := weight_map.keys() - self.entries.keys():
            raise ValueError(f"{min(missing)} is in the index, but in none of the shards")

        # A lone shard is described by its own metadata, or by the config beside it.
        config = self.config if path.is_dir() else _json_file(path.parent / "config.json")
        own = self.metadata[self.shards[0]].get(QUANTIZATION)
        quantization = _json_object(own, path) if own else (config or {}).get(QUANTIZATION)
        self.groups = find_groups(self.entries, quantization, records)

    def tensors(self, shard: Path) -> Iterator[tuple[str, Any]]:
        """The shard's tensors, with each quantised weight put together from its parts."""
        groups = [group for group in self.groups if self._homes.get(group.parts[0]) == shard]
        parts = {part for group in groups for part in group.parts}
        arrays: dict[str, Array] = {}
        for other in {self._homes[part] for part in parts} - {shard}:  # a scale may lie elsewhere
            arrays |= {name: array for name, array in read_arrays(other).items() if name in parts}
        arrays |= read_arrays(shard)
        yield from ((group.name, self._read(group, arrays)) for group in groups)
        grouped = {part for group in self.groups for part in group.parts}
        for name in sorted(arrays.keys() - grouped):
            yield name, arrays.pop(name)

    @staticmethod
    def _read(group: Group, arrays: dict[str, Array]) -> Any:
        try:
            tensor = group.read(*map(arrays.pop, group.parts))
            if isinstance(tensor, Quantized):
                tensor.check()
        except (ValueError, TypeError) as error:
            raise ValueError(f"{group.name} is not valid {group.convention}: {error}") from error
        return tensor

    @property
    def tensor_count(self) -> int:
        return len(self.entries) - sum(len(group.parts) - 1 for group in self.groups)

    def _other_files(self) -> tuple[list[Path], list[Path]]:
        """Those that go with the model, and those that hold weights which are not converted."""
        own = {*_CONFIGS, self._index.name, *(shard.name for shard in self.shards)}
        files = [
            file
            for file in sorted(_files_in(self.path))
            if str(file) not in own and not any(part.startswith(".") for part in file.parent.parts)
        ]
        weights = [file for file in files if file.name.endswith(_WEIGHTS)]
        return [file for file in files if file not in weights], weights

    def _check_output(self, output: Path, overwrite: bool, copied: list[Path]) -> None:
        source, destination = self.path.resolve(), output.resolve()
        # A model in a download cache is a folder of links to files elsewhere.
        inputs = [source, *(shard.resolve() for shard in self.shards)]
        if source in destination.parents or any(
            path.is_relative_to(destination) for path in inputs
        ):
            raise ValueError("the output must lie apart from the input")
        if not output.exists() or (output.is_dir() and not any(output.iterdir())):
            return
        if not overwrite:
            raise FileExistsError(f"{output} exists: choose another name, or pass --overwrite")
        if output.is_dir() != self.path.is_dir():
            raise ValueError(f"{output} is not a model of the same kind, so it stays")
        written = {"config.json", self._index.name, *(shard.name for shard in self.shards)}
        if lost := _files_in(output) - {*copied, *map(Path, written)}:
            raise ValueError(f"replacing {output} would lose {min(lost)}, so it stays")

    def write(
        self,
        output: Path,
        convert: Callable[[str, Any], Mapping[str, Array]],
        quantization: dict[str, Any] | None,
        overwrite: bool,
        changes: Iterable[tuple[str, Any]] = (),
    ) -> list[str]:
        """A converted copy, shard by shard, which appears only when it is whole. Returns the names
        of the files that it lacks."""
        copied, omitted = self._other_files()
        self._check_output(output, overwrite, copied)
        with drafting(output) as draft:
            if not self.path.is_dir():
                extra = {QUANTIZATION: json.dumps(quantization)} if quantization else {}
                self._write_shard(self.path, draft, convert, extra)
                return []
            draft.mkdir()
            sizes = {s.name: self._write_shard(s, draft / s.name, convert, {}) for s in self.shards}
            for file in copied:
                (draft / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(self.path / file, draft / file)
            if len(sizes) > 1 or self._index.exists():
                total = sum(sum(shard.values()) for shard in sizes.values())
                homes = {name: file for file, shard in sizes.items() for name in shard}
                (draft / self._index.name).write_text(
                    json.dumps({"metadata": {"total_size": total}, "weight_map": homes}, indent=2)
                )
            config = {
                key: value for key, value in (self.config or {}).items() if key != QUANTIZATION
            }
            config |= {key: value for key, value in changes if key in config}
            if config := config | ({QUANTIZATION: quantization} if quantization else {}):
                (draft / "config.json").write_text(json.dumps(config, indent=2))
        return [str(file) for file in omitted]

    def _write_shard(
        self,
        shard: Path,
        path: Path,
        convert: Callable[[str, Any], Mapping[str, Array]],
        extra: dict[str, str],
    ) -> dict[str, int]:
        arrays: dict[str, Array] = {}
        for name, tensor in self.tensors(shard):
            arrays |= convert(name, tensor)
        kept = {
            key: value
            for key, value in self.metadata[shard].items()
            if key not in (native.KEY, QUANTIZATION)
        }
        write_arrays(path, arrays, {"format": "pt"} | kept | extra)
        return {name: array.nbytes for name, array in arrays.items()}
