"""Scaling and packing give the same bits however a large array is cut up.

The reference is the same call on the array in one piece, which tests/scaling holds to the rules.
"""

import ml_dtypes
import numpy as np
import pytest
from support import SCALINGS, assert_same, assert_same_quantized, spread_values

import fp8ref as fp
from fp8ref.codec import pieces, threads
from fp8ref.scaling import boxes, jobs, quantized


def use_small_tasks(monkeypatch, size, shortest_run=1):
    for module in (pieces, boxes, jobs, quantized):
        monkeypatch.setattr(module, "TASK", size)
    monkeypatch.setattr(boxes, "_SHORTEST_RUN", shortest_run)
    monkeypatch.setattr(threads, "THREADED_FROM", 0)


@pytest.mark.parametrize(("scheme", "keywords"), SCALINGS, ids=str)
@pytest.mark.parametrize(("task", "shortest_run"), [(50, 1), (300, 1), (300, 1000)])
def test_boxes_change_no_bit(scheme, keywords, task, shortest_run, monkeypatch):
    x = spread_values((3, 7, 70), specials="scale" not in keywords)
    with np.errstate(over="ignore"):
        arrays = [x, np.asfortranarray(x.astype(ml_dtypes.bfloat16)), x.astype(">f8")[::-1]]

    def results(workers):
        for array in arrays:
            q = fp.quantize(array, scheme, workers=workers, **keywords)
            yield q, [
                fp.fake_quantize(array, scheme, workers=workers, **keywords),
                fp.dequantize(q, np.float16, workers=workers),
                q.dequantize(np.float64, workers=workers),
            ]  # fmt: skip

    expected = list(results(1))
    use_small_tasks(monkeypatch, task, shortest_run)
    for (q, values), (whole_q, whole_values) in zip(results(3), expected, strict=True):
        assert_same_quantized(q, whole_q)
        for got, whole in zip(values, whole_values, strict=True):
            assert got.dtype == whole.dtype
            assert_same(got, whole)


@pytest.mark.parametrize(
    ("shape", "block"), [((70, 1001), (1, 32)), ((301, 260), (16, 128)), ((5, 130, 130), (2, 3, 7))]
)
@pytest.mark.parametrize("workers", [1, 3])
def test_scales_of_an_array_larger_than_the_cache(shape, block, workers):
    x = spread_values(shape)
    maxima = abs(x)
    for axis, length in enumerate(block):
        maxima = np.maximum.reduceat(maxima, np.arange(0, shape[axis], length), axis)
    scales = spread_out = maxima / np.float32(448)
    for axis, length in enumerate(block):
        spread_out = spread_out.take(np.arange(shape[axis]) // length, axis)
    elements = np.clip(x / spread_out, -448, 448).astype(ml_dtypes.float8_e4m3fn)
    for given in (None, scales):
        q = fp.quantize(x, "e4m3", block=block, scale=given, workers=workers)
        assert_same(q.scales, scales)
        assert_same(q.codes, elements)
    assert_same(fp.fake_quantize(x, "e4m3", block=block), elements.astype("f4") * spread_out)


def test_a_given_scale_is_copied():
    scale = np.float32([[1], [2]])
    q = fp.quantize(np.ones((2, 2)), "e4m3", scale=scale)
    scale[:] = 5
    assert q.scales.tolist() == [[1], [2]]


@pytest.mark.parametrize("scale", [0.0, -1.0, np.inf, np.nan, [[1.0], [-0.0]]])
@pytest.mark.parametrize("scheme", ["e4m3", "mxfp8", "nvfp4"])
def test_bad_scales_are_refused(scheme, scale):
    with pytest.raises(ValueError, match=r"positive and finite|cannot hold"):
        fp.quantize(np.ones((2, 2)), scheme, scale=scale)


@pytest.mark.parametrize(("fmt", "bits"), [("e2m1", 4), ("e2m3", 6)])
@pytest.mark.parametrize("count", range(200, 204))
def test_packing_in_pieces(fmt, bits, count, monkeypatch):
    use_small_tasks(monkeypatch, 64)
    codes = np.random.default_rng(0).integers(2**bits, size=count, dtype=np.uint8)
    stream = np.unpackbits(codes[:, None], axis=1, count=bits, bitorder="little")
    packed = np.packbits(stream, bitorder="little")
    assert_same(fp.pack(codes, fmt, workers=3), packed)
    assert_same(fp.unpack(packed, fmt, count, workers=3), codes)
    codes[-1] = 2**bits
    with pytest.raises(ValueError, match="does not fit"):
        fp.pack(codes, fmt, workers=3)


def test_gguf_in_pieces(monkeypatch):
    q = fp.quantize(spread_values((7, 96)), "mxfp4")
    halves = q.codes.reshape(-1, 2, 16)
    blocks = np.column_stack([q.scales.view(np.uint8).ravel(), halves[:, 0] | halves[:, 1] << 4])
    use_small_tasks(monkeypatch, 64)
    assert_same(fp.pack_gguf(q, workers=3), blocks.reshape(7, -1))
    assert_same_quantized(fp.unpack_gguf(blocks, q.shape, workers=3), q)


@pytest.mark.parametrize("bits", [5, 16, 33])
def test_random_bits_in_pieces(bits, monkeypatch):
    expected = fp.random_bits(7, 1000, bits, 3)
    use_small_tasks(monkeypatch, 63)
    assert_same(fp.random_bits(7, 1000, bits, 3, workers=3), expected)
