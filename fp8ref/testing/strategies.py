"""Hypothesis strategies. Uniform random floats almost never hit a tie; these often do."""

from typing import Any

from hypothesis import reject
from hypothesis import strategies as st

from ..formats import DETERMINISTIC, ROUNDINGS, SPECIALS, Format, FormatLike, get_format
from ..verification.operations.corners import conversion_corners


def codes(fmt: FormatLike) -> st.SearchStrategy[int]:
    """Any code of the format."""
    return st.integers(0, 2 ** get_format(fmt).bits - 1)


def corner_values(fmt: FormatLike, source: FormatLike = "f32") -> st.SearchStrategy[Any]:
    """NumPy scalars of the type `source`, on and beside the values, ties and limits of `fmt`."""
    own = get_format(source)
    if own.dtype is None:
        raise ValueError(f"{own} has no dtype, so it cannot be a source of values")
    return st.sampled_from(list(conversion_corners(own, get_format(fmt)).view(own.dtype)))


@st.composite
def formats(draw: st.DrawFn, max_bits: int = 32) -> Format:
    """Any valid format, with unusual biases, specials and options."""
    bits = draw(st.sampled_from([4, 6, 8, 8, 16]) | st.integers(2, 32))
    signed = draw(st.sampled_from([True, True, False]))
    magnitude_bits = min(bits, max_bits) - signed
    exponent_bits = draw(st.integers(1, min(magnitude_bits, 11)))
    usual_bias = 2 ** (exponent_bits - 1)
    # Around the ends of the native types' ranges, the kernels change their plan.
    edges = [edge + shift for edge in (15, 127, 1023) for shift in (-1, 0, 1, 2)]
    bias = draw(
        st.none()
        | st.integers(usual_bias - 20, usual_bias + 20)
        | st.sampled_from([*edges, *(2**exponent_bits - edge for edge in edges)])
        | st.integers(-1030, 1080)
    )
    subnormals, zero = draw(st.sampled_from([(True, True)] * 3 + [(False, True), (False, False)]))
    shape = (exponent_bits, magnitude_bits - exponent_bits, bias)
    options: dict[str, Any] = {
        "specials": draw(st.sampled_from(SPECIALS)),
        "subnormals": subnormals,
        "zero": zero,
    }
    try:
        fmt = Format(*shape, signed=signed, **options)
        if draw(st.integers(0, 5)) == 5:
            lower = float(fmt.magnitude(draw(st.integers(0, fmt.top_code))))
            fmt = Format(*shape, signed=signed, max_value=lower, **options)
    except ValueError:
        reject()
    return fmt


@st.composite
def modes(draw: st.DrawFn, fmt: Format, stochastic: bool = True) -> dict[str, Any]:
    """Keywords for results in `fmt`, with a `nan` wherever one could be needed."""
    if fmt.nan_code is not None and draw(st.integers(0, 7)) == 0:
        return {}
    rounding = draw(st.sampled_from(ROUNDINGS if stochastic else DETERMINISTIC))
    nans = st.integers(0, 2**fmt.bits - 1)
    keywords: dict[str, Any] = {
        "rounding": rounding,
        "saturate": draw(st.sampled_from([False, True, "propagate"])),
        "flush": fmt.zero and draw(st.sampled_from([False, False, "before", "after"])),
        "flush_inputs": draw(st.sampled_from([False, False, True])),
        "tininess": draw(st.sampled_from(["after", "before"])),
        "nan": draw(nans if fmt.nan_code is None else st.none() | nans),
    }
    if rounding not in DETERMINISTIC:
        keywords["random_bits"] = draw(st.sampled_from([1, 2, 8, 16, 32, 64]) | st.integers(1, 64))
    return keywords
