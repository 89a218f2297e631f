"""Writing a self-checking Verilog bench, with its vectors."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ..files import refuse_foreign, replacing
from .cases import Cases, Tally
from .check import MAX_LATENCY
from .manifest import MARK
from .operations import Operation, get_operation
from .operations.base import FLAGS
from .vectors import write_cases
from .verilog import bench_text

MAX_CASES = 1 << 24  # a simulator holds them all in memory


def write_testbench(
    operation: str | Operation,
    folder: str | os.PathLike[str],
    *,
    module: str = "dut",
    ports: Mapping[str, str] | None = None,
    flags: bool = True,
    latency: int = 0,
    clock: str | None = None,
    reset: str | None = None,
    reset_low: bool = False,
    ties: Mapping[str, int] | None = None,
    check_nans: bool = False,
    level: int = 1,
    seed: int = 1,
    count: int = 0,
    exhaustive: bool = False,
    **options: Any,
) -> Tally:
    """Writes bench.v and vectors.memh into a folder.

    `ports` maps the operation's ports (a, b, c, random, y, flags) to the module's, where the names
    differ. `latency` counts rising edges of `clock`, which is "clk" unless the module has neither.
    `ties` holds other inputs at constant values. The rest is as for `write_vectors`.
    """
    cases = Cases(get_operation(operation, **options), level, seed, count, exhaustive)
    if cases.at_least > MAX_CASES:
        raise ValueError(
            f"a bench holds at most {MAX_CASES:,} cases: stream more through fp8ref check"
        )
    own = [field.port for field in cases.operation.columns if flags or field != FLAGS]
    if unknown := [port for port in ports or {} if port not in own]:
        raise ValueError(
            f"{cases.operation.name} has no port {unknown[0]!r}: it has "
            f"{', '.join(dict.fromkeys(own))}"
        )
    if not 0 <= latency <= MAX_LATENCY or any(value < 0 for value in (ties or {}).values()):
        raise ValueError(f"latency must be 0 to {MAX_LATENCY}, and a tied value at least 0")
    extra = {name: f"'h{value:X}" for name, value in (ties or {}).items()}
    if clock or latency:
        extra[clock or "clk"] = "clock"
    if reset:
        extra[reset] = "!in_reset" if reset_low else "in_reset"

    if len(extra) < len(ties or {}) + bool(clock or latency) + bool(reset):
        raise ValueError("the clock, the reset and the tied inputs need different names")
    if module == "bench" or (reset_low and not reset):
        raise ValueError("the module cannot be named bench, and reset_low needs the reset's name")

    folder = Path(folder)
    refuse_foreign(folder / "bench.v", "fp8ref testbench")
    refuse_foreign(folder / "vectors.memh", MARK)
    named = {port: (ports or {}).get(port, port) for port in own}
    bench = bench_text(cases, module, named, extra, latency, check_nans, folder)
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as files:
        files.enter_context(replacing(folder / "bench.v")).write(bench.encode())
        return write_cases(cases, "memh", files.enter_context(replacing(folder / "vectors.memh")))
