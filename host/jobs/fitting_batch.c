/* Which batch size fits a device that has run out of memory. A job holds several plans, some at once, and their
 * scratch memory is the back end's affair, so the job itself is tried on one batch of each smaller size. */
#include <stdio.h>

#include "jobs/analysis/analysis.h"

static qn_status make_options(qn_options **out, const qn_options *options, int batch, bool recomputes) {
    QN_TRY(qn_options_copy(out, options));
    for (int i = 0; qn_option_key(i); i++)
        if (!qn_option_shapes_result(qn_option_key(i))) QN_TRY(qn_options_set(*out, qn_option_key(i), NULL));
    if (qn_asks_for_training(options)) {
        QN_TRY(qn_options_set(*out, "epochs", NULL));
        QN_TRY(qn_options_set(*out, "steps", "1"));
    }
    if (recomputes) QN_TRY(qn_options_set(*out, "recompute", "true"));
    return qn_option_set_int(*out, "batch", batch);
}

static bool ran_out(qn_status status, const qn_job *job) {
    return status == QN_ERR_NO_MEMORY && job->context->lacks_room;
}

static qn_status try_batch(const qn_job *job, int batch, bool recomputes, qn_rehearsal *rehearse, void *state) {
    qn_options *options = NULL;
    qn_job trial = *job;
    qn_status status = make_options(&options, job->options, batch, recomputes);
    trial.samples.count = batch;
    trial.options = options;
    status = rehearse(&trial, status, state);
    qn_options_destroy(options);
    return status;
}

/* Recomputing is advised first, since it leaves the result as it is. */
qn_status qn_advise_batch(qn_status status, const qn_job *job, qn_rehearsal *rehearse, void *state) {
    if (!ran_out(status, job)) return status;
    char cause[QN_MESSAGE_SIZE];
    int batch = qn_job_batch(job);
    const bool recomputes = qn_option_is(job->options, "recompute", "true");
    snprintf(cause, sizeof cause, "%s", qn_last_error());
    if (!recomputes && qn_asks_for_training(job->options)) status = try_batch(job, batch, true, rehearse, state);
    if (status == QN_OK) return qn_fail(QN_ERR_NO_MEMORY, "%s; with recompute it fits", cause);
    while (batch > 1 && ran_out(status, job)) status = try_batch(job, batch /= 2, recomputes, rehearse, state);
    if (status == QN_OK) return qn_fail(QN_ERR_NO_MEMORY, "%s; batch %d fits", cause, batch);
    return qn_fail(QN_ERR_NO_MEMORY, "%s%s", cause, ran_out(status, job) ? "; no smaller batch fits either" : "");
}
