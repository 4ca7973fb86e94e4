# The sums from which means and spreads follow.

from mimseg._types cimport f32


cdef inline void add_powers(
    const f32* point, const f32* origin, f32 weight, Py_ssize_t depth, f32* sums
) noexcept nogil:
    """Add a point's weighted offset from `origin` to `sums`, and its square after."""
    cdef Py_ssize_t d = 0, k
    # Each short loop is one vector instruction, unless GCC can count the outer one and takes that.
    cdef volatile Py_ssize_t last = depth - 8
    cdef f32[8] offsets
    cdef f32 offset
    while d <= last:
        for k in range(8):
            offsets[k] = point[d + k] - origin[d + k]
        for k in range(8):
            sums[d + k] += weight * offsets[k]
        for k in range(8):
            sums[depth + d + k] += weight * offsets[k] * offsets[k]
        d += 8
    for d in range(depth - depth % 8, depth):
        offset = point[d] - origin[d]
        sums[d] += weight * offset
        sums[depth + d] += weight * offset * offset
