"""A repeated call skips NumPy's dispatch, and must be told from the first by its speed alone."""

import numpy as np
import pytest

import fp8ref as fp

X = np.float32([[1, 2, 4], [8, 16, 32]])
CODES = np.uint8([[0x38, 0x40, 0x48], [0x50, 0x58, 0x60]])


@pytest.fixture(autouse=True)
def loops_have_run():
    fp.encode(X, "e4m3"), fp.encode(1.0, "e4m3"), fp.round(X, "e4m3"), fp.encode(X, "e2m1")
    fp.add(CODES, CODES, "e4m3"), fp.encode(X, "e4m3", flags=True)


@pytest.mark.parametrize("view", [np.s_[:], np.s_[::-1], np.s_[:, ::2], np.s_[:0], np.s_[:1, :1]])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("byte_order", "<>")
def test_any_layout(view, order, byte_order):
    x, expected = X.astype(f"{byte_order}f4", order)[view], CODES[view]
    assert np.array_equal(fp.encode(x, "e4m3"), expected)
    for out_order in "CF":
        out = np.zeros(x.shape, np.uint8, out_order)
        assert fp.encode(x, "e4m3", out=out) is out
        assert np.array_equal(out, expected)


def test_operands_of_different_layouts_and_shapes():
    doubled = CODES + 8
    assert np.array_equal(fp.add(CODES, np.asfortranarray(CODES), "e4m3"), doubled)
    assert np.array_equal(fp.add(np.asfortranarray(CODES), CODES, "e4m3"), doubled)
    assert np.array_equal(fp.add(CODES, np.zeros((), np.uint8), "e4m3"), CODES)
    assert np.array_equal(fp.add(np.zeros((), np.uint8), CODES, "e4m3"), CODES)
    assert np.array_equal(fp.add(CODES, np.zeros(3, np.uint8), "e4m3"), CODES)
    with pytest.raises(ValueError, match="broadcast"):
        fp.add(CODES, CODES.reshape(3, 2), "e4m3")


def test_scalars_give_scalars():
    assert repr(fp.encode(1.0, "e4m3")) == "np.uint8(56)"
    assert repr(fp.encode(X[0, 0, ...], "e4m3", flags=True)) == "(np.uint8(56), np.uint8(0))"


def test_out_is_still_checked():
    with pytest.raises(TypeError, match="cannot hold"):
        fp.encode(X, "e4m3", out=np.zeros(X.shape, np.int8))
    with pytest.raises(ValueError, match="read-only"):
        fp.encode(X, "e4m3", out=np.frombuffer(bytes(6), np.uint8).reshape(X.shape))
    with pytest.raises(ValueError, match="no code for NaN"):
        fp.encode(X * np.nan, "e2m1")


def test_out_may_overlap_the_input():
    powers = np.float32(2) ** (np.arange(300, dtype=np.float32) % 7)
    shared = powers.copy()
    fp.round(shared[:-1], "e4m3", out=shared[1:])
    assert np.array_equal(shared[1:], powers[:-1])


@pytest.mark.parametrize("workers", [1.0, True])
def test_workers_are_still_checked(workers):
    with pytest.raises(TypeError, match="workers"):
        fp.encode(X, "e4m3", workers=workers)


def test_a_wrong_shape_of_out_is_named():
    with pytest.raises(
        ValueError, match=r"out has shape \(5,\), but the result has shape \(2, 3\)"
    ):
        fp.encode(X, "e4m3", out=np.zeros(5, np.uint8))
