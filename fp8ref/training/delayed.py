"""Delayed scaling: each call quantises with a scale that earlier calls have left."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..codec.dtypes import FLOAT32, native
from ..codec.functions import astype
from ..codec.operands import Array
from ..codec.resolve import result_format
from ..formats import Format, FormatLike, get_format
from ..formats.arguments import as_choice, as_integer
from .casts import as_floats
from .floats import in_type, largest_magnitude, through_format

State: TypeAlias = tuple[Any, Array]  # a float32 scale, and the amax history

# Each rule's first scale and length of history.
_DEFAULTS = {"tensorflow": (32.0, 1), "keras": (1.0, 1024)}
# What the TensorFlow example rounds to in the place of FP8.
_STAND_INS = {"e4m3": "f16,max_value=448", "e5m2": "bf16,max_value=57344"}


def amax_of(x: Array) -> Array:
    return in_type(largest_magnitude(x), FLOAT32)


def pushed(history: Array, amax: Any) -> Array:
    """Keras's order: the newest comes first, the oldest second, and the second newest last."""
    if history.ndim != 1 or not history.size:
        raise ValueError(f"an amax history is a row of at least 1 number, not {history.shape}")
    rotated = np.concatenate((history[1:], history[:1]))
    rotated[0] = in_type(amax, rotated.dtype)
    return rotated


@np.errstate(all="ignore")
def keras_scale(amax: Any, scale: Any, largest: Any, margin: float) -> Any:
    """Keras works on reciprocals, which shows in the last bit, even of a scale that is kept."""
    one, headroom = np.array([1, 2.0**margin], native(amax.dtype))
    usable = (amax > 0) & np.isfinite(amax)
    return one / np.where(usable, largest / amax / headroom, one / scale)


@dataclass(frozen=True)
class ScaleRule:
    """All of a DelayedScaling but its state."""

    fmt: Format
    name: str
    margin: float
    guard: bool

    def quantize(self, x: Array, scale: Any) -> Array:
        """In float32, or in float64 for such values; then back to their own type."""
        compute = FLOAT32 if x.itemsize < 8 else native(x.dtype)
        results = through_format(in_type(x, compute), scale, self.fmt, compute)
        return results if x.itemsize > 2 else astype(results, native(x.dtype), saturate="propagate")

    @np.errstate(all="ignore")
    def advance(self, amax: Array, scale: Any, history: Array) -> State:
        largest = np.float32(self.fmt.max)
        if self.guard and not np.isfinite(amax):
            amax = np.zeros((), FLOAT32)
        later = pushed(history, amax)
        if self.name == "keras":  # which leaves this call's amax out, so it acts two calls late
            chosen = keras_scale(history.max(), scale, largest, self.margin)
        elif self.guard and not later.any():
            chosen = scale
        else:
            padded = np.float32(1.1) * np.maximum(later.max(), np.float32(2**-10))
            chosen = padded / largest * np.float32(2.0**self.margin)
        return (scale if self.guard and not 0 < chosen < np.inf else chosen), later


class DelayedScaling:
    """A quantiser for one tensor of a model. It holds `scale` and `amax_history`.

    rule: "tensorflow" sets the scale to 1.1 x amax / max, from 32, one call late. "keras" sets it
        to amax / max, from 1, two calls late.
    history: how many calls amax is taken over: by default 1, or 1,024 for "keras".
    margin: the scale is 2^margin times larger.
    scale: the first one.
    stand_in: round to float16 (for E4M3) or bfloat16 (for E5M2), as the TensorFlow example does.
    guard: an amax of zero, NaN or Inf leaves the scale usable. The originals have no guard.

    >>> quantizer = DelayedScaling("e4m3")
    >>> quantizer([0.01, 0.3]).tolist(), quantizer([0.01, 0.3]).round(4).tolist()
    ([0.0, 0.3125], [0.0103, 0.3064])
    """

    scale: Any  # a float32

    def __init__(
        self,
        fmt: FormatLike = "e4m3",
        *,
        rule: str = "tensorflow",
        history: int | None = None,
        margin: float = 0,
        scale: float | None = None,
        stand_in: bool = False,
        guard: bool = True,
    ) -> None:
        resolved, rule = result_format(fmt), as_choice("rule", rule, tuple(_DEFAULTS))
        if stand_in:
            name = as_choice("with stand_in, the format", resolved.name, tuple(_STAND_INS))
            resolved = get_format(_STAND_INS[name])
        if not abs(margin) < 128:
            raise ValueError(f"margin is a power of two's exponent, within 128 of 0, not {margin}")
        first_scale, length = _DEFAULTS[rule]
        length = length if history is None else as_integer("history", history)
        if not 1 <= length <= 2**24:
            raise ValueError(f"history must be 1 to 2**24 calls, not {history}")
        self.rule = ScaleRule(resolved, rule, float(margin), bool(guard))
        self.amax_history: Array = np.zeros(length, FLOAT32)
        first = first_scale if scale is None else scale
        self.load_state_dict({"scale": first, "amax_history": self.amax_history})

    def __call__(self, x: ArrayLike, update: bool = True) -> Array:
        """Quantises and dequantises. `update=False`, for evaluation, leaves the state alone."""
        values = as_floats(x)
        results = self.rule.quantize(values, self.scale)
        if update:
            state = self.rule.advance(amax_of(values), self.scale, self.amax_history)
            self.scale, self.amax_history = state
        return results

    def state_dict(self) -> dict[str, Array]:
        """Copies of the state, as `save` and `np.savez` take them."""
        return {"scale": np.array(self.scale), "amax_history": self.amax_history.copy()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        scale, history = (in_type(state[key], FLOAT32) for key in ("scale", "amax_history"))
        if scale.size != 1 or (self.rule.guard and not 0 < scale.item() < np.inf):
            raise ValueError(f"the scale must be one positive, finite float32, not {scale}")
        if history.shape != self.amax_history.shape:
            raise ValueError(
                f"amax_history has shape {history.shape}, but history={self.amax_history.size} here"
            )
        self.scale = scale.reshape(())[()]
        self.amax_history = history.copy()
