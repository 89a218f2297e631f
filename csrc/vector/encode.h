/* Native floats to codes: round.c in integer lanes of LANE_BITS. Included once per width.
 *
 * A float is taken apart into a sign, an exponent and a significand, each filling a lane:
 *
 *     significand   1 m m m d d d s      m: the target's mantissa; s: sticky for all below
 *     kept          0 0 0 0 1 m m m      shifted further for a subnormal result
 *     dropped       d d d s 0 0 0 0      the fraction of a step, which decides the rounding
 *
 * No floating-point instruction is used, so the CPU's rounding and flush state cannot matter. */
#include "lanes.h"

#ifndef FP8REF_ENCODE_H
#define FP8REF_ENCODE_H

/* Each is compiled apart, so that the usual case pays for nothing that it does not use. */
typedef enum { PLAIN, DETERMINISTIC, STOCHASTIC } variant;

/* The high halves of double-width lanes, with a sticky bit for the low halves. */
INLINE u8v narrow_sticky(int bits, const char *floats) {
    pair halves = unzip(bits, load(floats), load(floats + VECTOR_BYTES));
    u8v one = bits == 16 ? (u8v)((u16v){0} + 1) : (u8v)((u32v){0} + 1);
    return halves.high | unsigned_min(bits, halves.low, one);
}

/* The top two lanes' worth of each float, from 1, 2 or 4 vectors of them. */
INLINE pair load_top(int bits, const char *floats, int vectors) {
    if (vectors == 1)
        return (pair){load(floats), {0}};
    if (vectors == 2)
        return unzip(bits, load(floats), load(floats + VECTOR_BYTES));
    return unzip(bits, narrow_sticky(2 * bits, floats),
                 narrow_sticky(2 * bits, floats + 2 * VECTOR_BYTES));
}

#define fields PER_WIDTH(fields)
#define rounded PER_WIDTH(rounded)
#define unpack PER_WIDTH(unpack)
#define split PER_WIDTH(split)
#define rounds_up PER_WIDTH(rounds_up)
#define round_magnitude PER_WIDTH(round_magnitude)
#define round_tiny PER_WIDTH(round_tiny)
#define pack PER_WIDTH(pack)
#define encode_loop PER_WIDTH(encode_loop)
#define encode_from PER_WIDTH(encode_from)
#endif

typedef struct {
    lanes negative, exponent, significand;
    lanes addend; /* for stochastic rounding */
} fields;

typedef struct {
    lanes code, flags;
    lanes overflow;  /* not a mask: any bit marks an overflow, Inf or NaN */
    lanes undecided; /* any bit leaves this vector to the scalar routine */
} rounded;

INLINE fields unpack(const fp8ref_encoder *k, variant v, pair top, int exponent_bits) {
    lanes high = (lanes)top.high, low = (lanes)top.low;
    fields x = {.negative = top_bit_set(high)};
    lanes fraction;
    if (exponent_bits == LANE_BITS) { /* the exponent's last bit lies in the low lane */
        x.exponent = high + high - top_bit_set(low);
        fraction = low;
    } else {
        int rest = LANE_BITS - exponent_bits;
        x.exponent = (high & (lane)~TOP_BIT) >> (rest - 1);
        fraction = high << exponent_bits | low >> rest;
        fraction |= lesser(low & (lane)low_bits(rest), all(1));
    }
    /* The exponent's last bit stands where the leading 1 belongs, and is clear for a subnormal. */
    lanes subnormal = equal(x.exponent, 0);
    x.significand = fraction | (~subnormal & TOP_BIT);
    if (v != PLAIN && k->flush_inputs)
        x.significand &= ~subnormal;
    if (v != PLAIN && k->ignore_sign)
        x.negative = all(0);
    return x;
}

/* The kept and dropped bits of a shift by `base + count`, of any length. */
INLINE pair split(variant v, lanes significand, int base, lanes count) {
    pair parts = shift_apart(LANE_BITS, (u8v)significand, base, (u8v)count);
    if (v == PLAIN) /* to nearest, what is too far down to catch is as good as zero */
        return parts;
    lanes caught = equal(lesser(count, all(LANE_BITS - base)), count);
    lanes rest = lesser(significand, all(1));
    if (v == STOCHASTIC) {
        lanes further = excess(count, all(LANE_BITS - base + 1));
        pair far = shift_apart(LANE_BITS, (u8v)significand, 1, (u8v)further);
        lanes sticky = lesser((lanes)far.low, all(1));
        rest = greater((lanes)far.high | sticky, rest);
    }
    parts.low |= (u8v)(~caught & rest);
    return parts;
}

/* The mask of lanes that go from `truncated` to the next code. */
INLINE lanes rounds_up(const fp8ref_encoder *k, variant v, fields x, lanes truncated, lanes dropped,
                       uint32_t doubt, rounded *r) {
    if (v == PLAIN)
        return above(dropped | (truncated & 1), all(TOP_BIT));
    if (v == STOCHASTIC) {
        lanes sum = dropped + x.addend;
        r->undecided |= excess(all(2 * doubt), sum + (lane)doubt);
        return above(dropped, sum);
    }
    lanes invert = (equal(truncated & 1, 1) & (lane)k->invert_if_odd) |
                   (x.negative & (lane)k->invert_if_negative);
    return above(dropped, invert ^ (lane)k->threshold);
}

/* Below the smallest normal: tininess, flushing, and formats without subnormals. */
INLINE void round_tiny(const fp8ref_encoder *k, variant v, fields x, lanes below, pair parts,
                       lanes truncated, bool flags, rounded *r) {
    lanes kept = (lanes)parts.high, dropped = (lanes)parts.low;
    lanes last_subnormal = all(low_bits(k->mantissa_bits));
    lanes nonzero = ~equal(x.significand, 0);
    lanes tiny = equal(lesser(kept, last_subnormal), kept), tiny_after = tiny;
    if (flags || k->flush == FP8REF_FLUSH_AFTER) {
        /* With no limit on the exponent, the binade below the normals would keep one more bit. */
        lanes carries = rounds_up(k, v, x, truncated, dropped + dropped, 2 * k->doubt, r);
        tiny_after &= ~(equal(kept, last_subnormal) & top_bit_set(dropped) & carries);
    }

    lanes inexact = ~equal(dropped, 0);
    if (k->bottom == FP8REF_BOTTOM_ZERO) {
        lanes step = (lanes)split(v, x.significand, LANE_BITS - 1, below).low;
        lanes up = rounds_up(k, v, x, all(0), step, k->doubt, r);
        r->code = choose(tiny, up & (last_subnormal + 1), r->code);
    } else if (k->bottom == FP8REF_BOTTOM_NORMAL) {
        r->code &= ~tiny;
        r->overflow &= ~tiny;
    }
    if (k->bottom != FP8REF_BOTTOM_SUBNORMAL)
        inexact |= tiny & nonzero;

    lanes underflow = inexact & (k->tininess_before ? tiny : tiny_after);
    if (k->flush) {
        lanes flushed = nonzero & (k->flush == FP8REF_FLUSH_BEFORE ? tiny : tiny_after);
        r->code &= ~flushed;
        r->overflow &= ~flushed; /* a format may be all subnormal */
        inexact |= flushed;
        underflow |= flushed;
    }
    r->flags = (inexact & FP8REF_INEXACT) | (underflow & FP8REF_UNDERFLOW);
}

INLINE rounded round_magnitude(const fp8ref_encoder *k, variant v, fields x, bool flags) {
    rounded r = {.code = {0}};
    lanes below = excess(all(k->min_exponent), greater(x.exponent, all(1)));
    lanes binade = excess(x.exponent, all(k->min_exponent));
    pair parts = split(v, x.significand, LANE_BITS - 1 - k->mantissa_bits, below);
    /* A normal value's leading 1 brings the exponent field up from `binade`. */
    lanes truncated = (lanes)shift_all_left(LANE_BITS, (u8v)binade, k->mantissa_bits);
    truncated += (lanes)parts.high;
    if (v != PLAIN)
        truncated += (lane)k->code_offset;
    lanes up = rounds_up(k, v, x, truncated, (lanes)parts.low, k->doubt, &r);
    r.code = truncated - up;
    r.overflow = excess(r.code, all(k->max_code));
    if (v != PLAIN) {
        if (!k->sign_bit) /* with no bit to carry into, the top code wraps to zero */
            r.overflow |= excess(truncated, r.code);
        if (flags || k->flush || k->bottom != FP8REF_BOTTOM_SUBNORMAL)
            round_tiny(k, v, x, below, parts, truncated, flags, &r);
        if (k->below_source) {
            lanes subnormal = equal(x.exponent, 0);
            r.undecided |= subnormal & x.significand;
            r.code &= ~subnormal;
            r.overflow &= ~subnormal;
        }
    }
    r.overflow |= excess(x.exponent, all(k->max_exponent));
    return r;
}

/* Adds the sign, and replaces what the format cannot hold. */
INLINE rounded pack(const fp8ref_encoder *k, variant v, fields x, rounded r, int exponent_bits) {
    lanes magnitude = r.code, invalid = {0};
    lanes negative = k->negative_zero ? x.negative : x.negative & ~equal(magnitude, 0);
    r.code |= negative & (lane)k->sign_bit;

    if (v != PLAIN && !k->sign_bit) {
        invalid = x.negative & ~equal(k->p3109 ? magnitude | r.overflow : x.significand, 0);
        r.code = choose(invalid, all(k->negative), r.code);
    }
    if (v != PLAIN && k->bottom == FP8REF_BOTTOM_NORMAL) {
        lanes zero = equal(x.significand, 0);
        r.code = choose(zero, by_sign(x.negative, k->zero), r.code);
        invalid |= zero;
    }
    if (__builtin_expect(any(r.overflow), 0)) {
        lanes in_range = equal(r.overflow, 0);
        lanes special = equal(x.exponent, (lane)low_bits(exponent_bits));
        lanes nan = special & ~equal(x.significand, TOP_BIT);
        lanes beyond = choose(special, by_sign(x.negative, k->infinity),
                              by_sign(x.negative, k->overflow));
        r.code = choose(in_range, r.code, choose(nan, by_sign(x.negative, k->nan), beyond));
        r.flags = choose(in_range, r.flags, ~special & (FP8REF_OVERFLOW | FP8REF_INEXACT));
        r.flags |= nan & ~top_bit_set(x.significand + x.significand) & FP8REF_INVALID;
        invalid &= ~nan;
        if (k->decline_nan)
            r.undecided |= nan;
    }
    r.flags = choose(invalid, all(FP8REF_INVALID), r.flags);
    if (v != PLAIN && k->decline_invalid)
        r.undecided |= invalid;
    return r;
}

INLINE size_t encode_loop(const fp8ref_encoder *plan, variant v, int float_bits, int exponent_bits,
                          const char *floats, const lane *addends, char *codes, uint8_t *flags,
                          size_t count) {
    const fp8ref_encoder k = *plan; /* a copy, which no store can alias */
    const int vectors = float_bits / LANE_BITS;
    const int code_size = LANE_BITS == 8 ? 1 : k.code_size;
    size_t i = 0;
    for (; i + LANE_COUNT <= count; i += LANE_COUNT) {
        pair top = load_top(LANE_BITS, floats + i * (size_t)(float_bits / 8), vectors);
        fields x = unpack(&k, v, top, exponent_bits);
        if (v == STOCHASTIC)
            x.addend = (lanes)scatter(vectors, load(addends + i));
        rounded r = pack(&k, v, x, round_magnitude(&k, v, x, flags), exponent_bits);
        if (any(r.undecided))
            break;
        store_narrowed(LANE_BITS, codes + i * (size_t)code_size, gather(vectors, (u8v)r.code),
                       code_size);
        if (v != PLAIN && flags)
            store_narrowed(LANE_BITS, flags + i, gather(vectors, (u8v)r.flags), 1);
    }
    return i;
}

INLINE size_t encode_from(const fp8ref_encoder *k, int float_bits, int exponent_bits,
                          const void *floats, const void *addends, void *codes, uint8_t *flags,
                          size_t count) {
    if (LANE_BITS < exponent_bits || LANE_BITS > float_bits)
        return 0;
#define ENCODE(v, flags) \
    encode_loop(k, v, float_bits, exponent_bits, floats, addends, codes, flags, count)
    if (k->plain)
        return ENCODE(PLAIN, NULL);
    if (LANE_BITS > 8 && k->stochastic)
        return ENCODE(STOCHASTIC, flags);
    return flags ? ENCODE(DETERMINISTIC, flags) : ENCODE(DETERMINISTIC, NULL);
#undef ENCODE
}

static size_t PER_WIDTH(encode)(const fp8ref_encoder *k, const void *floats, const void *addends,
                                void *codes, uint8_t *flags, size_t count) {
    switch (k->source) {
        case NATIVE_BF16: return encode_from(k, 16, 8, floats, addends, codes, flags, count);
        case NATIVE_F16: return encode_from(k, 16, 5, floats, addends, codes, flags, count);
        case NATIVE_F32: return encode_from(k, 32, 8, floats, addends, codes, flags, count);
        default: return encode_from(k, 64, 11, floats, addends, codes, flags, count);
    }
}

#undef LANE_BITS
