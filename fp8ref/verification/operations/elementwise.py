"""Conversions, arithmetic and comparisons."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np

from ...codec.functions import decode
from ...codec.operands import Array
from ...codec.resolve import ufunc
from ...formats import DEFAULT_RANDOM_BITS, Flags, Format, Mode, Ordering, get_format, get_mode
from .base import Answers, Draws, Field, Operation, Tweak, columns_of
from .conventions import format_variants, mode_changes
from .corners import conversion_corners
from .stimuli import any_exponents, arithmetic_corners, codes_near

# TestFloat's names, and a few in its style.
ARITHMETIC = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide",
    "sqrt": "sqrt",
    "mulAdd": "fma",
    "min": "minimum",
    "max": "maximum",
    "compare": "compare",
}
# The orderings for which each is true, and whether a quiet NaN is invalid.
PREDICATES = {
    "eq": ([Ordering.EQUAL], False),
    "le": ([Ordering.LESS, Ordering.EQUAL], True),
    "lt": ([Ordering.LESS], True),
    "eq_signaling": ([Ordering.EQUAL], True),
    "le_quiet": ([Ordering.LESS, Ordering.EQUAL], False),
    "lt_quiet": ([Ordering.LESS], False),
}
# Operations with the same columns, so that one's dump reads as another's.
_CONFUSABLE = (("add", "sub", "mul", "div", "min", "max"), tuple(PREDICATES))
_DIRECTED = 4000  # cases of each aimed kind, at level 1


@dataclass(frozen=True)
class Elementwise(Operation):
    word: str  # "to", or a key of ARITHMETIC or PREDICATES
    sources: tuple[Format, ...]
    to: Format
    keywords: tuple[tuple[str, Any], ...] = ()
    via: Format | None = None  # round to this first, to nearest: a fault that designs have
    unfused: bool = False  # round an FMA's product to the result's format

    def __post_init__(self) -> None:
        if self.unfused and self.word != "mulAdd":
            raise ValueError(f"only mulAdd can be unfused, not {self.name}")
        if self.via and self._compares:
            raise ValueError("a comparison does not round, so it cannot go via another format")
        self.mode  # noqa: B018 (raises now if the keywords are bad)

    @property
    def function(self) -> str:
        return "convert" if self.word == "to" else ARITHMETIC.get(self.word, "compare")

    @property
    def _compares(self) -> bool:
        return self.function == "compare"

    @cached_property
    def _keywords(self) -> dict[str, Any]:
        keywords = dict(self.keywords)
        if get_mode(self.to, **keywords).stochastic and not self._compares:
            keywords.setdefault("random_bits", DEFAULT_RANDOM_BITS)
        return keywords

    @cached_property
    def mode(self) -> Mode:
        return get_mode(self.to, **self._keywords)

    @property
    def name(self) -> str:
        if self.word == "to":
            return f"{self.sources[0]}_to_{self.to}"
        same = len({*self.sources}) == 1
        operands = "_".join(map(str, self.sources[: 1 if same else None]))
        implied = self._compares or (same and self.to == self.sources[0])
        return f"{operands}_{self.word}{'' if implied else f'_to_{self.to}'}"

    @cached_property
    def inputs(self) -> tuple[Field, ...]:
        operands = [
            Field(port, fmt.bits, fmt) for port, fmt in zip("abc", self.sources, strict=False)
        ]
        bits = None if self._compares else self.mode.random_bits
        return (*operands, *([Field("random", bits)] if bits else []))

    @cached_property
    def results(self) -> tuple[Field, ...]:
        if self._compares:
            return (Field("y", 1 if self.word in PREDICATES else 2),)
        return (Field("y", self.to.bits, self.to),)

    def options(self) -> dict[str, Any]:
        defaults = get_mode(self.to, profile=dict(self.keywords).get("profile"))
        options = {
            key: value for key, value in self.keywords if value != getattr(defaults, key, None)
        }
        return (
            options
            | ({"via": str(self.via)} if self.via else {})
            | ({"unfused": True} if self.unfused else {})
        )

    def with_keywords(self, **changes: Any) -> "Elementwise":
        return replace(self, keywords=tuple((dict(self.keywords) | changes).items()))

    # Answers.

    def _compute(self, cases: Array, **changes: Any) -> tuple[Array, Array]:
        keywords = self._keywords | changes
        operands = [cases[:, k].astype(fmt.code_dtype) for k, fmt in enumerate(self.sources)]
        reading = {key: keywords.get(key) for key in ("flush_inputs", "profile")}
        if self._compares:
            return self._compare(operands, reading)

        function, sources, earlier = self.function, self.sources, np.uint8(0)

        def step(name: str, formats: Any, to: Format, **mode: Any) -> Any:
            return ufunc(name, formats[0] if name == "convert" else formats, to, flags=True, **mode)

        random = [cases[:, -1]] if "stochastic" in str(keywords.get("rounding")) else []
        if self.unfused:
            codes, earlier = step("multiply", sources[:2], self.to, **keywords)(
                *operands[:2], *random
            )
            function, sources, operands = "add", (self.to, sources[2]), [codes, operands[2]]
        if self.via:
            if self.mode.quiet_fp8:  # the profile has no say over the wider format
                operands = [
                    np.where(Field("", f.bits, f).is_nan(x), f.nan_code or 0, x).astype(x.dtype)
                    if f.bits <= 8
                    else x
                    for x, f in zip(operands, sources, strict=True)
                ]
            codes, flags = step(function, sources, self.via, flush_inputs=reading["flush_inputs"])(
                *operands
            )
            function, sources, operands, earlier = "convert", (self.via,), [codes], earlier | flags
        codes, flags = step(function, sources, self.to, **keywords)(*operands, *random)
        return codes, flags | earlier

    def _compare(self, operands: list[Array], reading: dict[str, Any]) -> tuple[Array, Array]:
        ordering, flags = ufunc("compare", self.sources, flags=True, **reading)(*operands)
        if self.word not in PREDICATES:
            return ordering, flags
        true_for, signals = PREDICATES[self.word]
        if signals:
            flags[ordering == Ordering.UNORDERED] = Flags.INVALID
        return np.isin(ordering, true_for), flags

    def answer(self, cases: Array) -> Answers:
        if self.to.nan_code is not None or self.mode.nan is not None or self._compares:
            codes, flags = self._compute(cases)
            defined = np.ones(len(cases), bool)
        else:  # a result that follows `nan` is a NaN
            codes, flags = self._compute(cases, nan=0)
            defined = codes == self._compute(cases, nan=1)[0]
        return Answers(codes.astype(np.uint64)[:, None], flags, defined)

    # Cases.

    def with_random_bits(self, operands: Array, draws: Draws) -> Array:
        """A stochastic mode's extra column. One case in four sits where it could just carry."""
        if len(self.inputs) == len(self.sources):
            return operands
        bits, count = self.inputs[-1].bits, len(operands)
        edges = [(k * 2**bits // 4 - step) % 2**bits for k in range(4) for step in (0, 1)]
        on_edge = draws.pick(np.array(edges, np.uint64), count)
        return columns_of(
            *operands.T, np.where(draws.below(4, count), draws.bits(bits, count), on_edge)
        )

    def directed(self, draws: Draws, level: int) -> Array:
        if self.word == "to":
            operands = columns_of(conversion_corners(self.sources[0], self.to))
        else:
            operands = arithmetic_corners(
                self.function, self.sources, self.to, draws, _DIRECTED * 16 ** (level - 1)
            )
        return self.with_random_bits(operands, draws)

    def random(self, draws: Draws, count: int) -> Array:
        """Half are any bit patterns. The rest are of a size that the result's format can hold."""
        sized = []
        for fmt in self.sources:
            exponents = any_exponents(draws, self.to, count, 2) // (1 + (self.word != "to"))
            any_bits = draws.bits(fmt.bits, count)
            sized.append(
                np.where(draws.below(2, count), any_bits, codes_near(draws, fmt, exponents))
            )
        return self.with_random_bits(columns_of(*sized), draws)

    def corners(self, cases: Array) -> dict[str, Array]:
        values = [
            decode(cases[:, k].astype(f.code_dtype), f, np.float64)
            for k, f in enumerate(self.sources)
        ]
        magnitudes = np.abs(values)
        floors = np.array([[fmt.smallest_normal] for fmt in self.sources])
        invalid = (
            self._compute(cases, **({} if self._compares else {"nan": 0}))[1] & Flags.INVALID > 0
        )
        nan = np.isnan(magnitudes).any(0)
        found: dict[str, Any] = {
            "a NaN operand is invalid": nan & invalid,
            "an operand is NaN": nan,
            "the operation is invalid": invalid,
            "an operand is infinite": np.isinf(magnitudes).any(0),
        }
        if self._compares:
            found["the operands are equal"] = values[0] == values[1]
        else:
            found |= self._result_corners(cases, ~(nan | invalid | np.isinf(magnitudes).any(0)))
        found |= {
            "an operand is zero": (magnitudes == 0).any(0),
            "an operand is subnormal": ((magnitudes > 0) & (magnitudes < floors)).any(0),
            "the operands are normal": ((magnitudes >= floors) & (magnitudes < np.inf)).all(0),
        }
        return found

    def _result_corners(self, cases: Array, finite: Array) -> dict[str, Array]:
        to, exact = self.to, Elementwise(self.word, self.sources, self.to)

        def rounded(rounding: str) -> tuple[Array, Array]:
            return exact._compute(cases, rounding=rounding, saturate=True, tininess="before", nan=0)

        def magnitude(codes: Array) -> Array:
            return codes.astype(np.int64) & ~to.sign_bit

        (down, flags), (away, _), (toward, _) = map(
            rounded, ("toward_zero", "nearest_away", "nearest_zero")
        )
        negative, down, away, toward = down & to.sign_bit > 0, *map(magnitude, (down, away, toward))
        inexact, tiny = flags & Flags.INEXACT > 0, flags & Flags.UNDERFLOW > 0
        own = self.mode.rounding if not self.mode.stochastic else "nearest_even"
        result, result_flags = rounded(own)
        normal, tie, result = to.zero << to.mantissa_bits, away != toward, magnitude(result)
        found = {
            "the divisor is zero": flags & Flags.DIVIDE_BY_ZERO > 0,
            "the result overflows": result_flags & Flags.OVERFLOW > 0,
            "the result rounds down to the maximum": inexact & (down == to.max_code),
            "the result is exactly zero": ~inexact & (down == 0) & to.zero,
            "the result rounds up to the smallest normal": tiny & (result == normal),
            "the result is below the smallest subnormal": tiny & (down == 0),
            "the result is a subnormal tie": tiny & tie,
            "the result is subnormal and inexact": tiny,
            "the result is subnormal and exact": (down > 0) & (down < normal) & ~inexact,
            "the result is a tie": tie,
            "the result carries into the next binade": result >> to.mantissa_bits
            != down >> to.mantissa_bits,
            "the result is inexact": inexact,
            "the result is exact": ~inexact,
        }
        # Every combination of sign, last bit, guard bit and sticky bit.
        guard, sticky = away > down, inexact & ~tie
        pattern = 8 * negative + 4 * (down & 1) + 2 * guard + sticky
        for index, bits in enumerate(product("01", repeat=4)):
            found["sign, last, guard and sticky bits are {}{}{}{}".format(*bits)] = pattern == index
        return {name: mask & finite for name, mask in found.items()}

    # Nearby conventions.

    def _reformatted(self, position: int, changes: dict[str, Any]) -> "Elementwise":
        """With other fields in the format at that position, and in its equals."""
        old = (*self.sources, self.to)[position]
        new = replace(old, **changes)
        *sources, to = (new if fmt == old else fmt for fmt in (*self.sources, self.to))
        return replace(self, sources=tuple(sources), to=to)

    def tweaks(self, cases: Array, observed: Array) -> Iterator[Tweak]:
        def keyword(key: str, value: Any, phrase: str) -> Tweak:
            return Tweak(key, phrase, lambda operation: operation.with_keywords(**{key: value}))

        yield from (keyword(*change) for change in mode_changes(self.mode))
        formats = (*self.sources, self.to)
        for position, fmt in enumerate(formats):
            if fmt in formats[position + 1 :] or (fmt.bits > 8 and fmt != self.to):
                continue
            role, reformat = "" if fmt == self.to else "operands in ", Elementwise._reformatted
            for changes, phrase in format_variants(fmt):
                yield Tweak(
                    f"format {position}",
                    role + phrase,
                    partial(reformat, position=position, changes=changes),
                )
            if fmt.subnormals and fmt.mantissa_bits:
                phrase = (
                    "no subnormals (a small result becomes zero or the smallest normal, "
                    "and is not just flushed)"
                )
                yield Tweak(
                    f"subnormals {position}",
                    phrase,
                    partial(reformat, position=position, changes={"subnormals": False}),
                )
        for words in _CONFUSABLE:
            for word in words if self.word in words else ():
                if word != self.word:
                    phrase = f"the operation {word}, not {self.word}"
                    yield Tweak("operation", phrase, partial(replace, word=word))
        if self._compares:
            return

        if self.via or self.unfused:
            yield Tweak("via", "a single rounding", partial(replace, via=None, unfused=False))
        for via in map(get_format, ("f32", "f16", "bf16", "tf32")):
            if via.mantissa_bits > self.to.mantissa_bits:
                yield Tweak("via", f"double rounding through {via}", partial(replace, via=via))
        if self.word == "mulAdd" and not self.unfused:
            yield Tweak(
                "unfused",
                "an unfused FMA, whose product is rounded",
                partial(replace, unfused=True),
            )
        if "profile" not in self._keywords:
            yield keyword("profile", "riscv", "RISC-V's NaNs (always 7F, and none in FP8 signals)")
        answers = self.answer(cases)
        seen = observed[self.results[0].is_nan(answers.results[:, 0]) | ~answers.defined, 0]
        if len(seen) and (seen == seen[0]).all():
            yield keyword("nan", int(seen[0]), f"code {int(seen[0]):X} for every NaN")
