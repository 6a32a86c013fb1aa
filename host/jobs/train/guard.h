/* The guard: training is undone if it leaves a quantized model worse on samples that it did not see. */
#ifndef QN_JOBS_TRAIN_GUARD_H
#define QN_JOBS_TRAIN_GUARD_H

#include "jobs/jobs.h"

/* Whether there are held-out samples, and they can tell how well this job has trained. */
bool qn_can_guard(const qn_job *job, const qn_training_inputs *inputs, const qn_graph *model);
/* Compares `trained` with `untrained`, which is a copy from before the first step, and gives it that one's parameters
 * back if it is worse. The result is "validation". */
qn_status qn_guard_training(json_t **out, const qn_job *job, const qn_training_inputs *inputs, qn_graph *trained,
                            const qn_graph *untrained);

#endif
