#include "jobs/calibrate/reconstruct/layer_codes.h"

#include <math.h>

#include "passes/layer.h"
#include "passes/quantize/quantize_parameters.h"
#include "passes/quantize/safe_pairs.h"

static qn_node *scale_rule_of(const qn_node *layer) {
    const qn_node *quantizer = qn_value_made_by(layer->in[QN_LAYER_WEIGHTS], &qn_op_fake_quant);
    return quantizer ? qn_value_made_by(quantizer->in[QN_IN_SCALE], &qn_op_weight_scale) : NULL;
}

bool qn_can_set_codes(const qn_node *node) {
    return qn_layer_is_plain(node) && scale_rule_of(node) && node->in[QN_LAYER_WEIGHTS]->use_count == 1 &&
           qn_value_made_by(node->in[QN_LAYER_X], &qn_op_fake_quant);
}

static void unshare(qn_node *layer, int slot) {
    const qn_value *shared = qn_layer_parameter(layer, slot);
    qn_layer_set_parameter(layer, slot, qn_graph_add_tensor(layer->graph, shared->name, ".rounded", shared->data));
}

void qn_give_own_parameters(qn_node *layer) {
    qn_node *rule = scale_rule_of(layer);
    const qn_value *w = qn_layer_parameter(layer, QN_LAYER_WEIGHTS);
    unshare(layer, QN_LAYER_WEIGHTS);
    if (layer->in[QN_LAYER_BIAS])
        unshare(layer, QN_LAYER_BIAS);
    else
        qn_add_quantized_bias(layer, layer->in[QN_LAYER_X]->producer->in[QN_IN_SCALE]);
    if (rule->in[QN_RULE_CLIP_RATIO]) return;
    qn_value *ratios =
        qn_graph_add_array(layer->graph, w->name, ".share", QN_F32, (qn_shape){1, {w->shape.dim[0]}}, NULL);
    for (int64_t c = 0; ratios->data && c < w->shape.dim[0]; c++) ((float *)ratios->data->values)[c] = 1;
    qn_node_set_input(rule, QN_RULE_CLIP_RATIO, ratios);
}

static float greatest_magnitude(const float *values, int64_t count) {
    float greatest = 0;
    for (int64_t i = 0; i < count; i++) greatest = QN_MAX(greatest, fabsf(values[i]));
    return greatest;
}

static qn_pairs order_of(const qn_node *layer, const qn_shape *w) {
    const int64_t taps = qn_shape_span(w, 2, w->rank), length = w->dim[1] * taps;
    const int step = (int)qn_get_int(scale_rule_of(layer), QN_PAIR_STEP, 0);
    return (qn_pairs){step, w->dim[0], length, w->dim[1], taps, length, w->dim[0]};
}

qn_status qn_layer_codes_get(qn_layer_codes *out, qn_node *layer) {
    const qn_node *rule = scale_rule_of(layer);
    const qn_tensor *w = qn_layer_parameter(layer, QN_LAYER_WEIGHTS)->data;
    const qn_tensor *ratios = rule->in[QN_RULE_CLIP_RATIO]->data;
    *out = (qn_layer_codes){
        .layer = layer, .order = order_of(layer, &w->shape), .qmax = (float)qn_get_int(rule, "qmax", 0)};
    QN_TRY(qn_tensor_zeros(&out->codes, QN_F32, &w->shape));
    QN_TRY(qn_tensor_zeros(&out->scales, QN_F32, &ratios->shape));
    QN_TRY(qn_tensor_zeros(&out->bias, QN_F32, &ratios->shape));
    const int64_t length = out->order.length;
    for (int64_t c = 0; c < out->order.rows; c++) {
        const float *row = (const float *)w->values + c * length;
        const double reach = greatest_magnitude(row, length) * qn_tensor_get(ratios, c);
        const float scale =
            fmaxf((float)fmax(reach, qn_greatest_pair(&out->order, w, c)) / out->qmax, QN_SMALLEST_SCALE);
        for (int64_t i = 0; i < length; i++) ((float *)out->codes->values)[c * length + i] = row[i] / scale;
        ((float *)out->scales->values)[c] = scale;
        ((float *)out->bias->values)[c] = (float)qn_tensor_get(qn_layer_parameter(layer, QN_LAYER_BIAS)->data, c);
    }
    return QN_OK;
}

static qn_status fill(qn_tensor *w, qn_tensor *ratios, const qn_layer_codes *from) {
    const int64_t length = from->order.length;
    for (int64_t c = 0; c < from->order.rows; c++) {
        const float *codes = (const float *)from->codes->values + c * length;
        const float scale = ((const float *)from->scales->values)[c];
        for (int64_t i = 0; i < length; i++) ((float *)w->values)[c * length + i] = codes[i] * scale;
        ((float *)ratios->values)[c] = from->qmax / fmaxf(greatest_magnitude(codes, length), 1);
    }
    if (qn_tensor_is_finite(w) && qn_tensor_is_finite(from->bias)) return QN_OK;
    return qn_fail_at(qn_fail(QN_ERR_INVALID, "its input or its output is not finite"), from->layer);
}

qn_status qn_layer_codes_apply(const qn_layer_codes *codes) {
    qn_tensor *w = NULL, *ratios = NULL;
    qn_status status = qn_tensor_zeros(&w, QN_F32, &codes->codes->shape);
    if (status == QN_OK) status = qn_tensor_zeros(&ratios, QN_F32, &codes->scales->shape);
    if (status == QN_OK) status = fill(w, ratios, codes);
    if (status == QN_OK) {
        qn_value_set_data(qn_layer_parameter(codes->layer, QN_LAYER_WEIGHTS), w);
        qn_value_set_data(qn_layer_parameter(codes->layer, QN_LAYER_BIAS), codes->bias);
        qn_value_set_data(scale_rule_of(codes->layer)->in[QN_RULE_CLIP_RATIO], ratios);
    }
    qn_tensor_destroy(w);
    qn_tensor_destroy(ratios);
    return status;
}

void qn_layer_codes_release(qn_layer_codes *codes) {
    qn_tensor_destroy(codes->codes);
    qn_tensor_destroy(codes->scales);
    qn_tensor_destroy(codes->bias);
    *codes = (qn_layer_codes){0};
}
