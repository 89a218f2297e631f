import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from support import hex_columns as columns
from support import run_command as run

import fp8ref as fp
from fp8ref import oracle
from fp8ref.formats import Mode


def test_formats():
    assert "e4m3ieee float8_e4m3 1,4,3 7 ieee 240 2^-9" in run("formats").words
    table = run("formats E4M3").words
    assert "max 448" in table
    assert "0x03 0 0000 011 0.005859375 subnormal" in table
    assert "65504" in run("formats f16").words


def test_the_listed_dtypes_are_the_real_ones():
    rows = [line.split() for line in run("formats").stdout.split("\n\n")[0].splitlines()[1:]]
    assert [row[1] for row in rows] == [str(fp.get_format(row[0]).dtype or "-") for row in rows]


def test_a_narrow_terminal_gets_a_narrow_explanation(monkeypatch):
    monkeypatch.setattr("fp8ref.cli.describe.width", lambda: 80)
    result = run("explain 1e-40 --format bf16")
    assert max(map(len, result.stdout.splitlines())) <= 80
    assert "toward_positive 0x0002 1.8367099231598242e-40 8.367e-41 inexact" in result.words


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("0.3 --format e4m3", "nearest_even 0x2A 0 0101 010 0.3125 0.0125 0.04167 inexact"),
        ("0.3", "stochastic: 0x29 with probability 0.4000, 0x2A with probability 0.6000"),
        ("0.3 --rounding stochastic --random-bits 1", "0x2A with probability 0.5"),
        ("1e-3 --flush before", "stochastic: 0x00 with probability 1"),
        ("0x3FF0000000000000 --format f64", "normal 0x3FF0000000000000"),
        ("-1/3", "toward_zero 0xAA"),
        ("1.06250000000000000000000000001", "nearest_even 0x39"),
        ("0x1.8p1 --format e8m0", "nearest_even 0x80"),
        ("1e400 --saturate", "nearest_even 0x7E 0 1111 110 448"),
        ("0x38", "below 0x37 0 0110 111 0.9375 normal 0x38 0 0111 000 1 above 0x39"),
        ("0b01111101 --format e5m2", "signalling NaN 0x7D"),
        ("nan --format e2m1", "no NaN in this format"),
    ],
)
def test_explain(arguments, expected):
    assert expected in run(f"explain {arguments}").words


def test_selftest():
    result = run("selftest --format e8m0 --format e2m1,bias=200")
    assert (result.exit_code, result.words[:7]) == (0, "passed:")


def test_selftest_fails_when_the_two_implementations_differ(monkeypatch):
    monkeypatch.setattr(oracle.rounding, "HALF", oracle.rounding.HALF / 2)
    result = run("selftest --format e2m1")
    assert result.exit_code == 1
    assert "FAILED" in result.words


@pytest.mark.filterwarnings("ignore:invalid value")
def test_vectors_are_testfloat_text_with_every_16_bit_input(tmp_path):
    result = run(f"vectors bf16_to_e4m3 -o {tmp_path}/golden.txt")
    text = (tmp_path / "golden.txt").read_text()
    assert (result.stdout, "max 448" in result.stderr) == ("", True)
    assert text == run("vectors bf16_to_e4m3").stdout
    assert "\n43E8 7E 01\n43E9 7F 05\n" in text
    inputs, codes, _ = columns(text)
    assert inputs.tolist() == list(range(65536))
    expected = inputs.astype("u2").view(ml_dtypes.bfloat16).astype(ml_dtypes.float8_e4m3fn)
    assert codes.tolist() == expected.view("u1").tolist()


def test_float32_vectors_reach_every_tie():
    inputs, _, _ = columns(run("vectors f32_to_e4m3").stdout)
    values = np.arange(0x7F, dtype="u1").view(ml_dtypes.float8_e4m3fn).astype("f4")
    ties = ((values[1:] + values[:-1]) / 2).view("u4")
    assert np.isin([ties - 1, ties, ties + 1, ties | 2**31], inputs).all()


def test_stochastic_vectors_have_a_random_column():
    text = run("vectors e5m2_to_e2m1 --rounding stochastic_a --random-bits 3 --nan 0x7").stdout
    mode = Mode("stochastic_a", nan=7, random_bits=3)
    for code, random, *result in columns(text).T.tolist():
        assert oracle.convert(code, *map(fp.get_format, ("e5m2", "e2m1")), mode, random) == (
            *result,
        )


def test_cases_that_need_a_missing_nan_are_left_out_and_counted():
    result = run("vectors e5m2_to_e2m1")
    assert len(result.stdout.splitlines()) == 250
    assert "6 left out" in result.stderr


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("formats e4", "unknown format"),
        ("explain zero", "cannot read 'zero'"),
        ("explain 1e99999999999", "exponent within"),
        ("explain 1e1_000_000_00", "exponent within"),
        ("explain 0x100", "does not fit e4m3"),
        ("vectors e4m3", "f32_to_e4m3"),
        ("vectors f32_to_e4m3 --nan 0x100", "0 to 0xff"),
        ("vectors f32_to_e4m3 -o /no/such/folder/file", "/no/such/folder/file: No such file"),
        ("selftest --format f16", "8 bits or fewer"),
    ],
)
def test_unusable_input(command, message):
    result = run(command)
    assert result.exit_code == 2
    assert message in result.stderr


def test_a_failed_run_leaves_the_old_file(tmp_path):
    (path := tmp_path / "golden.txt").write_text("old")
    assert run(f"vectors f32_to_e4m3 --seed -1 -o {path}").exit_code == 2
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_replaced_file_keeps_its_permissions(tmp_path):
    (path := tmp_path / "golden.txt").touch(0o600)
    run(f"vectors e2m1_to_e4m3 -o {path}")
    assert (path.stat().st_mode & 0o777, len(path.read_text().splitlines())) == (0o600, 16)


def test_standard_output_by_name_is_not_replaced(tmp_path):
    (log := tmp_path / "log").write_text("keep\n")
    command = f"{sys.executable} -m fp8ref vectors e2m1_to_e4m3 -o /dev/stdout >> {log}"
    subprocess.run(command, shell=True, check=True)
    assert log.read_text().startswith("keep\n0 00 00\n")


def test_a_closed_pipe_ends_quietly():
    command = f"{sys.executable} -m fp8ref vectors bf16_to_e4m3 | head -1"
    result = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert result.stdout == "0000 00 00\n"
    assert "Error" not in result.stderr
