"""Writes api.md from the docstrings, and draws formats.png.

python docs/generate.py
"""

import inspect
from importlib import import_module
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import fp8ref as fp
from fp8ref.formats import named_formats

DOCS = Path(__file__).parent
MODULES = [
    "fp8ref",
    "fp8ref.testing",
    "fp8ref.recipes.aqt",
    "fp8ref.recipes.keras",
    "fp8ref.recipes.unit_scaling",
    "fp8ref.torch",
    "fp8ref.jax",
    "fp8ref.scalify",
]
# The names of fp8ref itself are grouped by the package that defines them.
TOPICS = {
    "formats": "[Formats](formats.md)",
    "codec": "[Codec](codec.md)",
    "arithmetic": "[Arithmetic](arithmetic.md)",
    "scaling": "[Scaling](scaling.md)",
    "checkpoints": "[Checkpoints](scaling.md#checkpoints)",
    "training": "[Training](training.md)",
    "verification": "[Verification](verification.md)",
    "c_library": "[The C library](c-library.md)",
    "targets": "[Instruction sets](architecture.md#instruction-sets)",
}
PREFACE = """# API reference

These are the public names; anything else may change. `help(name)` gives the rest of each
description, with an example. `**mode` stands for the [mode keywords](rounding.md).
`python docs/generate.py` writes this page.
"""


def public_objects() -> dict[str, dict[str, object]]:
    modules = map(import_module, MODULES)
    return {m.__name__: {name: getattr(m, name) for name in m.__all__} for m in modules}


def usage(name: str, thing) -> str:
    if inspect.ismodule(thing) or hasattr(thing, "__members__"):
        return name
    signature = inspect.signature(thing)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    bare = [p if has_short_default(p) else p.replace(default=Shown("...")) for p in bare]
    return f"{name}{signature.replace(parameters=bare, return_annotation=signature.empty)}"


class Shown(str):
    __repr__ = str.__str__


def has_short_default(parameter: inspect.Parameter) -> bool:
    simple = type(parameter.default) in (bool, int, float, str, tuple, type(None))
    return simple or parameter.default is parameter.empty


def table(things: dict[str, object]) -> str:
    rows = ["| Name | What it is |", "|---|---|"]
    for name, thing in things.items():
        summary = " ".join(inspect.getdoc(thing).split("\n\n")[0].split()).replace("|", r"\|")
        rows.append(f"| `{usage(name, thing)}` | {summary} |")
    return "\n".join(rows)


def api_page() -> str:
    modules, parts = public_objects(), [PREFACE, "## `fp8ref`\n"]
    topics = {topic: {} for topic in TOPICS}
    for name, thing in modules.pop("fp8ref").items():
        topics[thing.__module__.split(".")[1]][name] = thing
    parts += [f"### {TOPICS[topic]}\n\n{table(things)}\n" for topic, things in topics.items()]
    parts += [f"## `{module}`\n\n{table(things)}\n" for module, things in modules.items()]
    return "\n".join(parts)


def draw_formats(path: Path) -> None:
    """A tick for each positive value; as a band where they are too many to tell apart."""
    formats = [fmt for fmt in named_formats() if fmt.bits <= 16]
    formats[-2:-2] = map(fp.get_format, ["Binary8p3se", "Binary8p4se"])
    normal, subnormal, ink, (left, right) = "#1f6feb", "#d4690a", "#24292f", (-26, 19)
    figure, axes = plt.subplots(figsize=(11, 6), layout="constrained")
    for row, fmt in enumerate(formats):
        values = fp.decode(np.arange(fmt.zero, fmt.max_code + 1), fmt, np.float64)
        colours = np.where(values < fmt.smallest_normal, subnormal, normal)
        axes.vlines(np.log2(values), row - 0.3, row + 0.3, colours, linewidth=0.7)
        limits = f"{values[0]:.3g} to {values[-1]:.{3 if values[-1] > 1e6 else 6}g}"
        axes.text(right + 0.5, row, limits, va="center", color=ink)
    axes.set_yticks(range(len(formats)), [fmt.name for fmt in formats])
    powers = range(-24, right, 4)
    axes.set_xticks(powers, [f"$2^{{{power}}}$" for power in powers])
    axes.set(xlim=(left, right), ylim=(len(formats) - 0.4, -0.6), axisbelow=True)
    axes.set_title("Every positive value. e8m0 and bf16 run on past both edges.", loc="left")
    axes.grid(axis="x", color="#eaeef2")
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    keys = [plt.Line2D([], [], color=colour) for colour in (subnormal, normal)]
    axes.legend(keys, ["subnormal", "normal"], loc="upper left", frameon=False)
    figure.savefig(path, dpi=130)


if __name__ == "__main__":
    (DOCS / "api.md").write_text(api_page())
    draw_formats(DOCS / "formats.png")
