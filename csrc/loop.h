/* Elementwise work as NumPy hands it over: any strides, and some storage that kernels don't take.
 */
#ifndef FP8REF_LOOP_H
#define FP8REF_LOOP_H

#include "arithmetic.h"

enum { MAX_OPERANDS = 6 };

typedef enum {
    STORED_DIRECTLY,
    STORED_AS_INT64,      /* an input of codes, to be checked and narrowed */
    STORED_AS_LONG_DOUBLE /* an output of doubles, to be widened */
} fp8ref_storage;

typedef struct {
    int size; /* of an element, as `run` sees it */
    fp8ref_storage storage;
} fp8ref_column;

typedef struct fp8ref_loop {
    /* Works on contiguous arrays: the inputs, any random bits, the result, any flags. */
    unsigned (*run)(const struct fp8ref_loop *loop, char *const *arrays, size_t count);
    const void *plan;
    int inputs, outputs;
    fp8ref_column operands[MAX_OPERANDS];
} fp8ref_loop;

/* Returns the error that stopped it, or 0. */
unsigned fp8ref_run_loop(const fp8ref_loop *loop, char *const *arrays, const ptrdiff_t *strides,
                         size_t count);

/* Choices for `run`. The plan is one fp8ref_conversion; or two, the second taking the first's
 * codes. */
unsigned fp8ref_convert_once(const fp8ref_loop *loop, char *const *arrays, size_t count);
unsigned fp8ref_convert_twice(const fp8ref_loop *loop, char *const *arrays, size_t count);
/* Another, whose plan is an fp8ref_arithmetic. */
unsigned fp8ref_compute_once(const fp8ref_loop *loop, char *const *arrays, size_t count);

#endif
