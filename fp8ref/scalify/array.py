"""The scaled array."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .config import scale_dtype_for
from .plain import Array, DType, as_plain, as_type, is_float, is_jax, times, wide_dtype


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **keywords: function(*args, **keywords)


def _operators(ufunc: np.ufunc) -> tuple[Callable[..., Any], Callable[..., Any]]:
    return _method(ufunc), lambda self, other: ufunc(other, self)


@dataclass(frozen=True, eq=False)
class ScaledArray:
    """The values data x scale, where the scale is a scalar and not negative.

    Operators and NumPy's functions give scaled arrays. Shape and dtype are the data's.

    >>> x = ScaledArray(np.float16([1, 3]), 256)
    >>> x * x
    ScaledArray(data=array([1., 9.], dtype=float16), scale=np.float32(65536.0))
    """

    data: Array
    scale: Array

    def __post_init__(self) -> None:
        if self.data is None or type(self.data) is int:  # axes for jax.vmap
            return
        data = as_plain(self.data)
        if not is_float(data):
            raise TypeError(f"the data of a scaled array must be floats, not {data.dtype}")
        object.__setattr__(self, "data", data)
        object.__setattr__(self, "scale", as_scale(self.scale, data.dtype))

    @property
    def dtype(self) -> DType:
        return self.data.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.data.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return int(self.data.size)

    @property
    def T(self) -> Any:
        return self.transpose()

    def to_array(self, dtype: DType = None) -> Array:
        """The values, by default in the data's type.

        >>> ScaledArray(np.float16([1, 3]), 2**16).to_array(np.float32)
        array([ 65536., 196608.], dtype=float32)
        """
        dtype = self.dtype if dtype is None else np.dtype(dtype)
        # jax.vmap returns a scale for each example.
        scale = self.scale.reshape(self.scale.shape + (1,) * (self.ndim - self.scale.ndim))
        return as_type(times(as_type(self.data, value_dtype(self.dtype, dtype)), scale), dtype)

    def astype(self, dtype: DType) -> Any:
        """Casts the data and keeps the scale. A type that is no float gets the plain values.

        >>> ScaledArray(np.float32([1.5]), 4).astype(np.float16)
        ScaledArray(data=array([1.5], dtype=float16), scale=np.float32(4.0))
        """
        if not is_float(np.empty(0, dtype)):
            return self.to_array(dtype)
        return ScaledArray(as_type(self.data, dtype), self.scale)

    def reshape(self, *shape: Any) -> Any:
        return ScaledArray(self.data.reshape(*shape), self.scale)

    def transpose(self, *axes: Any) -> Any:
        return ScaledArray(self.data.transpose(*axes), self.scale)

    def item(self) -> float:
        return float(self.data.item()) * float(self.scale)

    def __float__(self) -> float:
        return self.item()

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: Any) -> "ScaledArray":
        return ScaledArray(self.data[index], self.scale)

    def __iter__(self) -> Iterator["ScaledArray"]:
        return (self[i] for i in range(len(self)))

    def __array__(self, dtype: DType = None, copy: bool | None = None) -> Any:
        if copy is False:
            raise ValueError("the values of a scaled array cannot be had without a copy")
        return np.asarray(self.to_array(dtype))

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **keywords: Any) -> Any:
        from .dispatch import call

        return call(ufunc if method == "__call__" else getattr(ufunc, method), args, keywords)

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        from .dispatch import call

        return call(function, args, keywords)

    __add__, __radd__ = _operators(np.add)
    __sub__, __rsub__ = _operators(np.subtract)
    __mul__, __rmul__ = _operators(np.multiply)
    __truediv__, __rtruediv__ = _operators(np.divide)
    __floordiv__, __rfloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__ = _operators(np.remainder)
    __pow__, __rpow__ = _operators(np.power)
    __matmul__, __rmatmul__ = _operators(np.matmul)
    __lt__, __gt__ = _operators(np.less)
    __le__, __ge__ = _operators(np.less_equal)
    __eq__, __ne__ = _method(np.equal), _method(np.not_equal)
    __neg__, __pos__, __abs__ = _method(np.negative), _method(np.positive), _method(np.absolute)
    sum, mean, prod = _method(np.sum), _method(np.mean), _method(np.prod)
    var, std, dot, clip = _method(np.var), _method(np.std), _method(np.dot), _method(np.clip)
    max, min = _method(np.max), _method(np.min)
    argmax, argmin = _method(np.argmax), _method(np.argmin)
    ravel, squeeze, swapaxes = _method(np.ravel), _method(np.squeeze), _method(np.swapaxes)
    flatten, copy = ravel, _method(np.copy)


def scaled_array(data: Any, scale: Any, dtype: DType = None) -> ScaledArray:
    """Pairs data with a scale. `as_scaled_array` is the one that keeps the values.

    >>> scaled_array([1, 2], 8, np.float16).to_array()
    array([ 8., 16.], dtype=float16)
    """
    return ScaledArray(as_plain(data, dtype), scale)


def as_scale(scale: Any, data_dtype: DType) -> Array:
    if isinstance(scale, ScaledArray):
        scale = scale.to_array(wide_dtype(scale.dtype, scale.scale.dtype))
    if not is_float(scale):
        scale = as_plain(scale, scale_dtype_for(data_dtype))
    if scale.ndim:
        raise ValueError(f"a scale must be a scalar, but this has shape {scale.shape}")
    if is_jax(scale):
        return scale
    if float(scale) < 0:
        raise ValueError(f"a scale cannot be negative, but this is {scale}")
    return np.asarray(scale)[()]


def value_dtype(data_dtype: DType, wanted: DType) -> DType:
    """The type in which to apply a scale, so that the data need not fit the wanted type."""
    return data_dtype if wanted == data_dtype else wide_dtype(data_dtype, wanted)
