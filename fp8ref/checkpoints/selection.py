"""Which of a model's tensors are weights to quantise, and why the others are left."""

from collections import Counter
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

import numpy as np

from ..codec.operands import Array
from .compressed import LAYOUTS
from .layers import is_conv1d, is_expert, is_tied_embedding, other_kind
from .model import Model

Patterns = str | Sequence[str]

# transformers fuses experts as it loads them, and mishandles the scales of these schemes.
_UNSAFE_FOR_EXPERTS = ("fp8_block", "mxfp8", "nvfp4")


def _matching(names: Sequence[str], patterns: Patterns) -> set[str]:
    matched: set[str] = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        found = {
            name
            for name in names
            if fnmatchcase(name, pattern) or fnmatchcase(name.removesuffix(".weight"), pattern)
        }
        if not found:
            wider = f"*{pattern.strip('*')}*"
            advice = (
                f"try {wider!r}"
                if any(fnmatchcase(name, wider) for name in names)
                else f"their names are like {names[0]}"
            )
            raise ValueError(f"the pattern {pattern!r} matches no tensor: {advice}")
        matched |= found
    return matched


class Selection:
    """The linear layers' weights, or those that `include` matches, less those in `exclude`."""

    def __init__(self, model: Model, include: Patterns, exclude: Patterns) -> None:
        self._model = model
        names = [*model.entries, "lm_head.weight"]  # a tied head is in no file, but people name it
        self._included, self._excluded = _matching(names, include), _matching(names, exclude)

    def why_unwanted(self, name: str) -> str | None:
        entry = self._model.entries[name]
        if name in self._excluded:
            return "excluded"
        if self._included and name not in self._included:
            return "not included"
        if not self._included and (kind := other_kind(name)):
            return kind
        if len(entry.shape) != 2 or not all(entry.shape):
            return "not a matrix"
        if entry.dtype not in ("F64", "F32", "BF16", "F16"):
            return "not floats of 16 bits or more"
        return None if self._included or name.endswith("weight") else "not a layer's weight"

    def why_unloadable(self, name: str, scheme: str) -> str | None:
        """Why a wanted weight cannot be written in one of the `LAYOUTS`."""
        if name.rpartition(".")[2] != "weight":
            return "not named weight, as the layout needs"
        if is_conv1d(self._model, name):
            return "a Conv1D layer, which transformers cannot load quantised"
        if is_tied_embedding(self._model, name):
            return "a tied embedding, which transformers cannot load quantised"
        if is_expert(name) and scheme in _UNSAFE_FOR_EXPERTS and not self._included:
            return f"an expert, which transformers misloads as {scheme}"
        block = LAYOUTS[scheme].weights.get("group_size", 1)
        if self._model.entries[name].shape[1] % block:
            return f"rows that are not a multiple of {block} long"
        return None


def nothing_chosen(reasons: Iterable[str | None]) -> ValueError:
    counts = Counter(reasons).most_common()
    lines = "".join(f"\n  left {count} ({reason})" for reason, count in counts)
    return ValueError(f"found no weight to quantise{':' if lines else ''}{lines}")


def check_finite(name: str, weight: Array) -> None:
    with np.errstate(invalid="ignore"):  # bfloat16's signalling NaNs
        if not np.isfinite(weight).all():
            raise ValueError(f"{name} holds NaN or Inf: repair it, or exclude it")
