"""`formats` and `explain`."""

from decimal import Decimal
from fractions import Fraction
from typing import Any

import click

from .. import explain as explaining
from .. import oracle
from ..formats import Format, get_format, get_mode, named_formats
from ..formats.names import CATALOGUE
from ..text import table
from .command import SectionedCommand
from .display import (
    flag_names,
    hex_code,
    mode_summary,
    number,
    print_table,
    summary,
    width,
    wrapped,
)
from .options import mode_options


def _code_row(code: int | None, fmt: Format) -> list[str]:
    if code is None:
        return ["-", "-", "no NaN in this format"]
    value = number(float(oracle.decode(code, fmt)))
    return [hex_code(code, fmt), explaining.fields_of(code, fmt), value]


def _short(x: Fraction) -> str:
    return f"{Decimal(x.numerator) / x.denominator:.4g}"


def _dtype_name(fmt: Format) -> str:
    """From the catalogue, since `fmt.dtype` would load ml_dtypes, which is slow."""
    names = next(names for names in CATALOGUE if names[0] == fmt.name)
    return next((name for name in names if name.startswith(("float", "bfloat"))), "-")


def _list_formats() -> None:
    header = ["name", "dtype", "s,e,m", "bias", "specials", "max", "smallest"]
    rows = [
        [
            fmt,
            _dtype_name(fmt),
            f"{fmt.signed:d},{fmt.exponent_bits},{fmt.mantissa_bits}",
            fmt.bias,
            fmt.specials,
            f"{fmt.max:.6g}",
            f"2^{oracle.floor_log2(Fraction(fmt.smallest_subnormal))}",
        ]
        for fmt in named_formats()
    ]
    print_table([header, *rows])
    click.echo("\nP3109: Binary{bits}p{precision}{s|u}{e|f}, such as Binary8p4se.")
    click.echo("Any other: eXmY with options, such as e4m3,bias=11,specials=fnuz.")


def _describe_format(fmt: Format) -> None:
    click.echo(summary(fmt))
    print_table(
        [
            [
                "sign, exponent, mantissa bits",
                f"{fmt.signed:d}, {fmt.exponent_bits}, {fmt.mantissa_bits}",
            ],
            ["largest", number(fmt.max), hex_code(fmt.max_code, fmt)],
            ["smallest normal", number(fmt.smallest_normal)],
            ["smallest positive", number(fmt.smallest_subnormal)],
            ["eps", number(fmt.eps)],
            ["Inf", hex_code(fmt.inf_code, fmt)],
            ["NaN", hex_code(fmt.nan_code, fmt)],
            ["zero", "signed" if fmt.has_negative_zero else "unsigned" if fmt.zero else "-"],
        ]
    )
    if fmt.bits <= 8:
        click.echo()
        rows = [[*_code_row(c, fmt), explaining.kind_of(c, fmt)] for c in range(1 << fmt.bits)]
        print_table([["code", "fields", "value", "kind"], *rows])


@click.command()
@click.argument("name", required=False)
def formats(name: str | None) -> None:
    """List the formats, or show one format's limits and, up to 8 bits, its table."""
    if name is None:
        _list_formats()
    else:
        _describe_format(get_format(name))


def _rounding_row(name: str, result: oracle.Result, x: oracle.Value, fmt: Format) -> list[str]:
    errors = ["-", "-"]
    if result.code is not None:
        rounded = oracle.decode(result.code, fmt)
        if isinstance(rounded.magnitude, Fraction) and isinstance(x.magnitude, Fraction):
            error = Fraction(rounded.number - x.number)
            errors = [_short(error), _short(abs(error) / x.magnitude) if x.magnitude else "-"]
    return [name, *_code_row(result.code, fmt), *errors, flag_names(result.flags)]


def _fitted(neighbours: list[list[str]], roundings: list[list[str]]) -> str:
    """One table; or, in a terminal too narrow for it, two with fewer columns."""
    header = [*neighbours[0], "error", "relative", "flags"]
    whole = table([header, *neighbours[1:], [], *roundings])
    if max(map(len, whole.splitlines())) <= width():
        return whole
    kept = [k for k, name in enumerate(header) if name not in ("fields", "relative")]
    narrow = table([row[k] for k in kept] for row in [header, *roundings])
    return f"{table(neighbours)}\n\n{narrow}"


# Unknown options are let through, so that -0.3 is a value.
@click.command(cls=SectionedCommand, context_settings={"ignore_unknown_options": True})
@click.argument("value")
@click.option(
    "--format",
    "name",
    default="e4m3",
    metavar="FORMAT",
    show_default=True,
    help="Any that `fp8ref formats` lists or describes.",
)
@mode_options
def explain(value: str, name: str, mode: dict[str, Any]) -> None:
    """Show a value's or a code's fields, neighbours, error and every rounding.

    VALUE is read exactly: 0.3, -1/3, 0x1.8p-3, inf or nan. Integers in hex or binary, such as 0x7E,
    are codes.
    """
    fmt = get_format(name)
    resolved, code = get_mode(fmt, **mode), explaining.parse_code(value)
    if code is not None and code >> fmt.bits:
        raise ValueError(f"code {value} does not fit {fmt}, which has {fmt.bits} bits")
    x = explaining.parse_value(value) if code is None else oracle.decode(code, fmt)
    found = explaining.explain(x, fmt, resolved)

    click.echo(f"format: {summary(fmt)}")
    own = [] if code is None else [[explaining.kind_of(code, fmt), *_code_row(code, fmt)]]
    below, above = (
        [] if neighbour is None else [[label, *_code_row(neighbour, fmt)]]
        for label, neighbour in (("below", found.below), ("above", found.above))
    )
    rows = [["", "code", "fields", "value"], *below, *own, *above]
    if code is None:
        click.echo(f"mode: {mode_summary(resolved)}")
    roundings = [_rounding_row(*item, x, fmt) for item in found.roundings.items()]
    click.echo(f"\n{_fitted(rows, roundings) if code is None else table(rows)}")
    if code is None and found.chances:
        chances = (
            f"{hex_code(c, fmt)} with probability {_short(p)}" for c, p in found.chances.items()
        )
        click.echo(wrapped(f"stochastic: {', '.join(chances)}"))
