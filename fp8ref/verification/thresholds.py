"""Every float32 input's code, as a few hundred runs that the oracle alone works out."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from itertools import pairwise, product

import numpy as np

from .. import oracle
from ..codec.operands import Array
from ..formats import DETERMINISTIC, F32, Format, Mode, get_format, named_formats

END = 1 << 32
P3109_REQUIRED = ("Binary8p4se", "Binary8p3se", "Binary4p2sf", "Binary8p1uf")


def tabled_formats() -> list[Format]:
    """The named formats of 8 bits or fewer, and those that P3109 requires."""
    return [fmt for fmt in named_formats() if fmt.bits <= 8] + [*map(get_format, P3109_REQUIRED)]


def tabled_modes() -> list[Mode]:
    return [Mode(*choice) for choice in product(DETERMINISTIC, (False, True))]


@dataclass(frozen=True)
class Runs:
    """From each float32 pattern in `starts` up to the next, the result is the matching code.

    A code of None marks inputs that need a NaN which the format lacks.
    """

    starts: tuple[int, ...]
    codes: tuple[int | None, ...]

    def __iter__(self) -> Iterator[tuple[int, int, int | None]]:
        """Each run's start, end and code."""
        return zip(self.starts, (*self.starts[1:], END), self.codes, strict=True)

    def edges(self) -> tuple[Array, Array]:
        """The first two and last two patterns of each run that has a code, and those codes."""
        pairs = [
            (pattern, code)
            for start, end, code in self
            for pattern in (start, start + 1, end - 2, end - 1)
            if code is not None and start <= pattern < end
        ]
        patterns, codes = zip(*pairs, strict=True)
        return np.array(patterns, np.uint32), np.array(codes, np.uint8)


@cache
def _turning_points(fmt: Format) -> list[tuple[int, oracle.Value]]:
    """The float32 patterns at which a deterministic result can change, with their values.

    Between one of the format's values and the next midpoint, every mode gives a single result. So
    a run starts only on such a point, just after one, or where float32 turns to Inf or NaN.
    """
    values = [Fraction(0), *(fmt.magnitude(code) for code in range(fmt.top_code + 2))]
    points = [*values[1:], *((low + high) / 2 for low, high in pairwise(values))]
    truncate = Mode("toward_zero")
    floors = {oracle.encode(oracle.Value(False, point), F32, truncate).code for point in points}
    starts = {
        code + step for code in floors | {0, F32.inf_code} if code is not None for step in (0, 1)
    }
    patterns = sorted(start | sign for start in starts for sign in (0, F32.sign_bit))
    return [(pattern, oracle.decode(pattern, F32)) for pattern in patterns]


def runs(fmt: Format, mode: Mode) -> Runs:
    starts: list[int] = []
    codes: list[int | None] = []
    for pattern, value in _turning_points(fmt):
        code = oracle.encode(value, fmt, mode).code
        if not codes or code != codes[-1]:
            starts.append(pattern)
            codes.append(code)
    return Runs(tuple(starts), tuple(codes))
