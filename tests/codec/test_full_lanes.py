"""Formats that fill a vector lane leave a kernel no room for a carry."""

from itertools import product

import numpy as np
import pytest

import fp8ref as fp
from fp8ref.formats import DETERMINISTIC
from fp8ref.targets import targets, using_target


def carrying_values(dtype):
    """Significands of all ones and their neighbours, from far below these formats to NaN."""
    info = np.finfo(dtype)
    m, bias = info.nmant, info.maxexp - 1
    fields = {0, 1, 2 * bias, 2 * bias + 1, *range(max(0, bias - 36), bias + 12)}
    fractions = [0, 1, 2 ** (m - 1), *(2**m - 2 ** max(m - kept, 0) for kept in (14, 15, 16, m))]
    codes = [s << info.bits - 1 | e << m | f for s, e, f in product((0, 1), fields, fractions)]
    return np.array(codes, f"u{info.bits // 8}").view(dtype)


@pytest.mark.parametrize("exponent_bits", [1, 2, pytest.param(3, marks=pytest.mark.slow)])
@pytest.mark.parametrize("signed", [True, False])
@pytest.mark.parametrize("bits", [8, 16, 32])
def test_kernels_equal_the_scalar_core(bits, signed, exponent_bits):
    fmt = fp.Format(exponent_bits, bits - signed - exponent_bits, signed=signed, specials="fn")
    for x in map(carrying_values, ("f4", "f8")):
        for rounding, flush in product(DETERMINISTIC, (False, "before", "after")):
            results = []
            for name in targets():
                with using_target(name):
                    results.append(fp.encode(x, fmt, rounding=rounding, flush=flush))
            assert (np.array(results) == results[-1]).all(), (x.dtype, rounding, flush)


def test_a_carry_past_the_maximum_is_not_flushed(target):
    assert (fp.round(np.full(64, 7.9999995, np.float32), "e1m14", flush="after") == np.inf).all()
