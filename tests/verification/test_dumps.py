"""Dumps as simulators and people write them."""

import io
import json
import re
from xml.etree import ElementTree

import pytest
from support import check_text, golden, run_command

import fp8ref as fp

LINES = golden("bf16_to_e4m3").decode().splitlines()[::97]
LINES[200] = LINES[200][:5] + "11" + LINES[200][7:]  # one wrong value, which must not get lost
CLEAN = "\n".join(LINES) + "\n"


def each_field(change):
    return re.sub(r"[0-9A-F]+", lambda field: change(field[0]), CLEAN)


SAME = {
    "lower case": CLEAN.lower(),
    "prefixes": each_field(lambda field: f"0x{field}"),
    "unpadded": each_field(lambda field: f"{int(field, 16):x}"),
    "unpadded prefixes": each_field(lambda field: f"0X{int(field, 16):X}"),
    "some prefixes": re.sub(r"(?m)^(?=.)", "0x", CLEAN),
    "Verilog literals": each_field(lambda field: f"{4 * len(field)}'h{field}"),
    "quoted": each_field(lambda field: f'"{field}"').replace(" ", ","),
    "tabs": CLEAN.replace(" ", "\t"),
    "commas": CLEAN.replace(" ", ", "),
    "semicolons": CLEAN.replace(" ", ";").replace("\n", ";\n"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CLEAN,
    "blank lines": "\n" + CLEAN.replace("\n", "\n  \n,,\n"),
    "no last newline": CLEAN.rstrip(),
    "comments": "# 12 34 56\n/* 00 11\n12 34 00\n*/\n-- vhdl\n" + CLEAN.replace("\n", " // ok\n"),
    "header": "input,result,flags\n" + CLEAN,
    "hex-like header": "a b c\n" + CLEAN,
    "numbered header": "in0 out0 flags0\n" + CLEAN,
    "reordered columns": "flags y a\n"
    + "".join(" ".join(line.split()[::-1]) + "\n" for line in LINES),
    "chatter": (
        f"VCD info: dumpfile a.vcd opened\n{CLEAN}100 cases written\n- tb.v:9: Verilog $finish\n"
    ),
    "much chatter": "WARNING: something at time 0\n" * 20_000 + CLEAN,
    "extra column": "a,y,flags,note\n" + CLEAN.replace("\n", ",fine\n"),
    "numeric chatter": CLEAN + "t=100\nN=200\n100%\n2024-01-01 12:00:00\nE4M3 x E4M3\n",
    "unpadded, some prefixes": "".join(
        "0x{:x} {:x} {:x}\n".format(*(int(f, 16) for f in line.split())) for line in LINES
    ),
    "time column": "time a y\n" + "".join(f"{k} {line[:7]}\n" for k, line in enumerate(LINES)),
    "packed": "@0\n" + CLEAN.replace(" ", "_"),
    "no flags": re.sub(r" ..\n", "\n", CLEAN),
}


@pytest.mark.parametrize("style", SAME)
def test_ordinary_dumps_read_the_same(style):
    report = check_text("bf16_to_e4m3", SAME[style])
    assert (report.cases, report.value_errors, report.flag_errors, report.problems) == (
        len(LINES),
        1,
        0,
        [],
    )
    assert report.failures[0].got.startswith("11 ")
    skipped = {"chatter": 3, "much chatter": 20_000, "numbered header": 1, "numeric chatter": 5}
    assert report.skipped_lines == skipped.get(style, 0)


GOOD = "\n".join(LINES[:100]) + "\n"


@pytest.mark.parametrize(
    ("line", "values", "flags"),
    [
        ("3F80 xx 00", 1, 0),
        ("3F80 3Z 00", 1, 0),
        ("3F80 38 0X", 0, 1),
        ("0X00 00 00", 1, 0),
        ("3F80 UU UU", 1, 1),
    ],
)
def test_unknown_digits_are_failures(line, values, flags):
    report = check_text("bf16_to_e4m3", f"{GOOD}{line}\n")
    assert (report.value_errors, report.flag_errors, report.failures[0].line) == (
        values,
        flags,
        101,
    )
    assert "unknown (x or z)" in " ".join(report.diagnosis)


@pytest.mark.parametrize(
    "line",
    [
        "3F80 38",
        "3F80 38 0",
        "3F",
        "3F80 38 00 00",
        "3G80 38 00",
        "3F80 3VCD info: dumpfile",
        "3F80 38 ERROR",
        "3F80 nan 00",
        "13F80 38 00",
        "3F80 38 20",
        "3F80 38 -1",
        "ffff ?? ??",
        "abcd e? ff",
        "WARNING: foo3F80 38 00",
        "3F80WARNING: tb.v:3 foo",
        ";38;00",
        "time 5: 3F80 55 00",
        "3F80 38 0\n3F80 38 0\n3F80 38 0",
    ],
)
@pytest.mark.parametrize("rest", ["", f"\n{GOOD}"], ids=["last", "inside"])
def test_a_damaged_line_never_passes(line, rest):
    result = run_command("check bf16_to_e4m3", GOOD + line + rest)
    assert (result.exit_code, "line 101 " in result.stdout) == (2, True), result.stdout


@pytest.mark.parametrize(
    "text", ["", "\n\n", "# 3F80 38 00\n", "Simulation finished\n", "a y flags\n"]
)
def test_an_empty_dump_never_passes(text):
    result = run_command("check bf16_to_e4m3", text)
    assert (result.exit_code, "no cases" in result.stderr) == (2, True)


def test_a_short_dump_never_passes():
    assert run_command("check bf16_to_e4m3 --expect 100", GOOD).exit_code == 0
    assert run_command("check bf16_to_e4m3 --expect 101", GOOD).exit_code == 2


def test_only_judged_cases_count_toward_what_is_expected():
    dump = "2 38 40 40 00\n" + "1 38 40 44 00\n" * 99
    assert not check_text("e4m3_mul", dump, columns="op=2,a,b,y,flags", expect=100).passed
    assert not check_text("e4m3_mul", "00 00 00 00\n" * 9, latency=2, expect=9).passed


def test_what_hides_cases_never_passes():
    assert check_text("bf16_to_e4m3", f"{GOOD}/* phase 2\n{CLEAN}").problems
    assert check_text("bf16_to_e4m3", f"a y\n{GOOD}").problems[0] == "Damaged lines: 100."
    assert check_text("e2m1_div", "0 1 0 00\n0 0 x xx\n").value_errors == 1
    assert check_text("bf16_to_e4m3", f"{GOOD}---- -- --\n").value_errors == 1
    with pytest.raises(ValueError, match="give --columns"):
        check_text("e4m3_div", "b a res flags\n40 38 40 00\n")


def test_a_files_own_manifest_beats_a_stale_one(tmp_path):
    fp.write_vectors("e2m1_mul", path := tmp_path / "g.txt")
    fp.write_vectors("e4m3_mul", path, style="memh")
    path.write_bytes(b"".join(path.read_bytes().splitlines(True)[:1000]))
    assert "says 65,536" in fp.check("e4m3_mul", path).problems[0]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("vectors e2m1_mul -o {}/cfg", "cfg.json"),
        ("testbench e2m1_mul -o {}", "bench.v"),
        ("check e2m1_mul {0}/d --junit {0}/d", "d"),
    ],
)
def test_other_files_are_not_replaced(command, name, tmp_path):
    (tmp_path / name).write_text("mine")
    assert run_command(command.format(tmp_path)).exit_code == 2
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_coverage_counts_distinct_inputs():
    assert "covers 100 of 65,536 inputs (0.1%)" in check_text("bf16_to_e4m3", GOOD * 2).coverage


def test_cases_that_need_a_missing_nan_are_left_out():
    report = check_text("e5m2_to_e2m1", golden("e5m2_to_e2m1", nan=5))
    assert (report.passed, report.cases, report.left_out) == (True, 250, 6)


def test_a_seven_column_layout_with_opcodes_and_modes():
    dump = "10ns 2 3 39 39 3b 01\n20ns 1 0 38 38 40 00\n30ns 2 0 39 39 3a 01\n"
    report = check_text("e4m3_mul", dump, columns="_,op=2,rounding,a,b,y,flags")
    assert (report.passed, report.cases) == (True, 2)
    with pytest.raises(ValueError, match="line 1 has rounding code 3"):
        check_text("e4m3_mul", dump, columns="_,op=2,rounding,a,b,y,flags", rounding_codes="0=rne")
    with pytest.raises(ValueError, match="lack 'b'"):
        check_text("e4m3_mul", dump, columns="a,y")


def test_json_and_junit(tmp_path):
    result = run_command(
        f"check bf16_to_e4m3 --json --junit {tmp_path}/r.xml", "<b>&\x01 hello\n" + CLEAN
    )
    report = json.loads(result.stdout)
    assert (result.exit_code, report["cases"], report["value_errors"], report["flag_errors"]) == (
        1,
        len(LINES),
        1,
        0,
    )
    assert report["diagnosis"][0].startswith("No nearby convention")
    suite = ElementTree.parse(tmp_path / "r.xml").getroot()
    assert [case.get("name") for case in suite if len(case)] == ["values"]


class Endless(io.RawIOBase):
    def __init__(self, byte):
        self.byte, self.sent = byte, 0

    def read(self, size):
        self.sent += size
        return self.byte * size


@pytest.mark.parametrize(("byte", "message"), [(b"\0", "binary"), (b"7", "a line of more than")])
def test_binary_files_and_gigantic_lines_are_refused_at_once(byte, message):
    with pytest.raises(ValueError, match=message):
        fp.check("e4m3_mul", stream := Endless(byte))
    assert stream.sent < 2**20


def test_concatenated_shards_need_the_cases_of_each():
    first, second = (golden("e2m1_mul", style="memh", shard=(k, 2)) for k in (1, 2))
    assert check_text("e2m1_mul", first + second).passed
    assert check_text("e2m1_mul", first[:-9] + second).problems == [
        "The dump has 255 cases, but the manifest says 256."
    ]


def test_a_damaged_first_case_is_not_a_header():
    assert check_text("bf16_to_e4m3", f"E989 FF J5\n{GOOD}").problems[0] == "Damaged lines: 1."


@pytest.mark.parametrize("line", ["{:d} {:d} {:d}", "a={:x} y={:x} flags={:x}"])
def test_a_dump_in_another_form_gets_advice_and_no_diagnosis(line):
    rows = ([int(field, 16) for field in own.split()] for own in LINES)
    report = check_text("bf16_to_e4m3", "\n".join(line.format(*row) for row in rows))
    assert ("%h" in report.problems[-1], report.diagnosis, report.failures) == (True, [], [])
