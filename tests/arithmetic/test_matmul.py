from fractions import Fraction
from math import ceil, floor, trunc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ml_dtypes import float8_e4m3fn, float8_e5m2
from support import DATA, assert_same, cpu_state, needs_cpu_state

import fp8ref as fp
from fp8ref import oracle
from fp8ref.arithmetic.accumulators import PRESETS
from fp8ref.formats import DETERMINISTIC, F32, F64, Mode
from fp8ref.oracle.arithmetic import exact
from fp8ref.targets import targets, using_target
from fp8ref.testing.strategies import formats

with np.load(DATA / "h100-dots.npz") as recording:
    H100 = dict(recording)
TO_INTEGER = {
    "toward_zero": trunc,
    "toward_negative": floor,
    "toward_positive": ceil,
    "nearest_even": round,
}
SEEDS = st.integers(0, 2**32).map(np.random.default_rng)
ZERO = oracle.Value(False, Fraction(0))


@pytest.mark.parametrize("key", sorted({key.split("/")[0] for key in H100} - {"scaled_mm"}))
def test_h100_wgmma_equals_the_recording(key, target):
    a, b, c, d = (H100[f"{key}/{part}"] for part in "abcd")
    assert_same(fp.matmul(a, b.swapaxes(1, 2), tuple(key.split("_")[:2]), c, "h100_wgmma"), d)


def test_scaled_mm_equals_the_recording(target):
    a, b = H100["scaled_mm/a"], H100["scaled_mm/b"].T
    assert_same(fp.matmul(a, b, "e4m3", accumulator="h100_scaled_mm"), H100["scaled_mm/d_default"])
    assert_same(fp.matmul(a, b, "e4m3", accumulator="h100_wgmma"), H100["scaled_mm/d_fast_accum"])


@pytest.mark.parametrize(("ours", "theirs"), [("ada_mma", "ada"), ("h100_wgmma", "hopper")])
@pytest.mark.parametrize(
    "types", [(float8_e4m3fn,) * 2, (float8_e5m2, float8_e4m3fn), (float8_e5m2,) * 2]
)
def test_presets_equal_mmaemu(ours, theirs, types, target):
    torch, chain = pytest.importorskip("torch"), pytest.importorskip("mmaemu.model.chain")
    rng, depth = np.random.default_rng(0), 75
    a, b = rng.integers(0, 256, (2, 60, depth), dtype=np.uint8)
    for codes in (a, b):
        codes[:20] &= 0x87  # subnormals
        codes[20:50] &= rng.choice(np.array([0, 0xBF, 0xF7], np.uint8), (30, depth))
    a[::7] = 0
    c = rng.standard_normal((60, 60), np.float32) * np.exp2(
        rng.integers(-150, 30, (60, 60)), dtype="f4"
    )
    x, y = (
        torch.from_numpy(np.broadcast_to(codes, (60, 60, depth)).copy()).view(
            getattr(torch, t.__name__)
        )
        for codes, t in ((a[:, None], types[0]), (b, types[1]))
    )
    expected = chain.dot(x, y, torch.from_numpy(c), preset=theirs).numpy()
    assert_same(fp.matmul(a.view(types[0]), b.view(types[1]).T, c=c, accumulator=ours), expected)


def exact_sum(terms, mode):
    total = terms[0]
    for term in terms[1:]:
        total, _ = exact("add", [total, term], F32, mode)
    return total


def aligned(terms, exponents, unit):
    if any(isinstance(term.magnitude, float) for term in terms):
        return exact_sum(terms, Mode())
    step = Fraction(2) ** (max(exponents, default=0) - unit.alignment_bits)
    total = step * sum(TO_INTEGER[unit.term_rounding](term.number / step) for term in terms)
    return oracle.Value(total < 0, abs(total))


def exponent(x, fmt):
    finite = isinstance(x.magnitude, Fraction) and x.magnitude
    return max(oracle.floor_log2(x.magnitude), fmt.min_exponent) if finite else None


def chain_model(pairs, total, fmts, unit):
    mode, size = Mode(unit.rounding), unit.group or len(pairs)
    for start in range(0, len(pairs), size):
        group = pairs[start : start + size]
        products = [exact("multiply", pair, F32, mode)[0] for pair in group]
        if unit.alignment_bits is not None:
            powers = [[*map(exponent, pair, fmts)] for pair in group] + [
                [exponent(total, unit.format)]
            ]
            total = aligned([*products, total], [sum(p) for p in powers if None not in p], unit)
        else:
            total = exact_sum([*products, total], mode)
        total = oracle.decode(oracle.encode(total, unit.format, mode).code, unit.format)
    return ZERO if unit.alignment_bits is not None and total.magnitude == 0 else total


def model(row, column, c, fmts, unit):
    """One dot product in exact rationals, as the docs describe it: a float32 pattern."""
    pairs = [
        [*map(oracle.decode, pair, fmts)]
        for pair in zip(row.tolist(), column.tolist(), strict=True)
    ]
    total = oracle.decode(int(np.float64(c).view(np.uint64)), F64)
    if unit.promote_every:
        for start in range(0, len(pairs), unit.promote_every):
            part = chain_model(pairs[start : start + unit.promote_every], ZERO, fmts, unit)
            total = oracle.decode(
                oracle.encode(exact_sum([total, part], Mode()), F32, Mode()).code, F32
            )
    else:
        total = chain_model(pairs, total, fmts, unit)
    return unit.nan if total.is_nan else oracle.encode(total, F32, Mode()).code


def draw_codes(fmt, shape, rng):
    """Mostly finite, and in a band of magnitudes that is wide or narrow."""
    low = int(rng.integers(0, fmt.top_code + 1)) * int(rng.integers(2))
    high = min(fmt.top_code, low + int(rng.choice([4 << fmt.mantissa_bits, fmt.top_code])))
    codes = rng.integers(low, high + 1, shape) * (rng.random(shape) > 0.1)
    if rng.random() < 0.2:
        codes[rng.random(shape) < 0.03] = fmt.inf_code or fmt.nan_code or 0
    return (codes | rng.integers(0, 2, shape) * fmt.sign_bit).astype(fmt.code_dtype)


def check_against_model(fmts, unit, shape, rng):
    rows, depth, columns = shape
    a, b = draw_codes(fmts[0], (rows, depth), rng), draw_codes(fmts[1], (depth, columns), rng)
    if rng.random() < 0.3:  # the second half cancels the first
        a[:, depth // 2 : depth // 2 * 2] = a[:, : depth // 2] ^ fmts[0].sign_bit
        b[depth // 2 : depth // 2 * 2] = b[: depth // 2]
    scales = rng.choice(
        [0, 1, 2.0**-140, 2.0**20, np.inf], (rows, columns), p=[0.4, 0.3, 0.1, 0.18, 0.02]
    )
    c = (rng.standard_normal((rows, columns)) * scales).astype(np.float32)
    expected = [
        [model(a[i], b[:, j], c[i, j], fmts, unit) for j in range(columns)] for i in range(rows)
    ]
    for name in targets():
        with using_target(name):
            assert_same(fp.matmul(a, b, fmts, c, unit), np.array(expected, np.uint32))


NARROW = st.sampled_from(
    [*map(fp.get_format, ["e4m3", "e5m2", "e2m1", "e8m0", "f16", "bf16", "f32"])]
)
SUM_FORMATS = st.sampled_from(["f32", "f16", "bf16", "e8m13", "e5m2", "e8m3,bias=140"])


@settings(max_examples=150)
@given(
    st.tuples(NARROW | formats(), NARROW | formats()),
    SUM_FORMATS,
    st.sampled_from(DETERMINISTIC),
    st.sampled_from([1, 2, 9, 130]),
    SEEDS,
)
def test_exact_is_one_rounding_for_any_formats(fmts, to, rounding, depth, rng):
    check_against_model(fmts, fp.Accumulator(format=to, rounding=rounding), (2, depth, 5), rng)


@settings(max_examples=150)
@given(st.data(), st.tuples(NARROW, NARROW), SEEDS)
def test_any_accumulator(data, fmts, rng):
    unit = fp.Accumulator(
        group=data.draw(st.sampled_from([1, 3, 4, 16])),
        alignment_bits=data.draw(st.sampled_from([None, 0, 13, 25, 40])),
        term_rounding=data.draw(st.sampled_from(list(TO_INTEGER))),
        format=data.draw(SUM_FORMATS),
        rounding=data.draw(st.sampled_from(DETERMINISTIC)),
        promote_every=data.draw(st.sampled_from([None, None, 8])),
    )
    check_against_model(fmts, unit, (2, data.draw(st.integers(1, 19)), 21), rng)


@pytest.mark.parametrize("name", ["e4m3", "e11m4"])
def test_zero_sums_have_the_signs_of_ieee_754(name):
    one, zero, minus_one = fp.encode([1, -0.0, -1], name)
    down = fp.Accumulator(rounding="toward_negative")
    assert np.signbit(fp.matmul([zero, zero], [one, one], name, c=-0.0))
    assert not np.signbit(fp.matmul([zero, zero], [one, minus_one], name, c=-0.0))
    assert np.signbit(fp.matmul([one, minus_one], [one, one], name, accumulator=down))
    assert not np.signbit(fp.matmul([zero], [minus_one], name, accumulator=down))


def test_a_sum_format_that_reaches_below_float32s_normals(target):
    unit = fp.Accumulator(group=4, alignment_bits=13, format="e8m3,bias=140")
    zeros, c = np.zeros((4, 9), np.uint8), np.float32(2.0**-140)
    assert_same(fp.matmul(zeros.T, zeros, "e4m3", c, unit), np.full((9, 9), c))


@needs_cpu_state
@pytest.mark.parametrize(("flush", "rounding"), [(1, 0), (0, 1), (1, 2)])
def test_the_cpus_floating_point_state_does_not_matter(flush, rounding, target):
    rng = np.random.default_rng(0)
    a, b = (draw_codes(fp.get_format("e5m2"), (40, 40), rng) for _ in range(2))
    c = rng.integers(0, 2**24, (40, 40), dtype=np.uint32).view(np.float32)

    def results():
        yield from (fp.matmul(a, b, "e5m2", c, name).tobytes() for name in PRESETS)
        yield from (getattr(fp, name)(a, b, "e5m2").tobytes() for name in ("add", "divide"))
        yield fp.fma(c, c, c).tobytes()
        yield fp.matmul([0x7C], [1], ("e5m2", "e11m4")).tobytes()
        yield fp.unrounded_matmul([1], [1], "e11m4", c=np.uint64(1).view(np.float64))

    expected = list(results())
    with cpu_state(flush, rounding, exact=False):
        assert list(results()) == expected


def test_exact_past_the_depth_that_float64_can_hold():
    """2**19 of the largest products, less as many again, leave only the smallest."""
    a = np.repeat(np.array([0x7E, 0x01, 0xFE], np.uint8), [2**19, 1, 2**19])
    assert fp.matmul(a, a & 0x7F, "e4m3") == 2.0**-18


def test_exact_takes_a_float64_addend_exactly():
    assert fp.matmul([0x38], [0x38], "e4m3", c=2**-24 + 2**-70) == 1 + 2**-23
    assert fp.unrounded_matmul([0x38], [0x38], "e4m3", c=2**-70) == 1 + Fraction(1, 2**70)


@pytest.mark.parametrize("accumulator", PRESETS)
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((5,), (5,)),
        ((5,), (2, 5, 3)),
        ((2, 4, 5), (5,)),
        ((2, 4, 33), (33, 3)),
        ((4, 5), (2, 5, 3)),
        ((3, 1, 2, 5), (4, 5, 6)),
        ((0, 5), (5, 3)),
        ((2, 0), (0, 3)),
        ((0, 2, 5), (5, 3)),
        ((2, 5), (5, 0)),
    ],
)
def test_shapes_are_those_of_numpy(left, right, accumulator):
    rng = np.random.default_rng(0)
    x, y = rng.integers(-2, 3, left), rng.integers(-2, 3, right)
    c = rng.integers(0, 9, np.shape(x @ y))
    a, b = fp.encode(x, "e4m3"), fp.encode(y, "e4m3")
    got = fp.matmul(a, b, "e4m3", c, accumulator)
    assert (got.dtype, got.shape, got.tolist()) == (np.float32, c.shape, (x @ y + c).tolist())
    assert np.array_equal(fp.unrounded_matmul(a, b, "e4m3", c), x @ y + c)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fp.matmul([[1, 2]], [[1, 2]], "e4m3"), r"not \(1, 2\) and \(1, 2\)"),
        (lambda: fp.matmul(1, 1, "e4m3"), "needs shapes"),
        (lambda: fp.matmul([1.0], [1.0], "e4m3"), "fp8ref.encode"),
        (lambda: fp.matmul([16], [1], "e2m1"), "0 to 15"),
        (lambda: fp.matmul(np.ma.array([1]), [1], "e4m3"), "mask"),
        (lambda: fp.matmul([1], [1], "e4m3", c=[1, 2]), "c has shape"),
        (lambda: fp.matmul([1], [1], "e4m3", 0.1, "h100_wgmma"), "float32 cannot hold"),
        (lambda: fp.matmul([1], [1], "f16", accumulator="h100_wgmma"), "takes e4m3 and e5m2"),
        (lambda: fp.matmul([1], [1], "e4m3", accumulator="b200"), "'exact'.*'h100_wgmma'"),
        (lambda: fp.matmul(np.ones((2, 1, 1), int), np.ones((3, 1, 1), int), "e4m3"), "shapes"),
        (lambda: fp.Accumulator(format="e2m1"), "a NaN"),
        (lambda: fp.Accumulator(group=0), "group must be at least 1"),
        (lambda: fp.Accumulator(alignment_bits=13), "needs a group"),
        (lambda: fp.Accumulator(format="e9m6"), "fit float32"),
        (lambda: fp.Accumulator(nan=0), "float32 NaN"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize("text", ["group=2x", "group=x", "nan=,group=2"])
def test_a_bad_number_in_an_accumulators_text_is_named(text):
    with pytest.raises(ValueError, match=r"an accumulator's \w+ is an integer"):
        fp.matmul([1], [1], "e4m3", accumulator=text)
