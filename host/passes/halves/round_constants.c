/* What a file stores in float16 must have those values in training too, or freezing would change the model. */
#include <math.h>

#include "ops/quantizer_rules.h"
#include "passes/halves/halves.h"
#include "passes/passes.h"
#include "quant/stage.h"

static qn_status check_range(const qn_value *value) {
    for (int64_t i = 0; i < qn_tensor_count(value->data); i++) {
        const double element = qn_tensor_get(value->data, i);
        if (isfinite(element) && fabs(element) >= QN_HALF_OVERFLOW)
            return qn_fail(QN_ERR_INVALID, "'%s' holds %g, which overflows the float16 that the model keeps it in",
                           value->name, element);
    }
    return QN_OK;
}

/* Rounds the value as soon as it is known, and at once if it is a constant. */
static qn_status emit_rounded(qn_value **out, qn_graph *graph, qn_value *value, qn_half_rule rule) {
    const bool is_constant = qn_value_is_literal(value) && value->data && !qn_value_is_updated(value);
    *out = value;
    if (is_constant && qn_fits_halves(value->data)) return QN_OK;
    if (is_constant) QN_TRY(check_range(value));
    const qn_cursor at = {graph, value->producer ? value->producer->next : graph->first, value->name};
    qn_node *node = qn_emit_round_to_half(at, value, rule);
    *out = qn_graph_add_value(graph, value->name, ".float16");
    qn_node_set_output(node, 0, *out);
    QN_TRY(graph->status);
    if (!is_constant) return QN_OK;
    QN_TRY(node->op->infer(node));
    return qn_fold_node(node);
}

/* Whatever follows from a scale, such as a bias's, must follow from the rounded one. */
static qn_status round_scale(qn_graph *graph, qn_value *scale) {
    qn_value *rounded = NULL;
    QN_TRY(emit_rounded(&rounded, graph, scale, QN_HALF_AS_SCALE));
    for (const qn_use *use = scale->uses, *next = NULL; use && rounded != scale; use = next) {
        next = use->next;
        if (use->node != rounded->producer && !qn_slot_in(use->node->op->updates, use->slot))
            qn_node_set_input(use->node, use->slot, rounded);
    }
    return graph->status;
}

static bool is_quantizer(const qn_node *node) { return node->op && node->op->infer == qn_infer_quantizer; }

static qn_status round_scales(qn_graph *graph, const qn_halves *halves) {
    QN_EACH_NODE (node, graph) {
        if (!is_quantizer(node) || qn_quantizer_get(node).type == QN_I32 || !qn_computes_halves(halves, node)) continue;
        if (node->in[QN_IN_SCALE]->id < halves->value_count) QN_TRY(round_scale(graph, node->in[QN_IN_SCALE]));
    }
    return QN_OK;
}

static qn_status round_parameters(qn_graph *graph, const qn_halves *halves) {
    qn_value **rounded = qn_graph_alloc(graph, (size_t)halves->value_count, sizeof(qn_value *));
    QN_TRY(graph->status);
    QN_EACH_NODE (node, graph)
        for (int i = 0; i < node->input_count && !qn_property_get(node->metadata, QN_KEY_TEACHER); i++) {
            qn_value *x = node->in[i];
            if (!qn_reads_half(halves, node, i) || !qn_value_is_literal(x)) continue;
            if (!rounded[x->id]) QN_TRY(emit_rounded(&rounded[x->id], graph, x, QN_HALF_AS_CAST));
            qn_node_set_input(node, i, rounded[x->id]);
        }
    return graph->status;
}

qn_status qn_round_half_constants(qn_graph *graph) {
    qn_halves halves;
    bool has_quantizers = false; /* without them it stands for the float model */
    if (!qn_rounds_half_constants(graph) || qn_stage_of(graph) != QN_STAGE_CALIBRATED) return QN_OK;
    QN_EACH_NODE (node, graph) has_quantizers |= is_quantizer(node);
    if (!has_quantizers) return QN_OK;
    QN_TRY(qn_infer_shapes(graph)); /* which gives Constant nodes their contents */
    QN_TRY(qn_find_halves(&halves, graph));
    QN_TRY(round_parameters(graph, &halves));
    return round_scales(graph, &halves);
}
