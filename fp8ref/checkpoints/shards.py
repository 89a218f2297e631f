"""One safetensors file as NumPy arrays, FP8 included, which the library's own loader lacks."""

import os
from collections.abc import Mapping
from math import prod
from pathlib import Path
from typing import NamedTuple

import ml_dtypes
import numpy as np
import safetensors

from ..codec.dtypes import native
from ..codec.operands import Array
from ..scaling.packing import unpack

PathLike = str | os.PathLike[str]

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
_MAX_AXES, _MAX_ELEMENTS = 64, 2**48


class Entry(NamedTuple):
    """A tensor's type and shape, and where its bytes are."""

    dtype: str  # as safetensors spells it
    shape: tuple[int, ...]
    shard: Path
    offset: int
    nbytes: int


def _size_in_bytes(name: str, dtype: str, shape: tuple[int, ...], path: Path) -> int:
    if dtype != "F4" and dtype not in DTYPES:
        raise ValueError(f"{name} in {path} has type {dtype}, whose bit order is not published")
    check_shape(name, shape)
    return prod(shape) // 2 if dtype == "F4" else prod(shape) * np.dtype(DTYPES[dtype]).itemsize


def check_shape(name: str, shape: tuple[int, ...]) -> None:
    """The size of a file does not bound the axes of an empty tensor."""
    if len(shape) > _MAX_AXES or prod(filter(None, shape)) > _MAX_ELEMENTS:
        raise ValueError(f"{name} claims more than {_MAX_AXES} axes or 2^48 elements")


def read_header(path: Path) -> tuple[dict[str, Entry], dict[str, str]]:
    """The tensors' entries, and the metadata."""
    if path.is_fifo():  # opening it could wait for ever
        raise ValueError(f"{path} is a pipe, and a safetensors file is not read in order")
    with path.open("rb") as stream:  # first, for the system's own words on a missing file
        prefix = stream.read(8)
    entries = {}
    try:
        with safetensors.safe_open(path, "numpy") as file:
            # The library has checked that the tensors follow the header with no gaps.
            offset = 8 + int.from_bytes(prefix, "little")
            for name in file.offset_keys():
                view = file.get_slice(name)
                dtype, shape = view.get_dtype(), tuple(view.get_shape())
                nbytes = _size_in_bytes(name, dtype, shape, path)
                entries[name] = Entry(dtype, shape, path, offset, nbytes)
                offset += nbytes
            return entries, file.metadata() or {}
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is truncated, or is not a safetensors file ({error})") from error


def read_array(name: str, entry: Entry) -> Array:
    """The library gives FP8 only by copying a whole file, and panics if memory runs out."""
    data: Array = np.fromfile(entry.shard, np.uint8, entry.nbytes, offset=entry.offset)
    if data.size != entry.nbytes:
        raise ValueError(f"{entry.shard} was cut short while {name} was being read")
    if entry.dtype == "F4":
        codes: Array = unpack(data, "e2m1", entry.shape).view(ml_dtypes.float4_e2m1fn)
        return codes
    return data.view(DTYPES[entry.dtype]).reshape(entry.shape)


def write_arrays(path: Path, arrays: Mapping[str, Array], metadata: Mapping[str, str]) -> None:
    # The library reads memory as it lies, whatever the strides and the byte order say.
    laid_out = {
        name: np.asarray(array, native(array.dtype), order="C") for name, array in arrays.items()
    }
    for name, array in laid_out.items():
        check_shape(name, array.shape)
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
