/* Arithmetic on codes: the exact result, rounded once. */
#ifndef FP8REF_ARITHMETIC_H
#define FP8REF_ARITHMETIC_H

#include "convert.h"

typedef struct {
    fp8ref_operation operation;
    fp8ref_layout from[3], to;
    fp8ref_mode mode;
} fp8ref_formula;

/* A comparison gives 0, 1, 2 or NaN, in a format whose codes for those are fp8ref_ordering's. */
fp8ref_formula fp8ref_formula_of(fp8ref_operation operation, const fp8ref_layout *from,
                                 const fp8ref_layout *to, const fp8ref_mode *mode);

/* Operands have at most 32 bits, except that those of a sum may be float64. */
fp8ref_result fp8ref_evaluate(const fp8ref_formula *formula, const uint64_t *codes,
                              uint64_t random);

/* For arrays: decode to native floats, operate on those, and encode. */
typedef struct {
    fp8ref_formula formula;
    bool vectorised;
    bool as_they_are; /* `step` takes the operands and gives the results, with no converting */
    fp8ref_decoder decoders[3];
    fp8ref_operator step;
    fp8ref_conversion rounding;
} fp8ref_arithmetic;

void fp8ref_plan_arithmetic(fp8ref_arithmetic *plan, const fp8ref_target *target,
                            const fp8ref_formula *formula, int random_size, bool flags);

/* `arrays.source` is not used. Returns the error that stopped it, or 0. */
unsigned fp8ref_run_arithmetic(const fp8ref_arithmetic *plan, const char *const *operands,
                               fp8ref_conversion_arrays arrays, size_t count);

#endif
