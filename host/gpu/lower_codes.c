/* Kernels that make or read codes, apart from the convolution, and those that find their ranges. */
#include "gpu/lower.h"

/* One group alone observes this many values faster than a second launch would start. */
enum { VALUES_FOR_ONE_GROUP = 40 * QN_GROUP };

static qn_index groups_for_unrolled_loads(const qn_script *script, size_t count) {
    return qn_groups_for_items(script, qn_parts(count, (size_t)4 * QN_UNROLLED_QUADS));
}

qn_mem qn_gpu_group_ranges(qn_script *script, const qn_call *call, size_t groups) {
    /* The work of a single group may be merged, and then gets more groups, whose pairs are empty and never read. */
    const size_t pairs = groups == 1 && script->keeps ? script->gpu->traits.max_groups : groups;
    return call->arg[QN_EPILOGUE_RANGE].buffer ? qn_script_keep(script, 2 * pairs) : (qn_mem){0};
}

void qn_gpu_join_ranges(qn_script *script, const qn_call *call, qn_mem group_ranges, size_t groups) {
    if (group_ranges.buffer)
        QN_LAUNCH(script, join_ranges, 1, .range = call->arg[QN_EPILOGUE_RANGE], .x = group_ranges,
                  .factor = call->arg[QN_EPILOGUE_SCALE], .p = {2 * (int)groups});
}

void qn_gpu_launch_with_epilogue(qn_script *script, qn_entry entry, qn_index groups, const qn_call *call,
                                 const void *params) {
    qn_call by_group = *call;
    const qn_mem ranges = by_group.arg[QN_EPILOGUE_RANGE] = qn_gpu_group_ranges(script, call, groups);
    qn_script_add_places(script, entry, groups, by_group.arg, params);
    qn_gpu_join_ranges(script, call, ranges, groups);
}

void qn_gpu_lower_observe(qn_script *script, const qn_call *call) {
    qn_mem x = call->arg[QN_OBSERVE_X];
    qn_index count = (qn_index)call->params.observe.count;
    if (count > VALUES_FOR_ONE_GROUP) {
        const qn_index groups = groups_for_unrolled_loads(script, count);
        const qn_mem pairs = qn_script_keep(script, 2 * (size_t)groups);
        QN_LAUNCH(script, observe, groups, .ranges = pairs, .x = x,
                  .p = {count, x.offset % sizeof(qn_quad) ? 0 : count / 4});
        x = pairs;
        count = 2 * groups;
    }
    QN_LAUNCH(script, join_ranges, 1, .range = call->arg[QN_OBSERVE_RANGE], .x = x, .p = {(int)count});
}

void qn_gpu_lower_update_range(qn_script *script, const qn_call *call) {
    QN_LAUNCH_CALL(script, update_range, 1, call, call->params.update_range);
}

void qn_gpu_lower_dynamic_range(qn_script *script, const qn_call *call) {
    QN_LAUNCH_CALL(script, dynamic_range, 1, call, call->params.dynamic_range);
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
    const bool in_quads = p->length % 4 == 0 && call->arg[QN_WEIGHT_SCALE_W].offset % sizeof(qn_quad) == 0;
    const size_t items = (size_t)p->length / (in_quads ? 4 : 1);
    /* Threads for half as many quads, so that each has enough to make up for the barriers. */
    qn_weight_scale_job job = {*p, qn_gpu_columns(script, (size_t)p->rows, in_quads ? qn_parts(items, 2) : items, 0),
                               in_quads};
    job.columns.length = job.columns.span = (qn_index)items;
    QN_LAUNCH_CALL(script, weight_scale, qn_groups_for_columns(script, &job.columns), call, job);
}

/* Whether the elements divide into items of that size. `offsets` has the bits of those of all arrays of bytes. */
static bool divide_by_scale(qn_scaled_items_job *job, const qn_quantize_params *p, int size, qn_mem floats,
                            size_t offsets) {
    const int run = p->channels > 1 ? p->inner : p->count;
    if ((p->code_type != QN_CODE_U8 && p->code_type != QN_CODE_I8) || run % size != 0 ||
        floats.offset % sizeof(qn_quad) != 0 || offsets % (size_t)size != 0)
        return false;
    *job = (qn_scaled_items_job){(qn_index)(p->count / size), qn_gpu_divisor((qn_index)(run / size)),
                                 qn_gpu_divisor((qn_index)p->channels), p->code_type == QN_CODE_I8, p->bounds};
    return true;
}

void qn_gpu_lower_quantize(qn_script *script, const qn_call *call) {
    const qn_quantize_params *p = &call->params.quantize;
    const qn_mem *arg = call->arg, y = arg[QN_EPILOGUE_Y], mask = arg[QN_EPILOGUE_MASK], x = arg[QN_QUANTIZE_X];
    qn_scaled_items_job job;
    if (p->channels > 1 && divide_by_scale(&job, p, sizeof(qn_quad), x, y.offset | mask.offset)) {
        QN_LAUNCH(script, quantize_runs, qn_groups_for_items(script, job.items), .y = y, .mask = mask,
                  .scale = arg[QN_EPILOGUE_SCALE], .zero = arg[QN_EPILOGUE_ZERO], .x = x, .p = job);
        return;
    }
    const bool is_wide = p->channels == 1 && p->code_type != QN_CODE_I32 && x.offset % sizeof(qn_quad) == 0 &&
                         (y.offset | mask.offset) % 4 == 0;
    const qn_index groups =
        is_wide ? groups_for_unrolled_loads(script, (size_t)p->count) : qn_groups_for_items(script, (size_t)p->count);
    qn_gpu_launch_with_epilogue(script, is_wide ? QN_ENTRY_quantize_wide : QN_ENTRY_quantize, groups, call, p);
}

void qn_gpu_lower_dequantize(qn_script *script, const qn_call *call) {
    const qn_quantize_params *p = &call->params.quantize;
    qn_scaled_items_job job;
    if (divide_by_scale(&job, p, 4, call->arg[QN_DEQUANTIZE_Y], call->arg[QN_DEQUANTIZE_X].offset))
        QN_LAUNCH_CALL(script, dequantize_wide, groups_for_unrolled_loads(script, (size_t)p->count), call, job);
    else
        QN_LAUNCH_CALL(script, dequantize, qn_groups_for_items(script, (size_t)p->count), call, *p);
}

void qn_gpu_lower_lookup(qn_script *script, const qn_call *call) {
    QN_LAUNCH_CALL(script, lookup, qn_groups_for_items(script, (size_t)call->params.lookup.count), call,
                   call->params.lookup);
}

void qn_gpu_lower_lookup_grad(qn_script *script, const qn_call *call) {
    QN_LAUNCH_CALL(script, lookup_grad, qn_groups_for_items(script, (size_t)call->params.lookup.count), call,
                   call->params.lookup);
}

void qn_gpu_lower_qbinary(qn_script *script, const qn_call *call) {
    qn_qbinary_job job = {call->params.qbinary, qn_gpu_walk_count(&call->params.qbinary.walk)};
    job.qbinary.walk = qn_gpu_simplify_walk(&job.qbinary.walk, 2);
    const qn_index groups = qn_groups_for_items(script, job.count);
    QN_LAUNCH_WITH_EPILOGUE(script, qbinary, groups, call, job);
}
