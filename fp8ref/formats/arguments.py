"""Checks that the arguments of every layer share."""

import operator
from typing import Any

import numpy as np


def as_integer(name: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, not {value!r:.80}")
    return operator.index(value)


def as_choice(name: str, value: Any, choices: tuple[Any, ...]) -> Any:
    """The choice that equals `value`, letter case aside."""
    wanted = value.lower() if isinstance(value, str) else value
    if isinstance(wanted, str | int | np.bool_) and wanted in choices:
        return choices[choices.index(wanted)]
    raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r:.80}")
