"""Running a ufunc piece by piece: on several threads, or with random bits made on the way."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..formats.format import as_integer
from .operands import Array

# Starting threads costs as much as encoding a million elements.
THREADED_FROM = 1 << 22
_TASK = 1 << 20  # elements that a thread takes at a time
PIECE = 1 << 17  # elements that are buffered at a time, few enough to stay in cache

RandomSource = Callable[[int, int], Array]  # (start, count) to integers


def count_workers(workers: int | None) -> int:
    """None and -1 mean every core that this process may use."""
    if workers is None or as_integer("workers", workers) == -1:
        affinity = getattr(os, "sched_getaffinity", None)
        return len(affinity(0)) if affinity else os.cpu_count() or 1
    if workers < 1:
        raise ValueError(f"workers must be at least 1, or -1 for every core, not {workers}")
    return int(workers)


def run_tasks(task: Callable[[int], object], starts: range, workers: int) -> None:
    """Threads are made per call, since a lasting pool would hang a forked child."""
    if workers > 1 and len(starts) > 1:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(workers) as pool:
            for _ in pool.map(task, starts):
                pass
    else:
        for start in starts:
            task(start)


def run_in_pieces(
    ufunc: Callable[..., object],
    inputs: Sequence[Array],
    outputs: Sequence[Array],
    random: RandomSource | None,
    workers: int,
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
            part.iterrange = (start, min(start + _TASK, whole.itersize))  # type: ignore[misc]
            for piece in part:
                arrays = piece if isinstance(piece, tuple) else (piece,)
                bits = [random(part.iterindex, len(arrays[0]))] if random else []
                ufunc(*arrays[: len(inputs)], *bits, *arrays[len(inputs) :])

    with whole:
        threads = workers if whole.itersize >= THREADED_FROM else 1
        run_tasks(task, range(0, whole.itersize, _TASK), threads)
