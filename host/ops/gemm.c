/* Matrix products: Gemm, y = alpha * a b + beta * c, and MatMul, of stacks of matrices that broadcast. */
#include "ops/rules.h"

static bool is_transposed(const qn_node *node, int slot) {
    return qn_get_int(node, slot ? "transB" : "transA", 0) != 0;
}

static qn_status infer_gemm(qn_node *node) {
    const qn_shape *a = &node->in[0]->shape, *b = &node->in[1]->shape;
    const bool ta = is_transposed(node, 0), tb = is_transposed(node, 1);
    QN_TRY(qn_expect_floats(node));
    if (a->rank != 2 || b->rank != 2 || a->dim[!ta] != b->dim[tb])
        return qn_fail(QN_ERR_INVALID, "cannot multiply %s%s by %s%s", qn_shape_text(a).text, ta ? " transposed" : "",
                       qn_shape_text(b).text, tb ? " transposed" : "");
    const qn_shape y = {2, {a->dim[ta], b->dim[!tb]}};
    if (node->in[2]) QN_TRY(qn_expect_broadcasts_to(&node->in[2]->shape, &y));
    qn_infer_set(node->out[0], QN_F32, y);
    return QN_OK;
}

static qn_status lower_gemm(qn_lowering *lowering, const qn_node *node) {
    qn_value *y = node->out[0], *c = node->in[2];
    const bool ta = is_transposed(node, 0);
    const qn_gemm_params params = {
        (int)y->shape.dim[0],   (int)y->shape.dim[1],          (int)node->in[0]->shape.dim[!ta], ta,
        is_transposed(node, 1), qn_get_float(node, "alpha", 1)};
    const float beta = qn_get_float(node, "beta", 1);
    const bool c_is_bias = c && beta == 1 && c->shape.rank == 1 && c->shape.dim[0] == params.n;
    QN_LOWER(lowering, GEMM, .gemm = params, y, node->in[0], node->in[1], c_is_bias ? c : NULL);
    if (c && !c_is_bias)
        qn_lower_map(lowering, (qn_map_params){.op = QN_MAP_BLEND, .alpha = 1, .beta = beta}, y, y, c, NULL);
    return QN_OK;
}

static qn_value *emit_product(qn_cursor at, const qn_node *node, qn_value *a, bool ta, qn_value *b, bool tb) {
    qn_node *product = qn_emit_node(at, node->op == &qn_op_gemm ? &qn_op_gemm : &qn_op_batch_matmul, QN_INPUTS(a, b));
    qn_set_int(product, "transA", ta);
    qn_set_int(product, "transB", tb);
    if (node->op == &qn_op_gemm) qn_set_float(product, "alpha", qn_get_float(node, "alpha", 1));
    return qn_emit_output(at, product);
}

static void product_gradient(qn_gradients *g, qn_node *node, qn_value *dy) {
    qn_value *a = node->in[0], *b = node->in[1];
    const bool ta = is_transposed(node, 0), tb = is_transposed(node, 1);
    const float beta = qn_get_float(node, "beta", 1);
    qn_gradient_add_broadcast(g, node->in[2], beta == 1 ? dy : qn_emit_affine(g->at, dy, beta, 0));
    qn_value *db = tb ? emit_product(g->at, node, dy, true, a, ta) : emit_product(g->at, node, a, !ta, dy, false);
    qn_gradient_add_broadcast(g, b, db);
    qn_value *da = ta ? emit_product(g->at, node, b, tb, dy, true) : emit_product(g->at, node, dy, false, b, !tb);
    qn_gradient_add_broadcast(g, a, da);
}

const qn_op qn_op_gemm = {
    .name = "Gemm",
    .min_inputs = 2,
    .max_inputs = 3,
    .max_outputs = 1,
    .attributes = "alpha:f beta:f transA:i transB:i",
    .differentiable = QN_ALL_SLOTS,
    .infer = infer_gemm,
    .gradient = product_gradient,
    .lower = lower_gemm,
};

/* The shape of a stack, without that of its matrices. */
static qn_shape stack_of(const qn_value *value) {
    qn_shape shape = value->shape;
    shape.rank -= 2;
    return shape;
}

/* Rows (0) or columns (1) of an operand's matrices, as the product takes them. */
static int64_t extent(const qn_node *node, int slot, int side) {
    const qn_shape *shape = &node->in[slot]->shape;
    return shape->dim[shape->rank - 2 + (side ^ is_transposed(node, slot))];
}

static qn_status infer_matmul(qn_node *node) {
    const qn_value *a = node->in[0], *b = node->in[1];
    QN_TRY(qn_expect_floats(node));
    if (a->shape.rank < 2 || b->shape.rank < 2)
        return qn_fail(QN_ERR_UNSUPPORTED, "operands of rank 1 are not supported");
    if (extent(node, 0, 1) != extent(node, 1, 0))
        return qn_fail(QN_ERR_INVALID, "cannot multiply %s by %s", qn_shape_text(&a->shape).text,
                       qn_shape_text(&b->shape).text);
    const qn_shape a_stack = stack_of(a), b_stack = stack_of(b);
    qn_shape y;
    QN_TRY(qn_broadcast(&y, &a_stack, &b_stack));
    y.dim[y.rank++] = extent(node, 0, 0);
    y.dim[y.rank++] = extent(node, 1, 1);
    qn_infer_set(node->out[0], QN_F32, y);
    return QN_OK;
}

/* The byte offset in `value` of the matrix that belongs to matrix `index` of the result. */
static size_t matrix_offset(const qn_value *value, const qn_shape *y, int64_t index) {
    const qn_strides strides = qn_strides_broadcast(value, y);
    int64_t offset = 0;
    for (int d = y->rank - 3; d >= 0; index /= y->dim[d--]) offset += index % y->dim[d] * strides.of[d];
    return (size_t)offset * sizeof(float);
}

/* One product for each matrix of the result, or one in all where a stack of rows meets a single matrix. */
static qn_status lower_matmul(qn_lowering *lowering, const qn_node *node) {
    qn_value *y = node->out[0], *a = node->in[0], *b = node->in[1];
    qn_gemm_params params = {(int)extent(node, 0, 0), (int)extent(node, 1, 1), (int)extent(node, 0, 1),
                             is_transposed(node, 0),  is_transposed(node, 1),  1};
    int64_t products = qn_shape_span(&y->shape, 0, y->shape.rank - 2);
    if (!params.transpose_a && qn_shape_span(&b->shape, 0, b->shape.rank - 2) == 1) {
        params.m *= (int)products;
        products = 1;
    }
    for (int64_t i = 0; i < products; i++) {
        qn_step *step = QN_LOWER(lowering, GEMM, .gemm = params, y, a, b);
        for (int slot = QN_GEMM_Y; slot <= QN_GEMM_B; slot++)
            step->call.arg[slot].offset = matrix_offset(step->arg[slot], &y->shape, i);
    }
    return QN_OK;
}

#define MATMUL                                                                                                         \
    .min_inputs = 2, .max_inputs = 2, .max_outputs = 1, .differentiable = QN_ALL_SLOTS, .infer = infer_matmul,         \
    .gradient = product_gradient, .lower = lower_matmul

const qn_op qn_op_matmul = {.name = "MatMul", MATMUL};
const qn_op qn_op_batch_matmul = {
    .name = "BatchMatMul", .domain = QN_DOMAIN, .attributes = "transA:i transB:i", MATMUL};
