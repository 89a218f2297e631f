"""Cutting a large array into boxes, each of which holds whole blocks or lies within one."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise, product
from math import prod

import numpy as np

from ..codec.operands import Array
from ..codec.pieces import TASK
from ..codec.threads import run_tasks, workers_for
from .blocks import Shape

Box = tuple[slice, ...]

_SHORTEST_RUN = 1 << 12  # gathering shorter runs costs more than reading the array twice


def _grown(seed: Shape, shape: Shape, block: Shape) -> Shape:
    """A box's sides, lengthened from the last axis on until it is a task."""
    sides = list(seed)
    for axis in reversed(range(len(shape))):
        room = TASK * sides[axis] // prod(sides)
        whole_blocks = room - room % block[axis]
        sides[axis] = shape[axis] if room >= shape[axis] else whole_blocks or room
    return tuple(sides)


def _run_length(sides: Shape, shape: Shape) -> int:
    """How many of a box's elements are consecutive in C order."""
    return prod(sides[max((k for k, n in enumerate(shape) if sides[k] < n), default=0) :])


def _cuts(size: int, length: int, side: int) -> list[slice]:
    period = max(length, side)
    starts = [
        start
        for first in range(0, size, period)
        for start in range(first, min(first + period, size), side)
    ]
    return [slice(*ends) for ends in pairwise([*starts, size])]


class Boxes:
    """For an array that is not empty. Blocks stay whole where they can, so one pass will do."""

    def __init__(self, shape: Shape, block: Shape) -> None:
        self._size, self._block = prod(shape), tuple(map(min, block, shape))
        sides = _grown(self._block, shape, self._block) if prod(self._block) <= TASK else None
        if sides is None or _run_length(sides, shape) < _SHORTEST_RUN:
            sides = _grown((1,) * len(shape), shape, self._block)
        self.cut_blocks = any(map(int.__lt__, sides, self._block))
        self._boxes = list(product(*map(_cuts, shape, self._block, sides)))

    def _blocks_in(self, box: Box) -> Box:
        return tuple(
            slice(side.start // length, -(-side.stop // length))
            for side, length in zip(box, self._block, strict=True)
        )

    def run(self, task: Callable[[Box, Box], object], workers: int | None) -> None:
        """`task` takes a box of the array, and the matching box of the grid of blocks."""
        boxes, threads = self._boxes, workers_for(self._size, workers)
        run_tasks(lambda k: task(boxes[k], self._blocks_in(boxes[k])), range(len(boxes)), threads)


@contextmanager
def filling(array: Array, box: Box) -> Iterator[Array]:
    """Contiguous memory, whose contents end up in the box."""
    part = array[box]
    buffer = part if part.flags.c_contiguous else np.empty(part.shape, part.dtype)
    yield buffer
    if buffer is not part:
        part[...] = buffer
