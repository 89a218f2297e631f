/* The AVX2 target: these primitives and x86.h's, then the kernels that all targets share.
 * A primitive's `bits` is the lane width, and is a constant wherever it is inlined. */
#include "../kernels.h"

#ifdef FP8REF_HAS_X86
#include <immintrin.h>

/* Every CPU with AVX2 has F16C, which older compilers cannot ask about. */
static bool supported(void) {
    return __builtin_cpu_supports("avx2");
}

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,f16c"))), apply_to = function)
#else
#pragma GCC target("avx2,f16c")
#endif

#define VECTOR_BYTES 32
#include "types.h"

typedef __m256i machine_vector;
#define INTRINSIC(name) _mm256_##name
#define ROUNDING(type) _mm256_round_##type

INLINE u8v repeat_table(const uint8_t table[16]) {
    return (u8v)_mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)table));
}

#include "x86.h"

INLINE bool any_set(u8v v) {
    return !_mm256_testz_si256((__m256i)v, (__m256i)v);
}

/* Each lane of a mask is all ones or all zeros. */
INLINE u8v select_bytes(u8v mask, u8v if_set, u8v if_clear) {
    return (u8v)_mm256_blendv_epi8((__m256i)if_clear, (__m256i)if_set, (__m256i)mask);
}

INLINE uint32_t largest_lane(u32v v) {
    __m128i m =
        _mm_max_epu32(_mm256_castsi256_si128((__m256i)v), _mm256_extracti128_si256((__m256i)v, 1));
    m = _mm_max_epu32(m, _mm_shuffle_epi32(m, 0x4E));
    return (uint32_t)_mm_cvtsi128_si32(_mm_max_epu32(m, _mm_shuffle_epi32(m, 0xB1)));
}

/* Every lane by the same count. No set bit may leave its lane. */
INLINE u8v shift_all_left(int bits, u8v v, int count) {
    if (bits == 32)
        return APPLY(sllv_epi32, v, _mm256_set1_epi32(count));
    return APPLY(mullo_epi16, v, _mm256_set1_epi16((short)(1 << count)));
}

/* Shifts right by `base + count`, catching what falls out at the top of `low`. After a shift longer
 * than a lane, a target may leave `low` zero. `base` is at least 1, and in bytes at least 2.
 * AVX2 can shift narrow lanes only by multiplying. */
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

INLINE f32v load_float16(const void *source) {
    return (f32v)_mm256_cvtph_ps(_mm_loadu_si128(source));
}

/* To nearest-even, in the default floating-point state. */
INLINE void store_float16(void *destination, f32v v) {
    _mm_storeu_si128(destination, _mm256_cvtps_ph((__m256)v, _MM_FROUND_TO_NEAREST_INT));
}

#define TARGET fp8ref_avx2
#define TARGET_NAME "avx2"
#include "target.h"

#ifdef __clang__
#pragma clang attribute pop
#endif
#endif
