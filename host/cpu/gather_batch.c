/* gather_batch, in blocks of positions whose channels stay in the cache together. */
#include <string.h>

#include "cpu/kernel.h"

enum { BLOCK = 512 };

/* Inlined, so that a constant size makes each copy one move. */
static inline void convert_block(const qn_cpu_job *job, ptrdiff_t pick, ptrdiff_t first, ptrdiff_t size) {
    const qn_gather_batch_params *p = &job->params->gather_batch;
    const qn_gather_batch_arguments *arg = &job->arg.gather_batch;
    const ptrdiff_t channels = p->channels, area = p->area, count = QN_MIN(area - first, BLOCK);
    const ptrdiff_t x_size = p->tables ? 1 : size, sample = arg->indices ? arg->indices[pick] : pick;
    const ptrdiff_t x_step = (p->x_channels_last ? channels : 1) * x_size;
    const ptrdiff_t y_step = (p->y_channels_last ? channels : 1) * size;
    for (ptrdiff_t c = 0; c < channels; c++) {
        const uint8_t *x = (const uint8_t *)arg->x + first * x_step +
                           (sample * channels * area + c * (p->x_channels_last ? 1 : area)) * x_size;
        char *y =
            (char *)arg->y + first * y_step + (pick * channels * area + c * (p->y_channels_last ? 1 : area)) * size;
        if (p->tables) {
            const char *table = (const char *)arg->tables + c % p->tables * QN_TABLE_LEVELS * size;
            for (ptrdiff_t i = 0; i < count; i++) memcpy(y + i * y_step, table + x[i * x_step] * size, (size_t)size);
        } else {
            for (ptrdiff_t i = 0; i < count; i++) memcpy(y + i * y_step, x + i * x_step, (size_t)size);
        }
    }
}

static void convert_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    (void)context;
    const qn_gather_batch_params *p = &job->params->gather_batch;
    const ptrdiff_t blocks = qn_cpu_ceil_div(p->area, BLOCK);
    for (ptrdiff_t i = slice.begin; i < slice.end; i++) {
        if (p->element_size == sizeof(float))
            convert_block(job, i / blocks, i % blocks * BLOCK, sizeof(float));
        else
            convert_block(job, i / blocks, i % blocks * BLOCK, p->element_size);
    }
}

static void run(const qn_cpu_job *job) {
    const qn_gather_batch_params *p = &job->params->gather_batch;
    const int blocks = p->picks * qn_cpu_ceil_div(p->area, BLOCK);
    qn_cpu_run(job, qn_cpu_divide(job->threads, blocks, 1, (double)p->channels * QN_MIN(p->area, BLOCK)), convert_slice,
               NULL);
}

const qn_cpu_kernel qn_cpu_gather_batch = {.run = run};
