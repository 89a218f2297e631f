"""The interface between an operation and the tools that write, check and diagnose its vectors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from ... import oracle
from ...codec.operands import Array
from ...codec.seeds import stream
from ...formats import Format


class Field(NamedTuple):
    """One column. Those of a vector operand share a port, and differ in `element`."""

    port: str
    bits: int
    fmt: Format | None = None
    element: int | None = None

    @property
    def name(self) -> str:
        return self.port if self.element is None else f"{self.port}{self.element}"

    @property
    def digits(self) -> int:
        return -(-self.bits // 4)

    def show(self, code: int) -> str:
        text = f"{code:0{self.digits}X}"
        return f"{text} ({float(oracle.decode(code, self.fmt)):.9g})" if self.fmt else text

    def is_nan(self, codes: Array) -> Array:
        if self.fmt is None or self.fmt.nan_code is None:
            return np.zeros(codes.shape, bool)
        magnitudes = codes & np.uint64(self.fmt.sign_bit - 1 if self.fmt.signed else 2**64 - 1)
        beyond: Array = magnitudes > (self.fmt.inf_code or self.fmt.top_code)
        return beyond | (codes == self.fmt.nan_code)  # type: ignore[no-any-return]


FLAGS = Field("flags", 5)


class Answers(NamedTuple):
    results: Array  # a row for each case
    flags: Array
    defined: Array  # false where the result is a NaN that the format lacks

    @staticmethod
    def without_flags(results: Array) -> "Answers":
        count = len(results)
        return Answers(results.astype(np.uint64), np.zeros(count, np.uint8), np.ones(count, bool))


class Tweak(NamedTuple):
    """A nearby convention. An explanation takes at most one from each aspect."""

    aspect: str
    phrase: str
    apply: Callable[[Any], "Operation"]


class Draws:
    """Seeded random integers that no NumPy release can change."""

    def __init__(self, seed: int) -> None:
        self._seed, self.drawn = seed, 0

    def bits(self, bits: int, count: int) -> Array:
        words = stream(self._seed, 64, self.drawn, count)
        self.drawn += count
        return words & np.uint64(2**bits - 1)

    def below(self, limit: Any, count: int) -> Array:
        return self.bits(62, count).astype(np.int64) % limit  # type: ignore[no-any-return]

    def pick(self, choices: Any, count: int) -> Array:
        return np.asarray(choices)[self.below(len(choices), count)]


class Operation(ABC):
    """Cases are rows of uint64, with a column for each field."""

    has_flags = True

    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def inputs(self) -> tuple[Field, ...]: ...

    @property
    @abstractmethod
    def results(self) -> tuple[Field, ...]: ...

    @abstractmethod
    def options(self) -> dict[str, Any]:
        """The keywords that, with `name`, give this operation."""

    @abstractmethod
    def answer(self, cases: Array) -> Answers: ...

    @abstractmethod
    def directed(self, draws: Draws, level: int) -> Array:
        """Cases aimed at the corners."""

    @abstractmethod
    def random(self, draws: Draws, count: int) -> Array: ...

    @abstractmethod
    def corners(self, cases: Array) -> dict[str, Array]:
        """Which cases are in each corner class. Names finish the sentence "it fails when ...".

        The first class that a case is in is the one that says most about it.
        """

    @abstractmethod
    def tweaks(self, cases: Array, observed: Array) -> Iterator[Tweak]:
        """Conventions that a design might follow instead, the likeliest first."""

    def ignored(self, results: Array) -> Array | None:
        """Where the expected results leave a design free to give anything."""
        return None

    @cached_property
    def columns(self) -> tuple[Field, ...]:
        return (*self.inputs, *self.results, *[FLAGS] * self.has_flags)

    @property
    def operand_bits(self) -> int:
        return sum(field.bits for field in self.inputs if field.fmt)

    def formats(self) -> list[Format]:
        return list(dict.fromkeys(field.fmt for field in self.columns if field.fmt))

    def classify(self, cases: Array) -> tuple[list[str], Array]:
        """The classes' names, and the index of each case's first."""
        corners = self.corners(cases)
        return list(corners), np.argmax(np.array([*corners.values()]), axis=0)

    def count_corners(self, cases: Array) -> dict[str, int]:
        return {name: int(mask.sum()) for name, mask in self.corners(cases).items()}

    def command_line(self) -> str:
        return command_line(self.name, self.options())


def command_line(name: str, options: dict[str, Any]) -> str:
    """An operation's name and keywords, as the commands take them."""
    words = [name]
    for key, value in options.items():
        option = f"--{key.replace('_', '-')}"
        if key == "saturate" and value is not True:
            words.append("--saturate-propagate" if value else "--no-saturate")
        else:
            shown = hex(value) if key == "nan" and isinstance(value, Integral) else value
            words += [option] if value is True else [option, str(shown)]
    return " ".join(words)


def columns_of(*columns: Any) -> Array:
    """Cases from columns, laid out so that each column is contiguous."""
    return np.array(np.broadcast_arrays(*(np.asarray(c, np.uint64) for c in columns))).T
