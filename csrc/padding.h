/* A tail shorter than a vector goes through the kernels as a padded copy. */
#ifndef FP8REF_PADDING_H
#define FP8REF_PADDING_H

#include <string.h>

#include "convert.h"

/* So few elements are not worth the copying, and go to the scalar routine. */
enum { FEW = 4 };

/* A vector's count of the narrowest elements, at the size of the widest. */
typedef struct {
    _Alignas(MAX_VECTOR_BYTES) char bytes[8 * MAX_VECTOR_BYTES];
} padded;

/* Fills the rest of `total` bytes with copies of those already filled. */
static inline void repeat(void *bytes, size_t filled, size_t total) {
    for (; filled < total; filled *= 2)
        memcpy((char *)bytes + filled, bytes, smaller(filled, total - filled));
}

/* Repeats `count` elements until there are `lanes`. Zeros would not do: a kernel may decline them,
 * and it declines a repeat only where it would the original. */
static inline const char *pad(padded *copy, const char *elements, int size, size_t count,
                              size_t lanes) {
    memcpy(copy->bytes, elements, count * (size_t)size);
    repeat(copy->bytes, count * (size_t)size, lanes * (size_t)size);
    return copy->bytes;
}

typedef struct {
    padded source, random, codes, flags;
} padded_arrays;

static inline fp8ref_conversion_arrays pad_arrays(padded_arrays *copy,
                                                  const fp8ref_conversion *plan,
                                                  fp8ref_conversion_arrays a, size_t count,
                                                  size_t lanes) {
    return (fp8ref_conversion_arrays){
        .source = copy->source.bytes, /* for the caller to fill, if it has one */
        .random = a.random ? pad(&copy->random, a.random, plan->random_size, count, lanes) : NULL,
        .codes = copy->codes.bytes,
        .flags = a.flags ? (uint8_t *)copy->flags.bytes : NULL,
    };
}

static inline void copy_results(const padded_arrays *copy, const fp8ref_conversion *plan,
                                fp8ref_conversion_arrays a, size_t count) {
    memcpy(a.codes, copy->codes.bytes, count * (size_t)plan->to.size);
    if (a.flags)
        memcpy(a.flags, copy->flags.bytes, count);
}

#endif
