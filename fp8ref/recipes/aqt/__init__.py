"""Google's Accurate Quantized Training (`aqt.jax_legacy`), on NumPy arrays."""

from .bounds import DynamicBounds, GetBounds, QuantGranularity
from .fp_cast import downcast_sat_ftz, get_bounds, sat_ftz_cast
from .quantization import FloatQuant, QuantOps

__all__ = [
    "DynamicBounds",
    "FloatQuant",
    "GetBounds",
    "QuantGranularity",
    "QuantOps",
    "downcast_sat_ftz",
    "get_bounds",
    "sat_ftz_cast",
]
