/* The list of instruction sets, and the scalar one that every CPU has. */
#include "kernels.h"

#define INLINE static inline
typedef uint64_t philox_word;

static inline uint64_t multiply_low_halves(uint64_t a, uint64_t b) {
    return (a & UINT32_MAX) * (b & UINT32_MAX);
}

#include "block_loops.h"
#include "philox.h"

static void scalar_philox(const uint64_t seed[2], uint64_t first, void *blocks, size_t count) {
    uint8_t *bytes = blocks;
    for (; count; count -= PHILOX_WAYS) {
        uint64_t state[PHILOX_WAYS][4];
        for (int way = 0; way < PHILOX_WAYS; way++)
            state[way][0] = first++;
        philox_blocks(seed, state);
        for (int byte = 0; byte < 16 * PHILOX_WAYS; byte++)
            *bytes++ = (uint8_t)(state[byte / 16][byte / 8 % 2] >> byte % 8 * 8);
    }
}

static bool always(void) {
    return true;
}

static const fp8ref_target scalar = {.name = "scalar",
                                     .supported = always,
                                     .raise_maxima = raise_maxima,
                                     .scale_blocks = scale_blocks,
                                     .philox = scalar_philox};

static const fp8ref_target *const best_first[] = {
#ifdef FP8REF_HAS_X86
    &fp8ref_avx512,
    &fp8ref_avx2,
#endif
#ifdef FP8REF_HAS_NEON
    &fp8ref_neon,
#endif
    &scalar,
};

const fp8ref_target *fp8ref_target_at(int index) {
    for (size_t i = 0; i < sizeof best_first / sizeof *best_first; i++)
        if (best_first[i]->supported() && index-- == 0)
            return best_first[i];
    return NULL;
}
