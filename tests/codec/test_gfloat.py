"""gfloat, an independent implementation of directed and stochastic rounding and of P3109."""

import numpy as np
import pytest
from support import all_codes

import fp8ref as fp

gfloat = pytest.importorskip("gfloat")
from gfloat import formats as known  # noqa: E402

ROUNDINGS = {
    "nearest_even": "TiesToEven",
    "nearest_away": "TiesToAway",
    "toward_zero": "TowardZero",
    "toward_positive": "TowardPositive",
    "toward_negative": "TowardNegative",
    "stochastic_a": "StochasticFastest",
    "stochastic_b": "StochasticFast",
    "stochastic_c": "Stochastic",
}
FORMATS = {
    **{
        name: getattr(known, f"format_info_ocp_{name}")
        for name in ["e4m3", "e5m2", "e3m2", "e2m3", "e2m1"]
    },
    "f16": known.format_info_binary16,
    "bf16": known.format_info_bfloat16,
    **{
        f"Binary{k}p{p}{sign}{domain.name[0].lower()}": known.format_info_p3109(
            k, p, gfloat.Signedness.Signed if sign == "s" else gfloat.Signedness.Unsigned, domain
        )
        for k, p in ((3, 1), (4, 2), (6, 3), (8, 1), (8, 3), (8, 4), (8, 7), (12, 7))
        for sign in "su"
        for domain in gfloat.Domain
    },
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", FORMATS)
def test_values_and_roundings_agree(name):
    fmt, info = fp.get_format(name), FORMATS[name]
    values = gfloat.decode_ndarray(info, all_codes(fmt).astype(np.int64))
    np.testing.assert_array_equal(fp.decode(all_codes(fmt), fmt), values)

    grid = np.unique(values[np.isfinite(values) & (values >= 0)])
    grid = np.append(grid, [2 * grid[-1], 4 * grid[-1]])
    x = (grid[:-1, None] + np.diff(grid)[:, None] * np.arange(8) / 8).ravel()[
        :: 1 if fmt.bits <= 12 else 7
    ]
    # Not float64's own neighbours: gfloat adds its random bits in float64, and would lose them.
    x = np.concatenate([x, x * (1 - 2**-40), x * (1 + 2**-40), [np.inf]])
    if fmt.signed:  # gfloat leaves a negative value negative, even in an unsigned format
        x = np.concatenate([x, -x])
    random = np.random.default_rng(0).integers(0, 4, len(x))

    for rounding, theirs in ROUNDINGS.items():
        bits = {"random": random, "random_bits": 2} if "stochastic" in rounding else {}
        # gfloat raises on overflow where there is neither Inf nor NaN.
        for saturate in (False, True) if fmt.nan_code else (True,):
            mode = gfloat.RoundMode[theirs]
            expected = gfloat.round_ndarray(info, x, mode, saturate, random, 2)
            got = fp.round(x, fmt, rounding=rounding, saturate=saturate, **bits)
            np.testing.assert_array_equal(got, expected, f"{rounding}, saturate={saturate}")
