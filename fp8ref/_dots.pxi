# The sums of products behind matmul. Arrays are stacks of matrices.

MAX_GROUP = c.GROUP_LIMIT


@cython.boundscheck(False)
def aligned_products(
    const cython.floating[:, :, ::1] a, const cython.floating[:, :, ::1] b,
    cython.floating[:, :, ::1] sums, accumulator, formats, Loop rounding not None,
):
    """sums += a @ b as the accumulator does it. `rounding` rounds sums to its format."""
    cdef c.fp8ref_group group
    group.rows, group.row_length, group.columns = a.shape[1], a.shape[2], b.shape[2]
    group.float_size = sizeof(cython.floating)
    group.depth, group.fraction_bits = accumulator.group, accumulator.alignment_bits
    group.rounding = ROUNDINGS.index(accumulator.term_rounding)
    group.a_floor, group.b_floor = formats[0].smallest_normal, formats[1].smallest_normal
    group.sum_floor = accumulator.format.smallest_normal
    cdef const c.fp8ref_target *active = target()
    cdef unsigned error
    with nogil:
        error = c.fp8ref_aligned_products(
            active, &group, &rounding.loop, a.shape[0], <const char *>&a[0, 0, 0],
            <const char *>&b[0, 0, 0], <char *>&sums[0, 0, 0])
    if error:
        raise ValueError(rounding.errors[error])


@cython.boundscheck(False)
@cython.wraparound(False)
def exact_dots(const double[:, :, :] a, const double[:, :, :] b, const double[:, :, :] addends):
    """Each row of a with each *row* of b, plus its addend, rounded to odd. All must be finite."""
    results = np.empty((a.shape[0], a.shape[1], b.shape[1]))
    cdef double[:, :, ::1] sums = results
    cdef Py_ssize_t batch, row, column, work = 0
    with nogil:
        for batch in range(a.shape[0]):
            for row in range(a.shape[1]):
                for column in range(b.shape[1]):
                    sums[batch, row, column] = c.fp8ref_exact_dot(
                        <const char *>&a[batch, row, 0], a.strides[2],
                        <const char *>&b[batch, column, 0], b.strides[2],
                        a.shape[2], addends[batch, row, column])
                work += a.shape[2] * b.shape[1]
                if work > 10_000_000:  # often enough for Ctrl-C
                    work = 0
                    with gil:
                        PyErr_CheckSignals()
    return results
