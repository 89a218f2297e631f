"""The picture of `inspect_model`'s histograms."""

from collections.abc import Sequence
from pathlib import Path
from textwrap import fill

import numpy as np

from ..extras import require
from ..files import replacing
from .inspection import EDGES, Measurement
from .shards import PathLike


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
            EDGES, np.arange(len(names) + 1) - 0.5, np.sqrt(shades), cmap="Blues", rasterized=True
        )
        fmt = scheme.element_format
        limits = {
            "flushed to zero below": fmt.smallest_subnormal / 2,
            "smallest normal": fmt.smallest_normal,
            "clipped above": fmt.max,
        }
        for (label, value), style in zip(limits.items(), (":", "--", "-"), strict=True):
            panel.axvline(np.log2(value), color="firebrick", linestyle=style, label=label)
        panel.set(
            title=fill(str(scheme), 32),
            xlabel="log2 |value / scale|",
            xlim=(np.log2(fmt.smallest_subnormal) - 6, np.log2(fmt.max) + 2),
        )
    step = -(-len(names) // 48)
    panels[0].set_yticks(range(0, len(names), step), names[::step], fontsize=7, parse_math=False)
    panels[0].invert_yaxis()
    figure.suptitle("Each row is a weight's histogram; darker is more values")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    with replacing(path) as stream:
        figure.savefig(stream, format=Path(path).suffix.removeprefix("."))
