"""Quantising and dequantising whole models."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..codec.dtypes import FORMAT_OF, DType
from ..codec.functions import astype
from ..codec.operands import Array
from ..formats.arguments import as_choice
from ..scaling.functions import quantize
from ..scaling.quantized import Quantized, dequantized_dtype
from ..scaling.schemes import get_scheme
from .compressed import LAYOUTS, quantization_config, stored_parts
from .conventions import ACTIVATION_SCALE
from .layers import is_expert
from .model import CONFIG, QUANTIZATION, Model
from .output import Progress, write_model
from .selection import Patterns, Selection, check_finite, nothing_chosen
from .shards import PathLike

_DTYPE_KEYS = ("dtype", "torch_dtype")  # in a config; the second is transformers 4's


@dataclass
class Outcome:
    """The names of the tensors, by what became of them."""

    converted: dict[str, list[str]] = field(default_factory=dict)  # by scheme or convention
    left: dict[str, list[str]] = field(default_factory=dict)  # by reason
    dropped: list[str] = field(default_factory=list)  # scales for activations
    omitted_files: list[str] = field(default_factory=list)  # weights in other forms


def quantize_model(
    source: PathLike,
    output: PathLike,
    scheme: str,
    *,
    scale_rule: str | None = None,
    include: Patterns = (),
    exclude: Patterns = (),
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Outcome:
    """Writes a safetensors file or a model folder in the compressed-tensors layout.

    `scheme` is "fp8_channel", "fp8_block", "mxfp8", "mxfp4" or "nvfp4". It takes the linear layers'
    weights, or those that the shell-style patterns in `include` match, less those in `exclude`.
    `progress` is called with the number of tensors done, and the number in all.

    >>> import fp8ref as fp, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fp.save(f"{folder}/plain", {"fc.weight": np.eye(32), "norm.weight": np.ones(32)})
    ...     outcome = fp.quantize_model(f"{folder}/plain", f"{folder}/small", "mxfp4")
    >>> outcome.converted, outcome.left
    ({'mxfp4': ['fc.weight']}, {'a norm': ['norm.weight']})
    """
    scheme = as_choice("scheme", str(scheme).replace("-", "_"), tuple(LAYOUTS))
    resolved = get_scheme(scheme, scale_rule=scale_rule)
    model, outcome = Model(source), Outcome()
    model.check_unquantized()
    selection = Selection(model, include, exclude)
    wanted = (name for name in model.entries if not selection.why_unwanted(name))
    if scheme == "nvfp4" and not include and any(map(is_expert, wanted)):
        raise ValueError(  # leaving them plain would not load either
            "transformers misloads nvfp4 experts: choose mxfp4 or fp8_channel, or, for "
            "another runtime, name the layers with --include"
        )
    reasons = {
        name: selection.why_unwanted(name) or selection.why_unloadable(name, scheme)
        for name in model.entries
    }
    if not (chosen := [name for name, reason in reasons.items() if not reason]):
        raise nothing_chosen(reasons.values())
    outcome.converted[str(resolved)] = chosen

    def convert(name: str, array: Array) -> dict[str, Array]:
        if reason := reasons[name]:
            outcome.left.setdefault(reason, []).append(name)
            return {name: array}
        check_finite(name, array)
        return stored_parts(name, quantize(array, resolved))

    config = model.config | {QUANTIZATION: quantization_config(model, scheme, chosen)}
    outcome.omitted_files = write_model(model, Path(output), convert, config, overwrite, progress)
    return outcome


def _configured_dtype(model: Model) -> DType:
    config = model.config if model.is_folder else {}
    stated = next(filter(None, map(config.get, _DTYPE_KEYS)), "float32")
    if stated not in ("float64", "float32", "float16", "bfloat16"):
        raise ValueError(f"the dtype in {model.path / CONFIG} is {stated!r}: give --dtype")
    return np.dtype(stated)


def dequantize_model(
    source: PathLike,
    output: PathLike,
    dtype: DTypeLike | None = None,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Outcome:
    """Writes a copy with plain weights: of `dtype`, or else of the type in the model's config, or
    else float32.

    >>> import fp8ref as fp, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fp.save(f"{folder}/small", {"fc.weight": fp.quantize([[1, 2.5, 13]], "mxfp4")})
    ...     outcome = fp.dequantize_model(f"{folder}/small", f"{folder}/plain", "float16")
    ...     fp.load(f"{folder}/plain")
    {'fc.weight': array([[ 1.,  2., 12.]], dtype=float16)}
    """
    model, outcome = Model(source), Outcome()
    resolved = _configured_dtype(model) if dtype is None else dequantized_dtype(dtype)
    if not model.groups and not any(
        entry.dtype.startswith(("F8", "F4")) for entry in model.entries.values()
    ):
        raise ValueError(f"{source} has no quantised weights")

    def convert(name: str, tensor: Any) -> dict[str, Array]:
        if isinstance(tensor, Quantized):
            outcome.converted.setdefault(model.groups[name].convention, []).append(name)
            return {name: tensor.dequantize(resolved)}
        quantized_layer = f"{name.rpartition('.')[0]}.weight" in model.groups
        if ACTIVATION_SCALE.search(name) and (quantized_layer or tensor.size == 1):
            outcome.dropped.append(name)
            return {}
        if tensor.dtype in FORMAT_OF and tensor.itemsize == 1:
            outcome.converted.setdefault(f"{tensor.dtype} with no scale", []).append(name)
            return {name: np.asarray(astype(tensor, resolved, saturate="propagate"))}
        outcome.left.setdefault("not quantised", []).append(name)
        return {name: tensor}

    config = {key: value for key, value in model.config.items() if key != QUANTIZATION}
    config |= {key: resolved.name for key in _DTYPE_KEYS if key in config}
    outcome.omitted_files = write_model(model, Path(output), convert, config, overwrite, progress)
    return outcome
