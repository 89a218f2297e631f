/* Seeded formats, modes and codes, crowded towards the places where kernels go wrong. */
#include "self_test.h"

uint64_t draw(void) {
    static uint64_t state = 1; /* Marsaglia's xorshift, with a multiplication to finish */
    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    return state * 0xD1342543DE82EF95;
}

int draw_below(int limit) {
    return (int)((draw() >> 32) * (uint64_t)limit >> 32);
}

uint64_t draw_bits(int bits) {
    uint64_t ones = low_bits(bits);
    switch (bits ? draw_below(16) : 0) {
        case 0: return 0;
        case 1: return ones;
        case 2: return ones / 2 + 1;
        case 3: return (uint64_t)1 << draw_below(bits);
        default: return draw() >> (64 - bits);
    }
}

static bool is_possible(const fp8ref_format *format, const fp8ref_mode *mode) {
    return fp8ref_convert(format, format, mode, 0, 0).flags != FP8REF_ERROR_SETUP;
}

fp8ref_format draw_native(void) {
    static const char *const names[] = {"bf16", "f16", "f32", "f64"};
    return *fp8ref_format_named(names[draw_below(LENGTH(names))]);
}

fp8ref_format draw_format(void) {
    static const char *const names[] = {"e4m3", "e5m2",  "e3m4", "e4m3fnuz", "e3m2", "e2m3", "e2m1",
                                        "e8m0", "ue5m3", "f16",  "bf16",     "tf32", "f32"};
    static const int ends[] = {-128, -128, -18, 12, 124, 124, -1020, 1020};
    if (draw_below(2))
        return *fp8ref_format_named(names[draw_below(LENGTH(names))]);
    for (;;) {
        fp8ref_format f = {.exponent_bits = 1 + draw_below(draw_below(4) ? 6 : 11)};
        f.mantissa_bits = draw_below(draw_below(2) ? 6 : draw_below(2) ? 13 : 29);
        if (!draw_below(4)) /* filling a lane, with no room to spare */
            f.mantissa_bits = (8 << draw_below(3)) - 1 - f.exponent_bits;
        int spread = draw_below(4) ? 2 : draw_below(2) ? 16 : 140;
        f.bias = (1 << (f.exponent_bits - 1)) - spread + draw_below(2 * spread);
        if (!draw_below(8)) /* at either end of a native format's range */
            f.bias = ends[draw_below(LENGTH(ends))] + f.bias % 8;
        f.specials = (fp8ref_specials)draw_below(FP8REF_SPECIALS_P3109F + 1);
        f.bottom = (fp8ref_bottom)(draw_below(4) ? 0 : 1 + draw_below(2));
        f.is_unsigned = !draw_below(6);
        f.codes_above_max = draw_below(6) ? 0 : (uint64_t)draw_below(20);
        if (is_possible(&f, NULL))
            return f;
    }
}

fp8ref_mode draw_mode(const fp8ref_format *to) {
    for (;;) {
        fp8ref_mode mode = {0};
        if (draw_below(4))
            mode.rounding = (fp8ref_rounding)draw_below(FP8REF_STOCHASTIC_C + 1);
        if (is_stochastic(&mode)) {
            int widest = 8 << draw_below(4);
            mode.random_bits = draw_below(2) ? widest : 1 + draw_below(widest);
        }
        mode.saturate = (fp8ref_saturation)draw_below(3);
        mode.flush = (fp8ref_flush)(draw_below(4) ? 0 : 1 + draw_below(2));
        mode.flush_inputs = !draw_below(4);
        mode.tininess_before = draw_below(2);
        mode.ignore_sign = !draw_below(3);
        mode.quiet_fp8 = !draw_below(3);
        mode.nan_rule = (fp8ref_nan_rule)(draw_below(3) ? 0 : 1 + draw_below(2));
        mode.nan = mode.nan_rule ? draw_bits(fp8ref_layout_of(to).bits) : 0;
        if (is_possible(to, &mode))
            return mode;
    }
}

static uint64_t nudged(const fp8ref_layout *layout, uint64_t code) {
    static const int steps[] = {-1, 0, 0, 1};
    return (code + (uint64_t)steps[draw_below(4)]) & low_bits(layout->bits);
}

uint64_t draw_code(const fp8ref_layout *layout) {
    uint64_t normal = (uint64_t)1 << layout->mantissa_bits;
    uint64_t edges[] = {0, normal / 2, normal, layout->max_code, layout->infinity, layout->nan};
    if (draw_below(8))
        return draw_bits(layout->bits);
    uint64_t sign = draw_below(2) ? layout->sign_bit : 0;
    return nudged(layout, edges[draw_below(LENGTH(edges))] | sign);
}

/* A code of `from` on or beside a value of `to`, a tie, or a tie spoilt by one distant bit. */
uint64_t draw_hard_code(const fp8ref_layout *from, const fp8ref_layout *to) {
    static const fp8ref_mode truncating = {.rounding = FP8REF_TOWARD_ZERO};
    fp8ref_number x = fp8ref_unpack(to, &truncating, draw_code(to));
    if (x.kind != KIND_FINITE || !draw_below(6))
        return draw_code(from);
    int below = to->min_exponent > x.exponent ? to->min_exponent - x.exponent : 0;
    uint64_t fraction = (uint64_t)draw_below(4) << 62;
    fraction |= draw_below(2) ? 0 : draw_bits(62);
    x.significand.high |= fraction >> (to->mantissa_bits + 1 - below);
    if (!draw_below(6)) /* down through the subnormals, and past every shift that a lane allows */
        x.exponent = to->min_exponent - draw_below(draw_below(2) ? to->mantissa_bits + 4 : 80);
    if (!draw_below(12)) { /* a carry out of a binade beside the maximum */
        x.significand.high = UINT64_MAX;
        x.exponent = binade_of(to, to->max_code) + draw_below(4);
    }
    return nudged(from, fp8ref_round_pack(from, &truncating, x, 0).code);
}
