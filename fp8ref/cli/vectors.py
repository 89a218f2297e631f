"""`vectors`."""

import sys
from contextlib import nullcontext
from typing import Any

import click

from ..files import replacing
from ..formats import get_mode
from ..verification.vectors import parse_conversion, write_vectors
from .display import mode_summary, summary
from .options import mode_options


@click.command()
@click.argument("operation")
@click.option("-o", "--output", default="-", metavar="FILE", help="[default: standard output]")
@click.option("--seed", type=int, default=1, show_default=True, help="For the random cases.")
@mode_options
def vectors(operation: str, output: str, seed: int, mode: dict[str, Any]) -> None:
    """Write golden vectors for OPERATION, such as f32_to_e4m3, as TestFloat text."""
    source, fmt = parse_conversion(operation)
    click.echo(f"from {summary(source)}\nto {summary(fmt)}", err=True)
    click.echo(f"mode: {mode_summary(get_mode(fmt, **mode))}", err=True)
    with nullcontext(sys.stdout.buffer) if output == "-" else replacing(output) as stream:
        written = write_vectors(operation, stream, seed=seed, **mode)
        stream.flush()
    click.echo(f"{written.cases:,} cases", err=True)
    if written.left_out:
        click.echo(
            f"{written.left_out:,} left out: they need a NaN, which {fmt} lacks (see --nan)",
            err=True,
        )
