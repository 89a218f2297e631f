"""Codes of 4 and 6 bits, packed into bytes."""

from math import prod

import numpy as np
from numpy.typing import ArrayLike

from ..codec.operands import Array, as_codes, code_error, refuse_masked
from ..formats import Format, FormatLike, get_format
from ..formats.format import as_choice
from .blocks import Shape, block_shape
from .quantized import Quantized
from .schemes import INTEGERS, SCHEMES

_GGUF_BLOCK_BYTES = 17


def _format(fmt: FormatLike, order: str) -> Format:
    resolved = INTEGERS.get(fmt.lower() if isinstance(fmt, str) else "") or get_format(fmt)
    widths = (4,) if as_choice("order", order, ("onnx", "torch")) == "torch" else (4, 6)
    if resolved.bits not in widths:
        raise ValueError(
            f"{order} order packs codes of {' or '.join(map(str, widths))} bits, unlike {fmt}"
        )
    return resolved


def _bytes(data: ArrayLike | bytes) -> Array:
    array = np.frombuffer(data, np.uint8) if isinstance(data, bytes | bytearray) else data
    codes = as_codes(array, get_format("e4m3"))
    if codes.dtype != np.uint8 and codes.size and not 0 <= codes.min() <= codes.max() < 256:
        raise ValueError("packed data must be bytes, from 0 to 255")
    return codes.astype(np.uint8, copy=False)


def _padded(array: Array, multiple: int) -> Array:
    flat = np.ascontiguousarray(array, np.uint8).ravel()
    return np.pad(flat, (0, -flat.size % multiple)) if flat.size % multiple else flat


def pack(codes: ArrayLike, fmt: FormatLike, order: str = "onnx") -> Array:
    """Codes to bytes, the first in the lowest bits.

    ONNX's order flattens the array and pads the last byte with zeros. torch's has the same bytes
    for 4-bit codes, but keeps the shape, halving the last axis, which must be even.

    >>> pack([1, 2, 3], "e2m1").tobytes().hex(), pack([1, 2, 3, 4, 5], "e2m3").tobytes().hex()
    ('2103', '81301005')
    """
    resolved = _format(fmt, order)
    array = as_codes(codes, resolved)
    refuse_masked("bytes", array)
    if array.size and (
        array.max() >> resolved.bits or (array.dtype.kind == "i" and array.min() < 0)
    ):
        raise ValueError(code_error(resolved))
    if resolved.bits == 6:
        fours = _padded(array, 4).view("<u4")
        words = fours & 0x3F | fours >> 2 & 0xFC0 | fours >> 4 & 0x3F000 | fours >> 6 & 0xFC0000
        return (  # type: ignore[no-any-return]
            words.astype("<u4", copy=False)
            .view(np.uint8)
            .reshape(-1, 4)[:, :3]
            .ravel()[: -(-array.size * 6 // 8)]
        )
    pairs = _padded(array, 2).view("<u2")
    packed = (pairs | pairs >> 4).astype(np.uint8)
    if order.lower() == "onnx":
        return packed  # type: ignore[no-any-return]
    if not array.ndim or array.shape[-1] % 2:
        raise ValueError(f"torch order needs an even last axis, unlike shape {array.shape}")
    return packed.reshape(*array.shape[:-1], array.shape[-1] // 2)  # type: ignore[no-any-return]


def unpack(data: ArrayLike | bytes, fmt: FormatLike, shape: int | Shape) -> Array:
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
    if bits == 4:
        pairs = packed.ravel().astype("<u2")
        spread = (pairs | pairs << 4) & 0x0F0F
    else:
        words = np.pad(_padded(packed, 3).reshape(-1, 3), ((0, 0), (0, 1))).view("<u4").ravel()
        spread = (
            words & 0x3F | words << 2 & 0x3F00 | words << 4 & 0x3F0000 | words << 6 & 0x3F000000
        )
    return (  # type: ignore[no-any-return]
        spread.astype(spread.dtype.newbyteorder("<"), copy=False)
        .view(np.uint8)[:count]
        .reshape(shape)
    )


def pack_gguf(q: Quantized) -> Array:
    """GGUF's MXFP4 blocks of 17 bytes: the scale, then element j paired with element j + 16."""
    mxfp4 = SCHEMES["mxfp4"]
    if (q.scheme.element, q.scheme.scale_format) != (mxfp4.element, mxfp4.scale_format) or (
        not q.shape or q.shape[-1] % 32 or q.block != block_shape(32, q.shape, None, None)
    ):
        raise ValueError("GGUF needs mxfp4 in whole blocks of 32 along the last axis")
    if np.isnan(q.scales).any():
        raise ValueError("a block is NaN, and GGUF would read its scale as a number")
    paired = pack(q.codes.reshape(-1, 2, 16).swapaxes(1, 2), "e2m1").reshape(-1, 16)
    blocks = np.column_stack([q.scales.view(np.uint8).ravel(), paired])
    return blocks.reshape(*q.shape[:-1], q.shape[-1] // 32 * _GGUF_BLOCK_BYTES)


def unpack_gguf(data: ArrayLike | bytes, shape: Shape) -> Quantized:
    packed, shape, mxfp4 = _bytes(data), tuple(shape), SCHEMES["mxfp4"]
    if not shape or shape[-1] % 32 or packed.size != prod(shape) // 32 * _GGUF_BLOCK_BYTES:
        raise ValueError(
            f"{packed.size} bytes are not whole GGUF blocks of MXFP4 with shape {shape}"
        )
    blocks = packed.reshape(-1, _GGUF_BLOCK_BYTES)
    codes = unpack(blocks[:, 1:], "e2m1", (len(blocks), 16, 2)).swapaxes(1, 2).reshape(shape)
    scales = (
        blocks[:, 0]
        .reshape(*shape[:-1], shape[-1] // 32)
        .copy()
        .view(np.dtype(mxfp4.scale_format.dtype))
    )
    return Quantized(codes, scales, np.float32(1), mxfp4, block_shape(32, shape, None, None))
