/* Multi-head self-attention in small integers, for x86-64 with GCC or Clang.
 *
 * ONNX Runtime computes attention in float32, which takes as long as all of a block's 8-bit layers.
 * This takes less than half that time. Keys meet queries in 8 bits. Weights meet values in 16,
 * since 8 would round away the many small weights of a token that attends to the whole photo.
 *
 * A 32-bit word holds a *quad* of bytes or a *pair* of 16-bit integers, whose products one
 * instruction adds up. Queries lie along the lanes of a vector, a *strip* of them at a time, so the
 * softmax over keys needs no sum across lanes. For one head:
 *
 *     keys      (n, dim / 4)       quads of channels, less their mean over tokens, plus 128
 *     queries   (dim / 4, STRIP)   quads of channels, each query at its own scale
 *     scores    (n, STRIP)         floats: keys times queries
 *     values    (n / 2, dim)       pairs of tokens
 *     weights   (CHUNK / 2, STRIP) pairs of tokens: the exponentials of one chunk of the scores
 *     sums      (dim, STRIP)       floats: values, transposed, times weights
 *
 * Shifting all keys alike adds the same to all of a query's scores, which the softmax ignores.
 *
 * The file includes itself once for each instruction set.
 */

#ifndef NAME

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { NO_KERNEL, AVX2, AVX512_VNNI };
enum { MAX_ROWS = 8, CHUNK = 128, MAX_DIM = 128, MAX_STRIP = 32 };
enum { VECTORS = 2 }; /* in a strip; ROWS * VECTORS sums are kept in registers */
/* No sum overflows: AVX2 holds 2 * 255 * 63 in 16 bits, and CHUNK * 1023 * 2 ** 14 fits in 32. */
enum { KEY_LIMIT = 127, QUERY_LIMIT = 63, VALUE_LIMIT = 1023, WEIGHT_BITS = 14 };

/* How many 32-bit words of working memory `attend` needs, with room to align them. */
static size_t work_size(ptrdiff_t n, ptrdiff_t dim) {
    return (size_t)((n + MAX_ROWS) * (MAX_STRIP + dim) + MAX_STRIP * (2 * dim + CHUNK) + 16);
}

#if defined(__x86_64__) && defined(__GNUC__) && !defined(_MSC_VER)

#include <immintrin.h>

#define NAME(name) name##_avx2
#define TARGET __attribute__((target("avx2,fma")))
#define LANES 8
#define ROWS 4
#define MAXIMUM _mm256_max_ps
#define ADD_PAIRS(sum, a, b) (sum + (ints)_mm256_madd_epi16((__m256i)a, (__m256i)b))
#define ADD_QUADS(sum, a, b) \
    ADD_PAIRS(sum, _mm256_maddubs_epi16((__m256i)a, (__m256i)b), _mm256_set1_epi16(1))
#include "_attention.h"

#define NAME(name) name##_avx512
#define TARGET __attribute__((target("avx512f,avx512bw,avx512vl,avx512vnni,fma")))
#define LANES 16
#define ROWS 8
#define MAXIMUM _mm512_max_ps
#define ADD_PAIRS(sum, a, b) (ints)_mm512_dpwssd_epi32((__m512i)sum, (__m512i)a, (__m512i)b)
#define ADD_QUADS(sum, a, b) (ints)_mm512_dpbusd_epi32((__m512i)sum, (__m512i)a, (__m512i)b)
#include "_attention.h"

static int best_kernel(void) {
    if (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw"))
        return AVX512_VNNI;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? AVX2 : NO_KERNEL;
}

/* `qkv` is (n, 3, heads, dim), and `out` is (n, heads, dim). `dim` is a multiple of MAX_ROWS. */
static void attend(int kernel, const float *qkv, float *out, ptrdiff_t n, ptrdiff_t heads,
                   ptrdiff_t dim, void *work) {
    void *aligned = (char *)work + (-(uintptr_t)work & 63);
    for (ptrdiff_t head = 0; head < heads; head++)
        (kernel == AVX512_VNNI ? head_avx512 : head_avx2)(
            qkv + head * dim, out + head * dim, n, heads * dim, dim, aligned);
}

#else
static int best_kernel(void) { return NO_KERNEL; }
#define attend(...) ((void)0)
#endif

#else /* The kernel for one instruction set. */

#define STRIP (LANES * VECTORS)
#define floats NAME(floats)
#define ints NAME(ints)
typedef float floats __attribute__((vector_size(4 * LANES)));
typedef int32_t ints __attribute__((vector_size(4 * LANES)));

/* Return the factor that takes the largest magnitude in (n, dim) `x - centre` to `limit`. */
TARGET static inline float NAME(scale)(const float *x, const float *centre, ptrdiff_t n,
                                       ptrdiff_t pitch, ptrdiff_t dim, int limit) {
    int32_t largest = 0; /* positive floats are ordered as their bits are, and this vectorises */
    for (ptrdiff_t i = 0; i < n; i++)
        for (ptrdiff_t d = 0; d < dim; d++) {
            union { float value; int32_t bits; } size = {fabsf(x[i * pitch + d] - centre[d])};
            largest = size.bits > largest ? size.bits : largest;
        }
    union { int32_t bits; float value; } size = {largest};
    return limit / (size.value + 1e-12f);
}

TARGET static inline uint32_t NAME(rounded)(float x) { return (int32_t)(x + copysignf(0.5f, x)); }

/* Round `(x - centre) * scale + offset` into dim / 4 quads. */
TARGET static inline void NAME(to_quads)(const float *x, const float *centre, ptrdiff_t dim,
                                         float scale, int offset, int32_t *restrict quads) {
    for (ptrdiff_t d = 0; d < dim; d++)
        ((uint8_t *)quads)[d] = NAME(rounded)((x[d] - centre[d]) * scale) + offset;
}

/* Multiply ROWS rows of `a`, whose strides are `down` and `along`, by the (depth, STRIP) of `b`.
 * Both hold quads, or both pairs. Write the product to `out`, or add it. */
TARGET __attribute__((always_inline)) static inline void
NAME(multiply)(int quads, const int32_t *a, ptrdiff_t down, ptrdiff_t along, const ints *b,
               ptrdiff_t depth, floats *out, int add) {
    ints sums[ROWS * VECTORS] = {{0}};
    for (ptrdiff_t k = 0; k < depth; k++) {
        _Pragma("GCC unroll 16") for (int i = 0; i < ROWS * VECTORS; i++) {
            ints left = (ints){0} + a[i / VECTORS * down + k * along];
            ints right = b[k * VECTORS + i % VECTORS];
            sums[i] = quads ? ADD_QUADS(sums[i], left, right) : ADD_PAIRS(sums[i], left, right);
        }
    }
    _Pragma("GCC unroll 16") for (int i = 0; i < ROWS * VECTORS; i++) {
        floats product = __builtin_convertvector(sums[i], floats);
        out[i] = add ? out[i] + product : product;
    }
}

/* Return 2 ** x, rounded, for x up to WEIGHT_BITS. The polynomial is good to 1 part in 10,000. */
TARGET static inline ints NAME(power_of_two)(floats x) {
    const float rounder = 12582912.0f; /* adding 1.5 * 2 ** 23 leaves an integer in the low bits */
    x = MAXIMUM(x, (floats){0} - 2.0f);
    floats shifted = x + rounder, f = x - (shifted - rounder);
    floats power = 0.9999281f + f * (0.6932610f + f * (0.2426111f + f * 0.0551717f));
    power = (floats)((ints)power + (((ints)shifted & 0x1FF) << 23));
    return __builtin_convertvector(power + 0.5f, ints);
}

/* Attend with one head, whose first channel `q` and `out` point to. `width` is heads * dim. */
TARGET static void NAME(head)(const float *q, float *out, ptrdiff_t n, ptrdiff_t width,
                              ptrdiff_t dim, void *work) {
    const float *k = q + width, *v = k + width;
    const ptrdiff_t pitch = 3 * width, quads = dim / 4, padded = (n + ROWS - 1) / ROWS * ROWS;
    floats *scores = (floats *)work, *sums = scores + padded * VECTORS;
    ints *queries = (ints *)(sums + dim * VECTORS), *weights = queries + quads * VECTORS;
    int32_t *keys = (int32_t *)(weights + CHUNK / 2 * VECTORS), *values = keys + padded * quads;

    float mean[MAX_DIM] = {0}, zeros[MAX_DIM] = {0};
    for (ptrdiff_t i = 0; i < n; i++)
        for (ptrdiff_t d = 0; d < dim; d++)
            mean[d] += k[i * pitch + d] * (1.0f / n);
    const float k_scale = NAME(scale)(k, mean, n, pitch, dim, KEY_LIMIT);
    const float v_scale = NAME(scale)(v, zeros, n, pitch, dim, VALUE_LIMIT);

/* The last token stands in for those past the end. They get no weight, and are not written. */
#define TOKEN(x, i) ((x) + ((i) < n ? (i) : n - 1) * pitch)
    for (ptrdiff_t i = 0; i < padded; i++)
        NAME(to_quads)(TOKEN(k, i), mean, dim, k_scale, 128, keys + i * quads);
    for (ptrdiff_t i = 0; i < padded / 2; i++) {
        const float *even = TOKEN(v, 2 * i), *odd = TOKEN(v, 2 * i + 1);
        for (ptrdiff_t d = 0; d < dim; d++)
            values[i * dim + d] =
                (NAME(rounded)(even[d] * v_scale) & 0xFFFF) | NAME(rounded)(odd[d] * v_scale) << 16;
    }

    for (ptrdiff_t first = 0; first < n; first += STRIP) {
        floats rates[VECTORS]; /* from a score to an exponent of two; 1.442695 is log2(e) */
        for (ptrdiff_t lane = 0; lane < STRIP; lane++) {
            const float *query = TOKEN(q, first + lane);
            const float q_scale = NAME(scale)(query, zeros, 1, 0, dim, QUERY_LIMIT);
            int32_t row[MAX_DIM / 4];
            NAME(to_quads)(query, zeros, dim, q_scale, 0, row);
            for (ptrdiff_t d = 0; d < quads; d++)
                ((int32_t *)queries)[d * STRIP + lane] = row[d];
            rates[lane / LANES][lane % LANES] = 1.442695f / (sqrtf(dim) * q_scale * k_scale);
        }

        floats highest[VECTORS], totals[VECTORS] = {{0}};
        for (int j = 0; j < VECTORS; j++)
            highest[j] = (floats){0} - INFINITY;
        for (ptrdiff_t i = 0; i < padded; i += ROWS) {
            NAME(multiply)(1, keys + i * quads, quads, 1, queries, quads, scores + i * VECTORS, 0);
            _Pragma("GCC unroll 16") for (int j = 0; j < ROWS * VECTORS; j++)
                highest[j % VECTORS] = MAXIMUM(highest[j % VECTORS], scores[i * VECTORS + j]);
        }
        for (ptrdiff_t j = n * VECTORS; j < padded * VECTORS; j++)
            scores[j] = (floats){0} - INFINITY;

        for (ptrdiff_t start = 0; start < padded; start += CHUNK) {
            const ptrdiff_t depth = (padded - start < CHUNK ? padded - start : CHUNK) / 2;
            for (int j = 0; j < VECTORS; j++) {
                ints total = {0};
                for (ptrdiff_t i = 0; i < depth; i++) {
                    const floats *score = scores + (start + 2 * i) * VECTORS + j;
                    floats even = (score[0] - highest[j]) * rates[j] + (float)WEIGHT_BITS;
                    floats odd = (score[VECTORS] - highest[j]) * rates[j] + (float)WEIGHT_BITS;
                    ints low = NAME(power_of_two)(even), high = NAME(power_of_two)(odd);
                    weights[i * VECTORS + j] = low | high << 16;
                    total += low + high;
                }
                totals[j] += __builtin_convertvector(total, floats);
            }
            for (ptrdiff_t d = 0; d < dim; d += ROWS)
                NAME(multiply)(0, values + start / 2 * dim + d, 1, dim, weights, depth,
                               sums + d * VECTORS, start > 0);
        }

        for (ptrdiff_t lane = 0; lane < STRIP && first + lane < n; lane++) {
            const float factor = 1 / (totals[lane / LANES][lane % LANES] * v_scale);
            for (ptrdiff_t d = 0; d < dim; d++)
                out[(first + lane) * width + d] = ((float *)sums)[d * STRIP + lane] * factor;
        }
    }
}

#undef NAME
#undef TARGET
#undef LANES
#undef ROWS
#undef MAXIMUM
#undef ADD_PAIRS
#undef ADD_QUADS
#undef STRIP
#undef TOKEN
#undef floats
#undef ints

#endif
