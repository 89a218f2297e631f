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
from .checkpoints.convert import dequantize_model, quantize_model
from .checkpoints.inspection import inspect_model
from .checkpoints.native import load, save
from .codec.functions import astype, convert, decode, encode, round
from .codec.resolve import ufunc
from .codec.seeds import random_bits
from .formats import Flags, Format, Ordering, get_format
from .scaling.functions import dequantize, fake_quantize, quantize
from .scaling.packing import pack, pack_gguf, unpack, unpack_gguf
from .scaling.quantized import Quantized
from .scaling.schemes import Scheme, get_scheme
from .scaling.tensors import from_torch, to_torch
from .targets import active_target
from .training.casts import Cast
from .training.delayed import DelayedScaling
from .verification.check import check
from .verification.conformance import conform
from .verification.selftest import selftest
from .verification.testbench import write_testbench
from .verification.vectors import write_vectors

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
    "check",
    "compare",
    "conform",
    "convert",
    "decode",
    "dequantize",
    "dequantize_model",
    "divide",
    "encode",
    "fake_quantize",
    "fma",
    "from_torch",
    "get_dpi_package",
    "get_format",
    "get_include",
    "get_scheme",
    "get_sources",
    "inspect_model",
    "load",
    "matmul",
    "maximum",
    "minimum",
    "multiply",
    "pack",
    "pack_gguf",
    "quantize",
    "quantize_model",
    "random_bits",
    "round",
    "save",
    "selftest",
    "sqrt",
    "subtract",
    "to_torch",
    "ufunc",
    "unpack",
    "unpack_gguf",
    "unrounded_matmul",
    "write_testbench",
    "write_vectors",
]
