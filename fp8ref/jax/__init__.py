"""Quantisation and Scalify for JAX, under `jit`, `grad` and `vmap`."""

from ..extras import require

require("jax", "jax")

from .casts import downcast_sat_ftz, quantize_backward, quantize_forward  # noqa: E402
from .transform import scalify  # noqa: E402

__all__ = ["downcast_sat_ftz", "quantize_backward", "quantize_forward", "scalify"]
