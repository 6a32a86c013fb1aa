#include "jobs/verify/pass.h"

#include <math.h>

typedef struct pass {
    const qn_verification *verification;
    qn_checking *const *checks;
    int count;
} pass;

/* Leaves the deployed program with its own results for the batch that it has loaded. An evaluation can have more
 * samples than are verified. */
static qn_status run_batch(int loaded, void *state) {
    const pass *p = state;
    const qn_program *deployed = p->verification->deployed;
    const int samples = (int)QN_MIN(loaded, p->verification->job->samples.count - deployed->first);
    qn_checking *runner = NULL;
    if (samples <= 0) return qn_plan_run(deployed->plan);
    for (int i = 0; i < p->count; i++) {
        qn_checking *c = p->checks[i];
        if (c->check->before_run) QN_TRY(c->check->before_run(c, samples));
        if (c->check->run) runner = c;
    }
    QN_TRY(runner ? runner->check->run(runner, samples) : qn_plan_run(deployed->plan));
    for (int i = 0; i < p->count; i++) QN_TRY(p->checks[i]->check->after_run(p->checks[i], samples));
    return QN_OK;
}

static bool can_evaluate(const qn_verification *v) {
    const qn_baseline *baseline = v->baseline;
    if (!baseline || !baseline->int8 || baseline->int8->samples > 0) return false;
    return v->deployed->batch == baseline->results->batch;
}

qn_status qn_verify_samples(const qn_verification *v, qn_checking *const *checks, int count) {
    const int64_t all = v->job->samples.count;
    pass p = {v, checks, count};
    if (can_evaluate(v))
        return qn_reference_compare_on(v->baseline->int8, v->baseline->results, v->int8, v->deployed, run_batch, &p,
                                       "evaluating and verifying int8");
    qn_progress progress = qn_progress_begin(v->job->context, "verifying", "samples", all);
    for (int64_t first = 0; first < all; first = v->deployed->end) {
        int loaded = 0;
        QN_TRY(qn_program_load_from(v->deployed, first, &loaded));
        QN_TRY(run_batch(loaded, &p));
        qn_progress_update(&progress, QN_MIN(v->deployed->end, all), NAN);
    }
    return QN_OK;
}
