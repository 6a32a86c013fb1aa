#include "passes/compile/grouped_weights.h"

#include <string.h>

#include "ops/groups.h"
#include "passes/layer.h"
#include "quant/groups.h"

/* Layers that read one input share its rounding. */
static qn_value *rounded(qn_node *layer, int64_t group_size) {
    qn_value *x = layer->in[QN_LAYER_X];
    QN_EACH_USE (use, x)
        if (use->node->op == &qn_op_round_groups && qn_get_int(use->node, "group_size", 0) == group_size)
            return use->node->out[0];
    return qn_emit_round_groups(qn_before(layer), x, group_size);
}

static bool is_gradient_of(const qn_node *node, const qn_node *layer) {
    const char *output = qn_property_get(node->metadata, QN_KEY_GRADIENT_OF);
    return node->op == &qn_op_gemm && output && strcmp(output, layer->out[0]->name) == 0;
}

/* The gradient of the weights reads what the weights were multiplied by. */
static void round_input(qn_node *layer, int64_t group_size) {
    qn_value *x = layer->in[QN_LAYER_X], *y = rounded(layer, group_size);
    for (const qn_use *use = x->uses, *next = NULL; use; use = next) {
        next = use->next;
        if (use->slot == 1 && is_gradient_of(use->node, layer)) qn_node_set_input(use->node, use->slot, y);
    }
    qn_node_set_input(layer, QN_LAYER_X, y);
}

static void dequantize_for(qn_node *reader, int slot) {
    const qn_node *source = reader->in[slot]->producer;
    const qn_quantizer quantizer = qn_quantizer_get(source);
    const qn_grouped_codes matrix = {.codes = source->in[QN_IN_X],
                                     .scale = source->in[QN_IN_SCALE],
                                     .zero = source->in[QN_IN_ZERO],
                                     .length = source->out[0]->shape.dim[1],
                                     .group_size = quantizer.block_size,
                                     .bits = qn_quantizer_bits(&quantizer)};
    /* The gradient of the input is a product with the same weights, but not transposed. */
    if (reader->op == &qn_op_gemm && slot == QN_LAYER_WEIGHTS && qn_get_int(reader, "transB", 0) &&
        !qn_get_int(reader, "transA", 0))
        round_input(reader, quantizer.block_size);
    qn_node_set_input(reader, slot, qn_emit_dequantize_groups(qn_before(reader), &matrix));
}

qn_status qn_compile_grouped_weights(qn_graph *graph, bool simulated) {
    bool has_rounding = false;
    QN_EACH_NODE (node, graph)
        for (int i = 0; i < node->input_count && graph->status == QN_OK; i++)
            if (qn_is_grouped(qn_value_made_by(node->in[i], &qn_op_dequantize))) dequantize_for(node, i);
    QN_EACH_NODE (node, graph) has_rounding |= node->op == &qn_op_round_groups;
    if (!simulated || !has_rounding) return graph->status;
    QN_TRY(qn_infer_shapes(graph));
    QN_EACH_NODE (node, graph)
        if (node->op == &qn_op_round_groups) qn_spell_out_rounding(node);
    return graph->status;
}
