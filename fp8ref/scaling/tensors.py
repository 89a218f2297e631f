"""ml_dtypes arrays to and from torch, sharing their memory."""

from typing import Any

import ml_dtypes
import numpy as np

from ..codec.operands import Array
from ..extras import require


def to_torch(array: Array) -> Any:
    """A CPU tensor over the same memory, which torch.from_numpy refuses for FP8 and bfloat16."""
    torch = require("torch", "torch")
    if not isinstance(array, np.ndarray):
        raise TypeError(f"to_torch takes a NumPy array, not {type(array).__name__}")
    if not hasattr(ml_dtypes, array.dtype.name):
        return torch.from_numpy(array)
    if (
        not hasattr(torch, array.dtype.name)
        or array.dtype.kind in "iu"
        or "float" not in array.dtype.name
    ):
        raise TypeError(f"torch has no {array.dtype}")
    return torch.from_numpy(array.view(f"i{array.itemsize}")).view(getattr(torch, array.dtype.name))


def from_torch(tensor: Any) -> Array:
    """An array over a CPU tensor's memory. A tensor on another device is copied to the host."""
    torch, name = require("torch", "torch"), str(tensor.dtype).removeprefix("torch.")
    tensor = tensor.detach().cpu().resolve_neg()
    if name.endswith("_x2"):
        raise TypeError(f"{name} is packed: give unpack the tensor's view as torch.uint8")
    if not hasattr(ml_dtypes, name):
        return np.asarray(tensor.numpy())
    integers = tensor.view(torch.int16 if tensor.element_size() == 2 else torch.int8)
    return np.asarray(integers.numpy().view(getattr(ml_dtypes, name)))
