/* Equalizing a prepared model, from what its channels hold on the job's samples. See passes/equalize/equalize.h. */
#ifndef QN_JOBS_CALIBRATE_EQUALIZE_H
#define QN_JOBS_CALIBRATE_EQUALIZE_H

#include "jobs/jobs.h"

typedef struct qn_equalized {
    int groups;          /* of channels that were given factors */
    int multiplications; /* that the model gained */
} qn_equalized;

/* At most one run over the samples. */
qn_status qn_job_equalize(qn_equalized *out, const qn_job *job, qn_graph *model);

#endif
