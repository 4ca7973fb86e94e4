"""Kernels that pool a coarse grid over the regions of a label map."""

import numpy as np

from libc.math cimport fabsf, hypotf, sqrtf
from libc.string cimport memcpy, memset

from mimseg._types cimport f32, i32, wide_void
from mimseg.features._powers cimport add_powers

ctypedef struct Overlap:
    i32 cell
    i32 region
    f32 pixels

ctypedef struct Step:  # what the runs of one region do within one cell
    i32 opened  # those that start there, less those that end
    i32 pixels  # to add to a whole width for each that is still open


cdef class Overlaps:
    """The pixels that each cell of a grid shares with each region of a label map.

    The map is given as `Runs`, and the grid is nowhere finer. Cell (r, c) starts at pixel
    ``(r * height // rows, c * width // columns)``.
    """

    cdef i32[:, ::1] memory
    cdef f32[::1] areas
    cdef Overlap* entries
    cdef Py_ssize_t n_entries, n_cells

    def __init__(self, runs, Py_ssize_t rows, Py_ssize_t columns):
        cdef const i32[::1] ends = runs.ends, values = runs.values
        cdef Py_ssize_t height = runs.shape[0], width = runs.shape[1], n = runs.n_regions
        if not (0 < rows <= height and 0 < columns <= width):
            raise ValueError("The grid must have cells, and no more than the map has pixels.")
        # Each row of pixels is cut at the end of each cell and of each run.
        self.memory = np.empty((height * columns + ends.shape[0] + 1, 3), np.int32)
        self.entries, self.n_cells = <Overlap*>&self.memory[0, 0], rows * columns
        self.areas = np.zeros(n, np.float32)
        cdef i32[:, :, ::1] steps = np.empty((n, columns + 1, 2), np.int32)
        cdef i32[:, ::1] spans = np.zeros((n, 2), np.int32)  # reach leftwards and rightwards
        cdef i32[::1] met = np.empty(n + 1, np.int32)
        cdef i32[::1] xs = np.empty(columns + 2, np.int32)
        cdef i32[::1] column_of = np.empty(width + 1, np.int32)
        cdef Py_ssize_t row, column, x, k, n_met, run = 0, y = 0
        cdef i32 region, start, end, first, last
        cdef Step* step
        with nogil:
            memset(&steps[0, 0, 0], 0, n * (columns + 1) * sizeof(Step))
            for column in range(columns + 2):
                xs[column] = column * width // columns
            for column in range(columns + 1):
                for x in range(xs[column], min(xs[column + 1], width + 1)):
                    column_of[x] = column
            for row in range(rows):
                n_met = 0
                for y in range(row * height // rows, (row + 1) * height // rows):
                    start = first = 0
                    while start < width:
                        region, end = values[run], ends[run] - y * width
                        step, last = <Step*>&steps[region, 0, 0], column_of[end]
                        step[first].opened += 1
                        step[first].pixels -= start - xs[first]
                        step[last].opened -= 1
                        step[last].pixels += end - xs[last]
                        met[n_met] = region
                        n_met += spans[region, 1] == 0
                        spans[region, 0] = max(spans[region, 0], columns - first)
                        spans[region, 1] = max(spans[region, 1], last + 1)
                        start, first, run = end, last, run + 1
                for k in range(n_met):
                    region = met[k]
                    self._list(
                        <Step*>&steps[region, 0, 0], &xs[0], columns - spans[region, 0],
                        spans[region, 1], row * columns, region,
                    )
                    spans[region, 0] = spans[region, 1] = 0

    cdef inline void _list(
        self, Step* steps, const i32* xs, i32 first, i32 stop, i32 row_start, i32 region
    ) noexcept nogil:
        """Turn one region's steps along a row of cells into entries, and clear them."""
        cdef Overlap* entry = self.entries + self.n_entries
        cdef i32 column, pixels, n_open = 0, total = 0
        for column in range(first, stop):
            n_open += steps[column].opened
            pixels = n_open * (xs[column + 1] - xs[column]) + steps[column].pixels
            steps[column] = Step(0, 0)
            entry[0] = Overlap(row_start + column, region, pixels)
            entry += pixels > 0
            total += pixels
        self.n_entries = entry - self.entries
        self.areas[region] += total

    def histograms(
        self, const i32[::1] words, Py_ssize_t n_words, const f32[::1] areas,
        const i32[:, ::1] edges,
    ):
        """Return the roots of each region's histogram of words and of its dilation, (2, n, n_words).

        Given are a word per cell, and the regions' `areas` and `edges`.
        """
        cdef f32[:, :, ::1] out = np.empty((2, self.areas.shape[0], n_words), np.float32)
        cdef f32[::1] totals = np.empty(self.areas.shape[0], np.float32)
        cdef bint valid = words.shape[0] == self.n_cells
        if valid:
            with nogil:
                _histograms(self.entries, self.n_entries, &words[0], self.areas, out[0], &valid)
                _dilate_and_root(out[0], areas, edges, totals, out[1])
        if not valid:
            raise ValueError(f"words must lie in 0..{n_words - 1}, with one for each cell.")
        return out.base

    def moments(self, const f32[:, ::1] values):
        """Return each region's mean and standard deviation, (n, 2, D), given values per cell."""
        if values.shape[0] != self.n_cells:
            raise ValueError("values must have a row for each cell.")
        cdef f32[:, :, ::1] out = np.empty((self.areas.shape[0], 2, values.shape[1]), np.float32)
        with nogil:
            _moments(
                self.entries, self.n_entries, &values[0, 0], values.shape[1], self.areas,
                &out[0, 0, 0],
            )
        return out.base


cdef wide_void _histograms(
    const Overlap* entries, Py_ssize_t n, const i32* words, const f32[::1] areas,
    f32[:, ::1] out, bint* valid,
) noexcept nogil:
    cdef Py_ssize_t i, word, n_words = out.shape[1]
    cdef f32* bins = &out[0, 0]
    cdef f32 scale
    memset(bins, 0, areas.shape[0] * n_words * sizeof(f32))
    for i in range(n):
        word = words[entries[i].cell]
        if not 0 <= word < n_words:
            valid[0] = False
            return
        bins[entries[i].region * n_words + word] += entries[i].pixels
    for i in range(areas.shape[0]):
        scale = 1 / areas[i]
        for word in range(n_words):
            bins[i * n_words + word] *= scale


cdef wide_void _moments(
    const Overlap* entries, Py_ssize_t n, const f32* values, Py_ssize_t depth,
    const f32[::1] areas, f32* out,
) noexcept nogil:
    cdef Py_ssize_t i, d
    cdef f32 scale, mean
    memset(out, 0, 2 * areas.shape[0] * depth * sizeof(f32))
    for i in range(n):  # from the first cell's values, which is as good an origin as any
        add_powers(
            values + entries[i].cell * depth, values, entries[i].pixels, depth,
            out + 2 * entries[i].region * depth,
        )
    for i in range(areas.shape[0]):
        scale = 1 / areas[i]
        for d in range(depth):
            mean = out[d] * scale
            out[depth + d] = sqrtf(max(out[depth + d] * scale - mean * mean, <f32>0))
            out[d] = values[d] + mean
        out += 2 * depth


cdef wide_void _dilate_and_root(
    f32[:, ::1] values, const f32[::1] areas, const i32[:, ::1] edges, f32[::1] totals,
    f32[:, ::1] out,
) noexcept nogil:
    """Average values, by area, over each region and those that touch it; take roots of both."""
    cdef Py_ssize_t i, side, d, region, other
    cdef f32 weight
    for region in range(values.shape[0]):
        totals[region] = weight = areas[region]
        for d in range(values.shape[1]):
            out[region, d] = weight * values[region, d]
    for i in range(edges.shape[0]):
        for side in range(2):
            region, other = edges[i, side], edges[i, 1 - side]
            weight = areas[other]
            totals[region] += weight
            for d in range(values.shape[1]):
                out[region, d] += weight * values[other, d]
    for region in range(values.shape[0]):
        weight = 1 / totals[region]
        for d in range(values.shape[1]):
            out[region, d] = sqrtf(weight * out[region, d])
            values[region, d] = sqrtf(values[region, d])


def shapes(geometry, f32 height, f32 width):
    """Return ten measures of each region's place and extent, as shares of the photo."""
    cdef const i32[::1] areas = geometry.areas
    cdef const f32[:, ::1] centroids = geometry.centroids, moments = geometry.moments
    cdef const i32[:, ::1] boxes = geometry.boxes
    cdef f32[:, ::1] out = np.empty((areas.shape[0], 10), np.float32)
    cdef Py_ssize_t i
    cdef f32 y, x
    for i in range(areas.shape[0]):
        y, x = centroids[i, 0] / height, centroids[i, 1] / width - 0.5
        out[i, 0], out[i, 1], out[i, 2] = y, fabsf(x), hypotf(y - 0.5, x)
        out[i, 3], out[i, 4] = boxes[i, 0] / height, boxes[i, 2] / height
        out[i, 5] = (boxes[i, 2] - boxes[i, 0]) / height
        out[i, 6] = (boxes[i, 3] - boxes[i, 1]) / width
        out[i, 7] = sqrtf(areas[i] / (height * width))
        out[i, 8] = sqrtf(max(moments[i, 0], 0)) / height
        out[i, 9] = sqrtf(max(moments[i, 2], 0)) / width
    return out.base


def join(blocks, f32[:, ::1] out):
    """Concatenate (n, d) blocks side by side. NumPy would hand over the GIL for each."""
    cdef Py_ssize_t k, row, column = 0
    cdef Py_ssize_t[:, ::1] sources = np.empty((len(blocks), 3), np.intp)  # start, stride, width
    cdef const f32[:, :] block
    blocks = [
        each if each.dtype == np.float32 and each.strides[1] == 4 else each.astype(np.float32, "C")
        for each in blocks
    ]
    for k in range(len(blocks)):
        block = blocks[k]
        if block.shape[0] != out.shape[0]:
            raise ValueError("Each block needs a row for each superpixel.")
        sources[k, 0], sources[k, 1] = <Py_ssize_t>&block[0, 0], block.strides[0]
        sources[k, 2] = block.shape[1]
        column += block.shape[1]
    if column != out.shape[1]:
        raise ValueError("The blocks must fill out.")
    with nogil:
        for row in range(out.shape[0]):
            column = 0
            for k in range(sources.shape[0]):
                memcpy(
                    &out[row, column], <char*>(sources[k, 0] + row * sources[k, 1]),
                    sources[k, 2] * sizeof(f32),
                )
                column += sources[k, 2]
