"""Simulations of third-party designs, some with known bugs."""

from fractions import Fraction

import numpy as np
import pytest
from support import RTL_ROUNDINGS, needs_rtl_dumps, rtl_checked, rtl_columns

import fp8ref as fp

pytestmark = needs_rtl_dumps
CHECKED = rtl_checked()
FLAGS = {"NX": 1, "UF": 2, "OF": 4, "DZ": 8, "NV": 16}
PROFILES = {"hardfloat": "hardfloat", "spike_softfloat": "riscv"}


@pytest.mark.parametrize("name", CHECKED)
def test_mismatches_are_exactly_those_on_record(name):
    design, words = name.split("/")[0], name.split("/")[1].split("_")
    mode = {"rounding": RTL_ROUNDINGS[words[-1]], "saturate": "sat" in words}
    mode["tininess"] = "before" if "tinybefore" in words else "after"
    mode |= {"profile": PROFILES[design]} if design in PROFILES else {"nan": 0x7E}
    *operands, codes, flags = rtl_columns(name)
    if words[1] == "to":
        got, got_flags = fp.convert(*operands, words[0], words[2], flags=True, **mode)
    else:
        function = getattr(fp, words[1].replace("mul", "multiply"))
        got, got_flags = function(*operands, words[0], flags=True, **mode)

    counts = {"rows": len(codes), "value_mismatches": np.count_nonzero(got != codes)}
    counts |= {key: np.count_nonzero((got_flags ^ flags) & bit) for key, bit in FLAGS.items()}
    assert counts == {key: int(CHECKED[name][key]) for key in counts}


def test_unrounded_sums_equal_a_fixed_point_dot_product():
    *elements, totals, is_nan = rtl_columns("mx_for_fpga/dot32_e4m3")
    a, b = np.transpose(elements[:32]), np.transpose(elements[32:])
    sums = fp.unrounded_matmul(a[:, None, :], b[:, :, None], "e4m3").ravel()
    signed = (totals ^ 2**42) - 2**42
    assert [isinstance(total, float) for total in sums] == (is_nan == 1).tolist()
    assert sums[is_nan == 0].tolist() == [Fraction(int(n), 2**18) for n in signed[is_nan == 0]]
    assert np.count_nonzero(is_nan == 0) == 2454
