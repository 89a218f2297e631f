"""`keras.quantizers`, on NumPy arrays."""

from functools import lru_cache
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..codec.dtypes import FLOAT32, FLOAT64, FORMAT_OF, DType, native
from ..codec.operands import Array
from ..codec.resolve import result_format, value_dtype
from ..formats import FormatLike
from ..training.casts import as_floats
from ..training.delayed import keras_scale, pushed
from ..training.floats import in_pieces, in_type, largest_magnitude, through_format, times, widened

__all__ = [
    "AbsMaxQuantizer",
    "Quantizer",
    "abs_max_quantize",
    "compute_float8_amax_history",
    "compute_float8_scale",
    "quantize_and_dequantize",
]


def _tensor(x: ArrayLike) -> Array:
    """Keras takes Python's numbers as float32."""
    return as_floats(x) if hasattr(x, "dtype") else in_type(x, FLOAT32)


def _is_typed_float(x: object) -> bool:
    return hasattr(x, "dtype") and native(x.dtype) in FORMAT_OF


def _common_type(*dtypes: DType) -> DType:
    """The one that Keras promotes floats to."""
    if len(distinct := {*map(native, dtypes)}) == 1:
        return distinct.pop()
    return FLOAT64 if FLOAT64 in distinct else FLOAT32


def _check_range(value_range: tuple[float, float], dtype: DType) -> None:
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        if value_range[0] < limits.min or value_range[1] > limits.max:
            raise ValueError(f"value_range {value_range} does not fit {dtype}")


def _rounded(values: Any, dtype: DType) -> Array:
    return widened(in_type(values, dtype))


@lru_cache(maxsize=64)
def _constants(top: float, epsilon: float, dtype: DType) -> tuple[Array, Array]:
    return _rounded(top, dtype), _rounded(epsilon, dtype)


def abs_max_quantize(
    inputs: ArrayLike,
    axis: Any,
    value_range: tuple[float, float] = (-127, 127),
    dtype: DTypeLike = "int8",
    epsilon: float = 1e-7,
    to_numpy: bool = False,
) -> tuple[Array, Array]:
    """Integers and a scale, with inputs ~ integers / scale. Each step rounds in the inputs' type.

    A slice with NaN or Inf gets zeros, and a scale of NaN or 0. `to_numpy` changes nothing here.

    >>> abs_max_quantize(np.float32([0.5, -2]), axis=-1)
    (array([  32, -127], dtype=int8), array([63.5], dtype=float32))
    """
    x, chosen = _tensor(inputs), value_dtype(dtype)
    _check_range(value_range, chosen)
    own = native(x.dtype)

    top, padding = _constants(value_range[1], epsilon, own)
    largest = largest_magnitude(x, axis, keepdims=True)
    with np.errstate(all="ignore"):
        scale = _rounded(top / _rounded(widened(largest) + padding, own), own)
    ordinary = scale.min(initial=1) > 0 and scale.max(initial=1) < np.inf
    # A finite product is at most the upper end, but for the rounding of it and of the scale.
    in_range = ordinary and own.itemsize > 2 and -value_range[0] >= value_range[1] < 2**20

    def piece(values: Array, factor: Array) -> Array:
        products = _rounded(times(values, factor), own)
        np.rint(products, out=products)
        if not (in_range and epsilon >= 0 and value_range[1] % 1 == 0):
            products.clip(*value_range, out=products)
        if not ordinary and chosen.kind in "iu":
            products[np.isnan(products)] = 0
        return products.astype(chosen, copy=False)

    return in_pieces(piece, x, scale), in_type(scale, own)


class Quantizer:
    """The base class, which leaves its input as it is.

    >>> Quantizer()(0.3)
    0.3
    """

    def __init__(self, output_dtype: DTypeLike = "int8") -> None:
        self.output_dtype = output_dtype

    def __call__(self, x: Any) -> Any:
        return x

    def get_config(self) -> dict[str, Any]:
        raise NotImplementedError(f"{type(self).__name__} has no get_config")

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config)


class AbsMaxQuantizer(Quantizer):
    """`abs_max_quantize` with its arguments stored. The axis defaults to the last.

    >>> AbsMaxQuantizer.from_config(AbsMaxQuantizer(0, (-7, 7)).get_config())([0.5, -2])[0]
    array([ 2, -7], dtype=int8)
    """

    def __init__(
        self,
        axis: Any = None,
        value_range: tuple[float, float] = (-127, 127),
        epsilon: float = 1e-7,
        output_dtype: DTypeLike = "int8",
    ) -> None:
        super().__init__(output_dtype)
        _check_range(value_range, value_dtype(output_dtype))
        self.axis = None if axis is None else tuple(axis) if np.iterable(axis) else (axis,)
        self.value_range, self.epsilon = value_range, epsilon

    def __call__(self, x: ArrayLike, axis: Any = None, to_numpy: bool = False) -> Any:
        axis = next(choice for choice in (axis, self.axis, -1) if choice is not None)
        return abs_max_quantize(x, axis, self.value_range, self.output_dtype, self.epsilon)

    def get_config(self) -> dict[str, Any]:
        names = ["value_range", "epsilon", "output_dtype"] + ["axis"] * (self.axis is not None)
        return {name: getattr(self, name) for name in names}


def compute_float8_scale(
    amax: ArrayLike, scale: ArrayLike, dtype_max: ArrayLike, margin: float = 0
) -> Any:
    """About amax / dtype_max x 2^margin; or about `scale`, unless amax is positive and finite.

    >>> compute_float8_scale(896, 1, 448, margin=1)
    np.float32(4.0)
    """
    typed = [_tensor(amax), *(x for x in (scale, dtype_max) if _is_typed_float(x))]
    common = _common_type(*(np.asarray(x).dtype for x in typed))
    return keras_scale(
        in_type(amax, common), in_type(scale, common), in_type(dtype_max, common), margin
    )


def compute_float8_amax_history(x: ArrayLike, amax_history: ArrayLike) -> Array:
    """The history rotated left, with max |x| in its first place.

    >>> compute_float8_amax_history([-9, 5], [1, 2, 3, 4])
    array([9., 3., 4., 1.], dtype=float32)
    """
    return pushed(_tensor(amax_history), largest_magnitude(_tensor(x)))


def quantize_and_dequantize(
    inputs: ArrayLike, scale: ArrayLike, quantized_dtype: FormatLike, compute_dtype: DTypeLike
) -> Array:
    """inputs / scale, clipped, rounded to the format, and multiplied back in `compute_dtype`.

    >>> quantize_and_dequantize([0.3, 1000], 2, "float8_e4m3fn", "float32").tolist()
    [0.3125, 896.0]
    """
    x, compute = _tensor(inputs), value_dtype(compute_dtype)
    x = in_type(x, _common_type(x.dtype, compute))  # which the quotient then has
    return through_format(x, np.asarray(scale), result_format(quantized_dtype), compute)
