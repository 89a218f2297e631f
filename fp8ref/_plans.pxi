# Formats and modes as the C core's structs, and the loops planned from them.

cdef int target_index = 0
cdef dict SOURCE_OF_KIND = {
    "i": c.SOURCE_INT64, "u": c.SOURCE_UINT64, "f": c.SOURCE_LONG_DOUBLE, "O": c.SOURCE_NUMBERS,
}


def targets():
    """The instruction sets that this CPU can run, best first."""
    names = []
    while c.fp8ref_target_at(len(names)):
        names.append(c.fp8ref_target_at(len(names)).name.decode())
    return tuple(names)


TARGETS = targets()


def active_target():
    return TARGETS[target_index]


def select_target(name):
    global target_index
    target_index = TARGETS.index(name)


cdef const c.fp8ref_target *target():
    return c.fp8ref_target_at(target_index)


cdef c.fp8ref_layout layout_of(fmt) except *:
    cdef c.fp8ref_format described
    described.exponent_bits = fmt.exponent_bits
    described.mantissa_bits = fmt.mantissa_bits
    described.bias = fmt.bias
    described.specials = SPECIALS.index(fmt.specials)
    described.bottom = 0 if fmt.subnormals else 1 if fmt.zero else 2
    described.is_unsigned = not fmt.signed
    described.codes_above_max = fmt.top_code - fmt.max_code
    return c.fp8ref_layout_of(&described)


cdef c.fp8ref_mode mode_of(mode) except *:
    cdef c.fp8ref_mode described
    described.rounding = ROUNDINGS.index(mode.rounding)
    described.saturate = (False, True, "propagate").index(mode.saturate)
    described.flush = (False, "before", "after").index(mode.flush)
    described.flush_inputs = mode.flush_inputs
    described.tininess_before = mode.tininess == "before"
    described.ignore_sign = mode.ignore_sign
    described.quiet_fp8 = mode.quiet_fp8
    described.nan_rule = 0 if mode.nan is None else 2 if mode.signed_nan else 1
    described.nan = mode.nan or 0
    described.random_bits = mode.random_bits or 0
    return described


def convert_code(code, source, target, mode, random=0):
    """One code through the scalar routine: (code, flags and errors)."""
    cdef c.fp8ref_layout source_layout = layout_of(source), target_layout = layout_of(target)
    cdef c.fp8ref_mode described = mode_of(mode)
    result = c.fp8ref_convert_code(&source_layout, &target_layout, &described, code, random)
    return result.code, result.flags


cdef inline char *data_of(array):
    return NULL if array is None else <char *>cnp.PyArray_DATA(array)


def fill_random(seed, uint64_t first, cnp.ndarray integers not None, cnp.ndarray offsets=None):
    """Fills a contiguous array of little-endian integers from the seed's stream, from index
    `first`. With `offsets`, in int64, it has a run from each of those on."""
    cdef uint64_t[2] halves = [seed & UINT64_MAX, seed >> 64]
    cdef uint8_t *data = <uint8_t *>data_of(integers)
    cdef const int64_t *starts = <const int64_t *>data_of(offsets)
    cdef size_t run, runs = cnp.PyArray_SIZE(offsets) if starts else 1
    cdef size_t size = cnp.PyArray_ITEMSIZE(integers), length = cnp.PyArray_NBYTES(integers) // runs
    cdef const c.fp8ref_target *active = target()
    with nogil:
        for run in range(runs):
            c.fp8ref_random_bytes(
                active, halves, (first + (starts[run] if starts else 0)) * size,
                data + run * length, length)


cdef struct Handle:
    # What NumPy passes to a running loop. The ufunc owns the Loop, so there is nothing to free.
    npy.NpyAuxData base
    PyObject *owner
    const c.fp8ref_loop *loop


cdef class Loop:
    """The work of one ufunc for one set of dtypes. Immutable, so that threads can share it."""

    cdef c.fp8ref_loop loop
    cdef Handle handle
    cdef dict errors
    cdef tuple outputs  # their dtypes
    cdef object exact_parts  # set where the input holds Python objects
    cdef readonly bint vectorised

    cdef set_operands(self, inputs, outputs, sizes):
        """`sizes` are those that the kernels want; the dtypes say how they are really stored."""
        self.outputs = outputs
        self.loop.inputs, self.loop.outputs = len(inputs), len(outputs)
        for k, (dtype, size) in enumerate(zip(inputs + outputs, sizes)):
            self.loop.operands[k].size = size
            if dtype.itemsize == size or dtype.kind == "O":
                self.loop.operands[k].storage = c.STORED_DIRECTLY
            elif k < len(inputs):
                self.loop.operands[k].storage = c.STORED_AS_INT64
            else:
                self.loop.operands[k].storage = c.STORED_AS_LONG_DOUBLE


cdef class Conversion(Loop):
    """Rounds to `to`, and then, given `decoding`, turns the codes into values.

    `source` is the input's format, or None for 64-bit integers, long doubles and objects.
    `decoding` is a format and a mode. `errors` holds a message for each error code.
    """

    cdef c.fp8ref_conversion plans[2]

    def __init__(self, inputs, outputs, source, to, mode, decoding, errors, exact_parts):
        cdef c.fp8ref_layout first = layout_of(source or F64), second = layout_of(to), third
        cdef c.fp8ref_mode described = mode_of(mode)
        cdef c.fp8ref_source kind = c.SOURCE_CODES if source else SOURCE_OF_KIND[inputs[0].kind]
        random_sizes = [dtype.itemsize for dtype in inputs[1:]]
        c.fp8ref_plan_conversion(
            &self.plans[0], target(), kind, &first, &second, &described, sum(random_sizes),
            len(outputs) > 1)
        self.vectorised = self.plans[0].decodes or self.plans[0].encodes
        self.loop.run = c.fp8ref_convert_once
        result_size = second.size

        if decoding:
            third, described = layout_of(decoding[0]), mode_of(decoding[1])
            c.fp8ref_plan_conversion(
                &self.plans[1], target(), c.SOURCE_CODES, &second, &third, &described, 0, False)
            self.vectorised &= self.plans[1].decodes or self.plans[1].encodes
            self.loop.run = c.fp8ref_convert_twice
            result_size = third.size

        self.loop.plan = self.plans
        self.errors = errors
        self.exact_parts = exact_parts if kind == c.SOURCE_NUMBERS else None
        self.set_operands(
            inputs, outputs, [self.plans[0].source_size, *random_sizes, result_size, 1])

    cdef c.fp8ref_number unpack(self, item) except *:
        cdef const c.fp8ref_mode *mode = &self.plans[0].mode
        cdef c.fp8ref_layout layout
        cdef c.wide integer
        parts = self.exact_parts(item)
        if not isinstance(parts, tuple):
            return c.fp8ref_unpack_long_double(cnp.PyArray_DATA(parts), mode)
        if len(parts) == 2:
            layout = layout_of(parts[1])
            return c.fp8ref_unpack(&layout, mode, parts[0])
        integer.high, integer.low = parts[1] >> 64, parts[1] & UINT64_MAX
        return c.scaled_integer(parts[0], integer, parts[2])


cdef class Arithmetic(Loop):
    """An operation on codes of `sources`, rounded to `to`."""

    cdef c.fp8ref_arithmetic plan

    def __init__(self, inputs, outputs, operation, sources, to, mode, errors):
        cdef c.fp8ref_layout[3] layouts
        cdef c.fp8ref_layout result = layout_of(to)
        cdef c.fp8ref_mode described = mode_of(mode)
        for k, source in enumerate(sources):
            layouts[k] = layout_of(source)
        cdef c.fp8ref_formula formula = c.fp8ref_formula_of(
            list(OPERANDS).index(operation), layouts, &result, &described)
        random_sizes = [dtype.itemsize for dtype in inputs[len(sources):]]
        c.fp8ref_plan_arithmetic(
            &self.plan, target(), &formula, sum(random_sizes), len(outputs) > 1)

        self.vectorised = self.plan.vectorised
        self.loop.run = c.fp8ref_compute_once
        self.loop.plan = &self.plan
        self.errors = errors
        sizes = [source.code_dtype.itemsize for source in sources]
        self.set_operands(inputs, outputs, [*sizes, *random_sizes, result.size, 1])
