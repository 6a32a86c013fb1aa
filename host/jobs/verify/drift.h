/* Whether two runs that need not be equal differ systematically.
 *
 * A code that rounds the other way changes the codes after it, so in a deep network two sound runs differ on each
 * sample by as much as quantization does. That is noise, and averages out. So the runs are paired sample by sample, and
 * the mean difference counts only by how far it lies beyond its own standard error. What is paired is a classifier's
 * loss, or else each output. */
#ifndef QN_JOBS_VERIFY_DRIFT_H
#define QN_JOBS_VERIFY_DRIFT_H

#include "jobs/metrics/tally.h"
#include "jobs/verify/checks.h"

/* Zero it first, and release it whatever happens. */
typedef struct qn_drift {
    qn_program *first, *second; /* of one batch size, with the same outputs */
    qn_tally tally;
    qn_pool pool;
    struct qn_differences *differences; /* of the loss, or of each output */
    double worst_batch_gap;             /* between the mean losses; NaN without labels */
} qn_drift;

qn_status qn_drift_begin(qn_drift *drift, qn_program *first, qn_program *second);
/* After both have run on the same batch. */
qn_status qn_drift_add(qn_drift *drift, int samples);
/* Adds the figures to `details`, and fails the finding if the drift exceeds the tolerance, unless it has failed. */
qn_status qn_drift_judge(qn_finding *finding, json_t *details, qn_drift *drift, double tolerance);
void qn_drift_release(qn_drift *drift);

#endif
