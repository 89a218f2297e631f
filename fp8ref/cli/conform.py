"""`conform`."""

import json
from dataclasses import asdict
from typing import Any

import click

from ..formats import get_format
from ..verification.conformance import SOURCES
from ..verification.conformance import conform as run_suite
from .command import SectionedCommand
from .display import summary
from .options import formats_option, mode_options
from .scheduler import connected, scheduler_option


@click.command(cls=SectionedCommand)
@click.argument("target")
@formats_option
@click.option(
    "--source",
    "sources",
    multiple=True,
    metavar="FORMAT",
    help=f"Only inputs of this type; may be repeated.  [default: {', '.join(SOURCES)}]",
)
@click.option("--device", default="cpu", metavar="DEVICE", show_default=True, help="For torch.")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
@scheduler_option
@mode_options
def conform(
    target: str,
    formats: tuple[str, ...],
    sources: tuple[str, ...],
    device: str,
    as_json: bool,
    scheduler: str | None,
    mode: dict[str, Any],
) -> None:
    """Run the conformance suite on ml_dtypes, torch, jax, onnxruntime, gfloat or MODULE:FUNCTION.

    FUNCTION takes a 1-D NumPy array and a format's name, such as "float8_e4m3fn". It returns codes
    or values, or raises NotImplementedError. Mode options say what it is meant to do.
    """
    with connected(scheduler) as client:
        result = run_suite(
            target, formats, sources or SOURCES, device=device, client=client, **mode
        )
    for name in dict.fromkeys(row.label.split()[0] for row in result.rows):
        click.echo(summary(get_format(name)), err=True)
    click.echo(
        json.dumps({"passed": result.passed} | asdict(result), indent=2) if as_json else result
    )
    raise SystemExit(not result.passed)
