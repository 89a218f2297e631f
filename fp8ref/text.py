"""Plain-text tables."""

from collections.abc import Iterable, Sequence
from itertools import zip_longest


def table(rows: Iterable[Sequence[object]]) -> str:
    """Columns are padded but never wrapped or cut, so a number is always whole."""
    cells = [[str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip_longest(*cells, fillvalue="")]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
