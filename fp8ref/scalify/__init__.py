"""Scalify: arrays that carry a scale, which every operation propagates."""

from . import tree
from .array import ScaledArray, scaled_array
from .casts import (
    cast_on_backward,
    cast_on_forward,
    reduce_precision_on_backward,
    reduce_precision_on_forward,
)
from .config import ScalifyConfig, get_scalify_config
from .conversion import as_scaled_array, asarray
from .pow2 import Pow2RoundMode, pow2_decompose, pow2_round, pow2_round_down, pow2_round_up
from .rescaling import (
    dynamic_rescale_l1,
    dynamic_rescale_l1_grad,
    dynamic_rescale_l2,
    dynamic_rescale_l2_grad,
    dynamic_rescale_max,
    dynamic_rescale_max_grad,
    get_data_scale,
    rebalance,
    set_scaling,
    stop_scaling,
)

__all__ = [
    "Pow2RoundMode",
    "ScaledArray",
    "ScalifyConfig",
    "as_scaled_array",
    "asarray",
    "cast_on_backward",
    "cast_on_forward",
    "dynamic_rescale_l1",
    "dynamic_rescale_l1_grad",
    "dynamic_rescale_l2",
    "dynamic_rescale_l2_grad",
    "dynamic_rescale_max",
    "dynamic_rescale_max_grad",
    "get_data_scale",
    "get_scalify_config",
    "pow2_decompose",
    "pow2_round",
    "pow2_round_down",
    "pow2_round_up",
    "rebalance",
    "reduce_precision_on_backward",
    "reduce_precision_on_forward",
    "scaled_array",
    "set_scaling",
    "stop_scaling",
    "tree",
]
