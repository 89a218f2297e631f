"""Regenerates the golden tables beside this file, from the oracle alone.

python tables/generate.py
"""

import hashlib
import struct
from collections.abc import Iterator
from pathlib import Path

from fp8ref import oracle
from fp8ref.formats import F32, Format, Mode, get_format
from fp8ref.verification.thresholds import runs, tabled_formats, tabled_modes


def p3109_formats() -> list[Format]:
    return [
        get_format(f"Binary{bits}p{precision}{sign}{domain}")
        for bits in range(3, 9)
        for sign in "su"
        for precision in range(1, bits + (sign == "u"))
        for domain in "ef"
    ]


def title(fmt: Format) -> str:
    return f"# {fmt}: {fmt.bits} bits, bias {fmt.bias}, specials {fmt.specials}, max {fmt.max}\n"


def decode_table(fmt: Format) -> str:
    values = (float(oracle.decode(code, fmt)) for code in range(1 << fmt.bits))
    lines = (f"{code:02X} {value.hex()} {value}\n" for code, value in enumerate(values))
    return f"{title(fmt)}# code, value in hex, value\n{''.join(lines)}"


def hex_code(code: int | None) -> str:
    return "--" if code is None else f"{code:02X}"


def encode_table(fmt: Format, mode: Mode) -> str:
    lines = (
        f"{start:08X} {hex_code(code)} {float(oracle.decode(start, F32))}\n"
        for start, _, code in runs(fmt, mode)
    )
    header = f"# rounding {mode.rounding}, saturate {mode.saturate}\n"
    return (
        f"{title(fmt)}{header}# first float32 pattern, code, that pattern's value\n{''.join(lines)}"
    )


def encode_table_name(mode: Mode) -> str:
    return f"{mode.rounding}{'-saturate' if mode.saturate else ''}.txt"


def values_digest(fmt: Format) -> str:
    values = (float(oracle.decode(code, fmt)) for code in range(1 << fmt.bits))
    return hashlib.sha256(struct.pack(f"<{1 << fmt.bits}d", *values)).hexdigest()


def thresholds_digest(fmt: Format) -> str:
    records = (
        struct.pack("<IB", start, code)
        for mode in tabled_modes()
        for start, _, code in runs(fmt, mode)
    )
    return hashlib.sha256(b"".join(records)).hexdigest()


def full_tables() -> Iterator[tuple[str, str]]:
    for fmt in tabled_formats():
        yield f"{fmt}/decode.txt", decode_table(fmt)
        for mode in tabled_modes():
            yield f"{fmt}/{encode_table_name(mode)}", encode_table(fmt, mode)


def digest_table() -> tuple[str, str]:
    rows = (f"{fmt},{values_digest(fmt)},{thresholds_digest(fmt)}\n" for fmt in p3109_formats())
    return "p3109-digests.csv", f"format,values_sha256,thresholds_sha256\n{''.join(rows)}"


if __name__ == "__main__":
    for name, text in (*full_tables(), digest_table()):
        path = Path(__file__).parent / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode())
