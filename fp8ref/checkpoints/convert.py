"""Quantising and dequantising whole models."""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..codec.dtypes import FORMAT_OF
from ..codec.functions import astype
from ..codec.operands import Array
from ..codec.resolve import value_dtype
from ..formats.format import as_choice
from ..scaling.functions import quantize
from ..scaling.packing import pack
from ..scaling.quantized import Quantized
from ..scaling.schemes import SCHEMES, get_scheme
from .conventions import ACTIVATION_SCALE
from .models import Model
from .selection import NOT_LINEAR, check_finite, check_patterns, why_left

PathLike = str | os.PathLike[str]
Progress = Callable[[int, int], object]  # tensors done, and in all

_E8M0_GROUPS = {"strategy": "group", "group_size": 32, "scale_dtype": "torch.uint8"}
# What compressed-tensors calls each scheme: its format, and the arguments for its weights.
LAYOUTS: dict[str, tuple[str, dict[str, Any]]] = {
    "fp8_channel": ("float-quantized", {"strategy": "channel"}),
    "fp8_block": ("float-quantized", {"strategy": "block", "block_structure": [128, 128]}),
    "mxfp8": ("mxfp8-quantized", _E8M0_GROUPS),
    "mxfp4": ("mxfp4-pack-quantized", _E8M0_GROUPS),
    "nvfp4": (
        "nvfp4-pack-quantized",
        {"strategy": "tensor_group", "group_size": 16, "scale_dtype": "torch.float8_e4m3fn"},
    ),
}
# GPT-2 and its kin store these transposed. Other families use the names for linear layers.
_CONV1D = re.compile(r"(^|\.)h\.\d+\.(attn|mlp)\.(c_attn|c_proj|c_fc)\.weight$")
_LINEAR_FAMILIES = ("gpt_bigcode", "gpt_neo", "qwen")
# transformers fuses experts as it loads them, and mishandles the scales of these schemes.
_UNSAFE_FOR_EXPERTS = ("fp8_block", "mxfp8", "nvfp4")


@dataclass
class Outcome:
    """The names of the tensors, by what became of them."""

    converted: dict[str, list[str]] = field(default_factory=dict)
    left: dict[str, list[str]] = field(default_factory=dict)
    dropped: list[str] = field(default_factory=list)
    omitted_files: list[str] = field(default_factory=list)


def _compressed(name: str, q: Quantized) -> dict[str, Array]:
    fmt, e8m0 = q.scheme.element_format, q.scheme.scale_format.name == "e8m0"
    parts = {f"{name}_scale": q.scales.view(np.uint8) if e8m0 else q.scales}
    if fmt.bits == 8:
        return parts | {name: q.codes.view(np.dtype(fmt.dtype))}
    parts[f"{name}_packed"] = pack(q.codes, fmt, "torch")
    if not e8m0:  # a divisor, where ours multiplies
        parts[f"{name}_global_scale"] = np.array(
            [min(1 / float(q.tensor_scale), 2.0**127)], np.float32
        )
    return parts


def _counting(
    model: Model, convert: Callable[[str, Any], Any], progress: Progress | None
) -> Callable[[str, Any], Any]:
    done = iter(range(1, model.tensor_count + 1))

    def counted(name: str, tensor: Any) -> Any:
        converted = convert(name, tensor)
        if progress:
            progress(next(done), model.tensor_count)
        return converted

    return counted


def quantize_model(
    source: PathLike,
    output: PathLike,
    scheme: str,
    *,
    scale_rule: str | None = None,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Outcome:
    """Writes a safetensors file or a model folder in the compressed-tensors layout.

    `scheme` is "fp8_channel", "fp8_block", "mxfp8", "mxfp4" or "nvfp4". It takes the linear layers'
    weights, or those that the shell-style patterns in `include` match, less those in `exclude`.
    """
    key = as_choice("scheme", scheme.replace("-", "_"), tuple(LAYOUTS))
    resolved, (layout, arguments) = get_scheme(SCHEMES[key], scale_rule=scale_rule), LAYOUTS[key]
    model, outcome = Model(Path(source)), Outcome()
    if model.groups:
        raise ValueError(
            f"{source} is quantised already ({model.groups[0].name} is "
            f"{model.groups[0].convention}): dequantize it first"
        )
    check_patterns(model, *include, *exclude)
    group, ignored = arguments.get("group_size", 1), {"lm_head"}
    family = (model.config or {}).get("model_type")
    for name, entry in model.entries.items():
        reason = why_left(name, entry, include, exclude)
        if not reason and name.rpartition(".")[2] != "weight":
            reason = "not named weight, as the layout needs"
        if not reason and _CONV1D.search(name) and family not in _LINEAR_FAMILIES:
            reason = "a transposed Conv1D layer"
        if not (reason or include) and ".experts." in name and key in _UNSAFE_FOR_EXPERTS:
            if key == "nvfp4":  # leaving them plain would not load either
                raise ValueError(
                    "transformers misloads nvfp4 experts: choose mxfp4 or fp8_channel, or, for "
                    "another runtime, name the layers with --include"
                )
            reason = f"an expert, which transformers misloads as {key}"
        if not reason and entry.shape[1] % group:
            reason = f"rows that are not a multiple of {group} long"
        names = outcome.left if reason else outcome.converted
        names.setdefault(reason or str(resolved), []).append(name)
        if reason and len(entry.shape) == 2 and name.endswith(".weight"):
            ignored.add(name.removesuffix(".weight"))
    if not (chosen := set(outcome.converted.get(str(resolved), ()))):
        raise ValueError(
            f"no tensor to quantise: every one is {' or '.join(outcome.left) or 'missing'}"
        )

    weights = {
        "num_bits": resolved.element_format.bits,
        "type": "float",
        "symmetric": True,
        "dynamic": False,
    }
    embeddings = any(re.search(NOT_LINEAR["an embedding"], name.lower()) for name in chosen)
    targets = ["Linear", *["Embedding"] * embeddings]
    config = {
        "quant_method": "compressed-tensors",
        "format": layout,
        "quantization_status": "compressed",
        "config_groups": {
            "group_0": {"targets": targets, "format": layout, "weights": weights | arguments}
        },
        "ignore": sorted(name for name in ignored if f"{name}.weight" not in chosen),
    }

    def convert(name: str, array: Array) -> dict[str, Array]:
        if name not in chosen:
            return {name: array}
        check_finite(name, array)
        return _compressed(name, quantize(array, resolved))

    outcome.omitted_files = model.write(
        Path(output), _counting(model, convert, progress), config, overwrite
    )
    return outcome


def dequantize_model(
    source: PathLike,
    output: PathLike,
    dtype: DTypeLike | None = None,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
) -> Outcome:
    """Writes a copy with plain weights: of `dtype`, or else of the type in the model's config, or
    else float32."""
    model, outcome = Model(Path(source)), Outcome()
    config = model.config or {}
    chosen = value_dtype(dtype or config.get("dtype") or config.get("torch_dtype") or "float32")
    if chosen not in FORMAT_OF or chosen.itemsize < 2:
        raise ValueError(f"dequantize gives float64, float32, float16 or bfloat16, not {chosen}")
    conventions = {group.name: group.convention for group in model.groups}
    if not conventions and not any(
        entry.dtype.startswith(("F8", "F4")) for entry in model.entries.values()
    ):
        raise ValueError(f"{source} has no quantised weights")

    def convert(name: str, tensor: Any) -> dict[str, Array]:
        if isinstance(tensor, Quantized):
            outcome.converted.setdefault(conventions[name], []).append(name)
            return {name: tensor.dequantize(chosen)}
        quantised_layer = f"{name.rpartition('.')[0]}.weight" in conventions
        if ACTIVATION_SCALE.search(name) and (quantised_layer or tensor.size == 1):
            outcome.dropped.append(name)
            return {}
        if tensor.dtype in FORMAT_OF and tensor.itemsize == 1:
            outcome.converted.setdefault(f"{tensor.dtype} with no scale", []).append(name)
            return {name: np.asarray(astype(tensor, chosen, saturate="propagate"))}
        outcome.left.setdefault("not quantised", []).append(name)
        return {name: tensor}

    changes = [("dtype", chosen.name), ("torch_dtype", chosen.name)]
    outcome.omitted_files = model.write(
        Path(output), _counting(model, convert, progress), None, overwrite, changes
    )
    return outcome
