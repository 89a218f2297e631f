/* What the parts of the self-test share. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../../csrc/dot.h"

#define LENGTH(array) (sizeof(array) / sizeof *(array))

/* Both are set by main. `spied` is the target under test, with a count kept of what it does. */
extern const fp8ref_target *scalar, *spied;
/* Bochs is slow, so there a sweep takes one alignment for each length, rather than all. */
extern bool under_bochs;

/* self_test.c */
void describe(const char *format, ...); /* the case, for a failure to name */
void require(bool condition, const char *what, size_t count);
void digest(uint64_t value); /* one of the scalar core's results, which every build must share */

/* spy.c */
const fp8ref_target *spy_on(const fp8ref_target *target);
bool reached_new_path(void);   /* since it was last asked */
size_t elements_offered(void); /* the most in one call of a kernel, since it was last asked */
bool every_path_reached(void);

/* draw.c: the same sequence on every CPU, so long as no expression draws twice. */
uint64_t draw(void);
int draw_below(int limit);
uint64_t draw_bits(int bits); /* often an extreme */
fp8ref_format draw_format(void);
fp8ref_format draw_native(void);
fp8ref_mode draw_mode(const fp8ref_format *to);
uint64_t draw_code(const fp8ref_layout *layout);
uint64_t draw_hard_code(const fp8ref_layout *from, const fp8ref_layout *to);

/* buffer.c: heap memory that ends with its last element, `offset` bytes past a vector boundary. */
typedef struct {
    char *data;
    size_t offset, bytes;
} buffer;

buffer new_buffer(const void *contents, size_t bytes, size_t offset); /* contents may be NULL */
void free_buffer(buffer b); /* fails if a neighbouring byte has changed */
/* Calls `check` at every length from 0 to past two vectors of `lanes`, at every alignment. An array
 * of elements of `size` bytes takes offset_for(turn, k, size), with a different k for each. */
void sweep(void (*check)(const void *context, size_t count, size_t turn), const void *context,
           size_t lanes, int smallest_size);
size_t offset_for(size_t turn, int k, int size);

/* Each of these draws one case and checks it. */
void check_conversion(void);
void check_arithmetic(void);
void check_group(void);
void check_blocks(void);
void check_scaled_codes(void);
void check_philox(void);
void check_long_double(void);
