#include "layout.h"

#include "wide.h"

static void place_specials(fp8ref_layout *layout) {
    uint64_t ones = layout->magnitude_mask, mantissa = low_bits(layout->mantissa_bits);
    switch (layout->specials) {
        case FP8REF_SPECIALS_IEEE:
            layout->infinity = ones - mantissa;
            layout->nan = mantissa ? ones - (mantissa >> 1) : 0;
            layout->top_finite = layout->infinity - 1;
            break;
        case FP8REF_SPECIALS_FN:
            layout->nan = ones;
            layout->top_finite = ones - 1;
            break;
        case FP8REF_SPECIALS_NONE: layout->top_finite = ones; break;
        default: /* a single NaN, where -0 would be, or else at the very top */
            layout->negative_zero = false;
            layout->nan = layout->sign_bit ? layout->sign_bit : ones;
            layout->top_finite = layout->nan - 1;
            if (layout->specials == FP8REF_SPECIALS_P3109E)
                layout->infinity = layout->top_finite--;
    }
}

fp8ref_layout fp8ref_layout_of(const fp8ref_format *format) {
    int magnitude_bits = format->exponent_bits + format->mantissa_bits;
    int bits = magnitude_bits + !format->is_unsigned;
    fp8ref_layout layout = {
        .bits = bits,
        .size = size_for_bits(bits),
        .exponent_bits = format->exponent_bits,
        .mantissa_bits = format->mantissa_bits,
        .bias = format->bias,
        .min_exponent = (format->bottom != FP8REF_BOTTOM_NORMAL) - format->bias,
        .specials = format->specials,
        .bottom = format->bottom,
        .sign_bit = (uint64_t)!format->is_unsigned << magnitude_bits,
        .magnitude_mask = low_bits(magnitude_bits),
        .negative_zero = !format->is_unsigned,
        .p3109 = format->specials >= FP8REF_SPECIALS_P3109E,
    };
    place_specials(&layout);
    layout.max_code = layout.top_finite - format->codes_above_max;
    return layout;
}

bool fp8ref_same_codes(const fp8ref_layout *a, const fp8ref_layout *b) {
    return a->bits == b->bits && a->exponent_bits == b->exponent_bits &&
           a->mantissa_bits == b->mantissa_bits && a->bias == b->bias &&
           a->specials == b->specials && a->bottom == b->bottom && a->max_code == b->max_code;
}

bool fp8ref_holds(const fp8ref_layout *outer, const fp8ref_layout *inner) {
    return inner->mantissa_bits <= outer->mantissa_bits &&
           binade_of(inner, inner->top_finite) <= binade_of(outer, outer->max_code) &&
           inner->min_exponent - inner->mantissa_bits >= outer->min_exponent - outer->mantissa_bits;
}

fp8ref_layout fp8ref_native_layout(fp8ref_native native) {
    static const fp8ref_format formats[NOT_NATIVE] = {
        [NATIVE_BF16] = {.exponent_bits = 8, .mantissa_bits = 7, .bias = 127},
        [NATIVE_F16] = {.exponent_bits = 5, .mantissa_bits = 10, .bias = 15},
        [NATIVE_F32] = {.exponent_bits = 8, .mantissa_bits = 23, .bias = 127},
        [NATIVE_F64] = {.exponent_bits = 11, .mantissa_bits = 52, .bias = 1023},
    };
    return fp8ref_layout_of(&formats[native]);
}

fp8ref_native fp8ref_native_of(const fp8ref_layout *layout) {
    fp8ref_native native = NATIVE_BF16;
    for (; native < NOT_NATIVE; native++) {
        fp8ref_layout candidate = fp8ref_native_layout(native);
        if (fp8ref_same_codes(layout, &candidate))
            break;
    }
    return native;
}
