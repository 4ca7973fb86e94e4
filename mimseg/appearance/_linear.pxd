from mimseg._types cimport f32, i32

cdef enum:
    LANES = 16
    TILE = 4  # classes by rows, or classes by vectors of columns: as many sums as stay in registers
    STRIP = TILE * LANES

# Standardised descriptors and weights, both padded with zeros to whole strips. After those come
# the bias and a gap, which keeps rows from sharing cache sets.
ctypedef struct Products:
    const f32* descriptors
    const f32* mean
    const f32* scale
    Py_ssize_t row_size  # of descriptors
    Py_ssize_t depth  # how many of their columns are used
    Py_ssize_t n_classes
    Py_ssize_t bias  # its column
    Py_ssize_t width  # of weights and points
    Py_ssize_t pitch  # of scores
    f32* weights  # a row per class
    f32* points  # a row per descriptor in hand
    f32* scores  # a row per class


cdef class Workspace:
    cdef Products products
    cdef readonly object weights, scores
    cdef object memory

    cdef void score(self, const i32* rows, Py_ssize_t n) noexcept nogil
    cdef void add_gradient(self, Py_ssize_t n, f32* gradient) noexcept nogil


cdef inline f32 dot(const f32* first, const f32* second, Py_ssize_t n) noexcept nogil:
    # Separate sums, since the compiler may not reorder a single one.
    cdef f32[STRIP] sums
    cdef f32[4] four
    cdef Py_ssize_t block, i, whole = n - n % STRIP
    for i in range(STRIP):
        sums[i] = 0
    for block in range(n // STRIP):
        for i in range(STRIP):
            sums[i] += first[block * STRIP + i] * second[block * STRIP + i]
    for i in range(n - whole):
        sums[i] += first[whole + i] * second[whole + i]
    for i in range(16):
        sums[i] += sums[16 + i] + sums[32 + i] + sums[48 + i]
    for i in range(4):
        four[i] = (sums[i] + sums[4 + i]) + (sums[8 + i] + sums[12 + i])
    return (four[0] + four[2]) + (four[1] + four[3])


cdef inline f32 total(const f32* values, Py_ssize_t n) noexcept nogil:
    cdef f32[LANES] sums
    cdef f32 result = 0
    cdef Py_ssize_t block, i
    for i in range(LANES):
        sums[i] = 0
    for block in range(n // LANES):
        for i in range(LANES):
            sums[i] += values[block * LANES + i]
    for i in range(n - n % LANES, n):
        result += values[i]
    for i in range(LANES):
        result += sums[i]
    return result
