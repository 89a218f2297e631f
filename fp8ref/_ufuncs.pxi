# Ufuncs whose loops are planned on first use, by a Python object that the ufunc owns.

cdef void keep_handle(npy.NpyAuxData *handle) noexcept nogil:
    pass


cdef npy.NpyAuxData *share_handle(npy.NpyAuxData *handle) noexcept nogil:
    return handle


cdef class Owned:
    """All that must live as long as a ufunc."""

    cdef bytes name, doc
    cdef object planner
    cdef dict loops


cdef inline uint64_t with_type(uint64_t key, cnp.dtype dtype) noexcept:
    """A loop's key is the target's index, and then each input's type."""
    return key << 12 | (dtype.type_num & 0xFFF)


cdef int raise_error(Handle *handle, unsigned error) except -1 with gil:
    raise ValueError((<Loop>handle.owner).errors[error])


cdef int strided_loop(
    void *context, char **arrays, const cnp.npy_intp *count, const ptrdiff_t *strides,
    Handle *handle,
) except -1 nogil:
    cdef unsigned error = c.fp8ref_run_loop(handle.loop, arrays, strides, count[0])
    return raise_error(handle, error) if error else 0


cdef int object_loop(
    void *context, char **arrays, const cnp.npy_intp *count, const ptrdiff_t *strides,
    Handle *handle,
) except -1:
    cdef c.fp8ref_number number
    cdef char *places[6]
    cdef cnp.npy_intp i, one = 1
    cdef int k
    for i in range(count[0]):
        for k in range(handle.loop.inputs + handle.loop.outputs):
            places[k] = arrays[k] + i * strides[k]
        number = (<Conversion>handle.owner).unpack(<object>(<PyObject **>places[0])[0])
        places[0] = <char *>&number
        strided_loop(context, places, &one, strides, handle)
    return 0


cdef int get_loop(
    npy.PyArrayMethod_Context *context, int aligned, int move_references, const void *strides,
    void **function, Handle **handle, int *flags,
) except -1:
    if not context.caller:
        raise RuntimeError("an fp8ref loop was called without its ufunc")
    cdef npy.PyUFuncObject *ufunc = <npy.PyUFuncObject *>context.caller
    cdef Owned owned = <Owned>ufunc.obj
    cdef uint64_t key = target_index
    cdef int k
    for k in range(ufunc.nin):
        key = with_type(key, <cnp.dtype>context.descriptors[k])

    cdef Loop loop = owned.loops.get(key)
    if loop is None:
        loop = owned.planner.plan(
            tuple([<object>context.descriptors[k] for k in range(ufunc.nin)]))
        loop.handle.base.free, loop.handle.base.clone = keep_handle, share_handle
        loop.handle.owner, loop.handle.loop = <PyObject *>loop, &loop.loop
        loop = owned.loops.setdefault(key, loop)

    handle[0] = &loop.handle
    flags[0] = npy.NPY_METH_NO_FLOATINGPOINT_ERRORS
    if loop.exact_parts is None:
        function[0] = <void *>strided_loop
    else:
        function[0] = <void *>object_loop
        flags[0] |= npy.NPY_METH_REQUIRES_PYAPI
    return 0


cdef int start_reduction(npy.PyArrayMethod_Context *context, int empty, void *initial) except -1:
    """There is no identity, so NumPy copies the first element. That must be a valid result."""
    planner = (<Owned>(<npy.PyUFuncObject *>context.caller).obj).planner
    dtype = <object>context.descriptors[1]
    if {*planner.sources} != {planner.to} or dtype != planner.to.code_dtype:
        raise TypeError("without initial=, reduce needs a single format and its own code type")
    return 0


cdef int promote(
    npy.PyUFuncObject *ufunc, PyObject **given, PyObject **demanded, PyObject **chosen,
) except -1:
    cdef int k
    # The first operand of a reduction has no type yet.
    types = [(<object>(given[k] if given[k] else given[1])).type for k in range(ufunc.nin)]
    promoted = (<Owned>ufunc.obj).planner.promote(tuple([np.dtype(t) for t in types]))
    for k in range(ufunc.nargs):
        chosen[k] = demanded[k]
        if k < ufunc.nin and not demanded[k]:
            chosen[k] = <PyObject *>Py_TYPE(promoted[k])
        if chosen[k]:
            Py_INCREF(<object>chosen[k])
    return 0


def make_ufunc(name, doc, planner):
    """A numpy.ufunc with a loop for each of `planner.signatures`.

    That maps input dtypes to output dtypes. `planner.plan(inputs)` makes the Loop, and
    `planner.promote(inputs)` leads from any other dtypes to a signature, or raises.
    """
    cdef Owned owned = Owned()
    owned.name, owned.doc, owned.planner, owned.loops = name.encode(), doc.encode(), planner, {}
    cdef npy.PyArray_DTypeMeta *dtypes[6]
    cdef npy.PyType_Slot slots[3]
    slots[0].slot, slots[0].pfunc = npy.NPY_METH_get_loop, <void *>get_loop
    slots[1].slot, slots[1].pfunc = npy.NPY_METH_get_reduction_initial, <void *>start_reduction
    slots[2].slot, slots[2].pfunc = 0, NULL
    cdef npy.PyArrayMethod_Spec spec
    spec.name, spec.dtypes, spec.slots = owned.name, dtypes, slots
    inputs, outputs = next(iter(planner.signatures.items()))
    spec.nin, spec.nout = len(inputs), len(outputs)
    spec.casting, spec.flags = npy.NPY_NO_CASTING, npy.NPY_METH_NO_FLOATINGPOINT_ERRORS

    ufunc = npy.PyUFunc_FromFuncAndData(
        NULL, NULL, NULL, 0, spec.nin, spec.nout, npy.PyUFunc_None, owned.name, owned.doc, 0)
    Py_INCREF(owned)
    (<npy.PyUFuncObject *>ufunc).obj = <PyObject *>owned
    for inputs, outputs in planner.signatures.items():
        for k, dtype in enumerate(inputs + outputs):
            dtypes[k] = <npy.PyArray_DTypeMeta *>Py_TYPE(dtype)
        npy.PyUFunc_AddLoopFromSpec(ufunc, &spec)
    promoter = PyCapsule_New(<void *>promote, "numpy._ufunc_promoter", NULL)
    npy.PyUFunc_AddPromoter(ufunc, (None,) * (spec.nin + spec.nout), promoter)
    return ufunc
