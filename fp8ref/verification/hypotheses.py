"""The search for the simplest nearby convention that explains a failing dump."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..codec.operands import Array
from ..formats import DETERMINISTIC
from .observed import Errors, Observed, Reference
from .operations import Tweak
from .operations.elementwise import Elementwise

_BEAM, _DEPTH = 6, 5
_PROBE_FIELDS = 6000  # the search looks at about this many; a finding is then tried on all
_SEARCHED_LATENCY = 16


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


def best_latency(reference: Reference, observed: Observed) -> int:
    """The delay that leaves far fewer wrong values than any other, or 0."""
    head = observed[: 20_000 // len(reference.operation.columns) * 16]
    delays = sorted(range(-_SEARCHED_LATENCY, _SEARCHED_LATENCY + 1), key=lambda k: (abs(k), -k))
    shares = [
        float(reference.errors(late).values.mean()) if len(late := head.delayed(k)) > 8 else 1
        for k in delays
    ]
    best = int(np.argmin(shares))
    convincing = shares[best] < 0.25 * shares[0] and shares[0] * len(head) > abs(delays[best]) + 2
    return delays[best] if convincing else 0


def best_rounding_codes(reference: Reference, observed: Observed) -> Reference:
    """Each rounding code read as the mode that fits its lines best."""
    codes = dict(reference.rounding_codes)
    for code, name in reference.rounding_codes:
        if len(rows := observed[observed.roundings == code]):
            codes[code] = min(
                (name, *DETERMINISTIC),
                key=lambda other: int(
                    replace(reference, rounding_codes=((code, other),)).errors(rows).values.sum()
                ),
            )
    return replace(reference, rounding_codes=tuple(codes.items()))
