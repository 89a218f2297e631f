"""Other libraries' casts, each as a function from an array and a format's name to its result."""

import importlib
import os
import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from ..codec.operands import Array
from ..codec.tensors import to_torch
from ..formats import get_format

# Gives codes or values, or raises NotImplementedError for a case that it does not have.
Cast: TypeAlias = Callable[[Array, str], Any]


def _load(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"checking this target needs the package {error.name}: pip install {error.name}"
        ) from error


def _dtype_in(module: ModuleType, name: str) -> Any:
    dtype = get_format(name).dtype
    if dtype is None or not hasattr(module, dtype.name):
        raise NotImplementedError
    return getattr(module, dtype.name)


def _ml_dtypes(x: Array, name: str) -> Any:
    return x.astype(_dtype_in(_load("ml_dtypes"), name))


def _torch(device: str, x: Array, name: str) -> Any:
    torch = _load("torch")
    try:
        tensor = to_torch(x).to(device)
    except (AssertionError, RuntimeError) as error:  # how torch says that there is no such device
        raise ValueError(f"torch cannot use the device {device!r}: {error}") from error
    return (
        tensor.to(_dtype_in(torch, name))
        .view(torch.uint8)
        .cpu()
        .numpy()
        .view(get_format(name).code_dtype)
    )


def _jax(x: Array, name: str) -> Any:
    jax = _load("jax")
    if get_format(name).bits == 6:  # XLA has the types, but no conversions
        raise NotImplementedError
    with jax.enable_x64(True):
        return np.asarray(jax.numpy.asarray(x).astype(_dtype_in(jax.numpy, name)))


def _onnxruntime(saturate: int, x: Array, name: str) -> Any:
    helper, runtime, fmt = _load("onnx").helper, _load("onnxruntime"), get_format(name)
    if fmt.name not in (
        "e4m3",
        "e5m2",
        "e4m3fnuz",
        "e5m2fnuz",
        "e8m0",
        *["f16", "bf16"] * saturate,
    ):
        raise NotImplementedError
    # Its Python interface has no bfloat16 or FP8, so those come and go through exact casts.
    fed = x.astype(np.float32) if x.dtype.name == "bfloat16" else x
    kinds = [
        helper.np_dtype_to_tensor_dtype(np.dtype(t)) for t in (fed.dtype, x.dtype, fmt.dtype, "f4")
    ]
    nearest = {} if fmt.zero else {"round_mode": "nearest"}
    nodes = [
        helper.make_node("Cast", ["fed"], ["x"], to=kinds[1]),
        helper.make_node("Cast", ["x"], ["y"], to=kinds[2], saturate=saturate, **nearest),
        helper.make_node("Cast", ["y"], ["read"], to=kinds[3]),
    ]
    ends = (
        [helper.make_tensor_value_info(end, kind, [None])]
        for end, kind in (("fed", kinds[0]), ("read", kinds[3]))
    )
    model = helper.make_model_gen_version(
        helper.make_graph(nodes, "cast", *ends), opset_imports=[helper.make_opsetid("", 24)]
    )
    options = runtime.SessionOptions()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return runtime.InferenceSession(model.SerializeToString(), options).run(None, {"fed": fed})[0]


def _gfloat(x: Array, name: str) -> Any:
    gfloat, known, fmt = _load("gfloat"), _load("gfloat.formats"), get_format(name)
    theirs = {"f16": "binary16", "bf16": "bfloat16"}.get(fmt.name, f"ocp_{fmt}")
    if not (info := getattr(known, f"format_info_{theirs}", None)) or not fmt.signed:
        raise NotImplementedError  # it does not bring negative values into an unsigned format
    return gfloat.round_ndarray(info, x.astype(np.float64), sat=fmt.nan_code is None)


def _users_function(target: str) -> Cast:
    module, _, name = target.partition(":")
    sys.path.insert(0, os.getcwd())  # as `python -m` would, for a module in the current folder
    try:
        function: Cast = getattr(importlib.import_module(module.removesuffix(".py")), name)
    except Exception as error:
        raise ValueError(f"cannot load {target}: {type(error).__name__}: {error}") from error
    finally:
        del sys.path[0]
    return function


def casts_of(target: str | Cast, device: str = "cpu") -> dict[str, Cast]:
    """A target's casts, by the label of each variant."""
    if callable(target):
        return {"": target}
    known: dict[str, dict[str, Cast]] = {
        "ml_dtypes": {"": _ml_dtypes},
        "torch": {"": partial(_torch, device)},
        "jax": {"": _jax},
        "onnxruntime": {f"saturate={flag}": partial(_onnxruntime, flag) for flag in (1, 0)},
        "gfloat": {"": _gfloat},
    }
    if device != "cpu" and target.lower() != "torch":
        raise ValueError("only torch takes a device")
    if ":" in target:
        return {"": _users_function(target)}
    if target.lower() not in known:
        raise ValueError(
            f"unknown target {target!r}: choose from {', '.join(known)} or MODULE:FUNCTION"
        )
    return known[target.lower()]
