"""The golden tables: they are what the oracle makes, and the C core gives what they say."""

import csv
import hashlib
import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from support import DATA, ROOT, all_codes, assert_same, run_edges

import fp8ref as fp
from fp8ref.formats import Mode
from fp8ref.verification.selftest import Report, check_edges, check_every_input
from fp8ref.verification.thresholds import Runs, runs, tabled_formats, tabled_modes

TABLES = ROOT / "tables"
generate = SimpleNamespace(**runpy.run_path(str(TABLES / "generate.py")))


def read_rows(path):
    return [line.split() for line in path.read_text().splitlines() if not line.startswith("#")]


def read_runs(fmt, mode):
    rows = read_rows(TABLES / str(fmt) / generate.encode_table_name(mode))
    codes = tuple(None if code == "--" else int(code, 16) for _, code, _ in rows)
    return Runs(tuple(int(start, 16) for start, _, _ in rows), codes)


def read_digests(path, column):
    return {row["format"]: row[column] for row in csv.DictReader(path.read_text().splitlines())}


def test_tables_have_not_drifted():
    made = dict(generate.full_tables())
    assert {p.relative_to(TABLES).as_posix() for p in TABLES.glob("*/*.txt")} == made.keys()
    for name, text in made.items():
        assert (TABLES / name).read_bytes() == text.encode(), name


@pytest.mark.slow
def test_digests_have_not_drifted():
    name, text = generate.digest_table()
    assert (TABLES / name).read_bytes() == text.encode()


@pytest.mark.parametrize("fmt", tabled_formats(), ids=str)
def test_every_threshold_and_its_neighbours(fmt, target):
    for mode in tabled_modes():
        table = read_runs(fmt, mode)
        codes = [1 if code is None else code for code in table.codes]
        patterns, expected = run_edges(table.starts, codes, 2**32)
        x = patterns.astype(np.uint32).view(np.float32).repeat(33)
        got = fp.encode(x, fmt, nan=None if fmt.nan_code else 1, **mode.changes())
        assert_same(got, expected.astype(np.uint8).repeat(33), x)


@pytest.mark.parametrize("fmt", tabled_formats(), ids=str)
def test_decode_tables(fmt, target):
    expected = [float.fromhex(value) for _, value, _ in read_rows(TABLES / str(fmt) / "decode.txt")]
    got = fp.decode(np.tile(all_codes(fmt), 4), fmt, np.float64)
    assert_same(np.where(np.isnan(got), np.nan, got), np.tile(expected, 4))


def test_p3109_values_equal_the_working_groups(target):
    published = read_digests(DATA / "p3109-table-digests.csv", "sha256")
    assert len(published) == 120
    assert read_digests(TABLES / "p3109-digests.csv", "values_sha256") == published
    for name, digest in published.items():
        codes = all_codes(name)
        values = fp.decode(np.tile(codes, 8), name, np.float64)[: len(codes)]
        assert hashlib.sha256(values.astype("<f8").tobytes()).hexdigest() == digest, name


@pytest.mark.slow
def test_every_p3109_threshold():
    report = Report()
    for fmt in generate.p3109_formats():
        for mode in tabled_modes():
            check_edges(fmt, mode, runs(fmt, mode), report)
    assert report.cases > 10**6
    assert report.failures == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "mode"),
    [
        ("e4m3", Mode()),
        ("e5m2", Mode("to_odd", saturate=True)),
        ("e8m0", Mode("nearest_away")),
        ("e4m3fnuz", Mode("toward_negative")),
        ("e2m1", Mode("nearest_zero")),
    ],
)
def test_every_float32(name, mode):
    fmt, report = fp.get_format(name), Report()
    check_every_input(fmt, mode, read_runs(fmt, mode), report)
    assert report.cases == 2**32 - (0 if fmt.nan_code else 2 * (2**23 - 1))
    assert report.failures == []


@pytest.mark.parametrize("check", [check_edges, check_every_input])
def test_a_threshold_that_is_off_by_one_is_noticed(check):
    fmt, report = fp.get_format("e4m3"), Report()
    good = read_runs(fmt, Mode())
    wrong = Runs((*good.starts[:50], good.starts[50] + 1, *good.starts[51:]), good.codes)
    check(fmt, Mode(), wrong, report)
    assert f"input {good.starts[50]:#x} gave 0x32, not 0x31" in report.failures[0]
