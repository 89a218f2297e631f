"""The catalogue of format names, and the text form that spells any other format."""

import re
from typing import Any, NamedTuple

from .typos import suggestion

_LONGEST_TEXT = 256  # over twice the longest that `spell` gives


class Fields(NamedTuple):
    """The arguments of `Format`."""

    exponent_bits: int
    mantissa_bits: int
    bias: int
    specials: str = "ieee"
    signed: bool = True
    subnormals: bool = True
    zero: bool = True
    max_value: float | None = None


# The name that is printed, the NumPy or ml_dtypes name, and any others.
CATALOGUE: dict[tuple[str, ...], Fields] = {
    ("e4m3", "float8_e4m3fn", "e4m3fn"): Fields(4, 3, 7, "fn"),
    ("e5m2", "float8_e5m2"): Fields(5, 2, 15),
    ("e4m3ieee", "float8_e4m3"): Fields(4, 3, 7),
    ("e3m4", "float8_e3m4"): Fields(3, 4, 3),
    ("e4m3fnuz", "float8_e4m3fnuz"): Fields(4, 3, 8, "fnuz"),
    ("e5m2fnuz", "float8_e5m2fnuz"): Fields(5, 2, 16, "fnuz"),
    ("e4m3b11fnuz", "float8_e4m3b11fnuz"): Fields(4, 3, 11, "fnuz"),
    ("e3m2", "float6_e3m2fn", "e3m2fn"): Fields(3, 2, 3, "none"),
    ("e2m3", "float6_e2m3fn", "e2m3fn"): Fields(2, 3, 1, "none"),
    ("e2m1", "float4_e2m1fn", "e2m1fn"): Fields(2, 1, 1, "none"),
    ("e8m0", "float8_e8m0fnu", "e8m0fnu", "ue8m0"): Fields(
        8, 0, 127, "fn", signed=False, subnormals=False, zero=False
    ),
    ("ue5m3", "float8_e5m3fnu", "e5m3fnu"): Fields(5, 3, 15, "fn", signed=False),
    ("ue4m3",): Fields(4, 3, 7, "fn", signed=False),
    ("f16", "float16", "binary16", "fp16", "half"): Fields(5, 10, 15),
    ("bf16", "bfloat16"): Fields(8, 7, 127),
    ("tf32", "tensorfloat32", "tfloat32"): Fields(8, 10, 127),
    ("f32", "float32", "binary32", "fp32", "single"): Fields(8, 23, 127),
    ("f64", "float64", "binary64", "fp64", "double"): Fields(11, 52, 1023),
}
BY_NAME = {name: fields for names, fields in CATALOGUE.items() for name in names}
NAMES_OF = {fields: names for names, fields in CATALOGUE.items()}

# No leading zero: "e04m3" would slip past the catalogue, and be another format than "e4m3".
_WIDTH = "(0|[1-9][0-9]?)"
_TRUTH = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_OPTIONS: dict[str, Any] = {
    "bias": int,
    "specials": str,
    "signed": _TRUTH.__getitem__,
    "subnormals": _TRUTH.__getitem__,
    "zero": _TRUTH.__getitem__,
    "max_value": float,
}


def default_bias(exponent_bits: int, specials: str) -> int:
    ieee_bias = (1 << exponent_bits) // 2 - 1
    return ieee_bias + (specials in ("fnuz", "p3109e", "p3109f"))


def _p3109(bits: int, precision: int, signed: bool, domain: str) -> Fields:
    if not (3 <= bits <= 32 and 1 <= precision <= bits - signed):
        raise ValueError(
            f"there is no P3109 format with {bits} bits and precision {precision}: the width is "
            "3 to 32, and the precision is 1 to the width, less one if signed"
        )
    exponent_bits, specials = bits - signed - (precision - 1), f"p3109{domain}"
    bias = default_bias(exponent_bits, specials)
    return Fields(exponent_bits, precision - 1, bias, specials, signed)


def _named(name: str) -> Fields:
    if name in BY_NAME:
        return BY_NAME[name]
    if match := re.fullmatch(f"e{_WIDTH}m{_WIDTH}", name):
        return Fields(int(match[1]), int(match[2]), default_bias(int(match[1]), "ieee"))
    if match := re.fullmatch(f"binary{_WIDTH}p{_WIDTH}([su])([ef])", name):
        return _p3109(int(match[1]), int(match[2]), match[3] == "s", match[4])
    if name.startswith(("mx", "nv")):
        raise ValueError(f"unknown format {name!r}: MX and NVFP4 name schemes, for quantize")
    # A bare width is no slip of the keys: fp4 does not mean fp64.
    hint = "" if re.fullmatch("(f|fp|float)[0-9]+", name) else suggestion(name, BY_NAME)
    raise ValueError(
        f"unknown format {name!r}{hint}: "
        f"choose from {', '.join(names[0] for names in CATALOGUE)}; "
        "an ml_dtypes name such as float8_e4m3fn; a P3109 name such as Binary8p4se; "
        "or eXmY with options, such as e4m3,bias=11,specials=fnuz"
    )


def parse(text: str) -> Fields:
    if len(text) > _LONGEST_TEXT or not text.isascii():
        raise ValueError(
            f"a format's text is ASCII, of at most {_LONGEST_TEXT} characters, not {text[:40]!a}"
            + "..." * (len(text) > 40)
        )
    name, *options = (part.strip() for part in text.lower().split(","))
    fields = _named(name)
    for option in options:
        key, _, value = (part.strip() for part in option.partition("="))
        try:
            fields = fields._replace(**{key: _OPTIONS[key](value)})
        except (KeyError, ValueError):
            raise ValueError(
                f"bad option {option!r} in format {text!r}: the options are bias=INTEGER, "
                "specials=NAME, signed=BOOL, subnormals=BOOL, zero=BOOL and max_value=NUMBER"
            ) from None
    return fields


def spell(fields: Fields) -> str:
    """The text that `parse` turns back into these fields."""
    if fields in NAMES_OF:
        return NAMES_OF[fields][0]
    exponent_bits, mantissa_bits, _, specials, signed, *_ = fields
    bits, domain = exponent_bits + mantissa_bits + signed, specials.removeprefix("p3109")
    if (
        domain != specials
        and bits >= 3
        and fields == _p3109(bits, mantissa_bits + 1, signed, domain)
    ):
        return f"Binary{bits}p{mantissa_bits + 1}{'s' if signed else 'u'}{domain}"

    name = f"e{exponent_bits}m{mantissa_bits}"
    base = _named(name)
    options = [
        f"{key}={str(value).lower()}"
        for key, value in fields._asdict().items()
        if key in ("bias", "specials") or value != getattr(base, key)
    ]
    return ",".join([name, *options])
