/* Codes to exact numbers. */
#include <float.h>
#include <string.h>

#include "number.h"

fp8ref_number fp8ref_unpack(const fp8ref_layout *layout, const fp8ref_mode *mode, uint64_t code) {
    int m = layout->mantissa_bits;
    bool negative = code & layout->sign_bit;
    uint64_t magnitude = code & layout->magnitude_mask;

    if (magnitude > layout->top_finite) {
        if (magnitude == layout->infinity)
            return special_number(KIND_INFINITE, negative);
        bool signals = magnitude < layout->nan && !(mode->quiet_fp8 && layout->bits <= 8);
        return special_number(signals ? KIND_SIGNALLING : KIND_NAN, negative);
    }
    /* ml_dtypes reads the FNUZ NaN as negative; P3109's has no sign. */
    if (negative && !magnitude && !layout->negative_zero)
        return special_number(KIND_NAN, !layout->p3109);

    uint64_t significand = magnitude & low_bits(m);
    if (magnitude >> m || layout->bottom == FP8REF_BOTTOM_NORMAL)
        significand |= (uint64_t)1 << m;
    else if (mode->flush_inputs || layout->bottom == FP8REF_BOTTOM_ZERO)
        significand = 0;
    return scaled_integer(negative, (wide){0, significand}, binade_of(layout, magnitude) - m);
}

/* Read from its bits, since arithmetic on it would depend on the CPU's state. */
fp8ref_number fp8ref_unpack_long_double(const void *value, const fp8ref_mode *mode) {
#if LDBL_MANT_DIG == 53
    fp8ref_layout f64 = fp8ref_native_layout(NATIVE_F64);
    return fp8ref_unpack(&f64, mode, load_code(value, 0, 8));
#elif LDBL_MANT_DIG == 106 /* POWER's sum of two doubles, the larger first */
    fp8ref_layout f64 = fp8ref_native_layout(NATIVE_F64);
    fp8ref_number large = fp8ref_unpack(&f64, mode, load_code(value, 0, 8));
    fp8ref_number small = fp8ref_unpack(&f64, &(fp8ref_mode){0}, load_code(value, 1, 8));
    return large.kind == KIND_FINITE ? fp8ref_add(large, small, mode) : large;
#else
    enum { M = LDBL_MANT_DIG - 1, BIAS = 16383, TOP_EXPONENT = 0x7FFF };
    uint64_t words[2] = {0};
    memcpy(words, value, sizeof(long double));
#if LDBL_MANT_DIG == 64    /* x87 extended: the leading bit is stored */
    unsigned sign_and_exponent = words[1] & 0xFFFF;
    wide fraction = {0, words[0] & low_bits(M)};
#elif LDBL_MANT_DIG == 113 /* binary128 */
    bool little = *(const uint8_t *)&(uint16_t){1};
    unsigned sign_and_exponent = (unsigned)(words[little] >> 48);
    wide fraction = {words[little] & low_bits(48), words[!little]};
#else
#error "long double is not binary64, a pair of those, x87 extended or binary128"
#endif
    bool negative = sign_and_exponent >> 15;
    int exponent = sign_and_exponent & TOP_EXPONENT;
    wide one = {0, 1};
    if (exponent == TOP_EXPONENT) {
        if (wide_is_zero(fraction))
            return special_number(KIND_INFINITE, negative);
        bool signals = wide_less(fraction, wide_shift_left(one, M - 1));
        return special_number(signals ? KIND_SIGNALLING : KIND_NAN, negative);
    }
    if (exponent)
        return scaled_integer(negative, wide_add(fraction, wide_shift_left(one, M)),
                              exponent - BIAS - M);
    return scaled_integer(negative, mode->flush_inputs ? (wide){0, 0} : fraction, 1 - BIAS - M);
#endif
}
