"""Activation checkpointing runs a layer again in the backward pass, after its scale has moved."""

from math import isclose, isfinite
from typing import NamedTuple, Self


class LastCall(NamedTuple):
    """Enough to repeat a quantiser's last call, and to tell when an earlier one is wanted."""

    scale: float = 0
    amax: float = 0
    calls: float = 0  # since the repeat before, counted up to 2
    was_repeated: float = False

    def followed_by(self, scale: float, amax: float) -> "LastCall":
        return LastCall(scale, amax, 1 if self.was_repeated else min(self.calls + 1, 2))

    def repeated(self, amax: float) -> Self:
        # A GPU need not give the very same input again.
        same = isclose(amax, self.amax, rel_tol=1e-3) or not (isfinite(amax) or isfinite(self.amax))
        if not (same and self.calls) or (self.was_repeated and self.calls > 1):
            raise RuntimeError(
                "a checkpoint can repeat only the last call of a layer with delayed scaling, and "
                "this layer has been called since: leave it out of the checkpoint"
            )
        return self._replace(was_repeated=True)
