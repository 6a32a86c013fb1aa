/* quantize, dequantize and qbinary. */
#include <math.h>

#include "cpu/epilogue.h"
#include "cpu/walk.h"

/* Consecutive elements that share a channel or, with `each`, that step through the channels. */
typedef struct channel_run {
    int channel, count;
    bool each;
} channel_run;

static channel_run run_at(const qn_quantize_params *p, int first, int end) {
    if (p->channels == 1) return (channel_run){0, end - first, false};
    const int channel = first / p->inner % p->channels;
    if (p->inner == 1) return (channel_run){channel, QN_MIN(p->channels - channel, end - first), true};
    return (channel_run){channel, QN_MIN(p->inner - first % p->inner, end - first), false};
}

static void quantize_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    (void)context;
    const qn_quantize_params *p = &job->params->quantize;
    const float *x = job->arg.quantize.x, *scales = job->arg.epilogue.scale;
    const int32_t *zeros = job->arg.epilogue.zero;
    qn_cpu_epilogue epilogue = qn_cpu_epilogue_of(job, p->bounds, slice);
    epilogue.code_type = p->code_type;
    for (int first = slice.begin; first < slice.end;) {
        const channel_run run = run_at(p, first, slice.end);
        const int32_t *zero = zeros ? zeros + run.channel : NULL;
        epilogue.scale = scales[run.channel];
        epilogue.zero = zero ? (float)*zero : 0;
        if (run.each)
            job->level->quantize_each(&epilogue, first, run.count, x + first, scales + run.channel, zero);
        else
            job->level->quantize(&epilogue, first, run.count, x + first);
        first += run.count;
    }
}

static qn_status prepare_quantize(qn_cpu_setup *setup) {
    const uint32_t streamed = QN_ARG_BIT(QN_EPILOGUE_Y) | QN_ARG_BIT(QN_EPILOGUE_MASK) | QN_ARG_BIT(QN_QUANTIZE_X);
    qn_cpu_flow flow = qn_cpu_element_flow(setup, quantize_slice, setup->call->params.quantize.count, 0.8, streamed);
    flow.finish = qn_cpu_write_range;
    return qn_cpu_plan_flow(setup, flow);
}

const qn_cpu_kernel qn_cpu_quantize = {prepare_quantize, qn_cpu_run_flow};

static void dequantize_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    (void)context;
    const qn_quantize_params *p = &job->params->quantize;
    const ptrdiff_t code_bytes = p->code_type == QN_CODE_U8 || p->code_type == QN_CODE_I8 ? 1 : 4;
    const float *scales = job->arg.dequantize.scale;
    const int32_t *zeros = job->arg.dequantize.zero;
    for (int first = slice.begin; first < slice.end;) {
        const channel_run run = run_at(p, first, slice.end);
        float *y = job->arg.dequantize.y + first;
        const char *x = (const char *)job->arg.dequantize.x + first * code_bytes;
        const int32_t *zero = zeros ? zeros + run.channel : NULL;
        if (run.each)
            job->level->dequantize_each(y, x, p->code_type, run.count, scales + run.channel, zero);
        else
            job->level->dequantize(y, x, p->code_type, run.count, scales[run.channel], zero ? *zero : 0);
        first += run.count;
    }
}

static qn_status prepare_dequantize(qn_cpu_setup *setup) {
    const uint32_t streamed = QN_ARG_BIT(QN_DEQUANTIZE_Y) | QN_ARG_BIT(QN_DEQUANTIZE_X);
    const int count = setup->call->params.quantize.count;
    return qn_cpu_plan_flow(setup, qn_cpu_element_flow(setup, dequantize_slice, count, 0.4, streamed));
}

const qn_cpu_kernel qn_cpu_dequantize = {prepare_dequantize, qn_cpu_run_flow};

static qn_cpu_binary binary_of(const qn_cpu_job *job) {
    const float a_scale = *job->arg.qbinary.a_scale, b_scale = *job->arg.qbinary.b_scale;
    const float scale = *job->arg.epilogue.scale, zero = (float)qn_cpu_int_or_zero(job->arg.epilogue.zero);
    qn_cpu_binary binary = {
        .op = job->params->qbinary.op,
        .a_ratio = a_scale / scale,
        .b_ratio = b_scale / scale,
        .ratio = a_scale * b_scale / scale,
        .a_zero = qn_cpu_int_or_zero(job->arg.qbinary.a_zero),
        .b_zero = qn_cpu_int_or_zero(job->arg.qbinary.b_zero),
    };
    binary.offset = zero - fmaf(binary.a_ratio, (float)binary.a_zero, binary.b_ratio * (float)binary.b_zero);
    return binary;
}

static void binary_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    enum { PIECE = 8192 };
    (void)context;
    const qn_cpu_route *routes = job->plan;
    const qn_cpu_binary binary = binary_of(job);
    const qn_cpu_epilogue epilogue = qn_cpu_epilogue_of(job, job->params->qbinary.bounds, slice);
    _Alignas(QN_CPU_CACHE_LINE) uint8_t buffers[2][PIECE];
    for (int first = slice.begin, count = 0; first < slice.end; first += count) {
        count = QN_MIN(PIECE, slice.end - first);
        const uint8_t *a = qn_cpu_gather(&routes[0], buffers[0], job->arg.qbinary.a, 1, first, count);
        const uint8_t *b = qn_cpu_gather(&routes[1], buffers[1], job->arg.qbinary.b, 1, first, count);
        job->level->combine_codes(&epilogue, first, count, a, b, &binary);
    }
}

static qn_status prepare_qbinary(qn_cpu_setup *setup) {
    qn_cpu_route *routes = setup->plan = qn_pool_alloc(setup->pool, 2, sizeof *routes);
    if (!routes) return QN_ERR_NO_MEMORY;
    uint32_t streamed = QN_ARG_BIT(QN_EPILOGUE_Y) | QN_ARG_BIT(QN_EPILOGUE_MASK);
    for (int k = 0; k < 2; k++) {
        routes[k] = qn_cpu_route_of(&setup->call->params.qbinary.walk, k, QN_CPU_DENSE);
        if (qn_cpu_reads_densely(&routes[k])) streamed |= QN_ARG_BIT(k == 0 ? QN_QBINARY_A : QN_QBINARY_B);
    }
    qn_cpu_flow flow = qn_cpu_element_flow(setup, binary_slice, routes[0].count, 0.7, streamed);
    flow.finish = qn_cpu_write_range;
    return qn_cpu_plan_flow(setup, flow);
}

const qn_cpu_kernel qn_cpu_qbinary = {prepare_qbinary, qn_cpu_run_flow};
