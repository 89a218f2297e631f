"""Writing a self-checking Verilog bench, with its vectors."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from ..files import refuse_foreign, replacing
from .cases import Cases, Tally
from .check import refuse_bad_latency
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

    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder:
    ...     write_testbench("e2m1_mul", folder, module="mul", ports={"y": "product"}).cases
    ...     sorted(os.listdir(folder))
    256
    ['bench.v', 'vectors.memh']
    """
    cases = Cases(get_operation(operation, **options), level, seed, count, exhaustive)
    if cases.at_least > MAX_CASES:
        raise ValueError(
            f"a bench holds at most {MAX_CASES:,} cases: stream more through fp8ref check"
        )
    ports, ties = ports or {}, ties or {}
    own = [field.port for field in cases.operation.columns if flags or field != FLAGS]
    if unknown := [port for port in ports if port not in own]:
        raise ValueError(
            f"{cases.operation.name} has no port {unknown[0]!r}: it has "
            f"{', '.join(dict.fromkeys(own))}. Put the module's own name second, as in "
            f"a={unknown[0]}"
        )
    refuse_bad_latency(latency)
    if any(value < 0 for value in ties.values()):
        raise ValueError("a tied value must not be negative")
    # Sized, since a bare number has 32 bits, and simulators warn on a one-bit enable.
    extra = {name: f"{len(f'{value:b}')}'h{value:X}" for name, value in ties.items()}
    if clock or latency:
        extra[clock or "clk"] = "clock"
    if reset:
        extra[reset] = "!in_reset" if reset_low else "in_reset"

    if len(extra) < len(ties) + bool(clock or latency) + bool(reset):
        raise ValueError("the clock, the reset and the tied inputs need different names")
    if module == "bench":
        raise ValueError("the module cannot be named bench, which is the bench's own name")
    if reset_low and not reset:
        raise ValueError("an active-low reset needs its name: give reset too")

    folder = Path(folder)
    refuse_foreign(folder / "bench.v", "fp8ref testbench")
    refuse_foreign(folder / "vectors.memh", MARK)
    named = {port: ports.get(port, port) for port in own}
    bench = bench_text(cases, module, named, extra, latency, check_nans, folder)
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as files:
        files.enter_context(replacing(folder / "bench.v")).write(bench.encode())
        return write_cases(cases, "memh", files.enter_context(replacing(folder / "vectors.memh")))
