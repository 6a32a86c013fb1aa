#include "passes/quantize/widths.h"

#include <string.h>

#include "passes/layer.h"
#include "passes/quantize/placement.h"
#include "quant/stage.h"

enum { LEAST_BITS = 2, AFTER_LAYER = 1, BEFORE_LAYER = 2 };

static qn_width width_of(int bits, const char *range) {
    return (qn_width){bits, range ? strcmp(range, "learned") == 0 : bits < QN_FULL_WIDTH};
}

qn_width qn_activation_width(int bits, const qn_options *options) {
    return width_of(bits, qn_option_text(options, "act-range"));
}

/* Splits PATTERN=BITS. Returns 0 unless it has that form and a width that the kernels take. */
static int split_item(qn_list_item *item) {
    if (item->length < sizeof "p=8" - 1 || item->text[item->length - 2] != '=') return 0;
    const int bits = item->text[item->length - 1] - '0';
    item->length -= 2;
    return bits >= LEAST_BITS && bits <= QN_FULL_WIDTH ? bits : 0;
}

static qn_status check_patterns(const qn_graph *graph, const qn_options *options, const char *key) {
    const char *list = qn_option_text(options, key);
    for (qn_list_item item; qn_list_next(&item, &list);) {
        const int length = (int)item.length;
        bool matches = false;
        if (!split_item(&item))
            return qn_fail(QN_ERR_INVALID, "%s: '%.*s' is not PATTERN=N, with N from %d to %d", key, length, item.text,
                           LEAST_BITS, QN_FULL_WIDTH);
        QN_EACH_NODE (node, graph) matches |= qn_has_weights(node) && qn_pattern_matches(item, qn_node_label(node));
        if (matches) continue;
        qn_nearest nearest = qn_nearest_to_pattern(item);
        QN_EACH_NODE (node, graph)
            if (qn_has_weights(node)) qn_nearest_consider_name(&nearest, qn_node_label(node));
        return qn_fail(QN_ERR_INVALID, "%s: '%.*s' names no layer%s", key, length, item.text, nearest.hint);
    }
    return QN_OK;
}

/* The last pattern that matches decides. */
static int bits_by_pattern(const qn_node *layer, const char *list, int bits) {
    for (qn_list_item item; qn_list_next(&item, &list);) {
        const int wanted = split_item(&item);
        if (qn_pattern_matches(item, qn_node_label(layer))) bits = wanted;
    }
    return bits;
}

bool qn_has_named_weight_bits(const qn_node *layer, const qn_options *options) {
    return bits_by_pattern(layer, qn_option_text(options, "layer-weight-bits"), 0) != 0;
}

static void mark_inner_values(uint8_t *marks, const qn_graph *graph) {
    QN_EACH_NODE (node, graph)
        for (int i = 0; i < node->input_count && node->op != &qn_op_shape; i++)
            for (int o = 0; node->in[i] && o < node->output_count; o++)
                if (node->out[o])
                    marks[node->out[o]->id] |= qn_has_weights(node) ? AFTER_LAYER : marks[node->in[i]->id];
    QN_EACH_NODE_REVERSED (node, graph)
        for (int i = 0; i < node->input_count && node->op != &qn_op_shape; i++)
            for (int o = 0; node->in[i] && o < node->output_count; o++)
                if (node->out[o] && (qn_has_weights(node) || marks[node->out[o]->id] & BEFORE_LAYER))
                    marks[node->in[i]->id] |= BEFORE_LAYER;
}

static bool is_inner_layer(const uint8_t *marks, const qn_node *node) {
    return qn_has_weights(node) && marks[node->in[0]->id] & AFTER_LAYER && marks[node->out[0]->id] & BEFORE_LAYER;
}

static qn_layer_widths widths_of(const qn_node *layer, bool stays_wide, const qn_options *options) {
    const int weights = bits_by_pattern(layer, qn_option_text(options, "layer-weight-bits"),
                                        stays_wide ? QN_FULL_WIDTH : (int)qn_option_int(options, "weight-bits"));
    const int input = bits_by_pattern(layer, qn_option_text(options, "layer-act-bits"),
                                      stays_wide ? QN_FULL_WIDTH : (int)qn_option_int(options, "act-bits"));
    qn_layer_widths widths = {width_of(weights, qn_option_text(options, "weight-range")),
                              qn_activation_width(input, options)};
    widths.weights.bits = qn_reduced_bits(weights, options);
    return widths;
}

qn_status qn_choose_widths(const qn_layer_widths **out, qn_graph *graph, const qn_options *options) {
    QN_TRY(check_patterns(graph, options, "layer-weight-bits"));
    QN_TRY(check_patterns(graph, options, "layer-act-bits"));
    uint8_t *marks = qn_graph_alloc(graph, (size_t)graph->value_count, sizeof *marks);
    qn_layer_widths *widths = qn_graph_alloc(graph, (size_t)graph->value_count, sizeof *widths);
    bool has_inner_layer = false;
    QN_TRY(graph->status);
    mark_inner_values(marks, graph);
    QN_EACH_NODE (node, graph) has_inner_layer |= is_inner_layer(marks, node);
    const bool ends_stay_wide = has_inner_layer && qn_activations_of(graph) != QN_ACTIVATIONS_FLOAT;
    QN_EACH_NODE (node, graph)
        if (qn_has_weights(node))
            widths[node->out[0]->id] = widths_of(node, ends_stay_wide && !is_inner_layer(marks, node), options);
    *out = widths;
    return QN_OK;
}
