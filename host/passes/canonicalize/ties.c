#include "passes/canonicalize/ties.h"

#include <string.h>

#include "passes/layer.h"
#include "passes/passes.h"

/* TorchScript's exporter gives a parameter its second name by an Identity. */
static qn_value *behind_identities(qn_value *value) {
    while (qn_value_made_by(value, &qn_op_identity)) value = value->producer->in[0];
    return value;
}

static void skip_identities(qn_node *gather) {
    qn_value *matrix = behind_identities(gather->in[QN_IN_TABLE]);
    if (qn_value_is_initializer(matrix) && qn_type_is_float(matrix->type) && qn_gathers_rows(gather, matrix) &&
        !qn_value_is_literal(gather->in[QN_IN_INDICES]))
        qn_node_set_input(gather, QN_IN_TABLE, matrix);
}

/* In tiles, because one of the two is read across its rows. */
static bool is_transpose_of(const qn_tensor *copy, const qn_tensor *table) {
    enum { TILE = 64 };
    const int64_t rows = table->shape.dim[0], columns = table->shape.dim[1];
    const int64_t size = (int64_t)qn_type_size(table->type);
    if (copy->type != table->type || !qn_shape_equal(&copy->shape, &(qn_shape){2, {columns, rows}})) return false;
    const char *a = table->values, *b = copy->values;
    for (int64_t first = 0; first < rows; first += TILE)
        for (int64_t c = 0; c < columns; c++)
            for (int64_t r = first; r < QN_MIN(first + TILE, rows); r++)
                if (memcmp(a + (r * columns + c) * size, b + (c * rows + r) * size, (size_t)size) != 0) return false;
    return true;
}

/* Parameters that start as zeros or ones are equal by chance. */
static bool is_uniform(const qn_tensor *table) {
    const size_t size = qn_type_size(table->type), bytes = qn_tensor_bytes(table);
    return bytes <= size || memcmp(table->values, (const char *)table->values + size, bytes - size) == 0;
}

/* The slot that may hold a copy of a table, or -1. */
static int slot_of_weights(const qn_node *node) {
    if (node->op == &qn_op_gemm || node->op == &qn_op_matmul) return QN_LAYER_WEIGHTS;
    return node->op == &qn_op_transpose || qn_embedding_table(node) ? 0 : -1;
}

/* An initializer, or a Cast of one whose contents have been worked out. */
static bool can_stand_first(const qn_value *value) {
    const qn_node *cast = qn_value_made_by(value, &qn_op_cast);
    return value->data && qn_value_is_initializer(cast ? cast->in[0] : value);
}

static void tie_to(qn_graph *graph, qn_value *table) {
    if (table->producer) qn_node_move(table->producer, graph->first);
    QN_EACH_NODE (node, graph) {
        const int slot = slot_of_weights(node);
        if (slot < 0 || node->in[slot] == table) continue;
        const qn_value *given = behind_identities(node->in[slot]);
        const qn_tensor *copy = can_stand_first(given) ? given->data : qn_literal_contents(given);
        if (!copy) continue;
        if (copy == table->data || qn_tensor_equal(copy, table->data)) {
            qn_node_set_input(node, slot, table);
        } else if (slot == QN_LAYER_WEIGHTS && is_transpose_of(copy, table->data)) {
            qn_value *transposed = QN_EMIT(qn_before(node), transpose, table);
            transposed->type = copy->type;
            transposed->shape = copy->shape;
            qn_node_set_input(node, slot, transposed);
        }
    }
}

qn_status qn_tie_tables(qn_graph *graph) {
    QN_EACH_NODE (node, graph)
        if (node->op == &qn_op_gather) skip_identities(node);
    QN_EACH_VALUE (value, graph)
        if (can_stand_first(value) && qn_is_embedding_table(value) && !is_uniform(value->data)) tie_to(graph, value);
    return graph->status;
}

qn_status qn_untie_transposed_tables(qn_graph *graph) {
    QN_EACH_NODE (node, graph)
        if (qn_transposed_table(node->out[0]) && !node->out[0]->is_output) QN_TRY(qn_fold_node(node));
    return graph->status;
}
