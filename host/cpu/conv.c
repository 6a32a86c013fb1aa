/* conv, in float. */
#include <string.h>

#include "cpu/chain.h"
#include "cpu/convolver.h"
#include "cpu/epilogue.h"
#include "cpu/transpose.h"
#include "cpu/winograd.h"

typedef struct conv_plan {
    qn_cpu_winograd *winograd; /* or else the rest */
    qn_cpu_convolver convolver;
    qn_cpu_sweep sweep;
    qn_cpu_scratch dequantized, piece; /* in a chain: a block of the input, and a chunk of the output */
} conv_plan;

static qn_status prepare_conv(qn_cpu_setup *setup) {
    conv_plan *plan = setup->plan = qn_pool_alloc(setup->pool, 1, sizeof *plan);
    if (!plan) return QN_ERR_NO_MEMORY;
    if (qn_cpu_suits_winograd(setup->level, &setup->call->params.conv))
        return qn_cpu_plan_winograd(&plan->winograd, setup, &setup->call->params.conv, false, QN_CONV_W);
    setup->can_lead = true;
    qn_cpu_convolver *c = &plan->convolver;
    c->conv = qn_cpu_reshape_conv(&setup->call->params.conv);
    c->patches = qn_cpu_conv_patches(&c->conv, QN_CPU_FLOATS);
    c->multiply = qn_cpu_is_depthwise(&c->conv) ? setup->level->multiply_float_lanes : setup->level->multiply_floats;
    QN_TRY(qn_cpu_plan_convolver(c, setup, qn_cpu_forward_groups(&c->conv)));
    QN_TRY(qn_cpu_plan_forward_sweep(&plan->sweep, setup->pool, c, qn_cpu_lay_out_filter(&c->conv, false, 1)));
    const size_t chunk = (size_t)QN_MIN(c->chunk, c->patches.images * c->patches.rows * c->patches.across.positions);
    plan->piece = qn_cpu_reserve(setup, c->split.slices, chunk * c->columns * sizeof(float));
    plan->dequantized = c->patches.in_place
                            ? qn_cpu_reserve(setup, c->split.slices, qn_cpu_dequantized_bytes(&c->patches))
                            : c->staging;
    return qn_cpu_reserve_packed(&c->weights, setup, QN_CONV_W, c->panels.padded * plan->sweep.steps);
}

static void pack_filters(const qn_cpu_job *job, void *packed, const qn_cpu_panel *panel) {
    const qn_conv_params *conv = &job->params->conv;
    const int steps = conv->window.kernel_h * conv->window.kernel_w * (conv->in_channels / conv->groups);
    const float *filters = job->arg.conv.w + (ptrdiff_t)panel->first * steps;
    if (panel->width < panel->padded) memset(packed, 0, sizeof(float) * steps * panel->padded);
    qn_cpu_transpose(packed, panel->padded, filters, (qn_cpu_matrix){panel->width, steps, steps});
}

static void pack_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    (void)context;
    const conv_plan *plan = job->plan;
    for (int i = slice.begin; i < slice.end; i++) {
        const qn_cpu_panel *panel = &plan->convolver.panels.at[i];
        pack_filters(job, qn_cpu_panel_weights(job, &plan->convolver, &plan->sweep, panel), panel);
    }
}

static qn_cpu_input input_of(const qn_cpu_job *job) {
    const qn_dequantize_arguments *codes = qn_cpu_leaders_codes(job);
    if (!codes) return (qn_cpu_input){.x = job->arg.conv.x};
    return (qn_cpu_input){codes->x, *codes->scale, qn_cpu_int_or_zero(codes->zero), true};
}

static void conv_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    const conv_plan *plan = job->plan;
    const qn_cpu_convolver *c = &plan->convolver;
    const qn_cpu_input input = *(const qn_cpu_input *)context;
    void *staging = qn_cpu_slot(job, input.stands_for_floats ? plan->dequantized : c->staging, slice.index);
    float *piece = qn_cpu_leader_may_keep_output(job) ? qn_cpu_slot(job, plan->piece, slice.index) : NULL;
    qn_cpu_clear_staging(&c->patches, staging, input);
    for (int i = slice.begin; i < slice.end; i++) {
        const qn_cpu_block block = qn_cpu_block_at(&c->patches, i);
        const void *staged = qn_cpu_stage_block(job->level, &c->patches, staging, input, block);
        const int pixels = qn_cpu_block_pixels(&c->patches, block);
        for (int first = 0; first < pixels; first += c->chunk) {
            const ptrdiff_t at = (qn_cpu_block_start(&c->patches, block) + first) * c->columns;
            const qn_cpu_positions positions = {.staged = staged,
                                                .slice = slice.index,
                                                .first = first,
                                                .count = QN_MIN(c->chunk, pixels - first),
                                                .initial = job->arg.conv.bias,
                                                .out = piece ? piece : job->arg.conv.y + at};
            qn_cpu_convolve(job, c, &plan->sweep, positions);
            qn_cpu_follow(job, slice, positions.out, at, positions.count * c->columns);
        }
    }
}

static void run_conv(const qn_cpu_job *job) {
    conv_plan *plan = job->plan;
    if (plan->winograd) {
        const qn_cpu_winograd_operands operands = {
            .input.x = job->arg.conv.x, .bias = job->arg.conv.bias, .pack = pack_filters, .y = job->arg.conv.y};
        qn_cpu_run_winograd(job, plan->winograd, &operands);
        return;
    }
    qn_cpu_pack(job, &plan->convolver.weights, &plan->convolver.panels, (size_t)plan->sweep.steps, pack_slice);
    const qn_cpu_input input = input_of(job); /* before the chain may overwrite the scale */
    qn_cpu_run(job, plan->convolver.split, conv_slice, &input);
}

const qn_cpu_kernel qn_cpu_conv = {prepare_conv, run_conv};
