/* A short cut through encode.h, for zeros and for values that are normal in both formats. Those
 * all shift by the same count, and none overflows. Included after encode.h, for 16 and 32 bits. */

#ifndef FP8REF_NORMALS_H
#define FP8REF_NORMALS_H
#define normals_loop PER_WIDTH(normals_loop)
#define normals_from PER_WIDTH(normals_from)
#endif

INLINE size_t normals_loop(const fp8ref_encoder *plan, variant v, fp8ref_movement movement,
                           int float_bits, const char *floats, char *codes, uint8_t *flags,
                           size_t count) {
    const fp8ref_encoder k = *plan;
    const fp8ref_normals n = k.normals;
    const int vectors = float_bits / LANE_BITS;
    size_t i = 0;
    for (; i + LANE_COUNT <= count; i += LANE_COUNT) {
        pair parts = load_top(LANE_BITS, floats + i * (size_t)(float_bits / 8), vectors);
        lanes high = (lanes)parts.high, low = (lanes)parts.low;
        lanes rest = high & (lane)n.magnitude_mask, zero = {0};
        if (movement != MOVES_NOT) {
            rest -= (lane)n.first;
            zero = equal((high & (lane)n.zero_mask) | low, 0);
        }
        if (__builtin_expect(any(excess(rest, all(n.span)) & ~zero), 0))
            break;

        if (movement == MOVES_LEFT) {
            parts = shift_apart(LANE_BITS, (u8v)low, LANE_BITS - n.shift, (u8v){0});
            parts.high |= shift_all_left(LANE_BITS, (u8v)rest, n.shift);
        } else if (movement == MOVES_RIGHT) {
            parts = shift_apart(LANE_BITS, (u8v)rest, -n.shift, (u8v){0});
            parts.low |= (u8v)lesser(low, all(1));
        }
        fields x = {.negative = top_bit_set(high)};
        lanes code = (lanes)parts.high, dropped = (lanes)parts.low;
        if (movement != MOVES_NOT)
            code = ((code + (lane)n.first_code) & ~zero) | (x.negative & (lane)k.sign_bit);
        code -= rounds_up(&k, v, x, code, dropped, 0, NULL);
        store(codes + i * sizeof(lane), gather(vectors, (u8v)code));
        if (flags) {
            lanes inexact = ~equal(dropped, 0) & FP8REF_INEXACT;
            store_narrowed(LANE_BITS, flags + i, gather(vectors, (u8v)inexact), 1);
        }
    }
    return i;
}

INLINE size_t normals_from(const fp8ref_encoder *k, int float_bits, const void *floats, void *codes,
                           uint8_t *flags, size_t count) {
    if (LANE_BITS > float_bits)
        return 0;
#define ENCODE(movement)                                                                           \
    case movement:                                                                                 \
        return k->normals.to_even ? normals_loop(k, (variant){TO_EVEN, true}, movement,            \
                                                 float_bits, floats, codes, NULL, count)           \
                                  : normals_loop(k, (variant){BY_THRESHOLD, true}, movement,       \
                                                 float_bits, floats, codes, flags, count)
    switch (k->normals.movement) {
        ENCODE(MOVES_LEFT);
        ENCODE(MOVES_RIGHT);
        ENCODE(MOVES_NOT);
        default: return 0;
    }
#undef ENCODE
}

static size_t PER_WIDTH(encode_normals)(const fp8ref_encoder *k, const void *floats, void *codes,
                                        uint8_t *flags, size_t count) {
    switch (k->source_size) {
        case 2: return normals_from(k, 16, floats, codes, flags, count);
        case 4: return normals_from(k, 32, floats, codes, flags, count);
        default: return normals_from(k, 64, floats, codes, flags, count);
    }
}
