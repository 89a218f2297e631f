"""Cases that random comparison with the C core seldom or never draws, written out by value.

Each is put to the core as well, so that the two cannot part unnoticed.
"""

from fractions import Fraction
from math import isqrt

import pytest

import fp8ref as fp
from fp8ref import oracle
from fp8ref.formats import F32, Mode, get_mode
from fp8ref.oracle.arithmetic import exact

INEXACT, UNDERFLOW, INVALID = 1, 2, 16


def converted(code, source, to, **keywords):
    source, to = fp.get_format(source), fp.get_format(to)
    result = oracle.convert(code, source, to, get_mode(to, **keywords))
    assert fp.convert(code, source, to, flags=True, **keywords) == result
    return result


def computed(operation, codes, fmt, random=None, **keywords):
    fmt = fp.get_format(fmt)
    mode = get_mode(fmt, **keywords)
    result = oracle.compute(operation, codes, [fmt] * len(codes), fmt, mode, random or 0)
    assert getattr(fp, operation)(*codes, fmt, flags=True, random=random, **keywords) == result
    return result


@pytest.mark.parametrize("bias", [7, 8])
def test_zero_is_the_even_neighbour_in_a_format_without_a_mantissa(bias):
    fmt = fp.Format(4, 0, bias, specials="none")
    half, quarter = ((127 - bias - k) << 23 for k in (0, 1))  # of code 1, which is 2**(1 - bias)
    assert converted(half, F32, fmt) == (0, UNDERFLOW | INEXACT)
    for code in (half, quarter):
        assert converted(code, F32, fmt, rounding="to_odd") == (1, UNDERFLOW | INEXACT)


def test_risc_v_has_signalling_nans_only_above_eight_bits():
    assert converted(0x7D, "e5m2", "e4m3") == (0x7F, INVALID)
    assert converted(0x7D, "e5m2", "e4m3", profile="riscv") == (0x7F, 0)
    assert converted(0x7F81, "bf16", "e4m3", profile="riscv") == (0x7F, INVALID)


def test_torch_takes_the_magnitude_for_e8m0():
    assert converted(0xC000, "bf16", "e8m0", profile="torch") == (0x80, 0)  # -2 gives 2
    assert converted(0x0000, "bf16", "e8m0", profile="torch").code == 0
    assert converted(0x0000, "bf16", "e8m0").code == 0xFF


def test_torch_keeps_the_sign_of_nan_but_the_nan_keyword_does_not():
    assert converted(0xFFC0, "bf16", "e5m2", profile="torch").code == 0xFF
    assert converted(0xFFC0, "bf16", "e5m2", profile="torch", nan=0x7F).code == 0x7F


def test_a_nan_that_the_format_lacks_has_no_code():
    assert oracle.convert(0x7FC00000, F32, fp.get_format("e2m1"), Mode()).code is None


def test_zero_times_infinity_is_invalid_even_beside_a_quiet_nan():
    """IEEE 754 clause 7.2 leaves this open; SoftFloat raises the flag."""
    assert computed("fma", [0x00, 0x7C, 0x7E], "e5m2") == (0x7E, INVALID)
    assert computed("fma", [0x3C, 0x7C, 0x7E], "e5m2") == (0x7E, 0)


def test_a_root_is_right_to_the_last_of_64_random_bits():
    below, fraction = divmod(isqrt(2 << 2 * (23 + 64)), 2**64)  # the root of 2, in f32's steps
    code, carry = (126 << 23) + below, 2**64 - fraction
    for random, expected in ((carry - 1, code), (carry, code + 1)):
        keywords = {"rounding": "stochastic_a", "random_bits": 64, "random": random}
        assert computed("sqrt", [0x40000000], F32, **keywords) == (expected, INEXACT)


def test_an_irrational_root_never_passes_for_an_exact_one():
    root, _ = exact("sqrt", [oracle.Value(False, Fraction(2**1000 + 1))], F32, Mode())
    assert root.magnitude > 2**500
