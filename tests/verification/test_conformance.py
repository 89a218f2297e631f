import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from support import run_command

import fp8ref as fp
from fp8ref.testing import assert_conforms
from fp8ref.testing.strategies import codes, corner_values


def faults(result):
    return {row.label: " | ".join(row.faults) for row in result.rows if row.faults}


def test_ml_dtypes_passes():
    result = fp.conform("ml_dtypes")
    assert (result.passed, len(result.rows)) == (True, 51)


def test_torch_rounds_twice_from_float64():
    pytest.importorskip("torch")
    result = fp.conform("torch", ["e4m3", "e5m2"])
    assert faults(result).keys() == {"e4m3 from f64", "e5m2 from f64"}
    assert all(fault.startswith("rounds twice, through f32") for fault in faults(result).values())
    assert (result.rows[1].conventions, result.rows[1].cells["overflow"]) == (["saturates"], "~")


def test_onnxruntime_has_two_bugs_without_saturation():
    pytest.importorskip("onnxruntime")
    found = faults(fp.conform("onnxruntime", ["e4m3", "e5m2"], ["f32"]))
    assert found.keys() == {"e4m3 saturate=0 from f32", "e5m2 saturate=0 from f32"}
    assert "480.0 (bits 43F00000) gives 7E (448), not 7F (nan)" in found["e4m3 saturate=0 from f32"]
    assert (
        "61440.0 (bits 47700000) gives 7E (nan), not 7C (inf)" in found["e5m2 saturate=0 from f32"]
    )


@pytest.mark.parametrize("library", ["jax", "gfloat"])
def test_other_libraries_are_right_on_fp8(library):
    pytest.importorskip(library)
    assert_conforms(library, ["e4m3", "e5m2"])


def test_a_users_function_from_the_command_line(tmp_path, monkeypatch):
    (tmp_path / "users_casts.py").write_text(
        "import numpy as np\n"
        "def truncate(x, name):\n"
        "    if name != 'bfloat16' or x.dtype != 'f4': raise NotImplementedError\n"
        "    return np.where(x == x, x.view('u4') >> 16, 0x7FC0)\n"
    )
    monkeypatch.chdir(tmp_path)
    wrong = run_command("conform users_casts:truncate")
    assert (wrong.exit_code, "WRONG bf16 from f32: tie" in wrong.stdout) == (1, True)
    assert run_command("conform users_casts:truncate --rounding toward_zero").exit_code == 0
    for target in (
        "users_casts:missing",
        "users_casts:truncate --format e4m3",
        "numpy:sum",
        "tensorflow",
    ):
        assert run_command(f"conform {target}").exit_code == 2


def test_results_that_are_not_in_the_format_are_wrong():
    with pytest.raises(AssertionError, match="gives a result outside the format"):
        assert_conforms(lambda x, name: x, "e5m2", "f32")


def test_a_stated_mode_is_not_negotiable():
    def clamps(x, name):
        return np.clip(x, -448, 448).astype(ml_dtypes.float8_e4m3fn)

    assert_conforms(clamps, "e4m3", "f32")
    assert not fp.conform(clamps, "e4m3", "f32", saturate=False).passed


@given(corner_values("e4m3", "f16"), codes("e2m1"))
def test_strategies(x, code):
    assert isinstance(x, np.float16)
    assert fp.encode(fp.decode(code, "e2m1"), "e2m1") == code
