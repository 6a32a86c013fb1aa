/* Kernels that give each thread whole elements. */
#include "gpu/lower.h"

void qn_gpu_lower_map(qn_script *script, const qn_call *call) {
    const qn_mem *arg = call->arg;
    qn_map_job job = {call->params.map, qn_gpu_walk_count(&call->params.map.walk)};
    job.map.walk = qn_gpu_simplify_walk(&job.map.walk, arg[QN_MAP_C].buffer ? 3 : arg[QN_MAP_B].buffer ? 2 : 1);
    QN_LAUNCH_CALL(script, map, qn_groups_for_items(script, job.count), call, job);
}

void qn_gpu_lower_typed_map(qn_script *script, const qn_call *call) {
    qn_typed_map_job job = {call->params.typed_map, qn_gpu_walk_count(&call->params.typed_map.walk)};
    job.map.walk = qn_gpu_simplify_walk(&job.map.walk, 3);
    QN_LAUNCH_CALL(script, typed_map, qn_groups_for_items(script, job.count), call, job);
}

void qn_gpu_add_bias(qn_script *script, qn_mem y, qn_mem bias, size_t rows, size_t count) {
    if (!bias.buffer) return;
    const qn_walk walk = {.rank = 2, .dim = {(int)rows, (int)count}, .stride = {{(int)count, 1}, {0, 1}}};
    const qn_map_job job = {{.walk = walk, .op = QN_MAP_ADD}, (qn_index)(rows * count)};
    QN_LAUNCH(script, map, qn_groups_for_items(script, job.count), .y = y, .a = y, .b = bias, .p = job);
}

void qn_gpu_lower_mask(qn_script *script, const qn_call *call) {
    QN_LAUNCH_CALL(script, mask, qn_groups_for_items(script, (size_t)call->params.mask.count), call, call->params.mask);
}

void qn_gpu_lower_optimizer(qn_script *script, const qn_call *call) {
    QN_LAUNCH_CALL(script, optimizer, qn_groups_for_items(script, qn_parts((size_t)call->params.optimizer.count, 4)),
                   call, call->params.optimizer);
}
