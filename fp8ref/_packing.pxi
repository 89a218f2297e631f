# Codes of 4 and 6 bits to bytes and back. Arrays must be C-contiguous, and of uint8.

cdef inline void pack_pairs(const uint8_t *codes, uint8_t *packed, size_t pairs) noexcept nogil:
    cdef size_t i
    for i in range(pairs):
        packed[i] = codes[2 * i] | codes[2 * i + 1] << 4


cdef inline void unpack_pairs(const uint8_t *packed, uint8_t *codes, size_t pairs) noexcept nogil:
    cdef size_t i
    for i in range(pairs):
        codes[2 * i], codes[2 * i + 1] = packed[i] & 0xF, packed[i] >> 4


cdef inline void pack_fours(const uint8_t *codes, uint8_t *packed, size_t fours) noexcept nogil:
    cdef uint32_t word
    cdef size_t _
    for _ in range(fours):
        word = codes[0] | codes[1] << 6 | codes[2] << 12 | codes[3] << 18
        packed[0], packed[1], packed[2] = <uint8_t>word, <uint8_t>(word >> 8), word >> 16
        codes, packed = codes + 4, packed + 3


cdef inline void unpack_fours(const uint8_t *packed, uint8_t *codes, size_t fours) noexcept nogil:
    cdef uint32_t word
    cdef size_t _
    for _ in range(fours):
        word = packed[0] | packed[1] << 8 | packed[2] << 16
        codes[0], codes[1] = word & 0x3F, word >> 6 & 0x3F
        codes[2], codes[3] = word >> 12 & 0x3F, word >> 18
        codes, packed = codes + 4, packed + 3


cdef bint all_fit(const uint8_t *codes, size_t count, int bits) noexcept nogil:
    cdef uint8_t seen = 0
    cdef size_t i
    for i in range(count):
        seen |= codes[i]
    return not seen >> bits


def pack_codes(cnp.ndarray codes not None, int bits, cnp.ndarray packed not None):
    """False if a code is too wide. Zeros pad the last byte."""
    cdef const uint8_t *source = <const uint8_t *>data_of(codes)
    cdef uint8_t *result = <uint8_t *>data_of(packed)
    cdef size_t count = cnp.PyArray_SIZE(codes), fours = count // 4, done = fours * bits // 2
    cdef uint8_t[4] last = [0, 0, 0, 0], last_packed
    cdef bint fit
    with nogil:
        fit = all_fit(source, count, bits)
        memcpy(last, source + 4 * fours, count % 4)
        if bits == 4:
            pack_pairs(source, result, 2 * fours)
            pack_pairs(last, last_packed, 2)
        else:
            pack_fours(source, result, fours)
            pack_fours(last, last_packed, 1)
        memcpy(result + done, last_packed, (count % 4 * bits + 7) // 8)
    return fit


def unpack_codes(cnp.ndarray packed not None, int bits, cnp.ndarray codes not None):
    cdef const uint8_t *source = <const uint8_t *>data_of(packed)
    cdef uint8_t *result = <uint8_t *>data_of(codes)
    cdef size_t count = cnp.PyArray_SIZE(codes), fours = count // 4, done = fours * bits // 2
    cdef uint8_t[4] last_packed = [0, 0, 0, 0], last
    with nogil:
        memcpy(last_packed, source + done, (count % 4 * bits + 7) // 8)
        if bits == 4:
            unpack_pairs(source, result, 2 * fours)
            unpack_pairs(last_packed, last, 2)
        else:
            unpack_fours(source, result, fours)
            unpack_fours(last_packed, last, 1)
        memcpy(result + 4 * fours, last, count % 4)


@cython.boundscheck(False)
@cython.wraparound(False)
def pack_gguf_blocks(
    const uint8_t[:, ::1] codes, const uint8_t[::1] scales, uint8_t[:, ::1] blocks,
):
    """False if a code is too wide."""
    cdef Py_ssize_t i, j
    cdef uint8_t[16] paired
    cdef bint fit
    with nogil:
        fit = all_fit(&codes[0, 0], 32 * codes.shape[0], 4)
        for i in range(codes.shape[0]):
            for j in range(16):
                paired[j] = codes[i, j] | codes[i, j + 16] << 4
            blocks[i, 0] = scales[i]
            memcpy(&blocks[i, 1], paired, 16)
    return fit


@cython.boundscheck(False)
@cython.wraparound(False)
def unpack_gguf_blocks(const uint8_t[:, ::1] blocks, uint8_t[:, ::1] codes, uint8_t[::1] scales):
    cdef Py_ssize_t i, j
    cdef uint8_t[32] apart
    with nogil:
        for i in range(codes.shape[0]):
            for j in range(16):
                apart[j], apart[j + 16] = blocks[i, j + 1] & 0xF, blocks[i, j + 1] >> 4
            scales[i] = blocks[i, 0]
            memcpy(&codes[i, 0], apart, 32)
