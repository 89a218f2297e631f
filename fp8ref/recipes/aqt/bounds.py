"""Where the bound on a layer's activations comes from, if it is not a constant."""

import enum
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ...codec.dtypes import FLOAT32
from ...codec.operands import Array
from ...training.floats import Axes, in_type, largest_magnitude

_STATISTICS = ("mean", "mean_abs", "mean_sq", "mean_batch_minimum", "mean_batch_maximum")


class QuantGranularity(enum.StrEnum):
    """What one bound spans.

    >>> QuantGranularity("per_channel").name
    'PER_CHANNEL'
    """

    PER_TENSOR = "per_tensor"
    PER_CHANNEL = "per_channel"  # of the last axis


def _spanned_axes(granularity: str, x: Array) -> Axes:
    per_tensor = QuantGranularity(granularity) == QuantGranularity.PER_TENSOR
    return None if per_tensor else tuple(range(x.ndim - 1))


class DynamicBounds:
    """The largest magnitude in the input itself, times a coefficient.

    >>> DynamicBounds(DynamicBounds.Hyper(clipping_coeff=0.5))([1.0, -3.0])
    array([1.5], dtype=float32)
    """

    @dataclass(frozen=True)
    class Hyper:
        granularity: str = QuantGranularity.PER_TENSOR
        clipping_coeff: float = 1.0

    @dataclass(frozen=True)
    class Params:
        quant_axis: Axes = None  # the axes that one bound spans, per channel

    def __init__(self, hyper: Hyper) -> None:
        self.hyper = hyper

    def __call__(self, x: ArrayLike, *, bounds_params: Params | None = None) -> Any:
        values = in_type(x, FLOAT32)
        axes = _spanned_axes(self.hyper.granularity, values)
        if axes is not None and bounds_params and bounds_params.quant_axis is not None:
            axes = bounds_params.quant_axis
        return largest_magnitude(values, axes, True) * np.float32(self.hyper.clipping_coeff)


class GetBounds:
    """A bound from running statistics, which the object holds in `stats`, `count` and `bounds`.

    >>> running = GetBounds(GetBounds.Hyper(initial_bound=6, use_mean_of_max=True))
    >>> running([1.0, -3.0], bounds_params=GetBounds.Params(update_stats=True))
    array([6.], dtype=float32)
    >>> running([1.0, -3.0], bounds_params=GetBounds.Params(update_bounds=True))
    array([3.], dtype=float32)
    """

    @dataclass(frozen=True)
    class Hyper:
        initial_bound: float
        granularity: str = QuantGranularity.PER_TENSOR
        stddev_coeff: float = 3.0
        absdev_coeff: float = 2.0
        mix_coeff: float = 1.0
        reset_stats: bool = False
        ema_coeff: float | None = None  # None weighs all batches alike
        use_cams: bool = False
        exclude_zeros: bool = False
        use_mean_of_max: bool = False

    @dataclass(frozen=True)
    class Params:
        update_stats: bool = False
        update_bounds: bool = False
        mask: ArrayLike | None = None  # true for the elements that count

    def __init__(self, hyper: Hyper) -> None:
        self.hyper = hyper
        self.bounds: Any = np.float32(hyper.initial_bound)
        self._reset()

    def _reset(self) -> None:
        self.count = 0
        self.stats: dict[str, Any] = dict.fromkeys(_STATISTICS, np.float32(0))

    @np.errstate(all="ignore")
    def __call__(self, x: ArrayLike, *, bounds_params: Params | None = None) -> Array:
        values, params = in_type(x, FLOAT32), bounds_params or self.Params()
        axes = _spanned_axes(self.hyper.granularity, values)
        if params.update_stats:
            self._update(values, axes, params.mask)
        if params.update_bounds:
            self.bounds = self._bounds_from(**self.stats)
            if self.hyper.reset_stats:
                self._reset()
        shape = (1,) * values.ndim if axes is None else (1,) * (values.ndim - 1) + values.shape[-1:]
        return np.broadcast_to(self.bounds, shape).copy()

    def _update(self, x: Array, axes: Axes, mask: ArrayLike | None) -> None:
        counted = np.broadcast_to(True if mask is None else mask, x.shape)
        if self.hyper.exclude_zeros:
            counted = counted & (x != 0)
        over: dict[str, Any] = {"axis": axes, "keepdims": True}
        size = counted.sum(**over).astype(FLOAT32)
        sums = [np.where(counted, term, 0).sum(**over) for term in (x, abs(x), x * x)]
        batch = [total / size for total in sums]
        batch += [x.min(**over, where=counted, initial=np.inf)]
        batch += [x.max(**over, where=counted, initial=-np.inf)]

        self.count += 1
        ema = self.hyper.ema_coeff
        weight = np.float32(1 / self.count if ema is None else ema)
        for (name, old), new in zip(self.stats.items(), batch, strict=True):
            self.stats[name] = old + weight * np.where(np.isfinite(new), new - old, 0)

    def _bounds_from(
        self,
        mean: Any,
        mean_abs: Any,
        mean_sq: Any,
        mean_batch_minimum: Any,
        mean_batch_maximum: Any,
    ) -> Any:
        hyper = self.hyper
        if hyper.use_cams:  # rounding can make a constant input's variance negative
            return abs(mean) + hyper.stddev_coeff * np.sqrt(np.maximum(mean_sq - mean * mean, 0))
        if hyper.use_mean_of_max:
            return np.maximum(abs(mean_batch_minimum), abs(mean_batch_maximum))
        from_squares = hyper.mix_coeff * hyper.stddev_coeff * np.sqrt(mean_sq)
        return from_squares + (1 - hyper.mix_coeff) * hyper.absdev_coeff * mean_abs
