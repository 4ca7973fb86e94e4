# distutils: depends = mimseg/features/pretrained/_tiles.h
"""A transformer's linear layers and attention in small integers, for x86-64 with AVX2 or better.

Each row (a token) and each column (an output, or a key) is rounded to bytes at a scale of its own.
Columns are packed 32 at a time into *panels*, and _tiles.h multiplies 8 rows by one panel. For each
*chunk* of 64 channels, a panel holds::

    header     32 columns x 2 int16    the sum of the codes in each half of the chunk
    16 lines   32 columns x 4 int8     the codes of four channels

The two *halves* of a chunk are the first two and the last two of every four channels. AVX2 sums
each half in 16 bits, which is faster than widening every product to 32. That is exact: scales are
chosen so that no half is longer than 181, so by the Cauchy-Schwarz inequality no dot product of two
reaches 2 ** 15. The header takes out the offset that makes a row's bytes unsigned.

In attention, weights meet values in 16 bits, since 8 would round away the many small weights of a
token that attends to the whole photo.
"""

import cv2
import numpy as np

from libc.math cimport copysignf, fabsf, sqrtf
from libc.stdint cimport int8_t, uint32_t
from libc.string cimport memcpy

from mimseg.runtime._types cimport f32, i16, i32, u8, wide_void

cdef extern from "_tiles.h":
    ctypedef void (*Tile)(
        const i32* rows, Py_ssize_t pitch, const i32* panel, Py_ssize_t n, int zero, i32* sums,
        Py_ssize_t width,
    ) noexcept nogil
    const Tile[2] BYTE_TILES, PAIR_TILES

cdef enum:
    ROWS = 8
    COLUMNS = 32
    CHUNK = 64
    CHUNK_WORDS = (1 + CHUNK // 4) * COLUMNS
    HALF_LENGTH = 178  # rounding 32 channels adds at most 2.9
    PAIR_LIMIT = 127  # AVX2 first adds two products, and clips that sum at 128 * 256
    CACHED_WORDS = 40_000  # of panels, which stay in the second cache while all rows pass by
    SIGNED_ZERO = 128
    GELU_ZERO = 64  # GELU's outputs are hardly ever negative
    KEYS_AT_ONCE = 256  # times a weight of 2 ** 14 and a value of 511, this fits in 32 bits
    WEIGHT_BITS = 14
    VALUE_LIMIT = 511

ctypedef union Bits:
    f32 value
    uint32_t bits

ctypedef struct Extent:
    f32 lowest
    f32 highest
    f32 squares
    f32 longest_half

cdef enum:  # OpenCV's numbers for them
    AVX2 = 11
    AVX512_BW = 14
    AVX512_VNNI = 23

#: The kernels that run here, fastest last: 0 is AVX2, and 1 is AVX-512 VNNI.
KERNELS = tuple([
    kernel
    for kernel, needs in enumerate([[AVX2], [AVX512_BW, AVX512_VNNI]])
    if BYTE_TILES[kernel] != NULL and all(map(cv2.checkHardwareSupport, needs))
])


def pack(const f32[:, ::1] columns):
    """Round a layer's (outputs, inputs) weights; return its panels and each output's step."""
    cdef Py_ssize_t n = columns.shape[0], depth = columns.shape[1], column
    if n * depth == 0:
        raise ValueError("A layer needs inputs and outputs.")
    cdef i32[:, ::1] panels = _new((padded(n, COLUMNS) // COLUMNS, panel_words(depth)), np.int32)
    cdef f32[::1] steps = np.zeros(n, np.float32), row = np.zeros(padded(depth, CHUNK), np.float32)
    cdef i32[::1] codes = np.empty(padded(depth, CHUNK) // 4, np.int32)
    panels[:] = 0
    for column in range(n):
        row[:depth] = columns[column]
        pack_column(&row[0], row.shape[0], column, &panels[0, 0], &steps[0], &codes[0])
    return np.asarray(panels), np.asarray(steps)


def linear(
    const f32[:, ::1] x, const i32[:, ::1] panels, const f32[::1] steps, const f32[::1] bias,
    int kernel, *, epsilon=None, bint gelu=False, bint after_gelu=False, into=None, bint add=False,
):
    """Apply a layer, from `pack`, to (n, inputs) tokens; return (n, outputs).

    With `epsilon`, each token is first divided by its root mean square. `gelu` applies that
    function to the result, and `after_gelu` says that `x` is such a result. The result is
    written `into` an array if one is given, or with `add`, added to it.
    """
    cdef Py_ssize_t n = x.shape[0], depth = x.shape[1], width = steps.shape[0]
    cdef Py_ssize_t n_panels = padded(width, COLUMNS) // COLUMNS
    result = _new((n, width), np.float32) if into is None else into
    cdef f32[:, ::1] out = result
    if (
        n * depth * width == 0
        or (panels.shape[0], panels.shape[1]) != (n_panels, panel_words(depth))
        or (out.shape[0], out.shape[1], bias.shape[0]) != (n, width, width)
    ):
        raise ValueError(f"This layer cannot take an array of shape {(n, depth)}.")
    cdef Tile tile = BYTE_TILES[_checked(kernel)]
    cdef Py_ssize_t words = padded(depth, CHUNK) // 4, first, top, i, count
    cdef Py_ssize_t group = COLUMNS * max(1, CACHED_WORDS // panels.shape[1])
    cdef i32[:, ::1] codes = _new((padded(n, ROWS), words), np.int32)
    cdef i32[:, ::1] sums = _new((ROWS, group), np.int32)
    cdef f32[::1] row = np.zeros(4 * words, np.float32), row_steps = np.empty(n, np.float32)
    cdef int zero = GELU_ZERO if after_gelu else SIGNED_ZERO
    cdef f32 least_variance = -1 if epsilon is None else epsilon
    with nogil:
        for i in range(n):
            round_row(&x[i, 0], depth, zero, least_variance, &row[0], &codes[i, 0], &row_steps[i])
        for first from 0 <= first < width by group:
            count = min(group, width - first)
            for top from 0 <= top < n by ROWS:
                multiply(
                    tile, &codes[top, 0], words, &panels[first // COLUMNS, 0], count, zero,
                    &sums[0, 0], group,
                )
                for i in range(top, min(top + ROWS, n)):
                    finish_row(
                        &sums[i - top, 0], count, row_steps[i], &steps[first], &bias[first], gelu,
                        add, &out[i, first],
                    )
    return result


def attend(const f32[:, :, :, ::1] qkv, int kernel):
    """Attend over (n, 3, heads, dim) queries, keys and values; return (n, heads * dim)."""
    cdef Py_ssize_t n = qkv.shape[0], heads = qkv.shape[2], dim = qkv.shape[3], head, top
    if qkv.shape[1] != 3 or n * heads * dim == 0:
        raise ValueError(f"Cannot attend over an array of shape {np.shape(qkv)}.")
    cdef Head work = Head(n, dim, 3 * heads * dim, _checked(kernel))
    result = _new((n, heads * dim), np.float32)
    cdef f32[:, ::1] out = result
    with nogil:
        for head in range(heads):
            pack_keys(work, &qkv[0, 1, head, 0])
            pack_values(work, &qkv[0, 2, head, 0])
            for top from 0 <= top < n by ROWS:
                weigh(work, &qkv[top, 0, head, 0], min(ROWS, n - top))
                average(work, min(ROWS, n - top), &out[top, head * dim], heads * dim)
    return result


def _checked(kernel):
    if kernel not in KERNELS:
        raise ValueError(f"This processor cannot run kernel {kernel}.")
    return kernel


def _new(shape, dtype):
    """Return an empty array of 32-bit items that starts on a cache line."""
    memory = np.empty(shape[0] * shape[1] + 16, dtype)
    start = -memory.ctypes.data % 64 // 4
    return memory[start : start + shape[0] * shape[1]].reshape(shape)


# Rounding, and products.

cdef inline Py_ssize_t padded(Py_ssize_t n, Py_ssize_t multiple) noexcept nogil:
    return (n + multiple - 1) // multiple * multiple


cdef inline Py_ssize_t panel_words(Py_ssize_t depth) noexcept nogil:
    return padded(depth, CHUNK) // CHUNK * CHUNK_WORDS


cdef inline f32 larger(f32 first, f32 second) noexcept nogil:
    return first if first > second else second


cdef inline f32 smaller(f32 first, f32 second) noexcept nogil:
    return first if first < second else second


cdef inline i32 rounded(f32 value) noexcept nogil:
    return <i32>(value + copysignf(0.5, value))


cdef inline i32 word_of(uint32_t low, uint32_t high) noexcept nogil:
    return low & 0xFFFF | high << 16


cdef inline uint32_t bits_of(f32 value) noexcept nogil:
    """Floats that are not negative are ordered as their bits, and a maximum of those vectorises."""
    cdef Bits both
    both.value = value
    return both.bits


cdef inline f32 float_of(uint32_t bits) noexcept nogil:
    cdef Bits both
    both.bits = bits
    return both.value


cdef inline Extent extent(const f32* row, Py_ssize_t depth, f32* spare) noexcept nogil:
    """Measure a row of whole chunks. `spare` is scratch space for an eighth as many floats."""
    cdef Py_ssize_t chunk, i
    cdef f32[8] eight
    cdef const f32* x
    cdef f32 first, second, squares = 0, longest = 0
    cdef i32 highest = 0
    cdef uint32_t lowest = 0x80000000U  # as unsigned bits, negative floats are the largest
    for i in range(depth):
        highest = max(highest, <i32>bits_of(row[i]))
        lowest = max(lowest, bits_of(row[i]))
    for chunk in range(depth // CHUNK):
        for i in range(8):
            x = row + chunk * CHUNK + i
            eight[i] = four_squares(x) + four_squares(x + 32)
        memcpy(spare + 8 * chunk, eight, sizeof(eight))
    for chunk in range(depth // CHUNK):
        x = spare + 8 * chunk
        first, second = x[0] + x[4] + (x[1] + x[5]), x[2] + x[6] + (x[3] + x[7])
        squares += first + second
        longest = larger(longest, larger(first, second))
    return Extent(float_of(lowest), float_of(highest), squares, sqrtf(longest))


cdef inline f32 four_squares(const f32* x) noexcept nogil:
    return x[0] * x[0] + x[8] * x[8] + (x[16] * x[16] + x[24] * x[24])


cdef inline f32 step_for(Extent size, f32 below, f32 above) noexcept nogil:
    """Return the least step that keeps codes within -below and above, and halves short."""
    cdef f32 step = larger(-size.lowest / below, size.highest / above)
    return larger(step, size.longest_half / HALF_LENGTH) + <f32>1e-18


cdef inline void to_bytes(
    const f32* row, Py_ssize_t depth, f32 step, i32 zero, u8* codes
) noexcept nogil:
    cdef Py_ssize_t i
    cdef f32 scale = 1 / step, offset = zero + 256.5  # positive, so truncation rounds
    for i in range(depth):
        codes[i] = <u8><i32>(row[i] * scale + offset)


cdef wide_void round_row(
    const f32* x, Py_ssize_t depth, i32 zero, f32 epsilon, f32* spare, i32* codes, f32* step
) noexcept nogil:
    """Round a token to unsigned bytes. An `epsilon` of 0 or more also normalises it."""
    cdef Py_ssize_t i
    if depth % CHUNK:  # `spare` ends in zeros
        for i in range(depth):
            spare[i] = x[i]
        x = spare
    cdef Extent size = extent(x, padded(depth, CHUNK), <f32*>codes)
    step[0] = step_for(size, zero, 255 - zero)
    to_bytes(x, padded(depth, CHUNK), step[0], zero, <u8*>codes)
    if epsilon >= 0:
        step[0] /= sqrtf(size.squares / depth + epsilon)


cdef wide_void pack_column(
    const f32* row, Py_ssize_t depth, Py_ssize_t column, i32* panels, f32* steps, i32* codes
) noexcept nogil:
    """Round a row of whole chunks into a column of the panels. `codes` is scratch space."""
    cdef Py_ssize_t i, chunk
    cdef uint32_t pair = 0, first, second
    cdef const int8_t* signed_codes = <const int8_t*>codes
    cdef i32* place = panels + column // COLUMNS * panel_words(depth) + column % COLUMNS
    for i in range(depth // 2):
        pair = max(pair, bits_of(fabsf(row[2 * i] + row[2 * i + 1])))
    cdef Extent size = extent(row, depth, <f32*>codes)
    steps[column] = larger(step_for(size, 127, 127), float_of(pair) / PAIR_LIMIT)
    to_bytes(row, depth, steps[column], 0, <u8*>codes)
    for chunk in range(depth // CHUNK):
        first = second = 0
        for i in range(16 * chunk, 16 * chunk + 16):
            first += signed_codes[4 * i] + signed_codes[4 * i + 1]
            second += signed_codes[4 * i + 2] + signed_codes[4 * i + 3]
        place[0] = word_of(first, second)
        for i in range(16):
            place[(1 + i) * COLUMNS] = codes[16 * chunk + i]
        place += CHUNK_WORDS


cdef inline void multiply(
    Tile tile, const i32* rows, Py_ssize_t words, const i32* panels, Py_ssize_t n_columns, int zero,
    i32* sums, Py_ssize_t width,
) noexcept nogil:
    """Multiply 8 rows of bytes by whole panels."""
    cdef Py_ssize_t first
    for first from 0 <= first < n_columns by COLUMNS:
        tile(rows, words, panels, words, zero, sums + first, width)
        panels += panel_words(4 * words)


cdef inline f32 gelu_of(f32 x) noexcept nogil:
    """GELU is ReLU less a bump that depends on |x| alone. This is within 0.001 of it."""
    cdef f32 t = smaller(fabsf(x), 3.8)
    cdef f32 bump = <f32>0.157230 + t * (<f32>-0.0643484 + t * (<f32>0.0112431 - t * <f32>7.44e-4))
    bump = <f32>0.4974752 + t * (<f32>-0.3769228 + t * (<f32>-0.0653387 + t * bump))
    return larger(x, 0) - t * bump


cdef wide_void finish_row(
    const i32* sums, Py_ssize_t n, f32 step, const f32* steps, const f32* bias, bint gelu, bint add,
    f32* out,
) noexcept nogil:
    cdef Py_ssize_t i
    cdef f32 value
    for i in range(n):
        value = sums[i] * step * steps[i] + bias[i]
        value = gelu_of(value) if gelu else value
        out[i] = out[i] + value if add else value


# Attention.

cdef class Head:
    """The working memory of one head: all its keys and values, and 8 queries at a time."""

    cdef Tile byte_tile, pair_tile
    cdef Py_ssize_t n, dim, pitch  # `pitch` is the distance between tokens, in floats
    cdef i32[:, ::1] keys  # panels, with a column for each token
    cdef i32[:, ::1] values  # panels, with a column for each channel and a line for two tokens
    cdef i32[:, ::1] queries, scores, sums
    cdef i16[:, ::1] weights
    cdef f32[:, ::1] averages
    cdef f32[::1] key_steps, exponents, mean, row
    cdef f32[ROWS] totals
    cdef f32 value_step

    def __init__(self, Py_ssize_t n, Py_ssize_t dim, Py_ssize_t pitch, int kernel):
        cdef Py_ssize_t tokens = padded(n, COLUMNS), channels = padded(dim, COLUMNS)
        self.byte_tile, self.pair_tile = BYTE_TILES[kernel], PAIR_TILES[kernel]
        self.n, self.dim, self.pitch = n, dim, pitch
        self.keys = _new((tokens // COLUMNS, panel_words(dim)), np.int32)
        self.values = _new((channels // COLUMNS, tokens // 2 * COLUMNS), np.int32)
        self.queries = _new((ROWS, padded(dim, CHUNK) // 4), np.int32)
        self.scores, self.sums = _new((ROWS, tokens), np.int32), _new((ROWS, channels), np.int32)
        self.weights = np.zeros((ROWS, tokens), np.int16)
        self.averages = np.zeros((ROWS, channels), np.float32)
        self.key_steps, self.exponents = np.zeros((2, tokens), np.float32)
        self.mean, self.row = np.zeros((2, padded(dim, CHUNK)), np.float32)


cdef wide_void pack_keys(Head head, const f32* keys) noexcept nogil:
    """Round the keys less their mean, which shifts all of a query's scores alike."""
    cdef Py_ssize_t token, i, dim = head.dim
    cdef f32* mean = &head.mean[0]
    cdef f32* row = &head.row[0]
    cdef f32 share = <f32>1 / head.n
    for i in range(dim):
        mean[i] = 0
    for token in range(head.n):
        for i in range(dim):
            mean[i] += keys[token * head.pitch + i] * share
    for token in range(head.n):
        for i in range(dim):
            row[i] = keys[token * head.pitch + i] - mean[i]
        pack_column(
            row, head.row.shape[0], token, &head.keys[0, 0], &head.key_steps[0], &head.queries[0, 0]
        )


cdef wide_void pack_values(Head head, const f32* values) noexcept nogil:
    cdef Py_ssize_t token, first, i, n = head.n, dim = head.dim
    cdef uint32_t largest = 0
    cdef const f32* even
    cdef const f32* odd
    cdef i32* line
    for token in range(n):
        for i in range(dim):
            largest = max(largest, bits_of(fabsf(values[token * head.pitch + i])))
    head.value_step = float_of(largest) / VALUE_LIMIT + <f32>1e-18
    cdef f32 scale = 1 / head.value_step
    for token in range(0, n, 2):
        for first from 0 <= first < dim by COLUMNS:
            even = values + token * head.pitch + first
            odd = even + head.pitch if token + 1 < n else even  # past the end, it gets no weight
            line = &head.values[first // COLUMNS, token // 2 * COLUMNS]
            for i in range(min(COLUMNS, dim - first)):
                line[i] = word_of(rounded(even[i] * scale), rounded(odd[i] * scale))


cdef inline i32 power_of_two(f32 x) noexcept nogil:
    """Return 2 ** x, rounded, for x up to WEIGHT_BITS. The polynomial is good to 1 in 10,000."""
    cdef f32 rounder = 12582912  # adding 1.5 * 2 ** 23 leaves an integer in the low bits
    x = float_of(min(bits_of(x), bits_of(-2)))  # no lower than -2
    cdef f32 shifted = x + rounder
    cdef f32 f = x - (shifted - rounder)
    cdef f32 power = <f32>0.999928 + f * (<f32>0.693261 + f * (<f32>0.242611 + f * <f32>0.055172))
    return <i32>(float_of(bits_of(power) + (bits_of(shifted) << 23)) + <f32>0.5)


cdef wide_void weigh(Head head, const f32* queries, Py_ssize_t n_queries) noexcept nogil:
    """Set the `weights` of all keys for some queries, and their `totals`."""
    cdef f32[ROWS] steps
    cdef Py_ssize_t query, i, n = head.n, width = head.scores.shape[1]
    cdef f32* exponents = &head.exponents[0]
    cdef const f32* key_steps = &head.key_steps[0]
    cdef const i32* scores
    cdef i16* weights
    cdef i32 highest, weight
    cdef f32 rate, best
    for query in range(n_queries):
        round_row(
            queries + query * head.pitch, head.dim, SIGNED_ZERO, -1, &head.row[0],
            &head.queries[query, 0], &steps[query],
        )
    multiply(
        head.byte_tile, &head.queries[0, 0], head.queries.shape[1], &head.keys[0, 0], n,
        SIGNED_ZERO, &head.scores[0, 0], width,
    )
    for query in range(n_queries):
        scores, weights = &head.scores[query, 0], &head.weights[query, 0]
        highest = 0  # the keys are centred, so the best score is not negative
        for i in range(width):
            exponents[i] = scores[i] * key_steps[i]
            highest = max(highest, <i32>bits_of(exponents[i]))
        best, rate = float_of(highest), steps[query] * <f32>1.442695 / sqrtf(head.dim)  # log2(e)
        for i in range(width):
            weights[i] = power_of_two((exponents[i] - best) * rate + <f32>WEIGHT_BITS)
        for i in range(n, width):
            weights[i] = 0
        head.totals[query] = total_of(weights, width)


cdef inline f32 total_of(const i16* weights, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    cdef uint32_t total = 0  # enough for 2 ** 18 tokens
    for i in range(n):
        total += weights[i]
    return total


cdef wide_void average(Head head, Py_ssize_t n_queries, f32* out, Py_ssize_t pitch) noexcept nogil:
    """Write the weighted mean of the values for each query."""
    cdef Py_ssize_t start, first, query, i, channels = head.sums.shape[1]
    cdef f32* averages = &head.averages[0, 0]
    cdef i32* sums = &head.sums[0, 0]
    cdef f32 factor
    for i in range(ROWS * channels):
        averages[i] = 0
    for start from 0 <= start < head.n by KEYS_AT_ONCE:
        for first from 0 <= first < channels by COLUMNS:
            head.pair_tile(
                <const i32*>&head.weights[0, start], head.weights.shape[1] // 2,
                &head.values[first // COLUMNS, start // 2 * COLUMNS],
                (min(KEYS_AT_ONCE, head.n - start) + 1) // 2, 0, sums + first, channels,
            )
        for i in range(ROWS * channels):
            averages[i] += sums[i]
    for query in range(n_queries):
        factor = head.value_step / head.totals[query]
        for i in range(head.dim):
            out[query * pitch + i] = averages[query * channels + i] * factor
