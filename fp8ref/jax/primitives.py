"""What `fp8ref.scalify` does with a JAX array: it leaves a mark for the transform to act on."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from ..scalify.array import ScaledArray
from ..scalify.plain import wide_dtype
from .host import host_cast, pass_derivatives

__all__ = ["data_of", "host_cast", "on_gradient", "scale_of", "when_scaled"]


def _unflatten(_: None, parts: Any) -> ScaledArray:
    # JAX puts any object in a leaf's place, so the constructor's checks cannot apply.
    x = object.__new__(ScaledArray)
    vars(x).update(zip(("data", "scale"), parts, strict=True))
    return x


jax.tree_util.register_pytree_node(ScaledArray, lambda x: ((x.data, x.scale), None), _unflatten)


def _mark(name: str, unscaled: Callable[..., Any]) -> Primitive:
    """A primitive that means `unscaled` outside the transform."""
    primitive = Primitive(name)
    primitive.def_impl(unscaled)
    mlir.register_lowering(primitive, mlir.lower_fun(unscaled, multiple_results=False))
    return primitive


def _identity_mark(name: str) -> Primitive:
    primitive = _mark(name, lambda x, *_, **params: x)
    primitive.def_abstract_eval(lambda x, *_, **params: x)
    batching.primitive_batchers[primitive] = lambda operands, axes, **params: (
        primitive.bind(*operands, **params),
        axes[0],
    )
    return primitive


def when_scaled(change: Callable[..., Any], x: Any, *args: Any) -> Any:
    """x, which the transform replaces by `change(x, *args)`."""
    return when_scaled_p.bind(x, *args, change=change)


def data_of(x: Any) -> Any:
    return data_p.bind(x)


def scale_of(x: Any, dtype: Any) -> Any:
    return scale_p.bind(jax.lax.stop_gradient(x), dtype=jax.dtypes.canonicalize_dtype(dtype))


def on_gradient(function: Callable[..., Any], x: Any, *args: Any) -> Any:
    """x, whose gradient g becomes `function(g, *args)`."""
    identity = jax.custom_vjp(lambda x, args: x)
    identity.defvjp(lambda x, args: (x, args), lambda args, g: (function(g, *args), None))
    return identity(x, args)


def _data_tangent(tangent: Any, x: Any) -> Any:
    wide = wide_dtype(x.dtype)
    return (tangent.astype(wide) / scale_of(x, wide)).astype(x.dtype)


when_scaled_p = _identity_mark("fp8ref_when_scaled")
pass_derivatives(when_scaled_p)

data_p = _identity_mark("fp8ref_data")
ad.defjvp(data_p, _data_tangent)

scale_p = _mark("fp8ref_scale", lambda x, *, dtype: jnp.ones((), dtype))
scale_p.def_abstract_eval(lambda x, *, dtype: jax.core.ShapedArray((), dtype))
batching.primitive_batchers[scale_p] = lambda xs, _, *, dtype: (scale_of(xs[0], dtype), None)
