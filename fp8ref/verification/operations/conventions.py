"""Formats and modes that differ from a given one in a single way, and the words for each."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ...formats import DETERMINISTIC, ROUNDINGS, SPECIALS, Format, Mode, named_formats

_ROUNDING_WORDS = {
    "nearest_even": "rounding to nearest, ties to even",
    "nearest_away": "rounding to nearest, ties away from zero",
    "nearest_zero": "rounding to nearest, ties toward zero",
    "toward_zero": "truncation (rounding toward zero)",
    "toward_positive": "rounding toward positive",
    "toward_negative": "rounding toward negative",
    "to_odd": "rounding to odd",
}
_CHANGES: dict[str, dict[Any, str]] = {
    "saturate": {
        True: "saturation",
        "propagate": "saturation of overflow but not of Inf",
        False: "no saturation",
    },
    "flush": {
        "after": "subnormal results flushed to zero (judged after rounding)",
        "before": "subnormal results flushed to zero (judged before rounding)",
        False: "no flushing of subnormal results",
    },
    "flush_inputs": {
        True: "subnormal operands flushed to zero",
        False: "no flushing of subnormal operands",
    },
    "tininess": {
        "before": "tininess judged before rounding",
        "after": "tininess judged after rounding",
    },
}


def mode_changes(mode: Mode) -> Iterator[tuple[str, Any, str]]:
    """A keyword, another value for it, and a phrase."""
    roundings = ROUNDINGS[len(DETERMINISTIC) :] if mode.stochastic else DETERMINISTIC
    words = {name: _ROUNDING_WORDS.get(name, f"{name} rounding") for name in roundings}
    for key, phrases in {"rounding": words, **_CHANGES}.items():
        for value, phrase in phrases.items():
            if value != getattr(mode, key):
                yield key, value, phrase


def format_words(fmt: Format) -> str:
    shape = f"E{fmt.exponent_bits}M{fmt.mantissa_bits}"
    families = {
        "ieee": f"IEEE-style {shape}",
        "fn": f"{'OCP ' * (fmt.name == 'e4m3')}{shape} (no Inf, NaN at all ones)",
        "fnuz": f"FNUZ {shape} (no Inf, NaN at {fmt.sign_bit:X})",
        "none": f"{shape} with no Inf or NaN",
    }
    return f"{families.get(fmt.specials, f'P3109 {shape}')}, max {fmt.max:g}, bias {fmt.bias}"


def format_variants(fmt: Format) -> Iterator[tuple[dict[str, Any], str]]:
    """Fields to change in a format, leaving its width, and a phrase."""
    named = [
        other for other in named_formats() if (other.bits, other.signed) == (fmt.bits, fmt.signed)
    ]
    keys = ("exponent_bits", "mantissa_bits", "bias", "specials")
    options = [{key: getattr(other, key) for key in keys} for other in named]
    options += [{"bias": fmt.bias + step} for step in (1, -1, 2, -2)]
    options += [{"specials": s, "bias": fmt.bias + step} for step in (0, 1) for s in SPECIALS]
    seen = {fmt}
    for changes in options:
        with suppress(ValueError):
            if (variant := replace(fmt, **changes)) not in seen:
                seen.add(variant)
                yield changes, format_words(variant)
