"""Searches an index for one query at a time; index.py explains the layout."""

import numpy as np

from libc.math cimport INFINITY, NAN, sqrtf
from libc.stdint cimport INT32_MAX, uint32_t

from mimseg._types cimport f32, i32, i64, prefetch, wide_void
from mimseg.graph._panels cimport (
    CODE_SCALE, KEY_MASK, KEY_SHIFT, LANES, NO_KEY, Query, Scratch,
    i8, i16, key_of, largest_below, prepare, rounding_error, score, score_centres,
)

ctypedef uint32_t u32

cdef enum:
    HIGHEST = 32767  # no score is above this, nor as low as its negative
    QUEUE = 16

ctypedef struct Corpus:
    const f32* descriptors
    const u32* tags
    Py_ssize_t n_tag_words
    const i8* codes  # this and the next four: per lane of each panel
    const i32* rows
    const i32* images
    const u32* signatures
    const f32* scales
    const i32* first_panel  # per cell
    const i32* first_cell  # per pool
    const i32* first_centre_panel  # per pool
    const i8* centres

cdef struct Neighbour:
    i32 row
    i32 image
    f32 distance
    f32 bound  # on the distance, from the codes alone
    f32 patience  # the least with which the search would have got this far

NEIGHBOUR = np.dtype(
    [("row", "i4"), ("image", "i4"), ("distance", "f4"), ("bound", "f4"), ("patience", "f4")]
)

ctypedef struct Candidate:
    i32 row
    i32 image
    i32 score
    f32 scale

ctypedef struct Search:
    i32 k
    i32 p
    f32 tightness
    f32 patience
    f32 per_score  # how much a distance's bound falls as the score rises by one
    f32 at_zero  # the bound at a score of zero
    f32 slack  # what rounding may add to the square root of a bound
    i32 own_image
    const u32* tags
    u32 signature
    f32* normalised
    i32 floor  # only a higher score can belong to a neighbour
    f32 patience_used
    i64 n_changes
    i32 n_queued
    Candidate queue[QUEUE]  # waiting for their descriptors to reach the cache
    i32 n_found
    Neighbour* found  # nearest first


cdef inline f32 term(f32 a, f32 b, bint cosine) noexcept nogil:
    return (a - b) * (a - b) if cosine else (a - b) * (a - b) / (a + b + <f32>1e-30)


cdef inline f32 exact_distance(
    const f32* normalised, const f32* row, f32 scale, Py_ssize_t depth, bint cosine
) noexcept nogil:
    cdef f32[32] sums
    cdef f32[16] sixteen
    cdef f32[4] four
    cdef Py_ssize_t i, lane
    for lane in range(32):
        sums[lane] = 0
    for i in range(depth // 32):
        for lane in range(32):
            sums[lane] += term(normalised[32 * i + lane], row[32 * i + lane] * scale, cosine)
    for i in range(depth - depth % 32, depth):
        sums[i % 32] += term(normalised[i], row[i] * scale, cosine)
    for lane in range(16):
        sixteen[lane] = sums[lane] + sums[lane + 16]
    for lane in range(4):
        four[lane] = (sixteen[lane] + sixteen[lane + 4]) + (sixteen[lane + 8] + sixteen[lane + 12])
    cdef f32 total = (four[0] + four[2]) + (four[1] + four[3])
    return min(total * <f32>(0.25 if cosine else 0.5), 1)


cdef void offer(Search* search, const Query* query, Neighbour new) noexcept nogil:
    """Insert a neighbour, displacing its image's farthest if that has `p`, or else the farthest."""
    cdef Neighbour* found = search.found
    cdef i32 i, n_same = 0, last_same = 0, slot = min(search.n_found, search.k - 1)
    cdef f32 reach
    for i in range(search.n_found):
        if found[i].row == new.row:  # seen in another pool
            return
        n_same += found[i].image == new.image
        last_same = i if found[i].image == new.image else last_same
    if n_same == search.p:
        if found[last_same].distance <= new.distance:
            return
        slot = last_same
    elif search.n_found < search.k:
        search.n_found += 1
    while slot and found[slot - 1].distance > new.distance:
        found[slot] = found[slot - 1]
        slot -= 1
    found[slot] = new
    search.n_changes += 1
    if search.n_found == search.k:
        reach = sqrtf(found[search.k - 1].distance * search.tightness) + search.slack
        search.floor = <i32>((search.at_zero - reach * reach) / search.per_score) - 2
        search.floor = max(search.floor, -HIGHEST)
        if found[search.k - 1].distance < 1e-12 or query.scale == 0:  # the rest can only tie
            search.floor = HIGHEST


cdef inline bint shares_tag(const u32* a, const u32* b, Py_ssize_t n_words) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n_words):
        if a[i] & b[i]:
            return True
    return False


cdef wide_void measure(const Corpus* corpus, Search* search, const Query* query) noexcept nogil:
    """Empty the queue, offering each candidate that proves near enough."""
    cdef Py_ssize_t i
    cdef Candidate* candidate
    cdef const f32* row
    cdef f32 distance, bound
    for i in range(search.n_queued):
        candidate = &search.queue[i]
        if candidate.score <= search.floor:
            continue
        distance = 1
        if query.scale > 0 and candidate.scale > 0:
            row = corpus.descriptors + candidate.row * query.depth
            if query.cosine:  # a constant, so that each distance gets its own loop
                distance = exact_distance(search.normalised, row, candidate.scale, query.depth, 1)
            else:
                distance = exact_distance(search.normalised, row, candidate.scale, query.depth, 0)
        if search.n_found < search.k or distance < search.found[search.k - 1].distance:
            bound = search.at_zero - candidate.score * search.per_score
            offer(
                search,
                query,
                Neighbour(candidate.row, candidate.image, distance, bound, search.patience_used),
            )
    search.n_queued = 0


cdef wide_void enqueue(
    const Corpus* corpus, Search* search, const Query* query, Py_ssize_t first, const i16* scores
) noexcept nogil:
    """Queue the lanes of a panel that may be neighbours, the most promising first."""
    cdef i32[LANES] keys
    cdef i32 lane, allowed, row, image, key = INT32_MAX
    cdef Py_ssize_t line, slot, n_words = corpus.n_tag_words
    for lane in range(LANES):
        allowed = (corpus.signatures[first + lane] & search.signature) != 0
        allowed &= corpus.images[first + lane] != search.own_image
        keys[lane] = key_of(scores[lane], lane) & -allowed | NO_KEY & (allowed - 1)
    while True:
        key = largest_below(keys, LANES, key)
        if key >> KEY_SHIFT <= search.floor:
            return
        slot = first + (key & KEY_MASK)
        row, image = corpus.rows[slot], corpus.images[slot]
        if n_words > 1 and not shares_tag(search.tags, corpus.tags + image * n_words, n_words):
            continue
        for line in range((query.depth + 15) >> 4):
            prefetch(corpus.descriptors + row * query.depth + 16 * line)
        search.queue[search.n_queued] = Candidate(row, image, key >> KEY_SHIFT, corpus.scales[slot])
        search.n_queued += 1
        if search.n_queued == QUEUE:
            measure(corpus, search, query)


cdef wide_void scan_cell(
    const Corpus* corpus, Search* search, const Query* query, i32 cell
) noexcept nogil:
    cdef i16[LANES] scores
    cdef i16 best
    cdef Py_ssize_t panel, lane
    for panel in range(corpus.first_panel[cell], corpus.first_panel[cell + 1]):
        if search.floor == HIGHEST:
            break
        score(query, corpus.codes + panel * query.panel_bytes, scores)
        best = -HIGHEST
        for lane in range(LANES):
            best = scores[lane] if scores[lane] > best else best
        if best > search.floor:
            enqueue(corpus, search, query, panel * LANES, scores)
    measure(corpus, search, query)


cdef wide_void scan_pool(
    const Corpus* corpus, Search* search, const Query* query, i32 pool, i32* keys
) noexcept nogil:
    """Scan cells from the nearest outwards, until they are both far and unrewarding."""
    cdef i32 first = corpus.first_cell[pool], n_cells = corpus.first_cell[pool + 1] - first
    cdef i32 turn, key = INT32_MAX, nearest = 0, idle = 0
    cdef i64 n_changes
    cdef f32 gap
    search.patience_used = 0
    if n_cells == 1:
        scan_cell(corpus, search, query, first)
        return
    cdef const i8* centres = corpus.centres + corpus.first_centre_panel[pool] * query.panel_bytes
    cdef i32 n_keys = score_centres(query, centres, n_cells, keys)
    for turn in range(n_cells):
        key = largest_below(keys, n_keys, key)
        if turn == 0:
            nearest = key >> KEY_SHIFT
        if search.floor == HIGHEST:
            return
        if search.n_found == search.k:
            gap = (nearest - (key >> KEY_SHIFT)) * search.per_score
            gap /= search.found[search.k - 1].distance
            search.patience_used = max(search.patience_used, gap * (idle + 1))
            if search.patience_used > search.patience:
                return
        n_changes = search.n_changes
        scan_cell(corpus, search, query, first + (key & KEY_MASK))
        idle = idle + 1 if search.n_changes == n_changes else 0


cdef wide_void begin(Search* search, Query* query, const f32* row, f32 code_error) noexcept nogil:
    cdef Py_ssize_t i
    cdef f32 squares = prepare(query, row) / (query.weight_scale * query.weight_scale)
    cdef f32 per_dot = 0.5 if query.cosine else 1
    for i in range(query.depth):
        search.normalised[i] = row[i] * query.scale
    search.n_found, search.n_queued, search.floor = 0, 0, -HIGHEST
    search.at_zero = per_dot * (1 + squares) / 2
    search.per_score = per_dot / (query.weight_scale * CODE_SCALE)
    search.slack = 0
    if search.patience == INFINITY:  # exact, by the triangle inequality
        search.slack = (code_error + rounding_error(query, query.weight_scale)) * sqrtf(per_dot / 2)


def search_rows(
    index,
    queries,
    const i32[::1] chosen,
    i32 p,
    f32 tightness,
    f32 patience,
    Neighbour[:, ::1] found,
):
    """Write the neighbours of the `chosen` queries; an invalid one gets a distance of NaN."""
    cdef const f32[:, ::1] descriptors = index.descriptors, scales = index.scales
    cdef const u32[:, ::1] tags = index.tags, signatures = index.signatures
    cdef const i8[:, ::1] codes = index.codes, centres = index.centres
    cdef const i32[:, ::1] rows = index.rows, images = index.images
    cdef const i32[::1] first_panel = index.first_panel, first_cell = index.first_cell
    cdef const i32[::1] first_centre_panel = index.first_centre_panel
    cdef Corpus corpus = Corpus(
        &descriptors[0, 0], &tags[0, 0], tags.shape[1],
        &codes[0, 0], &rows[0, 0], &images[0, 0], &signatures[0, 0], &scales[0, 0],
        &first_panel[0], &first_cell[0], &first_centre_panel[0], &centres[0, 0],
    )
    cdef const f32[:, ::1] query_rows = queries.descriptors
    cdef const u32[:, ::1] query_tags = queries.tags
    cdef const i32[::1] image_of = queries.images
    cdef const i32[::1] first_pool = queries.first_pool, pools = queries.pools
    cdef f32 code_error = index.code_error
    cdef bint inside = queries.inside
    cdef Scratch scratch = Scratch(descriptors.shape[1], index.cosine, first_panel.shape[0])
    cdef f32[::1] normalised = np.empty(descriptors.shape[1], np.float32)
    cdef Search search
    search.k, search.p, search.tightness, search.patience = found.shape[1], p, tightness, patience
    search.normalised, search.n_changes = &normalised[0], 0
    cdef Py_ssize_t i, j, image
    with nogil:
        for i in range(chosen.shape[0]):
            search.found = &found[i, 0]
            for j in range(search.k):
                found[i, j] = Neighbour(-1, -1, 1, 0, 0)
            image = image_of[chosen[i]]
            search.own_image = image if inside else -1
            search.tags, search.signature = &query_tags[image, 0], 0
            for j in range(query_tags.shape[1]):
                search.signature |= search.tags[j]
            begin(&search, &scratch.query, &query_rows[chosen[i], 0], code_error)
            if not scratch.query.scale >= 0:
                found[i, 0].distance = NAN
                continue
            for j in range(first_pool[image], first_pool[image + 1]):
                scan_pool(&corpus, &search, &scratch.query, pools[j], scratch.keys)
