"""Kernels from local descriptors to visual words and Fisher vectors."""

import numpy as np

from libc.math cimport INFINITY

from mimseg._types cimport f32, i32, wide_void

cdef enum:
    LANES = 64  # points compared with one centre at a time
    MAX_DEPTH = 128


def nearest_words(const f32[:, ::1] points, const f32[:, ::1] centres):
    """Return the index of the nearest centre to each point."""
    if not points.shape[1] == centres.shape[1] <= MAX_DEPTH:
        raise ValueError(f"Points and centres need the same depth, of at most {MAX_DEPTH}.")
    result = np.empty(points.shape[0], np.int32)
    cdef i32[::1] words = result
    cdef f32[::1] bias = -0.5 * np.einsum("kd,kd->k", centres, centres)
    cdef Py_ssize_t block, start
    with nogil:
        for block in range((points.shape[0] + LANES - 1) // LANES):
            start = block * LANES
            _nearest(
                &points[start, 0], min(<Py_ssize_t>LANES, points.shape[0] - start), points.shape[1],
                &centres[0, 0], &bias[0], centres.shape[0], &words[start],
            )
    return result


cdef wide_void _nearest(
    const f32* points, Py_ssize_t n, Py_ssize_t depth,
    const f32* centres, const f32* bias, i32 n_words, i32* words,
) noexcept nogil:
    cdef f32[MAX_DEPTH][LANES] planes
    cdef f32[LANES] score, other, best
    cdef i32[LANES] winner
    cdef Py_ssize_t i, d
    cdef i32 pair, word, twin
    cdef f32 weight, twin_weight
    cdef const f32* point
    for i in range(LANES):
        best[i] = -INFINITY
        winner[i] = 0
        point = points + min(i, n - 1) * depth
        for d in range(depth):
            planes[d][i] = point[d]
    for pair in range((n_words + 1) // 2):  # two words share each read of the points
        word, twin = 2 * pair, min(2 * pair + 1, n_words - 1)
        for i in range(LANES):
            score[i], other[i] = bias[word], bias[twin]
        for d in range(depth):
            weight, twin_weight = centres[word * depth + d], centres[twin * depth + d]
            for i in range(LANES):
                score[i] += weight * planes[d][i]
                other[i] += twin_weight * planes[d][i]
        for i in range(LANES):
            winner[i] = word if score[i] > best[i] else winner[i]
            best[i] = score[i] if score[i] > best[i] else best[i]
            winner[i] = twin if other[i] > best[i] else winner[i]
            best[i] = other[i] if other[i] > best[i] else best[i]
    for i in range(n):
        words[i] = winner[i]


def add_residuals(
    const f32[:, ::1] points, const i32[::1] words, const f32[:, ::1] centres,
    const f32[:, ::1] precisions, f32[:, :, ::1] sums,
):
    """Add each point's standardised offset from its word, and its square less one, to `sums`."""
    cdef Py_ssize_t i
    cdef i32 word
    with nogil:
        for i in range(points.shape[0]):
            word = words[i]
            _add_residual(
                &points[i, 0], &centres[word, 0], &precisions[word, 0], points.shape[1],
                &sums[word, 0, 0],
            )


cdef wide_void _add_residual(
    const f32* point, const f32* centre, const f32* precision, Py_ssize_t size, f32* sums
) noexcept nogil:
    cdef Py_ssize_t k
    cdef f32 offset
    for k in range(size):
        offset = (point[k] - centre[k]) * precision[k]
        sums[k] += offset
        sums[size + k] += (offset * offset - <f32>1) * <f32>0.70710678
