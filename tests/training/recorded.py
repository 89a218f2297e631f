"""The originals' recorded inputs and outputs, which are stored as bits."""

import ml_dtypes
import numpy as np
from support import DATA, assert_same

TYPES = {"f32": np.float32, "bf16": ml_dtypes.bfloat16, "f16": np.float16}
TYPES |= {np.dtype(dtype).name: dtype for dtype in TYPES.values()}


def recording(name):
    """A function from a key to its array, whose `keys` are all that the file has."""
    with np.load(DATA / "recipes" / f"{name}.npz") as file:
        arrays = dict(file)

    def read(key):
        array = arrays[key]
        if array.dtype == np.uint16:
            return array.view(next(TYPES[part] for part in key.split("/") if part in TYPES))
        return array.view(np.float32) if array.dtype == np.uint32 else array

    read.folders = lambda leaf: [
        key[: -len(leaf) - 1] for key in arrays if key.endswith(f"/{leaf}")
    ]
    return read


def assert_same_values(got, expected, where=True):
    """Type, shape and bits, with all NaNs alike."""
    got, expected = np.asarray(got), np.asarray(expected)
    assert got.dtype == expected.dtype
    with np.errstate(invalid="ignore"):
        excused = (np.isnan(got) & np.isnan(expected)) | np.logical_not(where)
    assert got.shape == expected.shape
    assert_same(got[~excused], expected[~excused])


def varied(shape, seed=0, spread=3):
    """float32 values of many magnitudes."""
    rng = np.random.default_rng(seed)
    return (rng.standard_normal(shape) * np.exp(spread * rng.standard_normal(shape))).astype("f4")
