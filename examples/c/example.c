/* The C library, with no Python at run time. This file is valid C++ too.
 *
 *     cc -O2 -I"$(fp8ref paths include)" example.c $(fp8ref paths sources) -lm && ./a.out
 */
#include <stdio.h>
#include <string.h>

#include <fp8ref.h>

static int failures = 0;

static void expect(const char *what, fp8ref_result result, unsigned code, unsigned flags) {
    printf("%-28s code %02X, flags %02X\n", what, (unsigned)result.code, result.flags);
    failures += result.flags != flags || (!(flags & FP8REF_ERRORS) && result.code != code);
}

int main(void) {
    const fp8ref_format *e4m3 = fp8ref_format_named("e4m3"), *e5m2 = fp8ref_format_named("e5m2");
    const fp8ref_format *f32 = fp8ref_format_named("f32");
    fp8ref_mode saturating;
    memset(&saturating, 0, sizeof saturating);
    saturating.saturate = FP8REF_SATURATE_ALL;

    expect("500 to E4M3", fp8ref_convert(f32, e4m3, NULL, 0x43FA0000, 0), 0x7F,
           FP8REF_OVERFLOW | FP8REF_INEXACT);
    expect("500 to E4M3, saturating", fp8ref_convert(f32, e4m3, &saturating, 0x43FA0000, 0), 0x7E,
           FP8REF_OVERFLOW | FP8REF_INEXACT);
    expect("NaN to FP4", fp8ref_convert(e4m3, fp8ref_format_named("e2m1"), NULL, 0x7F, 0), 0,
           FP8REF_ERROR_NO_NAN);

    fp8ref_operand operands[] = {{e4m3, 0x3C}, {e5m2, 0x42}, {e4m3, 0x38}};
    expect("1.5 * 3 + 1", fp8ref_compute(FP8REF_FMA, operands, e4m3, NULL, 0), 0x4B, 0);
    operands[1].code = 0;
    expect("1.5 / 0", fp8ref_compute(FP8REF_DIVIDE, operands, e5m2, NULL, 0), 0x7C,
           FP8REF_DIVIDE_BY_ZERO);

    float values[100];
    uint8_t codes[100];
    for (int i = 0; i < 100; i++)
        values[i] = (float)i;
    failures += fp8ref_convert_array(f32, e4m3, NULL, values, NULL, codes, NULL, 100) != 0;
    failures += codes[17] != 0x58 || codes[99] != 0x6C;

    puts(failures ? "FAILED" : "passed");
    return failures != 0;
}
