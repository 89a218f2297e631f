"""Scaled and block formats."""

from collections.abc import Iterator
from functools import partial

import ml_dtypes
import numpy as np
from harness import Peer, Row, installed

import fp8ref as fp

jax, torch, torchao = map(installed, ["jax", "torch", "torchao"])


def fake_peers(x: np.ndarray) -> dict[str, Peer]:
    peers = {}
    if torch:
        tensor = torch.from_numpy(x)

        def in_torch():
            scale = tensor.abs().max() / 448
            return (tensor / scale).to(torch.float8_e4m3fn).float() * scale

        peers["torch"] = Peer(in_torch)
    if jax:

        @jax.jit
        def in_xla(a):
            scale = abs(a).max() / 448
            return (a / scale).clip(-448, 448).astype(ml_dtypes.float8_e4m3fn).astype(
                a.dtype
            ) * scale

        on_device = jax.device_put(x)
        peers["XLA"] = Peer(lambda: in_xla(on_device).block_until_ready())
    return peers


def nearly_all_equal(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """XLA multiplies by reciprocals, which moves the last bit and the odd tie."""
    return np.isclose(ours, theirs, rtol=1e-6, atol=0).mean() > 0.999


def torchao_peer(x: np.ndarray, name: str) -> dict[str, Peer]:
    if not torchao:
        return {}
    from torchao.prototype.mx_formats.mx_tensor import to_mx
    from torchao.prototype.mx_formats.nvfp4_tensor import nvfp4_quantize

    tensor = torch.from_numpy(x)
    work = {
        "mxfp8": lambda: to_mx(tensor, torch.float8_e4m3fn, 32),
        "mxfp4": lambda: to_mx(tensor, torch.float4_e2m1fn_x2, 32),
        "nvfp4": lambda: nvfp4_quantize(tensor, 16, tensor.abs().max() / 2688),
    }[name]
    return {"torchao": Peer(work, lambda result: result[1].view(torch.uint8).numpy())}


def same_codes(q: fp.Quantized, theirs: np.ndarray) -> bool:
    codes = q.codes if theirs.size == q.codes.size else fp.pack(q.codes, "e2m1")
    return codes.tobytes() == theirs.tobytes()


def rows(flat: np.ndarray) -> Iterator[Row]:
    x, n = flat.reshape(-1, 256), flat.size
    work = partial(fp.fake_quantize, x, "e4m3")
    yield Row("fake_quantize e4m3, one scale", work, n, fake_peers(x), 5, agree=nearly_all_equal)
    for name, must_reach, keywords in [
        ("mxfp8", 6, {}),
        ("mxfp4", 15, {}),
        ("nvfp4", 15, {"scale_rule": "torchao"}),
    ]:
        work = partial(fp.quantize, x, name, **keywords)
        yield Row(f"quantize {name}", work, n, torchao_peer(x, name), must_reach, agree=same_codes)

    best = "mxfp8", partial(fp.quantize, x, "mxfp8"), 2
    for label, work in {
        "dequantize mxfp8": fp.quantize(x, "mxfp8").dequantize,
        "dequantize nvfp4 to bfloat16": partial(
            fp.quantize(x, "nvfp4").dequantize, ml_dtypes.bfloat16
        ),
        "quantize mxfp8 from bfloat16": partial(fp.quantize, x.astype(ml_dtypes.bfloat16), "mxfp8"),
        "quantize mxfp8 along the first axis": partial(fp.quantize, x, "mxfp8", axis=0),
        "quantize mxfp8, transposed": partial(fp.quantize, x.T, "mxfp8"),
        "quantize e4m3 in 128x128 tiles": partial(fp.quantize, x, "fp8_block"),
        "quantize mxint8": partial(fp.quantize, x, "mxint8"),
    }.items():
        yield Row(label, work, n, within=best)
