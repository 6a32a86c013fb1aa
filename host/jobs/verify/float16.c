/* A file that keeps float16, with each result rounded as ONNX defines it, against quench's run, which rounds none of
 * them. A runtime lies between the two, since it need not round inside the operators that it fuses. */
#include <math.h>
#include <stdio.h>

#include "jobs/verify/other_run.h"
#include "jobs/verify/views.h"
#include "ops/if.h"
#include "passes/halves/halves.h"
#include "passes/layer.h"
#include "passes/quantize/placement.h"

typedef struct rounded_run {
    qn_program program;
    float *outputs;
} rounded_run;

typedef struct float16_check {
    rounded_run as_written, unbounded; /* the second only once something has overflowed */
    qn_half_peak *peaks;
    qn_graph *for_gate;
    float *ours;
    qn_tally tally;
    qn_view batch;
    json_t *overflows; /* the greatest magnitude, by the name of each node that has overflowed */
} float16_check;

static qn_status plan_run(rounded_run *run, qn_half_peak **peaks, const qn_verification *v, qn_half_rule rule) {
    qn_program *program = &run->program;
    QN_TRY(qn_program_begin(program, v->int8, &v->job->samples, v->deployed->batch));
    program->context = v->job->context;
    QN_TRY(qn_graph_blame(v->int8, qn_round_half_results(peaks, program->graph, rule)));
    QN_TRY(qn_program_plan(program, v->job->context->device, (qn_compile_config){0}));
    run->outputs = qn_alloc(qn_output_count(v->deployed), sizeof(float));
    return run->outputs ? QN_OK : QN_ERR_NO_MEMORY;
}

static qn_status run_batch(rounded_run *run, const qn_verification *v, qn_view *batch) {
    QN_TRY(qn_share_batch(&run->program, v->deployed, batch));
    QN_TRY(qn_plan_run(run->program.plan));
    return qn_read_outputs(run->outputs, &run->program);
}

/* Gives the first node that has overflowed in this run, or NULL. */
static qn_status note_overflows(const qn_half_peak **first, const float16_check *check) {
    const qn_program *program = &check->as_written.program;
    *first = NULL;
    for (const qn_half_peak *peak = check->peaks; peak; peak = peak->next) {
        const qn_value *value = qn_graph_find(program->graph, peak->value);
        float greatest = 0;
        if (value) QN_TRY(qn_plan_read(&greatest, program->plan, value, QN_PLAIN));
        if (greatest < QN_HALF_OVERFLOW) continue;
        if (!*first) *first = peak;
        const double earlier = json_real_value(json_object_get(check->overflows, peak->node));
        QN_TRY(qn_json_set(check->overflows, peak->node, qn_json_real(fmax(earlier, greatest))));
    }
    return QN_OK;
}

static bool are_equal(const float *a, const float *b, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (a[i] != b[i] && !(isnan(a[i]) && isnan(b[i]))) return false;
    return true;
}

/* Many an overflow does no harm, such as that of a mask before a softmax. One does if the outputs are not those that
 * float16 would give if its range had no end. The branches of an If are not watched, so they are always tried. */
static qn_status judge_overflows(qn_finding *finding, float16_check *check, const qn_verification *v) {
    const qn_half_peak *first = NULL;
    QN_TRY(note_overflows(&first, check));
    if (finding->failed || (!first && !qn_graph_has_if(v->int8))) return QN_OK;
    if (!check->unbounded.outputs) QN_TRY(plan_run(&check->unbounded, NULL, v, QN_HALF_UNBOUNDED));
    QN_TRY(run_batch(&check->unbounded, v, &check->batch));
    if (are_equal(check->as_written.outputs, check->unbounded.outputs, qn_output_count(v->deployed))) return QN_OK;
    if (!first) {
        qn_finding_set(finding, NULL, "a result in a branch of an If overflows float16, and that changes the outputs");
        return QN_OK;
    }
    qn_finding_set(finding, NULL,
                   "its result reaches %g, which overflows float16, and that changes the outputs; keep this part "
                   "of the float model in float32",
                   json_real_value(json_object_get(check->overflows, first->node)));
    snprintf(finding->layer, sizeof finding->layer, "%s", first->node);
    return QN_OK;
}

static qn_status begin(qn_checking *c) {
    const qn_verification *v = c->verification;
    float16_check *check = c->state;
    QN_TRY(qn_json_set(c->details, "overflows", check->overflows = json_object()));
    QN_TRY(plan_run(&check->as_written, &check->peaks, v, QN_HALF_AS_CAST));
    check->ours = qn_alloc(qn_output_count(v->deployed), sizeof(float));
    if (!check->ours) return QN_ERR_NO_MEMORY;
    return qn_tally_begin(&check->tally, (qn_observation){.program = v->deployed, .has_reference = true});
}

static qn_status compare_batch(qn_checking *c, int samples) {
    const qn_verification *v = c->verification;
    float16_check *check = c->state;
    QN_TRY(qn_read_outputs(check->ours, v->deployed));
    QN_TRY(run_batch(&check->as_written, v, &check->batch));
    QN_TRY(qn_tally_add(&check->tally, check->as_written.outputs, check->ours, samples));
    return judge_overflows(&c->finding, check, v);
}

static qn_status finish(qn_checking *c) {
    float16_check *check = c->state;
    const qn_verification *v = c->verification;
    int batch = v->deployed->batch;
    QN_TRY(qn_graph_clone(&check->for_gate, v->int8));
    QN_TRY(qn_fit_model(check->for_gate, &v->job->samples, &batch));
    QN_TRY(qn_round_half_results(NULL, check->for_gate, QN_HALF_AS_CAST));
    QN_EACH_NODE (node, check->for_gate) /* or evaluating it would warn of them */
        if (qn_is_layer(node)) qn_property_set(node->graph, &node->metadata, QN_KEY_WHY_FLOAT, "it is simulated");
    const qn_other_run run = {.where = "float16",
                              .stage = "evaluating in float16",
                              .against_ours = qn_tally_score(&check->tally),
                              .against_float = &v->across->in_float16,
                              .model = check->for_gate};
    QN_TRY(qn_describe_other_run(c->details, &run.against_ours));
    return qn_gate_other_run(&c->finding, c->details, v, &run);
}

static void release_run(rounded_run *run) {
    qn_program_release(&run->program);
    qn_free(run->outputs);
}

static void release(void *state) {
    float16_check *check = state;
    release_run(&check->as_written);
    release_run(&check->unbounded);
    qn_graph_destroy(check->for_gate);
    qn_free(check->ours);
    qn_free(check->batch.room);
}

const qn_check qn_check_float16 = {.key = "float16",
                                   .state_size = sizeof(float16_check),
                                   .begin = begin,
                                   .after_run = compare_batch,
                                   .finish = finish,
                                   .release = release};
