/* Gradient accumulation. Each batch of a step runs the same plan, which keeps a running mean of every gradient. The
 * optimizers read those, and rest until the last batch. */
#include "passes/tokens/weights.h"
#include "passes/train/optimizers.h"

/* What the batch's mean loss is a mean of. Batches count by that, so that a step is that of one large batch however the
 * tokens are dealt among them. */
static qn_value *emit_weight_of_batch(qn_cursor at, const qn_objective *objective, float shard) {
    qn_value *mask = objective->loss.def ? objective->loss.mask : objective->host.value ? NULL : qn_emit_float_mask(at);
    if (!mask) return qn_emit_scalar(at, QN_F32, 1);
    qn_value *sum = QN_EMIT(at, reduce_sum, mask);
    qn_set_int(sum->producer, "keepdims", 0);
    return shard < 1 ? QN_EMIT(at, all_reduce, qn_emit_affine(at, sum, 1 / shard, 0)) : sum;
}

static void emit_store(qn_cursor at, qn_value *state, qn_value *x) {
    qn_set_float(QN_EMIT_NODE(at, moving_average, state, x), "keep", 0);
}

/* Right after the gradient, which then need not be held to the end. */
static void accumulate(qn_node *optimizer, qn_value *old_share, qn_value *new_share) {
    enum { GRADIENT = 3 };
    qn_value *w = optimizer->in[0], *gradient = optimizer->in[GRADIENT];
    const qn_cursor at = {optimizer->graph, gradient->producer ? gradient->producer->next : optimizer, gradient->name};
    qn_value *mean = qn_graph_add_array(at.graph, w->name, ".mean_gradient", QN_F32, w->shape, NULL);
    qn_value *kept = QN_EMIT(at, mul, mean, old_share);
    emit_store(at, mean, QN_EMIT(at, add, kept, QN_EMIT(at, mul, gradient, new_share)));
    qn_node_set_input(optimizer, GRADIENT, mean);
}

qn_value *qn_accumulate_gradients(qn_graph *graph, const qn_objective *objective, float shard) {
    const qn_cursor start = {graph, graph->first, "accumulation"};
    qn_value *continues = qn_graph_add_value(graph, start.stem, ".continues");
    qn_graph_add_input(graph, (qn_port){.value = continues, .type = QN_F32, .has_shape = true});
    qn_value *so_far = qn_graph_add_array(graph, start.stem, ".weight", QN_F32, (qn_shape){0}, NULL);
    qn_value *before = QN_EMIT(start, mul, so_far, continues), *own = emit_weight_of_batch(start, objective, shard);
    qn_value *all = QN_EMIT(start, add, before, own);
    qn_value *old_share = qn_emit_ratio(start, before, all, false), *new_share = qn_emit_ratio(start, own, all, false);
    emit_store((qn_cursor){graph, NULL, start.stem}, so_far, all);
    QN_EACH_NODE (node, graph)
        if (node->op == &qn_op_optimizer) accumulate(node, old_share, new_share);
    return continues;
}
