#include "passes/quantize/color_input.h"

#include <string.h>

#include "ops/decomposition.h"
#include "ops/if.h"
#include "passes/compile/fusion.h"
#include "passes/layer.h"
#include "passes/quantize/quantizers.h"

enum { COLORS = 3, WIDENED = 4 };
/* The direct kernel takes these outputs only, and is the slower one for more taps. */
enum { FEWEST_OUTPUTS = 16, OUTPUT_MULTIPLE = 8, MOST_TAPS = 9 };

static const int64_t color_of_channel[WIDENED] = {0, 1, 1, 2};

/* The channel of the four that has the colour's weight at that tap. Of three channels, the middle one is paired with
 * the first at even taps and with the last at odd ones. It keeps that partner, so the pairs still cannot saturate. */
static int64_t channel_of_color(int64_t color, int64_t tap) { return color + (color == 2 || (color == 1 && tap % 2)); }

static bool has_one_scale(const qn_node *quantizer) { return qn_shape_count(&quantizer->in[QN_IN_SCALE]->shape) == 1; }

/* The int8 codes that only this Conv reads, through `op`, if they have that many input channels with the same scales
 * and no zero points; or NULL. */
static qn_value *weight_codes(const qn_node *conv, const qn_op *op, int channels) {
    const qn_node *dequantize = qn_value_made_by(conv->in[QN_LAYER_WEIGHTS], op);
    if (!dequantize || !qn_value_sole_reader(dequantize->out[0]) || qn_get_int(conv, "group", 1) != 1) return NULL;
    qn_value *codes = dequantize->in[QN_IN_X];
    const qn_value *zero = dequantize->in[QN_IN_ZERO];
    if (!qn_value_is_initializer(codes) || codes->type != QN_I8 || !qn_value_sole_reader(codes)) return NULL;
    if (codes->shape.rank != 4 || codes->shape.dim[1] != channels) return NULL;
    if (!has_one_scale(dequantize) && qn_get_int(dequantize, "axis", 1) != 0) return NULL;
    for (int64_t i = 0; zero && i < qn_shape_count(&zero->shape); i++)
        if (!zero->data || qn_tensor_get(zero->data, i) != 0) return NULL;
    return codes;
}

/* The same weights with four channels if they have three, and with three if they have four. NULL without memory. */
static const qn_tensor *restated(qn_graph *graph, const qn_tensor *weights) {
    const bool widens = weights->shape.dim[1] == COLORS;
    const int64_t taps = qn_shape_span(&weights->shape, 2, weights->shape.rank);
    qn_shape shape = weights->shape;
    shape.dim[1] = widens ? WIDENED : COLORS;
    const qn_tensor *result = qn_graph_add_array(graph, "restated", "", QN_I8, shape, NULL)->data;
    for (int64_t i = 0; result && i < shape.dim[0] * COLORS * taps; i++) {
        const int64_t tap = i % taps, color = i / taps % COLORS, output = i / taps / COLORS;
        const int64_t wide = (output * WIDENED + channel_of_color(color, tap)) * taps + tap;
        ((int8_t *)result->values)[widens ? wide : i] = ((const int8_t *)weights->values)[widens ? i : wide];
    }
    return result;
}

static void set_operands(qn_node *conv, qn_value *x, qn_value *codes, const qn_tensor *weights) {
    qn_value_set_data(codes, weights);
    conv->in[QN_LAYER_WEIGHTS]->shape = weights->shape;
    qn_node_set_input(conv, QN_LAYER_X, x);
}

void qn_widen_color_input(qn_node *conv) {
    const qn_cursor at = qn_before(conv);
    const qn_node *input = qn_activation_dequantizer(conv->in[QN_LAYER_X]);
    qn_value *codes = weight_codes(conv, &qn_op_dequantize, COLORS);
    if (!input || !codes || qn_quantizer_get(input).is_signed) return;
    const qn_shape *shape = &codes->shape;
    if (shape->dim[0] < FEWEST_OUTPUTS || shape->dim[0] % OUTPUT_MULTIPLE || qn_shape_span(shape, 2, 4) > MOST_TAPS)
        return;
    const qn_tensor *wide = restated(at.graph, codes->data);
    qn_value *x = qn_emit_gather(at, conv->in[QN_LAYER_X], qn_emit_ints(at, color_of_channel, WIDENED), 1);
    if (wide) set_operands(conv, qn_emit_rounded(at, x, input), codes, wide);
}

/* The three channels whose codes x holds as four, or NULL. */
static qn_value *colors_behind(const qn_value *x) {
    static const qn_op *const path[] = {&qn_op_dequantize_linear, &qn_op_quantize_linear, &qn_op_gather,
                                        &qn_op_dequantize_linear};
    const qn_node *node[QN_COUNTOF(path)];
    for (int i = 0; i < QN_COUNTOF(path); i++)
        if (!(node[i] = qn_value_made_by(i ? node[i - 1]->in[0] : x, path[i]))) return NULL;
    const qn_node *last = node[0], *quantize = node[1], *gather = node[2], *first = node[3];
    if (first->in[QN_IN_X]->type != QN_U8 || last->in[QN_IN_X]->type != QN_U8 || !has_one_scale(first)) return NULL;
    if (!qn_have_same_scale(first, quantize) || !qn_have_same_scale(first, last)) return NULL;
    const qn_value *indices = gather->in[1];
    const bool repeats_middle = qn_value_is_initializer(indices) && indices->type == QN_I64 &&
                                qn_shape_equal(&indices->shape, &(qn_shape){1, {WIDENED}}) &&
                                memcmp(indices->data->values, color_of_channel, sizeof color_of_channel) == 0;
    qn_value *colors = gather->in[0];
    return repeats_middle && qn_get_int(gather, "axis", 0) == 1 && colors->shape.dim[1] == COLORS ? colors : NULL;
}

static void narrow_input(qn_node *conv) {
    qn_value *codes = weight_codes(conv, &qn_op_dequantize_linear, WIDENED);
    qn_value *colors = codes ? colors_behind(conv->in[QN_LAYER_X]) : NULL;
    const qn_tensor *narrow = colors ? restated(conv->graph, codes->data) : NULL;
    const qn_tensor *again = narrow ? restated(conv->graph, narrow) : NULL;
    if (again && qn_tensor_equal(again, codes->data)) set_operands(conv, colors, codes, narrow);
}

void qn_narrow_color_inputs(qn_graph *graph) {
    QN_EACH_NODE (node, graph)
        if (node->op == &qn_op_conv && !qn_is_dormant(node)) narrow_input(node);
}
