"""How many threads a call gets, and running tasks on them."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from itertools import chain, takewhile
from threading import Lock, Thread

from ..formats.arguments import as_integer

# Starting threads costs as much as encoding a million elements.
THREADED_FROM = 1 << 22
_LONGEST_RUN = 16  # tasks that a thread takes at a time

_enclosing: ContextVar[int | None] = ContextVar("workers", default=None)


def _cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def _from_environment() -> int:
    if own := os.environ.get("FP8REF_WORKERS", "").strip():
        if own != "-1" and not (own.isdecimal() and int(own)):
            raise ValueError(
                f"FP8REF_WORKERS must be at least 1, or -1 for every core, not {own!r}"
            )
        return int(own)
    # OpenMP's has a count for each level of nesting, and its runtimes ignore a bad one.
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return (outermost.isdecimal() and int(outermost)) or -1


def count_workers(workers: int | None) -> int:
    """-1 is every core that this process may use. So is None, unless the environment says."""
    if workers is None:
        workers = _enclosing.get() or _from_environment()
    if as_integer("workers", workers) == -1:
        return _cores()
    if workers < 1:
        raise ValueError(f"workers must be at least 1, or -1 for every core, not {workers}")
    return int(workers)


def workers_for(size: int, workers: int | None) -> int:
    """For a call on this many elements. A given count is checked even where it goes unused."""
    if size >= THREADED_FROM:
        return count_workers(workers)
    if workers is not None:
        count_workers(workers)
    return 1


@contextmanager
def using_workers(workers: int | None) -> Iterator[None]:
    """Sets the default for the calls that a block makes, on this thread alone."""
    token = _enclosing.set(count_workers(workers))
    try:
        yield
    finally:
        _enclosing.reset(token)


def run_tasks(task: Callable[[int], object], starts: range, workers: int) -> None:
    """Calls `task` on each start. Ctrl-C or an error waits for those begun, so keep them short.

    Threads are made per call, since a lasting pool would hang a forked child. The caller's thread
    is one of them, and none outlives the call.
    """
    if workers == 1 or len(starts) < 2:
        for start in starts:
            task(start)
        return

    # Neighbours go to one thread, or two would wait on the same fresh huge page of the result.
    length = max(1, min(_LONGEST_RUN, len(starts) // (4 * workers)))
    runs = (starts[first : first + length] for first in range(0, len(starts), length))
    turn, stopped = Lock(), False
    errors: dict[int, BaseException] = {}

    def take() -> range | None:
        with turn:
            return next(runs, None)

    def is_wanted(start: int) -> bool:
        with turn:
            return not stopped and all(start < failed for failed in errors)

    def work(caught: type[BaseException]) -> None:
        with using_workers(1):  # the cores are taken, so a task starts no threads of its own
            for start in takewhile(is_wanted, chain.from_iterable(iter(take, None))):
                try:
                    task(start)
                except caught as error:
                    with turn:
                        errors[start] = error

    helpers = []
    try:
        with suppress(RuntimeError):  # Python starts no thread while it exits, or past a limit
            for _ in range(min(workers, len(starts)) - 1):
                helper = Thread(target=copy_context().run, args=(work, BaseException))
                helper.start()
                helpers.append(helper)
        work(Exception)
        for helper in helpers:  # before `stopped` could cut their last runs short
            helper.join()
    finally:
        stopped = True
        for helper in helpers:
            helper.join()
    if errors:
        try:
            raise errors[min(errors)]  # the one that a single thread would have met
        finally:
            errors.clear()  # a cycle through the traceback would keep the arrays alive
