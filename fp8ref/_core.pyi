from collections.abc import Callable, Mapping
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from .formats import Format, Mode

_DTypes = tuple[np.dtype[Any], ...]

ERROR_NO_NAN: int
ERROR_CODE: int
ERROR_RANDOM: int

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
        exact_parts: Callable[[object], tuple[bool, int, int] | NDArray[Any]],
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
def random_integers(seed: int, first: int, count: int, size: int) -> NDArray[Any]: ...
def make_ufunc(name: str, doc: str, planner: _Planner) -> np.ufunc: ...
