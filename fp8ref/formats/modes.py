"""`Mode`: every choice that a rounding makes, resolved from keywords and a profile."""

import enum
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from .arguments import as_choice, as_integer
from .format import Format
from .profiles import PROFILES
from .typos import suggestion

DETERMINISTIC = (
    "nearest_even",
    "nearest_away",
    "nearest_zero",
    "toward_zero",
    "toward_positive",
    "toward_negative",
    "to_odd",
)
ROUNDINGS = (*DETERMINISTIC, "stochastic_a", "stochastic_b", "stochastic_c")

DEFAULT_RANDOM_BITS = 16  # where they come from a seed

_CHOICES: dict[str, tuple[Any, ...]] = {
    "rounding": (*ROUNDINGS, "stochastic"),
    "saturate": (False, True, "propagate"),
    "flush": (False, "before", "after"),
    "flush_inputs": (False, True),
    "tininess": ("before", "after"),
}
# Other libraries' words for our keywords, which no likeness of spelling would find.
_SYNONYMS = {
    "mode": "rounding",
    "rnd": "rounding",
    "round": "rounding",
    "sat": "saturate",
    "seed": "rng",
    "srbits": "random",
    "srnumbits": "random_bits",
}


class Flags(enum.IntFlag):
    """IEEE 754's exception flags, in TestFloat's order.

    >>> Flags(5)
    <Flags.INEXACT|OVERFLOW: 5>
    """

    INEXACT = 1
    UNDERFLOW = 2
    OVERFLOW = 4
    DIVIDE_BY_ZERO = 8
    INVALID = 16


class ModeKeywords(TypedDict, total=False):
    """What callers pass. None leaves a choice to the profile or the default."""

    rounding: str | None
    saturate: bool | Literal["propagate"] | None
    flush: Literal[False, "before", "after"] | None
    flush_inputs: bool | None
    tininess: Literal["before", "after"] | None
    nan: int | None
    random_bits: int | None
    profile: str | None


@dataclass(frozen=True)
class Mode:
    rounding: str = "nearest_even"
    saturate: bool | str = False
    flush: bool | str = False
    flush_inputs: bool = False
    tininess: str = "after"
    nan: int | None = None
    random_bits: int | None = None
    # Only profiles choose these.
    signed_nan: bool = False  # `nan` takes the operand's sign
    ignore_sign: bool = False  # an unsigned format takes the magnitude, and clamps a missing zero
    quiet_fp8: bool = False  # no NaN of 8 bits or fewer signals

    def __hash__(self) -> int:
        """Modes key a cache on every call, so this looks only at what usually differs."""
        return hash((self.rounding, self.saturate, self.nan))

    @property
    def stochastic(self) -> bool:
        return self.rounding not in DETERMINISTIC

    def changes(self) -> dict[str, Any]:
        """The rounding, whose default depends on the format, and any other field that is set."""
        changed = {key: value for key, value in vars(self).items() if value != getattr(Mode, key)}
        return {"rounding": self.rounding} | changed


def _profile(name: Any, fmt: Format) -> dict[str, Any]:
    formats = PROFILES[as_choice("profile", name, tuple(PROFILES))]
    if fmt.name not in formats:
        raise ValueError(f"profile {name!r} has no format {fmt}: it covers {', '.join(formats)}")
    return formats[fmt.name]


def _checked(key: str, value: Any, fmt: Format) -> dict[str, Any]:
    if key == "nan":
        if as_integer(key, value) >> fmt.bits:
            raise ValueError(f"nan must be a code of {fmt}, 0 to {2**fmt.bits - 1:#x}, not {value}")
        return {"nan": int(value), "signed_nan": False}
    if key == "random_bits":
        if not 1 <= as_integer(key, value) <= 64:
            raise ValueError(f"random_bits must be 1 to 64, not {value}")
        return {key: int(value)}
    choice = as_choice(key, value, _CHOICES[key])
    return {key: "stochastic_c" if choice == "stochastic" else choice}


def get_mode(fmt: Format, /, **keywords: Any) -> Mode:
    """The mode for results in `fmt`: its defaults, then the profile, then the other keywords."""
    known = ModeKeywords.__annotations__
    if unknown := keywords.keys() - known.keys():
        word = min(unknown)
        hint = suggestion(_SYNONYMS.get(word, word), {*known, *_SYNONYMS.values()} - {word})
        raise TypeError(f"unknown mode keyword {word!r}{hint}: choose from {', '.join(known)}")
    given = {key: value for key, value in keywords.items() if value is not None}

    is_e8m0 = (fmt.bits, fmt.exponent_bits, fmt.zero) == (8, 8, False)
    choices: dict[str, Any] = {"rounding": "nearest_away"} if is_e8m0 else {}
    if "profile" in given:
        choices |= _profile(given.pop("profile"), fmt)
    for key, value in given.items():
        choices |= _checked(key, value, fmt)

    mode = Mode(**choices)
    if mode.random_bits and not mode.stochastic:
        raise ValueError(f"random_bits needs a stochastic rounding, not {mode.rounding!r}")
    if mode.flush and not fmt.zero:
        raise ValueError(f"flush needs a zero to flush to, and {fmt} has none")
    return mode
