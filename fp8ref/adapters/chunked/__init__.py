"""Dask arrays. A task runs on one thread unless `workers` says otherwise: Dask has its own."""

from importlib import import_module
from importlib.util import find_spec

from .arithmetic import elementwise, matmul
from .arrays import dtype_of
from .scaling import compute, dequantize, quantize, typed_scales

if find_spec("distributed"):
    import_module(".transport", __name__)

__all__ = ["compute", "dequantize", "dtype_of", "elementwise", "matmul", "quantize", "typed_scales"]
