# Scaled quantisation. Arrays must be C-contiguous, aligned, and sized as the tiling implies.

cdef inline char *data_of(array):
    return NULL if array is None else <char *>cnp.PyArray_DATA(array)


cdef class Tiling:
    cdef c.fp8ref_tiling tiling
    cdef object scale_rows
    cdef readonly size_t blocks

    def __init__(self, size_t columns, size_t block, scale_rows):
        self.scale_rows = np.ascontiguousarray(scale_rows, np.int64)
        self.tiling.rows, self.tiling.columns, self.tiling.block = len(scale_rows), columns, block
        self.tiling.scale_rows = <const int64_t *>data_of(self.scale_rows)
        self.blocks = (int(self.scale_rows[-1]) + 1) * ((columns + block - 1) // block)


cdef void plan(c.fp8ref_conversion *conversion, source, to, mode, int random_size=0) except *:
    cdef c.fp8ref_layout first = layout_of(source), second = layout_of(to)
    cdef c.fp8ref_mode described = mode_of(mode)
    c.fp8ref_plan_conversion(
        conversion, target(), c.SOURCE_CODES, &first, &second, &described, random_size, False)


cdef class Scaler:
    """One scheme and mode, for values that come and go in the format `values`."""

    cdef c.fp8ref_scaler scaler
    cdef dict errors
    cdef object scale_dtype

    def __init__(self, rule, element, integer, scale_format, values, mode, random_size, errors):
        self.scaler.rule, self.scaler.element_max = rule, element.max
        self.scaler.integer, self.scaler.integer_unit = integer, element.smallest_subnormal
        plan(&self.scaler.reading, values, F32, Mode())
        plan(&self.scaler.encoding, F32, element, mode, random_size)
        plan(&self.scaler.decoding, element, F32, Mode())
        plan(&self.scaler.writing, F32, values, Mode(saturate="propagate"))
        plan(&self.scaler.scale_encoding, F32, scale_format, Mode(saturate=True))
        plan(&self.scaler.scale_decoding, scale_format, F32, Mode())
        self.errors, self.scale_dtype = errors, scale_format.dtype

    def quantize(
        self, Tiling tiling not None, values, scales, float tensor_scale, random, codes, results,
    ):
        """Fills `codes` or `results`. Gives the scales and the tensor's scale, which are chosen if
        they are None and 0; or None, having done nothing, if a value is not finite."""
        cdef bint given = scales is not None
        cdef cnp.npy_intp size = 2 * tiling.blocks
        work = cnp.PyArray_ZEROS(1, &size, cnp.NPY_FLOAT32, 0)
        scales = scales if given else np.empty(tiling.blocks, self.scale_dtype)
        cdef float *factors = <float *>data_of(work)
        cdef float *multipliers = factors + tiling.blocks
        cdef char *scale_codes = data_of(scales)
        cdef c.fp8ref_scaled_arrays arrays
        arrays.values, arrays.random = data_of(values), data_of(random)
        arrays.codes, arrays.results = data_of(codes), data_of(results)
        arrays.factors, arrays.multipliers = multipliers if given else factors, multipliers
        arrays.divide = given
        cdef unsigned error = 0
        cdef bint finite
        cdef c.fenv_t saved
        with nogil:
            c.enter_default_environment(&saved)
            largest = c.fp8ref_block_maxima(
                &self.scaler, &tiling.tiling, arrays.values, factors, tiling.blocks)
            finite = isfinite(largest)
            if finite and given:
                c.fp8ref_multipliers(
                    &self.scaler, scale_codes, tensor_scale, multipliers, tiling.blocks)
            elif finite:
                arrays.divide = c.fp8ref_choose_scales(
                    &self.scaler, largest, &tensor_scale, factors, scale_codes, multipliers,
                    tiling.blocks)
            if finite:
                error = c.fp8ref_run_scaled(&self.scaler, &tiling.tiling, &arrays, tiling.blocks)
            c.fesetenv(&saved)
        if error:
            raise ValueError(self.errors[error])
        if not finite:
            return None
        # By its bits: it may be subnormal, and the CPU may be set to flush.
        whole = cnp.PyArray_EMPTY(0, &size, cnp.NPY_FLOAT32, 0)
        memcpy(data_of(whole), &tensor_scale, sizeof(float))
        return scales, whole

    def dequantize(self, Tiling tiling not None, codes, scales, tensor_scale, results):
        work = np.empty(tiling.blocks, np.float32)
        cdef float *multipliers = <float *>data_of(work)
        cdef const char *scale_codes = data_of(scales)
        cdef const float *whole = <const float *>data_of(tensor_scale)
        cdef c.fp8ref_scaled_arrays arrays
        arrays.values, arrays.codes, arrays.results = NULL, data_of(codes), data_of(results)
        arrays.multipliers = multipliers
        cdef unsigned error
        cdef c.fenv_t saved
        with nogil:
            c.enter_default_environment(&saved)
            c.fp8ref_multipliers(&self.scaler, scale_codes, whole[0], multipliers, tiling.blocks)
            error = c.fp8ref_run_scaled(&self.scaler, &tiling.tiling, &arrays, tiling.blocks)
            c.fesetenv(&saved)
        if error:
            raise ValueError(self.errors[error])
