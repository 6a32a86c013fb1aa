#include "passes/canonicalize/rows.h"

#include "ops/view.h"
#include "passes/match.h"

qn_value *qn_emit_rows(qn_cursor at, qn_value *x) {
    const char *name = qn_graph_format(at.graph, "%s" QN_ROWS_SUFFIX, x->name);
    const int64_t sizes[] = {-1, x->shape.dim[x->shape.rank - 1]};
    qn_value *rows = qn_graph_find(at.graph, name), *list = NULL;
    if (qn_match(rows, QN_MADE_BY(reshape, QN_ANY(&x), QN_WHERE(&list, qn_value_is_initializer))) &&
        qn_tensor_count(list->data) == 2 && qn_tensor_get(list->data, 1) == (double)sizes[1]) {
        const qn_node *node = at.before ? at.before->previous : at.graph->last;
        while (node && node != rows->producer && node != x->producer) node = node->previous;
        if (node != rows->producer) qn_node_move(rows->producer, at.before);
        return rows;
    }
    rows = QN_EMIT(at, reshape, x, qn_emit_ints(at, sizes, 2));
    qn_value_rename(at.graph, rows, name, "");
    return rows;
}

qn_value *qn_emit_from_rows(qn_cursor at, qn_value *y, qn_value *x, int64_t columns) {
    int64_t change[QN_MAX_RANK] = {0};
    change[x->shape.rank - 1] = columns - x->shape.dim[x->shape.rank - 1];
    qn_value *shape = QN_EMIT(at, add, QN_EMIT(at, shape, x), qn_emit_ints(at, change, x->shape.rank));
    return qn_emit_reshape_to(at, y, shape);
}

static bool changes_only_the_last(const qn_value *change) {
    for (int64_t d = 0; change->data && d + 1 < qn_tensor_count(change->data); d++)
        if (qn_tensor_get(change->data, d) != 0) return false;
    return qn_value_is_initializer(change);
}

qn_around_rows qn_look_around_rows(qn_value *rows, qn_value *result) {
    const qn_node *reader = qn_value_sole_reader(result);
    qn_value *x = NULL, *change = NULL;
    const qn_term *shape = QN_MADE_BY(add, QN_MADE_BY(shape, QN_ANY(&x)), QN_WHERE(&change, changes_only_the_last));
    const bool is_between = reader && qn_match(rows, QN_MADE_BY(reshape, QN_ANY(&x))) &&
                            qn_match(reader->out[0], QN_MADE_BY(reshape, QN_ANY(&result), shape));
    return is_between ? (qn_around_rows){x, reader->out[0]} : (qn_around_rows){rows, result};
}
