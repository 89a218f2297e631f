/* evaluate.c on native floats of LANE_BITS, in the default floating-point state. Included once per
 * width. arithmetic.c has shown that these results round as the exact ones would. */
#include "lanes.h"

#ifndef FP8REF_OPERATE_H
#define FP8REF_OPERATE_H
#define QUIET_BIT ((lane)1 << (LANE_BITS == 32 ? 22 : 51))
#define QUIET_NAN ((lane)(TOP_BIT - QUIET_BIT))
#define SIGNALLING_NAN ((lane)(QUIET_NAN - QUIET_BIT / 2))
#define nan_in(x) ((lanes)((x) != (x)))
#define add_reals PER_WIDTH(add_reals)
#define result_of PER_WIDTH(result_of)
#define operate_loop PER_WIDTH(operate_loop)
#define operate_on PER_WIDTH(operate_on)

INLINE u8v load_operand(fp8ref_native stored, const char *source) {
    if (stored == NATIVE_F16)
        return (u8v)load_float16(source);
    return stored == NATIVE_BF16 ? (u8v)(load_widened(source, 2) << 16) : load(source);
}

/* Any NaN must be the quiet one with no payload. */
INLINE void store_result(fp8ref_native stored, char *destination, u8v result) {
    if (stored == NATIVE_F16) {
        store_float16(destination, (f32v)result);
    } else if (stored == NATIVE_BF16) {
        u32v code = (u32v)result >> 16, dropped = (u32v)result << 16;
        code -= rounds_up_32(NULL, (variant){TO_EVEN, true}, (fields_32){.negative = {0}}, code,
                             dropped, 0, NULL);
        store_narrowed(32, destination, (u8v)code, 2);
    } else {
        store(destination, result);
    }
}
#endif

INLINE lanes add_reals(const fp8ref_operator *k, reals a, reals b) {
    /* -(-a + -b) is the same sum, but for the sign of a zero from cancellation. */
    const lane flip = k->negative_zero ? TOP_BIT : 0;
    a = (reals)((lanes)a ^ flip);
    b = (reals)((lanes)b ^ flip);
    reals sum = a + b;
    lanes bits = (lanes)sum;
    if (k->to_odd) {
        /* Knuth's TwoSum gives the exact error, or NaN beside an infinity. */
        reals part = sum - a, error = (a - (sum - part)) + (b - part);
        lanes inexact = (lanes)((reals)((lanes)error & (lane)~TOP_BIT) > 0);
        lanes rounded_away = top_bit_set((lanes)error ^ bits);
        bits = (bits + (inexact & rounded_away)) | (inexact & 1);
    }
    return bits ^ flip;
}

/* `invalid` gains the lanes that are invalid even where an operand is a quiet NaN. */
INLINE lanes result_of(const fp8ref_operator *k, fp8ref_operation operation, const reals x[3],
                       lanes *invalid) {
    reals a = x[0], b = x[1];
    lanes unordered = nan_in(a) | nan_in(b), less = (lanes)(a < b), same = (lanes)(a == b);
    switch (operation) {
        case FP8REF_ADD: return add_reals(k, a, b);
        case FP8REF_SUBTRACT: return add_reals(k, a, -b);
        case FP8REF_MULTIPLY: return (lanes)(a * b);
        case FP8REF_DIVIDE: return (lanes)(a / b) | (k->p3109 ? (lanes)(b == 0) : all(0));
        case FP8REF_SQRT: return (lanes)square_root(LANE_BITS, (u8v)a);
        case FP8REF_FMA: *invalid = nan_in(a * b) & ~unordered; return add_reals(k, a * b, x[2]);
        case FP8REF_MINIMUM: return choose(less, a, b) | (same & (lanes)a) | unordered;
        case FP8REF_MAXIMUM: return (choose(less, b, a) & (~same | (lanes)b)) | unordered;
        default: return choose(same, (reals){0} + 1, ~less & (lanes)((reals){0} + 2)) | unordered;
    }
}

INLINE bool operate_loop(const fp8ref_operator *plan, fp8ref_operation operation,
                         fp8ref_native stored, const void *const arrays[3], char *results,
                         size_t count) {
    const size_t size = stored < NATIVE_F32 ? 2 : sizeof(lane);
    const fp8ref_operator k = size == 2 ? (fp8ref_operator){.operation = operation} : *plan;
    const int operands = operand_count(operation);
    const char *sources[3] = {arrays[0], arrays[operands > 1], arrays[operands - 1]};
    lanes any_division_by_zero = {0};
    for (size_t at = 0; at < count * size; at += LANE_COUNT * size) {
        reals x[3];
        for (int i = 0; i < 3; i++)
            x[i] = (reals)load_operand(stored, sources[i] + at);
        lanes invalid = {0}, result = result_of(&k, operation, x, &invalid);
        lanes nan = nan_in((reals)result), which_nan = all(QUIET_NAN);
        if (k.flags) {
            lanes expected = {0}; /* where a NaN is no news */
            for (int i = 0; i < operands; i++) {
                expected |= nan_in(x[i]);
                invalid |= nan_in(x[i]) & equal((lanes)x[i] & QUIET_BIT, 0);
            }
            if (operation == FP8REF_DIVIDE) {
                lanes by_zero = (lanes)((x[1] == 0) & (x[0] != 0) & (x[0] - x[0] == 0));
                expected |= by_zero;
                any_division_by_zero |= by_zero;
            }
            which_nan = choose(invalid | ~expected, all(SIGNALLING_NAN), which_nan);
        }
        store_result(stored, results + at, (u8v)choose(nan, which_nan, result));
    }
    return any(any_division_by_zero);
}

INLINE bool operate_on(const fp8ref_operator *k, fp8ref_native stored, const void *const arrays[3],
                       void *results, size_t count) {
#define OPERATE(operation)                                                                         \
    case operation: return operate_loop(k, operation, stored, arrays, results, count)
    switch (k->operation) {
        OPERATE(FP8REF_ADD);
        OPERATE(FP8REF_SUBTRACT);
        OPERATE(FP8REF_MULTIPLY);
        OPERATE(FP8REF_DIVIDE);
        OPERATE(FP8REF_SQRT);
        OPERATE(FP8REF_FMA);
        OPERATE(FP8REF_MINIMUM);
        OPERATE(FP8REF_MAXIMUM);
        OPERATE(FP8REF_COMPARE);
    }
#undef OPERATE
    return false;
}

/* Not inlined, so that no instruction can move out of the caller's floating-point state. */
__attribute__((noinline)) static bool PER_WIDTH(operate)(const fp8ref_operator *k,
                                                         const void *const arrays[3], void *results,
                                                         size_t count) {
    switch (LANE_BITS == 32 ? k->stored : NATIVE_F64) {
        case NATIVE_BF16: return operate_on(k, NATIVE_BF16, arrays, results, count);
        case NATIVE_F16: return operate_on(k, NATIVE_F16, arrays, results, count);
        default: return operate_on(k, NATIVE_F32, arrays, results, count);
    }
}

#undef LANE_BITS
