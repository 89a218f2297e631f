"""Times contenders side by side, after checking that they agree."""

import timeit
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from importlib import import_module, util

import numpy as np

Work = Callable[[], object]


def installed(name: str):
    """The module, or None. A peer that is missing is left out of the table."""
    return import_module(name) if util.find_spec(name) else None


@dataclass
class Peer:
    work: Work
    # Turns the peer's result into an array like ours, outside the timing.
    read: Callable[[object], np.ndarray] = np.asarray
    elements: int | None = None  # if it does only a share of the work


@dataclass
class Row:
    name: str
    work: Work
    elements: int
    peers: dict[str, Peer] = field(default_factory=dict)
    must_reach: float | None = None  # the fastest peer's time over ours
    against: str | None = None  # the one peer that `must_reach` refers to, if not the fastest
    agree: Callable[[np.ndarray, np.ndarray], bool] | None = None  # by default, the same bytes
    # Instead of beating a peer, stay within a factor of other work: (name, work, factor).
    within: tuple[str, Work, float] | None = None
    at_most: float | None = None  # or within this many nanoseconds


def same_bytes(ours: np.ndarray, theirs: np.ndarray) -> bool:
    return ours.tobytes() == theirs.tobytes()


def best_seconds(contenders: dict[str, Work], rounds: int) -> dict[str, float]:
    """Contenders take turns, so that a noisy moment falls on all of them."""
    best = {name: timeit.timeit(work, number=1) for name, work in contenders.items()}
    calls = {name: max(1, int(5e-4 / seconds)) for name, seconds in best.items()}
    spent = dict.fromkeys(contenders, 0.0)
    for _ in range(rounds):
        for name, work in contenders.items():
            if spent[name] < 1:
                seconds = timeit.repeat(work, number=calls[name], repeat=2)
                best[name] = min(best[name], min(seconds) / calls[name])
                spent[name] += sum(seconds)
    return best


def figure(value: float) -> str:
    return f"{value:.3g}" if value < 999 else f"{value:,.0f}"


def report(rows: Iterable[Row], rounds: int, record: dict | None = None) -> bool:
    """Prints a Markdown table, and records each row's times. False if a result disagreed."""
    print("| Work | fp8ref, ns | Others, ns | Ratio | Must reach |\n|---|---|---|---|---|")
    np.seterr(all="ignore")  # peers warn of the specials in the data
    all_agree = True
    for row in rows:
        ours, agree = row.work(), row.agree or same_bytes
        wrong = [
            name for name, peer in row.peers.items() if not agree(ours, peer.read(peer.work()))
        ]
        contenders = {"fp8ref": row.work} | {name: peer.work for name, peer in row.peers.items()}
        if row.within:
            row.within[1]()
            contenders[row.within[0]] = row.within[1]
        sizes = {name: peer.elements for name, peer in row.peers.items()}
        seconds = best_seconds(contenders, rounds)
        times = {name: s / (sizes.get(name) or row.elements) * 1e9 for name, s in seconds.items()}
        if record is not None:
            record[row.name] = dict(times)
        own = times.pop("fp8ref")

        ratio = verdict = ""
        if row.within:
            cost = own / times[row.within[0]]
            ratio = f"{cost:.2f} of {row.within[0]}"
            verdict = f"within {row.within[2]:g}{'' if cost <= row.within[2] else ': MISSED'}"
        elif row.at_most:
            verdict = f"{row.at_most:,g} ns{'' if own <= row.at_most else ': MISSED'}"
        elif times:
            speedup = min(times.values()) / own
            ratio = f"{speedup:.1f}x"
            if row.must_reach:
                verdict = f"{row.must_reach:g}x"
                if row.against in times:
                    speedup = times[row.against] / own
                    verdict += f" {row.against} ({speedup:.1f}x)"
                verdict += "" if speedup >= row.must_reach else ": MISSED"
        if row.elements > 1 and (faster := [name for name in row.peers if times[name] < own]):
            verdict += f"{'; ' if verdict else ''}SLOWER than {', '.join(faster)}"
        if wrong:
            verdict, all_agree = f"DISAGREES with {', '.join(wrong)}", False
        others = ", ".join(
            f"{name} {figure(t)}" for name, t in sorted(times.items(), key=lambda i: i[1])
        )
        print(f"| {row.name} | {figure(own)} | {others} | {ratio} | {verdict} |", flush=True)
    return all_agree
