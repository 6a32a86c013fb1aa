#include "passes/embedding.h"

#include "ops/contrib/packed_weights.h"
#include "passes/layer.h"

bool qn_gathers_rows(const qn_node *node, const qn_value *matrix) {
    if (node->op != &qn_op_gather || matrix->shape.rank != 2) return false;
    const int64_t axis = qn_get_int(node, "axis", 0);
    return axis == 0 || axis == -2;
}

/* A Cast of a stored table has contents only where a pass has worked them out. */
static bool is_stored(const qn_value *value) {
    return value->data && (qn_value_is_literal(value) || qn_value_made_by(value, &qn_op_cast));
}

qn_value *qn_embedding_table(const qn_node *node) {
    if (node->op != &qn_op_gather || qn_value_is_literal(node->in[QN_IN_INDICES])) return NULL;
    qn_value *table = qn_layer_parameter(node, QN_IN_TABLE);
    if (qn_value_first_reader(table, &qn_op_matmul_nbits)) return NULL; /* the scales of a table that is packed */
    return is_stored(table) && qn_type_is_float(table->type) && qn_gathers_rows(node, table) ? table : NULL;
}

static bool is_looked_up(const qn_value *value, const qn_value *table) {
    QN_EACH_USE (use, value) {
        if (use->slot != QN_IN_TABLE) continue;
        if (qn_embedding_table(use->node) == table) return true;
        if (use->node->op == &qn_op_fake_quant && is_looked_up(use->node->out[0], table)) return true;
    }
    return false;
}

bool qn_is_embedding_table(const qn_value *value) { return value && is_stored(value) && is_looked_up(value, value); }

qn_value *qn_transposed_table(const qn_value *value) {
    const qn_node *node = qn_value_made_by(value, &qn_op_transpose);
    if (!node || !qn_is_embedding_table(node->in[0])) return NULL;
    const qn_attribute *order = qn_attribute_find(node, "perm");
    return !order || (order->count == 2 && order->integers[0] == 1) ? node->in[0] : NULL;
}

bool qn_restates_table(const qn_node *node) {
    if (node->op != &qn_op_gather) return qn_transposed_table(node->out[0]) != NULL;
    return qn_is_embedding_table(node->in[0]) && !qn_gathers_rows(node, node->in[0]);
}
