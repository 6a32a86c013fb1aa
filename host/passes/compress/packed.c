/* Compressing the weights of products to MatMulNBits, by the steps of weight-only quantization: place, freeze, pack. */
#include "ops/contrib/packed_weights.h"
#include "passes/compress/common.h"
#include "passes/layer.h"
#include "passes/quantize/pack_groups.h"
#include "passes/quantize/quantizers.h"
#include "passes/quantize/weight_only.h"
#include "quant/groups.h"

static bool has_outputs_first(const qn_node *product) { return qn_get_int(product, "transB", 0) != 0; }

/* Whether MatMulNBits can stand for the node. */
static bool is_plain_product(const qn_node *node) {
    if (node->op != &qn_op_gemm) return node->op == &qn_op_matmul;
    const qn_value *bias = node->in[QN_LAYER_BIAS];
    const qn_shape outputs = {1, {node->in[QN_LAYER_WEIGHTS]->shape.dim[!has_outputs_first(node)]}};
    return !qn_get_int(node, "transA", 0) && qn_get_float(node, "alpha", 1) == 1 &&
           (!bias || (qn_value_is_literal(bias) && qn_shape_equal(&bias->shape, &outputs) &&
                      qn_get_float(node, "beta", 1) == 1));
}

static bool gets_smaller(const qn_node *layer, int bits, int64_t group_size) {
    const int64_t length = layer->in[QN_LAYER_WEIGHTS]->shape.dim[has_outputs_first(layer)];
    const int64_t groups = qn_count_groups(length, group_size);
    return groups * (qn_packed_bytes(group_size, bits) + (int64_t)sizeof(float)) + qn_packed_bytes(groups, bits) <
           length * (int64_t)sizeof(float);
}

/* Weights that anything else reads are left to the standard operators, which serve all readers. */
static bool can_pack(const qn_node *layer, const qn_options *options) {
    const qn_value *w = layer->in[QN_LAYER_WEIGHTS];
    if (!w || !qn_value_is_literal(w) || w->is_output || w->type != QN_F32 || w->shape.rank != 2) return false;
    QN_EACH_USE (use, w)
        if (use->slot != QN_LAYER_WEIGHTS || !is_plain_product(use->node) || qn_compression_skips(use->node, options) ||
            has_outputs_first(use->node) != has_outputs_first(layer))
            return false;
    return qn_shape_count(&w->shape) > 0 && qn_tensor_is_finite(w->data) &&
           gets_smaller(layer, (int)qn_option_int(options, "weight-bits"), qn_option_int(options, "group-size"));
}

/* Makes the weights an initializer with a row for each output, and their readers Gemm nodes. The input of one that was
 * a MatMul may have any rank, as that of MatMulNBits may. */
static qn_status put_outputs_first(qn_node *layer) {
    qn_value *w = layer->in[QN_LAYER_WEIGHTS];
    if (w->producer) qn_node_remove(w->producer);
    if (has_outputs_first(layer)) return QN_OK;
    const qn_cursor at = qn_before(layer);
    qn_value *transposed = QN_EMIT(at, transpose, qn_graph_add_tensor(at.graph, w->name, ".given", w->data));
    QN_TRY(qn_infer_locally(transposed->producer));
    QN_TRY(qn_fold_node(transposed->producer));
    qn_value_set_data(w, transposed->data);
    QN_EACH_USE (use, w) {
        qn_node_set_op(use->node, &qn_op_gemm);
        qn_set_int(use->node, "transB", 1);
    }
    return at.graph->status;
}

static double rounding_error(const qn_node *dequantize, const qn_tensor *w) {
    const int64_t length = w->shape.dim[1], size = qn_quantizer_get(dequantize).block_size;
    const float *exact = w->values, *scale = dequantize->in[QN_IN_SCALE]->data->values;
    const float *zero = dequantize->in[QN_IN_ZERO]->data->values;
    const uint8_t *code = dequantize->in[QN_IN_X]->data->values;
    qn_weight_error error = {0};
    for (int64_t row = 0; row < w->shape.dim[0]; row++)
        for (int64_t first = 0; first < length; first += size, scale++, zero++)
            for (int64_t i = QN_MIN(size, length - first); i > 0; i--)
                qn_weight_error_add(&error, *exact++, ((float)*code++ - *zero) * *scale);
    return qn_relative_error(error);
}

static qn_status freeze(qn_outcomes *outcomes, qn_node *node) {
    qn_graph *graph = node->graph;
    const qn_quantizer quantizer = qn_quantizer_get(node);
    const qn_value *w = node->in[QN_IN_X], *y = node->out[0];
    const int64_t levels = (int64_t)quantizer.bounds.qmax + 1;
    qn_split_quantizer(node);
    QN_TRY(qn_infer_locally(node));
    QN_TRY(qn_fold_node(node));
    qn_outcomes_add(outcomes, graph,
                    (qn_outcome){.name = w->name,
                                 .type = qn_quantizer_bits(&quantizer) == 4 ? QN_U4 : QN_U8,
                                 .levels = levels,
                                 .group_size = quantizer.block_size,
                                 .is_packed = true,
                                 .error = rounding_error(y->producer, w->data)});
    return graph->status;
}

qn_status qn_compress_to_packed(qn_outcomes *outcomes, qn_graph *graph, const qn_options *options) {
    const qn_width width = {.bits = (int)qn_option_int(options, "weight-bits")};
    QN_TRY(qn_compression_begin(graph));
    QN_EACH_NODE (layer, graph) {
        if (!can_pack(layer, options)) continue;
        const qn_value *w = layer->in[QN_LAYER_WEIGHTS];
        QN_TRY(put_outputs_first(layer));
        for (const qn_use *use = w->uses, *next = NULL; use; use = next) {
            next = use->next;
            if (use->node->op == &qn_op_gemm)
                qn_quantize_in_groups(use->node, QN_LAYER_WEIGHTS, width, qn_option_int(options, "group-size"));
        }
        QN_TRY(graph->status);
    }
    QN_EACH_NODE (node, graph)
        if (node->op == &qn_op_fake_quant && qn_is_grouped(node)) QN_TRY(freeze(outcomes, node));
    QN_TRY(qn_pack_grouped_weights(graph));
    return qn_compression_end(graph);
}
