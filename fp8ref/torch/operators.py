"""The torch operators that call the core. torch.compile keeps them whole, as it does its own."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..codec.operands import Array
from ..codec.tensors import from_torch, to_torch

_LIBRARY = torch.library.Library("fp8ref", "DEF")
# An operator takes no objects, so a Cast or a ScaleRule goes by its repr, which says all about it.
_REGISTERED: dict[str, Any] = {}


def registered(setting: object) -> str:
    _REGISTERED.setdefault(name := repr(setting), setting)
    return name


def drawn_seed() -> int:
    """From torch's CPU generator, so that every device gets the same bits."""
    return int(torch.randint(2**63 - 1, (), device="cpu"))


def _placed_like(x: Tensor, results: Array) -> Tensor:
    """On x's device, and with the strides that torch.compile was promised."""
    tensor: Tensor = to_torch(np.asarray(results))
    if x.is_cpu and x.is_contiguous() and tensor.stride() == x.stride():
        return tensor
    promised = torch.empty_like(x)
    return tensor if x.is_cpu and tensor.stride() == promised.stride() else promised.copy_(tensor)


def _cast(x: Tensor, name: str) -> Tensor:
    cast = _REGISTERED[name]
    return _placed_like(x, cast(from_torch(x), drawn_seed() if cast.stochastic else None))


def _scaled_cast(x: Tensor, scale: Tensor, name: str) -> Tensor:
    return _placed_like(x, _REGISTERED[name].quantize(from_torch(x), from_torch(scale)))


def _advance(x: Tensor, scale: Tensor, history: Tensor, name: str) -> tuple[Tensor, Tensor]:
    new_scale, new_history = _REGISTERED[name].advance(*map(from_torch, (x, scale, history)))
    return _placed_like(scale, np.array(new_scale)), _placed_like(history, new_history)


def _define(schema: str, function: Any, shapes: Any, *tags: torch.Tag) -> Any:
    name = _LIBRARY.define(schema, tags=tags)
    _LIBRARY.impl(name, function, "CompositeExplicitAutograd")
    torch.library.register_fake(f"fp8ref::{name}", shapes, lib=_LIBRARY)
    return getattr(torch.ops.fp8ref, name).default


# The tag stops the compiler from merging or repeating two draws.
cast = _define(
    "cast(Tensor x, str name) -> Tensor",
    _cast,
    lambda x, name: torch.empty_like(x),
    torch.Tag.nondeterministic_seeded,
)
scaled_cast = _define(
    "scaled_cast(Tensor x, Tensor scale, str name) -> Tensor",
    _scaled_cast,
    lambda x, scale, name: torch.empty_like(x),
)
advance = _define(
    "advance(Tensor x, Tensor scale, Tensor history, str name) -> (Tensor, Tensor)",
    _advance,
    lambda x, scale, history, name: (torch.empty_like(scale), torch.empty_like(history)),
)
