# Eight-bit dot products between one query and a panel of LANES descriptors; see index.py.

from libc.math cimport NAN, copysignf, fabsf, sqrt, sqrtf
from libc.stdint cimport int8_t, int16_t
from libc.string cimport memcpy

from mimseg._types cimport f32, i32, prefetch

ctypedef int8_t i8
ctypedef int16_t i16

cdef enum:
    LANES = 64
    CODE_SCALE = 127
    HEADER = 2 * LANES  # a panel starts with a sixteen-bit bias per lane
    # A key holds a score above the number of its lane or cell, so one maximum finds both.
    KEY_SHIFT = 16
    KEY_MASK = 0xFFFF
    NO_KEY = -2147483647 - 1

ctypedef struct Query:
    Py_ssize_t depth
    Py_ssize_t panel_bytes
    bint cosine
    f32 weight_scale
    f32 scale  # normalises the descriptor; 0 if that is empty, NaN if it is invalid
    f32* unit  # the descriptor as a unit vector
    i16* weight  # those that are not zero, then a zero
    i32* offset  # of each weight's dimension in a panel


cdef inline f32 normaliser(const f32* row, Py_ssize_t depth, bint cosine) noexcept nogil:
    cdef double[16] sums
    cdef double total = 0
    cdef Py_ssize_t i, lane
    cdef i32 negative = 0
    for lane in range(16):
        sums[lane] = 0
    for i in range(depth // 16):
        for lane in range(16):
            sums[lane] += <double>row[16 * i + lane] * (row[16 * i + lane] if cosine else 1)
    for i in range(depth - depth % 16, depth):
        total += <double>row[i] * (row[i] if cosine else 1)
    for lane in range(16):
        total += sums[lane]
    for i in range(0 if cosine else depth):
        negative |= row[i] < 0
    if cosine:
        total = sqrt(total)
    if negative or not total < 1e37:
        return NAN
    return 1 / total if total > 1e-37 else 0


cdef inline void embed(Query* query, const f32* row) noexcept nogil:
    """Make unit vectors whose dot product bounds the distance."""
    cdef Py_ssize_t i
    cdef f32 scale = normaliser(row, query.depth, query.cosine)
    query.scale = scale
    for i in range(query.depth):
        query.unit[i] = row[i] * scale if scale > 0 else 0
    for i in range(0 if query.cosine else query.depth):
        query.unit[i] = sqrtf(query.unit[i])


cdef inline i32 rounded(f32 value) noexcept nogil:
    return <i32>(value + copysignf(0.5, value))


cdef inline i32 quantise(Query* query, f32 scale) noexcept nogil:
    """Round the unit vector, at this scale, into `weight`; return the squared length."""
    cdef Py_ssize_t i
    cdef i32 squares = 0
    for i in range(query.depth):
        query.weight[i] = rounded(query.unit[i] * scale)
        squares += query.weight[i] * query.weight[i]
    return squares


cdef inline f32 rounding_error(const Query* query, f32 scale) noexcept nogil:
    """Return no less than the distance that `quantise` moves the unit vector."""
    cdef Py_ssize_t i
    cdef i32 error, squares = 0
    for i in range(query.depth):
        error = <i32>(256 * fabsf(query.unit[i] * scale - rounded(query.unit[i] * scale))) + 1
        squares += error * error
    return sqrtf(squares) / (256 * scale)


cdef inline i32 prepare(Query* query, const f32* row) noexcept nogil:
    """Turn a descriptor into a sparse list of integer weights; return their squared length."""
    cdef i32 i, squares, n = 0
    cdef i16* weights = query.weight
    cdef i32* offsets = query.offset
    cdef i16 weight
    embed(query, row)
    squares = quantise(query, query.weight_scale)
    for i in range(query.depth):
        weight = weights[i]
        weights[n], offsets[n] = weight, HEADER + i * LANES
        n += weight != 0
    weights[n] = 0
    return squares


cdef inline void score(const Query* query, const i8* panel, i16* scores) noexcept nogil:
    cdef i16[LANES] sums
    cdef Py_ssize_t lane, term = 0
    cdef const i8* codes
    cdef i16 weight
    memcpy(sums, panel, HEADER)
    # Not a counted loop, which GCC would unroll into the inner one and then fail to vectorise.
    while query.weight[term]:
        codes, weight = panel + query.offset[term], query.weight[term]
        prefetch(codes + 2 * query.panel_bytes)  # the same dimension, two panels on
        for lane in range(LANES):
            sums[lane] += weight * codes[lane]
        term += 1
    for lane in range(LANES):
        scores[lane] = sums[lane]


cdef inline i32 key_of(i16 score, i32 number) noexcept nogil:
    return score * (1 << KEY_SHIFT) + number


cdef inline i32 score_centres(
    const Query* query, const i8* panels, i32 n_centres, i32* keys
) noexcept nogil:
    """Write a key per centre, padded to whole panels, and return how many were written."""
    cdef i16[LANES] scores
    cdef i32 lane, first = 0
    while first < n_centres:
        score(query, panels + first // LANES * query.panel_bytes, scores)
        for lane in range(LANES):
            keys[lane] = key_of(scores[lane], first + lane) if first + lane < n_centres else NO_KEY
        first += LANES
        keys += LANES
    return first


cdef inline i32 largest_below(const i32* keys, Py_ssize_t n, i32 limit) noexcept nogil:
    cdef Py_ssize_t i
    cdef i32 key, best = NO_KEY
    for i in range(n):
        key = keys[i] & -(keys[i] < limit) | NO_KEY & -(keys[i] >= limit)
        best = key if key > best else best
    return best


cdef class Scratch:
    cdef Query query
    cdef i32* keys
    cdef object memory
