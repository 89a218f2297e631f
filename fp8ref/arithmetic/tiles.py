"""Cutting a product of stacks of matrices into steps short enough for threads and Ctrl-C."""

from collections.abc import Callable

import numpy as np

from ..codec.operands import Array
from ..codec.threads import count_workers, run_tasks

Tile = tuple[slice, slice]  # some matrices of a stack, and some of their rows

_BLAS_WORK = 1 << 34  # multiply-adds in a call
_OBJECT_WORK = 1 << 20


def run_in_tiles(
    task: Callable[[Tile], object], height: int, rows: int, step: int, threaded: bool = True
) -> None:
    """Covers a stack, about `step` rows at a time."""
    if height * rows <= step:
        task(np.s_[:, :])
        return
    matrices = max(1, step // rows)
    tiles = [
        np.s_[first : first + matrices, row : row + step]
        for first in range(0, height, matrices)
        for row in range(0, rows, step)
    ]
    run_tasks(lambda k: task(tiles[k]), range(len(tiles)), count_workers(None) if threaded else 1)


def product(a: Array, b: Array) -> Array:
    """a @ b. BLAS has threads of its own, and Python's integers hold the GIL."""
    work = _OBJECT_WORK if a.dtype.hasobject else _BLAS_WORK
    if a.size * b.shape[2] <= work:
        return a @ b
    results = np.empty((*a.shape[:2], b.shape[2]), np.result_type(a, b))

    def task(tile: Tile) -> None:
        np.matmul(a[tile], b[tile[0]], out=results[tile])

    run_in_tiles(task, len(a), a.shape[1], max(1, work // b[0].size), threaded=False)
    return results
