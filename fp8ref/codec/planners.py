"""Each kind of ufunc: the dtypes it takes and gives, and the C loop behind each."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product

import numpy as np

from .. import _core
from ..formats import F64, Format, Mode
from .dtypes import (
    FLOAT32,
    FLOAT64,
    FORMAT_OF,
    INT64,
    LONGDOUBLE,
    OBJECT,
    UINT8,
    UINT64,
    DType,
    DTypes,
    float_format,
    holds,
    rounded_dtype,
)
from .objects import exact_parts
from .operands import code_error
from .seeds import random_dtype, random_error, takes_signed_random

ORDERINGS = Format(1, 1, 0, signed=False, specials="fn")  # codes 0, 1, 2 and NaN, as in evaluate.c
UNSIGNED = tuple(np.dtype(f"u{size}") for size in (1, 2, 4, 8))


def _type_name(dtype: DType) -> str:
    if dtype.type is np.void:  # what np.load makes of a saved ml_dtypes array
        return "records or raw bytes: view them as the type that they hold"
    return "text" if dtype.kind in "SUT" else str(dtype)


@dataclass(frozen=True)
class Planner(ABC):
    """All that defines a ufunc. Stochastic modes add an input, and `flags` an output."""

    operation: str
    sources: tuple[Format, ...]  # of the operands that are codes
    to: Format
    mode: Mode
    flags: bool = False
    dtype: DType | None = None  # of a result that is a value

    @abstractmethod
    def loop(self, inputs: DTypes, outputs: DTypes, mode: Mode) -> _core.Loop: ...

    def operand_dtypes(self) -> list[DTypes]:
        """For each operand, the dtypes that have a loop."""
        return [(fmt.code_dtype, INT64)[: 1 + (fmt.bits < 64)] for fmt in self.sources]

    def promote_operand(self, dtype: DType, position: int) -> DType:
        fmt = self.sources[position]
        if dtype.kind not in "iu":
            raise TypeError(f"codes of {fmt} must be integers, not {_type_name(dtype)}")
        if dtype.kind == "i" and fmt.bits == 64:
            raise TypeError(f"codes of {fmt} must be unsigned integers, not {dtype}")
        return fmt.code_dtype if np.can_cast(dtype, fmt.code_dtype) else INT64

    def result_dtype(self, operand: DType) -> DType:
        return self.to.code_dtype if self.dtype is None else self.dtype

    @cached_property
    def signatures(self) -> dict[DTypes, DTypes]:
        choices = self.operand_dtypes()
        results = {dtype: self.result_dtype(dtype) for dtype in choices[0]}
        if self.mode.stochastic:
            choices.append((*UNSIGNED, INT64) if takes_signed_random(self.mode) else UNSIGNED)
        flags = (UINT8,) if self.flags else ()
        return {inputs: (results[inputs[0]], *flags) for inputs in product(*choices)}

    def promote(self, inputs: DTypes) -> DTypes:
        operands = inputs[: len(inputs) - self.mode.stochastic]
        promoted = [self.promote_operand(dtype, k) for k, dtype in enumerate(operands)]
        return (*promoted, *(random_dtype(dtype, self.mode) for dtype in inputs[len(operands) :]))

    def plan(self, inputs: DTypes) -> _core.Loop:
        mode = self.mode
        if mode.stochastic and not mode.random_bits:
            mode = replace(mode, random_bits=8 * inputs[-1].itemsize)
        return self.loop(inputs, self.signatures[inputs], mode)

    def may_fail(self, operand: DType) -> bool:
        """Whether some input is an error. Codes and random integers can be too wide."""
        lacks_nan = self.to.nan_code is None and self.mode.nan is None
        fills_its_type = operand.kind != "O" and FORMAT_OF.get(operand, F64).bits % 8 == 0
        return lacks_nan or bool(self.sources) or self.mode.stochastic or not fills_its_type

    def errors(self, sources: Iterable[Format]) -> dict[int, str]:
        to = self.to
        causes = "NaN" if to.signed else "NaN or a negative value"
        return {
            _core.ERROR_NO_NAN: f"{to} has no code for {causes}{'' if to.zero else ' or zero'}: "
            "pass nan= to choose one",
            _core.ERROR_CODE: ", or ".join(dict.fromkeys(map(code_error, sources))),
            _core.ERROR_RANDOM: random_error(self.mode),
        }


class Convert(Planner):
    """Codes to codes or, with a float `dtype` whose format is `to`, to values."""

    def loop(self, inputs: DTypes, outputs: DTypes, mode: Mode) -> _core.Loop:
        source, errors = self.sources[0], self.errors(self.sources)
        return _core.Conversion(inputs, outputs, source, self.to, mode, None, errors, exact_parts)


class Compute(Planner):
    """Arithmetic on codes."""

    def loop(self, inputs: DTypes, outputs: DTypes, mode: Mode) -> _core.Loop:
        errors = self.errors(self.sources)
        return _core.Arithmetic(
            inputs, outputs, self.operation, self.sources, self.to, mode, errors
        )


class Encode(Planner):
    """Values to codes."""

    def operand_dtypes(self) -> list[DTypes]:
        return [(*FORMAT_OF, LONGDOUBLE, INT64, UINT64, OBJECT)]

    def promote_operand(self, dtype: DType, position: int) -> DType:
        if dtype in self.operand_dtypes()[0]:
            return next(own for own in self.operand_dtypes()[0] if own == dtype)
        # NumPy calls int64 to float64 safe, so the order matters.
        for exact in (FLOAT32, *([FLOAT64] if dtype == np.int32 else []), INT64):
            if np.can_cast(dtype, exact):
                return exact
        raise TypeError(
            f"values must be real numbers (floats, integers or bools), not {_type_name(dtype)}"
        )

    def decoding(self, output: DType) -> tuple[Format, Mode] | None:
        return None

    def loop(self, inputs: DTypes, outputs: DTypes, mode: Mode) -> _core.Loop:
        source, decoding = FORMAT_OF.get(inputs[0]), self.decoding(outputs[0])
        errors = self.errors([source] if source else [])
        return _core.Conversion(
            inputs, outputs, source, self.to, mode, decoding, errors, exact_parts
        )


class Round(Encode):
    """Values to values."""

    def result_dtype(self, operand: DType) -> DType:
        natural = rounded_dtype(operand, self.to, self.mode)
        return self.dtype if self.dtype is not None and self._fits(natural) else natural

    def _fits(self, natural: DType) -> bool:
        assert self.dtype is not None
        return holds(self.dtype, self.to) or holds(self.dtype, float_format(natural))

    def decoding(self, output: DType) -> tuple[Format, Mode]:
        return float_format(output), Mode()
