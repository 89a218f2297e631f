/* Constants for the encode kernel. Special results are whatever the scalar routine says. */
#include "kernels.h"
#include "number.h"

static int clamp(int value, int lowest, int highest) {
    return value < lowest ? lowest : value > highest ? highest : value;
}

/* The narrowest lanes that hold a code, and a significand with its guard and sticky bits. */
static int choose_lane_bits(const fp8ref_layout *source, const fp8ref_layout *target,
                            const fp8ref_mode *mode, int narrowest) {
    int min_exponent = target->min_exponent + source->bias;
    /* The binade below the normals, where tininess is judged, may be one of source subnormals,
     * whose significands start with zeros. */
    int precision = 1 + target->mantissa_bits + 2 + (min_exponent == 1) + 2 * (min_exponent == 0);
    /* With few bits to spare, too many stochastic sums would be in doubt. */
    if (is_stochastic(mode))
        precision += 8;

    for (int bits = narrowest; bits <= 32; bits *= 2) {
        bool unpacks = bits >= source->exponent_bits && bits <= source->bits;
        /* Flushing after rounding counts one more binade, for which a full lane has no room. */
        bool sticky_apart = bits > 8 && !is_stochastic(mode) && mode->flush != FP8REF_FLUSH_AFTER;
        if (unpacks && bits >= target->bits && bits + sticky_apart >= precision &&
            (bits > 8 || min_exponent < 256))
            return bits;
    }
    return 0;
}

static void plan_threshold(fp8ref_encoder *k, const fp8ref_mode *mode) {
    uint32_t half = (uint32_t)1 << (k->lane_bits - 1), all = UINT32_MAX;
    /* Inverting turns `half` into half - 1, which sends ties up, and swaps always with never. */
    const uint32_t rules[][3] = {
        [FP8REF_NEAREST_EVEN] = {half, all, 0}, [FP8REF_NEAREST_AWAY] = {half - 1, 0, 0},
        [FP8REF_NEAREST_ZERO] = {half, 0, 0},   [FP8REF_TOWARD_ZERO] = {all, 0, 0},
        [FP8REF_TOWARD_POSITIVE] = {0, 0, all}, [FP8REF_TOWARD_NEGATIVE] = {all, 0, all},
        [FP8REF_TO_ODD] = {0, all, 0},
    };
    k->threshold = rules[mode->rounding][0];
    k->invert_if_odd = rules[mode->rounding][1];
    k->invert_if_negative = rules[mode->rounding][2];
}

static void plan_chance(fp8ref_encoder *k, const fp8ref_mode *mode) {
    k->random_bits = clamp(mode->random_bits, 1, k->lane_bits);
    if (mode->rounding != FP8REF_STOCHASTIC_A)
        k->half_step = (uint32_t)1 << (k->lane_bits - k->random_bits) >> 1;
    k->tie_bit = k->half_step && mode->rounding == FP8REF_STOCHASTIC_C;
    /* The doubt is the sticky bit's weight among the dropped bits, and the addend's truncation. */
    int sticky = k->mantissa_bits + 1 + (k->min_exponent == 0);
    if (sticky + 3 + mode->random_bits > k->lane_bits)
        k->doubt = ((uint32_t)1 << sticky) + 2;
}

static uint32_t code_for(fp8ref_number x, const fp8ref_layout *target, const fp8ref_mode *mode,
                         bool *fails) {
    fp8ref_result result = fp8ref_round_pack(target, mode, x, 0);
    *fails |= (result.flags & FP8REF_ERRORS) != 0;
    return (uint32_t)result.code;
}

static void plan_specials(fp8ref_encoder *k, const fp8ref_layout *target, const fp8ref_mode *mode) {
    for (int sign = 0; sign < 2; sign++) {
        fp8ref_number huge = scaled_integer(sign, (wide){0, 1}, 1 << 20);
        bool *invalid = &k->decline_invalid;
        k->overflow[sign] = code_for(huge, target, mode, invalid);
        k->infinity[sign] = code_for(special_number(KIND_INFINITE, sign), target, mode, invalid);
        k->zero[sign] = code_for(special_number(KIND_ZERO, sign), target, mode, invalid);
        k->nan[sign] = code_for(special_number(KIND_NAN, sign), target, mode, &k->decline_nan);
    }
    k->negative = k->overflow[1];
}

static void plan_shortcuts(fp8ref_encoder *k, const fp8ref_layout *source, const fp8ref_mode *mode,
                           bool flags) {
    k->plain = !flags && !k->flush_inputs && k->sign_bit && k->bottom == FP8REF_BOTTOM_SUBNORMAL &&
               (!k->flush || k->min_exponent > 0);
    if (k->plain && k->flush == FP8REF_FLUSH_AFTER) {
        /* No subnormal is delivered, so the binade below the normals can keep full precision. */
        k->min_exponent--;
        k->code_offset -= (uint32_t)1 << k->mantissa_bits;
    }
    /* A plain kernel finds overflow from the code alone, which has a sign bit to carry into. */
    k->max_binade = (uint32_t)clamp((int)(k->max_exponent - k->min_exponent), 0, 2048) + k->plain;

    bool subnormals_vanish = (int)k->min_exponent - k->mantissa_bits > 2;
    k->to_even = mode->rounding == FP8REF_NEAREST_EVEN && !k->flush && !k->beyond_source &&
                 (k->lane_bits > source->exponent_bits || subnormals_vanish);
}

/* With fewer than 5 exponent bits, too much of real data is subnormal for this to pay. */
static void plan_normals(fp8ref_encoder *k, const fp8ref_layout *source,
                         const fp8ref_layout *target, const fp8ref_mode *mode, bool flags) {
    if (k->lane_bits == 8 || k->lane_bits != 8 * target->size || k->stochastic ||
        target->exponent_bits < 5 || target->bottom == FP8REF_BOTTOM_NORMAL)
        return;
    const fp8ref_mode truncating = {.rounding = FP8REF_TOWARD_ZERO};
    fp8ref_number max = fp8ref_unpack(target, &truncating, target->max_code);
    uint64_t end = fp8ref_round_pack(source, &truncating, max, 0).code;
    end >>= source->bits - k->lane_bits;

    int point = k->lane_bits - 1 - source->exponent_bits;
    int lowest = target->min_exponent + source->bias, field = clamp(lowest, 1, 2047);
    int shift = target->mantissa_bits - point;
    /* Subnormals line up too, then. Only their flags would need more work. */
    bool same = !shift && lowest == 1 && target->bits == k->lane_bits && target->negative_zero &&
                k->plain && !k->flush;
    uint64_t first = same ? 0 : (uint64_t)field << point;
    if (first >= end)
        return;
    uint32_t unsigned_mask = (uint32_t)low_bits(k->lane_bits - 1);
    k->normals = (fp8ref_normals){
        .magnitude_mask = target->sign_bit ? unsigned_mask : UINT32_MAX,
        .zero_mask = target->negative_zero ? unsigned_mask : UINT32_MAX,
        .first = (uint32_t)first,
        .span = (uint32_t)(end - 1 - first),
        .first_code = (uint32_t)(field - lowest + 1) << target->mantissa_bits,
        .movement = same        ? MOVES_NOT
                    : shift < 0 ? MOVES_RIGHT
                                : MOVES_LEFT,
        .shift = shift,
        .to_even = mode->rounding == FP8REF_NEAREST_EVEN && !flags,
    };
    if (k->source == NATIVE_F32 && fp8ref_native_of(target) == NATIVE_F16 && k->normals.to_even &&
        !mode->saturate && !mode->flush)
        k->normals.movement = MOVES_BY_CPU;
}

bool fp8ref_plan_encoder(fp8ref_encoder *k, fp8ref_native native, const fp8ref_layout *target,
                         const fp8ref_mode *mode, bool flags, int narrowest_lanes) {
    fp8ref_layout source = fp8ref_native_layout(native);
    int lane_bits = choose_lane_bits(&source, target, mode, narrowest_lanes);
    if (!lane_bits)
        return false;

    int m = target->mantissa_bits;
    int min_exponent = target->min_exponent + source.bias;
    int max_exponent = binade_of(target, target->max_code) + source.bias;
    int binades_below_source = min_exponent < 0 ? -min_exponent : 0;
    *k = (fp8ref_encoder){
        .source = native,
        .lane_bits = lane_bits,
        .source_size = source.size,
        .code_size = target->size,
        .mantissa_bits = m,
        .min_exponent = (uint32_t)(min_exponent + binades_below_source),
        .max_exponent = (uint32_t)clamp(max_exponent, 0, 2 * source.bias),
        .code_offset = (uint32_t)(binades_below_source - (target->bottom == FP8REF_BOTTOM_NORMAL))
                       << m,
        .max_code = (uint32_t)target->max_code,
        .sign_bit = (uint32_t)target->sign_bit,
        .random_bits = 1,
        .stochastic = is_stochastic(mode),
        .bottom = target->bottom,
        .flush = mode->flush,
        .flush_inputs = mode->flush_inputs,
        .tininess_before = mode->tininess_before,
        .negative_zero = target->negative_zero,
        .ignore_sign = mode->ignore_sign && !target->sign_bit,
        .p3109 = target->p3109,
        .below_source = binades_below_source > 0,
        .beyond_source = binades_below_source > 0 || max_exponent > 2 * source.bias,
    };
    plan_shortcuts(k, &source, mode, flags);
    (k->stochastic ? plan_chance : plan_threshold)(k, mode);
    plan_specials(k, target, mode);
    plan_normals(k, &source, target, mode, flags);
    return true;
}
