"""Running a whole module's linear and attention calls on quantised inputs and gradients.

Each submodule's `forward` is wrapped, so that it is simulated however it is reached: from its
parent, by `generate`, or when activation checkpointing calls it again in the backward pass.
"""

import copy
import inspect
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from ..training.casts import Cast, CastLike, as_cast
from ..training.unit_formats import unit_cast
from .casts import cast_gradient, cast_value
from .operators import registered

M = TypeVar("M", bound=nn.Module)

_PRODUCTS = (torch.matmul, Tensor.matmul, Tensor.__matmul__)
# Each function's kind, and its operands: a name, and whether the sum runs over its last axis but
# one. Block scales lie along the axis that is summed over.
_QUANTISED: dict[Any, tuple[str, dict[int, tuple[str, bool]]]] = {
    **dict.fromkeys(_PRODUCTS, ("linear", {0: ("input", False), 1: ("other", True)})),
    torch._grouped_mm: ("linear", {0: ("input", False), 1: ("mat2", True)}),  # a mixture's experts
    functional.linear: ("linear", {0: ("input", False), 1: ("weight", False)}),
    torch.addmm: ("linear", {1: ("mat1", False), 2: ("mat2", True)}),
    functional.scaled_dot_product_attention: (
        "attention",
        {0: ("query", False), 1: ("key", False), 2: ("value", True)},
    ),
}


class _Running(threading.local):
    forward: "_Simulated | None" = None  # the innermost


_running = _Running()


class _Simulated:
    """A module's `forward`, with the formats that it runs in and a record of what it has called."""

    def __init__(self, module: nn.Module, fwd: Cast, bwd: Cast) -> None:
        own = vars(module).get("forward")  # some libraries put one on the instance
        self.module, self.fwd, self.bwd = module, fwd, bwd
        self.own: Any = own.own if isinstance(own, _Simulated) else own
        self.called = {"linear": False, "attention": False}
        self._register()

    def _register(self) -> None:
        self.fwd_name, self.bwd_name = registered(self.fwd), registered(self.bwd)
        self.scaled = self.fwd.scaled

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._register()  # perhaps in another process

    @property
    def __wrapped__(self) -> Any:
        """Under this name, `inspect.signature` finds it too."""
        return self.own or type(self.module).forward.__get__(self.module)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        outer, _running.forward = _running.forward, self
        try:
            if outer is not None:
                return self.__wrapped__(*args, **kwargs)
            with _Interceptor():
                return self.__wrapped__(*args, **kwargs)
        finally:
            _running.forward = outer

    def _operand(self, x: Tensor, transposed: bool) -> Tensor:
        if transposed and self.scaled and x.ndim > 1:
            return cast_value(x.mT, self.fwd_name).mT
        return cast_value(x, self.fwd_name)

    def quantised(self, function: Callable[..., Tensor], args: Any, kwargs: Any) -> Tensor:
        kind, operands = _QUANTISED[function]
        args, kwargs = list(args), dict(kwargs)
        for position, (name, transposed) in operands.items():
            if position < len(args):
                args[position] = self._operand(args[position], transposed)
            else:
                kwargs[name] = self._operand(kwargs[name], transposed)
        self.called[kind] = True
        return cast_gradient(function(*args, **kwargs), self.bwd_name)


class _Interceptor(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, forward = kwargs or {}, _running.forward
        if func is functional.multi_head_attention_forward:
            return self._look_inside(func, types, args, kwargs)
        if (
            forward is None
            or func not in _QUANTISED
            or _is_plain_product(forward.module, func, args, kwargs)
        ):
            return func(*args, **kwargs)
        if not torch.compiler.is_compiling():
            _refuse_bare_checkpoint()
        return forward.quantised(func, args, kwargs)

    @torch.compiler.disable
    def _look_inside(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        with self:
            return torch.overrides.redispatch_function(func, types, args, kwargs)


def _is_plain_product(module: nn.Module, func: Any, args: Any, kwargs: Any) -> bool:
    """`@` is a linear layer only inside one, as in Falcon; addmm only by a weight, as in GPT-2."""
    if func is not torch.addmm:
        return func in _PRODUCTS and not isinstance(module, nn.Linear)
    matrix = args[2] if len(args) > 2 else kwargs.get("mat2")
    has_weight = isinstance(getattr(module, "weight", None), Tensor)  # perhaps a computed one
    return not (has_weight or isinstance(matrix, nn.Parameter))


def _refuse_replica() -> None:
    raise TypeError("DataParallel cannot copy a simulated module: use DistributedDataParallel")


def _refuse_bare_checkpoint() -> None:
    """A checkpoint with no module inside it would make this call again, unquantised."""
    frame = inspect.currentframe()
    while frame and frame.f_code is not _Simulated.__call__.__code__:
        if frame.f_globals.get("__name__") == "torch.utils.checkpoint":
            raise RuntimeError(
                "a checkpointed function calls linear or attention itself, and could not be "
                "simulated in the backward pass: checkpoint a module instead"
            )
        frame = frame.f_back


def simulate_format(module: M, fwd_format: CastLike, bwd_format: CastLike) -> M:
    """A copy of the module, whose linear and attention calls have their operands quantised to
    `fwd_format` and their output's gradient to `bwd_format`.

    Each is a format, a scheme, a `Cast` or an `FPFormat`.

    >>> layer = nn.Linear(1, 1, bias=False)
    >>> _ = nn.init.constant_(layer.weight, 0.3)
    >>> simulate_format(layer, "e4m3", "e5m2")(torch.ones(1)).item()
    0.3125
    """
    if not isinstance(module, nn.Module):
        raise TypeError(f"only a torch.nn.Module can be simulated, not {type(module).__name__}")
    fwd, bwd = as_cast(fwd_format), as_cast(bwd_format)
    simulated = copy.deepcopy(module)
    for part in simulated.modules():
        if isinstance(part, torch.jit.ScriptModule):
            raise TypeError("TorchScript hides its calls: simulate the module that it came from")
        vars(part).update(
            forward=_Simulated(part, fwd, bwd), _replicate_for_data_parallel=_refuse_replica
        )
    return simulated


def simulate_fp8(module: M) -> M:
    """unit-scaling's FP8: E4M3 with maximum 240 forward, E5M2 backward, stochastic and unscaled.

    >>> simulate_fp8(nn.Linear(4, 2))(torch.ones(4)).shape
    torch.Size([2])
    """
    return simulate_format(module, unit_cast(4, 3), unit_cast(5, 2))


def quantized_calls(module: nn.Module) -> dict[str, list[str]]:
    """What a simulated module has quantised so far, by the name of the submodule that called it.

    >>> simulated = simulate_fp8(nn.Sequential(nn.Linear(4, 2), nn.ReLU()))
    >>> _ = simulated(torch.ones(4))
    >>> quantized_calls(simulated)
    {'0': ['linear']}
    """
    forwards = {name: vars(part).get("forward") for name, part in module.named_modules()}
    records = {name: f.called for name, f in forwards.items() if isinstance(f, _Simulated)}
    if not records:
        raise ValueError("this module is not simulated: pass the one that simulate_format returned")
    return {
        name: [kind for kind in called if called[kind]]
        for name, called in records.items()
        if any(called.values())
    }
