"""Times every public name on one core, and ranks the cells by their distance from a peer, or from
a NumPy copy that moves the same bytes.

python benchmarks/matrix.py [--size 65536] [--only TEXT] [--worst 25]
"""

import argparse
import os
import re
import tempfile
from functools import partial
from importlib import import_module
from math import log2
from pathlib import Path

os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])  # before any library counts the cores

import numpy as np
from cells import Cell, array_cells, fixed_cells
from harness import Work, best_seconds, installed

import fp8ref as fp
from fp8ref.cli import COMMANDS

SIZES = [1, 1000, 16_384, 65_536, 1 << 26]
MODULES = ["", ".recipes.aqt", ".recipes.keras", ".scalify", ".testing", ".torch", ".jax"]
# Constants, records and accessors.
NO_WORK = {"Flags", "FloatQuant", "Ordering", "Pow2RoundMode", "QuantGranularity", "Quantizer"}
NO_WORK |= {"get_data_scale", "get_scalify_config", "scaled_array", "tree"}


def size_in_bytes(value) -> int:
    if isinstance(value, fp.Quantized):
        value = value.codes, value.scales
    if isinstance(value, tuple | dict):
        return sum(map(size_in_bytes, value.values() if isinstance(value, dict) else value))
    return getattr(value, "nbytes", None) or getattr(getattr(value, "data", 0), "nbytes", 0)


def copy_of(read: int, written: int) -> Work:
    """A NumPy cast between integers, which reads and allocates about these bytes."""
    count = max(1, min(read or written, written or read), max(read, written) // 8)
    source, target = (f"u{2 ** round(log2(max(1, size / count)))}" for size in (read, written))
    return partial(np.ones(count, source).astype, target)


def measure(cell: Cell, size: int) -> dict[str, float]:
    """Seconds an element for fp8ref, the copy and any peer."""
    copy = copy_of(size_in_bytes(cell.operands), size_in_bytes(cell.work()))
    contenders = {"fp8ref": cell.work, "copy": copy} | ({"peer": cell.peer} if cell.peer else {})
    seconds = best_seconds(contenders, 5 if 0 < size < 1 << 22 else 1)
    return {name: taken / (cell.elements or size or 1) for name, taken in seconds.items()}


def print_ranked(size: int, results: dict[str, dict[str, float]], worst: int) -> None:
    def distance(name: str) -> float:
        seconds = results[name]
        return seconds["fp8ref"] / seconds.get("peer", seconds["copy"])

    print(f"\n{size:,} elements: {len(results)} cells\n")
    print("| Cell | ns an element | Of a peer's time | Of a copy's |\n|---|---|---|---|")
    for has_peer in (True, False):
        names = [name for name in results if ("peer" in results[name]) == has_peer]
        for name in sorted(names, key=distance, reverse=True)[:worst]:
            own, copy = results[name]["fp8ref"], results[name]["copy"]
            peer = f"{distance(name):.2f}" if has_peer else ""
            print(f"| {name} | {own * 1e9:,.2f} | {peer} | {own / copy:.1f} |", flush=True)


def public_names() -> set[str]:
    modules = [m for m in MODULES if m not in (".torch", ".jax") or installed(m[1:])]
    names = {name for module in modules for name in import_module(f"fp8ref{module}").__all__}
    return (names - NO_WORK) | {"FPFormat"} | {f"fp8ref:{command}" for command in COMMANDS}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--size", type=int, action="append", help=f"default: {SIZES}; 0 for work of no size"
    )
    parser.add_argument("--only", default="", help="only cells whose name matches this pattern")
    parser.add_argument("--worst", type=int, default=25, help="rows with a peer, and without")
    options = parser.parse_args()

    np.seterr(all="ignore")
    untimed = public_names()
    for size in options.size or [*SIZES, 0]:
        results = {}
        with tempfile.TemporaryDirectory() as folder:
            for cell in array_cells(size, Path(folder)) if size else fixed_cells(Path(folder)):
                untimed.discard(re.split("[ .]", cell.name)[0])
                if re.search(options.only, cell.name):
                    results[cell.name] = measure(cell, size)
        if size:
            print_ranked(size, results, options.worst)
        else:
            print("\n| Work of no size | Milliseconds |\n|---|---|")
            for name in sorted(results, key=lambda name: -results[name]["fp8ref"]):
                print(f"| {name} | {results[name]['fp8ref'] * 1e3:,.3f} |")
    if untimed and not options.size:
        print(f"\nNo cell times {', '.join(sorted(untimed))}")
        return 1
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
