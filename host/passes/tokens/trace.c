#include "passes/tokens/trace.h"

#include <string.h>

#include "ops/ops.h"

enum { NO_AXIS = -1 };

static const qn_token_place nowhere;

int qn_axis_of_index(const qn_token_place *place, qn_token_index which, const qn_shape *shape) {
    const int64_t stride = place->stride[which];
    for (int axis = 0; axis < shape->rank; axis++) {
        const int64_t inner = qn_shape_span(shape, axis + 1, shape->rank);
        if (stride % inner == 0 && shape->dim[axis] % (stride / inner * place->count[which]) == 0) return axis;
    }
    return NO_AXIS;
}

const qn_value *qn_mask_of_tokens(const qn_graph *graph) {
    const qn_port *ids = qn_token_input(graph, QN_TOKEN_IDS), *mask = qn_token_input(graph, QN_ATTENTION_MASK);
    if (!ids || !mask) return NULL;
    const qn_shape *own = &mask->value->shape, *theirs = &ids->value->shape;
    return own->dim[0] == theirs->dim[0] && own->dim[1] >= theirs->dim[1] ? mask->value : NULL;
}

typedef struct product {
    int left, right; /* the slots of its operands; both 0 for any other node */
} product;

static product product_of(const qn_node *node) {
    const qn_op *op = node->op;
    if (op == &qn_op_qgemm || op == &qn_op_qmatmul) return (product){QN_INT_A, QN_INT_B};
    const bool multiplies = op == &qn_op_matmul || op == &qn_op_batch_matmul || op == &qn_op_gemm ||
                            op == &qn_op_matmul_integer || op == &qn_op_matmul_sums;
    return (product){0, multiplies};
}

static int transposed_axis(const qn_node *node, int axis) {
    const qn_attribute *order = qn_attribute_find(node, "perm");
    for (size_t d = 0; order && d < order->count; d++)
        if (order->integers[d] == axis) return (int)d;
    return order ? NO_AXIS : node->in[0]->shape.rank - 1 - axis;
}

/* The axis of the result that an axis of an input becomes, provided that it keeps its length. */
static int follow_axis(const qn_node *node, int slot, int axis, const qn_shape *result) {
    const int rank = node->in[slot]->shape.rank, shift = result->rank - rank;
    if (node->op == &qn_op_transpose) return transposed_axis(node, axis);
    if (node->op == &qn_op_gather) {
        const int given = (int)qn_get_int(node, "axis", 0), along = given < 0 ? given + node->in[0]->shape.rank : given;
        return slot == 1 ? along + axis : axis < along ? axis : axis > along ? axis + shift : NO_AXIS;
    }
    const product p = product_of(node);
    if (p.right && (slot != p.left || axis == rank - 1 || qn_get_int(node, "transA", 0))) return NO_AXIS;
    return shift >= 0 ? axis + shift : NO_AXIS;
}

static qn_token_place follow_input(const qn_token_place *from, const qn_node *node, int slot, const qn_shape *result) {
    const qn_shape *x = &node->in[slot]->shape;
    qn_token_place to = *from;
    if (node->op->lower == qn_op_reshape.lower && slot == 0) return to;
    for (qn_token_index which = 0; which < QN_TOKEN_INDICES; which++) {
        if (!qn_place_has(from, which)) continue;
        const int axis = qn_axis_of_index(from, which, x);
        const int moved = axis == NO_AXIS ? NO_AXIS : follow_axis(node, slot, axis, result);
        const bool is_kept = moved != NO_AXIS && result->dim[moved] == x->dim[axis];
        if (!is_kept && which != QN_OF_KEY) return nowhere;
        to.stride[which] = is_kept ? from->stride[which] / qn_shape_span(x, axis + 1, x->rank) *
                                         qn_shape_span(result, moved + 1, result->rank)
                                   : 0;
    }
    return to;
}

/* Whether it is a product whose columns are the tokens of its right operand. */
static bool scores_keys(const qn_token_place *places, const qn_node *node) {
    const qn_value *keys = product_of(node).right ? node->in[product_of(node).right] : NULL;
    if (!keys || !qn_place_has(&places[keys->id], QN_OF_TOKEN)) return false;
    const int columns = keys->shape.rank - (qn_get_int(node, "transB", 0) ? 2 : 1);
    return qn_axis_of_index(&places[keys->id], QN_OF_TOKEN, &keys->shape) == columns &&
           keys->shape.dim[columns] == places[keys->id].count[QN_OF_TOKEN];
}

/* The first input whose tokens reach the result decides. */
static qn_token_place follow_node(const qn_token_place *places, const qn_node *node, const qn_shape *result) {
    for (int slot = 0; qn_shape_count(result) > 0 && slot < node->input_count; slot++) {
        if (!node->in[slot] || !qn_place_has(&places[node->in[slot]->id], QN_OF_TOKEN)) continue;
        qn_token_place place = follow_input(&places[node->in[slot]->id], node, slot, result);
        if (!qn_place_has(&place, QN_OF_TOKEN)) continue;
        if (scores_keys(places, node)) place.stride[QN_OF_KEY] = 1;
        return place;
    }
    return nowhere;
}

/* A single token has no axis that could be followed, and is no padding. */
void qn_trace_tokens(qn_token_place *places, const qn_graph *graph) {
    const qn_value *ids = qn_token_input(graph, QN_TOKEN_IDS)->value;
    const int64_t samples = ids->shape.dim[0], length = ids->shape.dim[1];
    memset(places, 0, (size_t)graph->value_count * sizeof *places);
    if (length < 2) return;
    places[ids->id] = (qn_token_place){{samples > 1 ? length : 0, 1, 0}, {samples, length, length}};
    QN_EACH_NODE (node, graph)
        for (int i = 0; i < node->output_count; i++)
            if (node->out[i]) places[node->out[i]->id] = follow_node(places, node, &node->out[i]->shape);
}
