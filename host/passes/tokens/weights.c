#include "passes/tokens/weights.h"

#include "ops/math.h"
#include "passes/tokens/trace.h"

/* Keeps the weights finite in a sample that is all padding. */
#define LEAST_SHARE 1e-20F

static qn_status infer_token_weights(qn_node *node) {
    node->out[0]->type = QN_F32;
    node->out[0]->shape = node->in[0]->shape;
    return QN_OK;
}

/* Stands for the weights of its input's tokens, until sizes are known. With "for_mean", each sample's average 1. */
static const qn_op token_weights = {
    .name = "TokenWeights", .domain = QN_DOMAIN, .max_outputs = 1, .infer = infer_token_weights};

static bool has_mask(const qn_graph *graph) {
    return qn_token_input(graph, QN_TOKEN_IDS) && qn_token_input(graph, QN_ATTENTION_MASK);
}

qn_value *qn_emit_token_weights(qn_cursor at, qn_value *x) {
    return has_mask(at.graph) ? qn_emit_output(at, qn_emit_node(at, &token_weights, &x, 1)) : NULL;
}

qn_value *qn_emit_zero_padding(qn_cursor at, qn_value *x) {
    qn_value *weights = qn_emit_token_weights(at, x);
    return weights ? QN_EMIT(at, mul, x, weights) : x;
}

qn_value *qn_emit_void_padding(qn_cursor at, qn_value *x) {
    qn_value *weights = qn_emit_token_weights(at, x);
    return weights ? QN_EMIT(at, div, x, weights) : x;
}

qn_value *qn_emit_for_mean_of_tokens(qn_cursor at, qn_value *x) {
    qn_value *weights = qn_emit_token_weights(at, x);
    if (weights) qn_set_int(weights->producer, "for_mean", 1);
    return weights ? QN_EMIT(at, mul, x, weights) : x;
}

qn_value *qn_emit_float_mask(qn_cursor at) {
    if (!has_mask(at.graph)) return NULL;
    return qn_emit_cast(at, qn_emit_cast(at, qn_token_input(at.graph, QN_ATTENTION_MASK)->value, QN_BOOL), QN_F32);
}

/* A weight for each id, as a list. The columns before theirs are the cache's. */
static qn_value *emit_list(qn_cursor at, bool for_mean) {
    static const int64_t axis = 1;
    const int64_t end = qn_mask_of_tokens(at.graph)->shape.dim[1];
    const int64_t start = end - qn_token_input(at.graph, QN_TOKEN_IDS)->value->shape.dim[1];
    qn_value *weights = QN_EMIT(at, slice, qn_emit_float_mask(at), qn_emit_ints(at, &start, 1),
                                qn_emit_ints(at, &end, 1), qn_emit_ints(at, &axis, 1));
    if (for_mean) {
        qn_value *share = qn_emit_reduce(at, &qn_op_reduce_mean, weights, &axis, 1);
        weights = QN_EMIT(at, div, weights, qn_emit_affine(at, share, 1, LEAST_SHARE));
    }
    return qn_emit_reshape(at, weights, (qn_shape){1, {-1}});
}

/* Picks from the list for a tensor of that shape. The result has size 1 along the axes that decide nothing. */
static qn_value *emit_picks(qn_cursor at, qn_value *list, const qn_token_place *place, qn_token_index which,
                            const qn_shape *shape) {
    const qn_token_index deciding[] = {QN_OF_SAMPLE, which};
    qn_shape picked = *shape;
    for (int d = 0; d < shape->rank; d++) picked.dim[d] = 1;
    for (int i = 0; i < QN_COUNTOF(deciding); i++) {
        if (!qn_place_has(place, deciding[i])) continue;
        const int axis = qn_axis_of_index(place, deciding[i], shape);
        for (int d = 0; d < shape->rank; d++)
            if (axis < 0 || d == axis) picked.dim[d] = shape->dim[d];
    }
    qn_value *indices = qn_graph_add_array(at.graph, at.stem, ".tokens", QN_I64, picked, NULL);
    for (int64_t i = 0, count = indices->data ? qn_shape_count(&picked) : 0; i < count; i++) {
        int64_t element = 0, rest = i, stride = 1;
        for (int d = shape->rank - 1; d >= 0; rest /= picked.dim[d], stride *= shape->dim[d], d--)
            element += rest % picked.dim[d] * stride;
        ((int64_t *)indices->data->values)[i] = qn_token_at(place, which, element);
    }
    return QN_EMIT(at, gather, list, indices);
}

/* `lists` holds the two kinds, each once it is needed. */
static void expand(qn_node *node, const qn_token_place *place, qn_value **lists) {
    const qn_cursor at = qn_before(node);
    const qn_shape *shape = &node->in[0]->shape;
    const bool for_mean = qn_get_int(node, "for_mean", 0);
    if (!qn_place_has(place, QN_OF_TOKEN)) {
        qn_replace_node(node, QN_EMIT(at, identity, qn_emit_float(at, 1)));
        return;
    }
    if (!lists[for_mean]) lists[for_mean] = emit_list(at, for_mean);
    qn_value *weights = emit_picks(at, lists[for_mean], place, QN_OF_TOKEN, shape);
    if (qn_place_has(place, QN_OF_KEY))
        weights = QN_EMIT(at, mul, weights, emit_picks(at, lists[for_mean], place, QN_OF_KEY, shape));
    qn_replace_node(node, weights);
}

qn_status qn_expand_token_weights(bool *changed, qn_graph *graph) {
    qn_value *lists[2] = {NULL};
    *changed = false;
    QN_EACH_NODE (node, graph) *changed |= node->op == &token_weights;
    if (!*changed) return QN_OK;
    qn_token_place *places = qn_alloc((size_t)graph->value_count, sizeof *places);
    if (!places) return QN_ERR_NO_MEMORY;
    if (qn_mask_of_tokens(graph)) qn_trace_tokens(places, graph);
    QN_EACH_NODE (node, graph)
        if (node->op == &token_weights && graph->status == QN_OK) expand(node, &places[node->in[0]->id], lists);
    qn_free(places);
    return graph->status;
}
