"""Which of a model's tensors are weights to quantise."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

import numpy as np

from ..codec.operands import Array
from .models import Model
from .shards import Entry

# A file does not say what kind of layer a matrix belongs to, so its name has to.
NOT_LINEAR = {
    "an embedding": r"embed|(^|\.)(wte|wpe|shared|relative_attention_bias)\.weight$",
    "a norm": r"norm|(^|\.)ln(_\w+)?\.weight$",
    "the output head": r"(^|\.)(lm_head|predictions\.decoder)\.weight$",
    "a router": r"(^|\.)(gate|router)\.weight$",
}


def _matches(name: str, patterns: Sequence[str]) -> bool:
    forms = name, name.removesuffix(".weight")
    return any(fnmatchcase(form, pattern) for pattern in patterns for form in forms)


def why_left(name: str, entry: Entry, include: Sequence[str], exclude: Sequence[str]) -> str | None:
    """None for the weights to take: those of linear layers, or those that `include` matches."""
    if _matches(name, exclude):
        return "excluded"
    if include and not _matches(name, include):
        return "not included"
    if not include:
        for reason, pattern in NOT_LINEAR.items():
            if re.search(pattern, name.lower()):
                return reason
    if (
        entry.dtype not in ("F64", "F32", "BF16", "F16")
        or len(entry.shape) != 2
        or not all(entry.shape)
    ):
        return "not a matrix of floats"
    return None if include or name.endswith("weight") else "not a layer's weight"


def check_patterns(model: Model, *patterns: str) -> None:
    for pattern in patterns:
        if not any(_matches(name, [pattern]) for name in model.entries):
            raise ValueError(
                f"the pattern {pattern!r} matches no tensor, such as "
                f"{next(iter(model.entries), '')}"
            )


def check_finite(name: str, weight: Array) -> None:
    if not np.isfinite(weight).all():
        raise ValueError(f"{name} holds NaN or Inf: repair it, or exclude it")
