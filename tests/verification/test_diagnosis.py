"""The default vectors catch every seeded fault, and the diagnosis says what it is."""

from functools import cache

import numpy as np
import pytest
from faults import ARITHMETIC_FAULTS, CONVERTER_FAULTS, f32_to_e4m3
from support import (
    ROOT,
    RTL_ROUNDINGS,
    check_columns,
    check_text,
    golden,
    hex_columns,
    needs_rtl_dumps,
    rtl_checked,
    rtl_text,
    run_command,
)

FLAG_NAMES = {
    "NX": "inexact",
    "UF": "underflow",
    "OF": "overflow",
    "DZ": "divide_by_zero",
    "NV": "invalid",
}


@cache
def default_inputs(operation):
    return hex_columns(golden(operation))[:-2]


def simulate(fault, inputs=None):
    """The operation's name and the dump's columns."""
    if fault not in ARITHMETIC_FAULTS:
        inputs = default_inputs("f32_to_e4m3") if inputs is None else inputs
        return "f32_to_e4m3", [*inputs, *f32_to_e4m3(*inputs, fault)]
    operation, model, _ = ARITHMETIC_FAULTS[fault]
    inputs = default_inputs(operation) if inputs is None else inputs
    with np.errstate(all="ignore"):
        return operation, [*inputs, model(fault, *inputs)]


def test_the_models_pass_without_a_fault():
    dumps = [simulate(None)]
    with np.errstate(all="ignore"):
        for operation, model, _ in ARITHMETIC_FAULTS.values():
            dumps.append(
                (operation, [*default_inputs(operation), model(None, *default_inputs(operation))])
            )
    for dump in dumps:
        report = check_columns(*dump)
        assert (report.passed, report.diagnosis) == (True, []), str(report)


@pytest.mark.parametrize("fault", CONVERTER_FAULTS | ARITHMETIC_FAULTS)
def test_the_default_vectors_catch_it(fault):
    operation, columns = simulate(fault)
    report = check_columns(operation, columns)
    words = CONVERTER_FAULTS[fault] if fault in CONVERTER_FAULTS else ARITHMETIC_FAULTS[fault][2]
    assert not report.passed
    assert report.diagnosis
    if words:
        assert words in " ".join(report.diagnosis), report.diagnosis
    else:  # no convention may be blamed
        assert report.passes_with is None, report.diagnosis
    if report.passes_with:
        text = "".join(
            " ".join(f"{n:x}" for n in row) + "\n" for row in np.array(columns, "u8").T.tolist()
        )
        assert run_command(f"check {report.passes_with}", text).exit_code == 0


def test_the_docs_comparison_with_random_vectors():
    rng, caught = np.random.default_rng(0), []
    for fault in CONVERTER_FAULTS | ARITHMETIC_FAULTS:
        shape = default_inputs(simulate(fault)[0]).shape
        inputs = rng.integers(0, 2**32 if fault in CONVERTER_FAULTS else 2**16, shape, np.uint64)
        caught.append(not check_columns(*simulate(fault, inputs)).passed)
    manual = " ".join((ROOT / "docs/verification.md").read_text().split())
    assert f"all {len(caught)}. As many uniformly random vectors catch {sum(caught)}." in manual


@pytest.mark.parametrize(
    ("operation", "actual", "options", "words"),
    [
        ("bf16_to_e4m3", "bf16_to_e4m3ieee", {}, "matches IEEE-style E4M3, max 240"),
        ("e4m3_add", "e4m3fnuz_add", {"saturate": True}, "FNUZ E4M3"),
        ("e4m3_to_f16", "e4m3fnuz_to_f16", {}, "operands in FNUZ E4M3"),
        (
            "e5m2_div",
            "e5m2_div",
            {"rounding": "to_odd", "flush": "before", "flush_inputs": True},
            "odd",
        ),
        ("f32_to_e2m1", "f32_to_e2m1", {"rounding": "nearest_zero"}, "ties toward zero"),
        ("e4m3_dot32", "e4m3_dot32", {"accumulator": "ada_mma"}, "the ada_mma accumulator"),
        (
            "e4m3_dot8",
            "e4m3_dot8",
            {"accumulator": "group=4,alignment_bits=20"},
            "20 bits of alignment",
        ),
    ],
)
def test_conventions_are_named_with_options_that_pass(operation, actual, options, words):
    text = golden(actual, **options)
    report = check_text(operation, text)
    assert words in report.diagnosis[0], report.diagnosis
    assert run_command(f"check {report.passes_with}", text).exit_code == 0


def test_double_rounding_is_neither_invented_nor_kept():
    assert golden("e5m2_mul", profile="riscv", via="f32") == golden("e5m2_mul", profile="riscv")
    assert (
        "a single rounding"
        in check_text("f32_to_e4m3", golden("f32_to_e4m3"), via="bf16").diagnosis[0]
    )


def test_early_results():
    a, y, flags = hex_columns(golden("f32_to_e4m3"))
    assert "1 cycle early" in check_columns("f32_to_e4m3", [a[:-1], y[1:], flags[1:]]).diagnosis[0]


def test_another_operation():
    assert check_text("e2m1_add", golden("e2m1_sub")).passes_with == "e2m1_sub"


def test_a_stuck_result():
    a, b, y, _ = hex_columns(golden("e2m1_mul"))
    assert (
        "always 0 (0). Is the design held in reset"
        in check_columns("e2m1_mul", [a, b, 0 * y]).diagnosis[0]
    )


@pytest.mark.parametrize(("step", "words"), [(-1, "too near zero"), (1, "too far from zero")])
def test_results_that_are_one_step_off(step, words):
    a, b, y, _ = hex_columns(golden("e2m1_mul")).astype(int)
    y[[0x23, 0x2C]] += step  # 1.5 and -2
    assert words in check_columns("e2m1_mul", [a, b, y]).diagnosis[1]


def test_a_nan_code_matters_only_when_asked():
    text = golden("bf16_to_e5m2", nan=0x7D)
    assert check_text("bf16_to_e5m2", text).passed
    assert "--nan 0x7d" in check_text("bf16_to_e5m2", text, check_nans=True).passes_with


def test_another_numbering_of_rounding_modes():
    names = ["nearest_even", "toward_zero", "toward_positive", "toward_negative"]
    parts = [hex_columns(golden("e3m2_add", rounding=name)) for name in names]
    dump = np.hstack([[np.full(part.shape[1], code), *part] for code, part in enumerate(parts)])
    report = check_columns("e3m2_add", dump, columns="rm,a,b,y,flags")
    assert "2=toward_positive,3=toward_negative" in report.passes_with
    assert check_columns(
        "e3m2_add", dump, columns="rm,a,b,y,flags", rounding_codes="0=rne,1=rtz,2=rup,3=rdn"
    ).passed


def test_an_isolated_error_is_not_explained_away():
    a, b, y, flags = hex_columns(golden("e4m3_mul"))
    y[0x3939] += 1
    report = check_columns("e4m3_mul", [a, b, y, flags])
    assert report.diagnosis[0] == "No nearby convention explains the failures."
    assert (report.passes_with, report.failure_classes) == (None, {"the result is inexact": 1})
    assert (
        str(report.failures[0])
        == "line 14650: a=39 (1.125) b=39 (1.125) gave 3B (1.375) ....x, expected 3A (1.25) ....x"
    )


@needs_rtl_dumps
@pytest.mark.parametrize("name", rtl_checked())
def test_third_party_dumps(name):
    words, recorded = name.split("/")[1].split("_"), rtl_checked()[name]
    operation = "_".join(words[: 3 if words[1] == "to" else 2])
    mode = {"rounding": RTL_ROUNDINGS[words[-1]], "saturate": "sat" in words}
    report = check_text(
        operation, rtl_text(name), tininess="before" if "tinybefore" in words else None, **mode
    )
    assert (report.cases, report.value_errors) == (
        int(recorded["rows"]),
        int(recorded["value_mismatches"]),
    )
    for key, flag in FLAG_NAMES.items():
        assert report.errors_by_flag.get(flag, 0) == int(recorded[key])
    diagnosis = " ".join(report.diagnosis)
    if recorded["UF"] != "0":
        assert diagnosis == (
            "The values are right; underflow is missed when the result rounds up to the "
            "smallest normal (32 lines)."
        )
    elif recorded["OF"] != "0":
        assert "gives 7F (nan) in place of 7E (448)" in diagnosis
        assert "overflow is missed" in diagnosis
    else:
        assert diagnosis == ""


@needs_rtl_dumps
def test_a_home_made_multiplier():
    text = rtl_text("cchan_fp8_mul/mul")
    as_ocp = check_text("e4m3_mul", text)
    assert as_ocp.value_errors == 11_157
    for words in ("NaN at 80), max 480, bias 7", "saturation", "zero or the smallest normal"):
        assert words in as_ocp.diagnosis[0]
    as_claimed = check_text(
        "e4m3,specials=fnuz_mul", text, saturate=True, flush="after", flush_inputs=True
    )
    assert as_claimed.value_errors == 1336
    assert "zero or the smallest normal" in as_claimed.diagnosis[0]
