"""Running jobs here, or on a `dask.distributed` cluster."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

Result = TypeVar("Result")


@contextmanager
def scheduled(
    jobs: Sequence[Callable[[], Result]], client: Any
) -> Iterator[list[Callable[[], Result]]]:
    """For each job, a function that gives its result. Leaving the block cancels what remains."""
    if client is None:
        yield list(jobs)
        return
    if not hasattr(client, "submit"):
        raise TypeError(f"client must be a dask.distributed.Client, not {type(client).__name__}")
    futures = [client.submit(job, pure=False) for job in jobs]
    try:
        yield [future.result for future in futures]
    finally:
        client.cancel(futures)
