#include "jobs/hold_out.h"

#include "base/path.h"

enum { PLENTY = 1000, LEAST_HELD_OUT = 100, MOST_HELD_OUT = 1000, USUAL_PART = 10, LARGEST_PART = 5 };

static bool is_same_data(const qn_data *a, const qn_data *b) {
    a = qn_data_root(a);
    b = qn_data_root(b);
    if (a == b || !a->source || !b->source) return a == b;
    const qn_file_id ids[] = {qn_file_id_of(a->source), qn_file_id_of(b->source)};
    return qn_file_id_equal(&ids[0], &ids[1]);
}

/* A tenth, but of a small set up to a fifth, so that there are enough to judge by. */
int64_t qn_count_to_hold_out(int64_t all) {
    const int64_t wanted = QN_MIN(QN_MAX(all / USUAL_PART, LEAST_HELD_OUT), MOST_HELD_OUT);
    return QN_MAX(QN_MIN(wanted, all / LARGEST_PART), 1);
}

qn_status qn_hold_out_evaluation(bool *is_apart, qn_job *training, qn_job *evaluation, const qn_data *eval_data) {
    const qn_samples all = training->samples;
    /* A search's configuration has validation-samples, and must repeat its split even where it chose not to train. */
    const bool may_train = qn_asks_for_training(training->options) ||
                           qn_option_is(training->options, "search", "true") ||
                           qn_option_given(training->options, "validation-samples");
    const bool is_repeated = eval_data && is_same_data(eval_data, all.data);
    if (eval_data && !(is_repeated && may_train)) {
        *is_apart = !is_repeated;
        return qn_samples_all(&evaluation->samples, eval_data);
    }
    if (is_repeated)
        qn_device_note(training->context->device, "%s is also the training data, so a part of it is held out",
                       qn_data_name(eval_data));
    *is_apart = may_train || all.count >= PLENTY;
    if (!*is_apart) return QN_OK;
    if (all.count < 2)
        return qn_fail(QN_ERR_INVALID, "%s: one sample cannot be both trained and judged on: give more, or eval-data",
                       qn_data_name(all.data));
    qn_samples_split(&training->samples, &evaluation->samples, all, qn_count_to_hold_out(all.count));
    return QN_OK;
}

qn_status qn_hold_out_validation(qn_job *job, qn_samples *validation, int64_t usual) {
    const int64_t count = qn_option_int_or(job->options, "validation-samples", usual);
    if (count > job->samples.count / 2)
        return qn_fail(QN_ERR_INVALID, "%s: validation-samples may be half of the %lld training samples at most",
                       qn_data_name(job->samples.data), (long long)job->samples.count);
    if (count > 0) qn_samples_split(&job->samples, validation, job->samples, count);
    return QN_OK;
}
