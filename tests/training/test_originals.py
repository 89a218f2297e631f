"""The recipes against the installed libraries, on fresh inputs."""

import os
import sys
from functools import partial
from unittest.mock import MagicMock, patch

import ml_dtypes
import numpy as np
import pytest
from recorded import TYPES, assert_same_values, varied

from fp8ref.recipes import aqt, keras
from fp8ref.recipes.unit_scaling import FPFormat

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]  # the originals' warnings
X = varied((200, 96), seed=7, spread=1.5)
FLOATS = [TYPES[name] for name in ("f32", "f16", "bf16")]


class TestKeras:
    @pytest.fixture
    def theirs(self):
        with patch.dict(os.environ, KERAS_BACKEND="numpy"):
            return pytest.importorskip("keras").quantizers

    @pytest.mark.parametrize("fmt", ["float8_e4m3fn", "float8_e5m2"])
    @pytest.mark.parametrize("compute", ["float32", "float16", "bfloat16"])
    @pytest.mark.parametrize("dtype", FLOATS)
    def test_quantize_and_dequantize(self, theirs, fmt, compute, dtype):
        for scale in (np.float32(0.0137), np.linspace(0.01, 3, 96, dtype=np.float32)):
            arguments = X.astype(dtype), scale, fmt, compute
            expected = theirs.quantize_and_dequantize(*arguments)
            assert_same_values(keras.quantize_and_dequantize(*arguments), expected)

    @pytest.mark.parametrize("dtype", FLOATS)
    @pytest.mark.parametrize("axis", [0, -1, (0, 1)])
    @pytest.mark.parametrize("value_range", [(-127, 127), (-8, 7), (0, 100)])
    def test_abs_max(self, theirs, dtype, axis, value_range):
        mine, original = (module.AbsMaxQuantizer(axis, value_range) for module in (keras, theirs))
        assert mine.get_config() == original.get_config()
        for got, expected in zip(mine(X.astype(dtype)), original(X.astype(dtype)), strict=True):
            assert_same_values(got, expected)

    def test_scale_and_history(self, theirs):
        arguments = X[:50], abs(X[50:100]), np.float32(448), 1
        expected = theirs.compute_float8_scale(*arguments)
        assert_same_values(keras.compute_float8_scale(*arguments), expected)
        expected = theirs.compute_float8_amax_history(X, abs(X[0]))
        assert_same_values(keras.compute_float8_amax_history(X, abs(X[0])), expected)


class TestAqt:
    @pytest.fixture(scope="class")
    def theirs(self):
        pytest.importorskip("aqt")
        names = ["tensorflow.compiler.xla.service".rsplit(".", n)[0] for n in range(4)]
        sys.modules.update(dict.fromkeys(names, MagicMock()))  # imported there, but not used
        try:
            return pytest.importorskip("aqt.jax_legacy.jax.quantization")
        finally:
            for name in names:
                del sys.modules[name]

    @staticmethod
    def as_written(function, x):
        """XLA would simplify the rounding away."""
        options = {"xla_disable_hlo_passes": "algsimp"}
        return pytest.importorskip("jax").jit(function, compiler_options=options)(x)

    @pytest.mark.parametrize("spec", [(-11, 4, 3), (-3, 2, 0), (-20, 9, 12), (-126, 127, 22)])
    def test_downcast(self, theirs, spec):
        patterns = np.random.default_rng(3).integers(0, 2**32, 50_000, np.uint32).view(np.float32)
        for x in (X, patterns, np.arange(2**16, dtype=np.uint16).view(ml_dtypes.bfloat16)):
            expected = self.as_written(lambda x: theirs.fp_cast.downcast_sat_ftz(x, *spec), x)
            assert_same_values(aqt.downcast_sat_ftz(x, *spec), expected)

    @pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
    @pytest.mark.parametrize(
        ("prec", "half_shift", "distribution"),
        [(None, False, "positive"), (1, False, "symmetric"), (6, False, "symmetric"),
         (6, True, "symmetric"), (5, False, "positive")],
    )  # fmt: skip
    def test_quant_ops(self, theirs, dtype, prec, half_shift, distribution):
        def results(ops, x):
            chosen = prec or ops.FloatQuant(True, ops.FloatQuant.FloatPrec(-7, 3, 2))
            weights = ops.WeightParams(chosen, half_shift, (1,))
            inputs = ops.ActHParams(distribution, 5.5, chosen, half_shift)
            return (
                ops.create_weights_fake_quant(x, weight_params=weights),
                ops.create_weights_ops(x, weight_params=weights).to_quantized(x, dtype=dtype),
                ops.create_inputs_fake_quant(x, hparams=inputs, bounds_params=None),
            )

        x = X.astype(dtype)
        expected = self.as_written(partial(results, theirs.QuantOps), x)
        for got, original in zip(results(aqt.QuantOps, x), expected, strict=True):
            assert_same_values(got, original)

    @pytest.mark.parametrize("granularity", ["per_tensor", "per_channel"])
    @pytest.mark.parametrize(
        "options",
        [{}, {"use_cams": True, "ema_coeff": 0.3}, {"use_mean_of_max": True, "reset_stats": True},
         {"exclude_zeros": True}],
    )  # fmt: skip
    def test_running_bounds(self, theirs, granularity, options):
        original = theirs.get_bounds.GetBounds
        mine = aqt.GetBounds(aqt.GetBounds.Hyper(6.0, granularity, 3.0, 2.0, 0.7, **options))
        module = original(original.Hyper(6.0, granularity, 3.0, 2.0, 0.7, **options))
        state = module.init({}, X[:40], bounds_params=original.Params(False, False))
        for step, x in enumerate(np.split(np.where(abs(X) < 0.1, 0, X), 5)):
            x[0, 0] = np.nan if step == 3 else 1
            params = {"update_stats": True, "update_bounds": step % 2 == 0 < step, "mask": x != 1}
            expected, state = module.apply(
                state, x, bounds_params=original.Params(**params), mutable=True
            )
            got = mine(x, bounds_params=aqt.GetBounds.Params(**params))
            np.testing.assert_allclose(got, expected, rtol=1e-5, strict=True)  # sums' orders differ

    def test_dynamic_bounds(self, theirs):
        for granularity, axis in [("per_tensor", None), ("per_channel", (1,))]:
            hyper = {"clipping_coeff": 0.9, "granularity": granularity}
            module = theirs.get_bounds.DynamicBounds
            params = module.Params(quant_axis=axis)
            expected = module(module.Hyper(**hyper)).apply({}, X, bounds_params=params)
            mine = aqt.DynamicBounds(aqt.DynamicBounds.Hyper(**hyper))
            assert_same_values(mine(X, bounds_params=aqt.DynamicBounds.Params(axis)), expected)


class TestUnitScaling:
    @pytest.mark.parametrize("widths", [(4, 3), (5, 2), (2, 1), (6, 9), (3, 0)])
    @pytest.mark.parametrize(
        "mode", [("nearest", 0), ("stochastic", 0), ("stochastic", 1), ("stochastic", 7)]
    )
    def test_formats(self, widths, mode):
        torch, formats = pytest.importorskip("torch"), pytest.importorskip("unit_scaling.formats")
        mine, x = FPFormat(*widths, *mode), torch.from_numpy(X)
        torch.manual_seed(5)
        expected = formats.FPFormat(*widths, *mode).quantise(x)
        torch.manual_seed(5)
        random = torch.randint(2**mine.srbits, x.shape, dtype=torch.int32) if mine.srbits else None
        assert_same_values(mine.quantise(x, random).numpy(), expected.numpy())

    def test_a_simulated_unit_scaled_model(self):
        torch, uu = pytest.importorskip("torch"), pytest.importorskip("unit_scaling")
        from unit_scaling.transforms import _simulate_format as theirs

        from fp8ref.torch import quantized_calls, simulate_format

        class Model(torch.nn.Sequential):
            def forward(self, x):  # the original sees nothing in a forward of torch's own
                return self[1](self[0](x))

        torch.manual_seed(0)
        model = Model(uu.MHSA(16, 2, is_causal=True), torch.nn.Linear(16, 4))
        x, results = torch.randn(2, 5, 16), []
        formats = FPFormat(4, 3, "nearest"), FPFormat(5, 2, "nearest")
        # The original loses the rounding mode on the way, so it is put back.
        with patch.object(theirs, "tuple_to_format", lambda t: theirs.FPFormat(*t, "nearest")):
            for simulate in (theirs.simulate_format, simulate_format):
                y = (simulated := simulate(model, *formats))(x)
                results.append([y, *torch.autograd.grad(y.square().sum(), simulated.parameters())])
        torch.testing.assert_close(*results, rtol=0, atol=0)
        assert quantized_calls(simulated)["0"] == ["attention"]
