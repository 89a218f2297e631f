/* The primitives that AVX2 and AVX-512 spell alike. The including file defines `machine_vector`,
 * INTRINSIC to give a name its prefix, and ROUNDING for the one name that differs. */

#define APPLY(name, a, b) ((u8v)INTRINSIC(name)((machine_vector)(a), (machine_vector)(b)))

INLINE u8v unsigned_min(int bits, u8v a, u8v b) {
    return bits == 8    ? APPLY(min_epu8, a, b)
           : bits == 16 ? APPLY(min_epu16, a, b)
                        : APPLY(min_epu32, a, b);
}

INLINE u8v unsigned_max(int bits, u8v a, u8v b) {
    return bits == 8    ? APPLY(max_epu8, a, b)
           : bits == 16 ? APPLY(max_epu16, a, b)
                        : APPLY(max_epu32, a, b);
}

/* a - b, or zero if that is negative. */
INLINE u8v unsigned_excess(int bits, u8v a, u8v b) {
    return bits == 8    ? APPLY(subs_epu8, a, b)
           : bits == 16 ? APPLY(subs_epu16, a, b)
                        : (u8v)((u32v)unsigned_max(32, a, b) - (u32v)b);
}

/* Entry `base + index` of a 16-entry table, or zero past its end. */
INLINE u8v look_up(u8v table, int base, u8v index) {
    return APPLY(shuffle_epi8, table, APPLY(adds_epu8, index, INTRINSIC(set1_epi8)(0x70 + base)));
}

INLINE u64v multiply_low_halves(u64v a, u64v b) {
    return (u64v)APPLY(mul_epu32, a, b);
}

INLINE u8v square_root(int bits, u8v v) {
    return bits == 32 ? (u8v)INTRINSIC(sqrt_ps)((f32v)v) : (u8v)INTRINSIC(sqrt_pd)((f64v)v);
}

INLINE u8v round_to_integer(int bits, u8v v, fp8ref_rounding rounding) {
#define ROUND(direction)                                                                           \
    (bits == 32 ? (u8v)ROUNDING(ps)((f32v)v, direction) : (u8v)ROUNDING(pd)((f64v)v, direction))
    switch (rounding) {
        case FP8REF_TOWARD_ZERO: return ROUND(_MM_FROUND_TO_ZERO);
        case FP8REF_TOWARD_POSITIVE: return ROUND(_MM_FROUND_TO_POS_INF);
        case FP8REF_TOWARD_NEGATIVE: return ROUND(_MM_FROUND_TO_NEG_INF);
        default: return ROUND(_MM_FROUND_TO_NEAREST_INT);
    }
#undef ROUND
}

typedef unsigned float_state;

/* Nearest-even, with no flushing and no traps. */
INLINE float_state enter_default_float_state(void) {
    enum { EVERY_TRAP_MASKED = 0x1F80 };
    float_state saved = _mm_getcsr();
    _mm_setcsr(EVERY_TRAP_MASKED);
    return saved;
}

INLINE void restore_float_state(float_state saved) {
    _mm_setcsr(saved);
}

/* The width of lanes changes cheaply only within each 128 bits, so unzip and zip shuffle the lanes:
 * one `gather` after all the unzips puts them back in order, as does one `scatter` before all the
 * zips. */

/* The high and low `bits` of each double-width lane of a, then of b. */
INLINE pair unzip(int bits, u8v a, u8v b) {
    static const uint8_t low_first[2][16] = {
        {0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15},
        {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15},
    };
    if (bits == 32)
        return (pair){(u8v)INTRINSIC(shuffle_ps)((f32v)a, (f32v)b, 0xDD),
                      (u8v)INTRINSIC(shuffle_ps)((f32v)a, (f32v)b, 0x88)};
    a = APPLY(shuffle_epi8, a, repeat_table(low_first[bits / 16]));
    b = APPLY(shuffle_epi8, b, repeat_table(low_first[bits / 16]));
    return (pair){APPLY(unpackhi_epi64, a, b), APPLY(unpacklo_epi64, a, b)};
}

/* The top two bytes of each 32-bit lane in four vectors, with a sticky bit for the other two. */
INLINE pair top_bytes(const char *words) {
    static const uint8_t by_rank[16] = {3, 7, 11, 15, 2, 6, 10, 14, 0, 1, 4, 5, 8, 9, 12, 13};
    u8v v[4];
    for (int i = 0; i < 4; i++)
        v[i] = APPLY(shuffle_epi8, load(words + i * VECTOR_BYTES), repeat_table(by_rank));
    u8v first = APPLY(unpacklo_epi32, v[0], v[1]), second = APPLY(unpacklo_epi32, v[2], v[3]);
    /* Packing saturates, so it keeps what is not zero from becoming zero. */
    u8v rest =
        APPLY(packs_epi16, APPLY(unpackhi_epi64, v[0], v[1]), APPLY(unpackhi_epi64, v[2], v[3]));
    return (pair){APPLY(unpacklo_epi64, first, second),
                  APPLY(unpackhi_epi64, first, second) | unsigned_min(8, rest, (u8v){0} + 1)};
}

/* The inverse of unzip: `low` comes first in memory. */
INLINE pair zip(int bits, u8v high, u8v low) {
    switch (bits) {
        case 8: return (pair){APPLY(unpackhi_epi8, low, high), APPLY(unpacklo_epi8, low, high)};
        case 16: return (pair){APPLY(unpackhi_epi16, low, high), APPLY(unpacklo_epi16, low, high)};
        case 32: return (pair){APPLY(unpackhi_epi32, low, high), APPLY(unpacklo_epi32, low, high)};
        default: return (pair){APPLY(unpackhi_epi64, low, high), APPLY(unpacklo_epi64, low, high)};
    }
}
