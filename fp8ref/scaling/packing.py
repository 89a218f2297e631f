"""Codes of 4 and 6 bits, packed into bytes."""

from math import prod

import numpy as np
from numpy.typing import ArrayLike

from .._core import pack_codes, pack_gguf_blocks, unpack_codes, unpack_gguf_blocks
from ..codec.operands import Array, as_codes, code_error, refuse_masked
from ..codec.pieces import run_in_slices
from ..formats import Format, FormatLike, get_format
from ..formats.arguments import as_choice
from .blocks import Shape, block_shape
from .quantized import Quantized
from .schemes import INTEGERS, SCHEMES

_GGUF_BLOCK_BYTES = 17
_BYTE = get_format("e4m3")  # any format whose codes fill one


def _format(fmt: FormatLike, order: str) -> Format:
    resolved = INTEGERS.get(fmt.lower() if isinstance(fmt, str) else "") or get_format(fmt)
    widths = (4,) if as_choice("order", order, ("onnx", "torch")) == "torch" else (4, 6)
    if resolved.bits not in widths:
        raise ValueError(
            f"{order} order packs codes of {' or '.join(map(str, widths))} bits, unlike {fmt}"
        )
    return resolved


def _flat_bytes(integers: Array, too_wide: str) -> Array:
    refuse_masked("bytes", integers)
    wider = integers.dtype != np.uint8 and integers.size
    if wider and not 0 <= integers.min() <= integers.max() < 256:
        raise ValueError(too_wide)
    return np.ascontiguousarray(integers, np.uint8).ravel()


def _bytes(data: ArrayLike | bytes) -> Array:
    array = np.frombuffer(data, np.uint8) if isinstance(data, bytes | bytearray) else data
    return _flat_bytes(as_codes(array, _BYTE), "packed data must be bytes, from 0 to 255")


def _bytes_of(codes: slice, bits: int) -> slice:
    return slice(codes.start * bits // 8, codes.stop * bits // 8)


def pack(
    codes: ArrayLike, fmt: FormatLike, order: str = "onnx", *, workers: int | None = None
) -> Array:
    """Codes to bytes, the first in the lowest bits.

    ONNX's order flattens the array and pads the last byte with zeros. torch's has the same bytes
    for 4-bit codes, but keeps the shape, halving the last axis, which must be even.

    >>> pack([1, 2, 3], "e2m1").tobytes().hex(), pack([1, 2, 3, 4, 5], "e2m3").tobytes().hex()
    ('2103', '81301005')
    """
    resolved = _format(fmt, order)
    array, bits = as_codes(codes, resolved), resolved.bits
    shape: Shape = (-(-array.size * bits // 8),)
    if order.lower() == "torch":
        if not array.ndim or array.shape[-1] % 2:
            raise ValueError(f"torch order needs an even last axis, unlike shape {array.shape}")
        shape = (*array.shape[:-1], array.shape[-1] // 2)
    flat, packed = _flat_bytes(array, code_error(resolved)), np.empty(prod(shape), np.uint8)

    def task(part: slice) -> None:
        if not pack_codes(flat[part], bits, packed[_bytes_of(part, bits)]):
            raise ValueError(code_error(resolved))

    run_in_slices(task, flat.size, workers)
    return packed.reshape(shape)


def unpack(
    data: ArrayLike | bytes, fmt: FormatLike, shape: int | Shape, *, workers: int | None = None
) -> Array:
    """Bytes in either order to codes of the given shape.

    >>> unpack(b"\\x21\\x03", "e2m1", 3)
    array([1, 2, 3], dtype=uint8)
    """
    bits, packed = _format(fmt, "onnx").bits, _bytes(data)
    count = prod(np.atleast_1d(shape).tolist())
    if packed.size != -(-count * bits // 8):
        raise ValueError(
            f"shape {shape} of {bits}-bit codes needs {-(-count * bits // 8)} bytes, not "
            f"{packed.size}"
        )
    codes = np.empty(count, np.uint8)
    run_in_slices(
        lambda part: unpack_codes(packed[_bytes_of(part, bits)], bits, codes[part]), count, workers
    )
    return codes.reshape(shape)


def pack_gguf(q: Quantized, *, workers: int | None = None) -> Array:
    """GGUF's MXFP4 blocks of 17 bytes: the scale, then element j paired with element j + 16.

    >>> from fp8ref import quantize
    >>> pack_gguf(quantize([6.0] * 16 + [1.0] * 16, "mxfp4"))[:3].tobytes().hex()
    '7f2727'
    """
    mxfp4 = SCHEMES["mxfp4"]
    if (q.scheme.element, q.scheme.scale_format) != (mxfp4.element, mxfp4.scale_format) or (
        not q.shape or q.shape[-1] % 32 or q.block != block_shape(32, q.shape, None, None)
    ):
        raise ValueError("GGUF needs mxfp4 in whole blocks of 32 along the last axis")
    q, too_wide = q.compute(), code_error(mxfp4.element_format)
    q.check()
    codes = _flat_bytes(q.codes, too_wide).reshape(-1, 32)
    scales = np.ravel(q.scales).view(np.uint8)
    if scales.max(initial=0) == mxfp4.scale_format.nan_code:
        raise ValueError("a block is NaN, and GGUF would read its scale as a number")
    blocks = np.empty((len(codes), _GGUF_BLOCK_BYTES), np.uint8)

    def task(part: slice) -> None:
        if not pack_gguf_blocks(codes[part], scales[part], blocks[part]):
            raise ValueError(too_wide)

    run_in_slices(task, len(blocks), workers, 32)
    return blocks.reshape(*q.shape[:-1], q.shape[-1] // 32 * _GGUF_BLOCK_BYTES)


def unpack_gguf(data: ArrayLike | bytes, shape: Shape, *, workers: int | None = None) -> Quantized:
    """GGUF's MXFP4 blocks to a quantised array of the given shape.

    >>> unpack_gguf(b"\\x7f" + b"\\x27" * 16, (32,)).dequantize()[15:17]
    array([6., 1.], dtype=float32)
    """
    packed, shape, mxfp4 = _bytes(data), tuple(shape), SCHEMES["mxfp4"]
    if not shape or shape[-1] % 32 or packed.size != prod(shape) // 32 * _GGUF_BLOCK_BYTES:
        raise ValueError(
            f"{packed.size} bytes are not whole GGUF blocks of MXFP4 with shape {shape}"
        )
    blocks = packed.reshape(-1, _GGUF_BLOCK_BYTES)
    codes, scales = np.empty((len(blocks), 32), np.uint8), np.empty(len(blocks), np.uint8)
    run_in_slices(
        lambda part: unpack_gguf_blocks(blocks[part], codes[part], scales[part]),
        len(blocks),
        workers,
        32,
    )
    scales = scales.reshape(*shape[:-1], shape[-1] // 32).view(np.dtype(mxfp4.scale_format.dtype))
    block = block_shape(32, shape, None, None)
    return Quantized(codes.reshape(shape), scales, np.float32(1), mxfp4, block)
