/* The matrix product y = alpha * a b + beta * c. */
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
    qn_value *y = QN_EMIT(at, gemm, a, b);
    qn_set_int(y->producer, "transA", ta);
    qn_set_int(y->producer, "transB", tb);
    qn_set_float(y->producer, "alpha", qn_get_float(node, "alpha", 1));
    return y;
}

static void gemm_gradient(qn_gradients *g, qn_node *node, qn_value *dy) {
    qn_value *a = node->in[0], *b = node->in[1];
    const bool ta = is_transposed(node, 0), tb = is_transposed(node, 1);
    const float beta = qn_get_float(node, "beta", 1);
    qn_gradient_add_broadcast(g, node->in[2], beta == 1 ? dy : qn_emit_affine(g->at, dy, beta, 0));
    qn_gradient_add(g, b,
                    tb ? emit_product(g->at, node, dy, true, a, ta) : emit_product(g->at, node, a, !ta, dy, false));
    qn_gradient_add(g, a,
                    ta ? emit_product(g->at, node, b, tb, dy, true) : emit_product(g->at, node, dy, false, b, !tb));
}

const qn_op qn_op_gemm = {
    .name = "Gemm",
    .min_inputs = 2,
    .max_inputs = 3,
    .max_outputs = 1,
    .attributes = "alpha:f beta:f transA:i transB:i",
    .differentiable = QN_ALL_SLOTS,
    .infer = infer_gemm,
    .gradient = gemm_gradient,
    .lower = lower_gemm,
};
