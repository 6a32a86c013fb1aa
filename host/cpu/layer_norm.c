/* layer_norm and its gradient, a row at a time. */
#include <string.h>

#include "cpu/chain.h"

/* The parameters' gradients are summed in float over this many rows, and from there in double. */
enum { RUN_ROWS = 32 };

static void forward_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    (void)context;
    const qn_layer_norm_params *p = &job->params->layer_norm;
    float *y = job->arg.layer_norm.y, *mean = job->arg.layer_norm.mean;
    float *inv_std = job->arg.layer_norm.inv_std;
    const float *x = job->arg.layer_norm.x;
    for (ptrdiff_t row = slice.begin; row < slice.end; row++) {
        const qn_cpu_row_moments moments =
            job->level->layer_norm_row(y + row * p->length, x + row * p->length, job->arg.layer_norm.gamma,
                                       job->arg.layer_norm.beta, p->length, p->epsilon);
        if (mean) mean[row] = moments.mean;
        if (inv_std) inv_std[row] = moments.inv_std;
    }
}

static qn_status prepare_forward(qn_cpu_setup *setup) {
    const qn_layer_norm_params *p = &setup->call->params.layer_norm;
    const qn_cpu_split rows = qn_cpu_divide(setup->threads, p->rows, 1, p->length);
    const uint32_t streamed = ~(QN_ARG_BIT(QN_LAYER_NORM_GAMMA) | QN_ARG_BIT(QN_LAYER_NORM_BETA));
    return qn_cpu_plan_flow(setup, (qn_cpu_flow){forward_slice, rows, p->rows, streamed, NULL});
}

const qn_cpu_kernel qn_cpu_layer_norm = {prepare_forward, qn_cpu_run_flow};

typedef struct gradient_plan {
    qn_cpu_split split;
    qn_cpu_scratch runs, totals; /* for each slice: dgamma, then dbeta */
} gradient_plan;

static qn_status prepare_gradient(qn_cpu_setup *setup) {
    const qn_layer_norm_params *p = &setup->call->params.layer_norm;
    gradient_plan *plan = setup->plan = qn_pool_alloc(setup->pool, 1, sizeof *plan);
    if (!plan) return QN_ERR_NO_MEMORY;
    setup->can_lead = true;
    plan->split = qn_cpu_divide(setup->threads, p->rows, 1, 2.0 * p->length);
    plan->runs = qn_cpu_reserve(setup, plan->split.slices, 2 * (size_t)p->length * sizeof(float));
    plan->totals = qn_cpu_reserve(setup, plan->split.slices, 2 * (size_t)p->length * sizeof(double));
    return QN_OK;
}

static void gradient_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    (void)context;
    const gradient_plan *plan = job->plan;
    const ptrdiff_t length = job->params->layer_norm.length;
    const float *dy = job->arg.layer_norm_grad.dy, *x = job->arg.layer_norm_grad.x;
    const float *mean = job->arg.layer_norm_grad.mean, *inv_std = job->arg.layer_norm_grad.inv_std;
    float *dx = job->arg.layer_norm_grad.dx, *run = qn_cpu_slot(job, plan->runs, slice.index);
    double *totals = qn_cpu_slot(job, plan->totals, slice.index);
    memset(totals, 0, 2 * (size_t)length * sizeof *totals);
    for (ptrdiff_t first = slice.begin; first < slice.end; first += RUN_ROWS) {
        memset(run, 0, 2 * (size_t)length * sizeof *run);
        for (ptrdiff_t row = first; row < QN_MIN(first + RUN_ROWS, slice.end); row++)
            job->level->layer_norm_grad_row(&(qn_cpu_row_gradient){.dx = dx + row * length,
                                                                   .dgamma = run,
                                                                   .dbeta = run + length,
                                                                   .dy = dy + row * length,
                                                                   .x = x + row * length,
                                                                   .gamma = job->arg.layer_norm_grad.gamma,
                                                                   .moments = {mean[row], inv_std[row]}},
                                            (int)length);
        for (ptrdiff_t i = 0; i < 2 * length; i++) totals[i] += run[i];
        qn_cpu_follow(job, slice, dx + first * length, first * length,
                      (int)(QN_MIN(RUN_ROWS, slice.end - first) * length));
    }
}

static void join_slices(const qn_cpu_job *job, float *sums, ptrdiff_t first) {
    const gradient_plan *plan = job->plan;
    for (ptrdiff_t i = 0; i < job->params->layer_norm.length; i++) {
        double total = 0;
        for (int slice = 0; slice < plan->split.slices; slice++)
            total += ((const double *)qn_cpu_slot(job, plan->totals, slice))[first + i];
        sums[i] = (float)total;
    }
}

static void run_gradient(const qn_cpu_job *job) {
    qn_cpu_run(job, ((const gradient_plan *)job->plan)->split, gradient_slice, NULL);
    join_slices(job, job->arg.layer_norm_grad.dgamma, 0);
    join_slices(job, job->arg.layer_norm_grad.dbeta, job->params->layer_norm.length);
}

const qn_cpu_kernel qn_cpu_layer_norm_grad = {prepare_gradient, run_gradient};
