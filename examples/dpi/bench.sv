// Checks a design against fp8ref through DPI-C. run.sh builds and runs it.
module bench;
  import fp8ref_pkg::*;

  logic [3:0] a, b;
  logic [7:0] y;
  e2m1_multiplier dut (.*);

  initial begin
    automatic format_t e2m1 = format_named("e2m1"), e4m3 = format_named("e4m3");
    automatic mode_t saturating = '0;
    result_t want;

    for (int pair = 0; pair < 256; pair++) begin
      {a, b} = 8'(pair);
      #1 want = compute_mixed(MULTIPLY, e2m1, 32'(a), e2m1, 32'(b), '0, 0, e4m3, '0);
      if (y !== 8'(want.code)) $fatal(1, "%h * %h gave %h, not %h", a, b, y, 8'(want.code));
    end

    saturating.saturate = SATURATE_ALL;
    want = convert(format_named("bf16"), e4m3, saturating, 64'h43FA);
    $display("500 saturates to %h, with flags %b", 8'(want.code), want.flags);
    $display("passed");
    $finish;
  end
endmodule
