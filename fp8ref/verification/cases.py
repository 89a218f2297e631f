"""Which cases a vector file has: all of them where they are few, and otherwise the hard ones."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from ..codec.operands import Array
from ..codec.seeds import as_seed
from ..formats.arguments import as_choice, as_integer
from .operations import Operation
from .operations.base import Draws, columns_of
from .operations.elementwise import Elementwise

EXHAUSTIVE_BITS, MAX_EXHAUSTIVE_BITS = 16, 32
MAX_COUNT = 1 << 40
_RANDOM_FIELDS = 40_000  # at level 1, so that wide cases come in smaller numbers
_CHUNK_FIELDS = 1 << 16


@dataclass(frozen=True)
class Cases:
    """`count` can only raise the number of cases, as TestFloat's -n does.

    `shard` is (i, n): the i-th, from 1, of n consecutive and nearly equal parts.
    """

    operation: Operation
    level: int = 1
    seed: int = 1
    count: int = 0
    exhaustive: bool = False
    shard: tuple[int, int] = (1, 1)

    def __post_init__(self) -> None:
        as_choice("level", self.level, (1, 2))
        as_seed(as_integer("seed", self.seed))
        if not 0 <= as_integer("count", self.count) <= MAX_COUNT:
            raise ValueError(f"count must be 0 to {MAX_COUNT:,}, not {self.count:,}")
        index, shards = (as_integer("each part of shard", n) for n in self.shard)
        if not 1 <= index <= shards:
            raise ValueError(f"shard i/n needs i from 1 to n, unlike {index}/{shards}")
        if self.exhaustive and self.operation.operand_bits > MAX_EXHAUSTIVE_BITS:
            raise ValueError(
                f"{self.operation.name} has {self.operation.operand_bits} bits of operands; "
                f"exhaustive vectors stop at {MAX_EXHAUSTIVE_BITS}"
            )

    @property
    def enumerated(self) -> bool:
        few = self.exhaustive or self.operation.operand_bits <= EXHAUSTIVE_BITS
        return few and isinstance(self.operation, Elementwise)

    @property
    def at_least(self) -> int:
        """How many were asked for, which is known before any is made."""
        return max(self.count, 2**self.operation.operand_bits if self.enumerated else 0)

    def _every_input(self, draws: Draws, start: int, stop: int) -> Array:
        """In order, the first operand forming the high bits."""
        assert isinstance(self.operation, Elementwise)
        widths = [fmt.bits for fmt in self.operation.sources]
        index = np.arange(start, stop, dtype=np.uint64)
        operands = (index >> sum(widths[k + 1 :]) & 2**bits - 1 for k, bits in enumerate(widths))
        return self.operation.with_random_bits(columns_of(*operands), draws)

    def _share(self, total: int) -> tuple[int, int]:
        index, shards = map(int, self.shard)
        if shards > total:
            raise ValueError(f"{total:,} cases are too few for {shards:,} shards")
        return total * (index - 1) // shards, total * index // shards

    def inputs(self) -> Iterator[Array]:
        """Chunks are made just as they are without shards, and then trimmed."""
        operation, draws = self.operation, Draws(self.seed)
        size = max(64, _CHUNK_FIELDS // len(operation.inputs))
        if self.enumerated:
            planned, more = 2**operation.operand_bits, 0
        else:
            directed = operation.directed(draws, self.level)
            planned = len(directed)
            more = max(500, _RANDOM_FIELDS // len(operation.columns)) * 16 ** (self.level - 1)
        first, last = self._share(total := max(self.count, planned + more))

        skipped = min(first - first % size, planned)
        if self.enumerated and skipped:  # each input takes as many draws as the first
            self._every_input(draws, 0, 1)
            draws.drawn *= skipped
        for start in chain(range(skipped, planned, size), range(planned, total, size)):
            if start >= last:
                return
            if start >= planned:
                chunk = operation.random(draws, min(size, total - start))
            elif self.enumerated:
                chunk = self._every_input(draws, start, min(start + size, planned))
            else:
                chunk = directed[start : start + size]
            if start + len(chunk) > first:
                yield chunk[max(first - start, 0) : last - start]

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
