/* quantize, dequantize and qbinary. */
#include <math.h>

#include "cpu/stage.h"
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

static void quantize_share(const qn_cpu_job *job, const void *context, qn_cpu_share share) {
    (void)context;
    const qn_quantize_params *p = &job->params->quantize;
    const float *x = job->arg[QN_QUANTIZE_X], *scales = job->arg[QN_STAGE_SCALE];
    const int32_t *zeros = job->arg[QN_STAGE_ZERO];
    qn_cpu_stage stage = qn_cpu_stage_of(job, p->bounds, share);
    stage.code_type = p->code_type;
    for (int first = share.begin; first < share.end;) {
        const channel_run run = run_at(p, first, share.end);
        const int32_t *zero = zeros ? zeros + run.channel : NULL;
        stage.scale = scales[run.channel];
        stage.zero = zero ? (float)*zero : 0;
        if (run.each)
            job->level->quantize_each(&stage, first, run.count, x + first, scales + run.channel, zero);
        else
            job->level->quantize(&stage, first, run.count, x + first);
        first += run.count;
    }
}

static void run_quantize(const qn_cpu_job *job) {
    qn_cpu_write_range(job, qn_cpu_run_elements(job, job->params->quantize.count, 0.8, quantize_share, NULL));
}

const qn_cpu_kernel qn_cpu_quantize = {.run = run_quantize};

static void dequantize_share(const qn_cpu_job *job, const void *context, qn_cpu_share share) {
    (void)context;
    const qn_quantize_params *p = &job->params->quantize;
    const ptrdiff_t code_bytes = p->code_type == QN_CODE_U8 || p->code_type == QN_CODE_I8 ? 1 : 4;
    const float *scales = job->arg[QN_DEQUANTIZE_SCALE];
    const int32_t *zeros = job->arg[QN_DEQUANTIZE_ZERO];
    for (int first = share.begin; first < share.end;) {
        const channel_run run = run_at(p, first, share.end);
        float *y = (float *)job->arg[QN_DEQUANTIZE_Y] + first;
        const char *x = (const char *)job->arg[QN_DEQUANTIZE_X] + first * code_bytes;
        const int32_t *zero = zeros ? zeros + run.channel : NULL;
        if (run.each)
            job->level->dequantize_each(y, x, p->code_type, run.count, scales + run.channel, zero);
        else
            job->level->dequantize(y, x, p->code_type, run.count, scales[run.channel], zero ? *zero : 0);
        first += run.count;
    }
}

static void run_dequantize(const qn_cpu_job *job) {
    qn_cpu_run_elements(job, job->params->quantize.count, 0.4, dequantize_share, NULL);
}

const qn_cpu_kernel qn_cpu_dequantize = {.run = run_dequantize};

typedef struct binary_context {
    qn_cpu_route a, b;
    qn_cpu_binary binary;
} binary_context;

static void binary_share(const qn_cpu_job *job, const void *context, qn_cpu_share share) {
    enum { PIECE = 8192 };
    const binary_context *c = context;
    const qn_cpu_stage stage = qn_cpu_stage_of(job, job->params->qbinary.bounds, share);
    _Alignas(QN_CPU_CACHE_LINE) uint8_t buffers[2][PIECE];
    for (int first = share.begin, count = 0; first < share.end; first += count) {
        count = QN_MIN(PIECE, share.end - first);
        const uint8_t *a = qn_cpu_gather(&c->a, buffers[0], job->arg[QN_QBINARY_A], 1, first, count);
        const uint8_t *b = qn_cpu_gather(&c->b, buffers[1], job->arg[QN_QBINARY_B], 1, first, count);
        job->level->combine_codes(&stage, first, count, a, b, &c->binary);
    }
}

static qn_cpu_binary binary_of(const qn_cpu_job *job) {
    const float a_scale = qn_cpu_float_arg(job, QN_QBINARY_A_SCALE),
                b_scale = qn_cpu_float_arg(job, QN_QBINARY_B_SCALE);
    const float scale = qn_cpu_float_arg(job, QN_STAGE_SCALE), zero = (float)qn_cpu_int_arg(job, QN_STAGE_ZERO);
    qn_cpu_binary binary = {
        .op = job->params->qbinary.op,
        .a_ratio = a_scale / scale,
        .b_ratio = b_scale / scale,
        .ratio = a_scale * b_scale / scale,
        .a_zero = qn_cpu_int_arg(job, QN_QBINARY_A_ZERO),
        .b_zero = qn_cpu_int_arg(job, QN_QBINARY_B_ZERO),
    };
    binary.offset = zero - fmaf(binary.a_ratio, (float)binary.a_zero, binary.b_ratio * (float)binary.b_zero);
    return binary;
}

static void run_qbinary(const qn_cpu_job *job) {
    const qn_walk *walk = &job->params->qbinary.walk;
    const binary_context c = {qn_cpu_route_of(walk, 0, QN_CPU_DENSE), qn_cpu_route_of(walk, 1, QN_CPU_DENSE),
                              binary_of(job)};
    qn_cpu_write_range(job, qn_cpu_run_elements(job, c.a.count, 0.7, binary_share, &c));
}

const qn_cpu_kernel qn_cpu_qbinary = {.run = run_qbinary};
