"""How a dot-product unit adds up its products."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .._core import MAX_GROUP
from ..codec.dtypes import FLOAT32, holds
from ..formats import DETERMINISTIC, F32, Format, FormatLike, get_format
from ..formats.arguments import as_choice, as_integer

_TERM_ROUNDINGS = ("toward_zero", "toward_negative", "toward_positive", "nearest_even")
_MAX_ALIGNMENT_BITS = 40  # so that a group's sum of integers is exact in float64


@dataclass(frozen=True, kw_only=True)
class Accumulator:
    """How a dot product is summed.

    Products are exact. Each `group` of them is added to the running sum with one rounding.

    group: products per step, or None for all. With 1 and no alignment, a chain of fused
        multiply-adds.
    alignment_bits: if given, each product and the running sum is first rounded, by
        `term_rounding`, to this many bits below the largest exponent in the group.
    format, rounding: the running sum's. Its values must fit float32.
    promote_every: start a fresh sum after this many products, and add the sums in float32.
    nan: the float32 bit pattern of a NaN result.

    >>> Accumulator(group=1, format="f16").format.bits
    16
    """

    group: int | None = None
    alignment_bits: int | None = None
    term_rounding: str = "toward_zero"
    format: FormatLike = F32
    rounding: str = "nearest_even"
    promote_every: int | None = None
    nan: int = 0x7FC00000

    def __post_init__(self) -> None:
        fields = vars(self)  # frozen, so ordinary assignment would be refused
        fields["format"] = fmt = get_format(self.format)
        fields["rounding"] = as_choice("rounding", self.rounding, DETERMINISTIC)
        fields["term_rounding"] = as_choice("term_rounding", self.term_rounding, _TERM_ROUNDINGS)
        for name, least in (("group", 1), ("promote_every", 1), ("alignment_bits", 0), ("nan", 0)):
            if fields[name] is not None or name == "nan":
                fields[name] = as_integer(name, fields[name])
                if fields[name] < least:
                    raise ValueError(f"{name} must be at least {least}, not {fields[name]}")
        if not (holds(FLOAT32, fmt) and fmt.signed and fmt.zero and fmt.nan_code):
            raise ValueError(
                f"a sum's format needs a sign, a zero and a NaN, and must fit float32, unlike {fmt}"
            )
        if self.nan >> 32 or not np.isnan(np.uint32(self.nan).view(np.float32)):
            raise ValueError(f"nan must be the bit pattern of a float32 NaN, not {self.nan:#x}")
        if self.alignment_bits is not None and not (
            self.alignment_bits <= _MAX_ALIGNMENT_BITS and self.group and self.group <= MAX_GROUP
        ):
            raise ValueError(
                f"alignment_bits may be up to {_MAX_ALIGNMENT_BITS}, "
                f"and needs a group of 1 to {MAX_GROUP}"
            )

    def __str__(self) -> str:
        """What `get_accumulator` reads: a preset's name, or the fields that are set."""
        named = [name for name, preset in PRESETS.items() if preset == self]
        changed = {
            key: value for key, value in vars(self).items() if value != getattr(Accumulator, key)
        }
        # A format's own text has commas, so it goes last.
        fields = sorted(changed.items(), key=lambda item: item[0] == "format")
        return named[0] if named else ",".join(f"{key}={value}" for key, value in fields)

    @property
    def sum_format(self) -> Format:
        return get_format(self.format)


def _nvidia_fp8(group: int, promote_every: int | None = None) -> Accumulator:
    return Accumulator(
        group=group,
        alignment_bits=13,
        format=Format(8, 13),
        rounding="toward_zero",
        promote_every=promote_every,
        nan=0x7FFFFFFF,
    )


# Measured on FP8 operands alone: the same chips treat wider ones differently.
FP8_PRESETS = {
    "h100_wgmma": _nvidia_fp8(32),
    "h100_scaled_mm": _nvidia_fp8(32, promote_every=128),
    "ada_mma": _nvidia_fp8(16),
}
PRESETS = {
    "exact": Accumulator(),
    **{f"fma_{name}": Accumulator(group=1, format=name) for name in ("f32", "f16", "bf16")},
    **FP8_PRESETS,
}


def _parse(text: str) -> Accumulator:
    numbers, _, fmt = text.partition("format=")
    fields: dict[str, Any] = {"format": fmt} if fmt else {}
    for key, _, value in (item.partition("=") for item in numbers.split(",") if item):
        as_choice("an accumulator's field", key, tuple(Accumulator.__annotations__))
        try:
            fields[key] = value if key.endswith("rounding") else int(value, 0)
        except ValueError:
            raise ValueError(f"an accumulator's {key} is an integer, not {value!r}") from None
    return Accumulator(**fields)


def get_accumulator(spec: str | Accumulator, formats: tuple[Format, ...]) -> Accumulator:
    """The accumulator for operands of these formats. "fma_FORMAT" works for any format."""
    name = spec.lower() if isinstance(spec, str) else ""
    if name in FP8_PRESETS and not {fmt.name for fmt in formats} <= {"e4m3", "e5m2"}:
        raise ValueError(
            f"{name} takes e4m3 and e5m2 operands; for others, describe an Accumulator"
        )
    if "=" in name and not name.startswith("fma_"):
        spec = _parse(name)
    if name.startswith("fma_") and name not in PRESETS:
        return Accumulator(group=1, format=name.removeprefix("fma_"))
    chosen = (
        spec
        if isinstance(spec, Accumulator)
        else PRESETS[as_choice("accumulator", spec, tuple(PRESETS))]
    )
    for fmt in formats:
        if chosen.alignment_bits is not None and not holds(FLOAT32, fmt):
            raise ValueError(f"alignment needs operands whose values fit float32, unlike {fmt}")
    return chosen
