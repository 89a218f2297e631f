/* Any stretch of a seed's stream, from a target's whole batches of blocks. */
#include <string.h>

#include "convert.h"

void fp8ref_random_bytes(const fp8ref_target *target, const uint64_t seed[2], uint64_t first,
                         uint8_t *bytes, size_t count) {
    enum { BATCH_BYTES = 16 * PHILOX_BATCH };
    while (count) {
        size_t skipped = first % 16, done = count - count % BATCH_BYTES;
        if (done && !skipped) {
            target->philox(seed, first / 16, bytes, done / 16);
        } else {
            uint8_t batch[BATCH_BYTES];
            target->philox(seed, first / 16, batch, PHILOX_BATCH);
            done = smaller(count, BATCH_BYTES - skipped);
            memcpy(bytes, batch + skipped, done);
        }
        first += done;
        bytes += done;
        count -= done;
    }
}
