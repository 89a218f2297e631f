/* Walking a tiled array, a cache-sized stretch at a time. */
#include "scaling.h"

#include <float.h>
#include <math.h>
#include <string.h>

enum { STRETCH = 4 * TILE };

/* The part of a stretch that lies in one row, and starts on a block or stays within one. */
typedef struct {
    size_t length, first_block;
} segment;

static segment segment_at(const fp8ref_tiling *t, size_t index, size_t most) {
    size_t row = index / t->columns, column = index % t->columns, inside = column % t->block;
    size_t length = smaller(most, t->columns - column);
    size_t per_row = (t->columns + t->block - 1) / t->block;
    return (segment){inside ? smaller(length, t->block - inside) : length,
                     (size_t)t->scale_rows[row] * per_row + column / t->block};
}

static bool is_float32(const fp8ref_layout *layout) {
    return layout->bits == 32;
}

static const float *read_values(const fp8ref_scaler *s, const char *values, size_t start,
                                size_t count, float *buffer) {
    const char *source = values + start * (size_t)s->reading.from.size;
    if (is_float32(&s->reading.from))
        return (const float *)source;
    fp8ref_run_conversion(&s->reading,
                          (fp8ref_conversion_arrays){source, NULL, (char *)buffer, NULL}, count);
    return buffer;
}

float fp8ref_block_maxima(const fp8ref_scaler *s, const fp8ref_tiling *t, const char *values,
                          float *maxima, fp8ref_span span) {
    const fp8ref_target *target = s->encoding.target;
    _Alignas(MAX_VECTOR_BYTES) float buffer[STRETCH];
    for (size_t start = span.start; start < span.stop; start += STRETCH) {
        size_t count = smaller(STRETCH, span.stop - start);
        const float *x = read_values(s, values, start, count, buffer);
        for (size_t done = 0; done < count;) {
            segment part = segment_at(t, start + done, count - done);
            target->raise_maxima((const uint32_t *)x + done, part.length, t->block,
                                 (uint32_t *)maxima + part.first_block);
            done += part.length;
        }
    }
    uint32_t bits = 0;
    float largest;
    target->raise_maxima((const uint32_t *)maxima + span.first_block, span.blocks, SIZE_MAX, &bits);
    memcpy(&largest, &bits, sizeof largest);
    return largest;
}

static void scale_stretch(const fp8ref_scaler *s, const fp8ref_tiling *t, size_t start,
                          size_t count, const float *x, const float *factors, bool divide,
                          float *scaled) {
    for (size_t done = 0; done < count;) {
        segment part = segment_at(t, start + done, count - done);
        s->encoding.target->scale_blocks(x + done, part.length, t->block,
                                         factors + part.first_block, divide, scaled + done);
        done += part.length;
    }
}

/* Directed rounding must see that a value was there, even if scaling it underflowed. */
static void keep_sticky(const float *restrict x, float *restrict scaled, size_t count) {
    for (size_t i = 0; i < count; i++)
        scaled[i] = scaled[i] == 0 && x[i] != 0 ? copysignf(FLT_MIN, scaled[i]) : scaled[i];
}

static void to_twos_complement(uint8_t *codes, uint8_t sign_bit, size_t count) {
    for (size_t i = 0; i < count; i++)
        codes[i] =
            codes[i] & sign_bit ? (uint8_t)((sign_bit - codes[i]) & (2 * sign_bit - 1)) : codes[i];
}

static unsigned decode_integers(const fp8ref_scaler *s, const uint8_t *restrict codes,
                                float *restrict elements, size_t count) {
    const int sign_bit = (int)s->encoding.to.sign_bit;
    const float unit = s->integer_unit;
    uint8_t seen = 0;
    for (size_t i = 0; i < count; i++) {
        seen |= codes[i];
        elements[i] = (float)((codes[i] ^ sign_bit) - sign_bit) * unit;
    }
    return seen < 2 * sign_bit ? 0 : FP8REF_ERROR_CODE;
}

static unsigned quantise(const fp8ref_scaler *s, const fp8ref_tiling *t,
                         const fp8ref_scaled_arrays *a, size_t start, size_t count, char *codes,
                         float *buffer, float *scaled) {
    const fp8ref_conversion *encoding = &s->encoding;
    const float *x = read_values(s, a->values, start, count, buffer);
    scale_stretch(s, t, start, count, x, a->factors, a->divide, scaled);
    if (encoding->mode.rounding > FP8REF_TOWARD_ZERO && !is_stochastic(&encoding->mode))
        keep_sticky(x, scaled, count);
    const char *random = a->random ? a->random + start * (size_t)encoding->random_size : NULL;
    unsigned error = fp8ref_run_conversion(
        encoding, (fp8ref_conversion_arrays){(const char *)scaled, random, codes, NULL}, count);
    if (s->integer)
        to_twos_complement((uint8_t *)codes, (uint8_t)encoding->to.sign_bit, count);
    return error;
}

/* In one pass, where each vector of products lies in one block. False if that left any undone. */
static bool decode_scaled(const fp8ref_scaler *s, const fp8ref_tiling *t, size_t start,
                          size_t count, const char *codes, const float *multipliers,
                          float *products) {
    const fp8ref_conversion *decoding = &s->decoding;
    segment part = segment_at(t, start, count);
    int shift = 4;
    while ((size_t)1 << shift < smaller(t->block, count))
        shift++;
    if (s->integer || !decoding->decodes || decoding->encodes || !decoding->decoder.by_bytes ||
        part.length < count || (t->block < count && t->block != (size_t)1 << shift))
        return false;
    return count == decoding->target->decode_scaled(&decoding->decoder, (const uint8_t *)codes,
                                                    multipliers + part.first_block, shift, products,
                                                    count);
}

static unsigned decode_elements(const fp8ref_scaler *s, const char *codes, float *elements,
                                size_t count) {
    if (s->integer)
        return decode_integers(s, (const uint8_t *)codes, elements, count);
    return fp8ref_run_conversion(
        &s->decoding, (fp8ref_conversion_arrays){codes, NULL, (char *)elements, NULL}, count);
}

static unsigned dequantise(const fp8ref_scaler *s, const fp8ref_tiling *t,
                           const fp8ref_scaled_arrays *a, size_t start, size_t count,
                           const char *codes, bool needs_care, float *elements, float *buffer) {
    char *results = a->results + start * (size_t)s->writing.to.size;
    float *products = is_float32(&s->writing.to) ? (float *)results : buffer;
    if (needs_care || !decode_scaled(s, t, start, count, codes, a->multipliers, products)) {
        unsigned error = decode_elements(s, codes, elements, count);
        if (error)
            return error;
        scale_stretch(s, t, start, count, elements, a->multipliers, false, products);
    }
    for (size_t i = 0; needs_care && i < count; i++)
        if (isinf(products[i]) && !isinf(elements[i]))
            products[i] = copysignf(FLT_MAX, products[i]);
        else if (isnan(products[i])) /* CPUs and compilers disagree on its sign */
            products[i] = isnan(elements[i]) ? elements[i] : NAN;
    if (products != buffer)
        return 0;
    return fp8ref_run_conversion(
        &s->writing, (fp8ref_conversion_arrays){(const char *)buffer, NULL, results, NULL}, count);
}

/* Whether a product could overflow, or be a NaN that is not simply its element's. */
static bool may_be_special(const fp8ref_scaler *s, const float *multipliers, size_t blocks) {
    uint32_t largest = 0;
    s->encoding.target->raise_maxima((const uint32_t *)multipliers, blocks, SIZE_MAX, &largest);
    int zeros = 0;
    for (size_t i = 0; s->decoding.from.infinity && i < blocks; i++)
        zeros |= multipliers[i] == 0;
    /* Elements are below 2^60, so only a multiplier from 2^64 up can make one overflow. */
    return zeros || largest >= (127u + 64) << 23;
}

unsigned fp8ref_run_scaled(const fp8ref_scaler *s, const fp8ref_tiling *t,
                           const fp8ref_scaled_arrays *a, fp8ref_span span) {
    bool needs_care =
        a->results && may_be_special(s, a->multipliers + span.first_block, span.blocks);
    _Alignas(MAX_VECTOR_BYTES) float first[STRETCH], second[STRETCH];
    _Alignas(MAX_VECTOR_BYTES) uint16_t scratch[STRETCH];
    unsigned error = 0;
    for (size_t start = span.start; start < span.stop && !error; start += STRETCH) {
        size_t count = smaller(STRETCH, span.stop - start);
        char *codes = a->codes ? a->codes + start * (size_t)s->encoding.to.size : (char *)scratch;
        if (a->values)
            error = quantise(s, t, a, start, count, codes, first, second);
        if (a->results && !error)
            error = dequantise(s, t, a, start, count, codes, needs_care, second, first);
    }
    return error;
}
