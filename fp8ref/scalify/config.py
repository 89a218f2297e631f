"""The settings that the propagation rules read."""

from contextvars import ContextVar
from dataclasses import dataclass
from typing import Self

import numpy as np

from .plain import DType, is_float, wide_dtype
from .pow2 import Pow2RoundMode


@dataclass(frozen=True)
class ScalifyConfig:
    """A context that sets how scales are rounded, and the type of those made from nothing.

    That type is by default float32, or float64 for float64 data.

    >>> with ScalifyConfig(rounding_mode=Pow2RoundMode.UP):
    ...     get_scalify_config().rounding_mode.name
    'UP'
    """

    rounding_mode: Pow2RoundMode = Pow2RoundMode.DOWN
    scale_dtype: DType = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "rounding_mode", Pow2RoundMode(self.rounding_mode))
        if not is_float(np.empty(0, self.scale_dtype)):
            raise TypeError(f"scale_dtype must be a float type, not {np.dtype(self.scale_dtype)}")

    def __enter__(self) -> Self:
        _entered.set((*_entered.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        _entered.set(_entered.get()[:-1])


_entered: ContextVar[tuple[ScalifyConfig, ...]] = ContextVar("scalify", default=())
_DEFAULT = ScalifyConfig()


def get_scalify_config() -> ScalifyConfig:
    """The innermost configuration of this thread.

    >>> get_scalify_config().rounding_mode.name
    'DOWN'
    """
    return (_DEFAULT, *_entered.get())[-1]


def scale_dtype_for(data_dtype: DType) -> DType:
    chosen = get_scalify_config().scale_dtype
    return wide_dtype(data_dtype) if chosen is None else np.dtype(chosen)
