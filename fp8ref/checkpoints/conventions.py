"""How published checkpoints store quantised weights, and how to read each way back."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from ..codec.dtypes import FORMAT_OF
from ..codec.functions import astype
from ..codec.operands import Array
from ..scaling.blocks import Shape, block_shape, grid_shape
from ..scaling.packing import unpack
from ..scaling.quantized import Quantized
from ..scaling.schemes import SCHEMES, Scheme
from . import native
from .documents import JsonObject
from .shards import Entry

UNSCALED = "a plain fp8ref array"  # of a type that safetensors lacks, so not quantised
_FP8 = ("F8_E4M3", "F8_E5M2", "F8_E4M3FNUZ", "F8_E5M2FNUZ")
_CODE_TYPES = (*_FP8, "F4", "U8", "I8", "U32", "I32")
_METHODS = ("fp8", "compressed-tensors", "modelopt", "mxfp4")
_NONE = (None, 0, -1)  # how configs say that there are no blocks
_COMMON_BLOCKS = ((128, 128), (1, 128))
# Scales for what flows through the model, which mean nothing once the weights are plain.
ACTIVATION_SCALE = re.compile(
    r"(^|\.)((input|output)_(global_)?scale|[qkv]_scale|kv_scale|prob_scale)$"
)
_QUANTISATION_PART = re.compile(
    r"(^|[._])(weight_(global_)?scale\w*|scale_inv|pre_quant_scale|zero_point|qweight|qzeros"
    r"|g_idx|weight_packed|absmax|quant_map|SCB)$"
)


class Group(NamedTuple):
    """Stored tensors that make one weight. The first says which shard it belongs to."""

    convention: str
    parts: tuple[str, ...]
    read: Callable[..., Any]  # from the parts' arrays


def _configured_blocks(config: JsonObject) -> Iterator[Shape]:
    """Every block shape that a quantisation config mentions for weights."""
    for key, value in config.items():
        if isinstance(value, dict) and "activations" not in key:
            yield from _configured_blocks(value)
        elif key in ("group_size", "weight_block_size", "block_structure") and value not in _NONE:
            block = [1, value] if key == "group_size" else value
            if isinstance(block, str) and re.fullmatch("[0-9]+x[0-9]+", block):  # an older form
                block = [int(length) for length in block.split("x")]
            if not (isinstance(block, list) and all(type(n) is int and n > 0 for n in block)):
                raise ValueError(f"the config's {key} is {value!r}, which is not a block size")
            yield tuple(block)


def _block_of(shape: Shape, grid: Shape, stated: Sequence[Shape], usual: Sequence[Shape]) -> Shape:
    """A ragged edge leaves several sizes possible, so the config's come first, then the
    convention's usual ones."""

    def fitting(blocks: Iterable[Shape]) -> list[Shape]:
        padded = ((1,) * (len(shape) - len(block)) + block for block in blocks)
        fits = (b for b in padded if len(b) == len(shape) and grid_shape(shape, b) == grid)
        return sorted({tuple(map(min, block, whole)) for block in fits})

    whole = tuple(max(size, 1) for size in shape)
    dividing = tuple(max(size // max(count, 1), 1) for size, count in zip(shape, grid, strict=True))
    if all(count in (1, size) for size, count in zip(shape, grid, strict=True)):
        return dividing  # for each tensor or channel, which a config may mix with blocks
    guesses = [] if stated else [*_COMMON_BLOCKS, dividing]
    blocks = fitting(stated) or fitting(usual) or fitting(guesses)
    if not blocks:
        origin = "block size in the config" if stated else "known block size"
        raise ValueError(f"no {origin} gives {grid} scales for shape {shape}")
    if len(blocks) > 1:
        raise ValueError(
            f"blocks of {blocks[0]} and {blocks[1]} both fit, and no config says which"
        )
    return blocks[0]


def _float_scaled(
    stated: Sequence[Shape], weight: Array, scale: Array, usual: Sequence[Shape] = ()
) -> Quantized:
    scales = np.asarray(astype(_as_e8m0(scale) if scale.dtype == np.uint8 else scale, np.float32))
    if scales.size == 1 or (scales.ndim == 1 and scales.shape == weight.shape[:1]):
        scales = scales.reshape((scales.size, *(1,) * weight.ndim)[: weight.ndim])
    if scales.ndim != weight.ndim:
        raise ValueError(f"scales of shape {scale.shape} do not suit shape {weight.shape}")
    block = _block_of(weight.shape, scales.shape, stated, usual)
    element = "int8" if weight.dtype == np.int8 else FORMAT_OF[weight.dtype]
    return Quantized(weight.view(np.uint8), scales, np.float32(1), Scheme(element, block), block)


def _as_e8m0(scale: Array) -> Array:
    return scale.view(ml_dtypes.float8_e8m0fnu)  # type: ignore[no-any-return]


def _fp4(packed: Array, scales: Array, scheme: Scheme, tensor_scale: Any = 1) -> Quantized:
    if not packed.ndim:
        raise ValueError("the codes have no axes")
    codes = unpack(packed, "e2m1", (*packed.shape[:-1], 2 * packed.shape[-1]))
    whole = np.float32(tensor_scale)
    return Quantized(
        codes, scales, whole, scheme, block_shape(scheme.block, codes.shape, None, None)
    )


def _tensor_scale(stored: Array) -> np.float32:
    if stored.size != 1:
        raise ValueError(f"the scale for the whole tensor has shape {stored.shape}")
    return np.float32(astype(stored, np.float32).item())


def _mxfp4(packed: Array, scale: Array) -> Quantized:
    return _fp4(packed, _as_e8m0(scale), SCHEMES["mxfp4"])


def _gpt_oss(blocks: Array, scales: Array) -> Quantized:
    if blocks.ndim < 2 or blocks.shape != (*scales.shape, 16):
        raise ValueError(f"shape {blocks.shape} is not 16 bytes for each of {scales.shape} scales")
    return _mxfp4(blocks.reshape(*blocks.shape[:-2], blocks.shape[-2] * 16), scales)


def _transformers_gpt_oss(blocks: Array, scales: Array) -> Quantized:
    """transformers keeps each expert's plain weights transposed, and its quantised ones not."""
    q = _gpt_oss(blocks, scales)
    block = (*q.block[:-2], *q.block[:-3:-1])
    return Quantized(
        q.codes.swapaxes(-1, -2), q.scales.swapaxes(-1, -2), q.tensor_scale, q.scheme, block
    )


def _modelopt_nvfp4(packed: Array, scale: Array, multiplier: Array) -> Quantized:
    return _fp4(packed, scale, SCHEMES["nvfp4"], _tensor_scale(multiplier))


def _compressed_nvfp4(packed: Array, scale: Array, divisor: Array) -> Quantized:
    """Its arithmetic is q x (s / G), which multiplying by 1 / G would not quite repeat."""
    try:
        with np.errstate(all="raise", under="ignore"):
            scales = np.asarray(astype(scale, np.float32) / _tensor_scale(divisor))
    except FloatingPointError:
        raise ValueError(f"its scales cannot be divided by {divisor.item()}") from None
    return _fp4(packed, scales, Scheme("e2m1", 16))


def _conventions(
    config: JsonObject,
) -> list[tuple[str, dict[str, tuple[str, ...]], Callable[..., Any]]]:
    """Each convention's name, its parts' suffixes with their types, and its reader."""
    floats, byte = ("F32", "BF16", "F16"), ("U8",)
    scaled = partial(_float_scaled, list(_configured_blocks(config)))
    any_scale, e8m0 = (*floats, "U8", "F8_E8M0"), ("U8", "F8_E8M0")
    deepseek = partial(scaled, usual=[(128, 128)])
    nvfp4 = {"weight_scale": ("F8_E4M3",)}
    return [
        ("DeepSeek FP8", {"weight": _FP8, "weight_scale_inv": any_scale}, deepseek),
        ("ModelOpt NVFP4", {"weight": byte, **nvfp4, "weight_scale_2": floats}, _modelopt_nvfp4),
        (
            "compressed-tensors NVFP4",
            {"weight_packed": byte, **nvfp4, "weight_global_scale": floats},
            _compressed_nvfp4,
        ),
        ("compressed-tensors MXFP4", {"weight_packed": byte, "weight_scale": e8m0}, _mxfp4),
        (
            "8 bits with a weight_scale",
            {"weight": (*_FP8, "I8"), "weight_scale": any_scale},
            scaled,
        ),
        ("gpt-oss MXFP4", {".blocks": byte, ".scales": e8m0}, _gpt_oss),
        ("gpt-oss MXFP4", {"_blocks": byte, "_scales": e8m0}, _transformers_gpt_oss),
    ]


def _stray_parts(entries: Mapping[str, Entry], left: Iterable[str]) -> list[str]:
    """Of the tensors that no convention took, those that may change what some codes mean."""
    coded = {name for name, entry in entries.items() if entry.dtype in _CODE_TYPES}
    modules = {name.rpartition(".")[0] for name in coded}
    layers = tuple(
        f"{name.rpartition('.')[0]}." for name in coded if name.endswith((".weight", "_packed"))
    )

    def stray(name: str) -> bool:
        module, _, last = name.rpartition(".")
        return bool(
            _QUANTISATION_PART.search(name)
            or (module in modules and ("scale" in last or last.endswith("blocks")))
            or (name.startswith(layers) and last not in ("weight", "bias"))
        )

    return sorted(name for name in left if stray(name) and not ACTIVATION_SCALE.search(name))


def find_groups(
    entries: Mapping[str, Entry], config: JsonObject, records: JsonObject
) -> dict[str, Group]:
    """By the weight's name. Raises if anything like part of a quantised weight is left over."""
    method = config.get("quant_method")
    if method is not None and method not in _METHODS:
        raise ValueError(
            f"unknown convention: quant_method is {method!r}, not one of {', '.join(_METHODS)}"
        )
    groups = {
        name: Group(
            "fp8ref" if "scheme" in record else UNSCALED,
            native.part_names(name, record),
            partial(native.rebuild, name, record),
        )
        for name, record in records.items()
    }
    taken = {part for group in groups.values() for part in group.parts}
    for convention, dtypes_of, read in _conventions(config):
        first = next(iter(dtypes_of))
        for stem in [name.removesuffix(first) for name in entries if name.endswith(first)]:
            name = f"{stem}weight" if first.startswith("weight") else stem
            parts = tuple(stem + suffix for suffix in dtypes_of)
            if name not in groups and all(
                part in entries and part not in taken and entries[part].dtype in dtypes
                for part, dtypes in zip(parts, dtypes_of.values(), strict=True)
            ):
                groups[name] = Group(convention, parts, read)
                taken.update(parts)

    if stray := _stray_parts(entries, entries.keys() - taken):
        raise ValueError(
            f"unknown convention: {stray[0]} ({entries[stray[0]].dtype}) belongs to none "
            "that fp8ref knows"
        )
    for name, entry in entries.items():
        if method and name.endswith(".weight") and entry.dtype in _CODE_TYPES and name not in taken:
            raise ValueError(
                f"the config says that {name} ({entry.dtype}) is quantised, but it has no scale: "
                "is a shard missing?"
            )
    return groups
