"""Scalify against the original's recorded outputs and float64, through NumPy and through JAX."""

import subprocess
import sys
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest
from recorded import assert_same_values, recording

from fp8ref import scalify as sc
from fp8ref.scalify import Pow2RoundMode, ScaledArray, ScalifyConfig, tree

read = recording("scalify")
NUMPY = SimpleNamespace(xp=np, array=np.asarray, scalify=lambda function: function)


@pytest.fixture(params=["numpy", "jax"])
def library(request):
    if request.param == "numpy":
        return NUMPY
    jnp = pytest.importorskip("jax.numpy")
    from fp8ref.jax import scalify

    return SimpleNamespace(xp=jnp, array=jnp.asarray, scalify=scalify)


# Compiling takes JAX long, so the quick suite leaves the long tables to NumPy.
slow_in_jax = pytest.mark.parametrize(
    "library", ["numpy", pytest.param("jax", marks=pytest.mark.slow)], indirect=True
)


def run(library, function, *args):
    return library.scalify(partial(function, library.xp))(*args)


def exact(x):
    if isinstance(x, ScaledArray):
        return np.asarray(x.data).astype(np.float64) * float(x.scale)
    return np.asarray(x).astype(np.float64)


RECORDED = {
    "add": lambda xp, x, y: x + y,
    "sub": lambda xp, x, y: x - y,
    "dot": lambda xp, x, y: x @ y.T,
    "sum": lambda xp, x, y: x.sum(axis=1),
    "mul": lambda xp, x, y: x * y,
    "div": lambda xp, x, y: x / y,
    "max": lambda xp, x, y: xp.maximum(x, y),
    "min": lambda xp, x, y: xp.minimum(x, y),
    "concat": lambda xp, x, y: xp.concatenate([x, y]),
    "select": lambda xp, x, y: xp.where(x > y, x, y),
    "relu": lambda xp, x, y: xp.maximum(x, 0),
    "rmax": lambda xp, x, y: x.max(axis=1),
    "exp": lambda xp, x, y: xp.exp(x),
    "logabs": lambda xp, x, y: xp.log(abs(x)),
    "sqrtabs": lambda xp, x, y: xp.sqrt(abs(x)),
    "square": lambda xp, x, y: x**2,
    "mul2.5": lambda xp, x, y: x * 2.5,
    "rebalance8": lambda xp, x, y: sc.rebalance(x, np.float32(8)),
    "dynmax": lambda xp, x, y: sc.dynamic_rescale_max(x),
    "dynl1": lambda xp, x, y: sc.dynamic_rescale_l1(x),
    "dynl2": lambda xp, x, y: sc.dynamic_rescale_l2(x),
}


@slow_in_jax
@pytest.mark.parametrize("folder", read.folders("data"))
def test_recorded_rules(folder, library):
    dtype, op, mode = folder.split("/")
    keys = (f"{dtype}/A", f"{dtype}/B", "scales", f"{folder}/data", f"{folder}/scale")
    for A, B, (a, b), data, scale in zip(*map(read, keys), strict=True):
        with ScalifyConfig(Pow2RoundMode[mode]), np.errstate(all="ignore"):
            z = run(library, RECORDED[op], ScaledArray(A, a), ScaledArray(B, b))
        assert_same_values(z.scale, scale)
        if op == "select" and a == b == 0:  # the original picks NaN from two tensors of zeros
            assert np.isnan(data).all() and not np.any(z.data)
        elif op in ("exp", "logabs"):
            eps = np.finfo(data.dtype).eps
            np.testing.assert_allclose(z.data, data, 2 * eps, 2 * eps, strict=True)
        elif op in ("max", "min", "rmax", "relu"):  # the sign of zero is open
            np.testing.assert_array_equal(z.data, data, strict=True)
        else:
            assert_same_values(z.data, data)


@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_recorded_powers_of_two(dtype, library):
    scale, significand = sc.pow2_decompose(library.array(read(f"pow2/{dtype}/x")), np.float32)
    assert_same_values(scale, read(f"pow2/{dtype}/scale").view(np.float32))
    assert_same_values(significand, read(f"pow2/{dtype}/mant"))
    up = sc.pow2_round(library.array(read("pow2/f32/x")), Pow2RoundMode.UP)
    assert_same_values(up, read("pow2/f32/up"))


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2"])
def test_recorded_reduced_precision(name, library):
    reduce = partial(sc.reduce_precision_on_forward, dtype=getattr(ml_dtypes, name))
    y = library.scalify(reduce)(ScaledArray(read(f"rp/{name}/x"), 3))
    assert_same_values(y.data, read(f"rp/{name}/y"))
    assert y.scale == 3


# The values are far outside float16's range, so only a rule that keeps the scale apart passes.
SCALE_FREE = {
    "negative": lambda xp, x, y: -x,
    "rearrange": lambda xp, x, y: xp.flip(x.reshape(4, 6).T, 0)[1:, None],
    "broadcast": lambda xp, x, y: xp.broadcast_to(x, (2, *x.shape)),
    "gather": lambda xp, x, y: x[np.array([1, 1, 0])],
    "take": lambda xp, x, y: xp.take(x, np.array([2, 0]), axis=1),
    "pad": lambda xp, x, y: xp.pad(x, 1),
    "stack": lambda xp, x, y: xp.stack([x, y], axis=1),
    "concatenate": lambda xp, x, y: xp.concatenate([x, xp.zeros(x.shape, x.dtype), y], 2),
    "split": lambda xp, x, y: xp.split(x, 2)[1],
    "sort": lambda xp, x, y: xp.sort(x),
    "cumsum": lambda xp, x, y: xp.cumsum(x, axis=1),
    "batched dot": lambda xp, x, y: x @ y.swapaxes(1, 2),
    "tensordot": lambda xp, x, y: xp.tensordot(x, y, axes=((0, 2), (0, 2))),
    "convolve": lambda xp, x, y: xp.convolve(x.ravel(), y[0, 0]),
    "mean": lambda xp, x, y: x.mean(axis=(0, 2), keepdims=True),
    "prod": lambda xp, x, y: x.prod(axis=1),
    "min": lambda xp, x, y: x.min(),
    "var": lambda xp, x, y: x.var(axis=-1),
    "std": lambda xp, x, y: x.std(),
    "cube": lambda xp, x, y: x**3,
    "reciprocal": lambda xp, x, y: 1 / x,
    "sign": lambda xp, x, y: xp.sign(x),
    "mask": lambda xp, x, y: x * (x > y),
    "leaky relu": lambda xp, x, y: xp.where(x > 0, x, 0.1 * x),
    "masked max": lambda xp, x, y: xp.where(np.arange(4) > 0, x, -np.inf).max(axis=-1),
    "clip": lambda xp, x, y: xp.clip(x, -abs(y), abs(y)),
    "argmax": lambda xp, x, y: x.argmax(axis=1),
    "argmin": lambda xp, x, y: x.argmin(),
    "isfinite": lambda xp, x, y: xp.isfinite(x),
    "compare": lambda xp, x, y: xp.stack([x < y, x >= y, x == x, x != y]),
}
ON_VALUES = {
    "plain add": lambda xp, x, y: np.arange(4).astype(x.dtype) + x,
    "plain dot": lambda xp, x, y: x @ np.arange(4).astype(x.dtype),
    "tanh": lambda xp, x, y: xp.tanh(x),
    "sin and cos": lambda xp, x, y: xp.sin(x) * xp.cos(y),
    "power": lambda xp, x, y: abs(x) ** y,
    "integers": lambda xp, x, y: x.astype(np.int32),
    "integer cumsum": lambda xp, x, y: xp.cumsum(x, dtype=np.int32),
    "einsum": lambda xp, x, y: xp.einsum("ijk,ijk->i", x.astype("f4"), y.astype("f4")),
    "pad with a value": lambda xp, x, y: xp.pad(x, 1, constant_values=3),
    "max from a value": lambda xp, x, y: x.max(axis=0, initial=1),
    "exp of zeros": lambda xp, x, y: x * xp.exp(xp.zeros(x.shape, x.dtype)),
    "over Inf": lambda xp, x, y: x / np.inf + y,
}


def check_against_float64(library, function, dtype, scale):
    A, B = np.random.default_rng(0).standard_normal((2, 2, 3, 4)).astype(dtype)
    x, y = ScaledArray(A, 2 * scale), ScaledArray(B, scale / 2)
    expected, got = exact(function(np, exact(x), exact(y))), run(library, function, x, y)
    tolerance = 4 * float(ml_dtypes.finfo(dtype).eps) * abs(expected).max()
    np.testing.assert_allclose(exact(got), expected, 0, tolerance, strict=True)
    return got


@slow_in_jax
@pytest.mark.parametrize("name", SCALE_FREE)
@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_rules_reach_beyond_the_range_of_the_data(name, dtype, library):
    for scale in (2.0**-30, 2.0**30):
        got = check_against_float64(library, SCALE_FREE[name], dtype, scale)
        assert got.dtype == dtype if isinstance(got, ScaledArray) else got.dtype.kind in "bi"


@slow_in_jax
@pytest.mark.parametrize("name", ON_VALUES)
def test_other_operations_have_the_right_values(name, library):
    check_against_float64(library, ON_VALUES[name], np.float16, 1.0)


@slow_in_jax
def test_scales_of_the_untabulated_rules(library):
    x = ScaledArray(np.ones((2, 3, 20), ml_dtypes.bfloat16), 8)
    for function, scale in [
        (lambda xp, x: x @ x.swapaxes(1, 2), 8 * 8 * 4),
        (lambda xp, x: xp.tensordot(x, x, 3), 8 * 8 * 8),
        (lambda xp, x: x.mean(axis=2), 8 * 4 / 16),
        (lambda xp, x: x.prod(axis=1), 8**3),
        (lambda xp, x: x * xp.full(20, 0.3, x.dtype), 8 / 4),
        (lambda xp, x: x * 0, 0),
        (lambda xp, x: xp.minimum(np.inf, x), 8),
        (lambda xp, x: xp.tanh(x), 1),
    ]:
        y = run(library, function, x)
        assert (y.scale, y.scale.dtype, y.dtype) == (scale, np.float32, x.dtype)


@slow_in_jax
@pytest.mark.parametrize("mask", [-np.inf, np.finfo(np.float32).min])
def test_a_mask_leaves_the_other_elements_alone(mask, library):
    x = ScaledArray(np.float32([1.1, 2.3]), 2**-40)
    y = run(library, lambda xp, x: xp.where(np.array([True, False]), x, mask), x)
    assert exact(y).tolist() == [exact(x)[0], float(mask)]


def test_set_scaling_to_one(library):
    y = run(library, lambda xp, x: sc.set_scaling(x, 1), ScaledArray(np.float16([3, 5]), 4))
    assert (y.data.tolist(), y.scale) == ([12, 20], 1)


def test_leaving_scaling(library):
    x = ScaledArray(np.float16([0, 2**-10]), 2**20)
    assert_same_values(run(library, lambda xp, x: sc.stop_scaling(x), x), np.float16([0, 1024]))
    data, scale = run(library, lambda xp, x: sc.get_data_scale(x), x)
    assert_same_values(data, x.data)
    assert_same_values(scale, x.scale)
    large = ScaledArray(np.float32([2**20]), 2**-20)
    assert_same_values(run(library, lambda xp, x: sc.stop_scaling(x, "f2"), large), np.float16([1]))


@slow_in_jax
@pytest.mark.parametrize("norm", ["max", "l1", "l2"])
def test_dynamic_rescaling_keeps_values_beside_an_infinity(norm, library):
    x = ScaledArray(np.float16([3, np.inf]), 4)
    y = library.scalify(getattr(sc, f"dynamic_rescale_{norm}"))(x)
    assert exact(y).tolist() == [12, np.inf]


def test_plain_arrays_are_not_rescaled(library):
    x = library.array(np.float16([3, 500]))
    for y in (sc.set_scaling(x, 4), sc.rebalance(x, 4), sc.dynamic_rescale_l2(x)):
        assert_same_values(y, x)
    data, scale = sc.get_data_scale(x)
    assert (data.tolist(), scale) == ([3, 500], 1)


def test_cast_acts_on_the_data(library):
    x = ScaledArray(np.float32([1.1, 300, 2**-8]), 2**20)
    y = library.scalify(partial(sc.cast_on_forward, dtype=ml_dtypes.float8_e4m3fn))(x)
    assert_same_values(y.data, x.data.astype(ml_dtypes.float8_e4m3fn))
    assert y.scale == x.scale


def test_conversions(library):
    arrays = {"w": library.array(np.float16([1, 6])), "n": np.arange(2), "s": -6.0, "flag": True}
    scaled = sc.as_scaled_array(arrays)
    assert scaled["w"].data is arrays["w"] and scaled["w"].scale == 1
    assert (scaled["s"].data, scaled["s"].scale) == (-1.5, 4)
    assert scaled["n"] is arrays["n"] and scaled["flag"] is True
    assert sc.as_scaled_array(scaled, 8)["w"] is scaled["w"]
    assert_same_values(sc.asarray(scaled, np.float32)["n"], np.float32([0, 1]))
    # A scale takes the data's precision, as in the original, but not its range.
    w, scale = np.float16([1, 6, 0.3]), np.float32(0.7)
    assert_same_values(sc.as_scaled_array(library.array(w), scale).data, w / np.float16(scale))
    assert_same_values(ScaledArray(library.array(w), scale).to_array(), w * np.float16(scale))
    assert exact(sc.as_scaled_array(arrays["w"], 2**17)).tolist() == [1, 6]


def test_numpy_interplay():
    x, total = ScaledArray(np.float16([1, 3]), 4), np.ones(2, np.float16)
    total += x
    assert total.tolist() == [5, 13] and np.asarray(x).tolist() == [4, 12]
    assert (x * np.float32([1, 2])).dtype == np.float32
    assert exact(x * 2.0**-60).tolist() == [2.0**-58, 3 * 2.0**-58]
    assert [float(each) for each in 1 - x] == [-3, -11]
    assert np.allclose(x, [4, 12]) and float(np.add.reduce(x)) == 16
    assert np.where(x - 4, 1, 0).tolist() == [0, 1]
    assert float(ScaledArray(np.ones((4096, 2), np.float16), 1).sum(0)[0]) == 4096
    for write in (lambda: np.copyto(x, total), lambda: np.add(total, total, out=x)):
        with pytest.raises(ValueError, match="read-only"):
            write()


def test_trees():
    Pair = namedtuple("Pair", "first second")
    x = ScaledArray(np.float32([1.5]), 4)
    nested = {"b": Pair(x, None), "a": [np.arange(2), (x,)]}
    leaves, structure = tree.flatten(nested)
    assert leaves[1:] == [x, x] and tree.structure(nested) == structure
    assert tree.unflatten(structure, "pqr") == {"a": ["p", ("q",)], "b": Pair("r", None)}
    for floating_only, first in [(True, np.int64), (False, np.float16)]:
        cast = tree.leaves(tree.astype(nested, np.float16, floating_only))
        assert [leaf.dtype for leaf in cast] == [first, np.float16, np.float16]
        assert cast[1].scale == 4
    assert tree.all([x, 1]) and not tree.all([x, x * 0])


def test_config_nests_and_belongs_to_a_thread():
    x = np.ones(2, np.float16)
    with ScalifyConfig(Pow2RoundMode.UP) as outer:
        with ScalifyConfig(scale_dtype=np.float16):
            assert sc.as_scaled_array(x).scale.dtype == np.float16
        assert sc.get_scalify_config() is outer
        assert sc.as_scaled_array(x).scale.dtype == np.float32
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(sc.get_scalify_config).result() == ScalifyConfig()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ScaledArray([1, 2], 1), TypeError, "must be floats"),
        (lambda: ScaledArray([1.0], [1.0]), ValueError, "must be a scalar"),
        (lambda: ScaledArray([1.0], -2), ValueError, "negative"),
        (lambda: sc.as_scaled_array(np.ones(2), 0), ValueError, "scale of 0"),
        (lambda: sc.pow2_round([3]), TypeError, "floats"),
        (lambda: ScalifyConfig(3), ValueError, "Pow2RoundMode"),
        (lambda: ScalifyConfig(scale_dtype=np.int8), TypeError, "float type"),
        (lambda: tree.map(max, [1], [1, 2]), ValueError, "differ in structure"),
        (lambda: tree.unflatten(tree.structure([1]), []), ValueError, "1 leaves, not 0"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_jax_is_optional():
    script = """
import sys
from fp8ref.scalify import as_scaled_array, dynamic_rescale_max
dynamic_rescale_max(as_scaled_array([3.0])[0] + 1)
assert "jax" not in sys.modules
sys.modules["jax"] = None
import fp8ref.jax
"""
    errors = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert 'pip install ".[jax]"' in errors


@pytest.mark.parametrize("scale", [2.0**-30, 2.0**20])
@pytest.mark.parametrize(
    "function",
    [
        lambda xp, x: x**0.5,
        lambda xp, x: x**2.0,
        lambda xp, x: x ** np.int64(2),
        lambda xp, x: x + xp.zeros_like(x),
        lambda xp, x: xp.pad(x, 1, mode="constant"),
        lambda xp, x: x.sum(dtype=np.float32),
        lambda xp, x: x.mean(dtype=np.float32),
        lambda xp, x: xp.einsum("i,i", x, x),
        lambda xp, x: xp.linalg.norm(x),
        lambda xp, x: xp.log1p(x),
        lambda xp, x: xp.tanh(x),
    ],
)
def test_values_beyond_the_datas_range_survive_any_spelling(library, function, scale):
    x = ScaledArray(library.array(np.float16([1, 2])), scale)
    got = library.scalify(partial(function, library.xp))(x)
    np.testing.assert_allclose(
        sc.asarray(got, np.float32), function(np, np.array([1, 2]) * scale), 2e-3
    )


def test_a_bound_of_inf_suits_data_without_one():
    x = ScaledArray(np.array([1, -2], ml_dtypes.float8_e4m3fn), 4)
    assert sc.asarray(np.maximum(x, -np.inf), np.float32).tolist() == [4, -8]
