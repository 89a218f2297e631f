"""Saying in words why a dump fails."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ..codec.operands import Array
from ..formats import Flags
from .hypotheses import Hypothesis, best_hypothesis, best_latency, best_rounding_codes
from .layout import Layout
from .observed import UNKNOWN_FLAGS, Errors, Observed, Reference

_VARIED = 8  # distinct right results, beside which a constant one is no accident
_CLOSE = 0.1  # a convention that leaves this share of the wrong values is worth a mention


def _listed(phrases: Sequence[str]) -> str:
    return (
        " and ".join(phrases)
        if len(phrases) < 3
        else f"{'; '.join(phrases[:-1])}; and {phrases[-1]}"
    )


def _when(classes: Array) -> str:
    counts = Counter(classes.tolist()).most_common()
    if len(counts) == 1:
        return f"when {counts[0][0]} ({_lines(counts[0][1])})"
    others = [f"in {len(counts) - 4} more"] if len(counts) > 4 else []
    return _listed([*(f"when {name} ({count:,})" for name, count in counts[:4]), *others])


def _lines(count: int) -> str:
    return f"{count:,} line{'s' * (count != 1)}"


def _value_sentence(reference: Reference, observed: Observed, errors: Errors) -> str:
    wrong, answers = observed[errors.values], errors.answers.results[errors.values]
    sentence = f"Values are wrong {_when(reference.classify(wrong))}"
    field = reference.operation.results[0]
    if wrong.unknown_results.all():
        return f"{sentence}: the result is unknown (x or z). Is an input or a reset unconnected?"
    if field.fmt and len(reference.operation.results) == 1 and not wrong.unknown_results.any():
        got, wanted = (
            {field.show(int(code) & ~field.fmt.sign_bit) for code in np.unique(codes)}
            for codes in (wrong.results, answers)
        )
        if len(got) == len(wanted) == 1 and got != wanted:
            return (
                f"{sentence}: sign aside, the design gives {got.pop()} in place of {wanted.pop()}."
            )
        if ((wrong.results ^ answers) == field.fmt.sign_bit).all():
            return f"{sentence}: only the sign differs."
        steps = wrong.results.astype(np.int64) - answers.astype(np.int64)
        if (steps == -1).all() and len(wrong) > 1:
            return f"{sentence}: each is one step too near zero, as when a sticky bit is lost."
        if (steps == 1).all() and len(wrong) > 1:
            return f"{sentence}: each is one step too far from zero."
    return f"{sentence}."


def _flag_clauses(reference: Reference, observed: Observed, errors: Errors) -> Iterator[str]:
    unknown = observed.flags == UNKNOWN_FLAGS
    if unknown.any():
        yield f"the flags are unknown (x or z) on {_lines(int(unknown.sum()))}"
    for flag in reversed(Flags):
        name = str(flag.name).lower().replace("_", "-")
        for verb, raised in (("is missed", False), ("is raised wrongly", True)):
            rows = (errors.flags & flag > 0) & ((observed.flags & flag > 0) == raised) & ~unknown
            if rows.any():
                yield f"{name} {verb} {_when(reference.classify(observed[rows]))}"


def _stuck(reference: Reference, observed: Observed) -> str | None:
    """A result that never moves, although the right ones do, is a fault in the wiring."""
    first = observed.results[0]
    if observed.unknown_results.any() or (observed.results != first).any():
        return None
    if len(np.unique(reference.answer(observed).results[:, 0])) < _VARIED:
        return None
    return (
        f"The result is always {reference.operation.results[0].show(int(first[0]))}. Is the design "
        "held in reset (see --reset-low), disabled or unclocked?"
    )


@dataclass(frozen=True)
class Diagnosis:
    sentences: list[str]
    passes_with: str | None = None  # arguments for `fp8ref check`


def diagnose(
    reference: Reference, observed: Observed, layout: Layout, latency: int = 0
) -> Diagnosis:
    """`observed` has failures. `layout` and `latency` are those that it was read with."""
    on_time = _diagnose(reference, observed, layout, latency, 0)
    if not on_time.passes_with and (stuck := _stuck(reference, observed)):
        return Diagnosis([stuck])
    # In ordered vectors, a shift can imitate a convention, such as another bias.
    if on_time.passes_with or not (late := best_latency(reference, observed)):
        return on_time
    return _diagnose(reference, observed.delayed(late), layout, latency, late)


def _diagnose(
    reference: Reference, observed: Observed, layout: Layout, latency: int, late: int
) -> Diagnosis:
    original, options = reference, []
    phrases = [
        f"results that come {abs(late)} cycle{'s' * (abs(late) > 1)} "
        f"{'late' if late > 0 else 'early'}"
    ] * bool(late)
    if (
        observed.roundings[0] >= 0
        and (renumbered := best_rounding_codes(reference, observed)) != reference
    ):
        reference = renumbered
        phrases.append("another numbering of the rounding modes")

    found = start = Hypothesis(reference)
    known = observed[~(observed.unknown_inputs | observed.unknown_results)]
    if len(known) and reference.errors(known).any.any():
        found = best_hypothesis(reference, known)
        (values_before, flags_before), (values, flags) = start.score(known), found.score(known)
        # A near miss is no explanation, and neither is a mode that only happens to suit a flag.
        if values > _CLOSE * values_before or (not values_before and flags > _CLOSE * flags_before):
            found = start
    phrases += [
        tweak.phrase for tweak in sorted(found.tweaks, key=lambda t: "format" not in t.aspect)
    ]

    if found.swapped:
        layout = layout.exchanging(*original.operation.inputs[:2])
    if layout.fields != original.operation.columns[: len(layout.fields)]:
        options.append(f"--columns {layout}")
    if observed.roundings[0] >= 0:
        options.append(
            "--rounding-codes "
            + ",".join(f"{code}={name}" for code, name in reference.rounding_codes)
        )
    if latency + late:
        options.append(f"--latency {latency + late}")
    if reference.check_nans:
        options.append("--check-nans")
    command = " ".join([found.reference.operation.command_line(), *options])

    errors, viewed = found.errors(observed), found.view(observed)
    if not errors.any.any() and latency + late < 0:
        advice = f"The bench waits too long: lower its latency by {-(latency + late)}."
        return Diagnosis([f"The design matches {_listed(phrases)}.", advice])
    if not errors.any.any():
        return Diagnosis(
            [f"The design matches {_listed(phrases)}.", f"It passes with: fp8ref check {command}"],
            command,
        )
    sentences = []
    if phrases:
        quality = "nearly match" if errors.values.any() else "match"
        sentences += [
            f"The values {quality} {_listed(phrases)}.",
            f"What follows is what remains with: fp8ref check {command}",
        ]
    elif errors.values.any():
        sentences.append("No nearby convention explains the failures.")
    if errors.values.any():
        sentences.append(_value_sentence(found.reference, viewed, errors))
    if clauses := list(_flag_clauses(found.reference, viewed, errors)):
        lead = "As well," if errors.values.any() else "The values are right;"
        sentences += [f"{lead} {clauses[0]}.", *(f"Also, {clause}." for clause in clauses[1:])]
    return Diagnosis(sentences)
