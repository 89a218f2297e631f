# Scaled quantisation. Arrays must be C-contiguous, aligned, and sized as the tiling implies.

cdef enum:
    CACHED = 1 << 15  # elements that are still in the cache when their scales are known


cdef class Tiling:
    """A band is `band` consecutive elements, which fill `band_blocks` consecutive blocks."""

    cdef c.fp8ref_tiling tiling
    cdef c.fp8ref_span whole
    cdef size_t step, step_blocks
    cdef object scale_rows

    def __init__(self, size_t columns, size_t block, scale_rows, size_t band, size_t band_blocks):
        self.scale_rows = np.ascontiguousarray(scale_rows, np.int64)
        self.tiling.rows, self.tiling.columns, self.tiling.block = len(scale_rows), columns, block
        self.tiling.scale_rows = <const int64_t *>data_of(self.scale_rows)
        self.whole.stop = self.tiling.rows * columns
        self.whole.blocks = (int(self.scale_rows[-1]) + 1) * ((columns + block - 1) // block)
        cdef size_t bands = max(<size_t>1, CACHED // band)
        self.step, self.step_blocks = bands * band, bands * band_blocks

    cdef c.fp8ref_span span_after(self, c.fp8ref_span last) noexcept nogil:
        cdef size_t first_block = last.first_block + last.blocks
        return c.fp8ref_span(
            last.stop, min(last.stop + self.step, self.whole.stop),
            first_block, min(self.step_blocks, self.whole.blocks - first_block))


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
    cdef size_t scale_size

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
        self.scale_size = self.scale_dtype.itemsize

    def maxima(self, Tiling tiling not None, values):
        """Each block's largest magnitude, as float32 bits. NaN counts as more than Inf."""
        found = np.zeros(tiling.whole.blocks, np.uint32)
        cdef float *maxima = <float *>data_of(found)
        cdef const char *source = data_of(values)
        cdef c.fenv_t saved
        with nogil:
            c.enter_default_environment(&saved)
            c.fp8ref_block_maxima(&self.scaler, &tiling.tiling, source, maxima, tiling.whole)
            c.fesetenv(&saved)
        return found

    def quantize(
        self, Tiling tiling not None, values, scales, float tensor_scale, maxima, largest, random,
        codes, results,
    ):
        """Fills `codes` or `results`. Gives the scales and the tensor's scale, which are chosen if
        they are None and 0; or None, leaving the work undone, if a value is not finite.

        For part of an array, `maxima` and `largest` may give the bits of the whole blocks' and the
        whole array's largest magnitudes. With `maxima`, the values must be finite.
        """
        cdef bint given = scales is not None, measured = maxima is not None
        cdef cnp.npy_intp size = 2 * tiling.whole.blocks
        work = cnp.PyArray_ZEROS(1, &size, cnp.NPY_FLOAT32, 0)
        if not given:
            scales = np.empty(tiling.whole.blocks, self.scale_dtype)
        cdef float *factors = <float *>data_of(work)
        cdef float *multipliers = factors + tiling.whole.blocks
        cdef char *scale_codes = data_of(scales)
        if measured:
            memcpy(factors, data_of(maxima), tiling.whole.blocks * sizeof(float))
        cdef uint32_t bits = largest or 0
        cdef float top, asked = tensor_scale
        memcpy(&top, &bits, sizeof(float))
        cdef bint needs_top = largest is None and self.scaler.rule >= c.RULE_TRANSFORMER_ENGINE

        cdef c.fp8ref_scaled_arrays arrays
        arrays.values, arrays.random = data_of(values), data_of(random)
        arrays.codes, arrays.results = data_of(codes), data_of(results)
        arrays.factors, arrays.multipliers = multipliers if given else factors, multipliers
        arrays.divide = given
        cdef c.fp8ref_span span = c.fp8ref_span(0, 0, 0, 0)
        cdef unsigned error = 0
        cdef bint finite = True
        cdef size_t first
        cdef c.fenv_t saved
        with nogil:
            c.enter_default_environment(&saved)
            needs_top = needs_top and asked == 0
            while span.stop < tiling.whole.stop and not error:
                span = tiling.whole if needs_top else tiling.span_after(span)
                first, tensor_scale = span.first_block, asked
                if not measured:
                    found = c.fp8ref_block_maxima(
                        &self.scaler, &tiling.tiling, arrays.values, factors, span)
                    top, finite = found if needs_top else top, isfinite(found)
                if not finite:
                    break
                if given:
                    c.fp8ref_multipliers(
                        &self.scaler, scale_codes + first * self.scale_size, tensor_scale,
                        multipliers + first, span.blocks)
                else:
                    arrays.divide = c.fp8ref_choose_scales(
                        &self.scaler, top, &tensor_scale, factors + first,
                        scale_codes + first * self.scale_size, multipliers + first, span.blocks)
                error = c.fp8ref_run_scaled(&self.scaler, &tiling.tiling, &arrays, span)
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
        work = np.empty(tiling.whole.blocks, np.float32)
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
            c.fp8ref_multipliers(
                &self.scaler, scale_codes, whole[0], multipliers, tiling.whole.blocks)
            error = c.fp8ref_run_scaled(&self.scaler, &tiling.tiling, &arrays, tiling.whole)
            c.fesetenv(&saved)
        if error:
            raise ValueError(self.errors[error])
