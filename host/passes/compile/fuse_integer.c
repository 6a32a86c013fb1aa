/* Each rule adds the integer node and moves the Quantize's outputs to it. The float nodes stay for whatever else reads
 * them, such as gradients, and are dropped later if nothing does. */
#include <math.h>

#include "ops/dynamic_range.h"
#include "passes/clamps.h"
#include "passes/compile/fusion.h"
#include "passes/layer.h"
#include "passes/passes.h"
#include "passes/quantize/embeddings.h"
#include "quant/stage.h"

static bool is_activation_quantizer(const qn_node *node, const qn_value *codes) {
    return codes->type == QN_U8 && node->in[QN_IN_ZERO] && qn_quantizer_get(node).axis == QN_PER_TENSOR;
}

qn_node *qn_activation_dequantizer(const qn_value *value) {
    qn_node *node = qn_value_made_by(value, &qn_op_dequantize);
    return node && is_activation_quantizer(node, node->in[QN_IN_X]) ? node : NULL;
}

/* The Quantize to uint8 that alone reads `value`, or NULL. */
static qn_node *sole_quantizer(const qn_value *value) {
    qn_node *node = qn_value_sole_reader(value);
    const bool reads_it = node && node->op == &qn_op_quantize && node->in[QN_IN_X] == value;
    return reads_it && is_activation_quantizer(node, node->out[0]) ? node : NULL;
}

void qn_set_operand(qn_node *fused, int slot, const qn_node *dequantize) {
    for (int i = QN_IN_X; i <= QN_IN_ZERO; i++) qn_node_set_input(fused, slot + i, dequantize->in[i]);
}

qn_node *qn_emit_fused(const qn_op *op, qn_node *node, qn_node *quantize) {
    qn_node *replaced = quantize ? quantize : node;
    qn_node *fused = qn_emit_node(qn_before(replaced), op, NULL, 0);
    fused->name = qn_node_label(node);
    qn_attributes_copy(fused, node);
    qn_set_operand(fused, QN_INT_A, node->in[0]->producer);
    if (quantize) {
        qn_attributes_copy(fused, quantize);
        qn_node_set_input(fused, QN_INT_Y_SCALE, quantize->in[QN_IN_SCALE]);
        qn_node_set_input(fused, QN_INT_Y_ZERO, quantize->in[QN_IN_ZERO]);
    }
    for (int i = 0; i < replaced->output_count; i++) qn_node_set_output(fused, i, replaced->out[i]);
    qn_node_remove(replaced);
    return fused;
}

static bool is_symmetric(const qn_node *dequantize) {
    const qn_value *zero = dequantize->in[QN_IN_ZERO];
    if (zero && !zero->data) return false;
    for (int64_t i = 0; zero && i < qn_tensor_count(zero->data); i++)
        if (qn_tensor_get(zero->data, i) != 0) return false;
    return true;
}

/* The Dequantize of codes of that type, with one scale or one for each entry of `axis`; or NULL. */
static qn_node *parameter_dequantizer(const qn_value *value, qn_type type, int axis) {
    qn_node *node = qn_value_made_by(value, &qn_op_dequantize);
    if (!node || node->in[QN_IN_X]->type != type) return NULL;
    return qn_quantizer_get(node).axis == axis || qn_shape_count(&node->in[QN_IN_SCALE]->shape) == 1 ? node : NULL;
}

/* Runtimes that are given a float bias round it to the scale of the sums themselves. */
static void quantize_bias(qn_node *fused, qn_value *bias) {
    const qn_cursor at = qn_before(fused);
    qn_quantizer sums = qn_quantizer_of_type(QN_I32);
    if (qn_shape_count(&fused->in[QN_INT_B_SCALE]->shape) > 1) sums.axis = 0;
    qn_value *scale = QN_EMIT(at, mul, fused->in[QN_INT_B_SCALE], fused->in[QN_INT_A_SCALE]);
    qn_value *codes = QN_EMIT(at, quantize, bias, scale);
    qn_quantizer_set(codes->producer, &sums);
    qn_node_set_input(fused, QN_INT_BIAS, codes);
    qn_node_set_input(fused, QN_INT_BIAS_SCALE, scale);
}

void qn_set_parameters(qn_node *fused, const qn_node *weights, qn_value *bias) {
    qn_value *codes = weights->in[QN_IN_X];
    if (fused->op == &qn_op_qgemm && !qn_get_int(fused, "transB", 0))
        codes = QN_EMIT(qn_before(fused), transpose, codes);
    qn_node_set_input(fused, QN_INT_B, codes);
    qn_node_set_input(fused, QN_INT_B_SCALE, weights->in[QN_IN_SCALE]);
    if (qn_value_made_by(bias, &qn_op_dequantize)) {
        qn_node_set_input(fused, QN_INT_BIAS, bias->producer->in[QN_IN_X]);
        qn_node_set_input(fused, QN_INT_BIAS_SCALE, bias->producer->in[QN_IN_SCALE]);
    } else if (qn_is_dynamic_scale(fused->in[QN_INT_A_SCALE])) {
        qn_node_set_input(fused, QN_INT_BIAS, bias);
    } else if (bias) {
        quantize_bias(fused, bias);
    }
}

/* Such a layer ends in float, and adds a float bias to that. */
static bool is_dynamic(const qn_node *layer) { return qn_has_dynamic_range(layer->in[QN_LAYER_X]->producer); }

/* A runtime whose layers end in codes rounds a float bias only where the layer's output is quantized. */
static bool can_take_bias(const qn_node *layer, const qn_node *quantize) {
    const qn_value *bias = layer->in[QN_LAYER_BIAS];
    if (!bias) return true;
    if (!qn_shape_equal(&bias->shape, &(qn_shape){1, {layer->out[0]->shape.dim[1]}})) return false;
    if (is_dynamic(layer)) return !qn_value_made_by(bias, &qn_op_dequantize);
    if (qn_value_is_literal(bias)) return quantize || qn_has_float_results(layer->graph);
    const qn_node *dequantize = parameter_dequantizer(bias, QN_I32, 0);
    return dequantize && is_symmetric(dequantize);
}

/* Such a runtime has no integer convolution with a float result, so there only training asks for one. */
static bool may_end_in_float(const qn_node *layer) {
    return layer->op->kind != QN_KIND_CONVOLUTION || qn_value_first_reader(layer->out[0], &qn_op_live_batch_norm) ||
           qn_quantizes_operands(layer->graph) || qn_has_float_results(layer->graph) || is_dynamic(layer);
}

/* Also for a MatMul by one matrix of weights. */
static void fuse_layer(qn_node *node, const qn_op *integer_form) {
    const bool is_flipped = node->op->kind != QN_KIND_CONVOLUTION && !qn_get_int(node, "transB", 0);
    const qn_node *weights = parameter_dequantizer(node->in[QN_LAYER_WEIGHTS], QN_I8, is_flipped);
    const bool is_onnx = qn_has_onnx_formula(node->in[QN_LAYER_X]->producer);
    if (!weights && is_onnx) weights = parameter_dequantizer(node->in[QN_LAYER_WEIGHTS], QN_U8, is_flipped);
    qn_value *bias = node->in[QN_LAYER_BIAS];
    qn_node *quantize = is_dynamic(node) ? NULL : sole_quantizer(node->out[0]);
    if (!weights || !can_take_bias(node, quantize)) return;
    if (qn_get_int(node, "transA", 0) || qn_get_float(node, "alpha", 1) != 1 || qn_get_float(node, "beta", 1) != 1)
        return;
    qn_layer_fusion *own_fusion = quantize ? qn_own_layer_fusion(quantize) : NULL;
    if (own_fusion) {
        own_fusion(node, quantize, weights, bias);
        return;
    }
    const bool is_plain = weights->in[QN_IN_X]->type == QN_I8 && is_symmetric(weights);
    if (!is_plain && !(is_onnx && qn_can_split_weights(weights))) return;
    if (!quantize && !may_end_in_float(node)) return;
    qn_node *fused = qn_emit_fused(integer_form, node, quantize);
    qn_set_parameters(fused, weights, bias);
    if (!is_plain) qn_split_weights(fused, weights);
}

/* The kernel takes one matrix, or one for each product. */
static bool suits_kernel(const qn_value *operand, const qn_value *y) {
    if (operand->shape.rank < 2) return false;
    const int64_t matrices = qn_shape_span(&operand->shape, 0, operand->shape.rank - 2);
    return matrices == 1 || matrices == qn_shape_span(&y->shape, 0, y->shape.rank - 2);
}

static void fuse_matmul(qn_node *node) {
    const qn_node *second = qn_activation_dequantizer(node->in[1]);
    qn_node *quantize = sole_quantizer(node->out[0]);
    if (!second && node->in[1]->shape.rank == 2) fuse_layer(node, &qn_op_qgemm);
    if (!second || !suits_kernel(node->in[0], node->out[0]) || !suits_kernel(node->in[1], node->out[0])) return;
    if (!qn_has_onnx_formula(second) || (quantize && !qn_has_onnx_formula(quantize))) return;
    qn_set_operand(qn_emit_fused(node->op->integer_form, node, quantize), QN_INT_B, second);
}

qn_value *qn_emit_twin(qn_cursor at, const qn_node *node, qn_value *x) {
    qn_node *twin = qn_graph_copy_node(at.graph, at.before, node);
    for (int i = 0; i < node->input_count; i++) qn_node_set_input(twin, i, i == 0 ? x : node->in[i]);
    return qn_emit_output(at, twin);
}

static void fuse_between_quantizers(qn_node *node, qn_node *quantize) {
    const qn_node *second = qn_activation_dequantizer(node->in[1]);
    if (!qn_has_onnx_formula(quantize) || (node->in[1] && !second)) return;
    qn_node *fused = qn_emit_fused(node->op->integer_form, node, quantize);
    if (!second) return;
    qn_set_operand(fused, QN_INT_B, second);
    qn_fuse_joined_tables(fused);
}

static void fuse_quantizer(qn_node *quantize) {
    if (!qn_fuse_movers(quantize)) qn_fuse_table(quantize);
}

/* Runtimes that clamp floats do it in the kernel that quantizes them. */
static void fuse_clamp(qn_node *quantize) {
    const qn_node *clamp = qn_clamp_before(quantize);
    qn_quantizer quantizer = qn_quantizer_get(quantize);
    const bool clamps_already = isfinite(quantizer.bounds.clip_min) || isfinite(quantizer.bounds.clip_max);
    if (!clamp || clamp->out[0]->is_kept || quantize->out[QN_OUT_MASK] || clamps_already) return;
    qn_absorb_clamp(&quantizer.bounds, quantize);
    qn_quantizer_set(quantize, &quantizer);
}

qn_status qn_fuse_integer(qn_graph *graph) {
    if (qn_has_float_results(graph))
        QN_EACH_NODE (node, graph)
            if (node->op == &qn_op_quantize && !qn_has_fp8_formula(node)) fuse_clamp(node);
    QN_EACH_NODE (node, graph) {
        /* The backward pass reads the forward pass's codes, so no float activation has to be kept for it. */
        if (node->op->read_codes && qn_activation_dequantizer(node->in[1]))
            node->op->read_codes(node, node->in[1]->producer);
        const bool reads_codes = qn_activation_dequantizer(node->in[0]) && node->out[0];
        if (node->op == &qn_op_quantize && is_activation_quantizer(node, node->out[0]))
            fuse_quantizer(node);
        else if (reads_codes && node->op->integer_form && qn_is_layer(node))
            fuse_layer(node, node->op->integer_form);
        else if (reads_codes && node->op->integer_form && node->op->kind == QN_KIND_PRODUCT)
            fuse_matmul(node);
        else if (reads_codes && node->op->integer_form && sole_quantizer(node->out[0]))
            fuse_between_quantizers(node, sole_quantizer(node->out[0]));
        QN_TRY(graph->status);
    }
    QN_TRY(qn_fuse_slopes(graph));
    QN_TRY(qn_gather_codes(graph));
    qn_graph_drop_dead(graph);
    return graph->status;
}
