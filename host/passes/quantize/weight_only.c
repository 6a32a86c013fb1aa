#include "passes/quantize/weight_only.h"

#include <inttypes.h>

#include "passes/layer.h"
#include "passes/quantize/dynamic.h"
#include "passes/quantize/op_types.h"
#include "passes/quantize/placement.h"
#include "quant/groups.h"
#include "quant/stage.h"

void qn_fit_groups(qn_node *node) {
    qn_graph *graph = node->graph;
    const qn_quantizer quantizer = qn_quantizer_get(node);
    const qn_tensor *w = node->in[QN_IN_X]->data;
    const int64_t length = w->shape.dim[1], size = quantizer.block_size, in_row = qn_count_groups(length, size);
    const qn_shape shape = {2, {w->shape.dim[0], in_row}};
    qn_tensor *scales = NULL, *zeros = NULL;
    if (graph->status == QN_OK) graph->status = qn_tensor_zeros(&scales, QN_F32, &shape);
    if (graph->status == QN_OK) graph->status = qn_tensor_zeros(&zeros, QN_F32, &shape);
    for (int64_t g = 0, count = scales && zeros ? qn_shape_count(&shape) : 0; g < count; g++) {
        const int64_t column = g % in_row * size;
        const qn_group_grid grid = qn_fit_group((const float *)w->values + g / in_row * length + column,
                                                QN_MIN(size, length - column), quantizer.bounds.qmax);
        ((float *)scales->values)[g] = grid.scale;
        ((float *)zeros->values)[g] = grid.zero;
    }
    if (graph->status == QN_OK) {
        qn_value_set_data(node->in[QN_IN_SCALE], scales);
        qn_value_set_data(node->in[QN_IN_ZERO], zeros);
    }
    qn_tensor_destroy(scales);
    qn_tensor_destroy(zeros);
}

static qn_node *find_quantizer(const qn_value *w, const qn_quantizer *wanted) {
    QN_EACH_USE (use, w) {
        if (use->node->op != &qn_op_fake_quant || !qn_is_grouped(use->node)) continue;
        const qn_quantizer found = qn_quantizer_get(use->node);
        if (found.bounds.qmax == wanted->bounds.qmax && found.block_size == wanted->block_size) return use->node;
    }
    return NULL;
}

static qn_node *add_quantizer(qn_node *reader, qn_value *w, const qn_quantizer *quantizer) {
    qn_graph *graph = reader->graph;
    qn_value *scale = qn_graph_add_value(graph, w->name, ".scale");
    qn_value *zero = qn_graph_add_value(graph, w->name, ".zero_point");
    qn_value *quantized = qn_graph_add_value(graph, w->name, ".quantized");
    qn_node *node = QN_EMIT_NODE(qn_before(reader), fake_quant, w, scale, zero);
    qn_quantizer_set(node, quantizer);
    qn_node_set_output(node, 0, quantized);
    quantized->type = QN_F32;
    quantized->shape = w->shape;
    if (graph->status == QN_OK) qn_fit_groups(node);
    return node;
}

static bool precedes(const qn_node *node, const qn_node *other) {
    while (node && node != other) node = node->next;
    return node != NULL;
}

qn_node *qn_quantize_in_groups(qn_node *reader, int slot, qn_width width, int64_t group_size) {
    qn_quantizer quantizer = qn_quantizer_of_groups(width.bits, group_size);
    quantizer.learned = quantizer.masked = width.learned;
    qn_node *node = find_quantizer(reader->in[slot], &quantizer);
    if (node && !precedes(node, reader)) qn_node_move(node, reader);
    if (!node) node = add_quantizer(reader, reader->in[slot], &quantizer);
    qn_node_set_input(reader, slot, node->out[0]);
    return node;
}

typedef struct placer {
    const qn_layer_widths *widths;
    int64_t group_size;
    int layers;
} placer;

static bool takes_groups(const qn_node *node) {
    return node->op == &qn_op_gemm && qn_layer_is_plain(node) && node->in[QN_LAYER_WEIGHTS]->type == QN_F32 &&
           qn_shape_count(&node->in[QN_LAYER_WEIGHTS]->shape) > 0;
}

static void place(void *state, qn_node *node) {
    placer *p = state;
    if (!takes_groups(node)) return;
    qn_quantize_in_groups(node, QN_LAYER_WEIGHTS, p->widths[node->out[0]->id].weights, p->group_size);
    p->layers++;
}

static qn_status check_options(const qn_options *options, int64_t group_size) {
    QN_TRY(qn_refuse_static_options(options));
    if (qn_option_is(options, "reduce-range", "true"))
        return qn_fail(QN_ERR_INVALID, "reduce-range does not go with float activations, where no sum saturates");
    if (qn_is_packed_group_size(group_size)) return QN_OK;
    return qn_fail(QN_ERR_UNSUPPORTED, "group-size is a power of two from %d to %d, not %" PRId64, QN_LEAST_GROUP_SIZE,
                   QN_MOST_GROUP_SIZE, group_size);
}

static qn_status check_widths(const qn_graph *graph, const qn_layer_widths *widths) {
    QN_EACH_NODE (node, graph) {
        const int bits = takes_groups(node) ? widths[node->out[0]->id].weights.bits : QN_FULL_WIDTH;
        if (bits != 4 && bits != QN_FULL_WIDTH)
            return qn_fail(QN_ERR_UNSUPPORTED, "with float activations, weights have 4 or 8 bits, not %d", bits);
    }
    return QN_OK;
}

qn_status qn_place_weight_only(qn_graph *graph, const qn_target *target, const qn_options *options) {
    placer p = {.group_size = qn_option_int_or(options, "group-size", QN_USUAL_GROUP_SIZE)};
    const qn_placement_rule rule = {.kinds = QN_WITH_WEIGHTS, .place = place, .state = &p};
    QN_TRY(check_options(options, p.group_size));
    QN_TRY(qn_normalize_layers(graph));
    QN_TRY(qn_fold_batch_norm(graph)); /* later, the scales would no longer suit the weights */
    QN_TRY(qn_infer_shapes(graph));
    QN_TRY(qn_choose_widths(&p.widths, graph, options));
    QN_TRY(check_widths(graph, p.widths));
    QN_TRY(qn_place(graph, &rule, options));
    if (!p.layers)
        return qn_fail(QN_ERR_UNSUPPORTED, "nothing to quantize: with float activations that takes a MatMul or Gemm "
                                           "with constant weights, which is not skipped");
    qn_graph_drop_dead(graph);
    qn_stage_set(graph, QN_STAGE_CALIBRATED);
    qn_property_set(graph, &graph->header.metadata, QN_KEY_TARGET, target->name);
    return graph->status;
}
