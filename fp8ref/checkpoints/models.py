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
_REPLACED = (_INDEX, "config.json", "hf_quant_config.json")
_OTHER_WEIGHTS = (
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


def _shards_of(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    if index := _json_file(path / _INDEX):
        names = {*map(str, dict(index.get("weight_map") or {}).values())}
        if any(Path(name).name != name for name in names):
            raise ValueError(f"{path / _INDEX} names a file outside its folder")
        shards = sorted(path / name for name in names)
    else:
        shards = sorted(path.glob("*.safetensors"))
    if not shards:
        raise ValueError(f"{path} has no safetensors files")
    return shards


class Model:
    """Only headers are read at first, so a damaged shard is found before any work is done."""

    def __init__(self, path: Path) -> None:
        self.path, self.shards = path, _shards_of(path)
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
        if (
            missing := dict((_json_file(path / _INDEX) or {}).get("weight_map") or {}).keys()
            - self.entries.keys()
        ):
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

    def write(
        self,
        output: Path,
        convert: Callable[[str, Any], Mapping[str, Array]],
        quantization: dict[str, Any] | None,
        overwrite: bool,
        changes: Iterable[tuple[str, Any]] = (),
    ) -> None:
        """A converted copy, shard by shard, which appears only when it is whole."""
        source, destination = self.path.resolve(), output.resolve()
        if destination == source or destination in source.parents or source in destination.parents:
            raise ValueError("the output must lie apart from the input")
        if output.exists() and not (output.is_dir() and not any(output.iterdir())):
            if not overwrite:
                raise FileExistsError(f"{output} exists: choose another name, or pass --overwrite")
            if output.is_dir() != self.path.is_dir() or (
                output.is_dir() and not any(output.glob("*.safetensors"))
            ):
                raise ValueError(
                    f"{output} is not a model of the same kind, so it will not be replaced"
                )

        with drafting(output) as draft:
            if not self.path.is_dir():
                extra = {QUANTIZATION: json.dumps(quantization)} if quantization else {}
                self._write_shard(self.path, draft, convert, extra)
                return
            draft.mkdir()
            sizes = {s.name: self._write_shard(s, draft / s.name, convert, {}) for s in self.shards}
            for file in self.path.iterdir():
                if (
                    file.is_file()
                    and file.name not in _REPLACED
                    and not file.name.endswith(_OTHER_WEIGHTS)
                ):
                    shutil.copyfile(file, draft / file.name)
            if len(sizes) > 1 or (self.path / _INDEX).exists():
                total = sum(sum(shard.values()) for shard in sizes.values())
                homes = {name: file for file, shard in sizes.items() for name in shard}
                (draft / _INDEX).write_text(
                    json.dumps({"metadata": {"total_size": total}, "weight_map": homes}, indent=2)
                )
            config = {
                key: value for key, value in (self.config or {}).items() if key != QUANTIZATION
            }
            config |= {key: value for key, value in changes if key in config}
            if config := config | ({QUANTIZATION: quantization} if quantization else {}):
                (draft / "config.json").write_text(json.dumps(config, indent=2))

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
