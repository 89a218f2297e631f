"""`scalify`: an interpreter that runs a traced function on scaled arrays."""

from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import Any, TypeGuard

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, jaxprs_in_params

from ..scalify.array import ScaledArray
from ..scalify.config import get_scalify_config, scale_dtype_for
from ..scalify.operands import Filled, Operand, promote
from ..scalify.plain import ratio, times
from .equations import MARKS, apply, as_operand, bind, plain

Operands = list[Operand]


def scalify(fun: Callable[..., Any]) -> Callable[..., Any]:
    """Makes a function of JAX arrays accept scaled arrays, and propagate their scales.

    >>> y = scalify(lambda x: jax.nn.relu(x * x))(ScaledArray(jnp.float16([3]), 1024))
    >>> y.data, float(y.scale)
    (Array([9.], dtype=float16), 1048576.0)
    """

    @wraps(fun)
    def scalified(*args: Any, **keywords: Any) -> Any:
        leaves, structure = jax.tree.flatten((args, keywords), is_leaf=_is_scaled)

        def flat(*arrays: Any) -> Any:
            args, keywords = jax.tree.unflatten(structure, arrays)
            return fun(*args, **keywords)

        operands = jax.tree.map(jnp.asarray, leaves)
        arrays = [x.data if _is_scaled(x) else x for x in operands]
        jaxpr, results = jax.make_jaxpr(flat, return_shape=True)(*arrays)
        results = jax.tree.unflatten(jax.tree.structure(results), _evaluate(jaxpr, operands))
        return jax.tree.map(_result, results, is_leaf=_is_scaled)

    return scalified


def _is_scaled(x: object) -> TypeGuard[ScaledArray]:
    return isinstance(x, ScaledArray)


def _result(x: Operand) -> Any:
    """A function that closes over a scaled array returns one, whose parts may have scales too."""
    if not _is_scaled(x):
        return plain(x)
    if _is_scaled(x.data):
        x = ScaledArray(x.data.data, x.data.scale * plain(x.scale))
    return ScaledArray(plain(x.data), plain(x.scale))


def _arrays(operands: Operands) -> list[Any]:
    """Operands as JAX can pass them about."""
    return [jax.tree.map(jnp.asarray, x) if _is_scaled(x) else plain(x) for x in operands]


def _evaluate(program: ClosedJaxpr | Jaxpr, operands: Sequence[Operand]) -> Operands:
    jaxpr, consts = (
        (program.jaxpr, program.consts) if isinstance(program, ClosedJaxpr) else (program, [])
    )
    last_use = {id(atom): equation for equation in jaxpr.eqns for atom in equation.invars}
    for result in jaxpr.outvars:
        last_use.pop(id(result), None)
    variables: dict[int, Operand] = {}

    def write(names: Sequence[Any], results: Sequence[Operand]) -> None:
        variables.update(zip(map(id, names), map(as_operand, results), strict=True))

    def read(atom: Any) -> Operand:
        if not isinstance(atom, Literal):
            return variables[id(atom)]
        value = np.asarray(atom.val, atom.aval.dtype)  # type: ignore[attr-defined]
        return jnp.asarray(value) if value.ndim else Filled(value, (), value.dtype)

    write(jaxpr.constvars, [jnp.asarray(c) if isinstance(c, np.ndarray) else c for c in consts])
    write(jaxpr.invars, operands)
    for equation in jaxpr.eqns:
        write(equation.outvars, _step(equation, [read(atom) for atom in equation.invars]))
        for atom in equation.invars:
            if last_use.get(id(atom)) is equation:
                variables.pop(id(atom), None)
    return [read(atom) for atom in jaxpr.outvars]


def _step(equation: JaxprEqn, operands: Operands) -> Operands:
    name = equation.primitive.name
    if name in ("jit", "closed_call"):  # always entered, to follow constants through
        return _evaluate(_body(equation), operands)
    if name in _NESTED and (any(map(_is_scaled, operands)) or _has_marks(equation)):
        return list(_NESTED[name](equation, operands))
    return apply(equation, operands)


def _body(equation: JaxprEqn) -> Any:
    return equation.params.get("jaxpr") or equation.params["call_jaxpr"]


def _has_marks(equation: JaxprEqn) -> bool:
    inner = (each for jaxpr in jaxprs_in_params(equation.params) for each in jaxpr.eqns)
    return equation.primitive in MARKS or any(map(_has_marks, inner))


def _hide_constants(operands: Operands) -> tuple[list[Any], Callable[[list[Any]], Operands]]:
    """The operands to pass through a transformation, and a way to put the constants back."""
    constant = [isinstance(x, Filled) and x.is_constant for x in operands]

    def restore(passed: list[Any]) -> Operands:
        rest = iter(passed)
        return [x if hidden else next(rest) for x, hidden in zip(operands, constant, strict=True)]

    return _arrays([x for x, hidden in zip(operands, constant, strict=True) if not hidden]), restore


def _remat(equation: JaxprEqn, operands: Operands) -> Any:
    params, (passed, restore) = equation.params, _hide_constants(operands)
    if params["differentiated"] and params["prevent_cse"]:
        passed = jax.lax.optimization_barrier(passed)
    checkpoint = partial(jax.checkpoint, policy=params["policy"])
    return checkpoint(lambda passed: _arrays(_evaluate(_body(equation), restore(passed))))(passed)


def _custom_derivative(equation: JaxprEqn, operands: Operands) -> Any:
    """A `grad` outside the transform gets the function's own derivative, taken at the values."""
    config, (passed, restore) = get_scalify_config(), _hide_constants(operands)

    @jax.custom_jvp
    def call(passed: list[Any]) -> list[Any]:
        with config:  # JAX may trace this again after the caller's context has ended
            return _arrays(_evaluate(_body(equation), restore(passed)))

    def on_values(passed: list[Any]) -> Any:
        return bind(equation, *map(plain, restore(passed)))

    def on_data(y: Any, dy: Any) -> Any:
        if not _is_scaled(y):
            return dy
        per_scale = ratio(jnp.ones_like(y.scale), y.scale)
        data = (dy.astype(per_scale.dtype) * per_scale).astype(y.dtype)
        return ScaledArray(data, jnp.zeros_like(y.scale))

    @call.defjvp
    def derivative(primals: Any, tangents: Any) -> Any:
        results, (_, slopes) = call(*primals), jax.jvp(on_values, primals, tangents)
        return results, list(map(on_data, results, slopes))

    return call(passed)


def _conform(operands: Operands, scaled: list[bool]) -> list[Any]:
    """Gives operands the one form that every branch or iteration must share."""

    def as_scaled(x: Operand) -> ScaledArray:
        (x,) = promote(as_operand(x))
        return ScaledArray(x.data, x.scale.astype(scale_dtype_for(x.dtype)))

    return _arrays([as_scaled(x) if s else x for x, s in zip(operands, scaled, strict=True)])


def _scaled_results(function: Callable[..., Operands], *args: Any) -> list[bool]:
    return [_is_scaled(x) for x in jax.eval_shape(lambda *args: _arrays(function(*args)), *args)]


def _scaled_carry(step: Callable[[Operands], Operands], initial: Operands) -> list[bool]:
    """Which of a loop's variables are scaled in some iteration."""
    scaled = [_is_scaled(x) for x in initial]
    while True:
        after = _scaled_results(step, _conform(initial, scaled))
        either = [a or b for a, b in zip(scaled, after, strict=True)]
        if either == scaled:
            return scaled
        scaled = either


def _cond(equation: JaxprEqn, operands: Operands) -> Any:
    if "branches_platforms" in equation.params:  # chosen in lowering, which a switch would undo
        return apply(equation, operands)
    branches = [partial(_evaluate, branch, operands[1:]) for branch in equation.params["branches"]]
    scaled = [any(column) for column in zip(*map(_scaled_results, branches), strict=True)]
    conforming = [partial(lambda run: _conform(run(), scaled), branch) for branch in branches]
    return jax.lax.switch(plain(operands[0]), conforming)


def _split(operands: Operands, first: int, second: int) -> tuple[Operands, Operands, Operands]:
    return operands[:first], operands[first : first + second], operands[first + second :]


def _while(equation: JaxprEqn, operands: Operands) -> Any:
    params = equation.params
    tested, consts, initial = _split(operands, params["cond_nconsts"], params["body_nconsts"])

    def step(carry: Operands) -> Operands:
        return _evaluate(params["body_jaxpr"], consts + carry)

    scaled = _scaled_carry(step, initial)
    return jax.lax.while_loop(
        lambda carry: plain(*_evaluate(params["cond_jaxpr"], tested + carry)),
        lambda carry: _conform(step(carry), scaled),
        _conform(initial, scaled),
    )


def _scan(equation: JaxprEqn, operands: Operands) -> Any:
    params, carried = equation.params, equation.params["num_carry"]
    consts, initial, sequences = _split(operands, params["num_consts"], carried)
    data = [x.data if _is_scaled(x) else plain(x) for x in sequences]

    def run(carry: Operands, rows: list[Any]) -> Operands:
        pairs = zip(rows, sequences, strict=True)
        rows = [ScaledArray(row, x.scale) if _is_scaled(x) else row for row, x in pairs]
        return _evaluate(params["jaxpr"], consts + carry + rows)

    def step(carry: Operands, rows: list[Any]) -> Any:
        results = run(carry, rows)
        return _conform(results[:carried], scaled), _arrays(results[carried:])

    def blank_rows() -> list[Any]:
        return [jnp.zeros(x.shape[1:], x.dtype) for x in data]

    scaled = _scaled_carry(lambda carry: run(carry, blank_rows())[:carried], initial)
    options = {key: params[key] for key in ("length", "reverse", "unroll")}
    final, stacked = jax.lax.scan(step, _conform(initial, scaled), data, **options)
    return final + [_under_one_scale(y) if _is_scaled(y) else y for y in stacked]


def _under_one_scale(rows: ScaledArray) -> ScaledArray:
    scale = rows.scale.max(initial=0)
    return ScaledArray(jax.vmap(times)(rows.data, ratio(rows.scale, scale)), scale)


_NESTED: dict[str, Callable[[JaxprEqn, Operands], Any]] = {
    "remat2": _remat,
    "custom_jvp_call": _custom_derivative,
    "custom_vjp_call": _custom_derivative,
    "cond": _cond,
    "while": _while,
    "scan": _scan,
}
