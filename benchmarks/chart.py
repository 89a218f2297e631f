"""Draws the speed chart from the times that a run has measured."""

from pathlib import Path

import matplotlib.pyplot as plt

# The rows that are drawn, and their titles.
PANELS = {
    "float32 to e4m3": "float32 to E4M3",
    "e4m3 to float32": "E4M3 to float32",
    "bfloat16 to e4m3": "bfloat16 to E4M3",
    "e4m3ieee multiply": "FP8 multiply",
    "fake_quantize e4m3, one scale": "Scaled fake quantisation",
    "quantize mxfp8": "Quantising to MXFP8",
}
OURS, THEIRS, INK = "#1f6feb", "#afb8c1", "#24292f"


def draw(times: dict[str, dict[str, float]], caption: str, path: Path) -> None:
    """`times` has each contender's nanoseconds an element, by row."""
    plt.rcParams.update({"font.size": 10, "text.color": INK})
    figure, panels = plt.subplots(
        2, 3, figsize=(10, 3.7), height_ratios=[5, 3], layout="constrained"
    )
    figure.get_layout_engine().set(hspace=0.08, w_pad=0.1, h_pad=0.08)
    for axes, (row, title) in zip(panels.flat, PANELS.items(), strict=True):
        speeds = dict(
            sorted(((name, 1 / t) for name, t in times[row].items()), key=lambda s: -s[1])
        )
        colours = [OURS if name == "fp8ref" else THEIRS for name in speeds]
        bars = axes.barh([*speeds], [*speeds.values()], 0.7, color=colours)
        axes.bar_label(bars, [f"{speed:#.2g}" for speed in speeds.values()], padding=3)
        axes.set(
            xticks=[],
            xlim=(0, 1.15 * max(speeds.values())),
            ylim=(4.5 if axes in panels[0] else 2.5, -0.6),
        )
        axes.set_title(title, loc="left", fontweight="bold", fontsize=10)
        axes.spines[:].set_visible(False)
        axes.tick_params(length=0)
    figure.supxlabel(f"Billions of elements a second. {caption}", fontsize=9)
    figure.savefig(path, dpi=150)
