"""The public names of `fp8ref`."""

from .arithmetic.accumulators import Accumulator
from .arithmetic.elementwise import (
    add,
    compare,
    divide,
    fma,
    maximum,
    minimum,
    multiply,
    sqrt,
    subtract,
)
from .arithmetic.matmul import matmul, unrounded_matmul
from .c_library import get_dpi_package, get_include, get_sources
from .codec.functions import astype, convert, decode, encode, round
from .codec.resolve import ufunc
from .codec.seeds import random_bits
from .formats import Flags, Format, Ordering, get_format
from .targets import active_target
from .verification.check import check
from .verification.conformance import conform
from .verification.selftest import selftest
from .verification.testbench import write_testbench
from .verification.vectors import write_vectors

__all__ = [
    "Accumulator",
    "Flags",
    "Format",
    "Ordering",
    "active_target",
    "add",
    "astype",
    "check",
    "compare",
    "conform",
    "convert",
    "decode",
    "divide",
    "encode",
    "fma",
    "get_dpi_package",
    "get_format",
    "get_include",
    "get_sources",
    "matmul",
    "maximum",
    "minimum",
    "multiply",
    "random_bits",
    "round",
    "selftest",
    "sqrt",
    "subtract",
    "ufunc",
    "unrounded_matmul",
    "write_testbench",
    "write_vectors",
]
