/* long double is laid out differently on each family of CPUs, and is read from its bits. */
#include "self_test.h"

#include <float.h>
#include <math.h>

static uint64_t rounded(long double x, fp8ref_rounding rounding) {
    fp8ref_layout f64 = fp8ref_native_layout(NATIVE_F64);
    fp8ref_mode mode = {.rounding = rounding};
    return fp8ref_round_pack(&f64, &mode, fp8ref_unpack_long_double(&x, &mode), 0).code;
}

void check_long_double(void) {
    fp8ref_layout f64 = fp8ref_native_layout(NATIVE_F64);
    uint64_t code = draw_code(&f64);
    double x;
    memcpy(&x, &code, sizeof x);
    describe("the long double beside %016llx", (unsigned long long)code);
    if (isnan(x)) {
        require((rounded(x, FP8REF_TO_ODD) & f64.magnitude_mask) == f64.nan, "NaN is lost", 0);
        return;
    }
    require(rounded(x, FP8REF_TO_ODD) == code, "a double has changed", 0);
    if (LDBL_MANT_DIG == DBL_MANT_DIG || !(0x1p-800 < fabs(x) && fabs(x) < 0x1p800))
        return;
    /* One of the last bits that a long double has. */
    long double nudge = copysign(ldexp(1, ilogb(x) + 2 - LDBL_MANT_DIG), x);
    require(rounded(x + nudge, FP8REF_TOWARD_ZERO) == code, "it is too far above", 0);
    require(rounded(x + nudge, FP8REF_TO_ODD) == (code | 1), "its last bits are lost", 0);
    require(rounded(x - nudge, FP8REF_TOWARD_ZERO) == code - 1, "it is not just below", 0);
}
