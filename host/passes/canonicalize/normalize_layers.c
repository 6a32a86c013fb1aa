/* Exporters spell one layer in many ways. This brings each to the spelling that has an integer kernel. */
#include "ops/attention.h"
#include "ops/einsum.h"
#include "ops/if.h"
#include "ops/view.h"
#include "passes/canonicalize/spelling.h"
#include "passes/canonicalize/ties.h"
#include "passes/layer.h"
#include "passes/match.h"
#include "passes/tokens/ports.h"

/* A normalization that is spelled out takes a mean to subtract it, and then one of squares. */
static bool is_part_of_normalization(const qn_node *mean) {
    qn_value *x = mean->in[0], *root = NULL;
    return qn_match_reader(mean->out[0], QN_MADE_BY(sub, QN_ANY(&x))) ||
           qn_match(x, QN_EITHER(QN_MADE_BY(pow, QN_ANY(&root)), QN_MADE_BY(mul, QN_ANY(&root), QN_ANY(&root))));
}

static qn_status pool_spatial_mean(qn_node *node) {
    const int rank = node->in[0]->shape.rank;
    bool reduced[QN_MAX_RANK];
    QN_TRY(qn_reduced_axes(reduced, node, rank));
    bool spatial = rank > 2 && !is_part_of_normalization(node);
    for (int d = 0; d < rank; d++) spatial &= reduced[d] == (d >= 2);
    if (!spatial) return QN_OK;
    const qn_cursor at = qn_before(node);
    qn_value *mean = QN_EMIT(at, global_average_pool, node->in[0]);
    qn_replace_node(node, qn_get_int(node, "keepdims", 1) ? mean : QN_EMIT(at, flatten, mean));
    return QN_OK;
}

static qn_value *scaled(qn_cursor at, qn_value *constant, float factor) {
    return factor == 1 ? constant : qn_emit_affine(at, constant, factor, 0);
}

/* Brings a Gemm with constant weights to x * w^T + bias, with one bias for each output. Any other addend becomes an
 * Add of its own. */
static void straighten_gemm(qn_node *node) {
    qn_graph *graph = node->graph;
    const qn_cursor at = qn_before(node);
    if (qn_transposed_table(node->in[1])) {
        qn_node_set_input(node, 1, qn_transposed_table(node->in[1]));
        qn_set_int(node, "transB", !qn_get_int(node, "transB", 0));
    }
    qn_value *x = node->in[0], *w = node->in[1], *c = node->in[2];
    if (!qn_value_is_initializer(w) || qn_layer_is_plain(node)) return;
    const qn_shape outputs = {1, {node->out[0]->shape.dim[1]}};
    const float beta = qn_get_float(node, "beta", 1);
    if (qn_get_int(node, "transA", 0)) x = QN_EMIT(at, transpose, x);
    if (!qn_get_int(node, "transB", 0)) w = qn_emit_transposed_weights(at, w);
    if (qn_is_embedding_table(w) && qn_get_float(node, "alpha", 1) != 1)
        x = QN_EMIT(at, mul, x, qn_emit_scalar(at, QN_F32, qn_get_float(node, "alpha", 1)));
    else
        w = scaled(at, w, qn_get_float(node, "alpha", 1));
    qn_value *bias = NULL;
    if (c && qn_value_is_initializer(c) && (c->shape.rank < 2 || c->shape.dim[0] == 1)) {
        qn_value *zeros = qn_graph_add_array(graph, at.stem, ".zeros", QN_F32, outputs, NULL);
        bias = qn_emit_reshape(at, QN_EMIT(at, add, zeros, scaled(at, c, beta)), outputs);
    }
    qn_value *y = QN_EMIT(at, gemm, x, w, bias);
    y->producer->name = node->name;
    qn_properties_copy(graph, &y->producer->metadata, node->metadata);
    qn_set_int(y->producer, "transB", 1);
    node->name = NULL;
    if (c && !bias) {
        if (beta != 1)
            c = QN_EMIT(at, mul, c, qn_graph_add_array(graph, at.stem, ".beta", QN_F32, (qn_shape){0}, &beta));
        y = QN_EMIT(at, add, y, c);
    }
    qn_replace_node(node, y);
}

static void normalize_product(qn_node *node) {
    if (qn_is_dormant(node)) return;
    if (node->op == &qn_op_matmul) qn_normalize_matmul(node);
    if (node->op == &qn_op_gemm) straighten_gemm(node);
}

/* An Add between the two may be the layer's bias. */
static bool adjoins_batch_norm(const qn_node *node) {
    const qn_node *next = qn_value_sole_reader(node->out[0]);
    if (next && next->op == &qn_op_add) next = qn_value_sole_reader(next->out[0]);
    return qn_value_made_by(node->in[0], &qn_op_batch_norm) || (next && next->op == &qn_op_batch_norm);
}

qn_status qn_normalize_norm_hosts(qn_graph *graph) {
    QN_EACH_NODE (node, graph)
        if ((node->op == &qn_op_matmul || node->op == &qn_op_gemm) && adjoins_batch_norm(node)) normalize_product(node);
    QN_TRY(qn_infer_shapes(graph));
    return qn_fold_constants(graph, false);
}

/* Folding then lays out an Einsum's weights as the one matrix that a MatMul has. */
static qn_status respell_einsums(qn_graph *graph) {
    bool has_einsum = false;
    QN_EACH_NODE (node, graph) {
        if (node->op != &qn_op_einsum || qn_is_dormant(node)) continue;
        has_einsum = true;
        QN_TRY(qn_respell_einsum(node));
    }
    if (!has_einsum) return QN_OK;
    qn_graph_drop_dead(graph);
    QN_TRY(qn_infer_shapes(graph));
    QN_TRY(qn_fold_constants(graph, false));
    return qn_tie_tables(graph);
}

/* A product that became a Gemm is reshaped by a computed shape, whose sizes ONNX's checker does not follow. It takes
 * an unknown width of an Attention's operand for 0, and then refuses the model. */
static void state_widths(qn_node *attention) {
    enum { OPERANDS = 3 };
    for (int i = 0; i < OPERANDS; i++) {
        qn_value *x = attention->in[i];
        if (x->shape.rank == 3 && x->producer)
            qn_node_set_input(attention, i, qn_emit_reshape(qn_before(attention), x, QN_DIMS(0, 0, x->shape.dim[2])));
    }
}

/* A layer may read a cache, which starts empty. */
static qn_status allow_empty_rows(qn_graph *graph) {
    if (graph->header.opset >= QN_OPSET_OF_ALLOWZERO || !qn_token_input(graph, QN_CACHE)) return QN_OK;
    QN_TRY(qn_raise_opset(graph, QN_OPSET_OF_ALLOWZERO));
    return qn_infer_shapes(graph);
}

qn_status qn_normalize_layers(qn_graph *graph) {
    QN_TRY(allow_empty_rows(graph));
    QN_TRY(respell_einsums(graph));
    QN_EACH_NODE (node, graph) {
        normalize_product(node);
        if (node->op == &qn_op_attention && !qn_is_dormant(node)) state_widths(node);
        if (node->op == &qn_op_reduce_mean && !qn_is_dormant(node)) QN_TRY(pool_spatial_mean(node));
    }
    QN_TRY(qn_infer_shapes(graph));
    QN_TRY(qn_fold_constants(graph, false));
    QN_EACH_NODE (node, graph)
        if (!qn_is_dormant(node)) qn_fold_operand_factor(node);
    QN_TRY(qn_infer_shapes(graph));
    QN_TRY(qn_fold_constants(graph, false));
    qn_name_nodes(graph);
    return graph->status;
}
