"""Block results against exact rationals and torchao, and the pitfalls of scaling."""

from fractions import Fraction
from itertools import product

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import (
    assert_same,
    check_text,
    cpu_state,
    golden,
    needs_cpu_state,
    needs_rtl_dumps,
    rtl_text,
)

import fp8ref as fp
from fp8ref import oracle
from fp8ref.formats import F32, ROUNDINGS, Mode
from fp8ref.scaling.schemes import POWER_RULES, SCHEMES
from fp8ref.targets import targets, using_target

f32 = np.float32
TWO = Fraction(2)


def rounded(x, fmt, mode=Mode(saturate=True)):  # noqa: B008 (frozen)
    return oracle.decode(oracle.encode(oracle.Value(x < 0, abs(x)), fmt, mode).code, fmt).number


def exact_scale(amax, fmt, rule):
    top = Fraction(fmt.max)
    if amax == 0:
        return Fraction(1) if rule == "amax" else TWO**-127
    if rule == "amax" and (quotient := rounded(amax / top, F32)) >= TWO**-126:
        return quotient
    exponent = oracle.floor_log2(amax) - oracle.floor_log2(top)
    significand = amax / TWO ** oracle.floor_log2(amax)
    exponent += {
        "floor": False,
        "ceil": significand > 1,
        "even": significand >= 2 - TWO ** -(fmt.mantissa_bits + 1),
    }.get(rule, amax > top * TWO**exponent)
    return TWO ** min(max(exponent, -149 if rule == "amax" else -127), 127)


def exact_element(x, scale, scheme, mode, random):
    quotient, fmt = abs(Fraction(float(x))) / scale, scheme.element_format
    if scheme.scale_rule == "amax":
        quotient = rounded(quotient, F32) or quotient
    code = oracle.encode(oracle.Value(bool(np.signbit(x)), quotient), fmt, mode, random).code
    return (fmt.sign_bit - code) % 2**fmt.bits if scheme.integer and code & fmt.sign_bit else code


@settings(max_examples=200)
@given(
    st.sampled_from(["e4m3", "e5m2", "e2m1", "e2m3", "e3m2", "int8", "int4", "mxint8", "e5m6"]),
    st.sampled_from(["amax", *POWER_RULES]),
    st.sampled_from(ROUNDINGS),
    st.lists(st.tuples(st.integers(1, 5), st.sampled_from([1, 2, 3, None])), max_size=2),
    st.tuples(st.integers(1, 70), st.sampled_from([1, 5, 16, 32, None])),
    st.sampled_from([np.float32, np.float16, ml_dtypes.bfloat16]),
    st.integers(0, 2**32).map(np.random.default_rng),
)
def test_against_exact_rationals(element, rule, rounding, leading, last, dtype, rng):
    shape, block = zip(*rng.permutation(np.array([*leading, last], object)).tolist(), strict=True)
    scheme = fp.Scheme(element, block, "f32" if rule == "amax" else "e8m0", rule)
    source, fmt = fp.get_format(dtype), scheme.element_format
    # Few significant bits, for ties, and sizes that reach both ends of the type.
    centre = rng.choice([0, source.top_code, rng.integers(source.top_code)])
    codes = centre + (rng.integers(-200, 200, shape) << source.mantissa_bits - 5)
    codes = codes.clip(0, source.top_code) | rng.integers(0, 2, shape) * source.sign_bit
    x = np.asarray(codes.astype(source.code_dtype).view(dtype), order=rng.choice(["C", "F"]))
    random = rng.integers(0, 8, shape)
    keywords = {"random": random, "random_bits": 3} if "stochastic" in rounding else {}
    mode = Mode(rounding, True, random_bits=keywords.get("random_bits"))

    lengths = [length or size for size, length in zip(shape, block, strict=True)]
    scales = np.zeros([-(-size // length) for size, length in zip(shape, lengths, strict=True)])
    expected = np.zeros(shape, fmt.code_dtype)
    for place in np.ndindex(scales.shape):
        part = tuple(slice(i * n, (i + 1) * n) for i, n in zip(place, lengths, strict=True))
        scales[place] = scale = exact_scale(Fraction(float(abs(x[part]).max())), fmt, rule)
        for i in np.ndindex(x[part].shape):
            expected[part][i] = exact_element(x[part][i], scale, scheme, mode, int(random[part][i]))

    for name in targets():
        with using_target(name):
            q = fp.quantize(x, scheme, rounding=rounding, **keywords)
            fused, restored = (
                fp.fake_quantize(x, scheme, rounding=rounding, **keywords),
                q.dequantize(dtype),
            )
        assert_same(q.scales.astype(np.float64), scales)
        assert_same(q.codes, expected)
        in_float32 = q.dequantize(np.float64).clip(-F32.max, F32.max).astype(f32)
        assert_same(restored, in_float32.clip(-source.max, source.max).astype(dtype))
        assert_same(fused, restored)


def test_integers_are_twos_complement():
    q = fp.quantize([127, -127, 2.5, -0.2, -3.5], "int8")
    assert q.codes.view(np.int8).tolist() == q.dequantize().tolist() == [127, -127, 2, 0, -4]
    assert fp.quantize([1.5, -1], "mxint8").codes.tolist() == [0x60, 0xC0]


@pytest.mark.parametrize("rule", ["transformer_engine", "torchao", "modelopt"])
def test_nvfp4_orders_operation_by_operation(rule, target):
    x = np.random.default_rng(0).standard_normal((400, 16)).astype(ml_dtypes.bfloat16).astype(f32)
    x[1], x[2] = 0, x[2] * f32(1e-5)
    a, whole, one = abs(x).max(1, keepdims=True), abs(x).max(), f32(1)

    def cast(values, dtype, limit):
        return np.clip(values, -limit, limit).astype(dtype).astype(f32)

    e4m3, g = ml_dtypes.float8_e4m3fn, whole / f32(2688)
    with np.errstate(divide="ignore", over="ignore"):
        if rule == "transformer_engine":
            g = one / (inverse := f32(2688) / whole)
            s = cast(a * (inverse * (one / f32(6))), e4m3, 448)
            scaled = x * np.minimum(one / (s * g), np.finfo(f32).max)
        elif rule == "torchao":
            s = cast(np.maximum(a / f32(6) / g, 2**-6), e4m3, 448)
            scaled = x * (one / g / s)
        else:
            s = cast(np.where(a == 0, one, np.maximum(a / (f32(6) * g), 2**-9)), e4m3, 448)
            scaled = x / (s * g)
    q = fp.quantize(x, "nvfp4", **({} if rule == "transformer_engine" else {"scale_rule": rule}))
    assert_same(q.scales.astype(f32), s)
    assert q.tensor_scale == g
    assert_same(q.dequantize(), cast(scaled, ml_dtypes.float4_e2m1fn, 6) * (s * g))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_torchao_agrees_on_real_weights():
    torch, hub = pytest.importorskip("torch"), pytest.importorskip("huggingface_hub")
    mx = pytest.importorskip("torchao.prototype.mx_formats.mx_tensor")
    nvfp4 = pytest.importorskip("torchao.prototype.mx_formats.nvfp4_tensor")
    tensors = fp.load(
        hub.hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors")
    )
    elements = {
        "mxfp8": torch.float8_e4m3fn,
        "mxfp8_e5m2": torch.float8_e5m2,
        "mxfp4": torch.float4_e2m1fn_x2,
    }
    elements |= {"mxfp6_e2m3": "fp6_e2m3", "mxfp6_e3m2": "fp6_e3m2"}

    def assert_agree(q, theirs):
        scales, codes = (part.view(torch.uint8).numpy() for part in theirs)
        assert_same(q.scales, scales.reshape(q.scales.shape))
        assert_same(
            q.codes if codes.size == q.codes.size else fp.pack(q.codes, "e2m1", "torch"), codes
        )

    matrices = [
        w for name, w in tensors.items() if name.startswith("encoder.layer.0") and w.ndim == 2
    ]
    assert len(matrices) == 6
    for weight, dtype in product(matrices, (f32, ml_dtypes.bfloat16)):
        tensor = fp.to_torch(x := weight.astype(dtype))
        for name, rule in product(elements, POWER_RULES):
            theirs = mx.to_mx(tensor, elements[name], 32, mx.ScaleCalculationMode[rule.upper()])
            assert_agree(fp.quantize(x, name, scale_rule=rule), theirs)
        whole = nvfp4.per_tensor_amax_to_scale(tensor.abs().max())
        assert_agree(
            fp.quantize(x, "nvfp4", scale_rule="torchao"), nvfp4.nvfp4_quantize(tensor, 16, whole)
        )


def codes_of(x, scheme, **keywords):
    q = fp.quantize(np.array(x, f32), scheme, **keywords)
    return q.scales.view(f"u{q.scales.itemsize}").ravel().tolist(), q.codes.ravel().tolist()


def test_pitfalls(target):
    assert fp.quantize(np.array([2**-10], np.float16), "e4m3").codes == [0x7E]
    assert fp.fake_quantize(f32([2**-125, 0]), "e4m3").tolist() == [2**-125, 0]
    assert codes_of([37.5], "e2m1", scale=15)[1] == [0x4]  # a true division,
    assert codes_of([0.2125], "e4m3", scale=0.1)[1] == [0x40]  # rounded to float32
    assert codes_of([np.nextafter(f32(1024), f32(0))], "mxfp8")[0] == [0x80]
    assert codes_of([458752.03125], "mxfp8", scale_rule="rceil")[0] == [0x8A]
    assert codes_of([500], "mxfp8") == ([0x7F], [0x7E])
    assert codes_of([500], "mxfp8", scale_rule="rceil") == ([0x80], [0x78])
    assert codes_of([2**-120, 2**-127], "mxfp8") == ([0x00], [0x70, 0x38])
    assert codes_of([3000], "nvfp4", tensor_scale=1) == ([0x7E], [0x7])
    assert codes_of([6 * 2**-9, 2**-9], "nvfp4", tensor_scale=1) == ([0x01], [0x7, 0x2])
    assert codes_of([[1] * 32 + [8]] * 2, "mxfp8") == ([0x77, 0x7A] * 2, [0x78] * 66)
    assert fp.quantize([1.0625 + 2**-40, 256], "mxfp8").codes[0] == 0x39


@pytest.mark.parametrize("name", [*SCHEMES, "e4m3", "int4"])
def test_finite_input_gives_finite_output(name, target):
    for rule in (None, "ceil") if name.startswith("mx") else (None,):
        for value, dtype in ((0, f32), (1e-45, f32), (F32.max, f32), (65504, np.float16)):
            restored = fp.fake_quantize(np.full((2, 40), -value, dtype), name, scale_rule=rule)
            assert np.isfinite(restored).all() and (restored <= 0).all()
            assert value < 1 or (restored < -value / 2).all()
    assert fp.fake_quantize(np.zeros((0, 3)), name).shape == (0, 3)


@pytest.mark.parametrize("name", ["mxfp8", "mxfp8_e5m2", "mxfp4", "mxint8", "nvfp4"])
def test_a_non_finite_value_never_becomes_a_number(name, target):
    for special, lane in product((np.nan, -np.inf), range(32)):
        x = np.ones(64, f32)
        x[lane] = special
        restored = fp.fake_quantize(x, name)
        assert not np.isfinite(restored[lane])
        assert np.allclose(restored[32:], 1)
        assert np.isfinite(restored[lane ^ 1]) == name.startswith("mxfp8")


def test_shapes_of_scales():
    x = np.arange(1, 25, dtype=f32).reshape(2, 3, 4)
    assert fp.quantize(x, "e4m3").scales.shape == fp.quantize(3.0, "e4m3").codes.shape == ()
    assert_same(fp.quantize(x, "e4m3", channel_axis=1).scales, x.max((0, 2), keepdims=True) / 448)
    assert fp.quantize(x, "mxfp4", axis=0).scales.shape == (1, 3, 4)
    assert_same(fp.fake_quantize(x[0, :2], "int8", scale=[[1], [0.5]]), x[0, :2])


def test_seeded_rounding_ignores_layout():
    x, mode = (
        np.random.default_rng(0).standard_normal((64, 96), f32),
        {"rounding": "stochastic", "rng": 1},
    )
    assert_same(
        fp.quantize(np.asfortranarray(x), "nvfp4", **mode).codes,
        fp.quantize(x, "nvfp4", **mode).codes,
    )


@needs_cpu_state
def test_the_cpus_floating_point_state_does_not_matter():
    x = np.random.default_rng(0).standard_normal((4, 64), f32) * f32(
        [[1], [1e-38], [1e-42], [1e30]]
    )
    expected = [fp.fake_quantize(x, name).tobytes() for name in SCHEMES]
    with cpu_state(1, 2, exact=False):
        assert [fp.fake_quantize(x, name).tobytes() for name in SCHEMES] == expected


@pytest.mark.parametrize("name", ["mxfp8", "mxfp4", "mxint8", "nvfp4", "e4m3"])
def test_matmul_is_the_exact_block_dot_product(name):
    rng = np.random.default_rng(0)
    a, b = (
        fp.quantize(
            rng.standard_normal((3, 96)) * np.exp2(rng.integers(-40, 40, 3)).repeat(32), name
        )
        for _ in range(2)
    )
    x, y = (np.vectorize(Fraction)(q.dequantize(np.float64)) for q in (a, b))
    assert fp.matmul(a, b.T).tolist() == [[rounded(total, F32) for total in row] for row in x @ y.T]


def test_packing_equals_onnx_and_gguf():
    onnx, gguf = pytest.importorskip("onnx"), pytest.importorskip("gguf")
    for name, count in product(("e2m1", "e2m3", "e3m2"), range(1, 10)):
        fmt = fp.get_format(name)
        codes = np.random.default_rng(count).integers(0, 2**fmt.bits, count, np.uint8)
        theirs = onnx.numpy_helper.from_array(codes.view(fmt.dtype)).raw_data
        assert fp.pack(codes, name).tobytes() == theirs
        assert_same(fp.unpack(theirs, name, count), codes)
    x, kind = (
        np.random.default_rng(0).standard_normal((3, 64), f32),
        gguf.GGMLQuantizationType.MXFP4,
    )
    q, theirs = fp.quantize(x, "mxfp4"), gguf.quantize(x, kind)
    assert np.array_equal(gguf.dequantize(fp.pack_gguf(q), kind), q.dequantize())
    assert np.array_equal(
        fp.unpack_gguf(theirs, x.shape).dequantize(), gguf.dequantize(theirs, kind)
    )


def test_torch_shares_memory():
    pytest.importorskip("torch")
    array = np.array([[1, 2], [4, 8]], ml_dtypes.float8_e4m3fn).T
    tensor = fp.to_torch(array)
    assert tensor.float().tolist() == [[1, 4], [2, 8]]
    assert np.shares_memory(back := fp.from_torch(tensor), array) and back.dtype == array.dtype


@pytest.mark.parametrize(
    ("name", "options", "words"),
    [
        ("bf16_to_mxfp4", {"scale_rule": "rceil"}, "the rceil rule"),
        ("f32_to_mxint8", {"rounding": "nearest_away"}, "ties away"),
        ("f16_to_nvfp4", {"scale_rule": "modelopt"}, "the modelopt rule"),
        ("mxfp8_mxfp4_dot64", {"rounding": "toward_zero"}, "toward_zero"),
    ],
)
def test_block_vectors_are_checked_and_diagnosed(name, options, words):
    text = golden(name, **options)
    assert check_text(name, text, **options).passed
    assert words in check_text(name, text).diagnosis[0]


@needs_rtl_dumps
@pytest.mark.parametrize(("element", "bias"), [("e4m3", 7), ("e5m2", 15)])
@pytest.mark.parametrize("overflow", ["sat", "ovf"])
def test_a_third_party_quantisers_scale_is_off(element, bias, overflow):
    report = check_text(
        f"bf16_to_mx_{element}", rtl_text(f"mx_for_fpga/bf16_to_mx_{element}_{overflow}")
    )
    assert f"off by the element bias, {bias}" in report.diagnosis[0]
    assert report.passes_with


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fp.quantize([1.0], "mxfp5"), "named schemes are mxfp8"),
        (lambda: fp.quantize([1.0], "mxfp4", scale_rule="amax"), "'floor', 'ceil'"),
        (lambda: fp.quantize([1.0], "e8m0"), "need a sign"),
        (lambda: fp.quantize([1.0], "e4m3", block=(2, 2)), "more axes"),
        (lambda: fp.quantize([1.0], "e4m3", scale=0), "positive and finite"),
        (lambda: fp.quantize([1.0], "mxfp4", scale=3), "cannot hold"),
        (lambda: fp.quantize([np.inf], "e2m1", scale=1), "no NaN or Inf"),
        (lambda: fp.quantize(np.ma.array([1.0]), "e4m3"), "mask"),
        (lambda: fp.quantize([1j], "e4m3"), "real numbers"),
        (lambda: fp.pack([0x12], "e2m1"), "0 to 15"),
        (lambda: fp.pack([1, 2, 3], "e2m1", "torch"), "even last axis"),
        (lambda: fp.unpack(b"\x21", "e2m1", 3), "needs 2 bytes"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize("no", [False, np.False_, 0])
def test_saturation_can_be_turned_off(no):
    assert np.isnan(fp.fake_quantize(np.float32([500]), "e4m3", scale=1, saturate=no)).all()


def test_values_beyond_float32_are_refused():
    with pytest.raises(ValueError, match="beyond its range"):
        fp.quantize([1e39, 1.0], "mxfp8")


@pytest.mark.parametrize(("axis", "codes"), [(0, [[4, 4], [2, 2]]), (1, [[4, 2], [4, 2]])])
def test_a_list_of_scales_follows_the_channel_axis(axis, codes):
    q = fp.quantize(np.full((2, 2), 4.0), "int8", channel_axis=axis, scale=[1, 2])
    assert q.codes.tolist() == codes


@pytest.mark.parametrize("size", [3, 64])
def test_a_nan_product_has_one_sign_everywhere(target, size):
    def dequantized(code, scale):
        codes, scheme = np.full(size, code, np.uint8), fp.get_scheme("e5m2")
        q = fp.Quantized(codes, np.array(scale, np.float32), np.float32(1), scheme, (size,))
        return {*q.dequantize().view(np.uint32).tolist()}

    assert dequantized(0xFE, np.nan) == dequantized(0xFE, 2) == {0xFFC00000}
    assert dequantized(0x7C, 0) == dequantized(0xBC, -np.nan) == {0x7FC00000}
