"""The bit-exact reference codec for 8-bit and configurable minifloat formats."""

# isort: off
from .targets import active_target  # first, because it explains a missing extension

# isort: on
from .codec.functions import astype, convert, decode, encode, round, ufunc
from .codec.seeds import random_bits
from .formats import Flags, Format, get_format

__version__ = "0.1.0"

__all__ = [
    "Flags",
    "Format",
    "active_target",
    "astype",
    "convert",
    "decode",
    "encode",
    "get_format",
    "random_bits",
    "round",
    "ufunc",
]
