"""`Quantized`: codes with their scales."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..codec.dispatch import adapter_for
from ..codec.dtypes import FLOAT32, FLOAT64, DType
from ..codec.functions import astype, decode
from ..codec.operands import Array, code_error
from ..codec.pieces import TASK
from ..codec.resolve import value_dtype
from ..codec.threads import count_workers
from ..formats import Mode
from .blocks import Shape, grid_shape, spread, tiling
from .boxes import Box, Boxes, filling
from .kernels import KERNEL_DTYPES, Kernels, plain, prefers_transpose
from .schemes import Scheme


@lru_cache(maxsize=256)
def _kernels(scheme: Scheme) -> Kernels:
    return Kernels(scheme, Mode())


def dequantized_dtype(dtype: DTypeLike) -> DType:
    chosen = value_dtype(dtype)
    if chosen not in KERNEL_DTYPES and chosen.char not in "dg":
        raise TypeError(f"dequantize gives float64, float32, float16 or bfloat16, not {chosen}")
    return chosen


@dataclass(frozen=True, eq=False)
class Quantized:
    """Codes with their scales. Always, value = element x scale x tensor scale.

    codes: the elements', in the array's shape. Those of integers are in two's complement.
    scales: a value for each block, typed float32, E8M0 or E4M3; a single one has no axes.
    tensor_scale: a float32, which is 1 unless the scales are E4M3.
    block: a block's length along each axis.

    The arrays are Dask's or xarray's if the values were.

    >>> from fp8ref import quantize
    >>> q = quantize([3.0, 12.0], "mxfp4")
    >>> q.elements().tolist(), q.scales.tolist(), q.block
    ([1.5, 6.0], [2.0], (32,))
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

    def compute(self, **options: Any) -> "Quantized":
        """With any Dask arrays computed, together. The options are `dask.compute`'s.

        >>> from fp8ref import quantize
        >>> quantize([1.0, 6.0], "mxfp4").compute().codes.tolist()
        [2, 7]
        """
        adapter = adapter_for(self.codes, self.scales, self.tensor_scale)
        return adapter.compute(self, options) if adapter else self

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
        return self.dequantize(FLOAT64)

    def dequantize(self, dtype: DTypeLike = np.float32, *, workers: int | None = None) -> Array:
        """Exact in float64. Otherwise element x (scale x tensor scale) in float32, then rounded to
        `dtype`; a finite value that would overflow is clamped."""
        chosen, codes = dequantized_dtype(dtype), self.codes
        if workers is not None:
            count_workers(workers)
        in_memory = type(codes) is type(self.scales) is np.ndarray
        if not in_memory and (adapter := adapter_for(codes, self.scales)):
            return adapter.dequantize(self, chosen, workers)  # type: ignore[no-any-return]
        if prefers_transpose(codes):
            return self.T.dequantize(chosen, workers=workers).T
        self.check()
        results = np.empty(codes.shape, chosen)
        if results.size > TASK:
            scales = self.scales.reshape(grid_shape(codes.shape, self.block))

            def task(box: Box, blocks: Box) -> None:
                with filling(results, box) as part:
                    replace(self, codes=codes[box], scales=scales[blocks])._fill(part)

            Boxes(codes.shape, self.block).run(task, workers)
        elif results.size:
            self._fill(results)
        return results

    def _fill(self, results: Array) -> None:
        if results.dtype not in KERNEL_DTYPES:
            with np.errstate(invalid="ignore"):
                np.multiply(self.elements(), self.element_scales(), out=results, dtype=FLOAT64)
            return
        whole = np.asarray(self.tensor_scale, FLOAT32).reshape(())
        _kernels(self.scheme).scaler(results.dtype).dequantize(
            tiling(results.shape, self.block),
            plain(self.codes),
            plain(self.scales),
            plain(whole),
            results,
        )
