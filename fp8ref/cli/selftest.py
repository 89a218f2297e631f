"""`selftest`."""

import time
from functools import partial

import click

from ..targets import targets
from ..verification.selftest import selftest as run_selftest
from .options import formats_option
from .scheduler import connected, scheduler_option


@click.command()
@click.option("--exhaustive", is_flag=True, help="Sweep all 2^32 float32 inputs too (minutes).")
@formats_option
@scheduler_option
def selftest(exhaustive: bool, formats: tuple[str, ...], scheduler: str | None) -> None:
    """Check this build, on this CPU, against the exact oracle."""
    from rich.console import Console
    from rich.progress import track

    console, start = Console(stderr=True), time.perf_counter()
    shown = partial(
        track,
        description="Checking",
        console=console,
        transient=True,
        disable=not console.is_terminal,
    )
    with connected(scheduler) as client:
        report = run_selftest(exhaustive, formats, track=shown, client=client)
    for failure in report.failures[:20]:
        click.echo(failure)
    swept = f", swept on {', '.join(sorted(report.swept_on))}" if exhaustive else ""
    click.echo(
        f"{'FAILED' if report.failures else 'passed'}: {report.cases:,} cases on "
        f"{', '.join(targets())}{swept}, in {time.perf_counter() - start:.1f} s"
    )
    if report.failures:
        raise SystemExit(1)
