"""A vote among nearby pixels of similar colour."""

from libc.stdlib cimport abs

from mimseg._types cimport f32, i32, u8

cdef enum:
    RADIUS = 2
    VOTERS = 25


def vote(
    const u8[:, :, ::1] photo, const i32[:, ::1] regions, const i32[::1] labels,
    const u8[:, ::1] band, Py_ssize_t step, const f32[::1] affinity, i32[:, ::1] out,
):
    """Poll 5 x 5 pixels, `step` apart, around each pixel of `band`.

    A vote weighs ``affinity[sum of absolute colour differences]``. If another label beats its own,
    the pixel joins, in `out`, the region of that label's strongest voter.
    """
    cdef Py_ssize_t height = regions.shape[0], width = regions.shape[1]
    cdef Py_ssize_t y, x, dy, dx, v, u, k, n, winner
    cdef i32[VOTERS] candidates, speakers
    cdef f32[VOTERS] totals, strongest
    cdef const u8* own
    cdef const u8* other
    cdef i32 region, label
    cdef f32 weight
    with nogil:
        for y in range(height):
            for x in range(width):
                if not band[y, x]:
                    continue
                own = &photo[y, x, 0]
                n, candidates[0], totals[0], strongest[0] = 1, labels[regions[y, x]], 0, 0
                for dy in range(-RADIUS, RADIUS + 1):
                    v = min(max(y + dy * step, 0), height - 1)
                    for dx in range(-RADIUS, RADIUS + 1):
                        u = min(max(x + dx * step, 0), width - 1)
                        other, region = &photo[v, u, 0], regions[v, u]
                        weight = affinity[
                            abs(own[0] - other[0]) + abs(own[1] - other[1]) + abs(own[2] - other[2])
                        ]
                        label, k = labels[region], 0
                        while k < n and candidates[k] != label:
                            k += 1
                        if k == n:
                            candidates[n], totals[n], strongest[n] = label, 0, -1
                            n += 1
                        totals[k] += weight
                        if k and weight > strongest[k]:
                            strongest[k], speakers[k] = weight, region
                winner = 0
                for k in range(1, n):
                    if totals[k] > totals[winner]:
                        winner = k
                if winner:
                    out[y, x] = speakers[winner]
