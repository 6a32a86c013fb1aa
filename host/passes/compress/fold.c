/* Constant folding between the compression passes. */
#include "ops/contrib/packed_weights.h"
#include "passes/compress/common.h"
#include "passes/embedding.h"

/* Whether it gives a tied table's packed codes, or their scales, the shape that the embedding takes. */
static bool reshapes_shared_codes(const qn_node *node) {
    return (node->op == &qn_op_reshape || node->op == &qn_op_pad) &&
           qn_value_first_reader(node->in[0], &qn_op_matmul_nbits);
}

/* Folding these would make the file larger again, or lose a quantizer. */
static bool is_unfoldable(const qn_node *node) {
    return node->op->flags & QN_OP_QUANTIZATION || qn_decompresses(node) || qn_widens_half_constant(node) ||
           qn_restates_table(node) || reshapes_shared_codes(node);
}

static qn_status fold(qn_graph *graph, bool everything) {
    QN_TRY(qn_compression_begin(graph));
    QN_EACH_NODE (node, graph) {
        if (!qn_is_constant_node(node) || (is_unfoldable(node) && !everything)) continue;
        QN_TRY(qn_infer_locally(node));
        QN_TRY(qn_fold_node(node));
    }
    return qn_compression_end(graph);
}

qn_status qn_fold_uncompressed(qn_graph *graph) { return fold(graph, false); }

qn_status qn_fold_everything(qn_graph *graph) { return fold(graph, true); }
