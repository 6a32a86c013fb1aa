/* Where TensorRT gains from fp8. The limits are those that NVIDIA's Model Optimizer applies. An fp8 code has four
 * significant bits, so only the layers that need codes read them, and all other readers of a tensor keep its floats. */
#include "ops/if.h"
#include "passes/layer.h"
#include "passes/quantize/head.h"
#include "passes/quantize/op_types.h"
#include "passes/quantize/placement.h"
#include "passes/quantize/quantize_parameters.h"
#include "quant/stage.h"
#include "targets/tensorrt/tensorrt.h"

enum { TILE = 16, MOST_TAPS = 32, LEAST_HEAD_SIZE = 9, MOST_HEAD_SIZE = 256 };

static const char *why_float_layer(const qn_node *layer) {
    const qn_shape *w = &layer->in[QN_LAYER_WEIGHTS]->shape;
    const int64_t channels = QN_MIN(w->dim[0], w->dim[1]);
    if (qn_head_weights(layer)) return "a language model's head does not bear fp8";
    if (layer->op != &qn_op_conv) return channels < TILE ? "fp8 needs 16 inputs and 16 outputs" : NULL;
    if (channels <= TILE) return "fp8 needs more than 16 channels in each group's input, and in the output";
    return qn_shape_span(w, 2, w->rank) > MOST_TAPS ? "fp8 takes filters of at most 32 taps" : NULL;
}

static bool only_reshapes(const qn_node *node) {
    return node->op == &qn_op_reshape || node->op == &qn_op_transpose || node->op == &qn_op_flatten ||
           node->op == &qn_op_cast;
}

/* The next operator that alone reads the value and does more than reshape it; or NULL. */
static const qn_node *next_operator(const qn_value *value) {
    const qn_node *node = qn_sole_data_reader(value);
    while (node && only_reshapes(node)) node = qn_sole_data_reader(node->out[0]);
    return node;
}

/* If `scores` begins the attention that TensorRT fuses, which is MatMul, [Mul or Div], [Add], Softmax, MatMul: the
 * second product. Else NULL. */
static const qn_node *product_after_softmax(const qn_node *scores) {
    const qn_node *node = next_operator(scores->out[0]);
    if (node && (node->op == &qn_op_mul || node->op == &qn_op_div)) node = next_operator(node->out[0]);
    if (node && node->op == &qn_op_add) node = next_operator(node->out[0]);
    node = node && node->op == &qn_op_softmax ? next_operator(node->out[0]) : NULL;
    return node && node->op == &qn_op_matmul && !node->in[0]->data && !node->in[1]->data ? node : NULL;
}

/* Marks both products of each attention that has an fp8 kernel, by the ids of their results. */
static void mark_attention(bool *is_fused, const qn_graph *graph) {
    QN_EACH_NODE (node, graph) {
        if (node->op != &qn_op_matmul || qn_is_dormant(node) || node->in[0]->data || node->in[1]->data) continue;
        const qn_node *second = product_after_softmax(node);
        const int64_t head_size = node->in[0]->shape.dim[node->in[0]->shape.rank - 1];
        if (second && head_size >= LEAST_HEAD_SIZE && head_size <= MOST_HEAD_SIZE)
            is_fused[node->out[0]->id] = is_fused[second->out[0]->id] = true;
    }
}

static qn_value *emit_activation_quantizer(qn_cursor at, qn_value *x) {
    static const float initial_scale = 1;
    qn_quantizer quantizer = qn_quantizer_of_formula(&qn_fp8_formula, QN_FULL_WIDTH);
    qn_value *scale = qn_graph_add_array(at.graph, x->name, ".scale", QN_F32, (qn_shape){0}, &initial_scale);
    qn_value *zero = qn_graph_add_array(at.graph, x->name, ".zero_point", QN_I32, (qn_shape){0}, NULL);
    qn_value *range = qn_graph_add_array(at.graph, x->name, ".range", QN_F32, (qn_shape){1, {2}}, NULL);
    qn_node *node = QN_EMIT_NODE(at, fake_quant, x, scale, zero, range);
    qn_value *y = qn_graph_add_value(at.graph, x->name, ".quantized");
    quantizer.masked = true;
    qn_quantizer_set(node, &quantizer);
    qn_node_set_output(node, 0, y);
    y->type = x->type;
    y->shape = x->shape;
    return y;
}

/* The readers of one tensor share its quantizer. */
static void quantize_operand(qn_node *reader, int slot) {
    qn_value *x = reader->in[slot];
    const qn_node *shared = qn_value_first_reader(x, &qn_op_fake_quant);
    qn_node_set_input(reader, slot, shared ? shared->out[0] : emit_activation_quantizer(qn_before(reader), x));
}

static void quantize_weights(qn_node *layer) {
    qn_quantizer quantizer = qn_quantizer_of_formula(&qn_fp8_formula, QN_FULL_WIDTH);
    qn_node *rule = QN_EMIT_NODE(qn_before(layer), weight_scale, layer->in[QN_LAYER_WEIGHTS]);
    qn_set_int(rule, "qmax", (int64_t)quantizer.bounds.qmax);
    quantizer.axis = 0;
    qn_quantize_parameter(layer, QN_LAYER_WEIGHTS, qn_name_scale(layer, QN_LAYER_WEIGHTS, rule), NULL, &quantizer);
}

/* Whether nothing else reads the value, and an fp8 convolution computes it, perhaps through a batch norm. */
static bool ends_convolution(const qn_value *value) {
    const qn_node *node = qn_value_sole_reader(value) ? value->producer : NULL;
    if (node && node->op == &qn_op_batch_norm) return ends_convolution(node->in[0]);
    return node && node->op == &qn_op_conv && qn_value_made_by(node->in[QN_LAYER_WEIGHTS], &qn_op_fake_quant);
}

/* TensorRT adds a shortcut in the convolution's own kernel, if the shortcut has the type of that kernel's result. Of
 * two convolutions it takes the later. */
static void quantize_shortcut(qn_node *sum) {
    qn_value *const *in = sum->in;
    if (in[0]->data || in[1]->data || in[0] == in[1] || !qn_shape_equal(&in[0]->shape, &in[1]->shape)) return;
    for (const qn_node *node = sum; node; node = node->previous)
        for (int slot = 0; slot < 2; slot++)
            if (node == in[slot]->producer && ends_convolution(in[slot])) {
                quantize_operand(sum, !slot);
                return;
            }
}

typedef struct placer {
    bool *is_fused_attention;
    int layers;
} placer;

static void place(void *state, qn_node *node) {
    placer *p = state;
    const char *reason = NULL;
    if (node->out[0]->type != QN_F32) return;
    if (qn_layer_is_plain(node) && !(reason = why_float_layer(node))) {
        quantize_operand(node, QN_LAYER_X);
        quantize_weights(node);
        p->layers++;
    } else if (node->op == &qn_op_matmul && p->is_fused_attention[node->out[0]->id]) {
        for (int slot = 0; slot < 2; slot++) quantize_operand(node, slot);
    } else if (node->op == &qn_op_matmul) {
        reason = "it is no part of an attention that has an fp8 kernel";
    } else if (node->op == &qn_op_add && (ends_convolution(node->in[0]) || ends_convolution(node->in[1]))) {
        quantize_shortcut(node);
    }
    if (reason) qn_property_set(node->graph, &node->metadata, QN_KEY_WHY_FLOAT, reason);
}

qn_status qn_tensorrt_place_fp8(qn_graph *graph, const qn_options *options) {
    QN_TRY(qn_normalize_layers(graph));
    QN_TRY(qn_infer_shapes(graph));
    placer p = {.is_fused_attention = qn_graph_alloc(graph, (size_t)graph->value_count, sizeof(bool))};
    QN_TRY(graph->status);
    mark_attention(p.is_fused_attention, graph);
    const qn_placement_rule rule = {.kinds = QN_WITH_WEIGHTS | QN_WITHOUT_WEIGHTS, .place = place, .state = &p};
    QN_TRY(qn_place(graph, &rule, options));
    if (!p.layers)
        return qn_fail(QN_ERR_UNSUPPORTED, "nothing to quantize: fp8 takes a Conv with more than 16 channels or a "
                                           "Gemm with at least 16, and there is none, or all are skipped");
    qn_graph_drop_dead(graph);
    qn_stage_set(graph, QN_STAGE_PREPARED);
    qn_target_set(graph, &qn_tensorrt_fp8_target);
    return graph->status;
}
