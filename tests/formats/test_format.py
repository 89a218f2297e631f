import dataclasses
import pickle

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given

import fp8ref as fp
from fp8ref import Format
from fp8ref.testing.strategies import formats


@pytest.mark.parametrize(
    ("specials", "bias", "largest"),
    [
        ("ieee", 7, 240),
        ("fn", 7, 448),
        ("fnuz", 8, 240),
        ("none", 7, 480),
        ("p3109e", 8, 224),
        ("p3109f", 8, 240),
    ],
)
def test_each_family_has_its_own_bias_and_maximum(specials, bias, largest):
    fmt = Format(4, 3, specials=specials)
    assert (fmt.bits, fmt.bias, fmt.max) == (8, bias, largest)


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ("E4M3", Format(4, 3, specials="fn")),
        ("float8_e4m3", Format(4, 3)),
        ("e4m3ieee", Format(4, 3)),
        ("e4m3, bias=11, specials=FNUZ", Format(4, 3, 11, specials="fnuz")),
        ("e4m3,bias=3", Format(4, 3, 3, specials="fn")),
        ("e6m9", Format(6, 9)),
        ("ue4m3", Format(4, 3, signed=False, specials="fn")),
        ("tf32", Format(8, 10)),
        ("binary8P4SE", Format(4, 3, specials="p3109e")),
        ("Binary8p1uf", Format(8, 0, 128, signed=False, specials="p3109f")),
        (np.float16, Format(5, 10)),
        (np.dtype(">f4"), Format(8, 23)),
        (ml_dtypes.float4_e2m1fn, Format(2, 1, specials="none")),
    ],
)
def test_names(spec, expected):
    assert fp.get_format(spec) == expected


@given(formats())
def test_text_pickles_and_hashes_round_trip(fmt):
    copies = {fp.get_format(str(fmt)), pickle.loads(pickle.dumps(fmt)), dataclasses.replace(fmt)}
    assert copies == {fmt}


def test_printing_spells_out_the_options():
    assert str(Format(4, 3, 9, specials="fn")) == "e4m3,bias=9,specials=fn"
    assert str(Format(4, 3, specials="p3109e")) == "Binary8p4se"


def test_formats_are_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        Format(4, 3).bias = 8


def test_the_ends_of_float64_are_allowed():
    assert Format(4, 3, 1072).smallest_subnormal == 5e-324
    assert Format(4, 3, -1009).max == 1.875 * 2.0**1023
    assert Format(1, 0, specials="none").bits == 2


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Format(8, 24), "2 to 32 bits, not 33"),
        (lambda: Format(11, 52, 1022), "float64|32 bits"),
        (lambda: Format(10**9, 1), "2 to 32 bits"),
        (lambda: Format(0, 3), "exponent_bits >= 1"),
        (lambda: Format(1, 0), "no positive finite value"),
        (lambda: Format(4, 3, 1073), "must fit float64"),
        (lambda: Format(4, 3, -1010), "must fit float64"),
        (lambda: Format(30, 1), "must fit float64"),
        (lambda: Format(4.0, 3), "must be an integer"),
        (lambda: Format(4, 3, specials="ocp"), "'ieee', 'fn', 'fnuz'"),
        (lambda: Format(4, 3, signed=False, specials="fnuz"), "sign bit"),
        (lambda: Format(4, 3, zero=False), "needs subnormals=False"),
        (lambda: Format(4, 3, max_value=100), "such as 104.0"),
        (lambda: fp.get_format("Binary8p8se"), "no P3109 format"),
        (lambda: fp.get_format("e4m3,bais=1"), "the options are bias="),
        (lambda: fp.get_format(np.int8), "unknown format 'int8'"),
    ],
)
def test_bad_formats(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()
