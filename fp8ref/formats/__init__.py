"""Formats and modes, as frozen data."""

from .format import F32, F64, SPECIALS, Format, FormatLike, get_format, named_formats
from .modes import (
    DEFAULT_RANDOM_BITS,
    DETERMINISTIC,
    ROUNDINGS,
    Flags,
    Mode,
    ModeKeywords,
    get_mode,
)
from .operations import OPERANDS, Ordering
from .profiles import PROFILES

__all__ = [
    "DEFAULT_RANDOM_BITS",
    "DETERMINISTIC",
    "F32",
    "F64",
    "OPERANDS",
    "PROFILES",
    "ROUNDINGS",
    "SPECIALS",
    "Flags",
    "Format",
    "FormatLike",
    "Mode",
    "ModeKeywords",
    "Ordering",
    "get_format",
    "get_mode",
    "named_formats",
]
