/* conv_grad_weight by Winograd's method: in each plane, the product of the spread inputs and the spread dy, summed over
 * the tiles. A task is one slab over one team's blocks. There are several teams where the slabs are too few for the
 * threads, or where one long sum would round too much. Each has its own copy of dw; they are added in order. */
#include "cpu/transpose.h"
#include "cpu/winograd.h"

enum { MOST_TEAM_PIXELS = 1 << 17, MOST_TILES = 96, MOST_COLUMNS = 128, SLAB_WEIGHTS = 256 * MOST_COLUMNS };

struct qn_cpu_winograd_gradient {
    qn_cpu_tiling tiling;
    int *channel_at, tile_at[MOST_TILES];
    ptrdiff_t dy_plane, product_plane;         /* pitches */
    qn_cpu_split teams, tasks;                 /* of blocks, and of slabs by team */
    qn_cpu_scratch dw, dbias;                  /* of each team but the first, and doubles of each team */
    qn_cpu_scratch inputs, dy, products, taps; /* of each thread; dy and the products are [plane][panel] */
};

static ptrdiff_t weight_count(const qn_conv_params *conv) {
    return (ptrdiff_t)QN_CPU_TAPS * conv->in_channels * conv->out_channels;
}

qn_status qn_cpu_plan_winograd_gradient(qn_cpu_winograd_gradient **out, qn_cpu_setup *setup) {
    const qn_conv_params *conv = &setup->call->params.conv;
    qn_cpu_winograd_gradient *plan = *out = qn_pool_alloc(setup->pool, 1, sizeof *plan);
    if (!plan) return QN_ERR_NO_MEMORY;
    const int columns = conv->in_channels * MOST_COLUMNS > SLAB_WEIGHTS ? MOST_COLUMNS / 2 : MOST_COLUMNS;
    const int for_threads = qn_cpu_ceil_div(setup->threads, qn_cpu_ceil_div(conv->out_channels, columns));
    const int pixels = conv->window.batch * conv->window.out_h * conv->window.out_w;
    const int teams = for_threads * qn_cpu_ceil_div(pixels, (int64_t)for_threads * MOST_TEAM_PIXELS);
    const qn_cpu_tiling t = plan->tiling =
        qn_cpu_tile(setup->level, conv, (qn_cpu_tiling_limits){MOST_TILES, columns, sizeof(float)}, teams);
    plan->channel_at = qn_pool_alloc(setup->pool, (size_t)conv->in_channels, sizeof(int));
    if (!plan->channel_at) return QN_ERR_NO_MEMORY;
    for (int c = 0; c < conv->in_channels; c++) plan->channel_at[c] = c;
    for (int i = 0; i < t.block; i++) plan->tile_at[i] = i * t.tile_pitch;
    plan->dy_plane = qn_cpu_skewed((ptrdiff_t)t.block * t.slab, sizeof(float));
    plan->product_plane = qn_cpu_skewed((ptrdiff_t)conv->in_channels * t.slab, sizeof(float));
    plan->teams = (qn_cpu_split){t.blocks, 1, QN_MIN(teams, t.blocks)};
    const int tasks = t.slabs * plan->teams.slices, threads = QN_MIN(setup->threads, tasks);
    plan->tasks = (qn_cpu_split){tasks, 1, threads};
    plan->dw = qn_cpu_reserve(setup, plan->teams.slices - 1, sizeof(float) * weight_count(conv));
    plan->dbias = qn_cpu_reserve(setup, plan->teams.slices, sizeof(double) * conv->out_channels);
    plan->inputs = qn_cpu_reserve(setup, threads, sizeof(float) * QN_CPU_PLANES * t.plane_pitch);
    plan->dy = qn_cpu_reserve(setup, threads, sizeof(float) * QN_CPU_PLANES * plan->dy_plane);
    plan->products = qn_cpu_reserve(setup, threads, sizeof(float) * QN_CPU_PLANES * plan->product_plane);
    plan->taps = qn_cpu_reserve(setup, threads, sizeof(float) * QN_CPU_TAPS * conv->in_channels * t.panel);
    return QN_OK;
}

typedef struct task {
    const qn_cpu_winograd_gradient *plan;
    qn_cpu_input input;
    int thread, slab;
    qn_cpu_slice team;
} task;

static float *team_dw(const qn_cpu_job *job, const qn_cpu_winograd_gradient *plan, int team) {
    return team == 0 ? job->arg.conv_grad_weight.dw : qn_cpu_slot(job, plan->dw, team - 1);
}

static void spread_dy(const qn_cpu_job *job, const task *k, int block) {
    const qn_cpu_tiling *t = &k->plan->tiling;
    const int column = k->slab * t->slab, columns = qn_cpu_slab_columns(t, k->slab);
    const float *dy = job->arg.conv_grad_weight.dy + column;
    float *planes = qn_cpu_slot(job, k->plan->dy, k->thread), sums[MOST_COLUMNS] = {0};
    for (int first = 0; first < qn_cpu_block_tiles(t, block);) {
        qn_cpu_tile_row row = qn_cpu_tile_row_at(t, block, first);
        row.tiles.channels = columns;
        row.tiles.tile_pitch = t->panel;
        row.tiles.plane_pitch = k->plan->dy_plane;
        job->level->conv->spread_gradients(planes + (ptrdiff_t)first * t->panel, (ptrdiff_t)t->block * t->panel, sums,
                                           dy + row.image * row.tiles.height * row.tiles.width * row.tiles.pixel_pitch,
                                           &row.tiles);
        first += row.tiles.count;
    }
    double *dbias = (double *)qn_cpu_slot(job, k->plan->dbias, k->team.index) + column;
    for (int j = 0; j < columns; j++) dbias[j] = (block > k->team.begin ? dbias[j] : 0) + sums[j];
}

static void multiply_planes(const qn_cpu_job *job, const task *k, int block) {
    const qn_cpu_winograd_gradient *plan = k->plan;
    const qn_cpu_tiling *t = &plan->tiling;
    const float *inputs = qn_cpu_slot(job, plan->inputs, k->thread), *dy = qn_cpu_slot(job, plan->dy, k->thread);
    float *products = qn_cpu_slot(job, plan->products, k->thread);
    const int columns = qn_cpu_slab_columns(t, k->slab);
    qn_cpu_product product = {.row_at = plan->channel_at,
                              .step_at = plan->tile_at,
                              .c_stride = t->panel,
                              .rows = t->conv.in_channels,
                              .steps = qn_cpu_block_tiles(t, block),
                              .width = t->panel,
                              .accumulate = block > k->team.begin};
    for (ptrdiff_t plane = 0; plane < QN_CPU_PLANES; plane++) {
        product.a = inputs + plane * t->plane_pitch;
        for (ptrdiff_t column = 0; column < columns; column += t->panel) {
            product.b = dy + plane * plan->dy_plane + column * t->block;
            product.c = products + plane * plan->product_plane + column * product.rows;
            job->level->multiply_floats(&product);
        }
    }
}

static void collect_slab(const qn_cpu_job *job, const task *k) {
    const qn_cpu_winograd_gradient *plan = k->plan;
    const qn_cpu_tiling *t = &plan->tiling;
    const int channels = t->conv.in_channels, filter_size = QN_CPU_TAPS * channels;
    const float *products = qn_cpu_slot(job, plan->products, k->thread);
    float *taps = qn_cpu_slot(job, plan->taps, k->thread);
    float *dw = team_dw(job, plan, k->team.index) + (ptrdiff_t)k->slab * t->slab * filter_size;
    for (ptrdiff_t column = 0; column < qn_cpu_slab_columns(t, k->slab); column += t->panel) {
        job->level->conv->collect_filters(taps, products + column * channels, plan->product_plane, channels * t->panel,
                                          k->input.scale);
        qn_cpu_transpose(dw + column * filter_size, filter_size, taps,
                         (qn_cpu_matrix){filter_size, t->panel, t->panel});
    }
}

static void tasks_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    task k = *(const task *)context;
    const qn_cpu_tiling *t = &k.plan->tiling;
    const qn_cpu_spread_form form =
        job->arg.conv_grad_weight.x_scale ? QN_CPU_SPREAD_CODES_AS_FLOATS : QN_CPU_SPREAD_FLOATS;
    k.thread = slice.index;
    for (int i = slice.begin, spread = -1; i < slice.end; i++) {
        k.slab = i % t->slabs;
        k.team = qn_cpu_slice_of(k.plan->teams, i / t->slabs);
        for (int block = k.team.begin; block < k.team.end; spread = block++) {
            if (block != spread)
                qn_cpu_spread_block(job->level, t, qn_cpu_slot(job, k.plan->inputs, k.thread), k.input.x, form,
                                    k.input.zero, block);
            spread_dy(job, &k, block);
            multiply_planes(job, &k, block);
        }
        collect_slab(job, &k);
    }
}

static void add_teams_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    const qn_cpu_winograd_gradient *plan = context;
    float *dw = team_dw(job, plan, 0);
    for (int team = 1; team < plan->teams.slices; team++) {
        const float *part = team_dw(job, plan, team);
        for (int i = slice.begin; i < slice.end; i++) dw[i] += part[i];
    }
}

void qn_cpu_run_winograd_gradient(const qn_cpu_job *job, const qn_cpu_winograd_gradient *plan, qn_cpu_input input) {
    const qn_conv_params *conv = &plan->tiling.conv;
    qn_cpu_run(job, plan->tasks, tasks_slice, &(task){.plan = plan, .input = input});
    qn_cpu_run_elements(job, (int)weight_count(conv), 0.3 * (plan->teams.slices - 1), add_teams_slice, plan);
    float *dbias = job->arg.conv_grad_weight.dbias;
    for (int c = 0; dbias && c < conv->out_channels; c++) {
        double sum = 0;
        for (int team = 0; team < plan->teams.slices; team++)
            sum += ((const double *)qn_cpu_slot(job, plan->dbias, team))[c];
        dbias[c] = (float)sum;
    }
}
