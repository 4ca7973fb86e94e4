"""Packs descriptors into panels, and finds their nearest centres."""

import numpy as np

from libc.stdint cimport INT32_MAX

from mimseg._types cimport i64, wide_void

PANEL_SIZE = LANES


cdef class Scratch:
    """One thread's working memory."""

    def __init__(self, Py_ssize_t depth, bint cosine, Py_ssize_t n_centres=0):
        cdef i32[::1] memory = np.empty(3 * depth + n_centres + LANES, np.int32)
        self.memory = memory
        self.query.depth, self.query.cosine = depth, cosine
        self.query.unit = <f32*>&memory[0]
        self.query.dimension = &memory[depth]
        self.query.weight = <i16*>&memory[2 * depth]
        self.keys = &memory[3 * depth]
        # Rounding lengthens a vector by at most `growth`, and a score must fit in 16 bits.
        cdef double growth = sqrt(depth) / 2
        self.query.weight_scale = 32760 / (CODE_SCALE + growth) - growth


cdef wide_void pack_panel(
    Query query, const f32* descriptors, const i32* rows, i8* codes, f32* scales
) noexcept nogil:
    cdef Py_ssize_t lane, i
    for lane in range(LANES):
        if rows[lane] >= 0:
            embed(&query, descriptors + rows[lane] * query.depth)
            scales[lane] = query.scale
            for i in range(query.depth):
                query.weight[i] = rounded(query.unit[i] * CODE_SCALE)
            for i in range(query.depth):
                codes[i * LANES + lane] = query.weight[i]


def pack(
    const f32[:, ::1] descriptors,
    bint cosine,
    const i32[:, ::1] rows,
    i8[:, :, ::1] codes,
    f32[:, ::1] scales,
):
    """Write the codes and normalisers of `rows`, a panel per row of it; -1 leaves a lane alone."""
    cdef Scratch scratch = Scratch(descriptors.shape[1], cosine)
    cdef Py_ssize_t i
    with nogil:
        for i in range(rows.shape[0]):
            pack_panel(
                scratch.query, &descriptors[0, 0], &rows[i, 0], &codes[i, 0, 0], &scales[i, 0]
            )


cdef wide_void assign_row(
    Query query, const f32* row, const i8* centres, i32 n_centres, i32* keys, i32* cell, f32* sums
) noexcept nogil:
    cdef Py_ssize_t i
    prepare(&query, row)
    cdef i32 n_keys = score_centres(&query, centres, n_centres, keys)
    cell[0] = largest_below(keys, n_keys, INT32_MAX) & KEY_MASK
    for i in range(query.depth):
        sums[cell[0] * query.depth + i] += query.unit[i]


def assign(
    const f32[:, ::1] descriptors,
    bint cosine,
    const i32[::1] rows,
    const i8[:, :, ::1] centres,
    i32 n_centres,
):
    """Return the nearest centre of each row, and the sum of the unit vectors at each centre."""
    cdef Scratch scratch = Scratch(descriptors.shape[1], cosine, n_centres)
    cdef i32[::1] cells = np.empty(rows.shape[0], np.int32)
    cdef f32[:, ::1] sums = np.zeros((n_centres, descriptors.shape[1]), np.float32)
    cdef Py_ssize_t i
    with nogil:
        for i in range(rows.shape[0]):
            assign_row(
                scratch.query,
                &descriptors[rows[i], 0],
                &centres[0, 0, 0],
                n_centres,
                scratch.keys,
                &cells[i],
                &sums[0, 0],
            )
    return cells.base, sums.base
