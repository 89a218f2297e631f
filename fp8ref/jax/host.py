"""A primitive that has the C core round an array, and passes derivatives through.

Its second operand is a seed of four words. Each `vmap` adds a leading axis to both operands.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from ..training.casts import Cast

NO_SEED = np.zeros(4, np.uint32)
cast_p = Primitive("fp8ref_cast")


def seed_for(cast: Cast, key: Any) -> Any:
    if not cast.stochastic:
        return NO_SEED
    if key is None:
        raise ValueError("stochastic rounding needs a JAX PRNG key, as in key=jax.random.key(0)")
    return jax.random.bits(key, NO_SEED.shape, NO_SEED.dtype)


def host_cast(cast: Cast, x: Any, seed: Any = NO_SEED) -> Any:
    return cast_p.bind(x, seed, cast=cast)


def _fill(cast: Cast, out: Any, x: Any, seeds: Any) -> Any:
    out, x, seeds = np.asarray(out), np.asarray(x), np.asarray(seeds)
    for example in np.ndindex(seeds.shape[:-1]):
        seed = int.from_bytes(seeds[example].astype("<u4").tobytes(), "little")
        out[*example, ...] = cast(x[*example, ...], rng=seed if cast.stochastic else None)
    return out


def _compute(cast: Cast, x: Any, seeds: Any) -> Any:
    return _fill(cast, np.empty(x.shape, x.dtype), x, seeds)


def _eager(x: Any, seeds: Any, *, cast: Cast) -> Any:
    x = jnp.asarray(x)
    return jax.device_put(_compute(cast, x, seeds), x.sharding if x.committed else None)


def _in_place(x: Any, seeds: Any, *, cast: Cast) -> Any:
    def callback(context: Any, *buffers: Any) -> None:
        _fill(cast, *buffers)

    return buffer_callback(callback, jax.ShapeDtypeStruct(x.shape, x.dtype))(x, seeds)


def _through_copies(x: Any, seeds: Any, *, cast: Cast) -> Any:
    result = jax.ShapeDtypeStruct(x.shape, x.dtype)
    return jax.pure_callback(partial(_compute, cast), result, x, seeds)


def _batch(operands: Any, axes: Any, *, cast: Cast) -> tuple[Any, int]:
    if not (cast.stochastic or cast.scaled):
        return host_cast(cast, operands[0]), axes[0]
    return host_cast(cast, *_batch_first(operands, axes)), 0


def _batch_first(operands: Any, axes: Any) -> list[Any]:
    pairs = list(zip(operands, axes, strict=True))
    size = next(x.shape[axis] for x, axis in pairs if axis is not None)
    return [
        jnp.broadcast_to(x, (size, *x.shape)) if axis is None else jnp.moveaxis(x, axis, 0)
        for x, axis in pairs
    ]


def pass_derivatives(primitive: Primitive) -> None:
    """Makes a primitive the identity on its first operand, as far as derivatives go."""
    ad.primitive_jvps[primitive] = lambda primals, tangents, **params: (
        primitive.bind(*primals, **params),
        tangents[0],
    )


cast_p.def_impl(_eager)
cast_p.def_abstract_eval(lambda x, seeds, *, cast: x)
pass_derivatives(cast_p)
batching.primitive_batchers[cast_p] = _batch
# Not cacheable, as JAX's own callbacks are not: a TPU needs a channel for each.
mlir.register_lowering(cast_p, mlir.lower_fun(_through_copies, False), cacheable=False)
mlir.register_lowering(cast_p, mlir.lower_fun(_in_place, False), "cpu", cacheable=False)
