"""`check`."""

import json
import sys
from pathlib import Path
from typing import Any

import click

from ..files import replacing
from ..verification.check import check as check_dump
from ..verification.operations import Operation
from .command import TestFloatCommand
from .display import wrapped
from .options import operation_argument


@click.command(cls=TestFloatCommand)
@operation_argument
@click.argument("file", required=False)
@click.option(
    "--columns",
    metavar="a,b,y,...",
    help=(
        "A home-made layout. Also: c, random, flags, rounding, _ to ignore a column, and "
        "op=HEX to pick lines."
    ),
)
@click.option(
    "--rounding-codes",
    metavar="CODES",
    default="riscv",
    show_default=True,
    help="For a rounding column: riscv, softfloat, or a list such as 0=rne,1=rtz.",
)
@click.option(
    "--latency", default=0, metavar="N", help="Each result belongs to the inputs N lines up."
)
@click.option("--check-nans", is_flag=True, help="Compare NaN codes, bit for bit.")
@click.option("--expect", type=int, metavar="N", help="Fail with fewer than N cases.")
@click.option("--manifest", metavar="FILE", help="Fail with fewer cases than this manifest says.")
@click.option(
    "--errors", default=20, metavar="N", show_default=True, help="Failures to show; 0 for all."
)
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option("--junit", metavar="FILE", help="Also write the report as JUnit XML.")
def check(
    operation: Operation, file: str | None, as_json: bool, junit: str | None, **keywords: Any
) -> None:
    """Check a simulator's dump of OPERATION, from FILE or standard input, and explain any failures.

    TestFloat's options work too: -rminMag, -tininessbefore, -errors N, -checkNaNs.
    """
    if file is None and sys.stdin.isatty():
        raise click.UsageError("name the dump's FILE, or pipe the dump in")
    file = file or "-"
    if junit and Path(junit).resolve() == Path(file).resolve():
        raise ValueError("the JUnit report would replace the dump")
    report = check_dump(operation, sys.stdin.buffer if file == "-" else file, **keywords)
    click.echo(json.dumps(report.as_json(), indent=2) if as_json else wrapped(str(report)))
    if junit:
        with replacing(junit) as stream:
            stream.write(report.as_junit())
    if report.problems:
        click.echo(f"Error: {report.problems[0]}", err=True)
    raise SystemExit(2 if report.problems else not report.passed)
