/* The gate: whether a model is close enough to its reference to ship. docs/guide/accuracy.md gives the rules. */
#ifndef QN_JOBS_GATE_H
#define QN_JOBS_GATE_H

#include "jobs/reference.h"

typedef struct qn_verdict {
    bool ok;
    const char *measure; /* the name of the metric that decided */
    double drop, limit;
    double low, high; /* the drop's 95% confidence interval; NaN where the metric has none */
} qn_verdict;

/* The metric that says most about whether the model is still of use. The output error always applies. */
qn_metric_id qn_deciding_metric(const qn_score *c);
/* How far the outputs are from the reference's, for choosing between models: the output error, or for the scores of
 * tokens the root of their KL divergence, which grows likewise with a small error. */
double qn_distance_of(const qn_score *c);
/* By the option "max-drop", or else by the default rules. */
qn_verdict qn_gate(const qn_score *comparison, const qn_options *options);
/* Whether the reference's top-1, mean IoU or perplexity is no better than guessing, so that it cannot show a drop. */
bool qn_is_at_chance(const qn_reference *reference);
/* The JSON "gate". It also fails a float reference that is at chance; without one, `reference` is NULL. */
qn_status qn_describe_gate(json_t **out, const qn_score *comparison, const qn_reference *reference,
                           const qn_options *options);

#endif
