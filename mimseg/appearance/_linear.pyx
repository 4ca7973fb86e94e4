"""Entries of a matrix product, where few of each row's are wanted."""

from mimseg._types cimport f32, i32, wide_void

cdef enum:
    LANES = 64


def products_at(
    const f32[:, :] rows, const f32[:, ::1] weights, const i32[::1] indptr,
    const i32[::1] indices, f32[::1] out,
):
    """Set `out` to ``rows @ weights.T`` at the entries of a CSR pattern."""
    if rows.shape[1] != weights.shape[1] or rows.strides[1] != sizeof(f32):
        raise ValueError("rows must be contiguous, and as long as those of weights.")
    cdef Py_ssize_t row, entry
    with nogil:
        for row in range(rows.shape[0]):
            for entry in range(indptr[row], indptr[row + 1]):
                _dot(&rows[row, 0], &weights[indices[entry], 0], rows.shape[1], &out[entry])


cdef wide_void _dot(const f32* first, const f32* second, Py_ssize_t n, f32* out) noexcept nogil:
    # Separate sums, since the compiler may not reorder a single one.
    cdef f32[LANES] sums
    cdef Py_ssize_t block, i, whole = n - n % LANES
    for i in range(LANES):
        sums[i] = 0
    for block in range(n // LANES):
        for i in range(LANES):
            sums[i] += first[block * LANES + i] * second[block * LANES + i]
    for i in range(n - whole):
        sums[i] += first[whole + i] * second[whole + i]
    for i in range(16):
        sums[i] += sums[16 + i] + sums[32 + i] + sums[48 + i]
    for i in range(1, 16):
        sums[0] += sums[i]
    out[0] = sums[0]
