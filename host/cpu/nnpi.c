/* The kernels of NNP-I's arithmetic. They emulate an accelerator, so they are threaded but not vectorized. */
#include "cpu/scalar.h"
#include "cpu/stage.h"

enum { PIECE = 1024, CYCLES = 30 };

static void quantize_share(const qn_cpu_job *job, const void *context, qn_cpu_share share) {
    (void)context;
    const qn_nnpi_quantize_params *p = &job->params->nnpi_quantize;
    const qn_cpu_stage stage = qn_cpu_stage_of(job, p->bounds, share);
    const float *x = job->arg[QN_QUANTIZE_X];
    float snapped[PIECE];
    for (int first = share.begin, count = 0; first < share.end; first += count) {
        count = QN_MIN(PIECE, share.end - first);
        for (int i = 0; i < count; i++)
            snapped[i] = qn_nnpi_steps(x[first + i], stage.scale, stage.zero, p->in_float) * stage.scale;
        job->level->quantize(&stage, first, count, snapped);
    }
}

static void run_quantize(const qn_cpu_job *job) {
    qn_cpu_write_range(job, qn_cpu_run_elements(job, job->params->nnpi_quantize.count, CYCLES, quantize_share, NULL));
}

const qn_cpu_kernel qn_cpu_nnpi_quantize = {.run = run_quantize};

static void requantize_share(const qn_cpu_job *job, const void *context, qn_cpu_share share) {
    (void)context;
    const qn_nnpi_requantize_params *p = &job->params->nnpi_requantize;
    const qn_cpu_stage stage = qn_cpu_stage_of(job, p->bounds, share);
    const qn_nnpi_multiplier multiplier = qn_nnpi_multiplier_of(
        qn_cpu_float_arg(job, QN_REQUANTIZE_X_SCALE), qn_cpu_float_arg(job, QN_REQUANTIZE_W_SCALE), stage.scale);
    const int32_t x_zero = qn_cpu_int_arg(job, QN_REQUANTIZE_X_ZERO),
                  w_zero = qn_cpu_int_arg(job, QN_REQUANTIZE_W_ZERO);
    const int32_t *sums = job->arg[QN_REQUANTIZE_SUMS];
    float snapped[PIECE];
    for (int row = share.begin; row < share.end; row++) {
        const uint8_t *x = (const uint8_t *)job->arg[QN_REQUANTIZE_X] + row * p->length;
        uint32_t row_sum = 0;
        for (int i = 0; i < p->length; i++) row_sum += x[i] - (uint32_t)x_zero;
        for (int first = row * p->columns, end = first + p->columns, count = 0; first < end; first += count) {
            count = QN_MIN(PIECE, end - first);
            for (int i = 0; i < count; i++)
                snapped[i] = qn_nnpi_scaled(sums[first + i], w_zero, row_sum, multiplier) * stage.scale;
            job->level->quantize(&stage, first, count, snapped);
        }
    }
}

static void run_requantize(const qn_cpu_job *job) {
    const qn_nnpi_requantize_params *p = &job->params->nnpi_requantize;
    const qn_cpu_split split = qn_cpu_divide(job->threads, p->rows, 1, 0.2 * p->length + 4.0 * p->columns);
    qn_cpu_write_range(job, qn_cpu_run(job, split, requantize_share, NULL));
}

const qn_cpu_kernel qn_cpu_nnpi_requantize = {.run = run_requantize};

static void dequantize_share(const qn_cpu_job *job, const void *context, qn_cpu_share share) {
    (void)context;
    float *y = job->arg[QN_DEQUANTIZE_Y];
    const uint8_t *x = job->arg[QN_DEQUANTIZE_X];
    const float inverse = 1 / qn_cpu_float_arg(job, QN_DEQUANTIZE_SCALE),
                zero = (float)qn_cpu_int_arg(job, QN_DEQUANTIZE_ZERO);
    for (int i = share.begin; i < share.end; i++) y[i] = ((float)x[i] - zero) / inverse;
}

static void run_dequantize(const qn_cpu_job *job) {
    qn_cpu_run_elements(job, job->params->nnpi.count, 1, dequantize_share, NULL);
}

const qn_cpu_kernel qn_cpu_nnpi_dequantize = {.run = run_dequantize};

static void swish_share(const qn_cpu_job *job, const void *context, qn_cpu_share share) {
    (void)context;
    float *y = job->arg[QN_SWISH_Y];
    const float *x = job->arg[QN_SWISH_X];
    for (int i = share.begin; i < share.end; i++) y[i] = qn_half_swish(x[i], job->arg[QN_SWISH_KNOTS]);
}

static void run_swish(const qn_cpu_job *job) {
    qn_cpu_run_elements(job, job->params->nnpi.count, 4 * CYCLES, swish_share, NULL);
}

const qn_cpu_kernel qn_cpu_nnpi_swish = {.run = run_swish};

static void run_range(const qn_cpu_job *job) {
    const float *range = job->arg[QN_NNPI_RANGE_SEEN];
    const qn_nnpi_grid grid = qn_nnpi_grid_of(range[0], range[1], job->params->nnpi_range.packed);
    *(float *)job->arg[QN_NNPI_RANGE_SCALE] = grid.scale;
    *(int32_t *)job->arg[QN_NNPI_RANGE_ZERO] = grid.zero;
}

const qn_cpu_kernel qn_cpu_nnpi_range = {.run = run_range};
