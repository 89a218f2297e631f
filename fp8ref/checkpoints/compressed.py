"""The compressed-tensors layout, which `quantize_model` writes: its tensors and its config."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from ..codec.operands import Array
from ..scaling.packing import pack
from ..scaling.quantized import Quantized
from ..scaling.schemes import SCHEMES
from .documents import JsonObject
from .layers import is_embedding
from .model import Model


class Layout(NamedTuple):
    """What compressed-tensors calls a scheme."""

    format: str
    weights: JsonObject


_E8M0_GROUPS = {"strategy": "group", "group_size": 32, "scale_dtype": "torch.uint8"}
LAYOUTS = {
    "fp8_channel": Layout("float-quantized", {"strategy": "channel"}),
    "fp8_block": Layout("float-quantized", {"strategy": "block", "block_structure": [128, 128]}),
    "mxfp8": Layout("mxfp8-quantized", _E8M0_GROUPS),
    "mxfp4": Layout("mxfp4-pack-quantized", _E8M0_GROUPS),
    "nvfp4": Layout(
        "nvfp4-pack-quantized",
        {"strategy": "tensor_group", "group_size": 16, "scale_dtype": "torch.float8_e4m3fn"},
    ),
}


def stored_parts(name: str, q: Quantized) -> dict[str, Array]:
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


def quantization_config(model: Model, scheme: str, chosen: Collection[str]) -> JsonObject:
    layout, bits = LAYOUTS[scheme], SCHEMES[scheme].element_format.bits
    weights = {"num_bits": bits, "type": "float", "symmetric": True, "dynamic": False}
    targets = ["Linear", "Embedding"] if any(map(is_embedding, chosen)) else ["Linear"]
    matrices = {name for name, entry in model.entries.items() if len(entry.shape) == 2}
    left = {"lm_head.weight", *matrices}.difference(chosen)  # a tied head is in no file
    return {
        "quant_method": "compressed-tensors",
        "format": layout.format,
        "quantization_status": "compressed",
        "config_groups": {
            "group_0": {
                "targets": targets,
                "format": layout.format,
                "weights": weights | layout.weights,
            }
        },
        "ignore": sorted(name.removesuffix(".weight") for name in left if name.endswith(".weight")),
    }
