"""The text of a self-checking bench, for Icarus Verilog and Verilator."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from .cases import Cases, Tally
from .operations import Field
from .styles import bit_ranges, packed_digits

_BENCH = """\
// A self-checking bench for {module}, written by: fp8ref testbench {command}
// It reads vectors.memh (or +vectors=FILE), and writes dump.txt (or +dump=FILE) for fp8ref check.
{formats}
module bench;
  localparam COUNT = {count}, WIDTH = {width}, LATENCY = {latency};
  localparam [WIDTH-1:0] CHECKSUM = {width}'h{checksum:X};

  reg [WIDTH-1:0] vectors[0:COUNT-1];
  reg [WIDTH-1:0] applied, due, sum;
  reg clock, in_reset;
  reg [8*1024-1:0] path;
  integer i, file, errors;

{wires}

  {module} dut (
{connections}
  );
{nan_functions}
  // !== also catches an x or z, which != would let through.
  wire wrong = {wrong};

  task tick;
    begin
      #1 clock = 1;
      #1 clock = 0;
    end
  endtask

  initial begin
    if (!$value$plusargs("vectors=%s", path)) begin
      path = "vectors.memh";
      file = $fopen(path, "r");
      if (file == 0) path = "{fallback}";
      else $fclose(file);
    end
    $readmemh(path, vectors);
    // A missing or short file leaves zeros in a two-state simulator, and "0 gives 0" would pass.
    sum = 1;
    for (i = 0; i < COUNT; i = i + 1) sum = {{sum[WIDTH-2:0], sum[WIDTH-1]}} + vectors[i] + 1;
    if (sum !== CHECKSUM) $fatal(1, "FAILED: the vectors did not load");
    if (!$value$plusargs("dump=%s", path)) path = "dump.txt";
    file = $fopen(path, "w");
    if (file == 0) $fatal(1, "FAILED: the dump cannot be written");

    errors = 0;
    clock = 0;
    applied = 0;
    due = 0;
    in_reset = 1;
    repeat (4) tick;
    in_reset = 0;
    for (i = 0; i < COUNT + LATENCY; i = i + 1) begin
      if (i < COUNT) applied = vectors[i];
      if (i >= LATENCY) due = vectors[i-LATENCY];
      #1;
      if (i >= LATENCY) begin
{dump_statements}
        if (wrong !== 1'b0) begin
          errors = errors + 1;
          if (errors <= 20)
            $display("case %0d: {mismatch_format}", i - LATENCY + 1, {mismatch_values});
        end
      end
      tick;
    end
    $fclose(file);
    if (errors != 0) begin
      $display("For a diagnosis: fp8ref check {check_arguments} %0s", path);
      $fatal(1, "FAILED: %0d of %0d cases are wrong", errors, COUNT);
    end
    $display("PASSED: all %0d cases", COUNT);
    $finish;
  end
endmodule
"""


def _identifier(name: str) -> str:
    """Escaped, so that even a keyword stays a name."""
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_$]{0,255}", name):
        raise ValueError(f"{name!r} is not a Verilog identifier")
    return f"\\{name} "


def _string(text: str) -> str:
    return "".join(
        chr(b) if (chr(b).isalnum() and b < 128) or b in b"/._-" else f"\\{b:03o}"
        for b in os.fsencode(text)
    )


def _checksum(cases: Cases, width: int) -> tuple[int, int]:
    """The bench's own sum over the packed words, and their count."""
    total, tally, lows = 1, Tally(), [low for _, low in bit_ranges(cases.operation.columns)]
    for rows in cases.rows(tally):
        for word in sum(
            column.astype(object) << low for column, low in zip(rows.T, lows, strict=True)
        ):  # type: ignore[union-attr]
            total = ((total << 1 | total >> (width - 1)) + word + 1) % (1 << width)
    return total, tally.cases


def _nan_functions(results: tuple[Field, ...]) -> Iterator[str]:
    for port, fmt in {field.port: field.fmt for field in results}.items():
        if fmt and fmt.nan_code is not None:
            bits, ceiling = fmt.bits, fmt.inf_code or fmt.top_code
            magnitude = f"(code & {bits}'h{2 ** (bits - fmt.signed) - 1:X})"
            beyond = (
                f" || {magnitude} > {bits}'h{ceiling:X}" if fmt.specials in ("ieee", "fn") else ""
            )
            yield (
                f"\n  function {port}_is_nan(input [{bits - 1}:0] code);\n"
                f"    {port}_is_nan = code == {bits}'h{fmt.nan_code:X}{beyond};\n  endfunction\n"
            )


def bench_text(
    cases: Cases,
    module: str,
    ports: Mapping[str, str],
    extra: Mapping[str, str],
    latency: int,
    check_nans: bool,
    folder: Path,
) -> str:
    operation = cases.operation
    places, width = dict(bit_ranges(operation.columns)), 4 * packed_digits(operation.columns)
    outputs = [
        field
        for field in operation.columns
        if field not in operation.inputs and field.port in ports
    ]

    def stored(word: str, field: Field) -> str:
        return f"{word}[{places[field] + field.bits - 1}:{places[field]}]"

    def driven(field: Field) -> str:
        low = (field.element or 0) * field.bits
        return f"{field.port}[{low + field.bits - 1}:{low}]"

    def differs(field: Field) -> str:
        test, nan = f"{driven(field)} !== {stored('due', field)}", f"{field.port}_is_nan"
        if check_nans or not field.fmt or field.fmt.nan_code is None:
            return f"({test})"
        both = f"{nan}({driven(field)}) && {nan}({stored('due', field)})"
        return f"({test} && ({both} && ^{driven(field)} !== 1'bx) !== 1'b1)"

    wires = []
    for port in ports:
        fields = [field for field in operation.columns if field.port == port]
        # Element 0 of a vector port is in its low bits.
        source = (
            f" = {{{', '.join(stored('applied', f) for f in fields[::-1])}}}"
            if fields[0] in operation.inputs
            else ""
        )
        wires.append(f"  wire [{sum(field.bits for field in fields) - 1}:0] {port}{source};")
    connected = [*((name, port) for port, name in ports.items()), *extra.items()]
    if len(dict(connected)) < len(connected):
        raise ValueError("two of the module's ports have the same name")
    # In several statements, since Verilator limits the bits that one may print.
    dumped = [*(stored("due", field) for field in operation.inputs), *map(driven, outputs)]
    pieces = [dumped[start : start + 32] for start in range(0, len(dumped), 32)]
    statements = [
        f'$fwrite(file, "{"%h " * len(piece)}", {", ".join(piece)});' for piece in pieces[:-1]
    ]
    statements.append(
        f'$fdisplay(file, "{" ".join(["%h"] * len(pieces[-1]))}", {", ".join(pieces[-1])});'
    )
    # Of a wide operation's many fields, only the first few.
    shown_inputs, shown_outputs = operation.inputs[:4], outputs[:4]
    given = " ".join(f"{field.name}=%h" for field in shown_inputs)
    got = " ".join(["%h"] * len(shown_outputs)) + " ..." * (len(outputs) > 4)
    shown = [
        *(stored("due", field) for field in shown_inputs),
        *map(driven, shown_outputs),
        *(stored("due", field) for field in shown_outputs),
    ]
    checksum, count = _checksum(cases, width)
    return _BENCH.format(
        module=_identifier(module),
        command=operation.command_line(),
        formats="\n".join(
            f"// {fmt}: bias {fmt.bias}, specials {fmt.specials}, max {fmt.max:g}"
            for fmt in operation.formats()
        ),
        count=count,
        width=width,
        latency=latency,
        checksum=checksum,
        wires="\n".join(wires),
        connections=",\n".join(f"    .{_identifier(name)}({signal})" for name, signal in connected),
        nan_functions="" if check_nans else "".join(_nan_functions(operation.results)),
        wrong="\n    || ".join(map(differs, outputs)),
        fallback=_string(str(folder.resolve() / "vectors.memh")),
        dump_statements="\n".join(" " * 8 + statement for statement in statements),
        mismatch_format=f"{given}{' ...' * (len(operation.inputs) > 4)} gave {got}, expected {got}",
        mismatch_values=", ".join(shown),
        check_arguments=operation.command_line() + " --check-nans" * check_nans,
    )
