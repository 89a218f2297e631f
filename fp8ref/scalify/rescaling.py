"""Moving magnitude between data and scale, which leaves the values as they are.

These act on a scaled array, and on any array inside `fp8ref.jax.scalify`. Elsewhere a plain array
passes through. Gradients pass through too, and only the `_grad` functions rescale them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .array import ScaledArray, as_scale, value_dtype
from .config import scale_dtype_for
from .plain import Array, DType, as_plain, is_jax, jax_primitives, namespace, widen
from .pow2 import pow2_round_down
from .rules import data_at

SMALLEST_NORM = 2.0**-14  # so that data of zeros does not drive its scale to zero


def _when_scaled(change: Callable[..., Any], x: Any, *args: Any) -> Any:
    if isinstance(x, ScaledArray):
        return change(x, *args)
    return jax_primitives().when_scaled(change, x, *args) if is_jax(x) else x


def _on_gradient(function: Callable[[Any], Any], x: Any) -> Any:
    return jax_primitives().on_gradient(function, x) if is_jax(x) else x


def _set_scaling(x: ScaledArray, scale: Array) -> ScaledArray:
    return ScaledArray(data_at(x, scale), scale)


def _rebalance(x: ScaledArray, factor: Array) -> ScaledArray:
    return _set_scaling(x, x.scale * factor.astype(x.scale.dtype))


@np.errstate(over="ignore", invalid="ignore")
def _rescale(norm: Callable[[Array], Array], x: ScaledArray) -> ScaledArray:
    if not x.size:
        return x
    xp = namespace(x.data)
    factor = xp.maximum(pow2_round_down(norm(abs(widen(x.data)))), SMALLEST_NORM)
    # One Inf or NaN must not cost the other elements their values.
    return _rebalance(x, xp.where(xp.isfinite(factor), factor, 1))


_rescale_max = partial(_rescale, lambda magnitudes: magnitudes.max())
_rescale_l1 = partial(_rescale, lambda magnitudes: magnitudes.mean())
_rescale_l2 = partial(_rescale, lambda m: namespace(m).sqrt((m * m).mean()))


def set_scaling(values: Any, scale: Any) -> Any:
    """The same values under another scale. A scale of 0 zeroes them.

    >>> set_scaling(ScaledArray(np.float16([3]), 4), 1)
    ScaledArray(data=array([12.], dtype=float16), scale=np.float32(1.0))
    """
    return _when_scaled(_set_scaling, values, as_scale(scale, values.dtype))


def rebalance(values: Any, rebalance_scale: Any) -> Any:
    """Multiplies the scale by a factor, and divides the data by it.

    >>> rebalance(ScaledArray(np.float16([3]), 4), 2)
    ScaledArray(data=array([1.5], dtype=float16), scale=np.float32(8.0))
    """
    return _when_scaled(_rebalance, values, as_scale(rebalance_scale, values.dtype))


def stop_scaling(values: Any, dtype: DType = None) -> Array:
    """The values as a plain array.

    >>> stop_scaling(ScaledArray(np.float16([3]), 4), np.float32)
    array([12.], dtype=float32)
    """
    dtype = values.dtype if dtype is None else np.dtype(dtype)
    values = values.astype(value_dtype(values.dtype, dtype))
    return _when_scaled(ScaledArray.to_array, values).astype(dtype)


def get_data_scale(values: Any) -> tuple[Array, Array]:
    """The data and the scale, which is 1 for a plain array.

    >>> get_data_scale(ScaledArray(np.float16([3]), 4))
    (array([3.], dtype=float16), np.float32(4.0))
    """
    if isinstance(values, ScaledArray):
        return values.data, values.scale
    dtype = scale_dtype_for(as_plain(values).dtype)
    if is_jax(values):
        return jax_primitives().data_of(values), jax_primitives().scale_of(values, dtype)
    return values, dtype.type(1)


def dynamic_rescale_max(arr: Any) -> Any:
    """Rebalances by a power of two, to bring the data's largest magnitude into [1, 2).

    >>> dynamic_rescale_max(ScaledArray(np.float16([1, 7]), 1))
    ScaledArray(data=array([0.25, 1.75], dtype=float16), scale=np.float32(4.0))
    """
    return _when_scaled(_rescale_max, arr)


def dynamic_rescale_max_grad(arr: Any) -> Any:
    """Returns its argument, and applies `dynamic_rescale_max` to the gradient.

    >>> dynamic_rescale_max_grad(ScaledArray(np.float16([1, 7]), 1)).data
    array([1., 7.], dtype=float16)
    """
    return _on_gradient(dynamic_rescale_max, arr)


def dynamic_rescale_l1(arr: Any) -> Any:
    """Rebalances by a power of two, to bring the data's mean magnitude into [1, 2).

    >>> dynamic_rescale_l1(ScaledArray(np.float16([1, 7]), 1))
    ScaledArray(data=array([0.25, 1.75], dtype=float16), scale=np.float32(4.0))
    """
    return _when_scaled(_rescale_l1, arr)


def dynamic_rescale_l1_grad(arr: Any) -> Any:
    """Returns its argument, and applies `dynamic_rescale_l1` to the gradient.

    >>> dynamic_rescale_l1_grad(ScaledArray(np.float16([1, 7]), 1)).data
    array([1., 7.], dtype=float16)
    """
    return _on_gradient(dynamic_rescale_l1, arr)


def dynamic_rescale_l2(arr: Any) -> Any:
    """Rebalances by a power of two, to bring the data's root mean square into [1, 2).

    >>> dynamic_rescale_l2(ScaledArray(np.float16([1, 7]), 1))
    ScaledArray(data=array([0.25, 1.75], dtype=float16), scale=np.float32(4.0))
    """
    return _when_scaled(_rescale_l2, arr)


def dynamic_rescale_l2_grad(arr: Any) -> Any:
    """Returns its argument, and applies `dynamic_rescale_l2` to the gradient.

    >>> dynamic_rescale_l2_grad(ScaledArray(np.float16([1, 7]), 1)).data
    array([1., 7.], dtype=float16)
    """
    return _on_gradient(dynamic_rescale_l2, arr)
