"""Choices that the standards make, written out by value so that they hold the oracle too."""

import numpy as np
import pytest

import fp8ref as fp
from fp8ref import oracle
from fp8ref.formats import F64, get_mode

inf, nan = np.inf, np.nan


def results(x, name, **keywords):
    """Code and flags, on which the oracle, the scalar routine and the kernels must agree."""
    fmt, x = fp.get_format(name), np.full(64, x, np.float64)
    expected = oracle.convert(int(x.view(np.uint64)[0]), F64, fmt, get_mode(fmt, **keywords))
    for inputs in (x, x[:1]):
        codes, flags = fp.encode(inputs, fmt, flags=True, **keywords)
        assert (codes[0], flags[0]) == expected
    return tuple(expected)


def value(x, name, **keywords):
    return str(float(oracle.decode(results(x, name, **keywords)[0], fp.get_format(name))))


@pytest.mark.parametrize(
    ("x", "expected"),
    [
        (464, "7E/01 7E/01 7E/01 7E/01"),
        (470, "7F/05 7E/05 7E/01 7E/01"),
        (480, "7F/05 7E/05 7E/05 7E/05"),
        (inf, "7F/00 7E/00 7F/00 7E/00"),
        (nan, "7F/00 7F/00 7F/00 7F/00"),
        (np.uint64(0x7FF0000000000001).view(np.float64), "7F/10 7F/10 7F/10 7F/10"),
    ],
)
def test_e4m3_flags_as_in_the_risc_v_simulator(x, expected):
    got = [
        "{:02X}/{:02X}".format(*results(x, "e4m3", rounding=rounding, saturate=saturate))
        for rounding in ("nearest_even", "toward_zero")
        for saturate in (False, True)
    ]
    assert " ".join(got) == expected


def test_tininess():
    assert results(15 / 16 * 2**-6, "e4m3") == (0x08, 3)
    assert results(31 / 32 * 2**-6, "e4m3") == (0x08, 1)
    assert results(31 / 32 * 2**-6, "e4m3", tininess="before") == (0x08, 3)
    assert results(2**-9, "e4m3", tininess="before") == (0x01, 0)


def test_flushing():
    assert results(-(2**-7), "e4m3", flush="after") == (0x80, 3)
    assert results(15 / 16 * 2**-6, "e4m3", flush="after") == (0x00, 3)
    assert results(31 / 32 * 2**-6, "e4m3", flush="after") == (0x08, 1)
    assert results(31 / 32 * 2**-6, "e4m3", flush="before") == (0x00, 3)
    assert results(5e-324, "e4m3", rounding="toward_positive", flush_inputs=True) == (0x00, 0)


def test_a_format_without_subnormals_rounds_between_zero_and_its_smallest_normal():
    name = "e4m3,subnormals=false"
    assert results(2**-7, name) == (0x00, 3)
    assert results(1.01 * 2**-7, name) == (0x08, 3)
    assert fp.decode([0x07, 0x87], name).tolist() == [0, 0]


def test_a_lower_maximum():
    name = "e5m3,specials=none,max_value=30"
    assert [value(x, name) for x in (30.9, 31, 1e3)] == ["30.0"] * 3
    assert results(31, "e5m3,max_value=30") == (0xF8, 5)


def test_round_to_odd_overflows_as_each_standard_says():
    assert results(450, "e4m3", rounding="to_odd") == (0x7E, 5)
    assert value(1e9, "e5m2", rounding="to_odd") == "57344.0"
    assert value(1e9, "Binary8p4se", rounding="to_odd") == "inf"


@pytest.mark.parametrize(
    ("saturate", "rounding", "x", "expected"),
    [
        (True, "nearest_even", 1e9, "hi hi hi hi"),
        (True, "nearest_even", inf, "hi hi hi hi"),
        (True, "nearest_even", -1e9, "lo lo 0.0 0.0"),
        (True, "nearest_even", -inf, "lo lo 0.0 0.0"),
        ("propagate", "nearest_even", 1e9, "hi hi hi hi"),
        ("propagate", "nearest_even", -1e9, "lo lo 0.0 0.0"),
        ("propagate", "nearest_even", inf, "inf hi inf hi"),
        ("propagate", "nearest_even", -inf, "-inf lo 0.0 0.0"),
        (False, "toward_zero", 1e9, "hi hi hi hi"),
        (False, "toward_negative", 1e9, "hi hi hi hi"),
        (False, "toward_zero", -1e9, "lo lo 0.0 0.0"),
        (False, "toward_positive", -1e9, "lo lo 0.0 0.0"),
        (False, "to_odd", 1e9, "inf nan inf nan"),
        (False, "toward_negative", -1e9, "-inf nan nan nan"),
        (False, "toward_zero", inf, "inf nan inf nan"),
        (False, "toward_zero", -inf, "-inf nan nan nan"),
        (False, "nearest_even", -1e-30, "0.0 0.0 0.0 0.0"),
    ],
)
def test_p3109_saturation(saturate, rounding, x, expected):
    for variant, wanted in zip(("se", "sf", "ue", "uf"), expected.split(), strict=True):
        fmt = fp.get_format(f"Binary8p4{variant}")
        wanted = {"hi": str(fmt.max), "lo": str(-fmt.max)}.get(wanted, wanted)
        assert value(x, fmt, saturate=saturate, rounding=rounding) == wanted


def test_p3109_ties_without_a_mantissa_go_to_the_even_code():
    assert [value(x, "Binary8p1se") for x in (0.75, 1.5, 3)] == ["1.0", "1.0", "4.0"]
    assert [value(x, "Binary8p4se") for x in (232, 233)] == ["224.0", "inf"]


def test_propagation_outside_p3109_leaves_infinity_unclamped():
    assert [value(x, "e4m3", saturate="propagate") for x in (1e9, inf)] == ["448.0", "nan"]
    assert [value(x, "e5m2", saturate="propagate") for x in (1e9, inf)] == ["57344.0", "inf"]


def test_negative_values_in_an_unsigned_format():
    assert results(-0.0, "ue5m3") == (0, 0)
    assert results(-1e-30, "ue5m3") == (0xFF, 16)
    assert results(-1, "ue5m3", saturate=True) == (0, 16)
    with pytest.raises(ValueError, match="no code for NaN or a negative value"):
        fp.encode(np.full(64, -1.0), "e2m2,signed=false,specials=none")


def test_nan_chooses_the_code_for_overflow_too():
    assert [results(x, "e4m3", nan=0xFF)[0] for x in (1e9, inf, nan)] == [0xFF] * 3
