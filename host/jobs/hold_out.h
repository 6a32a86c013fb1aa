/* Which samples a job learns from, and which it is judged on. Nothing that trains is judged on its training samples. */
#ifndef QN_JOBS_HOLD_OUT_H
#define QN_JOBS_HOLD_OUT_H

#include "jobs/jobs.h"

/* `training` starts with all of its data. Gives `evaluation` those of `eval_data`, or without any a part that it takes
 * from `training`. *is_apart is false where a job that only calibrates has too few to spare any. */
qn_status qn_hold_out_evaluation(bool *is_apart, qn_job *training, qn_job *evaluation, const qn_data *eval_data);
/* Moves as many samples as the job's option "validation-samples" says, or else `usual`, from the job to `validation`.
 * For none, it leaves both as they are. */
qn_status qn_hold_out_validation(qn_job *job, qn_samples *validation, int64_t usual);
/* How many of that many samples can be spared to judge by. */
int64_t qn_count_to_hold_out(int64_t all);

#endif
