/* Making quantizers find their ranges. Updates come last in the graph, so a run uses the scales that the run before it
 * left, and nothing waits for a reduction. */
#include "passes/passes.h"
#include "quant/quantizer.h"

static bool is_observed(const qn_node *node) { return node->op == &qn_op_fake_quant && node->in[QN_IN_RANGE]; }

static void append_update(const qn_node *node, qn_value *seen, float rate) {
    const qn_cursor end = {node->graph, NULL, ""};
    qn_node *update =
        QN_EMIT_NODE(end, update_range, node->in[QN_IN_RANGE], node->in[QN_IN_SCALE], node->in[QN_IN_ZERO], seen);
    qn_attributes_copy(update, node);
    qn_set_float(update, "rate", rate);
}

qn_status qn_track_ranges(qn_graph *graph, float rate) {
    QN_EACH_NODE (node, graph)
        if (is_observed(node)) append_update(node, qn_node_need_output(node, QN_OUT_SEEN, ".seen"), rate);
    return graph->status;
}

qn_status qn_observe_ranges(qn_graph *graph) {
    QN_TRY(qn_infer_shapes(graph));
    QN_EACH_NODE (node, graph) {
        if (node->op != &qn_op_fake_quant || qn_is_paddles(qn_quantizer_get(node).formula)) continue;
        const qn_cursor at = qn_before(node);
        const qn_bounds bounds = qn_quantizer_get(node).bounds;
        if (is_observed(node)) {
            qn_value *empty = qn_graph_add_array(graph, at.stem, ".empty", QN_F32, (qn_shape){1, {2}}, NULL);
            qn_value_set_data(node->in[QN_IN_RANGE], empty->data);
            append_update(node, QN_EMIT(at, observe, node->in[QN_IN_X]), 0);
        }
        const bool clips = qn_attribute_find(node, "clip_min") || qn_attribute_find(node, "clip_max");
        qn_value *y = clips ? QN_EMIT(at, clip, node->in[QN_IN_X]) : QN_EMIT(at, identity, node->in[QN_IN_X]);
        qn_set_float(y->producer, "min", bounds.clip_min);
        qn_set_float(y->producer, "max", bounds.clip_max);
        qn_replace_node(node, y);
    }
    return graph->status;
}
