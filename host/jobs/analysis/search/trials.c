#include "jobs/analysis/search/trials.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "jobs/hold_out.h"

/* Appends to a list of patterns one that matches just this name. Commas separate patterns, and a configuration file
 * holds only printable ASCII, so any other character becomes the wildcard '?'. */
static const char *add_pattern(qn_graph *texts, const char *list, const char *name) {
    char *pattern = qn_graph_alloc(texts, strlen(name) + 1, 1);
    for (size_t i = 0; pattern && name[i]; i++)
        pattern[i] = name[i] == ',' || name[i] < ' ' || name[i] > '~' ? '?' : name[i];
    return qn_graph_format(texts, "%s%s^%s$", list, list[0] ? "," : "", pattern ? pattern : "");
}

static qn_status make_options(qn_options **out, const qn_search *s, qn_search_recipe r) {
    const char *skip = qn_option_text(s->job->options, "skip");
    for (int i = 0; r.in_float && i < s->owners.count; i++)
        if (r.in_float[i]) skip = add_pattern(s->owners.graph, skip, qn_node_label(s->owners.layer[i].node));
    if (r.in_float) QN_TRY(s->owners.graph->status);
    QN_TRY(qn_options_copy(out, s->job->options));
    QN_TRY(qn_options_set(*out, "calibrator", r.calibrator));
    QN_TRY(qn_options_set(*out, "reconstruct", r.reconstruction));
    if (r.reconstruction) QN_TRY(qn_options_set(*out, "bias-correction", NULL));
    QN_TRY(qn_option_set_int(*out, "validation-samples", s->validation_count));
    if (r.trains && s->steps) QN_TRY(qn_options_set(*out, "epochs", NULL));
    if (r.trains && s->steps) QN_TRY(qn_option_set_int(*out, "steps", (int)s->steps));
    return skip[0] ? qn_options_set(*out, "skip", skip) : QN_OK;
}

const char *qn_describe_recipe(char text[QN_RECIPE_TEXT_SIZE], const qn_search *s, qn_search_recipe r) {
    int in_float = 0;
    char layers[sizeof ", 2147483647 layers in float"] = "";
    for (int i = 0; r.in_float && i < s->owners.count; i++) in_float += r.in_float[i];
    if (in_float) snprintf(layers, sizeof layers, ", %d layer%s in float", in_float, in_float > 1 ? "s" : "");
    snprintf(text, QN_RECIPE_TEXT_SIZE, "%s %s%s%s%s%s",
             r.calibrator ? "calibrator" : qn_option_text(s->job->options, "activations"),
             r.calibrator ? r.calibrator : "activations", r.reconstruction ? ", reconstruction by " : "",
             r.reconstruction ? r.reconstruction : "", r.trains ? ", training" : "", layers);
    return text;
}

void qn_candidate_release(qn_candidate *c) {
    qn_options_destroy(c->options);
    qn_graph_destroy(c->prepared);
    qn_graph_destroy(c->teacher);
    json_decref(c->calibration);
    json_decref(c->training);
    *c = (qn_candidate){0};
}

/* A checkpoint holds one run, so it goes to the one trial that trains with no layer in float. */
static qn_status train(qn_candidate *c, qn_search *s, qn_search_recipe r, qn_job job) {
    const qn_training_inputs inputs = {s->model, c->teacher, s->validation.job.samples, &s->validation};
    qn_options *options = NULL;
    qn_status status = qn_options_copy(&options, c->options);
    for (int i = 0; r.in_float && status == QN_OK && qn_option_key(i); i++)
        if (!qn_option_shapes_result(qn_option_key(i))) status = qn_options_set(options, qn_option_key(i), NULL);
    job.options = options;
    if (status == QN_OK) status = qn_job_train_from(&c->training, &job, c->prepared, &inputs);
    qn_options_destroy(options);
    return status;
}

static qn_status check_time(const qn_search *s) {
    int64_t is_late = s->deadline > 0 && qn_seconds() > s->deadline;
    QN_TRY(qn_ranks_reduce(s->job->context->ranks, &is_late, 1, QN_MAX_I64));
    return is_late ? qn_fail(QN_ERR_STOPPED, "the search is out of time") : QN_OK;
}

qn_status qn_build_candidate(qn_search *s, qn_search_recipe r) {
    qn_candidate *c = &s->latest;
    qn_job job = *s->job, unseen = job;
    int batch = 1;
    qn_candidate_release(c);
    QN_TRY(check_time(s));
    QN_TRY(make_options(&c->options, s, r));
    job.options = c->options;
    if (qn_fits_weights(&r)) QN_TRY(qn_hold_out_validation(&job, &unseen.samples, 0));
    if (qn_fits_weights(&r) && !s->validation.outputs)
        QN_TRY(qn_reference_create(&s->validation, &unseen, s->model, "running in float"));
    QN_TRY(qn_graph_clone(&c->prepared, s->model));
    QN_TRY(qn_fit_model(c->prepared, &job.samples, &batch));
    QN_TRY(qn_graph_blame(s->model, qn_prepare(c->prepared, job.options)));
    QN_TRY(qn_graph_clone(&c->teacher, c->prepared));
    QN_TRY(qn_job_calibrate(&c->calibration, &job, c->prepared));
    return r.trains ? train(c, s, r, job) : QN_OK;
}

static qn_status judge(qn_trial_outcome *out, qn_search *s, qn_reference *reference) {
    qn_score comparison;
    QN_TRY(qn_reference_compare_deployed(&comparison, reference, s->latest.prepared, NULL));
    out->gate = qn_forecast_gate(&comparison, s->job->options);
    out->output_error = comparison.of[QN_METRIC_OUTPUT_ERROR].value;
    out->error = qn_distance_of(&comparison);
    return qn_job_integer_share(&out->integer_share, s->job, s->latest.prepared);
}

qn_status qn_try_recipe(qn_trial_outcome *out, qn_search *s, qn_search_recipe r) {
    qn_reference *reference = qn_fits_weights(&r) ? &s->validation : &s->reference;
    char what[QN_RECIPE_TEXT_SIZE];
    qn_status status = qn_build_candidate(s, r);
    *out = (qn_trial_outcome){{INFINITY, INFINITY, 0, 0}, INFINITY, INFINITY, NAN};
    if (status == QN_OK) status = judge(out, s, reference);
    if (status != QN_OK && (status != QN_ERR_DIVERGED || !r.trains || (!s->steps && !r.in_float))) return status;
    qn_note(s->job->context,
            "tried %s: output error %.2f%%, a drop of %.2f points and %.2f to be expected, %.1f%% quantized",
            qn_describe_recipe(what, s, r), 100 * out->output_error, 100 * out->gate.drop, 100 * out->gate.expected,
            100 * out->integer_share);
    return qn_json_append(
        s->trials, json_pack("{s:s, s:o, s:o, s:o, s:o, s:b, s:I}", "what", what, "drop", qn_json_real(out->gate.drop),
                             "expected_drop", qn_json_real(out->gate.expected), "output_error",
                             qn_json_real(out->output_error), "integer_share", qn_json_real(out->integer_share), "ok",
                             qn_is_likely_to_pass(&out->gate), "samples", (json_int_t)reference->score.samples));
}

qn_status qn_choose_latest(qn_search *s, qn_search_recipe r, qn_trial_outcome reached) {
    if (r.in_float) {
        bool *copy = qn_graph_alloc(s->owners.graph, (size_t)s->owners.count, sizeof *copy);
        QN_TRY(s->owners.graph->status);
        r.in_float = memcpy(copy, r.in_float, (size_t)s->owners.count * sizeof *copy);
    }
    qn_candidate_release(s->chosen);
    *s->chosen = s->latest;
    s->latest = (qn_candidate){0};
    s->best = r;
    s->reached = reached;
    return QN_OK;
}
