/* Native floats to codes: round.c in integer lanes of LANE_BITS. Included once per width.
 *
 * A float is taken apart into a sign, an exponent and a significand, each filling a lane:
 *
 *     significand   1 m m m d d d d      m: the target's mantissa
 *     kept          0 0 0 0 1 m m m      shifted further for a subnormal result
 *     dropped       d d d d 0 0 0 s      the fraction of a step; s: sticky for all below
 *
 * No floating-point instruction is used, so the CPU's rounding and flush state cannot matter. */
#include "lanes.h"

#ifndef FP8REF_ENCODE_H
#define FP8REF_ENCODE_H

/* Each is compiled apart, so that the usual case pays for nothing that it does not use. */
typedef struct {
    enum { TO_EVEN, BY_THRESHOLD, BY_CHANCE } rule;
    bool plain;
} variant;

/* The high words of two vectors of float64, with a sticky bit for the low words. */
INLINE u8v high_words(const char *floats) {
    pair words = unzip(32, load(floats), load(floats + VECTOR_BYTES));
    return words.high | unsigned_min(32, words.low, (u8v)((u32v){0} + 1));
}

/* The top two lanes' worth of each float, from 1, 2 or 4 vectors of them. */
INLINE pair load_top(int bits, const char *floats, int vectors) {
    if (vectors == 1)
        return (pair){load(floats), {0}};
    if (vectors == 2)
        return unzip(bits, load(floats), load(floats + VECTOR_BYTES));
    if (bits == 8)
        return top_bytes(floats);
    return unzip(16, high_words(floats), high_words(floats + 2 * VECTOR_BYTES));
}

#define fields PER_WIDTH(fields)
#define rounded PER_WIDTH(rounded)
#define unpack PER_WIDTH(unpack)
#define set_addend PER_WIDTH(set_addend)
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
    lanes sticky; /* 1 if a bit below the significand's lane is set */
    lanes addend; /* as in chance_rounds_up */
} fields;

typedef struct {
    lanes code, flags;
    lanes overflow; /* not a mask: any bit marks an overflow, Inf or NaN */
    lanes doubtful; /* any bit marks a stochastic sum that is too close to call */
    bool declined;  /* this vector is left to the scalar routine */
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
        x.sticky = lesser(low & (lane)low_bits(rest), all(1));
    }
    if (v.rule == BY_CHANCE) { /* which weighs the sticky bit, so it must shift with the rest */
        fraction |= x.sticky;
        x.sticky = all(0);
    }
    x.significand = fraction | TOP_BIT; /* in the place of the exponent's last bit */
    if (v.rule == TO_EVEN && exponent_bits == LANE_BITS) /* planned only if subnormals vanish */
        return x;
    /* Doubling drops a subnormal's leading 1, and makes 0 its true exponent. */
    lanes subnormal = equal(x.exponent, 0);
    x.significand += x.significand & subnormal;
    if (!v.plain && k->flush_inputs) {
        x.significand &= ~subnormal;
        x.sticky &= ~subnormal;
    }
    if (!v.plain && k->ignore_sign)
        x.negative = all(0);
    return x;
}

/* False if a random integer is too wide. */
INLINE bool set_addend(const fp8ref_encoder *k, fields *x, lanes random) {
    x->addend = random;
    if (k->random_bits == LANE_BITS)
        return true;
    x->addend = (lanes)shift_all_left(LANE_BITS, (u8v)random, LANE_BITS - k->random_bits);
    x->addend += (lane)k->half_step - (random & (lane)k->tie_bit);
    return !any(random & (lane)~low_bits(k->random_bits));
}

/* The kept and dropped bits of a shift by `base + count`, of any length. */
INLINE pair split(variant v, fields x, int base, lanes count) {
    lanes significand = x.significand;
    if (v.rule == BY_CHANCE) {
        /* Every dropped bit counts, so a shift past the lane's end wraps round into `low`. */
        lanes less_one = lesser(count + (lane)(base - 1), all(2 * LANE_BITS - 1));
        lanes far = (lanes)((signed_lanes)less_one > LANE_BITS - 1);
        pair parts = shift_apart(LANE_BITS, (u8v)significand, 1, (u8v)(less_one & (LANE_BITS - 1)));
        lanes high = (lanes)parts.high, low = (lanes)parts.low;
        return (pair){(u8v)(high & ~far), (u8v)choose(far, high | lesser(low, all(1)), low)};
    }
    pair parts = shift_apart(LANE_BITS, (u8v)significand, base, (u8v)count);
    parts.low |= (u8v)x.sticky;
    /* To nearest, what is too far down to catch is as good as zero. Otherwise it is sticky. */
    if (v.rule == BY_THRESHOLD)
        parts.low |= (u8v)lesser(lesser(excess(count, all(LANE_BITS - base)), significand), all(1));
    return parts;
}

/* The mask of lanes that go from `truncated` to the next code. */
INLINE lanes rounds_up(const fp8ref_encoder *k, variant v, fields x, lanes truncated, lanes dropped,
                       uint32_t doubt, rounded *r) {
    if (v.rule == TO_EVEN)
        return above(dropped | (truncated & 1), all(TOP_BIT));
    if (v.rule == BY_CHANCE) {
        lanes sum = dropped + x.addend;
        r->doubtful |= excess(all(2 * doubt), sum + (lane)doubt);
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
    lanes nonzero = ~equal(x.significand | x.sticky, 0);
    lanes tiny = equal(lesser(kept, last_subnormal), kept), tiny_after = tiny;
    if (flags || k->flush == FP8REF_FLUSH_AFTER) {
        /* With no limit on the exponent, the binade below the normals would keep one more bit. */
        lanes carries = rounds_up(k, v, x, truncated, dropped + dropped, 2 * k->doubt, r);
        tiny_after &= ~(equal(kept, last_subnormal) & top_bit_set(dropped) & carries);
    }

    lanes inexact = ~equal(dropped, 0);
    if (k->bottom == FP8REF_BOTTOM_ZERO) {
        lanes step = (lanes)split(v, x, LANE_BITS - 1, below).low;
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
    lanes below = excess(all(k->min_exponent), x.exponent);
    lanes binade = lesser(excess(x.exponent, all(k->min_exponent)), all(k->max_binade));
    pair parts = split(v, x, LANE_BITS - 1 - k->mantissa_bits, below);
    /* A normal value's leading 1 brings the exponent field up from `binade`. */
    lanes truncated = (lanes)shift_all_left(LANE_BITS, (u8v)binade, k->mantissa_bits);
    truncated += (lanes)parts.high;
    if (v.rule != TO_EVEN)
        truncated += (lane)k->code_offset;
    lanes up = rounds_up(k, v, x, truncated, (lanes)parts.low, k->doubt, &r);
    r.code = truncated - up;
    if (v.plain && v.rule != TO_EVEN && k->flush) {
        lanes judged = k->flush == FP8REF_FLUSH_BEFORE ? truncated : r.code;
        lanes last_subnormal = all(low_bits(k->mantissa_bits));
        r.code &= above(judged - (lane)k->code_offset, last_subnormal - (lane)k->code_offset);
    }
    r.overflow = excess(r.code, all(k->max_code));
    if (!v.plain) {
        if (!k->sign_bit) /* with no bit to carry into, the top code wraps to zero */
            r.overflow |= excess(truncated, r.code);
        if (flags || k->flush || k->bottom != FP8REF_BOTTOM_SUBNORMAL)
            round_tiny(k, v, x, below, parts, truncated, flags, &r);
    }
    if (v.rule != TO_EVEN && k->below_source) {
        lanes subnormal = equal(x.exponent, 0);
        r.declined = any(subnormal & (x.significand | x.sticky));
        r.code &= ~subnormal;
        r.overflow &= ~subnormal;
    }
    if (!v.plain || (v.rule != TO_EVEN && k->beyond_source))
        r.overflow |= excess(x.exponent, all(k->max_exponent));
    return r;
}

/* Adds the sign, and replaces what the format cannot hold. */
INLINE rounded pack(const fp8ref_encoder *k, variant v, fields x, rounded r, int exponent_bits,
                    uint32_t history[2]) {
    lanes magnitude = r.code, invalid = {0}, significand = x.significand | x.sticky;
    lanes negative = k->negative_zero ? x.negative : x.negative & ~equal(magnitude, 0);
    r.code |= negative & (lane)k->sign_bit;

    if (!v.plain && !k->sign_bit) {
        invalid = x.negative & ~equal(k->p3109 ? magnitude | r.overflow : significand, 0);
        r.code = choose(invalid, all(k->negative), r.code);
    }
    if (!v.plain && k->bottom == FP8REF_BOTTOM_NORMAL) {
        lanes zero = equal(significand, 0);
        r.code = choose(zero, by_sign(x.negative, k->zero), r.code);
        invalid |= zero;
    }
    if (lately(&history[0], any(r.overflow))) {
        lanes in_range = equal(r.overflow, 0);
        r.code = choose(in_range, r.code, by_sign(x.negative, k->overflow));
        r.flags = choose(in_range, r.flags, all(FP8REF_OVERFLOW | FP8REF_INEXACT));
        lanes special = equal(x.exponent, (lane)low_bits(exponent_bits));
        if (lately(&history[1], any(special))) {
            lanes nan = special & ~equal(significand, TOP_BIT);
            lanes code = choose(nan, by_sign(x.negative, k->nan), by_sign(x.negative, k->infinity));
            r.code = choose(special, code, r.code);
            r.flags &= ~special;
            r.flags |= nan & ~top_bit_set(significand + significand) & FP8REF_INVALID;
            invalid &= ~nan;
            r.declined |= k->decline_nan && any(nan);
        }
    }
    r.flags = choose(invalid, all(FP8REF_INVALID), r.flags);
    if (!v.plain && k->decline_invalid)
        r.declined |= any(invalid);
    return r;
}

INLINE size_t encode_loop(const fp8ref_encoder *plan, variant v, int float_bits, int exponent_bits,
                          const char *floats, const lane *random, char *codes, uint8_t *flags,
                          size_t count) {
    const fp8ref_encoder k = *plan; /* a copy, which no store can alias */
    const int vectors = float_bits / LANE_BITS;
    const int code_size = LANE_BITS == 8 ? 1 : k.code_size;
    if (count < LANE_COUNT)
        return 0;
    /* Loading one vector ahead halves the chain of dependent instructions that the CPU waits on. */
    const size_t last = count - LANE_COUNT;
    pair top = load_top(LANE_BITS, floats, vectors);
    uint32_t history[2] = {0}; /* of overflow, and of Inf and NaN */
    size_t i = 0;
    for (; i <= last; i += LANE_COUNT) {
        fields x = unpack(&k, v, top, exponent_bits);
        size_t next = i + LANE_COUNT < last ? i + LANE_COUNT : last;
        top = load_top(LANE_BITS, floats + next * (size_t)(float_bits / 8), vectors);
        fetch_ahead(floats + next * (size_t)(float_bits / 8), vectors * VECTOR_BYTES);
        if (v.rule == BY_CHANCE && !set_addend(&k, &x, (lanes)scatter(vectors, load(random + i))))
            break;
        rounded r = pack(&k, v, x, round_magnitude(&k, v, x, flags), exponent_bits, history);
        if (r.declined || (v.rule == BY_CHANCE && any(r.doubtful)))
            break;
        store_narrowed(LANE_BITS, codes + i * (size_t)code_size, gather(vectors, (u8v)r.code),
                       code_size);
        if (!v.plain && flags)
            store_narrowed(LANE_BITS, flags + i, gather(vectors, (u8v)r.flags), 1);
    }
    return i;
}

INLINE size_t encode_from(const fp8ref_encoder *k, int float_bits, int exponent_bits,
                          const void *floats, const void *random, void *codes, uint8_t *flags,
                          size_t count) {
    if (LANE_BITS < exponent_bits || LANE_BITS > float_bits)
        return 0;
#define ENCODE(rule, plain, flags)                                                                 \
    encode_loop(k, (variant){rule, plain}, float_bits, exponent_bits, floats, random, codes,       \
                flags, count)
    if (LANE_BITS > 8 && k->stochastic)
        return k->plain ? ENCODE(BY_CHANCE, true, NULL) : ENCODE(BY_CHANCE, false, flags);
    if (k->plain)
        return k->to_even ? ENCODE(TO_EVEN, true, NULL) : ENCODE(BY_THRESHOLD, true, NULL);
    return flags ? ENCODE(BY_THRESHOLD, false, flags) : ENCODE(BY_THRESHOLD, false, NULL);
#undef ENCODE
}

static size_t PER_WIDTH(encode)(const fp8ref_encoder *k, const void *floats, const void *random,
                                void *codes, uint8_t *flags, size_t count) {
    switch (k->source) {
        case NATIVE_BF16: return encode_from(k, 16, 8, floats, random, codes, flags, count);
        case NATIVE_F16: return encode_from(k, 16, 5, floats, random, codes, flags, count);
        case NATIVE_F32: return encode_from(k, 32, 8, floats, random, codes, flags, count);
        default: return encode_from(k, 64, 11, floats, random, codes, flags, count);
    }
}
