"""The C core against the oracle, on random formats, modes and layouts."""

from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import NATIVE, assert_same, edge_codes, hard_inputs, random_operand

import fp8ref as fp
from fp8ref import oracle
from fp8ref.formats import F64, Mode, get_mode, named_formats
from fp8ref.targets import targets, using_target
from fp8ref.testing.strategies import formats, modes

SEEDS = st.integers(0, 2**32).map(np.random.default_rng)
RESULT_FORMATS = formats() | formats(8) | st.sampled_from(named_formats()[:-1])


def expected_results(codes, source, fmt, keywords, random):
    mode = get_mode(fmt, **keywords)
    randoms = [0] * len(codes) if random is None else random.tolist()
    results = [
        oracle.convert(c, source, fmt, mode, r)
        for c, r in zip(codes.tolist(), randoms, strict=True)
    ]
    expected, flags = zip(*results, strict=True)
    return np.array(expected, fmt.code_dtype), np.array(flags, np.uint8)


def values_of(codes, fmt):
    return np.array([float(oracle.decode(code, fmt)) for code in codes.tolist()])


def check_conversion(data, rng):
    source, fmt = data.draw(st.sampled_from(NATIVE) | RESULT_FORMATS), data.draw(RESULT_FORMATS)
    keywords = data.draw(modes(fmt))
    codes = hard_inputs(source, fmt, rng)
    random = random_operand(keywords, rng, len(codes))
    expected, expected_flags = expected_results(codes, source, fmt, keywords, random)
    # Whole vectors of one input show each to the kernel, whatever its neighbours are.
    for repeats in (1, 64):
        inputs, bits = np.repeat(codes, repeats), None if random is None else random.repeat(repeats)
        for name in targets():
            with using_target(name):
                plain = fp.convert(inputs, source, fmt, random=bits, **keywords)
                flagged, flags = fp.convert(
                    inputs, source, fmt, random=bits, flags=True, **keywords
                )
            assert_same(plain, expected.repeat(repeats), inputs)
            assert_same(flagged, expected.repeat(repeats), inputs)
            assert_same(flags, expected_flags.repeat(repeats), inputs)


@settings(max_examples=250)
@given(st.data(), SEEDS)
def test_convert(data, rng):
    check_conversion(data, rng)


@pytest.mark.slow
@settings(max_examples=2000)
@given(st.data(), SEEDS)
def test_convert_at_length(data, rng):
    check_conversion(data, rng)


@settings(max_examples=150)
@given(st.data(), st.sampled_from([f for f in named_formats() if f.dtype]), RESULT_FORMATS, SEEDS)
def test_encode_and_round_in_any_layout(data, source, fmt, rng):
    keywords = data.draw(modes(fmt))
    codes = hard_inputs(source, fmt, rng)
    random = random_operand(keywords, rng, len(codes))
    expected, expected_flags = expected_results(codes, source, fmt, keywords, random)

    dtype = source.dtype.newbyteorder(data.draw(st.sampled_from("<>" if source.bits > 8 else "=")))
    stride = dtype.itemsize * data.draw(st.sampled_from([1, 1, 2, 3])) + data.draw(
        st.integers(0, 1)
    )
    memory = np.zeros(len(codes) * stride + 8, np.uint8)
    x = np.ndarray(len(codes), dtype, memory, data.draw(st.integers(0, 7)), stride)
    x = x[:: data.draw(st.sampled_from([1, -1]))]
    x.view(source.code_dtype.newbyteorder(dtype.byteorder))[:] = codes

    assert_same(fp.encode(x, fmt, random=random, **keywords), expected, codes)
    rounded, flags = fp.round(x, fmt, random=random, flags=True, **keywords)
    assert_same(flags, expected_flags, codes)
    got = values_of(rounded.view(f"u{rounded.itemsize}"), fp.get_format(rounded.dtype))
    wanted = values_of(expected, fmt)
    assert_same(np.where(np.isnan(got), np.nan, got), np.where(np.isnan(wanted), np.nan, wanted))


@settings(max_examples=300)
@given(RESULT_FORMATS, SEEDS)
def test_decode(fmt, rng):
    codes = np.array(edge_codes(fmt, rng, 60), fmt.code_dtype)
    for native in NATIVE:
        if native == fmt:
            continue
        results = [oracle.convert(code, fmt, native, Mode()) for code in codes.tolist()]
        expected = np.array([result.code for result in results], native.code_dtype)
        for name in targets():
            with using_target(name):
                try:
                    values = fp.decode(codes.repeat(64), fmt, native.dtype)
                except TypeError:
                    probes = edge_codes(fmt, rng, 0) if fmt.bits > 8 else range(2**fmt.bits)
                    flags = (oracle.convert(code, fmt, native, Mode()).flags for code in probes)
                    assert any(flag & fp.Flags.INEXACT for flag in flags), "refused without cause"
                    continue
                assert_same(fp.decode(codes, fmt, native.dtype), expected, codes)
            assert not any(result.flags & fp.Flags.INEXACT for result in results)
            assert_same(values, expected.repeat(64), codes.repeat(64))


def check_numbers(x, numbers, fmt, keywords, rng):
    mode, random = get_mode(fmt, **keywords), random_operand(keywords, rng, len(numbers))
    expected = [
        oracle.encode(
            oracle.Value(n < 0, abs(n)), fmt, mode, 0 if random is None else int(random[i])
        )
        for i, n in enumerate(map(Fraction, numbers))
    ]
    codes, flags = fp.encode(x, fmt, flags=True, random=random, **keywords)
    assert list(zip(codes.tolist(), flags.tolist(), strict=True)) == expected


@given(st.data(), st.sampled_from("bhilqBHILQ"), RESULT_FORMATS, SEEDS)
def test_integer_arrays(data, char, fmt, rng):
    info = np.iinfo(char)
    ties = [
        s * (k * 2**e + d)
        for e in range(64)
        for k, d in ((1, 0), (3, -1), (17, 1))
        for s in (1, -1)
    ]
    numbers = [0, *(n for n in ties if info.min <= n <= info.max), info.min, info.max]
    check_numbers(np.array(numbers, char), numbers, fmt, data.draw(modes(fmt)), rng)


@given(st.data(), RESULT_FORMATS, SEEDS)
def test_python_numbers(data, fmt, rng):
    tie = (fmt.magnitude(fmt.max_code) + fmt.magnitude(fmt.max_code - 1 if fmt.max_code else 0)) / 2
    numbers = [tie, tie + Fraction(1, 10**700), tie - Fraction(1, 10**700), 10**400, -(2**200) - 1]
    numbers += [Fraction(1, 3), Decimal("0.1"), Decimal("-1e-500"), 0.1, 3 * 2**61 - 1, True]
    check_numbers(numbers, numbers, fmt, data.draw(modes(fmt)), rng)


@given(st.data(), RESULT_FORMATS, SEEDS)
def test_long_double(data, fmt, rng):
    doubles = hard_inputs(F64, fmt, rng, 2).view(np.float64)
    x = doubles[np.isfinite(doubles) & (doubles != 0)].astype(np.longdouble)
    info = np.finfo(np.longdouble)
    x = np.concatenate([x, np.nextafter(x, 0), [info.max, -info.smallest_normal]])
    keywords = data.draw(modes(fmt)) | {"flush_inputs": False}
    check_numbers(x, [Fraction(*value.as_integer_ratio()) for value in x], fmt, keywords, rng)
