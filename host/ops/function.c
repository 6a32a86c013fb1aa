/* Smooth, leaky and rounding functions. Gradients read the input, since between quantizers there is no float output. */
#include <math.h>
#include <string.h>

#include "ops/decomposition.h"
#include "ops/math.h"
#include "ops/rules.h"

#define SQRT_TWO_OVER_PI 0.797884561F
#define TWO_OVER_SQRT_PI 1.12837917F
#define GELU_CUBIC 0.044715F
#define LEAKY_SLOPE 0.01F

static qn_status lower_function(qn_lowering *lowering, const qn_node *node) {
    const qn_map_params params = {.op = node->op->variant, .alpha = qn_get_float(node, "alpha", LEAKY_SLOPE)};
    qn_lower_map(lowering, params, node->out[0], node->in[0], node->in[1], NULL);
    return QN_OK;
}

static qn_status lower_rounding(qn_lowering *lowering, const qn_node *node) {
    const qn_map_params nearest = {.op = QN_MAP_ROUND_EVEN, .alpha = -INFINITY, .beta = INFINITY};
    const qn_map_params directed = {.op = QN_MAP_FLOOR, .alpha = (float)-node->op->variant};
    QN_TRY(qn_expect_floats(node));
    qn_lower_map(lowering, node->op->variant ? directed : nearest, node->out[0], node->in[0], NULL, NULL);
    return QN_OK;
}

static double rounded(const double *operand, const void *op) {
    const int direction = ((const qn_op *)op)->variant;
    return direction < 0 ? floor(operand[0]) : direction > 0 ? ceil(operand[0]) : nearbyint(operand[0]);
}

/* Sizes that are worked out in float64 end in one of these, which must see all their digits. */
static qn_status compute_rounding(qn_node *node) { return qn_compute_elements(node, rounded, node->op); }

static qn_status decompose_reciprocal(qn_value **y, qn_cursor at, const qn_node *node) {
    y[0] = QN_EMIT(at, div, qn_emit_scalar(at, QN_F32, 1), node->in[0]);
    return QN_OK;
}

/* One more map on the output, in place. */
static void then(qn_lowering *lowering, qn_value *y, int op, float alpha, float beta, qn_value *b) {
    qn_lower_map(lowering, (qn_map_params){.op = op, .alpha = alpha, .beta = beta}, y, y, b, NULL);
}

/* x / (1 + exp(-alpha * x)) */
static qn_status lower_swish(qn_lowering *lowering, const qn_node *node) {
    qn_value *x = node->in[0], *y = node->out[0];
    qn_lower_map(lowering, (qn_map_params){.op = QN_MAP_AFFINE, .alpha = -qn_get_float(node, "alpha", 1)}, y, x, NULL,
                 NULL);
    then(lowering, y, QN_MAP_EXP, 0, 0, NULL);
    then(lowering, y, QN_MAP_AFFINE, 1, 1, NULL);
    qn_lower_map(lowering, (qn_map_params){.op = QN_MAP_DIV}, y, x, y, NULL);
    return QN_OK;
}

static bool uses_tanh(const qn_node *node) { return strcmp(qn_get_text(node, "approximate", "none"), "tanh") == 0; }

static qn_status infer_gelu(qn_node *node) {
    const char *form = qn_get_text(node, "approximate", "none");
    if (!uses_tanh(node) && strcmp(form, "none") != 0)
        return qn_fail(QN_ERR_INVALID, "unknown approximation '%s'", form);
    return qn_infer_map(node);
}

static qn_status lower_gelu(qn_lowering *lowering, const qn_node *node) {
    qn_value *x = node->in[0], *y = node->out[0];
    if (!uses_tanh(node)) return lower_function(lowering, node);
    qn_lower_map(lowering, (qn_map_params){.op = QN_MAP_MUL}, y, x, x, NULL);
    then(lowering, y, QN_MAP_AFFINE, SQRT_TWO_OVER_PI * GELU_CUBIC, SQRT_TWO_OVER_PI, NULL);
    then(lowering, y, QN_MAP_MUL, 0, 0, x);
    then(lowering, y, QN_MAP_TANH, 0, 0, NULL);
    then(lowering, y, QN_MAP_AFFINE, 0.5F, 0.5F, NULL);
    then(lowering, y, QN_MAP_MUL, 0, 0, x);
    return QN_OK;
}

static qn_value *tanh_slope(qn_cursor at, qn_value *tanh_x) {
    return qn_emit_affine(at, QN_EMIT(at, mul, tanh_x, tanh_x), -1, 1);
}

static qn_value *erf_slope(qn_cursor at, qn_value *x) {
    return qn_emit_affine(at, QN_EMIT(at, exp, qn_emit_affine(at, QN_EMIT(at, mul, x, x), -1, 0)), TWO_OVER_SQRT_PI, 0);
}

static void add_with_slope(qn_gradients *g, const qn_node *node, qn_value *dy, qn_value *slope) {
    qn_gradient_add(g, node->in[0], QN_EMIT(g->at, mul, dy, slope));
}

static void exp_gradient(qn_gradients *g, qn_node *node, qn_value *dy) {
    add_with_slope(g, node, dy, QN_EMIT(g->at, exp, node->in[0]));
}

static void erf_gradient(qn_gradients *g, qn_node *node, qn_value *dy) {
    add_with_slope(g, node, dy, erf_slope(g->at, node->in[0]));
}

static void tanh_gradient(qn_gradients *g, qn_node *node, qn_value *dy) {
    add_with_slope(g, node, dy, tanh_slope(g->at, QN_EMIT(g->at, tanh, node->in[0])));
}

static void log_gradient(qn_gradients *g, qn_node *node, qn_value *dy) {
    qn_gradient_add(g, node->in[0], QN_EMIT(g->at, div, dy, node->in[0]));
}

static void log1p_gradient(qn_gradients *g, qn_node *node, qn_value *dy) {
    qn_gradient_add(g, node->in[0], QN_EMIT(g->at, div, dy, qn_emit_affine(g->at, node->in[0], 1, 1)));
}

static void sin_gradient(qn_gradients *g, qn_node *node, qn_value *dy) {
    add_with_slope(g, node, dy, QN_EMIT(g->at, cos, node->in[0]));
}

static void cos_gradient(qn_gradients *g, qn_node *node, qn_value *dy) {
    add_with_slope(g, node, dy, QN_EMIT(g->at, neg, QN_EMIT(g->at, sin, node->in[0])));
}

static void atan_gradient(qn_gradients *g, qn_node *node, qn_value *dy) {
    qn_value *square = QN_EMIT(g->at, mul, node->in[0], node->in[0]);
    qn_gradient_add(g, node->in[0], QN_EMIT(g->at, div, dy, qn_emit_affine(g->at, square, 1, 1)));
}

static void reciprocal_gradient(qn_gradients *g, qn_node *node, qn_value *dy) {
    qn_value *square = QN_EMIT(g->at, mul, node->in[0], node->in[0]);
    qn_gradient_add(g, node->in[0], QN_EMIT(g->at, neg, QN_EMIT(g->at, div, dy, square)));
}

/* dy where x is positive, and 0 elsewhere. */
static qn_value *where_positive(qn_cursor at, qn_value *dy, qn_value *x) {
    qn_value *part = QN_EMIT(at, clip_grad, dy, x);
    qn_set_float(part->producer, "alpha", 0);
    qn_set_float(part->producer, "beta", INFINITY);
    return part;
}

static qn_status infer_prelu(qn_node *node) {
    QN_TRY(qn_expect_broadcasts_to(&node->in[1]->shape, &node->in[0]->shape));
    return qn_infer_map(node);
}

static void prelu_gradient(qn_gradients *g, qn_node *node, qn_value *dy) {
    qn_value *x = node->in[0], *slope = node->in[1];
    qn_value *above_zero = where_positive(g->at, dy, x), *below_zero = QN_EMIT(g->at, sub, dy, above_zero);
    qn_gradient_add_broadcast(g, slope, QN_EMIT(g->at, mul, below_zero, x));
    qn_gradient_add(g, x, QN_EMIT(g->at, add, above_zero, QN_EMIT(g->at, mul, below_zero, slope)));
}

static void leaky_relu_gradient(qn_gradients *g, qn_node *node, qn_value *dy) {
    const float slope = qn_get_float(node, "alpha", LEAKY_SLOPE);
    qn_value *above_zero = where_positive(g->at, dy, node->in[0]);
    qn_value *below_zero = qn_emit_affine(g->at, QN_EMIT(g->at, sub, dy, above_zero), slope, 0);
    qn_gradient_add(g, node->in[0], QN_EMIT(g->at, add, above_zero, below_zero));
}

static void swish_gradient(qn_gradients *g, qn_node *node, qn_value *dy) {
    qn_value *t = qn_emit_affine(g->at, node->in[0], qn_get_float(node, "alpha", 1), 0);
    add_with_slope(g, node, dy, QN_EMIT(g->at, add, QN_EMIT(g->at, sigmoid, t), QN_EMIT(g->at, sigmoid_grad, t, t)));
}

/* With y = x (1 + f(u)) / 2, the slope is (1 + f(u) + x u' f'(u)) / 2. */
static void gelu_gradient(qn_gradients *g, qn_node *node, qn_value *dy) {
    const qn_cursor at = g->at;
    const float cubic = SQRT_TWO_OVER_PI * GELU_CUBIC;
    qn_value *x = node->in[0];
    if (!uses_tanh(node)) {
        qn_gradient_add(g, x, QN_EMIT(at, gelu_grad, dy, x));
        return;
    }
    qn_value *square = QN_EMIT(at, mul, x, x);
    qn_value *f = QN_EMIT(at, tanh, QN_EMIT(at, mul, qn_emit_affine(at, square, cubic, SQRT_TWO_OVER_PI), x));
    qn_value *stretch = QN_EMIT(at, mul, qn_emit_affine(at, square, 3 * cubic, SQRT_TWO_OVER_PI), x);
    qn_value *rest = QN_EMIT(at, mul, stretch, tanh_slope(at, f));
    add_with_slope(g, node, dy, qn_emit_affine(at, QN_EMIT(at, add, f, rest), 0.5F, 0.5F));
}

#define UNARY .min_inputs = 1, .max_inputs = 1, .max_outputs = 1, .layout = QN_TAKES_ANY, .differentiable = QN_SLOT(0)
#define FUNCTION UNARY, .flags = QN_OP_ELEMENTWISE
#define ONE_MAP(map_op) FUNCTION, .variant = (map_op), .infer = qn_infer_map, .lower = lower_function

QN_FILE_OP(exp) = {.name = "Exp",
                   UNARY,
                   .flags = QN_OP_ELEMENTWISE | QN_OP_NEVER_NEGATIVE | QN_OP_ENDS_MASK,
                   .variant = QN_MAP_EXP,
                   .infer = qn_infer_map,
                   .gradient = exp_gradient,
                   .lower = lower_function};
QN_FILE_OP(erf) = {.name = "Erf", ONE_MAP(QN_MAP_ERF), .gradient = erf_gradient};
QN_FILE_OP(tanh) = {.name = "Tanh", .kind = QN_KIND_ACTIVATION, ONE_MAP(QN_MAP_TANH), .gradient = tanh_gradient};
QN_FILE_OP(leaky_relu) = {.name = "LeakyRelu",
                          .kind = QN_KIND_ACTIVATION,
                          .attributes = "alpha:f",
                          UNARY,
                          .flags = QN_OP_ELEMENTWISE | QN_OP_HOMOGENEOUS,
                          .variant = QN_MAP_LEAKY_RELU,
                          .infer = qn_infer_map,
                          .lower = lower_function,
                          .gradient = leaky_relu_gradient};
QN_FILE_OP(swish) = {.name = "Swish",
                     .kind = QN_KIND_ACTIVATION,
                     .attributes = "alpha:f",
                     FUNCTION,
                     .infer = qn_infer_map,
                     .gradient = swish_gradient,
                     .lower = lower_swish};
QN_FILE_OP(gelu) = {.name = "Gelu",
                    .kind = QN_KIND_ACTIVATION,
                    .attributes = "approximate:s",
                    FUNCTION,
                    .variant = QN_MAP_GELU,
                    .infer = infer_gelu,
                    .gradient = gelu_gradient,
                    .lower = lower_gelu};
QN_FILE_OP(log) = {.name = "Log", ONE_MAP(QN_MAP_LOG), .gradient = log_gradient};
const qn_op qn_op_expm1 = {.name = "Expm1", .domain = QN_DOMAIN, ONE_MAP(QN_MAP_EXPM1), .gradient = exp_gradient};
const qn_op qn_op_log1p = {.name = "Log1p", .domain = QN_DOMAIN, ONE_MAP(QN_MAP_LOG1P), .gradient = log1p_gradient};
QN_FILE_OP(sin) = {.name = "Sin", ONE_MAP(QN_MAP_SIN), .gradient = sin_gradient};
QN_FILE_OP(cos) = {.name = "Cos", ONE_MAP(QN_MAP_COS), .gradient = cos_gradient};
QN_FILE_OP(atan) = {.name = "Atan", ONE_MAP(QN_MAP_ATAN), .gradient = atan_gradient};
QN_FILE_OP(reciprocal) = {.name = "Reciprocal",
                          FUNCTION,
                          .infer = qn_infer_map,
                          .gradient = reciprocal_gradient,
                          QN_PARTS(decompose_reciprocal)};

#define OF_TWO(map_op)                                                                                                 \
    .min_inputs = 2, .max_inputs = 2, .max_outputs = 1, .layout = QN_TAKES_ANY, .variant = (map_op),                   \
    .lower = lower_function

QN_FILE_OP(prelu) = {.name = "PRelu",
                     OF_TWO(QN_MAP_PRELU),
                     .flags = QN_OP_ELEMENTWISE | QN_OP_HOMOGENEOUS,
                     .differentiable = QN_ALL_SLOTS,
                     .infer = infer_prelu,
                     .gradient = prelu_gradient};
QN_FILE_OP(gelu_grad) = {.name = "GeluGrad", .domain = QN_DOMAIN, OF_TWO(QN_MAP_GELU_GRAD), .infer = qn_infer_map};

#define ROUNDING(direction)                                                                                            \
    .min_inputs = 1, .max_inputs = 1, .max_outputs = 1, .flags = QN_OP_ELEMENTWISE, .layout = QN_TAKES_ANY,            \
    .variant = (direction), .infer = qn_infer_typed_map, .lower = lower_rounding, .compute = compute_rounding

QN_FILE_OP(floor) = {.name = "Floor", ROUNDING(-1)};
QN_FILE_OP(round) = {.name = "Round", ROUNDING(0)};
QN_FILE_OP(ceil) = {.name = "Ceil", ROUNDING(1)};
