/* Codes to native floats, exactly: unpack.c in vector lanes. */
#include "lanes.h"

/* Stores lanes of `bits` as the top of floats that are twice as wide. */
INLINE char *store_doubled(char *floats, int bits, u8v top) {
    pair wider = zip(bits, top, (u8v){0});
    store(floats, wider.low);
    store(floats + VECTOR_BYTES, wider.high);
    return floats + 2 * VECTOR_BYTES;
}

INLINE char *store_top_16(char *floats, int float_size, u8v top) {
    if (float_size == 2) {
        store(floats, top);
        return floats + VECTOR_BYTES;
    }
    if (float_size == 4)
        return store_doubled(floats, 16, top);
    pair words = zip(16, top, (u8v){0});
    return store_doubled(store_doubled(floats, 32, words.low), 32, words.high);
}

#define LANE_BITS 8

/* With `factors`, as in decode_scaled. */
INLINE size_t decode_bytes(const fp8ref_decoder *plan, int float_size, const uint8_t *codes,
                           const float *factors, int block_shift, char *floats, size_t count) {
    const fp8ref_layout source = plan->source;
    const fp8ref_byte_decoder k = plan->bytes;
    const lanes first_low = repeat_table(k.first[0]), first_high = repeat_table(k.first[1]);
    /* A NaN in the place of -0 is not above top_finite. */
    const lanes lone_nan = all(source.nan);
    const lanes has_lone_nan = all(source.nan && !source.negative_zero ? 0xFF : 0);
    const lanes stray_bits = all(~low_bits(source.bits));
    uint32_t history = 0;
    size_t i = 0;
    for (; i + LANE_COUNT <= count; i += LANE_COUNT) {
        lanes code = scatter(float_size, load(codes + i));
        lanes magnitude = code & (lane)source.magnitude_mask;
        lanes positive = equal(code, magnitude);
        lanes low = look_up(first_low, 0, magnitude);
        lanes high = look_up(first_high, 0, magnitude) ^ (~positive & TOP_BIT);

        lanes special = excess(magnitude, all(source.top_finite));
        special |= equal(code, lone_nan) & has_lone_nan;
        if (lately(&history, any(special | (code & stray_bits)))) {
            if (any(code & stray_bits))
                break;
            lanes patch[2], index = magnitude & 15, ordinary = equal(special, 0);
            for (int byte = 0; byte < 2; byte++)
                patch[byte] = choose(positive, look_up(repeat_table(k.special[0][byte]), 0, index),
                                     look_up(repeat_table(k.special[1][byte]), 0, index));
            low = choose(ordinary, low, patch[0]);
            high = choose(ordinary, high, patch[1]);
        }

        pair linear = zip(8, all(0), magnitude), correction = zip(8, high, low);
        u16v first = (u16v)shift_all_left(16, linear.low, k.shift) + (u16v)correction.low;
        u16v second = (u16v)shift_all_left(16, linear.high, k.shift) + (u16v)correction.high;
        const u8v tops[2] = {(u8v)(first + k.offset), (u8v)(second + k.offset)};
        for (size_t half = 0; half < 2 && !factors; half++)
            floats = store_top_16(floats, float_size, tops[half]);
        for (size_t quarter = 0; quarter < 4 && factors; quarter++, floats += VECTOR_BYTES) {
            pair words = zip(16, tops[quarter / 2], (u8v){0});
            float factor = factors[(i + quarter * LANE_COUNT / 4) >> block_shift];
            store(floats, (u8v)((f32v)(quarter % 2 ? words.high : words.low) * factor));
        }
    }
    return i;
}

__attribute__((nonnull)) static size_t decode_scaled(const fp8ref_decoder *k, const uint8_t *codes,
                                                     const float *factors, int block_shift,
                                                     float *floats, size_t count) {
    return decode_bytes(k, 4, codes, factors, block_shift, (char *)floats, count);
}

#undef LANE_BITS
#define LANE_BITS 32

INLINE lanes special_words(const fp8ref_decoder *k, lanes code, lanes magnitude) {
    lanes negative = ~equal(code, magnitude);
    lanes nan = k->source.p3109 ? all(k->nan[0]) : by_sign(negative, k->nan);
    if (k->signalling != k->nan[0]) {
        lanes signals =
            above(all(k->source.nan), magnitude) & above(magnitude, all(k->source.infinity));
        if (k->source.specials == FP8REF_SPECIALS_IEEE)
            nan = choose(signals, k->signalling | (negative & TOP_BIT), nan);
    }
    if (!k->source.infinity)
        return nan;
    return choose(equal(magnitude, (lane)k->source.infinity), by_sign(negative, k->infinity), nan);
}

/* Any codes, as the high and low words of floats with `point` fraction bits in the high one.
 * Converting a significand to float32 normalises it. That is exact, so it neither depends on the
 * CPU's floating-point state nor changes it. False if the scalar routine must take over. */
INLINE bool normalise(const fp8ref_decoder *k, int point, lanes code, pair *words) {
    const fp8ref_layout *source = &k->source;
    const int m = source->mantissa_bits;
    const lane lowest_field = source->bottom != FP8REF_BOTTOM_NORMAL;
    lanes magnitude = code & (lane)source->magnitude_mask;
    lanes field = greater(magnitude >> m, all(lowest_field));
    lanes significand = magnitude + ((lane)1 << m) - (field << m);
    lanes normalised = (lanes) __builtin_convertvector((signed_lanes)significand, f32v);
    lanes nonzero = equal(greater(magnitude, all(k->first_nonzero)), magnitude);
    lanes high =
        (normalised >> (23 - point)) + (field << point) + (k->rebias - ((lane)(127 + m) << point));
    lanes low = normalised << 29 & nonzero;

    lanes special = excess(magnitude, all(source->top_finite));
    if (source->nan && !source->negative_zero)
        special |= equal(code, (lane)source->nan);
    lanes subnormal_float = nonzero & (lanes)((signed_lanes)high < 1 << point) & equal(special, 0);
    lanes stray = code & (lane)~low_bits(source->bits), sign = ~equal(code, magnitude) & TOP_BIT;
    high = (high & nonzero) | sign;
    if (any(special | subnormal_float | stray)) {
        if (k->decline_special || any(k->decline_subnormal ? stray | subnormal_float : stray))
            return false;
        if (point == 23) { /* a subnormal float32 counts steps of 2^-149 */
            lanes steps = significand << ((field + (lane)(149 - source->bias - m)) & 31);
            high = choose(subnormal_float, steps | sign, high);
        }
        high = choose(equal(special, 0), high, special_words(k, code, magnitude));
        low &= equal(special, 0);
    }
    *words = (pair){(u8v)high, (u8v)low};
    return true;
}

INLINE size_t decode_words(const fp8ref_decoder *plan, int code_size, int float_size,
                           const char *codes, char *floats, size_t count) {
    const fp8ref_decoder k = *plan;
    const int point = float_size == 4 ? 23 : 20;
    const int shift = point > k.source.mantissa_bits ? point - k.source.mantissa_bits : 0;
    uint32_t history = 0;
    size_t i = 0;
    for (; i + LANE_COUNT <= count; i += LANE_COUNT, floats += LANE_COUNT * float_size) {
        lanes code = load_widened(codes + i * (size_t)code_size, code_size);
        code = (lanes)scatter(float_size / 4, (u8v)code);
        lanes magnitude = code & (lane)~k.source.sign_bit;
        lanes high = (lanes)shift_all_left(32, (u8v)magnitude, shift) + k.rebias;
        lanes sign = (lanes)shift_all_left(32, (u8v)(code ^ magnitude), 32 - k.source.bits);
        pair words = {(u8v)(high | sign), {0}};
        lanes linear = greater(lesser(magnitude, all(k.last_linear)), all(k.first_linear));
        if (lately(&history, !k.has_linear | any(linear ^ magnitude)) &&
            !normalise(&k, point, code, &words))
            break;

        pair doubles = zip(32, words.high, words.low);
        store(floats, float_size == 4 ? words.high : doubles.low);
        if (float_size == 8)
            store(floats + VECTOR_BYTES, doubles.high);
    }
    return i;
}

#undef LANE_BITS
#define LANE_BITS 16

/* From 16 bits to float32, with twice the lanes wherever codes are linear or zero. */
INLINE size_t decode_halves(const fp8ref_decoder *plan, fp8ref_movement movement, const char *codes,
                            char *floats, size_t count) {
    const fp8ref_decoder k = *plan;
    const int shift = 7 - k.source.mantissa_bits;
    const lane zero_mask = (lane)(k.source.negative_zero ? ~k.source.sign_bit : UINT64_MAX);
    uint32_t history = 0;
    size_t i = 0;
    for (; i + LANE_COUNT <= count; i += LANE_COUNT) {
        lanes code = (lanes)scatter(2, load(codes + 2 * i));
        lanes magnitude = code & (lane)~k.source.sign_bit;
        lanes zero = movement == MOVES_NOT ? all(0) : equal(code & zero_mask, 0);
        lanes outside =
            excess(magnitude - (lane)k.first_linear, all(k.last_linear - k.first_linear));
        pair words;
        if (lately(&history, any(outside & ~zero))) {
            pair wider = zip(16, (u8v){0}, (u8v)code), first, second;
            if (!normalise(&k, 23, (u32v)wider.low, &first) ||
                !normalise(&k, 23, (u32v)wider.high, &second))
                break;
            words = (pair){second.high, first.high};
        } else if (movement == MOVES_NOT) {
            words = zip(16, (u8v)code, (u8v){0});
        } else {
            pair halves = movement == MOVES_RIGHT
                              ? shift_apart(16, (u8v)magnitude, -shift, (u8v){0})
                              : (pair){shift_all_left(16, (u8v)magnitude, shift), {0}};
            lanes high = ((lanes)halves.high + (lane)(k.rebias >> 16)) & ~zero;
            words = zip(16, (u8v)(high | (~equal(code, magnitude) & TOP_BIT)), halves.low);
        }
        store(floats + 4 * i, words.low);
        store(floats + 4 * i + VECTOR_BYTES, words.high);
    }
    return i;
}

#undef LANE_BITS

INLINE size_t decode_to(const fp8ref_decoder *k, int float_size, const char *codes, char *floats,
                        size_t count) {
    if (float_size == 2 || k->by_bytes)
        return decode_bytes(k, float_size, (const uint8_t *)codes, NULL, 0, floats, count);
    size_t done = 0;
    if (float_size == 4 && k->by_halves)
        switch (k->movement) {
            case MOVES_LEFT: done = decode_halves(k, MOVES_LEFT, codes, floats, count); break;
            case MOVES_RIGHT: done = decode_halves(k, MOVES_RIGHT, codes, floats, count); break;
            case MOVES_NOT: done = decode_halves(k, MOVES_NOT, codes, floats, count); break;
            case MOVES_BY_CPU: done = convert_float16(false, codes, floats, count);
        }
    switch (k->source.size) {
        case 1: return decode_words(k, 1, float_size, codes, floats, count);
        case 2:
            return done + decode_words(k, 2, float_size, codes + 2 * done, floats + 4 * done,
                                       count - done);
        default: return decode_words(k, 4, float_size, codes, floats, count);
    }
}

static size_t decode(const fp8ref_decoder *k, const void *codes, void *floats, size_t count) {
    switch (k->float_size) {
        case 2: return decode_to(k, 2, codes, floats, count);
        case 4: return decode_to(k, 4, codes, floats, count);
        default: return decode_to(k, 8, codes, floats, count);
    }
}
