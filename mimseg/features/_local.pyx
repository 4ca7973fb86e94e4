"""Kernels from pixels to dense SIFT."""

import numpy as np

from libc.math cimport fabsf

from mimseg._types cimport f32, u8, wide_void

cdef enum:
    BINS = 8
    SIDE = 4

cdef f32 HALF = 0.70710678
cdef f32[BINS] COS = [1, HALF, 0, -HALF, -1, -HALF, 0, HALF]
cdef f32[BINS] SIN = [0, HALF, 1, HALF, 0, -HALF, -1, -HALF]


def add_orientations(const u8[:, ::1] grey, f32[:, :, ::1] cells):
    """Add each inner pixel's gradient to the 8 orientation bins of its 2 x 2 cell."""
    cdef Py_ssize_t row, y, width = cells.shape[1]
    if grey.shape[0] != 2 * cells.shape[0] or grey.shape[1] != 2 * width:
        raise ValueError("grey must have twice the rows and columns of cells.")
    cdef f32[:, ::1] scratch = np.zeros((BINS + 4, width), np.float32)
    with nogil:
        for row in range(cells.shape[0]):
            scratch[:BINS] = 0
            for y in range(max(2 * row, 1), min(2 * row + 2, grey.shape[0] - 1)):
                _add_row(&grey[y, 0], width, &scratch[BINS, 0], &scratch[0, 0])
            _interleave(&scratch[0, 0], width, &cells[row, 0, 0])


cdef wide_void _add_row(
    const u8* row, Py_ssize_t width, f32* gradients, f32* planes
) noexcept nogil:
    """Work with one plane per direction, so that each loop runs along the row."""
    cdef f32* dx = gradients
    cdef f32* dy = gradients + 2 * width
    cdef Py_ssize_t x, k
    cdef f32 cos, sin, left, right
    for x in range(1, 2 * width - 1):
        dx[x] = <f32>row[x + 1] - <f32>row[x - 1]
    for x in range(1, 2 * width - 1):
        dy[x] = <f32>row[x + 2 * width] - <f32>row[x - 2 * width]
    for k in range(BINS):
        cos, sin = COS[k], SIN[k]
        for x in range(width):
            left = _response(dx[2 * x], dy[2 * x], cos, sin)
            right = _response(dx[2 * x + 1], dy[2 * x + 1], cos, sin)
            planes[x] = planes[x] + left + right
        planes += width


cdef inline f32 _response(f32 dx, f32 dy, f32 cos, f32 sin) noexcept nogil:
    # Along minus across falls to zero at the next bin: soft binning without an arctangent.
    cdef f32 response = dx * cos + dy * sin - fabsf(dy * cos - dx * sin)
    return response if response > 0 else <f32>0


cdef wide_void _interleave(const f32* planes, Py_ssize_t width, f32* cells) noexcept nogil:
    cdef Py_ssize_t x, k
    for x in range(width):
        for k in range(BINS):
            cells[x * BINS + k] += planes[k * width + x]


def gather_sift(const f32[:, :, ::1] roots, const f32[:, ::1] scales, f32[:, :, ::1] out):
    """Copy each 4 x 4 window of `roots` into `out`, times its entry of `scales`."""
    cdef Py_ssize_t y
    with nogil:
        for y in range(out.shape[0]):
            _gather_row(&roots[y, 0, 0], roots.shape[1], &scales[y, 0], out.shape[1], &out[y, 0, 0])


cdef wide_void _gather_row(
    const f32* roots, Py_ssize_t stride, const f32* scales, Py_ssize_t width, f32* out
) noexcept nogil:
    cdef Py_ssize_t x, row, k
    cdef const f32* source
    cdef f32 scale
    for x in range(width):
        scale = scales[x]
        for row in range(SIDE):
            source = roots + (row * stride + x) * BINS
            for k in range(SIDE * BINS):
                out[k] = source[k] * scale
            out += SIDE * BINS
