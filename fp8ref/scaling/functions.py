"""quantize and fake_quantize."""

from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..codec.dispatch import adapter_for
from ..codec.operands import Array, as_array, refuse_masked
from ..codec.seeds import RandomLike
from ..formats import FormatLike, ModeKeywords
from .arguments import job_for
from .quantized import Quantized
from .schemes import Block, SchemeLike


class Keywords(ModeKeywords, total=False):
    block: Block
    axis: int | str | None
    channel_axis: int | str | None
    scale_format: FormatLike | None
    scale_rule: str | None
    scale: ArrayLike | None
    tensor_scale: float | None
    rng: RandomLike
    random: ArrayLike | None


def _scaled(x: Any, spec: SchemeLike, fake: bool, workers: int | None, keywords: Any) -> Any:
    if type(x) is not np.ndarray or "scale" in keywords or "random" in keywords:
        if adapter := adapter_for(x, keywords.get("scale"), keywords.get("random")):
            return adapter.quantize(x, spec, fake, workers, keywords)
        if type(x := as_array(x)) is not np.ndarray:
            refuse_masked("a scale", x)
    job = job_for(x, spec, workers, **keywords)
    return job.faked(workers) if fake else job.quantized(workers)


def quantize(
    x: ArrayLike, scheme: SchemeLike, *, workers: int | None = None, **keywords: Unpack[Keywords]
) -> Quantized:
    """Values to codes and scales.

    `scheme` is a name such as "mxfp4" or "nvfp4", a Scheme, or an element format, which gets one
    scale. `block`, `scale_format` and `scale_rule` change the scheme. Blocks of one length lie
    along `axis`, by default the last; `channel_axis` gives a scale to each index along it. `scale`
    and `tensor_scale` are used instead of chosen ones. Mode keywords apply to the elements.

    >>> q = quantize([1.0, 2.5, 13.0], "mxfp4")
    >>> q.codes.tolist(), q.scales.tolist(), q.dequantize().tolist()
    ([1, 2, 7], [2.0], [1.0, 2.0, 12.0])
    """
    return _scaled(x, scheme, False, workers, keywords)  # type: ignore[no-any-return]


def dequantize(q: Quantized, dtype: DTypeLike = np.float32, *, workers: int | None = None) -> Array:
    """Codes and scales to values: the same as `q.dequantize(dtype)`.

    >>> dequantize(quantize([1.0, 2.5, 13.0], "mxfp4"))
    array([ 1.,  2., 12.], dtype=float32)
    """
    if not isinstance(q, Quantized):
        raise TypeError("dequantize takes what quantize returns; for bare codes, use decode")
    return q.dequantize(dtype, workers=workers)


def fake_quantize(
    x: ArrayLike, scheme: SchemeLike, *, workers: int | None = None, **keywords: Unpack[Keywords]
) -> Array:
    """`quantize` and then `dequantize`, in one pass. Floats keep their type.

    >>> fake_quantize(np.array([0.1, 0.3, 7], np.float16), "e4m3")
    array([0.10156, 0.3125 , 7.     ], dtype=float16)
    """
    return _scaled(x, scheme, True, workers, keywords)  # type: ignore[no-any-return]
