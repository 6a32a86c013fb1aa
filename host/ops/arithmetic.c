/* Elementwise arithmetic, with broadcasting. */
#include "ops/decomposition.h"
#include "ops/rules.h"

static int typed_operation(const qn_op *op) {
    switch (op->variant) {
    case QN_MAP_ADD: return QN_TYPED_ADD;
    case QN_MAP_SUB: return QN_TYPED_SUB;
    case QN_MAP_MUL: return QN_TYPED_MUL;
    case QN_MAP_DIV: return QN_TYPED_DIV;
    case QN_MAP_POW: return QN_TYPED_POW;
    default: return QN_TYPED_NEGATE;
    }
}

static qn_status lower_arithmetic(qn_lowering *lowering, const qn_node *node) {
    if (!qn_type_is_float(node->in[0]->type))
        return qn_lower_typed_map(lowering, typed_operation(node->op), node->out[0], node->in[0], node->in[1], NULL);
    QN_TRY(qn_expect_floats(node));
    qn_map_params params = {
        .op = node->op->variant, .alpha = qn_get_float(node, "alpha", 1), .beta = qn_get_float(node, "beta", 0)};
    if (node->op == &qn_op_neg) params.alpha = -1, params.beta = -0.0F;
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

static void neg_gradient(qn_gradients *g, qn_node *node, qn_value *dy) {
    qn_gradient_add(g, node->in[0], QN_EMIT(g->at, neg, dy));
}

static qn_status infer_pow(qn_node *node) {
    node->out[0]->type = node->in[0]->type;
    return qn_broadcast(&node->out[0]->shape, &node->in[0]->shape, &node->in[1]->shape);
}

static bool expand_pow(qn_node *node) {
    if (node->in[0]->type != QN_F32 || node->in[1]->type == QN_F32) return false;
    qn_node_set_input(node, 1, qn_emit_cast(qn_before(node), node->in[1], QN_F32));
    return true;
}

/* The slopes are b a^(b - 1) and y log a. Where their first factor is 0 they are too, whatever the second. */
static void pow_gradient(qn_gradients *g, qn_node *node, qn_value *dy) {
    const qn_cursor at = g->at;
    qn_value *a = node->in[0], *b = qn_emit_cast(at, node->in[1], QN_F32), *y = node->out[0];
    qn_value *zero = qn_emit_scalar(at, QN_F32, 0);
    qn_value *lower = QN_EMIT(at, where, QN_EMIT(at, equal, b, zero), zero, qn_emit_affine(at, b, 1, -1));
    qn_gradient_add_broadcast(g, a, QN_EMIT(at, mul, QN_EMIT(at, mul, QN_EMIT(at, pow, a, lower), b), dy));
    qn_value *log_a = QN_EMIT(at, where, QN_EMIT(at, equal, a, zero), zero, QN_EMIT(at, log, a));
    qn_gradient_add_broadcast(g, node->in[1], QN_EMIT(at, mul, QN_EMIT(at, mul, y, log_a), dy));
}

#define OPERANDS(inputs, map_op, more_flags)                                                                           \
    .min_inputs = (inputs), .max_inputs = (inputs), .max_outputs = 1, .flags = QN_OP_ELEMENTWISE | (more_flags),       \
    .layout = QN_TAKES_ANY, .differentiable = QN_ALL_SLOTS, .variant = (map_op)
#define ARITHMETIC(inputs, map_op, more_flags) OPERANDS(inputs, map_op, more_flags), .lower = lower_arithmetic
#define UNARY(map_op) ARITHMETIC(1, map_op, 0), .infer = qn_infer_map
#define BINARY(map_op, more_flags)                                                                                     \
    ARITHMETIC(2, map_op, more_flags), .infer = qn_infer_typed_map, .compute = compute_arithmetic

QN_FILE_OP(add) = {.name = "Add",
                   .kind = QN_KIND_SUM,
                   BINARY(QN_MAP_ADD, QN_OP_COMMUTES),
                   .gradient = add_gradient,
                   .integer_form = &qn_op_qadd};
QN_FILE_OP(sub) = {.name = "Sub", BINARY(QN_MAP_SUB, 0), .gradient = sub_gradient};
QN_FILE_OP(mul) = {.name = "Mul",
                   .kind = QN_KIND_SCALING,
                   BINARY(QN_MAP_MUL, QN_OP_COMMUTES),
                   .gradient = mul_gradient,
                   .integer_form = &qn_op_qmul};
QN_FILE_OP(div) = {.name = "Div", BINARY(QN_MAP_DIV, 0), .gradient = div_gradient};
QN_FILE_OP(sqrt) = {.name = "Sqrt", UNARY(QN_MAP_SQRT), .gradient = sqrt_gradient};
QN_FILE_OP(affine) = {.name = "Affine",
                      .domain = QN_DOMAIN,
                      .attributes = "alpha:f beta:f",
                      UNARY(QN_MAP_AFFINE),
                      .gradient = affine_gradient};
QN_FILE_OP(neg) = {.name = "Neg",
                   ARITHMETIC(1, QN_MAP_AFFINE, QN_OP_HOMOGENEOUS),
                   .infer = qn_infer_typed_map,
                   .gradient = neg_gradient};
/* It needs floats because a normalization that is spelled out squares its input with it. */
QN_FILE_OP(pow) = {.name = "Pow",
                   ARITHMETIC(2, QN_MAP_POW, QN_OP_NEEDS_FLOATS),
                   .infer = infer_pow,
                   .gradient = pow_gradient,
                   .expand = expand_pow};

static qn_status lower_mod(qn_lowering *lowering, const qn_node *node) {
    const bool truncates = qn_get_int(node, "fmod", 0);
    if (!qn_type_is_float(node->in[0]->type))
        return qn_lower_typed_map(lowering, truncates ? QN_TYPED_REMAINDER : QN_TYPED_MODULO, node->out[0], node->in[0],
                                  node->in[1], NULL);
    if (!truncates) return qn_fail(QN_ERR_INVALID, "on floats it needs fmod = 1");
    return lower_arithmetic(lowering, node);
}

/* y = a - n b, where the whole number n has no slope. */
static void mod_gradient(qn_gradients *g, qn_node *node, qn_value *dy) {
    qn_value *minus_n = QN_EMIT(g->at, div, QN_EMIT(g->at, sub, node->out[0], node->in[0]), node->in[1]);
    qn_gradient_add_broadcast(g, node->in[0], dy);
    qn_gradient_add_broadcast(g, node->in[1], QN_EMIT(g->at, mul, dy, minus_n));
}

QN_FILE_OP(mod) = {.name = "Mod",
                   OPERANDS(2, QN_MAP_FMOD, 0),
                   .attributes = "fmod:i",
                   .infer = qn_infer_typed_map,
                   .gradient = mod_gradient,
                   .lower = lower_mod};

static qn_status decompose_mean(qn_value **y, qn_cursor at, const qn_node *node) {
    qn_value *sum = node->in[0];
    for (int i = 1; i < node->input_count; i++) {
        if (!node->in[i]) return qn_fail(QN_ERR_INVALID, "input %d is missing", i);
        sum = QN_EMIT(at, add, sum, node->in[i]);
    }
    y[0] = QN_EMIT(at, div, sum, qn_emit_scalar(at, QN_F32, node->input_count));
    return QN_OK;
}

QN_FILE_OP(mean) = {.name = "Mean",
                    .min_inputs = 1,
                    .max_inputs = INT32_MAX,
                    .flags = QN_OP_ELEMENTWISE,
                    QN_DECOMPOSITION(decompose_mean)};
