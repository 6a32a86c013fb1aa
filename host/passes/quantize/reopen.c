/* From a QDQ model back to a calibrated one. Each quantizer stays where it is, with the scale that it has. */
#include "ops/spatial.h"
#include "passes/compile/import_fp8.h"
#include "passes/layer.h"
#include "passes/passes.h"
#include "passes/quantize/color_input.h"
#include "passes/quantize/dynamic.h"
#include "passes/quantize/embeddings.h"
#include "passes/quantize/placement.h"
#include "passes/quantize/quantize_parameters.h"
#include "passes/quantize/quantizers.h"
#include "passes/quantize/safe_pairs.h"
#include "quant/stage.h"

qn_status qn_check_no_placement(const qn_graph *graph, const qn_options *options) {
    static const char *const keys[] = {"weight-bits",  "act-bits",  "layer-weight-bits", "layer-act-bits",
                                       "weight-range", "act-range", "op-types",          "skip",
                                       "activations",  "group-size"};
    const qn_target *target = NULL;
    QN_TRY(qn_target_of(&target, graph));
    const char *refused = qn_option_is(options, "reduce-range", "true") ? "reduce-range" : NULL;
    for (int i = 0; i < QN_COUNTOF(keys); i++)
        if (qn_option_given(options, keys[i])) refused = keys[i];
    if (qn_option_given(options, "target") && !qn_option_is(options, "target", target->name))
        refused = "another target";
    if (qn_option_given(options, "number-format") && !qn_option_is(options, "number-format", qn_number_format(target)))
        refused = "another number format";
    if (refused)
        return qn_fail(QN_ERR_INVALID, "a %s model keeps its own quantizers: for %s, start from the float model",
                       qn_stage_of(graph) == QN_STAGE_QDQ ? "QDQ" : "prepared", refused);
    return QN_OK;
}

static bool is_same_constant(const qn_value *a, const qn_value *b) {
    return a && b && a->data && b->data && qn_tensor_equal(a->data, b->data);
}

/* The Dequantize takes over the work of the Quantize before it. */
static qn_status join_pair(qn_node *dequantize, const qn_node *quantize) {
    if (!is_same_constant(dequantize->in[QN_IN_SCALE], quantize->in[QN_IN_SCALE]) ||
        (qn_formula_of(quantize)->has_zero_point &&
         !is_same_constant(dequantize->in[QN_IN_ZERO], quantize->in[QN_IN_ZERO])))
        return qn_fail(QN_ERR_UNSUPPORTED, "it does not have the constant scale and zero point that made its codes");
    qn_quantizer quantizer = qn_quantizer_get(quantize);
    quantizer.is_signed = quantize->out[0]->type != quantizer.type; /* the importer has shifted it */
    quantizer.masked = true;
    if (quantizer.axis == QN_PER_TENSOR)
        qn_property_set(dequantize->graph, &dequantize->metadata, QN_KEY_RANGE_CLAMPS, "true");
    qn_node_set_input(dequantize, QN_IN_X, quantize->in[QN_IN_X]);
    dequantize->attributes = NULL;
    qn_quantizer_set(dequantize, &quantizer);
    return QN_OK;
}

/* The codes become float parameters. Their quantizer is no wider than the greatest code, so 4-bit weights stay so. */
static qn_status restore_floats(qn_node *dequantize) {
    const qn_value *codes = dequantize->in[QN_IN_X];
    qn_quantizer quantizer = qn_quantizer_get(dequantize);
    double greatest = 1;
    QN_TRY(qn_evaluate_node(dequantize));
    qn_value *floats = qn_graph_add_tensor(dequantize->graph, codes->name, ".float", dequantize->out[0]->data);
    qn_value_set_data(dequantize->out[0], NULL);
    for (int64_t i = 0; quantizer.type == QN_I8 && i < qn_tensor_count(codes->data); i++)
        greatest = QN_MAX(greatest, QN_MAX(qn_tensor_get(codes->data, i), -qn_tensor_get(codes->data, i)));
    if (quantizer.type == QN_I8 && greatest <= INT8_MAX)
        quantizer.bounds.qmin = -(quantizer.bounds.qmax = (float)greatest);
    qn_node_set_input(dequantize, QN_IN_X, floats);
    dequantize->attributes = NULL;
    qn_quantizer_set(dequantize, &quantizer);
    return QN_OK;
}

static qn_status reopen_quantizer(qn_node *node) {
    const qn_node *quantize = qn_value_made_by(node->in[QN_IN_X], &qn_op_quantize);
    if (!quantize && !(node->in[QN_IN_X]->data && node->in[QN_IN_SCALE]->data))
        return qn_fail(QN_ERR_UNSUPPORTED, "its codes come from neither a QuantizeLinear nor a constant");
    QN_TRY(quantize ? join_pair(node, quantize) : restore_floats(node));
    qn_node_set_op(node, &qn_op_fake_quant);
    return node->graph->status;
}

/* An export for a target with float results stores the bias as floats that are multiples of its scale. A quantizer
 * keeps them so in training. */
static void reopen_float_bias(qn_node *layer) {
    const qn_node *input = qn_value_made_by(layer->in[QN_LAYER_X], &qn_op_fake_quant);
    const qn_value *bias = layer->in[QN_LAYER_BIAS];
    if (input && qn_value_made_by(layer->in[QN_LAYER_WEIGHTS], &qn_op_fake_quant) && bias &&
        qn_value_is_initializer(bias))
        qn_quantize_bias(layer, input->in[QN_IN_SCALE]);
}

/* A DequantizeLinear that reads the codes, moved up so that it precedes all their other readers; or NULL. */
static qn_node *dequantizer_of(const qn_value *codes) {
    qn_node *node = codes->producer ? qn_value_first_reader(codes, &qn_op_dequantize_linear) : NULL;
    if (!node || node->in[QN_IN_SCALE]->producer || (node->in[QN_IN_ZERO] && node->in[QN_IN_ZERO]->producer))
        return NULL;
    qn_node_move(node, codes->producer->next);
    return node;
}

/* An export may pool codes, or pad them with their zero point. Such a node goes between two quantizers again. */
static void reopen_mover(qn_node *node) {
    const qn_cursor at = qn_before(node);
    const qn_node *dequantize = qn_value_first_reader(node->out[0], &qn_op_dequantize_linear);
    if (!dequantize) return;
    qn_value *scale = dequantize->in[QN_IN_SCALE], *zero = dequantize->in[QN_IN_ZERO], *codes = node->in[0];
    if (!zero || !qn_value_is_initializer(scale) || !qn_value_is_initializer(zero) ||
        (node->op == &qn_op_pad && !is_same_constant(node->in[QN_PAD_VALUE], zero)))
        return;
    qn_node *earlier = dequantizer_of(codes);
    qn_node_set_input(node, 0, earlier ? earlier->out[0] : QN_EMIT(at, dequantize_linear, codes, scale, zero));
    if (node->op == &qn_op_pad) qn_node_set_input(node, QN_PAD_VALUE, NULL);
    qn_value *moved_codes = node->out[0], *moved = qn_emit_output(at, node);
    const qn_cursor after = {node->graph, node->next, at.stem};
    qn_node_set_output(QN_EMIT_NODE(after, quantize_linear, moved, scale, zero), 0, moved_codes);
}

/* Leaves no reader of codes but their DequantizeLinear, where the export had others. */
static void reopen_readers_of_codes(qn_graph *graph) {
    QN_EACH_NODE_REVERSED (node, graph)
        if (node->op == &qn_op_pad || node->op == &qn_op_max_pool) reopen_mover(node);
    QN_EACH_NODE (node, graph) {
        const qn_node *dequantize = node->op == &qn_op_shape ? dequantizer_of(node->in[0]) : NULL;
        if (dequantize) qn_node_set_input(node, 0, dequantize->out[0]);
    }
}

qn_status qn_reopen(qn_graph *graph, const qn_options *options) {
    const qn_target *target = NULL;
    QN_TRY(qn_target_of(&target, graph));
    QN_TRY(qn_check_no_placement(graph, options));
    if (target->formula != &qn_onnx_formula && target->formula != &qn_fp8_formula)
        return qn_fail(QN_ERR_UNSUPPORTED, "an export for '%s' cannot be trained: use the prepared model",
                       target->name);
    if (qn_activations_of(graph) == QN_ACTIVATIONS_FLOAT)
        return qn_fail(QN_ERR_UNSUPPORTED,
                       "packed weights cannot be trained or quantized again: use the prepared model");
    QN_TRY(qn_import_dynamic_layers(graph));
    QN_TRY(qn_gather_dequantized(graph));
    reopen_readers_of_codes(graph);
    QN_TRY(qn_simplify(graph));
    qn_narrow_color_inputs(graph);
    QN_TRY(qn_import_fp8(graph, false));
    QN_TRY(qn_import_qdq(graph));
    QN_EACH_NODE (node, graph) {
        const qn_status status = node->op == &qn_op_dequantize ? reopen_quantizer(node) : QN_OK;
        if (status != QN_OK) return qn_fail_at(status, node);
    }
    if (qn_has_float_results(graph))
        QN_EACH_NODE (node, graph)
            if (qn_is_layer(node)) reopen_float_bias(node);
    QN_TRY(qn_widen_saturating_scales(graph, target));
    qn_graph_drop_dead(graph);
    qn_stage_set(graph, QN_STAGE_CALIBRATED);
    return qn_infer_shapes(graph);
}
