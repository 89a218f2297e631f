/* Exact numbers: what every source unpacks to, and what is rounded. */
#ifndef FP8REF_NUMBER_H
#define FP8REF_NUMBER_H

#include "layout.h"
#include "wide.h"

typedef enum { KIND_ZERO, KIND_FINITE, KIND_INFINITE, KIND_NAN, KIND_SIGNALLING } fp8ref_kind;

/* A finite value is 1.f x 2^exponent, the 1 being the significand's top bit. Where 128 bits are
 * too few the lowest is sticky, which decides every rounding as the whole value would. */
typedef struct {
    fp8ref_kind kind;
    bool negative;
    int exponent;
    wide significand;
} fp8ref_number;

static inline bool is_nan(fp8ref_number x) {
    return x.kind >= KIND_NAN;
}

static inline fp8ref_number special_number(fp8ref_kind kind, bool negative) {
    return (fp8ref_number){.kind = kind, .negative = negative};
}

/* The number `integer` x 2^scale. */
static inline fp8ref_number scaled_integer(bool negative, wide integer, int scale) {
    if (wide_is_zero(integer))
        return special_number(KIND_ZERO, negative);
    int zeros = integer.high ? leading_zeros(integer.high) : 64 + leading_zeros(integer.low);
    return (fp8ref_number){KIND_FINITE, negative, scale + 127 - zeros,
                           wide_shift_left(integer, zeros)};
}

fp8ref_number fp8ref_unpack(const fp8ref_layout *layout, const fp8ref_mode *mode, uint64_t code);
fp8ref_number fp8ref_unpack_long_double(const void *value, const fp8ref_mode *mode);

/* For terms of at most 64 significant bits. The mode gives a zero its sign. */
fp8ref_number fp8ref_add(fp8ref_number a, fp8ref_number b, const fp8ref_mode *mode);

/* The one routine that decides a code. `random` matters only in the stochastic modes. */
fp8ref_result fp8ref_round_pack(const fp8ref_layout *layout, const fp8ref_mode *mode,
                                fp8ref_number x, uint64_t random);

static inline bool is_stochastic(const fp8ref_mode *mode) {
    return mode->rounding >= FP8REF_STOCHASTIC_A;
}

/* The part of a mode that bears on reading operands. */
static inline fp8ref_mode reading_mode(const fp8ref_mode *mode) {
    return (fp8ref_mode){.flush_inputs = mode->flush_inputs, .quiet_fp8 = mode->quiet_fp8};
}

/* Every point at which a result or a flag changes has at most this many significant bits. */
static inline int deciding_bits(const fp8ref_layout *layout, const fp8ref_mode *mode) {
    return layout->mantissa_bits + 2 + (is_stochastic(mode) ? mode->random_bits : 0);
}

#endif
