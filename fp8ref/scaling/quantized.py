"""`Quantized`: codes with their scales."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .._core import Scaler, active_target
from ..codec.dtypes import FLOAT32, FLOAT64, FORMAT_OF, DType
from ..codec.functions import astype, decode
from ..codec.operands import Array, code_error
from ..codec.planners import Encode
from ..codec.resolve import value_dtype
from ..formats import Mode
from .blocks import Shape, grid_shape, spread, tiling
from .schemes import RULES, Scheme

KERNEL_DTYPES = frozenset(
    dtype for dtype, fmt in FORMAT_OF.items() if fmt.name in ("f32", "f16", "bf16")
)
_DEFAULT_MODE = Mode()


@lru_cache(maxsize=256)
def scaler(scheme: Scheme, dtype: DType, mode: Mode, random_size: int, target: str) -> Scaler:
    """`target` only keys the cache."""
    element = scheme.element_format
    errors = Encode("encode", (), element, mode).errors([element])
    rule = RULES.index(scheme.scale_rule)
    return Scaler(
        rule,
        element,
        scheme.integer,
        scheme.scale_format,
        FORMAT_OF[dtype],
        mode,
        random_size,
        errors,
    )


def plain(array: Array) -> Array:
    """As the C core takes it."""
    flags = array.flags
    return (
        array if flags.c_contiguous and flags.aligned else np.require(array, None, ["C", "A", "E"])
    )


def prefers_transpose(array: Array) -> bool:
    return array.ndim > 1 and array.flags.f_contiguous and not array.flags.c_contiguous


@dataclass(frozen=True, eq=False)
class Quantized:
    """value = element x scale x tensor scale, whatever a checkpoint stores.

    codes: the elements', in the array's shape. Those of integers are in two's complement.
    scales: a value for each block, typed float32, E8M0 or E4M3; a single one has no axes.
    tensor_scale: a float32, which is 1 unless the scales are E4M3.
    block: a block's length along each axis.
    """

    codes: Array
    scales: Array
    tensor_scale: Any
    scheme: Scheme
    block: Shape

    def check(self) -> None:
        """Raises unless the parts fit each other: anyone may build one of these."""
        fmt, codes = self.scheme.element_format, self.codes
        if codes.dtype != fmt.code_dtype or self.scales.dtype != self.scheme.scale_format.dtype:
            raise TypeError(
                f"{self.scheme} needs {fmt.code_dtype} codes and "
                f"{self.scheme.scale_format.dtype} scales"
            )
        if len(self.block) != codes.ndim or min(self.block, default=1) < 1:
            raise ValueError(f"block {self.block} does not suit shape {codes.shape}")
        grid = grid_shape(codes.shape, self.block)
        if self.scales.shape != grid and (self.scales.ndim or max(grid, default=1) > 1):
            raise ValueError(
                f"blocks of {self.block} in shape {codes.shape} need {grid} scales, not "
                f"{self.scales.shape}"
            )

    @property
    def shape(self) -> Shape:
        return self.codes.shape

    @property
    def T(self) -> "Quantized":
        return replace(self, codes=self.codes.T, scales=self.scales.T, block=self.block[::-1])

    def elements(self) -> Array:
        """The elements' own values, unscaled, in float64."""
        fmt = self.scheme.element_format
        if not self.scheme.integer:
            return np.asarray(decode(self.codes, fmt, FLOAT64))
        if self.codes.max(initial=0) >> fmt.bits:
            raise ValueError(code_error(fmt))
        return np.asarray(
            ((self.codes ^ fmt.sign_bit).astype(np.int16) - fmt.sign_bit) * fmt.smallest_subnormal
        )

    def element_scales(self) -> Array:
        """Scale x tensor scale, exactly, in a float64 array that broadcasts against the codes."""
        self.check()
        scales = astype(self.scales, FLOAT64) * astype(np.float32(self.tensor_scale), FLOAT64)
        return spread(np.asarray(scales), self.shape, self.block)

    def exact_values(self) -> Array:
        """In float64, which holds them. `matmul` takes any operand that has this method."""
        with np.errstate(invalid="ignore"):
            return np.asarray(self.elements() * self.element_scales())

    def dequantize(self, dtype: DTypeLike = np.float32) -> Array:
        """Exact in float64. Otherwise element x (scale x tensor scale) in float32, then rounded to
        `dtype`; a finite value that would overflow is clamped."""
        chosen = value_dtype(dtype)
        if chosen.kind == "f" and chosen.itemsize >= 8:
            return self.exact_values().astype(chosen, copy=False)
        if chosen not in KERNEL_DTYPES:
            raise TypeError(f"dequantize gives float64, float32, float16 or bfloat16, not {chosen}")
        if prefers_transpose(self.codes):
            return self.T.dequantize(chosen).T
        self.check()
        results = np.empty(self.shape, chosen)
        if results.size:
            whole = np.asarray(self.tensor_scale, FLOAT32).reshape(())
            kernel = scaler(self.scheme, chosen, _DEFAULT_MODE, 0, active_target())
            kernel.dequantize(
                tiling(self.shape, self.block),
                plain(self.codes),
                plain(self.scales),
                plain(whole),
                results,
            )
        return results
