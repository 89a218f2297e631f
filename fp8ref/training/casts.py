"""`Cast`: a format or a scheme with its modes, as a function from values to values."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from ..codec.calls import Call
from ..codec.dtypes import FORMAT_OF, native
from ..codec.functions import astype
from ..codec.operands import Array, as_array
from ..codec.resolve import call_for, result_format
from ..codec.seeds import RandomLike
from ..formats import Format, get_mode
from ..scaling.functions import fake_quantize
from ..scaling.schemes import INTEGERS, Scheme, SchemeLike, get_scheme, named_scheme

_SCHEME_KEYWORDS = ("block", "scale_format", "scale_rule")
_PLACING_KEYWORDS = ("axis", "channel_axis", "scale", "tensor_scale")


def _needs_scales(fmt: SchemeLike, keywords: dict[str, Any]) -> bool:
    named = isinstance(fmt, str) and (named_scheme(fmt) or fmt.lower() in INTEGERS)
    asked = keywords.keys() & {*_SCHEME_KEYWORDS, *_PLACING_KEYWORDS}
    return bool(named or asked) or isinstance(fmt, Scheme)


@dataclass(frozen=True, init=False, repr=False)
class Cast:
    """A simulated cast: floats go through a format and come back in their own type.

    A format rounds as `round` does, except that overflow clamps by default and NaN always stays
    NaN. A scheme, or any keyword about scales, makes it `fake_quantize`.

    >>> Cast("e4m3")([0.3, 1000]), Cast("mxfp4")([0.3, 1000])
    (array([3.125e-01, 4.480e+02]), array([  0., 768.]))
    """

    fmt: Format | Scheme
    keywords: tuple[tuple[str, Any], ...]
    stochastic: bool

    def __init__(self, fmt: SchemeLike, **keywords: Any) -> None:
        fields = vars(self)  # frozen, so ordinary assignment would be refused
        keywords = {key: value for key, value in keywords.items() if value is not None}
        if keywords.keys() & {"rng", "random"}:
            raise TypeError("a cast takes its random bits when it is called, not as a keyword here")
        if _needs_scales(fmt, keywords):
            fields["fmt"] = get_scheme(fmt, *(keywords.pop(key, None) for key in _SCHEME_KEYWORDS))
        else:
            fields["fmt"] = result_format(fmt)  # type: ignore[arg-type]
            if "profile" not in keywords:
                keywords.setdefault("saturate", "propagate")
        for key in keywords.keys() & {"scale", "tensor_scale"}:
            if np.ndim(keywords[key]):
                raise TypeError(f"a cast's {key} is one number: fake_quantize takes an array")
            keywords[key] = float(keywords[key])
        fields["keywords"] = tuple(sorted(keywords.items()))
        element = self.fmt.element_format if isinstance(self.fmt, Scheme) else self.fmt
        modes = {key: value for key, value in self.keywords if key not in _PLACING_KEYWORDS}
        fields["stochastic"] = get_mode(element, **modes).stochastic

    def __repr__(self) -> str:
        return self._text

    @cached_property
    def _text(self) -> str:
        options = "".join(f", {key}={value!r}" for key, value in self.keywords)
        return f"Cast({self.fmt.name!r}{options})"

    @property
    def scaled(self) -> bool:
        """If so, each result depends on other elements too."""
        return isinstance(self.fmt, Scheme)

    def __call__(
        self, x: ArrayLike, rng: RandomLike = None, random: ArrayLike | None = None
    ) -> Any:
        values = as_floats(x)
        if isinstance(self.fmt, Scheme):
            results = fake_quantize(values, self.fmt, rng=rng, random=random, **dict(self.keywords))
        else:
            results = self._round_keeping_nan(values, rng, random)
        if results.itemsize == values.itemsize:
            return results
        return astype(results, native(values.dtype), saturate="propagate")  # it was widened

    def _round_keeping_nan(self, x: Array, rng: RandomLike, random: ArrayLike | None) -> Any:
        try:
            return self._rounding.run((x,), None, None, rng, random)
        except ValueError:  # the format may have no code for NaN, but the result is not a code
            if not (nan := np.isnan(x)).any():
                raise
        numbers = np.where(nan, np.ones((), x.dtype), x)
        return np.where(nan, x, self._rounding.run((numbers,), None, None, rng, random))

    @cached_property
    def _rounding(self) -> Call:
        return call_for("round", self.fmt, None, None, False, dict(self.keywords))


class HasCast(Protocol):
    """Such as unit-scaling's FPFormat."""

    @property
    def cast(self) -> Cast: ...


CastLike: TypeAlias = Cast | HasCast | SchemeLike


_named_cast = lru_cache(maxsize=256, typed=True)(Cast)


def as_cast(fmt: CastLike, **keywords: Any) -> Cast:
    cast = getattr(fmt, "cast", fmt)
    if isinstance(fmt, str) and all(isinstance(v, str | int | float) for v in keywords.values()):
        return _named_cast(fmt, **keywords)  # a training loop asks for the same one at every step
    if not isinstance(cast, Cast):
        return Cast(fmt, **keywords)  # type: ignore[arg-type]
    return Cast(cast.fmt, **dict(cast.keywords, **keywords)) if keywords else cast


def as_floats(x: ArrayLike) -> Array:
    values = as_array(x)
    if native(values.dtype) in FORMAT_OF and values.itemsize > 1:
        return values
    if values.dtype.kind in "iu" and not hasattr(x, "dtype"):  # Python's integers
        return values.astype(np.float64)
    raise TypeError(f"values must be float64, float32, float16 or bfloat16, not {values.dtype}")
