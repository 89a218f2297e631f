"""Arithmetic against the oracle and against independent implementations."""

import operator
import pickle
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2
from support import all_codes, assert_same, edge_codes, random_operand

import fp8ref as fp
from fp8ref import oracle
from fp8ref.formats import DETERMINISTIC, OPERANDS, Mode, get_mode, named_formats
from fp8ref.oracle.arithmetic import exact
from fp8ref.targets import targets, using_target
from fp8ref.testing.strategies import formats, modes
from fp8ref.verification.thresholds import tabled_formats

BINARY = [name for name, count in OPERANDS.items() if count == 2]
ANY_FORMAT = formats() | formats(8) | st.sampled_from(named_formats()[:-1])


def check_on_every_target(operation, operands, fmt, expected, **keywords):
    function, expected = getattr(fp, operation), np.asarray(expected)
    for name in targets():
        with using_target(name):
            codes, flags = function(*operands, fmt, flags=True, **keywords)
            plain = function(*operands, fmt, **keywords)
        for got, wanted in (
            (codes, expected[:, 0]),
            (plain, expected[:, 0]),
            (flags, expected[:, 1]),
        ):
            for i in np.flatnonzero(got != wanted)[:1]:
                case = [hex(operand[i]) for operand in operands]
                pytest.fail(
                    f"{operation}{case} {keywords} on {name}: {got[i]:#x}, not {wanted[i]:#x}"
                )


def check_all_pairs(fmt, operation, roundings):
    """The oracle's two steps, taken apart so that equal exact results are rounded once."""
    a, b = (grid.ravel() for grid in np.meshgrid(all_codes(fmt), all_codes(fmt)))
    values = [oracle.decode(code, fmt) for code in range(2**fmt.bits)]
    pairs = [(values[x], values[y]) for x, y in zip(a.tolist(), b.tolist(), strict=True)]
    if operation == "compare":
        check_on_every_target(
            operation, (a, b), fmt, [oracle.arithmetic.compare(*p) for p in pairs]
        )
        return

    @cache
    def distinct_results(downward):  # no other choice of mode changes an exact result
        mode, places = Mode("toward_negative" if downward else "nearest_even"), {}
        results = (exact(operation, pair, fmt, mode) for pair in pairs)
        return np.array([places.setdefault(result, len(places)) for result in results]), places

    for rounding in roundings:
        where, results = distinct_results(rounding == "toward_negative" and operation in BINARY[:2])
        keywords = {"rounding": rounding, "nan": None if fmt.nan_code else 1}
        mode = get_mode(fmt, **keywords)
        rounded = np.array([oracle.encode(value, fmt, mode) for value, _ in results])
        rounded[:, 1] |= np.array([flags for _, flags in results])
        check_on_every_target(operation, (a, b), fmt, rounded[where], **keywords)


@pytest.mark.parametrize("operation", BINARY)
def test_all_pairs_of_small_formats(operation):
    for name in ("e2m1", "e3m2", "e3m2,specials=ieee", "Binary5p2ue"):
        check_all_pairs(fp.get_format(name), operation, DETERMINISTIC)


@pytest.mark.slow
@pytest.mark.parametrize("fmt", tabled_formats(), ids=str)
def test_all_pairs_of_every_named_format(fmt):
    for operation in BINARY:
        check_all_pairs(fmt, operation, DETERMINISTIC)


@pytest.mark.parametrize("fmt", tabled_formats(), ids=str)
def test_every_square_root(fmt):
    for rounding in DETERMINISTIC:
        keywords, codes = {"rounding": rounding, "nan": 1}, np.resize(all_codes(fmt), 256)
        mode = get_mode(fmt, **keywords)
        expected = [oracle.compute("sqrt", [code], [fmt], fmt, mode) for code in codes.tolist()]
        check_on_every_target("sqrt", [codes], fmt, expected, **keywords)


def check_mixed(data, operation, rng):
    one = data.draw(ANY_FORMAT)
    sources = tuple(data.draw(st.just(one) | ANY_FORMAT) for _ in range(OPERANDS[operation]))
    to = data.draw(st.just(one) | ANY_FORMAT)
    keywords = {"to": to} | data.draw(modes(to))
    if operation == "compare":
        keywords = {"flush_inputs": keywords.get("flush_inputs")}
    operands = [rng.choice(np.array(edge_codes(f, rng, 40), f.code_dtype), 128) for f in sources]
    if len(sources) > 1:  # make the last operand nearly cancel, or equal, the rest
        lead = fp.convert(operands[0], sources[0], sources[-1], nan=0)
        if operation == "fma":
            lead = fp.multiply(*operands[:2], sources[:2], sources[2], nan=0)
        nudge = rng.choice([0, 1, 3, sources[-1].sign_bit, sources[-1].sign_bit | 1], 128)
        operands[-1][::3] = (lead ^ nudge.astype(lead.dtype))[::3]

    random = random_operand(keywords, rng, 128)
    mode = get_mode(to, **{key: value for key, value in keywords.items() if key != "to"})
    expected = [
        oracle.compute(operation, case, sources, to, mode, 0 if random is None else int(random[i]))
        for i, case in enumerate(np.transpose(operands).tolist())
    ]
    check_on_every_target(operation, operands, sources, expected, random=random, **keywords)


MIXED = st.data(), st.sampled_from(list(OPERANDS)), st.integers(0, 2**32).map(np.random.default_rng)


@settings(max_examples=300)
@given(*MIXED)
def test_mixed_and_custom_formats(data, operation, rng):
    check_mixed(data, operation, rng)


@pytest.mark.slow
@settings(max_examples=3000)
@given(*MIXED)
def test_mixed_and_custom_formats_at_length(data, operation, rng):
    check_mixed(data, operation, rng)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", [float8_e4m3fn, float8_e5m2])
def test_every_fma_triple_against_numpy_and_ml_dtypes(dtype, target):
    """Products are exact in float64. Where a sum is not, its error says which way to nudge it."""
    codes = np.arange(256, dtype=np.uint8)
    values = codes.view(dtype).astype(np.float64)
    for a in range(256):
        products, c = (values[a] * values)[:, None], values[None, :]
        total = products + c
        larger = np.where(abs(products) > abs(c), products, c)
        error = np.where(abs(products) > abs(c), c, products) - (total - larger)
        total = np.where(abs(error) > 0, np.nextafter(total, np.copysign(np.inf, error)), total)
        expected = np.where(np.isnan(total), np.nan, total).astype(dtype)
        got, flags = fp.fma(np.uint8(a), codes[:, None], codes, dtype, flags=True)
        assert_same(got, expected)
        assert_same(flags & 1 == 1, np.isfinite(total) & (expected.astype(np.float64) != total))


def random_floats(dtype, count):
    """Three operands: any patterns at first, and then with exponents close together."""
    rng, fmt = np.random.default_rng(0), fp.get_format(dtype)
    codes = rng.integers(0, 2**fmt.bits, (3, count)).astype(fmt.code_dtype)
    keep = fmt.sign_bit | 2 ** (fmt.mantissa_bits + 2) - 1
    codes[1, count // 2 :] = codes[0, count // 2 :] ^ codes[1, count // 2 :] & keep
    return codes.view(dtype)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(
    "operation", ["add", "subtract", "multiply", "divide", "sqrt", "minimum", "maximum"]
)
def test_numpy_agrees(operation, dtype, target):
    operands = random_floats(dtype, 200_000)[: OPERANDS[operation]]
    expected, got = getattr(np, operation)(*operands), getattr(fp, operation)(*operands)
    numbers = ~np.isnan(expected) & ((operands[0] != operands[-1]) | (operands[0] != 0))
    assert_same(np.isnan(got), np.isnan(expected))
    assert_same(got[numbers], expected[numbers])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(
    ("rounding", "theirs"),
    [
        ("toward_zero", "RoundToZero"),
        ("toward_positive", "RoundUp"),
        ("toward_negative", "RoundDown"),
        ("nearest_even", "RoundToNearest"),
    ],
)
def test_mpfr_agrees(dtype, rounding, theirs, target):
    gmpy2 = pytest.importorskip("gmpy2")
    operands = random_floats(dtype, 3000)
    exact_operands = [[gmpy2.mpfr(x) for x in row] for row in operands.astype(float).tolist()]
    functions = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul}
    functions |= {"divide": operator.truediv, "sqrt": gmpy2.sqrt, "fma": gmpy2.fma}
    context = gmpy2.ieee(8 * operands.itemsize)
    context.round = getattr(gmpy2, theirs)
    for operation, function in functions.items():
        count = OPERANDS[operation]
        with context:
            expected = np.array([*map(float, map(function, *exact_operands[:count]))]).astype(dtype)
        got = getattr(fp, operation)(*operands[:count], rounding=rounding)
        assert_same(got, np.where(np.isnan(expected), dtype("nan"), expected))


def test_p3109_divides_by_zero_into_nan():
    assert fp.divide([0x40, 0xC0, 0x7F, 0], 0, "Binary8p4se").tolist() == [0x80] * 4
    assert fp.multiply(0xC0, 0, "Binary8p4se") == 0


def test_typed_operands_bring_their_format():
    a, b = np.array([1.5, 3], float8_e4m3fn), np.array([1.25, 1], float8_e5m2)
    for result, dtype, values in [
        (fp.add(a, a), float8_e4m3fn, [3, 6]),
        (fp.add(a, 0x38, "e4m3"), float8_e4m3fn, [2.5, 4]),
        (fp.multiply(a, b, to="bf16"), bfloat16, [1.875, 3]),
        (fp.sqrt(a, flags=True)[0], float8_e4m3fn, [1.25, 1.75]),
        (fp.compare(a, b), np.uint8, [fp.Ordering.GREATER] * 2),
        (fp.add(np.ma.array(a, mask=[1, 0]), a), float8_e4m3fn, [None, 6]),
    ]:
        assert (result.dtype, result.tolist()) == (dtype, values)


def test_ufuncs_broadcast_reduce_and_pickle(target):
    add, ones = fp.ufunc("add", "e4m3"), np.full(100, 0x38, np.uint8)
    assert pickle.loads(pickle.dumps(add)) is add
    assert add.outer(ones[:2], [0x38, 0x40]).tolist() == [[0x40, 0x44]] * 2
    # Adding 1 stalls at 16, where the step is 2 and the tie goes to the even code.
    assert fp.decode(add.accumulate(ones), "e4m3").tolist() == [*range(1, 17), *[16] * 84]
    assert fp.decode(add.reduce(ones), "e4m3") == 16
    assert_same(add.reduce(np.tile(ones, (3, 1))), np.full(100, 0x44, np.uint8))
    add.at(ones, [0, 0], 0x38)
    assert ones[0] == 0x44


def test_seeded_stochastic_arithmetic_uses_the_results_index():
    a, b, mode = np.full((300, 1), 0x58), np.full(500, 0x30), {"rounding": "stochastic"}
    got = fp.add(a, b, "e4m3", rng=3, **mode)
    assert_same(
        got, fp.add(a, b, "e4m3", random=fp.random_bits(3, got.size).reshape(got.shape), **mode)
    )
    assert abs(fp.decode(got, "e4m3").mean() - 16.5) < 0.01


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: fp.add(1.0, 2.0, "e4m3"), TypeError, "fp8ref.encode"),
        (lambda: fp.add([1.0], [2.0]), TypeError, "fp8ref.encode"),
        (lambda: fp.add(np.float32(1), 1, "e4m3"), TypeError, "not float32; fp8ref.encode"),
        (lambda: fp.ufunc("add", "e4m3").reduce([0x138, 0x38]), TypeError, "own code type"),
        (lambda: fp.ufunc("add", "e4m3", "e5m2").reduce(np.ones(4, "u1")), TypeError, "single"),
        (lambda: fp.add(1, 2, "e4m3", profile="torch"), ValueError, "only conversions"),
        (lambda: fp.minimum(1, 2, "e4m3", profile="riscv"), ValueError, "own minimum"),
        (lambda: fp.compare(1, 2, "e4m3", to="e4m3"), TypeError, "does not round"),
        (lambda: fp.add(float8_e5m2(1), 1, "e4m3"), TypeError, "operand is e5m2"),
        (lambda: fp.add(1, 2), TypeError, "fmt must name"),
        (lambda: fp.add(1, 2, ("e4m3", "e5m2")), ValueError, "to= must name"),
        (lambda: fp.fma(1, 2, 3, ("e4m3", "e5m2")), ValueError, "each of the 3 operands"),
        (lambda: fp.add(1, 2, "f64"), ValueError, "at most 32 bits"),
        (lambda: fp.add(np.full(99, 16, "u1"), 1, "e2m1"), ValueError, "0 to 15"),
        (lambda: fp.divide(np.zeros(99, "u1"), 0, "e2m1"), ValueError, "no code for NaN"),
        (lambda: fp.compare(1, 2, "e4m3", rounding="to_odd"), TypeError, "does not round"),
    ],
)
def test_bad_input_names_its_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("step", [127, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("operation", ["add", "multiply", "divide"])
@pytest.mark.parametrize("fmt", ["bf16", "f16"])
def test_rounding_through_float32_does_no_harm(fmt, operation, step):
    """With flags, the work takes a way that is exact by proof, and held to the oracle above."""
    function, b = getattr(fp, operation), np.arange(2**16, dtype=np.uint16)
    for a in np.array_split(b[: 2**15 : step, None], 256 // step):
        assert np.array_equal(function(a, b, fmt), function(a, b, fmt, flags=True)[0])
    assert np.array_equal(fp.sqrt(b, fmt), fp.sqrt(b, fmt, flags=True)[0])
