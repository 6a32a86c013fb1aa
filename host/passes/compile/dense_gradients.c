#include "passes/compile/dense_gradients.h"

#include "ops/lowering.h"
#include "ops/ops.h"

static bool is_plain_gradient(const qn_node *node) {
    return node->op == &qn_op_gemm && qn_precision_of(node) == QN_PRECISION_BF16 && !node->in[2] &&
           !qn_get_int(node, "transB", 0) && qn_get_float(node, "alpha", 1) == 1 && qn_value_count(node->in[0]) > 0 &&
           qn_value_count(node->in[1]) > 0;
}

/* The sum of dy's rows, if nothing but the making of `product`'s operands lies between the two. */
static qn_node *bias_gradient_before(const qn_node *product) {
    const qn_value *dy = product->in[0];
    qn_node *node = product->previous;
    while (node && node->op == &qn_op_dequantize) node = node->previous;
    const bool sums_dy = node && node->op == &qn_op_reduce_like && node->in[0] == dy;
    return sums_dy && qn_shape_equal(&node->out[0]->shape, &(qn_shape){1, {dy->shape.dim[1]}}) ? node : NULL;
}

void qn_fuse_dense_gradients(qn_graph *graph, bool beside_codes) {
    QN_EACH_NODE (node, graph) {
        if (!is_plain_gradient(node)) continue;
        const bool for_weights = qn_get_int(node, "transA", 0);
        if (beside_codes && !(for_weights && qn_value_made_by(node->in[1], &qn_op_dequantize))) continue;
        qn_node *bias = for_weights ? bias_gradient_before(node) : NULL;
        qn_node_set_op(node, for_weights ? &qn_op_dense_grad_weight : &qn_op_dense_grad_input);
        if (!bias) continue;
        qn_node_set_output(node, 1, bias->out[0]);
        qn_node_remove(bias);
    }
}
