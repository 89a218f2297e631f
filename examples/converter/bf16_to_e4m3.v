// bfloat16 to OCP E4M3: nearest-even, not saturating, with IEEE flags. One cycle of latency.
// Define BUGGY for a common slip: underflow judged from the result's exponent field.
module bf16_to_e4m3 (
    input             clk,
    input      [15:0] value,
    output reg [ 7:0] code,
    output reg [ 4:0] flags   // invalid, divide-by-zero, overflow, underflow, inexact
);
  localparam [7:0] MIN_EXPONENT = 121;  // 2^-6, with bfloat16's bias

  wire       sign = value[15];
  wire [7:0] exponent = value[14:7];
  wire [7:0] significand = {exponent != 0, value[6:0]};
  wire       special = exponent == 255;
  wire       nan = special && value[6:0] != 0;

  // A subnormal result shifts further. Past 5 places, all that is left is sticky.
  wire        small_input = exponent < MIN_EXPONENT;
  wire [ 7:0] below = small_input ? MIN_EXPONENT - exponent : 0;
  wire [12:0] shifted = {significand, 5'b0} >> (below > 5 ? 5 : below);
  wire        guard = shifted[8];
  wire        sticky = shifted[7:0] != 0;

  // The leading 1 adds to the exponent field, and so does a carry from rounding.
  wire [ 7:0] binade = small_input ? 0 : exponent - MIN_EXPONENT;
  wire [11:0] truncated = {1'b0, binade, 3'b0} + {8'b0, shifted[12:9]};
  wire [11:0] rounded = truncated + {11'b0, guard && (sticky || truncated[0])};

  wire overflow = !special && rounded > 12'h7E;
  wire inexact = !special && (guard || sticky || overflow);
`ifdef BUGGY
  wire tiny = rounded < 8;
`else
  // Tiny after rounding, unless full precision would carry up to the smallest normal.
  wire tiny = small_input && !(below == 1 && value[6:3] == 4'b1111);
`endif

  always @(posedge clk) begin
    code  <= {sign, special || overflow ? 7'h7F : rounded[6:0]};
    flags <= {nan && !value[6], 1'b0, overflow, tiny && inexact, inexact};
  end
endmodule
