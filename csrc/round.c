/* Exact numbers to codes. Every kernel is a faster statement of this file. */
#include "number.h"

/* One value being rounded. */
typedef struct {
    const fp8ref_layout *layout;
    const fp8ref_mode *mode;
    fp8ref_number x;
    uint64_t random;
} rounding;

/* P3109's three rules each ask whether fraction + R/2^N, plus a little, reaches 1. B adds half a
 * step of R. So does C, but its ties go to the even sum, so they stay down when R is odd. */
static bool chance_rounds_up(const rounding *r, wide fraction) {
    int bits = r->mode->random_bits;
    wide addend = wide_shift_left((wide){0, r->random}, 128 - bits);
    if (r->mode->rounding != FP8REF_STOCHASTIC_A)
        addend = wide_add(addend, wide_shift_left((wide){0, 1}, 127 - bits));
    if (r->mode->rounding == FP8REF_STOCHASTIC_C)
        addend = wide_subtract(addend, (wide){0, r->random & 1});
    return wide_less(wide_add(fraction, addend), fraction);
}

/* Whether a magnitude that lies `fraction` of a step above a code goes to the next code. */
static inline bool rounds_up(const rounding *r, wide fraction, bool odd) {
    const wide half = {(uint64_t)1 << 63, 0};
    bool inexact = !wide_is_zero(fraction);
    switch (r->mode->rounding) {
        case FP8REF_NEAREST_EVEN: return wide_less(half, (wide){fraction.high, fraction.low | odd});
        case FP8REF_NEAREST_AWAY: return !wide_less(fraction, half);
        case FP8REF_NEAREST_ZERO: return wide_less(half, fraction);
        case FP8REF_TOWARD_ZERO: return false;
        case FP8REF_TOWARD_POSITIVE: return inexact & !r->x.negative;
        case FP8REF_TOWARD_NEGATIVE: return inexact & r->x.negative;
        case FP8REF_TO_ODD: return inexact & !odd;
        default: return chance_rounds_up(r, fraction);
    }
}

/* Keeps the significand's top `precision` bits, which may be none or fewer, adds them to `base`
 * and rounds. A carry out of the mantissa lands in the exponent, where it belongs. */
static inline uint64_t round_to_precision(const rounding *r, int precision, uint64_t base,
                                          bool *inexact) {
    wide significand = r->x.significand, fraction;
    if (precision > 0) {
        base += significand.high >> (64 - precision);
        fraction = wide_shift_left(significand, precision);
    } else {
        fraction = wide_shift_right_sticky(significand, -precision);
    }
    *inexact = !wide_is_zero(fraction);
    return base + rounds_up(r, fraction, base & 1);
}

/* The magnitude code at full precision, counting on past the ends of the exponent field. */
static uint64_t round_unbounded(const rounding *r, bool *inexact) {
    int m = r->layout->mantissa_bits, biased = r->x.exponent + r->layout->bias;
    /* The significand's leading 1 brings the field up from biased - 1. */
    return round_to_precision(r, m + 1, (uint64_t)(biased - 1) << m, inexact);
}

/* The magnitude code and flags of a value below the smallest normal. */
static fp8ref_result round_tiny(const rounding *r) {
    const fp8ref_layout *layout = r->layout;
    const fp8ref_mode *mode = r->mode;
    int m = layout->mantissa_bits, below = layout->min_exponent - r->x.exponent;
    uint64_t smallest_normal = (uint64_t)(layout->bottom != FP8REF_BOTTOM_NORMAL) << m;
    bool inexact = true;
    bool tiny_after = below > 1 || round_unbounded(r, &inexact) != smallest_normal;

    if (mode->flush == FP8REF_FLUSH_BEFORE || (mode->flush == FP8REF_FLUSH_AFTER && tiny_after))
        return (fp8ref_result){0, FP8REF_UNDERFLOW | FP8REF_INEXACT};

    uint64_t magnitude = 0;
    switch (layout->bottom) {
        case FP8REF_BOTTOM_SUBNORMAL:
            magnitude = round_to_precision(r, m + 1 - below, 0, &inexact);
            break;
        case FP8REF_BOTTOM_ZERO: /* a single step, from zero to the smallest normal */
            magnitude = round_to_precision(r, 1 - below, 0, &inexact) << m;
            break;
        case FP8REF_BOTTOM_NORMAL: inexact = true;
    }
    bool underflow = inexact && (mode->tininess_before || tiny_after);
    return (fp8ref_result){magnitude, inexact * FP8REF_INEXACT | underflow * FP8REF_UNDERFLOW};
}

static fp8ref_result with_sign(const rounding *r, uint64_t magnitude, unsigned flags) {
    bool negative = r->x.negative & (magnitude || r->layout->negative_zero);
    return (fp8ref_result){magnitude | negative * r->layout->sign_bit, flags};
}

static fp8ref_result nan_result(const rounding *r, unsigned flags) {
    switch (r->mode->nan_rule) {
        case FP8REF_NAN_FIXED: return (fp8ref_result){r->mode->nan, flags};
        case FP8REF_NAN_SIGNED: return with_sign(r, r->mode->nan, flags);
        default:
            return with_sign(r, r->layout->nan, flags | (r->layout->nan ? 0 : FP8REF_ERROR_NO_NAN));
    }
}

/* The largest value if `clamp`; otherwise Inf, or the nearest thing that the format has. */
static fp8ref_result beyond_max(const rounding *r, bool clamp, unsigned flags) {
    if (clamp || r->layout->specials == FP8REF_SPECIALS_NONE)
        return with_sign(r, r->layout->max_code, flags);
    return r->layout->infinity ? with_sign(r, r->layout->infinity, flags) : nan_result(r, flags);
}

/* A negative value in an unsigned format, or zero in a format without one. */
static fp8ref_result out_of_domain(const rounding *r, bool clamp) {
    return clamp ? with_sign(r, 0, FP8REF_INVALID) : nan_result(r, FP8REF_INVALID);
}

static bool rounds_inward(const rounding *r) {
    fp8ref_rounding inward = r->x.negative ? FP8REF_TOWARD_POSITIVE : FP8REF_TOWARD_NEGATIVE;
    return r->mode->rounding == inward || r->mode->rounding == FP8REF_TOWARD_ZERO;
}

static fp8ref_result pack_infinity(const rounding *r) {
    bool below_range = r->x.negative && !r->layout->sign_bit;
    /* P3109's SatPropagate keeps only the infinities that the format has. */
    bool missing = r->layout->p3109 && (below_range || !r->layout->infinity);
    bool clamp = r->mode->saturate == FP8REF_SATURATE_ALL || (r->mode->saturate && missing);
    return below_range ? out_of_domain(r, clamp) : beyond_max(r, clamp, 0);
}

static fp8ref_result pack_finite(const rounding *r) {
    const fp8ref_layout *layout = r->layout;
    fp8ref_result rounded = {UINT64_MAX, 0}; /* above the top binade, rounding changes nothing */
    if (r->x.exponent < layout->min_exponent) {
        rounded = round_tiny(r);
    } else if (r->x.exponent <= binade_of(layout, layout->max_code)) {
        bool inexact;
        rounded.code = round_unbounded(r, &inexact);
        rounded.flags = inexact * FP8REF_INEXACT;
    }

    /* P3109 rounds first, so that a negative value may still become zero. */
    if (r->x.negative && !layout->sign_bit && (rounded.code || !layout->p3109))
        return out_of_domain(r, r->mode->saturate || (layout->p3109 && rounds_inward(r)));

    if (rounded.code > layout->max_code) {
        /* SoftFloat's round-to-odd stops at the largest value; P3109's goes on to Inf. */
        bool stops = rounds_inward(r) || (r->mode->rounding == FP8REF_TO_ODD && !layout->p3109);
        return beyond_max(r, r->mode->saturate || stops, FP8REF_OVERFLOW | FP8REF_INEXACT);
    }
    return with_sign(r, rounded.code, rounded.flags);
}

fp8ref_result fp8ref_round_pack(const fp8ref_layout *layout, const fp8ref_mode *mode,
                                fp8ref_number x, uint64_t random) {
    rounding r = {layout, mode, x, random};
    r.x.negative &= !(mode->ignore_sign && !layout->sign_bit);
    switch (x.kind) {
        case KIND_FINITE: return pack_finite(&r);
        case KIND_INFINITE: return pack_infinity(&r);
        case KIND_ZERO:
            if (layout->bottom == FP8REF_BOTTOM_NORMAL)
                return out_of_domain(&r, mode->saturate || mode->ignore_sign);
            return with_sign(&r, 0, 0);
        default: return nan_result(&r, x.kind == KIND_SIGNALLING ? FP8REF_INVALID : 0);
    }
}
