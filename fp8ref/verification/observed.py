"""A design's observed results, and how they differ from an operation's answers."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from ..codec.operands import Array
from .dumps import Chunk
from .layout import ROUNDING, Layout
from .operations import Answers, Operation
from .operations.base import FLAGS
from .operations.elementwise import Elementwise

NO_FLAGS, UNKNOWN_FLAGS = 0x40, 0x80  # outside the five real bits


@dataclass(frozen=True)
class Observed:
    """One row for each case."""

    lines: Array
    positions: Array  # the case's number in the dump, which shows where rows are consecutive
    inputs: Array
    roundings: Array  # the design's number for the mode; -1 without such a column
    unknown_inputs: Array  # an x or z digit
    results: Array
    unknown_results: Array
    flags: Array
    selected: Array  # false for a line of another opcode

    @staticmethod
    def read(chunk: Chunk, layout: Layout, operation: Operation, first: int) -> "Observed":
        values, unknown, count = chunk.values, chunk.unknown, len(chunk.lines)

        def columns(array: Array, places: list[int]) -> Array:
            consecutive = places == [*range(places[0], places[-1] + 1)]
            return array[:, places[0] : places[-1] + 1] if consecutive else array[:, places]

        def any_unknown(places: list[int]) -> Any:
            return unknown[:, places].any(1) if unknown.any() else np.zeros(count, bool)

        inputs, results = layout.places(operation.inputs), layout.places(operation.results)
        flags, roundings, deciding = (
            np.full(count, NO_FLAGS, np.uint8),
            np.full(count, -1, np.int16),
            inputs,
        )
        if FLAGS in layout.fields and operation.has_flags:
            place = layout.fields.index(FLAGS)
            flags = values[:, place].astype(np.uint8)
            flags[unknown[:, place]] = UNKNOWN_FLAGS
        if ROUNDING in layout.fields:
            place = layout.fields.index(ROUNDING)
            roundings, deciding = values[:, place].astype(np.int16), [*inputs, place]
        selected = np.ones(count, bool)
        for place, value in layout.selectors:
            selected &= (values[:, place] == value) | unknown[:, place]
            deciding = [*deciding, place]
        return Observed(
            chunk.lines, np.arange(first, first + count), columns(values, inputs), roundings,
            any_unknown(deciding), columns(values, results), any_unknown(results), flags, selected,
        )  # fmt: skip

    def __len__(self) -> int:
        return len(self.lines)

    def __getitem__(self, rows: Any) -> "Observed":
        return Observed(*(getattr(self, field.name)[rows] for field in fields(self)))

    @staticmethod
    def join(parts: Sequence["Observed"]) -> "Observed":
        names = [field.name for field in fields(Observed)]
        return Observed(
            *(np.concatenate([getattr(part, name) for part in parts]) for name in names)
        )

    def delayed(self, latency: int) -> "Observed":
        """Each input with the result that came `latency` cases later, where that is at hand."""
        if not latency:
            return self
        first, last = self[: max(0, len(self) - abs(latency))], self[abs(latency) :]
        early, late = (first, last) if latency > 0 else (last, first)
        paired = replace(
            early, results=late.results, unknown_results=late.unknown_results, flags=late.flags
        )
        return paired[late.positions - early.positions == latency]


class Errors(NamedTuple):
    answers: Answers
    values: Array  # true where the value is wrong
    flags: Array  # the flag bits that differ

    @property
    def any(self) -> Array:
        return self.values | (self.flags > 0)


@dataclass(frozen=True)
class Reference:
    """What a dump is held to."""

    operation: Operation
    check_nans: bool = False
    rounding_codes: tuple[tuple[int, str], ...] = ()  # for a rounding column

    def modes_in(self, observed: Observed) -> list[tuple[Operation, Any]]:
        """The operation in each rounding mode that the rows ask for, and those rows."""
        if not len(observed) or observed.roundings[0] < 0:
            return [(self.operation, slice(None))]
        if not isinstance(self.operation, Elementwise) or self.operation.mode.stochastic:
            raise ValueError(
                "a rounding column needs an elementwise operation in a deterministic mode"
            )
        names = dict(self.rounding_codes)
        unnamed = ~np.isin(observed.roundings, list(names)) & ~observed.unknown_inputs
        for row in np.flatnonzero(unnamed)[:1]:
            raise ValueError(
                f"line {observed.lines[row]} has rounding code {observed.roundings[row]}, "
                "which is not known: give the design's own codes with --rounding-codes"
            )
        return [
            (self.operation.with_keywords(rounding=name), observed.roundings == code)
            for code, name in names.items()
        ]

    def answer(self, observed: Observed) -> Answers:
        (operation, rows), *others = self.modes_in(observed)
        answers = operation.answer(observed.inputs)
        for operation, rows in others:
            for whole, part in zip(answers, operation.answer(observed.inputs[rows]), strict=True):
                whole[rows] = part
        return answers

    def classify(self, observed: Observed) -> Array:
        """The name of each row's corner class."""
        classes = np.full(len(observed), "an input is unknown (x or z)", object)
        for operation, rows in self.modes_in(observed):
            names, indices = operation.classify(observed.inputs[rows])
            classes[rows] = np.where(
                observed.unknown_inputs[rows], classes[rows], np.array(names, object)[indices]
            )
        return classes

    def errors(self, observed: Observed) -> Errors:
        answers = self.answer(observed)
        differs = answers.results != observed.results
        if not self.check_nans and differs.any():
            for k, field in enumerate(self.operation.results):
                differs[:, k] &= ~(
                    field.is_nan(answers.results[:, k]) & field.is_nan(observed.results[:, k])
                )
        if (ignored := self.operation.ignored(answers.results)) is not None:
            differs &= ~ignored
        wrong = differs[:, 0] if differs.shape[1] == 1 else differs.any(1)
        judged = answers.defined & ~observed.unknown_inputs & (observed.flags != NO_FLAGS)
        flags = (answers.flags ^ observed.flags) * judged
        return Errors(
            answers,
            (wrong & answers.defined) | observed.unknown_inputs | observed.unknown_results,
            flags,
        )
