#include "convert.h"

#include "padding.h"

/* Converting to the same format copies a NaN, as ml_dtypes does. */
static bool copies_nans(const fp8ref_layout *from, const fp8ref_layout *to,
                        const fp8ref_mode *mode) {
    return mode->nan_rule == FP8REF_NAN_DEFAULT && fp8ref_same_codes(from, to);
}

fp8ref_result fp8ref_convert_code(const fp8ref_layout *from, const fp8ref_layout *to,
                                  const fp8ref_mode *mode, uint64_t code, uint64_t random) {
    if (code > low_bits(from->bits))
        return (fp8ref_result){0, FP8REF_ERROR_CODE};
    fp8ref_number x = fp8ref_unpack(from, mode, code);
    fp8ref_result result = fp8ref_round_pack(to, mode, x, random);
    if (is_nan(x) && copies_nans(from, to, mode))
        result.code = code;
    return result;
}

/* Decodes exactly to the narrowest native format that an encoder can take from there. */
static bool plan_through_native(fp8ref_conversion *plan, bool flags) {
    fp8ref_mode decoding = reading_mode(&plan->mode);
    fp8ref_mode encoding = plan->mode;
    encoding.flush_inputs = false;
    for (fp8ref_native native = NATIVE_BF16; native < NOT_NATIVE; native++)
        if (native != NATIVE_F16 &&
            fp8ref_plan_encoder(&plan->encoder, native, &plan->to, &encoding, flags, 8) &&
            fp8ref_plan_decoder(&plan->decoder, &plan->from, native, &decoding, true))
            return true;
    return false;
}

static void plan_kernels(fp8ref_conversion *plan, bool flags) {
    fp8ref_native from = fp8ref_native_of(&plan->from), to = fp8ref_native_of(&plan->to);
    bool copies = copies_nans(&plan->from, &plan->to, &plan->mode);

    if (to != NOT_NATIVE && !flags && !is_stochastic(&plan->mode) && !copies)
        plan->decodes = fp8ref_plan_decoder(&plan->decoder, &plan->from, to, &plan->mode, false);
    if (plan->decodes)
        return;
    /* An encoder may decline its source's subnormals. Those of float16 are too common for that. */
    plan->encodes = from != NOT_NATIVE &&
                    fp8ref_plan_encoder(&plan->encoder, from, &plan->to, &plan->mode, flags, 8) &&
                    !(from == NATIVE_F16 && plan->encoder.below_source);
    if (!plan->encodes)
        plan->decodes = plan->encodes = plan_through_native(plan, flags);
    else if (plan->encoder.doubt && !copies)
        plan->has_wider = fp8ref_plan_encoder(&plan->wider, from, &plan->to, &plan->mode, flags,
                                              2 * plan->encoder.lane_bits);
    plan->encoder.decline_nan |= copies && plan->from.specials == FP8REF_SPECIALS_IEEE;
}

void fp8ref_plan_conversion(fp8ref_conversion *plan, const fp8ref_target *target,
                            fp8ref_source source, const fp8ref_layout *from,
                            const fp8ref_layout *to, const fp8ref_mode *mode, int random_size,
                            bool flags) {
    *plan = (fp8ref_conversion){
        .source = source,
        .from = source == SOURCE_CODES ? *from : fp8ref_native_layout(NATIVE_F64),
        .to = *to,
        .mode = *mode,
        .random_size = random_size,
        .target = target,
    };
    plan->source_size = source == SOURCE_NUMBERS       ? (int)sizeof(fp8ref_number)
                        : source == SOURCE_LONG_DOUBLE ? (int)sizeof(long double)
                                                       : plan->from.size;
    if (!target->vector_bytes)
        return;
    if (source == SOURCE_CODES)
        plan_kernels(plan, flags);
    else if (source == SOURCE_INT64 || source == SOURCE_UINT64)
        plan->encodes = fp8ref_plan_encoder(&plan->encoder, NATIVE_F64, to, mode, flags, 8);
}

fp8ref_conversion_arrays fp8ref_advance(const fp8ref_conversion *plan, fp8ref_conversion_arrays a,
                                        size_t count) {
    a.source += count * (size_t)plan->source_size;
    a.codes += count * (size_t)plan->to.size;
    if (a.random)
        a.random += count * (size_t)plan->random_size;
    if (a.flags)
        a.flags += count;
    return a;
}

static fp8ref_number number_at(const fp8ref_conversion *plan, const char *source, size_t i) {
    if (plan->source == SOURCE_NUMBERS)
        return ((const fp8ref_number *)source)[i];
    if (plan->source == SOURCE_LONG_DOUBLE)
        return fp8ref_unpack_long_double(source + i * sizeof(long double), &plan->mode);
    uint64_t integer = load_code(source, i, 8);
    bool negative = plan->source == SOURCE_INT64 && integer >> 63;
    return scaled_integer(negative, (wide){0, negative ? 0 - integer : integer}, 0);
}

static unsigned run_scalar(const fp8ref_conversion *plan, fp8ref_conversion_arrays a,
                           size_t count) {
    const fp8ref_mode *mode = &plan->mode;
    unsigned error = 0;
    for (size_t i = 0; i < count && !error; i++) {
        uint64_t random = random_at(plan, a, i);
        fp8ref_result result =
            plan->source == SOURCE_CODES
                ? fp8ref_convert_code(&plan->from, &plan->to, mode,
                                      load_code(a.source, i, plan->from.size), random)
                : fp8ref_round_pack(&plan->to, mode, number_at(plan, a.source, i), random);
        error = deliver(plan, a, i, random, result);
    }
    return error;
}

/* Converts as far as float64 is exact, which makes the CPU's rounding mode irrelevant. */
static size_t integers_to_doubles(const fp8ref_conversion *plan, const uint64_t *integers,
                                  double *doubles, size_t count) {
    uint64_t limit = (uint64_t)1 << 53, offset = plan->source == SOURCE_INT64 ? limit : 0;
    size_t exact = 0;
    while (exact < count && integers[exact] + offset <= limit + offset)
        exact++;
    /* In one loop, a compiler may convert before it tests, and so raise the CPU's inexact flag. */
    for (size_t i = 0; i < exact; i++)
        doubles[i] = (double)(int64_t)integers[i];
    return exact;
}

static size_t lane_count(const fp8ref_conversion *plan) {
    int narrowest = plan->encodes ? plan->encoder.lane_bits : 32;
    bool by_bytes = plan->decodes && plan->decoder.by_bytes;
    return plan->target->vector_bytes * 8 / (size_t)(by_bytes ? 8 : narrowest);
}

static bool refits_random(const fp8ref_conversion *plan, int lane_bits) {
    return plan->random_size &&
           (8 * plan->random_size != lane_bits || plan->mode.random_bits > lane_bits);
}

static bool needs_tiles(const fp8ref_conversion *plan) {
    return plan->encodes && (plan->decodes || plan->source != SOURCE_CODES ||
                             refits_random(plan, plan->encoder.lane_bits));
}

/* Where the short cut stops, the whole kernel takes a stretch, longer each time that it fails. */
static size_t encode_by_turns(const fp8ref_target *target, const fp8ref_encoder *k,
                              const char *floats, char *codes, uint8_t *flags, size_t count) {
    enum { SHORTEST_STRETCH = 128 };
    size_t done = 0, stretch = SHORTEST_STRETCH;
    for (bool short_cut = true; done < count; short_cut = !short_cut) {
        const char *source = floats + done * (size_t)k->source_size;
        char *results = codes + done * (size_t)k->code_size;
        uint8_t *own_flags = flags ? flags + done : NULL;
        size_t offered = short_cut ? count - done : smaller(stretch, count - done);
        size_t taken = short_cut ? target->encode_normals(k, source, results, own_flags, offered)
                                 : target->encode(k, source, NULL, results, own_flags, offered);
        done += taken;
        if (short_cut)
            stretch = taken < SHORTEST_STRETCH ? 2 * smaller(stretch, TILE) : SHORTEST_STRETCH;
        else if (taken < offered)
            break;
    }
    return done;
}

/* Returns how many elements the kernels did before they declined a vector or ran out of them. */
static size_t run_kernels(const fp8ref_conversion *plan, const fp8ref_encoder *encoder,
                          fp8ref_conversion_arrays a, size_t count) {
    const fp8ref_target *target = plan->target;
    if (!plan->encodes)
        return target->decode(&plan->decoder, a.source, a.codes, count);

    _Alignas(MAX_VECTOR_BYTES) double tile[TILE];
    _Alignas(MAX_VECTOR_BYTES) uint32_t fitted[TILE];
    const void *floats = tile;
    if (plan->decodes)
        count = target->decode(&plan->decoder, a.source, tile, count);
    else if (plan->source != SOURCE_CODES)
        count = integers_to_doubles(plan, (const uint64_t *)a.source, tile, count);
    else
        floats = a.source;
    if (refits_random(plan, encoder->lane_bits)) {
        if (!target->fit_random(a.random, plan->random_size, plan->mode.random_bits, fitted,
                                encoder->lane_bits, count))
            return 0;
        a.random = (const char *)fitted;
    }
    if (encoder->normals.span)
        return encode_by_turns(target, encoder, floats, a.codes, a.flags, count);
    return target->encode(encoder, floats, a.random, a.codes, a.flags, count);
}

/* For fewer elements than `lanes`. */
static unsigned run_tail(const fp8ref_conversion *plan, fp8ref_conversion_arrays a, size_t count,
                         size_t lanes) {
    if (count <= FEW)
        return run_scalar(plan, a, count);
    padded_arrays copy;
    pad(&copy.source, a.source, plan->source_size, count, lanes);
    if (run_kernels(plan, &plan->encoder, pad_arrays(&copy, plan, a, count, lanes), lanes) < count)
        return run_scalar(plan, a, count);
    copy_results(&copy, plan, a, count);
    return 0;
}

unsigned fp8ref_run_conversion(const fp8ref_conversion *plan, fp8ref_conversion_arrays a,
                               size_t count) {
    if (!plan->decodes && !plan->encodes)
        return run_scalar(plan, a, count);
    size_t lanes = lane_count(plan), most = needs_tiles(plan) ? TILE : SIZE_MAX;
    while (count >= lanes) {
        size_t offered = smaller(count, most);
        size_t done = run_kernels(plan, &plan->encoder, a, offered);
        if (done + lanes <= offered) { /* a vector was declined */
            fp8ref_conversion_arrays declined = fp8ref_advance(plan, a, done);
            size_t decided = plan->has_wider ? run_kernels(plan, &plan->wider, declined, lanes) : 0;
            unsigned error = decided ? 0 : run_scalar(plan, declined, lanes);
            if (error)
                return error;
            done += decided ? decided : lanes;
        }
        a = fp8ref_advance(plan, a, done);
        count -= done;
    }
    return run_tail(plan, a, count, lanes);
}
