/* Holds every kernel of one target to the scalar core. .ci/targets builds and runs it.
 *
 *     self_test TARGET [bochs]
 *
 * It ends by printing a digest of the scalar core's own results, for comparing between builds. */
#include "self_test.h"

#include <stdarg.h>

enum { ROUNDS = 600 };

const fp8ref_target *scalar, *spied;
bool under_bochs;
static char description[256];
static uint64_t hash;

void describe(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(description, sizeof description, format, arguments);
    va_end(arguments);
}

void require(bool condition, const char *what, size_t count) {
    if (condition)
        return;
    printf("FAILED: %s (%zu), in %s\n", what, count, description);
    exit(1);
}

void digest(uint64_t value) {
    hash = (hash ^ hash >> 32 ^ value) * 0x9E3779B97F4A7C15;
}

static void find_targets(const char *name) {
    describe("finding the target %s", name);
    const fp8ref_target *target, *named = NULL;
    for (int i = 0; (target = fp8ref_target_at(i)); i++) {
        require(!i || target->vector_bytes < scalar->vector_bytes, "widest is not first",
                (size_t)i);
        named = strcmp(target->name, name) ? named : target;
        scalar = target;
    }
    require(named, "this build on this CPU does not have it", 0);
    spied = named == scalar ? scalar : spy_on(named);
}

int main(int count, char **arguments) {
    if (count < 2 || count > 3 || (count == 3 && strcmp(arguments[2], "bochs"))) {
        fputs("usage: self_test TARGET [bochs]\n", stderr);
        return 2;
    }
    under_bochs = count == 3;
    find_targets(arguments[1]);
    for (int round = 0; round < ROUNDS; round++) {
        for (int i = 0; i < 9; i++)
            check_conversion();
        for (int i = 0; i < 3; i++)
            check_arithmetic();
        check_group();
        check_blocks();
        check_scaled_codes();
        check_philox();
        check_long_double();
    }
    describe("the whole run");
    require(spied == scalar || every_path_reached(), "a kernel was never reached", 0);
    printf("passed, with digest %016llx\n", (unsigned long long)hash);
    return 0;
}
