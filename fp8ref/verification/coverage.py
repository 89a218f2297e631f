"""How much of an operation's input space a dump reaches."""

from collections import Counter

import numpy as np

from ..codec.operands import Array
from .operations import Operation

_BITMAP_BITS = 24


class Coverage:
    """Which inputs a dump had, if they are few enough to list; otherwise which corner classes."""

    def __init__(self, operation: Operation) -> None:
        self._operation, bits = operation, operation.operand_bits
        self._seen = np.zeros(1 << bits, bool) if bits <= _BITMAP_BITS else None
        self._corners: Counter[str] = Counter()

    def add(self, inputs: Array) -> None:
        if self._seen is None:
            self._corners.update(self._operation.count_corners(inputs))
            return
        index = np.zeros(len(inputs), np.uint64)
        for k, field in enumerate(self._operation.inputs):
            if field.fmt:
                index <<= np.uint64(field.bits)
                index |= inputs[:, k]
        self._seen[index.view(np.int64)] = True

    def sentence(self, cases: int) -> str:
        if self._seen is not None:
            seen, total = np.count_nonzero(self._seen), len(self._seen)
            return f"The dump covers {seen:,} of {total:,} inputs ({seen * 1000 // total / 10:g}%)."
        reached = sum(map(bool, self._corners.values()))
        return (
            f"The dump covers at most {cases:,} of 2^{self._operation.operand_bits} inputs, "
            f"and {reached} of {len(self._corners)} corner classes."
        )
