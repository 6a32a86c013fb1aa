/* gemm and gemm_stack: b is packed, and a is read where it lies, in either orientation. */
#include "cpu/large_gemm.h"
#include "cpu/panels.h"

/* A larger b that is no constant is packed a panel at a time, as in a stack, so that there is no second copy of it. */
enum { BLOCK_ROWS = 2 * QN_CPU_TILE_MULTIPLE, MOST_FLOATS_PACKED_AT_ONCE = 1 << 21 };

typedef struct gemm_plan {
    qn_cpu_large_gemm *large; /* or else the rest */
    qn_gemm_params shape;
    qn_cpu_panels panels;
    int row_at[BLOCK_ROWS], *step_at;
    qn_cpu_split split;
    qn_cpu_packed b;          /* of one product, whose slices are (block of rows, panel) pairs */
    qn_cpu_scratch own_panel; /* of a stack, whose slices are (product, panel) pairs */
    bool is_stack;
} gemm_plan;

static qn_status prepare_shape(qn_cpu_setup *setup, const qn_gemm_params *p) {
    gemm_plan *plan = setup->plan = qn_pool_alloc(setup->pool, 1, sizeof *plan);
    if (!plan) return QN_ERR_NO_MEMORY;
    plan->shape = *p;
    QN_TRY(qn_cpu_cut_panels(&plan->panels, setup, (qn_cpu_groups){.count = 1, .columns = p->n}));
    plan->step_at = qn_pool_alloc(setup->pool, (size_t)p->k, sizeof(int));
    if (!plan->step_at) return QN_ERR_NO_MEMORY;
    for (int i = 0; i < QN_MIN(BLOCK_ROWS, p->m); i++) plan->row_at[i] = p->transpose_a ? i : i * p->k;
    for (int k = 0; k < p->k; k++) plan->step_at[k] = p->transpose_a ? k * p->m : k;
    return QN_OK;
}

static void pack_panel(float *packed, const float *b, const qn_cpu_panel *panel, const qn_gemm_params *p) {
    const ptrdiff_t step_stride = p->transpose_b ? 1 : p->n, column_stride = p->transpose_b ? p->k : 1;
    qn_cpu_pack_floats(packed, panel, p->k,
                       (qn_cpu_strided){b + panel->first * column_stride, step_stride, column_stride}, p->alpha);
}

/* The block of y that starts at `row`, in one panel. */
static void multiply_block(const qn_cpu_job *job, float *y, const float *a, const float *packed,
                           const qn_cpu_panel *panel, ptrdiff_t row) {
    const gemm_plan *plan = job->plan;
    const qn_gemm_params *p = &plan->shape;
    const float *bias = job->arg.gemm.bias;
    job->level->multiply_floats(&(qn_cpu_product){
        .a = a + (p->transpose_a ? row : row * p->k),
        .b = packed,
        .row_at = plan->row_at,
        .step_at = plan->step_at,
        .initial = bias ? bias + panel->first : NULL,
        .c = y + row * p->n + panel->first,
        .c_stride = p->n,
        .rows = (int)QN_MIN(BLOCK_ROWS, p->m - row),
        .steps = p->k,
        .width = panel->width,
    });
}

static void plan_stack(qn_cpu_setup *setup, int products) {
    gemm_plan *plan = setup->plan;
    const qn_gemm_params *p = &plan->shape;
    const size_t widest = (size_t)QN_CPU_PANEL_VECTORS * setup->level->lanes;
    plan->is_stack = true;
    plan->split = qn_cpu_divide(setup->threads, products * plan->panels.count, 1, (double)p->m * p->k);
    plan->own_panel = qn_cpu_reserve(setup, plan->split.slices, widest * p->k * sizeof(float));
}

static void multiply_panel(const qn_cpu_job *job, qn_cpu_gemm_operands operands, const qn_cpu_panel *panel, int slice) {
    const gemm_plan *plan = job->plan;
    float *packed = qn_cpu_slot(job, plan->own_panel, slice);
    pack_panel(packed, operands.b, panel, &plan->shape);
    for (ptrdiff_t row = 0; row < plan->shape.m; row += BLOCK_ROWS)
        multiply_block(job, operands.y, operands.a, packed, panel, row);
}

static qn_status prepare_gemm(qn_cpu_setup *setup) {
    const qn_gemm_params *p = &setup->call->params.gemm;
    QN_TRY(prepare_shape(setup, p));
    gemm_plan *plan = setup->plan;
    /* A forward pass may need small results to all their digits, as before a logarithm. */
    const bool is_gradient = setup->call->precision == QN_PRECISION_BF16 && !setup->call->arg[QN_GEMM_BIAS].buffer;
    QN_TRY(
        qn_cpu_plan_large_gemm(&plan->large, setup, p, QN_GEMM_B, is_gradient && qn_cpu_suits_paired(setup->level, p)));
    if (plan->large) return QN_OK;
    if (!(setup->call->constant_args & QN_ARG_BIT(QN_GEMM_B)) && (int64_t)p->n * p->k > MOST_FLOATS_PACKED_AT_ONCE) {
        plan_stack(setup, 1);
        return QN_OK;
    }
    plan->split = qn_cpu_divide(setup->threads, qn_cpu_ceil_div(p->m, BLOCK_ROWS) * plan->panels.count, 1,
                                (double)QN_MIN(BLOCK_ROWS, p->m) * p->k);
    return qn_cpu_reserve_packed(&plan->b, setup, QN_GEMM_B, plan->panels.padded * p->k);
}

static float *packed_panel(const qn_cpu_job *job, const qn_cpu_panel *panel) {
    const gemm_plan *plan = job->plan;
    return qn_cpu_packed_words(job, &plan->b, (size_t)panel->padded_first * plan->shape.k);
}

static void pack_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    (void)context;
    const gemm_plan *plan = job->plan;
    for (int i = slice.begin; i < slice.end; i++)
        pack_panel(packed_panel(job, &plan->panels.at[i]), job->arg.gemm.b, &plan->panels.at[i], &plan->shape);
}

static void gemm_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    (void)context;
    const gemm_plan *plan = job->plan;
    for (int i = slice.begin; i < slice.end; i++) {
        const qn_cpu_panel *panel = &plan->panels.at[i % plan->panels.count];
        multiply_block(job, job->arg.gemm.y, job->arg.gemm.a, packed_panel(job, panel), panel,
                       (ptrdiff_t)(i / plan->panels.count) * BLOCK_ROWS);
    }
}

static void panel_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    (void)context;
    const gemm_plan *plan = job->plan;
    const qn_cpu_gemm_operands operands = {.y = job->arg.gemm.y, .a = job->arg.gemm.a, .b = job->arg.gemm.b};
    for (int i = slice.begin; i < slice.end; i++) multiply_panel(job, operands, &plan->panels.at[i], slice.index);
}

static void run_gemm(const qn_cpu_job *job) {
    gemm_plan *plan = job->plan;
    if (plan->large) {
        const qn_gemm_arguments *arg = &job->arg.gemm;
        qn_cpu_run_large_gemm(job, plan->large, (qn_cpu_gemm_operands){arg->y, arg->a, arg->b, .bias = arg->bias});
        return;
    }
    if (!plan->is_stack) qn_cpu_pack(job, &plan->b, &plan->panels, (size_t)plan->shape.k, pack_slice);
    qn_cpu_run(job, plan->split, plan->is_stack ? panel_slice : gemm_slice, NULL);
}

const qn_cpu_kernel qn_cpu_gemm = {prepare_gemm, run_gemm};

static qn_status prepare_stack(qn_cpu_setup *setup) {
    const qn_gemm_stack_params *p = &setup->call->params.gemm_stack;
    QN_TRY(prepare_shape(setup, &p->gemm));
    plan_stack(setup, p->products);
    return QN_OK;
}

static void stack_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    (void)context;
    const qn_gemm_stack_params *p = &job->params->gemm_stack;
    const gemm_plan *plan = job->plan;
    const ptrdiff_t m = p->gemm.m, n = p->gemm.n, k = p->gemm.k;
    const float *a = job->arg.gemm_stack.a, *b = job->arg.gemm_stack.b;
    for (int i = slice.begin; i < slice.end; i++) {
        const ptrdiff_t product = i / plan->panels.count;
        const qn_cpu_gemm_operands operands = {.y = job->arg.gemm_stack.y + product * m * n,
                                               .a = a + (p->shares_a ? 0 : product) * m * k,
                                               .b = b + (p->shares_b ? 0 : product) * k * n};
        multiply_panel(job, operands, &plan->panels.at[i % plan->panels.count], slice.index);
    }
}

static void run_stack(const qn_cpu_job *job) {
    qn_cpu_run(job, ((const gemm_plan *)job->plan)->split, stack_slice, NULL);
}

const qn_cpu_kernel qn_cpu_gemm_stack = {prepare_stack, run_stack};
