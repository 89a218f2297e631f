/* From each block's largest magnitude to its scale. docs/scaling.md states the same arithmetic. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "scaling.h"

static float at_most(float x, float limit) {
    return x > limit ? limit : x; /* NaN stays */
}

static float at_least(float x, float limit) {
    return x < limit ? limit : x;
}

static int32_t top_word(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return (int32_t)(bits >> 32) | ((uint32_t)bits != 0);
}

/* For exponents from -127 to 127. */
static float power_of_two(int exponent) {
    uint32_t bits = exponent > -127 ? (uint32_t)(exponent + 127) << 23 : 1u << 22;
    float power;
    memcpy(&power, &bits, sizeof power);
    return power;
}

/* Each rule is floor(log2(amax)) - emax, plus one if amax's significand is above some threshold.
 * Adding to a double's top 20 fraction bits, with a sticky bit, carries just then. */
static int32_t carry_for(const fp8ref_scaler *s) {
    const int32_t ones = (1 << 20) - 1;
    switch (s->rule) {
        case RULE_FLOOR: return 0;
        case RULE_CEIL: return ones;
        case RULE_EVEN: return 1 << (19 - s->encoding.to.mantissa_bits);
        default: return ones - (top_word(s->element_max) & ones);
    }
}

static int exponent_for(float amax, int32_t carry, float element_max) {
    return ((top_word(amax) + carry) >> 20) - (top_word(element_max) >> 20);
}

static void choose_powers(const fp8ref_scaler *s, float *restrict maxima, float *restrict scales,
                          size_t blocks) {
    const int32_t carry = carry_for(s);
    const float element_max = s->element_max;
    for (size_t i = 0; i < blocks; i++) {
        int exponent = exponent_for(maxima[i], carry, element_max);
        exponent = exponent < -127 ? -127 : exponent > 127 ? 127 : exponent;
        scales[i] = power_of_two(exponent);
        maxima[i] = power_of_two(-exponent);
    }
}

static void choose_quotients(const fp8ref_scaler *s, float *maxima, float *scales, size_t blocks) {
    for (size_t i = 0; i < blocks; i++) {
        float scale = at_most(maxima[i] / s->element_max, FLT_MAX);
        if (maxima[i] == 0)
            scale = 1;
        else if (scale <
                 FLT_MIN) /* a subnormal quotient has too few bits; a power of two is exact */
            scale = at_least(ldexpf(1, exponent_for(maxima[i], carry_for(s), s->element_max)),
                             0x1p-149f);
        scales[i] = maxima[i] = scale;
    }
}

static void convert_all(const fp8ref_conversion *plan, const void *from, void *to, size_t count) {
    fp8ref_run_conversion(plan, (fp8ref_conversion_arrays){.source = from, .codes = to}, count);
}

/* NVFP4's three orders of arithmetic. Each library clamps differently, too. */
static void choose_two_levels(const fp8ref_scaler *s, float largest, float *tensor_scale,
                              float *restrict maxima, char *codes, float *restrict scales,
                              size_t blocks) {
    const float top = s->element_max, range = top * 448;
    const fp8ref_scale_rule rule = s->rule;
    float g = *tensor_scale, inverse = at_most(1 / g, FLT_MAX);
    if (g == 0 && rule == RULE_TRANSFORMER_ENGINE) {
        inverse = largest == 0 ? 1 : at_most(range / largest, FLT_MAX);
        g = 1 / inverse;
    } else if (g == 0) {
        g = largest == 0 ? 1 : at_least(largest / range, FLT_MIN);
        inverse = 1 / g;
    }
    *tensor_scale = g;

    for (size_t i = 0; i < blocks; i++) {
        float a = maxima[i];
        scales[i] = rule == RULE_TRANSFORMER_ENGINE ? a * (inverse * (1 / top))
                    : rule == RULE_TORCHAO          ? at_least(a / top / g, 0x1p-6f)
                    : a == 0                        ? 1
                                                    : at_least(a / (top * g), 0x1p-9f);
    }
    convert_all(&s->scale_encoding, scales, codes, blocks);
    convert_all(&s->scale_decoding, codes, scales, blocks);
    for (size_t i = 0; i < blocks; i++) {
        float factor = rule == RULE_TRANSFORMER_ENGINE ? 1 / (scales[i] * g)
                       : rule == RULE_TORCHAO          ? inverse / scales[i]
                                                       : at_least(scales[i] * g, 0x1p-149f);
        maxima[i] = at_most(factor, FLT_MAX);
    }
}

static void apply_tensor_scale(float *scales, float tensor_scale, size_t blocks) {
    for (size_t i = 0; i < blocks; i++)
        scales[i] = at_most(scales[i] * tensor_scale, FLT_MAX);
}

bool fp8ref_choose_scales(const fp8ref_scaler *s, float largest, float *tensor_scale, float *maxima,
                          char *scale_codes, float *multipliers, size_t blocks) {
    if (s->rule >= RULE_TRANSFORMER_ENGINE) {
        choose_two_levels(s, largest, tensor_scale, maxima, scale_codes, multipliers, blocks);
        apply_tensor_scale(multipliers, *tensor_scale, blocks);
        return s->rule == RULE_MODELOPT;
    }
    *tensor_scale = 1;
    (s->rule == RULE_AMAX ? choose_quotients : choose_powers)(s, maxima, multipliers, blocks);
    convert_all(&s->scale_encoding, multipliers, scale_codes, blocks);
    return s->rule == RULE_AMAX;
}

void fp8ref_multipliers(const fp8ref_scaler *s, const char *scale_codes, float tensor_scale,
                        float *multipliers, size_t blocks) {
    convert_all(&s->scale_decoding, scale_codes, multipliers, blocks);
    apply_tensor_scale(multipliers, tensor_scale, blocks);
}
