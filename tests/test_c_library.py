"""The C library and its SystemVerilog package, built from the files that the package hands over."""

import ctypes
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ROOT, edge_codes, needs_programs

import fp8ref as fp
from fp8ref import oracle
from fp8ref.formats import OPERANDS, ROUNDINGS, SPECIALS, Mode, get_mode, named_formats
from fp8ref.testing.strategies import formats, modes

pytestmark = [pytest.mark.slow, needs_programs("cc", "c++")]
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{fp.get_include()}"]
ERROR_SETUP = 0x800


def run(*command, cwd):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(
        command, cwd=cwd, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    run("cc", "-O1", "-fPIC", "-shared", *fp.get_sources(), "-lm", "-o", "libfp8ref.so", cwd=folder)
    return folder / "libfp8ref.so"


@pytest.mark.parametrize("compiler", [["cc", "-std=c99"], ["c++", "-std=c++11", "-xc++"]])
def test_the_c_example(built, compiler, tmp_path):
    run(*compiler, *STRICT, ROOT / "examples/c/example.c", "-xnone", built, cwd=tmp_path)
    assert run("./a.out", cwd=tmp_path).endswith("passed\n")


@needs_programs("verilator")
def test_the_dpi_example(tmp_path):
    printed = run(ROOT / "examples/dpi/run.sh", cwd=tmp_path)
    assert "500 saturates to 7e, with flags 00101\npassed" in printed


def format_fields(fmt):
    return {
        "exponent_bits": fmt.exponent_bits,
        "mantissa_bits": fmt.mantissa_bits,
        "bias": fmt.bias,
        "specials": SPECIALS.index(fmt.specials),
        "bottom": 0 if fmt.subnormals else 1 if fmt.zero else 2,
        "is_unsigned": int(not fmt.signed),
        "codes_above_max": fmt.top_code - fmt.max_code,
    }


def mode_fields(mode):
    return {
        "rounding": ROUNDINGS.index(mode.rounding),
        "saturate": [False, True, "propagate"].index(mode.saturate),
        "flush": [False, "before", "after"].index(mode.flush),
        "flush_inputs": int(mode.flush_inputs),
        "tininess_before": int(mode.tininess == "before"),
        "ignore_sign": int(mode.ignore_sign),
        "quiet_fp8": int(mode.quiet_fp8),
        "nan_rule": 0 if mode.nan is None else 1 + mode.signed_nan,
        "nan": mode.nan or 0,
        "random_bits": mode.random_bits or 0,
    }


def structure(names, types):
    return type(
        "Structure", (ctypes.Structure,), {"_fields_": list(zip(names, types, strict=True))}
    )


INT, BOOL, WORD = ctypes.c_int, ctypes.c_bool, ctypes.c_uint64
CFormat = structure(format_fields(fp.Format(4, 3)), [INT] * 5 + [BOOL, WORD])
CMode = structure(mode_fields(Mode()), [INT] * 3 + [BOOL] * 4 + [INT, WORD, INT])
COperand = structure(["format", "code"], [ctypes.POINTER(CFormat), WORD])
CResult = structure(["code", "flags"], [WORD, ctypes.c_uint])


@pytest.fixture(scope="module")
def library(built):
    loaded = ctypes.CDLL(built)
    loaded.fp8ref_format_named.restype = ctypes.POINTER(CFormat)
    loaded.fp8ref_convert.restype = loaded.fp8ref_compute.restype = CResult
    return loaded


def pointer(fmt):
    return ctypes.pointer(CFormat(**format_fields(fmt)))


def test_the_catalogues_agree(library):
    for fmt in named_formats():
        found = library.fp8ref_format_named(fmt.name.encode()).contents
        assert {key: getattr(found, key) for key in format_fields(fmt)} == format_fields(fmt)
    assert not library.fp8ref_format_named(b"e4m4")


@settings(max_examples=500)
@given(st.data(), st.sampled_from(list(OPERANDS)), formats(), formats(), st.integers(0, 2**32))
def test_the_public_functions_equal_the_oracle(library, data, operation, source, to, seed):
    rng, mode = np.random.default_rng(seed), get_mode(to, **data.draw(modes(to)))
    codes = rng.choice(edge_codes(source, rng, 20), OPERANDS[operation]).tolist()
    random = data.draw(st.integers(0, 2 ** (mode.random_bits or 0) - 1))
    setup = pointer(to), ctypes.pointer(CMode(**mode_fields(mode)))

    got = library.fp8ref_convert(pointer(source), *setup, WORD(codes[0]), WORD(random))
    assert (got.code, got.flags) == oracle.convert(codes[0], source, to, mode, random)
    operands = (COperand * len(codes))(*(COperand(pointer(source), code) for code in codes))
    got = library.fp8ref_compute(list(OPERANDS).index(operation), operands, *setup, WORD(random))
    assert (got.code, got.flags) == oracle.compute(
        operation, codes, [source] * len(codes), to, mode, random
    )


@settings(max_examples=2000)
@given(
    st.integers(-1, 13),
    st.integers(-1, 33),
    st.integers(-1100, 1100),
    st.sampled_from(SPECIALS),
    st.integers(0, 2),
    st.booleans(),
)
def test_c_and_python_accept_the_same_formats(library, e, m, bias, specials, bottom, signed):
    try:
        valid = bool(
            fp.Format(
                e, m, bias, signed=signed, specials=specials, subnormals=not bottom, zero=bottom < 2
            )
        )
    except ValueError:
        valid = False
    fmt = ctypes.pointer(CFormat(e, m, bias, SPECIALS.index(specials), bottom, not signed, 0))
    assert (library.fp8ref_convert(fmt, fmt, None, WORD(0), WORD(0)).flags != ERROR_SETUP) == valid


@needs_programs("verilator")
def test_every_field_crosses_dpi(built, tmp_path):
    def packed(kind, fields):
        return "".join(
            f"{kind}.{key} = $bits({kind}.{key})'(64'sd0 + {value}); "
            for key, value in fields.items()
        )

    source = fp.Format(5, 2, -3, subnormals=False)
    cases = [
        (source, fp.get_format("e4m3,max_value=96"), Mode("toward_positive", "propagate", "after")),
        (
            fp.get_format("e5m2"),
            fp.get_format("e8m0"),
            Mode(ignore_sign=True, quiet_fp8=True, nan=3),
        ),
        (
            fp.get_format("e5m2"),
            fp.get_format("Binary6p3se"),
            Mode("stochastic_b", random_bits=40, tininess="before"),
        ),
        (
            fp.get_format("e4m3ieee"),
            fp.get_format("e5m2"),
            Mode(flush_inputs=True, nan=0x7D, signed_nan=True),
        ),
    ]
    random, body, expected = 0x9E3779B97F, "", []
    for source, to, mode in cases:
        for kind, fields in (
            ("a", format_fields(source)),
            ("y", format_fields(to)),
            ("m", mode_fields(mode)),
        ):
            body += packed(kind, fields)
        body += f"""
            for (int x = 0; x < 256; x++) begin
              $display("%0d", convert(a, y, m, 64'(x), 64'd{random}));
              for (int op = 0; op < {len(OPERANDS)}; op++)
                $display("%0d", compute_mixed(
                    operation_e'(op), a, x, a, 53, a, 255 - x, y, m, 64'd{random}));
            end
            """
        for x in range(256):
            expected.append(oracle.convert(x, source, to, mode, random))
            expected += [
                oracle.compute(name, [x, 53, 255 - x][:count], [source] * count, to, mode, random)
                for name, count in OPERANDS.items()
            ]
    (tmp_path / "top.sv").write_text(
        f"module top; import fp8ref_pkg::*; format_t a, y; mode_t m; "
        f"initial begin {body}\n$finish; end endmodule"
    )
    run(
        "verilator",
        "--binary",
        "-j",
        "2",
        "-Wno-fatal",
        "-Wno-ENUMVALUE",
        fp.get_dpi_package(),
        "top.sv",
        "-o",
        "top",
        built,
        cwd=tmp_path,
    )
    printed = [
        int(line) for line in run("obj_dir/top", cwd=tmp_path).splitlines() if line.isdigit()
    ]
    assert printed == [flags << 32 | code for code, flags in expected]
