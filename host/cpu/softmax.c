/* softmax and cross_entropy. */
#include <math.h>

#include "cpu/kernel.h"

enum { EXP_CYCLES = 20 };

/* exp(x - peak) / total is the softmax of x. */
typedef struct normalizer {
    float peak;
    double total;
} normalizer;

/* Also writes the softmax, times `factor`, to [y]. */
static normalizer softmax_line(float *y, const float *x, int length, ptrdiff_t stride, float factor) {
    const ptrdiff_t end = length * stride;
    normalizer n = {-INFINITY, 0};
    for (ptrdiff_t i = 0; i < end; i += stride) n.peak = QN_MAX(x[i], n.peak);
    for (ptrdiff_t i = 0; i < end; i += stride) {
        const float power = x[i] == -INFINITY ? 0 : expf(x[i] - n.peak);
        n.total += power;
        if (y) y[i] = power;
    }
    const double ratio = n.total == 0 ? 0 : factor / n.total;
    for (ptrdiff_t i = 0; y && i < end; i += stride) y[i] = (float)(y[i] * ratio);
    return n;
}

static void softmax_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    (void)context;
    const qn_softmax_params *p = &job->params->softmax;
    float *y = job->arg.softmax.y;
    const float *x = job->arg.softmax.x;
    for (ptrdiff_t line = slice.begin; line < slice.end; line++) {
        const ptrdiff_t at = line / p->inner * p->length * p->inner + line % p->inner;
        if (p->inner == 1) {
            job->level->softmax_row(y + at, x + at, p->length, p->logarithm);
            continue;
        }
        const normalizer n = softmax_line(y + at, x + at, p->length, p->inner, 1);
        const double log_total = p->logarithm ? log(n.total) : 0;
        for (ptrdiff_t i = 0; p->logarithm && i < p->length; i++)
            y[at + i * p->inner] = (float)((double)x[at + i * p->inner] - n.peak - log_total);
    }
}

static qn_status prepare_softmax(qn_cpu_setup *setup) {
    const qn_softmax_params *p = &setup->call->params.softmax;
    const qn_cpu_split lines = qn_cpu_divide(setup->threads, p->outer * p->inner, 1, (double)p->length * EXP_CYCLES);
    const uint32_t streamed = QN_ARG_BIT(QN_SOFTMAX_Y) | QN_ARG_BIT(QN_SOFTMAX_X);
    return qn_cpu_plan_flow(setup, (qn_cpu_flow){softmax_slice, lines, p->outer, streamed, NULL});
}

const qn_cpu_kernel qn_cpu_softmax = {prepare_softmax, qn_cpu_run_flow};

static int32_t rank_of(const float *scores, int classes, int label) {
    if (isnan(scores[label])) return classes;
    int32_t rank = 0;
    for (int i = 0; i < label; i++) rank += scores[i] >= scores[label];
    for (int i = label + 1; i < classes; i++) rank += scores[i] > scores[label];
    return rank;
}

static float loss_on_logits(float *gradient, const float *scores, int label, const qn_cross_entropy_params *p) {
    const float weight = 1 / (float)p->rows;
    const normalizer n = softmax_line(gradient, scores, p->classes, 1, weight);
    const double below_peak = (double)n.peak - scores[label];
    if (gradient) gradient[label] = (float)((exp(-below_peak) / n.total - 1) * weight);
    return (float)(log(n.total) + below_peak);
}

static float loss_on_probabilities(float *gradient, const float *scores, int label, const qn_cross_entropy_params *p) {
    const float probability = scores[label] < QN_SMALLEST_PROBABILITY ? QN_SMALLEST_PROBABILITY : scores[label];
    for (int i = 0; gradient && i < p->classes; i++) gradient[i] = i == label ? -1 / ((float)p->rows * probability) : 0;
    return scores[label] == 0 ? p->loss_of_zero : -logf(scores[label]);
}

static void cross_entropy_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    (void)context;
    const qn_cross_entropy_params *p = &job->params->cross_entropy;
    const int32_t *labels = job->arg.cross_entropy.labels;
    float *losses = job->arg.cross_entropy.loss, *gradients = job->arg.cross_entropy.gradient;
    int32_t *ranks = job->arg.cross_entropy.rank;
    for (ptrdiff_t row = slice.begin; row < slice.end; row++) {
        const float *scores = job->arg.cross_entropy.scores + row * p->classes;
        float *gradient = gradients ? gradients + row * p->classes : NULL;
        if (ranks) ranks[row] = rank_of(scores, p->classes, labels[row]);
        losses[row] = (p->on_probabilities ? loss_on_probabilities : loss_on_logits)(gradient, scores, labels[row], p);
    }
}

static void run_cross_entropy(const qn_cpu_job *job) {
    const qn_cross_entropy_params *p = &job->params->cross_entropy;
    qn_cpu_run(job, qn_cpu_divide(job->threads, p->rows, 1, (double)p->classes * EXP_CYCLES), cross_entropy_slice,
               NULL);
}

const qn_cpu_kernel qn_cpu_cross_entropy = {.run = run_cross_entropy};
