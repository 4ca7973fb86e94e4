"""Turn clusters into connected regions, of the number asked for.

Clusters are cut into connected pieces. Adjacent pieces are then merged, cheapest first, by Ward's
criterion: the growth of the squared error that the clustering itself minimised. Specks go first,
each to the neighbour that it resembles. All of it works on runs of equal labels within a row.
"""

import numpy as np

from libc.string cimport memcpy

from mimseg._types cimport f32, i32, u8

cdef enum:
    # The queue has one bucket per value of a cost's exponent and first two bits of mantissa.
    SHIFT = 21
    N_BUCKETS = 1024

ctypedef struct Run:
    i32 end  # flat index of the pixel after the run
    i32 label
    i32 colour[3]

ctypedef struct Piece:
    f32 mean[5]  # three colours, then y and x scaled by the compactness
    f32 area

ctypedef struct Contact:
    i32 first
    i32 second
    i32 next  # in its bucket


cdef inline i32 find(i32* parent, i32 i) noexcept nogil:
    while parent[i] != i:
        parent[i] = parent[parent[i]]
        i = parent[i]
    return i


cdef i32 count_runs(const i32[:, ::1] labels) noexcept nogil:
    cdef Py_ssize_t y, x
    cdef i32 n = labels.shape[0]
    for y in range(labels.shape[0]):
        for x in range(1, labels.shape[1]):
            n += labels[y, x] != labels[y, x - 1]
    return n


cdef void find_runs(const i32[:, ::1] labels, const u8[:, :, ::1] planes, Run* runs) noexcept nogil:
    """Fill in runs; their colours are sums from the start of the row."""
    cdef Py_ssize_t y, x, width = labels.shape[1]
    cdef i32 a, b, c, previous
    for y in range(labels.shape[0]):
        a = b = c = 0
        previous = labels[y, 0]
        for x in range(width):
            # Writing at every pixel is cheaper than a branch that cannot be predicted.
            runs += labels[y, x] != previous
            previous = labels[y, x]
            a, b, c = a + planes[0, y, x], b + planes[1, y, x], c + planes[2, y, x]
            runs.end, runs.label = y * width + x + 1, previous
            runs.colour[0], runs.colour[1], runs.colour[2] = a, b, c
        runs += 1


cdef Py_ssize_t connect(
    const Run* runs, i32 n_runs, i32 width, i32* parent, Contact* contacts
) noexcept nogil:
    """Join touching runs of one label, and list the other pairs that touch."""
    cdef Py_ssize_t n = 0
    cdef i32 run, above = 0, a, b, gap, row_end = width
    for run in range(n_runs):
        parent[run] = run
    for run in range(n_runs):
        if runs[run].end == row_end:
            row_end += width
        else:
            contacts[n].first, contacts[n].second = run, run + 1
            n += 1
        gap = -1 if runs[run].end > width else 0
        while gap < 0:
            if runs[above].label == runs[run].label:
                a, b = find(parent, above), find(parent, run)
                parent[max(a, b)] = min(a, b)
            else:
                contacts[n].first, contacts[n].second = above, run
                n += 1
            gap = runs[above].end + width - runs[run].end
            above += gap <= 0
    return n


cdef i32 number(i32* parent, i32 n) noexcept nogil:
    """Replace each parent, which never follows its child, by the number of its tree."""
    cdef i32 i, n_trees = 0
    for i in range(n):
        if parent[i] == i:
            parent[i] = n_trees
            n_trees += 1
        else:
            parent[i] = parent[parent[i]]
    return n_trees


cdef void measure(
    const Run* runs, const i32[::1] piece_of, i32 width, f32 scale, Piece* pieces, i32 n_pieces
) noexcept nogil:
    cdef Py_ssize_t i, c
    cdef i32 y = 0, x = 0, length
    cdef Piece* piece
    for i in range(piece_of.shape[0]):
        piece = pieces + piece_of[i]
        length = runs[i].end - y * width - x
        for c in range(3):
            piece.mean[c] += runs[i].colour[c] - (runs[i - 1].colour[c] if x else 0)
        piece.mean[3] += scale * length * y
        piece.mean[4] += scale * length * (x + <f32>0.5 * (length - 1))
        piece.area += length
        x += length
        if x == width:
            y, x = y + 1, 0
    for i in range(n_pieces):
        for c in range(5):
            pieces[i].mean[c] /= pieces[i].area


cdef inline i32 bucket_of(const Piece* a, const Piece* b) noexcept nogil:
    cdef f32 cost = 0
    cdef i32 c, bits
    for c in range(5):
        cost += (a.mean[c] - b.mean[c]) * (a.mean[c] - b.mean[c])
    cost *= a.area * b.area / (a.area + b.area)
    memcpy(&bits, &cost, sizeof(bits))
    return (bits >> SHIFT) & (N_BUCKETS - 1)


cdef inline void absorb(Piece* a, const Piece* b) noexcept nogil:
    cdef i32 c
    a.area += b.area
    for c in range(5):
        a.mean[c] += (b.mean[c] - a.mean[c]) * (b.area / a.area)


cdef void agglomerate(
    Piece* pieces, i32[::1] parents, Contact* contacts, i32 n_contacts, const i32* piece_of, i32 goal
) noexcept nogil:
    cdef i32[N_BUCKETS] head
    cdef i32* parent = &parents[0]
    cdef i32 i, a, b, bucket, due, n_left = parents.shape[0]
    cdef i32[4096][2] seen
    cdef i32* slot
    for bucket in range(N_BUCKETS):
        head[bucket] = -1
    for i in range(4096):
        seen[i][0] = -1
    for i in range(n_contacts):
        a, b = piece_of[contacts[i].first], piece_of[contacts[i].second]
        a, b = min(a, b), max(a, b)
        # Two pieces touch along many runs; a small cache drops most repeats.
        slot = seen[(<size_t>a * 67 + b) & 4095]
        if slot[0] != a or slot[1] != b:
            slot[0], slot[1] = a, b
            due = bucket_of(pieces + a, pieces + b)
            contacts[i] = Contact(a, b, head[due])
            head[due] = i
    for bucket in range(N_BUCKETS):
        while head[bucket] >= 0 and n_left > goal:
            i = head[bucket]
            head[bucket] = contacts[i].next
            a, b = find(parent, contacts[i].first), find(parent, contacts[i].second)
            if a == b:
                continue
            a, b = min(a, b), max(a, b)
            due = bucket_of(pieces + a, pieces + b)
            if due > bucket:  # its pieces have grown since it was queued
                contacts[i] = Contact(a, b, head[due])
                head[due] = i
            else:
                absorb(pieces + a, pieces + b)
                parent[b] = a
                n_left -= 1


def merge(i32[:, ::1] labels, const u8[:, :, ::1] planes, f32 scale, i32 n_regions):
    """Rewrite `labels` as at most `n_regions` connected regions, numbered in reading order."""
    cdef i32 n_runs, n_pieces, n_contacts, i, region, width = labels.shape[1]
    cdef Py_ssize_t pixel, start = 0
    with nogil:
        n_runs = count_runs(labels)
    cdef i32[:, ::1] run_memory = np.empty((n_runs, sizeof(Run) // 4), np.int32)
    cdef i32[:, ::1] contact_memory = np.empty((3 * <Py_ssize_t>n_runs, 3), np.int32)
    cdef i32[::1] piece_of = np.empty(n_runs, np.int32)
    cdef Run* runs = <Run*>&run_memory[0, 0]
    cdef Contact* contacts = <Contact*>&contact_memory[0, 0]
    with nogil:
        find_runs(labels, planes, runs)
        n_contacts = connect(runs, n_runs, width, &piece_of[0], contacts)
        n_pieces = number(&piece_of[0], n_runs)
    cdef f32[:, ::1] piece_memory = np.zeros((n_pieces, sizeof(Piece) // 4), np.float32)
    cdef i32[::1] region_of = np.arange(n_pieces, dtype=np.int32)
    cdef Piece* pieces = <Piece*>&piece_memory[0, 0]
    cdef i32* flat = &labels[0, 0]
    with nogil:
        measure(runs, piece_of, width, scale, pieces, n_pieces)
        agglomerate(pieces, region_of, contacts, n_contacts, &piece_of[0], n_regions)
        number(&region_of[0], n_pieces)
        for i in range(n_runs):
            region = region_of[piece_of[i]]
            for pixel in range(start, runs[i].end):
                flat[pixel] = region
            start = runs[i].end
    return n_runs, n_pieces
