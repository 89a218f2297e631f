"""The torch operators that call the core. torch.compile keeps them whole, as it does its own."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.module_tracker import ModuleTracker

from ..codec.operands import Array
from ..codec.tensors import from_torch, to_torch
from ..training.delayed import amax_of
from .repeats import LastCall

_AUTOGRAD = ModuleTracker()  # only asked whether a backward pass is running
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


def _delayed_step(
    x: Tensor, scale: Tensor, history: Tensor, last: Tensor, name: str, on_gradient: bool
) -> tuple[Tensor, ...]:
    """The results and the next state. Compiled or not, this sees when a checkpoint repeats it."""
    rule, (values, used, amaxes, record) = (
        _REGISTERED[name],
        map(from_torch, (x, scale, history, last)),
    )
    amax, call = amax_of(values), LastCall(*record.tolist())
    if _AUTOGRAD.is_bw and not on_gradient:
        state, call = (used, amaxes), call.repeated(float(amax))
    else:
        state = rule.advance(amax, used, amaxes)
        call = call.followed_by(float(used), float(amax))
    results = (
        rule.quantize(values, np.float32(call.scale)),
        *map(np.array, state),
        np.array(call, np.float32),
    )
    return tuple(map(_placed_like, (x, scale, history, last), results))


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
delayed_step = _define(
    "delayed_step(Tensor x, Tensor scale, Tensor history, Tensor last, str name, bool on_gradient)"
    " -> (Tensor, Tensor, Tensor, Tensor)",
    _delayed_step,
    lambda *arguments: tuple(map(torch.empty_like, arguments[:4])),
)
