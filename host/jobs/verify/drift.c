#include "jobs/verify/drift.h"

#include <math.h>

/* Noise alone goes beyond this many standard errors once in a thousand times. */
#define Z 3.29

/* Of one vector for each sample. */
typedef struct qn_differences {
    int64_t width, count;
    double *sums;
    double squares, signal; /* the sums of squares of the differences, and of the first run's values */
} qn_differences;

/* Only a loss on classes has a scale that the tolerance can be meant for. */
static bool pairs_losses(const qn_program *program) { return program->label_ranks != NULL; }

static size_t paired_count(const qn_drift *d) { return pairs_losses(d->first) ? 1 : d->first->graph->outputs.count; }

static const qn_value *paired_value(const qn_program *program, size_t index) {
    return pairs_losses(program) ? program->loss.losses : program->graph->outputs.port[index].value;
}

qn_status qn_drift_begin(qn_drift *d, qn_program *first, qn_program *second) {
    *d = (qn_drift){.first = first, .second = second, .worst_batch_gap = pairs_losses(first) ? 0 : NAN};
    if (qn_output_count(first) != qn_output_count(second))
        return qn_fail(QN_ERR_INVALID, "the two models have different outputs");
    d->differences = qn_pool_alloc(&d->pool, paired_count(d), sizeof(qn_differences));
    if (!d->differences) return QN_ERR_NO_MEMORY;
    for (size_t i = 0; i < paired_count(d); i++) {
        const int64_t width = qn_output_span(first, paired_value(first, i), 1);
        d->differences[i] =
            (qn_differences){.width = width, .sums = qn_pool_alloc(&d->pool, (size_t)width, sizeof(double))};
        if (!d->differences[i].sums) return QN_ERR_NO_MEMORY;
    }
    return qn_tally_begin(&d->tally, (qn_observation){.program = first, .has_reference = true});
}

void qn_drift_release(qn_drift *d) { qn_pool_release(&d->pool); }

/* Where the runs are equal, the sums are never written, and so take no memory. */
static void add_differences(qn_differences *to, const float *first, const float *second, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        const double difference = first[i] == second[i] ? 0 : (double)second[i] - first[i];
        if (difference != 0) to->sums[i % to->width] += difference;
        to->squares += difference * difference;
        to->signal += isfinite(first[i]) ? (double)first[i] * first[i] : 0;
    }
    to->count += to->width ? count / to->width : 0;
}

static qn_status add_losses(qn_drift *d, float *const *values, int samples) {
    const double before = d->differences->sums[0];
    QN_TRY(qn_plan_read(values[0], d->first->plan, paired_value(d->first, 0), QN_PLAIN));
    QN_TRY(qn_plan_read(values[1], d->second->plan, paired_value(d->second, 0), QN_PLAIN));
    add_differences(d->differences, values[0], values[1], samples);
    d->worst_batch_gap = fmax(d->worst_batch_gap, fabs(d->differences->sums[0] - before) / samples);
    return QN_OK;
}

static qn_status add_outputs(qn_drift *d, float *const *values, int samples) {
    QN_TRY(qn_read_outputs(values[0], d->first));
    QN_TRY(qn_read_outputs(values[1], d->second));
    int64_t at = 0;
    for (size_t i = 0; i < paired_count(d); i++) {
        const qn_value *output = paired_value(d->first, i);
        add_differences(&d->differences[i], values[0] + at, values[1] + at, qn_output_span(d->first, output, samples));
        at += qn_shape_count(&output->shape);
    }
    return qn_tally_add(&d->tally, values[1], values[0], samples);
}

/* A language model's outputs are large, so their copies are not held while the next batch runs. */
qn_status qn_drift_add(qn_drift *d, int samples) {
    const size_t count = QN_MAX(qn_output_count(d->first), (size_t)d->first->batch);
    float *values[] = {qn_alloc(count, sizeof(float)), qn_alloc(count, sizeof(float))};
    qn_status status = values[0] && values[1] ? QN_OK : QN_ERR_NO_MEMORY;
    if (status == QN_OK) status = (pairs_losses(d->first) ? add_losses : add_outputs)(d, values, samples);
    qn_free(values[0]);
    qn_free(values[1]);
    return status;
}

/* The length of the mean difference, and its standard error. */
typedef struct estimate {
    double mean, error;
} estimate;

static estimate estimate_of(const qn_differences *of) {
    const double n = (double)of->count;
    double square = 0;
    for (int64_t i = 0; i < of->width; i++) square += of->sums[i] / n * (of->sums[i] / n);
    return (estimate){sqrt(square), n > 1 ? sqrt(fmax(of->squares / n - square, 0) / (n - 1)) : INFINITY};
}

/* NaN where a run is not finite, which fails. */
static double beyond_noise(estimate e) { return e.mean <= Z * e.error && isfinite(e.mean) ? 0 : e.mean - Z * e.error; }

static qn_status judge_losses(qn_finding *finding, json_t *details, const qn_drift *d, double tolerance) {
    const estimate gap = estimate_of(d->differences);
    if (!(beyond_noise(gap) <= tolerance) && !finding->failed)
        qn_finding_set(finding, NULL, "the gap between the mean losses is %g +- %g, more than %g", gap.mean,
                       Z * gap.error, tolerance);
    QN_TRY(qn_json_set(details, "loss_gap", qn_json_real(gap.mean)));
    return qn_json_set(details, "loss_gap_noise", qn_json_real(Z * gap.error));
}

qn_status qn_drift_judge(qn_finding *finding, json_t *details, qn_drift *d, double tolerance) {
    qn_score comparison;
    if (pairs_losses(d->first)) return judge_losses(finding, details, d, tolerance);
    for (size_t i = 0; i < paired_count(d) && !finding->failed; i++) {
        const qn_differences *of = &d->differences[i];
        const double shift = of->count ? beyond_noise(estimate_of(of)) : 0;
        const double squared = shift == 0 ? 0 : shift * shift / (of->signal / (double)of->count);
        if (!(squared <= tolerance))
            qn_finding_set(finding, NULL,
                           "the squared output error that all samples share is at least %g, more than %g", squared,
                           tolerance);
    }
    QN_TRY(qn_tally_finish(&comparison, &d->tally));
    QN_TRY(qn_json_set(details, "loss_gap", json_null()));
    QN_TRY(qn_json_set(details, "output_error", qn_json_real(comparison.of[QN_METRIC_OUTPUT_ERROR].value)));
    return qn_json_set(details, "agreement", qn_json_real(comparison.of[QN_METRIC_AGREEMENT].value));
}
