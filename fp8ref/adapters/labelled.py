"""xarray's DataArrays and Datasets, whose data may be NumPy's or Dask's."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..codec.calls import Call
from ..codec.dtypes import DType
from ..codec.operands import as_array
from ..codec.outputs import Out
from ..codec.seeds import RandomLike
from ..extras import require
from ..scaling import functions
from ..scaling.quantized import Quantized
from .products import Product

xr = require("xarray", "dask")


def _has_labels(x: object) -> bool:
    return isinstance(x, xr.DataArray | xr.Dataset | xr.Variable)


def _data(x: Any) -> Any:
    return x.data if _has_labels(x) else x


def _like(model: Any, data: Any) -> Any:
    result = model.copy(deep=False, data=data)
    result.encoding = {}  # how the model is stored in a file does not suit other data
    return result


def _by_name(function: Callable[..., Any], operands: Sequence[Any], **options: Any) -> Any:
    """Aligned and broadcast as in xarray's own arithmetic."""
    return xr.apply_ufunc(
        function,
        *operands,
        join="inner",
        dataset_join="inner",
        dask="allowed",
        keep_attrs=True,
        **options,
    )


def dtype_of(x: Any) -> DType:
    dtypes = {*x.dtypes.values()} if isinstance(x, xr.Dataset) else {x.dtype}
    if len(dtypes) > 1 and not all(dtype.kind in "iu" for dtype in dtypes):
        raise TypeError("arithmetic needs a Dataset's variables to be all codes, or of one type")
    return np.dtype(next(iter(dtypes), np.uint8))


def elementwise(
    call: Call,
    operands: Sequence[Any],
    out: Out,
    workers: int | None,
    rng: RandomLike,
    random: Any,
    typed: bool,
) -> Any:
    if out is not None:
        raise TypeError("out cannot take labels: pass the operands' .data")

    def run(*data: Any) -> Any:
        return call.run(data[:-1], None, workers, rng, data[-1], typed)

    return _by_name(run, [*operands, random], output_core_dims=[()] * (1 + call.planner.flags))


def _multiply(product: Product, *arrays: Any) -> Any:
    """a and b broadcast against each other, and have the sum's axis last."""
    ndim = max(x.ndim + (k == 2) for k, x in enumerate(arrays)) + 1  # with two axes to spare
    a, b = (x[(None,) * (ndim + 1 - x.ndim)] for x in arrays[:2])
    # Rows lie on an axis that b lacks, and columns on one that a lacks. The rest is a stack.
    rows = max((k for k in range(ndim) if b.shape[k] == 1), key=a.shape.__getitem__)
    columns = max(
        (k for k in range(ndim) if a.shape[k] == 1 and k != rows), key=b.shape.__getitem__
    )
    a = np.moveaxis(a, (columns, rows), (-3, -2))[..., 0, :, :]
    b = np.moveaxis(b, (rows, columns), (-3, -1))[..., 0, :, :]
    c = (np.moveaxis(x[(None,) * (ndim - x.ndim)], (rows, columns), (-2, -1)) for x in arrays[2:])
    return np.moveaxis(product(a, b, *c), (-2, -1), (rows, columns))[0, 0]


def matmul(a: Any, b: Any, fmt: Any, c: Any, accumulator: Any, workers: int | None) -> Any:
    """Sums over a's last dimension, wherever b has it."""
    product, (a, b) = Product.split(a, b, fmt, accumulator, workers)
    if not (_has_labels(a) and _has_labels(b)):
        raise TypeError("matmul matches dimensions by name, so a and b both need labels")
    variables = a.data_vars.values() if isinstance(a, xr.Dataset) else [a]
    depth, *others = {x.dims[-1:] for x in variables} or {()}
    if others or not depth or depth[0] not in b.dims:
        raise ValueError(
            f"matmul sums over a's last dimension, which b must have: not so with {tuple(a.dims)} "
            f"and {tuple(b.dims)}"
        )
    addends = [] if c is None else [c if hasattr(c, "ndim") or _has_labels(c) else as_array(c)]
    core = [depth, depth, *[()] * len(addends)]
    return _by_name(partial(_multiply, product), [a, b, *addends], input_core_dims=core)


def _laid_out(other: Any, x: Any) -> Any:
    """The data, in the order of x's dimensions and of its labels."""
    if not (_has_labels(other) and _has_labels(x)):
        return _data(other)
    if not {*other.dims} <= {*x.dims}:
        raise ValueError(f"dimensions {tuple(other.dims)} are not all among x's, {x.dims}")
    for dim, labels in getattr(x, "indexes", {}).items():
        own = getattr(other, "indexes", {}).get(dim)
        if dim in other.dims and own is not None and not own.equals(labels):
            if not labels.isin(own).all():
                raise ValueError(f"scale or random lacks some of x's labels along {dim!r}")
            other = other.sel({dim: labels})
    ordered = other.transpose(*(dim for dim in x.dims if dim in other.dims))
    return ordered.data[(*(slice(None) if dim in other.dims else None for dim in x.dims), ...)]


def _with_labels(q: Quantized, x: Any) -> Quantized:
    """Scales keep the labels of the dimensions that have a scale for each."""
    scales = xr.DataArray(q.scales, dims=x.dims[: q.scales.ndim])
    kept = {dim for dim, length in zip(scales.dims, q.block, strict=False) if length == 1}
    coords = {name: c for name, c in getattr(x, "coords", {}).items() if {*c.dims} <= kept}
    return replace(q, codes=_like(x, q.codes), scales=scales.assign_coords(coords))


def _without_labels(q: Quantized) -> Quantized:
    return replace(q, codes=_data(q.codes), scales=_laid_out(q.scales, q.codes))


def quantize(x: Any, spec: Any, fake: bool, workers: int | None, keywords: Any) -> Any:
    if isinstance(x, xr.Dataset):

        def of_variable(name: str) -> Any:
            own = {k: v[name] if isinstance(v, xr.Dataset) else v for k, v in keywords.items()}
            return quantize(x[name], spec, fake, workers, own)

        results = {name: of_variable(name) for name in x.data_vars}
        return x.assign(results) if fake else results

    plain = {key: _laid_out(value, x) for key, value in keywords.items()}
    for key in ("axis", "channel_axis"):
        if _has_labels(x) and isinstance(plain.get(key), str):
            plain[key] = x.get_axis_num(plain[key])
    function = functions.fake_quantize if fake else functions.quantize
    result: Any = function(_data(x), spec, workers=workers, **plain)
    if not _has_labels(x):
        return result
    return _like(x, result) if fake else _with_labels(result, x)


def dequantize(q: Quantized, dtype: DType, workers: int | None) -> Any:
    values = _without_labels(q).dequantize(dtype, workers=workers)
    return _like(q.codes, values) if _has_labels(q.codes) else values


def compute(q: Quantized, options: dict[str, Any]) -> Quantized:
    done = replace(q, codes=_data(q.codes), scales=_data(q.scales)).compute(**options)
    codes, scales = (
        _like(own, data) if _has_labels(own) else data
        for own, data in ((q.codes, done.codes), (q.scales, done.scales))
    )
    return replace(done, codes=codes, scales=scales)
