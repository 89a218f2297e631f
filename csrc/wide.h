/* 128-bit unsigned integers in portable C. */
#ifndef FP8REF_WIDE_H
#define FP8REF_WIDE_H

#include <stdbool.h>
#include <stdint.h>

typedef struct {
    uint64_t high, low;
} wide;

static inline uint64_t low_bits(int count) {
    return count >= 64 ? UINT64_MAX : ((uint64_t)1 << count) - 1;
}

/* `value` must not be zero. */
static inline int leading_zeros(uint64_t value) {
#ifdef __GNUC__
    return __builtin_clzll(value);
#else
    int count = 0;
    for (; !(value >> 63); value <<= 1)
        count++;
    return count;
#endif
}

static inline bool wide_is_zero(wide a) {
    return !(a.high | a.low);
}

static inline bool wide_less(wide a, wide b) {
    return (a.high < b.high) | ((a.high == b.high) & (a.low < b.low));
}

static inline wide wide_add(wide a, wide b) {
    uint64_t low = a.low + b.low;
    return (wide){a.high + b.high + (low < a.low), low};
}

static inline wide wide_subtract(wide a, wide b) {
    return (wide){a.high - b.high - (a.low < b.low), a.low - b.low};
}

/* For counts from 0 to 127. */
static inline wide wide_shift_left(wide a, int count) {
    if (count >= 64)
        return (wide){a.low << (count - 64), 0};
    return (wide){a.high << count | a.low >> 1 >> (63 - count), a.low << count};
}

/* For any count from 0 up. The lowest bit is sticky: it is set if a set bit falls off. */
static inline wide wide_shift_right_sticky(wide a, int count) {
    if (count >= 128)
        return (wide){0, !wide_is_zero(a)};
    if (count >= 64) {
        bool lost = a.low | (a.high & low_bits(count - 64));
        return (wide){0, a.high >> (count - 64) | lost};
    }
    bool lost = a.low & low_bits(count);
    return (wide){a.high >> count, a.high << 1 << (63 - count) | a.low >> count | lost};
}

#endif
