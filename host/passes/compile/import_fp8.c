#include "passes/compile/import_fp8.h"

#include "ops/if.h"
#include "passes/passes.h"
#include "quant/quantizer.h"

static bool is_linear(const qn_node *node) {
    return node->op == &qn_op_quantize_linear || node->op == &qn_op_dequantize_linear;
}

static bool names_fp8(const qn_node *node) {
    const int slot = node->op == &qn_op_dequantize_linear && !node->in[QN_IN_ZERO] ? QN_IN_X : QN_IN_ZERO;
    const qn_tensor *typed = qn_literal_contents(node->in[slot]);
    return (typed ? typed->type : qn_get_int(node, "output_dtype", QN_TYPE_NONE)) == QN_F8E4M3;
}

bool qn_quantizes_to_fp8(const qn_graph *graph) {
    QN_EACH_NODE (node, graph)
        if (node->op == &qn_op_quantize_linear && names_fp8(node)) return true;
    return false;
}

static bool has_plain_settings(const qn_node *node) {
    const qn_value *zero = node->in[QN_IN_ZERO];
    if (qn_is_dormant(node) || qn_get_int(node, "block_size", 0) || !qn_get_int(node, "saturate", 1)) return false;
    for (int64_t i = 0; zero && zero->data && i < qn_tensor_count(zero->data); i++)
        if (qn_tensor_get(zero->data, i) != 0) return false;
    return !zero || zero->data;
}

/* Whether nothing but plain DequantizeLinear nodes can see what type the codes are held in. */
static bool is_only_dequantized(const qn_value *codes) {
    QN_EACH_USE (use, codes)
        if (use->node->op != &qn_op_dequantize_linear || use->slot != QN_IN_X || !has_plain_settings(use->node))
            return false;
    return codes->type == QN_F8E4M3 && !codes->is_output && !codes->is_kept;
}

static int axis_of(const qn_node *node) {
    const int64_t axis = qn_get_int(node, "axis", 1);
    if (qn_shape_count(&node->in[QN_IN_SCALE]->shape) == 1) return QN_PER_TENSOR;
    return (int)(axis < 0 ? axis + node->in[QN_IN_X]->shape.rank : axis);
}

/* The formula ignores a zero point, but a quantizer of activations has one in a prepared model too. */
static void make_ours(qn_node *node, const qn_op *op) {
    qn_quantizer quantizer = qn_quantizer_of_formula(&qn_fp8_formula, 8);
    const qn_shape *scales = &node->in[QN_IN_SCALE]->shape;
    quantizer.axis = axis_of(node);
    qn_node_set_input(node, QN_IN_ZERO,
                      quantizer.axis == QN_PER_TENSOR
                          ? qn_graph_add_array(node->graph, node->out[0]->name, ".zero_point", QN_I32, *scales, NULL)
                          : NULL);
    qn_node_set_op(node, op);
    node->attributes = NULL;
    qn_quantizer_set(node, &quantizer);
    node->out[0]->type = QN_F32;
}

static void import_readers(qn_value *codes) {
    QN_EACH_USE (use, codes) make_ours(use->node, &qn_op_dequantize);
}

static qn_status import_constant(qn_graph *graph, qn_value *codes) {
    qn_tensor *floats = NULL;
    QN_TRY(qn_tensor_convert(&floats, codes->data, QN_F32));
    if (codes->producer) qn_node_remove(codes->producer);
    qn_value_set_data(codes, floats);
    qn_tensor_destroy(floats);
    import_readers(codes);
    return graph->status;
}

/* The QuantizeLinear stays, and a Cast after it takes over the name of its codes. */
static void widen_codes(qn_node *quantize) {
    qn_value *codes = quantize->out[0];
    const qn_cursor after = {quantize->graph, quantize->next, codes->name};
    qn_value *wide = qn_emit_cast(after, qn_emit_output(after, quantize), QN_F32);
    qn_node_set_output(wide->producer, 0, codes);
}

qn_status qn_import_fp8(qn_graph *graph, bool by_casts) {
    bool has_any = false;
    QN_EACH_NODE (node, graph) has_any |= is_linear(node) && names_fp8(node);
    if (!has_any) return QN_OK;
    QN_TRY(qn_infer_shapes(graph));
    QN_EACH_NODE (node, graph) {
        if (!is_linear(node) || !has_plain_settings(node)) continue;
        qn_value *codes = node->op == &qn_op_quantize_linear ? node->out[0] : node->in[QN_IN_X];
        if (!is_only_dequantized(codes)) continue;
        if (node->op == &qn_op_dequantize_linear) {
            if (qn_value_is_literal(codes)) QN_TRY(import_constant(graph, codes));
            continue;
        }
        if (by_casts && !node->in[QN_IN_X]->data)
            widen_codes(node);
        else
            make_ours(node, &qn_op_quantize);
        import_readers(codes);
    }
    return graph->status;
}

const qn_node *qn_fp8_dequantizer(const qn_value *operand) {
    const qn_node *node = operand ? operand->producer : NULL;
    while (node && (node->op == &qn_op_relayout || node->op->flags & QN_OP_MOVES_CODES)) node = node->in[0]->producer;
    return node && node->op == &qn_op_dequantize && qn_has_fp8_formula(node) ? node : NULL;
}

bool qn_multiplies_fp8(const qn_node *node) {
    const bool multiplies = node->op == &qn_op_conv || node->op == &qn_op_gemm || node->op == &qn_op_matmul;
    return multiplies && qn_fp8_dequantizer(node->in[0]) && qn_fp8_dequantizer(node->in[1]);
}
