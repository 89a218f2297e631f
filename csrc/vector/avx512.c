/* The AVX-512 target, for F, BW, DQ and VL. avx2.c and x86.h say what each primitive does. */
#include "../kernels.h"

#ifdef FP8REF_HAS_X86
#ifdef FP8REF_EMULATED_AVX512 /* a header that gives the intrinsics in portable C, for tests */
#include FP8REF_EMULATED_AVX512
#else
#include <immintrin.h>

static bool supported(void) {
    return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
           __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx512bw,avx512dq,avx512vl"))),        \
                             apply_to = function)
#else
#pragma GCC target("avx512f,avx512bw,avx512dq,avx512vl")
#endif
#endif

#define VECTOR_BYTES 64
#include "types.h"

typedef __m512i machine_vector;
#define INTRINSIC(name) _mm512_##name
#define ROUNDING(type) _mm512_roundscale_##type

INLINE u8v repeat_table(const uint8_t table[16]) {
    return (u8v)_mm512_broadcast_i32x4(_mm_loadu_si128((const __m128i *)table));
}

#include "x86.h"

INLINE bool any_set(u8v v) {
    return _mm512_test_epi32_mask((__m512i)v, (__m512i)v) != 0;
}

/* No intrinsic, so that a comparison's result can stay in its mask register. */
INLINE u8v select_bytes(u8v mask, u8v if_set, u8v if_clear) {
    return (mask & if_set) | (~mask & if_clear);
}

INLINE uint32_t largest_lane(u32v v) {
    return _mm512_reduce_max_epu32((__m512i)v);
}

INLINE u8v shift_all_left(int bits, u8v v, int count) {
    return bits == 32 ? APPLY(sllv_epi32, v, _mm512_set1_epi32(count))
                      : APPLY(sllv_epi16, v, _mm512_set1_epi16((short)count));
}

/* The bytes of v, except that those in `mask` come from their neighbour's place in `other`. */
INLINE u8v merge_swapped(u8v v, __mmask64 mask, u8v other) {
    static const uint8_t neighbours[16] = {1, 0, 3, 2, 5, 4, 7, 6, 9, 8, 11, 10, 13, 12, 15, 14};
    return (u8v)_mm512_mask_shuffle_epi8((__m512i)v, mask, (__m512i)other,
                                         (__m512i)repeat_table(neighbours));
}

INLINE pair shift_apart(int bits, u8v v, int base, u8v count) {
    if (bits == 8) { /* each byte is shifted at the top of a 16-bit lane */
        const __mmask64 even_bytes = 0x5555555555555555;
        u16v total = (u16v)APPLY(adds_epu8, count, _mm512_set1_epi8((char)base));
        u8v even = APPLY(srlv_epi16, (u16v)v << 8, total & 0x00FF);
        u8v odd = APPLY(srlv_epi16, (u16v)v & 0xFF00, total >> 8);
        return (pair){merge_swapped(odd, even_bytes, even), merge_swapped(even, ~even_bytes, odd)};
    }
    if (bits == 16) {
        u16v total = (u16v)count + (uint16_t)base;
        return (pair){APPLY(srlv_epi16, v, total), APPLY(sllv_epi16, v, 16 - total)};
    }
    u32v total = (u32v)count + (uint32_t)base;
    return (pair){APPLY(srlv_epi32, v, total), APPLY(sllv_epi32, v, 32 - total)};
}

/* Each 128 bits hold one piece from each vector, so these two are transposes. */
INLINE u8v gather(int vectors, u8v v) {
    const u32v from_four = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    const u64v from_two = {0, 2, 4, 6, 1, 3, 5, 7};
    if (vectors == 4)
        return APPLY(permutexvar_epi32, from_four, v);
    return vectors == 2 ? APPLY(permutexvar_epi64, from_two, v) : v;
}

INLINE u8v scatter(int vectors, u8v v) {
    const u16v into_eight = {0, 4, 8,  12, 16, 20, 24, 28, 1, 5, 9,  13, 17, 21, 25, 29,
                             2, 6, 10, 14, 18, 22, 26, 30, 3, 7, 11, 15, 19, 23, 27, 31};
    const u64v into_two = {0, 4, 1, 5, 2, 6, 3, 7};
    if (vectors == 8)
        return APPLY(permutexvar_epi16, into_eight, v);
    return vectors == 2 ? APPLY(permutexvar_epi64, into_two, v) : gather(vectors, v);
}

INLINE u32v load_widened(const void *source, int size) {
    switch (size) {
        case 1: return (u32v)_mm512_cvtepu8_epi32(_mm_loadu_si128(source));
        case 2: return (u32v)_mm512_cvtepu16_epi32(_mm256_loadu_si256(source));
        default: return (u32v)load(source);
    }
}

INLINE void store_narrowed(int bits, void *destination, u8v v, int size) {
    if (bits == 8 * size)
        store(destination, v);
    else if (bits == 16)
        _mm256_storeu_si256(destination, _mm512_cvtepi16_epi8((__m512i)v));
    else if (size == 2)
        _mm256_storeu_si256(destination, _mm512_cvtepi32_epi16((__m512i)v));
    else
        _mm_storeu_si128(destination, _mm512_cvtepi32_epi8((__m512i)v));
}

INLINE f32v load_float16(const void *source) {
    return (f32v)_mm512_cvtph_ps(_mm256_loadu_si256(source));
}

INLINE void store_float16(void *destination, f32v v) {
    _mm256_storeu_si256(destination, _mm512_cvtps_ph((__m512)v, _MM_FROUND_TO_NEAREST_INT));
}

#define TARGET fp8ref_avx512
#define TARGET_NAME "avx512"
#include "target.h"

#if defined(__clang__) && !defined(FP8REF_EMULATED_AVX512)
#pragma clang attribute pop
#endif
#endif
