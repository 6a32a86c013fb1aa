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

static const qn_cpu_conv_routines conv_routines = {
    .spread_floats = spread_floats,
    .spread_codes_as_floats = spread_codes_as_floats,
    .spread_gradients = spread_gradients,
    .spread_float_filters = spread_float_filters,
    .collect_floats = collect_floats,
    .collect_filters = collect_filters,
    .survey_filter = survey_filter,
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
