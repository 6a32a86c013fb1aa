/* Trials of a remedy: how far a model's outputs are from float, without it and with it. Labels play no part. */
#ifndef QN_JOBS_CALIBRATE_TRIAL_H
#define QN_JOBS_CALIBRATE_TRIAL_H

#include "jobs/jobs.h"

/* The output errors of the two, or for the scores of tokens their KL divergences. */
typedef struct qn_trial {
    const char *measure; /* the name of that metric */
    double without, with;
} qn_trial;

/* Both models are calibrated, and the float model is `without` less its quantizers. The three run side by side. */
qn_status qn_run_trial(qn_trial *out, const qn_job *job, const qn_graph *without, const qn_graph *with);

#endif
