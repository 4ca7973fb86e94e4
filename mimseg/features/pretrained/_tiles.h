/* The innermost loop of _layers.pyx: a tile of 8 x 32 integer dot products, on x86-64.
 *
 * Compilers do not find these instructions in plain loops. A *word* is 32 bits, and holds four
 * bytes or two 16-bit integers. A *panel* is a run of lines of 32 words, one for each column. A
 * panel of bytes comes in chunks of 16 lines, each after a header; _layers.pyx describes both.
 */
#include <stddef.h>
#include <stdint.h>

/* Multiply 8 rows of `n` words, `pitch` apart, by a panel. Write 8 rows of sums, `width` apart.
 * Bytes in `rows` are unsigned and count from `zero`; all else is signed. */
#define TILE_ARGUMENTS const int32_t *rows, ptrdiff_t pitch, const int32_t *panel, ptrdiff_t n, \
                       int zero, int32_t *sums, ptrdiff_t width
typedef void (*Tile)(TILE_ARGUMENTS);

#if defined(__x86_64__) || (defined(_M_X64) && !defined(_M_ARM64EC))
#include <immintrin.h>

#if defined(__GNUC__) || defined(__clang__)
#define FOR(instructions) __attribute__((target(instructions)))
#define HOLD(sum) __asm__("" : "+v"(sum)) /* or the compiler regroups the sums, and spills them */
#else
#define FOR(instructions)
#define HOLD(sum)
#endif

/* Repeat a statement with a constant index, so that arrays of sums stay in registers. */
#define AT(i, value, ...) { enum { i = value }; __VA_ARGS__; }
#define EXPAND(x) x /* for MSVC's preprocessor */
#define TWO(i, from, ...) EXPAND(AT(i, from, __VA_ARGS__)) EXPAND(AT(i, from + 1, __VA_ARGS__))
#define FOUR(i, from, ...) EXPAND(TWO(i, from, __VA_ARGS__)) EXPAND(TWO(i, from + 2, __VA_ARGS__))
#define EIGHT(i, from, ...) \
    EXPAND(FOUR(i, from, __VA_ARGS__)) EXPAND(FOUR(i, from + 4, __VA_ARGS__))

/* AVX2 has registers for a quarter of a tile: 4 rows by 2 vectors. */
#define QUARTERS \
    for (int left = 0; left < 32; left += 16) for (int top = 0; top < 8; top += 4)
#define SUMS_256(statement) FOUR(r, 0, TWO(v, 0, statement))
#define LINE_256(words) _mm256_loadu_si256((const __m256i *)(words) + v)
#define PLACE_256 ((__m256i *)(sums + (top + r) * width + left) + v)

/* A chunk is summed in 16 bits, which saves widening each product. */
FOR("avx2") static void bytes_avx2(TILE_ARGUMENTS) {
    const __m256i offset = _mm256_set1_epi16(-zero), ones = _mm256_set1_epi16(1);
    for (ptrdiff_t start = 0; start < n; start += 16, panel += 17 * 32) QUARTERS {
        const int32_t *a = rows + top * pitch + start, *b = panel + left;
        __m256i sum[4][2];
        SUMS_256(sum[r][v] = _mm256_mullo_epi16(LINE_256(b), offset))
#define STEP SUMS_256(sum[r][v] = _mm256_add_epi16(sum[r][v], _mm256_maddubs_epi16( \
    _mm256_set1_epi32(a[r * pitch + k]), LINE_256(b + 32 * (k + 1)))); HOLD(sum[r][v]))
        EIGHT(k, 0, STEP) EIGHT(k, 8, STEP)
        SUMS_256(sum[r][v] = _mm256_madd_epi16(sum[r][v], ones))
        if (start) {
            SUMS_256(sum[r][v] = _mm256_add_epi32(sum[r][v], _mm256_loadu_si256(PLACE_256)))
        }
        SUMS_256(_mm256_storeu_si256(PLACE_256, sum[r][v]))
    }
}

FOR("avx2") static void pairs_avx2(TILE_ARGUMENTS) {
    QUARTERS {
        const int32_t *a = rows + top * pitch, *b = panel + left;
        __m256i sum[4][2];
        SUMS_256(sum[r][v] = _mm256_setzero_si256())
        for (ptrdiff_t k = 0; k < n; k++, b += 32) {
            SUMS_256(sum[r][v] = _mm256_add_epi32(sum[r][v], _mm256_madd_epi16(
                _mm256_set1_epi32(a[r * pitch + k]), LINE_256(b))); HOLD(sum[r][v]))
        }
        SUMS_256(_mm256_storeu_si256(PLACE_256, sum[r][v]))
    }
}

#define SUMS_512(statement) EIGHT(r, 0, TWO(v, 0, statement))
#define LINE_512 _mm512_loadu_si512(panel + 16 * v)
#define STEP_512(multiply, left) \
    SUMS_512(sum[r][v] = multiply(sum[r][v], left, LINE_512); HOLD(sum[r][v])) panel += 32;

FOR("avx512f,avx512bw,avx512vnni") static void bytes_vnni(TILE_ARGUMENTS) {
    __m512i sum[8][2];
    SUMS_512(sum[r][v] = _mm512_setzero_si512())
    for (ptrdiff_t start = 0; start < n; start += 16) {
        STEP_512(_mm512_dpwssd_epi32, _mm512_set1_epi16(-zero))
        for (ptrdiff_t k = start; k < start + 16; k++) {
            STEP_512(_mm512_dpbusd_epi32, _mm512_set1_epi32(rows[r * pitch + k]))
        }
    }
    SUMS_512(_mm512_storeu_si512(sums + r * width + 16 * v, sum[r][v]))
}

FOR("avx512f,avx512bw,avx512vnni") static void pairs_vnni(TILE_ARGUMENTS) {
    __m512i sum[8][2];
    SUMS_512(sum[r][v] = _mm512_setzero_si512())
    for (ptrdiff_t k = 0; k < n; k++) {
        STEP_512(_mm512_dpwssd_epi32, _mm512_set1_epi32(rows[r * pitch + k]))
    }
    SUMS_512(_mm512_storeu_si512(sums + r * width + 16 * v, sum[r][v]))
}

static const Tile BYTE_TILES[2] = {bytes_avx2, bytes_vnni};
static const Tile PAIR_TILES[2] = {pairs_avx2, pairs_vnni};
#else
static const Tile BYTE_TILES[2] = {NULL, NULL}, PAIR_TILES[2] = {NULL, NULL};
#endif
