"""Dask's results are NumPy's, for any chunking."""

import ml_dtypes
import numpy as np
import pytest
from support import SCALINGS, assert_same, assert_same_quantized, spread_values

import fp8ref as fp

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")

X = spread_values((3, 7, 70), specials=True)
CODES = fp.encode(X / abs(X).clip(1e-9, 1e9) * np.arange(70), "e4m3")
CHUNKINGS = [-1, (2, 4, 27), ((1, 0, 2), (7,), (5, 0, 3, 62))]
SEEDED = {"rounding": "stochastic", "rng": 5}


@pytest.fixture(autouse=True)
def on_this_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def lazily(call):
    def refuse(*_, **__):
        raise AssertionError("something was computed")

    with dask.config.set(scheduler=refuse):
        return call()


def assert_computes_to(got, expected):
    for lazy, array in zip(*(x if isinstance(x, tuple) else (x,) for x in (got, expected))):  # noqa: B905
        assert isinstance(lazy, da.Array)
        computed = np.asarray(lazy.compute())
        assert (lazy.shape, lazy.dtype, computed.dtype) == (array.shape, array.dtype, array.dtype)
        assert_same(computed, np.asarray(array))


ELEMENTWISE = {
    "encode": lambda cut: fp.encode(cut(X), "e4m3", flags=True),
    "decode": lambda cut: fp.decode(cut(CODES), "e4m3", np.float16),
    "round": lambda cut: fp.round(cut(X), "e5m2", **SEEDED, random_bits=3, flags=True),
    "convert": lambda cut: fp.convert(cut(CODES), "e4m3", "e5m2", **SEEDED, random_bits=40),
    "astype": lambda cut: fp.astype(cut(X), "bf16", flags=True),
    "own random": lambda cut: fp.encode(X, "e4m3", rounding="stochastic", random=cut(CODES)),
    "broadcast": lambda cut: fp.fma(cut(CODES)[:, :1], CODES[0], 0x30, "e4m3", **SEEDED),
    "two lazy": lambda cut: fp.divide(cut(CODES), cut(CODES)[0, :, ::-1], "e4m3", **SEEDED),
    "typed": lambda cut: fp.sqrt(cut(CODES.view(ml_dtypes.float8_e4m3fn)), to="f16"),
    "compare": lambda cut: fp.compare([0x38], cut(CODES), "e4m3"),
    "no axes": lambda cut: fp.astype(cut(X)[0, 0, 1], "e4m3", flags=True, **SEEDED),
    "empty": lambda cut: fp.encode(cut(X)[:, :0], "e4m3", **SEEDED),
}


@pytest.mark.parametrize("chunks", CHUNKINGS, ids=str)
@pytest.mark.parametrize("call", ELEMENTWISE.values(), ids=ELEMENTWISE)
def test_elementwise(call, chunks):
    got = lazily(lambda: call(lambda x: da.from_array(x, chunks)))
    assert_computes_to(got, call(np.asarray))


def test_different_calls_share_no_task():
    x = da.from_array(X, 20)
    modes = [SEEDED, SEEDED | {"rng": 6}, {}, {"saturate": True}]
    for function in (fp.round, fp.fake_quantize):
        together = dask.compute(*(function(x, "e4m3", **mode) for mode in modes))
        for got, mode in zip(together, modes, strict=True):
            assert_same(got, function(X, "e4m3", **mode))


def test_a_fresh_seed_is_drawn_once():
    codes = fp.encode(da.full(500, 1.06, chunks=250), "e4m3", rounding="stochastic")
    first = codes.compute()
    assert_same(codes.compute(), first)
    assert (first[:250] != first[250:]).any()


def test_unknown_sizes_and_masks():
    x = da.from_array(X.ravel(), 500)
    assert_same(fp.encode(x[x > 0], "e4m3").compute(), fp.encode(X[X > 0], "e4m3"))
    masked = fp.encode(da.ma.masked_invalid(x), "e2m1").compute()
    assert masked.tolist() == fp.encode(np.ma.masked_invalid(X.ravel()), "e2m1").tolist()


def check_scaling(x, lazy, scheme, keywords, lazy_keywords):
    expected = fp.quantize(x, scheme, **keywords)
    q = lazily(lambda: fp.quantize(lazy, scheme, **lazy_keywords))
    assert (q.scales.shape, q.scales.dtype) == (expected.scales.shape, expected.scales.dtype)
    assert_same_quantized(q.compute(), expected)
    assert_computes_to(lazily(q.T.dequantize), expected.T.dequantize())
    faked = lazily(lambda: fp.fake_quantize(lazy, scheme, **lazy_keywords))
    assert_computes_to(faked, fp.fake_quantize(x, scheme, **keywords))


@pytest.mark.parametrize("chunks", CHUNKINGS[1:], ids=str)
@pytest.mark.parametrize(("scheme", "keywords"), SCALINGS, ids=str)
def test_scaling(scheme, keywords, chunks):
    x = spread_values(X.shape, specials="scale" not in keywords)
    check_scaling(x, da.from_array(x, chunks), scheme, keywords, keywords)


@pytest.mark.parametrize("scheme", ["e4m3", "nvfp4"])
@pytest.mark.parametrize("x", [np.float64(0.3), np.zeros((0, 40)), np.arange(-9, 90)], ids=np.shape)
def test_scaling_odd_arrays(x, scheme):
    check_scaling(x, da.from_array(np.asarray(x), 20), scheme, SEEDED, SEEDED)


@pytest.mark.parametrize("scale", [np.array(0.5), np.arange(1.0, 8)[:, None]], ids=np.shape)
def test_lazy_scales_and_random_integers(scale):
    given = {"scale": scale, "random": CODES[0]}
    lazy = {key: da.from_array(array, 4) for key, array in given.items()}
    mode = {"rounding": "stochastic"}
    for x in (X, da.from_array(X, (2, 4, 27))):
        check_scaling(X, x, "e4m3", given | mode, lazy | mode)


@pytest.mark.parametrize("accumulator", ["exact", "h100_scaled_mm"])
@pytest.mark.parametrize(
    "shapes",
    [
        ((5, 70), (70, 4), (4,)),
        ((70,), (70,), ()),
        ((70,), (4, 70, 2), (4, 1)),
        ((4, 5, 70), (70,), (5,)),
        ((4, 1, 2, 70), (5, 70, 2), (5, 1, 2)),
    ],
    ids=str,
)
def test_matmul(shapes, accumulator):
    rng = np.random.default_rng(0)
    a, b = (fp.encode(rng.standard_normal(shape), "e4m3") for shape in shapes[:2])
    c = rng.standard_normal(shapes[2], np.float32)
    x, y = (da.from_array(m, [27 if n == 70 else k for n in m.shape]) for m, k in ((a, 2), (b, 3)))
    for operands in ((x, y), (a, y)):
        got = lazily(lambda: fp.matmul(*operands, "e4m3", c, accumulator))  # noqa: B023
        assert_computes_to(got, fp.matmul(a, b, "e4m3", c, accumulator))


def test_matmul_of_quantised_arrays():
    q, lazy = (fp.quantize(x, "nvfp4") for x in (X[1], da.from_array(X[1], (4, 27))))
    assert_computes_to(lazily(lambda: fp.matmul(lazy, q.T)), fp.matmul(q, q.T))
    assert str(fp.unrounded_matmul(lazy, lazy.T)) == str(fp.unrounded_matmul(q, q.T))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: fp.encode(x, "fp8"), "unknown format"),
        (lambda x: fp.encode(x, "e4m3", rounding="up"), "not 'up'"),
        (lambda x: fp.encode(x, "e4m3", rng=1), "need a stochastic rounding"),
        (lambda x: fp.encode(x, "e4m3", workers=0), "workers must be"),
        (lambda x: fp.encode(x, "e4m3", out=CODES), "dask.array.store"),
        (lambda x: fp.encode(x.astype(complex), "e4m3"), "real numbers"),
        (lambda x: fp.encode(x, "e4m3", rounding="stochastic", random=x), "must hold integers"),
        (lambda x: fp.encode(x[x > 0], "e4m3", **SEEDED), "compute_chunk_sizes"),
        (lambda x: fp.decode(x, "e4m3"), "must be integers"),
        (lambda x: fp.astype(x, "ue4m3"), "has no dtype"),
        (lambda x: fp.add(x.astype("u1"), [1, 2], "e4m3"), "broadcast"),
        (lambda x: fp.quantize(x, "mxfp5"), "named schemes"),
        (lambda x: fp.quantize(x, "e4m3", scale=-1), "positive and finite"),
        (lambda x: fp.quantize(x, "mxfp8", scale=[1, 2]), "blocks need"),
        (lambda x: fp.quantize(x.astype(complex), "e4m3"), "real numbers"),
        (lambda x: fp.quantize(x[x > 0], "e4m3"), "compute_chunk_sizes"),
        (lambda x: fp.quantize(da.ma.masked_invalid(x), "e4m3"), "mask"),
        (lambda x: fp.quantize(x, "e4m3").dequantize(int), "dequantize gives"),
        (lambda x: fp.matmul(x, x), "needs shapes"),
        (lambda x: fp.matmul(x[0], x[0].T, accumulator="h100_wgmma"), "takes e4m3"),
    ],
)
def test_errors_come_at_the_call(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        lazily(lambda: call(da.from_array(X, 40)))
