#include "passes/canonicalize/canonicalize.h"

#include "ops/branches.h"
#include "passes/compile/import_fp8.h"
#include "passes/halves/halves.h"
#include "quant/stage.h"

/* `shaped` is a copy, with the same nodes in the same order. */
static void fold_fixed_ifs(qn_graph *graph, const qn_graph *shaped, const qn_openness *open) {
    const qn_node *twin = shaped->first;
    for (qn_node *node = graph->first; node; node = node->next, twin = twin->next) {
        const qn_value *condition = twin->op == &qn_op_if ? twin->in[0] : NULL;
        if (condition && condition->type == QN_BOOL && qn_if_chosen(twin, 0) && !open[condition->id].elements)
            qn_fold_if(node, qn_tensor_get(condition->data, 0) != 0);
    }
}

static qn_status use_shapes(qn_graph *graph, qn_graph *shaped) {
    const qn_status status = qn_infer_possible_shapes(shaped);
    if (status != QN_OK) return status == QN_ERR_NO_MEMORY ? status : QN_OK;
    const qn_openness *open = qn_find_open_sizes(shaped);
    if (!open) return shaped->status;
    if (qn_stage_of(graph) == QN_STAGE_FLOAT) fold_fixed_ifs(graph, shaped, open);
    qn_declare_ports(graph, shaped, open);
    return graph->status;
}

/* Only one runtime has kernels for another tool's fp8 file. Its own quantizers may stand in an older operator set. */
static qn_status find_target(qn_graph *graph) {
    if (qn_property_get(graph->header.metadata, QN_KEY_TARGET) || !qn_quantizes_to_fp8(graph)) return QN_OK;
    qn_target_set(graph, qn_target_for_fp8());
    QN_TRY(qn_graph_blame(graph, qn_raise_opset(graph, QN_FIRST_OPSET_WITH_FP8)));
    return qn_choose_halves_form(graph, qn_target_for_fp8()->halves);
}

qn_status qn_canonicalize(qn_graph *graph) {
    const bool has_if = qn_graph_has_if(graph);
    QN_TRY(qn_unpack_stored_halves(graph));
    QN_TRY(qn_fix_weight_defaults(graph));
    QN_TRY(qn_upgrade_opset(graph));
    QN_TRY(find_target(graph));
    if (qn_stage_of(graph) != QN_STAGE_FLOAT && qn_stage_of(graph) != QN_STAGE_QDQ) return qn_gather_branches(graph);
    qn_graph *shaped = NULL;
    qn_status status = qn_graph_clone(&shaped, graph);
    if (status == QN_OK) status = use_shapes(graph, shaped);
    qn_graph_destroy(shaped);
    QN_TRY(status);
    /* A node that nothing reads would belong to no branch, and so run where it may be invalid. */
    if (has_if) qn_graph_drop_dead(graph);
    return qn_gather_branches(graph);
}
