/* Kernels that make or read codes, apart from the convolution, and those that find their ranges. */
#include "device/gpu/lower.h"

/* One group alone observes this many values faster than a second launch would start. */
enum { VALUES_FOR_ONE_GROUP = 40 * QN_GROUP };

static void observe(qn_script *script, qn_mem range, qn_mem x, size_t count, qn_mem factor) {
    if (count > VALUES_FOR_ONE_GROUP) {
        const qn_index groups = qn_groups_for_items(script, count / 4);
        const qn_mem pairs = qn_script_scratch(script, 2 * (size_t)groups);
        QN_LAUNCH(script, observe, groups, .ranges = pairs, .x = x, .p = {(int)count});
        x = pairs;
        count = 2 * (size_t)groups;
    }
    QN_LAUNCH(script, observe, 1, .ranges = range, .x = x, .factor = factor, .p = {(int)count});
}

qn_mem qn_gpu_group_ranges(qn_script *script, const qn_call *call, size_t groups) {
    return call->arg[QN_STAGE_RANGE].buffer ? qn_script_scratch(script, 2 * groups) : (qn_mem){0};
}

void qn_gpu_join_ranges(qn_script *script, const qn_call *call, qn_mem group_ranges, size_t groups) {
    if (group_ranges.buffer)
        observe(script, call->arg[QN_STAGE_RANGE], group_ranges, 2 * groups, call->arg[QN_STAGE_SCALE]);
}

void qn_gpu_lower_observe(qn_script *script, const qn_call *call) {
    observe(script, call->arg[QN_OBSERVE_RANGE], call->arg[QN_OBSERVE_X], (size_t)call->params.observe.count,
            (qn_mem){0});
}

void qn_gpu_lower_update_range(qn_script *script, const qn_call *call) {
    const qn_mem *arg = call->arg;
    QN_LAUNCH(script, update_range, 1, .state = arg[QN_UPDATE_RANGE_STATE], .scale = arg[QN_UPDATE_RANGE_SCALE],
              .zero = arg[QN_UPDATE_RANGE_ZERO], .seen = arg[QN_UPDATE_RANGE_SEEN], .p = call->params.update_range);
}

void qn_gpu_lower_update_threshold(qn_script *script, const qn_call *call) {
    const qn_update_threshold_params *p = &call->params.update_threshold;
    const qn_mem s = call->arg[QN_UPDATE_THRESHOLD_S], seen = call->arg[QN_UPDATE_THRESHOLD_SEEN];
    const qn_mem history = call->arg[QN_UPDATE_THRESHOLD_HISTORY], tally = call->arg[QN_UPDATE_THRESHOLD_TALLY];
    if (p->rule == QN_THRESHOLD_WINDOW)
        QN_LAUNCH(script, slide_window, 1, .s = s, .seen = seen, .history = history, .tally = tally, .p = *p);
    else
        QN_LAUNCH(script, update_threshold, qn_groups_for_items(script, (size_t)p->count), .s = s, .seen = seen,
                  .weight = history, .total = tally, .p = *p);
}

void qn_gpu_lower_weight_scale(qn_script *script, const qn_call *call) {
    const qn_weight_scale_params *p = &call->params.weight_scale;
    const qn_mem *arg = call->arg;
    const qn_weight_scale_job job = {*p, qn_gpu_columns(script, (size_t)p->rows, (size_t)p->length, 0)};
    QN_LAUNCH(script, weight_scale, qn_groups_for_columns(script, &job.columns), .scale = arg[QN_WEIGHT_SCALE_SCALE],
              .w = arg[QN_WEIGHT_SCALE_W], .bias = arg[QN_WEIGHT_SCALE_BIAS], .x_scale = arg[QN_WEIGHT_SCALE_X_SCALE],
              .shares = arg[QN_WEIGHT_SCALE_SHARE], .p = job);
}

void qn_gpu_lower_quantize(qn_script *script, const qn_call *call) {
    const qn_index groups = qn_groups_for_items(script, (size_t)call->params.quantize.count);
    const qn_mem ranges = qn_gpu_group_ranges(script, call, groups);
    QN_LAUNCH(script, quantize, groups, QN_STAGE_OF(call, ranges), .x = call->arg[QN_QUANTIZE_X],
              .p = call->params.quantize);
    qn_gpu_join_ranges(script, call, ranges, groups);
}

void qn_gpu_lower_dequantize(qn_script *script, const qn_call *call) {
    const qn_mem *arg = call->arg;
    QN_LAUNCH(script, dequantize, qn_groups_for_items(script, (size_t)call->params.quantize.count),
              .y = arg[QN_DEQUANTIZE_Y], .x = arg[QN_DEQUANTIZE_X], .scale = arg[QN_DEQUANTIZE_SCALE],
              .zero = arg[QN_DEQUANTIZE_ZERO], .p = call->params.quantize);
}

void qn_gpu_lower_lookup(qn_script *script, const qn_call *call) {
    const qn_mem *arg = call->arg;
    QN_LAUNCH(script, lookup, qn_groups_for_items(script, (size_t)call->params.lookup.count), .y = arg[QN_LOOKUP_Y],
              .x = arg[QN_LOOKUP_X], .table = arg[QN_LOOKUP_TABLE], .p = call->params.lookup);
}

void qn_gpu_lower_qbinary(qn_script *script, const qn_call *call) {
    const qn_mem *arg = call->arg;
    qn_qbinary_job job = {call->params.qbinary, qn_gpu_walk_count(&call->params.qbinary.walk)};
    job.qbinary.walk = qn_gpu_simplify_walk(&job.qbinary.walk, 2);
    const qn_index groups = qn_groups_for_items(script, job.count);
    const qn_mem ranges = qn_gpu_group_ranges(script, call, groups);
    QN_LAUNCH(script, qbinary, groups, QN_STAGE_OF(call, ranges), .a = arg[QN_QBINARY_A],
              .a_scale = arg[QN_QBINARY_A_SCALE], .a_zero = arg[QN_QBINARY_A_ZERO], .b = arg[QN_QBINARY_B],
              .b_scale = arg[QN_QBINARY_B_SCALE], .b_zero = arg[QN_QBINARY_B_ZERO], .p = job);
    qn_gpu_join_ranges(script, call, ranges, groups);
}

void qn_gpu_lower_qpool(qn_script *script, const qn_call *call) {
    const qn_pool_params *pool = &call->params.qpool.pool;
    const qn_mem *arg = call->arg;
    const int outputs = pool->window.batch * pool->window.out_h * pool->window.out_w * pool->channels;
    const qn_index groups = qn_groups_for_items(script, (size_t)outputs);
    const qn_mem ranges = qn_gpu_group_ranges(script, call, groups);
    QN_LAUNCH(script, qpool, groups, QN_STAGE_OF(call, ranges), .x = arg[QN_QPOOL_X], .x_scale = arg[QN_QPOOL_X_SCALE],
              .x_zero = arg[QN_QPOOL_X_ZERO], .p = call->params.qpool);
    qn_gpu_join_ranges(script, call, ranges, groups);
}
