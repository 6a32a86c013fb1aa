/* With VNNI, and in the narrow product, codes are multiplied as raw bytes, and the zero point times the sum of each
 * filter is subtracted afterwards. Otherwise the zero point is subtracted first and the codes are widened to 16 bits,
 * where no product can saturate. Sums go through the epilogue while they are still in cache. */
#include "cpu/qconv_direct.h"

#include <string.h>

#include "base/random.h"
#include "cpu/epilogue.h"
#include "cpu/transpose.h"

struct qn_cpu_direct {
    qn_cpu_convolver convolver;
    qn_cpu_sweep sweep;
    qn_cpu_filter_layout layout;
    uint32_t *filter_sums; /* by output channel; written with the packed weights */
    uint32_t *initial;     /* by output channel; written by each launch */
    qn_cpu_scratch sums;

    /* The narrow way only. */
    int16_t *largest_pairs;
    qn_cpu_bands bands; /* without `low`, which follows the zero point */
    bool is_banded;     /* some band leaves out some codes */
    qn_cpu_scratch clamped, excess;
};

static qn_status plan_bands(qn_cpu_direct *plan, qn_cpu_setup *setup, size_t chunk) {
    const qn_cpu_convolver *c = &plan->convolver;
    const int channels = c->conv.in_channels;
    plan->clamped = qn_cpu_reserve(setup, c->split.slices, c->patches.staging_bytes);
    plan->excess = qn_cpu_reserve(setup, c->split.slices, chunk * plan->sweep.steps * sizeof(qn_cpu_excess));
    plan->bands.period = qn_cpu_ceil_div(QN_CPU_GROUP, channels) * channels;
    plan->bands.widths = qn_pool_alloc(setup->pool, (size_t)plan->bands.period + QN_CPU_GROUP, 1);
    plan->largest_pairs = qn_pool_alloc(setup->pool, (size_t)channels / 2, sizeof(int16_t));
    return plan->bands.widths && plan->largest_pairs ? QN_OK : QN_ERR_NO_MEMORY;
}

qn_status qn_cpu_plan_direct(qn_cpu_direct **out, qn_cpu_setup *setup, bool narrow) {
    const qn_cpu_level *level = setup->level;
    qn_cpu_direct *plan = *out = qn_pool_alloc(setup->pool, 1, sizeof *plan);
    if (!plan) return QN_ERR_NO_MEMORY;
    qn_cpu_convolver *c = &plan->convolver;
    c->conv = qn_cpu_reshape_conv(&setup->call->params.qconv.conv);
    const bool depthwise = qn_cpu_is_depthwise(&c->conv);
    const int per_step = depthwise ? 1 : narrow ? 4 : level->codes_per_word;
    plan->layout = qn_cpu_lay_out_filter(&c->conv, true, per_step);
    c->patches = qn_cpu_conv_patches(&c->conv, depthwise ? QN_CPU_INT32 : per_step == 2 ? QN_CPU_INT16 : QN_CPU_BYTES);
    /* What a product reads past the end of a run meets zero weights, and find_excess ignores it. */
    if (narrow || plan->layout.length % per_step != 0) c->patches.reads_ahead = true;
    c->multiply = depthwise ? level->multiply_code_lanes
                  : narrow  ? level->conv->multiply_narrow
                            : level->multiply_codes;
    QN_TRY(qn_cpu_plan_convolver(c, setup, qn_cpu_forward_groups(&c->conv)));
    QN_TRY(qn_cpu_plan_forward_sweep(&plan->sweep, setup->pool, c, plan->layout));
    QN_TRY(qn_cpu_reserve_packed(&c->weights, setup, QN_QCONV_W, c->panels.padded * plan->sweep.steps));
    const size_t chunk = (size_t)QN_MIN(c->chunk, c->patches.images * c->patches.rows * c->patches.across.positions);
    /* A panel's sums would otherwise fall in one or two cache sets. */
    if (c->columns % 512 == 0) c->out_pitch = (int)qn_cpu_skewed(c->columns, sizeof(int32_t));
    plan->sums = qn_cpu_reserve(setup, c->split.slices, chunk * c->out_pitch * sizeof(int32_t));
    if (narrow) QN_TRY(plan_bands(plan, setup, chunk));
    plan->filter_sums = qn_pool_alloc(setup->pool, (size_t)c->columns, sizeof(uint32_t));
    plan->initial = qn_pool_alloc(setup->pool, (size_t)c->columns, sizeof(uint32_t));
    return plan->filter_sums && plan->initial ? QN_OK : QN_ERR_NO_MEMORY;
}

/* Words from `count` whole steps of one filter. */
static void make_words(uint32_t *restrict words, const int8_t *restrict w, ptrdiff_t count, int per_step) {
    if (per_step == 4) {
        memcpy(words, w, (size_t)count * sizeof *words);
    } else if (per_step == 2) {
        int16_t wide[2 * QN_CPU_PACK_STRIP];
        for (ptrdiff_t i = 0; i < 2 * count; i++) wide[i] = (int16_t)w[i];
        memcpy(words, wide, (size_t)count * sizeof *words);
    } else {
        for (ptrdiff_t i = 0; i < count; i++) words[i] = (uint16_t)w[i];
    }
}

/* The same run of each filter of the panel. */
static void pack_run(uint32_t *packed, const qn_cpu_panel *panel, const int8_t *w, qn_cpu_filter_layout layout) {
    const ptrdiff_t filter_size = (ptrdiff_t)layout.runs * layout.length, padded = panel->padded;
    const ptrdiff_t whole = layout.length / layout.per_step, rest = layout.length % layout.per_step;
    uint32_t strip[QN_CPU_PANEL_VECTORS * QN_CPU_MAX_LANES][QN_CPU_PACK_STRIP];
    if (panel->width < padded) memset(packed, 0, (size_t)(layout.run_steps * padded) * sizeof *packed);
    for (ptrdiff_t first = 0; first < whole; first += QN_CPU_PACK_STRIP) {
        const int count = (int)QN_MIN(QN_CPU_PACK_STRIP, whole - first);
        for (ptrdiff_t j = 0; j < panel->width; j++)
            make_words(strip[j], w + j * filter_size + first * layout.per_step, count, layout.per_step);
        qn_cpu_transpose(packed + first * padded, padded, strip,
                         (qn_cpu_matrix){panel->width, count, QN_CPU_PACK_STRIP});
    }
    for (ptrdiff_t j = 0; rest > 0 && j < panel->width; j++) {
        int8_t last[4] = {0};
        memcpy(last, w + j * filter_size + whole * layout.per_step, (size_t)rest);
        make_words(packed + whole * padded + j, last, 1, layout.per_step);
    }
}

void qn_cpu_pack_filters(const qn_cpu_job *job, void *packed, const qn_cpu_panel *panel, qn_cpu_filter_layout layout) {
    const int8_t *filters = job->arg.qconv.w + (ptrdiff_t)panel->first * layout.runs * layout.length;
    for (ptrdiff_t run = 0; run < layout.runs; run++)
        pack_run((uint32_t *)packed + run * layout.run_steps * panel->padded, panel, filters + run * layout.length,
                 layout);
}

static void pack_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    const qn_cpu_direct *plan = context;
    const int filter_size = plan->layout.runs * plan->layout.length;
    for (int i = slice.begin; i < slice.end; i++) {
        const qn_cpu_panel *panel = &plan->convolver.panels.at[i];
        qn_cpu_pack_filters(job, qn_cpu_panel_weights(job, &plan->convolver, &plan->sweep, panel), panel, plan->layout);
        if (plan->convolver.patches.form != QN_CPU_BYTES) continue;
        for (ptrdiff_t c = panel->first; c < panel->first + panel->width; c++) {
            const int8_t *filter = job->arg.qconv.w + c * filter_size;
            plan->filter_sums[c] = (uint32_t)job->level->conv->survey_filter(filter, filter_size).sum;
        }
    }
}

void qn_cpu_find_bands(const qn_cpu_job *job, qn_cpu_direct *narrow) {
    const qn_conv_params *conv = &job->params->qconv.conv;
    const int channels = conv->in_channels, rows = conv->out_channels * conv->window.kernel_h * conv->window.kernel_w;
    uint8_t *widths = narrow->bands.widths;
    job->level->conv->survey_pairs(narrow->largest_pairs, job->arg.qconv.w, (qn_cpu_matrix){rows, channels, channels});
    narrow->is_banded = false;
    for (int c = 0; c < channels; c++) {
        const int fitting = INT16_MAX / QN_MAX(narrow->largest_pairs[c / 2], 1);
        widths[c] = (uint8_t)QN_MIN(QN_MAX(fitting, QN_CPU_LEAST_BAND_WIDTH), UINT8_MAX);
        narrow->is_banded |= widths[c] < UINT8_MAX;
    }
    for (int i = channels; i < narrow->bands.period + QN_CPU_GROUP; i++) widths[i] = widths[i - channels];
}

/* Codes crowd around their zero point, so the narrowest band is centered there. */
static int band_start(const qn_cpu_job *job) {
    const int32_t zero = qn_cpu_int_or_zero(job->arg.qconv.x_zero);
    return QN_MIN(QN_MAX(zero - QN_CPU_LEAST_BAND_WIDTH / 2, 0), UINT8_MAX - QN_CPU_LEAST_BAND_WIDTH);
}

/* The fraction of words with a code outside its band, among a few pieces of x. */
static double sample_excess(const qn_cpu_job *job, const uint8_t *widths) {
    enum { MOST_PIECES = 256, PIECE_WORDS = 4, WORDS_PER_PIECE_TAKEN = 64 };
    const qn_conv_params *conv = &job->params->qconv.conv;
    const int words = conv->window.batch * conv->window.in_h * conv->window.in_w * conv->in_channels / 4;
    const int pieces = QN_MIN(words / WORDS_PER_PIECE_TAKEN, MOST_PIECES), low = band_start(job);
    int outside = 0;
    for (int i = 0; i < pieces; i++) {
        const uint64_t place = qn_random_bits(0, 0, (uint64_t)i) % (uint64_t)(words - PIECE_WORDS);
        const uint8_t *word = job->arg.qconv.x + 4 * place;
        const uint8_t *width = widths + 4 * place % (uint64_t)conv->in_channels;
        for (int k = 0; k < PIECE_WORDS; k++, word += 4, width += 4) {
            bool any = false;
            for (int j = 0; j < 4; j++)
                any |= (word[j] < low) | (word[j] - low > QN_MAX(width[j], UINT8_MAX - (word[j ^ 1] - low)));
            outside += any;
        }
    }
    return pieces ? (double)outside / (pieces * PIECE_WORDS) : 1;
}

/* In cycles for one output pixel, as measured on Zen 3. */
bool qn_cpu_narrow_pays(const qn_cpu_job *job, const qn_cpu_direct *narrow, const qn_cpu_direct *plain) {
    if (!narrow->is_banded) return true;
    const double vectors = (double)narrow->convolver.panels.padded / job->level->lanes, steps = narrow->sweep.steps;
    const double search = 2.0 * narrow->layout.runs * qn_cpu_ceil_div(narrow->layout.run_steps, job->level->lanes);
    const double saved = (0.65 * plain->sweep.steps - steps) * vectors - search;
    return saved > 0 && sample_excess(job, narrow->bands.widths) * steps * (20 + 1.7 * vectors) < saved;
}

typedef struct launch {
    const qn_cpu_direct *plan;
    qn_cpu_bands bands; /* `low` is 0 unless the plan is banded */
} launch;

/* The excess is found in `staged`, and added to the products of `positions`, which read the clamped codes. */
static void convolve_banded(const qn_cpu_job *job, const launch *l, qn_cpu_slice slice, const void *staged,
                            qn_cpu_positions positions) {
    const qn_cpu_direct *plan = l->plan;
    const qn_cpu_convolver *c = &plan->convolver;
    qn_cpu_excess *excess = qn_cpu_slot(job, plan->excess, slice.index);
    qn_cpu_product product = qn_cpu_panel_product(job, c, &plan->sweep, c->panels.at, positions);
    const int count = job->level->conv->find_excess(excess, &product, staged, plan->layout.run_steps, l->bands.low);
    for (const qn_cpu_panel *panel = c->panels.at; panel < c->panels.at + c->panels.count; panel++) {
        product = qn_cpu_panel_product(job, c, &plan->sweep, panel, positions);
        c->multiply(&product);
        job->level->conv->add_excess(&product, excess, count);
    }
}

static void direct_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    const launch *l = context;
    const qn_cpu_direct *plan = l->plan;
    const qn_cpu_convolver *c = &plan->convolver;
    const qn_cpu_input input = {.x = job->arg.qconv.x, .zero = qn_cpu_int_or_zero(job->arg.qconv.x_zero)};
    void *staging = qn_cpu_slot(job, c->staging, slice.index), *clamped = qn_cpu_slot(job, plan->clamped, slice.index);
    int32_t *sums = qn_cpu_slot(job, plan->sums, slice.index);
    qn_cpu_clear_staging(&c->patches, staging, input);
    for (int i = slice.begin; i < slice.end; i++) {
        const qn_cpu_block block = qn_cpu_block_at(&c->patches, i);
        const void *staged = qn_cpu_stage_block(job->level, &c->patches, staging, input, block);
        const int pixels = qn_cpu_block_pixels(&c->patches, block);
        if (plan->is_banded) job->level->conv->clamp_to_bands(clamped, staged, c->patches.staging_bytes, l->bands);
        for (int first = 0; first < pixels; first += c->chunk) {
            const int count = QN_MIN(c->chunk, pixels - first);
            const qn_cpu_positions positions = {.staged = plan->is_banded ? clamped : staged,
                                                .first = first,
                                                .count = count,
                                                .initial = plan->initial,
                                                .out = sums};
            if (plan->is_banded)
                convolve_banded(job, l, slice, staged, positions);
            else
                qn_cpu_convolve(job, c, &plan->sweep, positions);
            qn_cpu_finish_qconv(job, slice,
                                (qn_cpu_sums){sums, qn_cpu_block_start(&c->patches, block) + first, count, 0,
                                              c->columns, c->out_pitch});
        }
    }
}

qn_cpu_extremes qn_cpu_run_direct(const qn_cpu_job *job, qn_cpu_direct *plan) {
    qn_cpu_convolver *c = &plan->convolver;
    const launch l = {plan, {plan->is_banded ? band_start(job) : 0, plan->bands.period, plan->bands.widths}};
    const int32_t *bias = job->arg.qconv.bias;
    const uint32_t zero = (uint32_t)(qn_cpu_int_or_zero(job->arg.qconv.x_zero) - l.bands.low);
    const double panel_cycles = (double)plan->sweep.steps * c->panels.at[0].padded;
    if (!c->weights.ready)
        qn_cpu_run(job, qn_cpu_divide(job->threads, c->panels.count, 1, panel_cycles), pack_slice, plan);
    c->weights.ready = c->weights.kept != NULL;
    for (int i = 0; i < c->columns; i++)
        plan->initial[i] = (bias ? (uint32_t)bias[i] : 0) - zero * plan->filter_sums[i];
    return qn_cpu_run(job, c->split, direct_slice, &l);
}
