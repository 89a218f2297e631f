/* Between float32 and float16 in the default mode, which every target has instructions for. They
 * keep a NaN's payload, so these loops stop at one. */
#include "lanes.h"

#define LANE_BITS 32

/* Not inlined, so that no instruction can move out of the caller's floating-point state. */
__attribute__((noinline)) static size_t float16_loop(bool narrowing, const char *from, char *to,
                                                     size_t count) {
    size_t i = 0;
    for (; narrowing && i + 2 * LANE_COUNT <= count; i += 2 * LANE_COUNT) {
        reals a = (reals)load(from + 4 * i), b = (reals)load(from + 4 * i + VECTOR_BYTES);
        if (any((a != a) | (b != b)))
            break;
        store_float16(to + 2 * i, a);
        store_float16(to + 2 * (i + LANE_COUNT), b);
    }
    for (; !narrowing && i + 2 * LANE_COUNT <= count; i += 2 * LANE_COUNT) {
        if (any((i16v)((u16v)load(from + 2 * i) & 0x7FFF) > 0x7C00))
            break;
        store(to + 4 * i, (u8v)load_float16(from + 2 * i));
        store(to + 4 * i + VECTOR_BYTES, (u8v)load_float16(from + 2 * (i + LANE_COUNT)));
    }
    return i;
}

static size_t convert_float16(bool narrowing, const void *from, void *to, size_t count) {
    float_state saved = enter_default_float_state();
    size_t done = float16_loop(narrowing, from, to, count);
    restore_float_state(saved);
    return done;
}

#undef LANE_BITS
