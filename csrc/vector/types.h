/* Vector types, for the VECTOR_BYTES that a target has defined. */
#include <stdint.h>

#ifdef __NO_INLINE__ /* a build for debugging, which is then small and quick to compile */
#define INLINE static inline
#else
#define INLINE static inline __attribute__((always_inline))
#endif
#define VECTOR __attribute__((vector_size(VECTOR_BYTES)))

typedef uint8_t u8v VECTOR;
typedef uint16_t u16v VECTOR;
typedef uint32_t u32v VECTOR;
typedef uint64_t u64v VECTOR;
typedef int8_t i8v VECTOR;
typedef int16_t i16v VECTOR;
typedef int32_t i32v VECTOR;
typedef int64_t i64v VECTOR;
typedef float real32_t;
typedef double real64_t;
typedef float f32v VECTOR;
typedef double f64v VECTOR;

/* Two vectors of any lane width: the halves of wider lanes, or the two sides of a shift. */
typedef struct {
    u8v high, low;
} pair;

/* Whether a rare thing has happened in the last 32 vectors. Unlike a branch on the thing itself,
 * a branch on this predicts well on any data. */
INLINE bool lately(uint32_t *history, bool now) {
    *history = 2 * *history + now;
    return __builtin_expect(*history != 0, 0);
}

INLINE u8v load(const void *source) {
    u8v v;
    __builtin_memcpy(&v, source, sizeof v);
    return v;
}

/* Work between loads lets the CPU's own prefetching fall behind on large arrays. Asking for
 * only every other cache line would be worse than not asking. */
INLINE void fetch_ahead(const void *source, int bytes) {
    for (int line = 0; line < bytes; line += 64)
        __builtin_prefetch((const void *)((uintptr_t)source + 1024 + (uintptr_t)line));
}

INLINE void store(void *destination, u8v v) {
    __builtin_memcpy(destination, &v, sizeof v);
}
