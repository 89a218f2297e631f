"""`--scheduler`."""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any

import click

from ..extras import require

scheduler_option = click.option(
    "--scheduler", metavar="ADDRESS", help="Spread the work over this dask.distributed cluster."
)


@contextmanager
def connected(address: str | None) -> Iterator[Any]:
    """A client, or None without an address."""
    if address is None:
        yield None
        return
    if not address.strip():
        raise ValueError("--scheduler needs an address, such as tcp://127.0.0.1:8786")
    distributed = require("distributed", "dask")
    with distributed.Client(address, set_as_default=False) as client:
        if not client.nthreads():
            click.echo("Waiting for a worker to join the cluster.", err=True)
        try:
            yield client
        except (distributed.KilledWorker, CancelledError) as error:
            raise OSError(f"the cluster did not finish the work: {error}") from error
