/* AVX-512's intrinsics for a CPU that has only AVX2: SIMDe's, and those that SIMDe 0.7 lacks. */
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

typedef uint8_t sixteen_bytes __attribute__((vector_size(16)));
typedef uint16_t sixteen_halves __attribute__((vector_size(32)));
typedef uint32_t sixteen_words __attribute__((vector_size(64)));
#define CONVERT(v, from, to) __builtin_convertvector((sixteen_##from)(v), sixteen_##to)
#define _mm512_cvtepu8_epi32(v) ((__m512i)CONVERT(v, bytes, words))
#define _mm512_cvtepu16_epi32(v) ((__m512i)CONVERT(v, halves, words))
#define _mm512_cvtepi32_epi8(v) ((__m128i)CONVERT(v, words, bytes))
#define _mm512_cvtepi32_epi16(v) ((__m256i)CONVERT(v, words, halves))
#define _mm512_reduce_max_epu32(v) largest_word((sixteen_words)(v))

static inline uint32_t largest_word(sixteen_words v) {
    uint32_t largest = 0;
    for (int i = 0; i < 16; i++)
        largest = v[i] > largest ? v[i] : largest;
    return largest;
}

typedef union {
    __m512 whole;
    __m256 halves[2];
} split_floats;

#undef _mm512_cvtps_ph
#define _mm512_cvtph_ps(v)                                                                         \
    ((split_floats){.halves = {_mm256_cvtph_ps(_mm256_castsi256_si128(v)),                         \
                               _mm256_cvtph_ps(_mm256_extracti128_si256(v, 1))}}                   \
         .whole)
#define _mm512_cvtps_ph(v, rounding)                                                               \
    _mm256_set_m128i(_mm256_cvtps_ph((split_floats){v}.halves[1], rounding),                       \
                     _mm256_cvtps_ph((split_floats){v}.halves[0], rounding))

static bool supported(void) {
    return true;
}
