/* The kernels, compiled for the target whose primitives precede this file. */
#include "../wide.h"
#include "float16.h"

#define LANE_BITS 8
#include "encode.h"
#undef LANE_BITS
#define LANE_BITS 16
#include "encode.h"
#include "normals.h"
#undef LANE_BITS
#define LANE_BITS 32
#include "encode.h"
#include "normals.h"
#undef LANE_BITS

#define LANE_BITS 32
#include "operate.h"
#define LANE_BITS 64
#include "operate.h"

#define LANE_BITS 32
#include "group.h"
#define LANE_BITS 64
#include "group.h"

#include "../block_loops.h"
#include "decode.h"
#include "random.h"

static size_t encode(const fp8ref_encoder *k, const void *floats, const void *random, void *codes,
                     uint8_t *flags, size_t count) {
    switch (k->lane_bits) {
        case 8: return encode_8(k, floats, random, codes, flags, count);
        case 16: return encode_16(k, floats, random, codes, flags, count);
        default: return encode_32(k, floats, random, codes, flags, count);
    }
}

static size_t encode_normals(const fp8ref_encoder *k, const void *floats, void *codes,
                             uint8_t *flags, size_t count) {
    if (k->normals.movement == MOVES_BY_CPU)
        return convert_float16(true, floats, codes, count);
    return (k->lane_bits == 16 ? encode_normals_16 : encode_normals_32)(k, floats, codes, flags,
                                                                        count);
}

static bool operate(const fp8ref_operator *k, const void *const operands[3], void *results,
                    size_t count) {
    float_state saved = enter_default_float_state();
    bool divided_by_zero =
        (k->float_size == 4 ? operate_32 : operate_64)(k, operands, results, count);
    restore_float_state(saved);
    return divided_by_zero;
}

static size_t add_group(const fp8ref_group *g, const void *a, const void *b, void *sums) {
    return g->float_size == 4 ? add_group_32(g, a, b, sums) : add_group_64(g, a, b, sums);
}

const fp8ref_target TARGET = {
    .name = TARGET_NAME,
    .supported = supported,
    .vector_bytes = VECTOR_BYTES,
    .encode = encode,
    .encode_normals = encode_normals,
    .decode = decode,
    .decode_scaled = decode_scaled,
    .fit_random = fit_random,
    .operate = operate,
    .add_group = add_group,
    .raise_maxima = raise_maxima,
    .scale_blocks = scale_blocks,
    .philox = philox,
};
