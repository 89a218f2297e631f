"""Dask arrays. A task runs on one thread unless `workers` says otherwise: Dask has its own."""

from .arithmetic import elementwise, matmul
from .arrays import dtype_of
from .scaling import compute, dequantize, quantize, typed_scales

__all__ = ["compute", "dequantize", "dtype_of", "elementwise", "matmul", "quantize", "typed_scales"]
