# Running a ufunc's loop without NumPy's dispatch, which takes longer than a few thousand elements.

cdef enum:
    HOLDS_GIL = 500  # elements that take less time than letting go of it


cdef inline bint overlap(cnp.ndarray a, cnp.ndarray b) noexcept:
    cdef char *first = data_of(a)
    cdef char *second = data_of(b)
    return first < second + cnp.PyArray_NBYTES(b) and second < first + cnp.PyArray_NBYTES(a)


cdef inline bint laid_out_like(cnp.ndarray array, cnp.ndarray model, int order) noexcept:
    return cnp.PyArray_SAMESHAPE(array, model) and cnp.PyArray_CHKFLAGS(array, order)


def shortcut(ufunc, operands, out, Py_ssize_t limit):
    """ufunc(*operands, out=out), or None unless that is simple: the loop has run before, and the
    arrays are native, contiguous, separate, smaller than `limit`, and of one shape or scalars."""
    cdef npy.PyUFuncObject *function = <npy.PyUFuncObject *>ufunc
    cdef list arrays = []
    cdef cnp.ndarray array, model = None
    cdef uint64_t key = target_index
    for operand in operands:
        if type(operand) is float or type(operand) is int:
            operand = cnp.PyArray_FROM_O(operand)
        if not cnp.PyArray_CheckExact(operand) or not cnp.PyArray_ISBEHAVED_RO(operand):
            return None
        arrays.append(array := operand)
        key = with_type(key, array.descr)
        if model is None or cnp.PyArray_NDIM(array):
            model = array
    cdef Loop loop = (<Owned>function.obj).loops.get(key)
    cdef Py_ssize_t count = cnp.PyArray_SIZE(model)
    if loop is None or loop.exact_parts is not None or len(arrays) != function.nin:
        return None
    if not 0 < count < limit:
        return None

    cdef bint fortran = not cnp.PyArray_IS_C_CONTIGUOUS(model)
    cdef int order = cnp.NPY_ARRAY_F_CONTIGUOUS if fortran else cnp.NPY_ARRAY_C_CONTIGUOUS
    for array in arrays:
        if cnp.PyArray_NDIM(array) and not laid_out_like(array, model, order):
            return None
    if out is None:
        for dtype in loop.outputs:
            arrays.append(cnp.PyArray_EMPTY(
                cnp.PyArray_NDIM(model), cnp.PyArray_DIMS(model), (<cnp.dtype>dtype).type_num,
                fortran))
    elif (
        cnp.PyArray_CheckExact(out) and function.nout == 1 and cnp.PyArray_ISBEHAVED(out)
        and (<cnp.ndarray>out).descr is loop.outputs[0] and laid_out_like(out, model, order)
    ):
        for array in arrays:
            if overlap(array, out):
                return None
        arrays.append(out)
    else:
        return None

    cdef char *places[6]
    cdef ptrdiff_t strides[6]
    cdef unsigned error
    cdef int k
    for k, array in enumerate(arrays):
        places[k] = data_of(array)
        strides[k] = cnp.PyArray_ITEMSIZE(array) if cnp.PyArray_SIZE(array) == count else 0
    if count <= HOLDS_GIL:
        error = c.fp8ref_run_loop(&loop.loop, places, strides, count)
    else:
        with nogil:
            error = c.fp8ref_run_loop(&loop.loop, places, strides, count)
    if error:
        raise ValueError(loop.errors[error])
    if out is not None:
        return out
    results = arrays[function.nin:]
    if not cnp.PyArray_NDIM(model):
        results = [result[()] for result in results]
    return tuple(results) if function.nout > 1 else results[0]
