/* Computing on the host, with ref, whatever depends only on constants. */
#include "passes/passes.h"
#include "runtime/plan.h"

/* Fills an empty graph with a copy of the node between initializers and outputs. */
static qn_status isolate(qn_node **out, qn_graph *graph, const qn_node *node) {
    qn_node *copy = *out = qn_graph_copy_node(graph, NULL, node);
    for (int i = 0; i < node->input_count; i++)
        if (node->in[i])
            qn_node_set_input(copy, i, qn_graph_add_tensor(graph, node->in[i]->name, "", node->in[i]->data));
    for (int i = 0; i < node->output_count; i++) {
        if (!node->out[i]) continue;
        qn_value *value = qn_graph_add_value(graph, node->out[i]->name, "");
        value->type = node->out[i]->type;
        value->shape = node->out[i]->shape;
        value->is_kept = true;
        qn_node_set_output(copy, i, value);
    }
    QN_TRY(graph->status);
    return qn_assign_layouts(graph);
}

static qn_status read_outputs(qn_node *node, qn_plan *plan, const qn_node *copy) {
    for (int i = 0; i < node->output_count; i++) {
        qn_tensor *result = NULL;
        if (!node->out[i]) continue;
        QN_TRY(qn_plan_read_tensor(&result, plan, copy->out[i]));
        qn_value_set_data(node->out[i], result);
        qn_tensor_destroy(result);
    }
    return QN_OK;
}

qn_status qn_evaluate_node(qn_node *node) {
    qn_graph *graph = NULL;
    qn_node *copy = NULL;
    qn_device *ref = NULL;
    qn_plan *plan = NULL;
    qn_status status = qn_graph_create(&graph, node->graph->header.opset);
    if (status == QN_OK) status = isolate(&copy, graph, node);
    if (status == QN_OK) status = qn_device_open(&ref, "ref", NULL);
    if (status == QN_OK) status = qn_plan_create(&plan, ref, graph);
    if (status == QN_OK) status = read_outputs(node, plan, copy);
    qn_plan_destroy(plan);
    qn_device_close(ref);
    qn_graph_destroy(graph);
    return status;
}

/* Shape arithmetic has contents too, but they hold only for the shapes last inferred. */
static bool is_fixed(const qn_value *value) {
    return qn_value_is_initializer(value) || qn_value_made_by(value, &qn_op_constant);
}

static bool can_fold(const qn_node *node, bool quantizers) {
    const qn_op *op = node->op;
    if (!op->lower || op->updates || op == &qn_op_dequantize || (op->flags & QN_OP_QUANTIZATION && !quantizers))
        return false;
    for (int i = 0; i < node->input_count; i++)
        if (node->in[i] && !is_fixed(node->in[i])) return false;
    return !node->out[0]->is_output;
}

/* Training moves initializers and leaves Constant nodes alone, so what comes from the latter only stays one. */
static void keep_as_constant(qn_node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (node->in[i] && node->in[i]->type == QN_F32 && qn_value_is_initializer(node->in[i])) return;
    if (node->out[0]->type != QN_F32) return;
    qn_node *constant = qn_emit_node(qn_before(node), &qn_op_constant, NULL, 0);
    qn_attribute_set(constant,
                     (qn_attribute){.name = "value", .type = QN_ATTRIBUTE_TENSOR, .tensor = node->out[0]->data});
    qn_node_set_output(constant, 0, node->out[0]);
}

qn_status qn_fold_constants(qn_graph *graph, bool quantizers) {
    QN_EACH_NODE (node, graph) {
        if (!can_fold(node, quantizers)) continue;
        QN_TRY(qn_evaluate_node(node));
        keep_as_constant(node);
        qn_node_remove(node);
        QN_TRY(graph->status);
    }
    qn_graph_drop_dead(graph);
    return graph->status;
}
