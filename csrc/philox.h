/* Philox4x32-10, of Salmon, Moraes, Dror and Shaw (SC11), over scalars or vectors alike.
 *
 * The including file defines INLINE, `multiply_low_halves`, and `philox_word`, with 64-bit lanes.
 * Each 32-bit word of the state sits in the low half of a lane, below bits that are ignored. */

/* Each round waits on the last, so several blocks go through side by side. */
enum { PHILOX_WAYS = 4 };

/* The key is seed[0]; the counter is a block's number, then seed[1]. Each row of `state` comes with
 * the number in its first word, and leaves with the block's two halves in its first two. */
INLINE void philox_blocks(const uint64_t seed[2], philox_word state[PHILOX_WAYS][4]) {
    const philox_word zero = {0};
    uint32_t key0 = (uint32_t)seed[0], key1 = (uint32_t)(seed[0] >> 32);
    for (int way = 0; way < PHILOX_WAYS; way++) {
        philox_word *x = state[way];
        x[1] = x[0] >> 32, x[2] = zero + seed[1], x[3] = x[2] >> 32;
    }
#ifdef __GNUC__
#pragma GCC unroll 10
#endif
    for (int round = 0; round < 10; round++, key0 += 0x9E3779B9, key1 += 0xBB67AE85)
        for (int way = 0; way < PHILOX_WAYS; way++) {
            philox_word *x = state[way];
            philox_word first = multiply_low_halves(x[0], zero + 0xD2511F53);
            philox_word second = multiply_low_halves(x[2], zero + 0xCD9E8D57);
            x[0] = second >> 32 ^ (x[1] ^ key0), x[1] = second;
            x[2] = first >> 32 ^ (x[3] ^ key1), x[3] = first;
        }
    for (int way = 0; way < PHILOX_WAYS; way++) {
        philox_word *x = state[way];
        x[0] = (x[0] & UINT32_MAX) | x[1] << 32;
        x[1] = (x[2] & UINT32_MAX) | x[3] << 32;
    }
}
