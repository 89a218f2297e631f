"""Any text gives a result or a clear refusal, and a damaged dump never passes."""

import io
import json
import re
from contextlib import suppress
from fractions import Fraction
from functools import cache
from xml.etree import ElementTree

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import check_text, golden

from fp8ref.cli import main
from fp8ref.explain import parse_value
from fp8ref.verification._hex import scan

OPTION_PIECES = [*"_,=019-+/.xep \n\0", "", "0x", "_to_", "dot", "bias=", "nan", "9" * 30, "\u0663"]
DUMP_PIECES = [
    *(b"38", b"3F80", b"00", b" ", b"\n", b"\r", b",", b"0x", b"x", b"/*", b"*/", b"#", b"a y"),
    *(b"_", b"@", b"'h", b"\xff", b"F" * 17, b"fp8ref-vectors{", b"PK\3\4", b"3F803800"),
]


@st.composite
def mutations(draw, text):
    for _ in range(draw(st.integers(1, 2))):
        start = draw(st.integers(0, len(text)))
        end = start + draw(st.integers(0, 2))
        text = text[:start] + draw(st.sampled_from(OPTION_PIECES)) + text[end:]
    return text


@pytest.mark.parametrize(
    ("command", "valid"),
    [
        ("check", "e4m3,bias=11_e5m2_mul_to_f16"),
        ("check", "mxfp4_dot32"),
        ("check e4m3_dot2 --accumulator", "group=16,alignment_bits=13,format=e8m13"),
        ("check e2m1_mul --columns", "_,op=2,rounding,a,b,y,flags"),
        ("check e2m1_mul --columns _,_,rm,a,b,y,flags --rounding-codes", "0=rne,1=rtz"),
        ("testbench e2m1_mul -o {} --ports", "a=x,y=p"),
        ("explain", "-0x1.8p-3"),
    ],
)
@settings(max_examples=20)
@given(data=st.data())
def test_mutated_arguments(command, valid, tmp_path_factory, data):
    words = command.format(tmp_path_factory.getbasetemp() / "fuzzed").split()
    result = CliRunner().invoke(
        main, [*words, data.draw(mutations(valid))], "5 2 0 2 2 2 00\n", catch_exceptions=False
    )
    assert result.exit_code == 0 or (result.exit_code == 2 and "Error: " in result.stderr)


@pytest.mark.parametrize("codes", ["0=rne,0=rtz", "256=rne", "-1=rne", {}])
def test_impossible_rounding_codes(codes):
    with pytest.raises(ValueError, match="distinct numbers below 256"):
        check_text("e2m1_mul", "2 2 2\n", rounding_codes=codes)


@given(st.sampled_from(["-1.25e-3", "+22/7", ".5"]).flatmap(mutations))
@example("- -1")
@example("-+1")
def test_a_value_is_read_as_python_reads_it(text):
    try:
        value = parse_value(text)
    except ValueError as error:
        assert re.match("cannot read|a value may have", str(error))
    else:
        if isinstance(value.magnitude, Fraction) and "x" not in text:
            assert value.number == Fraction(text.replace("_", ""))


@settings(max_examples=200)
@given(
    st.lists(st.sampled_from(DUMP_PIECES) | st.binary(max_size=3), max_size=30),
    st.sampled_from(["bf16_to_e2m1", "f64_to_e4m3"]),
)
def test_any_bytes_give_a_report_or_a_clear_refusal(pieces, operation):
    try:
        report = check_text(operation, b"".join(pieces))
    except ValueError as error:
        assert re.search("NUL bytes|manifest|npz|header", str(error))
    else:
        assert report.cases or not report.passed


@given(st.lists(st.sampled_from([*"0aF9 ,\n\ngx", "0x", "1" * 15]), max_size=40))
def test_the_scanner_reads_plain_lines_and_no_others(pieces):
    text = "".join(pieces) + "\n"
    values, lengths, _ = scan(text.encode(), 2)
    for line, got, digits in zip(text.splitlines(), values.tolist(), lengths, strict=True):
        plain = re.fullmatch(r"[ ,]*(0x|)([0aF91]{1,16})[ ,]+\1([0aF91]{1,16})[ ,]*", line)
        assert bool(digits[0]) == bool(plain)
        assert not plain or got == [int(plain[2], 16), int(plain[3], 16)]


@cache
def some_cases(style):
    """With no header or manifest to give the loss of one away."""
    return golden("bf16_to_e4m3", style=style).splitlines()[20:-3:8000]


@pytest.mark.parametrize("style", ["testfloat", "csv", "memh", "c"])
@settings(max_examples=50)
@given(
    st.sampled_from([0, 4, 8]), st.integers(0, 30), st.sampled_from(b"G?:.=\x17\xc4"), st.booleans()
)
def test_a_stray_character_never_passes(style, row, place, stray, replaces):
    lines = [*some_cases(style)]
    place %= len(lines[row])
    lines[row] = lines[row][:place] + bytes([stray]) + lines[row][place + replaces :]
    assert not check_text("bf16_to_e4m3", b"\n".join(lines)).passed


NPZ = golden("e2m1_mul", style="npz")


@given(
    st.integers(0, len(NPZ) - 1) | st.integers(len(NPZ) - 320, len(NPZ) - 1), st.integers(1, 255)
)
@example(NPZ.rindex(b"y.npy") - 14, 0x40)  # a comment that swallows the entry of the flags
def test_a_damaged_npz_is_refused_or_whole(place, flipped):
    damaged = bytearray(NPZ)
    damaged[place] ^= flipped
    try:
        report = check_text("e2m1_mul", bytes(damaged))
    except ValueError as error:
        assert re.search("npz|NUL bytes|columns lack", str(error))
    else:
        assert (report.passed, report.cases, report.flags_checked) == (True, 256, True)


@pytest.mark.parametrize("shape", [(0, 10**9), (4, 1, 1), (3,)])
def test_npz_arrays_of_other_shapes(shape):
    np.savez(stream := io.BytesIO(), a=np.zeros(shape, "u1"), y=np.zeros(4, "u1"))
    with pytest.raises(ValueError, match="do not have the shapes"):
        check_text("e2m1_to_e4m3", stream.getvalue())


@given(
    st.sampled_from(["count", "version", "operation", "options", "shard", "style"]),
    st.sampled_from([None, -1, 10**400, 0.5, True, "\ud800", "\1", [], {"nan": "\1"}, {"nan": []}]),
)
def test_no_manifest_lets_a_short_dump_pass(key, value):
    first, rest = golden("e2m1_mul", style="memh").split(b"\n", 1)
    changed = json.dumps(json.loads(first[3:]) | {key: value})
    with suppress(ValueError):
        report = check_text("e2m1_mul", f"// {changed}\n".encode() + rest[:-9])
        assert not report.passed
        ElementTree.fromstring(report.as_junit())
