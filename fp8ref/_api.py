"""The public names that work on arrays."""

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
from .codec.functions import astype, convert, decode, encode, round
from .codec.resolve import ufunc
from .codec.seeds import random_bits
from .codec.tensors import from_torch, to_torch
from .formats import Flags, Format, Ordering, get_format
from .scaling.functions import dequantize, fake_quantize, quantize
from .scaling.packing import pack, pack_gguf, unpack, unpack_gguf
from .scaling.quantized import Quantized
from .scaling.schemes import Scheme, get_scheme
from .targets import active_target
from .training.casts import Cast
from .training.delayed import DelayedScaling

__all__ = [
    "Accumulator",
    "Cast",
    "DelayedScaling",
    "Flags",
    "Format",
    "Ordering",
    "Quantized",
    "Scheme",
    "active_target",
    "add",
    "astype",
    "compare",
    "convert",
    "decode",
    "dequantize",
    "divide",
    "encode",
    "fake_quantize",
    "fma",
    "from_torch",
    "get_format",
    "get_scheme",
    "matmul",
    "maximum",
    "minimum",
    "multiply",
    "pack",
    "pack_gguf",
    "quantize",
    "random_bits",
    "round",
    "sqrt",
    "subtract",
    "to_torch",
    "ufunc",
    "unpack",
    "unpack_gguf",
    "unrounded_matmul",
]
