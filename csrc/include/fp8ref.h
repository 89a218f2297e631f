/* fp8ref: bit-exact minifloats. Bits in, bits and flags out; no global state. */
#ifndef FP8REF_H
#define FP8REF_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Where NaN and Inf sit. */
typedef enum {
    FP8REF_SPECIALS_IEEE,   /* the top exponent: Inf, then NaNs */
    FP8REF_SPECIALS_FN,     /* no Inf; the all-ones magnitude is NaN */
    FP8REF_SPECIALS_FNUZ,   /* no Inf; NaN takes the place of -0 */
    FP8REF_SPECIALS_NONE,   /* every code is a number */
    FP8REF_SPECIALS_P3109E, /* P3109 extended: one NaN, one zero, and Inf */
    FP8REF_SPECIALS_P3109F  /* P3109 finite: one NaN and one zero */
} fp8ref_specials;

/* What the codes with exponent field 0 mean. */
typedef enum {
    FP8REF_BOTTOM_SUBNORMAL,
    FP8REF_BOTTOM_ZERO,  /* they are all zero */
    FP8REF_BOTTOM_NORMAL /* an ordinary binade, so the format has no zero */
} fp8ref_bottom;

typedef struct {
    int exponent_bits;
    int mantissa_bits;
    int bias;
    fp8ref_specials specials;
    fp8ref_bottom bottom;
    bool is_unsigned;
    uint64_t codes_above_max; /* so many of the largest finite codes count as overflow */
} fp8ref_format;

typedef enum {
    FP8REF_NEAREST_EVEN,
    FP8REF_NEAREST_AWAY,
    FP8REF_NEAREST_ZERO,
    FP8REF_TOWARD_ZERO,
    FP8REF_TOWARD_POSITIVE,
    FP8REF_TOWARD_NEGATIVE,
    FP8REF_TO_ODD,
    FP8REF_STOCHASTIC_A,
    FP8REF_STOCHASTIC_B,
    FP8REF_STOCHASTIC_C
} fp8ref_rounding;

typedef enum {
    FP8REF_SATURATE_NONE,
    FP8REF_SATURATE_ALL,      /* overflow and Inf clamp */
    FP8REF_SATURATE_PROPAGATE /* overflow clamps, Inf does not */
} fp8ref_saturation;

typedef enum { FP8REF_FLUSH_NONE, FP8REF_FLUSH_BEFORE, FP8REF_FLUSH_AFTER } fp8ref_flush;

typedef enum {
    FP8REF_NAN_DEFAULT, /* the format's quiet NaN, with the operand's sign */
    FP8REF_NAN_FIXED,   /* `nan` */
    FP8REF_NAN_SIGNED   /* `nan`, with the operand's sign */
} fp8ref_nan_rule;

/* All zeros is IEEE 754's default: nearest-even, gradual underflow, tininess after rounding. */
typedef struct {
    fp8ref_rounding rounding;
    fp8ref_saturation saturate;
    fp8ref_flush flush;
    bool flush_inputs;
    bool tininess_before;
    bool ignore_sign; /* an unsigned format takes the magnitude, and clamps a zero that it lacks */
    bool quiet_fp8;   /* no NaN of 8 bits or fewer signals */
    fp8ref_nan_rule nan_rule;
    uint64_t nan;    /* must be 0 under FP8REF_NAN_DEFAULT */
    int random_bits; /* 1 to 64 in the stochastic modes */
} fp8ref_mode;

enum {
    /* IEEE 754's flags, in the order of TestFloat and RISC-V. */
    FP8REF_INEXACT = 1,
    FP8REF_UNDERFLOW = 2,
    FP8REF_OVERFLOW = 4,
    FP8REF_DIVIDE_BY_ZERO = 8,
    FP8REF_INVALID = 16,
    /* With one of these set there is no result. */
    FP8REF_ERROR_NO_NAN = 0x100, /* the result is NaN, and neither format nor mode has a code */
    FP8REF_ERROR_CODE = 0x200,   /* an operand is wider than its format */
    FP8REF_ERROR_RANDOM = 0x400, /* `random` is wider than random_bits */
    FP8REF_ERROR_SETUP = 0x800,  /* a format, mode or operation is missing or impossible */
    FP8REF_ERRORS = 0xFF00
};

typedef struct {
    uint64_t code;
    unsigned flags;
} fp8ref_result;

typedef enum {
    FP8REF_ADD,
    FP8REF_SUBTRACT,
    FP8REF_MULTIPLY,
    FP8REF_DIVIDE,
    FP8REF_SQRT,
    FP8REF_FMA, /* a * b + c */
    FP8REF_MINIMUM,
    FP8REF_MAXIMUM,
    FP8REF_COMPARE /* the result's code is an fp8ref_ordering, and `to` is ignored */
} fp8ref_operation;

typedef enum { FP8REF_LESS, FP8REF_EQUAL, FP8REF_GREATER, FP8REF_UNORDERED } fp8ref_ordering;

typedef struct {
    const fp8ref_format *format;
    uint64_t code;
} fp8ref_operand;

/* In every call, a NULL mode is the default one, and `random` matters only if it is stochastic. */

/* "e4m3", "e5m2", "bf16", "f64" and the other names that `fp8ref formats` lists first; else NULL.
 */
const fp8ref_format *fp8ref_format_named(const char *name);

fp8ref_result fp8ref_convert(const fp8ref_format *from, const fp8ref_format *to,
                             const fp8ref_mode *mode, uint64_t code, uint64_t random);

/* The exact result, rounded once. There are as many operands as the operation takes, and each
 * format has at most 32 bits. */
fp8ref_result fp8ref_compute(fp8ref_operation operation, const fp8ref_operand *operands,
                             const fp8ref_format *to, const fp8ref_mode *mode, uint64_t random);

/* fp8ref_convert on the fastest kernels that the CPU has. Each array has the smallest unsigned type
 * that holds its codes, or its random_bits; an array of float or double is one of "f32" or "f64"
 * codes. `flags` may be NULL. Returns the error that stopped it, or 0. */
unsigned fp8ref_convert_array(const fp8ref_format *from, const fp8ref_format *to,
                              const fp8ref_mode *mode, const void *codes, const void *random,
                              void *results, uint8_t *flags, size_t count);

#ifdef __cplusplus
}
#endif

#endif
