/* The kernels that work on plain floats: add_group, raise_maxima, scale_blocks and decode_scaled.
 */
#include "self_test.h"

#include <math.h>

#include "../../csrc/padding.h"

enum { MOST_ROWS = 70, MOST_DEPTH = MAX_GROUP + 40, MOST_COLUMNS = 2 * MAX_VECTOR_BYTES + 9 };

/* Which NaN an operation gives is each CPU's own affair. */
static uint64_t float_at(const void *floats, size_t i, int size) {
    uint64_t bits = load_code(floats, i, size);
    uint64_t infinity = size == 4 ? 0x7F800000 : EXPONENT_FIELD;
    return (bits & low_bits(8 * size - 1)) > infinity ? UINT64_MAX : bits;
}

static void require_same_floats(const void *got, const void *expected, size_t count, int size) {
    if (memcmp(got, expected, count * (size_t)size))
        for (size_t i = 0; i < count; i++)
            require(float_at(got, i, size) == float_at(expected, i, size), "a wrong float, at", i);
}

static void digest_floats(const void *floats, size_t count, int size) {
    for (size_t i = 0; i < count; i++)
        digest(float_at(floats, i, size));
}

/* Values of a format, as native floats. Few are Inf or NaN, which would swamp a sum. */
static void draw_floats(void *floats, size_t count, int size, const char *name) {
    static const fp8ref_mode exactly = {0};
    fp8ref_layout from = fp8ref_layout_of(fp8ref_format_named(name));
    fp8ref_layout to = fp8ref_native_layout(size == 4 ? NATIVE_F32 : NATIVE_F64);
    for (size_t i = 0; i < count; i++) {
        uint64_t code = draw_code(&from);
        if ((code & from.magnitude_mask) > from.top_finite && draw_below(32))
            code &= from.sign_bit;
        store_code(floats, i, size, fp8ref_convert_code(&from, &to, &exactly, code, 0).code);
    }
}

static double smallest_normal(const char *name) {
    return ldexp(1, 1 - fp8ref_format_named(name)->bias);
}

typedef struct {
    fp8ref_group group;
    uint64_t a[MOST_ROWS * MOST_DEPTH], b[MOST_DEPTH * MOST_COLUMNS];
    uint64_t sums[MOST_ROWS * MOST_COLUMNS];
} products;

static unsigned leave_unrounded(const fp8ref_loop *loop, char *const *arrays, size_t count) {
    (void)loop, (void)arrays, (void)count;
    return 0;
}

static buffer multiply(const fp8ref_target *target, const products *p, size_t columns,
                       size_t turn) {
    fp8ref_group g = p->group;
    g.columns = columns;
    size_t size = (size_t)g.float_size;
    buffer a = new_buffer(p->a, g.rows * g.row_length * size, offset_for(turn, 0, g.float_size));
    buffer b = new_buffer(p->b, g.row_length * columns * size, offset_for(turn, 1, g.float_size));
    buffer sums = new_buffer(p->sums, g.rows * columns * size, offset_for(turn, 2, g.float_size));
    fp8ref_aligned_products(target, &g, &(fp8ref_loop){.run = leave_unrounded}, 1, a.data, b.data,
                            sums.data);
    free_buffer(a);
    free_buffer(b);
    return sums;
}

static void check_columns(const void *context, size_t columns, size_t turn) {
    const products *p = context;
    elements_offered();
    buffer expected = multiply(scalar, p, columns, 0), got = multiply(spied, p, columns, turn);
    if (p->group.rows * columns > FEW)
        require(elements_offered() * (size_t)p->group.float_size >= spied->vector_bytes,
                "no kernel was offered the tail, at length", columns);
    require_same_floats(got.data, expected.data, p->group.rows * columns, p->group.float_size);
    free_buffer(expected);
    free_buffer(got);
}

void check_group(void) {
    /* The first four meet fp8ref_group's conditions for float32. */
    static const char *const names[] = {"e4m3", "e5m2", "e2m1", "f16", "bf16", "tf32", "f32"};
    static const fp8ref_rounding roundings[] = {FP8REF_TOWARD_ZERO, FP8REF_NEAREST_EVEN,
                                                FP8REF_TOWARD_POSITIVE, FP8REF_TOWARD_NEGATIVE};
    static products p;
    fp8ref_group *g = &p.group;
    bool narrow = !draw_below(3);
    const char *a = names[draw_below(narrow ? 4 : LENGTH(names))];
    const char *b = names[draw_below(narrow ? 4 : LENGTH(names))];
    const char *sum = draw_below(2) ? "f32" : "f16";
    int shape = draw_below(32); /* deep, tall, or small */
    g->depth = shape == 0 ? MAX_GROUP : 1 + (size_t)draw_below(shape == 1 ? 4 : 36);
    g->row_length = g->depth + (size_t)(draw_below(4) ? 0 : draw_below(8));
    g->rows = shape == 1 ? MOST_ROWS : 1 + (size_t)draw_below(3);
    g->columns = 1 + (size_t)draw_below(draw_below(4) ? 20 : 90);
    g->float_size = narrow ? 4 : 8;
    g->fraction_bits = 1 + draw_below(narrow ? 13 : 40);
    g->rounding = roundings[narrow ? 0 : draw_below(LENGTH(roundings))];
    g->a_floor = smallest_normal(a);
    g->b_floor = smallest_normal(b);
    g->sum_floor = smallest_normal(sum);
    describe("a group of %zu, %s by %s into %s, in floats of %d bytes, rounding %d", g->depth, a, b,
             sum, g->float_size, (int)g->rounding);
    draw_floats(p.a, g->rows * g->row_length, g->float_size, a);
    draw_floats(p.b, g->row_length * g->columns, g->float_size, b);
    draw_floats(p.sums, g->rows * g->columns, g->float_size, sum);

    buffer expected = multiply(scalar, &p, g->columns, 0);
    digest_floats(expected.data, g->rows * g->columns, g->float_size);
    free_buffer(expected);
    check_columns(&p, g->columns, (size_t)shape);
    if (!reached_new_path())
        return;
    /* A sweep needs a value for every column, and must leave the sequence of draws alone. */
    size_t size = (size_t)g->float_size, drawn_b = g->row_length * g->columns * size;
    size_t drawn_sums = g->rows * g->columns * size;
    repeat(p.b, drawn_b, sizeof p.b);
    repeat(p.sums, drawn_sums, sizeof p.sums);
    g->rows = smaller(g->rows, 2);
    g->row_length = g->depth = smaller(g->depth, 3);
    sweep(check_columns, &p, 4 * spied->vector_bytes / size, g->float_size); /* 4 make a block */
}

enum { BLOCKED_COUNT = 2 * MAX_VECTOR_BYTES + 9 };

typedef struct {
    size_t block;
    bool divide;
    uint32_t x[BLOCKED_COUNT], factors[BLOCKED_COUNT], maxima[BLOCKED_COUNT];
} blocks;

/* Gives the maxima, then the scaled values. */
static void run_blocks(const fp8ref_target *target, const blocks *p, size_t count, size_t turn,
                       buffer results[2]) {
    size_t scales = count / p->block + (count % p->block != 0);
    buffer x = new_buffer(p->x, 4 * count, offset_for(turn, 0, 4));
    buffer factors = new_buffer(p->factors, 4 * scales, offset_for(turn, 1, 4));
    results[0] = new_buffer(p->maxima, 4 * scales, offset_for(turn, 2, 4));
    results[1] = new_buffer(NULL, 4 * count, offset_for(turn, 3, 4));
    target->raise_maxima((uint32_t *)x.data, count, p->block, (uint32_t *)results[0].data);
    target->scale_blocks((float *)x.data, count, p->block, (float *)factors.data, p->divide,
                         (float *)results[1].data);
    free_buffer(x);
    free_buffer(factors);
}

static void check_count(const void *context, size_t count, size_t turn) {
    buffer expected[2], got[2];
    run_blocks(scalar, context, count, 0, expected);
    run_blocks(spied, context, count, turn, got);
    require(!memcmp(got[0].data, expected[0].data, got[0].bytes), "wrong maxima, at length", count);
    require_same_floats(got[1].data, expected[1].data, count, 4);
    for (int k = 0; k < 2; k++) {
        free_buffer(expected[k]);
        free_buffer(got[k]);
    }
}

void check_blocks(void) {
    static const size_t sizes[] = {1, 16, 32, SIZE_MAX};
    blocks p = {.block = draw_below(2) ? sizes[draw_below(4)] : 2 + (size_t)draw_below(70)};
    p.divide = draw_below(2);
    describe("blocks of %zu, divide %d", p.block, p.divide);
    fp8ref_layout f32 = fp8ref_native_layout(NATIVE_F32);
    for (size_t i = 0; i < BLOCKED_COUNT; i++) {
        p.x[i] = (uint32_t)draw_code(&f32);
        p.factors[i] = (uint32_t)draw_code(&f32);
        p.maxima[i] = draw_below(4) ? 0 : (uint32_t)draw_bits(31);
    }
    buffer expected[2];
    run_blocks(scalar, &p, BLOCKED_COUNT, 0, expected);
    for (int k = 0; k < 2; k++) {
        digest_floats(expected[k].data, expected[k].bytes / 4, 4);
        free_buffer(expected[k]);
    }
    check_count(&p, BLOCKED_COUNT, p.block);
    if (reached_new_path())
        sweep(check_count, &p, MAX_VECTOR_BYTES, 4);
}

typedef struct {
    fp8ref_decoder decoder;
    int block_shift;
    uint8_t codes[BLOCKED_COUNT];
    float factors[BLOCKED_COUNT], products[BLOCKED_COUNT];
} scaled_codes;

static void check_products(const void *context, size_t count, size_t turn) {
    const scaled_codes *p = context;
    size_t scales = count ? ((count - 1) >> p->block_shift) + 1 : 0;
    buffer codes = new_buffer(p->codes, count, offset_for(turn, 0, 1));
    buffer factors = new_buffer(p->factors, 4 * scales, offset_for(turn, 1, 4));
    buffer got = new_buffer(NULL, 4 * count, offset_for(turn, 2, 4));
    size_t done = spied->decode_scaled(&p->decoder, (uint8_t *)codes.data, (float *)factors.data,
                                       p->block_shift, (float *)got.data, count);
    require(done == count - count % spied->vector_bytes, "a vector was declined, at", done);
    require_same_floats(got.data, p->products, done, 4);
    free_buffer(codes);
    free_buffer(factors);
    free_buffer(got);
}

void check_scaled_codes(void) {
    static const fp8ref_mode exactly = {0};
    fp8ref_format format = draw_format();
    fp8ref_layout from = fp8ref_layout_of(&format), f32 = fp8ref_native_layout(NATIVE_F32);
    scaled_codes p = {.block_shift = 4 + draw_below(5)};
    describe("scaled codes of e%dm%d, shift %d", from.exponent_bits, from.mantissa_bits,
             p.block_shift);
    if (!fp8ref_plan_decoder(&p.decoder, &from, NATIVE_F32, &exactly, false) || !p.decoder.by_bytes)
        return;
    draw_floats(p.factors, BLOCKED_COUNT, 4, "f32");
    for (size_t i = 0; i < BLOCKED_COUNT; i++) {
        p.codes[i] = (uint8_t)draw_code(&from);
        uint32_t bits = (uint32_t)fp8ref_convert_code(&from, &f32, &exactly, p.codes[i], 0).code;
        memcpy(&p.products[i], &bits, sizeof bits);
        p.products[i] *= p.factors[i >> p.block_shift];
    }
    if (spied == scalar)
        return;
    check_products(&p, BLOCKED_COUNT, 0);
    if (reached_new_path())
        sweep(check_products, &p, MAX_VECTOR_BYTES, 1);
}
