"""Kernels from pixels to dense SIFT."""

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
    cdef Py_ssize_t y
    with nogil:
        for y in range(1, grey.shape[0] - 1):
            _add_row(&grey[y, 0], grey.shape[1], &cells[y // 2, 0, 0])


cdef wide_void _add_row(const u8* row, Py_ssize_t width, f32* cells) noexcept nogil:
    cdef Py_ssize_t x, k
    cdef f32 dx, dy, response
    cdef f32[BINS] bins
    for x in range(1, width - 1):
        dx = <f32>row[x + 1] - <f32>row[x - 1]
        dy = <f32>row[x + width] - <f32>row[x - width]
        # Along minus across falls to zero at the next bin: soft binning without an arctangent.
        for k in range(BINS):
            response = dx * COS[k] + dy * SIN[k] - fabsf(dy * COS[k] - dx * SIN[k])
            bins[k] = response if response > 0 else <f32>0
        for k in range(BINS):
            cells[(x >> 1) * BINS + k] += bins[k]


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
