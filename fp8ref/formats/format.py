"""`Format`: a minifloat's description, and the limits that follow from it."""

import sys
from bisect import bisect_left
from dataclasses import KW_ONLY, dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from numbers import Real
from typing import Any, TypeAlias, cast

import numpy as np

from . import names
from .arguments import as_choice, as_integer
from .typos import suggestion

SPECIALS = ("ieee", "fn", "fnuz", "none", "p3109e", "p3109f")
_BOTH_ZEROS = ("ieee", "fn", "none")  # the others keep NaN in the place of -0


def _as_field(name: str, value: Any) -> int:
    """Later messages quote the number, and Python refuses to print a vast one."""
    if (bits := (integer := as_integer(name, value)).bit_length()) > 64:
        raise ValueError(f"{name} is far out of range: it is a {bits}-bit number")
    return integer


def _as_real(name: str, value: Any) -> Any:
    """A number that compares exactly with a float."""
    if isinstance(value, np.generic):
        if np.can_cast(value.dtype, np.longdouble) and value.dtype != bool:
            return value.item()
    elif isinstance(value, Real) and not isinstance(value, bool):
        return value
    raise TypeError(f"{name} must be a float or an integer, not {value!r:.80}")


@dataclass(frozen=True, init=False)
class Format:
    """A binary floating-point format of 2 to 32 bits.

    `specials` says where NaN and Inf sit, and sets the default bias. Without `subnormals`, the
    codes with exponent 0 are all zero or, with `zero=False`, an ordinary binade. `max_value` lowers
    the point at which results overflow; the codes above it still decode.

    >>> Format(4, 3).max, Format(4, 3, specials="fn").max
    (240.0, 448.0)
    """

    exponent_bits: int
    mantissa_bits: int
    bias: int
    _: KW_ONLY
    signed: bool
    specials: str
    subnormals: bool
    zero: bool
    max_value: float | None

    def __init__(
        self,
        exponent_bits: int,
        mantissa_bits: int,
        bias: int | None = None,
        *,
        signed: bool = True,
        specials: str = "ieee",
        subnormals: bool = True,
        zero: bool = True,
        max_value: float | None = None,
    ) -> None:
        fields = vars(self)  # frozen, so ordinary assignment would be refused
        fields["exponent_bits"] = _as_field("exponent_bits", exponent_bits)
        fields["mantissa_bits"] = _as_field("mantissa_bits", mantissa_bits)
        fields["specials"] = as_choice("specials", specials, SPECIALS)
        for name, value in (("signed", signed), ("subnormals", subnormals), ("zero", zero)):
            fields[name] = as_choice(name, value, (False, True))
        self._check_shape()
        default = names.default_bias(self.exponent_bits, self.specials)
        fields["bias"] = default if bias is None else _as_field("bias", bias)
        self._check_range()
        fields["max_value"] = self._checked_max(max_value)
        if self.bits > 32 and self._fields not in names.NAMES_OF:
            raise ValueError(f"a format has 2 to 32 bits, not {self.bits}")

    def _check_shape(self) -> None:
        if self.exponent_bits < 1 or self.mantissa_bits < 0:
            raise ValueError("a format needs exponent_bits >= 1 and mantissa_bits >= 0")
        if not 2 <= self.bits <= 32 and (self.exponent_bits, self.mantissa_bits) != (11, 52):
            raise ValueError(f"a format has 2 to 32 bits, not {self.bits}")
        if self.specials == "fnuz" and not self.signed:
            raise ValueError("specials='fnuz' keeps NaN in the sign bit; unsigned, use 'fn'")
        if not self.zero and (self.subnormals or self.specials not in _BOTH_ZEROS):
            raise ValueError(
                "zero=False needs subnormals=False, and specials 'ieee', 'fn' or 'none'"
            )

    def _check_range(self) -> None:
        if self.top_code < self._smallest_code:
            raise ValueError("this format has no positive finite value: give it more bits")
        top_field = max(self.top_code >> self.mantissa_bits, self.zero)
        highest = top_field - self.bias - (self.top_code < self._smallest_normal_code)
        lowest = self.min_exponent - self.mantissa_bits
        if highest > 1023 or lowest < -1074:
            raise ValueError(
                f"with {self.exponent_bits} exponent bits and bias {self.bias}, values span "
                f"2**{lowest} to 2**{highest}; they must fit float64, 2**-1074 to 2**1023"
            )

    def _checked_max(self, value: float | None) -> float | None:
        if value is None:
            return None
        number = _as_real("max_value", value)
        code = self._code_at_least(float(min(max(number, 0), sys.float_info.max)))
        if (own := float(self.magnitude(code))) != number:
            raise ValueError(f"max_value must be a positive value of the format, such as {own}")
        return None if code == self.top_code else own

    def _code_at_least(self, value: float) -> int:
        codes = range(self._smallest_code, self.top_code)
        return codes.start + bisect_left(codes, True, key=lambda c: self.magnitude(c) >= value)

    @property
    def _fields(self) -> names.Fields:
        return names.Fields(*(getattr(self, field) for field in names.Fields._fields))

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        """Formats key every cache. Integers alone, so that it stays valid in a pickle."""
        return hash((self.exponent_bits, self.mantissa_bits, self.bias, self.max_code))

    def __str__(self) -> str:
        return self.name

    @cached_property
    def name(self) -> str:
        """Text that `get_format` turns back into this format."""
        return names.spell(self._fields)

    @property
    def bits(self) -> int:
        return self.signed + self.exponent_bits + self.mantissa_bits

    @cached_property
    def code_dtype(self) -> np.dtype[Any]:
        """The smallest unsigned integer type that holds a code."""
        return np.dtype(next(f"u{size}" for size in (1, 2, 4, 8) if self.bits <= 8 * size))

    @cached_property
    def dtype(self) -> np.dtype[Any] | None:
        """The NumPy or ml_dtypes type that has this format, if there is one."""
        import ml_dtypes  # slow to load, and formats alone do not need it

        for name in names.NAMES_OF.get(self._fields, ())[1:2]:
            if scalar_type := getattr(ml_dtypes, name, None) or getattr(np, name, None):
                return cast(np.dtype[Any], np.dtype(scalar_type))
        return None

    # Codes.

    @property
    def p3109(self) -> bool:
        return self.specials.startswith("p3109")

    @property
    def sign_bit(self) -> int:
        """0 for an unsigned format."""
        return self.signed << (self.bits - 1)

    @property
    def has_negative_zero(self) -> bool:
        return self.signed and self.zero and self.specials in _BOTH_ZEROS

    @property
    def _ones(self) -> int:
        return (1 << (self.exponent_bits + self.mantissa_bits)) - 1

    @cached_property
    def nan_code(self) -> int | None:
        """The NaN that encoding gives by default, before any sign."""
        if self.specials == "ieee":
            quiet_bit = (1 << self.mantissa_bits) // 2
            return self._ones + 1 - quiet_bit if quiet_bit else None
        if self.specials == "none":
            return None
        return self.sign_bit if self.signed and self.specials != "fn" else self._ones

    @cached_property
    def inf_code(self) -> int | None:
        if self.specials == "ieee":
            return self._ones + 1 - (1 << self.mantissa_bits)
        return self._ones - (not self.signed) if self.specials == "p3109e" else None

    @cached_property
    def top_code(self) -> int:
        """The largest positive code that decodes to a number."""
        specials = (code for code in (self.inf_code, self.nan_code) if code is not None)
        return min(specials, default=self._ones + 1) - 1

    @cached_property
    def max_code(self) -> int:
        """The code of `max`: `top_code`, unless `max_value` lowers it."""
        return self.top_code if self.max_value is None else self._code_at_least(self.max_value)

    @property
    def _smallest_normal_code(self) -> int:
        return self.zero << self.mantissa_bits

    @property
    def _smallest_code(self) -> int:
        return 1 if self.subnormals else self._smallest_normal_code

    # Values.

    def magnitude(self, code: int) -> Fraction:
        """The exact value of a code with no sign bit, read as an ordinary number."""
        field, mantissa = divmod(code, 1 << self.mantissa_bits)
        fraction = Fraction(mantissa, 1 << self.mantissa_bits)
        if field > 0 or not self.zero:
            return (1 + fraction) * Fraction(2) ** (field - self.bias)
        return fraction * Fraction(2) ** self.min_exponent if self.subnormals else Fraction(0)

    @property
    def min_exponent(self) -> int:
        """The exponent of the smallest normal value."""
        return self.zero - self.bias

    @cached_property
    def max(self) -> float:
        return float(self.magnitude(self.max_code))

    @property
    def min(self) -> float:
        """The lowest finite value."""
        return -self.max if self.signed else float(self.magnitude(0))

    @cached_property
    def smallest_normal(self) -> float:
        """Inf where that is beyond float64, as it may be in a format of subnormals alone."""
        return float(Fraction(2) ** self.min_exponent) if self.min_exponent < 1024 else np.inf

    @property
    def smallest_subnormal(self) -> float:
        """The smallest positive value, which is normal in a format without subnormals."""
        return float(self.magnitude(self._smallest_code))

    @property
    def eps(self) -> float:
        """The spacing of normal values, relative to the power of two below them."""
        return float(Fraction(1, 1 << self.mantissa_bits))


FormatLike: TypeAlias = Format | str | np.dtype[Any] | type


@lru_cache(maxsize=1024)
def _parse(text: str) -> Format:
    return Format(**names.parse(text)._asdict())


def get_format(spec: FormatLike) -> Format:
    """The format for a name, a text form, a NumPy or ml_dtypes type, or a Format.

    >>> get_format("E4M3,bias=11,specials=fnuz") == get_format("float8_e4m3b11fnuz")
    True
    """
    if isinstance(spec, Format):
        return spec
    if isinstance(spec, str):
        return _parse(spec)
    if isinstance(spec, np.dtype | type):
        return _parse(np.dtype(spec).name)
    shown = f"{spec!r:.80}"
    hint = suggestion(shown.removeprefix("torch."), names.BY_NAME)
    raise TypeError(
        f"a format is a name such as 'e4m3', a NumPy dtype or a Format, not {shown}{hint}"
    )


def named_formats() -> list[Format]:
    """The catalogue, apart from the P3109 family, whose names follow a pattern."""
    return [get_format(aliases[0]) for aliases in names.CATALOGUE]


F32, F64 = get_format("f32"), get_format("f64")
