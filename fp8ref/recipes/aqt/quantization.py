"""`QuantOps`: AQT's scaled quantisation, to floats or to integers."""

import enum
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ...codec.dtypes import FLOAT32, DType, native
from ...codec.functions import round
from ...codec.operands import Array
from ...codec.resolve import value_dtype
from ...formats.arguments import as_integer
from ...training.casts import as_floats
from ...training.floats import in_pieces, in_type, largest_magnitude, times, widened
from .bounds import DynamicBounds, GetBounds
from .fp_cast import downcast_sat_ftz

_EPSILON = np.float32(2**-23)  # keeps a bound of zero from giving an infinite scale


@dataclass(frozen=True)
class FloatQuant:
    """A float format, and whether values are first scaled so that their bound lies in [1, 2).

    >>> FloatQuant(is_scaled=True, fp_spec=FloatQuant.FloatPrec(-11, 4, 3)).fp_spec.sig_bits
    3
    """

    @dataclass(frozen=True)
    class FloatPrec:
        exp_min: int
        exp_max: int
        sig_bits: int

    is_scaled: bool
    fp_spec: FloatPrec


Precision: TypeAlias = int | FloatQuant


def _signed_limit(prec: int, half_shift: bool) -> float:
    if as_integer("prec", prec) < 1:
        raise ValueError(f"a signed integer needs a prec of at least 1, not {prec}")
    return 2.0 ** (prec - 1) if half_shift else 2.0 ** (prec - 1) - 1 or 0.25


def _narrowed(x: Array, dtype: DType) -> Array:
    """Into integers it saturates, and NaN gives 0, as in XLA."""
    if dtype.kind not in "iu":
        return in_type(x, dtype)
    limits = np.iinfo(dtype)
    top = round(limits.max, FLOAT32, rounding="toward_zero")
    return np.asarray(np.nan_to_num(x, nan=0).clip(limits.min, float(top)).astype(dtype))


class QuantOps:
    """A scale and a precision. The scale multiplies on the way in, and divides on the way out.

    >>> w = np.float32([[0.3, 50], [-0.7, 3]])
    >>> fp143 = QuantOps.FloatQuant(True, QuantOps.FloatQuant.FloatPrec(-11, 4, 3))
    >>> ops = QuantOps.create_weights_ops(w, weight_params=QuantOps.WeightParams(fp143, axis=0))
    >>> ops.scale.tolist(), ops.fake_quant(w).tolist()
    ([[2.0, 0.03125]], [[0.3125, 48.0], [-0.6875, 3.0]])
    """

    FloatQuant = FloatQuant

    @dataclass(frozen=True)
    class WeightParams:
        prec: Precision | None
        half_shift: bool = False
        axis: Any = None  # the axes that one scale spans; None for all
        expected_scale_shape: int | tuple[int, ...] | None = None

    @dataclass(frozen=True)
    class ActHParams:
        class InputDistribution(enum.StrEnum):
            SYMMETRIC = "symmetric"
            POSITIVE = "positive"

        input_distribution: str
        bounds: ArrayLike | DynamicBounds.Hyper | GetBounds | None
        prec: Precision | None
        half_shift: bool = False

    def __init__(
        self,
        *,
        prec: Precision,
        scale: ArrayLike | None,
        symmetric: bool = True,
        bounds: ArrayLike | None = None,
        half_shift: bool = False,
    ) -> None:
        self.prec, self.symmetric, self.half_shift = prec, symmetric, half_shift
        self.scale = in_type(1.0 if scale is None else scale, FLOAT32)
        self.bounds = bounds

    @classmethod
    @np.errstate(all="ignore")
    def create_symmetric_fp(cls, *, bounds: ArrayLike | None, fp_quant: Any) -> Self:
        if bounds is None:
            if fp_quant.is_scaled:
                raise ValueError("a scaled float format needs bounds")
            return cls(prec=fp_quant, scale=None)
        padded = abs(in_type(bounds, FLOAT32)) + _EPSILON
        power = round(padded, "e8m0", rounding="toward_zero")
        scale = 1 / np.where(np.isinf(padded), padded, power)
        return cls(prec=fp_quant, scale=scale, bounds=bounds)

    @classmethod
    def create_symmetric(cls, *, bounds: ArrayLike, prec: int, half_shift: bool = False) -> Self:
        scale = _signed_limit(prec, half_shift) / (in_type(bounds, FLOAT32) + _EPSILON)
        return cls(prec=prec, scale=scale, bounds=bounds, half_shift=half_shift)

    @classmethod
    def create_positive(cls, *, bounds: ArrayLike, prec: int) -> Self:
        if as_integer("prec", prec) < 0:
            raise ValueError(f"prec cannot be negative: got {prec}")
        scale = 2.0**prec / (in_type(bounds, FLOAT32) + _EPSILON)
        return cls(prec=prec, scale=scale, symmetric=False, bounds=bounds)

    @classmethod
    def _create(cls, bounds: Any, prec: Any, half_shift: bool, positive: bool = False) -> Self:
        if isinstance(prec, FloatQuant):
            return cls.create_symmetric_fp(bounds=bounds, fp_quant=prec)
        if bounds is None:
            raise ValueError("integer quantisation needs bounds")
        if positive:
            return cls.create_positive(bounds=bounds, prec=prec)
        return cls.create_symmetric(bounds=bounds, prec=prec, half_shift=half_shift)

    @classmethod
    def create_weights_ops(cls, w: ArrayLike, *, weight_params: WeightParams) -> Self:
        axis, expected = weight_params.axis, weight_params.expected_scale_shape
        bounds = largest_magnitude(as_floats(w), axis, True)
        if expected is not None and bounds.shape != np.broadcast_shapes(expected):
            raise ValueError(f"the scale has shape {bounds.shape}, not the expected {expected}")
        return cls._create(bounds, weight_params.prec, weight_params.half_shift)

    @classmethod
    def create_input_ops(
        cls, inputs: ArrayLike, *, hparams: ActHParams, bounds_params: Any = None
    ) -> Self:
        bounds: Any = hparams.bounds
        if isinstance(bounds, GetBounds.Hyper):
            raise TypeError("running bounds need a place to live: give bounds=GetBounds(hyper)")
        if isinstance(bounds, DynamicBounds.Hyper):
            bounds = DynamicBounds(bounds)
        if callable(bounds):
            bounds = bounds(inputs, bounds_params=bounds_params)
        positive = hparams.InputDistribution(hparams.input_distribution) == "positive"
        return cls._create(bounds, hparams.prec, hparams.half_shift, positive)

    @classmethod
    def create_weights_fake_quant(
        cls, w: ArrayLike, *, weight_params: WeightParams, quantized_type: DTypeLike = FLOAT32
    ) -> Any:
        if weight_params.prec is None:
            return w
        ops = cls.create_weights_ops(w, weight_params=weight_params)
        return ops.fake_quant(w, quantized_type=quantized_type)

    @classmethod
    def create_inputs_fake_quant(
        cls, inputs: ArrayLike, *, hparams: ActHParams, bounds_params: Any = None
    ) -> Any:
        if hparams.bounds is None or hparams.prec is None:
            return inputs
        ops = cls.create_input_ops(inputs, hparams=hparams, bounds_params=bounds_params)
        return ops.fake_quant(inputs) if ops.should_quantize() else inputs

    def should_quantize(self) -> bool:
        """Bounds of -1 mean that none is known yet."""
        return not np.all(np.asarray(self.bounds) == -1)

    def to_quantized(self, x: ArrayLike, *, dtype: DTypeLike = FLOAT32) -> Array:
        """`dtype` is for integer modes: floats keep their own."""
        chosen = value_dtype(dtype)
        return in_pieces(
            lambda part, scale: self._to(part, scale, chosen), as_floats(x), self.scale
        )

    def from_quantized(self, x: ArrayLike, *, dtype: DTypeLike = FLOAT32) -> Array:
        chosen = value_dtype(dtype)
        return in_pieces(lambda q, scale: self._from(q, scale, chosen), np.asarray(x), self.scale)

    def fake_quant(self, x: ArrayLike, *, quantized_type: DTypeLike = FLOAT32) -> Array:
        chosen = value_dtype(quantized_type)

        def piece(part: Array, scale: Array) -> Array:
            return self._from(self._to(part, scale, chosen), scale, native(part.dtype))

        return in_pieces(piece, as_floats(x), self.scale)

    def _to(self, x: Array, scale: Array, dtype: DType) -> Any:
        if isinstance(self.prec, FloatQuant):
            if self.prec.is_scaled:
                x = in_type(times(x, scale), native(x.dtype))
            return downcast_sat_ftz(x, **vars(self.prec.fp_spec))
        scaled = times(x, scale)
        if not self.symmetric:
            return _narrowed(np.floor(scaled, scaled).clip(0, 2**self.prec - 1, scaled), dtype)
        limit = _signed_limit(self.prec, self.half_shift) - self.half_shift * 2**-7
        scaled.clip(-limit, limit, scaled)
        if dtype.kind in "iu":
            if self.half_shift:
                raise TypeError(f"half_shift gives halves, which {dtype} cannot hold")
            return _narrowed(np.floor(scaled + 0.5), dtype)
        clipped = widened(in_type(scaled, dtype))
        if self.half_shift:
            return in_type(np.floor(clipped, clipped) + 0.5, dtype)
        raised = widened(in_type(np.add(clipped, 0.5, clipped), dtype))
        return in_type(np.floor(raised, raised), dtype)

    def _from(self, q: Array, scale: Array, dtype: DType) -> Array:
        if isinstance(self.prec, FloatQuant) and not self.prec.is_scaled:
            return q
        return _narrowed(in_type(q, FLOAT32) / scale, dtype)
