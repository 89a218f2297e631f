"""The arrays that results go into: the caller's `out`, checked, or new ones."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from ..formats import Format
from .dtypes import FORMAT_OF, UINT64, DType, native
from .operands import Array, is_masked, view_codes
from .planners import Planner

Out: TypeAlias = Array | tuple[Array | None, ...] | None


def given_result(out: Out) -> Any:
    """The caller's array for the result, as opposed to the flags."""
    return out[0] if isinstance(out, tuple) and out else out


def given_outputs(planner: Planner, out: Out) -> tuple[Array | None, ...]:
    given = out if isinstance(out, tuple) else (out,)
    if len(given) > 1 + planner.flags or not all(
        array is None or isinstance(array, np.ndarray) for array in given
    ):
        raise TypeError("out must be an array or, with flags=True, a (result, flags) pair")
    if len(given) == 2 and all(array is not None for array in given) and np.shares_memory(*given):
        raise ValueError("the result and the flags need separate arrays")
    return given + (None,) * (1 + planner.flags - len(given))


def plain_outputs(
    planner: Planner, inputs: Sequence[Array], given: Sequence[Array | None], seeded: bool
) -> list[Array]:
    """Plain arrays to write to: views of those given, and new ones laid out like the input."""
    types = (*(native(array.dtype) for array in inputs), *([UINT64] if seeded else []))
    dtypes = planner.signatures[planner.promote(types)]
    shape = np.broadcast(*inputs).shape
    for array in given:  # the inputs may broadcast up to it
        with suppress(ValueError):
            shape = shape if array is None else np.broadcast_shapes(shape, array.shape)
    largest = max(inputs, key=np.size)
    outputs = []
    for position, (array, dtype) in enumerate(zip(given, dtypes, strict=True)):
        if array is None:
            outputs.append(np.empty_like(largest, dtype, shape=shape))
        elif array.shape != shape:
            raise ValueError(f"out has shape {array.shape}, but the result has shape {shape}")
        else:
            outputs.append(_writable(planner, np.asarray(array), dtype, is_flags=position > 0))
    return outputs


def _writable(planner: Planner, out: Array, dtype: DType, is_flags: bool) -> Array:
    to, own = planner.to, native(out.dtype)
    if dtype.kind == "u":
        largest = 31 if is_flags else 2**to.bits - 1
        if own.kind in "iu" and np.iinfo(own).max >= largest:
            return out
        if not is_flags and FORMAT_OF.get(own) == to:
            return view_codes(out, to)
    elif own == dtype:
        return out
    elif planner.operation == "decode":
        raise TypeError(f"out has dtype {out.dtype}, but dtype= asks for {dtype}")
    needed = "flags" if is_flags else f"{'codes' if dtype.kind == 'u' else 'values'} of {to}"
    needed = "orderings" if planner.operation == "compare" and not is_flags else needed
    raise TypeError(f"out has dtype {out.dtype}, which cannot hold {needed}: use {dtype}")


def same_elements(a: Array, b: Array) -> bool:
    def placement(x: Array) -> tuple[object, ...]:
        return x.ctypes.data, x.shape, x.strides, x.itemsize

    return placement(a) == placement(b)


def masked(data: Array, mask: Array, fill_value: Any = None) -> Array:
    """NumPy has no sensible fill value of its own for ml_dtypes' types."""
    if fill_value is None and data.dtype.type.__module__ != "numpy":
        fill_value = np.zeros((), data.dtype)
    return np.ma.masked_array(data, mask, fill_value=fill_value)


def typed_results(results: Any, fmt: Format, out: Out) -> Any:
    """A call's codes, viewed as their format's own dtype unless the caller supplied the array."""
    if out is not None and given_result(out) is not None:
        return results
    if fmt.dtype is None:
        raise ValueError(
            f"{fmt} has no dtype, so pass codes and get codes, or use round for values"
        )
    if type(results) is np.ndarray:
        return results.view(fmt.dtype)
    codes, *flags = results if isinstance(results, tuple) else (results,)
    typed = (
        masked(codes.data.view(fmt.dtype), codes.mask)
        if is_masked(codes)
        else codes.view(fmt.dtype)
    )
    return (typed, *flags) if flags else typed
