#include "gpu/lower.h"

void qn_gpu_lower_gather_slices(qn_script *script, const qn_call *call) {
    const qn_gather_params *p = &call->params.gather;
    QN_LAUNCH_CALL(script, gather, qn_groups_for_items(script, (size_t)p->outer * (size_t)p->picks * (size_t)p->inner),
                   call, *p);
}

/* Every part reads all the indices, so there are only as many as fill the device. */
void qn_gpu_lower_gather_grad(qn_script *script, const qn_call *call) {
    const qn_gather_params *p = &call->params.gather;
    const size_t columns = (size_t)p->outer * (size_t)p->inner;
    const size_t threads = (size_t)script->gpu->traits.max_groups * QN_GROUP;
    const size_t parts = QN_MIN(qn_parts(threads, columns), (size_t)p->slices);
    QN_LAUNCH_CALL(script, gather_grad, qn_groups_for_items(script, columns * parts), call, {*p, (qn_index)parts});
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
