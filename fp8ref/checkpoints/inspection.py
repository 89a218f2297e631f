"""Comparing schemes on a model's weights, tensor by tensor."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ..codec.functions import astype
from ..codec.operands import Array
from ..extras import require
from ..files import replacing
from ..scaling.functions import quantize
from ..scaling.schemes import Scheme, SchemeLike, get_scheme
from .convert import PathLike, Progress
from .models import Model
from .selection import check_finite, check_patterns, why_left

DEFAULT_SCHEMES = ("fp8_channel", "mxfp8", "nvfp4", "mxfp4")
_EDGES = np.arange(-24, 20.1, 0.25)  # of the histograms' bins, in binades
_ROWS = 256  # measured at a time, to bound the float64 temporaries


@dataclass(frozen=True)
class Measurement:
    """Shares run from 0 to 1."""

    tensor: str
    scheme: Scheme
    size: int
    signal: float  # the sum of squares
    noise: float  # that of the errors
    clipped: float  # beyond the largest element
    flushed: float  # not zero, but became so
    histogram: Array  # of log2 |value / scale|

    @property
    def snr_db(self) -> float:
        return snr_db(self.signal, self.noise)


def snr_db(signal: float, noise: float) -> float:
    return float(10 * np.log10(signal / noise)) if noise else float("inf")


def measure(name: str, x: Array, scheme: Scheme) -> Measurement:
    q = quantize(x, scheme)
    restored, scales = q.dequantize(), np.broadcast_to(q.element_scales(), x.shape)
    sums, histogram = np.zeros(4), np.zeros(len(_EDGES) - 1, np.int64)
    for start in range(0, len(x), _ROWS):
        rows = np.s_[start : start + _ROWS]
        values = astype(x[rows], np.float64)
        with np.errstate(divide="ignore", invalid="ignore"):
            errors, scaled = values - restored[rows], abs(values / scales[rows])
            bins = (np.log2(scaled[scaled > 0]) - _EDGES[0]) / (_EDGES[1] - _EDGES[0])
        # A scale that rounded down by its last bit has not clipped anything.
        clipped = (scaled > scheme.element_format.max * (1 + 2**-20)) & (restored[rows] != 0)
        flushed = (restored[rows] == 0) & (values != 0)
        sums += np.vdot(values, values), np.vdot(errors, errors), clipped.sum(), flushed.sum()
        histogram += np.bincount(
            bins[np.isfinite(bins)].clip(0, len(histogram) - 1).astype(int),
            minlength=len(histogram),
        )
    signal, noise, clipped_count, flushed_count = sums.tolist()
    return Measurement(
        name,
        scheme,
        x.size,
        signal,
        noise,
        clipped_count / x.size,
        flushed_count / x.size,
        histogram,
    )


def inspect_model(
    source: PathLike,
    schemes: Sequence[SchemeLike] = DEFAULT_SCHEMES,
    *,
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    progress: Progress | None = None,
) -> list[Measurement]:
    """Measures each scheme on the linear layers' weights, or on those that `include` matches."""
    resolved = dict.fromkeys(map(get_scheme, [schemes] if isinstance(schemes, str) else schemes))
    model = Model(Path(source))
    if model.groups:
        raise ValueError(
            f"{source} is quantised already ({model.groups[0].convention}): inspect the original"
        )
    check_patterns(model, *include, *exclude)
    chosen = {
        name for name, entry in model.entries.items() if not why_left(name, entry, include, exclude)
    }
    if not chosen:
        raise ValueError("no tensor is a linear layer's weight: choose some with include")
    measurements: list[Measurement] = []
    for shard in model.shards:
        for name, tensor in model.tensors(shard):
            if name in chosen:
                check_finite(name, tensor)
                measurements += [measure(name, tensor, scheme) for scheme in resolved]
                if progress:
                    progress(len(measurements) // len(resolved), len(chosen))
    return measurements


def plot(measurements: Sequence[Measurement], path: PathLike) -> None:
    """A panel for each scheme, with each tensor's histogram as one row over the format's range."""
    schemes = list(dict.fromkeys(m.scheme for m in measurements))
    names = list(dict.fromkeys(m.tensor for m in measurements))
    size = (3.6 * len(schemes) + 3, min(2.5 + 0.16 * len(names), 10))
    figure = require("matplotlib.figure", "plot").Figure(size, layout="constrained")
    panels = figure.subplots(1, len(schemes), sharey=True, squeeze=False)[0]
    for panel, scheme in zip(panels, schemes, strict=True):
        counts = np.array([m.histogram for m in measurements if m.scheme == scheme])
        shades = counts / np.maximum(counts.max(1, keepdims=True), 1)
        panel.pcolormesh(
            _EDGES, np.arange(len(names) + 1) - 0.5, np.sqrt(shades), cmap="Blues", rasterized=True
        )
        fmt = scheme.element_format
        limits = {
            "zero below": fmt.smallest_subnormal / 2,
            "smallest normal": fmt.smallest_normal,
            "largest": fmt.max,
        }
        for (label, value), style in zip(limits.items(), (":", "--", "-"), strict=True):
            panel.axvline(np.log2(value), color="firebrick", linestyle=style, label=label)
        panel.set(
            title=str(scheme),
            xlabel="log2 |value / scale|",
            xlim=(np.log2(fmt.smallest_subnormal) - 6, np.log2(fmt.max) + 2),
        )
    step = -(-len(names) // 48)
    panels[0].set_yticks(range(0, len(names), step), names[::step], fontsize=7, parse_math=False)
    panels[0].invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    with replacing(path) as stream:
        figure.savefig(stream, format=Path(path).suffix.removeprefix(".") or "png")
