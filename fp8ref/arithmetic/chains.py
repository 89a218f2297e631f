"""What each kind of accumulator does to stacks of matrices. Every chain gives float32 values."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import numpy as np

from .._core import Loop, aligned_products
from ..codec.dtypes import FLOAT32, FLOAT64, DType
from ..codec.functions import astype, decode, round
from ..codec.operands import Array
from ..codec.planners import Round
from ..formats import F32, Format, Mode
from .accumulators import Accumulator
from .elementwise import add, fma
from .exact import exact_step
from .tiles import Tile, run_in_tiles

Pair = tuple[Format, ...]

_ROUND = 1 << 28  # multiply-adds whose operands are decoded at a time
_TASK = 1 << 24  # multiply-adds that a thread takes at a time, few enough to let Ctrl-C in
_ALIGNED_ROWS = 32  # enough to repay the kernel for packing b
_FMA_SUMS = 1 << 16  # enough to repay Python for a call, and few enough to stay in cache


def _groups(a: Array, b: Array, size: int | None) -> Iterator[tuple[Array, Array]]:
    depth = a.shape[-1]
    for start in range(0, depth, size or max(depth, 1)):
        part = np.s_[start : start + (size or depth)]
        yield a[:, :, part], b[:, part]


def _values(codes: Array, fmt: Format) -> Any:
    return codes.view(FLOAT32) if fmt == F32 else decode(codes, fmt, FLOAT32)


def _exact_chain(a: Array, b: Array, total: Array, formats: Pair, unit: Accumulator) -> Any:
    for x, y in _groups(a, b, unit.group):
        addend = total if total.dtype == FLOAT64 else astype(total, FLOAT64)
        codes = exact_step(x, y, formats, addend, unit.sum_format, unit.rounding)
        total = _values(codes, unit.sum_format)
    return total


def _add_in_tiles(
    add_to: Callable[[Array, Array, Array], None], a: Array, b: Array, total: Array, least_rows: int
) -> None:
    """Each sum depends on its own row and column alone, so threads can share out the rows."""
    step = max(least_rows, _TASK // b[0].size)

    def task(tile: Tile) -> None:
        add_to(a[tile], b[tile[0]], total[tile])

    run_in_tiles(task, len(total), total.shape[1], step)


def _round_depth(total: Array, least_rows: int, group: int) -> int:
    least_sums = min(total.size, least_rows * total.shape[2])
    return group * max(1, min(_ROUND // total.size, _TASK // least_sums) // group)


def _fma_chain(a: Array, b: Array, c: Array, formats: Pair, unit: Accumulator) -> Any:
    def add_to(left: Array, right: Array, sums: Array) -> None:
        codes, held = sums.view(np.uint32), F32
        for x, y in _groups(left, right, 1):
            codes = fma(x, y, codes, (*formats, held), unit.format, rounding=unit.rounding)
            held = unit.sum_format
        sums[...] = _values(codes, held)

    total, rows = c.copy(), max(1, _FMA_SUMS // c.shape[2])
    for x, y in _groups(a, b, _round_depth(total, rows, 1)):
        _add_in_tiles(add_to, x, y, total, rows)
    return total


@cache
def _float32_suffices(formats: Pair, unit: Accumulator) -> bool:
    """The conditions of fp8ref_group, under which twice as many lanes fit a vector."""
    assert unit.alignment_bits is not None and unit.group is not None
    return (
        unit.term_rounding == "toward_zero"
        and unit.alignment_bits + 2 + unit.group.bit_length() <= 24
        and 2**-126 <= unit.sum_format.smallest_normal < 2**100
        and sum(fmt.mantissa_bits + 1 for fmt in formats) <= 24
        and all(
            fmt.smallest_subnormal >= 2**-50 and fmt.magnitude(fmt.top_code) < 2**50
            for fmt in formats
        )
    )


@cache
def _sum_rounding(unit: Accumulator, dtype: DType) -> Loop:
    return Round("round", (), unit.sum_format, Mode(unit.rounding)).plan((dtype,))


def _without_negative_zero(total: Array) -> Array:
    bits = total.view(np.uint32)
    np.copyto(bits, 0, where=bits == F32.sign_bit)
    return total


def _aligned_chain(a: Array, b: Array, c: Array, formats: Pair, unit: Accumulator) -> Any:
    assert unit.group is not None
    dtype = FLOAT32 if _float32_suffices(formats, unit) else FLOAT64
    total = np.array(c if c.dtype == dtype else astype(c, dtype), order="C")
    rounding = _sum_rounding(unit, dtype)

    def add_to(left: Array, right: Array, sums: Array) -> None:
        aligned_products(left, right, sums, unit, formats, rounding)

    for group in _groups(a, b, _round_depth(total, _ALIGNED_ROWS, unit.group)):
        x, y = (
            np.ascontiguousarray(decode(g, f, dtype)) for g, f in zip(group, formats, strict=True)
        )
        _add_in_tiles(add_to, x, y, total, _ALIGNED_ROWS)
    return _without_negative_zero(total if dtype == FLOAT32 else astype(total, FLOAT32))


def accumulate(formats: Pair, unit: Accumulator, a: Array, b: Array, c: Array) -> Array:
    aligned = unit.alignment_bits is not None
    chain = _aligned_chain if aligned else _fma_chain if unit.group == 1 else _exact_chain
    total: Array
    if unit.promote_every:
        total, zeros = c.copy(), np.broadcast_to(np.float32(0), c.shape)
        for x, y in _groups(a, b, unit.promote_every):
            total = add(total, chain(x, y, zeros, formats, unit))
    elif a.shape[-1]:
        total = chain(a, b, c, formats, unit)
    else:
        total = astype(round(c, unit.format, rounding=unit.rounding), F32)
        total = _without_negative_zero(total) if aligned else total
    np.copyto(total.view(np.uint32), unit.nan, where=np.isnan(total))
    return total
