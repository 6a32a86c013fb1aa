/* Pools, and their gradients. */
#include "gpu/fuse.h"

enum { MOST_NUMBERED_TAPS = 256, MOST_SUMMED_PIXELS = INT32_MAX / UINT8_MAX };

static size_t outputs_of(const qn_pool_params *p) {
    return (size_t)p->window.batch * (size_t)p->window.out_h * (size_t)p->window.out_w * (size_t)p->channels;
}

static size_t inputs_of(const qn_pool_params *p) {
    return (size_t)p->window.batch * (size_t)p->window.in_h * (size_t)p->window.in_w * (size_t)p->channels;
}

static bool is_maximum_of_words(const qn_pool_params *p, size_t offsets) {
    const qn_window *w = &p->window;
    return p->on_codes && p->channels % 4 == 0 && offsets % 4 == 0 && w->dilation_h == 1 && w->dilation_w == 1 &&
           (int64_t)w->kernel_h * w->kernel_w <= MOST_NUMBERED_TAPS;
}

static qn_max_pool_job job_for(const qn_pool_params *p, bool of_inputs, qn_index words) {
    const qn_window *w = &p->window;
    return (qn_max_pool_job){*w,
                             (qn_index)((of_inputs ? inputs_of(p) : outputs_of(p)) / 4 / words),
                             words,
                             qn_gpu_divisor((qn_index)p->channels / 4 / words),
                             qn_gpu_divisor((qn_index)(of_inputs ? w->in_w : w->out_w)),
                             qn_gpu_divisor((qn_index)(of_inputs ? w->in_h : w->out_h)),
                             qn_gpu_divisor((qn_index)w->stride_h),
                             qn_gpu_divisor((qn_index)w->stride_w)};
}

static void find_maxima(qn_script *script, const qn_pool_params *p, qn_mem y, qn_mem taps, qn_mem x) {
    const qn_max_pool_job job =
        job_for(p, false, ((size_t)p->channels | y.offset | x.offset) % sizeof(qn_quad) ? 1 : 4);
    QN_LAUNCH(script, max_pool, qn_groups_for_items(script, job.items), .y = y, .taps = taps, .x = x, .p = job);
}

void qn_gpu_lower_pool(qn_script *script, const qn_call *call) {
    const qn_pool_params *p = &call->params.pool;
    const qn_mem y = call->arg[QN_POOL_Y], x = call->arg[QN_POOL_X];
    if (is_maximum_of_words(p, y.offset | x.offset))
        find_maxima(script, p, y, (qn_mem){0}, x);
    else
        QN_LAUNCH_CALL(script, pool, qn_groups_for_items(script, outputs_of(p)), call, *p);
}

static bool has_fast_gradient(const qn_call *call) {
    const qn_mem *arg = call->arg;
    return is_maximum_of_words(&call->params.pool, arg[QN_POOL_GRAD_X].offset) &&
           (arg[QN_POOL_GRAD_DX].offset | arg[QN_POOL_GRAD_DY].offset) % sizeof(qn_quad) == 0;
}

/* `args` has where the result goes. */
static void spread_to_maxima(qn_script *script, const qn_call *call, qn_max_pool_grad_args args) {
    const qn_pool_params *p = &call->params.pool;
    args.dy = call->arg[QN_POOL_GRAD_DY];
    args.taps = qn_script_scratch(script, outputs_of(p) / 4);
    args.p = job_for(p, true, 1);
    find_maxima(script, p, (qn_mem){0}, args.taps, call->arg[QN_POOL_GRAD_X]);
    qn_script_add_launch(script, QN_ENTRY_max_pool_grad, qn_groups_for_items(script, args.p.items), &args);
}

void qn_gpu_lower_pool_grad(qn_script *script, const qn_call *call) {
    const qn_pool_params *p = &call->params.pool;
    if (has_fast_gradient(call))
        spread_to_maxima(script, call, (qn_max_pool_grad_args){.dx = call->arg[QN_POOL_GRAD_DX]});
    else
        QN_LAUNCH_CALL(script, pool_grad, qn_groups_for_items(script, inputs_of(p)), call, *p);
}

size_t qn_gpu_fuse_pool_grad(qn_script *script, const qn_call *const *calls, size_t count) {
    if (calls[0]->kernel != QN_KERNEL_POOL_GRAD || !has_fast_gradient(calls[0]) || script->narrowed.values.buffer)
        return 0;
    const qn_mem_region dx = qn_region_of(calls[0], QN_POOL_GRAD_DX);
    const qn_narrowing narrowing = qn_gpu_find_narrowing(dx, calls + 1, count - 1);
    if (narrowing.count == 0) return 0;
    spread_to_maxima(script, calls[0],
                     (qn_max_pool_grad_args){.dx = narrowing.needs_floats ? dx.start : (qn_mem){0},
                                             .narrowed = qn_gpu_begin_narrowing(script, &narrowing),
                                             .mask = narrowing.mask});
    return 1 + narrowing.calls_done;
}

void qn_gpu_lower_qpool(qn_script *script, const qn_call *call) {
    const qn_qpool_params *p = &call->params.qpool;
    const qn_mem *arg = call->arg;
    const size_t outputs = outputs_of(&p->pool), pixels = inputs_of(&p->pool) / outputs;
    if (!p->global || pixels > MOST_SUMMED_PIXELS ||
        ((size_t)p->pool.channels | arg[QN_QPOOL_X].offset | arg[QN_EPILOGUE_Y].offset | arg[QN_EPILOGUE_MASK].offset) %
            4) {
        QN_LAUNCH_WITH_EPILOGUE(script, qpool, qn_groups_for_items(script, outputs), call, *p);
        return;
    }
    const qn_global_qpool_job job = {qn_gpu_columns(script, outputs / 4, pixels, QN_COLUMNS_ADJACENT),
                                     qn_gpu_divisor((qn_index)p->pool.channels / 4), p->bounds};
    QN_LAUNCH_WITH_EPILOGUE(script, global_qpool, qn_groups_for_columns(script, &job.columns), call, job);
}
