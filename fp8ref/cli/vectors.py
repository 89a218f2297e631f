"""`vectors` and `testbench`."""

import sys
from collections.abc import Sequence
from typing import Any

import click

from ..verification.cases import Tally
from ..verification.operations import Operation
from ..verification.styles import STYLES
from ..verification.testbench import write_testbench
from ..verification.vectors import write_vectors
from .command import TestFloatCommand
from .options import case_options, choice, integer, operation_argument


def _print_tally(tally: Tally, shard: str | None = None) -> None:
    extent = f": shard {shard}" if shard else ": every input" if tally.corners is None else ""
    lines = [f"{tally.cases:,} cases{extent}"]
    if tally.left_out:
        lines.append(
            f"{tally.left_out:,} left out: they need a NaN, which the format lacks (see --nan)"
        )
    if tally.corners:
        combinations = [n for name, n in tally.corners.items() if name.startswith("sign, last")]
        lines += [
            f"{n:>10,}  {name}"
            for name, n in tally.corners.items()
            if n and not name.startswith("sign, last")
        ]
        if combinations:
            lines.append(
                f"{sum(map(bool, combinations)):>10}  of the 16 combinations of sign, last, "
                "guard and sticky bits"
            )
    click.echo("\n".join(lines), err=True)


@click.command(cls=TestFloatCommand)
@click.option(
    "-o",
    "--output",
    default="-",
    metavar="FILE",
    help="Where to write.  [default: standard output]",
)
@click.option(
    "--style",
    type=choice(*STYLES),
    metavar="STYLE",
    help=f"{', '.join(STYLES)}.  [default: by FILE's suffix, else testfloat]",
)
@click.option("--shard", metavar="I/N", help="Only part I, from 1, of N consecutive parts.")
@case_options
@operation_argument
def vectors(operation: Operation, output: str, shard: str | None, **keywords: Any) -> None:
    """Write golden vectors for OPERATION, such as f32_to_e4m3, e5m2_mul or e4m3_dot32.

    TestFloat's options work too: -rminMag, -tininessbefore, -level 2, -seed N, -n N.
    """
    place = sys.stdout.buffer if output == "-" else output
    tally = write_vectors(operation, place, shard="1/1" if shard is None else shard, **keywords)
    _print_tally(tally, shard)


def _pairs(items: Sequence[str], example: str) -> dict[str, str]:
    pairs = [item.partition("=") for group in items for item in group.split(",")]
    if not all(equals for _, equals, _ in pairs):
        raise click.UsageError(f"expected a list such as {example}, not {','.join(items)!r}")
    found = {key.strip(): value.strip() for key, _, value in pairs}
    if len(found) < len(pairs):
        raise click.UsageError(f"a name is repeated in {','.join(items)!r}")
    return found


@click.command(cls=TestFloatCommand)
@click.option("-o", "--output", required=True, metavar="DIR", help="For bench.v and vectors.memh.")
@click.option(
    "--module", default="dut", metavar="NAME", show_default=True, help="The module under test."
)
@click.option(
    "--ports",
    multiple=True,
    metavar="a=NAME,...",
    help="Its names for a, b, c, random, y and flags.",
)
@click.option("--flags/--no-flags", default=True, help="Whether it has a 5-bit flags output.")
@click.option("--latency", default=0, metavar="N", help="Rising clock edges from inputs to result.")
@click.option("--clock", metavar="NAME", help="Its clock.  [default: clk, if there is a latency]")
@click.option("--reset", metavar="NAME", help="Its reset: high for the first four cycles.")
@click.option("--reset-low", is_flag=True, help="The reset is active low.")
@click.option("--tie", multiple=True, metavar="NAME=VALUE", help="Hold another input constant.")
@click.option("--check-nans", is_flag=True, help="Compare NaN codes, bit for bit.")
@case_options
@operation_argument
def testbench(
    operation: Operation, output: str, ports: Sequence[str], tie: Sequence[str], **keywords: Any
) -> None:
    """Write a self-checking Verilog testbench for OPERATION, with its vectors."""
    ties = {name: integer(value) for name, value in _pairs(tie, "valid=1").items()}
    _print_tally(
        write_testbench(operation, output, ports=_pairs(ports, "a=in,y=out"), ties=ties, **keywords)
    )
    click.echo(
        f"In {output}, with the module {keywords['module']} in DESIGN.v, run either of:\n"
        "  iverilog -g2012 bench.v DESIGN.v && vvp a.out\n"
        "  verilator --binary -Wno-fatal --top bench bench.v DESIGN.v && obj_dir/Vbench",
        err=True,
    )
