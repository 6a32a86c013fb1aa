/* Kernels whose results depend on the order of elements: extreme, top_k, scan and scatter. */
#include "gpu/lower.h"

void qn_gpu_lower_extreme(qn_script *script, const qn_call *call) {
    qn_extreme_params p = call->params.extreme;
    p.kept = qn_gpu_simplify_walk(&p.kept, 1);
    p.searched = qn_gpu_simplify_walk(&p.searched, 1);
    const size_t count = qn_gpu_walk_count(&p.kept);
    const int adjacent = p.kept.stride[0][p.kept.rank - 1] == 1 ? QN_COLUMNS_ADJACENT : 0;
    const qn_mem y = call->arg[QN_EXTREME_Y], x = call->arg[QN_EXTREME_X];
    qn_columns columns = qn_gpu_columns(script, count, qn_gpu_walk_count(&p.searched), adjacent | QN_COLUMNS_MAY_SPLIT);
    qn_mem winners = {0};
    if (columns.splits > 1) {
        winners = qn_script_scratch(script, columns.splits * count);
        QN_LAUNCH(script, extreme, qn_groups_for_columns(script, &columns), .x = x, .winners = winners,
                  .p = {p, columns});
        columns = qn_gpu_columns(script, count, columns.splits, QN_COLUMNS_ADJACENT);
    }
    QN_LAUNCH(script, extreme, qn_groups_for_columns(script, &columns), .y = y, .x = x, .candidates = winners,
              .p = {p, columns});
}

qn_mem qn_gpu_sort_rows(qn_script *script, const qn_top_k_params *p, qn_mem x) {
    const size_t count = (size_t)p->outer * (size_t)p->inner * (size_t)p->length;
    qn_mem runs = {0}, spare[2] = {{0}};
    for (size_t width = 1, pass = 0; width < (size_t)p->length; width *= 2, pass++) {
        if (pass < 2) spare[pass] = qn_script_scratch(script, count);
        QN_LAUNCH(script, merge_runs, qn_groups_for_items(script, count), .merged = spare[pass % 2], .runs = runs,
                  .x = x, .p = {*p, (qn_index)width});
        runs = spare[pass % 2];
    }
    return runs;
}

void qn_gpu_lower_top_k(qn_script *script, const qn_call *call) {
    const qn_top_k_params *p = &call->params.top_k;
    const qn_mem *arg = call->arg, order = qn_gpu_sort_rows(script, p, arg[QN_TOP_K_X]);
    QN_LAUNCH(script, top_k, qn_groups_for_items(script, (size_t)p->outer * (size_t)p->k * (size_t)p->inner),
              .y = arg[QN_TOP_K_Y], .indices = arg[QN_TOP_K_INDICES], .x = arg[QN_TOP_K_X], .order = order, .p = *p);
}

void qn_gpu_lower_scan(qn_script *script, const qn_call *call) {
    const qn_scan_params *p = &call->params.scan;
    const qn_scan_job job = {*p, qn_gpu_walk_count(&p->lanes), qn_gpu_walk_count(&p->along)};
    QN_LAUNCH_CALL(script, scan, qn_groups_for_items(script, job.lanes), call, job);
}

void qn_gpu_lower_scatter(qn_script *script, const qn_call *call) {
    const qn_scatter_params *p = &call->params.scatter;
    const qn_scatter_job job = {*p, qn_gpu_walk_count(&p->lanes)};
    const size_t entries = job.lanes * (size_t)p->picks;
    const qn_mem targets = qn_script_scratch(script, entries);
    QN_LAUNCH(script, scatter_targets, qn_groups_for_items(script, entries), .targets = targets,
              .indices = call->arg[QN_SCATTER_INDICES], .p = job);
    const qn_top_k_params by_target = {(int)job.lanes, p->picks, 1, p->picks, QN_ELEMENT_I32, true};
    const qn_mem order = qn_gpu_sort_rows(script, &by_target, targets);
    QN_LAUNCH(script, scatter, qn_groups_for_items(script, entries * (size_t)p->inner), .y = call->arg[QN_SCATTER_Y],
              .updates = call->arg[QN_SCATTER_UPDATES], .targets = targets, .order = order, .p = job);
}
