/* dot.c's aligned sums in floats of LANE_BITS, a block of columns at a time. Included once per
 * width. Nothing but round_to_integer loses a bit that matters. */
#include "lanes.h"

#ifndef FP8REF_GROUP_H
#define FP8REF_GROUP_H
enum { WIDEST_BLOCK = 4 };
#define logs_of PER_WIDTH(logs_of)
#define add_block PER_WIDTH(add_block)
#define add_blocks PER_WIDTH(add_blocks)
/* Only the top 16 bits of a power of two, or of its log, can be set. That leaves room for a second
 * log below, so one comparison serves two terms. */
#define larger(a, b) ((lanes)unsigned_max(16, (u8v)(a), (u8v)(b)))
#define to_integer(v) ((reals)round_to_integer(LANE_BITS, (u8v)(v), rounding))
#endif

/* power_of in dot.c, as integers that add where the powers multiply: a marker bit above a quarter
 * of the bit pattern. Zero has no marker, so a product with it is less than any other. */
INLINE lanes logs_of(reals x, double floor) {
    const lane field = (lane)(LANE_BITS == 32 ? 0xFF << 23 : EXPONENT_FIELD);
    lanes power = (lanes)x & field;
    power = larger(power & ~equal(power, field), all_reals(floor));
    return (power >> 2 | TOP_BIT >> 1) & (lanes)(x != 0);
}

INLINE void add_block(const fp8ref_group *g, fp8ref_rounding rounding, int width, const real *a,
                      const real *b, real *sums) {
    const size_t depth = g->depth, pairs = (depth + 1) / 2;
    const reals steps = all_reals((uint64_t)1 << g->fraction_bits);
    const lanes one = (lanes)all_reals(1), log_of_one = logs_of(all_reals(1), 1);
    const lanes least_sum = logs_of(all_reals(LANE_BITS == 32 ? 0x1p-126 : LEAST_POWER), 0);
    const reals least_product = all_reals(LANE_BITS == 32 ? 0x1p-100 : LEAST_POWER);
    /* Packed, so that every row finds the block in the L1 cache. */
    reals values[MAX_GROUP][WIDEST_BLOCK];
    lanes logs[MAX_GROUP / 2][WIDEST_BLOCK];
    for (size_t k = 0; k < depth; k++)
        for (int j = 0; j < width; j++) {
            values[k][j] = (reals)load(b + k * g->columns + j * LANE_COUNT);
            lanes log = logs_of(values[k][j], g->b_floor);
            if (k < pairs)
                logs[k][j] = log;
            else
                logs[k - pairs][j] |= log >> 16;
        }

    for (size_t row = 0; row < g->rows; row++, a += g->row_length, sums += g->columns) {
        lane row_logs[MAX_GROUP];
        size_t k = 0;
        for (; k + LANE_COUNT <= depth; k += LANE_COUNT)
            store(row_logs + k, (u8v)logs_of((reals)load(a + k), g->a_floor));
        for (; k < depth; k++)
            row_logs[k] = logs_of(all_reals(a[k]), g->a_floor)[0];
        for (k = 0; k < depth - pairs; k++)
            row_logs[k] |= row_logs[k + pairs] >> 16;

        lanes top[WIDEST_BLOCK];
        reals largest[WIDEST_BLOCK], scale[WIDEST_BLOCK], total[WIDEST_BLOCK];
        for (int j = 0; j < width; j++) {
            total[j] = (reals)load(sums + j * LANE_COUNT);
            top[j] = larger(logs_of(total[j], g->sum_floor), least_sum) + log_of_one;
        }
        for (k = 0; k < pairs; k++)
            for (int j = 0; j < width; j++)
                top[j] = larger(top[j], logs[k][j] + row_logs[k]);
        for (int j = 0; j < width; j++) {
            top[j] = larger(top[j], top[j] << 16) & ~(all(-1) >> 16);
            largest[j] = (reals)((top[j] - log_of_one) << 2);
            scale[j] = (reals)((lanes)steps + one - larger(largest[j], least_product));
            total[j] = to_integer(total[j] / largest[j] * steps);
        }
        for (k = 0; k < depth; k++)
            for (int j = 0; j < width; j++)
                total[j] += to_integer(values[k][j] * a[k] * scale[j]);
        for (int j = 0; j < width; j++) {
            lanes sum = (lanes)(total[j] * (1 / steps) * largest[j]);
            store(sums + j * LANE_COUNT, (u8v)(sum & (lanes)(total[j] != 0)));
        }
    }
}

INLINE size_t add_blocks(const fp8ref_group *g, fp8ref_rounding rounding, const real *a,
                         const real *b, real *sums) {
    size_t column = 0;
    for (; column + WIDEST_BLOCK * LANE_COUNT <= g->columns; column += WIDEST_BLOCK * LANE_COUNT)
        add_block(g, rounding, WIDEST_BLOCK, a, b + column, sums + column);
    for (; column + LANE_COUNT <= g->columns; column += LANE_COUNT)
        add_block(g, rounding, 1, a, b + column, sums + column);
    return column;
}

static size_t PER_WIDTH(add_group)(const fp8ref_group *plan, const real *a, const real *b,
                                   real *sums) {
    const fp8ref_group g = *plan;
    switch (LANE_BITS == 32 ? FP8REF_TOWARD_ZERO : g.rounding) {
        case FP8REF_TOWARD_ZERO: return add_blocks(&g, FP8REF_TOWARD_ZERO, a, b, sums);
        case FP8REF_TOWARD_POSITIVE: return add_blocks(&g, FP8REF_TOWARD_POSITIVE, a, b, sums);
        case FP8REF_TOWARD_NEGATIVE: return add_blocks(&g, FP8REF_TOWARD_NEGATIVE, a, b, sums);
        default: return add_blocks(&g, FP8REF_NEAREST_EVEN, a, b, sums);
    }
}

#undef LANE_BITS
