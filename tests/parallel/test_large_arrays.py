import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from support import assert_same, assert_same_quantized

import fp8ref as fp

SEEDED = {"rounding": "stochastic", "rng": 1}


def with_peak(call):
    tracemalloc.start()
    try:
        return call(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_memory_mapped_files(tmp_path):
    x = np.random.default_rng(0).standard_normal((2049, 2048), np.float32)
    np.save(tmp_path / "x.npy", x)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    out = np.memmap(tmp_path / "codes", np.uint8, "w+", shape=x.shape)
    result, peak = with_peak(lambda: fp.encode(mapped, "e4m3", out=out, workers=2))
    assert result is out
    assert peak < 2**21
    out.flush()
    codes = np.memmap(tmp_path / "codes", np.uint8, "r", shape=x.shape)
    assert_same(codes, x.astype(ml_dtypes.float8_e4m3fn))
    assert_same(fp.multiply(codes, 0x38, "e4m3"), codes)
    assert_same_quantized(fp.quantize(mapped, "mxfp4"), fp.quantize(x, "mxfp4"))
    with pytest.raises(ValueError, match="read-only"):
        fp.encode(mapped, "e4m3", out=codes)


@pytest.mark.parametrize(
    ("scheme", "dtype", "keywords"),
    [("mxfp8", "f4", SEEDED), ("e4m3", "f8", {}), ("nvfp4", ">f2", {"axis": 0})],
)
def test_scaling_holds_little_beyond_its_result(scheme, dtype, keywords):
    x = np.broadcast_to(np.ones((), dtype), (4096, 4096))
    q, peak = with_peak(lambda: fp.quantize(x, scheme, workers=1, **keywords))
    assert peak < q.codes.nbytes + q.scales.nbytes + 12 * 2**20


@pytest.mark.slow
def test_scaling_and_packing_past_32_bits():
    x = np.zeros(2**31 + 64, np.float16)  # untouched pages cost nothing
    x[-32:] = 12
    q = fp.quantize(x, "mxfp4", **SEEDED)
    assert q.scales[-2:].tolist() == [2.0**-127, 2]
    assert q.codes[-33:].tolist() == [0] + [7] * 32
    packed = fp.pack(q.codes, "e2m1")
    assert packed[-17:].tolist() == [0] + [0x77] * 16
    assert np.count_nonzero(packed) == 16
