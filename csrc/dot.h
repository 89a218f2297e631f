/* Sums of products of floats, for matmul. */
#ifndef FP8REF_DOT_H
#define FP8REF_DOT_H

#include "loop.h"

/* sums += a x b for stacks of `batches` matrices, a group at a time, with `rounding` applied in
 * place after each. Every value must fit float32. Returns the error that stopped it, or 0. */
unsigned fp8ref_aligned_products(const fp8ref_target *target, const fp8ref_group *group,
                                 const fp8ref_loop *rounding, size_t batches, const char *a,
                                 const char *b, char *sums);

/* c plus the products of finite doubles, exactly, rounded to odd. A zero sum is +0. Strides are in
 * bytes. */
double fp8ref_exact_dot(const char *a, ptrdiff_t a_stride, const char *b, ptrdiff_t b_stride,
                        size_t depth, double c);

#endif
