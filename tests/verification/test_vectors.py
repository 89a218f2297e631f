import hashlib
import json
import re
import subprocess

import numpy as np
import pytest
from support import check_text, golden, hex_columns, needs_programs, run_command

import fp8ref as fp
from fp8ref import oracle
from fp8ref.formats import Mode
from fp8ref.verification.operations import get_operation

OPERATIONS = [
    ("e4m3_to_bf16", {}),
    ("f64_to_e2m1", {"saturate": True}),
    ("e3m2_div", {}),
    ("f32_sqrt", {"rounding": "toward_zero"}),
    ("e4m3_e5m2_f16_mulAdd_to_f16", {"rounding": "stochastic", "random_bits": 6}),
    ("float8_e5m2_lt", {}),
    ("tf32_max", {}),
    ("e4m3_dot3", {"accumulator": "h100_wgmma"}),
]


@pytest.mark.parametrize(("operation", "options"), OPERATIONS)
@pytest.mark.parametrize("suffix", ["txt", "memh", "csv", "h", "npz"])
def test_check_reads_every_style(operation, options, suffix, tmp_path):
    path = tmp_path / f"golden.{suffix}"
    tally = fp.write_vectors(operation, path, **options)
    first = path.read_bytes()
    report = fp.check(operation, path, check_nans=True, **options)
    assert (report.passed, report.cases) == (True, tally.cases), str(report)
    fp.write_vectors(operation, path, **options)
    assert path.read_bytes() == first
    if suffix != "npz":  # the file knows how long it should be
        path.write_bytes(first[: first.rindex(b"\n", 0, len(first) * 3 // 4) + 1])
        assert "the manifest says" in fp.check(operation, path, **options).problems[0]


@pytest.mark.parametrize(
    ("name", "operation", "rounding"),
    [
        ("f16_mulAdd", "fma", "to_odd"),
        ("f32_div", "divide", "toward_negative"),
        ("bf16_sub", "subtract", "nearest_away"),
    ],
)
def test_lines_equal_the_oracle(name, operation, rounding):
    fmt = fp.get_format(name.split("_")[0])
    for *operands, code, flags in hex_columns(golden(name, rounding=rounding)).T[::23].tolist():
        assert oracle.compute(operation, operands, [fmt] * len(operands), fmt, Mode(rounding)) == (
            code,
            flags,
        )


def test_testfloats_comparisons():
    def lines(name):
        text = golden(f"e5m2_{name}").decode().splitlines()
        return " ".join(text[case][6:] for case in (0x3C40, 0x8000, 0x403C, 0x7E3C, 0x7D3C))

    assert lines("eq") == "0 00 1 00 0 00 0 00 0 10"
    assert lines("le") == "1 00 1 00 0 00 0 10 0 10"
    assert lines("lt_quiet") == "1 00 0 00 0 00 0 00 0 10"
    assert lines("eq_signaling") == "0 00 1 00 0 00 0 10 0 10"


@pytest.mark.parametrize(
    "operation",
    ["f32_to_e4m3", "f64_to_bf16", "f16_mul", "f32_mulAdd", "e4m3_mulAdd", "e5m2_dot32"],
)
def test_every_corner_class_that_can_occur_is_covered(operation, tmp_path):
    corners = fp.write_vectors(operation, tmp_path / "vectors").corners
    impossible = {"the divisor is zero"}
    if "_to_" in operation or "e4m3" in operation:
        impossible |= {"the operation is invalid"}
    if operation == "e4m3_mulAdd":
        impossible |= {"a NaN operand is invalid", "an operand is infinite"}
    assert {name for name, count in corners.items() if not count} <= impossible


def test_the_bytes_stay_the_same_between_releases():
    """Not a check of correctness: teams keep checksums of their vectors."""
    digests = [
        hashlib.sha256(golden(name)).hexdigest()[:12]
        for name in ("f32_to_e4m3", "f16_mulAdd", "e4m3_dot8")
    ]
    assert digests == ["ed00c9a483e8", "db27d4ad559e", "6c775b7e755e"]


def test_testfloats_options():
    def vectors(options):
        return run_command(f"vectors f32_to_e5m2 {options}").stdout

    assert vectors("-rmax -rminMag -tininessbefore") == vectors(
        "--rounding toward_zero --tininess before"
    )
    assert vectors("-seed 2") != vectors("") == vectors("-level 1 -n 5")
    assert vectors("-n 50000").count("\n") == 50_000 < vectors("-level 2").count("\n")
    dump = vectors("-rodd --nan 0x7d")
    result = run_command("check f32_to_e5m2 -rodd -checkNaNs -errors 3", dump)
    assert (result.exit_code, result.stdout.count("line ")) == (1, 3)


def test_the_manifest_records_the_whole_format(tmp_path):
    fp.write_vectors("e5m2_to_e4m3,bias=9", tmp_path / "v.txt", saturate=True)
    manifest = json.loads((tmp_path / "v.txt.json").read_text())
    assert (manifest["version"], manifest["count"], manifest["mode"]["saturate"]) == (1, 256, True)
    assert (
        manifest["formats"]["e4m3,bias=9,specials=fn"].items()
        >= {"bias": 9, "max": 112, "subnormals": True}.items()
    )
    (tmp_path / "v.txt.json").write_text(json.dumps(manifest | {"version": 2}))
    with pytest.raises(ValueError, match="version 2"):
        fp.check("e5m2_to_e4m3", tmp_path / "v.txt")


@needs_programs("srec_cat")
@pytest.mark.parametrize("operation", ["e4m3_mul", "e4m3_to_e5m2"])
def test_srecord_reads_memh_and_mif(operation, tmp_path):
    def read(style, flag):
        fp.write_vectors(operation, path := tmp_path / f"v.{style}")
        return subprocess.check_output(["srec_cat", path, flag, "-o", "-", "-binary"])

    columns = hex_columns(golden(operation)).astype(np.uint8)
    padded = np.vstack([np.zeros((4 - len(columns), columns.shape[1]), np.uint8), columns])
    assert read("memh", "-vmem") == padded.T.tobytes()
    assert read("mif", "-mif") == columns[-2].tobytes()


def test_coe():
    text = golden("e2m1_to_e4m3", style="coe").decode()
    body = "".join(line for line in text.splitlines() if not line.startswith(";"))
    words = "00,30,38,3C,40,44,48,4C,80,B0,B8,BC,C0,C4,C8,CC"
    assert body == f"memory_initialization_radix = 16;memory_initialization_vector ={words};"
    with pytest.raises(ValueError, match="look-up ROM"):
        check_text("e2m1_to_e4m3", text + "0 00 00\n")


@needs_programs("cc")
def test_a_c_compiler_takes_the_header(tmp_path):
    fp.write_vectors("f32_to_e4m3", tmp_path / "v.h")
    (tmp_path / "main.c").write_text(
        '#include <stdio.h>\n#include "v.h"\nint main(void) {\n'
        "for (int i = 0; i < FP8REF_F32_TO_E4M3_COUNT; i++) "
        "{ const uint32_t *v = fp8ref_f32_to_e4m3[i];\n"
        'printf("%08X %02X %02X\\n", v[0], v[1], v[2]); } }\n'
    )
    subprocess.run(["cc", "-std=c99", "-Wall", "-Werror", "main.c"], cwd=tmp_path, check=True)
    assert subprocess.check_output("./a.out", cwd=tmp_path) == golden("f32_to_e4m3")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("e4m3_rem", "add, sub, mul"),
        ("e4m3_e5m2_mul", "_to_FORMAT"),
        ("e4m3_e5m2_sqrt", "1 operands"),
        ("f32_add --exhaustive", "stop at 32"),
        ("e4m3_dot4 --saturate", "does not take saturate"),
        ("e4m3_dot9999", "1 to 1024 terms"),
        ("e4m3_add --accumulator exact", "only a dot product"),
        ("e4m3_add --unfused", "only mulAdd"),
        ("e4m3_add --level 3", "level must be"),
        ("e2m1_div --style mif", "every entry"),
        ("e4m3_dot2 --style coe", "look-up ROM"),
    ],
)
def test_unusable_requests(arguments, message):
    result = run_command(f"vectors {arguments}")
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize(("name", "options"), OPERATIONS)
def test_names_round_trip(name, options):
    operation = get_operation(name, **options)
    assert get_operation(operation.name, **operation.options()) == operation


def test_an_operand_without_nan_may_follow_one_whose_nan_is_negative_zero():
    name = "e4m3fnuz_e4m3_e2m1_mulAdd_to_f16"
    assert re.search(rb"(?m)^80 .. . [7F]E00 ", golden(name))
