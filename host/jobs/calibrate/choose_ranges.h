#ifndef QN_JOBS_CALIBRATE_CHOOSE_RANGES_H
#define QN_JOBS_CALIBRATE_CHOOSE_RANGES_H

#include "jobs/jobs.h"

/* Runs the model in float on all the job's samples, and gives each quantizer a range for what it sees. */
qn_status qn_choose_ranges(const qn_job *job, qn_graph *model);

#endif
