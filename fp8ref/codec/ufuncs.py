"""One numpy.ufunc for each operation, format and mode.

NumPy pickles a ufunc by name, so a name spells out all that defines its ufunc, and this module
rebuilds any such name on demand.
"""

import re
from contextlib import suppress
from dataclasses import fields, replace
from functools import lru_cache
from typing import Any

import numpy as np

from .._core import make_ufunc
from ..formats import OPERANDS, Mode, ModeKeywords
from .dtypes import FORMAT_OF, LONGDOUBLE
from .planners import Planner

OPERATIONS = ("encode", "decode", "round", "convert", *OPERANDS)

# Those that callers may hold. Never evicted: pickle checks that a name gives back the very same
# object, and a ufunc takes no weak reference.
_LASTING: dict[Planner, np.ufunc] = {}

_DOT = "%2E"  # pickle would split a name at a dot
_LONGEST_NAME = 1000  # fma with four custom formats and every keyword takes under 700
_PROFILE_ONLY = {field.name for field in fields(Mode)} - ModeKeywords.__annotations__.keys()


def _name_of(planner: Planner) -> str:
    options = planner.mode.changes()
    if planner.flags:
        options["flags"] = True
    if planner.dtype is not None:
        options["dtype"] = planner.dtype.name
    arguments = [repr(fmt.name) for fmt in (*planner.sources, planner.to)]
    arguments += [f"{key}={value!r}" for key, value in options.items()]
    return f"{planner.operation}({', '.join(arguments)})".replace(".", _DOT)


def _arguments(name: str) -> tuple[list[str], dict[str, Any]]:
    """A name's formats and options. Whatever else it holds is passed over."""
    formats = re.findall(r"[( ]'([^']*)'", name.replace(_DOT, "."))
    options = re.findall(r" (\w+)=(?:'(\w+)'|([0-9]+)|True)", name)
    return formats, {key: int(digits) if digits else word or True for key, word, digits in options}


def _planner_named(name: str) -> Planner:
    """A name comes from a file, so it gets all the checks that a caller's arguments do."""
    from .resolve import planner_for  # which imports this module

    if len(name) > _LONGEST_NAME:
        raise ValueError(f"it has over {_LONGEST_NAME} characters")
    operation, (formats, options) = name.partition("(")[0], _arguments(name)
    if not formats:
        raise ValueError("it has no format")
    flags = options.pop("flags", False)
    dtype = {own.name: own for own in (*FORMAT_OF, LONGDOUBLE)}.get(options.pop("dtype", None))
    from_profile: dict[str, Any] = {key: True for key in _PROFILE_ONLY if options.pop(key, False)}
    fmt, to = formats[:-1] if operation in OPERANDS else formats[0], formats[-1]
    rounds = operation not in ("decode", "compare")
    if not rounds:  # their names still show a rounding and a result format
        options.pop("rounding", None)
    planner = planner_for(operation, fmt, to if rounds else None, dtype, flags, options)
    planner = replace(planner, mode=replace(planner.mode, **from_profile))
    if _name_of(planner) != name:
        raise ValueError(f"the nearest is {_name_of(planner)}")
    return planner


@lru_cache(maxsize=4096)
def ufunc_for(planner: Planner) -> np.ufunc:
    """For use within the package: it may not pickle, and is freed once it falls out of use."""
    doc = f"The ufunc behind fp8ref.{planner.operation}."
    ufunc = make_ufunc(_name_of(planner), doc, planner)
    with suppress(AttributeError):  # before NumPy 2.2, pickle searches every module instead
        ufunc.__module__ = __name__
    return ufunc


def lasting_ufunc(planner: Planner) -> np.ufunc:
    """For a caller: always the same object, so that it pickles."""
    return _LASTING.get(planner) or _LASTING.setdefault(planner, ufunc_for(planner))


def __getattr__(name: str) -> np.ufunc:
    operation, bracket, _ = name.partition("(")
    if not bracket or operation not in OPERATIONS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r:.80}")
    try:
        return lasting_ufunc(_planner_named(name))
    except (TypeError, ValueError) as error:
        raise ValueError(f"no fp8ref ufunc is named {name!r:.200}: {error}") from None
