"""JAX's primitives, each sent to its rule."""

from collections.abc import Callable
from functools import partial
from math import prod
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import JaxprEqn

from ..scalify import rules
from ..scalify.array import ScaledArray
from ..scalify.operands import Filled, Operand, promote, values
from ..scalify.plain import is_float
from .primitives import data_p, scale_p, when_scaled_p

REARRANGEMENTS = "broadcast_in_dim reshape transpose squeeze slice rev tile copy"
FOLDED = "convert_element_type stop_gradient neg abs add add_any sub mul div integer_pow"
MARKS = (when_scaled_p, data_p, scale_p)


def _routed(op: rules.Op, x: Operand, guide: Operand) -> ScaledArray:
    """Pooling's derivatives move the elements of x to where the guide has its extremes."""
    x, guide = promote(x, guide)
    return ScaledArray(op(x.data, guide.data), x.scale)


_NAMES: dict[Callable[..., Any], str] = {
    rules.add: "add add_any sub",
    rules.multiply: "mul conv_general_dilated",
    rules.divide: "div",
    rules.dot: "dot_general",
    rules.total: "reduce_sum",
    rules.product: "reduce_prod",
    rules.extremum: "max min",
    rules.merge: """select_n concatenate stack pad clamp dynamic_update_slice
        scatter scatter-add scatter-sub scatter-max scatter-min""",
    rules.keep: f"""{REARRANGEMENTS} neg abs split unstack dynamic_slice gather sort top_k
        convert_element_type reduce_precision fp8ref_cast device_put sharding_constraint name
        reduce_max reduce_min argmax argmin cumsum cummax cummin optimization_barrier
        reduce_window_sum reduce_window_max reduce_window_min""",
    rules.on_both: "integer_pow square sqrt rsqrt cbrt stop_gradient",
    rules.power: "pow",
    rules.on_wide_values: """log1p expm1 tanh logistic erf erfc erf_inv sin cos tan asin acos atan
        atan2 sinh cosh asinh acosh atanh lgamma digamma floor ceil round rem cumlogsumexp""",
    rules.exp: "exp exp2",
    rules.log: "log",
    rules.sign: "sign",
    rules.is_finite: "is_finite",
    rules.compare: "eq ne lt le gt ge",
    _routed: "select_and_scatter_add select_and_gather_add",
}
_RULES = {name: rule for rule, names in _NAMES.items() for name in names.split()}


def plain(x: Operand) -> Any:
    return jnp.asarray(values(x, xp=jnp))


def as_operand(x: Any) -> Operand:
    """A lone float is a repeated scalar too."""
    if isinstance(x, jax.Array) and is_float(x) and x.size == 1:
        return Filled(x.reshape(()), x.shape, x.dtype)
    return x


def bind(equation: JaxprEqn, *arrays: Any) -> Any:
    with equation.ctx.manager:
        return equation.primitive.bind(
            *arrays, **equation.primitive.get_bind_params(equation.params)
        )


def apply(equation: JaxprEqn, operands: list[Operand]) -> list[Operand]:
    if equation.primitive in (data_p, scale_p) and not isinstance(operands[0], ScaledArray):
        results = bind(equation, plain(operands[0]))
    elif equation.primitive in MARKS:
        results = _act_on_mark(equation, promote(operands[0])[0], *operands[1:])
    elif any(isinstance(x, ScaledArray) for x in operands):
        results = _propagate(equation, operands)
    else:
        results = _apply_unscaled(equation, operands)
    return list(results) if equation.primitive.multiple_results else [results]


def _act_on_mark(equation: JaxprEqn, x: ScaledArray, *args: Operand) -> Any:
    if equation.primitive is data_p:
        return x.data
    if equation.primitive is scale_p:
        return jnp.asarray(x.scale, equation.params["dtype"])
    return equation.params["change"](x, *map(plain, args))


def _apply_unscaled(equation: JaxprEqn, operands: list[Any]) -> Any:
    """Keeps track of repeated scalars, since only they can be given a fitting scale."""
    name = equation.primitive.name
    if name in (*REARRANGEMENTS.split(), *FOLDED.split()):
        result: Any = equation.outvars[0].aval
        if all(isinstance(x, Filled) for x in operands):
            value = _fold(equation, operands) if name in FOLDED.split() else operands[0].value
            return Filled(value, result.shape, result.dtype)
    return bind(equation, *map(plain, operands))


def _fold(equation: JaxprEqn, operands: list[Filled]) -> Any:
    scalars = [x.value for x in operands]
    if not all(x.is_constant for x in operands):
        return bind(equation, *scalars)
    with jax.ensure_compile_time_eval():
        return np.asarray(bind(equation, *scalars))


def _propagate(equation: JaxprEqn, operands: list[Operand]) -> Any:
    floats = [x for x in operands if is_float(x)]

    def op(*arrays: Any) -> Any:
        given = iter(arrays)
        return bind(equation, *(next(given) if is_float(x) else plain(x) for x in operands))

    return _rule_for(equation, floats)(op, *floats)


def _rule_for(equation: JaxprEqn, floats: list[Operand]) -> Callable[..., Any]:
    rule, params = _RULES.get(equation.primitive.name, rules.on_values), equation.params
    if rule is rules.keep:
        leaves_floats = not is_float(np.empty(0, params.get("new_dtype")))
        fills = 0 < abs(params.get("fill_value") or 0) < np.inf
        if leaves_floats or fills or len(floats) > 1:
            return rules.on_values
    if rule is rules.power and len(floats) == 1:
        return rules.on_wide_values
    if rule in (rules.dot, rules.multiply) and len(floats) == 1:  # the other holds integers
        return rules.keep
    if rule is rules.dot:
        (summed, _), _ = params["dimension_numbers"]
        return partial(rule, length=prod(floats[0].shape[axis] for axis in summed))
    return rule
