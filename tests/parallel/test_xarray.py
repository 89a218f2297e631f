import ml_dtypes
import numpy as np
import pytest
from support import assert_same, assert_same_quantized, spread_values

import fp8ref as fp

xr = pytest.importorskip("xarray")
pytest.importorskip("dask")

X = spread_values((3, 40))
CODES = fp.encode(np.random.default_rng(0).standard_normal(X.shape), "e4m3")
ROWS = ["p", "q", "r"]
SEEDED = {"rounding": "stochastic", "rng": 5}


@pytest.fixture(params=["numpy", "dask"])
def label(request):
    def labelled(data, dims=("row", "column"), rows=ROWS):
        coords = {"row": rows, "column": np.arange(40) * 10}
        coords = {dim: coords[dim] for dim in dims if dim in coords}
        array = xr.DataArray(data, coords, dims, "w", {"note": "kept"})
        chunks = {dim: 25 if dim == "column" else 2 for dim in dims}
        return array.chunk(chunks) if request.param == "dask" else array

    return labelled


def assert_like(got, model, data):
    assert (got.dims, got.name, got.attrs) == (model.dims, model.name, model.attrs)
    assert got.coords.identical(model.coords)
    assert (got.chunks is None, got.dtype) == (model.chunks is None, data.dtype)
    assert_same(got.values, data)


def test_the_codec_keeps_labels(label):
    x = label(X)
    for function in (fp.encode, fp.round, fp.astype):
        pairs = (function(array, "e4m3", flags=True, **SEEDED) for array in (x, X))
        for got, expected in zip(*pairs, strict=True):
            assert_like(got, x, expected)
    assert_like(fp.decode(label(CODES), "e4m3"), x, fp.decode(CODES, "e4m3"))


def test_operands_align_and_broadcast_by_name(label):
    a, b = label(CODES), label(CODES[::-1].T, ("column", "row"), ROWS[::-1])
    c = label(CODES[:2, 0], ("row",), ROWS[:2])
    expected = fp.fma(CODES[:2], CODES[:2], CODES[:2, :1], "e4m3", **SEEDED)
    assert_like(fp.fma(a, b, c, "e4m3", **SEEDED), a[:2], expected)
    expected = fp.encode(X, "e4m3", rounding="stochastic", random=CODES)
    assert_like(fp.encode(label(X), "e4m3", rounding="stochastic", random=b), a, expected)


def test_datasets(label):
    data = xr.Dataset({"w": label(X), "v": label(X[0], ("column",))}, attrs={"title": "kept"})
    typed = fp.astype(data, ml_dtypes.float8_e5m2)
    squares, flags = fp.multiply(typed, typed, flags=True)
    faked, quantised = fp.fake_quantize(data, "mxfp4"), fp.quantize(data, "mxfp4")
    assert squares.attrs == faked.attrs == data.attrs
    for name, x in (("w", X), ("v", X[0])):
        own = fp.astype(x, ml_dtypes.float8_e5m2)
        for got, expected in zip((squares, flags), fp.multiply(own, own, flags=True), strict=True):
            assert_like(got[name], data[name], expected)
        assert_like(faked[name], data[name], fp.fake_quantize(x, "mxfp4"))
        assert_like(quantised[name].dequantize(), data[name], fp.fake_quantize(x, "mxfp4"))


@pytest.mark.parametrize(
    ("scheme", "named", "plain", "scale_labels"),
    [
        ("e4m3", {}, {}, []),
        ("nvfp4", {}, {}, ["row"]),
        ("mxfp8", {"axis": "row"}, {"axis": 0}, ["column"]),
        ("int8", {"channel_axis": "row"}, {"channel_axis": 0}, ["row"]),
    ],
)
def test_scaling(scheme, named, plain, scale_labels, label):
    x, expected = label(X), fp.quantize(X, scheme, **plain)
    q = fp.quantize(x, scheme, **named)
    assert_like(q.codes, x, expected.codes)
    assert list(q.scales.coords) == scale_labels
    assert_same_quantized(q.compute(), expected)
    assert_like(fp.dequantize(q.T), x.T, expected.T.dequantize())
    if scheme != "nvfp4":
        assert_like(fp.quantize(x, scheme, scale=q.scales, **named).codes, x, expected.codes)


def test_a_scale_follows_its_labels(label):
    scale = label(np.array([4.0, 2.0, 1.0]), ("row",), ROWS[::-1])
    expected = fp.fake_quantize(X, "e4m3", scale=[[1], [2], [4]])
    assert_like(fp.fake_quantize(label(X), "e4m3", scale=scale), label(X), expected)


def test_matmul_by_name(label):
    a, b = label(CODES), label(CODES[:2], ("other", "column"))
    c = label(np.float32([3, 2, 1]), ("row",), ROWS[::-1])
    got = fp.matmul(a, b, "e4m3", c, "h100_wgmma")
    assert (got.dims, got.row.values.tolist()) == (("row", "other"), ROWS)
    assert_same(got.values, fp.matmul(CODES, CODES[:2].T, "e4m3", [[1], [2], [3]], "h100_wgmma"))
    shared = fp.matmul(a, a.T, "e4m3", 1)
    assert_same(shared.values, fp.matmul(CODES, CODES.T, "e4m3", 1).diagonal().copy())
    q, plain = fp.quantize(label(X), "mxfp4"), fp.quantize(X, "mxfp4")
    assert_same(fp.matmul(q, b, "e4m3").values, fp.matmul(plain, CODES[:2].T, "e4m3"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: fp.encode(x, "e4m3", out=CODES.copy()), "out cannot take labels"),
        (lambda x: fp.quantize(x, "mxfp4", axis="depth"), "'depth' not found"),
        (lambda x: fp.quantize(x, "e4m3", scale=abs(x[:2, 0])), "lacks some of x's labels"),
        (lambda x: fp.quantize(x[0], "e4m3", scale=abs(x)), "not all among"),
        (lambda x: fp.matmul(x, X.T), "both need labels"),
        (lambda x: fp.matmul(x, x[:, 0]), "last dimension"),
        (lambda x: fp.sqrt(xr.Dataset({"a": x, "b": x.astype("f8")})), "of one type"),
    ],
)
def test_bad_input_names_its_cause(call, message, label):
    with pytest.raises((TypeError, ValueError), match=message):
        call(label(X))
