"""Checking a dump of any length, in bounded memory."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from ..formats import Flags
from ..formats.arguments import as_integer
from . import manifest as manifests
from .coverage import Coverage
from .diagnosis import diagnose
from .dumps import Dump, Notes, open_dump
from .layout import parse_columns, parse_rounding_codes
from .observed import NO_FLAGS, Errors, Observed, Reference
from .operations import Operation, get_operation
from .operations.base import command_line
from .report import Failure, Report
from .sample import Sample

MAX_LATENCY = 1000
MAX_FAILURES = 100_000  # that a report lists; all are counted
_FEW_CASES = 32


def refuse_bad_latency(latency: int) -> None:
    if not 0 <= as_integer("latency", latency) <= MAX_LATENCY:
        raise ValueError(f"latency must be 0 to {MAX_LATENCY}, not {latency}")


def _cases(dump: Dump, operation: Operation, latency: int) -> Iterator[tuple[Observed, int]]:
    """Chunks of cases to judge, each with the number of this operation's lines that gave them."""
    waiting: list[Observed] = []
    first = 0
    for chunk in dump:
        observed = Observed.read(chunk, dump.layout, operation, first)
        first, own = first + len(observed), int(np.count_nonzero(observed.selected))
        if latency:
            observed = Observed.join([*waiting, observed])
            waiting, observed = [observed[-latency:]], observed.delayed(latency)
        yield observed if observed.selected.all() else observed[observed.selected], own


def _record(
    report: Report, reference: Reference, observed: Observed, errors: Errors, shown: int
) -> None:
    judged = errors.answers.defined | errors.values
    report.cases += int(np.count_nonzero(judged))
    report.left_out += len(observed) - int(np.count_nonzero(judged))
    report.flags_checked = bool(observed.flags[0] != NO_FLAGS)
    if not len(rows := np.flatnonzero(errors.any)):
        return
    report.value_errors += int(errors.values.sum())
    report.flag_errors += int(np.count_nonzero(errors.flags))
    for flag in Flags:
        name, count = str(flag.name).lower(), int(np.count_nonzero(errors.flags & flag))
        report.errors_by_flag[name] = report.errors_by_flag.get(name, 0) + count
    classes = reference.classify(observed[rows])
    report.failure_classes.update(classes.tolist())
    for row, corner in zip(rows[: shown - len(report.failures)], classes, strict=False):
        report.failures.append(Failure.at(row, reference.operation, observed, errors, corner))


def _mostly_unread(notes: Notes, lines: int) -> bool:
    """Then the layout or the radix is wrong, and the lines that fit do so by chance."""
    return notes.damaged > lines or (not lines and notes.chatter > 0)


def _judge_the_dump(
    report: Report,
    operation: Operation,
    notes: Notes,
    lines: int,
    expect: int | None,
    manifest: dict[str, Any] | None,
) -> None:
    report.skipped_lines = notes.chatter
    if notes.chatter:
        report.notes.append(
            f"Skipped {notes.chatter:,} lines that are not cases, first {notes.first_chatter}."
        )
    if report.left_out:
        report.notes.append(
            f"Left out {report.left_out:,} cases that need a NaN which the format lacks (see "
            "--nan)."
        )
    if manifest and (manifest["operation"], manifest["options"]) != (
        operation.name,
        operation.options(),
    ):
        described = command_line(manifest["operation"], manifest["options"])
        report.notes.append(f"The manifest is for {described}.")
    if manifest and "shard" in manifest:
        report.notes.append(f"The manifest is for shard {manifest['shard']} of the vectors.")

    if notes.damaged:
        report.problems += [f"Damaged lines: {notes.damaged:,}.", *notes.first_damaged]
    if not report.cases:
        comments = f"; {notes.comments:,} lines are comments" if notes.comments else ""
        names = " ".join(dict.fromkeys(field.port for field in operation.columns))
        report.problems.append(f"The dump has no cases to check (columns: {names}){comments}.")
    judged = report.cases + report.left_out
    if _mostly_unread(notes, lines):
        report.problems.append(
            "Most lines do not fit. Print bare hex fields (%h in Verilog), and name any other "
            "layout with --columns, such as _,a,y to skip a time."
        )
    if judged < lines:
        report.notes.append(
            f"The last {lines - judged} inputs have no results, because of the latency."
        )
    for found, wanted, origin in (
        (judged, expect, "--expect"),
        (lines, manifest and manifest["count"], "the manifest"),
    ):
        if wanted and found < wanted:
            report.problems.append(f"The dump has {found:,} cases, but {origin} says {wanted:,}.")


def check(
    operation: str | Operation,
    dump: str | os.PathLike[str] | BinaryIO,
    *,
    columns: str | Sequence[str] | None = None,
    rounding_codes: str | Mapping[int, str] = "riscv",
    latency: int = 0,
    check_nans: bool = False,
    expect: int | None = None,
    manifest: str | os.PathLike[str] | None = None,
    errors: int = 20,
    **options: Any,
) -> Report:
    """Checks a simulator's dump, from a file or a binary stream, and diagnoses any failures.

    `columns` names a home-made layout, such as "a,b,rounding,y,flags", and `rounding_codes` the
    numbers in its rounding column. With `latency`, each result belongs to the inputs that many
    lines earlier. Any NaN matches any NaN unless `check_nans`. The dump must have `expect` cases,
    and as many as its manifest says. The first `errors` failures are decoded; 0 means all, up
    to 100,000.

    >>> import io
    >>> print(check("e4m3_mul", io.BytesIO(b"39 3C 3E\\n7E 40 7E\\n")).diagnosis[0])
    The design matches saturation.
    """
    resolved = get_operation(operation, **options)
    refuse_bad_latency(latency)
    for name, value in (("errors", errors), ("expect", expect or 0)):
        if as_integer(name, value) < 0:
            raise ValueError(f"{name} must not be negative: {value}")
    reference = Reference(resolved, check_nans, tuple(parse_rounding_codes(rounding_codes).items()))
    layout = None if columns is None else parse_columns(columns, resolved)
    path = Path(dump) if isinstance(dump, str | os.PathLike) else None
    described = manifests.find(path, manifest)

    report, lines = Report(resolved.command_line()), 0
    coverage, sample = Coverage(resolved), Sample(resolved)
    with path.open("rb") if path else nullcontext(dump) as stream:
        reader = open_dump(stream, resolved, layout)  # type: ignore[arg-type]
        for observed, read in _cases(reader, resolved, latency):
            lines += read
            if len(observed):
                found = reference.errors(observed)
                _record(
                    report, reference, observed, found, min(errors or MAX_FAILURES, MAX_FAILURES)
                )
                coverage.add(
                    observed.inputs[~observed.unknown_inputs]
                    if observed.unknown_inputs.any()
                    else observed.inputs
                )
                sample.add(observed, found.any)

    _judge_the_dump(
        report,
        resolved,
        reader.notes,
        lines,
        expect,
        (reader.notes.manifest if manifest is None else None) or described,
    )
    report.coverage = coverage.sentence(report.cases) if report.cases else ""
    if _mostly_unread(reader.notes, lines):
        report.failures, report.failure_classes, report.coverage = [], Counter(), ""
    elif report.value_errors or report.flag_errors:
        diagnosis = diagnose(reference, kept := sample.observed(), reader.layout, latency)
        report.diagnosis, report.passes_with = diagnosis.sentences, diagnosis.passes_with
        if report.problems and report.passes_with:
            report.diagnosis, report.passes_with = report.diagnosis[:1], None
        if report.cases < _FEW_CASES:
            report.diagnosis.append("So few cases may fit other explanations just as well.")
        if not sample.whole:
            report.diagnosis.append(f"This diagnosis rests on a sample of {len(kept):,} cases.")
    return report
