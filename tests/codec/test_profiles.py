"""Each profile against the real thing: a recording, or the installed library."""

import numpy as np
import pytest
from support import DATA, all_codes, assert_same, float32_probes, run_edges

import fp8ref as fp
from fp8ref.formats import PROFILES

with np.load(DATA / "h100-casts.npz") as recording:
    H100 = dict(recording)
H100_CASTS = sorted({key.split("/")[0] for key in H100})
PTX_ROUNDINGS = {"rz": "toward_zero", "rm": "toward_negative", "rp": "toward_positive"}


def h100_cast(name):
    source, _, result, *suffixes = name.split("_")
    mode = {"rounding": PTX_ROUNDINGS.get("".join(suffixes))}
    if "satfinite" in suffixes and result in ("f16", "bf16"):
        mode["saturate"] = True
    return fp.get_format(source), lambda x: fp.convert(x, source, result, profile="cuda", **mode)


@pytest.mark.parametrize("name", H100_CASTS)
def test_cuda_equals_the_h100_at_the_ends_of_every_run(name, target):
    source, cast = h100_cast(name)
    starts, codes = H100[f"{name}/start"], H100[f"{name}/code"]
    if source.bits <= 16:
        patterns = np.arange(2**source.bits)
        expected = codes[np.searchsorted(starts, patterns, "right") - 1]
    else:
        patterns, expected = run_edges(starts, codes, 2**32)
    np.testing.assert_array_equal(cast(patterns.astype(source.code_dtype)), expected)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in H100_CASTS if name.startswith("f32")])
def test_cuda_equals_the_h100_on_every_float32(name):
    _, cast = h100_cast(name)
    starts, codes = H100[f"{name}/start"].astype(np.int64), H100[f"{name}/code"]
    patterns = np.arange(2**18, dtype=np.uint32)
    for first in range(0, 2**32, len(patterns)):
        got = cast(patterns)
        changes = np.flatnonzero(got[1:] != got[:-1]) + 1
        low, high = np.searchsorted(starts, [first + 1, first + len(patterns)])
        assert np.array_equal(first + changes, starts[low:high])
        assert got[0] == codes[low - 1]
        assert np.array_equal(got[changes], codes[low:high])
        patterns += len(patterns)


@pytest.mark.parametrize("name", ["e2m1", "e2m3", "e3m2", "e8m0"])
def test_cuda_equals_its_headers(name, target):
    rows = [line.split() for line in (DATA / "cuda-host-casts.txt").read_text().splitlines()]
    starts, codes = zip(*((int(s, 16), int(c, 16)) for f, s, c in rows if f == name), strict=True)
    patterns, expected = run_edges(starts, codes, 2**32)
    x = patterns.astype(np.uint32).view(np.float32).repeat(33)
    assert_same(fp.encode(x, name, profile="cuda"), expected.astype(np.uint8).repeat(33), x)


@pytest.mark.parametrize("name", PROFILES["torch"])
def test_torch(name, target):
    torch = pytest.importorskip("torch")
    fmt = fp.get_format(name)
    x = float32_probes(fmt)
    if name == "e8m0":  # torch wrongly sends all of (2**-127, 1.5 * 2**-127) upward
        magnitude = x.view(np.uint32) & 0x7FFFFFFF
        x = x[(magnitude <= 0x400000) | (magnitude >= 0x600000)]
    if name == "f16":  # torch keeps the payload
        x = np.where(np.isnan(x), np.copysign(np.float32("nan"), x), x)
    x = np.resize(x, len(x) // 64 * 64)  # its scalar tail gives another bfloat16 NaN
    theirs = torch.from_numpy(x).to(getattr(torch, fmt.dtype.name)).view(torch.uint8).numpy()
    assert_same(fp.encode(x, fmt, profile="torch"), theirs.view(fmt.code_dtype), x)


def onnx_cast(onnx, fmt, then_to_float=False):
    helper, float32 = onnx.helper, onnx.TensorProto.FLOAT
    kind = helper.np_dtype_to_tensor_dtype(fmt.dtype)
    nodes = [helper.make_node("Cast", ["x"], ["y"], to=kind)]
    nodes += [helper.make_node("Cast", ["y"], ["z"], to=float32)] * then_to_float
    output = ("z", float32) if then_to_float else ("y", kind)
    ends = ([helper.make_tensor_value_info(*end, [None])] for end in (("x", float32), output))
    graph = helper.make_graph(nodes, "cast", *ends)
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 24)])


@pytest.mark.filterwarnings("ignore:.*encountered in:RuntimeWarning")
@pytest.mark.parametrize("name", [name for name in PROFILES["onnx"] if name != "e8m0"])
def test_onnx_equals_its_reference_evaluator(name, target):
    onnx, reference = pytest.importorskip("onnx"), pytest.importorskip("onnx.reference")
    fmt = fp.get_format(name)
    x = float32_probes(fmt)
    if fmt.nan_code is None:  # the text and the evaluator disagree on NaN, so the profile raises
        x = x[x == x]
    x = np.where(np.isnan(x), np.copysign(np.float32("nan"), x), x)
    (theirs,) = reference.ReferenceEvaluator(onnx_cast(onnx, fmt)).run(None, {"x": x})
    assert_same(fp.encode(x, fmt, profile="onnx"), theirs, x)


def test_onnx_e8m0_equals_onnxruntime(target):
    """The reference evaluator does not saturate Inf, as the specification asks."""
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    fmt = fp.get_format("e8m0")
    x = float32_probes(fmt)
    session = runtime.InferenceSession(onnx_cast(onnx, fmt, True).SerializeToString())
    np.testing.assert_array_equal(fp.round(x, fmt, profile="onnx"), session.run(None, {"x": x})[0])


def test_keywords_override_a_profile():
    x = [1e6, -np.nan]
    assert fp.encode(x, "e5m2", profile="CUDA").tolist() == [0x7B, 0x7F]
    assert fp.encode(x, "e5m2", profile="cuda", saturate=False).tolist() == [0x7C, 0x7F]
    assert fp.encode(x, "e5m2", profile="torch").tolist() == [0x7C, 0xFF]
    assert fp.encode(x, "e5m2", profile="torch", nan=0x7D).tolist() == [0x7C, 0x7D]


def test_cuda_e8m0_raises_no_flag_for_a_sign_that_it_ignores(target):
    x = all_codes("bf16")
    _, flags = fp.convert(x, "bf16", "e8m0", profile="cuda", flags=True)
    assert_same(flags[2**15 :], flags[: 2**15])
    assert flags[0xBF80] == 0
