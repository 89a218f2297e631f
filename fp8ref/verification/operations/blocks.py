"""Block quantisers and block dot products, such as bf16_to_mxfp8 and mxfp4_dot32."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ...arithmetic.accumulators import Accumulator
from ...arithmetic.matmul import matmul
from ...codec.functions import astype, decode, encode
from ...codec.operands import Array
from ...formats import DETERMINISTIC, F32, F64, Format, Mode, get_mode
from ...scaling.functions import quantize
from ...scaling.quantized import Quantized
from ...scaling.schemes import POWER_RULES, SCHEMES, TWO_LEVEL_RULES, Scheme, get_scheme
from .base import Answers, Draws, Field, Operation, Tweak
from .conventions import mode_changes
from .corners import conversion_corners
from .dot import DotProduct
from .stimuli import any_exponents, class_codes, codes_near

_DIRECTED = 200  # blocks of each aimed kind, at level 1


def _length(scheme: Scheme) -> int:
    assert isinstance(scheme.block, int)
    return scheme.block


def _element_fields(port: str, scheme: Scheme, count: int) -> Iterator[Field]:
    fmt = scheme.element_format
    return (Field(port, fmt.bits, None if scheme.integer else fmt, k) for k in range(count))


@dataclass(frozen=True)
class BlockQuantizer(Operation):
    """A block of values gives a scale and the elements. An NVFP4 tensor's scale is 1."""

    source: Format
    scheme_name: str
    scale_rule: str | None = None
    keywords: tuple[tuple[str, Any], ...] = ()
    scale_offset: int = 0  # subtracted from the E8M0 code, down to 0: a fault that designs have

    has_flags = False

    def __post_init__(self) -> None:
        if self.mode.stochastic or self.mode.flush_inputs:
            raise ValueError(
                "a block quantiser's vectors need a deterministic mode, without flush_inputs"
            )
        if self.scale_offset and not (
            self.scheme.scale_rule in POWER_RULES and abs(self.scale_offset) < 128
        ):
            raise ValueError("scale_offset is for E8M0 scales, and lies within 127")

    @cached_property
    def scheme(self) -> Scheme:
        return get_scheme(SCHEMES[self.scheme_name], scale_rule=self.scale_rule)

    @cached_property
    def mode(self) -> Mode:
        return get_mode(
            self.scheme.element_format, **{"saturate": "propagate"} | dict(self.keywords)
        )

    @property
    def name(self) -> str:
        return f"{self.source}_to_{self.scheme_name}"

    @cached_property
    def inputs(self) -> tuple[Field, ...]:
        return tuple(
            Field("a", self.source.bits, self.source, k) for k in range(_length(self.scheme))
        )

    @cached_property
    def results(self) -> tuple[Field, ...]:
        return (
            Field("scale", 8, self.scheme.scale_format),
            *_element_fields("y", self.scheme, _length(self.scheme)),
        )

    def options(self) -> dict[str, Any]:
        extra = {"scale_rule": self.scale_rule, "scale_offset": self.scale_offset}
        return dict(self.keywords) | {key: value for key, value in extra.items() if value}

    def _values(self, cases: Array) -> Array:
        return decode(cases.astype(self.source.code_dtype, order="C"), self.source)  # type: ignore[no-any-return]

    def answer(self, cases: Array) -> Answers:
        x, keywords, fmt = self._values(cases), dict(self.keywords), self.scheme.element_format
        whole: dict[str, Any] = (
            {"tensor_scale": 1} if self.scheme.scale_rule in TWO_LEVEL_RULES else {}
        )
        q = quantize(x, self.scheme, **whole, **keywords)
        stored, codes = q.scales.view(np.uint8).astype(np.int64), q.codes
        if self.scale_offset:
            nan = stored == 0xFF
            used = np.clip(stored, max(self.scale_offset, 0), 254 + min(self.scale_offset, 0))
            finite = np.where(np.isfinite(x) | (fmt.nan_code is not None), x, 0)
            codes = quantize(finite, self.scheme, scale=np.ldexp(1.0, used - 127), **keywords).codes
            stored = np.where(nan, 0xFF, used - self.scale_offset)
        if self.mode.saturate is True and fmt.nan_code is not None:  # as for one value, Inf too
            codes[np.isinf(x)] = encode(x[np.isinf(x)], fmt, saturate=True)
        return Answers.without_flags(np.column_stack([stored, codes]))

    def ignored(self, results: Array) -> Array:
        """The elements of a block whose scale is NaN."""
        return self.results[0].is_nan(results[:, :1]) & (np.arange(results.shape[1]) > 0)

    def random(self, draws: Draws, count: int) -> Array:
        n, sized = (
            _length(self.scheme),
            self.source if self.scheme.scale_rule in POWER_RULES else self.scheme.scale_format,
        )
        tops, spreads = any_exponents(draws, sized, count, 2), draws.pick([1, 4, 12, 40], count)
        return codes_near(
            draws, self.source, tops.repeat(n) - draws.below(spreads.repeat(n), count * n)
        ).reshape(count, n)

    def directed(self, draws: Draws, level: int) -> Array:
        source, fmt, n = self.source, self.scheme.element_format, _length(self.scheme)
        count = _DIRECTED * 16 ** (level - 1)

        def in_each_lane(blocks: Array, codes: Array) -> Array:
            blocks[np.arange(len(blocks)), np.arange(len(blocks)) % n] = codes
            return blocks

        # Every tie and threshold of the elements, under a maximum that makes the scale 1 or 2^k.
        corners = decode(conversion_corners(F64, fmt), F64, np.float64)
        corners = np.resize(corners[abs(np.nan_to_num(corners, nan=np.inf)) <= fmt.max], (count, n))
        corners = np.ldexp(
            in_each_lane(corners, np.full(count, fmt.max)),
            draws.pick([0, 0, -3, 5], count)[:, None],
        )
        ties = encode(corners, source, rounding="to_odd", saturate=True).astype(np.uint64)
        # Maxima on each side of every rule's threshold, at any size, scale limits included.
        tops = np.array([1, fmt.max / 2 ** np.floor(np.log2(fmt.max)), 2 - fmt.eps / 2])
        sizes = np.ldexp(
            draws.pick(tops, count), any_exponents(draws, source, count, 1).clip(-149, 127)
        )
        maxima = (
            encode(sizes, source, saturate=True).astype(np.int64) + draws.below(3, count) - 1
        ).clip(0, source.max_code)
        below = codes_near(
            draws, source, (np.frexp(sizes)[1] - 2).repeat(n) - draws.below(6, count * n)
        )
        classes = np.repeat(np.array(class_codes(source, thorough=False), np.uint64), n)
        subnormal = draws.bits(source.mantissa_bits, 8 * n).reshape(8, n)
        uniform = np.repeat(classes[::n, None], n, axis=1)
        special = in_each_lane(self.random(draws, len(classes)), classes)
        return np.concatenate(
            [uniform, subnormal, ties, in_each_lane(below.reshape(count, n), maxima), special]
        )

    def corners(self, cases: Array) -> dict[str, Array]:
        x, scheme = self._values(cases), self.scheme
        with np.errstate(all="ignore"):
            sizes = np.where(np.isfinite(x), abs(astype(x, np.float64)), 0)
            codes = replace(self, scale_offset=0).answer(cases).results[:, 0].astype(np.uint8)
            scaled = sizes / decode(codes, scheme.scale_format, np.float64)[:, None]
            return {
                "a value is NaN": np.isnan(x).any(1),
                "a value is infinite": np.isinf(x).any(1),
                "the block is all zero": sizes.max(1) == 0,
                "the block is all subnormal": sizes.max(1) < self.source.smallest_normal,
                "the scale is at a limit": (codes == 0) | (codes == scheme.scale_format.max_code),
                "an element clamps": scaled.max(1) > scheme.element_format.max,
                "an element is subnormal": (
                    (scaled > 0) & (scaled < scheme.element_format.smallest_normal)
                ).any(1),
                "the block is ordinary": np.ones(len(x), bool),
            }

    def tweaks(self, cases: Array, observed: Array) -> Iterator[Tweak]:
        def keyword(operation: BlockQuantizer, key: str, value: Any) -> Operation:
            return replace(
                operation, keywords=tuple((dict(operation.keywords) | {key: value}).items())
            )

        powers, fmt = self.scheme.scale_rule in POWER_RULES, self.scheme.element_format
        for rule in POWER_RULES if powers else TWO_LEVEL_RULES:
            yield Tweak("rule", f"the {rule} rule for scales", partial(replace, scale_rule=rule))
        gaps = self.answer(cases).results[:, 0].astype(np.int64) - observed[:, 0].astype(np.int64)
        usual = int(np.median(gaps)) + self.scale_offset
        for offset in sorted({usual, usual - 1, usual + 1} - {self.scale_offset}) if powers else ():
            why = {
                int(np.log2(fmt.max)): "the element's largest exponent, ",
                fmt.bias: "the element bias, ",
            }
            phrase = (
                f"a scale that is off by {why.get(offset, '')}{abs(offset)} (too "
                f"{'low' if offset > 0 else 'high'})"
            )
            yield Tweak("format offset", phrase, partial(replace, scale_offset=offset))
        for key, value, phrase in mode_changes(self.mode):
            yield Tweak(key, phrase, partial(keyword, key=key, value=value))


@dataclass(frozen=True)
class BlockDotProduct(Operation):
    """The elements of a and of b, a float32 addend, and the scales of each, summed exactly."""

    scheme_names: tuple[str, ...]
    length: int
    rounding: str = "nearest_even"

    has_flags = False

    def __post_init__(self) -> None:
        if any(self.length % _length(scheme) for scheme in self._schemes):
            raise ValueError(f"{self.name} is not a whole number of blocks")
        self._unscaled  # noqa: B018 (raises now if the length or the rounding is bad)

    @property
    def _schemes(self) -> list[Scheme]:
        return [SCHEMES[name] for name in self.scheme_names]

    @cached_property
    def _unscaled(self) -> DotProduct:
        formats = tuple(scheme.element_format for scheme in self._schemes)
        return DotProduct(formats, self.length, Accumulator(rounding=self.rounding))

    @property
    def name(self) -> str:
        return f"{'_'.join(dict.fromkeys(self.scheme_names))}_dot{self.length}"

    @cached_property
    def inputs(self) -> tuple[Field, ...]:
        pairs = list(zip("ab", self._schemes, strict=True))
        elements = (field for port, s in pairs for field in _element_fields(port, s, self.length))
        scales = (
            Field(f"{port}_scale", 8, s.scale_format, k)
            for port, s in pairs
            for k in range(self.length // _length(s))
        )
        return (*elements, Field("c", 32, F32), *scales)

    @property
    def results(self) -> tuple[Field, ...]:
        return self._unscaled.results

    def options(self) -> dict[str, Any]:
        return {} if self.rounding == "nearest_even" else {"rounding": self.rounding}

    def _port(self, cases: Array, port: str) -> Array:
        return cases[:, [k for k, field in enumerate(self.inputs) if field.port == port]]

    def answer(self, cases: Array) -> Answers:
        operands = []
        for port, scheme, axis in zip("ab", self._schemes, (1, 2), strict=True):
            codes, scales = (
                np.expand_dims(self._port(cases, p), axis).astype(np.uint8)
                for p in (port, f"{port}_scale")
            )
            block = (1, 1, _length(scheme)) if axis == 1 else (1, _length(scheme), 1)
            operands.append(
                Quantized(codes, scales.view(np.dtype(scheme.scale_format.dtype)), 1, scheme, block)
            )
        c = self._port(cases, "c").astype(np.uint32).view(np.float32)[:, None]
        sums = matmul(operands[0], operands[1], None, c, self._unscaled.accumulator)
        return Answers.without_flags(sums.view(np.uint32).reshape(-1, 1))

    def _with_scales(self, unscaled: Array, draws: Draws) -> Array:
        """Mostly near 1, so that the addend still matters; otherwise any code, or a limit."""
        count, columns = len(unscaled), []
        for field in self.inputs[unscaled.shape[1] :]:
            assert field.fmt is not None
            near_one = encode(np.ldexp(1.0, draws.below(5, count) - 2), field.fmt)
            limits = draws.pick([0, 1, field.fmt.max_code, field.fmt.nan_code], count)
            kinds = [near_one] * 6 + [draws.below(field.fmt.max_code, count), limits]
            columns.append(np.choose(draws.below(8, count), kinds).astype(np.uint64))
        return np.column_stack([unscaled, *columns])

    def directed(self, draws: Draws, level: int) -> Array:
        return self._with_scales(self._unscaled.directed(draws, level), draws)

    def random(self, draws: Draws, count: int) -> Array:
        return self._with_scales(self._unscaled.random(draws, count), draws)

    def corners(self, cases: Array) -> dict[str, Array]:
        first = len(self._unscaled.inputs)
        scales = [(field, cases[:, k]) for k, field in enumerate(self.inputs) if k >= first]
        return {
            "a scale is NaN": np.any([field.is_nan(codes) for field, codes in scales], axis=0),
            "a scale is at its lowest": np.any([codes == 0 for _, codes in scales], axis=0),
        } | self._unscaled.corners(cases[:, :first])

    def tweaks(self, cases: Array, observed: Array) -> Iterator[Tweak]:
        for rounding in DETERMINISTIC:
            yield Tweak(
                "rounding", f"a sum rounded {rounding}", partial(replace, rounding=rounding)
            )
        for position, name in enumerate(self.scheme_names):
            for other in SCHEMES:
                if other != name and (SCHEMES[other].element_format.bits, SCHEMES[other].block) == (
                    SCHEMES[name].element_format.bits,
                    SCHEMES[name].block,
                ):
                    yield Tweak(
                        f"format {position}",
                        f"{other} for {'ab'[position]}",
                        partial(_with_scheme, position=position, name=other),
                    )


def _with_scheme(operation: BlockDotProduct, position: int, name: str) -> Operation:
    names = [name if k == position else own for k, own in enumerate(operation.scheme_names)]
    return replace(operation, scheme_names=tuple(names))
