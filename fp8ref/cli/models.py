"""`quantize`, `dequantize` and `inspect`."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.progress import Progress as ProgressBar

from ..checkpoints import inspection
from ..checkpoints.convert import LAYOUTS, Outcome, Progress, dequantize_model, quantize_model
from ..extras import require
from ..scaling.schemes import get_scheme
from .display import print_table, summary
from .options import Command


@contextmanager
def _progress(description: str) -> Iterator[Progress]:
    console = Console(stderr=True)
    with ProgressBar(console=console, disable=not console.is_terminal, transient=True) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def _selection(command: Command) -> Command:
    click.option("--exclude", multiple=True, metavar="PATTERN", help="Leave these tensors.")(
        command
    )
    return click.option(
        "--include",
        multiple=True,
        metavar="PATTERN",
        help="Take these, such as '*.mlp.*', instead of the linear layers.",
    )(command)


def _places(command: Command) -> Command:
    click.option("--overwrite", is_flag=True, help="Replace OUTPUT, once the new one is whole.")(
        command
    )
    click.argument("output")(command)
    return click.argument("source")(command)


def _print_outcome(outcome: Outcome, verb: str) -> None:
    gone = {"scales for activations": outcome.dropped, "other weight files": outcome.omitted_files}
    dropped = {reason: names for reason, names in gone.items() if names}
    for label, groups in ((verb, outcome.converted), ("left", outcome.left), ("dropped", dropped)):
        for reason, names in groups.items():
            click.echo(
                f"{label} {len(names)} ({reason}): "
                f"{', '.join(names[:2])}{', ...' * (len(names) > 2)}"
            )


@click.command()
@_places
@click.option("--scheme", required=True, help=f"{', '.join(LAYOUTS)}.")
@click.option("--scale-rule", help="Such as rceil for MX, or modelopt for NVFP4.")
@_selection
def quantize(source: str, output: str, scheme: str, **keywords: Any) -> None:
    """Quantise SOURCE, a safetensors file or a model folder, into the compressed-tensors layout."""
    with _progress("Quantising") as progress:
        outcome = quantize_model(source, output, scheme, progress=progress, **keywords)
    click.echo(f"elements: {summary(get_scheme(scheme).element_format)}")
    _print_outcome(outcome, "quantised")


@click.command()
@_places
@click.option("--dtype", help="float32, bfloat16 or float16. [default: the config's, else float32]")
def dequantize(source: str, output: str, **keywords: Any) -> None:
    """Turn a quantised safetensors file or model folder back into plain weights."""
    with _progress("Dequantising") as progress:
        outcome = dequantize_model(source, output, progress=progress, **keywords)
    _print_outcome(outcome, "dequantised")


def _row(tensor: str, parts: list[inspection.Measurement]) -> dict[str, Any]:
    size = sum(m.size for m in parts)
    return {
        "tensor": tensor,
        "scheme": str(parts[0].scheme),
        "snr_db": inspection.snr_db(sum(m.signal for m in parts), sum(m.noise for m in parts)),
        "clipped": sum(m.clipped * m.size for m in parts) / size,
        "flushed": sum(m.flushed * m.size for m in parts) / size,
    }


@click.command()
@click.argument("source")
@click.option(
    "--scheme",
    "schemes",
    multiple=True,
    help=f"Any scheme; may be repeated. [default: {', '.join(inspection.DEFAULT_SCHEMES)}]",
)
@_selection
@click.option("--json", "as_json", is_flag=True, help="Print JSON instead of a table.")
@click.option("--plot", metavar="FILE", help="Draw the histograms, as a PNG, SVG or PDF.")
def inspect(
    source: str, schemes: tuple[str, ...], as_json: bool, plot: str | None, **keywords: Any
) -> None:
    """Compare schemes on each weight: signal to noise, and the shares clipped and flushed."""
    if plot:
        require("matplotlib", "plot")  # now, rather than after the work
        if Path(plot).suffix.lower() not in (".png", ".svg", ".pdf"):
            raise ValueError(f"--plot needs a name that ends in .png, .svg or .pdf, not {plot}")
        if Path(plot).resolve() == Path(source).resolve():
            raise ValueError("the plot must lie apart from the input")
    with _progress("Measuring") as progress:
        found = inspection.inspect_model(
            source, schemes or inspection.DEFAULT_SCHEMES, progress=progress, **keywords
        )
    used = list(dict.fromkeys(m.scheme for m in found))
    for fmt in dict.fromkeys(scheme.element_format for scheme in used if not scheme.integer):
        click.echo(summary(fmt), err=True)
    rows = [_row(m.tensor, [m]) for m in found]
    totals = [_row("all", [m for m in found if m.scheme == scheme]) for scheme in used]
    if as_json:
        exact = [
            row | {"snr_db": None} if math.isinf(row["snr_db"]) else row for row in rows + totals
        ]
        click.echo(
            json.dumps({"tensors": exact[: len(rows)], "totals": exact[len(rows) :]}, indent=2)
        )
    else:
        cells = (
            [
                r["tensor"],
                r["scheme"],
                f"{r['snr_db']:.1f}",
                f"{r['clipped']:.2%}",
                f"{r['flushed']:.2%}",
            ]
            for r in rows + totals
        )
        print_table([["tensor", "scheme", "SNR, dB", "clipped", "flushed"], *cells])
    if plot:
        inspection.plot(found, plot)
