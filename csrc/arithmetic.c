/* Arithmetic on arrays, in native floats wherever that provably gives the scalar routine's bits. */
#include "arithmetic.h"

#include "padding.h"

/* The finite values of a format, or of a product: multiples of 2^low, below 2^high. */
typedef struct {
    int precision, low, high;
} extent;

static int larger(int a, int b) {
    return a > b ? a : b;
}

static extent extent_of(const fp8ref_layout *layout) {
    int m = layout->mantissa_bits;
    return (extent){m + 1, layout->min_exponent - m, binade_of(layout, layout->top_finite) + 1};
}

static extent product_of(extent a, extent b) {
    return (extent){a.precision + b.precision, a.low + b.low, a.high + b.high};
}

static bool fits(extent x, const fp8ref_layout *native) {
    return x.precision <= native->mantissa_bits + 1 && x.low >= native->min_exponent &&
           x.high <= native->bias;
}

/* A sum is exact, or else rounded to odd with a bit to spare. */
static bool sum_fits(extent a, extent b, int deciding, const fp8ref_layout *native, bool *to_odd) {
    extent sum = {0, -larger(-a.low, -b.low), larger(a.high, b.high) + 1};
    *to_odd = sum.high - sum.low > native->mantissa_bits + 1;
    return fits(a, native) && fits(sum, native) && (!*to_odd || deciding <= native->mantissa_bits);
}

/* A quotient or a root that is not exactly on a rounding boundary is some way from it, because the
 * boundary times the divisor, or squared, has few bits. Enough precision keeps it off. */
static bool operation_fits(const fp8ref_formula *f, const fp8ref_layout *native, bool *to_odd) {
    extent a = extent_of(&f->from[0]), b = extent_of(&f->from[operand_count(f->operation) > 1]);
    int deciding = deciding_bits(&f->to, &f->mode);
    switch (f->operation) {
        case FP8REF_ADD:
        case FP8REF_SUBTRACT: return sum_fits(a, b, deciding, native, to_odd);
        case FP8REF_MULTIPLY: return fits(product_of(a, b), native);
        case FP8REF_FMA:
            return sum_fits(product_of(a, b), extent_of(&f->from[2]), deciding, native, to_odd);
        case FP8REF_DIVIDE:
            return fits((extent){larger(a.precision, deciding + b.precision) + 2, a.low - b.high,
                                 a.high - b.low},
                        native);
        case FP8REF_SQRT:
            return fits((extent){larger(a.precision, 2 * deciding) + 3, 0, 0}, native);
        default: return true;
    }
}

/* To nearest-even, within float32, float16 or bfloat16, the float32 operation will do: it is the
 * very one, or has over twice the precision, among subnormals too, so that rounding again does no
 * harm (Figueroa, 1995). It overflows only where the result must. */
static bool float32_will_do(const fp8ref_formula *f, bool flags) {
    const fp8ref_mode *mode = &f->mode;
    return f->operation != FP8REF_FMA && !flags && mode->rounding == FP8REF_NEAREST_EVEN &&
           !mode->saturate && !mode->flush && fp8ref_native_of(&f->to) <= NATIVE_F32 &&
           fp8ref_same_codes(&f->from[0], &f->to) &&
           fp8ref_same_codes(&f->from[operand_count(f->operation) - 1], &f->to);
}

/* Float64 operands are matmul's sums, which are far too small to overflow a float64. */
static bool adds_doubles(const fp8ref_formula *f) {
    return f->from[0].bits == 64;
}

static bool plan_native(fp8ref_arithmetic *plan, fp8ref_native native) {
    const fp8ref_formula *f = &plan->formula;
    fp8ref_layout layout = fp8ref_native_layout(native);
    plan->step.float_size = layout.size;
    plan->step.to_odd = adds_doubles(f);
    if (adds_doubles(f))
        return native == NATIVE_F64;

    fp8ref_mode reading = reading_mode(&f->mode);
    for (int k = 0; k < operand_count(f->operation); k++)
        if (!fp8ref_plan_decoder(&plan->decoders[k], &f->from[k], native, &reading, true))
            return false;
    return float32_will_do(f, plan->step.flags) || operation_fits(f, &layout, &plan->step.to_odd);
}

void fp8ref_plan_arithmetic(fp8ref_arithmetic *plan, const fp8ref_target *target,
                            const fp8ref_formula *f, int random_size, bool flags) {
    *plan = (fp8ref_arithmetic){
        .formula = *f,
        .step = {.operation = f->operation,
                 .negative_zero = f->mode.rounding == FP8REF_TOWARD_NEGATIVE,
                 .p3109 = f->to.p3109,
                 .flags = flags},
    };
    bool narrow = plan_native(plan, NATIVE_F32);
    fp8ref_native native = narrow ? NATIVE_F32 : NATIVE_F64;
    plan->vectorised = target->vector_bytes && (narrow || plan_native(plan, NATIVE_F64));

    plan->as_they_are = float32_will_do(f, flags) && !f->mode.flush_inputs &&
                        f->mode.nan_rule == FP8REF_NAN_DEFAULT;
    plan->step.stored = plan->as_they_are ? fp8ref_native_of(&f->to) : native;

    fp8ref_mode mode = f->mode;
    mode.flush_inputs = false;
    if (mode.nan_rule == FP8REF_NAN_DEFAULT && f->to.nan) { /* so that no NaN is ever copied */
        mode.nan_rule = FP8REF_NAN_SIGNED;
        mode.nan = f->to.nan;
    }
    fp8ref_layout working = fp8ref_native_layout(native);
    fp8ref_plan_conversion(&plan->rounding, target, SOURCE_CODES, &working, &f->to, &mode,
                           random_size, flags);
}

static unsigned run_scalar(const fp8ref_arithmetic *plan, const char *const *operands,
                           fp8ref_conversion_arrays a, size_t start, size_t end) {
    const fp8ref_formula *f = &plan->formula;
    unsigned error = 0;
    for (size_t i = start; i < end && !error; i++) {
        uint64_t codes[3], random = random_at(&plan->rounding, a, i);
        for (int k = 0; k < operand_count(f->operation); k++)
            codes[k] = load_code(operands[k], i, f->from[k].size);
        error = deliver(&plan->rounding, a, i, random, fp8ref_evaluate(f, codes, random));
    }
    return error;
}

static void flag_division_by_zero(const fp8ref_layout *native, const void *const floats[2],
                                  uint8_t *flags, size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint64_t dividend = load_code(floats[0], i, native->size) & native->magnitude_mask;
        uint64_t divisor = load_code(floats[1], i, native->size) & native->magnitude_mask;
        flags[i] |=
            (uint8_t)((dividend - 1 < native->top_finite && !divisor) * FP8REF_DIVIDE_BY_ZERO);
    }
}

/* Shortens `*count` to what the kernels could do. */
static unsigned run_tile(const fp8ref_arithmetic *plan, const char *const *operands,
                         fp8ref_conversion_arrays a, size_t start, size_t *count) {
    const fp8ref_target *target = plan->rounding.target;
    const fp8ref_formula *f = &plan->formula;
    _Alignas(MAX_VECTOR_BYTES) double tiles[4][TILE];
    const void *floats[3];
    *count -= *count % (target->vector_bytes / 4);
    for (int k = 0; k < operand_count(f->operation); k++) {
        floats[k] = operands[k] + start * (size_t)f->from[k].size;
        if (!adds_doubles(f) && !plan->as_they_are) {
            *count = target->decode(&plan->decoders[k], floats[k], tiles[k], *count);
            floats[k] = tiles[k];
        }
    }
    a = fp8ref_advance(&plan->rounding, a, start);
    void *results = plan->as_they_are ? (void *)a.codes : tiles[3];
    bool divided_by_zero = target->operate(&plan->step, floats, results, *count);
    if (plan->as_they_are)
        return 0;

    a.source = (const char *)tiles[3];
    unsigned error = fp8ref_run_conversion(&plan->rounding, a, *count);
    if (divided_by_zero && a.flags)
        flag_division_by_zero(&plan->rounding.from, floats, a.flags, *count);
    return error;
}

/* For fewer elements than `lanes`. */
static unsigned run_tail(const fp8ref_arithmetic *plan, const char *const *operands,
                         fp8ref_conversion_arrays a, size_t start, size_t end, size_t lanes) {
    const fp8ref_formula *f = &plan->formula;
    size_t count = end - start, done = lanes;
    if (count <= FEW)
        return run_scalar(plan, operands, a, start, end);
    padded copies[3];
    const char *inputs[3];
    for (int k = 0; k < operand_count(f->operation); k++) {
        int size = f->from[k].size;
        inputs[k] = pad(&copies[k], operands[k] + start * (size_t)size, size, count, lanes);
    }
    padded_arrays copy;
    fp8ref_conversion_arrays tail = fp8ref_advance(&plan->rounding, a, start);
    if (run_tile(plan, inputs, pad_arrays(&copy, &plan->rounding, tail, count, lanes), 0, &done) ||
        done < count)
        return run_scalar(plan, operands, a, start, end);
    copy_results(&copy, &plan->rounding, tail, count);
    return 0;
}

unsigned fp8ref_run_arithmetic(const fp8ref_arithmetic *plan, const char *const *operands,
                               fp8ref_conversion_arrays a, size_t count) {
    if (!plan->vectorised)
        return run_scalar(plan, operands, a, 0, count);
    size_t lanes = plan->rounding.target->vector_bytes, start = 0;
    while (count - start >= lanes) {
        size_t offered = plan->as_they_are ? count - start : smaller(count - start, TILE),
               done = offered;
        unsigned error = run_tile(plan, operands, a, start, &done);
        size_t declined = done + lanes <= offered ? lanes : 0;
        start += done;
        if (!error)
            error = run_scalar(plan, operands, a, start, start + declined);
        if (error)
            return error;
        start += declined;
    }
    return run_tail(plan, operands, a, start, count, lanes);
}
