"""`quantize`, `dequantize` and `inspect`."""

import errno
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.filesize import decimal
from rich.progress import Progress as ProgressBar

from ..checkpoints.compressed import LAYOUTS
from ..checkpoints.convert import Outcome, dequantize_model, quantize_model
from ..checkpoints.inspection import DEFAULT_SCHEMES, Measurement, inspect_model, total
from ..checkpoints.output import Progress
from ..checkpoints.plot import plot
from ..extras import require
from ..scaling.schemes import Scheme, get_scheme
from .display import print_table, summary
from .options import Command


@contextmanager
def _working(description: str) -> Iterator[Progress]:
    console = Console(stderr=True)
    with ProgressBar(console=console, disable=not console.is_terminal, transient=True) as bar:
        task = bar.add_task(description, total=None)
        try:
            yield lambda done, count: bar.update(task, completed=done, total=count)
        except MemoryError as error:
            advice = "out of memory: this needs room for a whole shard and its largest tensor"
            raise OSError(errno.ENOMEM, advice) from error


def _selection(command: Command) -> Command:
    click.option(
        "--exclude", multiple=True, metavar="PATTERN", help="Leave these, such as '*.down_proj'."
    )(command)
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


def _print_names(verb: str, names_by_reason: Mapping[str, Sequence[str]]) -> None:
    for reason, names in names_by_reason.items():
        if names:
            more = ", ..." if len(names) > 1 else ""
            click.echo(f"{verb} {len(names)} ({reason}): {names[0]}{more}")


def _print_outcome(verb: str, outcome: Outcome, output: Path) -> None:
    _print_names(verb, outcome.converted)
    _print_names("left", outcome.left)
    _print_names("dropped", {"scales for activations": outcome.dropped})
    _print_names("dropped", {"other weight files": outcome.omitted_files})
    kind, shards = (
        ("folder", output.glob("*.safetensors")) if output.is_dir() else ("file", [output])
    )
    size = sum(shard.stat().st_size for shard in shards)
    click.echo(f"wrote the {kind} {output}, with {decimal(size)} of tensors")


@click.command()
@_places
@click.option("--scheme", required=True, metavar="NAME", help=f"{', '.join(LAYOUTS)}.")
@click.option("--scale-rule", metavar="RULE", help="Such as rceil for MX, or modelopt for NVFP4.")
@_selection
def quantize(source: str, output: str, scheme: str, **keywords: Any) -> None:
    """Quantise SOURCE, a safetensors file or a model folder, into the compressed-tensors layout.

    A folder gives a folder, which transformers loads if compressed-tensors is installed.
    To choose a scheme, see `fp8ref inspect`.
    """
    with _working("Quantising") as progress:
        outcome = quantize_model(source, output, scheme, progress=progress, **keywords)
    click.echo(f"elements: {summary(get_scheme(scheme).element_format)}")
    _print_outcome("quantised", outcome, Path(output))


@click.command()
@_places
@click.option(
    "--dtype",
    metavar="TYPE",
    help="float64, float32, bfloat16 or float16. [default: the config's, else float32]",
)
def dequantize(source: str, output: str, **keywords: Any) -> None:
    """Turn SOURCE, a quantised safetensors file or model folder, back into plain weights."""
    with _working("Dequantising") as progress:
        outcome = dequantize_model(source, output, progress=progress, **keywords)
    _print_outcome("dequantised", outcome, Path(output))


def _check_plot(path: Path, source: Path) -> None:
    """Now, rather than after the work."""
    require("matplotlib", "plot")
    if path.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise ValueError(f"--plot needs a name that ends in .png, .svg or .pdf, not {path}")
    if not path.parent.is_dir():
        raise ValueError(f"--plot needs a folder that exists, unlike {path.parent}")
    if path.resolve() == source.resolve():
        raise ValueError("the plot must lie apart from the input")


def _json_row(m: Measurement) -> dict[str, Any]:
    return {
        "tensor": m.tensor,
        "scheme": str(m.scheme),
        "bits": m.bits,
        "snr_db": m.snr_db if math.isfinite(m.snr_db) else None,
        "clipped": m.clipped,
        "flushed": m.flushed,
        "left": m.left,
    }


def _figures(m: Measurement) -> list[str]:
    return [f"{m.snr_db:.1f}", f"{m.clipped:.2%}", f"{m.flushed:.2%}"]


def _print_tables(columns: Mapping[str, Sequence[Measurement]]) -> None:
    """A line for each weight; then the totals, last so that they stay on the screen."""
    headings, weights = ["SNR, dB", "clipped", "flushed"], list(zip(*columns.values(), strict=True))
    if len(columns) == 1:
        print_table([["tensor", *headings], *([m.tensor, *_figures(m)] for (m,) in weights)])
    else:
        rows = ([weight[0].tensor, *(_figures(m)[0] for m in weight)] for weight in weights)
        print_table([["SNR, dB", *columns], *rows])
    click.echo()
    totals = [["all weights", "bits", *headings, "lowest SNR"]]
    for label, column in columns.items():
        whole, lowest = total(column), min(m.snr_db for m in column)
        totals.append([label, f"{whole.bits:.2f}", *_figures(whole), f"{lowest:.1f}"])
    print_table(totals)
    left: dict[str, dict[str, None]] = {}
    for m in chain(*columns.values()):
        if m.left:
            left.setdefault(m.left, {})[m.tensor] = None
    _print_names("quantize would leave", {reason: list(names) for reason, names in left.items()})


@click.command()
@click.argument("source")
@click.option(
    "--scheme",
    "schemes",
    multiple=True,
    default=DEFAULT_SCHEMES,
    metavar="NAME",
    help=f"Any scheme or format; may be repeated. [default: {', '.join(DEFAULT_SCHEMES)}]",
)
@_selection
@click.option("--json", "as_json", is_flag=True, help="Print every figure, as JSON.")
@click.option("--plot", "picture", metavar="FILE", help="Draw histograms, as a PNG, SVG or PDF.")
def inspect(
    source: str, schemes: tuple[str, ...], as_json: bool, picture: str | None, **keywords: Any
) -> None:
    """Compare schemes on the weights of SOURCE, a safetensors file or a model folder.

    SNR is the signal-to-noise ratio: higher is better, and 6 dB halves the error. Clipped values
    lay beyond the largest element, and flushed ones became zero. With one scheme, those shares
    are shown for each weight.
    """
    if picture:
        _check_plot(Path(picture), Path(source))
    with _working("Measuring") as progress:
        found = inspect_model(source, schemes, progress=progress, **keywords)
    labels: dict[Scheme, str] = {get_scheme(name): name for name in schemes}
    for fmt in dict.fromkeys(scheme.element_format for scheme in labels if not scheme.integer):
        click.echo(f"elements: {summary(fmt)}", err=True)
    columns = {name: [m for m in found if m.scheme == scheme] for scheme, name in labels.items()}
    if as_json:
        totals = [_json_row(total(column)) for column in columns.values()]
        click.echo(json.dumps({"tensors": [*map(_json_row, found)], "totals": totals}, indent=2))
    else:
        _print_tables(columns)
    if picture:
        plot(found, picture)
