/* From a float model to a prepared one: the checks, then the target's placement of quantizers. */
#include "ops/branches.h"
#include "passes/halves/halves.h"
#include "passes/layer.h"
#include "passes/quantize/dynamic.h"
#include "passes/quantize/embeddings.h"
#include "passes/quantize/placement.h"
#include "passes/quantize/retarget.h"
#include "passes/quantize/safe_pairs.h"
#include "passes/quantize/weight_only.h"
#include "quant/stage.h"

static qn_status check_variance(const qn_node *norm) {
    const qn_value *variance = norm->in[4];
    const float epsilon = qn_get_float(norm, "epsilon", QN_NORM_EPSILON);
    for (int64_t i = 0; variance->data && i < qn_tensor_count(variance->data); i++)
        if (qn_tensor_get(variance->data, i) + epsilon <= 0)
            return qn_fail_at(qn_fail(QN_ERR_INVALID, "'%s' plus epsilon is not positive", variance->name), norm);
    return QN_OK;
}

static qn_status check_finite(const qn_graph *graph) {
    QN_EACH_NODE (node, graph) {
        if (node->op == &qn_op_batch_norm) QN_TRY(check_variance(node));
        for (int i = 1; (qn_is_layer(node) || node->op == &qn_op_batch_norm) && i < node->input_count; i++) {
            const qn_tensor *data = node->in[i] ? node->in[i]->data : NULL;
            if (data && !qn_tensor_is_finite(data))
                return qn_fail_at(qn_fail(QN_ERR_INVALID, "'%s' holds NaN or infinity", node->in[i]->name), node);
        }
    }
    return QN_OK;
}

qn_status qn_check_target_options(const qn_target *target, const qn_options *options) {
    static const char *const widths[] = {"act-bits", "weight-bits"};
    QN_TRY(qn_check_target_features(target, options));
    if (target->check_options) QN_TRY(target->check_options(options));
    for (int i = 0; i < QN_COUNTOF(widths) && !target->has_wide_codes; i++)
        if (qn_option_int(options, widths[i]) > 8)
            return qn_fail(QN_ERR_UNSUPPORTED, "%s is from 2 to 8 for the target '%s'", widths[i], target->name);
    return QN_OK;
}

typedef qn_status placement(qn_graph *graph, const qn_target *target, const qn_options *options);

static qn_status place_static(qn_graph *graph, const qn_target *target, const qn_options *options) {
    if (qn_option_given(options, "group-size")) return qn_fail(QN_ERR_INVALID, "group-size needs float activations");
    return target->place ? target->place(graph, options) : qn_quantize_tensors(graph, target, options);
}

/* Each takes a simplified float model that records its mode, and sets its stage and its target. A target takes a mode
 * if it has the feature that the option's choice needs. */
static placement *const placements[QN_ACTIVATIONS_COUNT] = {
    [QN_ACTIVATIONS_STATIC] = place_static,
    [QN_ACTIVATIONS_DYNAMIC] = qn_place_dynamic,
    [QN_ACTIVATIONS_FLOAT] = qn_place_weight_only,
};

qn_status qn_prepare(qn_graph *graph, const qn_options *options) {
    const qn_target *target = NULL;
    if (qn_can_retarget(graph)) {
        const qn_target *own = target = qn_target_for(graph);
        if (qn_option_given(options, "target")) QN_TRY(qn_target_find(&target, qn_option_text(options, "target")));
        if (target != own) QN_TRY(qn_retarget(graph, target));
        if (target == own && qn_stage_of(graph) != QN_STAGE_CALIBRATED) {
            QN_TRY(qn_check_no_placement(graph, options));
            return own->thaw(graph);
        }
    }
    if (qn_stage_of(graph) == QN_STAGE_QDQ) return qn_reopen(graph, options);
    if (qn_stage_of(graph) == QN_STAGE_PREPARED || qn_stage_of(graph) == QN_STAGE_CALIBRATED) {
        /* A model of format 1 has its quantizers, but not yet the bound that keeps pairs of weights from saturating. */
        QN_TRY(qn_target_of(&target, graph));
        QN_TRY(qn_infer_shapes(graph));
        if (qn_bound_pairs_by_scales(graph, target)) return qn_check_no_placement(graph, options);
    }
    QN_TRY(qn_stage_require(graph, QN_STAGE_BIT(FLOAT), "prepare"));
    QN_TRY(qn_target_choose(&target, options));
    QN_TRY(qn_check_target_options(target, options));
    QN_TRY(qn_choose_halves_form(graph, target->halves));
    if (target->formula == &qn_fp8_formula) QN_TRY(qn_raise_opset(graph, QN_FIRST_OPSET_WITH_FP8));
    QN_TRY(qn_simplify(graph));
    QN_TRY(check_finite(graph));
    qn_activations_set(graph, qn_activations_asked(options));
    QN_TRY(placements[qn_activations_of(graph)](graph, target, options));
    QN_TRY(qn_quantize_embeddings(graph, target, options));
    return qn_gather_branches(graph);
}
