#include "passes/quantize/retarget.h"

#include "passes/layer.h"
#include "passes/quantize/fence.h"
#include "quant/pairs.h"
#include "quant/stage.h"

bool qn_can_retarget(const qn_graph *graph) {
    const qn_stage stage = qn_stage_of(graph);
    return qn_target_for(graph)->thaw && stage >= QN_STAGE_CALIBRATED && stage <= QN_STAGE_MOBILE;
}

/* The node that dequantizes the layer's int8 weights, if pairs of them can saturate in that target; or NULL. */
static qn_node *saturating_weights(const qn_node *layer, const qn_target *target) {
    qn_node *node = layer->in[QN_LAYER_WEIGHTS] ? layer->in[QN_LAYER_WEIGHTS]->producer : NULL;
    if (!node || (node->op != &qn_op_dequantize && node->op != &qn_op_dequantize_linear)) return NULL;
    const qn_value *codes = node->in[QN_IN_X];
    if (!qn_value_is_initializer(codes) || codes->type != QN_I8) return NULL;
    const qn_pairs pairs = qn_pairs_of(target, layer, &codes->shape);
    for (int64_t row = 0; pairs.step && row < pairs.rows; row++)
        if (qn_greatest_pair(&pairs, codes->data, row) > QN_PAIR_LIMIT) return node;
    return NULL;
}

/* The same quantizer, with codes that are 128 higher. */
static void make_unsigned(qn_node *node) {
    qn_quantizer quantizer = qn_quantizer_get(node);
    const qn_value *scale = node->in[QN_IN_SCALE];
    qn_value *zero = qn_graph_add_array(node->graph, node->out[0]->name, ".zero_point", QN_I32, scale->shape, NULL);
    for (int64_t i = 0; zero->data && i < qn_tensor_count(zero->data); i++)
        ((int32_t *)zero->data->values)[i] = QN_SIGNED_OFFSET;
    quantizer.type = QN_U8;
    quantizer.bounds.qmin += QN_SIGNED_OFFSET;
    quantizer.bounds.qmax += QN_SIGNED_OFFSET;
    node->attributes = NULL;
    qn_quantizer_set(node, &quantizer);
    qn_node_set_input(node, QN_IN_ZERO, zero);
}

static void make_weights_unsigned(qn_node *dequantize) {
    const qn_value *stored = dequantize->in[QN_IN_X];
    qn_value *codes = qn_graph_add_array(dequantize->graph, stored->name, ".unsigned", QN_U8, stored->shape, NULL);
    for (int64_t i = 0; codes->data && i < qn_tensor_count(codes->data); i++)
        ((uint8_t *)codes->data->values)[i] = (uint8_t)(((const int8_t *)stored->data->values)[i] + QN_SIGNED_OFFSET);
    qn_node_set_input(dequantize, QN_IN_X, codes);
    make_unsigned(dequantize);
}

/* Weights of the full range saturate in the kernels for uint8 by int8, and are exact in those for uint8 by uint8. So
 * they can keep their scales. */
static void make_codes_unsigned(qn_graph *graph, const qn_target *target) {
    QN_EACH_NODE (node, graph) {
        qn_node *weights = saturating_weights(node, target);
        if (weights) make_weights_unsigned(weights);
        if (node->op == &qn_op_quantize || (node->op == &qn_op_dequantize && node->in[QN_IN_X]->producer))
            make_unsigned(node);
    }
}

/* A runtime whose layers end in codes would join a MatMul and the bias after it into a layer in float. */
static void fence_products(qn_graph *graph) {
    QN_EACH_NODE (node, graph) {
        const qn_node *next = node->op == &qn_op_matmul ? qn_value_sole_reader(node->out[0]) : NULL;
        if (next && next->op == &qn_op_add && qn_value_made_by(node->in[QN_LAYER_WEIGHTS], &qn_op_dequantize))
            qn_fence_output(node);
    }
}

/* A quantized bias becomes the floats that it stands for: not every runtime takes constant codes that are no weights.
 */
static qn_status fold_quantized_addends(qn_graph *graph) {
    QN_TRY(qn_infer_shapes(graph));
    QN_TRY(qn_fold_constants(graph, true));
    QN_EACH_NODE (node, graph) {
        bool is_addend = node->op == &qn_op_dequantize && qn_is_constant_node(node) && !node->out[0]->is_output;
        if (is_addend)
            QN_EACH_USE (use, node->out[0]) is_addend &= use->node->op == &qn_op_add;
        if (is_addend) QN_TRY(qn_fold_node(node));
    }
    return QN_OK;
}

qn_status qn_retarget(qn_graph *graph, const qn_target *target) {
    const qn_target *own = qn_target_for(graph);
    if (target->formula != &qn_onnx_formula)
        return qn_fail(QN_ERR_UNSUPPORTED, "the target '%s' has no QDQ form", target->name);
    if (qn_stage_of(graph) == QN_STAGE_CALIBRATED) QN_TRY(qn_freeze(graph, NULL));
    QN_TRY(qn_to_int8(graph));
    QN_TRY(qn_split_fake_quant(graph));
    QN_TRY(qn_infer_shapes(graph));
    QN_TRY(own->before_export(graph));
    qn_property_set(graph, &graph->header.metadata, QN_KEY_TARGET, target->name);
    QN_TRY(fold_quantized_addends(graph));
    if (!target->is_signed) make_codes_unsigned(graph, target);
    if (!target->has_float_results) fence_products(graph);
    qn_graph_drop_dead(graph);
    return qn_export_qdq(graph);
}

/* Exports the graph in its own form. The runtime leaves a layer in float if a Clip narrows its input's codes. */
static qn_status would_saturate(bool *would, qn_graph *graph, const qn_target *target) {
    QN_TRY(qn_export_qdq(graph));
    QN_TRY(qn_infer_shapes(graph));
    QN_EACH_NODE (node, graph) {
        const qn_node *input =
            saturating_weights(node, target) ? qn_value_made_by(node->in[QN_LAYER_X], &qn_op_dequantize_linear) : NULL;
        *would |= input && qn_value_made_by(input->in[QN_IN_X], &qn_op_quantize_linear);
    }
    return QN_OK;
}

/* The model keeps its int8 codes, unless the default runtime would compute wrong results from them. */
static qn_status export_for_no_runtime(qn_graph *graph) {
    qn_graph *trial = NULL;
    bool saturates = false;
    QN_TRY(qn_graph_clone(&trial, graph));
    const qn_status status = would_saturate(&saturates, trial, qn_target_at(0));
    qn_graph_destroy(trial);
    QN_TRY(status);
    return saturates ? qn_retarget(graph, qn_target_at(0)) : qn_export_qdq(graph);
}

qn_status qn_export_for(qn_graph *graph, const qn_options *options) {
    const qn_target *own = qn_target_for(graph), *target = own;
    if (qn_option_given(options, "target")) QN_TRY(qn_target_find(&target, qn_option_text(options, "target")));
    if (qn_can_retarget(graph)) return target == own ? export_for_no_runtime(graph) : qn_retarget(graph, target);
    if (strcmp(target->name, own->name) == 0 || qn_stage_of(graph) < QN_STAGE_CALIBRATED) return qn_export_qdq(graph);
    return qn_fail(QN_ERR_INVALID, "the model was quantized for '%s': for '%s', start from the float model", own->name,
                   target->name);
}
