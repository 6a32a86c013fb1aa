/* Attention that is spread over many keys has weights below half a step, which rounding takes to 0. */
#ifndef QN_JOBS_CALIBRATE_ATTENTION_H
#define QN_JOBS_CALIBRATE_ATTENTION_H

#include "jobs/jobs.h"

/* Takes the quantizer off the weights of each attention whose rows lose too much of their sum in a calibrated model, so
 * that their product with the values runs in float. It runs the model only if one has more keys than codes. */
qn_status qn_job_float_attention(int *products, const qn_job *job, qn_graph *model);

#endif
