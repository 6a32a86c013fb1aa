/* Finding, on samples, the outlier channels that passes/quantize/head.h describes. */
#ifndef QN_JOBS_CALIBRATE_HEAD_H
#define QN_JOBS_CALIBRATE_HEAD_H

#include "jobs/jobs.h"

/* Splits each head whose greatest channels stand out, or with `is_forced` each head, and counts the channels. */
qn_status qn_job_split_outliers(int *channels, const qn_job *job, qn_graph *model, bool is_forced);

#endif
