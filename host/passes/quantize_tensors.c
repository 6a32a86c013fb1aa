/* The placement rule that quantizes a tensor for all its readers. The tensor keeps its name; what its operator computed
 * before rounding gets another. */
#include <math.h>

#include "passes/layer.h"
#include "passes/placement.h"
#include "quant/op_types.h"
#include "quant/stage.h"

typedef struct placer {
    qn_graph *graph;
    const qn_target *target;
    int weight_bits;
    bool *feeds_layer; /* by id, for the values that existed at the start */
    int known_values, layers;
} placer;

static bool lists_other_than(const qn_node *node, const char *name, int64_t usual) {
    const qn_attribute *list = qn_attribute_find(node, name);
    for (size_t i = 0; list && i < list->count; i++)
        if (list->integers[i] != usual) return true;
    return false;
}

/* ONNX Runtime's integer AveragePool has no dilations, and counts as padding what ceil_mode adds beyond the padding. */
static bool is_float_pool(const qn_node *node) {
    if (node->op != &qn_op_average_pool) return false;
    return lists_other_than(node, "dilations", 1) ||
           (qn_get_int(node, "ceil_mode", 0) && qn_get_int(node, "count_include_pad", 0) && qn_is_padded(node));
}

static qn_role role_of(const placer *p, const qn_node *node) {
    if (is_float_pool(node)) return QN_ROLE_FLOAT;
    const qn_role role = qn_target_role(p->target, node->op_type);
    if (role == QN_ROLE_LAYER || role == QN_ROLE_HEAD) return qn_layer_is_plain(node) ? role : QN_ROLE_FLOAT;
    return role != QN_ROLE_FLOAT && node->out[0]->type == QN_F32 ? role : QN_ROLE_FLOAT;
}

static bool feeds_layer(const placer *p, const qn_value *value) {
    return value->id < p->known_values && p->feeds_layer[value->id];
}

/* Not through a Softmax: what leads up to one may add a mask, whose huge values no range can hold. */
static void mark_what_feeds_layers(placer *p) {
    QN_EACH_NODE_REVERSED (node, p->graph) {
        if (node->op == &qn_op_shape || node->op == &qn_op_softmax) continue;
        if (!qn_layer_is_plain(node) && !feeds_layer(p, node->out[0])) continue;
        for (int i = 0; i < node->input_count; i++)
            if (node->in[i]) p->feeds_layer[node->in[i]->id] = true;
    }
}

static qn_node *quantizer_of(const qn_value *value) { return qn_value_made_by(value, &qn_op_fake_quant); }

/* Puts a FakeQuant, still without scale, between `value` and everything that reads it. */
static qn_node *insert_quantizer(const placer *p, qn_value *value) {
    qn_node *producer = value->producer;
    qn_node *node = qn_emit_node((qn_cursor){p->graph, producer ? producer->next : p->graph->first, ""},
                                 &qn_op_fake_quant, NULL, 0);
    qn_value *fresh = qn_graph_add_value(p->graph, value->name, producer ? ".unquantized" : ".quantized");
    fresh->type = value->type;
    fresh->shape = value->shape;
    if (producer)
        qn_node_set_output(producer, 0, fresh);
    else
        qn_value_replace_uses(value, fresh);
    qn_node_set_input(node, QN_IN_X, producer ? fresh : value);
    qn_node_set_output(node, 0, producer ? value : fresh);
    return node;
}

/* Gives a new FakeQuant the activation quantizer, and with it the work of a Relu or Clip just before it. */
static void set_activation_quantizer(const placer *p, qn_node *node, bool observed) {
    qn_quantizer quantizer = qn_quantizer_of_formula(p->target->formula, 8);
    qn_node *clamp = node->in[QN_IN_X] ? node->in[QN_IN_X]->producer : NULL;
    quantizer.masked = observed;
    if (clamp && role_of(p, clamp) == QN_ROLE_CLAMP) {
        qn_clamp_bounds(clamp, &quantizer.bounds.clip_min, &quantizer.bounds.clip_max);
        quantizer.bounds.clip_min = fminf(quantizer.bounds.clip_min, quantizer.bounds.clip_max);
        quantizer.masked = true;
        node->name = clamp->name;
        qn_node_set_input(node, QN_IN_X, clamp->in[0]);
        qn_node_remove(clamp);
    }
    qn_quantizer_set(node, &quantizer);
}

/* Returns the FakeQuant of `value`, giving it one with a range of its own if it has none. */
static qn_node *observe(const placer *p, qn_value *value) {
    static const float initial_scale = 1;
    if (quantizer_of(value)) return value->producer;
    const char *name = value->name;
    qn_node *node = insert_quantizer(p, value);
    qn_node_set_input(node, QN_IN_SCALE,
                      qn_graph_add_array(p->graph, name, ".scale", QN_F32, (qn_shape){0}, &initial_scale));
    qn_node_set_input(node, QN_IN_ZERO, qn_graph_add_array(p->graph, name, ".zero_point", QN_I32, (qn_shape){0}, NULL));
    qn_node_set_input(node, QN_IN_RANGE,
                      qn_graph_add_array(p->graph, name, ".range", QN_F32, (qn_shape){1, {2}}, NULL));
    set_activation_quantizer(p, node, true);
    return node;
}

static void share(const placer *p, qn_value *value, const qn_node *source) {
    qn_node *node = insert_quantizer(p, value);
    qn_node_set_input(node, QN_IN_SCALE, source->in[QN_IN_SCALE]);
    qn_node_set_input(node, QN_IN_ZERO, source->in[QN_IN_ZERO]);
    set_activation_quantizer(p, node, false);
}

/* The batch norm that will fold into `layer` from that side, or NULL. */
static qn_node *hosted_norm(const qn_node *layer, qn_node *neighbour) {
    return neighbour && neighbour->op == &qn_op_batch_norm && qn_batch_norm_host(neighbour) == layer ? neighbour : NULL;
}

/* The tensor that an operator's integer form ends in: after a Relu or Clip, if one alone reads `value`. */
static qn_value *past_clamp(const placer *p, qn_value *value) {
    const qn_node *reader = qn_value_sole_reader(value);
    return reader && role_of(p, reader) == QN_ROLE_CLAMP ? reader->out[0] : value;
}

static void quantize_parameter(qn_node *layer, int slot, qn_value *scale, qn_value *zero,
                               const qn_quantizer *quantizer) {
    qn_value *parameter = layer->in[slot];
    qn_node *node = QN_EMIT_NODE(qn_before(layer), fake_quant, parameter, scale, zero);
    qn_quantizer_set(node, quantizer);
    qn_value *quantized = qn_graph_add_value(layer->graph, parameter->name, ".quantized");
    qn_node_set_output(node, 0, quantized);
    qn_node_set_input(layer, slot, quantized);
}

static qn_value *emit_scale(qn_node *layer, int slot, qn_node *node) {
    qn_value *scale = qn_graph_add_value(layer->graph, layer->in[slot]->name, ".scale");
    qn_node_set_output(node, 0, scale);
    return scale;
}

static void quantize_parameters(const placer *p, qn_node *layer, qn_value *x_scale) {
    const qn_cursor at = qn_before(layer);
    const bool is_packed = qn_is_nnpi(p->target->formula);
    qn_value *w = layer->in[QN_LAYER_WEIGHTS], *bias = layer->in[QN_LAYER_BIAS];
    const qn_quantizer weights = is_packed ? qn_quantizer_of_type(QN_I8) : qn_target_weight_quantizer(p->weight_bits);
    qn_node *rule =
        is_packed ? QN_EMIT_NODE(at, packed_range, w) : QN_EMIT_NODE(at, weight_scale, w, bias, bias ? x_scale : NULL);
    qn_value *w_scale = emit_scale(layer, QN_LAYER_WEIGHTS, rule);
    if (is_packed) {
        qn_node_need_output(rule, 1, ".zero_point");
        qn_node_need_output(rule, 2, ".range");
    } else {
        qn_set_int(rule, "qmax", (int64_t)weights.bounds.qmax);
    }
    quantize_parameter(layer, QN_LAYER_WEIGHTS, w_scale, rule->out[1], &weights);
    if (!bias) return;
    qn_quantizer sums = qn_quantizer_of_type(QN_I32);
    sums.axis = weights.axis;
    quantize_parameter(layer, QN_LAYER_BIAS, emit_scale(layer, QN_LAYER_BIAS, QN_EMIT_NODE(at, mul, w_scale, x_scale)),
                       NULL, &sums);
}

static void quantize_layer(const placer *p, qn_node *layer, bool output_may_stay_float) {
    const qn_node *norm_before = hosted_norm(layer, layer->in[QN_LAYER_X]->producer);
    const qn_node *norm_after = hosted_norm(layer, qn_value_sole_reader(layer->out[0]));
    if ((norm_before || norm_after) && !layer->in[QN_LAYER_BIAS]) {
        const qn_shape channels = {1, {layer->in[QN_LAYER_WEIGHTS]->shape.dim[0]}};
        qn_node_set_input(layer, QN_LAYER_BIAS,
                          qn_graph_add_array(p->graph, layer->name, ".zeros", QN_F32, channels, NULL));
    }
    quantize_parameters(p, layer, observe(p, (norm_before ? norm_before : layer)->in[0])->in[QN_IN_SCALE]);
    qn_value *y = past_clamp(p, (norm_after ? norm_after : layer)->out[0]);
    if (!output_may_stay_float || feeds_layer(p, y)) observe(p, y);
}

static void quantize_follower(const placer *p, qn_node *node) {
    const bool binary = node->in[1] != NULL;
    /* ONNX Runtime's integer Add is not symmetric, and swaps its operands if the first is the one broadcast. */
    if (binary && qn_shape_count(&node->in[0]->shape) < qn_shape_count(&node->in[1]->shape)) {
        qn_value *smaller = node->in[0];
        qn_node_set_input(node, 0, node->in[1]);
        qn_node_set_input(node, 1, smaller);
    }
    if (!feeds_layer(p, node->out[0]) || !(quantizer_of(node->in[0]) || quantizer_of(node->in[1]))) return;
    for (int i = 0; i <= binary; i++)
        if (node->in[i]->data && !qn_tensor_is_finite(node->in[i]->data)) return;
    observe(p, node->in[0]);
    if (binary) observe(p, node->in[1]);
    observe(p, past_clamp(p, node->out[0]));
}

/* Gives an image's batch norm that has no layer to fold into a depthwise 1 x 1 Conv of ones. */
static void host_batch_norm(qn_node *norm) {
    const qn_shape *x = &norm->in[0]->shape;
    if (qn_batch_norm_host(norm) || (x->rank != 3 && x->rank != 4)) return;
    const qn_cursor at = qn_before(norm);
    qn_value *ones =
        qn_graph_add_array(norm->graph, at.stem, ".ones", QN_F32, (qn_shape){x->rank, {x->dim[1], 1, 1, 1}}, NULL);
    for (int64_t c = 0; ones->data && c < x->dim[1]; c++) ((float *)ones->data->values)[c] = 1;
    qn_value *y = QN_EMIT(at, conv, norm->in[0], ones);
    qn_set_int(y->producer, "group", x->dim[1]);
    y->producer->name = y->name;
    qn_node_set_input(norm, 0, y);
}

/* The runtime fuses any pool that lies between two quantizers, but not through a Concat of one input. */
static void adapt_average_pool(qn_node *pool) {
    if (!qn_is_padded(pool)) qn_attribute_remove(pool, "count_include_pad");
    if (!is_float_pool(pool)) return;
    qn_value *y = pool->out[0], *pooled = qn_graph_add_value(pool->graph, y->name, ".pooled");
    qn_node *fence = QN_EMIT_NODE(((qn_cursor){pool->graph, pool->next, y->name}), concat, pooled);
    qn_set_int(fence, "axis", 0);
    qn_node_set_output(fence, 0, y);
    qn_node_set_output(pool, 0, pooled);
}

static void place(void *state, qn_node *node) {
    placer *p = state;
    const qn_role role = role_of(p, node);
    if (role == QN_ROLE_LAYER || role == QN_ROLE_HEAD) {
        quantize_layer(p, node, role == QN_ROLE_HEAD);
        p->layers++;
    } else if (role == QN_ROLE_FOLLOWER) {
        quantize_follower(p, node);
    } else if ((role == QN_ROLE_MOVER || role == QN_ROLE_CLAMP) && feeds_layer(p, node->out[0])) {
        /* ONNX Runtime moves the next quantizer up through a mover, even onto an output of the model. */
        if (role == QN_ROLE_MOVER && node->in[0]->is_output) observe(p, node->in[0]);
        if (quantizer_of(node->in[0])) share(p, node->out[0], node->in[0]->producer);
    }
}

qn_status qn_quantize_tensors(qn_graph *graph, const qn_target *target, const qn_options *options) {
    placer p = {.graph = graph, .target = target, .weight_bits = qn_weight_bits(options)};
    QN_TRY(qn_normalize_layers(graph));
    QN_EACH_NODE (node, graph) {
        if (node->op == &qn_op_batch_norm && qn_target_role(target, "Conv") != QN_ROLE_FLOAT) host_batch_norm(node);
        if (node->op == &qn_op_average_pool && qn_target_role(target, node->op_type) != QN_ROLE_FLOAT)
            adapt_average_pool(node);
    }
    QN_TRY(qn_infer_shapes(graph));
    p.known_values = graph->value_count;
    p.feeds_layer = qn_graph_alloc(graph, (size_t)p.known_values, sizeof(bool));
    QN_TRY(graph->status);
    mark_what_feeds_layers(&p);
    const qn_placement_rule rule = {.kinds = QN_WITH_WEIGHTS | QN_WITHOUT_WEIGHTS, .place = place, .state = &p};
    QN_TRY(qn_place(graph, &rule, options));
    if (!p.layers)
        return qn_fail(QN_ERR_UNSUPPORTED,
                       "nothing to quantize: no layer that the target takes has constant weights, or all are skipped");
    qn_graph_drop_dead(graph);
    qn_stage_set(graph, QN_STAGE_PREPARED);
    qn_property_set(graph, &graph->header.metadata, QN_KEY_TARGET, target->name);
    return graph->status;
}
