"""Where blocks lie in an array. A block shape has a length for every axis."""

from functools import lru_cache
from math import prod

import numpy as np

from .._core import Tiling
from ..codec.operands import Array
from ..formats.arguments import as_integer

Shape = tuple[int, ...]


def _axis(axis: int, shape: Shape) -> int:
    if not -len(shape) <= as_integer("axis", axis) < len(shape):
        raise ValueError(f"axis {axis} is out of range for shape {shape}")
    return axis % len(shape)


@lru_cache(maxsize=1024)
def block_shape(block: object, shape: Shape, axis: int | None, channel_axis: int | None) -> Shape:
    """`block` is a Scheme's."""
    if axis is not None and not isinstance(block, int):
        raise ValueError(
            "axis is for blocks of one length; for a scale per channel, give channel_axis"
        )
    if channel_axis is not None and block is not None:
        raise ValueError("give either channel_axis or a scheme with blocks, not both")
    lengths: list[int | None] = [None if block is None else 1] * len(shape)
    if channel_axis is not None:
        lengths[_axis(channel_axis, shape)] = 1
    elif isinstance(block, int) and (shape or axis is not None):
        lengths[_axis(-1 if axis is None else axis, shape)] = block
    elif isinstance(block, tuple):
        if len(block) > len(shape):
            raise ValueError(f"block {block} has more axes than shape {shape}")
        lengths[len(shape) - len(block) :] = block
    return tuple(length or max(size, 1) for length, size in zip(lengths, shape, strict=True))


@lru_cache(maxsize=1024)
def grid_shape(shape: Shape, block: Shape) -> Shape:
    """How many blocks there are along each axis. The last may be short."""
    return tuple(-(-size // length) for size, length in zip(shape, block, strict=True))


@lru_cache(maxsize=64)
def tiling(shape: Shape, block: Shape) -> Tiling:
    """For an array that is not empty. Axes are merged where blocks allow, to make the rows long."""
    axes = [(1, 1)]
    for size, length in zip(shape, map(min, block, shape), strict=True):
        outer_size, outer_length = axes[-1]
        if length == size:
            axes[-1] = outer_size * size, outer_length * size
        elif outer_length == 1 and size % length == 0:
            axes[-1] = outer_size * size, length
        else:
            axes.append((size, length))
    if axes[0] == (1, 1) and len(axes) > 1:
        del axes[0]
    scale_rows = np.zeros(1, np.int64)
    for size, length in axes[:-1]:
        scale_rows = np.add.outer(
            scale_rows * -(-size // length), np.arange(size) // length
        ).ravel()
    sizes, lengths = zip(*axes, strict=True)
    band, band_blocks = lengths[0] * prod(sizes[1:]), prod(grid_shape(sizes, lengths)[1:])
    return Tiling(*axes[-1], scale_rows, band, band_blocks)


def spread(per_block: Array, shape: Shape, block: Shape) -> Array:
    """Each block's value at each of its elements, or in a form that broadcasts to that."""
    spread_out = per_block.reshape(
        grid_shape(shape, block) if per_block.ndim else (1,) * len(shape)
    )
    for axis, (size, length) in enumerate(zip(shape, block, strict=True)):
        if 1 < length < size:
            spread_out = spread_out.take(np.arange(size) // length, axis)
    return spread_out
