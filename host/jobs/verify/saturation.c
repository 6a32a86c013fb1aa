#include "jobs/verify/saturation.h"

#include <math.h>

#include "base/spill.h"
#include "passes/compile/fusion.h"
#include "passes/layer.h"
#include "passes/passes.h"
#include "quant/pairs.h"
#include "quant/stage.h"

/* Brings a model of any stage to one form: constant codes behind a Dequantize. */
static qn_status expose_codes(qn_graph *graph, const qn_graph *compiled) {
    for (size_t i = 0; i < graph->inputs.count; i++) {
        graph->inputs.port[i].has_example = compiled->inputs.port[i].has_example;
        graph->inputs.port[i].example = compiled->inputs.port[i].example;
    }
    QN_TRY(qn_fold_batch_norm(graph));
    QN_TRY(qn_import_qdq(graph));
    QN_TRY(qn_split_fake_quant(graph));
    QN_TRY(qn_infer_shapes(graph));
    return qn_fold_constants(graph, true);
}

/* Only ConvTranspose is in float here and on integers in a runtime. */
static bool runs_on_integers(const qn_node *layer, const qn_graph *compiled) {
    if (layer->op == &qn_op_conv_transpose) return qn_value_made_by(layer->in[QN_LAYER_X], &qn_op_dequantize);
    return !qn_value_made_by(qn_graph_find(compiled, layer->out[0]->name), layer->op);
}

/* The constant codes that the node multiplies by, if that is a product of uint8 by int8; no other saturates. ONNX
 * Runtime's ConvInteger has its weights on the left, so there they are the unsigned operand. */
static const qn_tensor *paired_weights(const qn_node *node, const qn_graph *compiled) {
    const qn_value *x = node->in[QN_LAYER_X], *w = node->in[QN_LAYER_WEIGHTS];
    if (node->op == &qn_op_matmul_integer) return x->type == QN_U8 && w->type == QN_I8 ? w->data : NULL;
    if (node->op == &qn_op_conv_integer) return x->type == QN_I8 && w->type == QN_U8 ? w->data : NULL;
    const qn_node *dequantize = qn_value_made_by(w, &qn_op_dequantize);
    if (!dequantize || qn_quantizer_get(dequantize).type != QN_I8 || !runs_on_integers(node, compiled)) return NULL;
    return dequantize->in[QN_IN_X]->data;
}

static qn_status add_layer(json_t *list, const qn_node *node, double pair, int limit) {
    if (pair <= limit) return QN_OK;
    return qn_json_append(list, json_pack("{s:o, s:s, s:i, s:i}", "name", qn_json_text(qn_node_label(node)), "op",
                                          node->op_type, "pair", (int)pair, "limit", limit));
}

static qn_status examine_weights(json_t *list, const qn_node *node, const qn_tensor *codes, const qn_target *target) {
    const qn_pairs pairs = qn_pairs_of(target, node, &codes->shape);
    double worst = 0;
    for (int64_t row = 0; row < pairs.rows; row++) worst = fmax(worst, qn_greatest_pair(&pairs, codes, row));
    qn_evict(codes->values, qn_tensor_bytes(codes));
    return add_layer(list, node, worst, codes->type == QN_U8 ? INT16_MIN / INT8_MIN : QN_PAIR_LIMIT);
}

/* The Quantize behind an operand, if its constant zero point is that one. */
static const qn_node *quantizer_with_zero(const qn_value *operand, int zero) {
    const qn_node *dequantize = qn_activation_dequantizer(operand);
    const qn_tensor *stored = dequantize ? dequantize->in[QN_IN_ZERO]->data : NULL;
    return stored && qn_tensor_get(stored, 0) == zero ? qn_value_made_by(dequantize->in[QN_IN_X], &qn_op_quantize)
                                                      : NULL;
}

/* A runtime on oneDNN multiplies two activations on integers where neither needs a zero point, as uint8 by int8. */
static qn_status examine_activations(json_t *list, const qn_node *node) {
    const qn_node *second = quantizer_with_zero(node->in[1], QN_SIGNED_OFFSET);
    if (!second || !quantizer_with_zero(node->in[0], 0) || !second->in[QN_IN_SCALE]->data) return QN_OK;
    const qn_node *clip = qn_value_made_by(second->in[QN_IN_X], &qn_op_clip);
    const qn_quantizer quantizer = qn_quantizer_get(second);
    const float scale = (float)qn_tensor_get(second->in[QN_IN_SCALE]->data, 0);
    float ends[] = {-INFINITY, INFINITY};
    if (clip) qn_clamp_bounds(clip, &ends[0], &ends[1]);
    for (int i = 0; i < 2; i++)
        ends[i] = fabsf(qn_quantizer_code(&quantizer, ends[i], scale, QN_SIGNED_OFFSET) - QN_SIGNED_OFFSET);
    return add_layer(list, node, 2 * fmaxf(ends[0], ends[1]), QN_PAIR_LIMIT);
}

qn_status qn_list_saturating_layers(json_t *list, const qn_graph *model, const qn_graph *compiled) {
    const qn_target *target = NULL;
    qn_graph *graph = NULL;
    QN_TRY(qn_target_of(&target, model));
    if (target->pairing == QN_PAIRING_NONE) return QN_OK;
    QN_TRY(qn_graph_clone(&graph, model));
    qn_status status = expose_codes(graph, compiled);
    for (const qn_node *node = graph->first; node && status == QN_OK; node = node->next) {
        const qn_tensor *codes = paired_weights(node, compiled);
        if (codes)
            status = examine_weights(list, node, codes, target);
        else if (node->op == &qn_op_matmul && target->pairing == QN_PAIRING_ONEDNN)
            status = examine_activations(list, node);
    }
    qn_graph_destroy(graph);
    return status;
}
