"""Which cases a vector file has: all of them where they are few, and otherwise the hard ones."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..codec.operands import Array
from ..codec.seeds import as_seed
from ..formats.format import as_choice, as_integer
from .operations import Operation
from .operations.base import Draws, columns_of
from .operations.elementwise import Elementwise

EXHAUSTIVE_BITS, MOST_EXHAUSTIVE_BITS = 16, 32
_RANDOM_FIELDS = 40_000  # at level 1, so that wide cases come in smaller numbers
_CHUNK_FIELDS = 1 << 16


@dataclass(frozen=True)
class Cases:
    """`count` can only raise the number of cases, as TestFloat's -n does."""

    operation: Operation
    level: int = 1
    seed: int = 1
    count: int = 0
    exhaustive: bool = False

    def __post_init__(self) -> None:
        as_choice("level", self.level, (1, 2))
        as_seed(as_integer("seed", self.seed))
        if as_integer("count", self.count) < 0:
            raise ValueError(f"count must not be negative: {self.count}")
        if self.exhaustive and self.operation.operand_bits > MOST_EXHAUSTIVE_BITS:
            raise ValueError(
                f"{self.operation.name} has {self.operation.operand_bits} bits of operands; "
                f"exhaustive vectors stop at {MOST_EXHAUSTIVE_BITS}"
            )

    @property
    def enumerated(self) -> bool:
        few = self.exhaustive or self.operation.operand_bits <= EXHAUSTIVE_BITS
        return few and isinstance(self.operation, Elementwise)

    def _every_input(self, draws: Draws, size: int) -> Iterator[Array]:
        """In order, the first operand forming the high bits."""
        assert isinstance(self.operation, Elementwise)
        widths, total = [fmt.bits for fmt in self.operation.sources], 2**self.operation.operand_bits
        for start in range(0, total, size):
            index = np.arange(start, min(start + size, total), dtype=np.uint64)
            operands = (
                index >> sum(widths[k + 1 :]) & 2**bits - 1 for k, bits in enumerate(widths)
            )
            yield self.operation.with_random_bits(columns_of(*operands), draws)

    def inputs(self) -> Iterator[Array]:
        operation, draws, made = self.operation, Draws(self.seed), 0
        size = max(64, _CHUNK_FIELDS // len(operation.inputs))
        if self.enumerated:
            planned, more = self._every_input(draws, size), 0
        else:
            directed = operation.directed(draws, self.level)
            planned = (directed[start : start + size] for start in range(0, len(directed), size))
            more = max(500, _RANDOM_FIELDS // len(operation.columns)) * 16 ** (self.level - 1)
        for chunk in planned:
            made += len(chunk)
            yield chunk
        for start in range(made, total := max(self.count, made + more), size):
            yield operation.random(draws, min(size, total - start))

    def rows(self, tally: "Tally") -> Iterator[Array]:
        """Whole lines: inputs, results and any flags."""
        for inputs in self.inputs():
            results, flags, defined = self.operation.answer(inputs)
            rows = columns_of(*inputs.T, *results.T, *[flags] * self.operation.has_flags)
            rows = rows if defined.all() else rows[defined]
            tally.cases += len(rows)
            tally.left_out += len(inputs) - len(rows)
            if tally.corners is not None:
                tally.corners.update(self.operation.count_corners(rows[:, : inputs.shape[1]]))
            yield rows


@dataclass
class Tally:
    cases: int = 0
    left_out: int = 0  # cases that need a NaN which the format lacks
    corners: Counter[str] | None = None  # cases in each class; None where every input is there
