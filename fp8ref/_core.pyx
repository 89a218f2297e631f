# cython: language_level=3, auto_pickle=False
"""Binds the C core to NumPy as real ufuncs. No numerics live here."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport Py_TYPE, PyObject
from cpython.pycapsule cimport PyCapsule_New
from cpython.ref cimport Py_INCREF
from libc.math cimport isfinite
from libc.stdint cimport UINT64_MAX, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from . cimport _c as c
from . cimport _numpy as npy

import numpy as np

from .formats import F32, F64, OPERANDS, ROUNDINGS, SPECIALS, Mode

cnp.import_array()
cnp.import_ufunc()

ERROR_NO_NAN = c.FP8REF_ERROR_NO_NAN
ERROR_CODE = c.FP8REF_ERROR_CODE
ERROR_RANDOM = c.FP8REF_ERROR_RANDOM

include "_plans.pxi"
include "_ufuncs.pxi"
include "_shortcut.pxi"
include "_dots.pxi"
include "_scaling.pxi"
include "_packing.pxi"
