/* The fraction of predictions that are the reference's, for a model whose first output holds scores. */
#include <math.h>

#include "jobs/metrics/metric.h"

/* These are followed by the reference's predictions of each class. */
enum { PREDICTIONS, AGREEING, FIRST_CLASS };

int64_t qn_prediction_of(const float *scores, int64_t classes) {
    int64_t best = 0;
    for (int64_t i = 1; i < classes; i++) best = scores[i] > scores[best] ? i : best;
    return best;
}

double qn_wilson(double p, double n, double z) {
    return (p + z * z / (2 * n) + z * sqrt(p * (1 - p) / n + z * z / (4 * n * n))) / (1 + z * z / n);
}

/* The drop is rounded, so that one of exactly the limit passes. */
qn_reading qn_agreement_reading(double agreeing, double predictions) {
    const double agreement = agreeing / predictions, changed = round((1 - agreement) * 1e9) / 1e9;
    return (qn_reading){agreement, changed, fmax(qn_wilson(changed, predictions, -QN_Z95), 0),
                        qn_wilson(changed, predictions, QN_Z95)};
}

static size_t size(const qn_observation *seen) {
    return seen->has_reference && seen->classes ? (size_t)(FIRST_CLASS + seen->classes) : 0;
}

static qn_status add(double *sums, const qn_observation *seen) {
    const int64_t classes = seen->classes;
    for (int64_t row = 0; row < qn_score_rows(seen); row++) {
        if (qn_row_is_padding(seen, row)) continue;
        const int64_t expected = qn_prediction_of(seen->reference + row * classes, classes);
        sums[PREDICTIONS]++;
        sums[FIRST_CLASS + expected]++;
        sums[AGREEING] += qn_prediction_of(seen->outputs + row * classes, classes) == expected;
    }
    return QN_OK;
}

static void finish(qn_score *score, const double *sums, const qn_observation *seen) {
    double commonest = 0;
    for (int64_t i = 0; i < seen->classes; i++) commonest = fmax(commonest, sums[FIRST_CLASS + i]);
    score->of[QN_METRIC_AGREEMENT] = qn_agreement_reading(sums[AGREEING], sums[PREDICTIONS]);
    score->commonest = commonest / sums[PREDICTIONS];
}

const qn_metric_def qn_metric_agreement = {
    .name = "agreement", .listing = QN_LISTED_IN_COMPARISONS, .size = size, .add = add, .finish = finish};
