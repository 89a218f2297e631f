"""Faults seen in other libraries, each with a small input and the right result."""

import json

import numpy as np
import pytest
from support import DATA, all_codes, assert_same, cpu_state, float32_probes, needs_cpu_state

import fp8ref as fp

f16, f32, f64 = np.float16, np.float32, np.float64
UP, TO_ZERO, SATURATE = (
    {"rounding": "toward_positive"},
    {"rounding": "toward_zero"},
    {"saturate": True},
)


def above(x):
    return np.nextafter(x, type(x)(np.inf))


def pattern(bits, dtype):
    return np.array(bits, f"u{np.dtype(dtype).itemsize}").view(dtype)[()]


ENCODINGS = {
    "rounding twice": [
        (above(f64(2.125)), "e4m3", {}, 0x41),
        (np.nextafter(2.0, 0), "e4m3", TO_ZERO, 0x3F),
    ],
    "integer through a float": [(np.int64(3 * 2**61 - 1), "e8m0", {}, 0xBD)],
    "lowest integer": [(np.int8(-128), "e5m2", {}, 0xD8)],
    "tie rule": [
        (f32(4.5), "e5m2", {}, 0x44),
        *[
            (f32(tie), "e2m1", {}, code)
            for tie, code in {0.25: 0, 0.75: 2, 1.25: 2, 1.75: 4, 2.5: 4, 3.5: 6, 5: 6}.items()
        ],
    ],
    "lost carry": [(f32(31.5), "e4m3", {}, 0x60), (f32(7.5 * 2**-17), "e5m2", {}, 0x04)],
    "sticky bit": [(f32(2**-10), "e4m3", {}, 0), (above(f32(2**-10)), "e4m3", {}, 1)],
    "oversized shift": [(f64(5e-324), "e5m2", {}, 0), (f64(5e-324), "e5m2", UP, 1)],
    "subnormal source": [(f16(2**-15), "e5m2fnuz", {}, 0x04)],
    "overflow point": [
        (f32(464), "e4m3", {}, 0x7E),
        *[(f32(x), "e4m3", {}, 0x7F) for x in (465, 480, 495)],
        (f32(61439), "e5m2", {}, 0x7B),
        *[(f32(x), "e5m2", {}, 0x7C) for x in (61440, 65535)],
        (f32(7), "e2m1", {}, 0x7),
    ],
    "inward overflow": [(f32(1e6), "e5m2", TO_ZERO, 0x7B)],
    "saturated infinity": [
        (f32("inf"), "e5m2", {}, 0x7C),
        (f32("inf"), "e5m2", SATURATE, 0x7B),
        (f32("inf"), "e4m3fnuz", SATURATE, 0x7F),
    ],
    "sign of zero": [(f32(-(2**-12)), "e4m3", {}, 0x80), (f32(-(2**-12)), "e4m3fnuz", {}, 0)],
    "NaN to a number": [
        (pattern(bits, dtype), "e5m2", mode, 0x7E)
        for bits, dtype in ((0x7C01, f16), (0x7FFFFFFF, f32))
        for mode in ({}, SATURATE)
    ],
    "bottom of E8M0": [
        (f32(1.25 * 2**-127), "e8m0", {}, 0),
        (f32(1.25 * 2**-127), "e8m0", UP, 1),
        (f64(2**-200), "e8m0", {}, 0),
        (f32(0), "e8m0", {}, 0xFF),
        (f32(-1), "e8m0", {}, 0xFF),
    ],
    "E8M0 rounding": [
        (f32(10), "e8m0", UP, 0x83),
        (f32(2.9), "e8m0", {}, 0x80),
        (f32(12), "e8m0", {}, 0x83),
        (f32(12), "e8m0", {"rounding": "nearest_even"}, 0x82),
    ],
    "working in the source type": [(f16(50000), "e8m0", {}, 0x8F)],
}


def assert_encodes(x, fmt, mode, code):
    """Alone, and in whole vectors."""
    assert fp.encode(x, fmt, **mode) == code
    assert fp.encode(np.full(200, x), fmt, **mode).tolist() == [code] * 200


@pytest.mark.parametrize("kind", ENCODINGS)
def test_encoding(kind, target):
    for case in ENCODINGS[kind]:
        assert_encodes(*case)


@pytest.mark.parametrize(
    "case", json.loads((DATA / "pitfall-cases.json").read_text()), ids=lambda case: case["kind"]
)
def test_recorded_case(case, target):
    dtype, number = np.dtype(case["source_dtype"]), int(case["input_hex"], 0)
    x = pattern(number, dtype) if dtype.kind == "f" else dtype.type(number)
    mode = {key: case[key] for key in ("rounding", "saturate")}
    assert_encodes(x, case["format"], mode, case["expected_code"])


@pytest.mark.parametrize("name", ["e2m1", "e2m3", "e3m2"])
def test_nan_into_a_format_without_one_raises_from_any_lane(name, target):
    for position in range(70):
        x = np.ones(70, f32)
        x[position] = np.nan
        for function in (fp.encode, fp.round):
            with pytest.raises(ValueError, match=f"{name} has no code for NaN: pass nan="):
                function(x, name, saturate=True)
        assert fp.encode(x, name, nan=3)[position] == 3


def test_stochastic_bias(target):
    every = np.arange(256, dtype=np.uint8)
    for x, counts in (
        (2.0625, {0x40: 192, 0x41: 64}),
        (3.9375, {0x47: 64, 0x48: 192}),
        (2, {0x40: 256}),
    ):
        codes = fp.encode(f32(x), "e4m3", rounding="stochastic", random=every)
        assert dict(zip(*np.unique(codes, return_counts=True), strict=True)) == counts


def test_special_codes_are_not_read_as_numbers(target):
    for code, name, value in [
        (0x7F, "e4m3", np.nan),
        (0x7C, "e5m2", np.inf),
        (0x80, "e4m3fnuz", np.nan),
        (0x03, "e4m3", 3 * 2**-9),
        (0x00, "e8m0", pattern(0x00400000, f32)),
        (0xFE, "e8m0", 2.0**127),
        (0xFF, "e8m0", np.nan),
    ]:
        np.testing.assert_array_equal(fp.decode(np.full(70, code, np.uint8), name), value)


def test_rounding_widens_a_type_that_cannot_hold_the_result():
    assert fp.round(f16(50000), "e8m0") == f32(65536)


def test_byte_order():
    assert fp.encode(np.frombuffer(b"\x40\x20\0\0" * 70, ">f4"), "e4m3").tolist() == [0x42] * 70
    assert fp.decode(np.frombuffer(b"\x3f\x80", ">u2"), "bf16") == 1


def test_strides():
    x = np.array([[1, 2], [4, 8]], f32)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), f32, offset=1)  # and read-only
    assert fp.encode(x.T, "e4m3").tolist() == [[0x38, 0x48], [0x40, 0x50]]
    assert fp.encode(x[::-1, ::-1], "e4m3").tolist() == [[0x50, 0x48], [0x40, 0x38]]
    assert fp.encode(np.broadcast_to(x[:, :1], (2, 99)), "e4m3").tolist() == [
        [0x38] * 99,
        [0x48] * 99,
    ]
    assert fp.encode(unaligned, "e4m3").tolist() == [0x38, 0x40, 0x48, 0x50]
    assert fp.encode(np.array(f32(1)), "e4m3") == 0x38
    assert fp.encode(x[:0], "e4m3").shape == (0, 2)


def test_masks():
    codes = fp.encode(np.ma.array([1, 1000, np.nan], mask=[0, 1, 1]), "e2m1")
    assert codes.tolist() == [0x2, None, None]
    assert fp.decode(codes, "e2m1").tolist() == [1, None, None]


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_sizes_past_32_bits(workers):
    x = np.zeros(2**31 + 32, f32)  # untouched pages cost nothing
    x[-32:] = 1
    codes = fp.encode(x, "e4m3", workers=workers)
    assert codes[-33:].tolist() == [0] + [0x38] * 32
    assert np.count_nonzero(codes) == 32


@needs_cpu_state
@pytest.mark.parametrize(("flush", "rounding"), [(1, 0), (0, 1), (0, 2), (1, 3)])
def test_the_cpus_floating_point_state_neither_matters_nor_changes(flush, rounding, target):
    x = float32_probes(fp.get_format("e8m0"), 2000)
    tiny, small, least = np.full(70, pattern(1, f32)), np.full(70, f32(2**-13)), f32(2**-127)
    sources = [x, x.view(f16), x[: len(x) // 2 * 2].view(f64), x.view(np.int32), x.view(np.uint32)]
    sources.append(np.arange(-99, 99).astype(np.longdouble))

    def results():
        for name in ("e4m3", "e8m0", "bf16", "e9m6"):
            yield fp.decode(all_codes(name), name)
            for source in sources:
                yield fp.encode(source, name, **UP)
            for source in sources[:-1]:  # a long double has padding bytes
                yield fp.round(source, name)

    expected = list(results())
    with cpu_state(flush, rounding):
        got = list(results())
        cases = fp.encode(tiny, "e4m3", **UP), fp.encode(small, "e4m3"), fp.decode([0] * 70, "e8m0")
    assert [a.tobytes() for a in got] == [a.tobytes() for a in expected]
    for result, value in zip(cases, (np.uint8(1), np.uint8(0), least), strict=True):
        assert_same(result, np.full(70, value))
