"""Golden vectors for conversions, as TestFloat text: input, result and flags, in hex."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from ..codec.functions import convert
from ..codec.operands import Array
from ..codec.resolve import result_format
from ..codec.seeds import random_bits
from ..formats import DEFAULT_RANDOM_BITS, Format, get_format, get_mode
from .stimuli import conversion_corners

_RANDOM_CASES = 10_000
_DIGITS = np.frombuffer(b"0123456789ABCDEF", np.uint8)


@dataclass(frozen=True)
class Written:
    cases: int
    left_out: int  # cases that need a NaN which the format lacks


def parse_conversion(operation: str) -> tuple[Format, Format]:
    source, separator, target = operation.lower().partition("_to_")
    if not separator:
        raise ValueError(
            f"unknown operation {operation!r}: write SOURCE_to_TARGET, as in f32_to_e4m3"
        )
    return get_format(source), result_format(target)


def _inputs(source: Format, fmt: Format, seed: int) -> Array:
    if source.bits <= 16:
        return np.arange(1 << source.bits, dtype=source.code_dtype)
    drawn = random_bits(seed, _RANDOM_CASES, source.bits).astype(source.code_dtype)
    return np.concatenate([conversion_corners(source, fmt), drawn])


def _hex_columns(columns: Sequence[tuple[Array, int]]) -> Iterator[Array]:
    for position, (column, bits) in enumerate(columns, 1):
        for shift in reversed(range(0, bits, 4)):
            yield _DIGITS[column >> shift & 15]
        yield np.full(len(column), ord("\n" if position == len(columns) else " "), np.uint8)


def write_vectors(operation: str, stream: BinaryIO, *, seed: int = 1, **keywords: Any) -> Written:
    """Every input of a source up to 16 bits; otherwise its corners, then seeded random ones.

    Stochastic modes get a column of random bits after the input.
    """
    source, fmt = parse_conversion(operation)
    mode, inputs = get_mode(fmt, **keywords), _inputs(source, fmt, seed)
    columns = [(inputs, source.bits)]
    if mode.stochastic:
        bits = mode.random_bits or DEFAULT_RANDOM_BITS
        random = random_bits(seed, len(inputs), bits, start=1 << 40)
        keywords |= {"random": random, "random_bits": bits}
        columns.append((random, bits))

    def results(**nan: Any) -> Any:
        return convert(inputs, source, fmt, flags=True, **keywords | nan)

    if fmt.nan_code is None and mode.nan is None:
        codes, flags = results(nan=0)
        kept = codes == results(nan=1)[0]
    else:
        codes, flags = results()
        kept = np.ones(len(inputs), bool)
    columns += [(codes, fmt.bits), (flags, 8)]
    stream.write(np.column_stack([*_hex_columns(columns)])[kept].tobytes())
    return Written(int(kept.sum()), int((~kept).sum()))
