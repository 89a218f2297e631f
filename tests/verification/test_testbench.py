"""Generated benches, on real simulators."""

import subprocess

import pytest
from support import ROOT, needs_programs, run_command

import fp8ref as fp

CONVERTER = (ROOT / "examples/converter/bf16_to_e4m3.v").read_text()
BUILD = {
    "iverilog": "iverilog -g2012 bench.v design.v -o simulate",
    "verilator": ("verilator --binary -j 2 -Wno-fatal --top bench bench.v design.v -o ../simulate"),
}
simulators = pytest.mark.parametrize(
    "simulator",
    [
        pytest.param("iverilog", marks=needs_programs("iverilog")),
        pytest.param("verilator", marks=[needs_programs("verilator"), pytest.mark.slow]),
    ],
)


def build(simulator, folder, design, arguments):
    assert run_command(f"testbench {arguments} -o {folder}").exit_code == 0
    (folder / "design.v").write_text(design)
    subprocess.run(BUILD[simulator], shell=True, cwd=folder, check=True, capture_output=True)


def simulate(folder, cwd=None):
    result = subprocess.run(folder / "simulate", cwd=cwd or folder, capture_output=True, text=True)
    assert (result.returncode == 0) == ("PASSED" in result.stdout)
    return result.stdout


def converter_bench(simulator, folder, design, latency=1):
    ports = f"--module bf16_to_e4m3 --ports a=value,y=code --clock clk --latency {latency}"
    build(simulator, folder, design, f"bf16_to_e4m3 {ports}")


@simulators
def test_the_good_converter_passes_but_not_without_its_vectors(simulator, tmp_path):
    folder = tmp_path / ('a"b%d' if simulator == "iverilog" else "bench")  # make takes no such name
    converter_bench(simulator, folder, CONVERTER)
    assert "PASSED: all 65536 cases" in simulate(folder, cwd=tmp_path)
    assert fp.check("bf16_to_e4m3", tmp_path / "dump.txt", expect=65536).passed

    vectors = folder / "vectors.memh"
    vectors.write_text(vectors.read_text()[:-900])
    assert "the vectors did not load" in simulate(folder)
    vectors.unlink()
    assert "the vectors did not load" in simulate(folder)


@simulators
@pytest.mark.parametrize(
    ("design", "latency", "words"),
    [
        ("`define BUGGY\n" + CONVERTER, 1, "underflow is missed when the result rounds up"),
        (CONVERTER.replace("(sticky || truncated[0])", "1'b1"), 1, "ties away from zero"),
        (CONVERTER, 0, "1 cycle late"),
    ],
    ids=["flag", "value", "latency"],
)
def test_broken_converters_fail(simulator, design, latency, words, tmp_path):
    converter_bench(simulator, tmp_path, design, latency)
    assert "cases are wrong" in simulate(tmp_path)
    assert words in fp.check("bf16_to_e4m3", tmp_path / "dump.txt").diagnosis[0]


@needs_programs("iverilog")
@pytest.mark.parametrize(
    ("nan", "options", "passes"),
    [
        ("7'h7D", "", True),
        ("7'h7D", "--check-nans", False),
        ("7'b11111x1", "", False),
        ("7'bz", "", False),
    ],
)
def test_any_nan_will_do_but_no_unknown_bit(nan, options, passes, tmp_path):
    design = f"""module dut(input [7:0] a, output [7:0] y, input enable, input rst_n);
      assign y = {{a[7], enable && rst_n ? (a[6:0] > 7'h7C ? {nan} : a[6:0]) : 7'b0}}; endmodule"""
    build(
        "iverilog",
        tmp_path,
        design,
        f"e5m2_to_e5m2 --no-flags --tie enable=1 --reset rst_n --reset-low {options}",
    )
    assert ("PASSED" in simulate(tmp_path)) == passes


@simulators
def test_a_dot_products_vector_ports(simulator, tmp_path):
    """The module is wrong on purpose: it returns its ports, which shows how they are packed."""
    design = (
        "module dut(input [15:0] a, b, input [31:0] c, output [31:0] y); assign y = "
        "{b, a}; endmodule"
    )
    build(simulator, tmp_path, design, "e4m3_dot2")
    assert "cases are wrong" in simulate(tmp_path)
    for line in (tmp_path / "dump.txt").read_text().splitlines():
        a0, a1, b0, b1, _, y = line.split()
        assert y == b1 + b0 + a1 + a0


@pytest.mark.parametrize(
    "option",
    [
        "--module dut;x",
        "--ports y=o)",
        "--ports b=in",
        "--ports a=y",
        "--ports a",
        "--ports a=p,a=q",
        "--latency -1",
    ],
)
def test_bad_names_are_refused(option, tmp_path):
    assert run_command(f"testbench bf16_to_e4m3 -o {tmp_path}/out {option}").exit_code == 2
    assert not (tmp_path / "out").exists()
