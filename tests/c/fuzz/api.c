/* A libFuzzer target for fp8ref.h: any format, mode and operand bytes. Besides what the sanitizers
 * see, a result must fit its format, and an array must convert as its elements do. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "../../../csrc/convert.h"

typedef struct {
    const uint8_t *bytes;
    size_t left;
} input;

/* Zeros, once the input has run out. */
static uint64_t take(input *in, int bytes) {
    uint64_t value = 0;
    for (int i = 0; i < bytes && in->left; i++, in->left--)
        value |= (uint64_t)*in->bytes++ << 8 * i;
    return value;
}

/* Mostly below `limit`, so that most inputs get past the checks; but any value can come. */
static uint64_t take_field(input *in, unsigned limit) {
    uint64_t first = take(in, 1);
    return first == 255 ? take(in, 8) : first % limit;
}

static const fp8ref_format *take_format(input *in, fp8ref_format *f) {
    static const char *const names[] = {"e4m3", "e5m2", "e8m0", "f16", "bf16", "f32", "f64", NULL};
    uint64_t choice = take(in, 1) % 16;
    if (choice < 8)
        return fp8ref_format_named(names[choice]);
    if (choice == 8) {
        char name[13] = {0};
        for (size_t i = 0, length = take(in, 1) % sizeof name; i < length; i++)
            name[i] = (char)take(in, 1);
        return fp8ref_format_named(name);
    }
    f->exponent_bits = (int)take_field(in, 12);
    f->mantissa_bits = (int)take_field(in, 32);
    f->bias = choice == 9   ? (int)take(in, 4)
              : choice < 13 ? (int16_t)take(in, 2) / 16
                            : (int8_t)take(in, 1);
    f->specials = (fp8ref_specials)take_field(in, 6);
    f->bottom = (fp8ref_bottom)take_field(in, 3);
    f->is_unsigned = take(in, 1) & 1;
    f->codes_above_max = take_field(in, 4);
    return f;
}

static const fp8ref_mode *take_mode(input *in, fp8ref_mode *mode) {
    uint64_t switches = take(in, 1);
    mode->flush_inputs = switches & 1;
    mode->tininess_before = switches & 2;
    mode->ignore_sign = switches & 4;
    mode->quiet_fp8 = switches & 8;
    mode->rounding = (fp8ref_rounding)take_field(in, 10);
    mode->saturate = (fp8ref_saturation)take_field(in, 3);
    mode->flush = (fp8ref_flush)take_field(in, 3);
    mode->nan_rule = (fp8ref_nan_rule)take_field(in, 3);
    mode->nan = take_field(in, mode->nan_rule ? 255 : 1);
    mode->random_bits = (int)take_field(in, 65);
    return switches >> 4 == 15 ? NULL : mode;
}

/* Mostly within `bits`. */
static uint64_t take_code(input *in, int bits, bool wild) {
    return take(in, size_for_bits(bits)) & low_bits(wild ? 64 : bits);
}

static bool is_possible(const fp8ref_format *f) {
    return fp8ref_convert(f, f, NULL, 0, 0).flags != FP8REF_ERROR_SETUP;
}

static int bits_of(const fp8ref_format *f) {
    return is_possible(f) ? fp8ref_layout_of(f).bits : 64;
}

static void require_fit(fp8ref_result result, int bits) {
    assert(result.flags & FP8REF_ERRORS || (result.code <= low_bits(bits) && result.flags < 32));
}

static void compute(input *in, const fp8ref_format *to, const fp8ref_mode *mode, int random_bits,
                    bool wild) {
    fp8ref_operation operation = (fp8ref_operation)take_field(in, FP8REF_COMPARE + 1);
    fp8ref_format formats[3];
    int count = operand_count(operation);
    fp8ref_operand *operands = malloc((size_t)count * sizeof *operands);
    for (int k = 0; k < count; k++) {
        operands[k].format = take_format(in, &formats[k]);
        operands[k].code = take_code(in, wild ? 64 : bits_of(operands[k].format), wild);
    }
    fp8ref_result result =
        fp8ref_compute(operation, operands, to, mode, take_code(in, random_bits, wild));
    require_fit(result, operation == FP8REF_COMPARE ? 2 : bits_of(to));
    free(operands);
}

static void convert(input *in, const fp8ref_format *to, const fp8ref_mode *mode, int random_bits,
                    bool wild) {
    fp8ref_format custom;
    const fp8ref_format *from = take_format(in, &custom);
    int from_bits = bits_of(from), to_bits = bits_of(to);
    int sizes[] = {size_for_bits(from_bits), size_for_bits(random_bits), size_for_bits(to_bits)};
    size_t count = take(in, 1);
    void *codes = malloc(count * (size_t)sizes[0]), *random = malloc(count * (size_t)sizes[1]);
    void *results = malloc(count * (size_t)sizes[2]);
    uint8_t *flags = take(in, 1) & 1 ? malloc(count) : NULL;
    for (size_t i = 0; i < count; i++) {
        store_code(codes, i, sizes[0], take_code(in, from_bits, wild));
        store_code(random, i, sizes[1], random_bits ? take_code(in, random_bits, wild) : 0);
    }

    unsigned error = fp8ref_convert_array(from, to, mode, codes, random, results, flags, count);
    unsigned first_error = fp8ref_convert(from, to, mode, 0, 0).flags & FP8REF_ERROR_SETUP;
    for (size_t i = 0; i < count && !first_error; i++) {
        fp8ref_result one = fp8ref_convert(from, to, mode, load_code(codes, i, sizes[0]),
                                           load_code(random, i, sizes[1]));
        require_fit(one, to_bits);
        first_error = one.flags & FP8REF_ERRORS;
        assert(first_error || one.code == load_code(results, i, sizes[2]));
        assert(first_error || !flags || one.flags == flags[i]);
    }
    assert(error == first_error);
    free(codes), free(random), free(results), free(flags);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
    input in = {bytes, size};
    fp8ref_format custom_format;
    fp8ref_mode custom_mode;
    uint64_t choice = take(&in, 1);
    const fp8ref_format *to = take_format(&in, &custom_format);
    const fp8ref_mode *mode = take_mode(&in, &custom_mode);
    bool random = mode && is_stochastic(mode) && 0 < mode->random_bits && mode->random_bits <= 64;
    (choice & 1 ? compute : convert)(&in, to, mode, random ? mode->random_bits : 0, choice > 223);
    return 0;
}
