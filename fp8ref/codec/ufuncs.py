"""One numpy.ufunc for each operation, format and mode.

NumPy pickles a ufunc by name, so a name spells out all that defines its ufunc, and this module
rebuilds any such name on demand.
"""

import ast
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from .._core import make_ufunc
from ..formats import OPERANDS, Mode, get_format
from .planners import Compute, Convert, Encode, Planner, Round

PLANNERS: dict[str, Callable[..., Planner]] = {
    "encode": Encode,
    "decode": Convert,
    "round": Round,
    "convert": Convert,
    **dict.fromkeys(OPERANDS, Compute),
}

# Never evicted: pickle checks that a name gives back the very same object.
_UFUNCS: dict[Planner, np.ufunc] = {}
_DOT = "%2E"  # pickle would split a name at a dot


def _name(planner: Planner) -> str:
    options = planner.mode.changes()
    if planner.flags:
        options["flags"] = True
    if planner.dtype is not None:
        options["dtype"] = planner.dtype.name
    arguments = [repr(fmt.name) for fmt in (*planner.sources, planner.to)]
    arguments += [f"{key}={value!r}" for key, value in options.items()]
    return f"{planner.operation}({', '.join(arguments)})".replace(".", _DOT)


def _planner(name: str) -> Planner:
    call: Any = ast.parse(name.replace(_DOT, "."), mode="eval").body
    *sources, to = (get_format(ast.literal_eval(argument)) for argument in call.args)
    options = {keyword.arg: ast.literal_eval(keyword.value) for keyword in call.keywords}
    flags, dtype = options.pop("flags", False), options.pop("dtype", None)
    return PLANNERS[call.func.id](
        call.func.id, tuple(sources), to, Mode(**options), flags, dtype and np.dtype(dtype)
    )


def ufunc_for(planner: Planner) -> np.ufunc:
    if planner in _UFUNCS:
        return _UFUNCS[planner]
    name = _name(planner)
    ufunc = make_ufunc(name, f"The ufunc behind fp8ref.{planner.operation}.", planner)
    with suppress(AttributeError):  # before NumPy 2.2, pickle searches every module instead
        ufunc.__module__ = __name__
    return _UFUNCS.setdefault(planner, ufunc)


def __getattr__(name: str) -> np.ufunc:
    operation, bracket, _ = name.partition("(")
    if not bracket or operation not in PLANNERS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return ufunc_for(_planner(name))
