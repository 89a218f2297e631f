"""The mode options that several commands share."""

import re
from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from ..formats import PROFILES, ROUNDINGS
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


_OPTIONS = [
    click.option("--rounding", type=choice(*ROUNDINGS, "stochastic"), metavar="MODE",
                 help=f"{', '.join(ROUNDINGS)}. [default: nearest_even; for e8m0, nearest_away]"),
    click.option("--saturate/--no-saturate", default=None, help="Clamp overflow and Inf."),
    click.option("--saturate-propagate", is_flag=True, help="Clamp overflow, but not Inf."),
    click.option("--flush", type=choice("before", "after"),
                 help="Send subnormal results to zero, judged before or after rounding."),
    click.option("--flush-inputs", is_flag=True, help="Take subnormal operands for zero."),
    click.option("--tininess", type=choice("before", "after"),
                 help="When underflow is judged. [default: after]"),
    click.option("--nan", type=integer, metavar="CODE", help="The code for every NaN result."),
    click.option("--random-bits", type=int, help="Width of stochastic rounding's random integers."),
    click.option("--profile", type=choice(*PROFILES), help="One implementation's conventions."),
]  # fmt: skip
_KEYWORDS = "rounding saturate flush flush_inputs tininess nan random_bits profile"


def mode_options(command: Command) -> Command:
    """Adds the options, and passes those that were given as one `mode` dictionary."""

    @wraps(command)
    def with_mode(saturate_propagate: bool, **arguments: Any) -> None:
        mode = {key: arguments.pop(key) for key in _KEYWORDS.split()}
        mode["flush_inputs"] = mode["flush_inputs"] or None
        if saturate_propagate:
            if mode["saturate"] is not None:
                raise click.UsageError("give --saturate or --saturate-propagate, not both")
            mode["saturate"] = "propagate"
        command(mode={key: value for key, value in mode.items() if value is not None}, **arguments)

    for option in reversed(_OPTIONS):
        option(with_mode)
    return with_mode


def case_options(command: Command) -> Command:
    for option in (
        click.option("--exhaustive", is_flag=True, help="Every input, up to 32 bits of operands."),
        click.option(
            "-n", "--count", default=0, help="Add random cases, up to at least this many."
        ),
        click.option("--seed", default=1, show_default=True, help="For the random cases."),
        click.option("--level", default=1, help="1, or 2 for 16 times as many cases."),
    ):
        option(command)
    return command


def operation_argument(command: Command) -> Command:
    """Resolves OPERATION with its options, and says on standard error what it means."""

    @click.argument("operation")
    @mode_options
    @click.option(
        "--accumulator",
        help="For a dot product: a preset, or fields such as group=16,alignment_bits=13.",
    )
    @click.option("--via", metavar="FORMAT", help="Round twice: first to this format, to nearest.")
    @click.option("--unfused", is_flag=True, default=None, help="Round a mulAdd's product.")
    @click.option("--scale-rule", help="For a block quantiser: floor, ceil, even, rceil, ...")
    @click.option("--scale-offset", type=int, help="Subtract this from its E8M0 codes.")
    @wraps(command)
    def with_operation(operation: str, mode: dict[str, Any], **arguments: Any) -> None:
        from ..verification.operations import get_operation

        others = {
            key: arguments.pop(key)
            for key in ("accumulator", "via", "unfused", "scale_rule", "scale_offset")
        }
        resolved = get_operation(operation, **mode, **others)
        lines = [resolved.command_line(), *(f"  {summary(fmt)}" for fmt in resolved.formats())]
        if hasattr(resolved, "mode"):
            lines.append(f"  {mode_summary(resolved.mode)}")
        click.echo("\n".join(lines), err=True)
        command(operation=resolved, **arguments)

    return with_operation


_TESTFLOAT = {
    "-rnear_even": "--rounding=nearest_even",
    "-rnear_maxMag": "--rounding=nearest_away",
    "-rminMag": "--rounding=toward_zero",
    "-rmin": "--rounding=toward_negative",
    "-rmax": "--rounding=toward_positive",
    "-rodd": "--rounding=to_odd",
    "-tininessbefore": "--tininess=before",
    "-tininessafter": "--tininess=after",
    "-checkNaNs": "--check-nans",
    "-checkAll": "--check-nans",
    **{f"-{name}": f"--{name}" for name in ("level", "seed", "errors")},
}


class TestFloatCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        own = {name for option in self.params for name in option.opts}
        for word in args:
            known = _TESTFLOAT.get(word, "").partition("=")[0] in own
            if not known and re.fullmatch(
                r"-(exact|notexact|forever|prefix|check\w+|errors|level|seed|r\w\w+)", word
            ):
                raise click.UsageError(f"this command does not take TestFloat's {word}", ctx)
        return super().parse_args(ctx, [_TESTFLOAT.get(word, word) for word in args])
