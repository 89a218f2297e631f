# cython: language_level=3, boundscheck=False, wraparound=False
"""Lines of hex fields, written and scanned at the speed of a pipe."""

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memchr

import numpy as np

cdef enum:
    SEPARATOR = 16
    OTHER = 17

cdef const char *DIGITS = b"0123456789ABCDEF"
cdef uint8_t[256] MEANING = [
    int(chr(byte), 16) if chr(byte) in "0123456789abcdefABCDEF"
    else SEPARATOR if chr(byte) in " \t,;|\"{}" else OTHER
    for byte in range(256)
]


def render(
    const uint64_t[:, :] cases, bytes template, const int64_t[::1] ends, const int64_t[::1] digits,
):
    """One copy of `template` for each case, with field k in the digits just before ends[k]."""
    cdef Py_ssize_t length = len(template), row, field, place
    text = bytearray(template) * cases.shape[0]
    cdef char *line = text
    cdef uint64_t value
    with nogil:
        for row in range(cases.shape[0]):
            for field in range(cases.shape[1]):
                value = cases[row, field]
                for place in range(1, digits[field] + 1):
                    line[ends[field] - place] = DIGITS[value & 15]
                    value >>= 4
            line += length
    return text


cdef inline bint scan_fields(
    const uint8_t *at, const uint8_t *end, uint64_t *values, uint8_t *lengths, Py_ssize_t fields,
    Py_ssize_t stride,
) noexcept nogil:
    """Only for the plainest lines: every field in hex, and either all or none with a prefix."""
    cdef Py_ssize_t field = 0, prefixes = 0
    cdef const uint8_t *start
    cdef uint64_t value
    while True:
        while at < end and MEANING[at[0]] == SEPARATOR:
            at += 1
        if at == end:
            return field == fields and prefixes in (0, fields)
        if field == fields:
            return False
        if at + 2 < end and at[0] == b"0" and at[1] | 32 == 120:  # 0x or 0X
            prefixes += 1
            at += 2
        start, value = at, 0
        while at < end and MEANING[at[0]] < 16:
            value = value << 4 | MEANING[at[0]]
            at += 1
        if not 0 < at - start <= 16 or (at < end and MEANING[at[0]] == OTHER):
            return False
        values[field * stride], lengths[field * stride] = value, at - start
        field += 1


def scan(const uint8_t[::1] text, Py_ssize_t fields):
    """Reads whole lines: each one's values, their digit counts, and where it starts.

    A line that is not plain gets a first digit count of 0.
    """
    cdef Py_ssize_t lines = np.count_nonzero(np.asarray(text) == 10)
    all_values = np.empty((lines, fields), np.uint64, "F")
    all_lengths = np.empty((lines, fields), np.uint8, "F")
    all_starts = np.zeros(lines + 1, np.int64)
    cdef uint64_t[::1, :] values = all_values
    cdef uint8_t[::1, :] lengths = all_lengths
    cdef int64_t[::1] starts = all_starts
    cdef const uint8_t *at = &text[0]
    cdef const uint8_t *end
    cdef Py_ssize_t line
    with nogil:
        for line in range(lines):
            end = <const uint8_t *>memchr(at, 10, text.shape[0] - starts[line])
            if not scan_fields(at, end, &values[line, 0], &lengths[line, 0], fields, lines):
                lengths[line, 0] = 0
            at = end + 1
            starts[line + 1] = at - &text[0]
    return all_values, all_lengths, all_starts
