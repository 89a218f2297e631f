# The C core's declarations.
from libc.stdint cimport int64_t, uint8_t, uint64_t


cdef extern from "loop.h" nogil:
    ctypedef int fp8ref_specials
    ctypedef int fp8ref_bottom
    ctypedef int fp8ref_rounding
    ctypedef int fp8ref_saturation
    ctypedef int fp8ref_flush
    ctypedef int fp8ref_nan_rule

    ctypedef struct fp8ref_format:
        int exponent_bits, mantissa_bits, bias
        fp8ref_specials specials
        fp8ref_bottom bottom
        bint is_unsigned
        uint64_t codes_above_max

    ctypedef struct fp8ref_mode:
        fp8ref_rounding rounding
        fp8ref_saturation saturate
        fp8ref_flush flush
        bint flush_inputs, tininess_before, ignore_sign, quiet_fp8
        fp8ref_nan_rule nan_rule
        uint64_t nan
        int random_bits

    ctypedef struct fp8ref_result:
        uint64_t code
        unsigned flags

    enum:
        FP8REF_ERROR_NO_NAN, FP8REF_ERROR_CODE, FP8REF_ERROR_RANDOM

    ctypedef struct fp8ref_layout:
        int size

    fp8ref_layout fp8ref_layout_of(const fp8ref_format *)

    ctypedef struct wide:
        uint64_t high, low

    ctypedef enum fp8ref_kind:
        KIND_ZERO, KIND_FINITE, KIND_INFINITE, KIND_NAN, KIND_SIGNALLING

    ctypedef struct fp8ref_number:
        fp8ref_kind kind
        bint negative

    fp8ref_number scaled_integer(bint, wide, int)
    fp8ref_number fp8ref_unpack(const fp8ref_layout *, const fp8ref_mode *, uint64_t)
    fp8ref_number fp8ref_unpack_long_double(const void *, const fp8ref_mode *)

    ctypedef struct fp8ref_target:
        const char *name

    const fp8ref_target *fp8ref_target_at(int)
    void fp8ref_random_bytes(const fp8ref_target *, const uint64_t *, uint64_t, uint8_t *, size_t)

    ctypedef enum fp8ref_source:
        SOURCE_CODES, SOURCE_INT64, SOURCE_UINT64, SOURCE_LONG_DOUBLE, SOURCE_NUMBERS

    ctypedef struct fp8ref_conversion:
        int source_size
        fp8ref_mode mode
        bint decodes, encodes

    void fp8ref_plan_conversion(
        fp8ref_conversion *, const fp8ref_target *, fp8ref_source, const fp8ref_layout *,
        const fp8ref_layout *, const fp8ref_mode *, int, bint)
    fp8ref_result fp8ref_convert_code(
        const fp8ref_layout *, const fp8ref_layout *, const fp8ref_mode *, uint64_t, uint64_t)

    enum:
        MAX_OPERANDS

    ctypedef enum fp8ref_storage:
        STORED_DIRECTLY, STORED_AS_INT64, STORED_AS_LONG_DOUBLE

    ctypedef struct fp8ref_column:
        int size
        fp8ref_storage storage

    ctypedef struct fp8ref_loop:
        unsigned (*run)(const fp8ref_loop *, char **, size_t) noexcept nogil
        const void *plan
        int inputs, outputs
        fp8ref_column operands[6]

    unsigned fp8ref_run_loop(const fp8ref_loop *, char **, const ptrdiff_t *, size_t)
    unsigned fp8ref_convert_once(const fp8ref_loop *, char **, size_t)
    unsigned fp8ref_convert_twice(const fp8ref_loop *, char **, size_t)

    ctypedef int fp8ref_operation

    ctypedef struct fp8ref_formula:
        pass

    ctypedef struct fp8ref_arithmetic:
        bint vectorised

    fp8ref_formula fp8ref_formula_of(
        fp8ref_operation, const fp8ref_layout *, const fp8ref_layout *, const fp8ref_mode *)
    void fp8ref_plan_arithmetic(
        fp8ref_arithmetic *, const fp8ref_target *, const fp8ref_formula *, int, bint)
    unsigned fp8ref_compute_once(const fp8ref_loop *, char **, size_t)


cdef extern from "dot.h" nogil:
    enum:
        GROUP_LIMIT "MAX_GROUP"

    ctypedef struct fp8ref_group:
        size_t rows, depth, columns, row_length
        int float_size, fraction_bits
        fp8ref_rounding rounding
        double a_floor, b_floor, sum_floor

    unsigned fp8ref_aligned_products(
        const fp8ref_target *, const fp8ref_group *, const fp8ref_loop *, size_t, const char *,
        const char *, char *)
    double fp8ref_exact_dot(const char *, ptrdiff_t, const char *, ptrdiff_t, size_t, double)


cdef extern from "scaling.h" nogil:
    ctypedef struct fenv_t:
        pass

    void enter_default_environment(fenv_t *)
    int fesetenv(const fenv_t *)

    ctypedef struct fp8ref_tiling:
        size_t rows, columns, block
        const int64_t *scale_rows

    enum:
        RULE_TRANSFORMER_ENGINE

    ctypedef struct fp8ref_span:
        size_t start, stop, first_block, blocks

    ctypedef struct fp8ref_scaler:
        int rule
        float element_max, integer_unit
        bint integer
        fp8ref_conversion reading, encoding, decoding, writing, scale_encoding, scale_decoding

    ctypedef struct fp8ref_scaled_arrays:
        const char *values
        const char *random
        const float *factors
        const float *multipliers
        bint divide
        char *codes
        char *results

    float fp8ref_block_maxima(
        const fp8ref_scaler *, const fp8ref_tiling *, const char *, float *, fp8ref_span)
    bint fp8ref_choose_scales(
        const fp8ref_scaler *, float, float *, float *, char *, float *, size_t)
    void fp8ref_multipliers(const fp8ref_scaler *, const char *, float, float *, size_t)
    unsigned fp8ref_run_scaled(
        const fp8ref_scaler *, const fp8ref_tiling *, const fp8ref_scaled_arrays *, fp8ref_span)
