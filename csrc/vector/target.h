/* The kernels, compiled for the target whose primitives precede this file. */
#include "../wide.h"

#define LANE_BITS 8
#include "encode.h"
#define LANE_BITS 16
#include "encode.h"
#define LANE_BITS 32
#include "encode.h"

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

const fp8ref_target TARGET = {
    .name = TARGET_NAME,
    .supported = supported,
    .vector_bytes = VECTOR_BYTES,
    .encode = encode,
    .decode = decode,
    .fit_random = fit_random,
    .philox = philox,
};
