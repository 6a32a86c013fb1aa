#include "cpu/transpose.h"

#include <string.h>

#include "base/status.h"

typedef uint32_t quad __attribute__((vector_size(16)));

#ifdef __clang__
#define SHUFFLE_QUADS(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE_QUADS(a, b, ...) __builtin_shuffle(a, b, (quad){__VA_ARGS__})
#endif

static inline quad load(const uint32_t *from) {
    quad x;
    memcpy(&x, from, sizeof x);
    return x;
}

static inline void store(uint32_t *to, quad x) { memcpy(to, &x, sizeof x); }

static inline void transpose_four(uint32_t *to, ptrdiff_t to_stride, const uint32_t *from, ptrdiff_t stride) {
    const quad r[] = {load(from), load(from + stride), load(from + 2 * stride), load(from + 3 * stride)};
    const quad low[] = {SHUFFLE_QUADS(r[0], r[1], 0, 4, 1, 5), SHUFFLE_QUADS(r[2], r[3], 0, 4, 1, 5)};
    const quad high[] = {SHUFFLE_QUADS(r[0], r[1], 2, 6, 3, 7), SHUFFLE_QUADS(r[2], r[3], 2, 6, 3, 7)};
    store(to, SHUFFLE_QUADS(low[0], low[1], 0, 1, 4, 5));
    store(to + to_stride, SHUFFLE_QUADS(low[0], low[1], 2, 3, 6, 7));
    store(to + 2 * to_stride, SHUFFLE_QUADS(high[0], high[1], 0, 1, 4, 5));
    store(to + 3 * to_stride, SHUFFLE_QUADS(high[0], high[1], 2, 3, 6, 7));
}

/* A cache line's worth of rows at a time, so that the lines of `to` are written whole. */
static void transpose_words(uint32_t *to, ptrdiff_t to_stride, const uint32_t *from, qn_cpu_matrix m) {
    enum { STRIP = 16 };
    const ptrdiff_t rows = m.rows - m.rows % 4, columns = m.columns - m.columns % 4;
    for (ptrdiff_t first = 0; first < rows; first += STRIP)
        for (ptrdiff_t j = 0; j < columns; j += 4)
            for (ptrdiff_t i = first; i < QN_MIN(first + STRIP, rows); i += 4)
                transpose_four(to + j * to_stride + i, to_stride, from + i * m.stride + j, m.stride);
    for (ptrdiff_t i = columns < m.columns ? 0 : rows; i < m.rows; i++)
        for (ptrdiff_t j = i < rows ? columns : 0; j < m.columns; j++)
            memcpy(to + j * to_stride + i, from + i * m.stride + j, sizeof *to);
}

void qn_cpu_transpose(void *to, ptrdiff_t to_stride, const void *from, qn_cpu_matrix matrix) {
    transpose_words(to, to_stride, from, matrix);
}
