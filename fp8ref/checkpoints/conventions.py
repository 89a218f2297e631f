"""How published checkpoints store quantised weights, and how to read each way back."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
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
from .shards import Entry

_FP8 = ("F8_E4M3", "F8_E5M2", "F8_E4M3FNUZ", "F8_E5M2FNUZ")
_CODE_TYPES = (*_FP8, "F4", "U8", "I8", "U32", "I32")
_METHODS = ("fp8", "compressed-tensors", "modelopt", "mxfp4")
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

    name: str
    convention: str
    parts: tuple[str, ...]
    read: Callable[..., Any]  # from the parts' arrays


def _configured_blocks(config: Any) -> Iterator[Shape]:
    """Every block shape that a quantisation config mentions."""
    if isinstance(config, dict):
        if config.get("group_size"):
            yield 1, config["group_size"]
        yield from (
            tuple(config[key])
            for key in ("weight_block_size", "block_structure")
            if config.get(key)
        )
        for key, value in config.items():
            if "activations" not in key:
                yield from _configured_blocks(value)


def _block_of(shape: Shape, grid: Shape, stated: Iterable[Shape]) -> Shape:
    """A ragged edge leaves several sizes possible, so the stated ones come first."""

    def fitting(blocks: Iterable[Shape]) -> list[Shape]:
        padded = ((1,) * (len(shape) - len(block)) + block for block in blocks)
        return [
            block
            for block in padded
            if len(block) == len(shape)
            and all(type(n) is int and n > 0 for n in block)
            and grid_shape(shape, block) == grid
        ]

    if configured := fitting(stated):
        return configured[0]
    dividing = tuple(max(size // max(count, 1), 1) for size, count in zip(shape, grid, strict=True))
    guesses = sorted(
        {tuple(map(min, block, shape)) for block in fitting([(128, 128), (1, 128), dividing])}
    )
    if not guesses:
        raise ValueError(f"no known block size gives {grid} scales for shape {shape}")
    if len(guesses) > 1:
        raise ValueError(
            f"blocks of {guesses[0]} and {guesses[1]} both fit, and no config says which"
        )
    return guesses[0]


def _float_scaled(
    config: Any, weight: Array, scale: Array, usual: Iterable[Shape] = ()
) -> Quantized:
    scales = np.asarray(astype(_as_e8m0(scale) if scale.dtype == np.uint8 else scale, np.float32))
    if scales.size == 1 or (scales.ndim == 1 and scales.shape == weight.shape[:1]):
        scales = scales.reshape(-1, *(1,) * (weight.ndim - 1))
    if scales.ndim != weight.ndim:
        raise ValueError(f"scales of shape {scale.shape} do not suit shape {weight.shape}")
    block = _block_of(weight.shape, scales.shape, [*_configured_blocks(config), *usual])
    element = "int8" if weight.dtype == np.int8 else FORMAT_OF[weight.dtype]
    return Quantized(weight.view(np.uint8), scales, np.float32(1), Scheme(element, block), block)


def _as_e8m0(scale: Array) -> Array:
    return scale.view(ml_dtypes.float8_e8m0fnu)  # type: ignore[no-any-return]


def _fp4(packed: Array, scales: Array, scheme: Scheme, tensor_scale: Any = 1) -> Quantized:
    codes = unpack(packed, "e2m1", (*packed.shape[:-1], 2 * packed.shape[-1]))
    whole = np.asarray(tensor_scale, np.float32).reshape(())[()]
    return Quantized(
        codes, scales, whole, scheme, block_shape(scheme.block, codes.shape, None, None)
    )


def _mxfp4(packed: Array, scale: Array) -> Quantized:
    return _fp4(packed, _as_e8m0(scale), SCHEMES["mxfp4"])


def _gpt_oss(blocks: Array, scales: Array) -> Quantized:
    return _mxfp4(blocks.reshape(*blocks.shape[:-2], -1), scales)


def _transformers_gpt_oss(blocks: Array, scales: Array) -> Quantized:
    """transformers keeps each expert's plain weights transposed, and its quantised ones not."""
    q = _gpt_oss(blocks, scales)
    block = (*q.block[:-2], *q.block[:-3:-1])
    return Quantized(
        q.codes.swapaxes(-1, -2), q.scales.swapaxes(-1, -2), q.tensor_scale, q.scheme, block
    )


def _modelopt_nvfp4(packed: Array, scale: Array, multiplier: Array) -> Quantized:
    return _fp4(packed, scale, SCHEMES["nvfp4"], multiplier)


def _compressed_nvfp4(packed: Array, scale: Array, divisor: Array) -> Quantized:
    """Its arithmetic is q x (s / G), which multiplying by 1 / G would not quite repeat."""
    with np.errstate(divide="ignore", invalid="ignore"):
        scales = astype(scale, np.float32) / divisor.astype(np.float32).reshape(())
    return _fp4(packed, scales, Scheme("e2m1", 16))


def _layouts(config: Any) -> list[tuple[str, dict[str, tuple[str, ...]], Callable[..., Any]]]:
    """Each convention's name, its parts' suffixes with their types, and its reader."""
    floats, byte, scaled = ("F32", "BF16", "F16"), ("U8",), partial(_float_scaled, config)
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


def _native(name: str, record: Any, *arrays: Array) -> Any:
    return native.rebuild(
        name, record, dict(zip((name + part for part in ("", *native.PARTS)), arrays, strict=False))
    )


def _stray_parts(entries: Mapping[str, Entry], left: Iterable[str]) -> list[str]:
    """Of the tensors that no layout took, those that may change what some codes mean."""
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
    entries: Mapping[str, Entry], config: Any, records: Mapping[str, Any]
) -> list[Group]:
    """Raises if anything that looks like part of a quantised weight is left over."""
    method = config.get("quant_method") if isinstance(config, dict) else None
    if method is not None and method not in _METHODS:
        raise ValueError(
            f"unknown convention: quant_method is {method!r}, not one of {', '.join(_METHODS)}"
        )
    groups = []
    for name, record in records.items():
        parts = tuple(name + part for part in ("", *native.PARTS) if name + part in entries)
        groups.append(Group(name, "fp8ref", parts or (name,), partial(_native, name, record)))
    taken = {part for group in groups for part in group.parts}
    for convention, layout, read in _layouts(config):
        first = next(iter(layout))
        for stem in [name.removesuffix(first) for name in entries if name.endswith(first)]:
            parts = tuple(stem + suffix for suffix in layout)
            if all(
                part in entries and part not in taken and entries[part].dtype in kinds
                for part, kinds in zip(parts, layout.values(), strict=True)
            ):
                groups.append(
                    Group(stem + "weight" * first.startswith("weight"), convention, parts, read)
                )
                taken.update(parts)

    if stray := _stray_parts(entries, entries.keys() - taken):
        raise ValueError(
            f"unknown convention: {stray[0]} ({entries[stray[0]].dtype}) belongs to no layout "
            "that fp8ref knows"
        )
    return groups
