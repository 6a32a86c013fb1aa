/* The prepared model, which quantizes its float weights on the device, against the codes in the int8 model. Once it has
 * done so, its plan is usually the int8 model's. That proves them equal on any samples, and one batch guards the proof.
 */
#include "jobs/verify/drift.h"
#include "jobs/verify/grouped_weights.h"
#include "jobs/verify/lockstep.h"
#include "jobs/verify/same_plan.h"
#include "ops/groups.h"
#include "passes/compile/import_fp8.h"
#include "passes/quantize/embeddings.h"
#include "quant/stage.h"

typedef struct freeze_check {
    qn_program prepared; /* on integers, in lockstep with the int8 model; not where freezing rounds */
    qn_program inexact;  /* as it was trained, where that is not the deployed arithmetic */
    qn_graph *corrected; /* the prepared model after the bias correction that the int8 model records */
    qn_lockstep lockstep;
    qn_drift drift;
    qn_view batch;
    bool has_same_plan;
    int64_t run_samples, proved_samples; /* on which the prepared model has run on integers, and need not */
} freeze_check;

static void compare_tensors(qn_finding *finding, const qn_node *layer, const char *name, const qn_tensor *implied,
                            const qn_tensor *stored) {
    if (implied->type != stored->type || qn_tensor_count(implied) != qn_tensor_count(stored)) {
        qn_finding_set(finding, layer, "'%s' has another type or size than the prepared model implies", name);
        return;
    }
    if (!qn_type_is_float(stored->type) && qn_tensor_equal(implied, stored)) return;
    for (int64_t i = 0; i < qn_tensor_count(implied) && !finding->failed; i++)
        if (qn_tensor_get(implied, i) != qn_tensor_get(stored, i))
            qn_finding_set(finding, layer, "element %lld of '%s' is %.9g, but the prepared model implies %.9g",
                           (long long)i, name, qn_tensor_get(stored, i), qn_tensor_get(implied, i));
}

static qn_status compare_operand(qn_finding *finding, qn_plan *prepared, qn_plan *deployed, const qn_node *layer,
                                 const qn_value *ours, const qn_value *theirs) {
    if (!ours && !theirs) return QN_OK;
    if (!ours || !theirs || qn_plan_is_constant(prepared, ours) != qn_plan_is_constant(deployed, theirs)) {
        qn_finding_set(finding, layer, "its operands differ in kind from the prepared model's");
        return QN_OK;
    }
    if (!qn_plan_is_constant(prepared, ours)) return QN_OK;
    qn_tensor *implied = NULL, *stored = NULL;
    qn_status status = qn_plan_read_tensor(&implied, prepared, ours);
    if (status == QN_OK) status = qn_plan_read_tensor(&stored, deployed, theirs);
    if (status == QN_OK) compare_tensors(finding, layer, theirs->name, implied, stored);
    if (status == QN_OK && finding->failed && finding->wants_evidence &&
        qn_tensor_count(implied) == qn_tensor_count(stored))
        status = qn_evidence_compare(&finding->evidence, implied, stored);
    qn_tensor_destroy(implied);
    qn_tensor_destroy(stored);
    return status;
}

/* Samples read only a few of a table's rows. */
static qn_status compare_table(qn_finding *finding, qn_program *prepared, qn_program *deployed, const qn_node *node) {
    qn_gathered_codes ours, theirs;
    if (!qn_match_gathered_codes(&ours, node)) return QN_OK;
    const qn_node *twin = qn_value_made_by(qn_graph_find(deployed->graph, node->out[0]->name), node->op);
    if (!twin || !qn_match_gathered_codes(&theirs, twin)) {
        qn_finding_set(finding, ours.codes, "the int8 model does not gather '%s' from codes", node->out[0]->name);
        return QN_OK;
    }
    QN_TRY(compare_operand(finding, prepared->plan, deployed->plan, ours.codes, ours.codes->in[QN_IN_TABLE],
                           theirs.codes->in[QN_IN_TABLE]));
    if (finding->failed) return QN_OK;
    return compare_operand(finding, prepared->plan, deployed->plan, ours.codes, ours.scales->in[QN_IN_TABLE],
                           theirs.scales->in[QN_IN_TABLE]);
}

/* Weight codes, biases, scales, zero points and tables, whether or not these samples would show a difference. */
static qn_status compare_constants(qn_finding *finding, qn_program *prepared, qn_program *deployed) {
    for (size_t n = 0; n < qn_plan_node_count(prepared->plan) && !finding->failed; n++) {
        const qn_node *layer = qn_plan_node(prepared->plan, n);
        QN_TRY(compare_table(finding, prepared, deployed, layer));
        const bool is_of_groups = layer->op == &qn_op_dequantize_groups || layer->op == &qn_op_round_groups;
        if (!(layer->op->flags & QN_OP_EXACT || qn_multiplies_fp8(layer)) || is_of_groups) continue;
        const qn_value *result = qn_graph_find(deployed->graph, layer->out[0]->name);
        const qn_node *twin = qn_value_made_by(result, layer->op);
        if (!twin)
            qn_finding_set(finding, layer, "the int8 model does not compute '%s' by %s", layer->out[0]->name,
                           layer->op_type);
        for (int i = 0; twin && i < QN_INPUT_SLOTS && !finding->failed; i++)
            QN_TRY(compare_operand(finding, prepared->plan, deployed->plan, layer, layer->in[i], twin->in[i]));
    }
    return qn_compare_grouped_weights(finding, prepared, deployed);
}

/* Where the two differ, the lockstep run overwrites the prepared model's tensor with the int8 model's. After such a
 * mismatch the prepared model runs again alone, to give its own loss. */
static qn_status run_both(qn_checking *c, int samples) {
    freeze_check *check = c->state;
    const qn_program *deployed = c->verification->deployed;
    const int64_t mismatches = check->lockstep.mismatches;
    if (!check->prepared.plan) return qn_plan_run(deployed->plan);
    if (check->has_same_plan && check->run_samples > 0 && !c->finding.failed) {
        check->proved_samples += samples;
        return qn_plan_run(deployed->plan);
    }
    check->run_samples += samples;
    QN_TRY(qn_share_batch(&check->prepared, deployed, &check->batch));
    QN_TRY(qn_lockstep_run(&check->lockstep, 1, samples));
    return check->lockstep.mismatches > mismatches ? qn_plan_run(check->prepared.plan) : QN_OK;
}

static qn_status add_drift(qn_checking *c, int samples) {
    freeze_check *check = c->state;
    if (check->inexact.plan) {
        QN_TRY(qn_share_batch(&check->inexact, c->verification->deployed, &check->batch));
        QN_TRY(qn_plan_run(check->inexact.plan));
    }
    return check->inexact.plan || check->proved_samples == 0 ? qn_drift_add(&check->drift, samples) : QN_OK;
}

static qn_status plan_prepared(qn_program *program, const qn_verification *v, const qn_graph *prepared,
                               qn_compile_config config) {
    QN_TRY(qn_inference_create(program, v->job, v->job->context->device, prepared, v->deployed->batch, config));
    return program->batch == v->deployed->batch
               ? QN_OK
               : qn_fail(QN_ERR_INVALID, "the two models have different fixed batch sizes");
}

static qn_status plan_programs(qn_finding *finding, const qn_verification *v, freeze_check *check) {
    const qn_compile_config as_trained = qn_evaluation_config(v->prepared);
    if (qn_target_for(v->prepared)->freezing_rounds) {
        QN_TRY(qn_compare_with_refrozen(finding, &check->corrected, v));
        return plan_prepared(&check->inexact, v, check->corrected, as_trained);
    }
    QN_TRY(plan_prepared(&check->prepared, v, v->prepared, (qn_compile_config){0}));
    if (as_trained.simulated) QN_TRY(plan_prepared(&check->inexact, v, v->prepared, as_trained));
    QN_TRY(compare_constants(finding, &check->prepared, v->deployed));
    QN_TRY(qn_have_same_plan(&check->has_same_plan, &check->prepared, v->deployed));
    const qn_lockstep_rules rules = {
        .floats_equal = true, .subject = "the prepared model", .reference = "the int8 model"};
    return qn_lockstep_begin(&check->lockstep, &check->prepared, v->deployed, rules, finding);
}

static qn_status begin(qn_checking *c) {
    freeze_check *check = c->state;
    QN_TRY(plan_programs(&c->finding, c->verification, check));
    return qn_drift_begin(&check->drift, c->verification->deployed,
                          check->inexact.plan ? &check->inexact : &check->prepared);
}

static qn_status finish(qn_checking *c) {
    const qn_verification *v = c->verification;
    freeze_check *check = c->state;
    json_t *details = c->details;
    /* On the deployed arithmetic, the lockstep run has already failed any output that differs. */
    QN_TRY(qn_drift_judge(&c->finding, details, &check->drift, check->inexact.plan ? v->tolerance : 0));
    QN_TRY(qn_json_set(details, "worst_batch_gap", qn_json_real(check->drift.worst_batch_gap)));
    const char *arithmetic = qn_is_simulated(v->prepared) ? "simulated" : qn_deployed_arithmetic(v->prepared);
    QN_TRY(qn_json_set(details, "arithmetic", json_string(arithmetic)));
    QN_TRY(qn_json_set(details, "same_plan", json_boolean(check->has_same_plan)));
    QN_TRY(qn_json_set(details, "run_samples", json_integer(check->run_samples)));
    QN_TRY(qn_json_set(details, "proved_samples", json_integer(check->proved_samples)));
    QN_TRY(qn_json_set(details, "values", json_integer(check->lockstep.values)));
    return qn_json_set(details, "mismatches", json_integer(check->lockstep.mismatches));
}

static void release(void *state) {
    freeze_check *check = state;
    qn_lockstep_release(&check->lockstep);
    qn_drift_release(&check->drift);
    qn_program_release(&check->prepared);
    qn_program_release(&check->inexact);
    qn_graph_destroy(check->corrected);
    qn_free(check->batch.room);
}

const qn_check qn_check_freeze = {.key = "freeze",
                                  .state_size = sizeof(freeze_check),
                                  .begin = begin,
                                  .run = run_both,
                                  .after_run = add_drift,
                                  .finish = finish,
                                  .release = release};
