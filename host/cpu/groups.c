/* Kernels on matrices whose rows fall into groups. Each thread takes whole rows. */
#include "cpu/group_routines.h"
#include "cpu/kernel.h"

static void run_rows(const qn_cpu_job *job, double element_cycles, qn_cpu_work *work) {
    const qn_groups_params *p = &job->params->groups;
    qn_cpu_run(job, qn_cpu_divide(job->threads, p->rows, 1, element_cycles * p->length), work, NULL);
}

static void quantize_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    (void)context;
    const qn_groups_params *p = &job->params->groups;
    const qn_quantize_groups_arguments *arg = &job->arg.quantize_groups;
    for (ptrdiff_t row = slice.begin; row < slice.end; row++) {
        const ptrdiff_t i = row * p->length, g = row * QN_GROUPS_IN_ROW(p);
        job->level->groups->quantize(arg->codes + i, arg->mask ? arg->mask + i : NULL, arg->x + i, arg->scale + g,
                                     arg->zero + g, p);
    }
}

static void run_quantize(const qn_cpu_job *job) { run_rows(job, 0.8, quantize_slice); }

const qn_cpu_kernel qn_cpu_quantize_groups = {.run = run_quantize};

/* Gives each code a byte. The compiler vectorizes these loops. */
static void unpack(uint8_t *restrict codes, const uint8_t *restrict packed, ptrdiff_t bytes, int bits) {
    for (ptrdiff_t i = 0; bits == 4 && i < bytes; i++) {
        codes[2 * i] = packed[i] & 15;
        codes[2 * i + 1] = packed[i] >> 4;
    }
    for (ptrdiff_t i = 0; bits == 2 && i < bytes; i++)
        for (int k = 0; k < 4; k++) codes[4 * i + k] = packed[i] >> 2 * k & 3;
}

static void dequantize_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    (void)context;
    const qn_groups_params *p = &job->params->groups;
    const qn_dequantize_groups_arguments *arg = &job->arg.dequantize_groups;
    uint8_t *unpacked = qn_cpu_slot(job, *(const qn_cpu_scratch *)job->plan, slice.index);
    for (ptrdiff_t row = slice.begin; row < slice.end; row++) {
        const ptrdiff_t g = row * QN_GROUPS_IN_ROW(p);
        const uint8_t *codes = arg->codes + row * p->row_bytes;
        unpack(unpacked, codes, qn_cpu_ceil_div((int64_t)p->length * p->bits, 8), p->bits);
        job->level->groups->dequantize(arg->y + row * p->length, p->bits == 8 ? codes : unpacked,
                                       arg->scale ? arg->scale + g : NULL, arg->zero ? arg->zero + g : NULL, p);
    }
}

static qn_status prepare_dequantize(qn_cpu_setup *setup) {
    enum { MOST_CODES_IN_BYTE = 4 };
    qn_cpu_scratch *unpacked = setup->plan = qn_pool_alloc(setup->pool, 1, sizeof *unpacked);
    if (!unpacked) return QN_ERR_NO_MEMORY;
    *unpacked = qn_cpu_reserve(setup, setup->threads, (size_t)setup->call->params.groups.length + MOST_CODES_IN_BYTE);
    return QN_OK;
}

static void run_dequantize(const qn_cpu_job *job) { run_rows(job, 0.5, dequantize_slice); }

const qn_cpu_kernel qn_cpu_dequantize_groups = {prepare_dequantize, run_dequantize};

static void scale_grad_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    (void)context;
    const qn_groups_params *p = &job->params->groups;
    const qn_group_scale_grad_arguments *arg = &job->arg.group_scale_grad;
    for (ptrdiff_t row = slice.begin; row < slice.end; row++) {
        const ptrdiff_t i = row * p->length, g = row * QN_GROUPS_IN_ROW(p);
        job->level->groups->sum_slopes(arg->y + g, arg->dy + i, arg->codes + i, arg->zero + g, p);
    }
}

static void run_scale_grad(const qn_cpu_job *job) { run_rows(job, 0.8, scale_grad_slice); }

const qn_cpu_kernel qn_cpu_group_scale_grad = {.run = run_scale_grad};

static void round_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    (void)context;
    const qn_groups_params *p = &job->params->groups;
    for (ptrdiff_t row = slice.begin; row < slice.end; row++)
        job->level->groups->round(job->arg.round_groups.y + row * p->length, job->arg.round_groups.x + row * p->length,
                                  p);
}

static void run_round(const qn_cpu_job *job) { run_rows(job, 1, round_slice); }

const qn_cpu_kernel qn_cpu_round_groups = {.run = run_round};
