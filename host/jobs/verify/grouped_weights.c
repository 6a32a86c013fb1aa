#include "jobs/verify/grouped_weights.h"

#include "jobs/verify/views.h"
#include "ops/groups.h"

/* The node is the plan's. Packed zero points are unpacked by the node before it. */
static qn_status view_weights(qn_view *view, const qn_program *program, const qn_node *node) {
    qn_plan *plan = program->plan;
    const qn_node *unpacks = qn_value_made_by(node->in[QN_IN_ZERO], &qn_op_dequantize_groups);
    for (size_t n = 0; n < qn_plan_node_count(plan); n++)
        if (qn_plan_node(plan, n) == node || qn_plan_node(plan, n) == unpacks) QN_TRY(qn_plan_run_node(plan, n));
    return qn_view_value(view, program, node->out[0], QN_PLAIN);
}

/* A stored table may have further columns, which nothing reads. */
static void compare_weights(qn_finding *finding, const qn_node *layer, const qn_tensor *implied,
                            const qn_tensor *stored) {
    const int64_t rows = implied->shape.dim[0], length = implied->shape.dim[1], pitch = stored->shape.dim[1];
    if (stored->shape.dim[0] != rows || pitch < length)
        qn_finding_set(finding, layer, "its weights have another size than the prepared model implies");
    for (int64_t row = 0; row < rows && !finding->failed; row++) {
        const float *ours = (const float *)implied->values + row * length;
        const float *theirs = (const float *)stored->values + row * pitch;
        int64_t i = 0;
        while (i < length && ours[i] == theirs[i]) i++;
        if (i < length)
            qn_finding_set(finding, layer, "weight %lld of row %lld is %.9g, but the prepared model implies %.9g",
                           (long long)i, (long long)row, theirs[i], ours[i]);
    }
}

static qn_status show_weights(qn_arrays *evidence, const qn_tensor *implied, const qn_tensor *stored) {
    qn_tensor *ours = NULL, *theirs = NULL;
    qn_status status = qn_tensor_create(&ours, QN_F32, implied->shape.rank, implied->shape.dim, implied->values);
    if (status == QN_OK)
        status = qn_tensor_create(&theirs, QN_F32, stored->shape.rank, stored->shape.dim, stored->values);
    if (status == QN_OK) status = qn_evidence_compare(evidence, ours, theirs);
    qn_tensor_destroy(ours);
    qn_tensor_destroy(theirs);
    return status;
}

static qn_status compare_layer(qn_finding *finding, qn_program *prepared, qn_program *deployed, const qn_node *layer) {
    const qn_node *ours = qn_grouped_operand(layer);
    const qn_node *theirs = qn_value_made_by(qn_graph_find(deployed->graph, ours->out[0]->name), ours->op);
    const qn_node *twin = theirs ? qn_value_sole_reader(theirs->out[0]) : NULL;
    if (!twin || qn_multiplies_groups(twin) != qn_multiplies_groups(layer) ||
        qn_grouped_codes_of(theirs).group_size != qn_grouped_codes_of(ours).group_size) {
        qn_finding_set(finding, layer, "the file does not compute it in the prepared model's groups and arithmetic");
        return QN_OK;
    }
    qn_view our_view = {0}, their_view = {0};
    qn_status status = view_weights(&our_view, prepared, ours);
    if (status == QN_OK) status = view_weights(&their_view, deployed, theirs);
    const qn_tensor implied = {QN_F32, ours->out[0]->shape, our_view.values};
    const qn_tensor stored = {QN_F32, theirs->out[0]->shape, their_view.values};
    if (status == QN_OK) compare_weights(finding, layer, &implied, &stored);
    if (status == QN_OK && finding->failed && finding->wants_evidence && qn_shape_equal(&implied.shape, &stored.shape))
        status = show_weights(&finding->evidence, &implied, &stored);
    qn_plan_spend(prepared->plan, ours->out[0]);
    qn_plan_spend(deployed->plan, theirs->out[0]);
    qn_free(our_view.room);
    qn_free(their_view.room);
    return status;
}

qn_status qn_compare_grouped_weights(qn_finding *finding, qn_program *prepared, qn_program *deployed) {
    QN_EACH_NODE (node, prepared->graph)
        if (qn_grouped_operand(node) && !finding->failed) QN_TRY(compare_layer(finding, prepared, deployed, node));
    return QN_OK;
}

static qn_status check_operand(qn_finding *finding, const qn_node *layer, qn_plan *plan, const qn_value *value) {
    if (qn_value_made_by(value, &qn_op_dequantize_groups)) value = value->producer->in[QN_IN_X];
    if (!value || finding->failed) return QN_OK;
    if (!qn_plan_is_constant(plan, value)) {
        qn_finding_set(finding, layer, "'%s' is not a constant, so nothing can be proved of it", value->name);
        return QN_OK;
    }
    qn_tensor *tensor = NULL;
    if (value->type == QN_F32) QN_TRY(qn_plan_read_tensor(&tensor, plan, value));
    if (tensor && !qn_tensor_is_finite(tensor))
        qn_finding_set(finding, layer, "'%s' holds NaN or infinity", value->name);
    qn_tensor_destroy(tensor);
    return QN_OK;
}

qn_status qn_check_grouped_layers(qn_finding *finding, int *layers, int *on_integers, const qn_program *deployed) {
    *layers = *on_integers = 0;
    QN_EACH_NODE (node, deployed->graph) {
        const qn_node *weights = qn_grouped_operand(node);
        for (int i = QN_IN_X; weights && i <= QN_IN_ZERO; i++)
            QN_TRY(check_operand(finding, node, deployed->plan, weights->in[i]));
        *layers += weights && node->op == &qn_op_gemm;
        *on_integers += qn_multiplies_groups(node);
    }
    return QN_OK;
}
