"""Delayed scaling as modules, whose state is in `state_dict`."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn

from ..formats import FormatLike
from ..training import delayed
from . import operators
from .casts import cast_name, cast_value
from .repeats import LastCall

_BF16 = cast_name("bf16")


class _Forward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, *step: Any) -> Any:
        scale, history, last, name, on_gradient, training = step
        if not training:
            return operators.scaled_cast(x, scale, name)
        results, *state = operators.delayed_step(x, scale, history, last, name, on_gradient)
        for buffer, new in zip((scale, history, last), state, strict=True):
            buffer.copy_(new)
        return results

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        return gradient, *[None] * 6


class _Backward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, *step: Any) -> Tensor:
        ctx.step = step  # not saved: a layer that is used twice changes its state in between
        return x.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        return _Forward.apply(gradient, *ctx.step), *[None] * 6


class DelayedScaling(nn.Module):
    """`fp8ref.DelayedScaling` on a tensor's value or, with `backward=True`, on its gradient.

    The buffers `scale` and `amax_history` change only in training mode, and are always float32.

    >>> quantizer = DelayedScaling("e4m3")
    >>> quantizer(torch.tensor([0.3, 448])), quantizer.scale
    (tensor([3.1250e-01, 4.4800e+02]), tensor(1.1000))
    """

    scale: Tensor
    amax_history: Tensor
    last_call: Tensor

    def __init__(self, fmt: FormatLike = "e4m3", *, backward: bool = False, **keywords: Any):
        super().__init__()
        first = delayed.DelayedScaling(fmt, **keywords)
        self.rule, self.backward = first.rule, backward
        self._name = operators.registered(self.rule)
        for key, value in first.state_dict().items():
            self.register_buffer(key, torch.tensor(value))
        self.register_buffer("last_call", torch.tensor(LastCall(), dtype=torch.float32), False)
        self._first_scale = float(first.scale)

    def reset_parameters(self) -> None:
        self.scale.fill_(self._first_scale)
        self.amax_history.zero_()
        self.last_call.zero_()

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        operators.registered(self.rule)  # perhaps in another process

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """The state follows the model to a device, but not to a type."""

        def move(state: Tensor) -> Tensor:
            moved = fn(state)
            return moved if moved.dtype == state.dtype else state.to(moved.device)

        return super()._apply(move, recurse)  # type: ignore[no-any-return]

    def extra_repr(self) -> str:
        return f"{self.rule.fmt}, rule={self.rule.name}, backward={self.backward}"

    def forward(self, x: Tensor) -> Any:
        direction: Any = _Backward if self.backward else _Forward
        state = self.scale, self.amax_history, self.last_call
        return direction.apply(x, *state, self._name, self.backward, self.training)


class DelayedScalingLinear(nn.Linear):
    """Keras's float8 Dense: the input, the weight and the output's gradient each have a scale.

    As in Keras, a float32 bias is rounded to bfloat16. Other keywords are those of
    `fp8ref.DelayedScaling`, with `rule="keras"` by default.

    >>> list(DelayedScalingLinear(4, 2).state_dict())[2:4]
    ['inputs.scale', 'inputs.amax_history']
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: Any = None,
        dtype: torch.dtype | None = None,
        *,
        fwd_format: FormatLike = "e4m3",
        bwd_format: FormatLike = "e5m2",
        rule: str = "keras",
        **keywords: Any,
    ) -> None:
        super().__init__(in_features, out_features, bias, device, dtype)
        self.inputs = DelayedScaling(fwd_format, rule=rule, **keywords)
        self.kernel = DelayedScaling(fwd_format, rule=rule, **keywords)
        self.outputs_grad = DelayedScaling(bwd_format, backward=True, rule=rule, **keywords)
        self.to(self.weight.device)

    def reset_parameters(self) -> None:
        super().reset_parameters()
        for quantizer in self.children():
            assert isinstance(quantizer, DelayedScaling)
            quantizer.reset_parameters()

    def forward(self, input: Tensor) -> Any:
        product = self.outputs_grad(
            nn.functional.linear(self.inputs(input), self.kernel(self.weight))
        )
        if self.bias is None:
            return product
        bias = cast_value(self.bias, _BF16) if self.bias.dtype == torch.float32 else self.bias
        return product + bias.to(product.dtype)
