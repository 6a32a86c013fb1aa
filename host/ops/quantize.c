/* Between floats and codes: the shape rule, the gradient rule and the choice of lowering for every quantizer. */
#include "ops/groups.h"
#include "ops/quantizer_rules.h"

#define LAST_E4M3_STEP 32.0F

void qn_infer_stage(qn_node *node, qn_type type, qn_shape shape) {
    qn_infer_set(node->out[QN_OUT_Y], type, shape);
    qn_infer_set(node->out[QN_OUT_MASK], QN_U8, shape);
    qn_infer_set(node->out[QN_OUT_SEEN], QN_F32, (qn_shape){1, {2}});
    qn_infer_set(node->out[QN_OUT_SUMS], QN_I32, shape);
}

/* A range to follow, and the outputs that training and calibration add. */
static qn_status check_observation(const qn_node *node, const qn_quantizer *quantizer) {
    const bool observes = node->in[QN_IN_RANGE] || node->out[QN_OUT_SEEN];
    QN_TRY(qn_expect(node->in[QN_IN_RANGE], QN_F32, (qn_shape){1, {2}}));
    if (observes && (quantizer->axis != QN_PER_TENSOR || !node->in[QN_IN_ZERO]))
        return qn_fail(QN_ERR_INVALID, "an observed range needs one scale and one zero point");
    if (observes && !qn_formula_is_calibrated(quantizer->formula))
        return qn_fail(QN_ERR_INVALID, "the formula '%s' has no range and only one output", quantizer->formula->name);
    if (quantizer->formula->has_float_codes && (node->out[QN_OUT_SEEN] || node->out[QN_OUT_MASK]))
        return qn_fail(QN_ERR_INVALID, "the formula '%s' has only one output", quantizer->formula->name);
    return QN_OK;
}

qn_status qn_infer_quantizer(qn_node *node) {
    const qn_value *x = node->in[QN_IN_X];
    const int halves = node->op->variant;
    QN_TRY(qn_quantizer_check(node));
    const qn_quantizer quantizer = qn_quantizer_get(node);
    if (quantizer.axis < QN_PER_TENSOR) return qn_fail(QN_ERR_INVALID, "axis %d is negative", quantizer.axis);
    QN_TRY(qn_check_scaling(node, &quantizer));
    if (quantizer.formula->scaling == QN_SCALING_LIMITS) {
        /* x may have any type. If it holds codes already, they stand for values of the limits' type. */
        qn_infer_set(node->out[0], qn_type_is_code(x->type) ? node->in[QN_FQ_INPUT_LOW]->type : x->type, x->shape);
        return QN_OK;
    }
    if (halves & QN_TO_CODES || quantizer.formula->has_float_codes) QN_TRY(qn_expect_type(x, QN_F32));
    if (halves & QN_TO_CODES) QN_TRY(check_observation(node, &quantizer));
    qn_infer_stage(node, halves & QN_FROM_CODES ? QN_F32 : quantizer.type, x->shape);
    return QN_OK;
}

/* Codes in floats come without a mask, so x tells where they saturate: from half a step beyond the greatest code. */
static qn_value *emit_unless_saturated(qn_cursor at, const qn_node *node, const qn_quantizer *quantizer, qn_value *dy) {
    const float limit = quantizer->bounds.qmax + LAST_E4M3_STEP / 2;
    qn_value *scale = node->in[QN_IN_SCALE];
    if (quantizer->axis != QN_PER_TENSOR)
        scale = qn_emit_along_axis(at, scale, quantizer->axis, node->in[QN_IN_X]->shape.rank);
    qn_value *dx = QN_EMIT(at, clip_grad, dy, QN_EMIT(at, div, node->in[QN_IN_X], scale));
    qn_set_float(dx->producer, "alpha", -limit);
    qn_set_float(dx->producer, "beta", limit);
    return dx;
}

/* The straight-through estimator: rounding counts as the identity. A Quantize and its Dequantize each pass the gradient
 * on unscaled, which is right for the pair. Between limits, the slope is the ratio of the two intervals' widths, and
 * outside them 0; the limits themselves are not trained. */
void qn_quantizer_gradient(qn_gradients *gradients, qn_node *node, qn_value *dy) {
    const qn_quantizer quantizer = qn_quantizer_get(node);
    const qn_cursor at = gradients->at;
    qn_value *const *in = node->in;
    if (quantizer.formula->scaling == QN_SCALING_LIMITS) {
        qn_value *slope = QN_EMIT(at, level_slope, in[QN_FQ_X], in[QN_FQ_INPUT_LOW], in[QN_FQ_INPUT_HIGH]);
        qn_value *width = QN_EMIT(at, sub, in[QN_FQ_OUTPUT_HIGH], in[QN_FQ_OUTPUT_LOW]);
        dy = QN_EMIT(at, mul, dy, QN_EMIT(at, mul, slope, width));
    } else if (quantizer.masked && node->op->variant & QN_TO_CODES) {
        dy = quantizer.formula->has_float_codes
                 ? emit_unless_saturated(at, node, &quantizer, dy)
                 : QN_EMIT(at, mask, qn_node_need_output(node, QN_OUT_MASK, ".pass"), dy);
    }
    qn_gradient_add(gradients, node->in[QN_IN_X], dy);
}

static qn_status quantize_params(qn_quantize_params *params, const qn_node *node, qn_type code_type) {
    static const qn_type code_types[] = {
        [QN_CODE_U8] = QN_U8, [QN_CODE_I8] = QN_I8, [QN_CODE_I32] = QN_I32, [QN_CODE_F32] = QN_F32};
    const qn_value *x = node->in[QN_IN_X];
    const qn_quantizer quantizer = qn_quantizer_get(node);
    *params = (qn_quantize_params){.count = qn_value_count(x), .channels = 1, .inner = 1, .bounds = quantizer.bounds};
    if (quantizer.axis != QN_PER_TENSOR) {
        params->channels = (int)x->shape.dim[quantizer.axis];
        params->inner = (int)qn_strides_of(&x->shape, x->layout).of[quantizer.axis];
    }
    for (; params->code_type < QN_COUNTOF(code_types); params->code_type++)
        if (code_types[params->code_type] == code_type) return QN_OK;
    return qn_fail(QN_ERR_UNSUPPORTED, "codes of type %s are not supported", qn_type_name(code_type));
}

static qn_status lower_onnx_formula(qn_lowering *lowering, const qn_node *node, bool to_codes) {
    qn_value *const *in = node->in, *const *out = node->out;
    qn_quantize_params params;
    QN_TRY(quantize_params(&params, node, (to_codes ? out[QN_OUT_Y] : in[QN_IN_X])->type));
    if (to_codes)
        QN_LOWER(lowering, QUANTIZE, .quantize = params, out[QN_OUT_Y], out[QN_OUT_MASK], out[QN_OUT_SEEN],
                 in[QN_IN_SCALE], in[QN_IN_ZERO], in[QN_IN_X]);
    else
        QN_LOWER(lowering, DEQUANTIZE, .quantize = params, out[0], in[QN_IN_X], in[QN_IN_SCALE], in[QN_IN_ZERO]);
    return QN_OK;
}

/* Codes of an integer type need a tensor of their own, so a node with those has only one half by now. */
qn_status qn_lower_quantizer(qn_lowering *lowering, const qn_node *node) {
    const qn_formula *formula = qn_formula_of(node);
    const bool to_codes = node->op->variant == QN_TO_CODES;
    if (formula->has_float_codes) return qn_lower_as_maps(lowering, node);
    if (formula->granularity == QN_GRANULARITY_GROUP) return qn_lower_grouped_quantizer(lowering, node);
    if (formula->kernels) return (to_codes ? formula->kernels->quantize : formula->kernels->dequantize)(lowering, node);
    return lower_onnx_formula(lowering, node, to_codes);
}

QN_FILE_OP(quantize) = {.name = "Quantize", QN_QUANTIZE_RULES};
QN_FILE_OP(dequantize) = {.name = "Dequantize", QN_DEQUANTIZE_RULES};

/* Compiling splits it into a Quantize and a Dequantize. */
QN_FILE_OP(fake_quant) = {
    .name = "FakeQuant",
    .domain = QN_DOMAIN,
    .min_inputs = 2,
    .max_inputs = 4,
    .max_outputs = 2,
    .attributes = QN_QUANTIZER_ATTRIBUTES,
    .flags = QN_OP_QUANTIZATION,
    .differentiable = QN_SLOT(QN_IN_X),
    .variant = QN_BOTH_HALVES,
    .infer = qn_infer_quantizer,
    .gradient = qn_quantizer_gradient,
};

static qn_status infer_mask(qn_node *node) {
    QN_TRY(qn_expect_type(node->in[0], QN_U8));
    QN_TRY(qn_expect(node->in[1], QN_F32, node->in[0]->shape));
    qn_infer_set(node->out[0], QN_F32, node->in[0]->shape);
    return QN_OK;
}

static qn_status lower_mask(qn_lowering *lowering, const qn_node *node) {
    const qn_mask_params params = {qn_value_count(node->out[0])};
    QN_LOWER(lowering, MASK, .mask = params, node->out[0], node->in[1], node->in[0])->may_overwrite = node->in[1];
    return QN_OK;
}

/* Takes a straight-through mask and x. Gives x where the mask is set, and 0 elsewhere. */
QN_FILE_OP(mask) = {
    .name = "Mask",
    .domain = QN_DOMAIN,
    .min_inputs = 2,
    .max_inputs = 2,
    .max_outputs = 1,
    .layout = QN_NEEDS_SAME,
    .infer = infer_mask,
    .lower = lower_mask,
};
