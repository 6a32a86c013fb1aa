/* Compressing the weights of products to MatMulNBits, and tables to GatherBlockQuantized, by the steps of weight-only
 * quantization: place, freeze, pack. */
#include "ops/contrib/packed_weights.h"
#include "passes/compress/common.h"
#include "passes/compress/tables.h"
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

static bool gets_smaller(int64_t length, int bits, int64_t group_size) {
    const int64_t groups = qn_count_groups(length, group_size);
    return groups * (qn_packed_bytes(group_size, bits) + (int64_t)sizeof(float)) + qn_packed_bytes(groups, bits) <
           length * (int64_t)sizeof(float);
}

static bool has_only_plain_readers(const qn_value *w, bool outputs_first) {
    QN_EACH_USE (use, w) {
        qn_node *node = use->node;
        if (qn_transposed_table(node->out[0])) {
            if (qn_infer_locally(node) != QN_OK || !has_only_plain_readers(node->out[0], false)) return false;
        } else if (use->slot == QN_IN_TABLE ? !outputs_first || !qn_gathers_rows(node, w)
                                            : use->slot != QN_LAYER_WEIGHTS || !is_plain_product(node) ||
                                                  has_outputs_first(node) != outputs_first) {
            return false;
        }
    }
    return !w->is_output;
}

/* The node's weights or table, or NULL. Those that anything else reads are left to the standard operators, which serve
 * all readers. */
static qn_value *packable_weights(const qn_node *node, const qn_compressed_widths *widths, const qn_options *options) {
    qn_value *w = qn_embedding_table(node);
    const bool outputs_first = w || has_outputs_first(node);
    if (!w && (node->op == &qn_op_gemm || node->op == &qn_op_matmul)) w = node->in[QN_LAYER_WEIGHTS];
    if (!w || !qn_value_is_literal(w) || w->type != QN_F32 || w->shape.rank != 2) return NULL;
    if (!has_only_plain_readers(w, outputs_first) || qn_why_left_alone(w, options)) return NULL;
    const bool pays =
        qn_shape_count(&w->shape) > 0 &&
        gets_smaller(w->shape.dim[outputs_first], qn_compressed_bits(widths, w), qn_option_int(options, "group-size"));
    return pays && qn_tensor_is_finite(w->data) ? w : NULL;
}

static void read_as_rows(qn_node *product, qn_value *w) {
    qn_node_set_op(product, &qn_op_gemm);
    qn_set_int(product, "transB", 1);
    qn_node_set_input(product, QN_LAYER_WEIGHTS, w);
}

/* A table has its rows in the right order already. */
static void bypass_transposes(qn_value *table) {
    for (qn_node *node = NULL; table->uses && (node = qn_value_first_reader(table, &qn_op_transpose));) {
        while (node->out[0]->uses && node->graph->status == QN_OK) read_as_rows(node->out[0]->uses->node, table);
        if (node->graph->status != QN_OK) return;
        qn_node_remove(node);
    }
}

/* Makes the weights an initializer with a row for each output, and their readers Gemm nodes. The input of one that was
 * a MatMul may have any rank, as that of MatMulNBits may. */
static qn_status put_outputs_first(qn_node *reader, qn_value *w) {
    if (w->producer) qn_node_remove(w->producer);
    bypass_transposes(w);
    if (reader->op == &qn_op_gather || has_outputs_first(reader)) return reader->graph->status;
    const qn_cursor at = qn_before(reader);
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
    qn_compressed_widths widths;
    QN_TRY(qn_compression_begin(graph));
    QN_TRY(qn_choose_compressed_widths(&widths, graph, options));
    QN_EACH_NODE (reader, graph) {
        qn_value *w = packable_weights(reader, &widths, options);
        if (!w) continue;
        const qn_width width = {.bits = qn_compressed_bits(&widths, w)};
        QN_TRY(put_outputs_first(reader, w));
        for (const qn_use *use = w->uses, *next = NULL; use; use = next) {
            next = use->next;
            if (use->node->op != &qn_op_fake_quant)
                qn_quantize_in_groups(use->node, use->slot, width, qn_option_int(options, "group-size"));
        }
        QN_TRY(graph->status);
    }
    QN_EACH_NODE (node, graph)
        if (node->op == &qn_op_fake_quant && qn_is_grouped(node)) QN_TRY(freeze(outcomes, node));
    QN_TRY(qn_pack_grouped_weights(graph, QN_TIED_LOOKUPS_SPELLED));
    return qn_compression_end(graph);
}
