/* Learned step sizes (LSQ). A scale's gradient needs the gradient of its quantizer's output, which differentiation has
 * left as an input of the Mask node that applies the straight-through estimator. */
#include "ops/groups.h"
#include "passes/quantize/quantize_parameters.h"
#include "passes/quantize/quantizers.h"
#include "passes/train/objective.h"
#include "quant/groups.h"

static qn_value *learned_by(const qn_node *quantizer) {
    qn_value *scale = quantizer->in[QN_IN_SCALE];
    const qn_node *rule = qn_value_made_by(scale, &qn_op_weight_scale);
    qn_value *learned = rule ? rule->in[QN_RULE_CLIP_RATIO] : scale;
    return learned && qn_value_is_initializer(learned) ? learned : NULL;
}

qn_status qn_add_scale_gradients(qn_parameter **scales, qn_graph *graph) {
    *scales = NULL;
    QN_EACH_NODE (node, graph) {
        if (node->op != &qn_op_fake_quant || !qn_quantizer_get(node).learned || !node->out[QN_OUT_MASK]) continue;
        qn_node *mask = qn_value_first_reader(node->out[QN_OUT_MASK], &qn_op_mask);
        qn_value *learned = learned_by(node);
        if (!mask || !learned) continue;
        qn_split_quantizer(node);
        const qn_cursor at = {graph, mask, learned->name};
        const qn_op *op = qn_is_grouped(node) ? &qn_op_group_scale_grad : &qn_op_scale_grad;
        qn_value *gradient = qn_emit_output(
            at, qn_emit_node(
                    at, op, QN_INPUTS(mask->in[1], node->out[QN_OUT_Y], node->out[QN_OUT_MASK], node->in[QN_IN_ZERO])));
        qn_attributes_copy(gradient->producer, node);
        *scales = qn_graph_alloc(graph, 1, sizeof **scales);
        QN_TRY(graph->status);
        **scales = (qn_parameter){learned, gradient, NULL};
        scales = &(*scales)->next;
    }
    return graph->status;
}
