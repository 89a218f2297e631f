"""Quantising in one direction of autograd."""

from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from ..codec.seeds import RandomLike
from ..codec.tensors import from_torch, to_torch
from ..training.casts import Cast, CastLike, as_cast
from . import operators


class _Forward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, name: str) -> Any:
        return operators.cast(x, name)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return gradient, None


class _Backward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, name: str) -> Tensor:
        ctx.name = name
        return x.clone()  # autograd would refuse an in-place ReLU on a view

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return cast_value(gradient, ctx.name), None


def cast_value(x: Tensor, name: str) -> Tensor:
    return _Forward.apply(x, name)  # type: ignore[no-any-return]


def cast_gradient(x: Tensor, name: str) -> Tensor:
    if not (x.requires_grad and torch.is_grad_enabled()):
        return x
    return _Backward.apply(x, name)  # type: ignore[no-any-return]


@torch.compiler.assume_constant_result
def cast_name(fmt: CastLike, **keywords: Any) -> str:
    return operators.registered(as_cast(fmt, **keywords))


def cast_tensor(x: Tensor, cast: Cast, rng: RandomLike, random: ArrayLike | None) -> Any:
    """With no gradient, and with the caller's random bits if there are any."""
    if rng is None and random is None:
        return operators.cast(x.detach(), cast_name(cast))
    integers = from_torch(random) if isinstance(random, Tensor) else random
    return to_torch(np.asarray(cast(from_torch(x), rng, integers))).to(x.device)


def quantize_forward(x: Tensor, fmt: CastLike, **keywords: Any) -> Tensor:
    """Quantises x, and passes its gradient unchanged. The arguments are those of `Cast`.

    >>> quantize_forward(torch.tensor([0.3, 1000]), "e4m3").tolist()
    [0.3125, 448.0]
    """
    return cast_value(x, cast_name(fmt, **keywords))


def quantize_backward(x: Tensor, fmt: CastLike, **keywords: Any) -> Tensor:
    """Passes x unchanged, and quantises its gradient.

    >>> x = torch.ones(1, requires_grad=True)
    >>> (quantize_backward(x, "e5m2") * 0.3).backward()
    >>> x.grad
    tensor([0.3125])
    """
    return cast_gradient(x, cast_name(fmt, **keywords))
