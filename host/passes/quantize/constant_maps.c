#include "passes/quantize/constant_maps.h"

#include <math.h>

#include "graph/patterns.h"
#include "ops/if.h"
#include "passes/layer.h"
#include "passes/match.h"
#include "passes/passes.h"

static bool scales(const qn_node *map) { return map->op == &qn_op_mul || map->op == &qn_op_div; }

/* A mask would swamp the weights or the bias, and so would the reciprocal of a tiny divisor. */
static bool is_moderate(const qn_node *map, const qn_tensor *constant) {
    for (int64_t i = 0; i < qn_tensor_count(constant); i++) {
        const double value = fabs(qn_tensor_get(constant, i));
        if (!((map->op == &qn_op_div ? 1 / value : value) < QN_LEAST_MASK)) return false;
    }
    return true;
}

/* The constant by which `map` changes y, if it has one value, or one for each channel; or NULL. */
static qn_value *constant_of(const qn_node *map, const qn_value *y) {
    if (!map || !(scales(map) || map->op == &qn_op_add || map->op == &qn_op_sub)) return NULL;
    qn_value *constant = map->in[map->in[0] == y];
    if (!qn_value_is_literal(constant) || (map->in[0] != y && !(map->op->flags & QN_OP_COMMUTES))) return NULL;
    if (!qn_shape_equal(&map->out[0]->shape, &y->shape) || !is_moderate(map, constant->data)) return NULL;
    const int channel_axis = constant->shape.rank - y->shape.rank + 1;
    const int64_t channels = channel_axis >= 0 ? constant->shape.dim[channel_axis] : 1;
    return qn_shape_count(&constant->shape) == channels ? constant : NULL;
}

/* A layer's result is rounded with one scale. A map that sets the channels apart, as a detector's does to turn some
 * into pixels, may therefore come before that rounding only if another would follow it anyway, or if it is the bias. */
static bool may_precede_rounding(const qn_survey *survey, const qn_node *map, const qn_value *constant, bool has_bias) {
    const int64_t count = qn_shape_count(&constant->shape);
    if (qn_facts_of(survey, map->out[0]).feeds_layer) return true;
    return scales(map) ? count == 1 : !has_bias && count == map->out[0]->shape.dim[1];
}

static qn_value *emit_mapped(qn_cursor at, const qn_node *map, qn_value *x, qn_value *constant) {
    return qn_emit_output(at, qn_emit_node(at, map->op, QN_INPUTS(x, constant)));
}

/* A ConvTranspose's weights are [inputs, outputs of a group, ...], and any other layer's [outputs, ...]. */
static qn_value *emit_scaled_weights(qn_cursor at, const qn_node *layer, const qn_shape *shape, const qn_node *map,
                                     qn_value *factors) {
    const bool is_transposed = qn_kind_of(layer) == QN_KIND_TRANSPOSED_CONVOLUTION;
    const int64_t groups = is_transposed ? qn_get_int(layer, "group", 1) : 1, outputs = shape->dim[is_transposed];
    const qn_shape grouped = {4, {groups, is_transposed ? shape->dim[0] / groups : 1, outputs, -1}};
    qn_value *weights = qn_emit_reshape(at, layer->in[QN_LAYER_WEIGHTS], grouped);
    factors = qn_emit_reshape(at, factors, (qn_shape){4, {groups, 1, outputs, 1}});
    return qn_emit_reshape(at, emit_mapped(at, map, weights, factors), *shape);
}

/* Tells whether it folded the map after the layer. `weights` is their shape. */
static bool fold_next_map(qn_node *layer, const qn_shape *weights, const qn_survey *survey, const char *skip) {
    const qn_cursor at = qn_before(layer);
    qn_value *y = layer->out[0], *bias = layer->in[QN_LAYER_BIAS];
    qn_node *map = qn_value_sole_reader(y);
    qn_value *constant = constant_of(map, y);
    if (!constant || qn_any_pattern_matches(skip, qn_node_label(map))) return false;
    if (!may_precede_rounding(survey, map, constant, bias != NULL)) return false;
    if (scales(map) && qn_layer_is_tied(layer)) return false;
    qn_value *zeros = qn_graph_add_array(at.graph, at.stem, ".zeros", QN_F32, (qn_shape){1, {y->shape.dim[1]}}, NULL);
    qn_value *list =
        qn_emit_reshape(at, qn_graph_add_tensor(at.graph, at.stem, ".map", constant->data), (qn_shape){1, {-1}});
    list = QN_EMIT(at, add, zeros, list);
    if (scales(map)) qn_node_set_input(layer, QN_LAYER_WEIGHTS, emit_scaled_weights(at, layer, weights, map, list));
    if (bias || !scales(map)) qn_node_set_input(layer, QN_LAYER_BIAS, emit_mapped(at, map, bias ? bias : zeros, list));
    qn_replace_node(map, y);
    return at.graph->status == QN_OK;
}

static void name_after_layer(qn_node *layer, int slot) {
    qn_value_rename(layer->graph, layer->in[slot], qn_node_label(layer), slot == QN_LAYER_BIAS ? ".bias" : ".weight");
}

void qn_replace_parameter(qn_node *layer, int slot, qn_value *value) {
    qn_value *old = layer->in[slot];
    qn_node_set_input(layer, slot, value);
    if (!old || !qn_value_sole_reader(old)) {
        name_after_layer(layer, slot);
        return;
    }
    const char *name = old->name;
    qn_value_rename(layer->graph, old, name, ".before");
    qn_value_rename(layer->graph, value, name, "");
}

static void fold_into_layer(qn_node *layer, const qn_survey *survey, const char *skip) {
    const qn_value *given[] = {[QN_LAYER_WEIGHTS] = layer->in[QN_LAYER_WEIGHTS], layer->in[QN_LAYER_BIAS]};
    if (given[QN_LAYER_BIAS] && !qn_value_is_initializer(given[QN_LAYER_BIAS])) return;
    if (qn_shape_count(&given[QN_LAYER_WEIGHTS]->shape) == 0) return;
    while (fold_next_map(layer, &given[QN_LAYER_WEIGHTS]->shape, survey, skip)) {
    }
    for (int slot = QN_LAYER_WEIGHTS; slot <= QN_LAYER_BIAS; slot++)
        if (layer->in[slot] != given[slot]) name_after_layer(layer, slot);
}

static bool is_scalar(const qn_value *value) {
    return qn_value_is_literal(value) && value->type == QN_F32 && qn_shape_count(&value->shape) == 1;
}

bool qn_scalar_map(double *constant, const qn_node *node, const qn_value *x) {
    const qn_value *operand = node->op == &qn_op_sub ? NULL : constant_of(node, x);
    if (!operand || !is_scalar(operand)) return false;
    *constant = qn_tensor_get(operand->data, 0);
    return true;
}

/* What the node maps by a scalar, or NULL. */
static qn_value *scalar_map_input(double *constant, const qn_node *node) {
    for (int i = 0; node && i < 2; i++)
        if (qn_scalar_map(constant, node, node->in[i])) return node->in[i];
    return NULL;
}

/* Some exporters write Swish as x * Sigmoid(x * 1). */
static void drop_unit_factor(qn_node *node, const char *skip) {
    double factor = 0;
    qn_value *x = scalar_map_input(&factor, node);
    if (x && factor == 1 && !qn_any_pattern_matches(skip, qn_node_label(node))) qn_value_replace_uses(node->out[0], x);
}

/* Runtimes have an integer Mul, but no integer Div. */
static void join_factors(qn_node *node, const char *skip) {
    const qn_cursor at = qn_before(node);
    qn_value *x = NULL, *divisor = NULL, *factor = NULL;
    const qn_term *quotient = QN_INNER(div, QN_ANY(&x), QN_WHERE(&divisor, is_scalar));
    if (!qn_match(node->out[0], QN_MADE_BY(mul, quotient, QN_WHERE(&factor, is_scalar)))) return;
    for (int i = 0; i < 2; i++)
        if (node->in[i]->producer && qn_any_pattern_matches(skip, qn_node_label(node->in[i]->producer))) return;
    qn_node_set_input(node, 0, x);
    qn_node_set_input(node, 1, QN_EMIT(at, div, factor, divisor));
}

qn_status qn_settle_parameters(qn_graph *graph) {
    qn_graph_drop_dead(graph);
    QN_TRY(qn_infer_shapes(graph));
    QN_TRY(qn_fold_constants(graph, false));
    return qn_infer_shapes(graph);
}

qn_status qn_fold_constant_maps(qn_graph *graph, const qn_survey *survey, const char *skip) {
    QN_EACH_NODE (node, graph) {
        if (qn_is_dormant(node)) continue;
        if (qn_has_weights(node) && node->out[0]->type == QN_F32) fold_into_layer(node, survey, skip);
        if (node->op == &qn_op_mul) drop_unit_factor(node, skip);
        if (node->op == &qn_op_mul) join_factors(node, skip);
    }
    return qn_settle_parameters(graph);
}

/* The layer's bias if its input were higher by `shift`. */
static qn_value *emit_shifted_bias(qn_cursor at, const qn_node *layer, const qn_shape *weights, double shift) {
    static const int64_t taps = 1;
    qn_value *rows = qn_emit_reshape(at, layer->in[QN_LAYER_WEIGHTS], (qn_shape){2, {weights->dim[0], -1}});
    qn_value *sums = qn_emit_reshape(at, qn_emit_reduce(at, &qn_op_reduce_sum, rows, &taps, 1), (qn_shape){1, {-1}});
    qn_value *change = qn_emit_affine(at, sums, (float)shift, 0);
    return layer->in[QN_LAYER_BIAS] ? QN_EMIT(at, add, layer->in[QN_LAYER_BIAS], change) : change;
}

/* Whether it will be rounded anyway, perhaps before further maps. Otherwise a shift may be what centres its range. */
static bool follows_codes(const qn_survey *survey, const qn_value *x) {
    double constant = 0;
    for (const qn_value *before = NULL; (before = scalar_map_input(&constant, x->producer));) x = before;
    if (!x->producer) return false;
    const qn_role role = qn_role_of(survey->target, x->producer);
    const qn_tensor_facts facts = qn_facts_of(survey, x);
    return (role == QN_ROLE_FOLLOWER || role == QN_ROLE_CLAMP) && facts.depth > 0 && !facts.may_hold_mask;
}

/* Tells whether it folded the map before the layer. `weights` is their shape. */
static bool fold_previous_map(qn_node *layer, const qn_shape *weights, const qn_survey *survey, const char *skip) {
    const qn_cursor at = qn_before(layer);
    const qn_node *map = layer->in[QN_LAYER_X]->producer;
    double constant = 0;
    qn_value *x = scalar_map_input(&constant, map);
    if (!x || !follows_codes(survey, x) || qn_any_pattern_matches(skip, qn_node_label(map))) return false;
    if (scales(map) ? qn_layer_is_tied(layer) : qn_is_padded(layer)) return false;
    const float factor = (float)(map->op == &qn_op_div ? 1 / constant : constant);
    if (scales(map))
        qn_replace_parameter(layer, QN_LAYER_WEIGHTS, qn_emit_affine(at, layer->in[QN_LAYER_WEIGHTS], factor, 0));
    else
        qn_replace_parameter(layer, QN_LAYER_BIAS, emit_shifted_bias(at, layer, weights, constant));
    qn_node_set_input(layer, QN_LAYER_X, x);
    return at.graph->status == QN_OK;
}

qn_status qn_fold_maps_before_layers(qn_graph *graph, const qn_survey *survey, const char *skip) {
    QN_EACH_NODE (node, graph) {
        if (qn_is_dormant(node) || !qn_layer_is_plain(node) || node->out[0]->type != QN_F32) continue;
        const qn_shape weights = node->in[QN_LAYER_WEIGHTS]->shape;
        while (qn_shape_count(&weights) > 0 && fold_previous_map(node, &weights, survey, skip)) {
        }
    }
    return qn_settle_parameters(graph);
}
