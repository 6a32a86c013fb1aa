#include "gpu/lower.h"

static qn_picks_job picks_of(const qn_gather_params *p, size_t inner) {
    return (qn_picks_job){*p, (qn_index)((size_t)p->outer * (size_t)p->picks * inner), qn_gpu_divisor((qn_index)inner),
                          qn_gpu_divisor((qn_index)p->picks)};
}

void qn_gpu_lower_gather_slices(qn_script *script, const qn_call *call) {
    const qn_gather_params *p = &call->params.gather;
    const size_t bytes = (size_t)p->inner * (size_t)p->element_size;
    const bool in_quads =
        (bytes | call->arg[QN_GATHER_Y].offset | call->arg[QN_GATHER_X].offset) % sizeof(qn_quad) == 0;
    const qn_picks_job job = picks_of(p, in_quads ? bytes / sizeof(qn_quad) : (size_t)p->inner);
    if (in_quads)
        QN_LAUNCH_CALL(script, gather_quads, qn_groups_for_items(script, job.items), call, job);
    else
        QN_LAUNCH_CALL(script, gather, qn_groups_for_items(script, job.items), call, *p);
}

void qn_gpu_lower_gather_grad(qn_script *script, const qn_call *call) {
    const qn_gather_params *p = &call->params.gather;
    const qn_mem dx = call->arg[QN_GATHER_GRAD_DX], slices = qn_script_scratch(script, (size_t)p->picks);
    const qn_walk all = {1, {p->outer * p->slices * p->inner}, {{0}, {1}}};
    qn_gpu_lower(script, &(qn_call){QN_KERNEL_COPY, {.copy = {all, sizeof(float)}}, .arg = {dx}});
    QN_LAUNCH(script, picked_slices, qn_groups_for_items(script, (size_t)p->picks), .slices = slices,
              .indices = call->arg[QN_GATHER_GRAD_INDICES], .p = *p);
    const qn_mem order =
        qn_gpu_sort_rows(script, &(qn_top_k_params){1, p->picks, 1, p->picks, QN_ELEMENT_I32, true}, slices);
    const qn_picks_job job = picks_of(p, (size_t)p->inner);
    QN_LAUNCH(script, gather_grad, qn_groups_for_items(script, job.items), .dx = dx, .dy = call->arg[QN_GATHER_GRAD_DY],
              .slices = slices, .order = order, .p = job);
}

void qn_gpu_lower_gather_batch(qn_script *script, const qn_call *call) {
    const qn_gather_batch_params *p = &call->params.gather_batch;
    const qn_index channels = (qn_index)p->channels, area = (qn_index)p->area, length = channels * area;
    const int channel_axis = p->y_channels_last ? 1 : 0;
    qn_gather_batch_job job = {.picks = (qn_index)p->picks,
                               .length = length,
                               .element_size = (qn_index)p->element_size,
                               .tiles = qn_gpu_divisor((qn_index)qn_parts(length, QN_BATCH_TILE)),
                               .columns = qn_gpu_divisor(p->y_channels_last ? channels : area)};
    job.x_stride[channel_axis] = p->x_channels_last ? 1 : area;
    job.x_stride[1 - channel_axis] = p->x_channels_last ? channels : 1;
    job.table_stride[channel_axis] = p->tables > 1 ? QN_TABLE_LEVELS : 0;
    QN_LAUNCH_CALL(script, gather_batch, qn_groups_for_tasks(script, (size_t)job.picks * job.tiles.value), call, job);
}
