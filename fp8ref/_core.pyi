from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .formats import Format, Mode

_DTypes = tuple[np.dtype[Any], ...]

ERROR_NO_NAN: int
ERROR_CODE: int
ERROR_RANDOM: int
MAX_GROUP: int

class Loop:
    vectorised: bool

class Conversion(Loop):
    def __init__(
        self,
        inputs: _DTypes,
        outputs: _DTypes,
        source: Format | None,
        to: Format,
        mode: Mode,
        decoding: tuple[Format, Mode] | None,
        errors: dict[int, str],
        exact_parts: Callable[[object], object],
    ) -> None: ...

class Arithmetic(Loop):
    def __init__(
        self,
        inputs: _DTypes,
        outputs: _DTypes,
        operation: str,
        sources: tuple[Format, ...],
        to: Format,
        mode: Mode,
        errors: dict[int, str],
    ) -> None: ...

class _Planner(Protocol):
    @property
    def signatures(self) -> Mapping[_DTypes, _DTypes]: ...
    def plan(self, inputs: _DTypes) -> Loop: ...
    def promote(self, inputs: _DTypes) -> _DTypes: ...

def targets() -> tuple[str, ...]: ...
def active_target() -> str: ...
def select_target(name: str) -> None: ...
def convert_code(
    code: int, source: Format, target: Format, mode: Mode, random: int = 0
) -> tuple[int, int]: ...
def fill_random(
    seed: int, first: int, integers: NDArray[Any], offsets: NDArray[Any] | None = None
) -> None: ...
def pack_codes(codes: NDArray[Any], bits: int, packed: NDArray[Any]) -> bool: ...
def unpack_codes(packed: NDArray[Any], bits: int, codes: NDArray[Any]) -> None: ...
def pack_gguf_blocks(codes: NDArray[Any], scales: NDArray[Any], blocks: NDArray[Any]) -> bool: ...
def unpack_gguf_blocks(blocks: NDArray[Any], codes: NDArray[Any], scales: NDArray[Any]) -> None: ...
def aligned_products(
    a: NDArray[Any],
    b: NDArray[Any],
    sums: NDArray[Any],
    accumulator: object,
    formats: tuple[Format, ...],
    rounding: Loop,
) -> None: ...
def exact_dots(a: NDArray[Any], b: NDArray[Any], addends: NDArray[Any]) -> NDArray[Any]: ...
def make_ufunc(name: str, doc: str, planner: _Planner) -> np.ufunc: ...
def shortcut(ufunc: np.ufunc, operands: Sequence[Any], out: Any, limit: int) -> Any: ...

class Tiling:
    def __init__(
        self, columns: int, block: int, scale_rows: NDArray[Any], band: int, band_blocks: int
    ) -> None: ...

_Optional = NDArray[Any] | None

class Scaler:
    def __init__(
        self,
        rule: int,
        element: Format,
        integer: bool,
        scale_format: Format,
        values: Format,
        mode: Mode,
        random_size: int,
        errors: dict[int, str],
    ) -> None: ...
    def maxima(self, tiling: Tiling, values: NDArray[Any]) -> NDArray[Any]: ...
    def quantize(
        self,
        tiling: Tiling,
        values: NDArray[Any],
        scales: _Optional,
        tensor_scale: float,
        maxima: _Optional,
        largest: int | None,
        random: _Optional,
        codes: _Optional,
        results: _Optional,
    ) -> tuple[NDArray[Any], NDArray[Any]] | None: ...
    def dequantize(
        self,
        tiling: Tiling,
        codes: NDArray[Any],
        scales: NDArray[Any],
        tensor_scale: NDArray[Any],
        results: NDArray[Any],
    ) -> None: ...
