"""Dot products: the elements of a, those of b, and a float32 addend give a float32."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ...arithmetic.accumulators import PRESETS, Accumulator, get_accumulator
from ...arithmetic.matmul import matmul
from ...codec.functions import decode, encode
from ...codec.operands import Array
from ...formats import DETERMINISTIC, F32, Format
from .base import Answers, Draws, Field, Operation, Tweak
from .stimuli import any_exponents, class_codes, codes_near

MAX_LENGTH = 1024
_DIRECTED = 300  # cases of each aimed kind, at level 1


@dataclass(frozen=True)
class DotProduct(Operation):
    sources: tuple[Format, ...]
    length: int
    accumulator: Accumulator

    has_flags = False

    def __post_init__(self) -> None:
        if not 1 <= self.length <= MAX_LENGTH:
            raise ValueError(f"a dot product has 1 to {MAX_LENGTH} terms, not {self.length}")
        get_accumulator(self.accumulator, self.sources)

    @property
    def name(self) -> str:
        return f"{'_'.join(map(str, dict.fromkeys(self.sources)))}_dot{self.length}"

    @cached_property
    def inputs(self) -> tuple[Field, ...]:
        pairs = zip("ab", self.sources, strict=True)
        elements = (Field(port, f.bits, f, k) for port, f in pairs for k in range(self.length))
        return (*elements, Field("c", 32, F32))

    @property
    def results(self) -> tuple[Field, ...]:
        return (Field("y", 32, F32),)

    def options(self) -> dict[str, Any]:
        return {"accumulator": str(self.accumulator)}

    def _split(self, cases: Array) -> tuple[Array, Array, Array]:
        n = self.length
        a, b = (
            cases[:, k * n : (k + 1) * n].astype(f.code_dtype) for k, f in enumerate(self.sources)
        )
        return a, b, cases[:, -1].astype(np.uint32).view(np.float32)

    def answer(self, cases: Array) -> Answers:
        a, b, c = self._split(cases)
        sums = matmul(a[:, None], b[:, :, None], self.sources, c[:, None, None], self.accumulator)
        return Answers.without_flags(sums.view(np.uint32).reshape(-1, 1))

    def random(self, draws: Draws, count: int) -> Array:
        """Each case has its own scale and spread, so that some lose terms and some do not."""
        n, columns, total = self.length, [], np.zeros(count, np.int64)
        for fmt in self.sources:
            centre, spread = any_exponents(draws, fmt, count), draws.pick([1, 3, 8, 30], count)
            exponents = centre.repeat(n) - draws.below(spread.repeat(n), count * n)
            columns.append(codes_near(draws, fmt, exponents).reshape(count, n))
            total += centre
        addends = codes_near(draws, F32, total + draws.below(40, count) - 20) * draws.bits(1, count)
        return np.column_stack([*columns, addends])

    def directed(self, draws: Draws, level: int) -> Array:
        n, count = self.length, max(_DIRECTED * 16 ** (level - 1), 4 * self.length)
        (a_format, b_format), rows = self.sources, np.arange(count)
        lane, other = rows % n, (rows + 1 + draws.below(max(n - 1, 1), count)) % n
        largest, cancelling, window, dominant, special = (
            self.random(draws, count) for _ in range(5)
        )

        largest[:, :n], largest[:, n : 2 * n] = a_format.max_code, b_format.max_code
        largest[rows % 2 == 1, :n] |= np.uint64(a_format.sign_bit)
        # A large pair that cancels, leaving the small terms or whatever alignment spared of them.
        for column, code in ((0, a_format.max_code), (n, b_format.max_code)):
            cancelling[rows, column + lane] = cancelling[rows, column + other] = code
        cancelling[rows, other] |= np.uint64(a_format.sign_bit)
        # Two terms alone, in any two lanes, at every distance.
        window[:] = 0
        tops = [(fmt.max_code >> fmt.mantissa_bits) - fmt.bias for fmt in self.sources]
        distance = draws.below(48, count)
        for column, fmt, top, below in zip(
            (0, n), self.sources, tops, (distance // 2, distance - distance // 2), strict=True
        ):
            window[rows, column + other] = codes_near(draws, fmt, top - below)
            window[rows, column + lane] = codes_near(draws, fmt, np.full(count, top))
        a, b, _ = self._split(dominant)
        sums = matmul(a[:, None], b[:, :, None], self.sources).ravel()
        with np.errstate(over="ignore"):  # the addend cancels the products, or dwarfs them
            dominant[:, -1] = encode(np.ldexp(-sums, rows % 32 * (rows % 3 > 0)), F32)
        for places, fmt in ((lane, a_format), (n + lane, b_format), (np.full(count, -1), F32)):
            classes = np.array(class_codes(fmt, thorough=False), np.uint64)
            kept = special[rows, places]
            special[rows, places] = np.where(
                draws.below(3, count), draws.pick(classes, count), kept
            )
        reordered = cancelling[:, [*range(n)[::-1], *range(n, 2 * n)[::-1], -1]]
        zeros = np.zeros((1, 2 * n + 1), np.uint64)
        return np.concatenate(
            [zeros, largest[:8], cancelling, reordered, window, dominant, special]
        )

    def corners(self, cases: Array) -> dict[str, Array]:
        a, b, c = self._split(cases)
        with np.errstate(all="ignore"):
            products = decode(a, self.sources[0], np.float64) * decode(
                b, self.sources[1], np.float64
            )
            terms = np.column_stack([products, c])
            sizes, total = abs(terms), abs(terms.sum(1))
            top, least = sizes.max(1), np.where(sizes > 0, sizes, np.inf).min(1)
            return {
                "a term is NaN": np.isnan(top),
                "a term is infinite": np.isinf(top),
                "every term is zero": top == 0,
                "every product is at its maximum": (
                    abs(products) == self.sources[0].max * self.sources[1].max
                ).all(1),
                "large terms cancel": total < top / 256,
                "the addend dominates": sizes[:, -1] > 256 * abs(products).sum(1),
                "a term is over 2^24 times another": top > least * 2**24,
                "a term is over 2^12 times another": top > least * 2**12,
                "the terms are of similar size": top <= least * 2**12,
            }

    def tweaks(self, cases: Array, observed: Array) -> Iterator[Tweak]:
        def whole(unit: Accumulator, name: str) -> Tweak:
            return Tweak(
                "accumulator", f"the {name} accumulator", lambda op: replace(op, accumulator=unit)
            )

        def field(key: str, value: Any, phrase: str) -> Tweak:
            return Tweak(
                key,
                phrase,
                lambda op: replace(op, accumulator=replace(op.accumulator, **{key: value})),
            )

        yield from (whole(unit, name) for name, unit in PRESETS.items())
        for group in (1, 2, 4, 8, 16, 32, 64):
            yield field("group", group, f"groups of {group}")
        for bits in range(10, 27):
            yield field("alignment_bits", bits, f"{bits} bits of alignment")
        for name in ("f32", "e8m13", "f16", "bf16"):
            yield field("format", name, f"a running sum in {name}")
        for rounding in DETERMINISTIC:
            yield field("rounding", rounding, f"sums rounded {rounding}")
            yield field("term_rounding", rounding, f"terms rounded {rounding}")
