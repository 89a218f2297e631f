"""The cells of the matrix: every public name, and each thing that varies around a usual call."""

import io
import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from math import isqrt
from pathlib import Path

import ml_dtypes
import numpy as np
from codec import cast_peers
from harness import Work, best_seconds, installed
from inputs import DATA

import fp8ref as fp
from fp8ref import scalify
from fp8ref.formats import ROUNDINGS, named_formats
from fp8ref.recipes import aqt, keras
from fp8ref.recipes.unit_scaling import FPFormat
from fp8ref.scaling.schemes import SCHEMES
from fp8ref.testing import assert_conforms

jax, torch = map(installed, ["jax", "torch"])
E4M3, E5M2, BF16 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, ml_dtypes.bfloat16
CUSTOM = ["e3m3", "e5m6", "e6m9", "e1m14", "e8m20", "Binary8p4se", "Binary8p7se", "Binary8p1uf"]


@dataclass
class Cell:
    name: str  # starts with the public name that it times
    work: Work
    operands: tuple = ()  # the arrays that it reads
    peer: Work | None = None
    elements: int | None = None  # for a matrix product, the multiply-adds


def call(function, *arguments, note: str = "", peer: Work | None = None, **keywords) -> Cell:
    arrays = tuple(a for a in arguments if hasattr(a, "nbytes") or isinstance(a, fp.Quantized))
    words = [a for a in arguments if isinstance(a, str) and "/" not in a]
    words += [f"{key}={v}" for key, v in keywords.items() if isinstance(v, str | int | tuple)]
    name = getattr(function, "__qualname__", type(function).__name__)
    label = " ".join([name, *words, f"({note})" if note else ""]).strip()
    return Cell(label, partial(function, *arguments, **keywords), arrays, peer)


def layouts(x: np.ndarray) -> dict[str, np.ndarray]:
    found = {"transposed": x.T, "strided": np.repeat(x, 2, -1)[:, ::2], "reversed": x[:, ::-1]}
    if x.itemsize > 1:
        found["byte-swapped"] = x.astype(x.dtype.newbyteorder())
    return found


def casting(x: np.ndarray, dtype) -> Work:
    """The quickest peer that takes these types and strides."""
    peers = {"NumPy": partial(x.astype, dtype)}
    with suppress(AttributeError, ImportError, TypeError, ValueError):
        if x.dtype != np.float64:  # which torch rounds twice
            peers["torch"] = partial(fp.to_torch(x).to, getattr(torch, np.dtype(dtype).name))
    if x.flags.c_contiguous and x.dtype in (np.float32, np.float16, BF16, E4M3, E5M2):
        peers |= {
            name: p.work for name, p in cast_peers(x.copy(), fp.get_format(np.dtype(dtype))).items()
        }
    for work in peers.values():
        work()
    seconds = best_seconds(peers, 1 if x.size < 1 << 22 else 0)
    return peers[min(seconds, key=seconds.get)]


def encoding(x: np.ndarray) -> Iterator[Cell]:
    for dtype in ("f8", "f2", BF16, E5M2, "i1", "i4", "i8", "g"):
        source = (x * 9).astype(dtype)
        yield call(fp.encode, source, "e4m3", note=source.dtype.name, peer=casting(source, E4M3))
    for fmt in [*named_formats()[:-2], *map(fp.get_format, CUSTOM)]:
        values = x if fmt.signed else abs(x)
        codes, dtype = fp.encode(values, fmt), fmt.dtype
        yield call(fp.encode, values, fmt.name, peer=dtype and casting(values, dtype))
        yield call(fp.decode, codes, fmt.name, peer=dtype and casting(codes.view(dtype), "f4"))
    for name in ("e4m3", "f16"):
        yield from (call(fp.encode, x, name, rounding=rounding) for rounding in ROUNDINGS[1:])
        for mode in [{"saturate": True}, {"flush": "after"}, {"flush_inputs": True}]:
            yield call(fp.encode, x, name, **mode)
        yield call(fp.encode, x, name, flags=True)
        yield call(fp.encode, x, name, rounding="stochastic", flags=True)
        yield call(fp.encode, x, name, profile="cuda")
    yield call(fp.encode, x, "e4m3", out=np.empty(x.shape, np.uint8), note="out")
    yield call(fp.encode, np.ma.masked_greater(x, 2), "e4m3", note="masked")
    yield call(fp.ufunc("encode", "e4m3"), x, note="raw")


def variations(x: np.ndarray) -> Iterator[Cell]:
    """The main functions, on each layout and kind of data."""
    kinds = {name: make(x.size).reshape(x.shape) for name, make in DATA.items()}
    for note, values in (kinds | layouts(x)).items():
        yield call(fp.encode, values, "e4m3", note=note, peer=casting(values, E4M3))
        yield call(fp.encode, values, "bf16", note=note, peer=casting(values, BF16))
        yield call(fp.round, values, "e4m3", note=note)
        yield call(fp.round, values, "e4m3", rounding="stochastic", rng=1, note=note)
        yield call(fp.quantize, values, "mxfp8", note=note)
        yield call(fp.fake_quantize, values, "nvfp4", note=note)
    for name in ("e4m3", "bf16"):
        codes = {kind: fp.encode(values, name) for kind, values in kinds.items()}
        for note, a in (codes | layouts(fp.encode(x, name))).items():
            yield call(fp.decode, a, name, note=note)
            yield call(fp.multiply, a, a, name, note=note)


def other_casts(x: np.ndarray) -> Iterator[Cell]:
    codes = fp.encode(x, "e4m3")
    yield call(fp.astype, x, "float8_e4m3fn", peer=casting(x, E4M3))
    yield call(fp.convert, codes, "e4m3", "e5m2", peer=casting(codes.view(E4M3), "float8_e5m2"))
    yield from (call(fp.decode, codes, "e4m3", dtype) for dtype in ("f64", "bf16", "f16"))
    for dtype in ("f8", "f2", BF16):
        yield call(fp.round, x.astype(dtype), "e4m3", note=np.dtype(dtype).name)
    yield call(fp.random_bits, 1, x.size)
    for name in ("e2m1", "e2m3"):
        narrow = fp.encode(x, name)
        yield call(fp.pack, narrow, name)
        yield call(fp.unpack, fp.pack(narrow, name), name, x.shape)


def arithmetic(x: np.ndarray) -> Iterator[Cell]:
    for name in ("e4m3", "bf16", "f16", "f32"):
        a, b = fp.astype(abs(x), name), fp.astype(np.roll(x, 1), name)
        library, operands = np, (a, b)
        if torch and name != "e4m3":
            library, operands = torch, (fp.to_torch(a), fp.to_torch(b))
        for function in (fp.add, fp.subtract, fp.multiply, fp.divide, fp.minimum, fp.maximum):
            peer = partial(getattr(library, function.__name__), *operands)
            yield call(function, a, b, note=name, peer=peer)
        yield call(fp.sqrt, a, note=name, peer=partial(library.sqrt, operands[0]))
        yield call(fp.compare, a, b, note=name)
        yield call(fp.fma, a, b, b, note=name)
    side = min(isqrt(x.size), 512)
    square = fp.encode(x.flat[: side**2], "e4m3").reshape(side, side)
    for unit in ("exact", "h100_wgmma", "h100_scaled_mm", "ada_mma", "fma_f32"):
        yield replace(call(fp.matmul, square, square, "e4m3", accumulator=unit), elements=side**3)
    corner = square[:16, :16]
    yield replace(call(fp.unrounded_matmul, corner, corner, "e4m3"), elements=len(corner) ** 3)


def scaling(x: np.ndarray, folder: Path) -> Iterator[Cell]:
    for scheme in ["e4m3", "int8", *SCHEMES]:
        yield call(fp.quantize, x, scheme)
        yield call(fp.fake_quantize, x, scheme)
        yield call(fp.dequantize, fp.quantize(x, scheme), note=scheme)
    for dtype in ("f8", "f2", BF16):
        source, note = x.astype(dtype), np.dtype(dtype).name
        yield from (call(f, source, "mxfp4", note=note) for f in (fp.quantize, fp.fake_quantize))
    yield call(fp.quantize, x, "mxfp4", rounding="stochastic")
    yield call(fp.quantize, x, "mxfp4", axis=0)
    q, path = fp.quantize(x, "mxfp4"), str(folder / "q.safetensors")
    yield call(fp.Quantized.dequantize, q, "f64")
    if x.shape[-1] % 32 == 0:
        yield call(fp.pack_gguf, q)
        yield call(fp.unpack_gguf, fp.pack_gguf(q), x.shape)
    yield Cell("save", partial(fp.save, path, {"w": q}), (q,))
    yield call(fp.load, path)


def training(x: np.ndarray) -> Iterator[Cell]:
    yield from (call(f, x) for f in (fp.Cast("e4m3"), fp.DelayedScaling(), FPFormat(4, 3).quantise))
    yield call(aqt.downcast_sat_ftz, x, -11, 4, 3)
    for prec in (8, aqt.FloatQuant(True, aqt.FloatQuant.FloatPrec(-11, 4, 3))):
        params, note = aqt.QuantOps.WeightParams(prec, axis=0), type(prec).__name__
        yield call(aqt.QuantOps.create_weights_fake_quant, x, weight_params=params, note=note)
    yield call(aqt.DynamicBounds(aqt.DynamicBounds.Hyper()), x)
    updating = aqt.GetBounds.Params(update_stats=True)
    yield call(aqt.GetBounds(aqt.GetBounds.Hyper(1)), x, bounds_params=updating)
    yield call(keras.abs_max_quantize, x, -1)
    yield call(keras.AbsMaxQuantizer(), x)
    yield call(keras.compute_float8_amax_history, x, np.zeros(16, "f4"))
    yield call(keras.quantize_and_dequantize, x, 0.01, "e4m3", "float32")

    half = x.astype("f2")
    s = scalify.scaled_array(half, 2)
    yield Cell("ScaledArray add", lambda: s + s, (half, half), lambda: half + half)
    yield Cell("ScaledArray multiply", lambda: s * s, (half, half), lambda: half * half)
    for name in scalify.__all__:
        function = getattr(scalify, name)
        if name.startswith(("dynamic", "asarray", "stop")):
            yield Cell(name, partial(function, s), (half,))
        elif name.endswith("ward"):
            yield Cell(name, partial(function, s, E4M3), (half,))
        elif name in ("set_scaling", "rebalance"):
            yield Cell(name, partial(function, s, 4), (half,))
        elif name.startswith("pow2"):
            yield call(function, x)
    yield call(scalify.as_scaled_array, half, 4)


def in_torch(x: np.ndarray) -> Iterator[Cell]:
    from fp8ref import torch as ft

    tensor = torch.from_numpy(x)
    leaf, layer = tensor.clone().requires_grad_(), torch.nn.Linear(x.shape[1], 4)
    for note, t in {"torch": tensor, "torch, transposed": tensor.T}.items():
        yield call(
            ft.quantize_forward,
            t,
            "e4m3",
            note=note,
            peer=lambda t=t: t.to(torch.float8_e4m3fn).float(),
        )
    yield call(ft.quantize_forward, tensor.bfloat16(), "mxfp4", note="torch, bfloat16")
    yield Cell(
        "quantize_backward (torch)",
        lambda: torch.autograd.grad(ft.quantize_backward(leaf, "e5m2"), leaf, tensor),
        (x,),
    )
    yield call(ft.DelayedScaling(), tensor, note="torch")
    yield call(ft.DelayedScalingLinear(x.shape[1], 4), tensor)
    yield Cell("simulate_fp8 forward", partial(ft.simulate_fp8(layer), tensor), (x,))
    yield Cell(
        "simulate_format forward",
        partial(ft.simulate_format(layer, "mxfp4", "mxfp4"), tensor),
        (x,),
    )


def in_jax(x: np.ndarray) -> Iterator[Cell]:
    from fp8ref import jax as fj

    def ready(function, operand=jax.device_put(x)) -> Work:  # noqa: B008
        return lambda: jax.block_until_ready(function(operand))

    forward, xla = (
        partial(fj.quantize_forward, fmt="e4m3"),
        ready(jax.jit(lambda a: a.astype(E4M3).astype("f4"))),
    )
    yield Cell("quantize_forward (JAX)", ready(forward), (x,), xla)
    yield Cell("quantize_forward (JAX, jit)", ready(jax.jit(forward)), (x,), xla)
    gradient = jax.grad(lambda a: (fj.quantize_backward(a, "e5m2") * a).sum())
    yield Cell("quantize_backward (JAX, jit)", ready(jax.jit(gradient)), (x,))
    scaled = scalify.scaled_array(jax.device_put(x), 2)
    yield Cell("scalify (JAX, jit)", ready(jax.jit(fj.scalify(lambda a: a * a + a)), scaled), (x,))


def array_cells(size: int, folder: Path) -> Iterator[Cell]:
    columns = next(n for n in (8192, 256, 40, 1) if (size % n == 0 and size >= 25 * n) or n == 1)
    x = DATA["gaussian"](size).reshape(-1, columns)
    for cells in (
        encoding,
        variations,
        other_casts,
        arithmetic,
        partial(scaling, folder=folder),
        training,
    ):
        yield from cells(x)
    yield from in_torch(x) if torch else ()
    yield from in_jax(x) if jax else ()


def fixed_cells(folder: Path) -> Iterator[Cell]:
    """Work that has no array size: descriptions, files and commands."""
    yield call(fp.Format, 4, 3, 9)
    yield from (call(f, "e4m3") for f in (fp.get_format, fp.get_scheme, fp.Scheme))
    yield from map(call, (fp.Accumulator, fp.active_target, scalify.ScalifyConfig))
    yield from map(call, (fp.get_include, fp.get_sources, fp.get_dpi_package))
    yield from (call(f, -11, 4, 3) for f in (aqt.get_bounds, aqt.sat_ftz_cast))
    yield call(keras.compute_float8_scale, 3, 1, 448)
    yield Cell("ufunc", partial(fp.ufunc, "encode", "e4m3"))
    if torch:
        from fp8ref.torch import quantized_calls, simulate_fp8

        yield call(fp.to_torch, np.zeros(9, E4M3))
        yield call(fp.from_torch, torch.zeros(9, dtype=torch.bfloat16))
        yield call(quantized_calls, simulate_fp8(torch.nn.Linear(2, 2)))

    dump, model, small = (str(folder / n) for n in ("v.txt", "m.safetensors", "s.safetensors"))
    weights = DATA["gaussian"](1 << 22).reshape(2048, -1).astype(BF16)
    fp.save(model, {f"layer{n}.weight": weights for n in range(4)})
    for operation in ("f32_to_e4m3", "f16_mulAdd", "bf16_to_mxfp4", "e4m3_dot32"):
        yield Cell(
            f"write_vectors {operation}", lambda o=operation: fp.write_vectors(o, io.BytesIO())
        )
        fp.write_vectors(operation, dump)
        yield call(fp.check, operation, dump)
    yield call(fp.write_testbench, "e4m3_mul", str(folder / "bench"))
    yield from (call(f, "ml_dtypes") for f in (fp.conform, assert_conforms))
    yield call(fp.selftest)
    yield call(fp.quantize_model, model, small, "nvfp4", overwrite=True)
    yield call(fp.dequantize_model, small, str(folder / "d.safetensors"), overwrite=True)
    yield call(fp.inspect_model, model)

    for command in [
        "--help",
        "formats",
        "explain 0.3 --format e4m3",
        "paths include",
        "selftest",
        "vectors bf16_to_e4m3 -o v.txt",
        "check bf16_to_e4m3 v.txt",
        "testbench e4m3_mul -o bench",
        "conform ml_dtypes",
        "quantize m.safetensors s.safetensors --scheme nvfp4 --overwrite",
        "dequantize s.safetensors d.safetensors --overwrite",
        "inspect m.safetensors",
    ]:
        words = [sys.executable, "-m", "fp8ref", *command.split()]
        run = partial(subprocess.run, words, cwd=folder, check=True, capture_output=True)
        yield Cell(f"fp8ref:{command}", run)
