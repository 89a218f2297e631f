/* A target that passes each call on, and notes which separately compiled path did the work. A
 * kernel that declined everything would otherwise pass, on the scalar routine's results. */
#include "self_test.h"

enum { TO_EVEN, PLAIN, GENERAL, WITH_FLAGS, PLAIN_CHANCE, GENERAL_CHANCE, VARIANTS };
enum { BY_BYTES = 3 }; /* in the place of a code's size */
enum { MOVEMENTS = MOVES_BY_CPU + 1 };
enum { GROUP_PATHS = 5, BLOCK_PATHS = 4 };

/* Sizes and lane widths index by their logarithm. */
static struct {
    bool encode[3][NOT_NATIVE][VARIANTS], decode[4][4], fit_random[4][3];
    bool normals[3][4][MOVEMENTS][2], halves[MOVEMENTS], decode_scaled;
    bool operate[NOT_NATIVE][FP8REF_COMPARE + 1], add_group[GROUP_PATHS];
    bool raise_maxima[BLOCK_PATHS], scale_blocks[BLOCK_PATHS][2], philox;
} reached;

static const fp8ref_target *real;
static bool is_new;
static size_t most_offered;

static int log_of(int size) {
    return (size > 1) + (size > 2) + (size > 4);
}

static size_t note(bool *path, size_t offered, size_t done) {
    is_new |= done && !*path;
    *path |= done > 0;
    most_offered = offered > most_offered ? offered : most_offered;
    return done;
}

static size_t encode(const fp8ref_encoder *k, const void *floats, const void *random, void *codes,
                     uint8_t *flags, size_t count) {
    int variant = k->stochastic ? (k->plain ? PLAIN_CHANCE : GENERAL_CHANCE)
                  : k->plain    ? (k->to_even ? TO_EVEN : PLAIN)
                                : (flags ? WITH_FLAGS : GENERAL);
    return note(&reached.encode[log_of(k->lane_bits / 8)][k->source][variant], count,
                real->encode(k, floats, random, codes, flags, count));
}

static size_t encode_normals(const fp8ref_encoder *k, const void *floats, void *codes,
                             uint8_t *flags, size_t count) {
    bool *paths =
        reached.normals[log_of(k->lane_bits / 8)][log_of(k->source_size)][k->normals.movement];
    return note(&paths[k->normals.to_even], count,
                real->encode_normals(k, floats, codes, flags, count));
}

/* Unless a result may be a subnormal that the plan declines, only an error is hard to decode. */
static void require_reason(const fp8ref_decoder *k, const void *codes, size_t done, size_t count) {
    const fp8ref_layout *from = &k->source;
    size_t end = done + real->vector_bytes;
    if (end > count || k->decline_special ||
        (k->decline_subnormal && (k->float_size < 8 || abs(from->bias) > 900)))
        return;
    uint64_t seen = 0;
    for (size_t i = done; i < end; i++)
        seen |= load_code(codes, i, from->size);
    require(seen > low_bits(from->bits), "a vector was declined for nothing, at", done);
}

static size_t decode(const fp8ref_decoder *k, const void *codes, void *floats, size_t count) {
    int path = k->by_bytes ? BY_BYTES : log_of(k->source.size);
    size_t done = real->decode(k, codes, floats, count);
    require_reason(k, codes, done, count);
    if (k->by_halves)
        note(&reached.halves[k->movement], count, done);
    return note(&reached.decode[path][log_of(k->float_size)], count, done);
}

static size_t decode_scaled(const fp8ref_decoder *k, const uint8_t *codes, const float *factors,
                            int block_shift, float *floats, size_t count) {
    return note(&reached.decode_scaled, count,
                real->decode_scaled(k, codes, factors, block_shift, floats, count));
}

static bool fit_random(const void *random, int size, int bits, void *fitted, int lane_bits,
                       size_t count) {
    bool fits = real->fit_random(random, size, bits, fitted, lane_bits, count);
    note(&reached.fit_random[log_of(size)][log_of(lane_bits / 8)], count, fits ? count : 0);
    return fits;
}

static bool operate(const fp8ref_operator *k, const void *const operands[3], void *results,
                    size_t count) {
    note(&reached.operate[k->stored][k->operation], count, count);
    return real->operate(k, operands, results, count);
}

static size_t add_group(const fp8ref_group *g, const void *a, const void *b, void *sums) {
    int path = g->float_size == 4 ? 4 : g->rounding ? (int)g->rounding - FP8REF_NEAREST_ZERO : 0;
    return note(&reached.add_group[path], g->columns, real->add_group(g, a, b, sums));
}

static int block_path(size_t block) {
    return block == 1 ? 1 : block == 16 ? 2 : block == 32 ? 3 : 0;
}

static void raise_maxima(const uint32_t *x, size_t count, size_t block, uint32_t *maxima) {
    note(&reached.raise_maxima[block_path(block)], count, count);
    real->raise_maxima(x, count, block, maxima);
}

static void scale_blocks(const float *x, size_t count, size_t block, const float *factors,
                         bool divide, float *scaled) {
    note(&reached.scale_blocks[block_path(block)][divide], count, count);
    real->scale_blocks(x, count, block, factors, divide, scaled);
}

static void philox(const uint64_t seed[2], uint64_t first, void *blocks, size_t count) {
    note(&reached.philox, count, count);
    real->philox(seed, first, blocks, count);
}

const fp8ref_target *spy_on(const fp8ref_target *target) {
    static fp8ref_target spy;
    real = target;
    /* By position, so that a kernel added to fp8ref_target and not here is a compiler warning. */
    spy = (fp8ref_target){real->name,     real->supported, real->vector_bytes, encode,
                          encode_normals, decode,          decode_scaled,      fit_random,
                          operate,        add_group,       raise_maxima,       scale_blocks,
                          philox};
    return &spy;
}

bool reached_new_path(void) {
    bool answer = is_new;
    is_new = false;
    return answer;
}

size_t elements_offered(void) {
    size_t answer = most_offered;
    most_offered = 0;
    return answer;
}

static bool all_reached(const bool *paths, int count, const char *kernel, int i, int j) {
    bool all = true;
    for (int k = 0; k < count; k++)
        if (!paths[k]) {
            printf("never reached: %s, at index %d, %d, %d\n", kernel, i, j, k);
            all = false;
        }
    return all;
}

bool every_path_reached(void) {
    bool all = true;
    for (int width = 0; width < 3; width++)
        for (fp8ref_native native = NATIVE_BF16; native < NOT_NATIVE; native++) {
            fp8ref_layout source = fp8ref_native_layout(native);
            if (source.exponent_bits <= 8 << width && 8 << width <= source.bits)
                all &= all_reached(reached.encode[width][native], width ? VARIANTS : PLAIN_CHANCE,
                                   "encode", width, (int)native);
        }
    for (int size = 0; size < 4; size++) {
        int narrowest = size == BY_BYTES ? 1 : 2;
        all &= all_reached(reached.decode[size] + narrowest, 4 - narrowest, "decode", size, 0);
        for (int width = 1; width < 3;
             width++) /* integers of the lanes' own size need no fitting */
            all &= size == width ||
                   all_reached(&reached.fit_random[size][width], 1, "fit_random", size, width);
    }
    for (int width = 1; width < 3; width++)
        for (int size = width; size < 4; size++)
            for (int movement = MOVES_LEFT; movement < MOVES_NOT; movement++)
                all &= all_reached(reached.normals[width][size][movement], 2, "encode_normals",
                                   width, size);
    all &= all_reached(reached.normals[1][2][MOVES_NOT], 2, "encode_normals to bfloat16", 1, 2);
    all &= all_reached(&reached.decode_scaled, 1, "decode_scaled", 0, 0);
    all &= all_reached(reached.halves, MOVEMENTS, "decode by halves", 0, 0);
    all &=
        all_reached(&reached.normals[1][2][MOVES_BY_CPU][1], 1, "encode_normals to float16", 1, 2);
    for (int stored = 0; stored < NOT_NATIVE; stored++)
        for (int operation = 0; operation <= FP8REF_COMPARE; operation++)
            if (stored >= NATIVE_F32 || (operation != FP8REF_FMA && operation != FP8REF_COMPARE))
                all &= all_reached(&reached.operate[stored][operation], 1, "operate", stored,
                                   operation);
    for (int path = 0; path < BLOCK_PATHS; path++)
        all &= all_reached(reached.scale_blocks[path], 2, "scale_blocks", path, 0);
    all &= all_reached(reached.raise_maxima, BLOCK_PATHS, "raise_maxima", 0, 0);
    all &= all_reached(reached.add_group, GROUP_PATHS, "add_group", 0, 0);
    return all & all_reached(&reached.philox, 1, "philox", 0, 0);
}
