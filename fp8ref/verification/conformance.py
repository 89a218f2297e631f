"""The conformance suite: is each of a library's casts right, a permitted convention, or wrong?"""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from threading import RLock
from typing import Any

import numpy as np

from ..codec.dtypes import FORMAT_OF
from ..codec.functions import decode, encode
from ..codec.operands import Array
from ..formats import Flags, Format, FormatLike, get_format, named_formats
from ..text import table
from .cases import Cases
from .cluster import scheduled
from .libraries import Cast, casts_of
from .operations import Field
from .operations.elementwise import Elementwise
from .operations.names import format_list

SOURCES = ("f64", "f32", "f16", "bf16")
# The matrix's columns, and words from the names of the corner classes that fall in each.
COLUMNS = {
    "NaN": ("NaN",),
    "Inf": ("infinite",),
    "domain": ("invalid",),
    "overflow": ("overflows", "maximum"),
    "zero": ("exactly zero",),
    "subnormal": ("subnormal", "smallest normal"),
    "tie": ("tie",),
    "inexact": ("inexact", "carries"),
    "exact": ("exact",),
}
RIGHT, PERMITTED, WRONG, UNTESTED = "ok", "~", "WRONG", "-"
# A cluster's worker has threads, but the warning filters and sys.path belong to the process.
_ONE_AT_A_TIME = RLock()


@dataclass
class Row:
    """One cast: a format, from a source type, in one of the library's variants."""

    label: str
    cells: dict[str, str] = field(default_factory=dict)
    conventions: list[str] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)


@dataclass
class Conformance:
    rows: list[Row]

    @property
    def passed(self) -> bool:
        return not any(row.faults for row in self.rows)

    def __str__(self) -> str:
        matrix = [[row.label, *(row.cells[name] for name in COLUMNS)] for row in self.rows]
        followers: dict[str, list[str]] = {}
        for row in self.rows:
            for convention in row.conventions:
                followers.setdefault(convention, []).append(row.label.partition(" from ")[0])
        conventions = [
            f"{PERMITTED} {name}: {', '.join(dict.fromkeys(labels))}"
            for name, labels in followers.items()
        ]
        faults = [f"{WRONG} {row.label}: {fault}" for row in self.rows for fault in row.faults]
        wrong = sum(bool(row.faults) for row in self.rows)
        verdict = (
            f"{'FAILED' if wrong else 'passed'}: {wrong} of {len(self.rows)} casts give "
            "wrong results"
        )
        sections = [
            table([["", *COLUMNS], *matrix]),
            "\n".join(conventions),
            "\n".join(faults),
            verdict,
        ]
        return "\n\n".join(filter(None, sections))


def _as_codes(result: Any, count: int, fmt: Format) -> tuple[Array, Array]:
    """A cast's result, and where it is not even a value of the format."""
    array = np.asarray(result)
    if array.shape != (count,):
        raise ValueError(
            f"the function must return shape ({count},), like its input, not {array.shape}"
        )
    if FORMAT_OF.get(array.dtype) == fmt:
        array = array.view(fmt.code_dtype)
    if array.dtype.kind in "iu":
        codes = array.view(f"u{array.itemsize}").astype(np.uint64)
        return codes % np.uint64(2**fmt.bits), codes >= 2**fmt.bits
    codes, flags = encode(array, fmt, flags=True, nan=fmt.nan_code or 0)
    changed = np.isinf(array) & (fmt.inf_code is None) | (
        flags & (Flags.INEXACT | Flags.INVALID) > 0
    ) & ~np.isnan(array)
    return codes.astype(np.uint64), changed


def _run(cast: Cast, x: Array, fmt: Format) -> tuple[Array, Array]:
    try:
        with _ONE_AT_A_TIME, warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            result = cast(x.copy(), fmt.dtype.name if fmt.dtype else fmt.name)
    except (NotImplementedError, ImportError):
        raise
    except Exception as error:
        raise ValueError(
            f"the cast from {x.dtype} to {fmt} raised {type(error).__name__}: {error}"
        ) from error
    return _as_codes(result, len(x), fmt)


def _permitted(strict: Elementwise) -> Iterator[tuple[Elementwise, list[str]]]:
    """Choices that standards or major libraries differ on, unless the caller has made them."""
    stated = dict(strict.keywords)
    saturations: dict[Any, str] = {strict.mode.saturate: ""}
    roundings = {strict.mode.rounding: ""}
    if not stated.keys() & {"saturate", "profile"}:
        saturations |= {True: "saturates", "propagate": "saturates overflow but not Inf"}
    if not strict.to.zero and not stated.keys() & {"rounding", "profile"}:
        roundings |= {"nearest_even": "ties go to the even code"}
    for saturate, first in saturations.items():
        for rounding, second in roundings.items():
            yield (
                strict.with_keywords(saturate=saturate, rounding=rounding),
                [*filter(None, (first, second))],
            )


def _simplest(rows: Array, x: Array) -> int:
    """The input with the fewest significant bits; then positive, and nearest to 1."""
    with np.errstate(invalid="ignore"):
        values = x[rows].astype(np.float64)
    fraction = values.view(np.uint64) & np.uint64(2**52 - 1) | np.uint64(2**52)
    lowest_bit = fraction & (~fraction + np.uint64(1))
    return int(rows[np.lexsort((abs(np.frexp(values)[1] - 1), np.signbit(values), ~lowest_bit))[0]])


class _Trial:
    """One cast's results on the default vectors' inputs."""

    def __init__(self, cast: Cast, strict: Elementwise) -> None:
        source, self.strict = strict.sources[0], strict
        inputs = np.concatenate([*Cases(strict).inputs()])
        self.inputs = inputs[strict.answer(inputs).defined]
        self.x = self.inputs[:, 0].astype(source.code_dtype).view(np.dtype(source.dtype))
        self.codes, self.foreign = _run(cast, self.x, strict.to)
        names, classes = strict.classify(self.inputs)
        columns = [
            next((c for c, words in COLUMNS.items() if any(w in name for w in words)), "exact")
            for name in names
        ]
        self.columns = np.array(columns)[classes]

    def differs(self, operation: Elementwise) -> Array:
        expected, result = operation.answer(self.inputs).results[:, 0], operation.results[0]
        return (self.codes != expected) & ~(  # type: ignore[no-any-return]
            result.is_nan(self.codes) & result.is_nan(expected)
        ) | self.foreign

    def unspecified(self) -> Array:
        """No standard covers a negative value in an unsigned format; they differ on E8M0's ends."""
        fmt = self.strict.to
        if fmt.signed or fmt.p3109 or "profile" in dict(self.strict.keywords):
            return np.zeros(len(self.x), bool)
        values = decode(self.inputs[:, 0], self.strict.sources[0], np.float64)
        return np.signbit(values) | (  # type: ignore[no-any-return]
            ((values < fmt.smallest_normal) | ((values > fmt.max) & (values < np.inf)))
            & (not fmt.zero)
        )

    def fault(self, rows: Array, operation: Elementwise) -> str:
        row, result = _simplest(rows, self.x), operation.results[0]
        expected = int(operation.answer(self.inputs[[row]]).results[0, 0])
        got = (
            "a result outside the format"
            if self.foreign[row]
            else result.show(int(self.codes[row]))
        )
        pattern = Field("a", operation.sources[0].bits).show(int(self.inputs[row, 0]))
        return f"{float(self.x[row])!r} (bits {pattern}) gives {got}, not {result.show(expected)}"


def _judge(label: str, trial: _Trial) -> Row:
    free = trial.unspecified()
    operation, conventions = min(
        _permitted(trial.strict), key=lambda choice: int((trial.differs(choice[0]) & ~free).sum())
    )
    departs, wrong = trial.differs(trial.strict), trial.differs(operation)
    if (wrong & free).any():
        conventions.append("has its own rule for values outside the format's range")
    wrong &= ~free
    row = Row(label, conventions=conventions)
    for name in COLUMNS:
        here = trial.columns == name
        verdicts = ((WRONG, wrong & here), (PERMITTED, departs & here), (RIGHT, here))
        row.cells[name] = next((word for word, rows in verdicts if rows.any()), UNTESTED)

    for via in map(get_format, ("f32", "f16", "bf16")):
        twice = Elementwise(
            operation.word, operation.sources, operation.to, operation.keywords, via
        )
        still_wrong = trial.differs(twice)
        explained = wrong & ~still_wrong
        if (
            via.mantissa_bits > operation.to.mantissa_bits
            and explained.any()
            and not (still_wrong & ~wrong & ~free).any()
        ):
            row.faults.append(
                f"rounds twice, through {via}: {trial.fault(np.flatnonzero(explained), operation)}"
            )
            wrong &= ~explained
    for name in COLUMNS:
        if len(rows := np.flatnonzero(wrong & (trial.columns == name))):
            row.faults.append(f"{name} ({len(rows):,} inputs): {trial.fault(rows, operation)}")
    return row


def _row(target: str | Cast, device: str, variant: str, strict: Elementwise) -> Row | None:
    """None if the target lacks this cast. A target's name is looked up wherever this runs."""
    with _ONE_AT_A_TIME:
        cast = casts_of(target, device)[variant]
    try:
        trial = _Trial(cast, strict)
    except NotImplementedError:
        return None
    return _judge(f"{f'{strict.to} {variant}'.strip()} from {strict.sources[0]}", trial)


def conform(
    target: str | Cast,
    formats: Iterable[FormatLike] = (),
    sources: Iterable[FormatLike] = SOURCES,
    *,
    device: str = "cpu",
    client: Any = None,
    **mode: Any,
) -> Conformance:
    """Runs every corner of every cast that the target has.

    `target` is "ml_dtypes", "torch", "jax", "onnxruntime", "gfloat", "module:function" or a
    function. A function takes a 1-D array and a format's name (ml_dtypes' own, where it has one).
    It returns codes or values, or raises NotImplementedError. Mode keywords say what it should do.
    With a `dask.distributed` `client`, its workers run the casts.

    >>> conform("ml_dtypes", ["e4m3"]).passed
    True
    """
    chosen, origins = format_list(formats), format_list(sources)
    if lacking := [source for source in origins if source.dtype is None]:
        raise ValueError(f"{lacking[0]} has no dtype, so it cannot be a source of values")
    jobs = []
    for fmt in chosen or [fmt for fmt in named_formats() if fmt.bits <= 16 and fmt.dtype]:
        for variant in casts_of(target, device):
            for source in (source for source in origins if source != fmt):
                strict = Elementwise("to", (source,), fmt, tuple(mode.items()))
                if strict.mode.stochastic:
                    raise ValueError("the conformance suite needs a deterministic rounding")
                jobs.append(partial(_row, target, device, variant, strict))
    with scheduled(jobs, client) as results:
        rows = [row for result in results if (row := result())]
    tested = {row.label.split()[0] for row in rows}
    if missing := [fmt for fmt in chosen if fmt.name not in tested]:
        raise ValueError(f"the target has no cast to {missing[0]}")
    if not rows:
        raise ValueError("the target has none of these casts, so nothing was checked")
    return Conformance(rows)
