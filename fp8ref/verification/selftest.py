"""This build, on this CPU, against the exact oracle."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise, product
from typing import Any

import numpy as np

from .. import oracle
from ..codec.dtypes import FLOAT32, holds
from ..codec.functions import convert
from ..codec.operands import Array
from ..codec.resolve import ufunc
from ..codec.seeds import random_bits
from ..formats import F32, F64, ROUNDINGS, Format, FormatLike, Mode
from ..targets import active_target, targets, using_target
from .cluster import scheduled
from .operations.corners import conversion_corners
from .operations.names import format_list
from .thresholds import END, Runs, runs, tabled_formats, tabled_modes

_CHUNK = 1 << 17  # float32 patterns at a time, few enough to stay in cache
_SAMPLE = 96  # inputs for each sampled conversion: whole vectors on every target


@dataclass
class Report:
    cases: int = 0
    failures: list[str] = field(default_factory=list)
    swept_on: set[str] = field(default_factory=set)  # the targets that ran exhaustive sweeps

    def compare(self, what: str, inputs: Array, got: Array, expected: Array | int) -> None:
        self.cases += len(inputs)
        if not (got == expected).all():
            first = np.flatnonzero(got != expected)[0]
            wanted = np.broadcast_to(expected, got.shape)[first]
            self.failures.append(
                f"{what} on {active_target()}: input {inputs[first]:#x} gave {got[first]:#x}, "
                f"not {wanted:#x}"
            )


Step = Callable[[Report], None]


def _label(source: Format, fmt: Format, mode: Mode) -> str:
    return f"{source} to {fmt} {mode.changes()}"


def _on_every_target() -> Iterator[str]:
    for name in targets():
        with using_target(name):
            yield name


def check_edges(fmt: Format, mode: Mode, table: Runs, report: Report) -> None:
    """Both sides of every threshold, on every target."""
    patterns, expected = table.edges()
    # Whole vectors, so that none of it is a tail left to the scalar routine.
    patterns, expected = (np.resize(array, len(array) + 64) for array in (patterns, expected))
    for _ in _on_every_target():
        got = ufunc("encode", fmt, **mode.changes())(patterns.view(np.float32))
        report.compare(_label(F32, fmt, mode), patterns, got, expected)


def check_every_input(fmt: Format, mode: Mode, table: Runs, report: Report) -> None:
    """All 2**32 float32 patterns that have a code, on the active target."""
    encode, label = ufunc("encode", fmt, **mode.changes()), _label(F32, fmt, mode)
    starts, codes = np.array(table.starts), np.array([code or 0 for code in table.codes], np.uint8)
    missing = np.array([code is None for code in table.codes])
    patterns, got = np.arange(_CHUNK, dtype=np.uint32), np.empty(_CHUNK, np.uint8)
    first_runs = np.searchsorted(starts, np.arange(0, END + 1, _CHUNK), "right") - 1
    for run, following in pairwise(first_runs.tolist()):
        if run == following and not missing[run]:
            report.compare(label, patterns, encode(patterns.view(np.float32), got), int(codes[run]))
        else:
            each_run = np.searchsorted(starts, patterns, "right") - 1
            inputs, each_run = patterns[~missing[each_run]], each_run[~missing[each_run]]
            report.compare(label, inputs, encode(inputs.view(np.float32)), codes[each_run])
        patterns += _CHUNK


def _check_decoding(fmt: Format, report: Report) -> None:
    codes = np.resize(np.arange(1 << fmt.bits, dtype=np.uint8), 256)
    for native in (F32, F64) if holds(FLOAT32, fmt) else (F64,):
        expected = [oracle.convert(code, fmt, native, Mode()).code for code in codes.tolist()]
        for _ in _on_every_target():
            got = ufunc("decode", fmt, dtype=native.dtype)(codes).view(native.code_dtype)
            report.compare(f"{fmt} to {native}", codes, got, np.array(expected, got.dtype))


def _check_sample(source: Format, fmt: Format, report: Report) -> None:
    """Codes and flags at some corners, in every rounding mode, with and without flushing."""
    corners = conversion_corners(source, fmt)
    flushes: list[bool | str] = [False, "after"] if fmt.zero else [False]
    nan = 0 if fmt.nan_code is None else None
    for seed, (rounding, flush) in enumerate(product(ROUNDINGS, flushes)):
        bits = 16 if "stochastic" in rounding else None
        mode = Mode(rounding, flush=flush, nan=nan, random_bits=bits)
        inputs = np.random.default_rng(seed).choice(corners, _SAMPLE)
        random = random_bits(seed, _SAMPLE)
        pairs = zip(inputs.tolist(), random.tolist(), strict=True)
        expected = np.array([oracle.convert(code, source, fmt, mode, r) for code, r in pairs])
        keywords: dict[str, Any] = mode.changes() | ({"random": random} if mode.stochastic else {})
        label = _label(source, fmt, mode)
        for _ in _on_every_target():
            codes, flags = convert(inputs, source, fmt, flags=True, **keywords)
            report.compare(label, inputs, convert(inputs, source, fmt, **keywords), expected[:, 0])
            report.compare(label, inputs, codes, expected[:, 0])
            report.compare(f"flags of {label}", inputs, flags, expected[:, 1])


def _check_table(fmt: Format, mode: Mode, report: Report) -> None:
    check_edges(fmt, mode, runs(fmt, mode), report)


def _sweep(fmt: Format, mode: Mode) -> Report:
    """This alone may go to a cluster: the other checks switch every thread's target."""
    report = Report(swept_on={active_target()})
    check_every_input(fmt, mode, runs(fmt, mode), report)
    return report


def _add_sweep(result: Callable[[], Report], report: Report) -> None:
    swept = result()
    report.cases += swept.cases
    report.failures += swept.failures
    report.swept_on |= swept.swept_on


def selftest(
    exhaustive: bool = False,
    formats: Iterable[FormatLike] = (),
    *,
    track: Callable[[list[Step]], Iterable[Step]] = iter,
    client: Any = None,
) -> Report:
    """Holds the C core to the oracle. `track` may wrap the steps in a progress display.

    `exhaustive` adds every float32 input for each format and deterministic mode, which takes
    minutes. `formats` narrows the choice, to any of 8 bits or fewer. With a `dask.distributed`
    `client`, its workers do the exhaustive sweeps.

    >>> selftest(formats=["e2m1"]).failures
    []
    """
    if client is not None and not exhaustive:
        raise ValueError("a cluster runs only the exhaustive sweeps, so ask for those too")
    named = format_list(formats)
    chosen = named or tabled_formats()
    if too_wide := [fmt for fmt in chosen if fmt.bits > 8]:
        raise ValueError(f"the self-test takes formats of 8 bits or fewer, not {too_wide[0]}")
    sources = format_list(["f64", "f32", "f16", "bf16", "e5m2"])
    results = named or format_list(["e4m3", "f16", "tf32"])
    tables = list(product(chosen, tabled_modes()))

    steps: list[Step] = [partial(_check_decoding, fmt) for fmt in chosen]
    steps += [partial(_check_sample, *pair) for pair in product(sources, results)]
    steps += [partial(_check_table, *table) for table in tables]
    report = Report()
    with scheduled([partial(_sweep, *table) for table in tables if exhaustive], client) as sweeps:
        for step in track(steps + [partial(_add_sweep, sweep) for sweep in sweeps]):
            step(report)
    return report
