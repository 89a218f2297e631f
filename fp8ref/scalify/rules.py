"""How scales propagate, for NumPy and JAX alike.

A rule takes `op`, which performs the operation on plain arrays, and the float operands.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

from . import tree
from .array import ScaledArray
from .config import get_scalify_config
from .operands import Filled, Operand, claim, namespace_of, promote, values
from .plain import (
    Array,
    DType,
    as_type,
    finfo,
    is_float,
    namespace,
    over,
    ratio,
    times,
    wide_dtype,
    widen,
)
from .pow2 import pow2_round

Op: TypeAlias = Callable[..., Any]


def data_at(x: ScaledArray, scale: Array) -> Array:
    """The data that gives x's values under another scale."""
    return times(x.data, ratio(x.scale, scale))


def largest(scales: list[Array]) -> Array:
    return reduce(namespace(*scales).maximum, scales)


def _under(scale: Array, results: Any) -> Any:
    """Gives the scale to each float among the results."""
    return tree.map(lambda data: ScaledArray(data, scale) if is_float(data) else data, results)


def _unit_scale(*operands: Operand) -> Array:
    scales = [x.scale for x in operands if isinstance(x, ScaledArray)]
    return np.ones((), namespace(*scales).result_type(*scales))


def _claims(operands: tuple[Operand, ...]) -> tuple[list[ScaledArray], list[Array]]:
    scaled = promote(*operands)
    return scaled, [claim(x, promoted.scale) for x, promoted in zip(operands, scaled, strict=True)]


def _grown(data: Array, scale: Array, terms: int) -> ScaledArray:
    """A sum of independent terms grows as the root of their number, which moves to the scale."""
    root = np.sqrt(max(terms, 1)).astype(scale.dtype)
    growth = pow2_round(root, get_scalify_config().rounding_mode)
    return ScaledArray(over(data, growth), scale * growth)


def keep(op: Op, x: ScaledArray) -> Any:
    """For an op that commutes with scaling, or gives indices."""
    return _under(x.scale, op(x.data))


def merge(op: Op, *operands: Operand) -> Any:
    """For an op that picks among the elements of several arrays."""
    scaled, claims = _claims(operands)
    scale = largest(claims)
    return _under(scale, op(*(data_at(x, scale) for x in scaled)))


def extremum(op: Op, x: Operand, y: Operand) -> Any:
    scaled = promote(x, y)
    for bound, other in zip((x, y), reversed(scaled), strict=True):
        if isinstance(bound, Filled) and bound.is_constant and abs(bound.value) in (0, np.inf):
            # Widened, since the data's type may have no Inf.
            sides = (
                values(z, wide_dtype(z.dtype), namespace(other.data))
                if z is bound
                else widen(other.data)
                for z in (x, y)
            )
            return ScaledArray(as_type(op(*sides), other.dtype), other.scale)
    return merge(op, x, y)


def add(op: Op, x: Operand, y: Operand) -> ScaledArray:
    scaled, (a, b) = _claims((x, y))
    xp = namespace(a, b)
    high = xp.maximum(a, b)
    t = ratio(xp.minimum(a, b), high)
    # The hypotenuse, without squaring a scale.
    scale = pow2_round(high * xp.sqrt(xp.ones_like(t) + t * t), get_scalify_config().rounding_mode)
    return ScaledArray(op(*(data_at(each, scale) for each in scaled)), scale)


def multiply(op: Op, x: Operand, y: Operand) -> ScaledArray:
    x, y = promote(x, y)
    return ScaledArray(op(x.data, y.data), x.scale * y.scale)


def divide(op: Op, x: Operand, y: Operand) -> ScaledArray:
    x, y = promote(x, y)
    return ScaledArray(op(x.data, y.data), x.scale / y.scale)


def dot(op: Op, x: Operand, y: Operand, *, length: int) -> ScaledArray:
    products = multiply(op, x, y)
    return _grown(products.data, products.scale, length)


def total(op: Op, x: ScaledArray) -> ScaledArray:
    data = op(x.data)
    return _grown(data, x.scale, x.size // max(data.size, 1))


def product(op: Op, x: ScaledArray) -> ScaledArray:
    data = op(x.data)
    return ScaledArray(data, x.scale ** (x.size // max(data.size, 1)))


def on_both(op: Op, x: ScaledArray) -> ScaledArray:
    """For an op that distributes over a product, as a power does."""
    return ScaledArray(op(x.data), op(x.scale))


def exp(op: Op, x: ScaledArray) -> ScaledArray:
    return ScaledArray(op(x.to_array(wide_dtype(x.dtype)).astype(x.dtype)), _unit_scale(x))


def log(op: Op, x: ScaledArray) -> ScaledArray:
    return ScaledArray(op(x.data) + op(x.scale).astype(x.dtype), _unit_scale(x))


def sign(op: Op, x: ScaledArray) -> ScaledArray:
    return ScaledArray(op(x.data), _unit_scale(x))


def is_finite(op: Op, x: ScaledArray) -> Array:
    return op(x.data) & op(x.scale)


def power(op: Op, x: Operand, exponent: Operand) -> Any:
    if not (isinstance(exponent, Filled) and exponent.is_constant and isinstance(x, ScaledArray)):
        return on_wide_values(op, x, exponent)
    constant = float(exponent.value)
    return on_both(lambda part: as_type(widen(part) ** constant, part.dtype), x)


def compare(op: Op, *operands: Operand) -> Array:
    dtype, xp = wide_dtype(*(x.dtype for x in operands)), namespace_of(*operands)
    return op(*(values(x, dtype, xp) for x in operands))


def on_values(op: Op, *operands: Operand) -> Any:
    """For every op that has no better rule."""
    xp = namespace_of(*operands)
    return _under(_unit_scale(*operands), op(*(values(x, xp=xp) for x in operands)))


def on_wide_values(op: Op, *operands: Operand) -> Any:
    """The same for an op that works in any type, so that values beyond the data's are not lost."""
    xp, scale, dtype = namespace_of(*operands), _unit_scale(*operands), operands[0].dtype
    if any(x.dtype != dtype for x in operands):
        return on_values(op, *operands)
    wide = wide_dtype(dtype)
    results = op(*(values(x, wide, xp) for x in operands))

    def narrowed(result: Any) -> Any:
        if not is_float(result):
            return result
        own = result.dtype != wide or wide == dtype  # the op chose its type
        return ScaledArray(result, scale) if own else _fitted(result, dtype, scale)

    return tree.map(narrowed, results)


def _fitted(wide: Array, dtype: DType, unit: Array) -> ScaledArray:
    """With scale 1 if the largest finite value is normal in the type, and else its power of two."""
    xp, info = namespace(wide), finfo(dtype)
    top = xp.max(xp.where(xp.isfinite(wide), abs(wide), 0), initial=0)
    fits = (top >= widen(info.smallest_normal)) & (top <= widen(info.max))
    power = pow2_round(top).astype(unit.dtype)
    scale = xp.where(fits | (power == 0) | ~xp.isfinite(power), unit, power)
    return ScaledArray(as_type(wide / scale.astype(wide.dtype), dtype), scale)
