#include <string.h>

#include "passes/paddle/paddle.h"
#include "passes/quantizers.h"
#include "quant/stage.h"

/* ONNX gives a zero point the type of its codes. Quantizers that share one convert it once. */
static qn_status retype_zero_point(qn_node *node, qn_type type) {
    qn_value *zero = node->in[QN_IN_ZERO];
    const qn_value *scale = node->in[QN_IN_SCALE];
    if (!scale->data || (zero && !qn_value_is_initializer(zero)))
        return qn_fail(QN_ERR_UNSUPPORTED, "its scale or zero point is not a constant, so it has no QDQ form");
    if (!zero) {
        zero = qn_graph_add_array(node->graph, node->out[0]->name, ".zero_point", type, scale->shape, NULL);
        qn_node_set_input(node, QN_IN_ZERO, zero);
        return QN_OK;
    }
    qn_tensor *converted = NULL;
    QN_TRY(qn_tensor_convert(&converted, zero->data, type));
    qn_value_set_data(zero, converted);
    qn_tensor_destroy(converted);
    return QN_OK;
}

static void make_standard(qn_node *node, const qn_op *op, int axis) {
    qn_node_set_op(node, op);
    node->attributes = NULL;
    if (axis != QN_PER_TENSOR) qn_set_int(node, "axis", axis);
}

static qn_value *emit_code(const qn_node *node, qn_type type, float code) {
    const uint8_t byte = (uint8_t)(int)code;
    return qn_graph_add_array(node->graph, node->out[0]->name, ".bound", type, (qn_shape){0}, &byte);
}

/* Bounds become a Clip on the codes: on the floats, ONNX Runtime would run the layer before it in float. */
static void clip_codes(qn_node *node, const qn_quantizer *quantizer) {
    const qn_bounds whole = qn_quantizer_of_type(quantizer->type).bounds;
    const float scale = (float)qn_tensor_get(node->in[QN_IN_SCALE]->data, 0);
    const int zero = (int)qn_tensor_get(node->in[QN_IN_ZERO]->data, 0);
    const float low = qn_quantizer_code(quantizer, quantizer->bounds.clip_min, scale, zero);
    const float high = qn_quantizer_code(quantizer, quantizer->bounds.clip_max, scale, zero);
    if (low == whole.qmin && high == whole.qmax) return;
    qn_value *codes = node->out[0], *unclipped = qn_graph_add_value(node->graph, codes->name, ".unclipped");
    const qn_cursor after = {node->graph, node->next, codes->name};
    qn_value *low_code = emit_code(node, quantizer->type, low), *high_code = emit_code(node, quantizer->type, high);
    qn_node_set_output(QN_EMIT_NODE(after, clip, unclipped, low_code, high_code), 0, codes);
    qn_node_set_output(node, 0, unclipped);
}

static qn_status export_quantizer(qn_node *node) {
    const qn_quantizer quantizer = qn_quantizer_get(node);
    const bool quantizes = node->op == &qn_op_quantize;
    if (quantizer.formula != QN_FORMULA_ONNX)
        return qn_fail(QN_ERR_UNSUPPORTED, "the formula '%s' has no QDQ form: export int8",
                       qn_formula_name(quantizer.formula));
    QN_TRY(retype_zero_point(node, quantizer.type));
    QN_TRY(node->graph->status);
    if (quantizes && (quantizer.axis != QN_PER_TENSOR || quantizer.type == QN_I32))
        return qn_fail(QN_ERR_UNSUPPORTED, "only per-tensor 8-bit activations have a QDQ form");
    make_standard(node, quantizes ? &qn_op_quantize_linear : &qn_op_dequantize_linear, quantizer.axis);
    if (quantizes) clip_codes(node, &quantizer);
    return QN_OK;
}

/* ONNX Runtime cannot load a quantized AveragePool that has this attribute, even at its default. */
static void drop_unit_dilations(qn_node *pool) {
    const qn_attribute *dilations = qn_attribute_find(pool, "dilations");
    for (size_t i = 0; dilations && i < dilations->count; i++)
        if (dilations->integers[i] != 1) return;
    qn_attribute_remove(pool, "dilations");
}

qn_status qn_export_qdq(qn_graph *graph) {
    QN_TRY(qn_to_int8(graph));
    QN_TRY(qn_infer_shapes(graph));
    QN_TRY(qn_split_fake_quant(graph));
    if (qn_quantizes_operands(graph)) {
        QN_TRY(qn_infer_shapes(graph));
        QN_TRY(qn_paddle_restate(graph));
    }
    QN_EACH_NODE (node, graph) {
        qn_status status = QN_OK;
        if (node->op == &qn_op_quantize || node->op == &qn_op_dequantize)
            status = export_quantizer(node);
        else if (strcmp(node->domain, QN_DOMAIN) == 0)
            status = qn_fail(QN_ERR_UNSUPPORTED, "ONNX has no such operator");
        else if (node->op == &qn_op_average_pool)
            drop_unit_dilations(node);
        if (status != QN_OK) return qn_fail_at(status, node);
    }
    qn_stage_set(graph, QN_STAGE_QDQ);
    return graph->status;
}
