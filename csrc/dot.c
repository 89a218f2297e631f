#include "dot.h"

#include <math.h>
#include <string.h>

#include "number.h"
#include "padding.h"

static uint64_t bits_of(double x) {
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static double double_of(uint64_t bits) {
    double x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

static double larger(double a, double b) {
    return a > b ? a : b;
}

/* The power of two at or below |x|, but at least `least`. Zero takes no part in alignment, and Inf
 * and NaN survive any. */
static double power_of(double x, double least) {
    uint64_t power = bits_of(x) & EXPONENT_FIELD;
    return x == 0 ? 0 : power == EXPONENT_FIELD ? least : larger(double_of(power), least);
}

static double to_integer(double x, fp8ref_rounding rounding) {
    switch (rounding) {
        case FP8REF_TOWARD_ZERO: return trunc(x);
        case FP8REF_TOWARD_POSITIVE: return ceil(x);
        case FP8REF_TOWARD_NEGATIVE: return floor(x);
        default: return rint(x);
    }
}

static double value_at(const fp8ref_group *g, const char *array, size_t index) {
    return g->float_size == 4 ? ((const float *)array)[index] : ((const double *)array)[index];
}

static void add_aligned(const fp8ref_group *g, const char *row, const char *column, char *place) {
    double sum = value_at(g, place, 0);
    double largest = larger(power_of(sum, g->sum_floor), LEAST_POWER);
    for (size_t k = 0; k < g->depth; k++)
        largest = larger(largest, power_of(value_at(g, row, k), g->a_floor) *
                                      power_of(value_at(g, column, k * g->columns), g->b_floor));
    double scale = (double)((uint64_t)1 << g->fraction_bits) / largest;
    double total = to_integer(sum * scale, g->rounding);
    for (size_t k = 0; k < g->depth; k++)
        total += to_integer(value_at(g, row, k) * value_at(g, column, k * g->columns) * scale,
                            g->rounding);
    sum = total == 0 ? 0 : total / scale;
    if (g->float_size == 4)
        *(float *)place = (float)sum;
    else
        *(double *)place = sum;
}

static void copy_rows(char *to, size_t to_stride, const char *from, size_t from_stride, size_t rows,
                      size_t bytes) {
    for (size_t row = 0; row < rows; row++)
        memcpy(to + row * to_stride, from + row * from_stride, bytes);
}

/* The last `columns`, which are fewer than a vector holds, beside columns of zeros. */
static void add_padded(const fp8ref_target *target, const fp8ref_group *g, const char *a,
                       const char *b, char *sums, size_t columns) {
    enum { ROWS = 64 };
    size_t size = (size_t)g->float_size, stride = g->columns * size, width = target->vector_bytes;
    _Alignas(MAX_VECTOR_BYTES) char padded_b[MAX_GROUP * MAX_VECTOR_BYTES];
    _Alignas(MAX_VECTOR_BYTES) char padded_sums[ROWS * MAX_VECTOR_BYTES];
    memset(padded_b, 0, g->depth * width);
    memset(padded_sums, 0, smaller(ROWS, g->rows) * width);
    copy_rows(padded_b, width, b, stride, g->depth, columns * size);
    fp8ref_group part = *g;
    part.columns = width / size;
    for (size_t row = 0; row < g->rows; row += ROWS) {
        part.rows = smaller(ROWS, g->rows - row);
        copy_rows(padded_sums, width, sums + row * stride, stride, part.rows, columns * size);
        target->add_group(&part, a + row * g->row_length * size, padded_b, padded_sums);
        copy_rows(sums + row * stride, stride, padded_sums, width, part.rows, columns * size);
    }
}

static void add_group(const fp8ref_target *target, const fp8ref_group *g, const char *a,
                      const char *b, char *sums) {
    size_t size = (size_t)g->float_size;
    size_t done = target->add_group ? target->add_group(g, a, b, sums) : 0;
    if (target->add_group && g->rows * (g->columns - done) > FEW) {
        add_padded(target, g, a, b + done * size, sums + done * size, g->columns - done);
        return;
    }
    for (size_t row = 0; row < g->rows; row++, a += g->row_length * size, sums += g->columns * size)
        for (size_t column = done; column < g->columns; column++)
            add_aligned(g, a, b + column * size, sums + column * size);
}

unsigned fp8ref_aligned_products(const fp8ref_target *target, const fp8ref_group *plan,
                                 const fp8ref_loop *rounding, size_t batches, const char *a,
                                 const char *b, char *sums) {
    fp8ref_group g = *plan;
    size_t size = (size_t)g.float_size, outputs = g.rows * g.columns;
    unsigned error = 0;
    fenv_t saved;
    enter_default_environment(&saved);
    for (size_t k = 0; k < g.row_length && !error; k += plan->depth) {
        g.depth = smaller(plan->depth, g.row_length - k);
        for (size_t batch = 0; batch < batches; batch++)
            add_group(target, &g, a + (batch * g.rows * g.row_length + k) * size,
                      b + (batch * g.row_length + k) * g.columns * size,
                      sums + batch * outputs * size);
        error = rounding->run(rounding, (char *[]){sums, sums}, batches * outputs);
    }
    fesetenv(&saved);
    return error;
}

/* A fixed-point number with room for any product of doubles. Digits have 32 bits, in signed 64-bit
 * integers, so that carries can wait. Only those from `first` to `last` are in use. */
enum { LOWEST_BIT = -2 * 1075, DIGITS = 140, ADDS_BETWEEN_CARRIES = 1 << 28 };

typedef struct {
    int64_t digits[DIGITS];
    int first, last;
} long_sum;

static void use_digits(long_sum *s, int first, int last) {
    if (s->last < s->first) {
        s->first = first;
        s->last = first - 1;
    }
    while (s->first > first)
        s->digits[--s->first] = 0;
    while (s->last < last)
        s->digits[++s->last] = 0;
}

static void add_integer(long_sum *s, int64_t sign, uint64_t integer, int exponent) {
    int digit = (exponent - LOWEST_BIT) / 32, shift = (exponent - LOWEST_BIT) % 32;
    if (digit < s->first || digit + 3 > s->last)
        use_digits(s, digit, digit + 3); /* the last is for carries */
    s->digits[digit] += sign * (int64_t)(integer << shift & UINT32_MAX);
    s->digits[digit + 1] += sign * (int64_t)(integer << shift >> 32);
    s->digits[digit + 2] += sign * (int64_t)(integer >> 1 >> (63 - shift));
}

static uint64_t split_double(double x, int *exponent) {
    int field = (int)(bits_of(x) >> 52 & 0x7FF);
    *exponent = (field ? field : 1) - 1075;
    return (bits_of(x) & low_bits(52)) | (uint64_t)(field != 0) << 52;
}

static void add_product(long_sum *s, double a, double b) {
    int a_exponent, b_exponent;
    uint64_t x = split_double(a, &a_exponent), y = split_double(b, &b_exponent);
    if (!x || !y)
        return;
    int64_t sign = 1 - 2 * (int64_t)((bits_of(a) ^ bits_of(b)) >> 63);
    int exponent = a_exponent + b_exponent;
    /* Halves of 32 and 21 bits. A minifloat's lower half is zero. */
    uint64_t x_high = x >> 21, x_low = x & low_bits(21), y_high = y >> 21, y_low = y & low_bits(21);
    add_integer(s, sign, x_high * y_high, exponent + 42);
    if (x_low | y_low) {
        add_integer(s, sign, x_high * y_low + x_low * y_high, exponent + 21);
        add_integer(s, sign, x_low * y_low, exponent);
    }
}

/* Multiplies by `sign`, and leaves every digit but the last in [0, 2^32). */
static void carry(long_sum *s, int64_t sign) {
    int64_t carried = 0;
    for (int i = s->first; i <= s->last; i++) {
        carried += sign * s->digits[i];
        s->digits[i] = i < s->last ? carried & UINT32_MAX : carried;
        carried = (carried - s->digits[i]) / ((int64_t)1 << 32);
    }
}

static fp8ref_number value_of(long_sum *s) {
    carry(s, 1);
    bool negative = s->first <= s->last && s->digits[s->last] < 0;
    if (negative)
        carry(s, -1);
    wide top = {0, 0};
    int i = s->last;
    for (; i >= s->first && top.high >> 32 == 0; i--)
        top = wide_add(wide_shift_left(top, 32), (wide){0, (uint64_t)s->digits[i]});
    int scale = LOWEST_BIT + 32 * (i + 1);
    for (; i >= s->first; i--)
        top.low |= s->digits[i] != 0;
    return scaled_integer(negative, top, scale);
}

double fp8ref_exact_dot(const char *a, ptrdiff_t a_stride, const char *b, ptrdiff_t b_stride,
                        size_t depth, double c) {
    long_sum sum;
    sum.first = 1;
    sum.last = 0;
    add_product(&sum, c, 1);
    for (size_t k = 1; k <= depth; k++, a += a_stride, b += b_stride) {
        add_product(&sum, *(const double *)a, *(const double *)b);
        if (k % ADDS_BETWEEN_CARRIES == 0)
            carry(&sum, 1);
    }
    static const fp8ref_mode to_odd = {.rounding = FP8REF_TO_ODD};
    fp8ref_layout f64 = fp8ref_native_layout(NATIVE_F64);
    return double_of(fp8ref_round_pack(&f64, &to_odd, value_of(&sum), 0).code);
}
