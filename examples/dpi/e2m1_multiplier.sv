// Multiplies two FP4 (E2M1) codes into an OCP E4M3 code. Every product is exact.
module e2m1_multiplier (
    input  logic [3:0] a,
    input  logic [3:0] b,
    output logic [7:0] y
);
  // Twice the magnitude, which is an integer.
  function automatic logic [7:0] doubled(logic [2:0] magnitude);
    if (magnitude[2:1] == 0) return {7'b0, magnitude[0]};
    return {6'b0, 1'b1, magnitude[0]} << (magnitude[2:1] - 1);
  endfunction

  logic [7:0] product;  // in quarters

  always_comb begin
    product = doubled(a[2:0]) * doubled(b[2:0]);
    y = {a[3] ^ b[3], 7'b0};
    for (int top = 0; top < 8; top++)
      if (product[top]) y[6:0] = {4'(top + 5), 3'({product, 3'b0} >> top)};
  end
endmodule
