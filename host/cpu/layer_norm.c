/* layer_norm and its gradient, a row at a time. */
#include <string.h>

#include "cpu/kernel.h"

/* The parameters' gradients are summed in float over this many rows, and from there in double. */
enum { RUN_ROWS = 32 };

static void forward_share(const qn_cpu_job *job, const void *context, qn_cpu_share share) {
    (void)context;
    const qn_layer_norm_params *p = &job->params->layer_norm;
    float *y = job->arg[QN_LAYER_NORM_Y], *mean = job->arg[QN_LAYER_NORM_MEAN];
    float *inv_std = job->arg[QN_LAYER_NORM_INV_STD];
    const float *x = job->arg[QN_LAYER_NORM_X];
    for (ptrdiff_t row = share.begin; row < share.end; row++) {
        const qn_cpu_row_moments moments =
            job->level->layer_norm_row(y + row * p->length, x + row * p->length, job->arg[QN_LAYER_NORM_GAMMA],
                                       job->arg[QN_LAYER_NORM_BETA], p->length, p->epsilon);
        if (mean) mean[row] = moments.mean;
        if (inv_std) inv_std[row] = moments.inv_std;
    }
}

static void run_forward(const qn_cpu_job *job) {
    const qn_layer_norm_params *p = &job->params->layer_norm;
    qn_cpu_run(job, qn_cpu_divide(job->threads, p->rows, 1, p->length), forward_share, NULL);
}

const qn_cpu_kernel qn_cpu_layer_norm = {.run = run_forward};

typedef struct gradient_plan {
    qn_cpu_split split;
    qn_cpu_scratch runs, totals; /* for each share: dgamma, then dbeta */
} gradient_plan;

static qn_status prepare_gradient(qn_cpu_setup *setup) {
    const qn_layer_norm_params *p = &setup->call->params.layer_norm;
    gradient_plan *plan = setup->plan = qn_pool_alloc(setup->pool, 1, sizeof *plan);
    if (!plan) return QN_ERR_NO_MEMORY;
    plan->split = qn_cpu_divide(setup->threads, p->rows, 1, 2.0 * p->length);
    plan->runs = qn_cpu_reserve(setup, plan->split.shares, 2 * (size_t)p->length * sizeof(float));
    plan->totals = qn_cpu_reserve(setup, plan->split.shares, 2 * (size_t)p->length * sizeof(double));
    return QN_OK;
}

static void gradient_share(const qn_cpu_job *job, const void *context, qn_cpu_share share) {
    (void)context;
    const gradient_plan *plan = job->plan;
    const ptrdiff_t length = job->params->layer_norm.length;
    const float *dy = job->arg[QN_LAYER_NORM_GRAD_DY], *x = job->arg[QN_LAYER_NORM_GRAD_X];
    const float *mean = job->arg[QN_LAYER_NORM_GRAD_MEAN], *inv_std = job->arg[QN_LAYER_NORM_GRAD_INV_STD];
    float *dx = job->arg[QN_LAYER_NORM_GRAD_DX], *run = qn_cpu_slot(job, plan->runs, share.index);
    double *totals = qn_cpu_slot(job, plan->totals, share.index);
    memset(totals, 0, 2 * (size_t)length * sizeof *totals);
    for (ptrdiff_t first = share.begin; first < share.end; first += RUN_ROWS) {
        memset(run, 0, 2 * (size_t)length * sizeof *run);
        for (ptrdiff_t row = first; row < QN_MIN(first + RUN_ROWS, share.end); row++)
            job->level->layer_norm_grad_row(&(qn_cpu_row_gradient){.dx = dx + row * length,
                                                                   .dgamma = run,
                                                                   .dbeta = run + length,
                                                                   .dy = dy + row * length,
                                                                   .x = x + row * length,
                                                                   .gamma = job->arg[QN_LAYER_NORM_GRAD_GAMMA],
                                                                   .moments = {mean[row], inv_std[row]}},
                                            (int)length);
        for (ptrdiff_t i = 0; i < 2 * length; i++) totals[i] += run[i];
    }
}

static void join_shares(const qn_cpu_job *job, float *sums, ptrdiff_t first) {
    const gradient_plan *plan = job->plan;
    for (ptrdiff_t i = 0; i < job->params->layer_norm.length; i++) {
        double total = 0;
        for (int share = 0; share < plan->split.shares; share++)
            total += ((const double *)qn_cpu_slot(job, plan->totals, share))[first + i];
        sums[i] = (float)total;
    }
}

static void run_gradient(const qn_cpu_job *job) {
    qn_cpu_run(job, ((const gradient_plan *)job->plan)->split, gradient_share, NULL);
    join_shares(job, job->arg[QN_LAYER_NORM_GRAD_DGAMMA], 0);
    join_shares(job, job->arg[QN_LAYER_NORM_GRAD_DBETA], job->params->layer_norm.length);
}

const qn_cpu_kernel qn_cpu_layer_norm_grad = {prepare_gradient, run_gradient};
