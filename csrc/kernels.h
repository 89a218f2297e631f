/* What an instruction set provides, and the constants that its kernels work from.
 *
 * A kernel takes whole vectors from the front of its arrays and returns how many elements it has
 * done. It stops early at a vector that it cannot decide, such as one with an error in it; the
 * scalar routine takes that vector, and the kernel is called again. */
#ifndef FP8REF_KERNELS_H
#define FP8REF_KERNELS_H

#include "layout.h"

enum { MAX_VECTOR_BYTES = 64 };

/* How bits shift between a code and a float's top lane. With MOVES_NOT, the two are the same;
 * MOVES_BY_CPU is for float16.h. */
typedef enum { MOVES_LEFT, MOVES_RIGHT, MOVES_NOT, MOVES_BY_CPU } fp8ref_movement;

/* The floats that need only a fixed shift, by their top lanes. */
typedef struct {
    uint32_t magnitude_mask; /* has the sign bit too, if no negative value is among them */
    uint32_t zero_mask;      /* and this, if -0 is not */
    uint32_t first, span;    /* a span of 0 means that there is no short cut */
    uint32_t first_code;
    fp8ref_movement movement;
    int shift; /* leftward */
    bool to_even;
} fp8ref_normals;

/* Native floats to codes. Exponents are biased as in the source; pairs are indexed by sign. */
typedef struct {
    fp8ref_native source;
    int lane_bits; /* 8, 16 or 32 */
    int source_size, code_size;
    int mantissa_bits;
    uint32_t min_exponent; /* of the target's smallest normal, and at least 0 */
    uint32_t max_exponent; /* of the last binade that may hold a finite result */
    uint32_t max_binade;   /* a cap on exponent - min_exponent, which keeps a code in its lane */
    uint32_t code_offset;
    uint32_t max_code;
    uint32_t sign_bit;
    uint32_t overflow[2], infinity[2], nan[2], zero[2], negative;

    /* Round up when the dropped bits exceed the threshold, inverted as these masks say. */
    uint32_t threshold, invert_if_odd, invert_if_negative;
    bool to_even; /* and so simply that the threshold is not needed */
    bool stochastic;
    int random_bits; /* at most lane_bits: wider integers lose their low bits first */
    uint32_t half_step, tie_bit;
    uint32_t doubt; /* a stochastic sum this near to a carry depends on bits beyond the lane */

    bool plain; /* no flags, no flush_inputs, and a signed format with subnormals */
    fp8ref_bottom bottom;
    fp8ref_flush flush;
    bool flush_inputs, tininess_before, negative_zero, ignore_sign, p3109;
    bool below_source;  /* the target has normal values deep among the source's subnormals */
    bool beyond_source; /* that, or finite values where the source has Inf and NaN */
    bool decline_nan, decline_invalid;
    fp8ref_normals normals;
} fp8ref_encoder;

/* Codes of one byte to the top 16 bits of a native float, the rest being zero:
 * (magnitude << shift) + offset + correction. Tables hold low bytes, then high bytes. */
typedef struct {
    int shift;
    uint16_t offset;
    uint8_t first[2][16];      /* corrections for the first 16 magnitudes */
    uint8_t special[2][2][16]; /* for NaN and Inf, by sign and the code's last four bits */
} fp8ref_byte_decoder;

/* Codes to native floats, exactly. Pairs are indexed by sign. */
typedef struct {
    fp8ref_layout source;
    int float_size;
    bool by_bytes;
    fp8ref_byte_decoder bytes;
    /* Without `by_bytes`, to float32 or to the high word of a float64. */
    uint32_t rebias;
    uint32_t first_nonzero;
    bool has_linear; /* these magnitudes need only a shift and the new bias */
    uint32_t first_linear, last_linear;
    bool by_halves; /* and they can be done in 16-bit lanes */
    fp8ref_movement movement;
    uint32_t infinity[2], nan[2], signalling;
    bool decline_special, decline_subnormal;
} fp8ref_decoder;

static inline int operand_count(fp8ref_operation operation) {
    return operation == FP8REF_SQRT ? 1 : operation == FP8REF_FMA ? 3 : 2;
}

/* An operation on native floats, whose result then rounds just as the exact one would. */
typedef struct {
    fp8ref_operation operation;
    int float_size;
    /* Of operands and results. Narrower than float32 only to nearest-even, and without flags. */
    fp8ref_native stored;
    bool to_odd;        /* a sum may not be exact, so its last bit must be sticky */
    bool negative_zero; /* exact cancellation gives -0 */
    bool p3109;         /* x / 0 is NaN */
    bool flags;         /* an invalid operation gives a signalling NaN */
} fp8ref_operator;

/* One group of a tensor core's dot products, on contiguous floats: sums += a x b. Each term is
 * first rounded to a multiple of 2^-fraction_bits of the largest term's power of two. */
enum { MAX_GROUP = 256 };
#define EXPONENT_FIELD ((uint64_t)0x7FF << 52)
#define LEAST_POWER 0x1p-400 /* below any product of float32 values */

typedef struct {
    size_t rows, depth, columns;
    size_t row_length; /* of a, whose rows hold every group */
    /* 8; or 4 where terms are truncated, products lie within 2^+-100, sum_floor is a normal
     * float32, and products and sums of aligned terms have at most 24 bits. */
    int float_size;
    int fraction_bits;
    fp8ref_rounding rounding;           /* nearest-even or directed */
    double a_floor, b_floor, sum_floor; /* smaller values count as having these powers of two */
} fp8ref_group;

typedef struct {
    const char *name;
    bool (*supported)(void);
    size_t vector_bytes; /* 0 for the scalar target, which has only the last three */
    size_t (*encode)(const fp8ref_encoder *, const void *floats, const void *random, void *codes,
                     uint8_t *flags, size_t count);
    size_t (*encode_normals)(const fp8ref_encoder *, const void *floats, void *codes,
                             uint8_t *flags, size_t count);
    size_t (*decode)(const fp8ref_decoder *, const void *codes, void *floats, size_t count);
    /* A decoder by bytes to float32, times a factor for each 2^block_shift elements, at least 16.
     */
    size_t (*decode_scaled)(const fp8ref_decoder *, const uint8_t *codes, const float *factors,
                            int block_shift, float *floats, size_t count);
    /* Fits random integers to the encoder's lanes. False if one has more than `bits`. */
    bool (*fit_random)(const void *random, int size, int bits, void *fitted, int lane_bits,
                       size_t count);
    /* Takes whole vectors, and declines none. True if it divided by zero. */
    bool (*operate)(const fp8ref_operator *, const void *const operands[3], void *results,
                    size_t count);
    /* Returns how many columns it has done. */
    size_t (*add_group)(const fp8ref_group *, const void *a, const void *b, void *sums);
    /* Each covers blocks of `block` float32 values, of which the last may be short. */
    void (*raise_maxima)(const uint32_t *x, size_t count, size_t block, uint32_t *maxima);
    void (*scale_blocks)(const float *x, size_t count, size_t block, const float *factors,
                         bool divide, float *scaled);
    /* Philox4x32-10 blocks of 16 bytes, from counter `first`, in a multiple of PHILOX_BATCH. */
    void (*philox)(const uint64_t seed[2], uint64_t first, void *blocks, size_t count);
} fp8ref_target;

enum { PHILOX_BATCH = 32 };

/* The targets that this CPU can run, best first; NULL after the last, which is "scalar". */
const fp8ref_target *fp8ref_target_at(int index);

/* Bytes `first` onward of the seed's Philox stream. */
void fp8ref_random_bytes(const fp8ref_target *target, const uint64_t seed[2], uint64_t first,
                         uint8_t *bytes, size_t count);

#if defined(__GNUC__) && defined(__x86_64__)
#define FP8REF_HAS_X86
extern const fp8ref_target fp8ref_avx512, fp8ref_avx2;
#elif defined(__GNUC__) && defined(__AARCH64EL__) && defined(__ARM_NEON)
#define FP8REF_HAS_NEON
extern const fp8ref_target fp8ref_neon;
#endif

/* These are false where no kernel fits. */
bool fp8ref_plan_encoder(fp8ref_encoder *encoder, fp8ref_native source, const fp8ref_layout *target,
                         const fp8ref_mode *mode, bool flags, int narrowest_lanes);
/* With `signalling`, a signalling NaN stays one, for an encoder that follows to notice. */
bool fp8ref_plan_decoder(fp8ref_decoder *decoder, const fp8ref_layout *source, fp8ref_native target,
                         const fp8ref_mode *mode, bool signalling);

#endif
