/* The layers of a compiled graph, and why any of them is in float. */

#include <string.h>

#include "jobs/jobs.h"
#include "ops/decomposition.h"
#include "ops/dynamic_range.h"
#include "ops/groups.h"
#include "ops/volumes.h"
#include "passes/compile/import_fp8.h"
#include "passes/halves/halves.h"
#include "passes/layer.h"
#include "passes/match.h"
#include "passes/quantize/embeddings.h"
#include "passes/quantize/placement.h"
#include "quant/stage.h"

static bool is_cast_of_halves(const qn_node *node) {
    return node->op == &qn_op_cast && qn_keeps_halves(node->graph) && qn_property_get(node->metadata, QN_KEY_FLOAT16);
}

/* Such a node is no layer of the model: it converts or moves values between layers. */
static bool is_plumbing(const qn_node *node) {
    const qn_op *op = node->op;
    return op == &qn_op_quantize || op == &qn_op_dequantize || op == &qn_op_relayout || op == &qn_op_abs_max ||
           op == &qn_op_requantize || (op == &qn_op_concat && node->input_count == 1) || op == &qn_op_unfold_depth ||
           op == &qn_op_unfold_planes || is_cast_of_halves(node) || op == &qn_op_dynamic_range ||
           op == &qn_op_round_groups || op->lower == qn_op_reshape.lower || !node->out[0];
}

static bool is_dequantized(qn_value *value) {
    const qn_term *dequantized = QN_MADE_BY(dequantize, NULL);
    return qn_match(value, QN_EITHER(dequantized, QN_MADE_BY(relayout, dequantized)));
}

static const char *why_float(const qn_node *node, const qn_target *target) {
    const bool is_fp8 = target->formula == &qn_fp8_formula;
    if (qn_property_get(node->metadata, QN_KEY_SKIPPED)) return "it matches a skip pattern";
    if (qn_property_get(node->metadata, QN_KEY_WHY_FLOAT)) return qn_property_get(node->metadata, QN_KEY_WHY_FLOAT);
    if (qn_grouped_operand(node))
        return "its weights are quantized, but its accuracy_level or their form makes it multiply floats";
    if (qn_activations_of(node->graph) == QN_ACTIVATIONS_FLOAT && node->op->kind != QN_KIND_DENSE)
        return qn_has_weights(node) ? "only MatMul and Gemm can have weights in groups" : "activations stay in float";
    if (node->op == &qn_op_half_swish) return "its output is not quantized, so it runs in half precision";
    if (qn_target_role(target, qn_kind_of(node)) == QN_ROLE_FLOAT || qn_property_get(node->metadata, QN_KEY_PART_OF))
        return is_fp8 ? "the target has no fp8 form of it" : "the target has no integer form of it";
    if (is_fp8) return "its operands are not both in fp8";
    if (qn_activations_of(node->graph) == QN_ACTIVATIONS_DYNAMIC && !qn_is_layer(node))
        return "dynamic quantization takes only layers with weights";
    if (target->quantizes_operands)
        return qn_property_get(node->metadata, "quantization_type") ? "its codes or shapes have no integer kernel"
                                                                    : "it is not a chosen layer with weights";
    if (node->op->kind == QN_KIND_TRANSPOSED_CONVOLUTION && is_dequantized(node->in[QN_LAYER_WEIGHTS]))
        return "its operands are quantized, but it has no integer kernel";
    if (qn_is_layer(node) && !is_dequantized(node->in[QN_LAYER_WEIGHTS]))
        return "its weights are not quantized constants";
    for (int i = 0; i < node->input_count; i++)
        if (node->in[i] && !qn_slot_in(node->op->on_host, i) && !is_dequantized(node->in[i]))
            return qn_is_layer(node) && i == QN_LAYER_BIAS ? "its bias is not quantized" : "an input is not quantized";
    const qn_node *reader = qn_value_sole_reader(node->out[0]);
    const bool may_end_in_float = node->op->kind == QN_KIND_DENSE || node->op->kind == QN_KIND_PRODUCT;
    if (!may_end_in_float && !(reader && reader->op == &qn_op_quantize)) return "its output is not quantized";
    return "its quantizers or attributes have no integer kernel";
}

static bool is_on_codes(const qn_node *node) {
    if (qn_grouped_operand(node)) return node->op != &qn_op_gemm || qn_multiplies_groups(node);
    return node->op->flags & QN_OP_EXACT || qn_multiplies_fp8(node) || node->out[0]->type == QN_U8 ||
           (node->op == &qn_op_gather && node->out[0]->type == QN_I8);
}

static const char *arithmetic_of(const qn_node *node) {
    const qn_node *weights = qn_grouped_operand(node);
    if (!is_on_codes(node)) return "float";
    if (qn_multiplies_fp8(node)) return "fp8";
    return weights && qn_grouped_codes_of(weights).bits <= 4 ? "int4" : "int8";
}

/* Marks the values that depend on an input. The caller frees the array. */
static bool *mark_activations(const qn_graph *graph) {
    bool *marked = qn_alloc((size_t)graph->value_count, sizeof(bool));
    for (size_t i = 0; marked && i < graph->inputs.count; i++) marked[graph->inputs.port[i].value->id] = true;
    QN_EACH_NODE (node, graph)
        for (int i = 0; marked && i < node->input_count; i++)
            for (int o = 0; node->in[i] && marked[node->in[i]->id] && o < node->output_count; o++)
                if (node->out[o]) marked[node->out[o]->id] = true;
    return marked;
}

/* Clears the marks of values that no output depends on, which are those of a loss. */
static qn_status unmark_loss(bool *marked, const qn_graph *graph) {
    bool *is_needed = qn_alloc((size_t)graph->value_count, sizeof(bool));
    if (!is_needed) return QN_ERR_NO_MEMORY;
    QN_EACH_NODE_REVERSED (node, graph) {
        bool needed = false;
        for (int o = 0; o < node->output_count; o++)
            needed |= node->out[o] && (node->out[o]->is_output || is_needed[node->out[o]->id]);
        for (int i = 0; needed && i < node->input_count; i++)
            if (node->in[i]) is_needed[node->in[i]->id] = true;
        if (!needed && node->out[0]) marked[node->out[0]->id] = false;
    }
    qn_free(is_needed);
    return QN_OK;
}

qn_status qn_list_layers(json_t **out, const qn_graph *compiled, bool only_float) {
    const qn_target *target = NULL;
    QN_TRY(qn_target_of(&target, compiled));
    QN_TRY(qn_json_give(out, json_array()));
    bool *is_activation = mark_activations(compiled);
    qn_status status = is_activation ? unmark_loss(is_activation, compiled) : QN_ERR_NO_MEMORY;
    const char *listed_whole = ""; /* the float parts of an operator follow each other, and are listed as one */
    for (const qn_node *node = compiled->first; node && status == QN_OK; node = node->next) {
        if (is_plumbing(node) || !is_activation[node->out[0]->id] || qn_dequantizes_rows(node)) continue;
        const bool on_codes = is_on_codes(node);
        if (on_codes && only_float) continue;
        const char *whole =
            on_codes && !qn_grouped_operand(node) ? NULL : qn_property_get(node->metadata, QN_KEY_PART_OF);
        if (whole && strcmp(whole, listed_whole) == 0) continue;
        if (whole) listed_whole = whole;
        const char *name = whole ? whole : qn_node_label(node);
        const char *op = whole ? qn_property_get(node->metadata, QN_KEY_PART_OF_OP) : node->op_type;
        status =
            qn_json_append(*out, json_pack("{s:o, s:s, s:s, s:s?}", "name", qn_json_text(name), "op", op, "arithmetic",
                                           arithmetic_of(node), "reason", on_codes ? NULL : why_float(node, target)));
    }
    qn_free(is_activation);
    return status;
}
