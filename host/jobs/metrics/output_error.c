/* Relative errors: the root mean square of the differences from the reference, over that of the reference's values. */
#include <math.h>

#include "jobs/metrics/metric.h"

/* The sums of squares behind one error. */
enum { SIGNAL, NOISE, ENERGIES };
/* The output error's sums are these, and then the energies of each output. */
enum { VALUES, MISMATCHES, FIRST_OUTPUT };

static bool is_same(float a, float b) { return a == b || (isnan(a) && isnan(b)); }

/* A value that only one side has finite is an infinite error. */
static void add_energy(double *sum, const float *ours, const float *exact, int64_t count, const double offsets[2]) {
    for (int64_t i = 0; i < count; i++) {
        if (!isfinite(exact[i]) && is_same(ours[i], exact[i])) continue;
        const double signal = exact[i] - offsets[1], error = ours[i] - offsets[0] - signal;
        sum[SIGNAL] += isfinite(signal) ? signal * signal : 0;
        sum[NOISE] += isnan(error) ? INFINITY : error * error;
    }
}

static double error_of(const double *energy) { return energy[NOISE] > 0 ? sqrt(energy[NOISE] / energy[SIGNAL]) : 0; }

static qn_reading reading_of(double error) { return (qn_reading){error, error, NAN, NAN}; }

static size_t size_for_outputs(const qn_observation *seen) {
    return seen->has_reference ? FIRST_OUTPUT + ENERGIES * seen->program->graph->outputs.count : 0;
}

static qn_status add_outputs(double *sums, const qn_observation *seen) {
    static const double no_offsets[2] = {0, 0};
    const qn_ports *outputs = &seen->program->graph->outputs;
    const float *ours = seen->outputs, *exact = seen->reference;
    for (size_t i = 0; i < outputs->count; i++) {
        const qn_value *output = outputs->port[i].value;
        const int64_t count = qn_output_span(seen->program, output, seen->samples);
        int64_t mismatches = 0;
        const int64_t run = QN_MIN(qn_padding_run(&seen->program->padding, output), count);
        for (int64_t k = 0; k < count; k += run)
            if (!qn_is_padding(&seen->program->padding, output, k))
                add_energy(&sums[FIRST_OUTPUT + ENERGIES * i], ours + k, exact + k, run, no_offsets);
        for (int64_t k = 0; k < count; k++) mismatches += !is_same(ours[k], exact[k]);
        sums[VALUES] += (double)count;
        sums[MISMATCHES] += (double)mismatches;
        ours += qn_shape_count(&output->shape);
        exact += qn_shape_count(&output->shape);
    }
    return QN_OK;
}

static void finish_outputs(qn_score *score, const double *sums, const qn_observation *seen) {
    const qn_graph *graph = seen->program->graph;
    double worst = 0;
    for (size_t i = 0; i < graph->outputs.count; i++) {
        const double error = error_of(&sums[FIRST_OUTPUT + ENERGIES * i]);
        worst = fmax(worst, error);
        if (i > 0 && !qn_is_cache_output(graph, graph->outputs.port[i].value))
            score->others_error = fmax(score->others_error, error);
        if (seen->errors) seen->errors[i] = error;
    }
    score->of[QN_METRIC_OUTPUT_ERROR] = reading_of(worst);
    score->values = (int64_t)sums[VALUES];
    score->mismatches = (int64_t)sums[MISMATCHES];
}

/* That of the worst output. */
const qn_metric_def qn_metric_output_error = {.name = "output_error",
                                              .listing = QN_LISTED_IN_COMPARISONS,
                                              .size = size_for_outputs,
                                              .add = add_outputs,
                                              .finish = finish_outputs};

static double finite_mean(const float *scores, int64_t classes) {
    double sum = 0, count = 0;
    for (int64_t i = 0; i < classes; i++)
        if (isfinite(scores[i])) sum += scores[i], count++;
    return sum / fmax(count, 1);
}

static size_t size_for_scores(const qn_observation *seen) {
    return seen->has_reference && seen->classes ? ENERGIES : 0;
}

static qn_status add_scores(double *sums, const qn_observation *seen) {
    for (int64_t row = 0; row < qn_score_rows(seen); row++) {
        if (qn_row_is_padding(seen, row)) continue;
        const float *ours = seen->outputs + row * seen->classes, *exact = seen->reference + row * seen->classes;
        const double means[] = {finite_mean(ours, seen->classes), finite_mean(exact, seen->classes)};
        add_energy(sums, ours, exact, seen->classes, means);
    }
    return QN_OK;
}

static void finish_scores(qn_score *score, const double *sums, const qn_observation *seen) {
    (void)seen;
    score->of[QN_METRIC_SCORE_ERROR] = reading_of(error_of(sums));
}

/* That of the class scores, with each row's mean taken out, since an offset that all classes have decides nothing. */
const qn_metric_def qn_metric_score_error = {
    .name = "score_error", .listing = QN_UNLISTED, .size = size_for_scores, .add = add_scores, .finish = finish_scores};
