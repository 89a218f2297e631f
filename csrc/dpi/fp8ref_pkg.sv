// fp8ref for SystemVerilog, through DPI-C: bits in, bits and flags out.
// The types mirror fp8ref.h, which explains their fields.
package fp8ref_pkg;

  typedef enum bit [2:0] {IEEE, FN, FNUZ, NO_SPECIALS, P3109E, P3109F} specials_e;
  typedef enum bit [1:0] {BOTTOM_SUBNORMAL, BOTTOM_ZERO, BOTTOM_NORMAL} bottom_e;
  typedef enum bit [3:0] {
    NEAREST_EVEN, NEAREST_AWAY, NEAREST_ZERO, TOWARD_ZERO, TOWARD_POSITIVE, TOWARD_NEGATIVE,
    TO_ODD, STOCHASTIC_A, STOCHASTIC_B, STOCHASTIC_C
  } rounding_e;
  typedef enum bit [1:0] {SATURATE_NONE, SATURATE_ALL, SATURATE_PROPAGATE} saturation_e;
  typedef enum bit [1:0] {FLUSH_NONE, FLUSH_BEFORE, FLUSH_AFTER} flush_e;
  typedef enum bit [1:0] {NAN_DEFAULT, NAN_FIXED, NAN_SIGNED} nan_rule_e;
  typedef enum int {
    ADD, SUBTRACT, MULTIPLY, DIVIDE, SQRT, FMA, MINIMUM, MAXIMUM, COMPARE
  } operation_e;
  typedef enum bit [31:0] {LESS, EQUAL, GREATER, UNORDERED} ordering_e;

  typedef struct packed {
    bit [31:0]        codes_above_max;
    bit [3:0]         exponent_bits;
    bit [5:0]         mantissa_bits;
    bit signed [15:0] bias;
    specials_e        specials;
    bottom_e          bottom;
    bit               is_unsigned;
  } format_t;

  // '0 is IEEE 754's default.
  typedef struct packed {
    bit [31:0]   nan;
    bit [17:0]   random_bits;
    nan_rule_e   nan_rule;
    bit          quiet_fp8;
    bit          ignore_sign;
    bit          tininess_before;
    bit          flush_inputs;
    flush_e      flush;
    saturation_e saturate;
    rounding_e   rounding;
  } mode_t;

  // The flags are {invalid, divide-by-zero, overflow, underflow, inexact}.
  typedef struct packed {
    bit [4:0]  flags;
    bit [31:0] code;
  } result_t;

  import "DPI-C" pure function longint unsigned fp8ref_dpi_format_named(string name);
  import "DPI-C" pure function longint unsigned fp8ref_dpi_convert(
    longint unsigned from, longint unsigned to, longint unsigned mode, longint unsigned code,
    longint unsigned random);
  import "DPI-C" pure function longint unsigned fp8ref_dpi_compute(
    int operation, longint unsigned a_format, int unsigned a, longint unsigned b_format,
    int unsigned b, longint unsigned c_format, int unsigned c, longint unsigned to,
    longint unsigned mode, longint unsigned random);

  // A reference that carried on after an error could make a broken design pass.
  function automatic result_t checked(longint unsigned word);
    if (word[43]) $fatal(1, "fp8ref: impossible format or mode (mode.nan needs a nan_rule)");
    if (word[42]) $fatal(1, "fp8ref: random is wider than mode.random_bits");
    if (word[41]) $fatal(1, "fp8ref: a code is wider than its format");
    if (word[40]) $fatal(1, "fp8ref: the format has no NaN; set mode.nan_rule = NAN_FIXED, and mode.nan");
    return result_t'(word);
  endfunction

  function automatic format_t format_named(string name);
    format_t found = fp8ref_dpi_format_named(name);
    if (found == '0) $fatal(1, "fp8ref: unknown format %s", name);
    return found;
  endfunction

  function automatic result_t convert(
      format_t from, format_t to, mode_t mode, longint unsigned code, longint unsigned random = 0);
    return checked(fp8ref_dpi_convert(from, to, mode, code, random));
  endfunction

  // Operands that the operation does not take are ignored.
  function automatic result_t compute_mixed(
      operation_e operation, format_t a_format, int unsigned a, format_t b_format, int unsigned b,
      format_t c_format, int unsigned c, format_t to, mode_t mode, longint unsigned random = 0);
    return checked(
        fp8ref_dpi_compute(operation, a_format, a, b_format, b, c_format, c, to, mode, random));
  endfunction

  // For operands and a result that share one format.
  function automatic result_t compute(
      operation_e operation, format_t fmt, mode_t mode, int unsigned a, int unsigned b = 0,
      int unsigned c = 0, longint unsigned random = 0);
    return compute_mixed(operation, fmt, a, fmt, b, fmt, c, fmt, mode, random);
  endfunction

endpackage
