/* A band of stretches is packed, and then multiplied. A block of x's columns over the whole band stays in the
 * second-level cache while it meets every panel of dy. */
#include "cpu/fixed_point.h"

#include <math.h>

enum {
    BAND_STRETCHES = 4,
    BLOCK_COLUMNS = 128,
    FEWEST = 64, /* of rows, inputs and outputs; with fewer, packing costs more than the product saves */
    SAMPLED_RUNS = 4,
    SAMPLED_RUN = 16
};

struct qn_cpu_fixed_gradient {
    int rows, outputs, inputs;
    int stretch_rows, band_rows;
    int dy_width, padded_outputs; /* of a panel, and of all of them */
    /* A slot for each stretch of the band. */
    qn_cpu_scratch kept, scales, sums, dy, x;
};

static bool is_pointwise(const qn_conv_params *conv) {
    const qn_window *w = &conv->window;
    return conv->groups == 1 && w->kernel_h * w->kernel_w == 1 && w->stride_h * w->stride_w == 1 &&
           w->out_h == w->in_h && w->out_w == w->in_w && w->pad_top == 0 && w->pad_left == 0;
}

qn_status qn_cpu_plan_fixed_gradient(qn_cpu_fixed_gradient **out, qn_cpu_setup *setup) {
    const qn_conv_params *conv = &setup->call->params.conv;
    const int rows = conv->window.batch * conv->window.out_h * conv->window.out_w, lanes = setup->level->lanes;
    *out = NULL;
    if (!setup->may_round || !setup->call->arg[QN_CONV_GRAD_WEIGHT_X_SCALE].buffer || !is_pointwise(conv)) return QN_OK;
    if (QN_MIN(rows, QN_MIN(conv->in_channels, conv->out_channels)) < FEWEST || conv->in_channels % (2 * lanes))
        return QN_OK;
    qn_cpu_fixed_gradient *plan = *out = qn_pool_alloc(setup->pool, 1, sizeof *plan);
    if (!plan) return QN_ERR_NO_MEMORY;
    const int stretches = qn_cpu_ceil_div(rows, QN_CPU_FIXED_ROWS), slots = QN_MIN(stretches, BAND_STRETCHES);
    *plan = (qn_cpu_fixed_gradient){rows, conv->out_channels, conv->in_channels, .dy_width = 3 * lanes};
    plan->stretch_rows = 2 * qn_cpu_ceil_div(rows, 2 * (int64_t)stretches);
    plan->band_rows = slots * plan->stretch_rows;
    plan->padded_outputs = qn_cpu_ceil_div(plan->outputs, plan->dy_width) * plan->dy_width;
    plan->kept = qn_cpu_reserve(setup, slots, sizeof(qn_cpu_fixed_rows));
    plan->scales = qn_cpu_reserve(setup, slots, sizeof(float) * plan->padded_outputs);
    plan->sums = qn_cpu_reserve(setup, slots, sizeof(float) * plan->padded_outputs);
    plan->dy = qn_cpu_reserve(setup, slots, sizeof(uint32_t) * plan->padded_outputs * QN_CPU_FIXED_STEPS);
    plan->x = qn_cpu_reserve(setup, slots, sizeof(uint32_t) * plan->inputs * QN_CPU_FIXED_STEPS);
    return QN_OK;
}

typedef struct band {
    const qn_cpu_fixed_gradient *plan;
    ptrdiff_t first; /* row */
    int stretches;
} band;

static ptrdiff_t first_row(const band *b, ptrdiff_t stretch) { return b->first + stretch * b->plan->stretch_rows; }

/* Any shifts give the right product, so a sample of the row will do. */
static float sampled_size(const float *row, int columns) {
    float sizes[SAMPLED_RUN] = {0}, total = 0;
    for (ptrdiff_t run = 0; run < SAMPLED_RUNS; run++) {
        const float *from = row + run * (columns / SAMPLED_RUNS / SAMPLED_RUN * SAMPLED_RUN);
        for (int i = 0; i < SAMPLED_RUN; i++) sizes[i] += fabsf(from[i]);
    }
    for (int i = 0; i < SAMPLED_RUN; i++) total += sizes[i];
    return total;
}

static bool is_zero(const float *row, int columns) {
    int found = 0;
    for (int i = 0; i < columns; i++) found |= row[i] != 0;
    return !found;
}

/* Brings each row down to about the mean size at most, as far as a shift may. */
static void choose_rows(qn_cpu_fixed_rows *kept, const float *dy, int rows, int outputs) {
    float sizes[QN_CPU_FIXED_ROWS], total = 0;
    int count = 0;
    for (int row = 0; row < rows; row++, dy += outputs) {
        total += sizes[count] = sampled_size(dy, outputs);
        if (sizes[count] != 0 || !is_zero(dy, outputs)) kept->index[count++] = (uint8_t)row;
    }
    kept->count = count;
    for (int row = 0; row < count; row++) {
        int shift = 0;
        for (int i = 0; i < QN_CPU_FIXED_GREATEST_SHIFT; i++)
            shift += sizes[row] * (float)count > total * (float)(1 << i);
        kept->shift[row] = (uint8_t)shift;
    }
}

static void choose_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    const band *b = context;
    const qn_cpu_fixed_gradient *plan = b->plan;
    for (int stretch = slice.begin; stretch < slice.end; stretch++) {
        const ptrdiff_t first = first_row(b, stretch);
        choose_rows(qn_cpu_slot(job, plan->kept, stretch), job->arg.conv_grad_weight.dy + first * plan->outputs,
                    (int)QN_MIN(plan->stretch_rows, plan->rows - first), plan->outputs);
    }
}

static int blocks_of(int columns) { return qn_cpu_ceil_div(columns, QN_CPU_FIXED_COLUMNS); }

/* An item is a block of one stretch. Those of dy come first. */
static void pack_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    const qn_conv_grad_weight_arguments *arg = &job->arg.conv_grad_weight;
    const band *b = context;
    const qn_cpu_fixed_gradient *plan = b->plan;
    const int of_dy = blocks_of(plan->outputs), blocks = of_dy + blocks_of(plan->inputs);
    for (int i = slice.begin; i < slice.end; i++) {
        const int stretch = i / blocks;
        const bool is_dy = i % blocks < of_dy;
        const ptrdiff_t column = (ptrdiff_t)(i % blocks - (is_dy ? 0 : of_dy)) * QN_CPU_FIXED_COLUMNS;
        const ptrdiff_t columns = is_dy ? plan->outputs : plan->inputs, at = first_row(b, stretch) * columns + column;
        const qn_cpu_fixed_block block = {
            (uint32_t *)qn_cpu_slot(job, is_dy ? plan->dy : plan->x, stretch) + column * QN_CPU_FIXED_STEPS,
            qn_cpu_slot(job, plan->kept, stretch), QN_MIN(QN_CPU_FIXED_COLUMNS, columns - column), columns};
        if (is_dy)
            job->level->fixed->pack_gradients(&block, (float *)qn_cpu_slot(job, plan->scales, stretch) + column,
                                              (float *)qn_cpu_slot(job, plan->sums, stretch) + column, arg->dy + at);
        else
            job->level->fixed->pack_codes(&block, (const uint8_t *)arg->x + at, *arg->x_zero);
    }
}

static const uint32_t *dy_panel(const qn_cpu_job *job, const qn_cpu_fixed_gradient *plan, int stretch, ptrdiff_t item) {
    const uint32_t *panels = qn_cpu_slot(job, plan->dy, stretch);
    return panels + item * plan->dy_width % plan->padded_outputs * QN_CPU_FIXED_STEPS;
}

/* An item is a panel of dy with a block of x. */
static void multiply_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    const qn_conv_grad_weight_arguments *arg = &job->arg.conv_grad_weight;
    const band *b = context;
    const qn_cpu_fixed_gradient *plan = b->plan;
    const int panels = plan->padded_outputs / plan->dy_width;
    for (int i = slice.begin; i < slice.end; i++) {
        const ptrdiff_t output = (ptrdiff_t)(i % panels) * plan->dy_width,
                        input = (ptrdiff_t)(i / panels) * BLOCK_COLUMNS;
        const qn_cpu_matrix matrix = {(int)QN_MIN(plan->dy_width, plan->outputs - output),
                                      (int)QN_MIN(BLOCK_COLUMNS, plan->inputs - input), plan->inputs};
        for (int stretch = 0; stretch < b->stretches; stretch++) {
            const bool accumulate = first_row(b, stretch) > 0;
            const qn_cpu_fixed_rows *kept = qn_cpu_slot(job, plan->kept, stretch);
            const float *sums = qn_cpu_slot(job, plan->sums, stretch);
            job->level->fixed->multiply(&(qn_cpu_fixed_product){
                .dy = dy_panel(job, plan, stretch, i),
                .next_dy = dy_panel(job, plan, (stretch + 1) % b->stretches, i + (stretch + 1) / b->stretches),
                .x = (const uint32_t *)qn_cpu_slot(job, plan->x, stretch) + input * QN_CPU_FIXED_STEPS,
                .scales = (const float *)qn_cpu_slot(job, plan->scales, stretch) + output,
                .factor = *arg->x_scale,
                .c = arg->dw + output * plan->inputs + input,
                .matrix = matrix,
                .steps = qn_cpu_ceil_div(kept->count, 2),
                .accumulate = accumulate,
            });
            for (ptrdiff_t c = output; arg->dbias && input == 0 && c < output + matrix.rows; c++)
                arg->dbias[c] = (accumulate ? arg->dbias[c] : 0) + sums[c];
        }
    }
}

void qn_cpu_run_fixed_gradient(const qn_cpu_job *job, const qn_cpu_fixed_gradient *plan) {
    const int blocks = blocks_of(plan->outputs) + blocks_of(plan->inputs);
    const int products = plan->padded_outputs / plan->dy_width * qn_cpu_ceil_div(plan->inputs, BLOCK_COLUMNS);
    const double rows = plan->stretch_rows;
    for (band b = {plan, 0, 0}; b.first < plan->rows; b.first += plan->band_rows) {
        b.stretches = qn_cpu_ceil_div(QN_MIN(plan->band_rows, plan->rows - b.first), plan->stretch_rows);
        qn_cpu_run(job, qn_cpu_divide(job->threads, b.stretches, 1, rows * 100), choose_slice, &b);
        qn_cpu_run(job, qn_cpu_divide(job->threads, b.stretches * blocks, 1, rows * 100), pack_slice, &b);
        qn_cpu_run(job, qn_cpu_divide(job->threads, products, 1, b.stretches * rows * 100), multiply_slice, &b);
    }
}
