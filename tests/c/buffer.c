/* Arrays placed so that a kernel which strays is caught. */
#define _POSIX_C_SOURCE 200112L
#include "self_test.h"

/* AddressSanitizer sees a stray read or write only if nothing follows the array. Without it, a band
 * of known bytes shows the writes. */
#ifdef UNDER_SANITIZERS
enum { BAND = 0 };
#else
enum { BAND = MAX_VECTOR_BYTES };
#endif
enum { UNTOUCHED = 0xA5 };

buffer new_buffer(const void *contents, size_t bytes, size_t offset) {
    void *memory;
    size_t total = BAND + offset + bytes + BAND;
    require(!posix_memalign(&memory, MAX_VECTOR_BYTES, total), "out of memory", total);
    memset(memory, UNTOUCHED, total);
    buffer b = {(char *)memory + BAND + offset, offset, bytes};
    if (contents)
        memcpy(b.data, contents, bytes);
    return b;
}

static bool untouched(const char *bytes, size_t count) {
    return !count || ((uint8_t)bytes[0] == UNTOUCHED && !memcmp(bytes, bytes + 1, count - 1));
}

void free_buffer(buffer b) {
    char *memory = b.data - b.offset - BAND;
    require(untouched(memory, BAND + b.offset), "a write before an array of bytes", b.bytes);
    require(untouched(b.data + b.bytes, BAND), "a write after an array of bytes", b.bytes);
    free(memory);
}

size_t offset_for(size_t turn, int k, int size) {
    return turn * (size_t)((2 * k + 1) * size) % MAX_VECTOR_BYTES;
}

void sweep(void (*check)(const void *context, size_t count, size_t turn), const void *context,
           size_t lanes, int smallest_size) {
    size_t turns = under_bochs ? 1 : spied->vector_bytes / (size_t)smallest_size;
    for (size_t count = 0; count <= 2 * lanes + 8; count++)
        for (size_t turn = 0; turn < turns; turn++)
            check(context, count, count + turn);
}
