"""The cost of each label at each node, given the labels of its neighbours."""

from mimseg._types cimport f32, i32


def subtract_support(
    const i32[::1] indptr, const i32[::1] indices, const i32[:, ::1] edges,
    const f32[::1] weights, const i32[::1] labels, f32[::1] costs,
):
    """Lower, at both ends of each edge, the cost of the other end's label by the edge's weight."""
    cdef Py_ssize_t edge, end, entry
    cdef i32 node, label
    with nogil:
        for edge in range(edges.shape[0]):
            for end in range(2):
                node, label = edges[edge, end], labels[edges[edge, 1 - end]]
                entry = indptr[node]
                while entry < indptr[node + 1] - 1 and indices[entry] < label:
                    entry += 1
                if indices[entry] == label:
                    costs[entry] -= weights[edge]
