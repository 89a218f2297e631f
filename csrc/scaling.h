/* Scaled and block formats: find each block's largest magnitude, choose its scale, then scale and
 * round in one pass. The arithmetic is float32's, so callers enter_default_environment. */
#ifndef FP8REF_SCALING_H
#define FP8REF_SCALING_H

#include "convert.h"

/* A contiguous array as rows. A block spans `block` columns, and every row with its scale row. */
typedef struct {
    size_t rows, columns, block;
    const int64_t *scale_rows;
} fp8ref_tiling;

/* Elements from `start` up to `stop`, and the blocks that they lie in. */
typedef struct {
    size_t start, stop, first_block, blocks;
} fp8ref_span;

typedef enum {
    RULE_AMAX,
    RULE_FLOOR,
    RULE_CEIL,
    RULE_EVEN,
    RULE_RCEIL,
    RULE_TRANSFORMER_ENGINE,
    RULE_TORCHAO,
    RULE_MODELOPT
} fp8ref_scale_rule;

typedef struct {
    fp8ref_scale_rule rule;
    float element_max;
    /* Integers are rounded as sign and magnitude, and stored in two's complement. */
    bool integer;
    float integer_unit;
    fp8ref_conversion reading, encoding, decoding, writing; /* each to or from float32 */
    fp8ref_conversion scale_encoding, scale_decoding;
} fp8ref_scaler;

/* What becomes of each element. Any array may be NULL. */
typedef struct {
    const char *values;
    const float *factors; /* by which values are multiplied or divided on the way in */
    bool divide;
    const char *random;
    char *codes;              /* written if there are values, and otherwise read */
    const float *multipliers; /* on the way out */
    char *results;
} fp8ref_scaled_arrays;

/* Raises the span's `maxima`, which start at zero, and returns the largest. That is not finite if a
 * value is not. */
float fp8ref_block_maxima(const fp8ref_scaler *scaler, const fp8ref_tiling *tiling,
                          const char *values, float *maxima, fp8ref_span span);

/* Turns `maxima` into factors, and gives the scales both as codes and, with the tensor's scale, as
 * multipliers. A `*tensor_scale` of zero is worked out from `largest`. True if the factors divide.
 */
bool fp8ref_choose_scales(const fp8ref_scaler *scaler, float largest, float *tensor_scale,
                          float *maxima, char *scale_codes, float *multipliers, size_t blocks);

void fp8ref_multipliers(const fp8ref_scaler *scaler, const char *scale_codes, float tensor_scale,
                        float *multipliers, size_t blocks);

/* Quantises, dequantises, or both. Returns the error that stopped it, or 0. */
unsigned fp8ref_run_scaled(const fp8ref_scaler *scaler, const fp8ref_tiling *tiling,
                           const fp8ref_scaled_arrays *arrays, fp8ref_span span);

#endif
