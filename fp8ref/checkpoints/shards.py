"""One safetensors file as NumPy arrays, FP8 included, which the library's own loader lacks."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np
import safetensors

from ..codec.dtypes import native
from ..codec.operands import Array
from ..scaling.packing import unpack

DTYPES = {
    "BOOL": "bool",
    **{
        f"{kind[0].upper()}{bits}": f"{kind}{bits}"
        for kind in ("int", "uint")
        for bits in (8, 16, 32, 64)
    },
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "C64": "complex64",
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    "F8_E8M0": "float8_e8m0fnu",
    "F8_E4M3FNUZ": "float8_e4m3fnuz",
    "F8_E5M2FNUZ": "float8_e5m2fnuz",
}


class Entry(NamedTuple):
    dtype: str  # as safetensors spells it
    shape: tuple[int, ...]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    path.open("rb").close()  # for the system's own words on a missing file
    try:
        yield
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is truncated, or is not a safetensors file ({error})") from error


def read_header(path: Path) -> tuple[dict[str, Entry], dict[str, str]]:
    """The tensors' types and shapes, and the metadata."""
    with _reading(path), safetensors.safe_open(path, "numpy") as file:
        slices = {name: file.get_slice(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        entries = {name: Entry(s.get_dtype(), tuple(s.get_shape())) for name, s in slices.items()}
        return entries, file.metadata() or {}


def read_arrays(path: Path) -> dict[str, Array]:
    with _reading(path):
        tensors = safetensors.deserialize(path.read_bytes())  # type: ignore[no-untyped-call]
    arrays = {}
    for name, tensor in sorted(tensors):
        kind, shape = tensor["dtype"], tuple(tensor["shape"])
        if kind == "F4":
            arrays[name] = unpack(tensor["data"], "e2m1", shape).view(ml_dtypes.float4_e2m1fn)
        elif kind in DTYPES:
            arrays[name] = np.frombuffer(tensor["data"], DTYPES[kind]).reshape(shape)
        else:
            raise ValueError(f"{name} in {path} has type {kind}, whose bit order is not published")
    return arrays


def write_arrays(path: Path, arrays: Mapping[str, Array], metadata: Mapping[str, str]) -> None:
    # The library reads memory as it lies, whatever the strides and the byte order say.
    laid_out = {
        name: np.asarray(array, native(array.dtype), order="C") for name, array in arrays.items()
    }
    for name, array in laid_out.items():
        if array.dtype.name not in DTYPES.values():
            raise TypeError(f"safetensors cannot hold {name}, whose type is {array.dtype}")
    specs = {
        name: safetensors.TensorSpec(
            dtype=array.dtype.name,
            shape=array.shape,
            data_ptr=array.ctypes.data,
            data_len=array.nbytes,
        )
        for name, array in laid_out.items()
    }
    path.touch()  # for the user's usual permissions: the library makes its files private
    permissions = path.stat().st_mode
    try:
        safetensors.serialize_file(specs, path, dict(metadata))
    except safetensors.SafetensorError as error:
        raise OSError(f"cannot write the tensors: {error}") from error
    path.chmod(permissions)
