#include "passes/canonicalize/state_shapes.h"

#include "ops/if.h"
#include "passes/match.h"

/* Enough to go back through a transformer's attention. */
enum { MOST_STEPS = 200, NO_AXIS = -1 };

typedef struct axis {
    const qn_value *of;
    int index;
} axis;

static bool is_one_literal(const qn_value *value) {
    return qn_value_is_literal(value) && qn_shape_count(&value->shape) == 1;
}

/* The axis whose size a value of one element holds; its `of` is NULL if that is not plain. */
static axis measured_by(qn_value *size) {
    qn_value *whole = NULL, *index = NULL;
    const qn_term *picked = QN_MADE_BY(gather, QN_MADE_BY(shape, QN_ANY(&whole)), QN_WHERE(&index, is_one_literal));
    if (qn_value_made_by(size, &qn_op_unsqueeze)) size = size->producer->in[0];
    if (!qn_match(size, picked) || !whole || !index || size->producer->in[0]->producer->attributes) return (axis){0};
    const int d = (int)qn_tensor_get(index->data, 0);
    return (axis){whole, d < 0 ? d + whole->shape.rank : d};
}

/* The axis of that input which the node's axis `d` is, or is broadcast from. */
static int axis_before(const qn_node *node, int slot, int d) {
    const qn_op *op = node->op;
    const int rank = node->out[0]->shape.rank, aligned = d + node->in[slot]->shape.rank - rank;
    const qn_attribute *order = op == &qn_op_transpose ? qn_attribute_find(node, "perm") : NULL;
    if (order) return (int)order->integers[d];
    if (op->flags & QN_OP_ELEMENTWISE) return aligned;
    if (op == &qn_op_matmul || op == &qn_op_matmul_integer) {
        const qn_value *other = slot < 2 ? node->in[!slot] : NULL;
        const bool has_matrices = other && other->shape.rank > 1 && node->in[slot]->shape.rank > 1;
        return has_matrices && d != rank - 1 - slot ? aligned : NO_AXIS;
    }
    const qn_tensor *list = op == &qn_op_reshape ? qn_literal_contents(node->in[1]) : NULL;
    const bool keeps = op == &qn_op_softmax || op == &qn_op_layer_norm || op == &qn_op_cast ||
                       op == &qn_op_dynamic_quantize_linear ||
                       (list && qn_tensor_get(list, d) == 0 && !qn_get_int(node, "allowzero", 0));
    return keeps && slot == 0 ? d : NO_AXIS;
}

typedef struct search {
    axis goal;
    int steps_left;
    bool may_broadcast; /* the way may lead through an operator whose other operand could widen an axis of size 1 */
} search;

static bool could_widen(const qn_node *node, int slot, int d) {
    for (int i = 0; i < node->input_count; i++) {
        const int other = i != slot && node->in[i] ? axis_before(node, i, d) : NO_AXIS;
        if (other >= 0 && !(qn_value_is_literal(node->in[i]) && node->in[i]->shape.dim[other] == 1)) return true;
    }
    return false;
}

static bool comes_from(search *s, axis from) {
    const qn_node *node = from.of->producer;
    if (from.of == s->goal.of) return from.index == s->goal.index;
    if (!node || node->out[0] != from.of || --s->steps_left < 0) return false;
    for (int slot = 0; slot < node->input_count; slot++) {
        const int d = node->in[slot] ? axis_before(node, slot, from.index) : NO_AXIS;
        if (d >= 0 && (s->may_broadcast || !could_widen(node, slot, from.index)) &&
            comes_from(s, (axis){node->in[slot], d}))
            return true;
    }
    return false;
}

/* If no size is left open, a Reshape fails on an input that broadcasting has widened, so no valid run has one. A layer
 * that reads the result decides its last size. */
static bool has_no_open_size(const qn_node *reshape, const qn_node *list) {
    const qn_node *reader = qn_value_sole_reader(reshape->out[0]);
    if (reader && reader->op == &qn_op_dynamic_quantize_linear) reader = qn_value_sole_reader(reader->out[0]);
    const bool feeds_layer = reader && reader->op == &qn_op_matmul_integer && qn_value_is_literal(reader->in[1]);
    for (int d = 0; d < list->input_count - feeds_layer; d++)
        if (is_one_literal(list->in[d]) && qn_tensor_get(list->in[d]->data, 0) < 0) return false;
    return true;
}

static void state_shape(qn_node *reshape) {
    const qn_node *list = qn_value_made_by(reshape->in[1], &qn_op_concat);
    const qn_value *x = reshape->in[0];
    qn_shape sizes = reshape->out[0]->shape;
    if (!list || list->input_count != sizes.rank) return;
    for (int d = 0; d < sizes.rank; d++) {
        search s = {measured_by(list->in[d]), MOST_STEPS, has_no_open_size(reshape, list)};
        const bool is_copied =
            s.goal.of && d < x->shape.rank && x->shape.dim[d] == sizes.dim[d] && comes_from(&s, (axis){x, d});
        if (!is_copied && !(is_one_literal(list->in[d]) && qn_tensor_get(list->in[d]->data, 0) != 0)) return;
        sizes.dim[d] = is_copied ? 0 : (int64_t)qn_tensor_get(list->in[d]->data, 0);
    }
    qn_node_set_input(reshape, 1, qn_emit_ints(qn_before(reshape), sizes.dim, sizes.rank));
    qn_attribute_remove(reshape, "allowzero");
}

void qn_state_shapes(qn_graph *graph) {
    if (qn_graph_has_if(graph)) return; /* a dormant value has no rank */
    QN_EACH_NODE (node, graph)
        if (node->op == &qn_op_reshape && graph->status == QN_OK) state_shape(node);
}
