"""The mode options that several commands share."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

from ..formats import PROFILES, ROUNDINGS

Command = Callable[..., None]


def integer(text: str) -> int:
    """Decimal, or with a 0x or 0b prefix."""
    try:
        return int(text, 0)
    except ValueError:
        raise ValueError(f"{text!r} is not an integer such as 127 or 0x7F") from None


def _choice(*choices: str) -> click.Choice[str]:
    return click.Choice(choices, case_sensitive=False)


_OPTIONS = [
    click.option("--rounding", type=_choice(*ROUNDINGS, "stochastic"), metavar="MODE",
                 help=f"{', '.join(ROUNDINGS)}. [default: nearest_even; for e8m0, nearest_away]"),
    click.option("--saturate/--no-saturate", default=None, help="Clamp overflow and Inf."),
    click.option("--saturate-propagate", is_flag=True, help="Clamp overflow, but not Inf."),
    click.option("--flush", type=_choice("before", "after"),
                 help="Send subnormal results to zero, judged before or after rounding."),
    click.option("--flush-inputs", is_flag=True, help="Take subnormal operands for zero."),
    click.option("--tininess", type=_choice("before", "after"),
                 help="When underflow is judged. [default: after]"),
    click.option("--nan", type=integer, metavar="CODE", help="The code for every NaN result."),
    click.option("--random-bits", type=int, help="Width of stochastic rounding's random integers."),
    click.option("--profile", type=_choice(*PROFILES), help="One implementation's conventions."),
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
