/* Dynamic layers, as files spell them. */
#include "passes/canonicalize/rows.h"
#include "passes/canonicalize/state_shapes.h"
#include "passes/layer.h"
#include "passes/passes.h"
#include "passes/quantize/dynamic.h"

enum { CODES, SCALE, ZERO };

/* Layers that read one tensor share its quantizer. */
static qn_node *emit_quantizer(qn_cursor at, qn_value *x) {
    qn_node *node = qn_value_first_reader(x, &qn_op_dynamic_quantize_linear);
    if (node) return node;
    node = QN_EMIT_NODE(at, dynamic_quantize_linear, x);
    qn_node_set_output(node, CODES, qn_graph_add_value(at.graph, x->name, ".uint8"));
    qn_node_set_output(node, SCALE, qn_graph_add_value(at.graph, x->name, ".uint8.scale"));
    qn_node_set_output(node, ZERO, qn_graph_add_value(at.graph, x->name, ".uint8.zero_point"));
    return node;
}

/* The first `count` of some codes, `offset` higher, in another type. */
static qn_value *emit_retyped(qn_graph *graph, const char *name, const qn_tensor *codes, qn_type type, qn_shape shape,
                              int offset) {
    qn_value *value = qn_graph_add_array(graph, name, "", type, shape, NULL);
    for (int64_t i = 0; graph->status == QN_OK && i < qn_shape_count(&shape); i++)
        graph->status = qn_element_set(type, value->data->values, i, (codes ? qn_tensor_get(codes, i) : 0) + offset);
    return value;
}

/* On x86, ONNX Runtime has a fast ConvInteger only for uint8 weights. That kernel does not saturate. */
static qn_node *emit_convolution(qn_cursor at, const qn_node *layer, const qn_node *x, const qn_node *weights) {
    const qn_value *codes = weights->in[QN_IN_X], *zero = weights->in[QN_IN_ZERO];
    const int offset = codes->type == QN_I8 ? QN_SIGNED_OFFSET : 0;
    qn_value *w = emit_retyped(at.graph, qn_graph_format(at.graph, "%s.uint8", codes->name), codes->data, QN_U8,
                               codes->shape, offset);
    qn_value *w_zero = emit_retyped(at.graph, qn_graph_format(at.graph, "%s.zero_point", w->name),
                                    zero ? zero->data : NULL, QN_U8, (qn_shape){0}, offset);
    qn_node *product = QN_EMIT_NODE(at, conv_integer, x->out[CODES], w, x->out[ZERO], w_zero);
    qn_attributes_copy(product, layer);
    return product;
}

static qn_node *emit_matmul(qn_cursor at, const qn_node *x, const qn_node *weights) {
    qn_value *codes = weights->in[QN_IN_X], *zero = weights->in[QN_IN_ZERO];
    if (zero)
        zero = emit_retyped(at.graph, qn_graph_format(at.graph, "%s.zero_point", codes->name), zero->data, codes->type,
                            zero->shape, 0);
    return QN_EMIT_NODE(at, matmul_integer, x->out[CODES], QN_EMIT(at, transpose, codes), x->out[ZERO], zero);
}

/* A constant with an entry for each of the layer's channels, or one for all, shaped to broadcast to its result. */
static qn_value *along_channels(const qn_node *layer, qn_value *list) {
    if (layer->op != &qn_op_conv || qn_shape_count(&list->shape) == 1) return list;
    const qn_shape shape = {layer->out[0]->shape.rank - 1, {list->shape.dim[0], 1, 1, 1, 1, 1, 1, 1}};
    return qn_graph_add_array(layer->graph, list->name, ".by_channel", QN_F32, shape, list->data->values);
}

/* The runtime needs no rows, and fuses more of a transformer if it can follow the shapes. It takes in a bias only as
 * the second operand of the Add. */
static void export_layer(qn_node *layer, qn_value *rows, const qn_node *weights) {
    const qn_around_rows ends = qn_look_around_rows(rows, layer->out[0]);
    const qn_cursor at = qn_before(layer);
    const qn_node *x = emit_quantizer(at, ends.x);
    qn_node *product = layer->op == &qn_op_conv ? emit_convolution(at, layer, x, weights) : emit_matmul(at, x, weights);
    qn_value *sums = qn_emit_cast(at, qn_emit_output(at, product), QN_F32), *bias = layer->in[QN_LAYER_BIAS];
    qn_value *units = QN_EMIT(at, mul, x->out[SCALE], along_channels(layer, weights->in[QN_IN_SCALE]));
    qn_value *y = QN_EMIT(at, mul, sums, units);
    if (bias) {
        qn_value_rename(at.graph, y, ends.y->name, QN_UNBIASED_SUFFIX);
        y = QN_EMIT(at, add, y, along_channels(layer, bias));
    }
    product->name = layer->name;
    qn_properties_copy(at.graph, &product->metadata, layer->metadata);
    qn_node *last = ends.y->producer;
    qn_node_set_output(y->producer, 0, ends.y);
    if (last != layer) qn_node_remove(last);
    qn_node_remove(layer);
}

/* Codes that something else reads too, as a tied table is, are stored once, and the runtime transposes them. */
static qn_status transpose_weights(qn_graph *graph) {
    QN_EACH_NODE (node, graph) {
        qn_node *transpose = node->op == &qn_op_matmul_integer ? qn_value_made_by(node->in[1], &qn_op_transpose) : NULL;
        if (transpose && qn_value_is_initializer(transpose->in[0]) && transpose->in[0]->use_count == 1)
            QN_TRY(qn_fold_node(transpose));
    }
    return QN_OK;
}

qn_status qn_export_dynamic_layers(qn_graph *graph) {
    bool has_any = false;
    QN_EACH_NODE (node, graph) {
        if (!qn_is_layer(node) || !qn_has_dynamic_range(node->in[QN_LAYER_X]->producer)) continue;
        const qn_node *weights = qn_value_made_by(node->in[QN_LAYER_WEIGHTS], &qn_op_dequantize);
        const qn_value *bias = node->in[QN_LAYER_BIAS];
        if (!weights || !weights->in[QN_IN_X]->data || !weights->in[QN_IN_SCALE]->data || (bias && !bias->data))
            return qn_fail_at(qn_fail(QN_ERR_UNSUPPORTED, "its weights are not constant codes"), node);
        export_layer(node, node->in[QN_LAYER_X]->producer->in[QN_IN_SCALE]->producer->in[0], weights);
        QN_TRY(graph->status);
        has_any = true;
    }
    if (!has_any) return QN_OK;
    qn_graph_drop_dead(graph);
    QN_TRY(qn_infer_shapes(graph));
    QN_TRY(transpose_weights(graph));
    qn_state_shapes(graph);
    qn_graph_drop_dead(graph);
    return qn_infer_shapes(graph);
}
