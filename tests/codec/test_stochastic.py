from fractions import Fraction
from math import floor

import ml_dtypes
import numpy as np
import pytest
from support import all_codes, assert_same

import fp8ref as fp

# The P3109 draft's conditions for rounding away from zero, with f the fraction and n the bits.
FORMULAS = {
    "stochastic_a": lambda f, r, n: floor(f * 2**n) + r >= 2**n,
    "stochastic_b": lambda f, r, n: floor(f * 2 ** (n + 1)) + 2 * r + 1 >= 2 ** (n + 1),
    "stochastic_c": lambda f, r, n: round(f * 2**n) + r >= 2**n,
}
SEEDED = {"rounding": "stochastic", "rng": 7}


@pytest.mark.parametrize("rounding", FORMULAS)
@pytest.mark.parametrize("bits", [1, 2, 3, 5])
def test_p3109_formulas_for_every_random_integer(rounding, bits, target):
    values = all_codes("e4m3")[:0x7F].view(ml_dtypes.float8_e4m3fn).astype(np.float64)
    steps = range(128)
    up = [[FORMULAS[rounding](Fraction(k, 128), r, bits) for r in range(2**bits)] for k in steps]
    x = values[:-1, None] + np.diff(values)[:, None] * np.array(steps) / 128
    expected = (np.arange(0x7E)[:, None, None] + np.array(up)).astype(np.uint8)
    for dtype in (np.float32, np.float64):
        for sign, sign_bit in ((1, 0), (-1, 0x80)):
            signed = (sign * x).astype(dtype)[..., None]
            got = fp.encode(
                signed, "e4m3", rounding=rounding, random=range(2**bits), random_bits=bits
            )
            assert_same(got, expected | sign_bit)


@pytest.mark.parametrize("name", ["e4m3", "e5m2", "e2m1", "e3m4", "bf16", "f16"])
def test_every_16_bit_integer_beside_a_carry(name, target):
    """The count that rounds up is the fraction itself, though lanes hold only part of it."""
    fmt, every = fp.get_format(name), np.arange(2**16, dtype=np.uint16)
    rng = np.random.default_rng(0)
    for x in (rng.uniform(1, 2, 12) * 2.0 ** rng.integers(-20, 2, 12)).astype(np.float32):
        step = max(2.0 ** floor(np.log2(x)), fmt.smallest_normal) * fmt.eps
        rounded = fp.round(np.full(2**16, x), fmt, rounding="stochastic", random=every)
        ups = round(Fraction(float(x) / step % 1) * 2**16)
        assert_same(rounded > x, every.astype(int) >= 2**16 - ups)


def philox(counter, key):
    """Philox4x32-10, from the paper's description."""
    for _ in range(10):
        (hi0, lo0), (hi1, lo1) = (
            divmod(0xD2511F53 * counter[0], 2**32),
            divmod(0xCD9E8D57 * counter[2], 2**32),
        )
        counter = [hi1 ^ counter[1] ^ key[0], lo1, hi0 ^ counter[3] ^ key[1], lo0]
        key = [(key[0] + 0x9E3779B9) % 2**32, (key[1] + 0xBB67AE85) % 2**32]
    return counter


def test_the_model_gives_the_published_known_answers():
    assert philox([0] * 4, [0] * 2) == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    assert philox([2**32 - 1] * 4, [2**32 - 1] * 2) == [
        0x408F276D,
        0x41C83B0E,
        0xA20BC7C6,
        0x6D5451FD,
    ]


@pytest.mark.parametrize("seed", [0, 1, 2**40 + 5, 2**127 + 2**70 + 3])
@pytest.mark.parametrize("first_block", [0, 2**32 - 20])
def test_the_stream_is_as_documented(seed, first_block, target):
    words = [seed >> shift & 0xFFFFFFFF for shift in (0, 32, 64, 96)]
    blocks = range(first_block, first_block + 50)
    stream = np.array([philox([b % 2**32, b >> 32, *words[2:]], words[:2]) for b in blocks], "<u4")
    for bits, size in ((16, 2), (5, 2), (32, 4), (17, 4), (64, 8)):
        expected = stream.ravel().view(f"<u{size}")[3:] >> (8 * size - bits)
        assert_same(
            fp.random_bits(seed, len(expected), bits, first_block * 16 // size + 3), expected
        )


def test_a_seed_gives_each_element_the_bits_of_its_c_order_index():
    x = np.random.default_rng(0).standard_normal((1501, 3001), np.float32)
    random = fp.random_bits(7, x.size).reshape(x.shape)
    expected = fp.encode(x, "e4m3", rounding="stochastic", random=random)
    layouts = [x, np.asfortranarray(x), x.astype(">f4"), x.repeat(2, 1)[:, ::2], x.astype("f8")]
    for layout, workers in zip(layouts, (1, 2, 3, None, 1), strict=True):
        assert_same(fp.encode(layout, "e4m3", workers=workers, **SEEDED), expected)
    assert_same(fp.encode(np.asfortranarray(x[:9]), "e4m3", **SEEDED), expected[:9])
    out = np.empty(x.shape[::-1], np.uint8).T
    assert_same(fp.encode(x, "e4m3", out=out, **SEEDED), expected)
    assert_same(fp.round(x, "e4m3", **SEEDED), fp.decode(expected, "e4m3"))


@pytest.mark.parametrize("x", [1.01, -0.3, 2.0**-12, 447.0])
def test_seeded_rounding_is_unbiased(x):
    rounded = fp.round(np.full(2**20, x), "e4m3", **SEEDED)
    low, high = np.unique(rounded)
    deviation = np.sqrt((x - low) * (high - x) / rounded.size)
    assert abs(rounded.mean() - x) < 4 * deviation


def test_generators_advance_and_none_is_fresh():
    def draw(rng):
        return fp.encode(np.full(256, 1.06), "e4m3", rounding="stochastic", rng=rng).tobytes()

    generator = np.random.default_rng(1)
    assert draw(generator) == draw(np.random.default_rng(1)) != draw(generator)
    assert draw(None) != draw(None)
    assert draw(1) == draw(np.int64(1)) != draw(2)


def test_the_width_defaults_to_the_arrays():
    def encode(random):
        return fp.encode(1.0625, "e4m3", rounding="stochastic", random=random).tolist()

    for size in (1, 2, 4, 8):
        half = 2 ** (8 * size - 1)
        assert encode(np.array([half - 1, half], f"u{size}")) == [0x38, 0x39]


@pytest.mark.parametrize("shape", [(800, 200), (200, 1600), (1000, 900)])
@pytest.mark.parametrize("bits", [16, 20])
def test_a_large_matrix_stored_by_columns_gets_the_bits_of_c_order(shape, bits):
    x = np.random.default_rng(0).standard_normal(shape, np.float32)
    mode = {"rounding": "stochastic", "random_bits": bits, "flags": True}
    expected = fp.encode(x, "e4m3", random=fp.random_bits(3, x.size, bits).reshape(shape), **mode)
    assert np.array_equal(fp.encode(np.asfortranarray(x), "e4m3", rng=3, **mode), expected)
