/* A float model's results on some samples, against which other models are judged, with labels or without. */
#ifndef QN_JOBS_REFERENCE_H
#define QN_JOBS_REFERENCE_H

#include "jobs/inference.h"

/* Zero it first, and release it whatever happens. */
typedef struct qn_reference {
    qn_job job;
    qn_program program; /* runs again beside each model, if its outputs were too large to keep */
    int batch;
    size_t batch_floats; /* of all its float outputs together */
    float *outputs;
    qn_score score;
    double *errors; /* if the caller sets it, each comparison leaves the error of each output there */
} qn_reference;

typedef struct qn_comparison {
    qn_score score;
    double agreement; /* the share of first-output rows with the same greatest entry; NaN unless they are scores */
    double error; /* the root mean square of the outputs' error over that of the reference's, for the worst output */
} qn_comparison;

qn_status qn_reference_create(qn_reference *reference, const qn_job *job, const qn_graph *model, const char *stage);
void qn_reference_release(qn_reference *reference);
/* `stage` names the work in progress events; NULL sends none. */
qn_status qn_reference_compare(qn_comparison *out, qn_reference *reference, const qn_graph *model, const char *stage);

/* What the gate limits: the fall in top-1; without labels, the share of predictions that changed; without scores, the
 * output error. */
double qn_drop_of(const qn_comparison *comparison, const qn_reference *reference);
const char *qn_drop_measure(const qn_comparison *comparison, const qn_reference *reference);

/* As `eval` gives it, and with the comparison's keys if there is one. */
qn_status qn_describe_score(json_t **out, const qn_job *job, const qn_score *score, const qn_comparison *comparison);

#endif
