/* The C side of fp8ref_pkg.sv. Its packed structs cross as 64-bit integers, so that the imports can
 * be pure, and this file needs no simulator's header. Fields are listed from the lowest bit up. */
#include "../include/fp8ref.h"

typedef unsigned long long packed;

static unsigned take(packed *word, int bits) {
    unsigned field = (unsigned)(*word & ((1ULL << bits) - 1));
    *word >>= bits;
    return field;
}

static fp8ref_format unpack_format(packed word) {
    fp8ref_format format;
    format.is_unsigned = take(&word, 1);
    format.bottom = (fp8ref_bottom)take(&word, 2);
    format.specials = (fp8ref_specials)take(&word, 3);
    format.bias = (int)(take(&word, 16) ^ 0x8000) - 0x8000;
    format.mantissa_bits = (int)take(&word, 6);
    format.exponent_bits = (int)take(&word, 4);
    format.codes_above_max = take(&word, 32);
    return format;
}

static fp8ref_mode unpack_mode(packed word) {
    fp8ref_mode mode;
    mode.rounding = (fp8ref_rounding)take(&word, 4);
    mode.saturate = (fp8ref_saturation)take(&word, 2);
    mode.flush = (fp8ref_flush)take(&word, 2);
    mode.flush_inputs = take(&word, 1);
    mode.tininess_before = take(&word, 1);
    mode.ignore_sign = take(&word, 1);
    mode.quiet_fp8 = take(&word, 1);
    mode.nan_rule = (fp8ref_nan_rule)take(&word, 2);
    mode.random_bits = (int)take(&word, 18);
    mode.nan = take(&word, 32);
    return mode;
}

static packed pack_result(fp8ref_result result) {
    return (packed)result.flags << 32 | result.code;
}

packed fp8ref_dpi_format_named(const char *name) {
    const fp8ref_format *f = fp8ref_format_named(name);
    if (!f)
        return 0;
    return (packed)f->is_unsigned | (packed)f->bottom << 1 | (packed)f->specials << 3 |
           (packed)f->bias << 6 | (packed)f->mantissa_bits << 22 | (packed)f->exponent_bits << 28;
}

packed fp8ref_dpi_convert(packed from, packed to, packed mode, packed code, packed random) {
    fp8ref_format source = unpack_format(from), target = unpack_format(to);
    fp8ref_mode unpacked = unpack_mode(mode);
    if (target.mantissa_bits > 31) /* a float64 result would not fit */
        return (packed)FP8REF_ERROR_SETUP << 32;
    return pack_result(fp8ref_convert(&source, &target, &unpacked, code, random));
}

packed fp8ref_dpi_compute(int operation, packed a_format, unsigned a, packed b_format, unsigned b,
                          packed c_format, unsigned c, packed to, packed mode, packed random) {
    fp8ref_format formats[] = {unpack_format(a_format), unpack_format(b_format),
                               unpack_format(c_format), unpack_format(to)};
    fp8ref_operand operands[] = {{&formats[0], a}, {&formats[1], b}, {&formats[2], c}};
    fp8ref_mode unpacked = unpack_mode(mode);
    return pack_result(
        fp8ref_compute((fp8ref_operation)operation, operands, &formats[3], &unpacked, random));
}
