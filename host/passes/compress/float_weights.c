/* Compressing weights that have no quantizer, between their own least and greatest values. */
#include <math.h>

#include "passes/compress/codes.h"
#include "passes/compress/common.h"
#include "passes/compress/tables.h"
#include "passes/layer.h"

/* Weights seen as [rows, length, columns], with one range along each run of the middle axis. */
typedef struct grouping {
    int64_t rows, length, columns;
    bool is_split;          /* whether an output channel has several groups */
    qn_shape codes, limits; /* as they are stored */
} grouping;

/* A Gather counts as a layer here, whose table is its weights. */
static qn_value *weights_of(const qn_node *layer) {
    return layer->in[layer->op == &qn_op_gather ? QN_IN_TABLE : QN_LAYER_WEIGHTS];
}

/* Groups run along the axes that the layer sums over, or along a table's rows. */
static grouping group_weights(const qn_node *layer, int64_t group_size) {
    const qn_shape *w = &weights_of(layer)->shape;
    const bool outputs_first = layer->op == &qn_op_conv || layer->op == &qn_op_gather || qn_get_int(layer, "transB", 0);
    const int first = outputs_first ? 1 : w->rank - 2, last = outputs_first ? w->rank : w->rank - 1;
    grouping g = {
        qn_shape_span(w, 0, first), qn_shape_span(w, first, last), qn_shape_span(w, last, w->rank), false, *w, *w};
    for (int d = first; d < last; d++) g.limits.dim[d] = 1;
    if (group_size == 0 || group_size >= g.length || g.length % group_size != 0) return g;
    const int64_t rows = g.rows * (g.length / group_size);
    const int rank = outputs_first ? 2 : 3;
    return (grouping){
        rows, group_size, g.columns, true, {rank, {rows, group_size, g.columns}}, {rank, {rows, 1, g.columns}}};
}

static qn_status find_ranges(qn_tensor *low, qn_tensor *high, const qn_tensor *w, const grouping *g) {
    for (int64_t group = 0; group < g->rows * g->columns; group++) {
        const int64_t start = group / g->columns * g->length * g->columns + group % g->columns;
        double least = INFINITY, greatest = -INFINITY;
        for (int64_t i = 0; i < g->length; i++) {
            const double weight = qn_tensor_get(w, start + i * g->columns);
            least = fmin(least, weight);
            greatest = fmax(greatest, weight);
        }
        QN_TRY(qn_element_set(low->type, low->values, group, least));
        QN_TRY(qn_element_set(high->type, high->values, group, greatest));
    }
    return QN_OK;
}

static double rounding_error(const qn_tensor *w, const grouping *g, const qn_tensor *codes, const qn_code_grid *grid) {
    const double first = qn_first_code(grid->levels, true);
    qn_weight_error error = {0};
    for (int64_t i = 0, count = qn_tensor_count(w); i < count; i++) {
        const int64_t group = i / (g->length * g->columns) * g->columns + i % g->columns;
        const double low = qn_tensor_get(grid->low, group), width = qn_tensor_get(grid->high, group) - low;
        qn_weight_error_add(&error, qn_tensor_get(w, i),
                            low + (qn_tensor_get(codes, i) - first) * width / (double)(grid->levels - 1));
    }
    return qn_relative_error(error);
}

/* Makes new nodes compute the layer's weights from their codes, so that the weights keep their name. */
static qn_status replace_by_codes(qn_node *layer, const grouping *g, const qn_tensor *codes, const qn_code_grid *grid) {
    qn_graph *graph = layer->graph;
    qn_value *w = weights_of(layer), *values = NULL;
    qn_value *y = g->is_split ? qn_graph_add_value(graph, w->name, ".groups") : w;
    qn_node *former = w->producer;
    qn_cursor at = {graph, w->use_count == 1 ? layer : graph->first, w->name};
    if (g->is_split) at = (qn_cursor){graph, qn_emit_reshape(at, y, w->shape)->producer, y->name};
    qn_value *first = qn_graph_add_array(graph, at.stem, ".first_code", grid->dequantized, (qn_shape){0}, NULL);
    const char *name = qn_graph_format(graph, "%s.codes", at.stem);
    QN_TRY(graph->status);
    QN_TRY(qn_element_set(first->type, first->data->values, 0, qn_first_code(grid->levels, true)));
    QN_TRY(qn_emit_decompression(&values, at, codes, name, first->data, grid));
    if (grid->dequantized != w->type) values = qn_emit_cast(at, values, w->type);
    if (former) qn_node_remove(former);
    qn_value_set_data(w, NULL);
    qn_node_set_output(values->producer, 0, y);
    if (g->is_split) qn_node_set_output(at.before, 0, w);
    return graph->status;
}

static qn_status compress_weights(qn_outcome *outcome, qn_node *layer, int bits, const qn_options *options) {
    qn_graph *graph = layer->graph;
    const qn_value *w = weights_of(layer);
    const grouping g = group_weights(layer, qn_option_int(options, "group-size"));
    const qn_type dequantized = qn_value_is_literal(w) ? qn_model_type(options, w->type) : w->type;
    const qn_type stored = qn_value_is_literal(w) ? w->type : w->producer->in[0]->type;
    const int64_t saved_bits = g.length * (8 * (int64_t)qn_type_size(stored) - bits);
    if (!qn_tensor_is_finite(w->data)) return qn_fail(QN_ERR_INVALID, "'%s' holds NaN or infinity", w->name);
    if (saved_bits <= 2 * 8 * (int64_t)qn_type_size(dequantized)) {
        outcome->reason = "its scales and zero points would take more than its codes save";
        return QN_OK;
    }
    qn_value *low = qn_graph_add_array(graph, w->name, ".least", w->type, g.limits, NULL);
    qn_value *high = qn_graph_add_array(graph, w->name, ".greatest", w->type, g.limits, NULL);
    bool can = false;
    QN_TRY(graph->status);
    QN_TRY(find_ranges(low->data, high->data, w->data, &g));
    const qn_code_grid grid = {low->data, high->data, outcome->levels, dequantized};
    QN_TRY(qn_can_dequantize(&can, &grid, true));
    if (!can) {
        outcome->reason = QN_CANNOT_DEQUANTIZE;
        return QN_OK;
    }
    outcome->type = qn_code_type(outcome->levels, true);
    outcome->group_size = g.is_split ? g.length : 0;
    if (qn_type_is_4_bit(outcome->type)) QN_TRY(qn_upgrade_opset_for_4_bit(graph));
    const qn_tensor grouped = {.type = w->type, .shape = g.codes, .values = w->data->values};
    qn_tensor *codes = NULL;
    QN_TRY(qn_find_codes(&codes, &grouped, &grid, true));
    outcome->error = rounding_error(w->data, &g, codes, &grid);
    const qn_status status = replace_by_codes(layer, &g, codes, &grid);
    qn_tensor_destroy(codes);
    return status;
}

/* By the ids of the values that the graph had at first. Weights that several layers share are met once for each. */
typedef struct listed_weights {
    bool *is_listed;
    int count;
} listed_weights;

static listed_weights find_listed(const qn_outcomes *outcomes, qn_graph *graph) {
    const listed_weights listed = {qn_graph_alloc(graph, (size_t)graph->value_count, sizeof(bool)), graph->value_count};
    for (const qn_outcome *outcome = outcomes->first; listed.is_listed && outcome; outcome = outcome->next) {
        const qn_value *w = qn_graph_find(graph, outcome->name);
        if (w) listed.is_listed[w->id] = w->use_count > 1;
    }
    return listed;
}

/* Whether they were not listed before. */
static bool list_once(listed_weights listed, const qn_value *w) {
    if (w->id >= listed.count) return true;
    const bool is_new = !listed.is_listed[w->id];
    listed.is_listed[w->id] = true;
    return is_new;
}

qn_status qn_compress_float_weights(qn_outcomes *outcomes, qn_graph *graph, const qn_options *options) {
    qn_compressed_widths widths;
    QN_TRY(qn_compression_begin(graph));
    QN_TRY(qn_choose_compressed_widths(&widths, graph, options));
    const listed_weights listed = find_listed(outcomes, graph);
    QN_TRY(graph->status);
    QN_EACH_NODE (layer, graph) {
        if (!qn_is_layer(layer) && layer->op != &qn_op_matmul && !qn_embedding_table(layer)) continue;
        qn_value *w = weights_of(layer);
        QN_TRY(qn_see_through_cast(w));
        if (!w->data || !qn_type_is_float(w->type) || w->shape.rank < 2 || !list_once(listed, w)) continue;
        const int bits = qn_compressed_bits(&widths, w);
        qn_outcome outcome = {.name = w->name, .levels = (int64_t)1 << bits, .reason = qn_why_left_alone(w, options)};
        const qn_status status = outcome.reason ? QN_OK : compress_weights(&outcome, layer, bits, options);
        if (status != QN_OK) return qn_fail_at(status, layer);
        qn_outcomes_add(outcomes, graph, outcome);
    }
    return qn_compression_end(graph);
}
