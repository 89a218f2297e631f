"""NumPy's functions, each sent to its rule."""

from collections.abc import Callable
from functools import cache, partial
from inspect import signature
from math import prod
from typing import Any

import numpy as np

from . import rules, tree
from .array import ScaledArray
from .operands import Filled, Operand, namespace_of, promote, values
from .plain import Array, as_plain, as_type, is_jax, wide_dtype, widen

Function = Callable[..., Any]

UFUNCS: dict[Function, str] = {
    rules.add: "add subtract",
    rules.multiply: "multiply",
    rules.divide: "divide",
    rules.extremum: "maximum minimum fmax fmin",
    rules.merge: "hypot",
    rules.keep: "negative positive absolute fabs signbit",
    rules.on_both: "sqrt cbrt square reciprocal",
    rules.exp: "exp exp2",
    rules.log: "log log2 log10",
    rules.sign: "sign",
    rules.is_finite: "isfinite",
    rules.compare: "equal not_equal less less_equal greater greater_equal isnan isinf",
}
REARRANGEMENTS = """reshape ravel transpose matrix_transpose swapaxes moveaxis squeeze expand_dims
    broadcast_to flip roll tile repeat take_along_axis diagonal diag tril triu split
    array_split copy sort argsort argmax argmin shape ndim size"""
JOINS = "concatenate stack hstack vstack"
_ARITHMETIC = (np.add, np.subtract, np.multiply, np.divide)
# Their results depend on the type of their arguments, and not only on the values.
_TYPE_BOUND = (np.nextafter, np.spacing, np.nan_to_num, np.result_type, np.can_cast, np.astype)
_WIDENING = (np.sum, np.mean, np.prod, np.cumsum, np.var, np.std)  # to their `dtype`
_signature = cache(signature)


def call(function: Function, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """Applies the function's rule if that covers these arguments, and otherwise uses values."""
    if function in _WIDENING and keywords.get("dtype") is not None:
        return function(args[0].astype(keywords.pop("dtype")), *args[1:], **keywords)
    if function in _HANDLERS and "out" not in keywords:
        handler = _HANDLERS[function]
        try:
            _signature(handler).bind(function, *args, **keywords)
        except TypeError:
            pass
        else:
            return handler(function, *args, **keywords)
    return _on_values(function, *args, **keywords)


def _on_values(function: Function, *args: Any, **keywords: Any) -> Any:
    leaves, structure = tree.flatten((args, keywords))
    places = [i for i, leaf in enumerate(leaves) if isinstance(leaf, ScaledArray)]
    if not places:
        raise TypeError(f"{function.__name__} needs its scaled arrays in a list or a tuple")

    def op(*arrays: Array) -> Any:
        for place, array in zip(places, arrays, strict=True):
            # Read-only, since a write to these temporaries would be lost.
            leaves[place] = np.broadcast_to(array, array.shape)
        args, keywords = tree.unflatten(structure, leaves)
        return function(*args, **keywords)

    scaled = [leaves[place] for place in places]
    if keywords.get("out") is not None:
        return op(*map(values, scaled))
    typed = function in _TYPE_BOUND or keywords.get("dtype") is not None
    return (rules.on_values if typed else rules.on_wide_values)(op, *scaled)


def _operands(*args: Any) -> list[Any]:
    """Brings the arguments to one type. A Python number is split before it takes that type."""
    numbers = (bool, int, float)
    arrays = [x if type(x) in (*numbers, ScaledArray) else as_plain(x) for x in args]
    dtypes = [x.dtype for x in arrays if type(x) not in numbers]
    dtype = namespace_of(*arrays).result_type(*dtypes)

    def operand(x: Any) -> Operand:
        if type(x) in numbers:
            return Filled(np.float64(x), (), dtype)
        if isinstance(x, ScaledArray):
            return promote(x)[0].astype(dtype)
        x = x.astype(dtype)
        if x.size == 1 or (x.size and not is_jax(x) and (x == x.flat[0]).all()):
            return Filled(x.ravel()[0], x.shape, dtype)
        return x

    return [operand(x) for x in arrays]


def _op(function: Function, *args: Any, **keywords: Any) -> Function:
    """The function, or JAX's of that name for JAX's arrays, with its options bound."""

    def op(*arrays: Array) -> Any:
        return getattr(namespace_of(*arrays), function.__name__)(*arrays, *args, **keywords)

    return op


def _widened(op: Function) -> Function:
    """Accumulates in float32 at least, which NumPy does not promise."""
    return lambda *arrays: as_type(op(*map(widen, arrays)), arrays[0].dtype)


def _elementwise(rule: Function, function: Function, *args: Any) -> Any:
    # Rounding a float32 result again is what NumPy itself does for narrow floats, but slowly.
    op = _op(function)
    return rule(_widened(op) if function in _ARITHMETIC else op, *_operands(*args))


def _rearrange(function: Function, x: Any, /, *args: Any, **keywords: Any) -> Any:
    return rules.keep(_op(function, *args, **keywords), *_operands(x))


def _take(function: Function, x: Any, /, indices: Any, axis: Any = None) -> Any:
    return _rearrange(function, x, indices, axis)


def _join(function: Function, arrays: Any, /, axis: Any = 0) -> Any:
    options = {} if axis == 0 else {"axis": axis}  # hstack and vstack take none

    def op(*parts: Array) -> Array:
        return getattr(namespace_of(*parts), function.__name__)(parts, **options)

    return rules.merge(op, *_operands(*arrays))


def _where(function: Function, condition: Any, x: Any, y: Any, /) -> Any:
    if isinstance(condition, ScaledArray):
        return function(condition != 0, x, y)
    return rules.merge(partial(_op(function), condition), *_operands(x, y))


def _clip(function: Function, x: Any, /, min: Any = None, max: Any = None) -> Any:
    x = x if min is None else np.maximum(x, min)
    return x if max is None else np.minimum(x, max)


def _pad(function: Function, x: Any, /, pad_width: Any) -> Any:
    return _rearrange(function, x, pad_width)


def _power(function: Function, x: Any, exponent: Any, /) -> Any:
    if not isinstance(exponent, int | float | np.number):
        return _on_values(function, x, exponent)
    return rules.power(_op(function), _operands(x)[0], Filled(np.float64(exponent), (), x.dtype))


def _zeros_like(function: Function, x: Any, /) -> Any:
    return ScaledArray(_op(function)(x.data), np.zeros_like(x.scale))


def _reduce(
    rule: Function, function: Function, x: Any, /, axis: Any = None, *, keepdims: bool = False
) -> Any:
    wide = x.astype(wide_dtype(x.dtype))
    return rule(_op(function, axis=axis, keepdims=keepdims), *_operands(wide)).astype(x.dtype)


def _cumsum(function: Function, x: Any, /, axis: Any = None) -> Any:
    return rules.keep(_widened(_op(function, axis)), *_operands(x))


def _mean(function: Function, x: Any, /, axis: Any = None, *, keepdims: bool = False) -> Any:
    total = x.astype(wide_dtype(x.dtype)).sum(axis, keepdims=keepdims)
    return (total / (x.size // max(total.size, 1))).astype(x.dtype)


def _variance(
    function: Function, x: Any, /, axis: Any = None, *, ddof: float = 0, keepdims: bool = False
) -> Any:
    deviation = rules.keep(_widened(_op(np.std, axis=axis, ddof=ddof, keepdims=keepdims)), x)
    return deviation if function is np.std else np.square(deviation)


def _dot(function: Function, x: Any, y: Any, /) -> Any:
    x, y = _operands(x, y)
    length = prod(x.shape[-1:]) if y.shape else 1
    return rules.dot(_widened(_op(function)), x, y, length=length)


def _tensordot(function: Function, x: Any, y: Any, /, axes: Any = 2) -> Any:
    x, y = _operands(x, y)
    summed = range(-axes, 0) if isinstance(axes, int) else np.atleast_1d(axes[0])
    length = prod(x.shape[axis] for axis in summed)
    return rules.dot(_widened(_op(function, axes)), x, y, length=length)


def _bilinear(function: Function, x: Any, y: Any, /, **keywords: Any) -> Any:
    return rules.multiply(_widened(_op(function, **keywords)), *_operands(x, y))


def _named(names: str, handler: Function) -> dict[Function, Function]:
    return {getattr(np, name): handler for name in names.split()}


_HANDLERS: dict[Function, Function] = {
    **{
        getattr(np, name): partial(_elementwise, rule)
        for rule, names in UFUNCS.items()
        for name in names.split()
    },
    **_named(REARRANGEMENTS, _rearrange),
    **_named(JOINS, _join),
    **_named("max min amax amin", partial(_reduce, rules.keep)),
    **_named("matmul dot inner", _dot),
    **_named("outer convolve correlate", _bilinear),
    **_named("var std", _variance),
    np.sum: partial(_reduce, rules.total),
    np.prod: partial(_reduce, rules.product),
    np.mean: _mean,
    np.cumsum: _cumsum,
    np.take: _take,
    np.tensordot: _tensordot,
    np.where: _where,
    np.clip: _clip,
    np.pad: _pad,
    np.power: _power,
    np.zeros_like: _zeros_like,
}
