"""The C core's scalers, and arrays as they take them."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._core import Scaler, active_target
from ..codec.dtypes import FORMAT_OF, DType
from ..codec.operands import Array
from ..codec.planners import Encode
from ..formats import Mode
from .schemes import RULES, Scheme

KERNEL_DTYPES = frozenset(
    dtype for dtype, fmt in FORMAT_OF.items() if fmt.name in ("f32", "f16", "bf16")
)


@dataclass(frozen=True, eq=False)
class Kernels:
    """A scheme and its elements' mode, with the scalers made for them so far."""

    scheme: Scheme
    mode: Mode
    _made: dict[tuple[DType, int, str], Scaler] = field(default_factory=dict, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Kernels, (self.scheme, self.mode)

    def scaler(self, dtype: DType, random_size: int = 0) -> Scaler:
        key = dtype, random_size, active_target()
        return self._made.get(key) or self._made.setdefault(key, self._plan(dtype, random_size))

    def _plan(self, dtype: DType, random_size: int) -> Scaler:
        scheme, mode, element = self.scheme, self.mode, self.scheme.element_format
        if random_size and not mode.random_bits:
            mode = replace(mode, random_bits=8 * random_size)
        return Scaler(
            RULES.index(scheme.scale_rule),
            element,
            scheme.integer,
            scheme.scale_format,
            FORMAT_OF[dtype],
            mode,
            random_size,
            Encode("encode", (), element, mode).errors([element]),
        )


def plain(array: Array) -> Array:
    """As the C core takes it."""
    flags = array.flags
    return (
        array if flags.c_contiguous and flags.aligned else np.require(array, None, ["C", "A", "E"])
    )


def prefers_transpose(array: Array) -> bool:
    return array.ndim > 1 and array.flags.f_contiguous and not array.flags.c_contiguous
