/* Sums and means over axes, and their gradients. */
#include "ops/reduction.h"

enum { SUM, MEAN };

static float factor_of(const qn_node *node, const qn_reduction *r) {
    return node->op->variant == MEAN ? (float)(1 / (double)QN_MAX(r->terms, 1)) : 1;
}

static void lower_floats(qn_lowering *lowering, const qn_reduction *r, int op, float factor, qn_value *y, qn_value *x) {
    const qn_reduction_walks walks = qn_walks_of_reduction(r, y, x);
    const qn_reduce_params params = {walks.kept, walks.reduced, factor, op};
    QN_LOWER(lowering, REDUCE, .reduce = params, y, x);
}

static qn_status lower_reduce(qn_lowering *lowering, const qn_node *node) {
    qn_value *x = node->in[0], *y = node->out[0];
    qn_reduction r;
    QN_TRY(qn_describe_reduction(&r, node, &x->shape));
    if (r.terms > 0 && !qn_type_is_float(x->type)) return qn_lower_serial_reduction(lowering, node, QN_ACCUMULATE_ADD);
    if (r.terms == 0) {
        qn_lower_fill(lowering, y, NULL);
        return QN_OK;
    }
    QN_TRY(qn_expect_floats(node));
    lower_floats(lowering, &r, QN_REDUCE_SUM, factor_of(node, &r), y, x);
    return QN_OK;
}

/* The mean of integers is rounded toward zero. */
static bool expand_integer_mean(qn_node *node) {
    const qn_cursor at = qn_before(node);
    qn_value *x = node->in[0];
    qn_reduction r;
    if (qn_type_is_float(x->type) || qn_describe_reduction(&r, node, &x->shape) != QN_OK) return false;
    qn_value *sum = qn_emit_reduced_alike(at, &qn_op_reduce_sum, qn_emit_cast(at, x, QN_I64), node);
    qn_replace_node(node,
                    qn_emit_cast(at, QN_EMIT(at, div, sum, qn_emit_scalar(at, QN_I64, (double)r.terms)), x->type));
    return true;
}

static void reduce_gradient(qn_gradients *g, qn_node *node, qn_value *dy) {
    const qn_op *op = node->op->variant == MEAN ? &qn_op_reduce_mean_grad : &qn_op_reduce_sum_grad;
    qn_value *x_shape = QN_EMIT(g->at, shape, node->in[0]);
    qn_node *made = qn_emit_node(g->at, op, QN_INPUTS(dy, node->in[1], x_shape));
    qn_attributes_copy(made, node);
    qn_gradient_add(g, node->in[0], qn_emit_output(g->at, made));
}

static qn_status infer_reduce_grad(qn_node *node) {
    qn_shape x;
    qn_reduction r;
    QN_TRY(qn_read_shape(&x, node, 2));
    QN_TRY(qn_describe_reduction(&r, node, &x));
    QN_TRY(qn_expect(node->in[0], QN_F32, r.result));
    qn_infer_set(node->out[0], QN_F32, x);
    return QN_OK;
}

static qn_status lower_reduce_grad(qn_lowering *lowering, const qn_node *node) {
    qn_value *dy = node->in[0], *dx = node->out[0];
    qn_reduction r;
    QN_TRY(qn_describe_reduction(&r, node, &dx->shape));
    const qn_strides own = qn_strides_of(&dy->shape, dy->layout);
    qn_strides spread = {{0}};
    for (int d = 0; d < dx->shape.rank; d++) spread.of[d] = r.place[d] < 0 ? 0 : own.of[r.place[d]];
    const qn_map_params params = {qn_walk_over(&dx->shape, dx->layout, &spread, 1), QN_MAP_AFFINE, factor_of(node, &r),
                                  0};
    QN_LOWER(lowering, MAP, .map = params, dx, dy);
    return QN_OK;
}

#define FORWARD(kind)                                                                                                  \
    QN_REDUCTION, .variant = (kind), .differentiable = QN_SLOT(0), .gradient = reduce_gradient, .lower = lower_reduce
#define BACKWARD(kind)                                                                                                 \
    .domain = QN_DOMAIN, .min_inputs = 1, .max_inputs = 3, .max_outputs = 1, .attributes = QN_REDUCTION_ATTRIBUTES,    \
    .layout = QN_TAKES_ANY, .on_host = ~QN_SLOT(0), .variant = (kind), .infer = infer_reduce_grad,                     \
    .lower = lower_reduce_grad

QN_FILE_OP(reduce_sum) = {.name = "ReduceSum", FORWARD(SUM), .flags = QN_OP_TAKES_EMPTY};
/* It needs floats because a normalization that is spelled out begins with it. */
QN_FILE_OP(reduce_mean) = {
    .name = "ReduceMean", FORWARD(MEAN), .flags = QN_OP_NEEDS_FLOATS, .expand = expand_integer_mean};
QN_FILE_OP(reduce_sum_grad) = {.name = "ReduceSumGrad", BACKWARD(SUM)};
QN_FILE_OP(reduce_mean_grad) = {.name = "ReduceMeanGrad", BACKWARD(MEAN)};

static qn_status lower_abs_max(qn_lowering *lowering, const qn_node *node) {
    qn_reduction r;
    QN_TRY(qn_describe_reduction(&r, node, &node->in[0]->shape));
    lower_floats(lowering, &r, QN_REDUCE_ABS_MAX, 1, node->out[0], node->in[0]);
    return QN_OK;
}

const qn_op qn_op_reduce_abs_max = {.name = "ReduceAbsMax", .domain = QN_DOMAIN, QN_REDUCTION, .lower = lower_abs_max};

static qn_status infer_reduce_like(qn_node *node) {
    qn_shape shape;
    QN_TRY(qn_expect_floats(node));
    QN_TRY(qn_read_shape(&shape, node, 1));
    QN_TRY(qn_expect_broadcasts_to(&shape, &node->in[0]->shape));
    qn_infer_set(node->out[0], QN_F32, shape);
    return QN_OK;
}

static qn_status lower_reduce_like(qn_lowering *lowering, const qn_node *node) {
    qn_value *x = node->in[0], *y = node->out[0];
    if (qn_shape_equal(&x->shape, &y->shape)) return qn_op_relayout.lower(lowering, node);
    if (qn_value_count(x) == qn_value_count(y) && x->layout == QN_PLAIN && y->layout == QN_PLAIN)
        return qn_lower_view(lowering, node);
    qn_reduction r = {0};
    for (int d = 0; d < x->shape.rank; d++) {
        const int axis = d - (x->shape.rank - y->shape.rank);
        r.place[d] = axis >= 0 && y->shape.dim[axis] == x->shape.dim[d] ? axis : -1;
    }
    lower_floats(lowering, &r, QN_REDUCE_SUM, 1, y, x);
    return QN_OK;
}

/* Sums its input down to a shape that broadcasts to it: the gradient of broadcasting. */
QN_FILE_OP(reduce_like) = {
    .name = "ReduceLike",
    .domain = QN_DOMAIN,
    .min_inputs = 2,
    .max_inputs = 2,
    .max_outputs = 1,
    .layout = QN_TAKES_ANY,
    .on_host = QN_SLOT(1),
    .infer = infer_reduce_like,
    .lower = lower_reduce_like,
};
