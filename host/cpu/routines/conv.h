/* The level's qn_cpu_conv_routines. */
#ifndef QN_CPU_ROUTINES_CONV_H
#define QN_CPU_ROUTINES_CONV_H

#include "cpu/routines/narrow.h"
#include "cpu/routines/winograd.h"

/* In runs whose sums fit in 32 bits, which the compiler vectorizes. */
static void survey_filter(qn_cpu_weight_survey *survey, const int8_t *w, int count) {
    enum { RUN = 1 << 20 };
    int64_t sum = 0, magnitudes = 0;
    uint8_t largest = 0;
    for (ptrdiff_t first = 0; first < count; first += RUN) {
        int32_t run_sum = 0, run_magnitudes = 0;
        for (ptrdiff_t i = first; i < QN_MIN(first + RUN, count); i++) {
            const uint8_t magnitude = (uint8_t)(w[i] < 0 ? -w[i] : w[i]);
            run_sum += w[i];
            run_magnitudes += magnitude;
            largest = QN_MAX(largest, magnitude);
        }
        sum += run_sum;
        magnitudes += run_magnitudes;
    }
    survey->largest = QN_MAX(survey->largest, largest);
    survey->largest_sum = QN_MAX(survey->largest_sum, (magnitudes + (sum < 0 ? -sum : sum)) / 2);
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
#ifdef HAS_NARROW_PRODUCTS
    .multiply_narrow = multiply_narrow,
    .clamp_to_band = clamp_to_band,
    .find_excess = find_excess,
    .add_excess = add_excess,
#endif
};

#endif
