"""Comparing schemes on a model's weights, tensor by tensor."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..codec.functions import astype
from ..codec.operands import Array
from ..scaling.functions import quantize
from ..scaling.schemes import Scheme, SchemeLike, get_scheme
from .compressed import LAYOUTS
from .layers import is_conv1d
from .model import Model
from .output import Progress
from .selection import Patterns, Selection, check_finite, nothing_chosen
from .shards import PathLike

DEFAULT_SCHEMES = ("fp8_channel", "mxfp8", "nvfp4", "mxfp4")
EDGES = np.arange(-24, 20.1, 0.25)  # of the histograms' bins, in binades
_BATCH = 2**16  # values measured at a time, so that the float64 temporaries stay in the cache
# Counting values by their top 16 bits in float32 spares a logarithm for each.
_FINITE_PREFIXES = 0x7F80
_PREFIX_VALUES = (np.arange(1, _FINITE_PREFIXES, dtype=np.uint32) << 16).view(np.float32)
_BIN_OF_PREFIX = np.digitize(np.log2(_PREFIX_VALUES, dtype=np.float64), EDGES[1:-1])


@dataclass(frozen=True)
class Measurement:
    """What one scheme does to one weight. Shares run from 0 to 1."""

    tensor: str
    scheme: Scheme
    size: int
    bits: float  # for each value, with the scales
    signal: float  # the sum of squares
    noise: float  # that of the errors
    clipped: float  # beyond the largest element
    flushed: float  # not zero, but became so
    histogram: Array  # of log2 |value / scale|
    left: str | None  # why `quantize_model`, if it writes this scheme, would leave this weight

    @property
    def snr_db(self) -> float:
        return float(10 * np.log10(self.signal / self.noise)) if self.noise else float("inf")


def total(measurements: Sequence[Measurement]) -> Measurement:
    """One scheme's, over several weights."""
    size = sum(m.size for m in measurements)
    return Measurement(
        "all",
        measurements[0].scheme,
        size,
        bits=sum(m.bits * m.size for m in measurements) / size,
        signal=sum(m.signal for m in measurements),
        noise=sum(m.noise for m in measurements),
        clipped=sum(m.clipped * m.size for m in measurements) / size,
        flushed=sum(m.flushed * m.size for m in measurements) / size,
        histogram=np.sum([m.histogram for m in measurements], axis=0),
        left=None,
    )


def _measure(name: str, weight: Array, scheme: Scheme, left: str | None) -> Measurement:
    q = quantize(weight, scheme)
    restored, scales = q.dequantize(), np.broadcast_to(q.element_scales(), weight.shape)
    # A scale that rounded down by its last bit has not clipped anything.
    largest = scheme.element_format.max * (1 + 2**-20)
    signal, noise, clipped, flushed = 0.0, 0.0, 0, 0
    prefixes, step = np.zeros(2**16, np.int64), max(_BATCH // weight.shape[1], 1)
    for start in range(0, len(weight), step):
        rows = np.s_[start : start + step]
        values, zero = astype(weight[rows], np.float64), restored[rows] == 0
        with np.errstate(all="ignore"):  # a block of zeros may have a scale of zero
            scaled = abs(values / scales[rows])
            counts = np.bincount(scaled.astype(np.float32).view(np.uint32).ravel() >> 16)
        prefixes[: len(counts)] += counts
        signal += np.square(values).sum()
        noise += np.square(values - restored[rows]).sum()
        clipped += int(np.count_nonzero((scaled > largest) & ~zero))
        flushed += int(np.count_nonzero(zero & (values != 0)))
    histogram = np.bincount(_BIN_OF_PREFIX, prefixes[1:_FINITE_PREFIXES], len(EDGES) - 1)
    return Measurement(
        name,
        scheme,
        weight.size,
        bits=scheme.element_format.bits + 8 * q.scales.nbytes / weight.size,
        signal=float(signal),
        noise=float(noise),
        clipped=clipped / weight.size,
        flushed=flushed / weight.size,
        histogram=histogram.astype(np.int64),
        left=left,
    )


def inspect_model(
    source: PathLike,
    schemes: Sequence[SchemeLike] = DEFAULT_SCHEMES,
    *,
    include: Patterns = (),
    exclude: Patterns = (),
    progress: Progress | None = None,
) -> list[Measurement]:
    """Measures each scheme on the linear layers' weights, or on those that `include` matches.

    A measurement's `left` says why `quantize_model` would leave that weight, if it would.

    >>> import fp8ref as fp, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fp.save(f"{folder}/plain", {"fc.weight": [[7, 0.125, 1, 0] * 8]})
    ...     (m,) = fp.inspect_model(f"{folder}/plain", ["mxfp4"])
    >>> m.tensor, m.bits, round(m.snr_db, 1), m.clipped, m.flushed
    ('fc.weight', 4.25, 16.9, 0.25, 0.25)
    """
    listed = [schemes] if isinstance(schemes, str | Scheme) else schemes
    resolved = dict.fromkeys(map(get_scheme, listed))
    model = Model(source)
    model.check_unquantized()
    selection = Selection(model, include, exclude)
    if not (chosen := [name for name in model.entries if not selection.why_unwanted(name)]):
        raise nothing_chosen(map(selection.why_unwanted, model.entries))
    measurements = []
    for done, name in enumerate(chosen, 1):
        check_finite(name, weight := model.read(name))
        if is_conv1d(model, name):  # so that blocks run along the inputs, as in a linear layer
            weight = np.ascontiguousarray(weight.T)
        for scheme in resolved:
            left = selection.why_unloadable(name, scheme.name) if scheme.name in LAYOUTS else None
            measurements.append(_measure(name, weight, scheme, left))
        if progress:
            progress(done, len(chosen))
    return measurements
