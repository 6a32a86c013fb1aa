/* Learned step sizes (LSQ). A scale's gradient needs the gradient of its quantizer's output, which differentiation has
 * left as an input of the Mask node that applies the straight-through estimator.
 *
 * LSQ learns from how far weights lie from their codes, which after GPTQ is not at all. So weights in groups move with
 * their scale and keep their codes, and the scale's gradient is then exact. */
#include "ops/decomposition.h"
#include "ops/groups.h"
#include "ops/sequence.h"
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
        qn_value *dy = mask->in[1], *codes = node->out[QN_OUT_Y], *zero = node->in[QN_IN_ZERO];
        qn_value *gradient = qn_is_grouped(node) ? QN_EMIT(at, group_scale_grad, dy, codes, zero)
                                                 : QN_EMIT(at, scale_grad, dy, codes, node->out[QN_OUT_MASK], zero);
        qn_attributes_copy(gradient->producer, node);
        *scales = qn_graph_alloc(graph, 1, sizeof **scales);
        QN_TRY(graph->status);
        **scales = (qn_parameter){learned, gradient, NULL};
        scales = &(*scales)->next;
    }
    return graph->status;
}

/* `ratios` has an entry for each group. */
static qn_value *emit_scaled_groups(qn_cursor at, qn_value *w, qn_value *ratios, int64_t size) {
    const int64_t rows = w->shape.dim[0], length = w->shape.dim[1];
    if (length % size == 0) {
        qn_value *groups = qn_emit_view(at, w, QN_DIMS(rows, length / size, size));
        qn_value *each = qn_emit_view(at, ratios, QN_DIMS(rows, length / size, 1));
        return qn_emit_view(at, QN_EMIT(at, mul, groups, each), w->shape);
    }
    qn_value *group_of = qn_graph_add_array(at.graph, at.stem, ".groups", QN_I64, QN_DIMS(length), NULL);
    for (int64_t i = 0; group_of->data && i < length; i++) ((int64_t *)group_of->data->values)[i] = i / size;
    return QN_EMIT(at, mul, w, qn_emit_gather(at, ratios, group_of, 1));
}

void qn_move_weights_with_scale(qn_cursor at, qn_value *scale, qn_value *moved) {
    const qn_node *quantizer = qn_value_first_reader(scale, &qn_op_quantize);
    if (!qn_is_grouped(quantizer) || !qn_value_is_initializer(quantizer->in[QN_IN_X])) return;
    qn_value *w = quantizer->in[QN_IN_X], *ratios = QN_EMIT(at, div, moved, scale);
    qn_value *scaled = emit_scaled_groups(at, w, ratios, qn_quantizer_get(quantizer).block_size);
    qn_set_float(QN_EMIT_NODE(at, moving_average, w, scaled), "keep", 0);
}
