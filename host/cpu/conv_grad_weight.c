/* conv_grad_weight: the product of a convolution with its two tables exchanged. A row is one weight of a filter, a step
 * is one output pixel, and dy is the packed operand.
 *
 * Threads form teams. Each team takes some blocks and sums them into its own copy of dw; its members divide the
 * panels. The copies are added in order at the end. */
#include "cpu/convolver.h"
#include "cpu/fixed_point.h"
#include "cpu/paired_gradient.h"
#include "cpu/transpose.h"
#include "cpu/winograd.h"

/* A run's panel of dy, and the lines of x that a tile reads, stay in the first-level cache. */
enum { BLOCK_PIXELS = 256, RUN_PIXELS = 128 };

typedef struct grad_weight_plan {
    qn_cpu_winograd_gradient *winograd;
    qn_cpu_fixed_gradient *fixed;
    qn_cpu_large_gemm *gemm; /* one of these three, or else the rest */
    qn_conv_params conv;
    qn_cpu_patches patches;
    qn_cpu_panels panels;
    qn_cpu_multiply *multiply;
    int filter_size, *weight_at, *pixel_at;
    qn_cpu_split teams, members; /* of blocks, and of panels */
    qn_cpu_scratch dw, dbias;    /* of each team: [panel][weight][padded] floats, and doubles by channel */
    qn_cpu_scratch staging, dy;  /* of each thread */
} grad_weight_plan;

/* Each member of a team stages the same input for itself, which is wasted work. So a team has several members only
 * where a copy of dw for every thread would not stay in cache, or where there are fewer blocks than threads. */
static void form_teams(grad_weight_plan *plan, int threads) {
    enum { SMALL_DW = 64 * 1024 };
    const qn_window *w = &plan->conv.window;
    const double dw_size = (double)plan->panels.padded * plan->filter_size;
    const double cycles = (double)w->batch * w->out_h * w->out_w * (dw_size / 16 + plan->conv.out_channels);
    const int blocks = plan->patches.blocks, panels = plan->panels.count;
    threads = qn_cpu_divide(threads, threads, 1, cycles / threads).slices;
    const double wanted = QN_MAX(dw_size / SMALL_DW, (double)threads / blocks);
    int members = (int)QN_MAX(QN_MIN(wanted, QN_MIN(threads, panels)), 1);
    while (threads % members != 0 && threads / members < blocks) members--;
    plan->members = (qn_cpu_split){panels, 1, members};
    plan->teams = (qn_cpu_split){blocks, 1, QN_MIN(threads / members, blocks)};
}

static qn_status prepare_grad_weight(qn_cpu_setup *setup) {
    grad_weight_plan *plan = setup->plan = qn_pool_alloc(setup->pool, 1, sizeof *plan);
    if (!plan) return QN_ERR_NO_MEMORY;
    if (qn_cpu_suits_winograd(setup->level, &setup->call->params.conv))
        return qn_cpu_plan_winograd_gradient(&plan->winograd, setup);
    QN_TRY(qn_cpu_plan_fixed_gradient(&plan->fixed, setup));
    if (plan->fixed) return QN_OK;
    QN_TRY(qn_cpu_plan_paired_gradient(&plan->gemm, setup));
    if (plan->gemm) return QN_OK;
    plan->conv = qn_cpu_reshape_conv(&setup->call->params.conv);
    const qn_window *w = &plan->conv.window;
    const bool on_codes = setup->call->arg[QN_CONV_GRAD_WEIGHT_X_SCALE].buffer != NULL;
    qn_cpu_patches *patches = &plan->patches;
    *patches = qn_cpu_conv_patches(&plan->conv, on_codes ? QN_CPU_DEQUANTIZED : QN_CPU_FLOATS);
    patches->spreads_lines = true;
    patches->block_positions = BLOCK_PIXELS;
    QN_TRY(qn_cpu_plan_patches(patches, setup->threads));
    QN_TRY(qn_cpu_cut_panels(&plan->panels, setup, qn_cpu_forward_groups(&plan->conv)));
    const qn_cpu_filter_layout layout = qn_cpu_lay_out_filter(&plan->conv, false, 1);
    plan->filter_size = layout.runs * layout.length;
    plan->weight_at = qn_cpu_filter_offsets(setup->pool, &plan->conv, patches, layout);
    plan->pixel_at = qn_cpu_position_offsets(setup->pool, patches, w->out_h, w->out_w);
    if (!plan->weight_at || !plan->pixel_at) return QN_ERR_NO_MEMORY;
    plan->multiply =
        qn_cpu_is_depthwise(&plan->conv) ? setup->level->multiply_float_lanes : setup->level->multiply_floats;
    form_teams(plan, setup->threads);
    const int teams = plan->teams.slices, threads = teams * plan->members.slices;
    plan->dw = qn_cpu_reserve(setup, teams, plan->panels.padded * plan->filter_size * sizeof(float));
    plan->dbias = qn_cpu_reserve(setup, teams, (size_t)plan->conv.out_channels * sizeof(double));
    plan->staging = qn_cpu_reserve(setup, threads, patches->staging_bytes);
    plan->dy =
        qn_cpu_reserve(setup, threads, (size_t)RUN_PIXELS * QN_CPU_PANEL_VECTORS * setup->level->lanes * sizeof(float));
    return QN_OK;
}

static float *team_panel(const qn_cpu_job *job, int team, const qn_cpu_panel *panel) {
    const grad_weight_plan *plan = job->plan;
    return (float *)qn_cpu_slot(job, plan->dw, team) + (ptrdiff_t)panel->padded_first * plan->filter_size;
}

/* Some pixels of one staged block. */
typedef struct pixel_run {
    const float *x, *dy;
    int first, count;
    bool accumulate; /* false for a team's first */
} pixel_run;

static void add_run(const qn_cpu_job *job, int thread, const qn_cpu_panel *panel, pixel_run run) {
    const grad_weight_plan *plan = job->plan;
    const int team = thread / plan->members.slices, channels = plan->conv.out_channels;
    float *packed = qn_cpu_slot(job, plan->dy, thread), sums[QN_CPU_PANEL_VECTORS * QN_CPU_MAX_LANES];
    const float *dy = run.dy + (ptrdiff_t)run.first * channels + panel->first;
    job->level->pack_rows(packed, sums, dy, (qn_cpu_matrix){run.count, panel->width, channels});
    double *dbias = (double *)qn_cpu_slot(job, plan->dbias, team) + panel->first;
    for (int j = 0; j < panel->width; j++) dbias[j] = (run.accumulate ? dbias[j] : 0) + sums[j];
    plan->multiply(&(qn_cpu_product){
        .a = run.x + panel->channel,
        .b = packed,
        .row_at = plan->weight_at,
        .step_at = plan->pixel_at + run.first,
        .c = team_panel(job, team, panel),
        .c_stride = panel->padded,
        .rows = plan->filter_size,
        .steps = run.count,
        .width = panel->padded,
        .accumulate = run.accumulate,
    });
}

static void grad_weight_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice thread) {
    const qn_cpu_input *input = context;
    const grad_weight_plan *plan = job->plan;
    const float *dy = job->arg.conv_grad_weight.dy;
    const qn_cpu_slice team = qn_cpu_slice_of(plan->teams, thread.index / plan->members.slices);
    const qn_cpu_slice member = qn_cpu_slice_of(plan->members, thread.index % plan->members.slices);
    void *staging = qn_cpu_slot(job, plan->staging, thread.index);
    qn_cpu_clear_staging(&plan->patches, staging, *input);
    for (int i = team.begin; i < team.end; i++) {
        const qn_cpu_block block = qn_cpu_block_at(&plan->patches, i);
        const int pixels = qn_cpu_block_pixels(&plan->patches, block);
        const int length = qn_cpu_ceil_div(pixels, qn_cpu_ceil_div(pixels, RUN_PIXELS));
        pixel_run run = {
            .x = qn_cpu_stage_block(job->level, &plan->patches, staging, *input, block),
            .dy = dy + qn_cpu_block_start(&plan->patches, block) * plan->conv.out_channels,
        };
        for (int k = member.begin; k < member.end; k++) {
            for (run.first = 0; run.first < pixels; run.first += length) {
                run.count = QN_MIN(length, pixels - run.first);
                run.accumulate = i > team.begin || run.first > 0;
                add_run(job, thread.index, &plan->panels.at[k], run);
            }
        }
    }
}

/* Adds the teams' copies of one panel, and transposes it into filters. */
static void gather_panel(const qn_cpu_job *job, const qn_cpu_panel *panel) {
    const grad_weight_plan *plan = job->plan;
    const ptrdiff_t size = plan->filter_size, padded = panel->padded;
    float *total = team_panel(job, 0, panel), *dw = job->arg.conv_grad_weight.dw + panel->first * size;
    for (int team = 1; team < plan->teams.slices; team++) {
        const float *part = team_panel(job, team, panel);
        for (ptrdiff_t i = 0; i < size * padded; i++) total[i] += part[i];
    }
    qn_cpu_transpose(dw, size, total, (qn_cpu_matrix){plan->filter_size, panel->width, padded});
    float *dbias = job->arg.conv_grad_weight.dbias;
    for (int c = panel->first; dbias && c < panel->first + panel->width; c++) {
        double sum = 0;
        for (int team = 0; team < plan->teams.slices; team++)
            sum += ((const double *)qn_cpu_slot(job, plan->dbias, team))[c];
        dbias[c] = (float)sum;
    }
}

static void gather_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    (void)context;
    for (int i = slice.begin; i < slice.end; i++)
        gather_panel(job, &((const grad_weight_plan *)job->plan)->panels.at[i]);
}

static void run_grad_weight(const qn_cpu_job *job) {
    const grad_weight_plan *plan = job->plan;
    const float *scale = job->arg.conv_grad_weight.x_scale;
    const int32_t *zero = job->arg.conv_grad_weight.x_zero;
    const qn_cpu_input input = {job->arg.conv_grad_weight.x, scale ? *scale : 1, zero ? *zero : 0, false};
    if (plan->winograd) {
        qn_cpu_run_winograd_gradient(job, plan->winograd, input);
        return;
    }
    if (plan->fixed) {
        qn_cpu_run_fixed_gradient(job, plan->fixed);
        return;
    }
    if (plan->gemm) {
        qn_cpu_run_paired_gradient(job, plan->gemm);
        return;
    }
    const int threads = plan->teams.slices * plan->members.slices;
    qn_cpu_run(job, (qn_cpu_split){threads, 1, threads}, grad_weight_slice, &input);
    const double panel_cycles = (double)plan->filter_size * plan->panels.at[0].padded * plan->teams.slices;
    qn_cpu_run(job, qn_cpu_divide(job->threads, plan->panels.count, 1, panel_cycles), gather_slice, NULL);
}

const qn_cpu_kernel qn_cpu_conv_grad_weight = {prepare_grad_weight, run_grad_weight};
