/* From the way in which files spell a dynamic layer to the one that every pass knows. */
#include <math.h>
#include <string.h>

#include "ops/if.h"
#include "passes/canonicalize/rows.h"
#include "passes/match.h"
#include "passes/passes.h"
#include "passes/quantize/dynamic.h"

enum { CODES, SCALE, ZERO };
enum { X, WEIGHTS, X_ZERO, WEIGHTS_ZERO };

typedef struct spelled_layer {
    const qn_node *product;
    qn_value *x, *scales, *bias, *y;
    int64_t channels;
} spelled_layer;

static bool is_convolution(const qn_node *product) { return product->op == &qn_op_conv_integer; }

/* Whether it is a constant that broadcasts to the product with one entry for each channel, or for all. */
static bool runs_along_channels(const qn_value *value, const spelled_layer *l) {
    const int rank = l->product->out[0]->shape.rank, from_end = is_convolution(l->product) ? rank - 1 : 1;
    const qn_shape *shape = &value->shape;
    if (!qn_value_is_literal(value) || shape->rank > rank) return false;
    return qn_shape_count(shape) == 1 || (qn_shape_count(shape) == l->channels && shape->rank >= from_end &&
                                          shape->dim[shape->rank - from_end] == l->channels);
}

/* The constant that a product's weights are the transpose of, or NULL. */
static qn_value *transposed_constant(const qn_value *weights) {
    const qn_node *transpose = qn_value_made_by(weights, &qn_op_transpose);
    const qn_attribute *order = transpose ? qn_attribute_find(transpose, "perm") : NULL;
    return transpose && (!order || order->integers[0] == 1) && qn_value_is_literal(transpose->in[0]) ? transpose->in[0]
                                                                                                     : NULL;
}

static bool has_constant_weights(const qn_node *product) {
    const qn_value *w = product->in[WEIGHTS], *zero = product->in[WEIGHTS_ZERO];
    if (zero && !qn_value_is_literal(zero)) return false;
    if (is_convolution(product)) return qn_value_is_literal(w);
    return w->shape.rank == 2 && product->in[X]->shape.rank >= 2 && (qn_value_is_literal(w) || transposed_constant(w));
}

/* An Add in another tool's file stays one, which computes the same. */
static void find_bias(spelled_layer *l) {
    const qn_node *add = qn_value_sole_reader(l->y);
    if (!add || add->op != &qn_op_add || add->in[0] != l->y || !runs_along_channels(add->in[1], l)) return;
    const char *name = qn_graph_format(add->graph, "%s" QN_UNBIASED_SUFFIX, add->out[0]->name);
    if (strcmp(l->y->name, name) != 0 || qn_shape_count(&add->in[1]->shape) != l->channels) return;
    l->bias = add->in[1];
    l->y = add->out[0];
}

static bool find_layer(spelled_layer *l, const qn_node *product) {
    const qn_node *quantizer = qn_value_made_by(product->in[X], &qn_op_dynamic_quantize_linear);
    const qn_node *cast = qn_value_sole_reader(product->out[0]);
    if (qn_is_dormant(product) || !quantizer || product->in[X] != quantizer->out[CODES]) return false;
    if (!product->in[X_ZERO] || product->in[X_ZERO] != quantizer->out[ZERO] || !quantizer->out[SCALE]) return false;
    if (!has_constant_weights(product) || !cast || cast->op != &qn_op_cast || cast->out[0]->type != QN_F32)
        return false;
    const qn_node *scaling = qn_value_sole_reader(cast->out[0]);
    qn_value *sums = cast->out[0], *scale = quantizer->out[SCALE];
    *l = (spelled_layer){.product = product,
                         .x = quantizer->in[0],
                         .y = scaling ? scaling->out[0] : NULL,
                         .channels = product->in[WEIGHTS]->shape.dim[!is_convolution(product)]};
    const qn_term *units = QN_MADE_BY(mul, QN_ANY(&scale), QN_ANY(&l->scales));
    if (!qn_match(l->y, QN_MADE_BY(mul, QN_ANY(&sums), units)) || !runs_along_channels(l->scales, l)) return false;
    for (int64_t i = 0; i < qn_tensor_count(l->scales->data); i++)
        if (!isnormal(qn_tensor_get(l->scales->data, i)) || qn_tensor_get(l->scales->data, i) < 0) return false;
    find_bias(l);
    return true;
}

/* A constant with an entry for each channel, from one that may have a single entry, or more axes. */
static qn_value *as_list(qn_graph *graph, qn_value *value, int64_t channels) {
    const qn_shape shape = {1, {channels}};
    if (!value || qn_shape_equal(&value->shape, &shape)) return value;
    qn_value *list = qn_graph_add_array(graph, value->name, ".list", value->type, shape, NULL);
    for (int64_t i = 0; graph->status == QN_OK && i < channels; i++)
        graph->status = qn_element_set(value->type, list->data->values, i,
                                       qn_tensor_get(value->data, i % qn_tensor_count(value->data)));
    return list;
}

static qn_value *emit_weights(qn_cursor at, const spelled_layer *l) {
    qn_value *codes = l->product->in[WEIGHTS];
    if (!is_convolution(l->product))
        codes = transposed_constant(codes) ? transposed_constant(codes) : QN_EMIT(at, transpose, codes);
    qn_value *weights = QN_EMIT(at, dequantize_linear, codes, as_list(at.graph, l->scales, l->channels),
                                as_list(at.graph, l->product->in[WEIGHTS_ZERO], l->channels));
    qn_set_int(weights->producer, "axis", 0);
    return weights;
}

static void import_layer(qn_node *product, const spelled_layer *l) {
    const qn_cursor at = qn_before(product);
    const bool needs_rows = !is_convolution(product) && l->x->shape.rank > 2;
    qn_value *x = qn_emit_dynamic_quantizer(at, needs_rows ? qn_emit_rows(at, l->x) : l->x);
    qn_value *weights = emit_weights(at, l), *bias = as_list(at.graph, l->bias, l->channels);
    qn_node *layer = qn_emit_node(at, is_convolution(product) ? &qn_op_conv : &qn_op_gemm, QN_INPUTS(x, weights, bias));
    qn_value *y = qn_graph_add_value(at.graph, l->y->name, QN_PRODUCT_SUFFIX);
    qn_node_set_output(layer, 0, y);
    layer->name = qn_node_label(product);
    qn_attributes_copy(layer, product);
    qn_properties_copy(at.graph, &layer->metadata, product->metadata);
    if (!is_convolution(product)) qn_set_int(layer, "transB", 1);
    if (needs_rows) y = qn_emit_from_rows(at, y, l->x, l->channels);
    qn_node *last = l->y->producer;
    qn_node_set_output(y->producer, 0, l->y);
    qn_node_remove(last);
}

static bool is_integer_product(const qn_node *node) {
    return node->op == &qn_op_matmul_integer || node->op == &qn_op_conv_integer;
}

qn_status qn_import_dynamic_layers(qn_graph *graph) {
    bool has_products = false;
    QN_EACH_NODE (node, graph) has_products |= is_integer_product(node);
    if (!has_products) return graph->status;
    QN_TRY(qn_infer_shapes(graph));
    QN_EACH_NODE (node, graph) {
        spelled_layer layer;
        if (!is_integer_product(node) || !find_layer(&layer, node)) continue;
        import_layer(node, &layer);
        qn_activations_set(graph, QN_ACTIVATIONS_DYNAMIC);
        QN_TRY(graph->status);
    }
    qn_graph_drop_dead(graph);
    return qn_infer_shapes(graph);
}
