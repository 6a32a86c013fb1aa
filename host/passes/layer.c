#include "passes/layer.h"

#include "passes/embedding.h"

#include <string.h>

#include "quant/groups.h"

qn_value *qn_layer_parameter(const qn_node *layer, int slot) {
    const qn_node *quantizer = qn_value_made_by(layer->in[slot], &qn_op_fake_quant);
    return quantizer ? quantizer->in[QN_IN_X] : layer->in[slot];
}

bool qn_layer_is_plain(const qn_node *node) {
    if (!qn_is_layer(node)) return false;
    const qn_value *weights = qn_layer_parameter(node, QN_LAYER_WEIGHTS),
                   *bias = qn_layer_parameter(node, QN_LAYER_BIAS);
    if (!qn_value_is_initializer(weights)) return false;
    if (bias &&
        !(qn_value_is_initializer(bias) && qn_shape_equal(&bias->shape, &(qn_shape){1, {weights->shape.dim[0]}})))
        return false;
    return node->op->kind == QN_KIND_CONVOLUTION ||
           (!qn_get_int(node, "transA", 0) && qn_get_int(node, "transB", 0) && qn_get_float(node, "alpha", 1) == 1 &&
            qn_get_float(node, "beta", 1) == 1);
}

bool qn_layer_is_tied(const qn_node *layer) {
    return qn_is_embedding_table(qn_layer_parameter(layer, QN_LAYER_WEIGHTS));
}

bool qn_has_weights(const qn_node *node) {
    if (qn_kind_of(node) != QN_KIND_TRANSPOSED_CONVOLUTION) return qn_layer_is_plain(node);
    return qn_value_is_initializer(qn_layer_parameter(node, QN_LAYER_WEIGHTS));
}

static qn_node *weight_scale_of(const qn_node *layer) {
    const qn_node *quantizer = qn_value_made_by(layer->in[QN_LAYER_WEIGHTS], &qn_op_fake_quant);
    qn_node *rule = quantizer ? quantizer->in[QN_IN_SCALE]->producer : NULL;
    return rule && (rule->op == &qn_op_weight_scale || rule->op == &qn_op_packed_range) ? rule : NULL;
}

bool qn_layer_scales_follow_weights(const qn_node *layer) {
    return qn_value_is_initializer(layer->in[QN_LAYER_WEIGHTS]) || weight_scale_of(layer);
}

bool qn_has_groups(const qn_node *layer) {
    return qn_is_grouped(qn_value_made_by(layer->in[QN_LAYER_WEIGHTS], &qn_op_fake_quant));
}

void qn_layer_set_parameter(qn_node *layer, int slot, qn_value *value) {
    qn_node *quantizer = qn_value_made_by(layer->in[slot], &qn_op_fake_quant), *scale = weight_scale_of(layer);
    if (!quantizer) {
        qn_node_set_input(layer, slot, value);
        return;
    }
    qn_node_set_input(quantizer, QN_IN_X, value);
    if (scale && slot - QN_LAYER_WEIGHTS < scale->op->max_inputs)
        qn_node_set_input(scale, slot - QN_LAYER_WEIGHTS, value);
}

qn_cursor qn_layer_start(qn_node *layer) {
    qn_node *scale = weight_scale_of(layer);
    return (qn_cursor){layer->graph, scale ? scale : layer, qn_node_label(layer)};
}

bool qn_is_padded(const qn_node *layer) {
    const qn_attribute *pads = qn_attribute_find(layer, "pads");
    for (size_t i = 0; pads && i < pads->count; i++)
        if (pads->integers[i] != 0) return true;
    return strncmp(qn_get_text(layer, "auto_pad", ""), "SAME", 4) == 0;
}

/* Folding changes the weights, so a scale that another tool has fixed would no longer suit them. */
static bool can_host(const qn_node *layer) {
    return qn_layer_is_plain(layer) && qn_layer_scales_follow_weights(layer) && !qn_layer_is_tied(layer);
}

qn_node *qn_batch_norm_host(const qn_node *norm) {
    for (int i = 1; i < norm->input_count; i++)
        if (!qn_value_is_initializer(norm->in[i])) return NULL;
    qn_node *before = norm->in[0]->producer, *after = qn_value_sole_reader(norm->out[0]);
    if (can_host(before) && qn_value_sole_reader(norm->in[0])) return before;
    /* Padding holds zeros of the normalized tensor, which are not zeros of the tensor before it. */
    return can_host(after) && !qn_is_padded(after) ? after : NULL;
}

qn_node *qn_hosted_norm(const qn_node *layer, qn_node *neighbour) {
    return neighbour && neighbour->op == &qn_op_batch_norm && qn_batch_norm_host(neighbour) == layer ? neighbour : NULL;
}

qn_node *qn_sole_data_reader(const qn_value *value) {
    qn_node *reader = NULL;
    QN_EACH_USE (use, value) {
        if (use->node->op == &qn_op_shape) continue;
        if (reader) return NULL;
        reader = use->node;
    }
    return value->is_output ? NULL : reader;
}

qn_node *qn_reader_besides_gathers(const qn_value *parameter) {
    qn_node *reader = NULL;
    QN_EACH_USE (use, parameter) {
        if (use->node->op == &qn_op_gather) continue;
        if (reader) return NULL;
        reader = use->node;
    }
    return reader;
}
