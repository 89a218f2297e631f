/* Random bits for stochastic rounding: making them, and fitting them to lanes. */

typedef u64v philox_word;
#include "../philox.h"

static void philox(const uint64_t seed[2], uint64_t first, void *blocks, size_t count) {
    enum { BLOCKS = VECTOR_BYTES / 8 };
    const uint64_t key[2] = {seed[0], seed[1]};
    u64v counter;
    for (int i = 0; i < BLOCKS; i++)
        counter[i] = first + (uint64_t)i;
    counter = (u64v)scatter(2, (u8v)counter);

    for (char *bytes = blocks; count; count -= PHILOX_WAYS * BLOCKS) {
        u64v state[PHILOX_WAYS][4];
        for (int way = 0; way < PHILOX_WAYS; way++, counter += BLOCKS)
            state[way][0] = counter;
        philox_blocks(key, state);
        for (int way = 0; way < PHILOX_WAYS; way++, bytes += 2 * VECTOR_BYTES) {
            pair zipped = zip(64, (u8v)state[way][1], (u8v)state[way][0]);
            store(bytes, zipped.low);
            store(bytes + VECTOR_BYTES, zipped.high);
        }
    }
}

static bool fit_random(const void *random, int random_size, int bits, void *fitted, int lane_bits,
                       size_t count) {
    const int spare = bits > lane_bits ? bits - lane_bits : 0;
    u32v seen = {0}, seen_high = {0};
    for (size_t i = 0; i + VECTOR_BYTES / 4 <= count; i += VECTOR_BYTES / 4) {
        const char *source = (const char *)random + i * (size_t)random_size;
        u32v word;
        if (random_size < 8) {
            seen |= word = load_widened(source, random_size);
            word = spare < 32 ? word >> spare : (u32v){0};
        } else {
            u64v a = (u64v)load(source), b = (u64v)load(source + VECTOR_BYTES);
            pair whole = unzip(32, (u8v)a, (u8v)b);
            seen |= (u32v)whole.low;
            seen_high |= (u32v)whole.high;
            word = (u32v)gather(2, unzip(32, (u8v)(a >> spare), (u8v)(b >> spare)).low);
        }
        store_narrowed(32, (char *)fitted + i * (size_t)(lane_bits / 8), (u8v)word, lane_bits / 8);
    }
    uint64_t stray = ~low_bits(bits);
    return !any_set((u8v)((seen & (uint32_t)stray) | (seen_high & (uint32_t)(stray >> 32))));
}
