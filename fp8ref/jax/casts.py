"""Quantisation with a chosen gradient. On a scaled array it acts on the data, not the values."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from ..codec.functions import round
from ..recipes.aqt.fp_cast import check_dtype, get_bounds, sat_ftz_cast
from ..scalify.array import ScaledArray
from ..training.casts import Cast, CastLike, as_cast, as_floats
from .host import host_cast, seed_for
from .primitives import data_of, on_gradient


def _prepare(x: Any, fmt: CastLike, key: Any, mode: dict[str, Any]) -> tuple[Cast, Any, Any]:
    if mode.keys() & {"rng", "random"}:
        raise TypeError("under JAX, random bits come from key=, not from rng= or random=")
    x, cast = jnp.asarray(x), as_cast(fmt, **mode)
    as_floats(np.empty(0, x.dtype))  # a wrong type is refused here, not inside a callback
    return cast, x, seed_for(cast, key)


def quantize_forward(x: Any, fmt: CastLike, *, key: Any = None, **mode: Any) -> Any:
    """Quantises x to a format or a scheme, in its own type. The gradient passes unchanged.

    The keywords are `Cast`'s. Stochastic rounding needs `key`, a JAX PRNG key.

    >>> [float(y) for y in jax.value_and_grad(quantize_forward)(1.1, "e4m3")]
    [1.125, 1.0]
    """
    if isinstance(x, ScaledArray):
        return ScaledArray(quantize_forward(x.data, fmt, key=key, **mode), x.scale)
    return host_cast(*_prepare(x, fmt, key, mode))


def quantize_backward(x: Any, fmt: CastLike, *, key: Any = None, **mode: Any) -> Any:
    """Returns x, and quantises its gradient as `quantize_forward` would.

    >>> float(jax.grad(lambda x: 1.1 * quantize_backward(x, "e4m3"))(2.0))
    1.125
    """
    if isinstance(x, ScaledArray):
        return ScaledArray(quantize_backward(x.data, fmt, key=key, **mode), x.scale)
    cast, x, seed = _prepare(x, fmt, key, mode)
    return on_gradient(partial(host_cast, cast), x, seed)


def downcast_sat_ftz(x: Any, exp_min: int, exp_max: int, sig_bits: int) -> Any:
    """AQT's cast. Its gradient is 1 below the largest magnitude, 0.5 at it and 0 beyond.

    >>> jax.vmap(jax.grad(lambda x: downcast_sat_ftz(x, -11, 4, 3)))(jnp.array([1.1, 30, 31]))
    Array([1. , 0.5, 0. ], dtype=float32)
    """
    if isinstance(x, ScaledArray):
        return ScaledArray(downcast_sat_ftz(x.data, exp_min, exp_max, sig_bits), x.scale)
    x = jnp.asarray(x)
    if x.dtype != jnp.float16:
        check_dtype(x.dtype)
    cast = sat_ftz_cast(exp_min, exp_max, sig_bits)
    # AQT compares in x's type, to which the bound may round up.
    largest = float(round(get_bounds(0, min(exp_max, 127), sig_bits).saturation_bound, x.dtype))

    def tangent(dx: Any, _: Any, x: Any) -> Any:
        magnitude = abs(data_of(x).astype(jnp.float32))
        at_bound = jnp.isfinite(magnitude) & (magnitude == largest)
        return jnp.where(magnitude < largest, dx, jnp.where(at_bound, dx / 2, 0))

    downcast = jax.custom_jvp(lambda x: host_cast(cast, x))
    downcast.defjvps(tangent)
    return downcast(x)
