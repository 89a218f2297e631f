/* The AVX2 target: these primitives, then the kernels that all targets share.
 * A primitive's `bits` is the lane width, and is a constant wherever it is inlined. */
#include "../kernels.h"

#ifdef FP8REF_HAS_AVX2
#include <immintrin.h>

static bool supported(void) {
    return __builtin_cpu_supports("avx2");
}

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2"))), apply_to = function)
#else
#pragma GCC target("avx2")
#endif

#define VECTOR_BYTES 32
#include "types.h"

#define APPLY(intrinsic, a, b) ((u8v)_mm256_##intrinsic((__m256i)(a), (__m256i)(b)))

INLINE bool any_set(u8v v) {
    return !_mm256_testz_si256((__m256i)v, (__m256i)v);
}

/* Each lane of a mask is all ones or all zeros. */
INLINE u8v select_bytes(u8v mask, u8v if_set, u8v if_clear) {
    return (u8v)_mm256_blendv_epi8((__m256i)if_clear, (__m256i)if_set, (__m256i)mask);
}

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

INLINE uint32_t largest_lane(u32v v) {
    __m128i m =
        _mm_max_epu32(_mm256_castsi256_si128((__m256i)v), _mm256_extracti128_si256((__m256i)v, 1));
    m = _mm_max_epu32(m, _mm_shuffle_epi32(m, 0x4E));
    return (uint32_t)_mm_cvtsi128_si32(_mm_max_epu32(m, _mm_shuffle_epi32(m, 0xB1)));
}

/* a - b, or zero if that is negative. */
INLINE u8v unsigned_excess(int bits, u8v a, u8v b) {
    return bits == 8    ? APPLY(subs_epu8, a, b)
           : bits == 16 ? APPLY(subs_epu16, a, b)
                        : APPLY(sub_epi32, unsigned_max(32, a, b), b);
}

/* Every lane by the same count. No set bit may leave its lane. */
INLINE u8v shift_all_left(int bits, u8v v, int count) {
    if (bits == 32)
        return APPLY(sllv_epi32, v, _mm256_set1_epi32(count));
    return APPLY(mullo_epi16, v, _mm256_set1_epi16((short)(1 << count)));
}

INLINE u8v repeat_table(const uint8_t table[16]) {
    return (u8v)_mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)table));
}

/* Entry `base + index` of a 16-entry table, or zero past its end. */
INLINE u8v look_up(u8v table, int base, u8v index) {
    return APPLY(shuffle_epi8, table, APPLY(adds_epu8, index, _mm256_set1_epi8(0x70 + base)));
}

/* Shifts right by `base + count`, catching what falls out at the top of `low`. A shift longer
 * than a lane gives zero in both. `base` is at least 2. Narrow lanes can only multiply. */
INLINE pair shift_apart(int bits, u8v v, int base, u8v count) {
    if (bits == 8) {
        static const uint8_t factors[16] = {0, 0, 64, 32, 16, 8, 4, 2, 1};
        u16v factor = (u16v)look_up(repeat_table(factors), base, count);
        u16v even = (u16v)APPLY(maddubs_epi16, v, factor & 0x00FF);
        u16v odd = (u16v)APPLY(maddubs_epi16, v, factor & 0xFF00);
        u8v odd_bytes = (u8v)_mm256_set1_epi16((short)0xFF00);
        return (pair){select_bytes(odd_bytes, (u8v)odd, (u8v)(even >> 8)),
                      select_bytes(odd_bytes, (u8v)(odd << 8), (u8v)even)};
    }
    if (bits == 16) {
        /* The factor 2^p has entry p as its low byte and entry p - 8 as its high byte. */
        static const uint8_t powers[16] = {1, 2, 4, 8, 16, 32, 64, 128};
        u16v capped = (u16v)unsigned_min(16, count, (u8v)_mm256_set1_epi16(17));
        u16v index = (uint16_t)((16 - base) * 0x0101 - 0x0800) -
                     (u16v)APPLY(mullo_epi16, capped, _mm256_set1_epi16(0x0101));
        u8v factor = APPLY(shuffle_epi8, repeat_table(powers), index);
        return (pair){APPLY(mulhi_epu16, v, factor), APPLY(mullo_epi16, v, factor)};
    }
    u32v total = (u32v)count + (uint32_t)base;
    return (pair){APPLY(srlv_epi32, v, total), APPLY(sllv_epi32, v, 32 - total)};
}

INLINE u64v multiply_low_halves(u64v a, u64v b) {
    return (u64v)APPLY(mul_epu32, a, b);
}

INLINE u8v square_root(int bits, u8v v) {
    return bits == 32 ? (u8v)_mm256_sqrt_ps((__m256)v) : (u8v)_mm256_sqrt_pd((__m256d)v);
}

INLINE u8v round_to_integer(int bits, u8v v, fp8ref_rounding rounding) {
#define ROUND(direction)                                                                           \
    (bits == 32 ? (u8v)_mm256_round_ps((__m256)v, direction)                                       \
                : (u8v)_mm256_round_pd((__m256d)v, direction))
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
    float_state saved = _mm_getcsr();
    _mm_setcsr(_MM_MASK_MASK);
    return saved;
}

INLINE void restore_float_state(float_state saved) {
    _mm_setcsr(saved);
}

/* The next four change the width of lanes. AVX2 does that cheaply only within each 128-bit half,
 * so unzip and zip may shuffle the lanes: one `gather` after all the unzips puts them back in
 * order, as does one `scatter` before all the zips. */

/* The high and low `bits` of each double-width lane of a, then of b. */
INLINE pair unzip(int bits, u8v a, u8v b) {
    static const uint8_t low_first[2][16] = {
        {0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15},
        {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15},
    };
    if (bits == 32)
        return (pair){(u8v)_mm256_shuffle_ps((__m256)a, (__m256)b, 0xDD),
                      (u8v)_mm256_shuffle_ps((__m256)a, (__m256)b, 0x88)};
    a = APPLY(shuffle_epi8, a, repeat_table(low_first[bits / 16]));
    b = APPLY(shuffle_epi8, b, repeat_table(low_first[bits / 16]));
    return (pair){APPLY(unpackhi_epi64, a, b), APPLY(unpacklo_epi64, a, b)};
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

/* For lanes that were unzipped from 1, 2 or 4 vectors. */
INLINE u8v gather(int vectors, u8v v) {
    if (vectors == 4)
        return APPLY(permutevar8x32_epi32, v, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    return vectors == 2 ? (u8v)_mm256_permute4x64_epi64((__m256i)v, 0xD8) : v;
}

/* For lanes that will be zipped into 1, 2, 4 or 8 vectors. */
INLINE u8v scatter(int vectors, u8v v) {
    static const uint8_t even_first[16] = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    if (vectors == 8)
        return gather(2, APPLY(shuffle_epi8, v, repeat_table(even_first)));
    if (vectors == 4)
        return APPLY(permutevar8x32_epi32, v, _mm256_setr_epi32(0, 2, 4, 6, 1, 3, 5, 7));
    return gather(vectors, v);
}

/* Fills 32-bit lanes from integers of `size` bytes. */
INLINE u32v load_widened(const void *source, int size) {
    switch (size) {
        case 1: return (u32v)_mm256_cvtepu8_epi32(_mm_loadl_epi64(source));
        case 2: return (u32v)_mm256_cvtepu16_epi32(_mm_loadu_si128(source));
        default: return (u32v)load(source);
    }
}

/* Stores each lane as an integer of `size` bytes, which must hold it. */
INLINE void store_narrowed(int bits, void *destination, u8v v, int size) {
    __m128i low = _mm256_castsi256_si128((__m256i)v);
    if (bits == 8 * size) {
        store(destination, v);
    } else if (bits == 16) {
        _mm_storeu_si128(destination,
                         _mm_packus_epi16(low, _mm256_extracti128_si256((__m256i)v, 1)));
    } else {
        __m128i halves = _mm_packus_epi32(low, _mm256_extracti128_si256((__m256i)v, 1));
        if (size == 2)
            _mm_storeu_si128(destination, halves);
        else
            _mm_storel_epi64(destination, _mm_packus_epi16(halves, halves));
    }
}

#define TARGET fp8ref_avx2
#define TARGET_NAME "avx2"
#include "target.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
