#include "jobs/analysis/search/forecast.h"

#include <math.h>
#include <string.h>

/* Most changed predictions were wrong before, or become right. Top-1 falls by about this part of them. */
#define LOST_PART 0.3
/* How far a drop may be from what the changed predictions suggest, as a part of them. */
#define SPREAD 0.2
/* Beyond this fraction of changed predictions, the estimate from near changes is too low. */
#define MANY_CHANGES 0.1

/* A drop that is counted on a hundred samples is mostly chance. So it is weighed, by the inverse of its variance,
 * against the one that follows from the predictions that nearly change. */
qn_forecast qn_forecast_gate(const qn_score *c, const qn_options *options) {
    const qn_verdict v = qn_gate(c, options);
    const bool is_top1 = strcmp(v.measure, qn_metric_name(QN_METRIC_TOP1)) == 0;
    const bool is_agreement = strcmp(v.measure, qn_metric_name(QN_METRIC_AGREEMENT)) == 0;
    /* A mean over the samples, such as the output error, varies in proportion to itself. */
    qn_forecast f = {v.drop, v.drop, fmin(fabs(v.drop) / sqrt((double)c->samples), fabs(v.limit) / 2), v.limit};
    if (isnan(v.low)) return f;
    const double counted = c->of[QN_METRIC_AGREEMENT].drop, near = c->of[QN_METRIC_NEAR_CHANGES].value;
    const double changed = counted > MANY_CHANGES ? fmax(counted, near) : near, variance = changed / (double)c->samples;
    f.margin = fmin(sqrt(variance), fabs(v.limit) / 2);
    if (!(is_top1 || is_agreement) || !(changed > 0)) return f;
    const double weight = variance / (variance + SPREAD * changed * SPREAD * changed);
    f.expected = weight * (is_top1 ? LOST_PART : 1) * changed + (1 - weight) * v.drop;
    return f;
}
