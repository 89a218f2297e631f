"""Times fp8ref and every installed peer in one run, on one core, and checks that they agree.

python benchmarks/run.py [--data gaussian] [--size 65536] [--only TEXT] [--chart FILE] [SUITE ...]
"""

import argparse
import os
import platform
from importlib import import_module, metadata, util
from pathlib import Path

SUITES = ["codec", "arithmetic", "verification", "scaling", "training"]
PEERS = [
    "numpy",
    "ml_dtypes",
    "torch",
    "jax",
    "numkong",
    "apytypes",
    "gfloat",
    "mmaemu",
    "torchao",
    "keras",
]


def main() -> int:
    # Before any library counts the cores.
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    from harness import report
    from inputs import DATA

    import fp8ref

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", default=SUITES, help=", ".join(SUITES))
    parser.add_argument("--data", choices=DATA, default="gaussian")
    parser.add_argument("--size", type=int, default=65_536, help="elements in each call")
    parser.add_argument("--rounds", type=int, default=40, help="the best of these counts")
    parser.add_argument("--only", default="", help="only rows whose name has this text")
    parser.add_argument("--chart", type=Path, help="draw the main rows into this file")
    options = parser.parse_args()

    print(f"fp8ref {fp8ref.__version__} on {fp8ref.active_target()}, {platform.platform()}")
    print(", ".join(f"{name} {metadata.version(name)}" for name in PEERS if util.find_spec(name)))
    agreed, times = True, {}
    x = DATA[options.data](options.size)
    for suite in options.suites:
        print(f"\n{suite}: {options.size:,} elements of {options.data} data\n")
        rows = import_module(suite).rows(x)
        agreed &= report((row for row in rows if options.only in row.name), options.rounds, times)
    if options.chart:
        caption = f"One {fp8ref.active_target().upper()} core, {options.size:,} elements a call."
        import_module("chart").draw(times, caption, options.chart)
    return 0 if agreed else 1


if __name__ == "__main__":
    raise SystemExit(main())
