"""The public names that work on files, or test an implementation."""

from .c_library import get_dpi_package, get_include, get_sources
from .checkpoints.convert import dequantize_model, quantize_model
from .checkpoints.inspection import inspect_model
from .checkpoints.native import load, save
from .verification.check import check
from .verification.conformance import conform
from .verification.selftest import selftest
from .verification.testbench import write_testbench
from .verification.vectors import write_vectors

__all__ = [
    "check",
    "conform",
    "dequantize_model",
    "get_dpi_package",
    "get_include",
    "get_sources",
    "inspect_model",
    "load",
    "quantize_model",
    "save",
    "selftest",
    "write_testbench",
    "write_vectors",
]
