"""Trees of plain arrays to trees of scaled arrays, and back."""

from typing import Any

import numpy as np

from . import tree
from .array import ScaledArray, as_scale
from .operands import Filled, promote
from .plain import DType, as_plain, is_float, is_jax, over


def as_scaled_array(val: Any, scale: Any = None) -> Any:
    """Gives each plain float leaf the scale, dividing its data to keep the values.

    With no scale, or 1, an array keeps its data and a scalar is split at its power of two.

    >>> as_scaled_array({"w": np.float16([1, 6]), "step": 3}, 4)
    {'step': 3, 'w': ScaledArray(data=array([0.25, 1.5 ], dtype=float16), scale=np.float32(4.0))}
    """

    def convert(leaf: Any) -> Any:
        leaf = np.float32(leaf) if type(leaf) is float else leaf
        if isinstance(leaf, ScaledArray) or not is_float(leaf):
            return leaf
        wanted = as_scale(1 if scale is None else scale, leaf.dtype)
        if not is_jax(wanted) and not 0 < float(wanted) < np.inf:
            raise ValueError(f"values cannot be kept under a scale of {wanted}")
        if is_jax(wanted) or wanted != 1:
            return ScaledArray(over(leaf, wanted), wanted)
        return ScaledArray(leaf, wanted) if leaf.ndim else promote(Filled(leaf, (), leaf.dtype))[0]

    return tree.map(convert, val)


def asarray(val: Any, dtype: DType = None) -> Any:
    """The values of every leaf, as plain arrays of the type if one is given.

    >>> asarray([ScaledArray(np.float16([1, 6]), 4)], np.float32)
    [array([ 4., 24.], dtype=float32)]
    """
    return tree.map(
        lambda x: x.to_array(dtype) if isinstance(x, ScaledArray) else as_plain(x, dtype), val
    )
