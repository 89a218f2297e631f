"""Faults that real designs have, seeded into models that share nothing with fp8ref."""

import ml_dtypes
import numpy as np

INEXACT, UNDERFLOW, OVERFLOW, INVALID = 1, 2, 4, 16

# Each fault, and the words that the diagnosis must have if the fault is a convention.
CONVERTER_FAULTS = {
    "truncates": "truncation",
    "ties away from zero": "ties away from zero",
    "sticky bit lost": None,
    "only four sticky bits": None,
    "lowest input bit left out of sticky": None,
    "rounds through bfloat16": "double rounding through bf16",
    "rounds through float16": "double rounding through f16",
    "rounds before the subnormal shift": None,
    "carry does not reach the exponent": None,
    "overflow tested before rounding": None,
    "exponent 15 is special": "IEEE-style E4M3, max 240",
    "saturates": "saturation",
    "saturation lets Inf through": "but not of Inf",
    "NaN becomes the maximum": None,
    "NaN with a low payload becomes Inf": None,
    "bias off by one": "bias 8",
    "shift count wraps at 32": None,
    "negative underflow loses its sign": None,
    "flushes after rounding": "zero (judged after rounding)",
    "flushes before rounding": "zero (judged before rounding)",
    "flush picks the nearer of 0 and the smallest normal": None,
    "tininess before rounding": "tininess judged before rounding",
    "underflow judged from the result's exponent": (
        "underflow is missed when the result rounds up to the smallest normal"
    ),
    "underflow only for a zero result": "underflow is missed",
    "underflow for exact subnormals": (
        "underflow is raised wrongly when the result is subnormal and exact"
    ),
    "Inf sent down the overflow path": "overflow is raised wrongly when an operand is infinite",
    "overflow without inexact": "inexact is missed when the result overflows",
    "invalid for quiet NaNs": "invalid is raised wrongly when an operand is NaN",
    "result one cycle late": "1 cycle late",
}


def f32_to_e4m3(patterns, fault=None):
    """As hardware does it: shift, keep guard and sticky, increment. Gives codes and flags."""
    x = patterns.astype(np.int64)
    sign, exponent, fraction = x >> 31 << 7, x >> 23 & 255, x & 2**23 - 1
    special, nan = exponent == 255, (exponent == 255) & (fraction > 0)
    if fault in ("rounds through bfloat16", "rounds through float16"):
        dtype = ml_dtypes.bfloat16 if "bfloat" in fault else np.float16
        with np.errstate(all="ignore"):
            values = patterns.astype(np.uint32).view(np.float32)
            narrowed = values.astype(dtype).astype(np.float32)
        codes, flags = f32_to_e4m3(np.where(special, patterns, narrowed.view(np.uint32)))
        changed = ~special & (narrowed != values)
        tiny = changed & (abs(narrowed) < 2**-6) & (abs(values) < 2**-14)
        return codes, flags | changed | tiny * UNDERFLOW | (changed & np.isinf(narrowed)) * OVERFLOW

    lowest = 120 if fault == "bias off by one" else 121
    significand = fraction | (exponent > 0) << 23
    below = np.maximum(lowest - np.maximum(exponent, 1), 0)
    if fault == "rounds before the subnormal shift":
        significand = np.where(
            below > 0, significand + 2**19 - 1 + (significand >> 20 & 1) >> 20 << 20, significand
        )
    shift = (20 + below) % 32 if fault == "shift count wraps at 32" else np.minimum(20 + below, 40)
    shift = np.maximum(shift, 1)
    kept, guard, rest = (
        significand >> shift,
        significand >> shift - 1 & 1,
        significand & (1 << shift - 1) - 1,
    )
    inexact = (guard > 0) | (rest > 0)
    sticky = {
        "sticky bit lost": 0 * rest,
        "only four sticky bits": rest >> np.maximum(shift - 5, 0),
        "lowest input bit left out of sticky": rest >> 1,
    }.get(fault, rest) > 0
    up = {"truncates": 0, "ties away from zero": guard}.get(fault, guard & (sticky | kept & 1))
    truncated = (np.maximum(exponent - lowest, 0) << 3) + kept
    code = truncated + up
    if fault == "carry does not reach the exponent":
        code = truncated & ~7 | code & 7

    largest, beyond = (0x77, 0x78) if fault == "exponent 15 is special" else (0x7E, 0x7F)
    overflow = ~special & (code > largest)
    if fault == "overflow tested before rounding":
        overflow |= ~special & (truncated == largest) & inexact
    tiny = (below > 0) & ~((below == 1) & (fraction >> 19 == 15) & (fault != "truncates"))
    flushed = {"flushes after rounding": tiny, "flushes before rounding": below > 0}.get(
        fault, False
    ) & (significand > 0)
    code, inexact = np.where(flushed, 0, code), inexact | flushed
    if fault == "flush picks the nearer of 0 and the smallest normal":
        code = np.where(below > 0, 8 * ((below == 1) & (fraction > 0)), code)
    underflow = {
        "tininess before rounding": (below > 0) & inexact,
        "underflow judged from the result's exponent": (code < 8) & inexact,
        "underflow only for a zero result": (code == 0) & inexact,
        "underflow for exact subnormals": tiny & (significand > 0),
    }.get(fault, tiny & inexact | flushed)

    clamps = fault in ("saturates", "saturation lets Inf through", "truncates")
    code = np.where(overflow, largest if clamps else beyond, code)
    code = np.where(special, largest if fault == "saturates" else beyond, code)
    if fault == "NaN with a low payload becomes Inf":
        nan &= fraction >> 16 > 0
    code = np.where(nan, largest if fault == "NaN becomes the maximum" else 0x7F, code)
    if fault == "negative underflow loses its sign":
        sign = sign * ((code > 0) | ~inexact)

    overflow |= special & ~nan & (fault == "Inf sent down the overflow path")
    inexact = np.where(overflow, fault != "overflow without inexact", inexact & ~special)
    invalid = nan & ((fraction >> 22 == 0) | (fault == "invalid for quiet NaNs"))
    flags = inexact * INEXACT | underflow * UNDERFLOW | overflow * OVERFLOW | invalid * INVALID
    if fault == "result one cycle late":
        return np.roll(code | sign, 1), np.roll(flags, 1)
    return code | sign, flags


def _values(codes):
    return codes.astype(np.uint16).view(np.float16).astype(np.float64)


def _codes(values):
    return values.astype(np.float16).view(np.uint16)


def _fma(fault, a, b, c):
    """An inexact float64 sum is nudged by its error, so that it cannot pass for a tie."""
    product = _values(a) * _values(b)
    if fault == "unfused":
        product = _values(_codes(product))
    if fault == "product overflows alone":
        product = np.where(abs(product) >= 65520, product * np.inf, product)
    addend = _values(c)
    if fault == "a distant addend is dropped":
        addend = np.where(abs(addend) < abs(product) * 2.0**-24, 0, addend)
    total = product + addend
    error = np.where(
        abs(product) > abs(addend), addend - (total - product), product - (total - addend)
    )
    total = np.where(abs(error) > 0, np.nextafter(total, error * np.inf), total)
    if fault == "cancellation gives -0":
        total = np.where((total == 0) & (product != 0), -0.0, total)
    return _codes(total)


def _subtract(fault, a, b):
    a, b = (b, a) if fault == "swapped operands" else (a, b)
    x, y = _values(a), _values(b)
    if fault == "subnormal operands are zero":
        x, y = (np.where(abs(v) < 2**-14, v * 0, v) for v in (x, y))
    if fault == "Inf - Inf is zero":
        return _codes(np.where(np.isinf(x) & (x == y), 0, x - y))
    return _codes(x - y)


# The operation, the model, and any words that the diagnosis must have.
ARITHMETIC_FAULTS = {
    "unfused": ("f16_mulAdd", _fma, "unfused"),
    "product overflows alone": ("f16_mulAdd", _fma, None),
    "a distant addend is dropped": ("f16_mulAdd", _fma, "through f32"),
    "cancellation gives -0": ("f16_mulAdd", _fma, "only the sign differs"),
    "swapped operands": ("f16_sub", _subtract, "swapped operands"),
    "subnormal operands are zero": ("f16_sub", _subtract, "subnormal operands flushed"),
    "Inf - Inf is zero": ("f16_sub", _subtract, "when the operation is invalid"),
}
