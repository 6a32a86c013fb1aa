/* Judging a run of the file on other arithmetic than quench's own. Where the two differ, quench's figures do not speak
 * for that run, so its outputs go through the gate themselves. */
#ifndef QN_JOBS_VERIFY_OTHER_RUN_H
#define QN_JOBS_VERIFY_OTHER_RUN_H

#include "jobs/verify/checks.h"

typedef struct qn_other_run {
    const char *where, *stage; /* for a finding, and for progress events */
    qn_score against_ours;     /* on the verified samples */
    qn_score *against_float;   /* on all the baseline's samples; it is filled in if it is still zeroed */
    const qn_graph *model;
    qn_runner *runner; /* NULL if quench runs `model` */
    void *state;
} qn_other_run;

/* Adds to `details` how its outputs differ from quench's. */
qn_status qn_describe_other_run(json_t *details, const qn_score *against_ours);
/* The gate is against the float model if that is at hand, or else against quench's outputs. */
qn_status qn_gate_other_run(qn_finding *finding, json_t *details, const qn_verification *verification,
                            const qn_other_run *run);

#endif
