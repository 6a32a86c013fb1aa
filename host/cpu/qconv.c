/* qconv. With VNNI, codes are multiplied as bytes and the zero point leaves through the sum of each filter. Otherwise
 * they are centered and widened to 16 bits, where no product can saturate. Sums go through the output stage while
 * they are still in the first-level cache. */
#include <string.h>

#include "cpu/convolver.h"
#include "cpu/stage.h"

typedef struct qconv_plan {
    qn_cpu_convolver convolver;
    qn_cpu_sweep sweep;
    qn_cpu_filter_layout layout;
    uint32_t *filter_sums; /* by output channel; written with the packed weights */
    uint32_t *initial;     /* by output channel; written by each launch, like the multipliers */
    float *multipliers;
    int period;
    qn_cpu_scratch sums;
} qconv_plan;

static qn_status prepare_qconv(qn_cpu_setup *setup) {
    qconv_plan *plan = setup->plan = qn_pool_alloc(setup->pool, 1, sizeof *plan);
    if (!plan) return QN_ERR_NO_MEMORY;
    qn_cpu_convolver *c = &plan->convolver;
    c->conv = qn_cpu_reshape_conv(&setup->call->params.qconv.conv);
    const bool depthwise = qn_cpu_is_depthwise(&c->conv);
    const int per_step = depthwise ? 1 : setup->level->codes_per_word;
    plan->layout = qn_cpu_lay_out_filter(&c->conv, true, per_step);
    c->patches = qn_cpu_conv_patches(&c->conv, depthwise ? QN_CPU_INT32 : per_step == 2 ? QN_CPU_INT16 : QN_CPU_BYTES);
    if (plan->layout.length % per_step != 0) c->patches.reads_ahead = true; /* what it reads meets zero weights */
    c->multiply = depthwise ? setup->level->multiply_code_lanes : setup->level->multiply_codes;
    QN_TRY(qn_cpu_plan_convolver(c, setup, qn_cpu_forward_groups(&c->conv)));
    QN_TRY(qn_cpu_plan_forward_sweep(&plan->sweep, setup->pool, c, plan->layout));
    QN_TRY(qn_cpu_reserve_packed(&c->weights, setup, QN_QCONV_W, c->panels.padded * plan->sweep.steps));
    plan->sums = qn_cpu_reserve(setup, c->split.shares, (size_t)c->chunk * c->columns * sizeof(int32_t));
    plan->period = qn_cpu_ceil_div(QN_CPU_GROUP, c->columns) * c->columns;
    plan->filter_sums = qn_pool_alloc(setup->pool, (size_t)c->columns, sizeof(uint32_t));
    plan->initial = qn_pool_alloc(setup->pool, (size_t)c->columns, sizeof(uint32_t));
    plan->multipliers = qn_pool_alloc(setup->pool, (size_t)plan->period + QN_CPU_GROUP, sizeof(float));
    return plan->filter_sums && plan->initial && plan->multipliers ? QN_OK : QN_ERR_NO_MEMORY;
}

/* `count` whole words of one filter, `stride` words apart. */
static void pack_words(uint32_t *restrict to, ptrdiff_t stride, const int8_t *restrict w, ptrdiff_t count,
                       int per_step) {
    if (per_step == 4) {
        for (ptrdiff_t i = 0; i < count; i++) memcpy(to + i * stride, w + 4 * i, sizeof *to);
    } else if (per_step == 2) {
        int16_t wide[2 * QN_CPU_PACK_STRIP];
        for (ptrdiff_t i = 0; i < 2 * count; i++) wide[i] = (int16_t)w[i];
        for (ptrdiff_t i = 0; i < count; i++) memcpy(to + i * stride, wide + 2 * i, sizeof *to);
    } else {
        for (ptrdiff_t i = 0; i < count; i++) to[i * stride] = (uint16_t)w[i];
    }
}

/* The same run of each filter of the panel. */
static void pack_run(uint32_t *packed, const qn_cpu_panel *panel, const int8_t *w, qn_cpu_filter_layout layout) {
    const ptrdiff_t filter_size = (ptrdiff_t)layout.runs * layout.length, padded = panel->padded;
    const ptrdiff_t whole = layout.length / layout.per_step, rest = layout.length % layout.per_step;
    if (panel->width < padded) memset(packed, 0, (size_t)(layout.run_steps * padded) * sizeof *packed);
    for (ptrdiff_t first = 0; first < whole; first += QN_CPU_PACK_STRIP)
        for (ptrdiff_t j = 0; j < panel->width; j++)
            pack_words(packed + first * padded + j, padded, w + j * filter_size + first * layout.per_step,
                       QN_MIN(QN_CPU_PACK_STRIP, whole - first), layout.per_step);
    for (ptrdiff_t j = 0; rest > 0 && j < panel->width; j++) {
        int8_t last[4] = {0};
        memcpy(last, w + j * filter_size + whole * layout.per_step, (size_t)rest);
        pack_words(packed + whole * padded + j, padded, last, 1, layout.per_step);
    }
}

static uint32_t sum_weights(const int8_t *w, ptrdiff_t count) {
    uint32_t sum = 0;
    for (ptrdiff_t i = 0; i < count; i++) sum += (uint32_t)w[i];
    return sum;
}

static void pack_share(const qn_cpu_job *job, const void *context, qn_cpu_share share) {
    (void)context;
    const qconv_plan *plan = job->plan;
    const ptrdiff_t filter_size = (ptrdiff_t)plan->layout.runs * plan->layout.length;
    for (int i = share.begin; i < share.end; i++) {
        const qn_cpu_panel *panel = &plan->convolver.panels.at[i];
        const int8_t *filters = (const int8_t *)job->arg[QN_QCONV_W] + panel->first * filter_size;
        uint32_t *packed = qn_cpu_panel_weights(job, &plan->convolver, &plan->sweep, panel);
        for (ptrdiff_t run = 0; run < plan->layout.runs; run++)
            pack_run(packed + run * plan->layout.run_steps * panel->padded, panel, filters + run * plan->layout.length,
                     plan->layout);
        if (plan->convolver.patches.form != QN_CPU_BYTES) continue;
        for (int j = 0; j < panel->width; j++)
            plan->filter_sums[panel->first + j] = sum_weights(filters + j * filter_size, filter_size);
    }
}

static void derive_channel_constants(const qn_cpu_job *job, const qconv_plan *plan) {
    const int channels = plan->convolver.columns;
    const int32_t *bias = job->arg[QN_QCONV_BIAS];
    const float *w_scales = job->arg[QN_QCONV_W_SCALE];
    const float x_scale = qn_cpu_float_arg(job, QN_QCONV_X_SCALE);
    const float scale = job->arg[QN_STAGE_SCALE] ? qn_cpu_float_arg(job, QN_STAGE_SCALE) : 1;
    const uint32_t x_zero = (uint32_t)qn_cpu_int_arg(job, QN_QCONV_X_ZERO);
    for (int c = 0; c < channels; c++) {
        plan->initial[c] = (bias ? (uint32_t)bias[c] : 0) - x_zero * plan->filter_sums[c];
        plan->multipliers[c] = x_scale * w_scales[job->params->qconv.per_channel ? c : 0] / scale;
    }
    for (int i = channels; i < plan->period + QN_CPU_GROUP; i++) plan->multipliers[i] = plan->multipliers[i - channels];
}

static void finish_sums(const qn_cpu_job *job, qn_cpu_share share, const int32_t *sums, ptrdiff_t first, int count) {
    const qconv_plan *plan = job->plan;
    const qn_cpu_cycle multipliers = {plan->multipliers, plan->period};
    if (job->arg[QN_STAGE_SCALE]) {
        const qn_cpu_stage stage = qn_cpu_stage_of(job, job->params->qconv.bounds, share);
        job->level->requantize(&stage, first, count, sums, multipliers);
    } else {
        job->level->scale_sums((float *)job->arg[QN_STAGE_Y] + first, sums, count, multipliers);
    }
}

static void qconv_share(const qn_cpu_job *job, const void *context, qn_cpu_share share) {
    (void)context;
    const qconv_plan *plan = job->plan;
    const qn_cpu_convolver *c = &plan->convolver;
    const qn_cpu_input input = {.x = job->arg[QN_QCONV_X], .zero = qn_cpu_int_arg(job, QN_QCONV_X_ZERO)};
    int32_t *all_sums = job->arg[QN_QCONV_SUMS];
    void *staging = qn_cpu_slot(job, c->staging, share.index);
    qn_cpu_clear_staging(&c->patches, staging, input);
    for (int i = share.begin; i < share.end; i++) {
        const qn_cpu_block block = qn_cpu_block_at(&c->patches, i);
        const void *staged = qn_cpu_stage_block(job->level, &c->patches, staging, input, block);
        const int pixels = qn_cpu_block_pixels(&c->patches, block);
        for (int first = 0; first < pixels; first += c->chunk) {
            const int count = QN_MIN(c->chunk, pixels - first);
            const ptrdiff_t at = (qn_cpu_block_start(&c->patches, block) + first) * c->columns;
            int32_t *sums = all_sums ? all_sums + at : qn_cpu_slot(job, plan->sums, share.index);
            const qn_cpu_positions positions = {
                .staged = staged, .first = first, .count = count, .initial = plan->initial, .out = sums};
            qn_cpu_convolve(job, c, &plan->sweep, positions);
            finish_sums(job, share, sums, at, count * c->columns);
        }
    }
}

static void run_qconv(const qn_cpu_job *job) {
    qconv_plan *plan = job->plan;
    qn_cpu_pack(job, &plan->convolver.weights, &plan->convolver.panels, (size_t)plan->sweep.steps, pack_share);
    derive_channel_constants(job, plan);
    qn_cpu_write_range(job, qn_cpu_run(job, plan->convolver.split, qconv_share, NULL));
}

const qn_cpu_kernel qn_cpu_qconv = {prepare_qconv, run_qconv};
