/* Computing on the host, in float32 with ref, whatever depends only on constants. */
#include "ops/if.h"
#include "ops/spatial.h"
#include "passes/compile/planar_windows.h"
#include "passes/embedding.h"
#include "passes/passes.h"
#include "runtime/plan.h"

/* Fills an empty graph with a copy of the node, between initializers and the kept values that it lists. */
static qn_status isolate(qn_value ***results, qn_graph *graph, const qn_node *node) {
    qn_node *copy = qn_graph_copy_node(graph, NULL, node);
    *results = qn_graph_alloc(graph, (size_t)node->output_count, sizeof(qn_value *));
    QN_TRY(graph->status);
    for (int i = 0; i < node->input_count; i++)
        if (node->in[i])
            qn_node_set_input(copy, i, qn_graph_add_tensor(graph, node->in[i]->name, "", node->in[i]->data));
    for (int i = 0; i < node->output_count; i++) {
        if (!node->out[i]) continue;
        qn_value *value = (*results)[i] = qn_graph_add_value(graph, node->out[i]->name, "");
        value->type = node->out[i]->type;
        value->shape = node->out[i]->shape;
        value->is_kept = true;
        qn_node_set_output(copy, i, value);
    }
    return graph->status;
}

static qn_status read_kept_values(qn_graph *graph, qn_plan *plan) {
    QN_EACH_VALUE (value, graph) {
        qn_tensor *result = NULL;
        if (!value->is_kept) continue;
        QN_TRY(qn_plan_read_tensor(&result, plan, value));
        qn_value_set_data(value, result);
        qn_tensor_destroy(result);
    }
    return QN_OK;
}

static qn_status run_on_ref(qn_graph *graph) {
    qn_device *ref = NULL;
    qn_plan *plan = NULL;
    qn_status status = qn_make_windows_planar(graph);
    if (status == QN_OK) status = qn_assign_layouts(graph);
    if (status == QN_OK) status = qn_device_open(&ref, "ref", &(qn_device_config){.threads = 1});
    if (status == QN_OK) status = qn_plan_create(&plan, ref, graph);
    if (status == QN_OK) status = read_kept_values(graph, plan);
    qn_plan_destroy(plan);
    qn_device_close(ref);
    return status;
}

static qn_status evaluate_isolated(qn_graph *graph) {
    if (!graph->first->op->expand || !graph->first->op->expand(graph->first)) return run_on_ref(graph);
    QN_TRY(qn_infer_shapes(graph));
    QN_EACH_NODE (part, graph)
        if (!part->out[0]->data) QN_TRY(qn_evaluate_node(part));
    return QN_OK;
}

static bool needs_host(const qn_node *node) {
    if (!node->op->compute || !node->op->lower) return false;
    for (int i = 0; i < node->input_count; i++)
        if (node->in[i]->type != QN_F32) return true;
    return node->out[0]->type != QN_F32;
}

qn_status qn_evaluate_node(qn_node *node) {
    if (needs_host(node)) return node->op->compute(node);
    qn_graph *graph = NULL;
    qn_value **results = NULL;
    qn_status status = qn_graph_create(&graph, node->graph->header.opset);
    if (status == QN_OK) status = isolate(&results, graph, node);
    if (status == QN_OK) status = evaluate_isolated(graph);
    for (int i = 0; status == QN_OK && i < node->output_count; i++)
        if (node->out[i]) qn_value_set_data(node->out[i], results[i]->data);
    qn_graph_destroy(graph);
    return status;
}

static bool can_evaluate(const qn_op *op) { return op && (op->lower || op->decompose) && !op->updates; }

bool qn_is_constant_node(const qn_node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (node->in[i] && (!qn_value_is_literal(node->in[i]) || qn_value_is_updated(node->in[i]))) return false;
    return can_evaluate(node->op);
}

static bool can_fold(const qn_node *node, bool quantizers) {
    const qn_op *op = node->op;
    if (qn_is_dormant(node) || op == &qn_op_if) return false;
    if (!can_evaluate(op) || op == &qn_op_dequantize || (op->flags & QN_OP_QUANTIZATION && !quantizers)) return false;
    for (int i = 0; i < node->input_count; i++)
        if (node->in[i] && !qn_value_is_literal(node->in[i])) return false;
    if (!quantizers && qn_restates_table(node)) return false;
    /* Each copy of a broadcast parameter would be trained on its own. */
    if ((op == &qn_op_expand || op == &qn_op_tile) && qn_type_is_float(node->out[0]->type)) return false;
    return !node->out[0]->is_output && !qn_decompresses(node);
}

/* Training changes initializers but not Constant nodes, so a result of Constant nodes alone must be one too. */
static void keep_as_constant(qn_node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (node->in[i] && qn_type_is_float(node->in[i]->type) && qn_value_is_initializer(node->in[i])) return;
    if (node->out[0]->type != QN_F32) return;
    qn_node *constant = qn_emit_node(qn_before(node), &qn_op_constant, NULL, 0);
    qn_attribute_set(constant,
                     (qn_attribute){.name = "value", .type = QN_ATTRIBUTE_TENSOR, .tensor = node->out[0]->data});
    qn_node_set_output(constant, 0, node->out[0]);
}

qn_status qn_fold_node(qn_node *node) {
    const qn_status status = qn_evaluate_node(node);
    if (status != QN_OK) return needs_host(node) ? qn_fail_at(status, node) : status;
    keep_as_constant(node);
    qn_node_remove(node);
    return node->graph->status;
}

/* Shape inference has given its result the contents. */
static bool is_shape_of_constant(const qn_node *node) {
    return node->op == &qn_op_shape && qn_value_is_literal(node->in[0]) && node->out[0]->data &&
           !node->out[0]->is_output;
}

qn_status qn_fold_constants(qn_graph *graph, bool quantizers) {
    QN_EACH_NODE (node, graph) {
        if (is_shape_of_constant(node))
            qn_node_remove(node);
        else if (can_fold(node, quantizers))
            QN_TRY(qn_fold_node(node));
    }
    qn_graph_drop_dead(graph);
    return graph->status;
}

qn_status qn_fold_typed_constants(qn_graph *graph) {
    bool *wanted = qn_graph_alloc(graph, (size_t)graph->value_count, sizeof(bool));
    bool *varies = qn_graph_alloc(graph, (size_t)graph->value_count, sizeof(bool));
    QN_TRY(graph->status);
    QN_EACH_NODE (node, graph)
        for (int i = 0; i < node->input_count; i++)
            for (int k = 0; node->in[i] && (node->in[i]->is_input || varies[node->in[i]->id]) && k < node->output_count;
                 k++)
                if (node->out[k]) varies[node->out[k]->id] = true;
    QN_EACH_NODE_REVERSED (node, graph) {
        if (!node->out[0] || varies[node->out[0]->id] || !(wanted[node->out[0]->id] || needs_host(node))) continue;
        wanted[node->out[0]->id] = true;
        for (int i = 0; i < node->input_count; i++)
            if (node->in[i]) wanted[node->in[i]->id] = true;
    }
    QN_EACH_NODE (node, graph)
        if (node->out[0] && wanted[node->out[0]->id] && qn_is_constant_node(node)) QN_TRY(qn_fold_node(node));
    return QN_OK;
}
