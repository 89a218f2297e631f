"""Writing a converted copy of a model, which appears only when it is whole."""

import json
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..codec.operands import Array
from ..files import drafting
from . import native
from .documents import JsonObject
from .model import CONFIG, QUANTIZATION, Model
from .shards import write_arrays

Converter = Callable[[str, Any], Mapping[str, Array]]  # a tensor, to those that replace it
Progress = Callable[[int, int], object]  # tensors done, and in all

_WEIGHT_FILES = (
    *(".safetensors", ".bin", ".pt", ".pth", ".h5", ".msgpack", ".onnx", ".gguf", ".ot"),
    ".index.json",
)


def _files_in(folder: Path) -> set[Path]:
    return {file.relative_to(folder) for file in folder.rglob("*") if not file.is_dir()}


def _rewritten_files(model: Model) -> set[Path]:
    return {Path(file.name) for file in (Path(CONFIG), model.index, *model.shards)}


def _other_files(model: Model) -> tuple[set[Path], set[Path]]:
    """Those that go with the model, and those that hold weights which are not converted."""
    files = {
        file
        for file in _files_in(model.path) - _rewritten_files(model) - {Path("hf_quant_config.json")}
        if not any(part.startswith(".") for part in file.parent.parts)
    }
    weights = {file for file in files if file.name.endswith(_WEIGHT_FILES)}
    return files - weights, weights


def _check_output(model: Model, output: Path, overwrite: bool, copied: set[Path]) -> None:
    source, destination = model.path.resolve(), output.resolve()
    # A model in a download cache is a folder of links to files elsewhere.
    inputs = [source, *(shard.resolve() for shard in model.shards)]
    if source in destination.parents or any(path.is_relative_to(destination) for path in inputs):
        raise ValueError("the output must lie apart from the input")
    if not output.exists():
        return
    if output.is_dir() and not model.is_folder:
        raise ValueError(f"{output} is a folder: name a file, or convert the model's whole folder")
    if output.is_dir() and not any(output.iterdir()):
        return
    if not overwrite:
        raise FileExistsError(f"{output} exists: choose another name, or pass --overwrite")
    if not (output.is_dir() if model.is_folder else output.is_file()):
        raise ValueError(f"{output} is not a model of the same kind, so it stays")
    if lost := _files_in(output) - copied - _rewritten_files(model):
        raise ValueError(f"replacing {output} would lose {min(lost)}, so it stays")


def _write_index(path: Path, sizes: Mapping[str, Mapping[str, int]]) -> None:
    """From each shard's tensors, and their sizes in bytes."""
    total = sum(sum(shard.values()) for shard in sizes.values())
    homes = {name: file for file, shard in sizes.items() for name in shard}
    path.write_text(json.dumps({"metadata": {"total_size": total}, "weight_map": homes}, indent=2))


def write_model(
    model: Model,
    output: Path,
    convert: Converter,
    config: JsonObject,
    overwrite: bool,
    progress: Progress | None,
) -> list[str]:
    """Holds one converted shard at a time. Returns the names of the files that the copy lacks."""
    copied, omitted = _other_files(model)
    _check_output(model, output, overwrite, copied)
    done = 0

    def write_shard(shard: Path, path: Path, extra: dict[str, str]) -> dict[str, int]:
        nonlocal done
        tensors: dict[str, Array] = {}
        for name in model.names_in[shard]:
            tensors |= convert(name, model.read(name))
            done += 1
            if progress:
                progress(done, model.tensor_count)
        arrays, records = native.flatten(tensors)
        stale = native.KEY, QUANTIZATION
        kept = {key: value for key, value in model.metadata[shard].items() if key not in stale}
        described = native.describe(records) if records else {}
        write_arrays(path, arrays, {"format": "pt"} | kept | described | extra)
        return {name: array.nbytes for name, array in arrays.items()}

    with drafting(output) as draft:
        if not model.is_folder:
            own = {QUANTIZATION: json.dumps(config[QUANTIZATION])} if QUANTIZATION in config else {}
            write_shard(model.path, draft, own)
            return []
        draft.mkdir()
        sizes = {shard.name: write_shard(shard, draft / shard.name, {}) for shard in model.shards}
        for file in copied:
            (draft / file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(model.path / file, draft / file)
        if len(sizes) > 1 or model.index.exists():
            _write_index(draft / model.index.name, sizes)
        if config:
            (draft / CONFIG).write_text(json.dumps(config, indent=2))
    return sorted(map(str, omitted))
