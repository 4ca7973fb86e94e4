# distutils: depends = mimseg/features/pretrained/_attention.h
"""Multi-head self-attention in small integers. _attention.h has the kernel and its layout."""

import numpy as np

from mimseg.runtime._types cimport f32


cdef extern from "_attention.h" nogil:
    enum: MAX_ROWS, MAX_DIM
    int best_kernel()
    size_t work_size(Py_ssize_t n, Py_ssize_t dim)
    void c_attend "attend"(
        int kernel, const f32* qkv, f32* out, Py_ssize_t n, Py_ssize_t heads, Py_ssize_t dim,
        void* work,
    )


def kernels(Py_ssize_t dim):
    """Return the kernels that run here on heads of `dim` channels: 1 is AVX2, 2 AVX-512 VNNI."""
    supported = 0 < dim <= MAX_DIM and dim % MAX_ROWS == 0
    return range(1, 1 + best_kernel() if supported else 1)


def attend(const f32[:, :, :, ::1] qkv, int kernel):
    """Attend over (n, 3, heads, dim) queries, keys and values; return (n, heads * dim)."""
    cdef Py_ssize_t n = qkv.shape[0], heads = qkv.shape[2], dim = qkv.shape[3]
    if kernel not in kernels(dim) or qkv.shape[1] != 3 or n * heads == 0:
        raise ValueError(f"Kernel {kernel} cannot attend over an array of shape {np.shape(qkv)}.")
    result = np.empty((n, heads * dim), np.float32)
    cdef f32[:, ::1] out = result
    cdef f32[::1] work = np.empty(work_size(n, dim), np.float32)
    with nogil:
        c_attend(kernel, &qkv[0, 0, 0, 0], &out[0, 0], n, heads, dim, &work[0])
    return result
