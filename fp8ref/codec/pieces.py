"""Running a ufunc piece by piece: on several threads, or with random bits made on the way."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .operands import Array
from .threads import run_tasks, workers_for

TASK = 1 << 20  # elements that a thread takes at a time, few enough to let Ctrl-C in
PIECE = 1 << 17  # elements that are buffered at a time, few enough to stay in cache
TILE = 768  # the side of one; rows of a power of two would all share a few cache sets

RandomSource = Callable[[int, int], Array]  # (start, count) to integers


def run_in_slices(
    task: Callable[[slice], object], length: int, workers: int | None, width: int = 1
) -> None:
    """Covers `length` items, each of `width` elements."""
    step = TASK // width
    starts, threads = range(0, length, step), workers_for(length * width, workers)
    run_tasks(lambda start: task(slice(start, start + step)), starts, threads)


def run_in_pieces(
    ufunc: Callable[..., object],
    inputs: Sequence[Array],
    outputs: Sequence[Array],
    random: RandomSource | None,
    workers: int | None,
) -> None:
    """Outputs must not overlap inputs, unless element for element."""
    flags: list[Any] = ["external_loop", "buffered", "delay_bufalloc", "ranged", "refs_ok"]
    flags += ["zerosize_ok"] if random else ["zerosize_ok", "grow_inner"]
    access: list[Any] = [["readonly"]] * len(inputs) + [["writeonly"]] * len(outputs)
    whole = np.nditer(
        [*inputs, *outputs],
        flags,
        access,
        order="C" if random else "K",
        buffersize=PIECE,
    )

    def task(start: int) -> None:
        with whole.copy() as part:
            part.iterrange = (start, min(start + TASK, whole.itersize))  # type: ignore[misc]
            for piece in part:
                arrays = piece if isinstance(piece, tuple) else (piece,)
                bits = [random(part.iterindex, len(arrays[0]))] if random else []
                ufunc(*arrays[: len(inputs)], *bits, *arrays[len(inputs) :])

    with whole:
        threads = workers_for(whole.itersize, workers)
        threads = 1 if any(x.dtype.hasobject for x in inputs) else threads  # objects hold the GIL
        run_tasks(task, range(0, whole.itersize, TASK), threads)


def run_by_columns(
    ufunc: Callable[..., object],
    inputs: Sequence[Array],
    outputs: Sequence[Array],
    random: Callable[[tuple[slice, ...]], Array],
    workers: int,
) -> None:
    """For matrices stored by columns. Random bits come by rows, so both meet in a cached tile."""
    rows, columns = outputs[0].shape
    tiles = [
        np.s_[row : min(row + TILE, rows), column : min(column + TILE, columns)]
        for column in range(0, columns, TILE)
        for row in range(0, rows, TILE)
    ]

    def task(k: int) -> None:
        tile = tiles[k]
        bits = np.asfortranarray(random(tile))
        ufunc(*(x[tile] for x in inputs), bits, *(out[tile] for out in outputs))

    run_tasks(task, range(len(tiles)), workers)
