/* An exported model as ONNX defines it, with each float16 result rounded. */
#include "ops/branches.h"
#include "passes/halves/halves.h"
#include "passes/passes.h"

/* ONNX divides in the scale's type. A quotient beyond that type's range gets the last code either way. */
static void round_quotient(qn_node *quantize) {
    const qn_cursor at = qn_before(quantize);
    if (qn_shape_count(&quantize->in[QN_IN_SCALE]->shape) != 1) return;
    qn_value *steps = QN_EMIT(at, div, quantize->in[QN_IN_X], quantize->in[QN_IN_SCALE]);
    qn_node_set_input(quantize, QN_IN_X, qn_emit_output(at, qn_emit_round_to_half(at, steps, QN_HALF_UNBOUNDED)));
    qn_node_set_input(quantize, QN_IN_SCALE, qn_emit_scalar(at, QN_F32, 1));
}

static qn_half_peak *emit_peak(qn_cursor at, qn_value *x, const char *node) {
    qn_half_peak *peak = qn_graph_alloc(at.graph, 1, sizeof *peak);
    qn_value *greatest = QN_EMIT(at, abs_max, x);
    greatest->is_kept = true;
    if (peak) *peak = (qn_half_peak){greatest->name, node, NULL};
    return peak;
}

static bool gives_new_values(const qn_node *node) {
    const bool moves = node->op->flags & QN_OP_MOVES_CODES || node->op == &qn_op_concat;
    return !moves && node->op != &qn_op_cast && node->op != &qn_op_constant;
}

qn_status qn_round_half_results(qn_half_peak **peaks, qn_graph *graph, qn_half_rule rule) {
    qn_halves halves;
    qn_branches branches;
    if (peaks) *peaks = NULL;
    QN_TRY(qn_find_branches(&branches, &graph->pool, graph, QN_ALL_READERS));
    QN_TRY(qn_infer_shapes(graph));
    QN_TRY(qn_find_halves(&halves, graph));
    for (qn_node *node = graph->first, *next = NULL; node && graph->status == QN_OK; node = next) {
        next = node->next;
        if (!qn_computes_halves(&halves, node) || !gives_new_values(node)) continue;
        const char *name = qn_node_label(node);
        const qn_cursor after = {graph, next, name};
        if (node->op == &qn_op_quantize_linear) round_quotient(node);
        for (int i = 0; i < node->output_count; i++) {
            qn_value *y = node->out[i];
            if (!y || y->type != QN_F32) continue;
            qn_value *exact = qn_graph_add_value(graph, y->name, ".unrounded");
            qn_node_set_output(node, i, exact);
            const bool is_watched = peaks && !qn_branch_of(&branches, y)->owner && qn_shape_count(&y->shape) > 0;
            if (is_watched && (*peaks = emit_peak(after, exact, name))) peaks = &(*peaks)->next;
            qn_node_set_output(qn_emit_round_to_half(after, exact, rule), 0, y);
        }
    }
    return graph->status;
}
