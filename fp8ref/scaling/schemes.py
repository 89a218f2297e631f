"""`Scheme`: an element format, a block shape, a scale format and a rule for the scales."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

from ..formats import Format, FormatLike, get_format
from ..formats.arguments import as_choice, as_integer

POWER_RULES = ("floor", "ceil", "even", "rceil")
TWO_LEVEL_RULES = ("transformer_engine", "torchao", "modelopt")
RULES = ("amax", *POWER_RULES, *TWO_LEVEL_RULES)  # in the order of scaling.h
# The rules that each scale format takes, its default first.
_RULES_OF = {"f32": ("amax", *POWER_RULES), "e8m0": POWER_RULES, "e4m3": TWO_LEVEL_RULES}

# Symmetric integers round like these sign-and-magnitude formats, which have the same values.
INTEGERS = {
    "int8": Format(1, 6, -5, specials="none"),
    "int4": Format(1, 2, -1, specials="none"),
    "mxint8": Format(1, 6, 1, specials="none"),
}

Block: TypeAlias = int | Sequence[int | None] | None


def _extent(size: Any) -> int | None:
    if size is None or as_integer("a block size", size) == -1:
        return None
    if size < 1:
        raise ValueError(f"a block size must be at least 1, or None for the whole axis, not {size}")
    return int(size)


@dataclass(frozen=True, init=False)
class Scheme:
    """How an array is split into blocks, and how each block's scale is chosen and stored.

    element: a float format of up to 16 bits, "int8", "int4" or "mxint8".
    block: None for one scale; a length, along one axis; or lengths for the last axes, where None
        is the whole axis.
    scale_format: "f32", "e8m0", or "e4m3" with a float32 scale for the tensor as well.
    scale_rule: "amax" (for "f32"); "floor", "ceil", "even" or "rceil" (powers of two); or
        "transformer_engine", "torchao" or "modelopt" (for "e4m3").

    >>> Scheme("e2m1", 32, "e8m0").name, Scheme("e4m3", (128, 128)).scale_rule
    ('mxfp4', 'amax')
    """

    element: Format | str
    block: int | tuple[int | None, ...] | None
    scale_format: Format
    scale_rule: str

    def __init__(
        self,
        element: FormatLike,
        block: Block = None,
        scale_format: FormatLike = "f32",
        scale_rule: str | None = None,
    ) -> None:
        fields = vars(self)  # frozen, so ordinary assignment would be refused
        integer = isinstance(element, str) and element.lower() in INTEGERS
        fields["element"] = str(element).lower() if integer else get_format(element)
        fields["block"] = (
            tuple(map(_extent, block)) if isinstance(block, Sequence) else _extent(block)
        )
        if block is not None and self.block is None:
            fields["block"] = (None,)
        scale_name = get_format(scale_format).name.replace("ue4m3", "e4m3")
        fields["scale_format"] = get_format(as_choice("scale_format", scale_name, tuple(_RULES_OF)))
        rules = _RULES_OF[scale_name]
        fields["scale_rule"] = as_choice(
            f"scale_rule, for {scale_name} scales,", scale_rule or rules[0], rules
        )
        fmt = self.element_format
        if not (
            fmt.signed
            and fmt.zero
            and fmt.bits <= 16
            and fmt.smallest_subnormal >= 2**-60
            and fmt.magnitude(fmt.top_code) < 2**60
        ):
            raise ValueError(
                "elements need a sign, a zero, at most 16 bits and values within 2**60 "
                f"either way, unlike {fmt}"
            )

    def __hash__(self) -> int:
        """Schemes key caches on the path of every call, so this leaves out the slower fields."""
        return hash((self.block, self.scale_rule))

    @property
    def integer(self) -> bool:
        return isinstance(self.element, str)

    @cached_property
    def element_format(self) -> Format:
        """For integers, the sign-and-magnitude format with their width and their values."""
        return INTEGERS[self.element] if isinstance(self.element, str) else self.element

    @cached_property
    def name(self) -> str:
        for name, scheme in SCHEMES.items():
            if (
                vars(self).items()
                >= {k: getattr(scheme, k) for k in ("element", "block", "scale_format")}.items()
            ):
                return name if scheme == self else f"{name} ({self.scale_rule})"
        blocks = "the tensor" if self.block is None else f"block {self.block}"
        return f"{self.element} with one {self.scale_format} scale ({self.scale_rule}) for {blocks}"

    def __str__(self) -> str:
        return self.name


SCHEMES = {
    "mxfp8": Scheme("e4m3", 32, "e8m0"),
    "mxfp8_e5m2": Scheme("e5m2", 32, "e8m0"),
    "mxfp6_e2m3": Scheme("e2m3", 32, "e8m0"),
    "mxfp6_e3m2": Scheme("e3m2", 32, "e8m0"),
    "mxfp4": Scheme("e2m1", 32, "e8m0"),
    "mxint8": Scheme("mxint8", 32, "e8m0"),
    "nvfp4": Scheme("e2m1", 16, "e4m3"),
    "fp8_channel": Scheme("e4m3", (1, None)),
    "fp8_block": Scheme("e4m3", (128, 128)),
}
_ALIASES = {"mxfp8_e4m3": "mxfp8", "mxfp4_e2m1": "mxfp4"}

SchemeLike: TypeAlias = Scheme | FormatLike


def named_scheme(name: str) -> Scheme | None:
    name = name.strip().lower().replace("-", "_")
    return SCHEMES.get(_ALIASES.get(name, name))


def get_scheme(
    spec: SchemeLike,
    block: Block = None,
    scale_format: FormatLike | None = None,
    scale_rule: str | None = None,
) -> Scheme:
    """A named scheme, a Scheme, or an element format with one scale; then any changes to it.

    >>> get_scheme("mxfp4", block=16) == Scheme("e2m1", 16, "e8m0")
    True
    """
    scheme = spec if isinstance(spec, Scheme) else isinstance(spec, str) and named_scheme(spec)
    if not scheme:
        try:
            scheme = Scheme(spec)  # type: ignore[arg-type]
        except ValueError as error:
            raise ValueError(
                f"{error}. The named schemes are {', '.join(SCHEMES)}, int8 and int4"
            ) from None
    changes: dict[str, Any] = {} if block is None else {"block": block}
    if scale_format is not None or scale_rule is not None:
        changes |= {"scale_format": scale_format or scheme.scale_format, "scale_rule": scale_rule}
    return replace(scheme, **changes) if changes else scheme
