"""Random bits as a function of a seed and an element's index."""

import os
from dataclasses import dataclass
from math import prod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .._core import fill_random
from ..formats import DEFAULT_RANDOM_BITS, Mode
from ..formats.arguments import as_integer
from .dtypes import INT64, DType
from .operands import Array, as_integers
from .pieces import TASK, run_in_slices

RandomLike: TypeAlias = "int | np.integer[Any] | np.random.Generator | None"

_DTYPES = [np.dtype("<u2" if n <= 16 else "<u4" if n <= 32 else "<u8") for n in range(65)]


def as_seed(rng: RandomLike) -> int:
    if rng is None:
        return int.from_bytes(os.urandom(16))
    if isinstance(rng, (int, np.integer)):
        if not 0 <= int(rng) < 2**128:
            raise ValueError(f"a seed must lie in 0 to 2**128 - 1, not {rng}")
        return int(rng)
    try:
        generator = np.random.default_rng(rng)
    except TypeError:
        raise TypeError(f"rng must be an int, a numpy Generator or None, not {rng!r}") from None
    return int.from_bytes(generator.bytes(16), "little")


def seed_for(mode: Mode, rng: RandomLike, random: object) -> int | None:
    """None if the mode needs no random integers, or the caller brought them."""
    if not mode.stochastic:
        if rng is not None or random is not None:
            raise ValueError("rng and random need a stochastic rounding: rounding='stochastic'")
        return None
    if random is None:
        return as_seed(rng)
    if rng is not None:
        raise ValueError("give either rng or random, not both")
    return None


def seeded_bits(mode: Mode) -> int:
    return mode.random_bits or DEFAULT_RANDOM_BITS


def random_error(mode: Mode) -> str:
    return f"random must lie in 0 to 2**{mode.random_bits or 'random_bits'} - 1"


def as_random(random: ArrayLike, mode: Mode) -> Array:
    if type(random) is np.ndarray and random.dtype.kind == "u":
        return random
    return as_integers(random, mode.random_bits, random_error(mode))


def takes_signed_random(mode: Mode) -> bool:
    return (mode.random_bits or 64) < 64


def random_dtype(dtype: DType, mode: Mode) -> DType:
    """The type in which the C core reads a caller's random integers."""
    if dtype.kind not in "iu":
        raise TypeError(f"random must hold integers, not {dtype}")
    if dtype.kind == "i" and not takes_signed_random(mode):
        raise TypeError(f"random is signed ({dtype}), so it needs random_bits, below 64")
    return INT64 if dtype.kind == "i" else np.dtype(f"u{dtype.itemsize}")


def random_bits(
    seed: int,
    count: int,
    bits: int = DEFAULT_RANDOM_BITS,
    start: int = 0,
    *,
    workers: int | None = None,
) -> Array:
    """The integers that `rng=seed` gives to `count` elements, from C-order index `start`.

    >>> [hex(r) for r in random_bits(0, 2)]
    ['0xe8d5', '0x6627']
    """
    bits, start, count = map(as_integer, ("bits", "start", "count"), (bits, start, count))
    if not (1 <= bits <= 64 and 0 <= start <= start + count <= 2**60):
        raise ValueError("bits must be 1 to 64, and the indices must lie in 0 to 2**60")
    key, integers = as_seed(seed), np.empty(count, _DTYPES[bits])
    if count <= TASK and workers is None:
        return _fill(integers, key, bits, start)
    run_in_slices(lambda part: _fill(integers[part], key, bits, start + part.start), count, workers)
    return integers


def _fill(integers: Array, seed: int, bits: int, start: int, offsets: Array | None = None) -> Array:
    fill_random(seed, start, integers, offsets)
    if spare := 8 * integers.itemsize - bits:
        integers >>= spare
    return integers


def stream(seed: int, bits: int, start: int, count: int) -> Array:
    return _fill(np.empty(count, _DTYPES[bits]), seed, bits, start)


@dataclass(slots=True)
class Seeded:
    """The random integers for an array of this shape, made only as parts of it are asked for."""

    seed: int
    bits: int
    shape: tuple[int, ...]

    @property
    def dtype(self) -> DType:
        return _DTYPES[self.bits]

    def whole(self) -> Array:
        return _fill(np.empty(self.shape, self.dtype), self.seed, self.bits, 0)

    def __getitem__(self, box: tuple[slice, ...]) -> Array:
        """`box` has a start and a stop, within the shape, for every axis."""
        integers = np.empty([side.stop - side.start for side in box], self.dtype)
        if not integers.size:
            return integers
        strides = [prod(self.shape[axis + 1 :]) for axis in range(len(box))]
        start = sum(side.start * stride for side, stride in zip(box, strides, strict=True))
        # The box is consecutive from the last axis that it cuts.
        cut = max((k for k, size in enumerate(self.shape) if integers.shape[k] < size), default=0)
        offsets = np.zeros(1, np.int64)
        for length, stride in zip(integers.shape[:cut], strides, strict=False):
            offsets = np.add.outer(offsets, np.arange(length) * stride).ravel()
        return _fill(integers, self.seed, self.bits, start, offsets)
