"""Quantisation and the Scalify transform under JAX's own transformations."""

import re
import subprocess
import sys
from functools import partial

import ml_dtypes
import numpy as np
import pytest
from recorded import assert_same_values, recording, varied
from support import ROOT

import fp8ref as fp
from fp8ref import scalify as sc
from fp8ref.scalify import ScaledArray
from fp8ref.training.casts import Cast

jax = pytest.importorskip("jax")
fj = pytest.importorskip("fp8ref.jax")
jnp, lax = jax.numpy, jax.lax
E4M3, E5M2 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
aqt = recording("aqt_downcast")
either_way = pytest.mark.parametrize("jit", [lambda f: f, jax.jit], ids=["eager", "jit"])


def pull_back(function, x, gradient):
    y, backward = jax.vjp(function, x)
    return y, *backward(gradient)


def exact(x):
    return np.asarray(x.data, np.float64) * float(x.scale)


@either_way
@pytest.mark.parametrize("dtype", [np.float32, np.float16, ml_dtypes.bfloat16])
def test_one_direction_is_quantised(dtype, jit):
    x, g = (varied((3, 50), seed).clip(-448, 448).astype(dtype) for seed in (0, 1))

    def both(x, g):
        functions = (fj.quantize_forward, fj.quantize_backward)
        return [pull_back(partial(function, fmt="e4m3"), x, g) for function in functions]

    expected = [(x.astype(E4M3).astype(dtype), g), (x, g.astype(E4M3).astype(dtype))]
    for function in (both, jax.vmap(both, 1, 1)):
        jax.tree.map(assert_same_values, jit(function)(x, g), expected)


@either_way
def test_each_example_has_its_own_scale(jit):
    x = varied((32, 2, 3))
    quantize = partial(fj.quantize_forward, fmt="nvfp4")
    got = jit(jax.vmap(jax.vmap(quantize, 1, 1), 2, 2))(x)
    for i, j in np.ndindex(2, 3):
        assert_same_values(got[:, i, j], fp.fake_quantize(x[:, i, j], "nvfp4"))


@pytest.mark.parametrize("direction", [0, 1])
def test_stochastic_rounding_follows_the_key(direction):
    x, keys = jnp.full(4000, 1 + 2**-5), jax.random.split(jax.random.key(0))
    quantize = (fj.quantize_forward, fj.quantize_backward)[direction]

    def draw(key):
        return pull_back(partial(quantize, fmt="e4m3", rounding="stochastic", key=key), x, x)

    first, second = (np.asarray(draw(key)[direction]) for key in keys)
    assert set(first) == {1, 1.125} and abs((first > 1).mean() - 0.25) < 0.03
    assert (first != second).any()
    assert_same_values(jax.jit(jax.vmap(draw))(keys)[direction], np.stack([first, second]))


@pytest.mark.parametrize("quantize", [fj.quantize_forward, fj.quantize_backward])
def test_bad_input_is_refused_while_tracing(quantize):
    for x, keywords, error, message in [
        (1.0, {"rounding": "stochastic"}, ValueError, "PRNG key"),
        (1.0, {"rounding": "stochastic", "rng": 0}, TypeError, "key="),
        (1, {}, TypeError, "int32"),
    ]:
        with pytest.raises(error, match=message):
            jax.eval_shape(partial(quantize, fmt="e4m3", **keywords), x)


def test_eager_calls_compile_once(caplog):
    def loss(x):
        x = fj.quantize_forward(x, "e4m3", rounding="stochastic", key=jax.random.key(0))
        return fj.downcast_sat_ftz(fj.quantize_backward(x, "e5m2"), -11, 4, 3).sum()

    compiled = []
    for _ in range(2):
        caplog.clear()
        with jax.log_compiles():
            jax.grad(loss)(jnp.ones(17))
        compiled.append("Compiling" in caplog.text)
    assert compiled == [True, False]


def test_a_cpu_rounds_in_place_and_other_platforms_through_copies():
    from fp8ref.jax import host

    x = varied(50).clip(-448, 448)
    assert "buffer_python" in jax.jit(partial(fj.quantize_forward, fmt="e4m3")).lower(x).as_text()
    # JAX lowers a callback only for a platform that is present, so this stands in for the others.
    elsewhere = jax.jit(partial(host._through_copies, cast=Cast("e4m3")))
    assert_same_values(elsewhere(x, host.NO_SEED), x.astype(E4M3).astype(x.dtype))


@pytest.mark.parametrize("folder", aqt.folders("grad"))
def test_recorded_downcast(folder):
    exp_min, exp_max, sig_bits = map(int, folder.split("/")[0].split("_"))
    downcast = partial(fj.downcast_sat_ftz, exp_min=exp_min, exp_max=exp_max, sig_bits=sig_bits)
    x = aqt(f"{folder}/x")
    assert_same_values(downcast(x), aqt(f"{folder}/y"))
    y, gradient = jax.jit(jax.vmap(jax.value_and_grad(downcast)))(x)
    assert_same_values(y, aqt(f"{folder}/y"))
    assert_same_values(gradient, aqt(f"{folder}/grad"))


def test_downcast_of_float16():
    x = np.float16([1.1, -30, 100, np.inf, -1e-4])
    y, gradient = pull_back(lambda x: fj.downcast_sat_ftz(x, -11, 4, 3), x, np.ones_like(x))
    assert_same_values(y, np.float16([1.125, -30, 30, np.inf, -0.0]))
    assert_same_values(gradient, np.float16([1, 0.5, 0, 0, 1]))
    assert fj.downcast_sat_ftz(np.float16(65504), -20, 20, 3) == 65504  # not Inf, for 65536


@pytest.mark.parametrize("source", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("target", [E4M3, E5M2, np.float16, ml_dtypes.bfloat16])
def test_reduced_precision_is_xlas(source, target):
    x, info = np.arange(2**16, dtype=np.uint16).view(source), ml_dtypes.finfo(target)
    with np.errstate(invalid="ignore"):
        got = sc.reduce_precision_on_forward(x, target)
    assert_same_values(got, lax.reduce_precision(x, info.nexp, info.nmant))


def test_forward_operations_are_not_skipped_under_grad():
    x = ScaledArray(np.float32(1.1 * 64), 1)
    for function, data, scale in [
        (partial(sc.reduce_precision_on_forward, dtype=E4M3), 72, 1),
        (lambda x: sc.cast_on_forward(x, E4M3).astype(x.dtype), 72, 1),
        (partial(fj.quantize_forward, fmt="e4m3"), 72, 1),
        (sc.dynamic_rescale_max, np.float32(1.1), 64),
    ]:
        y, gradient = fj.scalify(jax.value_and_grad(function))(x)
        assert (y.data, y.scale, sc.asarray(gradient)) == (data, scale, 1)


def test_backward_operations_act_on_the_gradients_data():
    x, g = np.float32([3, 5]), ScaledArray(np.float32([1.1, 16]), 2**-30)
    for function, data, growth in [
        (partial(sc.reduce_precision_on_backward, dtype=E5M2), [1, 16], 1),
        (partial(sc.cast_on_backward, dtype=E4M3), [1.125, 16], 1),
        (partial(fj.quantize_backward, fmt="e4m3"), [1.125, 16], 1),
        (sc.dynamic_rescale_max_grad, g.data / 16, 16),
        (sc.dynamic_rescale_l1_grad, g.data / 8, 8),
        (sc.dynamic_rescale_l2_grad, g.data / 8, 8),
    ]:
        y, gradient = fj.scalify(partial(pull_back, function))(x, g)
        assert_same_values(y, x)
        assert_same_values(gradient.data, np.float32(data))
        assert gradient.scale == g.scale * growth


def test_data_and_scale_differentiate_as_the_value():
    def square(x):
        data, scale = sc.get_data_scale(x)
        return (data * scale) ** 2

    assert sc.asarray(fj.scalify(jax.grad(square))(ScaledArray(np.float32(3), 4))) == 24


def pool(x):
    return lax.reduce_window(x, -np.inf, lax.max, (2, 2), (2, 2), "VALID")


def window_sum(x):
    return lax.reduce_window(x, 0.0, lax.add, (2, 2), (1, 1), "SAME")


NESTED = {
    "jit": lambda x: jax.jit(lambda x: jax.jit(jnp.square)(x) + x * x)(x),
    "remat": jax.grad(lambda x: jax.checkpoint(lambda x: jax.nn.relu(x) @ x.T)(x).sum()),
    "vmap": jax.vmap(lambda row: sc.dynamic_rescale_l2(row) @ row),
    "rsqrt": lambda x: lax.rsqrt(x * x),
    "pooling": jax.grad(lambda x: (pool(window_sum(x)) ** 2).sum()),
    "embedding": jax.grad(lambda x: (x[np.array([0, 0, 2])] ** 2).sum()),
    "update": lambda x: x.at[1].set(x[0]),
    "cond": lambda x: lax.cond(x[0, 0] > 0, jnp.zeros_like, lambda x: x * x, x),
    "while": lambda x: lax.while_loop(
        lambda c: c[0] < 3, lambda c: (c[0] + 1, c[1] + x), (0, jnp.zeros_like(x))
    )[1],
    "scan": lambda x: lax.scan(lambda c, row: (c + row, c * row), jnp.zeros_like(x[0]), x)[1],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", NESTED)
def test_scales_pass_through_nested_programs(name):
    x = ScaledArray(np.float16(np.random.default_rng(4).standard_normal((4, 4))), 2.0**-30)
    expected = jax.jit(NESTED[name])(exact(x).astype(np.float32))
    got = jax.jit(fj.scalify(NESTED[name]))(x)
    assert got.dtype == np.float16 and np.any(expected)
    np.testing.assert_allclose(exact(got), expected, 0, 2**-8 * abs(expected).max())


def test_set_scaling_starts_from_a_plain_array():
    y = fj.scalify(lambda *, x: jax.checkpoint(sc.set_scaling)(x, 4.0))(x=np.float16([2, 6]))
    assert (y.data.tolist(), y.scale) == ([0.5, 1.5], 4)


def test_a_function_may_close_over_a_scaled_array():
    w = ScaledArray(np.float16([1, 3]), 2**20)
    y = fj.scalify(lambda x: x * w)(w)
    assert (y.data.tolist(), y.scale) == ([1, 9], 2.0**40)


def test_a_filled_array_is_split_like_its_scalar():
    y = jax.jit(fj.scalify(lambda x, t: x * jnp.full(2, t)))(ScaledArray([1.0, 2.0], 1), 96.0)
    assert (y.data.tolist(), y.scale) == ([1.5, 3], 64)


@pytest.mark.slow
def test_vmap_outside_the_transform():
    data, scales = np.float32([[1, 2], [3, 40]]), np.float32([2, 8])
    function = fj.scalify(lambda x: sc.dynamic_rescale_max(x * x))
    shared = jax.vmap(function, (ScaledArray(0, None),))(ScaledArray(data, 2))
    assert_same_values(shared.to_array(), (2 * data) ** 2)
    assert shared.scale.tolist() == [4 * 4, 4 * 1024]
    own = jax.vmap(function)(jax.vmap(ScaledArray)(data, scales))
    assert_same_values(own.to_array(), (scales[:, None] * data) ** 2)
    with pytest.raises(ValueError, match="must be a scalar"):
        function(own)


@pytest.mark.slow
@either_way
def test_grad_outside_the_transform_obeys_custom_derivatives(jit):
    def loss(x, shift):
        return (1.1 * fj.quantize_backward(jax.nn.relu(x), "e4m3") + shift).sum()

    def scaled_loss(data, shift):
        return fj.scalify(loss)(ScaledArray(data, 4), shift).to_array()

    by_data, by_shift = jit(jax.grad(scaled_loss, (0, 1)))(np.float32([-1, 0, 2]), 0.0)
    assert (by_data.tolist(), by_shift) == ([0, 0, 4 * 1.125], 3)


def test_operators_and_trees_need_no_transform():
    x = ScaledArray(jnp.float16([1, 3]), 2**20)
    y = jax.jit(lambda x: (x * x + 0).sum())(x)
    assert exact(y) == 10 * 2**40
    nested = jax.tree_util.Partial(print, x, step=1)
    assert sc.tree.leaves(nested)[0] is x
    assert sc.asarray(nested, np.float32).args[0].tolist() == [2**20, 3 * 2**20]


@pytest.mark.slow
def test_flax_and_optax_step_follows_float32():
    nn, optax = pytest.importorskip("flax.linen"), pytest.importorskip("optax")
    model, sgd = nn.Sequential([nn.Dense(8), nn.relu, nn.Dense(3)]), optax.sgd(0.1, momentum=0.9)

    def update(params, state, x, weight):
        def loss(params):
            return -weight * jax.nn.log_softmax(model.apply(params, x))[:, 0].mean()

        updates, state = sgd.update(jax.grad(loss)(params), state)
        return optax.apply_updates(params, sc.tree.map(lambda u: u / weight, updates)), state

    x = np.random.default_rng(0).standard_normal((16, 5), np.float32)
    params = jax.jit(model.init)(jax.random.key(0), x)
    state, weight = sgd.init(params), 2.0**-40  # gradients that float16 cannot hold
    half = sc.tree.astype((params, x), np.float16)
    zeros = sc.tree.map(lambda z: ScaledArray(z.astype(np.float16), 0), state)
    scaled_params, scaled_x = sc.as_scaled_array(half)
    got = jax.jit(fj.scalify(update))(
        scaled_params, zeros, scaled_x, ScaledArray(np.float16(1), weight)
    )
    expected = jax.jit(update)(params, state, x, weight)
    for leaf, wanted in zip(sc.tree.leaves(got), jax.tree.leaves(expected), strict=True):
        assert leaf.dtype == np.float16
        np.testing.assert_allclose(exact(leaf), wanted, 0, 0.01 * abs(wanted).max())


@pytest.mark.slow
def test_mnist_example():
    for module in ("flax", "optax", "mlxtend"):
        pytest.importorskip(module)
    command = [sys.executable, ROOT / "examples" / "mnist" / "scalify_float16.py"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    single, half = map(float, re.findall(r"([\d.]+)%", printed))
    assert single > 88 and half > single - 1.5


def test_a_lone_plain_value_has_the_gradient_of_any_other():
    gradient = fj.scalify(jax.grad(lambda a: fj.downcast_sat_ftz(a, -11, 4, 3).sum()))
    assert gradient(jnp.full(1, 1000.0)).tolist() == [0]


def test_a_scaled_array_keeps_its_scale_outside_the_transform():
    y = fj.quantize_forward(ScaledArray(jnp.float16([1.1]), 2**-20), "e4m3")
    assert (y.data.tolist(), float(y.scale)) == ([1.125], 2**-20)
