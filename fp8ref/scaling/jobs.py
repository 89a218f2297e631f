"""Quantising an array whose arguments are checked: at once, or a box at a time."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from threading import Lock
from typing import Any

import numpy as np

from ..codec.dtypes import FLOAT32, DType, native
from ..codec.functions import astype, encode
from ..codec.operands import Array
from ..codec.pieces import TASK
from ..codec.seeds import Seeded, random_dtype
from ..formats import Flags, Mode
from .blocks import Shape, grid_shape, tiling
from .boxes import Box, Boxes, filling
from .kernels import KERNEL_DTYPES, Kernels, plain, prefers_transpose
from .quantized import Quantized
from .schemes import POWER_RULES, TWO_LEVEL_RULES, get_scheme

Scales = tuple[Array, Array]  # the blocks', in a row, and the tensor's
ANY, FINITE = 0, 1  # a survey's largest magnitudes: of any value, and of the finite ones
_INFINITY = 0x7F800000
_MEASURING = Kernels(get_scheme("e4m3"), Mode())  # any would do


def faked_dtype(dtype: DType) -> DType:
    own = native(dtype)
    return own if own in KERNEL_DTYPES or own.char in "dg" else FLOAT32


def _finite_part(x: Array) -> tuple[Array, Array]:
    special = ~np.isfinite(x)
    return np.where(special, np.zeros((), x.dtype), x), special


@dataclass(slots=True)
class Job:
    """An array, or a box of one, with all that is needed to quantise it.

    scales: given ones, in the shape of the grid of blocks.
    tensor_scale: 0 asks for one to be chosen.
    random: integers in x's shape, or their seed.
    single_scale: whether the result's scale has no axes.
    maxima: a survey of blocks that reach beyond x.
    largest: the bits of the largest finite magnitude in an array that reaches beyond x.
    """

    x: Array
    kernels: Kernels
    block: Shape
    scales: Array | None = None
    tensor_scale: float = 0.0
    random: Array | Seeded | None = None
    single_scale: bool = False
    maxima: Array | None = None
    largest: int | None = None

    @property
    def grid(self) -> Shape:
        return grid_shape(self.x.shape, self.block)

    @property
    def needs_largest(self) -> bool:
        chosen = self.kernels.scheme.scale_rule in TWO_LEVEL_RULES and not self.tensor_scale
        return chosen and self.largest is None

    def survey(self, workers: int | None) -> Array:
        """For each block, on a last axis, the float32 bits of its ANY and FINITE maxima.

        The surveys of a block's parts merge by np.maximum.
        """
        if prefers_transpose(self.x):
            return _transposed_survey(self._transposed().survey(workers))
        found, turn = np.zeros((*self.grid, 2), np.uint32), Lock()

        def task(box: Box, blocks: Box) -> None:
            part = Job(self.x[box], self.kernels, self.block).survey(1)
            with turn:
                np.maximum(found[blocks], part, out=found[blocks])

        if self.x.size > TASK:
            Boxes(self.x.shape, self.block).run(task, workers)
        elif self.x.size:
            x = self._narrowed()
            found[..., ANY] = found[..., FINITE] = maxima = self._maxima(x)
            if maxima.max() >= _INFINITY:
                found[..., FINITE] = self._maxima(_finite_part(x)[0])
        return found

    def quantized(self, workers: int | None) -> Quantized:
        if self.random is None and prefers_transpose(self.x):
            return self._transposed().quantized(workers).T
        scheme, whole = self.kernels.scheme, np.float32(1)
        codes = np.empty(self.x.shape, scheme.element_format.code_dtype)
        if codes.size > TASK:
            scales = np.empty(self.grid, scheme.scale_format.dtype)

            def task(job: Job, box: Box, blocks: Box) -> None:
                nonlocal whole
                with filling(codes, box) as part:
                    q = job._fill_codes(part)
                scales[blocks], whole = q.scales, q.tensor_scale  # boxes agree on what they share

            self._in_boxes(task, workers)
        elif codes.size:
            return self._fill_codes(codes, self.single_scale)
        else:
            self._narrowed()  # which refuses a type that holds no real numbers
            scales = np.ones(() if self.single_scale else self.grid, scheme.scale_format.dtype)
        scales = scales.reshape(()) if self.single_scale else scales
        return Quantized(codes, scales, whole, scheme, self.block)

    def faked(self, workers: int | None) -> Array:
        if self.random is None and prefers_transpose(self.x):
            return self._transposed().faked(workers).T
        results = np.empty(self.x.shape, faked_dtype(self.x.dtype))
        if results.size > TASK:

            def task(job: Job, box: Box, _: Box) -> None:
                with filling(results, box) as part:
                    job._fill_values(part)

            self._in_boxes(task, workers)
        elif results.size:
            self._fill_values(results)
        else:
            self._narrowed()
        return results

    def _transposed(self) -> "Job":
        scales = None if self.scales is None else self.scales.T
        maxima = None if self.maxima is None else _transposed_survey(self.maxima)
        return replace(self, x=self.x.T, block=self.block[::-1], scales=scales, maxima=maxima)

    def _in_boxes(self, task: Callable[["Job", Box, Box], None], workers: int | None) -> None:
        """After a first pass, if a box cannot choose its scales alone."""
        boxes, maxima, largest = Boxes(self.x.shape, self.block), self.maxima, self.largest
        if boxes.cut_blocks and self.scales is None and maxima is None:
            maxima = self.survey(workers)
        if self.needs_largest:
            largest = int(Job(self.x, self.kernels, self.x.shape).survey(workers).flat[FINITE])

        def cut(array: Any, box: Box) -> Any:
            return None if array is None else array[box]

        def run(box: Box, blocks: Box) -> None:
            job = replace(
                self,
                x=self.x[box],
                scales=cut(self.scales, blocks),
                random=cut(self.random, box),
                maxima=cut(maxima, blocks),
                largest=largest,
            )
            task(job, box, blocks)

        boxes.run(run, workers)

    def _narrowed(self) -> Array:
        if self.x.dtype in KERNEL_DTYPES:
            return plain(self.x)
        # Rounding to odd first changes no result of a power-of-two rule.
        rounding = "to_odd" if self.kernels.scheme.scale_rule in POWER_RULES else "nearest_even"
        narrowed, flags = astype(self.x, FLOAT32, rounding=rounding, flags=True)
        if np.any(flags & Flags.OVERFLOW.value):
            raise ValueError("scaling works in float32, and x has finite values beyond its range")
        return plain(np.asarray(narrowed))

    def _maxima(self, x: Array) -> Array:
        scaler = self.kernels.scaler(x.dtype, 8 * self.kernels.mode.stochastic)
        return scaler.maxima(tiling(x.shape, self.block), x).reshape(self.grid)

    def _integers(self, random: Array | Seeded) -> Array:
        if isinstance(random, Seeded):
            return random.whole()
        return plain(np.asarray(random, random_dtype(random.dtype, self.kernels.mode)))

    def _run(self, x: Array, codes: Array | None, results: Array | None) -> Scales | None:
        """None if a block is not all finite."""
        maxima = None if self.maxima is None else self.maxima[..., ANY].ravel()
        if maxima is not None and maxima.max() >= _INFINITY:
            return None
        random = None if self.random is None else self._integers(self.random)
        return self.kernels.scaler(x.dtype, 0 if random is None else random.itemsize).quantize(
            tiling(x.shape, self.block),
            x,
            None if self.scales is None else self.scales.flatten(),
            self.tensor_scale,
            maxima,
            self.largest,
            random,
            codes,
            results,
        )

    def _fill_codes(self, codes: Array, single_scale: bool = False) -> Quantized:
        x = self._narrowed()
        scales, whole = self._run(x, codes, None) or self._with_non_finite(x, codes)
        scales = scales.reshape(() if single_scale else self.grid)
        return Quantized(codes, scales, whole[()], self.kernels.scheme, self.block)

    def _fill_values(self, results: Array) -> None:
        if results.itemsize <= 4:
            x = self._narrowed()
            if x.dtype == results.dtype and self._run(x, None, results):
                return
        codes = np.empty(results.shape, self.kernels.scheme.element_format.code_dtype)
        results[...] = self._fill_codes(codes).dequantize(results.dtype)

    def _with_non_finite(self, x: Array, codes: Array) -> Scales:
        """Scales come from the finite values alone."""
        scheme, (finite, special) = self.kernels.scheme, _finite_part(x)
        maxima = None if self.maxima is None else self.maxima[..., [FINITE, FINITE]]
        found = replace(self, maxima=maxima)._run(plain(finite), codes, None)
        assert found is not None
        if scheme.element_format.nan_code is not None:
            codes[special] = encode(x[special], scheme.element_format, nan=self.kernels.mode.nan)
        elif self.scales is None:
            largest = self._maxima(x) if self.maxima is None else self.maxima[..., ANY]
            found[0][largest.ravel() >= _INFINITY] = np.nan
        else:
            raise ValueError(
                f"{scheme.element} has no NaN or Inf, and a given scale cannot become NaN"
            )
        return found


def block_maxima(x: Array, block: Shape) -> Array:
    """Each block's largest magnitude, in float32. NaN counts as more than Inf."""
    job = Job(x, _MEASURING, block)
    at_once = x.size <= TASK and not prefers_transpose(x)
    return (job._maxima(job._narrowed()) if at_once else job.survey(None)[..., ANY]).view(FLOAT32)


def _transposed_survey(survey: Array) -> Array:
    return np.moveaxis(survey.T, 0, -1)
