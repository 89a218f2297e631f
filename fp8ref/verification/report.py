"""The outcome of checking a dump, as text, JSON and JUnit XML."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any
from xml.etree import ElementTree

import numpy as np

from .observed import NO_FLAGS, UNKNOWN_FLAGS, Errors, Observed
from .operations import Field, Operation


def flag_letters(flags: int) -> str:
    """As TestFloat prints them: invalid, infinite, overflow, underflow, inexact."""
    if flags == UNKNOWN_FLAGS:
        return "?????"
    return "".join(letter if flags >> (4 - k) & 1 else "." for k, letter in enumerate("vioux"))


@dataclass(frozen=True)
class Failure:
    line: int
    inputs: str
    got: str
    expected: str
    corner: str

    @staticmethod
    def at(
        row: int, operation: Operation, observed: Observed, errors: Errors, corner: str
    ) -> "Failure":
        def shown(fields: Any, codes: Any, unknown: bool, flags: int = NO_FLAGS) -> str:
            pairs: list[tuple[Field, int]] = list(zip(fields, codes.tolist(), strict=True))
            named = len(pairs) > 1
            text = " ".join(f"{f'{own.name}=' * named}{own.show(code)}" for own, code in pairs[:6])
            text = "unknown (x or z)" if unknown else text + " ..." * (len(pairs) > 6)
            return text if flags == NO_FLAGS else f"{text} {flag_letters(flags)}"

        got, wanted = observed.results[row], errors.answers.results[row]
        differing = np.flatnonzero(got != wanted) if len(got) > 1 else np.arange(1)
        results, flags = [operation.results[k] for k in differing], int(observed.flags[row])
        unknown = bool(observed.unknown_inputs[row])
        return Failure(
            int(observed.lines[row]),
            shown(operation.inputs, observed.inputs[row], unknown),
            shown(results, got[differing], bool(observed.unknown_results[row]), flags),
            shown(
                results,
                wanted[differing],
                unknown,
                flags if flags == NO_FLAGS else int(errors.answers.flags[row]),
            ),
            corner,
        )

    def __str__(self) -> str:
        return f"line {self.line}: {self.inputs} gave {self.got}, expected {self.expected}"


@dataclass
class Report:
    """Errors count lines. `problems` are faults in the dump itself, which can then never pass."""

    operation: str
    cases: int = 0
    value_errors: int = 0
    flag_errors: int = 0
    errors_by_flag: dict[str, int] = field(default_factory=dict)
    flags_checked: bool = False
    left_out: int = 0  # cases that need a NaN which the format lacks
    skipped_lines: int = 0
    coverage: str = ""
    failures: list[Failure] = field(default_factory=list)
    failure_classes: Counter[str] = field(default_factory=Counter)
    diagnosis: list[str] = field(default_factory=list)
    passes_with: str | None = None
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not (self.problems or self.value_errors or self.flag_errors)

    @property
    def summary(self) -> str:
        flags = f"{self.flag_errors:,} flag errors" if self.flags_checked else "no flags to check"
        verdict = "passed" if self.passed else "FAILED"
        return f"{verdict}: {self.cases:,} cases, {self.value_errors:,} value errors, {flags}"

    def __str__(self) -> str:
        classes = [f"{count:>10,}  {name}" for name, count in self.failure_classes.most_common()]
        sections = [
            [*map(str, self.failures)],
            ["Failures by corner class:", *classes] if classes else [],
            self.diagnosis,
            [*self.notes, *filter(None, [self.coverage]), *self.problems, self.summary],
        ]
        return "\n\n".join("\n".join(lines) for lines in sections if lines)

    def as_json(self) -> dict[str, Any]:
        failures = {
            "failures": [*map(asdict, self.failures)],
            "failure_classes": dict(self.failure_classes),
        }
        return {"passed": self.passed} | vars(self) | failures

    def as_junit(self) -> bytes:
        outcomes = {
            "dump": "; ".join(self.problems),
            "values": self.value_errors and f"{self.value_errors:,} wrong",
        }
        if self.flags_checked:
            outcomes["flags"] = self.flag_errors and f"{self.flag_errors:,} wrong"
        failed = sum(map(bool, outcomes.values()))
        suite = ElementTree.Element(
            "testsuite", name=self.operation, tests=str(len(outcomes)), failures=str(failed)
        )
        for name, message in outcomes.items():
            case = ElementTree.SubElement(suite, "testcase", classname=self.operation, name=name)
            if message:
                ElementTree.SubElement(case, "failure", message=str(message)).text = str(self)
        return bytes(ElementTree.tostring(suite, encoding="utf-8", xml_declaration=True))
