"""The training recipes beside their originals, and a simulated training step."""

import os
import sys
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from unittest.mock import MagicMock

import ml_dtypes
import numpy as np
from harness import Peer, Row, installed

import fp8ref as fp
from fp8ref.recipes import aqt, keras
from fp8ref.recipes.unit_scaling import FPFormat

os.environ.setdefault("KERAS_BACKEND", "numpy")
jax, torch = map(installed, ["jax", "torch"])


def jax_peers(name: str, function, x: np.ndarray) -> dict[str, Peer]:
    """As a user calls it, and compiled without the pass that would remove its rounding."""
    on_device = jax.device_put(x)
    compiled = jax.jit(function, compiler_options={"xla_disable_hlo_passes": "algsimp"})
    return {
        name: Peer(lambda: function(on_device).block_until_ready()),
        f"{name} under jit": Peer(lambda: compiled(on_device).block_until_ready()),
    }


def aqt_rows(x: np.ndarray) -> Iterator[Row]:
    # AQT imports these, and does not use them. Left in place, they would mislead Matplotlib.
    unused = ["tensorflow.compiler.xla.service".rsplit(".", depth)[0] for depth in range(4)]
    sys.modules.update(dict.fromkeys(unused, MagicMock()))
    theirs = import_module("aqt.jax_legacy.jax.quantization")
    for name in unused:
        del sys.modules[name]

    def weights(ops, prec, w):
        prec = prec or ops.FloatQuant(True, ops.FloatQuant.FloatPrec(-11, 4, 3))
        return ops.create_weights_fake_quant(w, weight_params=ops.WeightParams(prec, False, (0,)))

    for array in (x, x.astype(ml_dtypes.bfloat16)):
        peers = jax_peers("AQT", lambda a: theirs.fp_cast.downcast_sat_ftz(a, -11, 4, 3), array)
        work = partial(aqt.downcast_sat_ftz, array, -11, 4, 3)
        yield Row(f"downcast_sat_ftz, {array.dtype}", work, x.size, peers, 5, "AQT", np.array_equal)
    for label, prec in [("float", None), ("int8", 8)]:
        peers = jax_peers("AQT", partial(weights, theirs.QuantOps, prec), x)
        work = partial(weights, aqt.QuantOps, prec, x)
        yield Row(f"QuantOps weights, {label}", work, x.size, peers, 5, "AQT", np.allclose)


def keras_rows(x: np.ndarray) -> Iterator[Row]:
    theirs = import_module("keras").quantizers
    for dtype in ("float32", "bfloat16", "float16"):
        array = x.astype(dtype)
        arguments = array, np.float32(0.01), "float8_e4m3fn", dtype
        peers = {"Keras": Peer(partial(theirs.quantize_and_dequantize, *arguments))}
        work = partial(keras.quantize_and_dequantize, *arguments)
        yield Row(f"quantize_and_dequantize, {dtype}", work, x.size, peers, 5)

        peers = {"Keras": Peer(partial(theirs.abs_max_quantize, array, -1), lambda pair: pair[0])}
        work = partial(keras.abs_max_quantize, array, -1)
        yield Row(f"abs_max_quantize, {dtype}", work, x.size, peers, 5, agree=first_is_equal)

    def keras_step(history=np.zeros(1024, np.float32), scale=np.float32(1)):  # noqa: B008
        theirs.compute_float8_scale(history.max(), scale, np.float32(448))
        theirs.compute_float8_amax_history(x, history)
        return theirs.quantize_and_dequantize(x, scale, "float8_e4m3fn", "float32")

    work = partial(fp.DelayedScaling(rule="keras"), x)
    yield Row("DelayedScaling", work, x.size, {"Keras": Peer(keras_step)}, 5)


def first_is_equal(ours: tuple, theirs: np.ndarray) -> bool:
    return np.array_equal(ours[0], theirs)


def unit_scaling_rows(x: np.ndarray) -> Iterator[Row]:
    theirs, tensor = import_module("unit_scaling.formats"), torch.from_numpy(x)
    for rounding in ("stochastic", "nearest"):
        peers = {"unit-scaling": Peer(partial(theirs.FPFormat(4, 3, rounding).quantise, tensor))}
        work = partial(FPFormat(4, 3, rounding).quantise, tensor)
        close = partial(np.allclose, rtol=0.13, atol=2**-10)
        agree = close if rounding == "stochastic" else np.array_equal
        yield Row(f"FPFormat(4, 3).quantise, {rounding}", work, x.size, peers, 5, agree=agree)


def step_rows() -> Iterator[Row]:
    from fp8ref.torch import simulate_format, simulate_fp8

    def step(model, optimizer, tokens) -> None:
        optimizer.zero_grad()
        model(tokens).square().mean().backward()
        optimizer.step()

    for width, batch, length in [(128, 8, 64), (256, 8, 64), (768, 4, 128)]:
        block = torch.nn.TransformerEncoderLayer(width, 4, 4 * width, dropout=0, batch_first=True)
        tokens = torch.randn(batch, length, width)
        plain, fp8, mxfp4 = (
            partial(step, model, torch.optim.AdamW(model.parameters(), 1e-5), tokens)
            for model in (block, simulate_fp8(block), simulate_format(block, "mxfp4", "mxfp4"))
        )
        for name, work in [("simulate_fp8", fp8), ("MXFP4", mxfp4)]:
            label = f"{name} step of a transformer block of width {width}, per token"
            yield Row(label, work, batch * length, within=("float32", plain, 1.5))


def rows(flat: np.ndarray) -> Iterator[Row]:
    x = flat.reshape(-1, 256)
    for library, its_rows in [
        ("keras", keras_rows),
        ("unit_scaling", unit_scaling_rows),
        ("aqt", aqt_rows),
    ]:
        if installed(library):
            yield from its_rows(x)
    if torch:
        yield from step_rows()
