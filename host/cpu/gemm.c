/* gemm: b is packed, and a is read where it lies, in either orientation. */
#include "cpu/panels.h"

enum { BLOCK_ROWS = 2 * QN_CPU_TILE_MULTIPLE };

typedef struct gemm_plan {
    qn_cpu_panels panels;
    qn_cpu_packed b;
    int row_at[BLOCK_ROWS], *step_at;
    qn_cpu_split split; /* of (block of rows, panel) pairs */
} gemm_plan;

static qn_status prepare_gemm(qn_cpu_setup *setup) {
    const qn_gemm_params *p = &setup->call->params.gemm;
    gemm_plan *plan = setup->plan = qn_pool_alloc(setup->pool, 1, sizeof *plan);
    if (!plan) return QN_ERR_NO_MEMORY;
    QN_TRY(qn_cpu_cut_panels(&plan->panels, setup, (qn_cpu_groups){.count = 1, .columns = p->n}));
    QN_TRY(qn_cpu_reserve_packed(&plan->b, setup, QN_GEMM_B, plan->panels.padded * p->k));
    plan->step_at = qn_pool_alloc(setup->pool, (size_t)p->k, sizeof(int));
    if (!plan->step_at) return QN_ERR_NO_MEMORY;
    const int rows = QN_MIN(BLOCK_ROWS, p->m);
    for (int i = 0; i < rows; i++) plan->row_at[i] = p->transpose_a ? i : i * p->k;
    for (int k = 0; k < p->k; k++) plan->step_at[k] = p->transpose_a ? k * p->m : k;
    plan->split =
        qn_cpu_divide(setup->threads, qn_cpu_ceil_div(p->m, BLOCK_ROWS) * plan->panels.count, 1, (double)rows * p->k);
    return QN_OK;
}

static float *packed_panel(const qn_cpu_job *job, const qn_cpu_panel *panel) {
    const gemm_plan *plan = job->plan;
    return qn_cpu_packed_words(job, &plan->b, (size_t)panel->padded_first * job->params->gemm.k);
}

static void pack_share(const qn_cpu_job *job, const void *context, qn_cpu_share share) {
    (void)context;
    const qn_gemm_params *p = &job->params->gemm;
    const gemm_plan *plan = job->plan;
    const ptrdiff_t step_stride = p->transpose_b ? 1 : p->n, column_stride = p->transpose_b ? p->k : 1;
    for (int i = share.begin; i < share.end; i++) {
        const qn_cpu_panel *panel = &plan->panels.at[i];
        const float *b = (const float *)job->arg[QN_GEMM_B] + panel->first * column_stride;
        qn_cpu_pack_floats(packed_panel(job, panel), panel, p->k, (qn_cpu_strided){b, step_stride, column_stride},
                           p->alpha);
    }
}

static void gemm_share(const qn_cpu_job *job, const void *context, qn_cpu_share share) {
    (void)context;
    const qn_gemm_params *p = &job->params->gemm;
    const gemm_plan *plan = job->plan;
    const float *bias = job->arg[QN_GEMM_BIAS];
    for (int i = share.begin; i < share.end; i++) {
        const qn_cpu_panel *panel = &plan->panels.at[i % plan->panels.count];
        const ptrdiff_t row = (ptrdiff_t)(i / plan->panels.count) * BLOCK_ROWS;
        job->level->multiply_floats(&(qn_cpu_product){
            .a = (const float *)job->arg[QN_GEMM_A] + (p->transpose_a ? row : row * p->k),
            .b = packed_panel(job, panel),
            .row_at = plan->row_at,
            .step_at = plan->step_at,
            .initial = bias ? bias + panel->first : NULL,
            .c = (float *)job->arg[QN_GEMM_Y] + row * p->n + panel->first,
            .c_stride = p->n,
            .rows = (int)QN_MIN(BLOCK_ROWS, p->m - row),
            .steps = p->k,
            .width = panel->width,
        });
    }
}

static void run_gemm(const qn_cpu_job *job) {
    gemm_plan *plan = job->plan;
    qn_cpu_pack(job, &plan->b, &plan->panels, (size_t)job->params->gemm.k, pack_share);
    qn_cpu_run(job, plan->split, gemm_share, NULL);
}

const qn_cpu_kernel qn_cpu_gemm = {prepare_gemm, run_gemm};
