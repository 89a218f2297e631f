"""save and load: arrays and quantised arrays, with all that gives their codes meaning."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..codec.dtypes import FORMAT_OF, DType
from ..codec.operands import Array, is_masked
from ..files import drafting
from ..formats import Format, get_format
from ..scaling.blocks import Shape
from ..scaling.packing import pack, unpack
from ..scaling.quantized import Quantized
from ..scaling.schemes import Scheme
from .documents import JsonObject, as_object, parse_object
from .shards import DTYPES, Entry, PathLike, check_shape, read_array, read_header, write_arrays

KEY, VERSION = "fp8ref", 1
_SUFFIXES = ("", ".scales", ".tensor_scale")  # of a quantised tensor's parts


def _stored_dtype(fmt: Format) -> DType:
    """Codes go under their own type where safetensors has it, so that other tools read them too."""
    if fmt.dtype is not None and fmt.dtype.name in DTYPES.values():
        return fmt.dtype
    return fmt.code_dtype


def _stored(codes: Array, fmt: Format) -> Array:
    return pack(codes, fmt) if fmt.bits in (4, 6) else codes.view(_stored_dtype(fmt))


def _codes(stored: Array, fmt: Format, shape: Shape) -> Array:
    if stored.dtype != _stored_dtype(fmt):
        raise ValueError(f"{fmt} is stored as {_stored_dtype(fmt)}, not {stored.dtype}")
    if fmt.bits in (4, 6):
        return unpack(stored, fmt, shape)
    if stored.shape != shape:
        raise ValueError(f"its shape is {stored.shape}, not {shape}")
    return stored.view(fmt.code_dtype)


def part_names(name: str, record: JsonObject) -> tuple[str, ...]:
    """A record with a scheme is a quantised tensor's. Any other is that of a plain array whose
    type safetensors lacks."""
    return tuple(name + suffix for suffix in _SUFFIXES) if "scheme" in record else (name,)


def _parts(name: str, tensor: Any) -> tuple[tuple[Array, ...], JsonObject]:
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
        block = [int(length) for length in tensor.block]
        return parts, {"scheme": fields, "block": block, "shape": tensor.shape}
    if is_masked(tensor):
        raise TypeError(f"{name} is masked, and a file cannot keep the mask")
    array = np.asarray(tensor)
    fmt = FORMAT_OF.get(array.dtype)
    if fmt is None or array.dtype.name in DTYPES.values():
        return (array,), {}
    return (_stored(array.view(fmt.code_dtype), fmt),), {"format": fmt.name, "shape": array.shape}


def flatten(tensors: Mapping[str, Any]) -> tuple[dict[str, Array], JsonObject]:
    """Arrays that safetensors can hold, and the records that `rebuild` needs."""
    arrays: dict[str, Array] = {}
    records: JsonObject = {}
    for name, tensor in tensors.items():
        parts, record = _parts(name, tensor)
        for part, array in zip(part_names(name, record), parts, strict=True):
            if part in arrays or part == "__metadata__":
                raise ValueError(
                    f"the name {part!r} is taken, perhaps by a quantised tensor's part"
                )
            arrays[part] = array
        if record:
            check_shape(name, record["shape"])
            records[name] = record
    return arrays, records


def describe(records: JsonObject) -> dict[str, str]:
    """The records as a file's metadata."""
    return {KEY: json.dumps({"version": VERSION, "tensors": records})}


def records_in(path: Path, entries: Mapping[str, Entry], metadata: Mapping[str, str]) -> JsonObject:
    """Each one's parts are in the file, and are no other's."""
    if KEY not in metadata:
        return {}
    origin = f"the fp8ref metadata in {path}"
    described = parse_object(metadata[KEY], origin)
    if (version := described.get("version")) != VERSION:
        raise ValueError(f"{origin} has version {version!r}, but this fp8ref reads only {VERSION}")
    records = as_object(described.get("tensors"), f"'tensors' in {origin}")
    free = set(entries)
    for name, record in records.items():
        for part in part_names(name, as_object(record, f"{name!r} in {origin}")):
            if part not in free:
                raise ValueError(f"{origin} needs a tensor {part}, which is missing or taken")
            free.remove(part)
    return records


def _lengths(record: JsonObject, key: str) -> Shape:
    lengths = record[key]
    if not (isinstance(lengths, list) and all(type(n) is int and n >= 0 for n in lengths)):
        raise ValueError(f"its {key} is not a list of lengths")
    return tuple(lengths)


def _text(record: JsonObject, key: str) -> str:
    if not isinstance(text := record[key], str):
        raise ValueError(f"its {key} is not a name")
    return text


def _plain(record: JsonObject, shape: Shape, stored: Array) -> Array:
    fmt = get_format(_text(record, "format"))
    if fmt.dtype is None:
        raise ValueError(f"{fmt} has no NumPy type")
    return _codes(stored, fmt, shape).view(fmt.dtype)


def _quantized(
    record: JsonObject, shape: Shape, stored: Array, scales: Array, tensor_scale: Array
) -> Quantized:
    fields = as_object(record["scheme"], "its scheme")
    element, *scaling = (_text(fields, key) for key in ("element", "scale_format", "scale_rule"))
    scheme = Scheme(element, fields["block"], *scaling)
    if tensor_scale.dtype != np.float32 or tensor_scale.size != 1:
        raise ValueError("its tensor scale is not one float32")
    codes = _codes(stored, scheme.element_format, shape)
    q = Quantized(codes, scales, tensor_scale.flat[0], scheme, _lengths(record, "block"))
    q.check()
    return q


def rebuild(name: str, record: JsonObject, *parts: Array) -> Any:
    try:
        check_shape(name, shape := _lengths(record, "shape"))
        return (_quantized if "scheme" in record else _plain)(record, shape, *parts)
    except (KeyError, TypeError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise ValueError(f"{name} does not match its fp8ref metadata: {cause}") from error


def save(path: PathLike, tensors: Mapping[str, Any]) -> None:
    """Writes arrays, ml_dtypes' too, and `Quantized` ones as a safetensors file.

    >>> import fp8ref as fp, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fp.save(f"{folder}/t.safetensors", {"w": fp.quantize([3, 12], "mxfp4"), "b": [0.5]})
    ...     list(fp.load(f"{folder}/t.safetensors"))
    ['b', 'w']
    """
    if not isinstance(tensors, Mapping) or not all(isinstance(name, str) for name in tensors):
        raise TypeError("save takes a dictionary from names to tensors")
    arrays, records = flatten(tensors)
    with drafting(path) as draft:
        write_arrays(draft, arrays, describe(records))


def load(path: PathLike) -> dict[str, Any]:
    """What `save` wrote, or the arrays of any other safetensors file, as they are stored.

    >>> import fp8ref as fp, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fp.save(f"{folder}/t.safetensors", {"w": fp.quantize([3, 12], "mxfp4")})
    ...     w = fp.load(f"{folder}/t.safetensors")["w"]
    >>> str(w.scheme), w.dequantize().tolist()
    ('mxfp4', [3.0, 12.0])
    """
    entries, metadata = read_header(Path(path))
    records = records_in(Path(path), entries, metadata)
    tensors = {name: read_array(name, entries[name]) for name in sorted(entries)}
    for name, record in records.items():
        tensors[name] = rebuild(name, record, *map(tensors.pop, part_names(name, record)))
    return tensors
