"""Sums over the regions of a label map. Callers have checked that labels index the outputs."""

from mimseg._types cimport f32, i32, i64, u8, wide_void

ctypedef fused word_t:
    u8
    short
    i32
    i64


cdef inline Py_ssize_t differing(
    const i32* first, const i32* second, Py_ssize_t length, i64 n, i64* pairs
) noexcept nogil:
    cdef Py_ssize_t i, x, found = 0
    for x in range(length):  # positions first, with no branch to mispredict
        pairs[found] = x
        found += first[x] != second[x]
    for i in range(found):
        x = pairs[i]
        pairs[i] = min(first[x], second[x]) * n + max(first[x], second[x])
    return found


def boundary_pairs(const i32[:, ::1] labels, i64 n, i64[::1] pairs):
    """Write ``low * n + high`` for each pixel side between two regions; return how many."""
    cdef Py_ssize_t y, found = 0, width = labels.shape[1]
    with nogil:
        for y in range(labels.shape[0]):
            found += differing(&labels[y, 0], &labels[y, 0] + 1, width - 1, n, &pairs[found])
            if y:
                found += differing(&labels[y - 1, 0], &labels[y, 0], width, n, &pairs[found])
    return found


cdef wide_void add_rows(
    const i32* labels, const f32* values, Py_ssize_t n, Py_ssize_t depth, double* sums, i64* areas
) noexcept nogil:
    cdef Py_ssize_t i, d
    for i in range(n):
        areas[labels[i]] += 1
        for d in range(depth):
            sums[labels[i] * depth + d] += values[i * depth + d]


def add_values(
    const i32[::1] labels, const f32[:, ::1] values, double[:, ::1] sums, i64[::1] areas
):
    """Add each pixel's values to its region's sums, and one to its area."""
    cdef Py_ssize_t depth = values.shape[1]
    with nogil:
        add_rows(&labels[0], &values[0, 0], labels.shape[0], depth, &sums[0, 0], &areas[0])


def add_words(const i32[::1] labels, const word_t[::1] words, i32[:, ::1] counts):
    """Add one to the count of each pixel's region and word, unless the word is negative."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(labels.shape[0]):
            if words[i] >= 0:
                counts[labels[i], words[i]] += 1


def add_moments(const i32[:, ::1] labels, double[:, ::1] sums, i32[:, ::1] boxes):
    """Add 1, y, x, yy, yx and xx of each pixel to its region's sums, and grow its box."""
    cdef Py_ssize_t y, start, end, width = labels.shape[1]
    cdef i32 region
    cdef double n, middle
    with nogil:
        for y in range(labels.shape[0]):
            start = 0
            while start < width:
                region, end = labels[y, start], start + 1
                while end < width and labels[y, end] == region:
                    end += 1
                n, middle = end - start, (start + end - 1) / 2.0
                sums[region, 0] += n
                sums[region, 1] += n * y
                sums[region, 2] += n * middle
                sums[region, 3] += n * y * y
                sums[region, 4] += n * y * middle
                sums[region, 5] += n * middle * middle + n * (n * n - 1) / 12
                boxes[region, 0] = min(boxes[region, 0], y)
                boxes[region, 1] = min(boxes[region, 1], start)
                boxes[region, 2] = y + 1
                boxes[region, 3] = max(boxes[region, 3], end)
                start = end
