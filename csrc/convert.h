/* Converting contiguous arrays: a plan made once, which picks kernels, and the call that runs it.
 */
#ifndef FP8REF_CONVERT_H
#define FP8REF_CONVERT_H

#include <fenv.h>

#include "kernels.h"
#include "number.h"

/* Elements per pass where one kernel feeds another: little enough to stay in the L1 cache. */
enum { TILE = 1024 };

typedef enum {
    SOURCE_CODES, /* native floats are codes too */
    SOURCE_INT64,
    SOURCE_UINT64,
    SOURCE_LONG_DOUBLE,
    SOURCE_NUMBERS /* fp8ref_number */
} fp8ref_source;

typedef struct {
    fp8ref_source source;
    int source_size;
    fp8ref_layout from, to;
    fp8ref_mode mode;
    int random_size;
    const fp8ref_target *target;
    /* With both, the decoder feeds the encoder. With neither, the scalar routine does it all. */
    bool decodes, encodes;
    fp8ref_decoder decoder;
    fp8ref_encoder encoder;
    /* Wider lanes settle most stochastic sums that the encoder finds too close to call. */
    bool has_wider;
    fp8ref_encoder wider;
} fp8ref_conversion;

typedef struct {
    const char *source;
    const char *random; /* NULL unless stochastic */
    char *codes;
    uint8_t *flags; /* NULL unless planned */
} fp8ref_conversion_arrays;

/* `from` matters only for SOURCE_CODES, and `random_size`, in bytes, for a stochastic mode. */
void fp8ref_plan_conversion(fp8ref_conversion *plan, const fp8ref_target *target,
                            fp8ref_source source, const fp8ref_layout *from,
                            const fp8ref_layout *to, const fp8ref_mode *mode, int random_size,
                            bool flags);

/* Returns the error that stopped it, or 0. */
unsigned fp8ref_run_conversion(const fp8ref_conversion *plan, fp8ref_conversion_arrays arrays,
                               size_t count);

/* The same arrays, `count` elements on. */
fp8ref_conversion_arrays fp8ref_advance(const fp8ref_conversion *plan,
                                        fp8ref_conversion_arrays arrays, size_t count);

fp8ref_result fp8ref_convert_code(const fp8ref_layout *from, const fp8ref_layout *to,
                                  const fp8ref_mode *mode, uint64_t code, uint64_t random);

static inline uint64_t random_at(const fp8ref_conversion *plan, fp8ref_conversion_arrays a,
                                 size_t i) {
    return a.random ? load_code(a.random, i, plan->random_size) : 0;
}

/* Stores one result of a scalar routine, or returns its error. */
static inline unsigned deliver(const fp8ref_conversion *plan, fp8ref_conversion_arrays a, size_t i,
                               uint64_t random, fp8ref_result result) {
    if (random > low_bits(plan->mode.random_bits))
        return FP8REF_ERROR_RANDOM;
    if (result.flags & FP8REF_ERRORS)
        return result.flags & FP8REF_ERRORS;
    store_code(a.codes, i, plan->to.size, result.code);
    if (a.flags)
        a.flags[i] = (uint8_t)result.flags;
    return 0;
}

/* Nearest-even, with no flushing and no traps, until fesetenv(saved). */
static inline void enter_default_environment(fenv_t *saved) {
    fegetenv(saved);
    fesetenv(FE_DFL_ENV);
}

static inline size_t smaller(size_t a, size_t b) {
    return a < b ? a : b;
}

#endif
