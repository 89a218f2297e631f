/* The random stream, from any byte to any other. */
#include "self_test.h"

enum { BATCH_BYTES = 16 * PHILOX_BATCH, MOST_BYTES = 2 * BATCH_BYTES + 16 };

typedef struct {
    uint64_t seed[2], first;
    uint8_t expected[MOST_BYTES];
} stream;

static void check_bytes(const void *context, size_t count, size_t turn) {
    const stream *s = context;
    buffer got = new_buffer(NULL, count, offset_for(turn, 0, 1));
    fp8ref_random_bytes(spied, s->seed, s->first, (uint8_t *)got.data, count);
    require(!memcmp(got.data, s->expected, count), "wrong bytes, at length", count);
    free_buffer(got);
}

void check_philox(void) {
    stream s;
    s.seed[0] = draw_bits(64);
    s.seed[1] = draw_bits(64);
    /* Just short of a power of two, so that the counter carries. */
    s.first = ((uint64_t)1 << (10 + draw_below(54))) - BATCH_BYTES / 2;
    static int
        calls; /* the first is swept, and starts on a block, as a kernel writing in place must */
    s.first += (uint64_t)(calls++ % 2 * draw_below(16));
    describe("the stream from byte %llu", (unsigned long long)s.first);
    fp8ref_random_bytes(scalar, s.seed, s.first, s.expected, MOST_BYTES);
    for (size_t i = 0; i < MOST_BYTES; i++)
        digest(s.expected[i]);
    check_bytes(&s, MOST_BYTES, (size_t)draw_below(MAX_VECTOR_BYTES));
    if (reached_new_path())
        sweep(check_bytes, &s, BATCH_BYTES, 1);
}
