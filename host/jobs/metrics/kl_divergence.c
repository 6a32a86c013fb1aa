/* The mean, over real tokens, of the Kullback-Leibler divergence of the model's distribution from the reference's, in
 * nats. On text that the reference fits, a small one is about the fraction by which perplexity rises. */
#include "jobs/metrics/softmax.h"

enum { TOKENS, TOTAL, SUMS };

static size_t size(const qn_observation *seen) {
    return seen->has_reference && seen->classes && seen->program->scores_tokens ? SUMS : 0;
}

static double divergence(const float *ours, const float *exact, int64_t classes) {
    const double our_offset = qn_log_sum_exp(ours, classes), exact_offset = qn_log_sum_exp(exact, classes);
    double sum = 0;
    for (int64_t i = 0; i < classes; i++) {
        const double logarithm = exact[i] - exact_offset, probability = expf((float)logarithm);
        if (probability != 0) sum += probability * (logarithm - (ours[i] - our_offset));
    }
    return isnan(sum) ? INFINITY : fmax(sum, 0);
}

static qn_status add(double *sums, const qn_observation *seen) {
    const int64_t classes = seen->classes;
    for (int64_t row = 0; row < qn_score_rows(seen); row++) {
        if (qn_row_is_padding(seen, row)) continue;
        sums[TOKENS]++;
        sums[TOTAL] += divergence(seen->outputs + row * classes, seen->reference + row * classes, classes);
    }
    return QN_OK;
}

static void finish(qn_score *score, const double *sums, const qn_observation *seen) {
    (void)seen;
    const double mean = sums[TOTAL] / sums[TOKENS];
    score->of[QN_METRIC_KL_DIVERGENCE] = (qn_reading){mean, mean, NAN, NAN};
}

const qn_metric_def qn_metric_kl_divergence = {
    .name = "kl_divergence", .listing = QN_LISTED_IF_FOUND, .size = size, .add = add, .finish = finish};
