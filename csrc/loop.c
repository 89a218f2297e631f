#include "loop.h"

#include <string.h>

enum { TILE_BYTES = 8 * TILE };

static inline void copy_each(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride,
                             size_t size, size_t count) {
    ptrdiff_t i = 0, end = (ptrdiff_t)count;
    for (; i + 4 <= end; i += 4) /* unrolled, or counting costs more than moving */
        for (ptrdiff_t k = i; k < i + 4; k++)
            memcpy(to + k * to_stride, from + k * from_stride, size);
    for (; i < end; i++)
        memcpy(to + i * to_stride, from + i * from_stride, size);
}

static void copy_strided(char *to, ptrdiff_t to_stride, const char *from, ptrdiff_t from_stride,
                         int size, size_t count) {
    switch (size) { /* a constant size makes each memcpy one move */
        case 1: copy_each(to, to_stride, from, from_stride, 1, count); break;
        case 2: copy_each(to, to_stride, from, from_stride, 2, count); break;
        case 4: copy_each(to, to_stride, from, from_stride, 4, count); break;
        case 8: copy_each(to, to_stride, from, from_stride, 8, count); break;
        default: copy_each(to, to_stride, from, from_stride, (size_t)size, count);
    }
}

/* False if a code does not fit. */
static bool gather(fp8ref_column operand, char *tile, const char *array, ptrdiff_t stride,
                   size_t count) {
    if (operand.storage == STORED_DIRECTLY) {
        copy_strided(tile, operand.size, array, stride, operand.size, count);
        return true;
    }
    uint64_t seen = 0;
    for (size_t i = 0; i < count; i++, array += stride) {
        uint64_t code = load_code(array, 0, 8);
        seen |= code;
        store_code(tile, i, operand.size, code);
    }
    return seen <= low_bits(8 * operand.size);
}

static void scatter(fp8ref_column operand, char *array, ptrdiff_t stride, const char *tile,
                    size_t count) {
    if (operand.storage == STORED_DIRECTLY) {
        copy_strided(array, stride, tile, operand.size, operand.size, count);
        return;
    }
    for (size_t i = 0; i < count; i++, array += stride)
        *(long double *)array = ((const double *)tile)[i];
}

static bool is_contiguous(fp8ref_column operand, ptrdiff_t stride) {
    return operand.storage == STORED_DIRECTLY && stride == operand.size;
}

unsigned fp8ref_run_loop(const fp8ref_loop *loop, char *const *arrays, const ptrdiff_t *strides,
                         size_t count) {
    const fp8ref_column *operands = loop->operands;
    int total = loop->inputs + loop->outputs;
    /* In NumPy's reduce and accumulate, each result is the next element's first operand. */
    const char *result = arrays[loop->inputs];
    bool chained = result == arrays[0] + strides[0];
    size_t step = chained ? 1 : count;
    for (int k = 0; k < total; k++)
        if (!is_contiguous(operands[k], strides[k]))
            step = smaller(step, smaller(TILE, TILE_BYTES / (size_t)operands[k].size));

    _Alignas(MAX_VECTOR_BYTES) char tiles[MAX_OPERANDS][TILE_BYTES];
    for (size_t done = 0; done < count; done += step) {
        size_t length = smaller(step, count - done);
        char *places[MAX_OPERANDS], *contiguous[MAX_OPERANDS];
        for (int k = 0; k < total; k++) {
            places[k] = arrays[k] + (ptrdiff_t)done * strides[k];
            contiguous[k] = is_contiguous(operands[k], strides[k]) ? places[k] : tiles[k];
            if (k < loop->inputs && contiguous[k] == tiles[k] &&
                !gather(operands[k], tiles[k], places[k], strides[k], length))
                return FP8REF_ERROR_CODE;
        }
        unsigned error = loop->run(loop, contiguous, length);
        if (error)
            return error;
        for (int k = loop->inputs; k < total; k++)
            if (contiguous[k] == tiles[k])
                scatter(operands[k], places[k], strides[k], tiles[k], length);
    }
    return 0;
}

static fp8ref_conversion_arrays conversion_arrays(const fp8ref_loop *loop, char *const *arrays,
                                                  int operands) {
    return (fp8ref_conversion_arrays){
        .source = arrays[0],
        .random = loop->inputs > operands ? arrays[operands] : NULL,
        .codes = arrays[loop->inputs],
        .flags = loop->outputs > 1 ? (uint8_t *)arrays[loop->inputs + 1] : NULL,
    };
}

unsigned fp8ref_convert_once(const fp8ref_loop *loop, char *const *arrays, size_t count) {
    return fp8ref_run_conversion(loop->plan, conversion_arrays(loop, arrays, 1), count);
}

unsigned fp8ref_convert_twice(const fp8ref_loop *loop, char *const *arrays, size_t count) {
    const fp8ref_conversion *first = loop->plan, *second = first + 1;
    fp8ref_conversion_arrays whole = conversion_arrays(loop, arrays, 1);
    _Alignas(MAX_VECTOR_BYTES) char codes[TILE_BYTES];
    size_t step = TILE_BYTES / (size_t)first->to.size;
    unsigned error = 0;
    for (size_t done = 0; done < count && !error; done += step) {
        size_t length = smaller(step, count - done);
        fp8ref_conversion_arrays rounding = fp8ref_advance(first, whole, done);
        fp8ref_conversion_arrays decoding = {.source = codes,
                                             .codes = whole.codes + done * (size_t)second->to.size};
        rounding.codes = codes;
        error = fp8ref_run_conversion(first, rounding, length);
        if (!error)
            error = fp8ref_run_conversion(second, decoding, length);
    }
    return error;
}

unsigned fp8ref_compute_once(const fp8ref_loop *loop, char *const *arrays, size_t count) {
    const fp8ref_arithmetic *plan = loop->plan;
    return fp8ref_run_arithmetic(
        plan, (const char *const *)arrays,
        conversion_arrays(loop, arrays, operand_count(plan->formula.operation)), count);
}
