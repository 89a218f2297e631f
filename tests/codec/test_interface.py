"""Types, `out=`, errors and the raw ufuncs."""

import inspect
import os
import pickle
import subprocess
import sys
import threading
import tracemalloc
from collections import deque
from decimal import Decimal
from itertools import product

import ml_dtypes
import numpy as np
import pytest
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2
from support import assert_same

import fp8ref as fp
from fp8ref.codec import ufuncs
from fp8ref.formats import PROFILES, ROUNDINGS, ModeKeywords
from fp8ref.targets import targets, using_target

X = np.array([1, 2, 4, 8], np.float32)
CODES = np.array([0x38, 0x40, 0x48, 0x50], np.uint8)
STOCHASTIC = {"rounding": "stochastic"}


def test_result_types():
    assert [fp.encode(X, f).dtype for f in ("e2m1", "e4m4", "tf32")] == ["u1", "u2", "u4"]
    assert [fp.decode(0, f).dtype for f in ("e8m0", "f32", "e9m6", "e2m24")] == [
        "f4",
        "f4",
        "f8",
        "f8",
    ]
    assert isinstance(fp.encode(1.0, "e4m3"), np.uint8)
    for dtype in (np.float16, bfloat16, np.longdouble, float8_e4m3fn):
        values = fp.decode(CODES, "e4m3", dtype)
        assert (values.dtype, values.tolist()) == (dtype, [1, 2, 4, 8])
    assert fp.decode(CODES, "e4m3", "f16").dtype == np.float16
    assert fp.astype(CODES.view(float8_e4m3fn), np.float64).tolist() == [1, 2, 4, 8]


@pytest.mark.parametrize(
    ("dtype", "name", "mode", "expected"),
    [
        (np.float16, "e5m2", {}, np.float16),
        (np.float16, "tf32", {}, np.float16),
        (np.float16, "tf32", {"saturate": True}, np.float32),  # Inf becomes 3.4e38
        (np.float16, "bf16", {}, np.float32),  # 65504 becomes 65536
        (bfloat16, "e4m3", {}, bfloat16),
        (bfloat16, "f16", {"rounding": "toward_zero"}, np.float32),  # 1e9 becomes 65504
        (np.float32, "e8m0", {}, np.float32),
        (np.float32, "e9m6", {}, np.float64),
        (float8_e5m2, "e4m3", {}, float8_e5m2),
        (np.longdouble, "e4m3", {}, np.longdouble),
        (np.int64, "e4m3", {}, np.float64),
    ],
)
def test_round_widens_only_when_it_must(dtype, name, mode, expected):
    rounded = fp.round(X.astype(dtype), name, **mode)
    assert (rounded.dtype, rounded.tolist()) == (expected, [1, 2, 4, 8])


def test_python_numbers_are_exact():
    below_tie = 3 * 2**61 - 1
    assert fp.encode([1.0, below_tie], "e8m0").tolist() == [0x7F, 0xBD]
    assert fp.encode([[-1], [2**64 - 2**55 - 1]], "bf16").tolist() == [[0xBF80], [0x5F7F]]
    assert fp.encode(3 * 2**100 - 1, "e8m0") == 0xE4
    assert fp.encode([Decimal("-1e999999999"), Decimal("nan"), -0.0], "e5m2").tolist() == [
        0xFC,
        0x7E,
        0x80,
    ]
    assert fp.encode([], "e4m3").shape == fp.decode([], "e4m3").shape == (0,)
    assert fp.encode([True, False], "e4m3").tolist() == [0x38, 0]


def test_sequences_are_not_promoted():
    assert fp.round([float8_e4m3fn(1.125), np.int8(127)], "f32").tolist() == [1.125, 127]
    assert fp.encode(range(3 * 2**61 - 1, 3 * 2**62, 3 * 2**61), "e8m0").tolist() == [189, 190]
    assert fp.encode(deque([3 * 2**61 - 1, 1.0]), "e8m0").tolist() == [189, 127]
    rows = [np.array([1e-40], "f4"), np.array([np.inf], "f4")]
    assert fp.round(rows, "bf16").dtype == np.float32
    for mixed in (rows, [rows[0], [2**70]]):
        assert fp.encode(mixed, "bf16", flush_inputs=True)[0] == 0


def test_pandas_does_not_round_integers_first():
    pd = pytest.importorskip("pandas")
    above_tie = 2**60 + 2**52 + 1  # float64 drops the 1, and the tie would then go down
    frame = pd.DataFrame({"floats": [1.0], "integers": [above_tie]})
    assert fp.encode(frame, "bf16").tolist() == [[0x3F80, 0x5D81]]
    column = pd.Series([above_tie, None], dtype="Int64")
    assert fp.encode(column, "bf16").tolist() == [0x5D81, 0x7FC0]


def test_help_names_every_keyword_and_choice():
    words = [*ModeKeywords.__annotations__, *ROUNDINGS, *PROFILES]
    assert [word for word in words if word not in fp.encode.__doc__] == []
    for function in (fp.encode, fp.decode, fp.round, fp.convert, fp.astype, fp.ufunc):
        assert "numpy._typing" not in str(inspect.signature(function))


def test_integers_of_any_kind_serve_as_codes_and_random_bits():
    assert fp.convert([0xBFF << 52, 0x3FF << 52], "f64", "e4m3").tolist() == [0xB8, 0x38]
    assert fp.decode(np.array([2], ml_dtypes.uint4), "e2m1") == 1
    assert fp.decode(np.array([np.uint8(2)], object), "e2m1") == 1
    codes = fp.encode(1.0625, "e4m3", random=[2**63, 1], random_bits=64, **STOCHASTIC)
    assert codes.tolist() == [0x39, 0x38]


def test_round_takes_a_signalling_code_for_nan():
    assert np.isnan(fp.round(np.nan, "e5m2", nan=0x7D))


def test_what_lies_under_a_mask_is_kept():
    x = np.ma.array([1.3, 1000], mask=[0, 1], fill_value=-7)
    assert fp.round(x, "e4m3").filled().tolist() == [1.25, -7]
    assert fp.astype(x, "e4m3").filled().dtype == float8_e4m3fn
    assert fp.round(x, "e4m3", out=x).data.tolist() == [1.25, 1000]


def test_out():
    for dtype in (np.uint8, np.int16, ">u4"):
        out = np.zeros(8, dtype)[::2]
        assert fp.encode(X, "e4m3", out=out) is out
        assert out.tolist() == CODES.tolist()
    typed = np.zeros(4, float8_e4m3fn)
    for function in (fp.encode, fp.astype):
        assert_same(function(X, float8_e4m3fn, out=typed), CODES)
    for dtype in (np.float16, ">f8"):
        assert fp.decode(CODES, "e4m3", out=np.zeros(4, dtype)).tolist() == [1, 2, 4, 8]
        assert fp.round(X + 0.01, "e4m3", out=np.zeros(4, dtype)).tolist() == [1, 2, 4, 8]
    pair = np.zeros((2, 4), np.uint8), np.zeros((2, 4), np.uint8)
    fp.encode(X + 0.01, "e4m3", flags=True, out=pair)
    assert [array.tolist() for array in pair] == [[CODES.tolist()] * 2, [[1] * 4] * 2]


@pytest.mark.parametrize("workers", [1, 2])
def test_out_may_overlap_the_input(workers):
    x = np.random.default_rng(0).standard_normal(5_000_000, np.float32)
    expected = x.astype(float8_e4m3fn).astype(np.float32)
    shifted = x.copy()
    assert_same(fp.round(shifted[:-1], "e4m3", out=shifted[1:], workers=workers), expected[:-1])
    assert_same(fp.round(x, "e4m3", out=x, workers=workers), expected)


def test_an_error_in_place_leaves_the_input_whole():
    x = np.append(np.full(100_000, 0.3), np.nan)
    with pytest.raises(ValueError, match="NaN"):
        fp.round(x, "e2m1", out=x)
    assert (x[:-1] == 0.3).all()


def test_masks_reach_flags_and_out():
    x = np.ma.array(X, mask=[0, 1, 0, 0])
    for result in fp.encode(x, "e4m3", flags=True, rng=1, **STOCHASTIC):
        assert result.mask.tolist() == [False, True, False, False]
    assert fp.round(x, "e4m3", out=np.ma.zeros(4)).tolist() == [1, None, 4, 8]
    assert fp.astype(x, float8_e4m3fn).mask.tolist() == [False, True, False, False]
    assert fp.encode(np.ma.masked, "e4m3").mask


@pytest.mark.parametrize("mode", [{}, {"rng": 1, **STOCHASTIC}])
def test_memory_is_the_result_and_little_more(mode):
    x = np.ones((4096, 4096), ">f4")[::2].T
    tracemalloc.start()
    codes = fp.encode(x, "e4m3", workers=2, **mode)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert codes.nbytes <= peak < codes.nbytes + 4 * 2**20


WIDE = np.append(np.zeros(99, np.uint8), np.uint8(0x12))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: fp.encode(X, "fp8"), ValueError, "unknown format 'fp8': choose from e4m3, e5m2"),
        (lambda: fp.encode(X, ["e4m3"]), TypeError, "a format is a name"),
        (lambda: fp.encode(X, "float8_e4m3nf"), ValueError, "did you mean 'float8_e4m3fn'"),
        (lambda: fp.encode(X, "mxfp4"), ValueError, "schemes, for quantize"),
        (lambda: fp.encode(X, "fp4"), ValueError, "unknown format 'fp4': choose"),
        (lambda: fp.encode(X, "e4m3", saturat=True), TypeError, "did you mean 'saturate'"),
        (lambda: fp.encode(X, "e4m3", seed=1), TypeError, "did you mean 'rng'"),
        (lambda: fp.encode(CODES.view("V1"), "e4m3"), TypeError, "raw bytes: view them"),
        (lambda: fp.decode(b"8@", "e4m3"), TypeError, r"np.frombuffer\(data, np.uint8\)"),
        (lambda: fp.astype(X, "tf32", out=X.copy()), ValueError, "tf32 has no dtype"),
        (lambda: fp.encode(X, "f64"), ValueError, "source only"),
        (lambda: fp.encode(X, "e4m3", rounding="up"), ValueError, "'toward_positive'.*not 'up'"),
        (lambda: fp.encode(X, "e4m3", saturate="yes"), ValueError, "False, True, 'propagate'"),
        (lambda: fp.encode(X, "e4m3", flush=True), ValueError, "'before', 'after'"),
        (lambda: fp.encode(X, "e8m0", flush="after"), ValueError, "e8m0 has none"),
        (lambda: fp.encode(X, "e4m3", round="up"), TypeError, "'round' .did you mean 'rounding'"),
        (lambda: fp.encode(X, "e2m1", nan=16), ValueError, "0 to 0xf"),
        (lambda: fp.encode(X, "e2m1", nan=0.0), TypeError, "nan must be an integer"),
        (lambda: fp.encode(X, "e4m3", profile="tpu"), ValueError, "'cuda', 'torch'"),
        (lambda: fp.encode(X, "e3m4", profile="cuda"), ValueError, "it covers e4m3"),
        (lambda: fp.encode(X, "e4m3", workers=0), ValueError, "workers must be at least 1"),
        (lambda: fp.encode(X + 1j, "e4m3"), TypeError, "real numbers.*complex"),
        (lambda: fp.encode(["1.0"], "e4m3"), TypeError, "real numbers"),
        (lambda: fp.encode([1, None], "e4m3"), TypeError, "real numbers, not NoneType"),
        (lambda: fp.encode(np.timedelta64(1, "s"), "e4m3"), TypeError, "real numbers"),
        (lambda: fp.decode(WIDE, "e2m1"), ValueError, "from 0 to 15"),
        (lambda: fp.decode(WIDE[::-1].copy(), "e2m1"), ValueError, "from 0 to 15"),
        (lambda: fp.decode(np.full(64, 512, "u2"), "e4m4"), ValueError, "from 0 to 511"),
        (lambda: fp.convert(WIDE[::-1].copy(), "e2m1", "e4m3"), ValueError, "from 0 to 15"),
        (lambda: fp.decode([256], "e4m3"), ValueError, "from 0 to 255"),
        (lambda: fp.decode(np.int8(-1), "e4m3"), ValueError, "from 0 to 255"),
        (lambda: fp.decode([2**70], "e4m3"), ValueError, "from 0 to 255"),
        (lambda: fp.convert([-1], "f64", "e4m3"), ValueError, "does not fit f64"),
        (lambda: fp.decode([1.0], "e4m3"), TypeError, "must be integers"),
        (lambda: fp.decode(X.astype(float8_e5m2), "e4m3"), TypeError, "not float8_e5m2"),
        (lambda: fp.decode(CODES, "e8m0", np.float16), TypeError, "cannot hold.*use float32"),
        (lambda: fp.decode(CODES, "e4m3", np.int32), TypeError, "float type"),
        (lambda: fp.astype(X, "ue4m3"), ValueError, "has no dtype"),
        (lambda: fp.astype(X, "e4m3", out=CODES.copy()), TypeError, "float8_e4m3fn"),
        (lambda: fp.encode(X, "f16", out=CODES.copy()), TypeError, "cannot hold codes"),
        (lambda: fp.encode(X, "e4m3", out=X.copy()), TypeError, "cannot hold codes"),
        (lambda: fp.encode(X, "e4m3", out=X.astype(float8_e5m2)), TypeError, "cannot hold codes"),
        (lambda: fp.round(X, "bf16", out=X.astype("f2")), TypeError, "cannot hold values"),
        (lambda: fp.encode(X, "e4m3", out=CODES[:3].copy()), ValueError, "shape"),
        (lambda: fp.encode(X, "e4m3", out=[0] * 4), TypeError, "out must be an array"),
        (lambda: fp.round(np.ma.array(X), "e4m3", out=X.copy()), TypeError, "masked"),
        (lambda: fp.encode(X, "e4m3", rng=1), ValueError, "need a stochastic rounding"),
        (lambda: fp.encode(X, "e4m3", random_bits=4), ValueError, "needs a stochastic rounding"),
        (lambda: fp.encode(X, "e4m3", rng=1, random=CODES, **STOCHASTIC), ValueError, "not both"),
        (lambda: fp.encode(X, "e4m3", rng=-1, **STOCHASTIC), ValueError, "0 to 2"),
        (lambda: fp.encode(X, "e4m3", rng=0.5, **STOCHASTIC), TypeError, "rng must be"),
        (lambda: fp.encode(X, "e4m3", random=X, **STOCHASTIC), TypeError, "must hold integers"),
        (lambda: fp.encode(X, "e4m3", random=[1] * 4, **STOCHASTIC), TypeError, "random_bits"),
        (lambda: fp.encode(1, "e4m3", random=-1, random_bits=64, **STOCHASTIC), ValueError, "0 to"),
        (lambda: fp.encode([np.ma.array(X)], "e4m3"), TypeError, "np.ma.stack"),
        (lambda: fp.encode(WIDE.view(ml_dtypes.float4_e2m1fn), "e4m3"), ValueError, "0 to 15"),
        (lambda: fp.encode(X, "e4m3", flags=True, out=(WIDE[:4],) * 2), ValueError, "separate"),
        (lambda: fp.ufunc("decode", "f64")(-1), TypeError, "unsigned"),
        (lambda: fp.ufunc("encode", "e4m3", rng=0), TypeError, "last operand"),
        (lambda: fp.random_bits(0, 2, start=2**63), ValueError, "indices"),
        (lambda: fp.ufunc("sin", "e4m3"), ValueError, "'encode', 'decode'"),
        (lambda: fp.ufunc("convert", "e4m3"), TypeError, "a source and a target"),
    ],
)
def test_bad_input_names_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8", "i8"])
def test_random_integers_that_are_too_wide_raise(dtype, target):
    for bad in (16, -1) if dtype == "i8" else (16,):
        random = np.zeros(100, dtype)
        random[5] = bad
        with pytest.raises(ValueError, match=r"0 to 2\*\*4 - 1"):
            fp.encode(np.ones(100, "f4"), "e4m3", random=random, random_bits=4, **STOCHASTIC)


def test_ufuncs_are_real():
    encode = fp.ufunc("encode", "e4m3")
    assert type(encode) is np.ufunc
    assert encode is fp.ufunc("encode", float8_e4m3fn, saturate=False)
    assert encode(X, out=np.ones(4, np.uint8), where=X > 2).tolist() == [1, 1, 0x48, 0x50]
    assert fp.ufunc("encode", "e8m0")(3 * 2**100 - 1) == 0xE4
    stochastic = fp.ufunc("round", "e4m3", flags=True, random_bits=1, **STOCHASTIC)
    assert (stochastic.nin, stochastic.nout) == (2, 2)
    assert stochastic(1.0625, [[0], [1]])[0].tolist() == [[1], [1.125]]
    assert fp.ufunc("convert", "e4m3", "e5m2")(CODES).tolist() == [0x3C, 0x40, 0x44, 0x48]


def test_ufuncs_unpickle_in_a_fresh_process():
    originals = [
        fp.ufunc("encode", "e4m3,max_value=7.5", saturate=True, flags=True),
        fp.ufunc("round", "e5m2", profile="torch"),
        fp.ufunc("decode", "e4m3", dtype=bfloat16),
        fp.ufunc("convert", "Binary8p3se", "e8m0", rounding="nearest_even"),
    ]
    assert pickle.loads(pickle.dumps(originals)) == originals
    script = "import pickle, sys; print([u([9, 60]) for u in pickle.load(sys.stdin.buffer)])"
    printed = subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(originals))
    assert printed.decode().strip() == str([ufunc([9, 60]) for ufunc in originals])


def test_the_gil_is_released():
    """With switching all but off, the other thread runs only if the loop lets go."""
    x, encode = np.ones(2**22, np.longdouble), fp.ufunc("encode", "e4m3")
    encode(x[:1])
    finished, interval = [], sys.getswitchinterval()
    worker = threading.Thread(target=lambda: finished.append(encode(x)))
    sys.setswitchinterval(100)
    try:
        worker.start()
        assert not finished
    finally:
        sys.setswitchinterval(interval)
        worker.join()


@pytest.mark.parametrize("name", [name for name in targets() if name != "scalar"])
def test_every_small_format_has_vector_kernels(name):
    formats = ["e4m3", "e8m0", "e2m1", "e1m6", "f16", "bf16", "e1m14", "e11m4", "Binary16p16uf"]
    floats = [np.dtype(t) for t in (np.float32, np.float64, np.float16, bfloat16)]

    def vectorised(ufunc, *inputs):
        return ufuncs._planner_named(ufunc.__name__).plan(inputs).vectorised

    with using_target(name):
        for fmt, rounding, flags in product(map(fp.get_format, formats), ROUNDINGS, (False, True)):
            mode = {"rounding": rounding, "flags": flags}
            random = [np.dtype("u4")] * ("stochastic" in rounding)
            for operation, dtype in product(("encode", "round"), floats):
                assert vectorised(fp.ufunc(operation, fmt, **mode), dtype, *random), (fmt, dtype)
            assert vectorised(fp.ufunc("convert", fmt, "e5m2", **mode), fmt.code_dtype, *random)
            assert vectorised(fp.ufunc("decode", fmt), fmt.code_dtype)


def test_the_environment_forces_a_target():
    def run(target):
        command = [sys.executable, "-m", "fp8ref", "--version"]
        return subprocess.run(
            command, env=os.environ | {"FP8REF_TARGET": target}, capture_output=True, text=True
        )

    assert "target scalar" in run("Scalar").stdout
    refused = run("mmx")
    assert (refused.returncode, "Traceback" in refused.stderr) == (2, False)
    assert f"this CPU has {', '.join(targets())}" in refused.stderr
