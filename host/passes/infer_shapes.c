#include "passes/passes.h"

enum { PROBE_BATCH = 2, PROBE_SIZE = 224 };

static qn_status check_host_inputs(const qn_node *node) {
    for (int i = 0; i < node->input_count; i++)
        if (node->in[i] && !node->in[i]->data && qn_slot_in(node->op->on_host, i))
            return qn_fail(QN_ERR_UNSUPPORTED, "'%s' must be a constant, or follow from shapes", node->in[i]->name);
    return QN_OK;
}

/* Floats are left alone: they may be parameters, which change. */
static bool is_shape_arithmetic(const qn_node *node) {
    const qn_value *y = node->out[0];
    if (!y || y->data || y->type != QN_I64 || node->op == &qn_op_openvino_fake_quantize) return false;
    for (int i = 0; i < node->input_count; i++)
        if (node->in[i] && !node->in[i]->data) return false;
    return true;
}

static qn_status infer_node(qn_node *node) {
    for (int i = 0; i < node->output_count; i++)
        if (node->out[i]) qn_value_set_data(node->out[i], NULL);
    QN_TRY(check_host_inputs(node));
    QN_TRY(node->op->infer(node));
    for (int i = 0; i < node->output_count; i++) {
        qn_shape checked;
        if (node->out[i]) QN_TRY(qn_shape_init(&checked, node->out[i]->shape.rank, node->out[i]->shape.dim));
    }
    return is_shape_arithmetic(node) ? qn_evaluate_node(node) : QN_OK;
}

static qn_status shape_inputs(const qn_graph *graph) {
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const qn_port *port = &graph->inputs.port[i];
        if (!port->has_shape && !port->has_example)
            return qn_fail(QN_ERR_UNSUPPORTED, "input '%s' declares no shape", port->value->name);
        qn_shape shape = port->has_example ? port->example : port->shape;
        for (int d = 0; d < shape.rank; d++)
            if (shape.dim[d] < 0) shape.dim[d] = d == 0 ? PROBE_BATCH : PROBE_SIZE;
        QN_TRY(qn_shape_init(&port->value->shape, shape.rank, shape.dim));
        port->value->type = port->type;
    }
    return QN_OK;
}

qn_status qn_infer_shapes(qn_graph *graph) {
    QN_TRY(graph->status);
    QN_TRY(qn_graph_check_supported(graph));
    QN_TRY(shape_inputs(graph));
    QN_EACH_NODE (node, graph) {
        const qn_status status = infer_node(node);
        if (status != QN_OK) return qn_fail_at(status, node);
    }
    return QN_OK;
}
