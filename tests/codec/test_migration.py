"""The rows of docs/migration.md, against the libraries themselves."""

import ml_dtypes
import numpy as np
import pytest
from ml_dtypes import float8_e4m3fn
from support import all_codes, assert_same, float32_probes, run_command, spread_values

import fp8ref as fp

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the others' overflows and NaNs
X = float32_probes(fp.get_format("e4m3"), 1000)


def test_ml_dtypes_casts():
    theirs = X.astype(float8_e4m3fn)
    assert fp.astype(X, float8_e4m3fn).dtype == theirs.dtype
    assert_same(fp.astype(X, float8_e4m3fn), theirs)
    assert_same(fp.encode(X, "e4m3"), theirs.view(np.uint8))
    assert_same(fp.decode(theirs.view(np.uint8), "e4m3"), theirs.astype(np.float32))
    for x in (X, X.astype(np.float64)):
        assert_same(fp.round(x, "e4m3"), x.astype(float8_e4m3fn).astype(x.dtype))


def test_ml_dtypes_sums_differ_only_in_the_sign_of_nan():
    a, b = np.meshgrid(*[all_codes("e4m3").view(float8_e4m3fn)] * 2)
    ours, theirs = fp.add(a, b), a + b
    assert_same(np.isnan(ours), np.isnan(theirs))
    assert_same(ours[~np.isnan(theirs)], theirs[~np.isnan(theirs)])


def test_ml_dtypes_finfo():
    info, fmt = ml_dtypes.finfo(float8_e4m3fn), fp.get_format("e4m3")
    theirs = info.max, info.eps, info.tiny, info.nexp, info.nmant
    assert (fmt.max, fmt.eps, fmt.smallest_normal, fmt.exponent_bits, fmt.mantissa_bits) == theirs


def test_gfloat():
    gfloat = pytest.importorskip("gfloat")
    fi, modes = pytest.importorskip("gfloat.formats").format_info_ocp_e4m3, gfloat.RoundMode
    x, r = X.astype(np.float64), np.random.default_rng(0).integers(0, 8, X.size)
    np.testing.assert_array_equal(
        fp.round(x, "e4m3", rounding="toward_zero", saturate=True),
        gfloat.round_ndarray(fi, x, modes.TowardZero, sat=True),
    )
    codes = gfloat.encode_ndarray(fi, gfloat.round_ndarray(fi, x))
    np.testing.assert_array_equal(fp.encode(x, "e4m3", nan=fi.code_of_nan), codes)
    np.testing.assert_array_equal(fp.decode(codes, "e4m3"), gfloat.decode_ndarray(fi, codes))
    for theirs, ours in (
        (modes.Stochastic, "stochastic"),
        (modes.StochasticFast, "stochastic_b"),
        (modes.StochasticFastest, "stochastic_a"),
    ):
        np.testing.assert_array_equal(
            fp.round(x, "e4m3", rounding=ours, random=r, random_bits=3),
            gfloat.round_ndarray(fi, x, theirs, srbits=r, srnumbits=3),
        )


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_torchao(dtype):
    torch = pytest.importorskip("torch")
    mx = pytest.importorskip("torchao.prototype.mx_formats.mx_tensor")
    nv = pytest.importorskip("torchao.prototype.mx_formats.nvfp4_tensor")
    t = torch.from_numpy(spread_values((64, 256))).to(getattr(torch, dtype))
    x = fp.from_torch(t)
    rceil = (mx.ScaleCalculationMode.RCEIL,), {"scale_rule": "rceil"}
    for theirs, ours in (((), {}), rceil):
        scales, data = mx.to_mx(t, torch.float8_e4m3fn, 32, *theirs)
        q = fp.quantize(x, "mxfp8", **ours)
        assert_same(q.scales, fp.from_torch(scales))
        assert_same(q.codes, fp.from_torch(data))
    scales, data = nv.nvfp4_quantize(t, 16, t.abs().max().float() / 2688)
    q = fp.quantize(x, "nvfp4", scale_rule="torchao")
    assert_same(q.scales, fp.from_torch(scales))
    assert_same(fp.pack(q.codes, "e2m1", order="torch"), data.numpy())


@pytest.mark.slow
def test_what_numpy_cannot_take_from_torch_says_what_to_do():
    torch = pytest.importorskip("torch")
    for tensor in (torch.ones(2, dtype=torch.bfloat16), torch.ones(2, requires_grad=True)):
        with pytest.raises(TypeError, match="from_torch"):
            fp.encode(tensor, "e4m3")
        assert fp.encode(fp.from_torch(tensor), "e4m3").tolist() == [0x38, 0x38]
    with pytest.raises(TypeError, match=r"did you mean 'float8_e4m3fn'\?"):
        fp.encode(X, torch.float8_e4m3fn)


def test_testfloat():
    line = "3E01 3E01 4081 01\n"  # 1537/1024 squared is 1153.5005/512, which rounds up to 4082
    assert run_command("check -rminMag f16_mul", line).exit_code == 0
    assert run_command("check f16_mul", line).exit_code == 1
