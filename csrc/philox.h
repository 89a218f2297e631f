/* Philox4x32-10, of Salmon, Moraes, Dror and Shaw (SC11), over scalars or vectors alike.
 *
 * The including file defines `philox_word`, whose lanes have 64 bits, and `multiply_low_halves`.
 * Each 32-bit word of the state sits in the low half of a lane, below bits that are ignored. */

/* The key is seed[0]; the counter is `block`, then seed[1]. Gives the block's two halves. */
static inline void philox_block(const uint64_t seed[2], philox_word block, philox_word halves[2]) {
    const philox_word zero = {0};
    uint32_t key0 = (uint32_t)seed[0], key1 = (uint32_t)(seed[0] >> 32);
    philox_word x0 = block, x1 = block >> 32, x2 = zero + seed[1], x3 = x2 >> 32;
    for (int round = 0; round < 10; round++, key0 += 0x9E3779B9, key1 += 0xBB67AE85) {
        philox_word first = multiply_low_halves(x0, zero + 0xD2511F53);
        philox_word second = multiply_low_halves(x2, zero + 0xCD9E8D57);
        x0 = second >> 32 ^ (x1 ^ key0);
        x2 = first >> 32 ^ (x3 ^ key1);
        x1 = second;
        x3 = first;
    }
    halves[0] = (x0 & UINT32_MAX) | x1 << 32;
    halves[1] = (x2 & UINT32_MAX) | x3 << 32;
}
