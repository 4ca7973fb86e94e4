"""The cost of each label at each node, given the labels of its neighbours."""

from mimseg._types cimport f32, i32


def subtract_support(
    const i32[::1] indptr, const i32[::1] indices, const i32[:, ::1] edges,
    const f32[::1] weights, const i32[::1] labels, f32[::1] costs,
):
    """Lower, at both ends of each edge, the cost of the other end's label by the edge's weight."""
    cdef Py_ssize_t edge, end, entry, node, size, half, widest = 1, left
    cdef i32 label
    cdef f32[2] counted = [0, 1]
    with nogil:
        for node in range(labels.shape[0]):
            widest = max(widest, indptr[node + 1] - indptr[node])
        for edge in range(edges.shape[0]):
            for end in range(2):
                node, label = edges[edge, end], labels[edges[edge, 1 - end]]
                entry, size, left = indptr[node], indptr[node + 1] - indptr[node], widest - 1
                while left:  # every bisection takes as many steps, so no branch is mispredicted
                    half = size >> 1
                    entry += half & -<Py_ssize_t>(indices[entry + half] <= label)
                    size, left = size - half, left >> 1
                costs[entry] -= weights[edge] * counted[indices[entry] == label]
