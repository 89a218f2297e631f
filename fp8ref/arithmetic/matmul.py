"""Matrix products of codes, as a chosen accumulator would compute them."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from .. import oracle
from ..codec.dispatch import adapter_for
from ..codec.dtypes import FLOAT32, FLOAT64
from ..codec.functions import astype
from ..codec.operands import Array, as_array, as_codes, refuse_masked
from ..codec.resolve import Formats, operand_formats
from ..codec.threads import using_workers
from ..formats import F64, Flags, Format
from .accumulators import Accumulator, get_accumulator
from .chains import accumulate
from .exact import non_finite_sums, values_of
from .operands import formats_of
from .tiles import product

_CHUNK = 1 << 20  # a stack of small matrices is taken about this many elements at a time


class Scaled(Protocol):
    def exact_values(self) -> Array: ...


Operand: TypeAlias = ArrayLike | Scaled
Shape: TypeAlias = tuple[int, ...]


def _array_in(operand: Any) -> object:
    return getattr(operand, "codes", None) if hasattr(operand, "exact_values") else operand


def _operands(
    given: tuple[Any, Any], fmt: Formats | None
) -> tuple[tuple[Array, Array], tuple[Format, ...]]:
    plain = [operand for operand in given if not hasattr(operand, "exact_values")]
    own = iter(operand_formats(formats_of(plain, fmt), len(plain)))
    formats = tuple(F64 if hasattr(operand, "exact_values") else next(own) for operand in given)
    a, b = (
        np.asarray(x.exact_values()).view(np.uint64) if f == F64 else as_codes(x, f)
        for x, f in zip(given, formats, strict=True)
    )
    return (a, b), formats


def _multiples(codes: Array, fmt: Format, unit: Fraction) -> Array:
    """Each finite value over `unit`, which divides it, as a Python integer."""
    distinct, places = np.unique(codes, return_inverse=True)
    values = (oracle.decode(code, fmt).number for code in distinct.tolist())
    integers = [int(value / unit) if isinstance(value, Fraction) else 0 for value in values]
    return np.array(integers, object)[places.reshape(codes.shape)]


def _unrounded(formats: tuple[Format, ...], a: Array, b: Array, c: Array) -> Array:
    special = non_finite_sums(values_of(a, formats[0]), values_of(b, formats[1]), c)
    units = [Fraction(2) ** (fmt.min_exponent - fmt.mantissa_bits) for fmt in (*formats, F64)]
    x, y, z = map(_multiples, (a, b, c.view(np.uint64)), (*formats, F64), units)
    return np.where(special == 0, product(x, y) * (units[0] * units[1]) + z * units[2], special)


def _addend(c: ArrayLike | None, float32_only: bool) -> Array:
    if c is None:
        return np.zeros((), FLOAT32 if float32_only else FLOAT64)
    refuse_masked("matmul", c)
    exact, flags = astype(as_array(c), FLOAT32 if float32_only else FLOAT64, flags=True)
    if (flags & Flags.INEXACT).any():
        raise ValueError(f"c has values that {exact.dtype} cannot hold exactly: round them first")
    return np.asarray(exact)


def product_shape(a: Shape, b: Shape, c: Shape) -> Shape:
    """By np.matmul's rules. c must broadcast to it."""
    clashes = (x != y and 1 not in (x, y) for x, y in zip(a[-3::-1], b[-3::-1], strict=False))
    if not (a and b) or a[-1] != b[-min(len(b), 2)] or any(clashes):
        raise ValueError(f"matmul needs shapes (..., m, k) and (..., k, n), not {a} and {b}")
    shape = (*np.broadcast_shapes(a[:-2], b[:-2]), *a[-2:-1], *b[1:][-1:])
    if len(c) > len(shape) or any(
        x not in (1, y) for x, y in zip(c[::-1], shape[::-1], strict=False)
    ):
        raise ValueError(f"c has shape {c}, but the product has shape {shape}")
    return shape


def _broadcast_product(
    work: Callable[[Array, Array, Array], Array], a: Array, b: Array, c: Array, dtype: type
) -> Any:
    """`work` takes three stacks of equal height."""
    refuse_masked("matmul", a, b)
    shape = product_shape(a.shape, b.shape, c.shape)
    c = np.broadcast_to(c, shape)
    if b.ndim <= 2:  # one matrix serves every row of a
        a, b = a.reshape(math.prod(a.shape[:-1]), a.shape[-1]), b[:, None] if b.ndim == 1 else b
    a = np.atleast_2d(a)

    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2], (1,))
    a, b = (np.broadcast_to(x, stack + x.shape[-2:]) for x in (a, b))
    (rows, depth), columns, height = a.shape[-2:], b.shape[-1], math.prod(stack)
    c = c.reshape(height, rows, columns)
    if not c.size:
        return np.empty(shape, dtype)
    step = max(1, _CHUNK // (rows * depth + depth * columns + rows * columns))
    parts = []
    for start in range(0, height, step):
        stop = min(start + step, height)
        index = (
            np.unravel_index(np.arange(start, stop), stack) if len(stack) > 1 else np.s_[start:stop]
        )
        parts.append(work(a[index], b[index], c[start:stop]))
    return (np.concatenate(parts) if len(parts) > 1 else parts[0]).reshape(shape)[()]


def matmul(
    a: Operand,
    b: Operand,
    fmt: Formats | None = None,
    c: ArrayLike | None = None,
    accumulator: str | Accumulator = "exact",
    *,
    workers: int | None = None,
) -> Any:
    """a @ b + c as float32 values. `a` and `b` are codes or quantised arrays, shaped as for
    np.matmul; `c` is values.

    `accumulator` is "exact" (one rounding), "fma_f32" or a chain in another format, "h100_wgmma",
    "h100_scaled_mm", "ada_mma", or an `Accumulator`.

    >>> a = [0x78, 0x20]  # 256 and 0.125
    >>> matmul(a, a, "e4m3"), matmul(a, a, "e4m3", accumulator="h100_wgmma")
    (np.float32(65536.016), np.float32(65536.0))
    """
    if adapter := adapter_for(_array_in(a), _array_in(b), c):
        return adapter.matmul(a, b, fmt, c, accumulator, workers)
    if workers is not None:
        with using_workers(workers):
            return matmul(a, b, fmt, c, accumulator)
    codes, formats = _operands((a, b), fmt)
    unit = get_accumulator(accumulator, tuple(own for own in formats if own != F64))
    if F64 in formats and (unit.alignment_bits is not None or unit.group == 1):
        raise ValueError(
            "quantised operands need an exact accumulator; for another, pass their codes"
        )
    in_float32 = unit.alignment_bits is not None or unit.group == 1 or bool(unit.promote_every)
    work = partial(accumulate, formats, unit)
    return _broadcast_product(work, *codes, _addend(c, in_float32), np.float32)


def unrounded_matmul(
    a: Operand, b: Operand, fmt: Formats | None = None, c: ArrayLike | None = None
) -> Any:
    """a @ b + c as `Fraction`s, with a float wherever the sum is Inf or NaN.

    >>> unrounded_matmul([0x7E, 0x01], [0x7E, 0x01], "e4m3")
    Fraction(52613349377, 262144)
    """
    codes, formats = _operands((a, b), fmt)
    return _broadcast_product(partial(_unrounded, formats), *codes, _addend(c, False), object)
