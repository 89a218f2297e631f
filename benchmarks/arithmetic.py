"""Elementwise arithmetic and matrix products."""

import operator
from collections.abc import Iterator
from functools import partial
from math import isqrt

import numpy as np
from harness import Peer, Row, installed

import fp8ref as fp

apytypes, mmaemu, torch = map(installed, ["apytypes", "mmaemu", "torch"])
OPERATORS = {"add": operator.add, "multiply": operator.mul, "divide": operator.truediv}


def as_apytypes(codes: np.ndarray, fmt: fp.Format):
    return apytypes.APyFloatArray.from_bits(
        codes.astype(np.uint64), fmt.exponent_bits, fmt.mantissa_bits
    )


def same_values(fmt: fp.Format, ours, theirs: np.ndarray) -> bool:
    codes = ours[0] if isinstance(ours, tuple) else ours
    return np.array_equal(fp.decode(codes, fmt), theirs.astype(np.float32), equal_nan=True)


def elementwise(x: np.ndarray, operation: str, name: str, must_reach: float, **keywords) -> Row:
    fmt, python = fp.get_format(name), OPERATORS.get(operation)
    operands = [fp.encode(np.roll(x, shift), fmt) for shift in range(2 if python else 3)]
    peers, agree = {}, partial(same_values, fmt)
    if python and not keywords:
        peers[fmt.dtype.type.__module__] = Peer(
            partial(python, *(c.view(fmt.dtype) for c in operands))
        )
    if python and not keywords and torch and fmt.bits == 16:
        tensors = (fp.to_torch(codes.view(fmt.dtype)) for codes in operands)
        peers["torch"] = Peer(partial(python, *tensors), fp.from_torch)
    if apytypes and fmt.specials == "ieee":
        arrays = [as_apytypes(codes, fmt) for codes in operands]
        peers["APyTypes"] = Peer(
            partial(python or (lambda a, b, c: a * b + c), *arrays), lambda r: r.to_numpy()
        )
    if not python:  # APyTypes has no fused form, and rounds twice

        def agree(ours: np.ndarray, theirs: np.ndarray) -> bool:
            return np.mean(fp.decode(ours, fmt) == theirs) > 0.5

    label = ", ".join([f"{name} {operation}", *keywords])
    work = partial(getattr(fp, operation), *operands, fmt, **keywords)
    return Row(
        label, work, x.size, peers, must_reach, "APyTypes" if must_reach == 1 else None, agree
    )


def products(x: np.ndarray) -> Iterator[Row]:
    side = isqrt(x.size)
    matrix = x[: side * side].reshape(side, side) / x.std()
    a, b = fp.encode(matrix, "e4m3"), fp.encode(matrix[::-1], "e4m3")
    blas = (
        "float64 BLAS",
        partial(np.matmul, matrix.astype(np.float64), matrix[::-1].astype(np.float64)),
    )
    label = f"{side}x{side} matmul, per multiply-add"

    for ours, theirs, must_reach in (("h100_wgmma", "hopper", 20), ("ada_mma", "ada", None)):
        peers = {}
        if mmaemu:
            from mmaemu.model.chain import chain_gemm

            tensors = torch.from_numpy(a), torch.from_numpy(b.T.copy())
            peers["mmaemu"] = Peer(
                partial(chain_gemm, *tensors, fmt_a="e4m3", fmt_b="e4m3", preset=theirs)
            )
        work = partial(fp.matmul, a, b, "e4m3", accumulator=ours)
        yield Row(f"{ours} {label}", work, side**3, peers, must_reach)
    yield Row(f"exact e4m3 {label}", partial(fp.matmul, a, b, "e4m3"), side**3, within=(*blas, 1.5))
    for name in ("e5m2", "bf16"):
        codes = fp.encode(matrix, name)
        yield Row(f"exact {name} {label}", partial(fp.matmul, codes, codes, name), side**3)
    yield Row(f"fma_f32 {label}", partial(fp.matmul, a, b, "e4m3", accumulator="fma_f32"), side**3)


def rows(x: np.ndarray) -> Iterator[Row]:
    for name in ("e4m3", "e4m3ieee", "e5m2"):
        yield from (elementwise(x, operation, name, 12) for operation in ("add", "multiply"))
    for name in ("e5m2", "f16", "bf16"):
        operations = ["divide", "fma"] if name == "e5m2" else ["add", "multiply", "divide", "fma"]
        yield from (elementwise(x, operation, name, 1) for operation in operations)
        yield elementwise(x, "add", name, 1, flags=True)
    yield from products(x)
