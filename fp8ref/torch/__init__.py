"""Simulated low-precision training in PyTorch. The rounding is done on the host, by the C core."""

from ..extras import require

require("torch", "torch")

from .casts import quantize_backward, quantize_forward  # noqa: E402
from .delayed import DelayedScaling, DelayedScalingLinear  # noqa: E402
from .simulation import quantized_calls, simulate_format, simulate_fp8  # noqa: E402

__all__ = [
    "DelayedScaling",
    "DelayedScalingLinear",
    "quantize_backward",
    "quantize_forward",
    "quantized_calls",
    "simulate_format",
    "simulate_fp8",
]
