"""The options that several commands share."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from ..formats import PROFILES, ROUNDINGS, ModeKeywords
from .display import mode_summary, summary

Command = Callable[..., None]


def integer(text: str) -> int:
    """Decimal, or with a 0x or 0b prefix."""
    try:
        return int(text, 0)
    except ValueError:
        raise ValueError(f"{text!r} is not an integer such as 127 or 0x7F") from None


def choice(*choices: str) -> click.Choice[str]:
    return click.Choice(choices, case_sensitive=False)


_MODE_OPTIONS = [
    click.option("--rounding", type=choice(*ROUNDINGS, "stochastic"), metavar="MODE",
                 help=f"{', '.join(ROUNDINGS)}.  [default: nearest_even; for e8m0, nearest_away]"),
    click.option("--saturate/--no-saturate", default=None, help="Clamp overflow and Inf."),
    click.option("--saturate-propagate", is_flag=True, help="Clamp overflow, but not Inf."),
    click.option("--flush", type=choice("before", "after"), metavar="WHEN",
                 help="Send subnormal results to zero, judged before or after rounding."),
    click.option("--flush-inputs", is_flag=True, help="Take subnormal operands for zero."),
    click.option("--tininess", type=choice("before", "after"), metavar="WHEN",
                 help="Judge underflow before or after rounding.  [default: after]"),
    click.option("--nan", type=integer, metavar="CODE", help="The code for every NaN result."),
    click.option("--random-bits", type=int, metavar="N",
                 help="Width of stochastic rounding's random integers."),
    click.option("--profile", type=choice(*PROFILES), metavar="NAME",
                 help=f"One implementation's conventions: {', '.join(PROFILES)}."),
]  # fmt: skip
MODE_KEYWORDS = tuple(ModeKeywords.__annotations__)
CASE_KEYWORDS = ("level", "seed", "count", "exhaustive")
OPERATION_KEYWORDS = ("accumulator", "via", "unfused", "scale_rule", "scale_offset")


def mode_options(command: Command) -> Command:
    """Adds the options, and passes those that were given as one `mode` dictionary."""

    @wraps(command)
    def with_mode(saturate_propagate: bool, **arguments: Any) -> None:
        mode = {key: arguments.pop(key) for key in MODE_KEYWORDS}
        mode["flush_inputs"] = mode["flush_inputs"] or None
        if saturate_propagate:
            if mode["saturate"] is not None:
                raise click.UsageError("give --saturate or --saturate-propagate, not both")
            mode["saturate"] = "propagate"
        command(mode={key: value for key, value in mode.items() if value is not None}, **arguments)

    for option in reversed(_MODE_OPTIONS):
        option(with_mode)
    return with_mode


def case_options(command: Command) -> Command:
    for option in (
        click.option("--exhaustive", is_flag=True, help="Every input, up to 32 bits of operands."),
        click.option(
            "-n",
            "--count",
            default=0,
            metavar="N",
            help="Add random cases, up to at least this many.",
        ),
        click.option(
            "--seed", default=1, metavar="N", show_default=True, help="For the random cases."
        ),
        click.option("--level", default=1, metavar="N", help="1, or 2 for 16 times as many cases."),
    ):
        option(command)
    return command


def operation_argument(command: Command) -> Command:
    """Resolves OPERATION with its options, and says on standard error what it means."""

    @click.argument("operation")
    @mode_options
    @click.option(
        "--accumulator",
        metavar="SPEC",
        help="For a dot product: a preset, or fields such as group=16,alignment_bits=13.",
    )
    @click.option("--via", metavar="FORMAT", help="Round twice: first to this format, to nearest.")
    @click.option("--unfused", is_flag=True, default=None, help="Round a mulAdd's product.")
    @click.option(
        "--scale-rule", metavar="RULE", help="For a block quantiser: floor, ceil, even, rceil, ..."
    )
    @click.option(
        "--scale-offset",
        type=int,
        metavar="N",
        help="Subtract N from a block quantiser's E8M0 codes.",
    )
    @wraps(command)
    def with_operation(operation: str, mode: dict[str, Any], **arguments: Any) -> None:
        from ..verification.operations import get_operation

        others = {key: arguments.pop(key) for key in OPERATION_KEYWORDS}
        resolved = get_operation(operation, **mode, **others)
        lines = [resolved.command_line(), *(f"  {summary(fmt)}" for fmt in resolved.formats())]
        if hasattr(resolved, "mode"):
            lines.append(f"  {mode_summary(resolved.mode)}")
        click.echo("\n".join(lines), err=True)
        command(operation=resolved, **arguments)

    return with_operation


formats_option = click.option(
    "--format",
    "formats",
    multiple=True,
    metavar="FORMAT",
    help="Only this format; may be repeated.",
)
