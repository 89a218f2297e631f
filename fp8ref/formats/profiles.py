"""One implementation's conventions, by result format. Tests hold each to the real thing."""

from typing import Any

Conventions = dict[str, Any]


def _each(formats: str, **conventions: Any) -> dict[str, Conventions]:
    return dict.fromkeys(formats.split(), conventions)


ARITHMETIC_PROFILES = ("riscv", "hardfloat")  # the others describe only conversions

PROFILES: dict[str, dict[str, Conventions]] = {
    # The cvt instructions. Into formats of 8 bits or fewer they always saturate.
    "cuda": {
        **_each("e4m3 e5m2", saturate=True, nan=0x7F),
        **_each("e3m2 e2m3", saturate=True, nan=0x1F),
        **_each("e2m1", saturate=True, nan=0x7),
        **_each("e8m0", saturate=True, rounding="toward_positive", ignore_sign=True),
        **_each("f16 bf16", nan=0x7FFF),
    },
    # Tensor.to on a CPU.
    "torch": {
        **_each("e4m3", saturate=True),
        **_each("e5m2", nan=0x7F, signed_nan=True),
        **_each("e8m0", ignore_sign=True),
        **_each("bf16", nan=0xFFFF),
        **_each("e4m3fnuz e5m2fnuz f16"),
    },
    # Zvfofp8min, as the Spike simulator has it.
    "riscv": _each("e4m3 e5m2", nan=0x7F, quiet_fp8=True),
    # Berkeley HardFloat, with its RISC-V choice of NaN.
    "hardfloat": _each("e5m2", nan=0x7E),
    # Cast from opset 24, with its default attributes.
    "onnx": {
        **_each("e4m3 e5m2 e4m3fnuz e5m2fnuz", saturate=True),
        **_each("e8m0", saturate=True, rounding="toward_positive"),
        **_each("e3m2 e2m3 e2m1 f16 bf16"),
    },
}
