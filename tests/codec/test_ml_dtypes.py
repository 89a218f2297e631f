"""With no mode given, the codes are those of ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest
from support import ML_FORMATS, all_codes, assert_same, float32_probes

import fp8ref as fp

each_format = pytest.mark.parametrize("fmt", ML_FORMATS, ids=str)
pytestmark = pytest.mark.filterwarnings("ignore:.*encountered in:RuntimeWarning")


def assert_like_astype(x, fmt):
    if fmt.nan_code is None:
        x = x[x == x]
    assert_same(fp.encode(x, fmt), x.astype(fmt.dtype), x)
    assert fp.astype(x, fmt.dtype).dtype == fmt.dtype


def test_the_catalogue_has_every_float_type():
    types = {getattr(ml_dtypes, name) for name in ml_dtypes.__all__ if "float" in name}
    assert {fmt.dtype.type for fmt in ML_FORMATS} == types


@each_format
def test_limits(fmt):
    info = ml_dtypes.finfo(fmt.dtype)
    for name in ("bits", "max", "min", "smallest_normal", "smallest_subnormal", "eps"):
        assert getattr(fmt, name) == float(getattr(info, name)), name


@each_format
def test_every_input_of_16_bits_or_fewer(fmt, target):
    for dtype in (np.float16, np.int16, np.uint16):
        assert_like_astype(all_codes("f16").view(dtype), fmt)
    for source in ML_FORMATS:
        if np.can_cast(source.dtype, fmt.dtype, "unsafe"):
            assert_like_astype(np.tile(all_codes(source), 3).view(source.dtype), fmt)


@each_format
def test_float32(fmt, target):
    assert_like_astype(float32_probes(fmt), fmt)


@each_format
def test_float64(fmt, target):
    near = float32_probes(fmt).astype(np.float64).view(np.uint64)
    drawn = np.random.default_rng(1).integers(0, 2**64, 50_000, dtype=np.uint64)
    assert_like_astype(np.concatenate([near, near + 1, near - 1, drawn]).view(np.float64), fmt)


@each_format
def test_int64(fmt, target):
    near = float32_probes(fmt)
    near = near[abs(near) < 2**63].astype(np.int64)
    rng = np.random.default_rng(2)
    drawn = rng.integers(-(2**63), 2**63, 50_000) >> rng.integers(0, 64, 50_000)
    assert_like_astype(np.concatenate([near, near + 1, near - 1, drawn, [-(2**63)]]), fmt)


@each_format
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_decoding(fmt, dtype, target):
    codes = np.tile(all_codes(fmt), 3)
    got, expected = fp.decode(codes, fmt, dtype), codes.view(fmt.dtype).astype(dtype)
    if fmt.bits == 16:  # ml_dtypes keeps a bfloat16 NaN's payload
        expected = np.where(np.isnan(expected), np.copysign(dtype("nan"), expected), expected)
    assert_same(got, expected, codes)


@pytest.mark.parametrize("name", ["int2", "int4", "uint4"])
def test_narrow_integers(name):
    x = np.array([-2, 0, 1, 7]).astype(getattr(ml_dtypes, name))
    assert_same(fp.encode(x, "e5m2"), x.astype(np.float32).astype(ml_dtypes.float8_e5m2))
