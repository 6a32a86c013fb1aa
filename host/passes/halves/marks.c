/* Following the marks of float16 through a graph that passes have changed. */
#include <math.h>
#include <string.h>

#include "ops/if.h"
#include "ops/quantizer_rules.h"
#include "ops/spatial.h"
#include "passes/halves/halves.h"
#include "passes/passes.h"
#include "quant/stage.h"

static const char *const form_names[] = {[QN_HALVES_STORED] = "stored", [QN_HALVES_KEPT] = "kept"};

qn_halves_form qn_halves_form_of(const qn_graph *graph) {
    const char *name = qn_property_get(graph->header.metadata, QN_KEY_FLOAT16);
    for (int form = QN_HALVES_STORED; name && form < QN_COUNTOF(form_names); form++)
        if (strcmp(name, form_names[form]) == 0) return (qn_halves_form)form;
    return QN_HALVES_WIDENED;
}

bool qn_rounds_half_constants(const qn_graph *graph) {
    const qn_halves_form form = qn_halves_form_of(graph);
    return form == QN_HALVES_KEPT || (form == QN_HALVES_STORED && qn_activations_of(graph) == QN_ACTIVATIONS_FLOAT);
}

static bool has_mark(const qn_node *node, const char *mark) {
    const char *own = qn_property_get(node->metadata, QN_KEY_FLOAT16);
    return own && (!mark || strcmp(own, mark) == 0);
}

bool qn_leaves_halves(const qn_node *node) { return qn_keeps_halves(node->graph) && has_mark(node, QN_READS_HALVES); }

bool qn_has_half_marks(const qn_graph *graph) {
    QN_EACH_NODE (node, graph)
        if (has_mark(node, NULL)) return true;
    return false;
}

/* Exporters cast float16 to float16, which would be a rounding between two operators that are otherwise fused. */
static void bypass_idle_cast(qn_node *widening) {
    const qn_node *cast = qn_value_made_by(widening->in[0], &qn_op_cast);
    if (!cast || !has_mark(cast, QN_READS_HALVES) || qn_get_int(cast, "to", 0) != QN_F16) return;
    qn_value_replace_uses(widening->out[0], cast->in[0]);
    qn_node_remove(widening);
}

qn_status qn_choose_halves_form(qn_graph *graph, qn_halves_form form) {
    if (!qn_has_half_marks(graph)) return QN_OK;
    qn_property_set(graph, &graph->header.metadata, QN_KEY_FLOAT16, form_names[form]);
    if (form != QN_HALVES_KEPT) return graph->status;
    QN_EACH_NODE (node, graph)
        if (node->op == &qn_op_cast && has_mark(node, QN_COMPUTES_HALVES) && !node->out[0]->is_output)
            bypass_idle_cast(node);
    return qn_raise_opset(graph, QN_FIRST_OPSET_WITH_FP8);
}

static qn_type type_of_result(const qn_node *node, int slot) {
    const qn_op *op = node->op;
    if (op == &qn_op_if) return node->in[qn_if_slot(node, true, slot)]->type;
    if (!op || (slot > 0 && !(op->flags & QN_OP_EQUAL_OUTPUTS))) return QN_TYPE_NONE;
    if (op == &qn_op_dequantize) return QN_F32;
    return op->result_type ? op->result_type(node) : node->in[0] ? node->in[0]->type : QN_TYPE_NONE;
}

static void find_types(qn_graph *graph) {
    for (size_t i = 0; i < graph->inputs.count; i++) graph->inputs.port[i].value->type = graph->inputs.port[i].type;
    QN_EACH_NODE (node, graph)
        for (int i = 0; i < node->output_count; i++)
            if (node->out[i]) node->out[i]->type = type_of_result(node, i);
}

static bool is_wanted(const qn_halves *halves, const qn_value *value) {
    return value && value->id < halves->value_count && halves->is_wanted[value->id];
}

bool qn_computes_halves(const qn_halves *halves, const qn_node *node) {
    if (!node->op || node->op == &qn_op_if) return false;
    if (has_mark(node, NULL)) return has_mark(node, QN_COMPUTES_HALVES);
    if (node->op == &qn_op_quantize_linear) {
        QN_EACH_USE (use, node->out[0])
            if (use->node->op == &qn_op_dequantize_linear && qn_computes_halves(halves, use->node)) return true;
    }
    for (int i = 0; i < node->output_count; i++)
        if (is_wanted(halves, node->out[i]) && !node->out[i]->is_output) return true;
    return false;
}

bool qn_takes_any_float(const qn_node *node, int slot) {
    if (node->op == &qn_op_pow && slot == 1) return !qn_value_is_literal(node->in[slot]);
    return node->op == &qn_op_shape || (node->op == &qn_op_cast && !has_mark(node, NULL));
}

/* Its scale is rounded by another rule, and weights become codes as they are. A bias is stored in floats. */
static bool quantizer_reads_half(const qn_node *node, int slot) {
    return slot == QN_IN_X && (!qn_value_is_literal(node->in[slot]) || qn_quantizer_get(node).type == QN_I32);
}

bool qn_reads_half(const qn_halves *halves, const qn_node *node, int slot) {
    const qn_value *x = node->in[slot];
    const qn_op *op = node->op;
    if (!op || !x || x->id >= halves->value_count || !halves->is_float32[x->id]) return false;
    if (op == &qn_op_if) return slot > 0 && is_wanted(halves, node->out[(slot - 1) % qn_if_result_count(node)]);
    if (qn_takes_any_float(node, slot) || qn_slot_in(op->updates, slot)) return false;
    if (op == &qn_op_cast) return true;
    if (op->infer == qn_infer_quantizer && !quantizer_reads_half(node, slot)) return false;
    return qn_computes_halves(halves, node) && !(op == &qn_op_resize && slot != QN_RESIZE_X);
}

qn_status qn_find_halves(qn_halves *out, qn_graph *graph) {
    const size_t count = (size_t)graph->value_count;
    *out = (qn_halves){qn_graph_alloc(graph, count, sizeof(bool)), qn_graph_alloc(graph, count, sizeof(bool)),
                       graph->value_count};
    QN_TRY(graph->status);
    find_types(graph);
    QN_EACH_VALUE (value, graph) out->is_float32[value->id] = value->type == QN_F32;
    QN_EACH_NODE_REVERSED (node, graph)
        for (int i = 0; i < node->input_count; i++)
            if (qn_reads_half(out, node, i)) out->is_wanted[node->in[i]->id] = true;
    return QN_OK;
}

bool qn_fits_halves(const qn_tensor *tensor) {
    enum { BITS_THAT_HALVES_LACK = 0x1FFF };
    const float *values = tensor->values;
    for (int64_t i = 0, count = qn_tensor_count(tensor); i < count; i++) {
        const float size = fabsf(values[i]);
        uint32_t bits = 0;
        memcpy(&bits, &size, sizeof bits);
        const bool is_normal = size >= 0x1p-14F && size <= QN_GREATEST_HALF;
        if (is_normal ? bits & BITS_THAT_HALVES_LACK : qn_type_round(QN_F16, size) != size && !isnan(size))
            return false;
    }
    return true;
}
