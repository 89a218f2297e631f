/* Constants for the decode kernels. Table entries are whatever the scalar routine says. */
#include "kernels.h"
#include "number.h"

typedef struct {
    fp8ref_layout target;
    const fp8ref_mode *mode;
    bool signalling;
} decoding;

/* Finds the top `bits` of x as a float. False if a lower bit is set. */
static bool top_bits(const decoding *d, fp8ref_number x, int bits, uint32_t *top) {
    uint64_t pattern = fp8ref_round_pack(&d->target, d->mode, x, 0).code;
    if (d->signalling && x.kind == KIND_SIGNALLING)
        pattern ^= (uint64_t)3 << (d->target.mantissa_bits - 2);
    int rest = d->target.bits - bits;
    *top = (uint32_t)(pattern >> rest);
    return !(pattern & low_bits(rest));
}

/* Fills the tables, and proves on every code that they and the linear rule give the right bits. */
static bool plan_bytes(fp8ref_byte_decoder *k, const fp8ref_layout *source, const decoding *d) {
    int top_mantissa_bits = 15 - d->target.exponent_bits;
    if (source->size > 1 || source->mantissa_bits > 4)
        return false;
    k->shift = top_mantissa_bits - source->mantissa_bits;
    k->offset = (uint16_t)((unsigned)(d->target.bias - source->bias) << top_mantissa_bits);

    for (unsigned code = 0; code >> source->bits == 0; code++) {
        fp8ref_number x = fp8ref_unpack(source, d->mode, code);
        uint32_t top;
        if (!top_bits(d, x, 16, &top))
            return false;
        unsigned magnitude = code & source->magnitude_mask, negative = code != magnitude;
        uint16_t correction = (uint16_t)(top - (magnitude << k->shift) - k->offset);
        if (x.kind >= KIND_INFINITE) {
            k->special[negative][0][magnitude % 16] = (uint8_t)correction;
            k->special[negative][1][magnitude % 16] = (uint8_t)(correction >> 8);
        } else if (!negative && magnitude < 16) {
            k->first[0][magnitude] = (uint8_t)correction;
            k->first[1][magnitude] = (uint8_t)(correction >> 8);
        } else if (magnitude >= 16 && correction != negative << 15) {
            return false;
        }
    }
    return true;
}

static void plan_linear(fp8ref_decoder *k, const decoding *d) {
    const fp8ref_layout *source = &k->source;
    int m = source->mantissa_bits, point = 31 - d->target.exponent_bits;
    int rebias = d->target.bias - source->bias, lowest_field = source->min_exponent + source->bias;
    bool subnormals = source->bottom == FP8REF_BOTTOM_SUBNORMAL && !d->mode->flush_inputs;
    k->rebias = (uint32_t)rebias << point;
    k->first_nonzero = subnormals ? 1 : (uint32_t)lowest_field << m;

    /* Values that are normal on both sides; or all, if the subnormals line up too. */
    uint64_t first = (uint64_t)(lowest_field + rebias > 0 ? lowest_field : 1 - rebias) << m;
    if (subnormals && !rebias && source->negative_zero && !d->mode->flush)
        first = 0;
    k->has_linear = m <= point && first <= source->top_finite;
    k->first_linear = (uint32_t)first;
    k->last_linear = (uint32_t)source->top_finite;
    k->by_halves = k->has_linear && source->size == 2 && d->target.size == 4 &&
                   source->bottom != FP8REF_BOTTOM_NORMAL;
    k->movement = m > 7                                    ? MOVES_RIGHT
                  : m == 7 && !first && source->bits == 16 ? MOVES_NOT
                                                           : MOVES_LEFT;
    if (fp8ref_native_of(source) == NATIVE_F16 && subnormals && !d->mode->saturate)
        k->movement = MOVES_BY_CPU;
}

static bool plan_words(fp8ref_decoder *k, const decoding *d) {
    /* The kernel normalises a significand by converting it to float32. */
    if (d->target.bits < 32 || k->source.mantissa_bits > 23)
        return false;
    plan_linear(k, d);
    bool fits = top_bits(d, special_number(KIND_SIGNALLING, false), 32, &k->signalling);
    for (int sign = 0; sign < 2; sign++) {
        fits &= top_bits(d, special_number(KIND_INFINITE, sign), 32, &k->infinity[sign]);
        fits &= top_bits(d, special_number(KIND_NAN, sign), 32, &k->nan[sign]);
    }
    k->decline_special = !fits;
    k->decline_subnormal = d->target.bits == 64 || d->mode->flush;
    return true;
}

bool fp8ref_plan_decoder(fp8ref_decoder *k, const fp8ref_layout *source, fp8ref_native target,
                         const fp8ref_mode *mode, bool signalling) {
    signalling &= !(mode->quiet_fp8 && source->bits <= 8);
    decoding d = {fp8ref_native_layout(target), mode, signalling};
    if (!fp8ref_holds(&d.target, source))
        return false;
    *k = (fp8ref_decoder){.source = *source, .float_size = d.target.size};
    k->by_bytes = plan_bytes(&k->bytes, source, &d);
    return k->by_bytes || plan_words(k, &d);
}
