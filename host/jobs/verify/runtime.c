/* The file in its target's runtime, with its default options, against the same file in quench. */
#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "jobs/verify/other_run.h"
#include "jobs/verify/runtime.h"
#include "ops/contrib/packed_weights.h"
#include "ops/groups.h"
#include "passes/tail/tail.h"
#include "quant/stage.h"

enum { TIMED_ROUNDS = 3 };

typedef struct runtime_check {
    const qn_verification *v;
    qn_runtime_model *int8, *in_float;
    float *ours, *theirs;
    qn_tally tally;
    qn_score comparison;
    bool has_given_up;    /* on a model that the runtime cannot run */
    int64_t layer_values; /* compared layer by layer */
} runtime_check;

qn_status qn_load_runtime(qn_verification *v) {
    const qn_target *target = NULL;
    QN_TRY(qn_graph_blame(v->int8, qn_target_of(&target, v->int8)));
    v->runtime = target->runtime;
    if (v->runtime) QN_TRY(v->runtime->load(&v->library, v->job->options));
    const qn_stage stage = qn_stage_of(v->int8);
    const bool is_exported = stage == QN_STAGE_QDQ || (stage == QN_STAGE_FLOAT && qn_has_packed_weights(v->int8));
    v->why_no_runtime = !v->runtime    ? "the file is made for another runtime, which quench cannot load"
                        : !is_exported ? "only an export in standard QDQ runs there"
                        : !v->library  ? "its library was not found; name it with runtime-library"
                                       : NULL;
    return QN_OK;
}

qn_status qn_check_runtime_library(const qn_target *target, const qn_options *options) {
    qn_runtime_library *library = NULL;
    if (target->runtime) QN_TRY(target->runtime->load(&library, options));
    if (library) target->runtime->unload(library);
    return QN_OK;
}

/* The first batch that differs is also compared layer by layer. */
static qn_status compare_outputs(qn_finding *finding, runtime_check *check, int samples) {
    const qn_verification *v = check->v;
    const bool has_differed = check->comparison.mismatches > 0;
    QN_TRY(qn_read_outputs(check->ours, v->deployed));
    QN_TRY(qn_runtime_run_batch(check->theirs, v->runtime, check->int8, v->int8, v->deployed, samples));
    QN_TRY(qn_tally_add(&check->tally, check->theirs, check->ours, samples));
    check->comparison = qn_tally_score(&check->tally);
    if (check->comparison.mismatches == 0 || has_differed) return QN_OK;
    return qn_runtime_compare_layers(finding, &check->layer_values, v);
}

/* Whether nothing but quantizing the inputs and dequantizing the outputs is left to float rounding. */
static qn_status is_wholly_integer(bool *out, const qn_graph *compiled) {
    json_t *in_float = NULL;
    const qn_status status = qn_list_layers(&in_float, compiled, true);
    *out = json_array_size(in_float) == 0;
    QN_EACH_NODE (node, compiled) *out &= node->op != &qn_op_lookup && !qn_multiplies_groups(node);
    json_decref(in_float);
    return status;
}

static qn_status run_in_runtime(float *outputs, const qn_program *program, int samples, void *state) {
    const runtime_check *check = state;
    return qn_runtime_run_batch(outputs, check->v->runtime, check->int8, check->v->int8, program, samples);
}

static qn_status judge_differences(qn_finding *finding, json_t *details, runtime_check *check) {
    const qn_verification *v = check->v;
    const qn_other_run run = {.where = v->runtime->name,
                              .stage = "evaluating in the runtime",
                              .against_ours = check->comparison,
                              .against_float = &v->across->in_runtime,
                              .model = v->int8,
                              .runner = run_in_runtime,
                              .state = check};
    bool must_be_equal = false;
    QN_TRY(is_wholly_integer(&must_be_equal, v->deployed->graph));
    if (must_be_equal && !finding->failed)
        qn_finding_set(finding, NULL, "it runs wholly on integers, but %lld of %lld values differ there",
                       (long long)check->comparison.mismatches, (long long)check->comparison.values);
    return qn_gate_other_run(finding, details, v, &run);
}

static qn_status time_run(double *least, runtime_check *check, qn_runtime_model *session, const qn_graph *model) {
    const double start = qn_seconds();
    QN_TRY(qn_runtime_run_batch(check->theirs, check->v->runtime, session, model, check->v->deployed,
                                check->v->deployed->batch));
    *least = fmin(*least, 1e3 * (qn_seconds() - start));
    return QN_OK;
}

/* The fastest of a few runs of one batch, in turns. A float model that the runtime refuses only goes without a time. */
static qn_status add_times(json_t *details, runtime_check *check) {
    const qn_verification *v = check->v;
    const qn_graph *model =
        v->baseline && qn_stage_of(v->baseline->model) == QN_STAGE_FLOAT ? v->baseline->model : NULL;
    double int8_ms = NAN, float_ms = NAN;
    qn_status in_float = model ? v->runtime->open(&check->in_float, v->library, model) : QN_ERR_UNSUPPORTED;
    for (int round = 0; round < TIMED_ROUNDS; round++) {
        if (in_float == QN_OK) in_float = time_run(&float_ms, check, check->in_float, model);
        if (in_float != QN_ERR_UNSUPPORTED) QN_TRY(in_float);
        QN_TRY(time_run(&int8_ms, check, check->int8, v->int8));
    }
    QN_TRY(qn_json_set(details, "float_ms", qn_json_real(float_ms)));
    return qn_json_set(details, "int8_ms", qn_json_real(int8_ms));
}

/* Only the body is compared, but the user loads the whole file. An operator that quench does not know may need a
 * plug-in, which this runtime has not been given. */
static qn_status try_whole_model(const qn_verification *v) {
    qn_runtime_model *session = NULL;
    qn_graph *whole = NULL;
    if (!v->int8->tail || qn_graph_check_supported(v->int8->tail) != QN_OK) return QN_OK;
    QN_TRY(qn_clone_whole(&whole, v->int8));
    const qn_status status = v->runtime->open(&session, v->library, whole);
    v->runtime->close(session);
    qn_graph_destroy(whole);
    return status;
}

static qn_status conclude(qn_finding *finding, json_t *details, runtime_check *check) {
    const qn_verification *v = check->v;
    QN_TRY(qn_describe_other_run(details, &check->comparison));
    QN_TRY(qn_json_set(details, "layer_values", json_integer(check->layer_values)));
    QN_TRY(qn_json_set(details, "float_layers", json_incref(v->runtime->float_layers(check->int8))));
    if (check->comparison.mismatches > 0) QN_TRY(judge_differences(finding, details, check));
    return v->across->has_more ? QN_OK : add_times(details, check);
}

/* What the runtime refuses fails the check, and not the job. */
static qn_status heed_refusal(qn_checking *c, qn_status status) {
    runtime_check *check = c->state;
    if (status != QN_ERR_UNSUPPORTED) return status;
    check->has_given_up = true;
    if (!c->finding.failed)
        qn_finding_set(&c->finding, NULL, "%s cannot run it: %s", check->v->runtime->name, qn_last_error());
    return QN_OK;
}

static qn_status begin(qn_checking *c) {
    static const char *const keys[] = {"values",       "mismatches", "agreement", "output_error", "layer_values",
                                       "float_layers", "gate",       "float_ms",  "int8_ms"};
    runtime_check *check = c->state;
    const qn_verification *v = check->v = c->verification;
    json_t *details = c->details;
    QN_TRY(qn_json_set(details, "name", json_string(v->runtime->name)));
    QN_TRY(qn_json_set(details, "version", qn_json_text(v->runtime->version(v->library))));
    QN_TRY(qn_json_set(details, "batch", json_integer(v->deployed->batch)));
    for (int i = 0; i < QN_COUNTOF(keys); i++) QN_TRY(qn_json_set(details, keys[i], json_null()));
    check->ours = qn_alloc(qn_output_count(v->deployed), sizeof(float));
    check->theirs = qn_alloc(qn_output_count(v->deployed), sizeof(float));
    if (!check->ours || !check->theirs) return QN_ERR_NO_MEMORY;
    QN_TRY(qn_tally_begin(&check->tally, (qn_observation){.program = v->deployed, .has_reference = true}));
    qn_status status = try_whole_model(v);
    if (status == QN_OK) status = v->runtime->open(&check->int8, v->library, v->int8);
    return heed_refusal(c, status);
}

static qn_status compare_batch(qn_checking *c, int samples) {
    runtime_check *check = c->state;
    return check->has_given_up ? QN_OK : heed_refusal(c, compare_outputs(&c->finding, check, samples));
}

static qn_status finish(qn_checking *c) {
    runtime_check *check = c->state;
    return check->has_given_up ? QN_OK : heed_refusal(c, conclude(&c->finding, c->details, check));
}

static void release(void *state) {
    runtime_check *check = state;
    if (!check->v) return;
    check->v->runtime->close(check->int8);
    check->v->runtime->close(check->in_float);
    qn_free(check->ours);
    qn_free(check->theirs);
}

const qn_check qn_check_runtime = {.key = "runtime",
                                   .state_size = sizeof(runtime_check),
                                   .begin = begin,
                                   .after_run = compare_batch,
                                   .finish = finish,
                                   .release = release};
