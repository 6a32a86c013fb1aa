/* From a frozen model to standard ONNX, with QuantizeLinear and DequantizeLinear (QDQ) for its quantizers. */
#include <string.h>

#include "passes/passes.h"
#include "passes/quantize/branch_inputs.h"
#include "passes/quantize/dynamic.h"
#include "passes/quantize/embeddings.h"
#include "passes/quantize/fence.h"
#include "passes/quantize/pack_groups.h"
#include "passes/quantize/quantizers.h"
#include "quant/stage.h"

static qn_type stored_type(const qn_quantizer *quantizer) { return quantizer->is_signed ? QN_I8 : quantizer->type; }
static int stored_offset(const qn_quantizer *quantizer) { return quantizer->is_signed ? -QN_SIGNED_OFFSET : 0; }

/* ONNX gives a zero point the type of its codes. Quantizers that share one convert it once. */
static qn_status retype_zero_point(qn_node *node, const qn_quantizer *quantizer) {
    qn_value *zero = node->in[QN_IN_ZERO];
    const qn_value *scale = node->in[QN_IN_SCALE];
    const qn_type type = stored_type(quantizer);
    if (!scale->data || (zero && !qn_value_is_initializer(zero)))
        return qn_fail(QN_ERR_UNSUPPORTED, "its scale or zero point is not a constant, so it has no QDQ form");
    if (!zero) {
        zero = qn_graph_add_array(node->graph, node->out[0]->name, ".zero_point", QN_I32, scale->shape, NULL);
        qn_node_set_input(node, QN_IN_ZERO, zero);
        QN_TRY(node->graph->status);
    }
    if (zero->type == type) return QN_OK;
    qn_tensor *converted = NULL;
    qn_status status = qn_tensor_zeros(&converted, type, &zero->shape);
    for (int64_t i = 0; status == QN_OK && i < qn_tensor_count(converted); i++)
        status = qn_element_set(type, converted->values, i, qn_tensor_get(zero->data, i) + stored_offset(quantizer));
    if (status == QN_OK) qn_value_set_data(zero, converted);
    qn_tensor_destroy(converted);
    return status;
}

static void make_standard(qn_node *node, const qn_op *op, int axis) {
    qn_node_set_op(node, op);
    node->attributes = NULL;
    if (axis != QN_PER_TENSOR) qn_set_int(node, "axis", axis);
}

/* The least and the greatest code that a quantizer gives, as they are stored. */
static qn_interval code_limits(const qn_node *node, const qn_quantizer *quantizer) {
    const float scale = (float)qn_tensor_get(node->in[QN_IN_SCALE]->data, 0), offset = (float)stored_offset(quantizer);
    const int zero = (int)qn_tensor_get(node->in[QN_IN_ZERO]->data, 0) - stored_offset(quantizer);
    return (qn_interval){qn_quantizer_code(quantizer, quantizer->bounds.clip_min, scale, zero) + offset,
                         qn_quantizer_code(quantizer, quantizer->bounds.clip_max, scale, zero) + offset};
}

static qn_value *emit_code(const qn_node *node, qn_type type, float code) {
    const uint8_t byte = (uint8_t)(int)code;
    return qn_graph_add_array(node->graph, node->out[0]->name, ".bound", type, (qn_shape){0}, &byte);
}

/* With a Clip on the floats, ONNX Runtime would run the layer before it in float. */
static void clip_codes(qn_node *node, qn_type type, qn_interval limits) {
    qn_value *codes = node->out[0], *unclipped = qn_graph_add_value(node->graph, codes->name, ".unclipped");
    const qn_cursor after = {node->graph, node->next, codes->name};
    qn_value *low = emit_code(node, type, limits.low), *high = emit_code(node, type, limits.high);
    qn_node_set_output(QN_EMIT_NODE(after, clip, unclipped, low, high), 0, codes);
    qn_node_set_output(node, 0, unclipped);
}

static qn_value *emit_value_of(const qn_node *node, float code) {
    const float value = (code - (float)qn_tensor_get(node->in[QN_IN_ZERO]->data, 0)) *
                        (float)qn_tensor_get(node->in[QN_IN_SCALE]->data, 0);
    return qn_graph_add_array(node->graph, node->out[0]->name, ".bound", QN_F32, (qn_shape){0}, &value);
}

/* Runtimes that end layers in float take no Clip between a QuantizeLinear and its DequantizeLinear. One that has uint8
 * codes computes wrongly behind a Clip that only rules out the lowest of them, and rightly behind a Max. */
static void clip_floats(qn_node *node, qn_type type, qn_interval limits) {
    const qn_cursor at = {node->graph, node, node->out[0]->name};
    const bool is_open_above = limits.high == qn_quantizer_of_type(type).bounds.qmax;
    qn_value *x = node->in[QN_IN_X];
    if (is_open_above && limits.low == qn_tensor_get(node->in[QN_IN_ZERO]->data, 0))
        x = QN_EMIT(at, relu, x);
    else if (is_open_above && type == QN_U8 && limits.low == 1)
        x = QN_EMIT(at, max, x, emit_value_of(node, limits.low));
    else
        x = QN_EMIT(at, clip, x, emit_value_of(node, limits.low), emit_value_of(node, limits.high));
    qn_node_set_input(node, QN_IN_X, x);
}

/* Runtimes take the type of the codes from a zero point of zeros, which both halves of a quantizer share. */
static qn_status export_float_codes(qn_node *node, const qn_quantizer *quantizer) {
    const qn_type type = quantizer->formula->linear_type;
    qn_value *codes = node->in[QN_IN_X], *scale = node->in[QN_IN_SCALE];
    const bool quantizes = node->op == &qn_op_quantize;
    const qn_node *source = quantizes ? NULL : qn_value_made_by(codes, &qn_op_quantize_linear);
    if (!scale->data) return qn_fail(QN_ERR_UNSUPPORTED, "its scale is not a constant, so it has no QDQ form");
    qn_node_set_input(node, QN_IN_ZERO,
                      source ? source->in[QN_IN_ZERO]
                             : qn_graph_add_array(node->graph, node->out[0]->name, ".zero", type, scale->shape, NULL));
    make_standard(node, quantizes ? &qn_op_quantize_linear : &qn_op_dequantize_linear, quantizer->axis);
    if (quantizes || source) return node->graph->status;
    qn_tensor *stored = NULL;
    if (!qn_value_is_initializer(codes)) return qn_fail(QN_ERR_UNSUPPORTED, "its codes have no QDQ form");
    QN_TRY(qn_tensor_convert(&stored, codes->data, type));
    qn_value_set_data(codes, stored);
    qn_tensor_destroy(stored);
    return node->graph->status;
}

static qn_status export_quantizer(qn_node *node) {
    const qn_quantizer quantizer = qn_quantizer_get(node);
    const qn_type type = stored_type(&quantizer);
    const bool quantizes = node->op == &qn_op_quantize;
    if (quantizer.formula->linear_type) return export_float_codes(node, &quantizer);
    if (quantizer.formula != &qn_onnx_formula)
        return qn_fail(QN_ERR_UNSUPPORTED, "the formula '%s' has no QDQ form: export int8", quantizer.formula->name);
    QN_TRY(retype_zero_point(node, &quantizer));
    if (quantizes && (quantizer.axis != QN_PER_TENSOR || type == QN_I32))
        return qn_fail(QN_ERR_UNSUPPORTED, "only per-tensor 8-bit activations have a QDQ form");
    make_standard(node, quantizes ? &qn_op_quantize_linear : &qn_op_dequantize_linear, quantizer.axis);
    if (!quantizes) return QN_OK;
    const qn_bounds whole = qn_quantizer_of_type(type).bounds;
    const qn_interval limits = code_limits(node, &quantizer);
    if (limits.low != whole.qmin || limits.high != whole.qmax)
        (qn_has_float_results(node->graph) ? clip_floats : clip_codes)(node, type, limits);
    return QN_OK;
}

static qn_status store_biases_as_floats(qn_graph *graph) {
    QN_TRY(qn_infer_shapes(graph));
    QN_EACH_NODE (node, graph) {
        const qn_value *codes = node->in[QN_IN_X];
        if (node->op != &qn_op_dequantize || codes->type != QN_I32 || !qn_value_is_initializer(codes)) continue;
        QN_TRY(qn_fold_node(node));
    }
    qn_graph_drop_dead(graph);
    return graph->status;
}

/* ONNX Runtime cannot load a quantized AveragePool that has this attribute, even at its default. */
static void drop_unit_dilations(qn_node *pool) {
    const qn_attribute *dilations = qn_attribute_find(pool, "dilations");
    for (size_t i = 0; dilations && i < dilations->count; i++)
        if (dilations->integers[i] != 1) return;
    qn_attribute_remove(pool, "dilations");
}

qn_status qn_export_qdq(qn_graph *graph) {
    const qn_target *target = qn_target_for(graph);
    QN_TRY(qn_to_int8(graph));
    if (target->has_float_results) QN_TRY(store_biases_as_floats(graph));
    QN_TRY(qn_infer_shapes(graph));
    QN_TRY(qn_gather_codes(graph));
    QN_TRY(qn_infer_shapes(graph));
    QN_TRY(qn_split_fake_quant(graph));
    QN_TRY(qn_pack_grouped_weights(graph, QN_TIED_LOOKUPS_RESHAPED));
    QN_TRY(qn_export_dynamic_layers(graph));
    if (target->before_export) {
        QN_TRY(qn_infer_shapes(graph));
        QN_TRY(target->before_export(graph));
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
    if (!target->has_float_results && !target->quantizes_operands) qn_fence_float_parameters(graph);
    if (!target->has_float_results) qn_fence_interpolation(graph);
    if (target->formula->linear_type) qn_graph_drop_dead(graph);
    qn_stage_set(graph, QN_STAGE_QDQ);
    return qn_dequantize_inside_branches(graph);
}
