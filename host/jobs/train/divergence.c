/* Where training first stopped being finite. By the time the host reads a NaN it has spread everywhere, but training
 * repeats itself bit for bit, so the run is replayed from its snapshot: in strides, by steps, and then by nodes. */
#include <inttypes.h>
#include <math.h>

#include "jobs/train/training.h"

enum { STRIDE = 32 };

/* Moves the snapshot on by `stride` steps at a time, while it stays sound and short of `end`. */
static qn_status advance(qn_training *t, int64_t stride, int64_t end) {
    qn_program *program = &t->trainer.program;
    QN_TRY(qn_snapshot_restore(&t->snapshot, program));
    for (bool is_sound = true; is_sound && t->snapshot.step + stride < end;) {
        for (int64_t i = 0; i < stride; i++) QN_TRY(qn_trainer_step(&t->trainer, t->snapshot.step + i));
        QN_TRY(qn_snapshot_capture(&is_sound, &t->snapshot, program, t->snapshot.step + stride));
    }
    return QN_OK;
}

typedef struct finding {
    const qn_value *value;
    const qn_node *node; /* NULL for an input */
    bool is_nan;
} finding;

/* A mask before Softmax holds -inf by design, so that counts only in state. */
static qn_status examine(finding *found, qn_plan *plan, const qn_value *value, const qn_node *node) {
    qn_tensor *tensor = NULL;
    if (found->value || !value || value->type != QN_F32) return QN_OK;
    QN_TRY(qn_plan_read_tensor(&tensor, plan, value));
    const float *x = tensor->values;
    for (int64_t i = 0, count = qn_tensor_count(tensor); i < count && !found->value; i++)
        if (!isfinite(x[i]) && (x[i] != -INFINITY || qn_value_is_initializer(value)))
            *found = (finding){value, node, isnan(x[i])};
    qn_tensor_destroy(tensor);
    return QN_OK;
}

static qn_status examine_results(finding *found, qn_plan *plan, const qn_node *node) {
    for (int i = 0; i < node->output_count; i++) QN_TRY(examine(found, plan, node->out[i], node));
    for (int i = 0; i < node->input_count; i++)
        if (qn_slot_in(node->op->updates, i)) QN_TRY(examine(found, plan, node->in[i], node));
    return QN_OK;
}

/* *when counts the all-reduces before the finding. A rank runs to the end, since the others need it to. */
static qn_status run_by_nodes(finding *found, int64_t *when, qn_training *t, int batch) {
    qn_program *program = &t->trainer.program;
    QN_TRY(qn_trainer_load(&t->trainer, t->snapshot.step, batch));
    for (size_t i = 0; i < program->feed_count; i++)
        QN_TRY(examine(found, program->plan, program->feeds[i].input, NULL));
    for (size_t i = 0; i < qn_plan_node_count(program->plan); i++) {
        const qn_node *node = qn_plan_node(program->plan, i);
        *when += !found->value && node->op == &qn_op_all_reduce;
        QN_TRY(qn_plan_run_node(program->plan, i));
        if (qn_plan_call_count(program->plan, i) > 0) QN_TRY(examine_results(found, program->plan, node));
    }
    return QN_OK;
}

static qn_status report(const qn_training *t, finding found) {
    const char *advice = found.value && !found.node ? "check the data" : "lower the learning rate";
    if (t->saved_step)
        qn_set_error("%s; %s holds step %" PRId64, advice, t->checkpoint_path, t->saved_step);
    else
        qn_set_error("%s", advice);
    const char *name = found.value ? found.value->name : t->snapshot.vanished_scale;
    if (!name) return qn_fail_in(QN_ERR_DIVERGED, "the loss or the weights are no longer finite");
    const char *source = found.node ? found.node->op_type : found.value ? "an input" : "a learned scale";
    const char *fault = found.is_nan ? "holds NaN" : found.value ? "is infinite" : "has fallen to 0";
    return qn_fail_in(QN_ERR_DIVERGED,
                      "training diverged in step %" PRId64 ", where the first bad tensor is '%s' (%s): it %s",
                      t->snapshot.step + 1, name, source, fault);
}

qn_status qn_training_explain_divergence(qn_training *t, int64_t steps) {
    qn_ranks *ranks = t->job->context->ranks;
    finding found = {0};
    int64_t when = 0;
    if (t->job->samples.data->is_one_pass) return report(t, found);
    QN_TRY(advance(t, STRIDE, steps));
    QN_TRY(advance(t, 1, steps));
    QN_TRY(qn_snapshot_restore(&t->snapshot, &t->trainer.program));
    for (int batch = 0; batch < t->trainer.settings.batches; batch++) QN_TRY(run_by_nodes(&found, &when, t, batch));
    /* The rank whose samples it came from speaks for all. */
    int64_t lead = -when;
    QN_TRY(qn_ranks_reduce(ranks, &lead, 1, QN_MAX_I64));
    return qn_ranks_agree(ranks, lead == -when ? report(t, found) : QN_OK);
}
