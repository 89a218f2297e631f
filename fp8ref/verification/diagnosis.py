"""Finding the simplest nearby convention that explains a failing dump, and saying it in words."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..codec.operands import Array
from ..formats import DETERMINISTIC, Flags
from .layout import Layout
from .observed import UNKNOWN_FLAGS, Errors, Observed, Reference
from .operations import Tweak
from .operations.elementwise import Elementwise

_BEAM, _DEPTH = 6, 5
_PROBE_FIELDS = 6000  # the search looks at about this many; a finding is then tried on all
_MOST_LATENCY = 16
_CLOSE = 0.1  # a convention that leaves this share of the wrong values is worth a mention


@dataclass(frozen=True)
class Hypothesis:
    reference: Reference
    tweaks: tuple[Tweak, ...] = ()
    swapped: bool = False

    def view(self, observed: Observed) -> Observed:
        if not self.swapped:
            return observed
        return replace(
            observed, inputs=observed.inputs[:, [1, 0, *range(2, observed.inputs.shape[1])]]
        )

    def errors(self, observed: Observed) -> Errors:
        return self.reference.errors(self.view(observed))

    def score(self, observed: Observed) -> tuple[int, int]:
        errors = self.errors(observed)
        # Leaving a case out does not explain it.
        return int((errors.values | ~errors.answers.defined).sum()), int(
            np.count_nonzero(errors.flags)
        )

    def tweaked(self, tweak: Tweak) -> "Hypothesis":
        if tweak.aspect == "operands":
            return replace(self, tweaks=(*self.tweaks, tweak), swapped=True)
        reference = replace(self.reference, operation=tweak.apply(self.reference.operation))
        return replace(self, reference=reference, tweaks=(*self.tweaks, tweak))


def _tweaks(reference: Reference, observed: Observed) -> list[Tweak]:
    operation = reference.operation
    tweaks = list(operation.tweaks(observed.inputs, observed.results))
    if observed.roundings[0] >= 0:
        tweaks = [tweak for tweak in tweaks if tweak.aspect != "rounding"]
    if (
        isinstance(operation, Elementwise)
        and len(operation.sources) > 1
        and operation.sources[0].bits == operation.sources[1].bits
    ):
        tweaks.append(Tweak("operands", "swapped operands", lambda same: same))
    return tweaks


def _search(start: Hypothesis, tweaks: Sequence[Tweak], probe: Observed) -> Hypothesis:
    """A beam search. One more tweak is kept only if it explains more."""
    best, best_score = start, start.score(probe)
    beam, seen = [start], set()
    for _ in range(_DEPTH):
        scored = []
        for hypothesis in beam:
            for tweak in tweaks:
                chosen = frozenset((t.aspect, t.phrase) for t in (*hypothesis.tweaks, tweak))
                if chosen in seen or any(tweak.aspect == used.aspect for used in hypothesis.tweaks):
                    continue
                seen.add(chosen)
                try:
                    candidate = hypothesis.tweaked(tweak)
                    scored.append((candidate.score(probe), candidate))
                except ValueError:  # the two do not go together, as with flushing and E8M0
                    continue
                if scored[-1][0] == (0, 0):
                    return candidate
        scored.sort(key=lambda pair: pair[0])
        if not scored or (scored[0][0] >= best_score and best is not start):
            break
        if scored[0][0] < best_score:
            best_score, best = scored[0]
        beam = [candidate for _, candidate in scored[:_BEAM]]
    return best


def _spread(rows: Array, classes: Array, count: int) -> Array:
    """About `count` of the rows, taken evenly from each class."""
    names = np.unique(classes[rows])
    groups = (rows[classes[rows] == name] for name in names)
    picks = [
        group[np.linspace(0, len(group) - 1, min(len(group), count // len(names) + 1), dtype=int)]
        for group in groups
    ]
    return np.concatenate([rows[:0], *picks])


def best_hypothesis(reference: Reference, observed: Observed) -> Hypothesis:
    start = best = found = Hypothesis(reference)
    tweaks, classes = _tweaks(reference, observed), reference.operation.classify(observed.inputs)[1]
    count = max(100, _PROBE_FIELDS // len(reference.operation.columns))
    rows = _spread(np.arange(len(observed)), classes, count // 2)
    for _ in range(4):  # whatever contradicts a finding joins the probe
        failing = _spread(np.flatnonzero(found.errors(observed).any), classes, count // 2)
        if np.isin(failing, rows).all() and found is not start:
            break
        rows = np.union1d(rows, failing)
        found = _search(start, tweaks, observed[rows])
        best = min(best, found, key=lambda hypothesis: hypothesis.score(observed))
        if found is start or not best.errors(observed).any.any():
            break
    return best


def _latency(reference: Reference, observed: Observed) -> int:
    """The delay that leaves far fewer wrong values than any other, or 0."""
    head = observed[: 20_000 // len(reference.operation.columns) * 16]
    delays = sorted(range(-_MOST_LATENCY, _MOST_LATENCY + 1), key=lambda k: (abs(k), -k))
    shares = [
        float(reference.errors(late).values.mean()) if len(late := head.delayed(k)) > 8 else 1
        for k in delays
    ]
    best = int(np.argmin(shares))
    convincing = shares[best] < 0.25 * shares[0] and shares[0] * len(head) > abs(delays[best]) + 2
    return delays[best] if convincing else 0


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
        return f"{sentence}: the result is unknown (x or z)."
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


def _renumbered(reference: Reference, observed: Observed) -> Reference:
    """Each rounding code read as the mode that fits its lines best."""
    numbering = dict(reference.numbering)
    for code, name in reference.numbering:
        if len(rows := observed[observed.roundings == code]):
            numbering[code] = min(
                (name, *DETERMINISTIC),
                key=lambda other: int(
                    replace(reference, numbering=((code, other),)).errors(rows).values.sum()
                ),
            )
    return replace(reference, numbering=tuple(numbering.items()))


@dataclass(frozen=True)
class Diagnosis:
    sentences: list[str]
    passes_with: str | None = None  # arguments for `fp8ref check`


def diagnose(
    reference: Reference, observed: Observed, layout: Layout, latency: int = 0
) -> Diagnosis:
    """`observed` has failures. `layout` and `latency` are those that it was read with."""
    on_time = _diagnose(reference, observed, layout, latency, 0)
    # In ordered vectors, a shift can imitate a convention, such as another bias.
    if on_time.passes_with or not (late := _latency(reference, observed)):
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
    if observed.roundings[0] >= 0 and (renumbered := _renumbered(reference, observed)) != reference:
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
            "--rounding-codes " + ",".join(f"{code}={name}" for code, name in reference.numbering)
        )
    options += [f"--latency {latency + late}"] * bool(latency + late) + [
        "--check-nans"
    ] * reference.check_nans
    command = " ".join([found.reference.operation.command_line(), *options])

    errors, viewed = found.errors(observed), found.view(observed)
    if not errors.any.any() and latency + late < 0:
        return Diagnosis([f"The design matches {_listed(phrases)}.", "The bench waits too long."])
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
