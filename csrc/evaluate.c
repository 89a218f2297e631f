/* Each operation on exact numbers. An invalid one gives a signalling NaN, which raises the flag. */
#include "arithmetic.h"

static const fp8ref_number INVALID = {.kind = KIND_SIGNALLING};

static fp8ref_number with_negative(fp8ref_number x, bool negative) {
    x.negative = negative;
    return x;
}

/* Where either is NaN. */
static fp8ref_number propagated(fp8ref_number a, fp8ref_number b) {
    return special_number(a.kind > b.kind ? a.kind : b.kind, false);
}

static bool smaller_magnitude(fp8ref_number a, fp8ref_number b) {
    if (a.kind != b.kind || a.kind != KIND_FINITE)
        return a.kind < b.kind;
    if (a.exponent != b.exponent)
        return a.exponent < b.exponent;
    return wide_less(a.significand, b.significand);
}

/* With -0 below +0. */
static bool less(fp8ref_number a, fp8ref_number b) {
    if (a.negative != b.negative)
        return a.negative;
    return a.negative ? smaller_magnitude(b, a) : smaller_magnitude(a, b);
}

fp8ref_number fp8ref_add(fp8ref_number a, fp8ref_number b, const fp8ref_mode *mode) {
    if (is_nan(a) || is_nan(b))
        return propagated(a, b);
    bool swap = smaller_magnitude(a, b), opposed = a.negative != b.negative;
    fp8ref_number large = swap ? b : a, small = swap ? a : b;
    if (opposed && !swap && !smaller_magnitude(b, a)) {
        bool negative = mode->rounding == FP8REF_TOWARD_NEGATIVE;
        return a.kind == KIND_INFINITE ? INVALID : special_number(KIND_ZERO, negative);
    }
    if (large.kind != KIND_FINITE || small.kind == KIND_ZERO)
        return large;
    /* One bit of room for a carry. Bits turn sticky only when too far down for cancellation. */
    wide x = wide_shift_right_sticky(large.significand, 1);
    wide y = wide_shift_right_sticky(small.significand, 1 + large.exponent - small.exponent);
    wide sum = opposed ? wide_subtract(x, y) : wide_add(x, y);
    return scaled_integer(large.negative, sum, large.exponent - 126);
}

/* An operand's significand as an integer with its top bit at 2^31. */
static uint64_t significand_32(fp8ref_number x) {
    return x.significand.high >> 32;
}

static fp8ref_number multiply(fp8ref_number a, fp8ref_number b) {
    bool negative = a.negative != b.negative;
    if (is_nan(a) || is_nan(b))
        return propagated(a, b);
    if (a.kind == KIND_INFINITE || b.kind == KIND_INFINITE)
        return a.kind == KIND_ZERO || b.kind == KIND_ZERO ? INVALID
                                                          : special_number(KIND_INFINITE, negative);
    wide product = {0, significand_32(a) * significand_32(b)};
    return scaled_integer(negative, product, a.exponent + b.exponent - 62);
}

static fp8ref_number divide(fp8ref_number a, fp8ref_number b, bool p3109, unsigned *flags) {
    bool negative = a.negative != b.negative;
    if (is_nan(a) || is_nan(b))
        return propagated(a, b);
    if (a.kind == b.kind && a.kind != KIND_FINITE)
        return INVALID;
    if (a.kind == KIND_FINITE && b.kind == KIND_ZERO)
        *flags |= FP8REF_DIVIDE_BY_ZERO;
    if (p3109 && b.kind == KIND_ZERO) /* its one zero has no sign to give an infinity */
        return a.kind == KIND_FINITE ? special_number(KIND_NAN, false) : INVALID;
    if (a.kind != b.kind)
        return special_number(a.kind > b.kind ? KIND_INFINITE : KIND_ZERO, negative);

    /* Long division, in four digits of 31 bits. */
    uint64_t remainder = significand_32(a), divisor = significand_32(b);
    wide quotient = {0, 0};
    for (int digit = 0; digit < 4; digit++) {
        remainder <<= 31;
        quotient = wide_add(wide_shift_left(quotient, 31), (wide){0, remainder / divisor});
        remainder %= divisor;
    }
    quotient.low |= remainder != 0;
    return scaled_integer(negative, quotient, a.exponent - b.exponent - 4 * 31);
}

/* The root to `bits` bits, at most 120, and then a sticky bit. */
static fp8ref_number square_root(fp8ref_number x, int bits) {
    if (is_nan(x))
        return propagated(x, x);
    if (x.negative && x.kind != KIND_ZERO)
        return INVALID;
    if (x.kind != KIND_FINITE)
        return x;
    /* Each step brings down two bits of a radicand in [1, 4), and settles one bit of the root. */
    int odd = x.exponent & 1;
    uint64_t radicand = x.significand.high >> !odd;
    wide root = {0, 0}, remainder = {0, 0};
    for (int step = 0; step < bits; step++, radicand <<= 2) {
        remainder = wide_add(wide_shift_left(remainder, 2), (wide){0, radicand >> 62});
        wide trial = wide_add(wide_shift_left(root, 2), (wide){0, 1});
        bool fits = !wide_less(remainder, trial);
        remainder = fits ? wide_subtract(remainder, trial) : remainder;
        root = wide_add(wide_shift_left(root, 1), (wide){0, fits});
    }
    bool sticky = radicand || !wide_is_zero(remainder);
    root = wide_add(wide_shift_left(root, 1), (wide){0, sticky});
    return scaled_integer(false, root, (x.exponent - odd) / 2 - bits);
}

static fp8ref_number compare(fp8ref_number a, fp8ref_number b) {
    a.negative &= a.kind != KIND_ZERO;
    b.negative &= b.kind != KIND_ZERO;
    return scaled_integer(false, (wide){0, (uint64_t)(FP8REF_EQUAL - less(a, b) + less(b, a))}, 0);
}

static fp8ref_number operate(const fp8ref_formula *f, const fp8ref_number *x, unsigned *flags) {
    switch (f->operation) {
        case FP8REF_ADD: return fp8ref_add(x[0], x[1], &f->mode);
        case FP8REF_SUBTRACT:
            return fp8ref_add(x[0], with_negative(x[1], !x[1].negative), &f->mode);
        case FP8REF_MULTIPLY: return multiply(x[0], x[1]);
        case FP8REF_DIVIDE: return divide(x[0], x[1], f->to.p3109, flags);
        case FP8REF_SQRT: return square_root(x[0], deciding_bits(&f->to, &f->mode));
        case FP8REF_FMA: return fp8ref_add(multiply(x[0], x[1]), x[2], &f->mode);
        default: break;
    }
    if (is_nan(x[0]) || is_nan(x[1]))
        return propagated(x[0], x[1]);
    if (f->operation == FP8REF_COMPARE)
        return compare(x[0], x[1]);
    return less(x[0], x[1]) == (f->operation == FP8REF_MINIMUM) ? x[0] : x[1];
}

fp8ref_formula fp8ref_formula_of(fp8ref_operation operation, const fp8ref_layout *from,
                                 const fp8ref_layout *to, const fp8ref_mode *mode) {
    static const fp8ref_format orderings = {.exponent_bits = 1,
                                            .mantissa_bits = 1,
                                            .specials = FP8REF_SPECIALS_FN,
                                            .is_unsigned = true};
    fp8ref_formula formula = {.operation = operation, .mode = *mode};
    for (int k = 0; k < operand_count(operation); k++)
        formula.from[k] = from[k];
    if (operation == FP8REF_COMPARE) {
        formula.to = fp8ref_layout_of(&orderings);
        formula.mode = reading_mode(mode);
    } else {
        formula.to = *to;
    }
    return formula;
}

fp8ref_result fp8ref_evaluate(const fp8ref_formula *f, const uint64_t *codes, uint64_t random) {
    fp8ref_number x[3] = {0};
    for (int k = 0; k < operand_count(f->operation); k++) {
        if (codes[k] > low_bits(f->from[k].bits))
            return (fp8ref_result){0, FP8REF_ERROR_CODE};
        x[k] = fp8ref_unpack(&f->from[k], &f->mode, codes[k]);
    }
    unsigned flags = 0;
    fp8ref_result result = fp8ref_round_pack(&f->to, &f->mode, operate(f, x, &flags), random);
    result.flags |= flags;
    return result;
}
