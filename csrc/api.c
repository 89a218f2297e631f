/* The public functions. They check what the Python layers would have checked. */
#include <string.h>

#include "arithmetic.h"

#define IEEE(e, m) {.exponent_bits = e, .mantissa_bits = m, .bias = (1 << (e - 1)) - 1}
#define FORMAT(e, m, b, family, ...)                                                               \
    {.exponent_bits = e,                                                                           \
     .mantissa_bits = m,                                                                           \
     .bias = b,                                                                                    \
     .specials = FP8REF_SPECIALS_##family,                                                         \
     __VA_ARGS__}

static const struct {
    const char *name;
    fp8ref_format format;
} catalogue[] = {
    {"e4m3", FORMAT(4, 3, 7, FN, )},
    {"e5m2", IEEE(5, 2)},
    {"e4m3ieee", IEEE(4, 3)},
    {"e3m4", IEEE(3, 4)},
    {"e4m3fnuz", FORMAT(4, 3, 8, FNUZ, )},
    {"e5m2fnuz", FORMAT(5, 2, 16, FNUZ, )},
    {"e4m3b11fnuz", FORMAT(4, 3, 11, FNUZ, )},
    {"e3m2", FORMAT(3, 2, 3, NONE, )},
    {"e2m3", FORMAT(2, 3, 1, NONE, )},
    {"e2m1", FORMAT(2, 1, 1, NONE, )},
    {"e8m0", FORMAT(8, 0, 127, FN, .is_unsigned = true, .bottom = FP8REF_BOTTOM_NORMAL)},
    {"ue5m3", FORMAT(5, 3, 15, FN, .is_unsigned = true)},
    {"ue4m3", FORMAT(4, 3, 7, FN, .is_unsigned = true)},
    {"f16", IEEE(5, 10)},
    {"bf16", IEEE(8, 7)},
    {"tf32", IEEE(8, 10)},
    {"f32", IEEE(8, 23)},
    {"f64", IEEE(11, 52)},
};

static const fp8ref_mode default_mode = {0};
static const fp8ref_result bad_setup = {0, FP8REF_ERROR_SETUP};

const fp8ref_format *fp8ref_format_named(const char *name) {
    for (size_t i = 0; name && i < sizeof catalogue / sizeof *catalogue; i++)
        if (strcmp(name, catalogue[i].name) == 0)
            return &catalogue[i].format;
    return NULL;
}

static bool within(int value, int lowest, int highest) {
    return lowest <= value && value <= highest;
}

/* False unless the format has 2 to 32 bits, or is float64 where that is allowed. */
static bool read_format(const fp8ref_format *f, bool allow_f64, fp8ref_layout *layout) {
    if (!f || !within(f->exponent_bits, 1, 11) || !within(f->mantissa_bits, 0, 52) ||
        !within(f->bias, -2048, 2048) || (unsigned)f->specials > FP8REF_SPECIALS_P3109F ||
        (unsigned)f->bottom > FP8REF_BOTTOM_NORMAL)
        return false;
    *layout = fp8ref_layout_of(f);
    if (layout->bits > 32)
        return allow_f64 && fp8ref_native_of(layout) == NATIVE_F64;

    int m = layout->mantissa_bits;
    bool has_zero = f->bottom != FP8REF_BOTTOM_NORMAL;
    bool lone_nan = f->specials == FP8REF_SPECIALS_FNUZ || layout->p3109;
    uint64_t smallest = f->bottom == FP8REF_BOTTOM_ZERO ? (uint64_t)1 << m : has_zero;
    return layout->bits >= 2 && (has_zero || !lone_nan) &&
           !(f->specials == FP8REF_SPECIALS_FNUZ && f->is_unsigned) &&
           layout->top_finite <= layout->magnitude_mask &&
           f->codes_above_max <= layout->top_finite && layout->max_code >= smallest &&
           layout->min_exponent - m >= -1074 &&
           binade_of(layout, layout->top_finite) - (has_zero && !(layout->top_finite >> m)) <= 1023;
}

static bool mode_fits(const fp8ref_mode *mode, const fp8ref_layout *to) {
    return (unsigned)mode->rounding <= FP8REF_STOCHASTIC_C &&
           (unsigned)mode->saturate <= FP8REF_SATURATE_PROPAGATE &&
           (unsigned)mode->flush <= FP8REF_FLUSH_AFTER &&
           (unsigned)mode->nan_rule <= FP8REF_NAN_SIGNED &&
           mode->nan <= low_bits(mode->nan_rule ? to->bits : 0) &&
           within(mode->random_bits, is_stochastic(mode), 64) &&
           !(mode->flush && to->bottom == FP8REF_BOTTOM_NORMAL);
}

static bool read_conversion(const fp8ref_format *from, const fp8ref_format *to,
                            const fp8ref_mode *mode, fp8ref_layout *source, fp8ref_layout *target) {
    return read_format(from, true, source) && read_format(to, true, target) &&
           mode_fits(mode, target);
}

static fp8ref_result unless_too_wide(const fp8ref_mode *mode, uint64_t random,
                                     fp8ref_result result) {
    bool too_wide = is_stochastic(mode) && random > low_bits(mode->random_bits);
    return too_wide ? (fp8ref_result){0, FP8REF_ERROR_RANDOM} : result;
}

fp8ref_result fp8ref_convert(const fp8ref_format *from, const fp8ref_format *to,
                             const fp8ref_mode *mode, uint64_t code, uint64_t random) {
    fp8ref_layout source, target;
    mode = mode ? mode : &default_mode;
    if (!read_conversion(from, to, mode, &source, &target))
        return bad_setup;
    return unless_too_wide(mode, random, fp8ref_convert_code(&source, &target, mode, code, random));
}

fp8ref_result fp8ref_compute(fp8ref_operation operation, const fp8ref_operand *operands,
                             const fp8ref_format *to, const fp8ref_mode *mode, uint64_t random) {
    fp8ref_layout sources[3], target;
    uint64_t codes[3];
    mode = mode ? mode : &default_mode;
    if ((unsigned)operation > FP8REF_COMPARE || !operands)
        return bad_setup;
    for (int k = 0; k < operand_count(operation); k++) {
        if (!read_format(operands[k].format, false, &sources[k]))
            return bad_setup;
        codes[k] = operands[k].code;
    }
    if (operation != FP8REF_COMPARE &&
        !(read_format(to, false, &target) && mode_fits(mode, &target)))
        return bad_setup;
    fp8ref_formula formula = fp8ref_formula_of(operation, sources, &target, mode);
    return unless_too_wide(&formula.mode, random, fp8ref_evaluate(&formula, codes, random));
}

unsigned fp8ref_convert_array(const fp8ref_format *from, const fp8ref_format *to,
                              const fp8ref_mode *mode, const void *codes, const void *random,
                              void *results, uint8_t *flags, size_t count) {
    fp8ref_layout source, target;
    mode = mode ? mode : &default_mode;
    if (!read_conversion(from, to, mode, &source, &target))
        return FP8REF_ERROR_SETUP;
    if (!count)
        return 0;
    if (!codes || !results || (is_stochastic(mode) && !random))
        return FP8REF_ERROR_SETUP;

    fp8ref_conversion plan;
    int random_size = is_stochastic(mode) ? size_for_bits(mode->random_bits) : 0;
    fp8ref_plan_conversion(&plan, fp8ref_target_at(0), SOURCE_CODES, &source, &target, mode,
                           random_size, flags != NULL);
    fp8ref_conversion_arrays arrays = {codes, random_size ? random : NULL, results, flags};
    return fp8ref_run_conversion(&plan, arrays, count);
}
