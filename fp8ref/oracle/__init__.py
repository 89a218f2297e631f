"""The specification in exact rationals: slow, short, and a stranger to the C core."""

from .arithmetic import compute
from .rounding import Result, Value, convert, decode, encode, floor_log2

__all__ = ["Result", "Value", "compute", "convert", "decode", "encode", "floor_log2"]
