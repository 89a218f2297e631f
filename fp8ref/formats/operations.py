"""The arithmetic operations, and what a comparison gives."""

import enum

# How many operands each takes, in the order of fp8ref.h.
OPERANDS = {
    "add": 2,
    "subtract": 2,
    "multiply": 2,
    "divide": 2,
    "sqrt": 1,
    "fma": 3,
    "minimum": 2,
    "maximum": 2,
    "compare": 2,
}


class Ordering(enum.IntEnum):
    """What `compare` gives.

    >>> Ordering(3).name
    'UNORDERED'
    """

    LESS = 0
    EQUAL = 1
    GREATER = 2
    UNORDERED = 3
