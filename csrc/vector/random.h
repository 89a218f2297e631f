/* Random bits for stochastic rounding: making them, and lining them up with the dropped bits. */

typedef u64v philox_word;
#include "../philox.h"

static void philox(const uint64_t seed[2], uint64_t first, void *blocks, size_t count) {
    enum { BLOCKS = VECTOR_BYTES / 8 };
    const uint64_t key[2] = {seed[0], seed[1]};
    u64v counter;
    for (int i = 0; i < BLOCKS; i++)
        counter[i] = first + (uint64_t)i;
    counter = (u64v)scatter(2, (u8v)counter);

    for (size_t i = 0; i < count; i += BLOCKS, counter += BLOCKS) {
        u64v halves[2];
        philox_block(key, counter, halves);
        pair bytes = zip(64, (u8v)halves[1], (u8v)halves[0]);
        store((char *)blocks + 16 * i, bytes.low);
        store((char *)blocks + 16 * i + VECTOR_BYTES, bytes.high);
    }
}

INLINE u32v addend_of(const fp8ref_mode *mode, u32v random, int bits, int lane_bits) {
    u32v zero = {0};
    if (bits >= lane_bits)
        return random >> (zero + (uint32_t)(bits - lane_bits));
    u32v addend = random << (zero + (uint32_t)(lane_bits - bits));
    if (mode->rounding != FP8REF_STOCHASTIC_A)
        addend += (uint32_t)1 << (lane_bits - bits - 1);
    return mode->rounding == FP8REF_STOCHASTIC_C ? addend - (random & 1) : addend;
}

/* The top `lane_bits` of the addend in round.c's chance_rounds_up, for whole vectors. */
static bool make_addends(const fp8ref_mode *plan, const void *random, int random_size,
                         void *addends, int lane_bits, size_t count) {
    const fp8ref_mode mode = *plan;
    const int bits = mode.random_bits, beyond_32 = bits > 32 ? bits - 32 : 0;
    u32v seen = {0}, seen_high = {0};
    for (size_t i = 0; i + VECTOR_BYTES / 4 <= count; i += VECTOR_BYTES / 4) {
        const char *source = (const char *)random + i * (size_t)random_size;
        u32v word;
        if (random_size < 8) {
            seen |= word = load_widened(source, random_size);
            word = beyond_32 < 32 ? word >> beyond_32 : (u32v){0};
        } else {
            u64v a = (u64v)load(source), b = (u64v)load(source + VECTOR_BYTES);
            pair whole = unzip(32, (u8v)a, (u8v)b);
            seen |= (u32v)whole.low;
            seen_high |= (u32v)whole.high;
            word = (u32v)gather(2, unzip(32, (u8v)(a >> beyond_32), (u8v)(b >> beyond_32)).low);
        }
        store_narrowed(32, (char *)addends + i * (size_t)(lane_bits / 8),
                       (u8v)addend_of(&mode, word, bits - beyond_32, lane_bits), lane_bits / 8);
    }
    uint64_t stray = ~low_bits(bits);
    return !any_set((u8v)((seen & (uint32_t)stray) | (seen_high & (uint32_t)(stray >> 32))));
}
