/* The level's qn_cpu_conv_routines. */
#ifndef QN_CPU_ROUTINES_CONV_H
#define QN_CPU_ROUTINES_CONV_H

#include "cpu/routines/narrow.h"
#include "cpu/routines/sparse.h"
#include "cpu/routines/winograd.h"

/* In runs whose sums fit in 16 bits, which the compiler vectorizes. */
INLINE void survey_run(qn_cpu_filter_survey *survey, const int8_t *w, int count) {
    int16_t sum = 0;
    uint16_t magnitudes = 0;
    for (int i = 0; i < count; i++) {
        sum = (int16_t)(sum + w[i]);
        magnitudes += (uint8_t)(w[i] < 0 ? -w[i] : w[i]);
    }
    survey->sum += sum;
    survey->magnitudes += magnitudes;
}

static qn_cpu_filter_survey survey_filter(const int8_t *w, int count) {
    enum { RUN = 256 };
    qn_cpu_filter_survey survey = {0};
    for (ptrdiff_t first = 0; first < count; first += RUN)
        survey_run(&survey, w + first, (int)QN_MIN(RUN, count - first));
    return survey;
}

typedef uint32_t quad __attribute__((vector_size(16)));

#ifdef __clang__
#define SHUFFLE_QUADS(a, b, ...) __builtin_shufflevector(a, b, __VA_ARGS__)
#else
#define SHUFFLE_QUADS(a, b, ...) __builtin_shuffle(a, b, (quad){__VA_ARGS__})
#endif

INLINE void transpose_four(uint32_t *to, ptrdiff_t to_stride, const uint32_t *from, ptrdiff_t stride) {
    quad r[4];
    UNROLLED for (ptrdiff_t i = 0; i < 4; i++) memcpy(&r[i], from + i * stride, sizeof(quad));
    const quad low[] = {SHUFFLE_QUADS(r[0], r[1], 0, 4, 1, 5), SHUFFLE_QUADS(r[2], r[3], 0, 4, 1, 5)};
    const quad high[] = {SHUFFLE_QUADS(r[0], r[1], 2, 6, 3, 7), SHUFFLE_QUADS(r[2], r[3], 2, 6, 3, 7)};
    const quad columns[] = {SHUFFLE_QUADS(low[0], low[1], 0, 1, 4, 5), SHUFFLE_QUADS(low[0], low[1], 2, 3, 6, 7),
                            SHUFFLE_QUADS(high[0], high[1], 0, 1, 4, 5), SHUFFLE_QUADS(high[0], high[1], 2, 3, 6, 7)};
    UNROLLED for (ptrdiff_t i = 0; i < 4; i++) memcpy(to + i * to_stride, &columns[i], sizeof(quad));
}

/* A cache line's worth of rows at a time, so that the lines of `to` are written whole. */
static void transpose(void *to_words, ptrdiff_t to_stride, const void *from_words, qn_cpu_matrix m) {
    enum { STRIP = 16 };
    uint32_t *to = to_words;
    const uint32_t *from = from_words;
    const ptrdiff_t rows = m.rows - m.rows % 4, columns = m.columns - m.columns % 4;
    for (ptrdiff_t first = 0; first < rows; first += STRIP)
        for (ptrdiff_t j = 0; j < columns; j += 4)
            for (ptrdiff_t i = first; i < QN_MIN(first + STRIP, rows); i += 4)
                transpose_four(to + j * to_stride + i, to_stride, from + i * m.stride + j, m.stride);
    for (ptrdiff_t i = columns < m.columns ? 0 : rows; i < m.rows; i++)
        for (ptrdiff_t j = i < rows ? columns : 0; j < m.columns; j++)
            memcpy(to + j * to_stride + i, from + i * m.stride + j, sizeof *to);
}

static const qn_cpu_conv_routines conv_routines = {
    .spread_floats = spread_floats,
    .spread_codes_as_floats = spread_codes_as_floats,
    .spread_gradients = spread_gradients,
    .spread_float_filters = spread_float_filters,
    .collect_floats = collect_floats,
    .collect_filters = collect_filters,
    .survey_filter = survey_filter,
    .transpose = transpose,
#if CODES_PER_WORD == 2
    .spread_codes = spread_codes,
    .spread_code_filters = spread_code_filters,
    .collect_sums = collect_sums,
#endif
#ifdef HAS_LANE_BITS
    .mark_nonzeros = mark_nonzeros,
    .multiply_marked = multiply_marked,
#endif
#ifdef HAS_NARROW_PRODUCTS
    .multiply_narrow = multiply_narrow,
    .survey_pairs = survey_pairs,
    .clamp_to_bands = clamp_to_bands,
    .find_excess = find_excess,
    .add_excess = add_excess,
#endif
};

#endif
