# The parts of NumPy's ufunc API that its own .pxd lacks.
from cpython.object cimport PyObject


cdef extern from "numpy/ufuncobject.h":
    ctypedef struct PyUFuncObject:
        int nin, nout, nargs
        PyObject *obj

    ctypedef struct PyArray_DTypeMeta:
        pass

    ctypedef struct PyType_Slot:
        int slot
        void *pfunc

    ctypedef struct NpyAuxData:
        void (*free)(NpyAuxData *) noexcept nogil
        NpyAuxData *(*clone)(NpyAuxData *) noexcept nogil

    ctypedef struct PyArrayMethod_Context:
        PyObject *caller
        PyObject **descriptors

    ctypedef enum NPY_ARRAYMETHOD_FLAGS:
        NPY_METH_REQUIRES_PYAPI, NPY_METH_NO_FLOATINGPOINT_ERRORS

    ctypedef enum NPY_CASTING:
        NPY_NO_CASTING

    ctypedef struct PyArrayMethod_Spec:
        const char *name
        int nin, nout
        NPY_CASTING casting
        NPY_ARRAYMETHOD_FLAGS flags
        PyArray_DTypeMeta **dtypes
        PyType_Slot *slots

    enum:
        NPY_METH_get_loop, NPY_METH_get_reduction_initial, PyUFunc_None

    object PyUFunc_FromFuncAndData(
        void *, void *, char *, int, int, int, int, const char *, const char *, int)
    int PyUFunc_AddLoopFromSpec(object, PyArrayMethod_Spec *) except -1
    int PyUFunc_AddPromoter(object, object, object) except -1
