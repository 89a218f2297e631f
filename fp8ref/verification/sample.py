"""The part of a long dump that is kept for the diagnosis."""

import numpy as np

from ..codec.operands import Array
from .observed import Observed
from .operations import Operation

_SAMPLE_FIELDS = 1 << 19  # the diagnosis sees this much of the start, and as much of the rest


class Sample:
    """The start of the dump, whole; then failing and passing cases from the rest, ever sparser."""

    def __init__(self, operation: Operation) -> None:
        self._room = _SAMPLE_FIELDS // len(operation.columns)
        self._head: list[Observed] = []
        self._rest: dict[bool, list[Observed]] = {False: [], True: []}
        self._strides = {False: 16, True: 1}
        self.whole = True

    def add(self, observed: Observed, failing: Array) -> None:
        if sum(map(len, self._head)) < self._room:
            self._head.append(observed)
            return
        self.whole = False
        for failed, parts in self._rest.items():
            rows = np.flatnonzero(failing == failed)[:: self._strides[failed]]
            parts += [observed[rows]] if len(rows) else []
            if sum(map(len, parts)) > self._room // 2 or len(parts) > 64:
                merged = Observed.join(parts)
                thinning = 2 if len(merged) > self._room // 2 else 1
                parts[:], self._strides[failed] = (
                    [merged[::thinning]],
                    self._strides[failed] * thinning + thinning - 1,
                )

    def observed(self) -> Observed:
        return Observed.join([*self._head, *self._rest[True], *self._rest[False]])
