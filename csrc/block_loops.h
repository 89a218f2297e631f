/* The inner loops of scaling, over float32. A target that has defined VECTOR_BYTES and its
 * primitives gets whole vectors first; what is left, or everything, goes one by one. */

#define MAGNITUDE 0x7FFFFFFFu

INLINE uint32_t larger_word(uint32_t a, uint32_t b) {
    return a > b ? a : b;
}

/* As bit patterns, whose order puts NaN and Inf on top, where no maximum can lose them. */
INLINE uint32_t largest_magnitude(const uint32_t *x, size_t count, uint32_t largest) {
    size_t i = 0;
#ifdef VECTOR_BYTES
    u32v lanes_largest = {0};
#pragma GCC unroll 4
    for (; i + VECTOR_BYTES / 4 <= count; i += VECTOR_BYTES / 4)
        lanes_largest =
            (u32v)unsigned_max(32, (u8v)lanes_largest, (u8v)((u32v)load(x + i) & MAGNITUDE));
    largest = larger_word(largest, largest_lane(lanes_largest));
#endif
    for (; i < count; i++)
        largest = larger_word(largest, x[i] & MAGNITUDE);
    return largest;
}

INLINE void maxima_of_blocks(const uint32_t *x, size_t count, size_t block, uint32_t *maxima) {
    for (; count >= block; count -= block, x += block, maxima++)
        *maxima = largest_magnitude(x, block, *maxima);
    if (count)
        *maxima = largest_magnitude(x, count, *maxima);
}

static void raise_maxima(const uint32_t *restrict x, size_t count, size_t block,
                         uint32_t *restrict maxima) {
    switch (block) { /* the usual sizes unroll */
        case 1:
            for (size_t i = 0; i < count; i++)
                maxima[i] = larger_word(maxima[i], x[i] & MAGNITUDE);
            break;
        case 16: maxima_of_blocks(x, count, 16, maxima); break;
        case 32: maxima_of_blocks(x, count, 32, maxima); break;
        default: maxima_of_blocks(x, count, block, maxima);
    }
}

INLINE void scale_block(const float *x, size_t count, float factor, bool divide, float *scaled) {
    size_t i = 0;
#ifdef VECTOR_BYTES
#pragma GCC unroll 4
    for (; i + VECTOR_BYTES / 4 <= count; i += VECTOR_BYTES / 4) {
        f32v v = (f32v)load(x + i);
        store(scaled + i, (u8v)(divide ? v / factor : v * factor));
    }
#endif
    for (; i < count; i++)
        scaled[i] = divide ? x[i] / factor : x[i] * factor;
}

INLINE void scale_each_block(const float *x, size_t count, size_t block, const float *factors,
                             bool divide, float *scaled) {
    for (; count >= block; count -= block, x += block, scaled += block)
        scale_block(x, block, *factors++, divide, scaled);
    if (count)
        scale_block(x, count, *factors, divide, scaled);
}

INLINE void scale_sized(const float *restrict x, size_t count, size_t block,
                        const float *restrict factors, bool divide, float *restrict scaled) {
    switch (block) {
        case 1:
            for (size_t i = 0; i < count; i++)
                scaled[i] = divide ? x[i] / factors[i] : x[i] * factors[i];
            break;
        case 16: scale_each_block(x, count, 16, factors, divide, scaled); break;
        case 32: scale_each_block(x, count, 32, factors, divide, scaled); break;
        default: scale_each_block(x, count, block, factors, divide, scaled);
    }
}

static void scale_blocks(const float *x, size_t count, size_t block, const float *factors,
                         bool divide, float *scaled) {
    if (divide)
        scale_sized(x, count, block, factors, true, scaled);
    else
        scale_sized(x, count, block, factors, false, scaled);
}
