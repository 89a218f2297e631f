"""ml_dtypes arrays to and from torch, sharing their memory."""

from functools import cache
from typing import Any

import ml_dtypes
import numpy as np

from ..extras import require
from .dtypes import DType
from .operands import Array


@cache
def _torch() -> Any:
    return require("torch", "torch")


@cache
def _torch_type(dtype: DType) -> Any:
    """None where torch.from_numpy knows the type."""
    if not hasattr(ml_dtypes, dtype.name):
        return None
    if not hasattr(_torch(), dtype.name) or "float" not in dtype.name:
        raise TypeError(f"torch has no {dtype}")
    return getattr(_torch(), dtype.name)


@cache
def _numpy_type(dtype: Any) -> Any:
    name = str(dtype).removeprefix("torch.")
    if name.endswith("_x2"):
        raise TypeError(f"{name} is packed: give unpack the tensor's view as torch.uint8")
    return getattr(ml_dtypes, name, None)


def to_torch(array: Array) -> Any:
    """A CPU tensor over the same memory, which torch.from_numpy refuses for FP8 and bfloat16.

    >>> from fp8ref import astype
    >>> to_torch(astype([0.3], "e4m3"))
    tensor([0.3125], dtype=torch.float8_e4m3fn)
    """
    if not isinstance(array, np.ndarray):
        raise TypeError(f"to_torch takes a NumPy array, not {type(array).__name__}")
    if (own := _torch_type(array.dtype)) is None:
        return _torch().from_numpy(array)
    return _torch().from_numpy(array.view(np.int16 if array.itemsize == 2 else np.int8)).view(own)


def from_torch(tensor: Any) -> Array:
    """An array over a CPU tensor's memory. A tensor on another device is copied to the host.

    >>> import torch
    >>> from_torch(torch.tensor([0.3], dtype=torch.bfloat16)).tolist()
    [0.30078125]
    """
    if not isinstance(tensor, (torch := _torch()).Tensor):
        raise TypeError(f"from_torch takes a tensor, not {type(tensor).__name__}")
    if (own := _numpy_type(tensor.dtype)) is None:
        array = tensor.numpy(force=True)
    else:
        integers = torch.int16 if tensor.itemsize == 2 else torch.int8
        array = tensor.resolve_neg().view(integers).numpy(force=True).view(own)
    return np.asarray(array)
