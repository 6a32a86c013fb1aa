/* A float model's results on some samples, against which other models are judged, with labels or without. */
#ifndef QN_JOBS_REFERENCE_H
#define QN_JOBS_REFERENCE_H

#include "jobs/inference.h"
#include "jobs/metrics/tally.h"

/* Zero it first, and release it whatever happens. */
typedef struct qn_reference {
    qn_job job;
    qn_program program; /* runs again beside each model, if its outputs were too large to keep */
    int batch;
    int64_t classes;    /* 0 unless its first output holds scores */
    qn_tensor *outputs; /* room for those of all batches, or else of the latest; NULL until it has been created */
    size_t count;
    uint32_t fingerprint; /* of what a stream gave */
    qn_score score;
    double *errors; /* if the caller sets it, each comparison leaves the error of each output there */
} qn_reference;

qn_status qn_reference_create(qn_reference *reference, const qn_job *job, const qn_graph *model, const char *stage);
void qn_reference_release(qn_reference *reference);
/* `stage` names the work in progress events; NULL sends none. */
qn_status qn_reference_compare(qn_score *out, qn_reference *reference, const qn_graph *model, const char *stage);
/* The same for a calibrated model on the deployed arithmetic, however it was trained. */
qn_status qn_reference_compare_deployed(qn_score *out, qn_reference *reference, const qn_graph *model,
                                        const char *stage);

/* Computes, as qn_read_outputs would leave them, the outputs of the batch that the program has loaded. */
typedef qn_status qn_runner(float *outputs, const qn_program *program, int samples, void *state);
/* The same comparison, where something else than quench runs the model. */
qn_status qn_reference_compare_with(qn_score *out, qn_reference *reference, const qn_graph *model, qn_runner *runner,
                                    void *state, const char *stage);

/* Leaves the program, which has a batch loaded, as qn_plan_run would. */
typedef qn_status qn_batch_step(int samples, void *state);
/* The same comparison on a program that the caller has made of the model, for the reference's samples and batch, and
 * runs itself. */
qn_status qn_reference_compare_on(qn_score *out, qn_reference *reference, const qn_graph *model, qn_program *program,
                                  qn_batch_step *step, void *state, const char *stage);

/* Tells the listener how far a pass has come, and its mean loss so far. */
void qn_report_pass(qn_progress *progress, const qn_tally *tally);

#endif
