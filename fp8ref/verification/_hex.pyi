from typing import Any

from numpy.typing import NDArray

def render(
    cases: NDArray[Any], template: bytes, ends: NDArray[Any], digits: NDArray[Any]
) -> bytearray: ...
def scan(text: bytes, fields: int) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]: ...
