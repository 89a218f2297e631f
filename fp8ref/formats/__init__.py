"""Formats and modes, as frozen data."""

from .format import F32, F64, SPECIALS, Format, FormatLike, get_format, named_formats
from .modes import DETERMINISTIC, ROUNDINGS, Flags, Mode, ModeKeywords, get_mode
from .profiles import PROFILES

__all__ = [
    "DETERMINISTIC",
    "F32",
    "F64",
    "PROFILES",
    "ROUNDINGS",
    "SPECIALS",
    "Flags",
    "Format",
    "FormatLike",
    "Mode",
    "ModeKeywords",
    "get_format",
    "get_mode",
    "named_formats",
]
