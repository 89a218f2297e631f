"""Lets dask.distributed send E5M2 arrays. It names a float type by its code, and NumPy cannot read
E5M2's. Each process that meets one of our tasks imports this, and so mends its own end."""

import pickle
from typing import Any

import ml_dtypes
import numpy as np
from distributed.protocol.numpy import deserialize_numpy_ndarray, serialize_numpy_ndarray
from distributed.protocol.serialize import dask_deserialize, dask_serialize

_E5M2 = np.dtype(ml_dtypes.float8_e5m2)


def _mended(header: dict[str, Any]) -> dict[str, Any]:
    by_code = tuple(header.get("dtype", ())) == (0, _E5M2.str)
    return header | {"dtype": (1, pickle.dumps(_E5M2))} if by_code else header


def _serialize(x: Any, context: Any = None) -> Any:
    header, frames = serialize_numpy_ndarray(x, context)
    return _mended(header), frames


def _deserialize(header: dict[str, Any], frames: Any) -> Any:
    return deserialize_numpy_ndarray(_mended(header), frames)


dask_serialize.register(np.ndarray, _serialize)
dask_deserialize.register(np.ndarray, _deserialize)
