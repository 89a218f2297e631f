"""Random bits as a function of a seed and an element's index."""

from typing import Any, TypeAlias

import numpy as np

from .._core import random_integers
from ..formats import DEFAULT_RANDOM_BITS
from ..formats.format import as_integer
from .operands import Array

RandomLike: TypeAlias = "int | np.integer[Any] | np.random.Generator | None"


def as_seed(rng: RandomLike) -> int:
    if isinstance(rng, (int, np.integer)):
        if not 0 <= int(rng) < 2**128:
            raise ValueError(f"a seed must lie in 0 to 2**128 - 1, not {rng}")
        return int(rng)
    try:
        generator = np.random.default_rng(rng)
    except TypeError:
        raise TypeError(f"rng must be an int, a numpy Generator or None, not {rng!r}") from None
    return int.from_bytes(generator.bytes(16), "little")


def random_bits(seed: int, count: int, bits: int = DEFAULT_RANDOM_BITS, start: int = 0) -> Array:
    """The integers that `rng=seed` gives to `count` elements, from C-order index `start`.

    >>> [hex(r) for r in random_bits(0, 2)]
    ['0xe8d5', '0x6627']
    """
    bits, start, count = map(as_integer, ("bits", "start", "count"), (bits, start, count))
    if not (1 <= bits <= 64 and 0 <= start <= start + count <= 2**60):
        raise ValueError("bits must be 1 to 64, and the indices must lie in 0 to 2**60")
    return stream(as_seed(seed), bits, start, count)


def stream(seed: int, bits: int, start: int, count: int) -> Array:
    size = 2 if bits <= 16 else 4 if bits <= 32 else 8
    integers = random_integers(seed, start, count, size)
    if bits < 8 * size:
        integers >>= 8 * size - bits
    return integers
