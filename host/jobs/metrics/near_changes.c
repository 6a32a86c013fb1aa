/* An estimate of the fraction of predictions that change, which needs far fewer samples than counting them does.
 *
 * A prediction changes where the error exceeds the lead of the best class, so small errors change them in proportion.
 * This counts the changes under a multiple of the error, with either sign, and divides by that multiple. It is too low
 * where many predictions change. */
#include "jobs/metrics/metric.h"

#define GAIN 3.0F

enum { PREDICTIONS, CHANGES, SUMS };

static size_t size(const qn_observation *seen) { return seen->has_reference && seen->classes ? SUMS : 0; }

static bool is_changed(const float *outputs, const float *reference, int64_t classes, int64_t best, float gain) {
    const float lead = reference[best] + gain * (outputs[best] - reference[best]);
    for (int64_t i = 0; i < classes; i++)
        if (reference[i] + gain * (outputs[i] - reference[i]) > lead) return true;
    return false;
}

static qn_status add(double *sums, const qn_observation *seen) {
    const int64_t classes = seen->classes;
    for (int64_t row = 0; row < qn_score_rows(seen); row++) {
        if (qn_row_is_padding(seen, row)) continue;
        const float *outputs = seen->outputs + row * classes, *reference = seen->reference + row * classes;
        const int64_t best = qn_prediction_of(reference, classes);
        sums[PREDICTIONS]++;
        sums[CHANGES] +=
            is_changed(outputs, reference, classes, best, GAIN) + is_changed(outputs, reference, classes, best, -GAIN);
    }
    return QN_OK;
}

static void finish(qn_score *score, const double *sums, const qn_observation *seen) {
    (void)seen;
    score->of[QN_METRIC_NEAR_CHANGES].value = sums[CHANGES] / (2 * GAIN * sums[PREDICTIONS]);
}

const qn_metric_def qn_metric_near_changes = {
    .name = "near_changes", .listing = QN_UNLISTED, .size = size, .add = add, .finish = finish};
