"""Helpers and hypothesis strategies that several test files share."""

import csv
import ctypes.util
import io
import lzma
import platform
import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import fp8ref as fp
from fp8ref import oracle
from fp8ref.cli import main
from fp8ref.formats import get_mode, named_formats

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
NATIVE = [fp.get_format(name) for name in ("bf16", "f16", "f32", "f64")]
ML_FORMATS = [fmt for fmt in named_formats() if fmt.dtype is not None and fmt not in NATIVE[1:]]


def all_codes(fmt):
    fmt = fp.get_format(fmt)
    return np.arange(2**fmt.bits, dtype=fmt.code_dtype)


def bits_of(array):
    array = np.asarray(array)
    return array.view(f"u{array.itemsize}")


def assert_same(got, expected, inputs=None):
    """Bit for bit, naming the first input that differs."""
    got, expected = bits_of(got), bits_of(expected)
    assert got.shape == expected.shape
    if len(wrong := np.flatnonzero(got != expected)):
        i = wrong[0]
        where = f"index {i}" if inputs is None else f"input {bits_of(inputs).flat[i]:#x}"
        raise AssertionError(
            f"{len(wrong)} differ; at {where}, {got.flat[i]:#x} is not {expected.flat[i]:#x}"
        )


def edge_codes(fmt, rng, count):
    """Codes of `fmt`: the ends of its ranges, its specials, and some at random."""
    normal = 1 << fmt.mantissa_bits
    landmarks = [0, normal // 2, normal, fmt.max_code, fmt.top_code, fmt.nan_code or 0]
    codes = [code + step for code in landmarks for step in (-1, 0, 1, 2)]
    codes += rng.integers(0, fmt.top_code, count, endpoint=True).tolist()
    return [code % 2**fmt.bits ^ fmt.sign_bit * int(rng.integers(2)) for code in codes]


def hard_inputs(source, fmt, rng, count=12):
    """Codes of `source` on and beside the values, ties and quarter points of `fmt`, shuffled."""
    codes = edge_codes(source, rng, count)
    truncate = get_mode(source, rounding="toward_zero", saturate=True, nan=0)
    for code in edge_codes(fmt, rng, count):
        low, high = (fmt.magnitude((code & ~fmt.sign_bit) + step) for step in (0, 1))
        if high == 0:
            high = fmt.magnitude(1 << fmt.mantissa_bits)
        for point in (low, (low + high) / 2, (low + 3 * high) / 4, low * 31 / 32):
            near = oracle.encode(oracle.Value(False, point), source, truncate).code
            sign = source.sign_bit * int(rng.integers(2))
            far = near ^ 1 << int(rng.integers(source.mantissa_bits + 1))
            codes += [c % 2**source.bits ^ sign for c in (near, near + 1, near - 1, far)]
    return rng.permutation(np.array(codes, source.code_dtype))


def random_operand(keywords, rng, count):
    """Random integers for a stochastic mode, rich in the values that sit on a carry."""
    if not (bits := keywords.get("random_bits")):
        return None
    landmarks = [(k * 2**bits // 4 + step) % 2**bits for k in range(4) for step in (-1, 0, 1)]
    drawn = rng.integers(0, 2**bits, count, dtype=np.uint64)
    # Few, since one doubtful lane sends its whole vector to the scalar routine.
    on_carry = rng.random(count) < rng.choice([0.05, 1])
    drawn[on_carry] = rng.choice(np.array(landmarks, np.uint64), on_carry.sum())
    return drawn.astype(rng.choice([f"u{size}" for size in (1, 2, 4, 8) if 8 * size >= bits]))


def run_edges(starts, codes, end):
    """Both ends of every run and their neighbours, with the codes that they must give."""
    starts = np.array(starts, np.int64)
    patterns = np.unique((starts[:, None] + np.arange(-2, 3)) % end)
    return patterns, np.array(codes)[np.searchsorted(starts, patterns, "right") - 1]


def float32_probes(fmt, count=50_000):
    """Values, ties and their neighbours, found without fp8ref, and random patterns."""
    values = all_codes(fmt).view(fmt.dtype)
    with np.errstate(all="ignore"):
        values = np.unique(values.astype(np.float64))
        values = values[np.isfinite(values)]
        values = np.append(values, 2 * values[-1] - values[-2])
        points = np.concatenate([values, (values[1:] + values[:-1]) / 2, [0, np.inf]])
        patterns = np.concatenate([points, -points]).astype(np.float32).view(np.uint32)
    drawn = np.random.default_rng(0).integers(0, 2**32, count, dtype=np.uint32)
    return np.concatenate([patterns, patterns + 1, patterns - 1, drawn]).view(np.float32)


RTL = ROOT.parent / "shared" / "data" / "rtl"
needs_rtl_dumps = pytest.mark.skipif(not RTL.is_dir(), reason="third-party dumps are not present")
RTL_ROUNDINGS = {
    "rne": "nearest_even",
    "rmm": "nearest_away",
    "rtz": "toward_zero",
    "rup": "toward_positive",
    "rdn": "toward_negative",
    "odd": "to_odd",
}


def rtl_text(name):
    return lzma.decompress((RTL / f"{name}.txt.xz").read_bytes())


def rtl_columns(name):
    return hex_columns(rtl_text(name)).astype(np.int64)


def rtl_checked():
    """Each elementwise dump's recorded mismatch counts."""
    rows = (RTL / "CHECKED.tsv").read_text().splitlines() if RTL.is_dir() else []
    return {row["file"]: row for row in csv.DictReader(rows, delimiter="\t")}


def needs_programs(*names):
    missing = [name for name in names if not shutil.which(name)]
    return pytest.mark.skipif(bool(missing), reason=f"needs {', '.join(missing)}")


# Where glibc's fenv_t keeps the control word; then flush-to-zero, and the rounding field's place.
CONTROL = {"x86_64": (7, 0x8040, 13), "aarch64": (0, 1 << 24, 22)}.get(platform.machine())


@contextmanager
def cpu_state(flush, rounding, exact=True):
    """Changes the floating-point state, and checks afterwards that nothing else has."""
    libm, (word, flush_bits, place) = ctypes.CDLL(ctypes.util.find_library("m")), CONTROL
    saved, wanted, after = ((ctypes.c_uint32 * 8)() for _ in range(3))
    libm.fegetenv(saved)
    libm.feclearexcept(0x3F)
    libm.fegetenv(wanted)
    wanted[word] = wanted[word] & ~0x3F | flush * flush_bits | rounding << place
    libm.fesetenv(wanted)
    try:
        yield
        libm.fegetenv(after)
    finally:
        libm.fesetenv(saved)
    # NumPy's own operations may raise flags, which are the low six bits.
    assert after[word] & ~(0 if exact else 0x3F) == wanted[word]


needs_cpu_state = pytest.mark.skipif(
    sys.platform != "linux" or not CONTROL, reason="needs glibc's fenv_t layout"
)


def golden(operation, **keywords):
    fp.write_vectors(operation, stream := io.BytesIO(), **keywords)
    return stream.getvalue()


def hex_columns(text):
    rows = [[int(field, 16) for field in line.split()] for line in text.splitlines()]
    return np.array(rows, np.uint64).T


def check_text(operation, text, **keywords):
    return fp.check(
        operation, io.BytesIO(text.encode() if isinstance(text, str) else text), **keywords
    )


def check_columns(operation, columns, /, **keywords):
    rows = np.array(columns, np.uint64).T.tolist()
    text = "".join(" ".join(f"{field:x}" for field in row) + "\n" for row in rows)
    return check_text(operation, text, **keywords)


def run_command(command, stdin=None):
    result = CliRunner().invoke(main, command.split(), input=stdin, catch_exceptions=False)
    result.words = " ".join(result.stdout.split())
    return result


# Schemes and keywords for an array of shape (3, 7, 70): each way that blocks can meet a cut.
SCALINGS = [
    ("mxfp4", {}),
    ("mxfp8", {"axis": 1, "block": 4, "rounding": "stochastic", "rng": 3}),
    ("mxint8", {"block": 64, "scale_rule": "rceil"}),
    ("nvfp4", {"rounding": "stochastic", "rng": 3, "random_bits": 20}),
    ("nvfp4", {"block": (None, 16), "scale_rule": "torchao"}),
    ("nvfp4", {"tensor_scale": 3.0, "scale_rule": "modelopt"}),
    ("e4m3", {}),
    ("e2m1", {}),
    ("e5m2", {"channel_axis": 2, "rounding": "toward_positive"}),
    ("int4", {"channel_axis": 1}),
    ("e4m3", {"block": (2, 3, 20), "rounding": "stochastic", "random": np.arange(70, dtype="u1")}),
    ("e4m3", {"scale": 0.3}),
    ("int8", {"channel_axis": 1, "scale": [1, 2, 3, 4, 5, 6, 7]}),
    ("mxfp6_e2m3", {"scale": [1, 2, 4]}),
]


def spread_values(shape, specials=False):
    """float32 values whose blocks need different scales."""
    rng = np.random.default_rng(1)
    x = (rng.standard_normal(shape) * np.exp(rng.normal(0, 2, shape))).astype(np.float32)
    if specials:
        x.flat[[40, x.size // 2, -3]] = np.nan, np.inf, -np.inf
    return x


def assert_same_quantized(got, expected):
    assert (got.scheme, got.block) == (expected.scheme, expected.block)
    for name in ("codes", "scales", "tensor_scale"):
        ours, theirs = (np.asarray(getattr(q, name)) for q in (got, expected))
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert_same(ours, theirs)
