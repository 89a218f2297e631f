"""matmul's operands, as arrays that can be cut up and put back."""

from dataclasses import dataclass
from typing import Any

from ..arithmetic.matmul import matmul


@dataclass(frozen=True)
class _Exact:
    """Stands for a quantised array, by its values in float64."""

    codes: Any

    def exact_values(self) -> Any:
        return self.codes


@dataclass(frozen=True)
class Product:
    """matmul, for the arrays that `split` gives."""

    scaled: tuple[bool, ...]
    fmt: Any
    accumulator: Any
    workers: int | None

    @staticmethod
    def split(a: Any, b: Any, *settings: Any) -> tuple["Product", list[Any]]:
        scaled = tuple(hasattr(x, "exact_values") for x in (a, b))
        arrays = [x.exact_values() if own else x for x, own in zip((a, b), scaled, strict=True)]
        return Product(scaled, *settings), arrays

    def __call__(self, a: Any, b: Any, c: Any = None) -> Any:
        x, y = (_Exact(x) if own else x for x, own in zip((a, b), self.scaled, strict=True))
        return matmul(x, y, self.fmt, c, self.accumulator, workers=self.workers)
