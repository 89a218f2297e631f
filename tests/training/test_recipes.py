"""The NumPy recipes against what their originals gave."""

import ml_dtypes
import numpy as np
import pytest
from recorded import TYPES, assert_same_values, recording, varied

import fp8ref as fp
from fp8ref.recipes import aqt, keras
from fp8ref.recipes.aqt import FloatQuant, GetBounds, QuantOps
from fp8ref.recipes.unit_scaling import FPFormat

TF, DOWNCAST, QUANTOPS, KERAS, DENSE, UNIT = map(
    recording,
    ["tf_fake_fp8", "aqt_downcast", "aqt_quantops", "keras", "keras_dense", "unit_scaling"],
)
FP143 = FloatQuant(True, FloatQuant.FloatPrec(-11, 4, 3))


def is_subnormal(x):
    return (x != 0) & (abs(x) < 2.0**-126)


class TestDelayedScaling:
    @pytest.mark.parametrize("case", [f for f in TF.folders("y") if f.startswith("qdq")])
    @np.errstate(all="ignore")
    def test_one_call_of_the_tensorflow_example(self, case):
        x, scale = TF(f"{case}/x"), TF(f"{case}/scale")
        y = fp.DelayedScaling(case.split("/")[1], scale=scale, stand_in=True)(x)
        flushed = is_subnormal(x) | is_subnormal(x / scale) | is_subnormal(y)  # by TensorFlow
        assert flushed.mean() < 0.1
        assert_same_values(y, TF(f"{case}/y"), ~flushed)

    @pytest.mark.parametrize("fmt", ["e4m3", "e5m2"])
    def test_a_run_of_the_tensorflow_example(self, fmt):
        quantizer = fp.DelayedScaling(fmt, stand_in=True, guard=False)
        for x, y, scale in zip(
            *(TF(f"seq/{fmt}/{k}") for k in ("x", "y", "scale_after")), strict=True
        ):
            assert_same_values(quantizer(x), y)
            assert_same_values(quantizer.scale, scale)

    @pytest.mark.parametrize(
        ("name", "fmt", "key"), [("inputs", "e4m3", "x"), ("outputs_grad", "e5m2", "g")]
    )
    def test_the_state_of_a_keras_layer(self, name, fmt, key):
        quantizer = fp.DelayedScaling(fmt, rule="keras", history=3)
        for step, x in enumerate(DENSE(key)):
            quantizer(x)
            assert_same_values(quantizer.scale, DENSE(f"{name}_scale")[step])
            assert_same_values(quantizer.amax_history, DENSE(f"{name}_amax_history")[step])

    @pytest.mark.parametrize("dtype", TYPES.values())
    def test_the_default_is_real_fp8(self, dtype):
        quantizer, x = fp.DelayedScaling(), varied(300_000, spread=1).astype(dtype)
        for _ in range(2):
            scale = quantizer.scale
            elements = (x.astype("f4") / scale).clip(-448, 448).astype(ml_dtypes.float8_e4m3fn)
            assert_same_values(quantizer(x), (elements.astype("f4") * scale).astype(dtype))

    @pytest.mark.parametrize("rule", ["tensorflow", "keras"])
    @pytest.mark.parametrize("history", [1, 4])
    @pytest.mark.parametrize("poison", [0, np.nan, np.inf, 1e-37])
    def test_nothing_poisons_the_scale(self, rule, history, poison):
        quantizer, x = fp.DelayedScaling(rule=rule, history=history), np.float32([1, -3])
        for values in [x] * 5 + [np.float32([poison, 0])] * 6:
            quantizer(values)
            assert 0 < quantizer.scale < np.inf and np.isfinite(quantizer.amax_history).all()
        if poison != 1e-37:  # which is a true amax
            np.testing.assert_allclose(quantizer(x), x, rtol=2**-4)

    def test_margin_and_history_under_the_tensorflow_rule(self):
        quantizer = fp.DelayedScaling(history=3, margin=2)
        for amax, remembered in zip([8, 1, 2, 1, 1, 1], [8, 8, 8, 2, 2, 1], strict=True):
            quantizer([-amax])
            assert quantizer.scale == np.float32(1.1) * remembered / 448 * 4

    def test_state_saves_and_restores(self, tmp_path):
        first, second = (fp.DelayedScaling(rule="keras", history=4) for _ in range(2))
        for seed in range(3):
            first(varied(9, seed))
        fp.save(tmp_path / "state.safetensors", first.state_dict())
        second.load_state_dict(fp.load(tmp_path / "state.safetensors"))
        first(varied(9) * 1e6, update=False)
        for seed in range(3, 9):
            assert_same_values(second(varied(9, seed)), first(varied(9, seed)))
        with pytest.raises(ValueError, match="history=1"):
            fp.DelayedScaling().load_state_dict(first.state_dict())


class TestAqt:
    @pytest.mark.parametrize("case", DOWNCAST.folders("y"))
    def test_downcast(self, case, target):
        spec = map(int, case.split("/")[0].split("_"))
        assert_same_values(
            aqt.downcast_sat_ftz(DOWNCAST(f"{case}/x"), *spec), DOWNCAST(f"{case}/y")
        )

    def test_the_cases_that_the_original_gets_wrong(self):
        x = np.float32([1 + 2**-23, -3e38, 1e-45, 3 * 2**30])
        assert_same_values(aqt.downcast_sat_ftz(x, -200, 200, 23), x * np.float32([1, 1, 0, 1]))
        assert aqt.downcast_sat_ftz(x, -6, 31, 0).tolist() == [1, -(2**31), 0, 2**31]
        for spec in [(4, -11, 3), (-11, 4, -1), (-11, 4, 24)]:
            with pytest.raises(ValueError, match="sig_bits"):
                aqt.downcast_sat_ftz(x, *spec)
        for dtype in (np.float16, np.float64, np.int32):
            with pytest.raises(ValueError, match="float32 or bfloat16"):
                aqt.downcast_sat_ftz(np.ones(2, dtype), -11, 4, 3)

    @pytest.mark.parametrize("case", QUANTOPS.folders("y"))
    def test_weights(self, case):
        dtype, mode, axis = case.split("/")
        kind, *spec = mode.split("_")
        prec = (
            FloatQuant(kind == "fp", FloatQuant.FloatPrec(*map(int, spec)))
            if spec
            else int(mode[3])
        )
        params = QuantOps.WeightParams(prec, "half" in mode, (0,) if axis == "axis0" else None)
        w = QUANTOPS(f"{dtype}/w")
        ops = QuantOps.create_weights_ops(w, weight_params=params)
        scale = QUANTOPS(f"{case}/scale")
        exact = not spec or np.frexp(scale)[0] == 0.5  # XLA only comes near some powers of two
        assert_same_values(ops.scale, scale, exact)
        np.testing.assert_allclose(ops.scale, scale, rtol=5e-6)
        ops = QuantOps(prec=prec, scale=scale, half_shift=params.half_shift)
        q = ops.to_quantized(w, dtype=np.float32)
        assert_same_values(q, QUANTOPS(f"{case}/q"))
        assert_same_values(ops.from_quantized(q, dtype=w.dtype), QUANTOPS(f"{case}/y"))
        y = QuantOps.create_weights_fake_quant(w, weight_params=params)
        assert_same_values(y, QUANTOPS(f"{case}/y"), np.broadcast_to(exact, y.shape))

    @np.errstate(all="ignore")
    def test_scales_are_the_powers_of_two_that_xla_approximates(self):
        bounds, recorded = QUANTOPS("bounds/b"), QUANTOPS("bounds/scale")
        scale = QuantOps.create_symmetric_fp(bounds=bounds, fp_quant=FP143).scale
        finite = np.isfinite(bounds)
        fraction, exponent = np.frexp(abs(bounds) + np.float32(2**-23))
        assert_same_values(scale, np.ldexp(np.float32(1), 1 - exponent), finite)
        off_the_edge = (fraction > 0.5) & (fraction < 0.99999)
        assert_same_values(scale, recorded, ~finite | (off_the_edge & (abs(exponent - 1) <= 12)))

    def test_activations_with_a_given_bound(self):
        x = np.float32([-1, 0.26, 3.9, 100])

        def fake(*hparams):
            hparams = QuantOps.ActHParams(*hparams)
            return QuantOps.create_inputs_fake_quant(x, hparams=hparams).round(4).tolist()

        assert fake("positive", 4.0, 4) == [0, 0.25, 3.75, 3.75]
        assert fake("symmetric", 7.0, 4) == [-1, 0, 4, 7]
        assert fake("positive", 2.5, FP143) == [-1, 0.25, 4, 60]
        assert fake("symmetric", -1.0, FP143) == fake("symmetric", None, 4) == x.round(4).tolist()
        with pytest.raises(TypeError, match=r"GetBounds\(hyper\)"):
            fake("symmetric", GetBounds.Hyper(1), 4)

    def test_large_arrays_equal_their_rows(self):
        w = varied((300, 1000))
        for array, axis in [(w, 1), (w.T, 0), (w.astype(ml_dtypes.bfloat16), 1)]:
            whole = QuantOps.create_weights_fake_quant(
                array, weight_params=QuantOps.WeightParams(FP143, axis=axis)
            )
            for row in (0, 131, 299):
                alone = QuantOps.create_weights_fake_quant(
                    array.take(row, 1 - axis), weight_params=QuantOps.WeightParams(FP143)
                )
                assert_same_values(whole.take(row, 1 - axis), alone)


class TestKeras:
    @pytest.mark.parametrize("case", KERAS.folders("y"))
    def test_quantize_and_dequantize(self, case):
        _, fmt, compute, _ = case.split("/")
        y = keras.quantize_and_dequantize(KERAS(f"{case}/x"), KERAS(f"{case}/scale"), fmt, compute)
        assert_same_values(y, KERAS(f"{case}/y"))

    @pytest.mark.parametrize("largest", [448, 57344])
    @pytest.mark.parametrize("margin", [0, 2])
    def test_scale(self, largest, margin):
        scale = keras.compute_float8_scale(
            KERAS("scale/amax"), KERAS("scale/prev"), largest, margin
        )
        assert_same_values(scale, KERAS(f"scale/{largest}/{margin}"))

    def test_history(self):
        history = np.zeros(4, np.float32)
        for x, expected in zip(KERAS("hist/x"), KERAS("hist/h"), strict=True):
            history = keras.compute_float8_amax_history(x, amax_history=history)
            assert_same_values(history, expected)

    @pytest.mark.parametrize("case", KERAS.folders("q"))
    def test_abs_max(self, case):
        folder, axis = case.rsplit("/", 1)
        restored = keras.AbsMaxQuantizer.from_config(keras.AbsMaxQuantizer(int(axis)).get_config())
        for q, scale in (
            keras.abs_max_quantize(inputs=KERAS(f"{folder}/x"), axis=int(axis)),
            restored(KERAS(f"{folder}/x")),
        ):
            assert_same_values(q, KERAS(f"{case}/q"))
            assert_same_values(scale, KERAS(f"{case}/scale"))

    def test_abs_max_at_the_edges(self):
        q, scale = keras.abs_max_quantize(np.float32([[np.nan, 1], [np.inf, 1], [0, 0]]), 1)
        assert not q.any() and np.isnan(scale[0, 0]) and scale[1:, 0].tolist() == [0, 1.27e9]
        q, _ = keras.abs_max_quantize(np.float16([1e-3, 0, -1e-4]), 0)
        assert q.tolist() == [127, 0, -127]
        assert keras.abs_max_quantize([-1, 1], 0, (-3, 7))[0].tolist() == [-3, 7]
        with pytest.raises(ValueError, match="does not fit int8"):
            keras.AbsMaxQuantizer(value_range=(-255, 255))
        with pytest.raises(NotImplementedError):
            keras.Quantizer().get_config()


class TestUnitScaling:
    @staticmethod
    @np.errstate(invalid="ignore")
    def as_the_original_reads(x, fmt):
        """With its first rounding of subnormals done, and without the NaNs that it loses."""
        step = fmt.min_absolute_normal * 2.0**-23
        first = np.where(abs(x) < fmt.min_absolute_normal, np.rint(x / np.float64(step)) * step, x)
        return first.astype(np.float32), ~np.isnan(x)

    @pytest.mark.parametrize("case", UNIT.folders("nearest") + UNIT.folders("y"))
    def test_recordings(self, case, target):
        name, _, srbits = case.partition("/sr")
        widths = map(int, name[1:].split("M"))
        fmt = FPFormat(*widths, srbits=int(srbits)) if srbits else FPFormat(*widths, "nearest")
        x, random = UNIT(f"{name}/x"), UNIT(f"{case}/r") if srbits else None
        expected = UNIT(f"{case}/y" if srbits else f"{case}/nearest")
        read, numbers = self.as_the_original_reads(x, fmt)
        assert_same_values(fmt.quantise(read, random), expected, numbers)
        assert np.isnan(fmt.quantise(x, random)[~numbers]).all()
        assert (fmt.quantise(x, random) != expected)[numbers].mean() < 0.02

    def test_subnormals_are_rounded_once(self):
        assert FPFormat(4, 3, "nearest").quantise(np.float32(2**-11 * (1 + 2**-20))) == 2**-10

    @pytest.mark.parametrize("dtype", [np.float64, np.float16, ml_dtypes.bfloat16])
    def test_other_types(self, dtype):
        y = FPFormat(4, 3, "nearest").quantise(np.array([1.1875, -np.inf, -0.0, np.nan], dtype))
        assert_same_values(y, np.array([1.125, -240, -0.0, np.nan], dtype))

    def test_limits_and_refusals(self):
        fmt = FPFormat(4, 3)
        assert (str(fmt), fmt.bits, fmt.srbits) == ("E4M3-SR", 8, 20)
        assert (fmt.max_absolute_value, fmt.min_absolute_subnormal) == (240, 2**-10)
        assert FPFormat(8, 7, "nearest").quantise(np.float32(2**127)) == 2**127
        for arguments in [(1, 3), (4, 3, "nearest", 2), (4, 3, "up")]:
            with pytest.raises(ValueError):
                FPFormat(*arguments)


def test_a_cast_keeps_type_and_nan():
    x = np.float16([65504, np.nan, -np.inf, 0.3])
    assert_same_values(fp.Cast("e2m1")(x), np.float16([6, np.nan, -6, 0.5]))
    assert_same_values(fp.Cast("bf16")(x)[:3], x[:3])
    assert np.isnan(fp.Cast("e4m3", saturate=False)(x)[0])
    assert fp.Cast("e4m3", scale=2**-4)(x)[0] == 28
    with pytest.raises(TypeError, match="not int32"):
        fp.Cast("e4m3")(np.int32([1]))
    with pytest.raises(TypeError, match="unknown mode keyword"):
        fp.Cast("mxfp4", ronding="stochastic")


def test_aqt_saturates_a_narrow_integer_type():
    ops = QuantOps.create_positive(bounds=3.0, prec=8)
    assert ops.to_quantized(np.float32([1, 2, np.nan]), dtype=np.int8).tolist() == [85, 127, 0]
    ops = QuantOps.create_symmetric(bounds=3.0, prec=12)
    assert ops.to_quantized(np.float32([-3, 3]), dtype=np.int8).tolist() == [-128, 127]


def test_keras_scale_is_worked_out_in_the_promoted_type():
    scale = keras.compute_float8_scale(np.float16([0.5]), np.float32(1), np.float32(57344))
    assert scale.dtype == np.float32 and scale == 1 / np.float32(114688)
