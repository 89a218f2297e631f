"""Any text or number gives a right format or ufunc, or else a short ValueError or TypeError."""

import pickle
import re
import sys
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fp8ref as fp
from fp8ref import Format
from fp8ref.codec import ufuncs
from fp8ref.formats import OPERANDS, PROFILES, SPECIALS
from fp8ref.testing.strategies import formats, modes

FEW = settings(max_examples=60)
ARABIC_THREE = "\u0663"
WILD = [10**5000, -(10**400), 2**64, -1, 2**60 + 1, Fraction(10**400, 3), Fraction(1, 10**400)]
WILD += [np.nan, np.inf, -0.0, 2.0, True, None, "3", "x" * 10_000, 1j, np.timedelta64(2, "s")]
SCRAPS = st.sampled_from(
    [*"0123456789,=-.'() \\\0", "", ARABIC_THREE, "e", "m", "nan", "1e999", "True", "9" * 5000]
)


def attempt(function, *arguments, **keywords):
    """None for a refusal, which must be in our own words."""
    try:
        return function(*arguments, **keywords)
    except (TypeError, ValueError) as error:
        assert len(str(error)) < 1000
        assert re.search("format|bits|bias|specials|max_value|ufunc", str(error)), error
        return None


@st.composite
def damaged(draw, text):
    for _ in range(draw(st.integers(1, 2))):
        start = draw(st.integers(0, len(text)))
        text = text[:start] + draw(SCRAPS) + text[start + draw(st.integers(0, 2)) :]
    return text


def check_format(fmt):
    assert fp.get_format(str(fmt)) == fmt
    assert 0 < fmt.smallest_subnormal <= fmt.max < np.inf
    if fmt.bits <= 32:
        assert fp.decode(fmt.max_code, fmt, np.float64) == fmt.max


@FEW
@given(formats().flatmap(lambda fmt: damaged(str(fmt))) | st.text())
def test_damaged_format_text(text):
    if fmt := attempt(fp.get_format, text):
        check_format(fmt)
        for bias in re.findall(r"bias *= *(-?[0-9]+) *(?:,|$)", text)[-1:]:
            assert fmt.bias == int(bias)


@FEW
@given(
    st.tuples(st.integers(1, 11), st.integers(0, 23), st.none() | st.integers(-1100, 1100)),
    st.sampled_from(SPECIALS),
    st.sampled_from(["exponent_bits", "mantissa_bits", "bias", "max_value"]),
    st.integers(0, len(WILD) - 1) | st.floats(),  # an index, since 10**5000 cannot be printed
)
def test_wild_numbers(shape, specials, field, drawn):
    keywords = dict(zip(("exponent_bits", "mantissa_bits", "bias"), shape, strict=True))
    keywords[field] = wild = WILD[drawn] if isinstance(drawn, int) else drawn
    if fmt := attempt(Format, specials=specials, **keywords):
        check_format(fmt)
        assert wild is None or getattr(fmt, field.removesuffix("_value")) == wild


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Format(10**5000, 3), "exponent_bits is far out of range"),
        (lambda: Format(4, 3, -(10**400)), "bias is far out of range"),
        (lambda: Format(4, 3, max_value=10**400), "such as 240.0"),
        (lambda: Format(4, 3, max_value=np.nan), "positive value"),
        (lambda: Format(8, 3, max_value=2**60 + 1), "positive value"),
        (lambda: Format(4, 3, max_value=30 + Fraction(1, 10**30)), "positive value"),
        (lambda: Format(4, 3, max_value=True), "a float or an integer"),
        # These would be the IEEE-style format, with a maximum of 240 where e4m3 has 448.
        (lambda: fp.get_format(f"e4m{ARABIC_THREE}"), "ASCII"),
        (lambda: fp.get_format("e4m03"), "did you mean 'e4m3'"),
        (lambda: fp.get_format("e4m3".ljust(257)), "at most 256 characters"),
    ],
)
def test_refusals(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_what_is_just_allowed():
    assert fp.get_format("e4m3".ljust(256)).max == 448
    assert fp.get_format("e4m3,bias=1,bias=2").bias == 2
    assert Format(4, 3, max_value=ml_dtypes.finfo(ml_dtypes.float4_e2m1fn).max).max == 6


def test_parsed_text_is_not_kept_for_ever():
    first = "".join(["e4m3,", "bias=1"])
    unheld = sys.getrefcount(first)
    fp.get_format(first)
    for k in range(1100):
        fp.get_format(f"{' ' * (k // 40)}e4m3{' ' * (k % 40)}")
    assert sys.getrefcount(first) == unheld


@pytest.mark.slow
def test_a_sweep_of_formats_frees_its_ufuncs():
    first = Format(4, 3, 1, max_value=2.0)
    unheld = sys.getrefcount(first)
    assert fp.convert(0x38, "e4m3", first) == 0x08
    for k in range(4200):
        fp.decode(0, Format(4, 3 + k // 1000, k % 1000), np.float64)
    assert sys.getrefcount(first) == unheld


@st.composite
def any_ufunc(draw):
    operation, to = draw(st.sampled_from(ufuncs.OPERATIONS)), draw(formats())
    if operation == "decode":
        return fp.ufunc(operation, to, dtype=draw(st.sampled_from([None, "f64", np.longdouble])))
    keywords = draw(modes(to)) | {"flags": draw(st.booleans())}
    if operation == "compare":
        return fp.ufunc(operation, to, flush_inputs=keywords.get("flush_inputs"))
    if operation in ("encode", "round"):
        return fp.ufunc(operation, to, **keywords)
    sources = (draw(formats()), "e4m3", to)[: OPERANDS.get(operation, 1)]
    return fp.ufunc(operation, sources if operation in OPERANDS else sources[0], to, **keywords)


@FEW
@given(any_ufunc(), st.data())
def test_ufunc_names_whole_and_damaged(ufunc, data):
    assert pickle.loads(pickle.dumps(ufunc)) is ufunc
    operation, _, rest = ufunc.__name__.partition("(")
    name = f"{operation}({data.draw(damaged(rest))}"
    if other := attempt(getattr, ufuncs, name):
        assert other.__name__ == name


def test_ufuncs_with_profiles_pickle():
    made = [fp.ufunc("round", fmt, profile=name) for name in PROFILES for fmt in PROFILES[name]]
    made += [fp.ufunc(name, "e5m2", profile="riscv") for name in ("add", "compare")]
    assert pickle.loads(pickle.dumps(made)) == made


@pytest.mark.parametrize(
    "name",
    [
        "encode(",
        "encode(" + "-" * 100_000 + "1)",
        "encode('e4m3', rounding='nearest_even')+1",
        "encode('e2m1', rounding='nearest_even', nan=255)",
        "encode('e4m3', rounding='nearest_even', dtype='float32')",
        "encode('e4m3', rounding='stochastic_c', random_bits=999)",
        "decode('e8m0', 'f16', rounding='nearest_even', dtype='float16')",
        "decode('e4m3', 'f64', rounding='nearest_even', dtype='uint8')",
        "add('e4m3', rounding='nearest_even')",
        "convert('e4m3', rounding='nearest_even')",
    ],
    ids=lambda name: name[:70],
)
def test_a_name_cannot_make_a_ufunc_that_a_call_could_not(name):
    with pytest.raises(ValueError, match="no fp8ref ufunc is named"):
        getattr(ufuncs, name)
