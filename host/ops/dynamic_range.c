/* Ranges that each run finds anew: our range rule, and ONNX's operator that also applies it. */
#include "ops/dynamic_range.h"

#include "ops/rules.h"
#include "quant/quantizer.h"

static qn_status infer_range(qn_node *node) {
    qn_infer_set(node->out[QN_RANGE_SCALE], QN_F32, (qn_shape){0});
    qn_infer_set(node->out[QN_RANGE_ZERO], QN_I32, (qn_shape){0});
    qn_infer_set(node->out[QN_RANGE_SEEN], QN_F32, (qn_shape){1, {2}});
    return qn_expect_floats(node);
}

/* The kernels write all three outputs. */
static bool complete_outputs(qn_node *node) {
    if (node->out[QN_RANGE_ZERO] && node->out[QN_RANGE_SEEN]) return false;
    qn_node_need_output(node, QN_RANGE_ZERO, ".zero_point");
    qn_node_need_output(node, QN_RANGE_SEEN, ".seen");
    return true;
}

static qn_status lower_range(qn_lowering *lowering, const qn_node *node) {
    const qn_observe_params all = {qn_value_count(node->in[0])};
    const qn_dynamic_range_params codes = {UINT8_MAX};
    qn_value *seen = node->out[QN_RANGE_SEEN];
    if (all.count > 0)
        QN_LOWER(lowering, OBSERVE, .observe = all, seen, node->in[0]);
    else
        qn_lower_copy(lowering, qn_whole_region(seen), (qn_region){0}, &seen->shape);
    QN_LOWER(lowering, DYNAMIC_RANGE, .dynamic_range = codes, node->out[QN_RANGE_SCALE], node->out[QN_RANGE_ZERO],
             seen);
    return QN_OK;
}

/* Gives the scale and the int32 zero point with which uint8 codes just cover a tensor's values and 0. */
QN_FILE_OP(dynamic_range) = {
    .name = "DynamicRange",
    .domain = QN_DOMAIN,
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 3,
    .flags = QN_OP_QUANTIZATION | QN_OP_EXACT | QN_OP_TAKES_EMPTY,
    .layout = QN_NEEDS_SAME,
    .infer = infer_range,
    .expand = complete_outputs,
    .lower = lower_range,
};

static qn_status infer_quantize(qn_node *node) {
    qn_infer_set(node->out[0], QN_U8, node->in[0]->shape);
    qn_infer_set(node->out[1], QN_F32, (qn_shape){0});
    qn_infer_set(node->out[2], QN_U8, (qn_shape){0});
    return qn_expect_floats(node);
}

static bool expand_quantize(qn_node *node) {
    const qn_cursor at = qn_before(node);
    const qn_quantizer quantizer = qn_quantizer_of_type(QN_U8);
    qn_node *range = QN_EMIT_NODE(at, dynamic_range, node->in[0]);
    qn_value *scale = qn_node_need_output(node, 1, ".scale"), *stored = qn_node_need_output(node, 2, ".zero_point");
    qn_node_set_output(range, QN_RANGE_SCALE, scale);
    complete_outputs(range);
    qn_node_set_output(qn_emit_cast(at, range->out[QN_RANGE_ZERO], QN_U8)->producer, 0, stored);
    qn_node *quantize = QN_EMIT_NODE(at, quantize, node->in[0], scale, range->out[QN_RANGE_ZERO]);
    qn_quantizer_set(quantize, &quantizer);
    qn_replace_node(node, qn_emit_output(at, quantize));
    return true;
}

QN_FILE_OP(dynamic_quantize_linear) = {
    .name = "DynamicQuantizeLinear",
    .min_inputs = 1,
    .max_inputs = 1,
    .max_outputs = 3,
    .flags = QN_OP_QUANTIZATION,
    .infer = infer_quantize,
    .expand = expand_quantize,
};
