"""Give each pixel of a window one superpixel, out of those of the tiles that cover it."""

import numpy as np

from mimseg.runtime._types cimport f32, i16, i32, i64

ctypedef struct Vote:  # one tile's say at one pixel
    i32 superpixel
    f32 weight


def blend(
    const i32[:, :, :, ::1] maps,
    const i64[::1] tops,
    const i64[::1] lefts,
    const f32[:, ::1] weights,
    const i16[::1] labels,
    const f32[:, ::1] probabilities,
    i32[:, ::1] joined,
    double[:, ::1] sums,
):
    """Fill `joined`, and add each pixel's blended probabilities to its superpixel's `sums`.

    `maps` holds the rows and columns of tiles, which start at `tops` and `lefts` of the window and
    must cover it. Their values index `labels` and `probabilities`. `sums` may be None.
    """
    cdef Py_ssize_t height = maps.shape[2], width = maps.shape[3], y, x, r, c, n
    # The tiles that cover a pixel are a range of rows by a range of columns.
    cdef i64[:, ::1] rows = _covering(tops, height, joined.shape[0])
    cdef i64[:, ::1] columns = _covering(lefts, width, joined.shape[1])
    cdef f32[::1] centrality = _means(maps, weights, labels.shape[0])
    cdef i32[:, ::1] room = np.empty((maps.shape[0] * maps.shape[1], 2), np.int32)
    cdef Vote* votes = <Vote*>&room[0, 0]
    cdef bint summing = sums is not None
    cdef i32 chosen = 0
    with nogil:
        for y in range(joined.shape[0]):
            for x in range(joined.shape[1]):
                n = 0
                for r in range(rows[y, 0], rows[y, 1]):
                    for c in range(columns[x, 0], columns[x, 1]):
                        chosen = maps[r, c, y - tops[r], x - lefts[c]]
                        votes[n] = Vote(chosen, weights[y - tops[r], x - lefts[c]])
                        n += 1
                if n > 1:
                    chosen = _choose(
                        votes, n, &labels[0], &centrality[0], &probabilities[0, 0],
                        probabilities.shape[1],
                    )
                joined[y, x] = chosen
                if summing:
                    _add(votes, n, &probabilities[0, 0], probabilities.shape[1], &sums[chosen, 0])


def _covering(firsts, side, length):
    """Return the first tile that covers each position, and the one after the last."""
    positions = np.arange(length)
    bounds = [np.searchsorted(firsts, at, "right") for at in (positions - side, positions)]
    return np.column_stack(bounds).astype(np.int64)


cdef _means(const i32[:, :, :, ::1] maps, const f32[:, ::1] weights, Py_ssize_t n):
    """Return the mean weight of each superpixel's pixels."""
    totals = np.zeros((n, 2), np.float32)
    cdef f32[:, ::1] view = totals
    cdef Py_ssize_t r, c, y, x
    with nogil:
        for r in range(maps.shape[0]):
            for c in range(maps.shape[1]):
                for y in range(0, maps.shape[2], 2):  # a quarter of the pixels is enough
                    for x in range(0, maps.shape[3], 2):
                        view[maps[r, c, y, x], 0] += weights[y, x]
                        view[maps[r, c, y, x], 1] += 1
    return totals[:, 0] / np.maximum(totals[:, 1], 1)


cdef inline i32 _choose(
    const Vote* votes, Py_ssize_t n, const i16* labels, const f32* centrality,
    const f32* probabilities, Py_ssize_t n_classes,
) noexcept nogil:
    """Return the superpixel with the likeliest label; of several, the most central."""
    cdef i32 best = votes[0].superpixel, other
    cdef Py_ssize_t k, j
    cdef const f32* row
    cdef f32 lead
    for k in range(1, n):
        other, lead = votes[k].superpixel, 0
        if labels[other] != labels[best]:
            for j in range(n):
                row = probabilities + votes[j].superpixel * n_classes
                lead += votes[j].weight * (row[labels[other]] - row[labels[best]])
        if lead > 0 or (lead == 0 and centrality[other] > centrality[best]):
            best = other
    return best


cdef inline void _add(
    const Vote* votes, Py_ssize_t n, const f32* probabilities, Py_ssize_t n_classes, double* sums
) noexcept nogil:
    cdef Py_ssize_t k, c
    cdef f32 total = 0, share
    for k in range(n):
        total += votes[k].weight
    for k in range(n):
        share = votes[k].weight / total
        for c in range(n_classes):
            sums[c] += share * probabilities[votes[k].superpixel * n_classes + c]
