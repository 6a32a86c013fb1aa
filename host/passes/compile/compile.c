/* The passes between a model and its plan, in order. */
#include "passes/canonicalize/spelling.h"
#include "passes/compile/dense_gradients.h"
#include "passes/compile/grouped_weights.h"
#include "passes/compile/import_fp8.h"
#include "passes/compile/planar_windows.h"
#include "passes/halves/halves.h"
#include "passes/quantize/branch_inputs.h"
#include "passes/quantize/color_input.h"
#include "passes/quantize/dynamic.h"
#include "passes/tokens/weights.h"
#include "passes/train/recompute.h"
#include "quant/stage.h"

/* Infers shapes and turns what follows from them into initializers. The graph now suits these shapes only. */
static qn_status resolve_shapes(qn_graph *graph) {
    QN_TRY(qn_infer_shapes(graph));
    qn_narrow_color_inputs(graph); /* before their Gather is expanded */
    QN_TRY(qn_expand_operators(graph));
    QN_EACH_NODE (node, graph)
        if (node->out[0] && node->out[0]->data) qn_node_remove(node);
    qn_graph_drop_dead(graph);
    return graph->status;
}

static qn_status resolve_token_weights(qn_graph *graph) {
    bool has_changed = false;
    QN_TRY(qn_expand_token_weights(&has_changed, graph));
    return has_changed ? resolve_shapes(graph) : QN_OK;
}

/* Moves cheap nodes down to their first reader, so that the backward pass holds bytes, not floats. */
static qn_status delay_cheap_nodes(qn_graph *graph) {
    bool *waiting = qn_graph_alloc(graph, (size_t)graph->value_count, sizeof(bool));
    QN_TRY(graph->status);
    QN_EACH_NODE (node, graph) {
        for (int i = 0; i < node->input_count; i++) {
            if (!node->in[i] || !waiting[node->in[i]->id]) continue;
            waiting[node->in[i]->id] = false;
            qn_node_move(node->in[i]->producer, node);
        }
        if (node->op->flags & QN_OP_RUNS_LATE) waiting[node->out[0]->id] = true;
    }
    return QN_OK;
}

/* Whether only its quantizer reads the optimizer's weights, which happens before their gradient can be known. */
static bool updates_quantized_weights(const qn_node *optimizer) {
    QN_EACH_USE (use, optimizer->in[0]) {
        const bool quantizes = use->node->op == &qn_op_quantize || use->node->op == &qn_op_weight_scale;
        if (use->node != optimizer && !(quantizes && use->node->in[0] == optimizer->in[0])) return false;
    }
    return true;
}

/* Moves their optimizers up to the gradients, which then need not all be held at once. */
static void hasten_optimizers(qn_graph *graph) {
    for (qn_node *node = graph->first, *next = NULL; node; node = next) {
        next = node->next;
        const qn_node *gradient = node->op == &qn_op_optimizer ? node->in[3]->producer : NULL;
        if (gradient && gradient->next != node && updates_quantized_weights(node)) qn_node_move(node, gradient->next);
    }
}

/* A model may use a formula without naming a target, so every formula is asked. */
static qn_status apply_formulas_after_fusion(qn_graph *graph) {
    const qn_formula *formula = NULL;
    for (int i = 0; (formula = qn_formula_at(i)); i++)
        if (formula->after_fusion) QN_TRY(formula->after_fusion(graph));
    return QN_OK;
}

qn_status qn_compile(qn_graph *graph, qn_compile_config config) {
    const qn_target *target = qn_target_for(graph);
    QN_TRY(qn_merge_branch_inputs(graph));
    QN_TRY(qn_round_half_constants(graph));
    QN_TRY(qn_import_fp8(graph, config.simulated));
    QN_TRY(qn_import_dynamic_layers(graph));
    QN_TRY(resolve_shapes(graph));
    QN_TRY(resolve_token_weights(graph));
    QN_TRY(qn_fold_typed_constants(graph));
    QN_TRY(qn_expand_batch_norm(graph));
    QN_TRY(qn_import_qdq(graph));
    QN_TRY(qn_split_fake_quant(graph));
    QN_TRY(qn_compile_grouped_weights(graph, config.simulated));
    QN_TRY(resolve_shapes(graph));
    if (!config.simulated && target->before_fusion) {
        QN_TRY(target->before_fusion(graph));
        QN_TRY(qn_infer_shapes(graph));
    }
    if (config.for_bf16) qn_fuse_dense_gradients(graph, config.beside_codes);
    if (!config.simulated) QN_TRY(qn_fuse_integer(graph));
    QN_TRY(apply_formulas_after_fusion(graph));
    QN_EACH_NODE (node, graph)
        if (config.with_sums && (node->op == &qn_op_qconv || node->op == &qn_op_qgemm || node->op == &qn_op_qmatmul))
            qn_node_need_output(node, QN_OUT_SUMS, ".sums");
    QN_TRY(qn_infer_shapes(graph));
    QN_TRY(qn_make_windows_planar(graph));
    QN_TRY(delay_cheap_nodes(graph));
    hasten_optimizers(graph);
    QN_TRY(qn_assign_layouts(graph));
    return config.recomputes ? qn_recompute_activations(graph) : QN_OK;
}
