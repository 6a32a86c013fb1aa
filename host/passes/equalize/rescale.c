/* Applying the factors. Tensors keep their names, and hold the rescaled values. */
#include <math.h>

#include "passes/equalize/maps.h"
#include "passes/equalize/noise.h"
#include "passes/layer.h"
#include "passes/quantize/quantize_parameters.h"
#include "passes/quantize/quantizers.h"
#include "passes/quantize/weight_only.h"
#include "quant/stage.h"

static bool has_factors(const qn_equalization *e, const qn_channel_map *map) {
    for (int i = 0; i < qn_map_size(map); i++)
        if (qn_entry_factor(e, map, i) != 1) return true;
    return false;
}

/* A tensor of zeros that lives as long as the graph does, or NULL. */
static qn_tensor *new_tensor(qn_graph *graph, qn_shape shape) {
    qn_tensor *tensor = NULL;
    if (graph->status == QN_OK) graph->status = qn_tensor_zeros(&tensor, QN_F32, &shape);
    if (graph->status == QN_OK) qn_graph_hold(graph, tensor);
    qn_tensor_destroy(tensor);
    return graph->status == QN_OK ? tensor : NULL;
}

/* The value with those contents: itself, unless it is a Constant's or more than one node reads it. */
static qn_value *with_contents(qn_graph *graph, qn_value *value, const qn_tensor *contents) {
    int readers = value->is_output;
    if (!contents) return value;
    QN_EACH_USE (use, value) readers += use->node->op != &qn_op_weight_scale;
    if (readers > 1 || value->producer) return qn_graph_add_tensor(graph, value->name, ".equalized", contents);
    qn_value_set_data(value, contents);
    return value;
}

/* The least shape that both broadcast to, without the map's leading axes of size 1. */
static qn_shape common_shape(const qn_shape *map, const qn_shape *constant) {
    int rank = map->rank;
    while (rank > constant->rank && map->dim[map->rank - rank] == 1) rank--;
    qn_shape shape = {.rank = rank};
    for (int d = 1; d <= rank; d++)
        shape.dim[rank - d] =
            QN_MAX(map->dim[map->rank - d], d <= constant->rank ? constant->dim[constant->rank - d] : 1);
    return shape;
}

/* (constant + offset) * factor^power - offset */
static qn_tensor *scaled(const qn_equalization *e, const qn_channel_map *map, const qn_tensor *constant, int power,
                         double offset) {
    qn_shape own = map->shape;
    const qn_shape shape = common_shape(&own, &constant->shape);
    qn_tensor *result = new_tensor(e->graph, shape);
    for (int d = 0; d < shape.rank; d++) own.dim[d] = map->shape.dim[map->shape.rank - shape.rank + d];
    own.rank = shape.rank;
    for (int64_t i = 0; result && i < qn_tensor_count(result); i++) {
        const double factor = pow(qn_entry_factor(e, map, qn_broadcast_index(&own, &shape, i)), power);
        const double x = qn_tensor_get(constant, qn_broadcast_index(&constant->shape, &shape, i));
        ((float *)result->values)[i] = (float)(factor == 1 ? x : (x + offset) * factor - offset);
    }
    return result;
}

/* The factors, or with a power of -1 their reciprocals. */
static qn_value *emit_factors(const qn_equalization *e, qn_cursor at, const qn_channel_map *map, int power) {
    float one = 1;
    const qn_tensor *factors = scaled(e, map, &(qn_tensor){.type = QN_F32, .values = &one}, power, 0);
    return factors ? qn_graph_add_tensor(at.graph, at.stem, ".factors", factors) : qn_graph_add_value(at.graph, "", "");
}

/* Quantizes x as `like` does its own input, but with a range of its own. */
static qn_value *emit_quantizer(qn_cursor at, qn_value *x, const qn_node *like) {
    static const char *const suffixes[] = {[QN_IN_SCALE] = ".scale", ".zero_point", ".range"};
    qn_value *y = QN_EMIT(at, fake_quant, x);
    const qn_quantizer quantizer = qn_quantizer_get(like);
    qn_quantizer_set(y->producer, &quantizer);
    for (int slot = QN_IN_SCALE; slot <= QN_IN_RANGE; slot++)
        qn_node_set_input(
            y->producer, slot,
            qn_graph_add_tensor(at.graph, y->name, suffixes[slot], qn_range_holder(like)->in[slot]->data));
    return y;
}

static void rescale_operand(const qn_equalization *e, const qn_rescaling *r) {
    qn_value *operand = r->node->in[r->slot], *constant = qn_literal_behind(operand);
    const qn_tensor *contents = scaled(e, &r->map, constant->data, 1, 0);
    if (!contents) return;
    if (operand == constant) {
        qn_node_set_input(r->node, r->slot, with_contents(e->graph, constant, contents));
        return;
    }
    constant = qn_graph_add_tensor(e->graph, constant->name, ".equalized", contents);
    qn_node_set_input(r->node, r->slot, emit_quantizer(qn_before(r->node), constant, operand->producer));
}

/* No channel is stretched so far that its range would pass the old ceiling, which the codes therefore keep. */
static void raise_ceilings(const qn_equalization *e, const qn_rescaling *r) {
    float ceiling = qn_quantizer_get(r->node).bounds.clip_max;
    const qn_tensor *ceilings = scaled(e, &r->map, &(qn_tensor){.type = QN_F32, .values = &ceiling}, 1, 0);
    if (ceilings) qn_attribute_set(r->node, (qn_attribute){QN_CEILINGS, QN_ATTRIBUTE_TENSOR, .tensor = ceilings});
}

static qn_channel_map as_list(const qn_channel_map *map) { return (qn_channel_map){{1, {qn_map_size(map)}}, map->id}; }

/* Each factor becomes that of an output channel, or the divisor of an input channel. */
static void rescale_weights(const qn_equalization *e, qn_node *layer, const qn_channel_map *map, bool of_inputs) {
    qn_value *weights = qn_layer_parameter(layer, QN_LAYER_WEIGHTS);
    const qn_shape *shape = &weights->shape;
    const int64_t columns = shape->dim[1], taps = qn_shape_span(shape, 2, shape->rank);
    const int64_t rows_in_group = shape->dim[0] / qn_get_int(layer, "group", 1);
    qn_tensor *result = NULL;
    float *factors = qn_graph_alloc(e->graph, (size_t)qn_map_size(map), sizeof(float));
    if (factors) e->graph->status = qn_tensor_zeros(&result, QN_F32, shape);
    if (!factors || !result) return;
    for (int i = 0; i < qn_map_size(map); i++) factors[i] = qn_entry_factor(e, map, i);
    const float *from = weights->data->values;
    float *to = result->values;
    for (int64_t row = 0; row < shape->dim[0]; row++) {
        const float *divisors = of_inputs ? factors + row / rows_in_group * columns : NULL;
        for (int64_t i = 0; i < columns; i++)
            for (int64_t tap = 0; tap < taps; tap++) *to++ = divisors ? *from++ / divisors[i] : *from++ * factors[row];
    }
    qn_value_set_data(weights, result);
    qn_tensor_destroy(result);
}

static void rescale_layer_output(const qn_equalization *e, const qn_rescaling *r) {
    qn_value *bias = qn_layer_parameter(r->node, QN_LAYER_BIAS);
    const qn_channel_map list = as_list(&r->map);
    rescale_weights(e, r->node, &r->map, false);
    if (qn_has_groups(r->node)) { /* so that the codes stay */
        const qn_channel_map column = {{2, {qn_map_size(&r->map), 1}}, r->map.id};
        qn_node *quantizer = r->node->in[QN_LAYER_WEIGHTS]->producer;
        qn_value *scale = quantizer->in[QN_IN_SCALE];
        qn_node_set_input(quantizer, QN_IN_SCALE,
                          with_contents(e->graph, scale, scaled(e, &column, scale->data, 1, 0)));
    }
    if (bias)
        qn_layer_set_parameter(r->node, QN_LAYER_BIAS,
                               with_contents(e->graph, bias, scaled(e, &list, bias->data, 1, 0)));
}

/* Through the statistics, and not through gamma, so that it holds too when training takes those from each batch. */
static void rescale_norm_input(const qn_equalization *e, const qn_rescaling *r) {
    enum { MEAN = 3, VARIANCE };
    const qn_channel_map list = as_list(&r->map);
    const double epsilon = qn_get_float(r->node, "epsilon", QN_NORM_EPSILON);
    for (int slot = MEAN; slot <= VARIANCE; slot++) {
        qn_value *value = r->node->in[slot];
        const qn_tensor *contents = scaled(e, &list, value->data, slot == MEAN ? 1 : 2, slot == MEAN ? 0 : epsilon);
        qn_node_set_input(r->node, slot, with_contents(e->graph, value, contents));
    }
}

static qn_value *emit_gate_factors(qn_cursor at, qn_value *reciprocals) {
    const qn_quantizer quantizer = qn_quantizer_of_type(QN_U8);
    qn_value *codes = QN_EMIT(at, fake_quant, reciprocals, qn_emit_scalar(at, QN_F32, 1.0 / QN_GATE_STEPS),
                              qn_emit_scalar(at, QN_I32, 0));
    qn_quantizer_set(codes->producer, &quantizer);
    return codes;
}

/* Makes the function's nodes read `former` for x. The product that ends a gated one keeps x. */
static void redirect(const qn_rescaling *r, qn_value *former) {
    const qn_function *function = r->function;
    for (int i = 0; i < function->count - (r->kind != QN_RESCALE_FUNCTION_IN); i++)
        for (int slot = 0; slot < function->node[i]->input_count; slot++)
            if (function->node[i]->in[slot] == function->x) qn_node_set_input(function->node[i], slot, former);
}

static qn_cursor after_input(const qn_rescaling *r) {
    const qn_value *x = r->function->x;
    return (qn_cursor){r->node->graph, x->producer->next, qn_graph_format(r->node->graph, "%s.unequalized", x->name)};
}

static void restore_input(const qn_equalization *e, const qn_rescaling *r) {
    const qn_cursor at = after_input(r);
    const bool is_gate = r->kind == QN_RESCALE_GATE;
    qn_value *x = r->function->x, *reciprocals = emit_factors(e, at, &r->map, -1);
    qn_value *former = QN_EMIT(at, mul, x, is_gate ? emit_gate_factors(at, reciprocals) : reciprocals);
    former->producer->name = at.stem;
    redirect(r, is_gate ? emit_quantizer(at, former, x->producer) : former);
}

/* The Add of a constant with which a gate begins, as a hard-swish's does, if the gate reads x nowhere else. */
static qn_node *opening_shift(const qn_function *function) {
    qn_node *add = function->node[0];
    const bool is_shift = add->op == &qn_op_add && qn_literal_behind(add->in[add->in[0] == function->x]);
    for (int i = 1; i < function->count - 1; i++)
        for (int slot = 0; slot < function->node[i]->input_count; slot++)
            if (function->node[i]->in[slot] == function->x) return NULL;
    return is_shift && qn_value_first_reader(add->out[0], &qn_op_fake_quant) ? add : NULL;
}

/* Runtimes do a depthwise layer faster than a Mul that broadcasts, and its bias can do the work of an Add. */
static void restore_input_by_layer(const qn_equalization *e, const qn_rescaling *r) {
    const qn_cursor at = after_input(r);
    const int channels = qn_map_size(&r->map);
    qn_value *x = r->function->x, *bias = NULL;
    qn_node *shift = opening_shift(r->function);
    qn_value *weights = qn_graph_add_array(e->graph, at.stem, ".weight", QN_F32,
                                           (qn_shape){x->shape.rank, {channels, 1, 1, 1, 1}}, NULL);
    if (shift) bias = qn_graph_add_array(e->graph, at.stem, ".bias", QN_F32, (qn_shape){1, {channels}}, NULL);
    if (e->graph->status != QN_OK) return;
    for (int i = 0; i < channels; i++) {
        ((float *)weights->data->values)[i] = 1 / qn_entry_factor(e, &r->map, i);
        if (bias)
            ((float *)bias->data->values)[i] =
                (float)qn_tensor_get(qn_literal_behind(shift->in[shift->in[0] == x])->data, 0);
    }
    qn_value *former = QN_EMIT(at, conv, x, weights, bias);
    qn_node *layer = former->producer;
    layer->name = at.stem;
    qn_set_int(layer, "group", channels);
    qn_quantize_parameters(layer, qn_target_for(e->graph), (qn_width){QN_FULL_WIDTH, false},
                           x->producer->in[QN_IN_SCALE]);
    if (shift)
        qn_replace_node(shift, former);
    else
        redirect(r, emit_quantizer(at, former, x->producer));
}

static void multiply_result(const qn_equalization *e, const qn_rescaling *r) {
    qn_value *y = r->node->out[0], *former = qn_graph_add_value(e->graph, y->name, ".unequalized");
    const qn_cursor at = {e->graph, r->node->next, y->name};
    qn_node *product = QN_EMIT_NODE(at, mul, former, emit_factors(e, at, &r->map, 1));
    product->name = qn_graph_format(e->graph, "%s.equalized", y->name);
    qn_node_set_output(product, 0, y);
    qn_node_set_output(r->node, 0, former);
}

/* What the next function ignores now begins elsewhere in each channel, so only the statistics can tell how far the
 * range must reach. */
static void limit_range(const qn_equalization *e, const qn_traced_tensor *tensor) {
    qn_interval limits = {0, 0};
    for (int i = 0; i < qn_map_size(&tensor->map); i++) {
        const qn_interval seen = qn_entry_range(tensor, i, QN_HALVES);
        const float factor = qn_entry_factor(e, &tensor->map, i);
        limits.low = fminf(limits.low, fmaxf(seen.low * QN_HEADROOM, tensor->useful.low) * factor);
        limits.high = fmaxf(limits.high, fminf(seen.high * QN_HEADROOM, tensor->useful.high) * factor);
    }
    qn_quantizer_limit(tensor->value->producer, (qn_interval){isfinite(tensor->useful.low) ? limits.low : -INFINITY,
                                                              isfinite(tensor->useful.high) ? limits.high : INFINITY});
}

static void rescale(const qn_equalization *e, const qn_rescaling *r) {
    switch (r->kind) {
    case QN_RESCALE_OPERAND: rescale_operand(e, r); break;
    case QN_RESCALE_LAYER_OUT: rescale_layer_output(e, r); break;
    case QN_RESCALE_LAYER_IN:
        rescale_weights(e, r->node, &r->map, true);
        if (qn_has_groups(r->node))
            qn_fit_groups(r->node->in[QN_LAYER_WEIGHTS]->producer);
        else
            qn_renew_clip_ratios(r->node);
        break;
    case QN_RESCALE_NORM_IN: rescale_norm_input(e, r); break;
    case QN_RESCALE_CEILING: raise_ceilings(e, r); break;
    case QN_RESCALE_IMAGE_GATE: restore_input_by_layer(e, r); break;
    case QN_RESCALE_GATE:
    case QN_RESCALE_FUNCTION_IN: restore_input(e, r); break;
    case QN_RESCALE_FUNCTION_OUT: multiply_result(e, r); break;
    }
}

qn_status qn_rescale_channels(qn_equalization *e) {
    for (const qn_traced_tensor *tensor = e->tensor; tensor < e->tensor + e->tensor_count; tensor++)
        if (tensor->seen && has_factors(e, &tensor->map) && qn_has_own_range(tensor->value->producer))
            limit_range(e, tensor);
    for (size_t i = 0; e->graph->status == QN_OK && i < e->rescaling_count; i++) {
        if (!has_factors(e, &e->rescaling[i].map)) continue;
        rescale(e, &e->rescaling[i]);
        e->multiplications += qn_adds_multiplication(&e->rescaling[i]);
    }
    qn_graph_drop_dead(e->graph);
    return e->graph->status;
}
