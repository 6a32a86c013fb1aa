/* Activation functions and their gradients. */
#include <math.h>

#include "ops/default.h"
#include "ops/rules.h"

void qn_clamp_bounds(const qn_node *node, float *low, float *high) {
    const float unbounded_below = node->op == &qn_op_relu ? 0 : -INFINITY;
    *low = node->in[1] ? (float)qn_tensor_get(node->in[1]->data, 0) : qn_get_float(node, "min", unbounded_below);
    *high = node->in[2] ? (float)qn_tensor_get(node->in[2]->data, 0) : qn_get_float(node, "max", INFINITY);
}

/* Clip also takes codes, where importing QDQ makes it part of their quantizer. */
static qn_status infer_clip(qn_node *node) {
    for (int i = 1; i <= 2; i++) QN_TRY(qn_expect_scalar(node->in[i], node->in[0]->type));
    qn_infer_set(node->out[0], node->in[0]->type, node->in[0]->shape);
    return QN_OK;
}

static bool expand_integer_clip(qn_node *node) {
    const qn_cursor at = qn_before(node);
    qn_value *x = node->in[0];
    if (x->type == QN_F32 || (qn_value_made_by(x, &qn_op_quantize_linear) && qn_value_sole_reader(x))) return false;
    if (node->in[1]) x = QN_EMIT(at, max, x, qn_emit_reshape(at, node->in[1], (qn_shape){0}));
    qn_replace_node(node, node->in[2] ? QN_EMIT(at, min, x, qn_emit_reshape(at, node->in[2], (qn_shape){0}))
                                      : QN_EMIT(at, identity, x));
    return true;
}

void qn_hard_sigmoid_line(const qn_node *node, float *alpha, float *beta) {
    *alpha = qn_get_float(node, "alpha", node->op->variant == QN_MAP_HARD_SWISH ? 1.0F / 6 : 0.2F);
    *beta = qn_get_float(node, "beta", 0.5F);
}

/* The parameters of an activation, which its gradient takes too. */
static qn_map_params activation_params(const qn_node *node) {
    qn_map_params params = {.op = node->op->variant};
    if (params.op == QN_MAP_CLIP) {
        qn_clamp_bounds(node, &params.alpha, &params.beta);
    } else {
        qn_hard_sigmoid_line(node, &params.alpha, &params.beta);
    }
    return params;
}

static qn_status lower_activation(qn_lowering *lowering, const qn_node *node) {
    QN_TRY(qn_expect_floats(node));
    qn_value *x_of_gradient = node->op->gradient ? NULL : node->in[1];
    qn_lower_map(lowering, activation_params(node), node->out[0], node->in[0], x_of_gradient, NULL);
    return QN_OK;
}

static void emit_gradient(qn_gradients *g, const qn_node *node, const qn_op *op, qn_value *dy, qn_value *x) {
    const qn_map_params params = activation_params(node);
    qn_node *made = qn_emit_node(g->at, op, QN_INPUTS(dy, x));
    qn_set_float(made, "alpha", params.alpha);
    qn_set_float(made, "beta", params.beta);
    qn_gradient_add(g, node->in[0], qn_emit_output(g->at, made));
}

/* The output tells where it clamped, so the input's memory is free after the forward pass. */
static void clamp_gradient(qn_gradients *g, qn_node *node, qn_value *dy) {
    emit_gradient(g, node, &qn_op_clip_grad, dy, node->out[0]);
}

/* These read the input: between quantizers the float output is never computed. */
static void sigmoid_gradient(qn_gradients *g, qn_node *node, qn_value *dy) {
    emit_gradient(g, node, &qn_op_sigmoid_grad, dy, node->in[0]);
}

static void hard_sigmoid_gradient(qn_gradients *g, qn_node *node, qn_value *dy) {
    emit_gradient(g, node, &qn_op_hard_sigmoid_grad, dy, node->in[0]);
}

static void hard_swish_gradient(qn_gradients *g, qn_node *node, qn_value *dy) {
    emit_gradient(g, node, &qn_op_hard_swish_grad, dy, node->in[0]);
}

static void upgrade_clip(qn_node *node, int opset) {
    (void)opset;
    qn_move_attribute_to_input(node, "min", 1);
    qn_move_attribute_to_input(node, "max", 2);
}

/* A quantizer takes over the bounds of a clamp, so they must not be the caller's to change. */
static bool has_fixed_bounds(const qn_node *node) {
    return !qn_may_follow_default(node->in[1]) && !qn_may_follow_default(node->in[2]);
}

#define NEVER_NEGATIVE (QN_OP_NEVER_NEGATIVE | QN_OP_ENDS_MASK)
#define ACTIVATION(map_op, more_flags)                                                                                 \
    .min_inputs = 1, .max_outputs = 1, .flags = QN_OP_ELEMENTWISE | (more_flags), .layout = QN_TAKES_ANY,              \
    .differentiable = QN_SLOT(0), .variant = (map_op), .lower = lower_activation

QN_FILE_OP(relu) = {.name = "Relu",
                    .kind = QN_KIND_CLAMP,
                    .max_inputs = 1,
                    ACTIVATION(QN_MAP_CLIP, NEVER_NEGATIVE),
                    .infer = qn_infer_map,
                    .gradient = clamp_gradient};
QN_FILE_OP(clip) = {.name = "Clip",
                    .kind = QN_KIND_CLAMP,
                    .max_inputs = 3,
                    .attributes = "min:f max:f",
                    ACTIVATION(QN_MAP_CLIP, 0),
                    .on_host = QN_SLOT(1) | QN_SLOT(2),
                    .infer = infer_clip,
                    .expand = expand_integer_clip,
                    .gradient = clamp_gradient,
                    .has_kind = has_fixed_bounds,
                    .upgrade = upgrade_clip};
QN_FILE_OP(sigmoid) = {.name = "Sigmoid",
                       .kind = QN_KIND_ACTIVATION,
                       .max_inputs = 1,
                       ACTIVATION(QN_MAP_SIGMOID, NEVER_NEGATIVE),
                       .infer = qn_infer_map,
                       .gradient = sigmoid_gradient};
QN_FILE_OP(hard_sigmoid) = {.name = "HardSigmoid",
                            .kind = QN_KIND_ACTIVATION,
                            .max_inputs = 1,
                            .attributes = "alpha:f beta:f",
                            ACTIVATION(QN_MAP_HARD_SIGMOID, NEVER_NEGATIVE),
                            .infer = qn_infer_map,
                            .gradient = hard_sigmoid_gradient};
QN_FILE_OP(hard_swish) = {.name = "HardSwish",
                          .kind = QN_KIND_ACTIVATION,
                          .max_inputs = 1,
                          ACTIVATION(QN_MAP_HARD_SWISH, 0),
                          .infer = qn_infer_map,
                          .gradient = hard_swish_gradient};

#define GRADIENT(map_op)                                                                                               \
    .domain = QN_DOMAIN, .min_inputs = 2, .max_inputs = 2, .max_outputs = 1, .attributes = "alpha:f beta:f",           \
    .flags = QN_OP_ELEMENTWISE, .layout = QN_TAKES_ANY, .variant = (map_op), .infer = qn_infer_map,                    \
    .lower = lower_activation

QN_FILE_OP(clip_grad) = {.name = "ClipGrad", GRADIENT(QN_MAP_CLIP_GRAD)};
QN_FILE_OP(sigmoid_grad) = {.name = "SigmoidGrad", GRADIENT(QN_MAP_SIGMOID_GRAD)};
QN_FILE_OP(hard_sigmoid_grad) = {.name = "HardSigmoidGrad", GRADIENT(QN_MAP_HARD_SIGMOID_GRAD)};
QN_FILE_OP(hard_swish_grad) = {.name = "HardSwishGrad", GRADIENT(QN_MAP_HARD_SWISH_GRAD)};
