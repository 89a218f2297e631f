"""The stated limits on size: large input takes bounded memory, and more is refused quickly."""

import io
import subprocess
import sys
import zipfile

import pytest
from support import check_text, golden, run_command

from fp8ref.verification import check
from fp8ref.verification.dumps import npz


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"vectors e4m3_mul -n {2**40 + 1}", "count must be 0 to 1,099,511,627,776"),
        ("vectors f16_mulAdd --exhaustive", "stop at 32"),
        ("vectors e4m3_dot1025", "1 to 1024 terms"),
        ("testbench f32_to_e4m3 --exhaustive -o {}", "at most 16,777,216 cases"),
        (f"testbench e4m3_dot1024 -n {2**24 + 1} -o {{}}", "at most 16,777,216 cases"),
        ("check e4m3_mul --latency 1001", "0 to 1000"),
        ("check e4m3_mul --manifest /dev/zero", "not an fp8ref manifest"),
        pytest.param(f"explain {'1' * 4001}", "4000 characters", id="explain"),
    ],
)
def test_more_is_refused(command, message, tmp_path):
    result = run_command(command.format(tmp_path))
    assert (result.exit_code, message in result.stderr) == (2, True)


def test_the_longest_line():
    assert check_text("e2m1_mul", "2 2 2".ljust(65_536) + "\n").passed
    with pytest.raises(ValueError, match="more than 65,536 bytes"):
        check_text("e2m1_mul", "2 2 2".ljust(65_537) + "\n")


def test_an_npz_is_limited_by_its_unpacked_size(monkeypatch):
    data = golden("e2m1_mul", style="npz")
    size = sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(data)).infolist())
    monkeypatch.setattr(npz, "MAX_NPZ_BYTES", size)
    assert check_text("e2m1_mul", data).passed
    monkeypatch.setattr(npz, "MAX_NPZ_BYTES", size - 1)
    with pytest.raises(ValueError, match="a text dump may be of any size"):
        check_text("e2m1_mul", data)


def test_failures_past_the_limit_are_counted_but_not_listed(monkeypatch):
    monkeypatch.setattr(check, "MAX_FAILURES", 3)
    report = check_text("e2m1_mul", "2 2 3\n" * 5, errors=0)
    assert (len(report.failures), report.value_errors) == (3, 5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "words"),
    [
        (
            "{0} vectors e4m3_mulAdd --exhaustive | {0} check e4m3_mulAdd",
            "16,777,216 of 16,777,216 inputs (100%).\npassed",
        ),
        ("yes '' | head -100000 | {0} check e4m3_dot1024", "no cases to check"),
    ],
    ids=["every FMA case", "blank lines of a wide operation"],
)
def test_a_pipe_takes_bounded_memory(command, words):
    result = subprocess.run(
        "ulimit -d 160000; " + command.format(f"{sys.executable} -m fp8ref"),
        shell=True,
        capture_output=True,
        text=True,
        env={"OPENBLAS_NUM_THREADS": "1"},
    )
    assert words in result.stdout, result.stderr
