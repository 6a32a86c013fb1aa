#include "passes/quantize/quantize_parameters.h"

#include <math.h>

#include "ops/dynamic_range.h"
#include "passes/layer.h"

/* The clip ratios that are tried: n / RATIO_STEPS, for n from LEAST_RATIO_STEP up to a ratio of 1. */
enum { RATIO_STEPS = 40, LEAST_RATIO_STEP = 8 };

void qn_quantize_parameter(qn_node *layer, int slot, qn_value *scale, qn_value *zero, const qn_quantizer *quantizer) {
    qn_value *parameter = layer->in[slot];
    qn_node *node = QN_EMIT_NODE(qn_before(layer), fake_quant, parameter, scale, zero);
    qn_quantizer_set(node, quantizer);
    qn_value *quantized = qn_graph_add_value(layer->graph, parameter->name, ".quantized");
    qn_node_set_output(node, 0, quantized);
    qn_node_set_input(layer, slot, quantized);
}

qn_value *qn_name_scale(qn_node *layer, int slot, qn_node *node) {
    qn_value *scale = qn_graph_add_value(layer->graph, layer->in[slot]->name, ".scale");
    qn_node_set_output(node, 0, scale);
    return scale;
}

void qn_quantize_bias(qn_node *layer, qn_value *x_scale) {
    const qn_node *weights = layer->in[QN_LAYER_WEIGHTS]->producer;
    if (!weights || qn_has_fp8_formula(weights) || qn_is_dynamic_scale(x_scale)) return;
    qn_quantizer sums = qn_quantizer_of_type(QN_I32);
    sums.axis = qn_quantizer_get(weights).axis == QN_PER_TENSOR ? QN_PER_TENSOR : 0;
    qn_node *product = QN_EMIT_NODE(qn_before(layer), mul, weights->in[QN_IN_SCALE], x_scale);
    qn_quantize_parameter(layer, QN_LAYER_BIAS, qn_name_scale(layer, QN_LAYER_BIAS, product), NULL, &sums);
}

static double rounding_error(const float *w, int64_t length, float scale, float qmax) {
    double sum = 0;
    for (int64_t i = 0; i < length; i++) {
        const float steps = fabsf(w[i]) / scale, code = (float)(int)(QN_MIN(steps, qmax) + 0.5F);
        sum += (steps - code) * (steps - code);
    }
    return sum * scale * scale;
}

/* The fraction of a channel's greatest weight at which to clip, for the least squared error of clipping and rounding.
 */
static float best_clip_ratio(const float *w, int64_t length, float qmax) {
    float greatest = 0, best = 1;
    double least = INFINITY;
    for (int64_t i = 0; i < length; i++) greatest = fmaxf(greatest, fabsf(w[i]));
    for (int n = RATIO_STEPS; n >= LEAST_RATIO_STEP && greatest > QN_SMALLEST_SCALE; n--) {
        const float ratio = (float)n / RATIO_STEPS;
        const double error = rounding_error(w, length, greatest * ratio / qmax, qmax);
        if (error < least) best = ratio;
        least = fmin(least, error);
    }
    return best;
}

/* Training learns a clip ratio and not a scale, because a ratio stays right when batch norm is folded into the channel.
 * Files call it a share. */
static qn_value *emit_clip_ratios(qn_graph *graph, const qn_value *w, float qmax) {
    const int64_t channels = w->shape.dim[0], length = qn_shape_span(&w->shape, 1, w->shape.rank);
    qn_value *ratios = qn_graph_add_array(graph, w->name, ".share", QN_F32, (qn_shape){1, {channels}}, NULL);
    for (int64_t c = 0; ratios->data && c < channels; c++)
        ((float *)ratios->data->values)[c] = best_clip_ratio((const float *)w->data->values + c * length, length, qmax);
    return ratios;
}

void qn_renew_clip_ratios(const qn_node *layer) {
    const qn_node *quantizer = qn_value_made_by(layer->in[QN_LAYER_WEIGHTS], &qn_op_fake_quant);
    const qn_node *rule = quantizer ? qn_value_made_by(quantizer->in[QN_IN_SCALE], &qn_op_weight_scale) : NULL;
    if (!rule || !rule->in[QN_RULE_CLIP_RATIO]) return;
    const float qmax = qn_quantizer_get(quantizer).bounds.qmax;
    const qn_value *ratios = emit_clip_ratios(layer->graph, quantizer->in[QN_IN_X], qmax);
    if (ratios->data) qn_value_set_data(rule->in[QN_RULE_CLIP_RATIO], ratios->data);
}

/* ConvTranspose has its output channels on axis 1. No runtime adds its bias as an integer. */
static void quantize_transposed_weights(qn_node *layer, int bits) {
    static const int64_t swapped[QN_MAX_RANK] = {1, 0, 2, 3, 4, 5, 6, 7};
    const qn_cursor at = qn_before(layer);
    qn_quantizer weights = qn_quantizer_of_weights(bits);
    qn_value *rows = QN_EMIT(at, transpose, layer->in[QN_LAYER_WEIGHTS]);
    qn_set_ints(rows->producer, "perm", swapped, layer->in[QN_LAYER_WEIGHTS]->shape.rank);
    qn_node *rule = QN_EMIT_NODE(at, weight_scale, rows);
    qn_set_int(rule, "qmax", (int64_t)weights.bounds.qmax);
    weights.axis = 1;
    qn_quantize_parameter(layer, QN_LAYER_WEIGHTS, qn_name_scale(layer, QN_LAYER_WEIGHTS, rule), NULL, &weights);
}

static void quantize_weights(qn_node *layer, const qn_target *target, qn_width width, qn_value *x_scale) {
    qn_value *w = layer->in[QN_LAYER_WEIGHTS], *bias = qn_is_dynamic_scale(x_scale) ? NULL : layer->in[QN_LAYER_BIAS];
    qn_quantizer weights = qn_quantizer_of_weights(width.bits);
    weights.learned = weights.masked = width.learned;
    qn_value *ratios = width.learned ? emit_clip_ratios(layer->graph, w, weights.bounds.qmax) : NULL;
    qn_node *rule = QN_EMIT_NODE(qn_before(layer), weight_scale, w, bias, bias ? x_scale : NULL, ratios);
    qn_set_int(rule, "qmax", (int64_t)weights.bounds.qmax);
    if (target->has_float_results) qn_set_int(rule, "float_bias", 1);
    qn_quantize_parameter(layer, QN_LAYER_WEIGHTS, qn_name_scale(layer, QN_LAYER_WEIGHTS, rule), NULL, &weights);
}

void qn_quantize_rows(qn_node *node, int slot, int bits) {
    const qn_quantizer rows = qn_quantizer_of_weights(bits);
    qn_node *rule = QN_EMIT_NODE(qn_before(node), weight_scale, node->in[slot]);
    qn_set_int(rule, "qmax", (int64_t)rows.bounds.qmax);
    qn_quantize_parameter(node, slot, qn_name_scale(node, slot, rule), NULL, &rows);
}

void qn_quantize_parameters(qn_node *layer, const qn_target *target, qn_width width, qn_value *x_scale) {
    if (!qn_is_layer(layer)) {
        quantize_transposed_weights(layer, width.bits);
        return;
    }
    if (target->quantize_weights)
        target->quantize_weights(layer);
    else
        quantize_weights(layer, target, width, x_scale);
    if (layer->in[QN_LAYER_BIAS]) qn_quantize_bias(layer, x_scale);
}

void qn_add_quantized_bias(qn_node *layer, qn_value *x_scale) {
    const qn_shape channels = {1, {qn_layer_parameter(layer, QN_LAYER_WEIGHTS)->shape.dim[0]}};
    qn_node *rule = qn_value_made_by(layer->in[QN_LAYER_WEIGHTS]->producer->in[QN_IN_SCALE], &qn_op_weight_scale);
    qn_value *bias = qn_graph_add_array(layer->graph, qn_node_label(layer), ".bias", QN_F32, channels, NULL);
    qn_node_set_input(layer, QN_LAYER_BIAS, bias);
    qn_quantize_bias(layer, x_scale);
    if (!rule || layer->in[QN_LAYER_BIAS] == bias) return; /* a bias in float needs no room in the sums */
    qn_node_set_input(rule, QN_RULE_BIAS, bias);
    qn_node_set_input(rule, QN_RULE_X_SCALE, x_scale);
}
