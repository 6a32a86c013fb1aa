/* The search: cheap remedies first, each kept only if it helps. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "jobs/analysis/analysis.h"
#include "jobs/gate.h"
#include "jobs/hold_out.h"
#include "passes/layer.h"
#include "quant/calibrator.h"
#include "quant/stage.h"

#define TRIAL_MULTIPLY_BUDGET 2e11
#define TRAINING_MULTIPLY_BUDGET 2e12
/* A remedy that does not meet the limit is kept if it leaves at most this fraction of the output error. */
#define WORTHWHILE_FRACTION 0.95
/* Training makes trials slow, so it stays only if it brings the drop within this many times the limit. */
#define NEAR_MISS 4

enum { LEAST_SAMPLES = 100, MOST_SAMPLES = 4000, LEAST_STEPS = 20, MOST_STEPS = 300, LAYERS_ADDED_SINGLY = 8 };
/* Of the training samples, one in this many at most is kept for validation. */
enum { VALIDATION_PART = 4 };

/* What a trial changes in the job's options. */
typedef struct recipe {
    const char *calibrator;
    bool corrects_bias, trains;
    const bool *in_float; /* by layer; NULL for none */
} recipe;

typedef struct outcome {
    double drop, limit, error;
    bool passes;
} outcome;

typedef struct search {
    const qn_job *job;
    const qn_graph *model;
    int64_t steps; /* 0 if the options say how long to train */
    /* Trials that only calibrate are judged on the job's first samples, and those that train on samples that they
     * leave out. */
    qn_reference reference, validation;
    int validation_count;
    qn_candidate latest, *chosen;
    qn_owners owners;
    json_t *trials;
    recipe best;
    outcome reached;
} search;

/* Appends to a list of patterns one that matches just this name. Commas separate patterns, and a configuration file
 * holds only printable ASCII, so any other character becomes the wildcard '?'. */
static const char *add_pattern(qn_graph *texts, const char *list, const char *name) {
    char *pattern = qn_graph_alloc(texts, strlen(name) + 1, 1);
    for (size_t i = 0; pattern && name[i]; i++)
        pattern[i] = name[i] == ',' || name[i] < ' ' || name[i] > '~' ? '?' : name[i];
    return qn_graph_format(texts, "%s%s^%s$", list, list[0] ? "," : "", pattern ? pattern : "");
}

static qn_status make_options(qn_options **out, const search *s, recipe r) {
    const char *skip = qn_option_text(s->job->options, "skip");
    char steps[sizeof "-9223372036854775808"];
    for (int i = 0; r.in_float && i < s->owners.count; i++)
        if (r.in_float[i]) skip = add_pattern(s->owners.graph, skip, qn_node_label(s->owners.layer[i].node));
    if (r.in_float) QN_TRY(s->owners.graph->status);
    snprintf(steps, sizeof steps, "%lld", (long long)s->steps);
    QN_TRY(qn_options_copy(out, s->job->options));
    QN_TRY(qn_options_set(*out, "calibrator", r.calibrator));
    if (r.corrects_bias) QN_TRY(qn_options_set(*out, "bias-correction", "true"));
    QN_TRY(qn_option_set_int(*out, "validation-samples", s->validation_count));
    if (r.trains && s->steps) QN_TRY(qn_options_set(*out, "epochs", NULL));
    if (r.trains && s->steps) QN_TRY(qn_options_set(*out, "steps", steps));
    return skip[0] ? qn_options_set(*out, "skip", skip) : QN_OK;
}

static const char *describe(char *text, size_t size, const search *s, recipe r) {
    int in_float = 0;
    char layers[sizeof ", 2147483647 layers in float"] = "";
    for (int i = 0; r.in_float && i < s->owners.count; i++) in_float += r.in_float[i];
    if (in_float) snprintf(layers, sizeof layers, ", %d layer%s in float", in_float, in_float > 1 ? "s" : "");
    snprintf(text, size, "calibrator %s%s%s%s", r.calibrator, r.corrects_bias ? ", bias correction" : "",
             r.trains ? ", training" : "", layers);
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
static qn_status train(qn_candidate *c, search *s, recipe r, qn_job job) {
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

/* Makes s->latest. */
static qn_status build(search *s, recipe r) {
    qn_candidate *c = &s->latest;
    qn_job job = *s->job, unseen = job;
    int batch = 1;
    qn_candidate_release(c);
    QN_TRY(make_options(&c->options, s, r));
    job.options = c->options;
    if (r.trains) QN_TRY(qn_hold_out_validation(&job, &unseen.samples, 0));
    if (r.trains && !s->validation.outputs)
        QN_TRY(qn_reference_create(&s->validation, &unseen, s->model, "running in float"));
    QN_TRY(qn_graph_clone(&c->prepared, s->model));
    QN_TRY(qn_fit_model(c->prepared, &job.samples, &batch));
    QN_TRY(qn_graph_blame(s->model, qn_prepare(c->prepared, job.options)));
    QN_TRY(qn_graph_clone(&c->teacher, c->prepared));
    QN_TRY(qn_job_calibrate(&c->calibration, &job, c->prepared));
    return r.trains ? train(c, s, r, job) : QN_OK;
}

static void choose_latest(search *s, recipe r, outcome reached) {
    qn_candidate_release(s->chosen);
    *s->chosen = s->latest;
    s->latest = (qn_candidate){0};
    s->best = r;
    s->reached = reached;
}

/* The gate is judged on other samples, so a drop must stay a standard error short of the limit, or half of it. */
static outcome judge(const search *s, const qn_score *c) {
    const qn_verdict v = qn_gate(c, s->job->options);
    const double noise = isnan(v.low) ? 0 : sqrt((1 - c->of[QN_METRIC_AGREEMENT].value) / (double)c->samples);
    return (outcome){v.drop, v.limit, c->of[QN_METRIC_OUTPUT_ERROR].value,
                     v.drop + fmin(noise, fabs(v.limit) / 2) <= v.limit};
}

/* Training that diverges only loses its trial, unless it is the training that was asked for. */
static qn_status run_trial(outcome *out, search *s, recipe r) {
    qn_reference *reference = r.trains ? &s->validation : &s->reference;
    qn_score comparison;
    char what[128];
    qn_status status = build(s, r);
    if (status == QN_OK) status = qn_reference_compare_deployed(&comparison, reference, s->latest.prepared, NULL);
    if (status != QN_OK && (status != QN_ERR_DIVERGED || !r.trains || (!s->steps && !r.in_float))) return status;
    *out = status == QN_OK ? judge(s, &comparison) : (outcome){INFINITY, 0, INFINITY, false};
    qn_note(s->job->context, "tried %s: a drop of %.2f points", describe(what, sizeof what, s, r), 100 * out->drop);
    return qn_json_append(s->trials, json_pack("{s:s, s:o, s:b, s:I}", "what", what, "drop", qn_json_real(out->drop),
                                               "ok", out->passes, "samples", (json_int_t)reference->score.samples));
}

/* Calibrators differ by less than a count of samples can tell, so the output error decides between them. */
static qn_status improve(search *s, recipe r) {
    outcome tried;
    if (s->reached.passes) return QN_OK;
    QN_TRY(run_trial(&tried, s, r));
    const bool is_nearer = tried.limit != s->reached.limit || tried.drop < s->reached.drop;
    const bool helps = r.trains ? !s->steps || (is_nearer && tried.drop < NEAR_MISS * tried.limit)
                                : tried.error < WORTHWHILE_FRACTION * s->reached.error;
    if (tried.passes || helps) choose_latest(s, r, tried);
    return QN_OK;
}

static qn_status try_calibrators(search *s) {
    static const char *const names[] = {"mse", "percentile", "minmax", "kl", "avg", "emd"};
    const char *first = s->best.calibrator;
    if (qn_option_given(s->job->options, "calibrator") || qn_option_given(s->job->options, "percentile")) return QN_OK;
    for (int i = 0; i < QN_COUNTOF(names); i++)
        if (strcmp(names[i], first) != 0) QN_TRY(improve(s, (recipe){names[i], s->best.corrects_bias, false, NULL}));
    return QN_OK;
}

static qn_status rank_layers(search *s) {
    if (s->best.trains) QN_TRY(build(s, (recipe){s->best.calibrator, s->best.corrects_bias, false, NULL}));
    return qn_rank_layers(&s->owners, s->job, (s->best.trains ? &s->latest : s->chosen)->prepared);
}

/* Takes a layer into the set, unless it is there or is the last one with weights. */
static bool add_layer(const search *s, bool *in_float, int layer) {
    bool another = false;
    for (int i = 0; i < s->owners.count; i++)
        another |= i != layer && !in_float[i] && qn_has_weights(s->owners.layer[i].node);
    if (in_float[layer] || !another) return false;
    return in_float[layer] = true;
}

/* A layer's result is only in float if the layers that read it are too. */
static qn_status grow(search *s, recipe r, bool *in_float, outcome *tried) {
    const qn_owners *o = &s->owners;
    for (int place = 0, next_trial = 0; place < o->count && !tried->passes; place++) {
        const int layer = o->ranking[place];
        bool added = add_layer(s, in_float, layer);
        if (added && place < LAYERS_ADDED_SINGLY) {
            QN_TRY(run_trial(tried, s, r));
            added = false;
        }
        for (int reader = 0; reader < o->count && !tried->passes; reader++)
            if (qn_reads_from(o, reader, layer)) added |= add_layer(s, in_float, reader);
        if (place < LAYERS_ADDED_SINGLY ? !added : place < next_trial && place < o->count - 1) continue;
        next_trial = place + place / 2;
        QN_TRY(run_trial(tried, s, r));
    }
    return QN_OK;
}

static qn_status leave_layers_in_float(search *s) {
    QN_TRY(rank_layers(s));
    bool *in_float = qn_graph_alloc(s->owners.graph, (size_t)s->owners.count, sizeof(bool));
    const recipe r = {s->best.calibrator, s->best.corrects_bias, s->best.trains, in_float};
    outcome grown = s->reached, pruned;
    int count = 0;
    QN_TRY(s->owners.graph->status);
    QN_TRY(grow(s, r, in_float, &grown));
    if (!grown.passes) return QN_OK;
    choose_latest(s, r, grown);
    for (int i = 0; i < s->owners.count; i++) count += in_float[i];
    for (int place = s->owners.count - 1; place >= 0 && count > 1; place--) {
        bool *layer = &in_float[s->owners.ranking[place]];
        if (!*layer || (count == 2 && place > 0 && in_float[s->owners.ranking[0]]))
            continue; /* the first was tried alone */
        *layer = false;
        QN_TRY(run_trial(&pruned, s, r));
        *layer = !pruned.passes;
        count -= pruned.passes;
        if (pruned.passes) choose_latest(s, r, pruned);
    }
    return QN_OK;
}

static qn_status begin(search *s) {
    const qn_options *options = s->job->options;
    const qn_target *target = NULL;
    qn_job few;
    double multiplies = 0;
    int batch = 0;
    QN_TRY(qn_target_find(&target, qn_option_text(options, "target")));
    s->best =
        (recipe){qn_calibrator_of(target, options).name, qn_option_is(options, "bias-correction", "true"), false, NULL};
    QN_TRY(qn_job_choose_batch(&batch, s->job, s->model));
    QN_TRY(qn_job_multiplies(&multiplies, s->job, s->model));
    const double affordable = fmin(fmax(TRAINING_MULTIPLY_BUDGET / multiplies / batch, LEAST_STEPS), MOST_STEPS);
    s->steps = qn_asks_for_training(options) ? 0 : (int64_t)affordable;
    QN_TRY(qn_job_within_budget(&few, s->job, s->model, TRIAL_MULTIPLY_BUDGET, LEAST_SAMPLES, MOST_SAMPLES));
    const int64_t spare = QN_MAX(s->job->samples.count / VALIDATION_PART, 1);
    s->validation_count = (int)qn_option_int_or(options, "validation-samples", QN_MIN(few.samples.count, spare));
    if (s->job->samples.count < 2)
        return qn_fail(QN_ERR_INVALID, "%s: there are too few samples to search", qn_data_name(s->job->samples.data));
    return qn_reference_create(&s->reference, &few, s->model, "running in float");
}

static qn_status run_search(json_t *result, search *s) {
    char what[128];
    outcome first;
    QN_TRY(begin(s));
    QN_TRY(run_trial(&first, s, s->best));
    choose_latest(s, s->best, first);
    QN_TRY(try_calibrators(s));
    if (!s->best.corrects_bias) QN_TRY(improve(s, (recipe){s->best.calibrator, true, false, NULL}));
    if (!s->steps) s->reached.passes = false; /* training was asked for */
    QN_TRY(improve(s, (recipe){s->best.calibrator, s->best.corrects_bias, true, NULL}));
    if (!s->reached.passes) QN_TRY(leave_layers_in_float(s));
    json_t *names = json_array();
    QN_TRY(qn_json_set(result, "float_layers", names));
    for (int i = 0; s->best.in_float && i < s->owners.count; i++)
        if (s->best.in_float[i]) QN_TRY(qn_json_append(names, qn_json_text(qn_node_label(s->owners.layer[i].node))));
    QN_TRY(qn_json_set(result, "ok", json_boolean(s->reached.passes)));
    QN_TRY(qn_json_set(result, "samples", json_integer(s->reference.score.samples)));
    return qn_json_set(result, "chosen", json_string(describe(what, sizeof what, s, s->best)));
}

qn_status qn_job_search(json_t **out, qn_candidate *chosen, const qn_job *job, const qn_graph *model) {
    QN_TRY(qn_json_give(out, json_pack("{s:[]}", "trials")));
    search s = {.job = job, .model = model, .chosen = chosen, .trials = json_object_get(*out, "trials")};
    const qn_status status = run_search(*out, &s);
    qn_candidate_release(&s.latest);
    qn_reference_release(&s.reference);
    qn_reference_release(&s.validation);
    qn_graph_destroy(s.owners.graph);
    return status;
}
