/* The search: first the remedies that cost the deployed model nothing, each kept only if it helps, and then layers in
 * float. */
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "jobs/analysis/search/trials.h"
#include "jobs/calibrate/reconstruct/reconstruct.h"
#include "passes/quantize/placement.h"
#include "quant/calibrator.h"
#include "quant/stage.h"

#define TRIAL_MULTIPLY_BUDGET 2e11
#define TRAINING_MULTIPLY_BUDGET 2e12
/* Training makes trials slow, so it stays only if it brings the drop within this many times the limit. */
#define NEAR_MISS 4
/* Other calibrators seldom help much, so none is begun after this part of the time. */
#define CALIBRATORS_PART 0.2

enum { LEAST_SAMPLES = 100, MOST_SAMPLES = 4000, LEAST_STEPS = 20, MOST_STEPS = 300, LEAST_TO_TRAIN_ON = 256 };
/* Of the training samples, one in this many is kept for validation; or up to half, to have the least. */
enum { VALIDATION_PART = 4 };

/* Remedies differ by less than a count of samples can tell, so the output error decides between them. */
static qn_status improve(qn_search *s, qn_search_recipe r) {
    qn_trial_outcome tried;
    double error = s->reached.error;
    if (qn_is_safe(&s->reached.gate)) return QN_OK;
    QN_TRY(qn_try_recipe(&tried, s, r));
    if (qn_fits_weights(&r) != qn_fits_weights(&s->best)) {
        qn_score on_the_same;
        QN_TRY(qn_reference_compare(&on_the_same, &s->validation, s->chosen->prepared, NULL));
        error = qn_distance_of(&on_the_same);
    }
    const qn_forecast *gate = &tried.gate, *best = &s->reached.gate;
    const bool is_nearer = gate->limit != best->limit || gate->expected < best->expected;
    const bool helps =
        r.trains ? is_nearer && gate->expected < NEAR_MISS * gate->limit : tried.error < QN_WORTHWHILE_FRACTION * error;
    const bool passes = qn_is_safe(gate) && (r.trains || tried.error < error);
    return passes || helps ? qn_choose_latest(s, r, tried) : QN_OK;
}

static qn_status try_calibrators(qn_search *s) {
    static const char *const names[] = {"mse", "percentile", "minmax", "kl", "avg", "emd"};
    const qn_options *options = s->job->options;
    const double end = s->deadline - (1 - CALIBRATORS_PART) * qn_option_real(options, "search-seconds");
    const char *first = s->best.calibrator;
    if (!first || qn_option_given(options, "calibrator") || qn_option_given(options, "percentile")) return QN_OK;
    for (int i = 0; i < QN_COUNTOF(names); i++) {
        qn_search_recipe r = s->best;
        int64_t is_late = qn_seconds() > end;
        QN_TRY(qn_ranks_reduce(s->job->context->ranks, &is_late, 1, QN_MAX_I64));
        r.calibrator = names[i];
        if (!is_late && strcmp(names[i], first) != 0) QN_TRY(improve(s, r));
    }
    return QN_OK;
}

/* Learning adds little to what the layers' solution gives 8-bit codes. */
static qn_status try_calibrations(qn_search *s) {
    const qn_options *options = s->job->options;
    const bool is_narrow =
        qn_weight_bits(options) < QN_LEAST_WIDE_BITS || qn_option_int(options, "act-bits") < QN_LEAST_WIDE_BITS;
    QN_TRY(try_calibrators(s));
    if (s->best.reconstruction || !qn_can_reconstruct(s->chosen->prepared)) return QN_OK;
    QN_TRY(improve(s, (qn_search_recipe){.calibrator = s->best.calibrator, .reconstruction = "layers"}));
    if (!is_narrow || !s->best.reconstruction) return QN_OK;
    return improve(s, (qn_search_recipe){.calibrator = s->best.calibrator, .reconstruction = "blocks"});
}

/* A reconstruction that was judged on samples which it could have used is done again with them. */
static qn_status use_all_samples(qn_search *s) {
    const int64_t used = s->job->samples.count - s->validation_count;
    if (!s->best.reconstruction || s->best.trains || qn_option_given(s->job->options, "validation-samples") ||
        used >= qn_option_int(s->job->options, "calib-samples"))
        return QN_OK;
    s->validation_count = 0;
    QN_TRY(qn_build_candidate(s, s->best));
    return qn_choose_latest(s, s->best, s->reached);
}

static qn_status try_costlier_remedies(qn_search *s) {
    qn_search_recipe trained = s->best;
    trained.trains = true;
    if (s->steps && s->job->samples.count - s->validation_count >= LEAST_TO_TRAIN_ON) QN_TRY(improve(s, trained));
    if (!qn_is_safe(&s->reached.gate)) QN_TRY(qn_search_float_layers(s));
    return use_all_samples(s);
}

/* A process that works alone gives up the trial at hand when time runs out. Ranks finish it, since a failure in its
 * middle would end the job for them. */
static qn_status within_time(bool *is_late, qn_search *s, double deadline, qn_status (*work)(qn_search *s)) {
    qn_context *context = (qn_context *)s->job->context;
    bool is_stopped = false;
    if (*is_late) return QN_OK;
    s->deadline = deadline;
    context->deadline = qn_rank_count(context->ranks) == 1 ? deadline : 0;
    const qn_status status = work(s);
    s->deadline = context->deadline = 0;
    if (status != QN_ERR_STOPPED) return status;
    if (atomic_load(&context->must_stop)) return status;
    QN_TRY(qn_context_poll_stop(&is_stopped, context));
    if (!s->validation.score.samples) qn_reference_release(&s->validation);
    *is_late = true;
    qn_device_note(context->device, "the search has used its %g seconds, and takes the best that it has found",
                   qn_option_real(s->job->options, "search-seconds"));
    return is_stopped ? status : QN_OK;
}

static qn_status begin(qn_search *s) {
    const qn_options *options = s->job->options;
    const int64_t all = s->job->samples.count;
    const qn_target *target = NULL;
    qn_job few;
    double multiplies = 0;
    int batch = 0;
    QN_TRY(qn_target_choose(&target, options));
    const bool is_static = qn_activations_asked(options) == QN_ACTIVATIONS_STATIC;
    s->best = (qn_search_recipe){.calibrator = is_static ? qn_calibrator_of(target, options).name : NULL,
                                 .reconstruction = qn_option_given(options, "reconstruct")};
    QN_TRY(qn_job_choose_batch(&batch, s->job, s->model));
    QN_TRY(qn_job_multiplies(&multiplies, s->job, s->model));
    const double affordable = fmin(fmax(TRAINING_MULTIPLY_BUDGET / multiplies / batch, LEAST_STEPS), MOST_STEPS);
    s->steps = qn_asks_for_training(options) ? 0 : (int64_t)affordable;
    QN_TRY(qn_job_within_budget(&few, s->job, s->model, TRIAL_MULTIPLY_BUDGET, LEAST_SAMPLES, MOST_SAMPLES));
    const int64_t spare = QN_MAX(all / VALIDATION_PART, QN_MIN(all / 2, LEAST_SAMPLES));
    s->validation_count = (int)qn_option_int_or(options, "validation-samples", QN_MIN(few.samples.count, spare));
    if (all < 2)
        return qn_fail(QN_ERR_INVALID, "%s: there are too few samples to search", qn_data_name(s->job->samples.data));
    if (s->validation_count == 0) return qn_fail(QN_ERR_INVALID, "search needs validation-samples above 0");
    return qn_reference_create(&s->reference, &few, s->model, "running in float");
}

static qn_status describe(json_t *result, const qn_search *s, bool is_late) {
    char what[QN_RECIPE_TEXT_SIZE];
    json_t *names = json_array();
    QN_TRY(qn_json_set(result, "float_layers", names));
    for (int i = 0; s->best.in_float && i < s->owners.count; i++)
        if (s->best.in_float[i]) QN_TRY(qn_json_append(names, qn_json_text(qn_node_label(s->owners.layer[i].node))));
    QN_TRY(qn_json_set(result, "ok", json_boolean(qn_is_likely_to_pass(&s->reached.gate))));
    QN_TRY(qn_json_set(result, "out_of_time", json_boolean(is_late)));
    QN_TRY(qn_json_set(result, "samples", json_integer(s->reference.score.samples)));
    return qn_json_set(result, "chosen", json_string(qn_describe_recipe(what, s, s->best)));
}

static qn_status insist_on(qn_search *s, qn_search_recipe r) {
    qn_trial_outcome outcome;
    QN_TRY(qn_try_recipe(&outcome, s, r));
    return qn_choose_latest(s, r, outcome);
}

static qn_status run_search(json_t *result, qn_search *s) {
    const double deadline = qn_seconds() + qn_option_real(s->job->options, "search-seconds");
    bool is_late = false;
    QN_TRY(begin(s));
    QN_TRY(insist_on(s, s->best));
    QN_TRY(within_time(&is_late, s, deadline, try_calibrations));
    if (!s->steps) QN_TRY(insist_on(s, (qn_search_recipe){s->best.calibrator, s->best.reconstruction, true, NULL}));
    QN_TRY(within_time(&is_late, s, deadline, try_costlier_remedies));
    return describe(result, s, is_late);
}

qn_status qn_job_search(json_t **out, qn_candidate *chosen, const qn_job *job, const qn_graph *model) {
    QN_TRY(qn_json_give(out, json_pack("{s:[]}", "trials")));
    qn_search s = {.job = job, .model = model, .chosen = chosen, .trials = json_object_get(*out, "trials")};
    const qn_status status = run_search(*out, &s);
    qn_candidate_release(&s.latest);
    qn_reference_release(&s.reference);
    qn_reference_release(&s.validation);
    qn_graph_destroy(s.owners.graph);
    return status;
}
