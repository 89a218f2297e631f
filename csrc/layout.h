/* The constants that follow from a format's description. */
#ifndef FP8REF_LAYOUT_H
#define FP8REF_LAYOUT_H

#include <stddef.h>

#include "contraction.h"
#include "include/fp8ref.h"

typedef struct {
    int bits;
    int size; /* bytes of the smallest unsigned integer that holds a code */
    int exponent_bits, mantissa_bits, bias;
    int min_exponent; /* of the smallest normal value */
    fp8ref_specials specials;
    fp8ref_bottom bottom;
    uint64_t sign_bit; /* 0 when unsigned */
    uint64_t magnitude_mask;
    uint64_t top_finite; /* the largest magnitude that decodes to a number */
    uint64_t max_code;   /* the largest magnitude that rounding delivers */
    uint64_t infinity;   /* 0 when there is none */
    uint64_t nan;        /* the default one; 0 when there is none */
    bool negative_zero;
    bool p3109;
} fp8ref_layout;

fp8ref_layout fp8ref_layout_of(const fp8ref_format *format);
bool fp8ref_same_codes(const fp8ref_layout *a, const fp8ref_layout *b);
/* Whether `outer` has every finite magnitude of `inner`. */
bool fp8ref_holds(const fp8ref_layout *outer, const fp8ref_layout *inner);

/* The formats that machines compute in, narrowest first. Kernels read and write these directly. */
typedef enum { NATIVE_BF16, NATIVE_F16, NATIVE_F32, NATIVE_F64, NOT_NATIVE } fp8ref_native;

fp8ref_layout fp8ref_native_layout(fp8ref_native native);
fp8ref_native fp8ref_native_of(const fp8ref_layout *layout);

/* The exponent of the binade that holds a magnitude; subnormals count as the lowest normal. */
static inline int binade_of(const fp8ref_layout *layout, uint64_t magnitude) {
    int exponent = (int)(magnitude >> layout->mantissa_bits) - layout->bias;
    return exponent > layout->min_exponent ? exponent : layout->min_exponent;
}

static inline int size_for_bits(int bits) {
    return 1 << ((bits > 8) + (bits > 16) + (bits > 32));
}

static inline uint64_t load_code(const void *codes, size_t index, int size) {
    switch (size) {
        case 1: return ((const uint8_t *)codes)[index];
        case 2: return ((const uint16_t *)codes)[index];
        case 4: return ((const uint32_t *)codes)[index];
        default: return ((const uint64_t *)codes)[index];
    }
}

static inline void store_code(void *codes, size_t index, int size, uint64_t code) {
    switch (size) {
        case 1: ((uint8_t *)codes)[index] = (uint8_t)code; break;
        case 2: ((uint16_t *)codes)[index] = (uint16_t)code; break;
        case 4: ((uint32_t *)codes)[index] = (uint32_t)code; break;
        default: ((uint64_t *)codes)[index] = code;
    }
}

#endif
