/* encode, decode, fit_random and operate, through the plans that use them. */
#include "self_test.h"

#include "../../csrc/padding.h"

enum { COUNT = 2 * MAX_VECTOR_BYTES + 27, LONG_COUNT = 2 * TILE + 93 };

/* One piece of work, planned for the scalar core and for the target. */
typedef struct {
    fp8ref_loop reference, tested;
    fp8ref_layout from[3], to;
    fp8ref_mode mode;
    int operands;
    bool integers, vectorised;
    bool tame; /* mostly zeros and normal values, as the short cuts need */
    size_t count;
    uint64_t columns[MAX_OPERANDS][LONG_COUNT]; /* the inputs, then the scalar core's results */
} job;

static job current;

static int size_of(const job *j, int k) {
    return j->reference.operands[k].size;
}

static unsigned run_reference(job *j, size_t i) {
    char *places[MAX_OPERANDS];
    for (int k = 0; k < j->reference.inputs + j->reference.outputs; k++)
        places[k] = (char *)j->columns[k] + i * (size_t)size_of(j, k);
    return j->reference.run(&j->reference, places, 1);
}

static bool is_normal(const fp8ref_layout *layout, uint64_t code) {
    uint64_t magnitude = code & layout->magnitude_mask;
    return magnitude >> layout->mantissa_bits && magnitude < layout->max_code;
}

static uint64_t draw_tame_code(const fp8ref_layout *from, const fp8ref_layout *to) {
    static const fp8ref_mode truncating = {.rounding = FP8REF_TOWARD_ZERO};
    for (int attempt = draw_below(16) ? 0 : 20; attempt < 20; attempt++) {
        uint64_t code = draw_hard_code(from, to);
        fp8ref_result result = fp8ref_convert_code(from, to, &truncating, code, 0);
        if (is_normal(from, code) && is_normal(to, result.code) && result.flags <= FP8REF_INEXACT)
            return code;
    }
    return draw_below(4) ? 0 : from->sign_bit;
}

static uint64_t draw_input(const job *j, int k, size_t i) {
    if (k == j->operands)
        return draw_bits(j->mode.random_bits);
    if (j->integers) {
        uint64_t magnitude = draw_bits(draw_below(draw_below(64) ? 54 : 65));
        return draw_below(128) ? magnitude : 0 - magnitude;
    }
    if (k && !draw_below(4)) { /* for cancellation and equality */
        uint64_t other = load_code(j->columns[k - 1], i, size_of(j, k - 1));
        return (other ^ (draw_below(2) ? j->from[k].sign_bit : 0)) & low_bits(j->from[k].bits);
    }
    return (j->tame && draw_below(48) ? draw_tame_code : draw_hard_code)(&j->from[k], &j->to);
}

/* False if nothing but errors turns up. */
static bool draw_element(job *j, size_t i) {
    for (int attempt = 0; attempt < 100; attempt++) {
        for (int k = 0; k < j->reference.inputs; k++)
            store_code(j->columns[k], i, size_of(j, k), draw_input(j, k, i));
        if (!run_reference(j, i))
            return true;
    }
    return false;
}

/* Bochs 2.7's VCVTPS2PH rounds ties away from zero. The run through SIMDe uses the real one. */
static void excuse_bochs(const job *j, uint16_t *codes, size_t count) {
    const uint16_t *expected = (const uint16_t *)j->columns[j->tested.inputs];
    for (size_t i = 0; i < count; i++)
        codes[i] -= expected[i] % 2 == 0 && codes[i] == expected[i] + 1;
}

/* Runs the target on `count` elements, of which the first `good` come before `error`. */
static void compare(const job *j, size_t count, size_t turn, size_t good, unsigned error) {
    int inputs = j->tested.inputs, total = inputs + j->tested.outputs;
    buffer buffers[MAX_OPERANDS];
    char *arrays[MAX_OPERANDS];
    for (int k = 0; k < total; k++) {
        buffers[k] = new_buffer(k < inputs ? j->columns[k] : NULL, count * (size_t)size_of(j, k),
                                offset_for(turn, k, size_of(j, k)));
        arrays[k] = buffers[k].data;
    }
    elements_offered();
    require(j->tested.run(&j->tested, arrays, count) == error, "the wrong error, at length", count);
    if (j->vectorised && !j->integers && !error && count > FEW)
        require(elements_offered(), "no kernel was offered the tail, at length", count);
    if (under_bochs && fp8ref_native_of(&j->to) == NATIVE_F16 && !j->mode.rounding)
        excuse_bochs(j, (uint16_t *)arrays[inputs], good);
    for (int k = 0; k < total; k++) {
        require(!memcmp(arrays[k], j->columns[k], good * (size_t)size_of(j, k)),
                k < inputs    ? "a changed input, at length"
                : k == inputs ? "a wrong code, at length"
                              : "wrong flags, at length",
                count);
        free_buffer(buffers[k]);
    }
}

static void check_length(const void *context, size_t count, size_t turn) {
    compare(context, count, turn, count, 0);
}

static void check_in_odd_environment(const job *j) {
    static const int directions[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
    int direction = directions[draw_below(LENGTH(directions))];
    fesetround(direction);
    feclearexcept(FE_ALL_EXCEPT);
    check_length(j, j->count, (size_t)draw_below(MAX_VECTOR_BYTES));
    volatile float one = 1, tiny = 0x1p-60f;
    require(!fetestexcept(FE_ALL_EXCEPT), "the CPU's flags were changed", 0);
    volatile float above = one + tiny, below = -one - tiny, inside = one - tiny;
    require((above > 1) == (direction == FE_UPWARD) && (below < -1) == (direction == FE_DOWNWARD) &&
                (inside < 1) == (direction == FE_DOWNWARD || direction == FE_TOWARDZERO),
            "the CPU's rounding mode was changed", 0);
    fesetround(FE_TONEAREST);
}

/* One element gets bits that are too wide, or a NaN that may have no code. */
static void check_error(job *j) {
    size_t i = (size_t)draw_below((int)j->count);
    int k = draw_below(j->reference.inputs);
    uint64_t spoilt = draw_bits(8 * size_of(j, k));
    store_code(j->columns[k], i, size_of(j, k),
               k < j->operands && draw_below(2) ? j->from[k].nan : spoilt);
    unsigned error = run_reference(j, i);
    digest(error);
    compare(j, j->count, i, error ? i : j->count, error);
    compare(j, i + 1, i, error ? i : i + 1, error);
}

static void check_job(job *j, fp8ref_loop loop, const fp8ref_conversion *rounding, bool flags,
                      const void *tested_plan) {
    for (; loop.inputs < j->operands; loop.inputs++)
        loop.operands[loop.inputs].size = j->from[loop.inputs].size;
    if (rounding->random_size)
        loop.operands[loop.inputs++].size = rounding->random_size;
    loop.operands[loop.inputs].size = rounding->to.size;
    loop.operands[loop.inputs + 1].size = 1;
    loop.outputs = 1 + flags;
    j->reference = j->tested = loop;
    j->tested.plan = tested_plan;

    j->tame = !draw_below(3);
    j->count = draw_below(64) ? COUNT : LONG_COUNT;
    for (size_t i = 0; i < j->count; i++) {
        if (!draw_element(j, i))
            return;
        for (int k = loop.inputs; k < loop.inputs + loop.outputs; k++)
            digest(load_code(j->columns[k], i, size_of(j, k)));
    }
    check_in_odd_environment(j);
    check_length(j, (size_t)draw_below(MAX_VECTOR_BYTES), 0);
    if (reached_new_path())
        sweep(check_length, j, spied->vector_bytes, 1);
    check_error(j);
}

static int draw_random_size(const fp8ref_mode *mode) {
    return !is_stochastic(mode) ? 0 : draw_below(4) ? size_for_bits(mode->random_bits) : 8;
}

static void describe_job(const job *j, const char *kind, int which, bool flags) {
    const fp8ref_layout *a = j->from, *y = &j->to;
    describe("%s %d, from e%dm%d with bias %d to e%dm%d with bias %d, rounding %d, flags %d", kind,
             which, a->exponent_bits, a->mantissa_bits, a->bias, y->exponent_bits, y->mantissa_bits,
             y->bias, (int)j->mode.rounding, flags);
}

void check_conversion(void) {
    job *j = &current;
    int kind = draw_below(16);
    fp8ref_source source = kind > 0 ? SOURCE_CODES : draw_below(2) ? SOURCE_INT64 : SOURCE_UINT64;
    fp8ref_format from = !kind       ? *fp8ref_format_named("f64")
                         : kind < 10 ? draw_native()
                                     : draw_format();
    bool decodes = kind > 12;
    fp8ref_format to = decodes ? draw_native() : draw_format();
    j->mode = draw_below(8) ? draw_mode(&to) : (fp8ref_mode){0};
    bool flags = !decodes && !draw_below(3);
    int random_size = draw_random_size(&j->mode);
    j->from[0] = fp8ref_layout_of(&from);
    j->to = fp8ref_layout_of(&to);
    j->operands = 1;
    j->integers = source != SOURCE_CODES;
    describe_job(j, "conversion of source", (int)source, flags);

    fp8ref_conversion plans[2];
    for (int i = 0; i < 2; i++)
        fp8ref_plan_conversion(&plans[i], i ? spied : scalar, source, j->from, &j->to, &j->mode,
                               random_size, flags);
    j->vectorised = plans[1].encodes || plans[1].decodes;
    check_job(j, (fp8ref_loop){.run = fp8ref_convert_once, .plan = plans}, plans, flags, plans + 1);
}

void check_arithmetic(void) {
    job *j = &current;
    fp8ref_operation operation = (fp8ref_operation)draw_below(FP8REF_COMPARE + 1);
    /* Within a native format, the default mode has short cuts of its own. */
    static const char *const natives[] = {"bf16", "f16", "f32"};
    bool usual = !draw_below(5), mixed = !usual && draw_below(2);
    fp8ref_format to = usual ? *fp8ref_format_named(natives[draw_below(3)]) : draw_format();
    j->operands = operand_count(operation);
    for (int k = 0; k < j->operands; k++) {
        fp8ref_format from = mixed ? draw_format() : to;
        j->from[k] = fp8ref_layout_of(&from);
    }
    fp8ref_mode mode = usual && draw_below(4) ? (fp8ref_mode){0} : draw_mode(&to);
    j->to = fp8ref_layout_of(&to);
    fp8ref_formula formula = fp8ref_formula_of(operation, j->from, &j->to, &mode);
    j->mode = formula.mode;
    j->integers = false;
    bool flags = !draw_below(usual ? 8 : 2);
    int random_size = draw_random_size(&j->mode);
    describe_job(j, "operation", (int)operation, flags);

    fp8ref_arithmetic plans[2];
    for (int i = 0; i < 2; i++)
        fp8ref_plan_arithmetic(&plans[i], i ? spied : scalar, &formula, random_size, flags);
    j->vectorised = plans[1].vectorised;
    check_job(j, (fp8ref_loop){.run = fp8ref_compute_once, .plan = plans}, &plans->rounding, flags,
              plans + 1);
}
