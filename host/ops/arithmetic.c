/* Elementwise arithmetic, with broadcasting. */
#include "ops/rules.h"

static qn_status lower_arithmetic(qn_lowering *lowering, const qn_node *node) {
    QN_TRY(qn_expect_floats(node));
    const qn_map_params params = {
        .op = node->op->variant, .alpha = qn_get_float(node, "alpha", 1), .beta = qn_get_float(node, "beta", 0)};
    qn_lower_map(lowering, params, node->out[0], node->in[0], node->in[1], NULL);
    return QN_OK;
}

static double combine(const double *operand, const void *op) {
    switch (((const qn_op *)op)->variant) {
    case QN_MAP_ADD: return operand[0] + operand[1];
    case QN_MAP_SUB: return operand[0] - operand[1];
    case QN_MAP_MUL: return operand[0] * operand[1];
    default: return operand[0] / operand[1];
    }
}

static qn_status compute_arithmetic(qn_node *node) { return qn_compute_elements(node, combine, node->op); }

static void add_gradient(qn_gradients *g, qn_node *node, qn_value *dy) {
    qn_gradient_add_broadcast(g, node->in[0], dy);
    qn_gradient_add_broadcast(g, node->in[1], dy);
}

static void sub_gradient(qn_gradients *g, qn_node *node, qn_value *dy) {
    qn_gradient_add_broadcast(g, node->in[0], dy);
    qn_gradient_add_broadcast(g, node->in[1], qn_emit_affine(g->at, dy, -1, 0));
}

static void mul_gradient(qn_gradients *g, qn_node *node, qn_value *dy) {
    qn_gradient_add_broadcast(g, node->in[1], QN_EMIT(g->at, mul, dy, node->in[0]));
    qn_gradient_add_broadcast(g, node->in[0], QN_EMIT(g->at, mul, dy, node->in[1]));
}

static void div_gradient(qn_gradients *g, qn_node *node, qn_value *dy) {
    qn_value *da = QN_EMIT(g->at, div, dy, node->in[1]);
    qn_gradient_add_broadcast(g, node->in[0], da);
    qn_gradient_add_broadcast(g, node->in[1], qn_emit_affine(g->at, QN_EMIT(g->at, mul, da, node->out[0]), -1, 0));
}

static void sqrt_gradient(qn_gradients *g, qn_node *node, qn_value *dy) {
    qn_gradient_add(g, node->in[0], qn_emit_affine(g->at, QN_EMIT(g->at, div, dy, node->out[0]), 0.5F, 0));
}

static void affine_gradient(qn_gradients *g, qn_node *node, qn_value *dy) {
    qn_gradient_add(g, node->in[0], qn_emit_affine(g->at, dy, qn_get_float(node, "alpha", 1), 0));
}

#define ARITHMETIC(inputs, map_op)                                                                                     \
    .min_inputs = (inputs), .max_inputs = (inputs), .max_outputs = 1, .flags = QN_OP_ELEMENTWISE,                      \
    .layout = QN_TAKES_ANY, .differentiable = QN_ALL_SLOTS, .variant = (map_op), .lower = lower_arithmetic
#define UNARY(map_op) ARITHMETIC(1, map_op), .infer = qn_infer_map
#define BINARY(map_op) ARITHMETIC(2, map_op), .infer = qn_infer_typed_map, .compute = compute_arithmetic

const qn_op qn_op_add = {.name = "Add", BINARY(QN_MAP_ADD), .gradient = add_gradient};
const qn_op qn_op_sub = {.name = "Sub", BINARY(QN_MAP_SUB), .gradient = sub_gradient};
const qn_op qn_op_mul = {.name = "Mul", BINARY(QN_MAP_MUL), .gradient = mul_gradient};
const qn_op qn_op_div = {.name = "Div", BINARY(QN_MAP_DIV), .gradient = div_gradient};
const qn_op qn_op_sqrt = {.name = "Sqrt", UNARY(QN_MAP_SQRT), .gradient = sqrt_gradient};
const qn_op qn_op_affine = {.name = "Affine",
                            .domain = QN_DOMAIN,
                            .attributes = "alpha:f beta:f",
                            UNARY(QN_MAP_AFFINE),
                            .gradient = affine_gradient};
