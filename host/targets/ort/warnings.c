/* What ONNX Runtime's CPU provider leaves in float in a QDQ model, on x86. */
#include <string.h>

#include "io/json.h"
#include "passes/passes.h"
#include "quant/stage.h"
#include "targets/ort/ort.h"

static bool is_product(const char *op_type) {
    return strcmp(op_type, "Conv") == 0 || strcmp(op_type, "ConvTranspose") == 0 || strcmp(op_type, "Gemm") == 0 ||
           strcmp(op_type, "MatMul") == 0;
}

/* Adds a warning, unless the node has one already. Takes the references to `name` and `reason`. */
static qn_status warn(json_t *warnings, json_t *name, const char *op_type, json_t *reason) {
    json_t *warning = json_pack("{s:o, s:s, s:o}", "name", name, "op", op_type, "reason", reason);
    for (size_t i = 0; warning && i < json_array_size(warnings); i++) {
        if (!json_equal(json_object_get(json_array_get(warnings, i), "name"), name)) continue;
        json_decref(warning);
        return QN_OK;
    }
    return qn_json_append(warnings, warning);
}

/* The runtime turns int8 activations into the uint8 that its kernels take, but not those with several readers. */
static bool is_signed_fork(const qn_node *quantize) {
    if (!quantize || quantize->op != &qn_op_quantize_linear || quantize->out[0]->type != QN_I8 ||
        quantize->in[QN_IN_X]->data)
        return false;
    int readers = 0;
    QN_EACH_USE (use, quantize->out[0]) readers += QN_MAX(use->node->out[0]->use_count, 1);
    return readers > 1;
}

static const qn_node *fork_before(const qn_value *operand) {
    const qn_node *dequantize = qn_value_made_by(operand, &qn_op_dequantize_linear);
    return dequantize && is_signed_fork(dequantize->in[QN_IN_X]->producer) ? dequantize->in[QN_IN_X]->producer : NULL;
}

static const qn_node *fork_after(const qn_node *node) {
    const qn_node *reader = qn_value_sole_reader(node->out[0]);
    if (reader && (reader->op == &qn_op_relu || reader->op == &qn_op_clip))
        reader = qn_value_sole_reader(reader->out[0]);
    return is_signed_fork(reader) ? reader : NULL;
}

static qn_status warn_of_signed_forks(json_t *warnings, const qn_graph *graph) {
    QN_EACH_NODE (node, graph) {
        if (!is_product(node->op_type) && node->op != &qn_op_add && node->op != &qn_op_mul) continue;
        const qn_node *before = fork_before(node->in[0]) ? fork_before(node->in[0]) : fork_before(node->in[1]);
        const qn_node *fork = before ? before : fork_after(node);
        if (!fork || !qn_value_made_by(node->in[0], &qn_op_dequantize_linear)) continue;
        QN_TRY(warn(warnings, qn_json_text(qn_node_label(node)), node->op_type,
                    json_sprintf("its %s is int8 and has several readers; uint8 activations, or the session option "
                                 "session.qdqisint8allowed=1, would cure that",
                                 before ? "input" : "output")));
    }
    return QN_OK;
}

/* Only static quantization means to put a product of two activations on integers. */
static qn_status warn_of_float_layers(json_t *warnings, const json_t *layers, bool is_static) {
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        json_t *reason = json_object_get(layer, "reason");
        const char *op_type = json_string_value(json_object_get(layer, "op"));
        if (json_is_string(reason) && is_product(op_type) && (is_static || strcmp(op_type, "MatMul") != 0))
            QN_TRY(warn(warnings, json_incref(json_object_get(layer, "name")), op_type, json_incref(reason)));
    }
    return QN_OK;
}

qn_status qn_ort_warn(json_t *warnings, const qn_graph *model, const json_t *layers) {
    qn_graph *typed = NULL; /* only shape inference tells which activations are int8 */
    QN_TRY(qn_graph_clone(&typed, model));
    qn_status status = qn_infer_shapes(typed);
    if (status == QN_OK) status = warn_of_signed_forks(warnings, typed);
    qn_graph_destroy(typed);
    QN_TRY(status);
    return warn_of_float_layers(warnings, layers, qn_activations_of(model) == QN_ACTIVATIONS_STATIC);
}
