"""Kernels that pool a coarse grid over the regions of a label map."""

from mimseg._types cimport f32, i32, wide_void


def find_overlaps(
    const i32[:, ::1] labels, const i32[::1] ys, const i32[::1] xs,
    i32[::1] cells, i32[::1] regions, f32[::1] pixels,
):
    """List each cell and region that share pixels, and how many; return the length of the list.

    Cell (r, c) starts at pixel ``(ys[r], xs[c])``. It ends where the next starts, or a pixel later.
    """
    cdef Py_ssize_t row, column, y, x, first, entry, n = 0
    cdef i32 region, run, cell = 0
    with nogil:
        for row in range(ys.shape[0] - 1):
            for column in range(xs.shape[0] - 1):
                first = entry = n
                cells[n] = cell
                regions[n] = region = labels[ys[row], xs[column]]
                pixels[n] = run = 0
                n += 1
                for y in range(ys[row], max(ys[row + 1], ys[row] + 1)):
                    for x in range(xs[column], max(xs[column + 1], xs[column] + 1)):
                        if labels[y, x] != region:
                            pixels[entry] += run
                            region, run, entry = labels[y, x], 0, first
                            while entry < n and regions[entry] != region:
                                entry += 1
                            if entry == n:
                                cells[n], regions[n], pixels[n] = cell, region, 0
                                n += 1
                        run += 1
                pixels[entry] += run
                cell += 1
    return n


def add_words(
    const i32[::1] cells, const i32[::1] regions, const f32[::1] shares, const i32[::1] words,
    f32[:, ::1] out,
):
    """Add each overlap's share to its region's bin for the word of its cell."""
    cdef Py_ssize_t i
    with nogil:
        for i in range(cells.shape[0]):
            out[regions[i], words[cells[i]]] += shares[i]


def add_moments(
    const i32[::1] cells, const i32[::1] regions, const f32[::1] shares, const f32[:, ::1] values,
    f32[:, :, ::1] out,
):
    """Add each overlap's share of its cell's values, and of their squares, to its region."""
    with nogil:
        _add_moments(
            &cells[0], &regions[0], &shares[0], cells.shape[0], &values[0, 0], values.shape[1],
            &out[0, 0, 0],
        )


cdef wide_void _add_moments(
    const i32* cells, const i32* regions, const f32* shares, Py_ssize_t n,
    const f32* values, Py_ssize_t depth, f32* out,
) noexcept nogil:
    cdef Py_ssize_t i, d
    cdef const f32* value
    cdef f32* sums
    cdef f32 part, share
    for i in range(n):
        value, sums, share = values + cells[i] * depth, out + regions[i] * 2 * depth, shares[i]
        for d in range(depth):
            part = share * value[d]
            sums[depth + d] += part * value[d]
            sums[d] += part
