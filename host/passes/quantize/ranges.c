/* Making quantizers find their ranges. Updates come last in the graph, so a run uses the scales that the run before it
 * left, and nothing waits for a reduction. */
#include <math.h>

#include "ops/branches.h"
#include "ops/math.h"
#include "passes/layer.h"
#include "passes/passes.h"
#include "passes/quantize/quantizers.h"
#include "passes/tokens/weights.h"
#include "quant/stage.h"
#include "runtime/plan.h"

static qn_value *emit_clamp(qn_cursor at, qn_interval bounds, qn_value *x) {
    if (bounds.low == -INFINITY && bounds.high == INFINITY) return QN_EMIT(at, identity, x);
    qn_value *y = QN_EMIT(at, clip, x);
    qn_set_float(y->producer, "min", bounds.low);
    qn_set_float(y->producer, "max", bounds.high);
    return y;
}

/* The range whose greatest magnitude falls on a symmetric quantizer's last code, and 0 on its middle one. */
static qn_value *emit_symmetric(qn_cursor at, const qn_node *quantizer, qn_value *seen) {
    const qn_bounds bounds = qn_quantizer_get(quantizer).bounds;
    const float middle = qn_quantizer_get(quantizer).is_signed ? QN_SIGNED_OFFSET : 0;
    const float ends[] = {(bounds.qmin - middle) / (bounds.qmax - middle), 1};
    return QN_EMIT(at, mul, QN_EMIT(at, abs_max, emit_clamp(at, qn_quantizer_reach(quantizer), seen)),
                   qn_graph_add_array(at.graph, at.stem, ".ends", QN_F32, (qn_shape){1, {2}}, ends));
}

/* Ends the graph with an UpdateRange. `state` holds the scale, zero point and range, indexed as a FakeQuant's inputs.
 */
static void append_update(qn_graph *graph, const qn_node *quantizer, qn_value *const *state, qn_value *seen,
                          float rate) {
    const qn_cursor end = {graph, NULL, state[QN_IN_RANGE]->name};
    const qn_quantizer settings = qn_quantizer_get(quantizer);
    const bool is_symmetric = qn_quantizer_is_symmetric(&settings);
    qn_value *zero =
        is_symmetric ? qn_graph_add_array(graph, end.stem, ".unused", QN_I32, (qn_shape){0}, NULL) : state[QN_IN_ZERO];
    if (is_symmetric) seen = emit_symmetric(end, quantizer, seen);
    qn_node *update = QN_EMIT_NODE(end, update_range, state[QN_IN_RANGE], state[QN_IN_SCALE], zero, seen);
    qn_attributes_copy(update, quantizer);
    qn_set_float(update, "rate", rate);
    const qn_interval reach = is_symmetric ? QN_WHOLE_LINE : qn_quantizer_reach(quantizer);
    qn_set_float(update, "clip_min", reach.low);
    qn_set_float(update, "clip_max", reach.high);
}

/* In a run that does not take the quantizer's branch, its range is all that it sees, which changes nothing. */
static qn_value *emit_seen_if_taken(const qn_branches *branches, const qn_node *quantizer, qn_value *seen) {
    const qn_cursor end = {quantizer->graph, NULL, seen->name};
    return qn_emit_if_taken(end, qn_branch_of(branches, quantizer->out[0]), 0, seen, quantizer->in[QN_IN_RANGE]);
}

/* Whether the batch has padding, or NULL for a model that has no attention mask. */
static qn_value *emit_has_padding(qn_cursor at) {
    qn_value *mask = qn_emit_float_mask(at);
    if (!mask) return NULL;
    qn_value *least = QN_EMIT(at, reduce_min, mask);
    qn_set_int(least->producer, "keepdims", 0);
    return qn_emit_is_zero(at, least);
}

/* Only the kernels that make integer codes report what they have seen. */
static qn_value *emit_seen(qn_node *quantizer) {
    if (!qn_formula_of(quantizer)->has_float_codes) return qn_node_need_output(quantizer, QN_OUT_SEEN, ".seen");
    return QN_EMIT(qn_before(quantizer), observe, quantizer->in[QN_IN_X]);
}

/* An integer layer reports the extremes of all its results at once, so a batch with padding changes no range. */
qn_status qn_track_ranges(qn_graph *graph, float rate) {
    qn_branches branches;
    QN_TRY(qn_find_branches(&branches, &graph->pool, graph, QN_READERS_BEFORE_OUTPUTS));
    const qn_cursor end = {graph, NULL, "padding"};
    qn_value *has_padding = emit_has_padding(end);
    QN_EACH_NODE (node, graph) {
        if (!qn_has_own_range(node) || qn_quantizer_get(node).learned) continue;
        qn_value *seen = emit_seen(node);
        seen = emit_seen_if_taken(&branches, node, seen);
        if (has_padding) seen = QN_EMIT(end, where, has_padding, node->in[QN_IN_RANGE], seen);
        append_update(graph, node, node->in, seen, rate);
    }
    return graph->status;
}

bool qn_can_bypass(const qn_node *node) {
    return node->op == &qn_op_fake_quant && qn_formula_is_calibrated(qn_quantizer_get(node).formula);
}

/* The correction is in the bias, or else in the beta of a batch norm that has not been folded yet. A bias that
 * is not rounded has it noted on the quantizer of the weights. */
static void undo_correction(qn_node *quantizer, const qn_tensor *correction) {
    enum { BETA = 2 };
    qn_node *layer = qn_reader_besides_gathers(quantizer->out[0]);
    qn_node *norm = layer && layer->out[0] ? qn_value_first_reader(layer->out[0], &qn_op_batch_norm) : NULL;
    const bool is_in_norm = norm && qn_property_get(norm->in[BETA]->metadata, QN_KEY_BIAS_CORRECTION);
    const bool is_of_weights = qn_is_layer(layer) && layer->in[QN_LAYER_WEIGHTS] == quantizer->out[0];
    qn_node *owner = is_in_norm ? norm : is_of_weights ? layer : quantizer;
    const int slot = is_in_norm ? BETA : is_of_weights ? QN_LAYER_BIAS : QN_IN_X;
    const qn_cursor at = qn_before(owner);
    qn_node_set_input(
        owner, slot,
        QN_EMIT(at, add, owner->in[slot], qn_graph_add_tensor(at.graph, at.stem, ".correction", correction)));
}

static qn_bounds bounds_without_rounding(const qn_node *node) {
    qn_bounds bounds = qn_quantizer_get(node).bounds;
    const qn_tensor *scale = qn_literal_contents(node->in[QN_IN_SCALE]),
                    *zero = qn_literal_contents(node->in[QN_IN_ZERO]);
    if (!qn_property_get(node->metadata, QN_KEY_RANGE_CLAMPS) || !scale || !zero) return bounds;
    const float step = (float)qn_tensor_get(scale, 0), origin = (float)qn_tensor_get(zero, 0);
    bounds.clip_min = fmaxf(bounds.clip_min, (bounds.qmin - origin) * step);
    bounds.clip_max = fminf(bounds.clip_max, (bounds.qmax - origin) * step);
    return bounds;
}

void qn_bypass_quantizer(qn_node *node) {
    const qn_attribute *correction = qn_attribute_find(node, QN_CORRECTION);
    if (correction) undo_correction(node, correction->tensor);
    const qn_bounds bounds = bounds_without_rounding(node);
    const qn_cursor at = qn_before(node);
    const qn_attribute *ceilings = qn_attribute_find(node, QN_CEILINGS);
    qn_value *y =
        emit_clamp(at, (qn_interval){bounds.clip_min, ceilings ? INFINITY : bounds.clip_max}, node->in[QN_IN_X]);
    if (ceilings) y = QN_EMIT(at, min, y, qn_graph_add_tensor(at.graph, at.stem, ".ceilings", ceilings->tensor));
    qn_replace_node(node, y);
}

qn_status qn_bypass_quantizers(qn_graph *graph) {
    QN_EACH_NODE (node, graph)
        if (qn_can_bypass(node)) qn_bypass_quantizer(node);
    return graph->status;
}

bool qn_has_empty_range(const qn_node *node) {
    const qn_tensor *range = node->in[QN_IN_RANGE]->data;
    return range && qn_tensor_count(range) == 2 && qn_tensor_get(range, 0) == qn_tensor_get(range, 1);
}

qn_status qn_observe_ranges(qn_graph *graph, qn_observers which) {
    qn_branches branches;
    QN_TRY(qn_infer_shapes(graph));
    QN_TRY(qn_find_branches(&branches, &graph->pool, graph, QN_READERS_BEFORE_OUTPUTS));
    QN_EACH_NODE (node, graph) {
        if (!qn_has_own_range(node) || (which == QN_OBSERVE_EMPTY_RANGES && !qn_has_empty_range(node))) continue;
        const qn_cursor at = qn_before(node);
        qn_value *empty = qn_graph_add_array(graph, at.stem, ".empty", QN_F32, (qn_shape){1, {2}}, NULL);
        qn_value_set_data(node->in[QN_IN_RANGE], empty->data);
        qn_attribute_remove(node, "signed"); /* so that the range is what was seen, on both sides */
        qn_value *seen = QN_EMIT(at, observe, qn_emit_zero_padding(at, node->in[QN_IN_X]));
        append_update(graph, node, node->in,
                      which == QN_OBSERVE_TAKEN_BRANCHES ? emit_seen_if_taken(&branches, node, seen) : seen, 0);
    }
    return qn_bypass_quantizers(graph);
}

/* Runs the update that training runs, once and from an empty range. */
static qn_status run_update(qn_plan **plan, qn_device *ref, qn_graph *graph, qn_node *node, qn_interval range) {
    const float ends[] = {range.low, range.high};
    const qn_shape pair = {1, {2}};
    qn_value *state[QN_IN_RANGE + 1] = {
        [QN_IN_SCALE] = qn_graph_add_tensor(graph, "scale", "", node->in[QN_IN_SCALE]->data),
        [QN_IN_ZERO] = qn_graph_add_array(graph, "zero", "", QN_I32, node->in[QN_IN_ZERO]->shape, NULL),
        [QN_IN_RANGE] = qn_graph_add_array(graph, "range", "", QN_F32, pair, NULL)};
    QN_TRY(graph->status);
    if (qn_quantizer_get(node).is_signed) /* otherwise the update sets it, or it is 0 */
        QN_TRY(qn_element_set(QN_I32, state[QN_IN_ZERO]->data->values, 0, QN_SIGNED_OFFSET));
    append_update(graph, node, state, qn_graph_add_array(graph, "seen", "", QN_F32, pair, ends), 0);
    QN_TRY(qn_infer_shapes(graph));
    QN_TRY(qn_plan_create(plan, ref, graph));
    QN_TRY(qn_plan_run(*plan));
    for (int slot = QN_IN_SCALE; slot <= QN_IN_RANGE; slot++) {
        qn_tensor *tensor = NULL;
        QN_TRY(qn_plan_read_tensor(&tensor, *plan, state[slot]));
        qn_value_set_data(node->in[slot], tensor);
        qn_tensor_destroy(tensor);
    }
    return QN_OK;
}

qn_status qn_set_range(qn_node *node, qn_interval range) {
    qn_graph *graph = NULL;
    qn_device *ref = NULL;
    qn_plan *plan = NULL;
    if (!node->in[QN_IN_SCALE]->data || !node->in[QN_IN_ZERO]->data)
        return qn_fail_at(qn_fail(QN_ERR_INVALID, "its scale or zero point is not an initializer"), node);
    qn_status status = qn_graph_create(&graph, node->graph->header.opset);
    if (status == QN_OK) status = qn_device_open(&ref, "ref", &(qn_device_config){.threads = 1});
    if (status == QN_OK) status = run_update(&plan, ref, graph, node, range);
    qn_plan_destroy(plan);
    qn_device_close(ref);
    qn_graph_destroy(graph);
    return status;
}
