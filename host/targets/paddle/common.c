#include "targets/paddle/common.h"

#include <stdio.h>
#include <string.h>

#include "base/parse.h"
#include "passes/canonicalize/ties.h"
#include "passes/layer.h"

const qn_range_rule *qn_range_rule_named(const char *name) {
    static const qn_range_rule rules[] = {
        {.name = "abs_max", .update = "latest", .dynamic = true, .is_optional = true},
        {.name = "channel_wise_abs_max", .update = "latest", .per_channel = true},
        {.name = "range_abs_max", .update = "window", .initial = 0.001F},
        {.name = "moving_average_abs_max", .update = "average", .initial = 0.001F},
        {
            .name = "observer",
            .update = "greatest",
        },
        {.name = "out_scale", .update = "average", .initial = 1, .is_optional = true},
    };
    int row = 0;
    while (row < QN_COUNTOF(rules) - 1 && strcmp(rules[row].name, name) != 0) row++;
    return &rules[row];
}

qn_status qn_paddle_begin(qn_paddle_pass *pass, qn_graph *graph, const qn_options *options, const char *action) {
    const char *target = qn_property_get(graph->header.metadata, QN_KEY_TARGET);
    const bool was_for_test = qn_property_get(graph->header.metadata, QN_KEY_FOR_TEST) != NULL;
    *pass = (qn_paddle_pass){graph, options, was_for_test || qn_option_is(options, "for-test", "true"), false};
    QN_TRY(qn_stage_require(graph, QN_STAGES_UNFROZEN | QN_STAGE_BIT(DIFFERENTIATED), action));
    if (target && !qn_quantizes_operands(graph))
        return qn_fail(QN_ERR_INVALID, "cannot %s a model that was prepared for the target '%s'", action, target);
    QN_EACH_VALUE (value, graph) value->is_kept = qn_is_threshold(value); /* shared ones have no reader yet */
    if (qn_stage_of(graph) != QN_STAGE_FLOAT) return qn_infer_shapes(graph);
    QN_TRY(qn_simplify(graph));
    return qn_untie_transposed_tables(graph);
}

qn_status qn_paddle_end(const qn_paddle_pass *pass) {
    qn_graph *graph = pass->graph;
    const qn_stage stage = qn_stage_of(graph);
    QN_EACH_VALUE (value, graph) value->is_kept = false;
    qn_property_set(graph, &graph->header.metadata, QN_KEY_TARGET, QN_PADDLE);
    if (pass->for_test) qn_property_set(graph, &graph->header.metadata, QN_KEY_FOR_TEST, "true");
    if (stage == QN_STAGE_FLOAT || stage == QN_STAGE_CALIBRATED)
        qn_stage_set(graph, pass->needs_ranges ? QN_STAGE_PREPARED : QN_STAGE_CALIBRATED);
    return qn_infer_shapes(graph);
}

qn_value *qn_find_named(qn_graph *graph, const char *stem, const char *suffix) {
    const size_t size = strlen(stem) + strlen(suffix) + 1;
    char *name = qn_graph_alloc(graph, size, 1);
    if (name) snprintf(name, size, "%s%s", stem, suffix);
    return name ? qn_graph_find(graph, name) : NULL;
}

qn_cursor qn_after(qn_graph *graph, const qn_value *value) {
    return (qn_cursor){graph, value->producer ? value->producer->next : graph->first, value->name};
}

static qn_value *emit_filled(qn_graph *graph, const char *stem, const char *suffix, int64_t count, float fill) {
    qn_value *value = qn_graph_add_array(graph, stem, suffix, QN_F32, (qn_shape){1, {count}}, NULL);
    for (int64_t i = 0; value->data && i < count; i++) ((float *)value->data->values)[i] = fill;
    return value;
}

static void emit_state(const qn_paddle_pass *pass, qn_node *update, const char *stem, const qn_range_rule *rule) {
    qn_graph *graph = pass->graph;
    if (strcmp(rule->update, "average") == 0) {
        qn_node_set_input(update, 2, emit_filled(graph, stem, "@state", 1, 1));
        qn_node_set_input(update, 3, emit_filled(graph, stem, "@accum", 1, 1));
        qn_set_float(update, "rate", (float)qn_option_real(pass->options, "moving-rate"));
    } else if (strcmp(rule->update, "window") == 0) {
        const int64_t size = qn_option_int(pass->options, "window-size");
        qn_node_set_input(update, 2, emit_filled(graph, stem, "@window", size, 0));
        qn_node_set_input(update, 3, qn_graph_add_array(graph, stem, "@step", QN_I32, (qn_shape){1, {1}}, NULL));
    }
}

qn_value *qn_emit_threshold(qn_paddle_pass *pass, qn_cursor at, qn_value *x, const char *stem,
                            const qn_range_rule *rule, int axis) {
    qn_value *scale = qn_find_named(pass->graph, stem, QN_THRESHOLD_SUFFIX);
    qn_node *earlier = scale ? qn_value_first_reader(scale, &qn_op_update_threshold) : NULL;
    /* An output's observer may have made it, and two rules must not both move it. */
    if (earlier) qn_node_remove(earlier);
    if (!scale || earlier) pass->needs_ranges |= !rule->is_optional;
    if (!scale || !qn_value_is_initializer(scale))
        scale = emit_filled(pass->graph, stem, QN_THRESHOLD_SUFFIX, axis == QN_PER_TENSOR ? 1 : x->shape.dim[axis],
                            rule->initial);
    if (pass->for_test && !rule->dynamic) return scale;
    qn_value *seen = QN_EMIT(at, abs_max, x);
    if (axis != QN_PER_TENSOR) qn_set_int(seen->producer, "axis", axis);
    qn_node *update = QN_EMIT_NODE(at, update_threshold, scale, seen);
    qn_set_text(update, "rule", rule->update);
    if (rule->dynamic) qn_set_int(update, "dynamic", 1);
    emit_state(pass, update, stem, rule);
    return scale;
}

qn_status qn_paddle_hold_thresholds(qn_graph *graph) {
    QN_EACH_NODE (node, graph)
        if (node->op == &qn_op_update_threshold && !qn_get_int(node, "dynamic", 0)) qn_node_remove(node);
    return graph->status;
}

qn_value *qn_emit_quantizer(qn_cursor at, const qn_op *op, const qn_quantizer *quantizer, qn_value *x, qn_value *scale,
                            const char *stem, const char *suffix) {
    qn_node *node = qn_emit_node(at, op, QN_INPUTS(x, scale));
    qn_value *y = qn_graph_add_value(at.graph, stem, suffix);
    qn_quantizer_set(node, quantizer);
    qn_node_set_output(node, 0, y);
    y->shape = x->shape;
    y->type = op == &qn_op_quantize ? quantizer->type : QN_F32;
    return y;
}

void qn_reroute_input(qn_node *node, int slot, qn_value *to) {
    const qn_value *from = node->in[slot];
    for (const qn_use *use = from->uses, *next = NULL; use; use = next) {
        const char *origin = qn_property_get(use->node->metadata, QN_KEY_GRADIENT_OF);
        next = use->next;
        if (origin && strcmp(origin, node->out[0]->name) == 0) qn_node_set_input(use->node, use->slot, to);
    }
    qn_node_set_input(node, slot, to);
}

bool qn_has_type(const qn_node *node, const char *quantization_type) {
    const char *type = qn_property_get(node->metadata, QN_KEY_QUANTIZATION_TYPE);
    return type && strcmp(type, quantization_type) == 0;
}

static bool is_convolution(const qn_node *node) { return node->op == &qn_op_conv || node->op == &qn_op_conv_transpose; }

int qn_weight_axis(const qn_node *node, int slot) {
    if (is_convolution(node)) return node->op == &qn_op_conv_transpose;
    const bool is_transposed = qn_get_int(node, slot ? "transB" : "transA", 0) != 0;
    return node->in[slot]->shape.rank - 2 + (slot ^ is_transposed);
}

int qn_result_axis(const qn_node *node, int weight_slot) {
    return is_convolution(node) ? weight_slot : node->out[0]->shape.rank - 2 + weight_slot;
}

void qn_detach_bias(qn_node *layer) {
    qn_value *bias = layer->in[QN_LAYER_BIAS], *y = layer->out[0];
    if (!bias) return;
    const qn_cursor at = qn_after(layer->graph, y);
    const float beta = qn_get_float(layer, "beta", 1);
    qn_value *product = qn_graph_add_value(layer->graph, y->name, ".unbiased");
    product->type = y->type;
    product->shape = y->shape;
    qn_node_set_output(layer, 0, product);
    qn_node_set_input(layer, QN_LAYER_BIAS, NULL);
    qn_attribute_remove(layer, "beta");
    if (is_convolution(layer)) bias = qn_emit_along_axis(at, bias, 1, y->shape.rank);
    if (beta != 1) bias = QN_EMIT(at, mul, bias, emit_filled(layer->graph, y->name, ".beta", 1, beta));
    qn_node_set_output(QN_EMIT_NODE(at, add, product, bias), 0, y);
}

qn_status qn_settle_weights(qn_node *quantizer, bool measure) {
    qn_value *weights = quantizer->in[QN_IN_X], *scale = quantizer->in[QN_IN_SCALE];
    qn_node *update = qn_value_first_reader(scale, &qn_op_update_threshold);
    qn_node *abs_max = update ? qn_value_made_by(update->in[1], &qn_op_abs_max) : NULL;
    if (abs_max && (measure || qn_get_int(update, "dynamic", 0))) {
        QN_TRY(qn_evaluate_node(abs_max));
        qn_value_set_data(scale, abs_max->out[0]->data);
    }
    if (update) qn_node_remove(update);
    if (abs_max && !abs_max->out[0]->uses) qn_node_remove(abs_max);
    if (!qn_value_is_initializer(scale))
        return qn_fail_at(qn_fail(QN_ERR_UNSUPPORTED, "its scale is not stored"), quantizer);
    if (!qn_value_is_initializer(weights) || !qn_value_sole_reader(weights))
        qn_node_set_input(quantizer, QN_IN_X,
                          qn_graph_add_tensor(quantizer->graph, weights->name, ".own", weights->data));
    return quantizer->graph->status;
}

void qn_mark_codes(qn_value *weights, const qn_node *quantizer) {
    const qn_quantizer q = qn_quantizer_get(quantizer);
    qn_property_set(quantizer->graph, &weights->metadata, QN_KEY_CODE_BITS,
                    qn_float_text((float)qn_quantizer_bits(&q)).text);
}
