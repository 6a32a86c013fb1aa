/* A model that is made from an export has corrected biases, but no note of the corrections. Without its quantizers it
 * would be off by what they made up for, and as a teacher it would have that corrected twice. */
#ifndef QN_JOBS_CALIBRATE_CORRECT_BIAS_H
#define QN_JOBS_CALIBRATE_CORRECT_BIAS_H

#include "jobs/jobs.h"

bool qn_lacks_its_corrections(const qn_graph *model);
/* Measures them again on the first samples, and notes them. The model computes the same as before. Its weights are
 * rounded already, so what made up for their rounding rightly stays in the teacher. */
qn_status qn_job_recover_corrections(const qn_job *job, qn_graph *model);

#endif
