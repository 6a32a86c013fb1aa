/* From a calibrated model to a frozen one, whose weights are codes, and on to one that stores those as integers. */
#include "passes/halves/halves.h"
#include "passes/quantize/placement.h"
#include "passes/quantize/quantizers.h"
#include "quant/groups.h"
#include "quant/stage.h"

/* Stores the weights' codes as floats, or in their quantizer's type. Biases are always int32, and groups uint8. */
static qn_status store_codes(qn_graph *graph, bool as_floats) {
    QN_EACH_NODE (node, graph) {
        if (node->op != &qn_op_dequantize || !qn_value_is_initializer(node->in[QN_IN_X]) || qn_is_grouped(node))
            continue;
        qn_value *codes = node->in[QN_IN_X];
        const qn_type type = qn_quantizer_get(node).type;
        qn_tensor *converted = NULL;
        const qn_status status =
            qn_tensor_convert(&converted, codes->data, as_floats && type != QN_I32 ? QN_F32 : type);
        if (status != QN_OK) return qn_fail_in(status, "'%s'", codes->name);
        qn_value_set_data(codes, converted);
        qn_tensor_destroy(converted);
    }
    return graph->status;
}

qn_status qn_freeze(qn_graph *graph, const qn_options *options) {
    const qn_target *target = NULL;
    QN_TRY(qn_stage_require(graph, QN_STAGE_BIT(CALIBRATED), "freeze"));
    QN_TRY(qn_target_of(&target, graph));
    QN_TRY(qn_check_target_options(target, options));
    qn_property_set(graph, &graph->header.metadata, QN_KEY_ARITHMETIC, NULL);
    qn_property_set(graph, &graph->header.metadata, QN_KEY_FOR_TEST, NULL);
    if (target->freeze) return target->freeze(graph, options);
    if (qn_option_is(options, "bias-correction", "true") &&
        !qn_property_get(graph->header.metadata, QN_KEY_BIAS_CORRECTION))
        return qn_fail(QN_ERR_INVALID, "for the target '%s', bias-correction needs data: ask for it when calibrating",
                       target->name);
    QN_TRY(qn_fold_batch_norm(graph));
    QN_TRY(qn_round_half_constants(graph));
    QN_EACH_NODE (node, graph) {
        if (node->op != &qn_op_fake_quant) continue;
        qn_node_set_input(node, QN_IN_RANGE, NULL);
        qn_quantizer_drop_notes(node);
        if (node->in[QN_IN_X]->data) qn_split_quantizer(node);
    }
    QN_TRY(qn_infer_shapes(graph));
    QN_TRY(qn_fold_constants(graph, true));
    qn_stage_set(graph, QN_STAGE_FROZEN);
    return store_codes(graph, true);
}

qn_status qn_to_int8(qn_graph *graph) {
    QN_TRY(qn_stage_require(graph, QN_STAGE_BIT(FROZEN) | QN_STAGE_BIT(INT8) | QN_STAGE_BIT(MOBILE), "export"));
    if (qn_stage_of(graph) == QN_STAGE_FROZEN) qn_stage_set(graph, QN_STAGE_INT8);
    const qn_target *target = qn_target_for(graph);
    return target->to_int8 ? target->to_int8(graph) : store_codes(graph, false);
}
