/* The matrix products of a transformer, brought to the forms that have integer kernels. Needs shapes. */
#include "ops/default.h"
#include "passes/canonicalize/rows.h"
#include "passes/canonicalize/spelling.h"
#include "passes/embedding.h"
#include "passes/layer.h"
#include "passes/match.h"

/* The constant, with one entry for each channel, that `add` adds to the product; or NULL. */
static qn_value *bias_of(const qn_node *add, qn_value *product) {
    const qn_shape channels = {1, {product->shape.dim[product->shape.rank - 1]}};
    qn_value *bias = NULL;
    const qn_term *sum = QN_MADE_BY(add, QN_ANY(&product), QN_WHERE(&bias, qn_value_is_initializer));
    return add && qn_match(add->out[0], sum) && qn_shape_equal(&bias->shape, &channels) ? bias : NULL;
}

static bool only_moves(const qn_node *node) {
    return node && node->op->flags & QN_OP_MOVES_CODES && node->op->kind != QN_KIND_MAX_POOL;
}

/* Whether a Log reads the value, perhaps after it is moved, floored or shifted. */
static bool leads_to_logarithm(const qn_value *value) {
    for (const qn_node *reader = NULL; (reader = qn_sole_data_reader(value)); value = reader->out[0]) {
        const qn_op *op = reader->op;
        if (op == &qn_op_log) return true;
        if (!only_moves(reader) && op != &qn_op_add && op != &qn_op_max && op->kind != QN_KIND_CLAMP) break;
    }
    return false;
}

/* The mel filters of an audio front end. The powers that they sum span many orders of magnitude, all of which count
 * after the logarithm, so no 8-bit range suits them. */
static bool is_filter_bank(const qn_node *product) {
    const qn_tensor *weights = product->in[1]->data;
    if (!leads_to_logarithm(product->out[0])) return false;
    for (int64_t i = 0; i < qn_tensor_count(weights); i++)
        if (qn_tensor_get(weights, i) < 0) return false;
    return true;
}

/* A table that is summed over its rows needs scales of another kind than its embedding's, and so a copy. */
qn_value *qn_emit_transposed_weights(qn_cursor at, qn_value *w) {
    return QN_EMIT(at, transpose, qn_is_embedding_table(w) ? qn_graph_add_tensor(at.graph, w->name, "", w->data) : w);
}

void qn_normalize_matmul(qn_node *node) {
    qn_value *x = node->in[0], *w = node->in[1];
    qn_value *table = qn_transposed_table(w);
    if (w->shape.rank != 2 || x->shape.rank < 2 || w->type != QN_F32) return;
    if (!table && (!qn_value_is_initializer(w) || is_filter_bank(node))) return;
    qn_node *add = qn_value_sole_reader(node->out[0]);
    qn_value *bias = bias_of(add, node->out[0]);
    const qn_cursor at = qn_before(node);
    qn_value *rows = x->shape.rank == 2 ? x : qn_emit_rows(at, x);
    qn_value *y = QN_EMIT(at, gemm, rows, table ? table : qn_emit_transposed_weights(at, w), bias);
    qn_set_int(y->producer, "transB", 1);
    y->producer->name = node->name;
    qn_properties_copy(at.graph, &y->producer->metadata, node->metadata);
    if (rows != x) y = qn_emit_from_rows(at, y, x, w->shape.dim[1]);
    node->name = NULL;
    qn_replace_node(bias ? add : node, y);
    if (bias) qn_node_remove(node);
}

static bool is_constant_scalar(const qn_value *value) {
    return value->data && value->shape.rank == 0 && !qn_may_follow_default(value);
}

/* Scaling the weights costs nothing, where scaling the codes would round them a second time. */
void qn_fold_operand_factor(qn_node *node) {
    qn_value *x = NULL, *factor = NULL;
    const qn_term *operand = QN_ANY(&x), *scalar = QN_WHERE(&factor, is_constant_scalar);
    if (!qn_match(node->out[0], QN_EITHER(QN_MADE_BY(mul, operand, scalar), QN_MADE_BY(div, operand, scalar)))) return;
    if (!x || !factor) return; /* a match sets them, but the static analyzer does not always see that */
    const qn_node *reader = qn_sole_data_reader(node->out[0]);
    while (only_moves(reader)) reader = qn_sole_data_reader(reader->out[0]);
    if (!reader || reader->op != &qn_op_matmul) return;
    const qn_value *source = x;
    while (qn_sole_data_reader(source) && only_moves(source->producer)) source = source->producer->in[0];
    qn_node *layer = source->producer;
    if (!qn_sole_data_reader(source) || !qn_layer_is_plain(layer) || qn_layer_is_tied(layer)) return;
    const qn_cursor at = qn_before(layer);
    factor = qn_graph_add_tensor(at.graph, at.stem, ".factor", factor->data);
    for (int i = QN_LAYER_WEIGHTS; i <= QN_LAYER_BIAS; i++)
        if (layer->in[i])
            qn_node_set_input(layer, i,
                              qn_emit_output(at, qn_emit_node(at, node->op, QN_INPUTS(layer->in[i], factor))));
    qn_value_replace_uses(node->out[0], x);
    qn_node_remove(node);
}
