/* What the metrics of probabilities share. */
#ifndef QN_JOBS_METRICS_SOFTMAX_H
#define QN_JOBS_METRICS_SOFTMAX_H

#include <math.h>

#include "jobs/metrics/metric.h"

/* What softmax takes from each logit, to make it the logarithm of a probability. */
static inline double qn_log_sum_exp(const float *logits, int64_t classes) {
    const float greatest = logits[qn_prediction_of(logits, classes)];
    double sum = 0;
    for (int64_t i = 0; i < classes; i++) sum += expf(logits[i] - greatest);
    return greatest + log(sum);
}

#endif
