"""save and load: arrays and quantised arrays, with all that gives their codes meaning."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..codec.dtypes import FORMAT_OF
from ..codec.operands import Array, is_masked
from ..files import drafting
from ..formats import Format, get_format
from ..scaling.packing import pack, unpack
from ..scaling.quantized import Quantized
from ..scaling.schemes import Scheme
from .shards import DTYPES, read_arrays, read_header, write_arrays

KEY, VERSION = "fp8ref", 1
PARTS = (".scales", ".tensor_scale")


def _stored(codes: Array, fmt: Format) -> Array:
    """Under their own type where safetensors has it, so that other tools read them too."""
    if fmt.bits in (4, 6):
        return pack(codes, fmt)
    return (
        codes.view(fmt.dtype)
        if fmt.dtype is not None and fmt.dtype.name in DTYPES.values()
        else codes
    )


def _codes(stored: Array, fmt: Format, shape: list[int]) -> Array:
    if fmt.bits in (4, 6):
        return unpack(stored, fmt, tuple(shape))
    if stored.itemsize != fmt.code_dtype.itemsize:
        raise ValueError("the codes have another width")
    return stored.view(fmt.code_dtype).reshape(shape)


def _flatten(name: str, tensor: Any) -> tuple[dict[str, Array], dict[str, Any] | None]:
    if isinstance(tensor, Quantized):
        tensor.check()
        scheme = tensor.scheme
        parts = (
            _stored(tensor.codes, scheme.element_format),
            tensor.scales,
            np.asarray(tensor.tensor_scale, np.float32),
        )
        fields = {
            "element": str(scheme.element),
            "block": scheme.block,
            "scale_format": scheme.scale_format.name,
            "scale_rule": scheme.scale_rule,
        }
        record = {"scheme": fields, "block": tensor.block, "shape": tensor.shape}
        return dict(zip((name + part for part in ("", *PARTS)), parts, strict=True)), record
    if is_masked(tensor):
        raise TypeError(f"{name} is masked, and a file cannot keep the mask")
    array = np.asarray(tensor)
    fmt = FORMAT_OF.get(array.dtype)
    if fmt is None or array.dtype.name in DTYPES.values():
        return {name: array}, None
    return {name: _stored(array.view(fmt.code_dtype), fmt)}, {
        "format": fmt.name,
        "shape": array.shape,
    }


def save(path: str | os.PathLike[str], tensors: Mapping[str, Any]) -> None:
    """Writes arrays, ml_dtypes' too, and `Quantized` ones as a safetensors file."""
    if not isinstance(tensors, Mapping) or not all(isinstance(name, str) for name in tensors):
        raise TypeError("save takes a dictionary from names to tensors")
    arrays: dict[str, Array] = {}
    records: dict[str, Any] = {}
    for name, tensor in tensors.items():
        parts, record = _flatten(name, tensor)
        if clashes := (arrays.keys() | {"__metadata__"}) & parts.keys():
            raise ValueError(
                f"the name {clashes.pop()!r} is taken, perhaps by a quantised tensor's part"
            )
        arrays |= parts
        records |= {name: record} if record else {}
    with drafting(path) as draft:
        write_arrays(draft, arrays, {KEY: json.dumps({"version": VERSION, "tensors": records})})


def records_in(metadata: Mapping[str, str], path: Path) -> dict[str, Any]:
    try:
        described = json.loads(metadata.get(KEY, '{"version": 1, "tensors": {}}'))
        newer, records = described["version"] > VERSION, dict(described["tensors"])
    except (ValueError, KeyError, TypeError, RecursionError):
        raise ValueError(f"{path} has damaged fp8ref metadata") from None
    if newer:
        raise ValueError(
            f"{path} has format version {described['version']}, but this fp8ref reads up to "
            f"{VERSION}"
        )
    return records


def rebuild(name: str, record: Any, arrays: Mapping[str, Array]) -> Any:
    try:
        if "format" in record:
            fmt = get_format(record["format"])
            return _codes(arrays[name], fmt, record["shape"]).view(
                np.dtype(fmt.dtype or "no dtype")
            )
        scheme = Scheme(**record["scheme"])
        codes = _codes(arrays[name], scheme.element_format, record["shape"])
        scales, tensor_scale = (arrays[name + part] for part in PARTS)
        rebuilt = Quantized(
            codes, scales, tensor_scale.reshape(())[()], scheme, tuple(record["block"])
        )
        rebuilt.check()
    except (ValueError, KeyError, TypeError, OverflowError) as error:
        raise ValueError(
            f"the tensor {name} does not match its fp8ref metadata: {error}"
        ) from error
    return rebuilt


def load(path: str | os.PathLike[str]) -> dict[str, Any]:
    """What `save` wrote, or the arrays of any other safetensors file, as they are stored."""
    path = Path(path)
    records, arrays = records_in(read_header(path)[1], path), read_arrays(path)
    rebuilt = {name: rebuild(name, record, arrays) for name, record in records.items()}
    parts = {
        name + part
        for name, tensor in rebuilt.items()
        if isinstance(tensor, Quantized)
        for part in PARTS
    }
    return {name: array for name, array in arrays.items() if name not in parts} | rebuilt
