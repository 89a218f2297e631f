/* The list of instruction sets, and the scalar one that every CPU has. */
#include "kernels.h"

typedef uint64_t philox_word;

static inline uint64_t multiply_low_halves(uint64_t a, uint64_t b) {
    return (a & UINT32_MAX) * (b & UINT32_MAX);
}

#include "philox.h"

static void scalar_philox(const uint64_t seed[2], uint64_t first, void *blocks, size_t count) {
    uint8_t *bytes = blocks;
    for (size_t i = 0; i < count; i++) {
        uint64_t halves[2];
        philox_block(seed, first + i, halves);
        for (int byte = 0; byte < 16; byte++)
            *bytes++ = (uint8_t)(halves[byte / 8] >> byte % 8 * 8);
    }
}

static bool always(void) {
    return true;
}

static const fp8ref_target scalar = {.name = "scalar", .supported = always, .philox = scalar_philox};

static const fp8ref_target *const best_first[] = {
#ifdef FP8REF_HAS_AVX2
    &fp8ref_avx2,
#endif
    &scalar,
};

const fp8ref_target *fp8ref_target_at(int index) {
    for (size_t i = 0; i < sizeof best_first / sizeof *best_first; i++)
        if (best_first[i]->supported() && index-- == 0)
            return best_first[i];
    return NULL;
}
