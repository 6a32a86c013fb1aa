/* The gradient of a convolution's input on tensor cores. */
#include "base/memory.h"
#include "gpu/lower.h"

/* Along one axis, the inputs at `first` plus a multiple of the stride all take the taps tap + n * tap_step, n < taps.
 * Through those, the mth such input is read by the outputs m + origin - n * distance. */
typedef struct phase {
    qn_index first, inputs, tap, tap_step, taps, origin, distance;
} phase;

static phase phase_of(int first, int inputs, int taps, int stride, int dilation, int pad) {
    phase p = {.first = (qn_index)first, .inputs = (qn_index)qn_parts((size_t)(inputs - first), (size_t)stride)};
    for (int tap = 0; tap < taps; tap++) {
        const int64_t start = (int64_t)first + pad - (int64_t)tap * dilation;
        if (start % stride != 0) continue;
        if (p.taps == 0) p.tap = (qn_index)tap, p.origin = (qn_index)(start / stride);
        if (p.taps == 1) p.tap_step = (qn_index)tap - p.tap, p.distance = p.origin - (qn_index)(start / stride);
        p.taps++;
    }
    return p;
}

static qn_gather gather_of(const qn_conv_shape *conv, phase down, phase across) {
    const qn_window *w = &conv->window;
    return (qn_gather){.rows = (qn_index)w->batch * down.inputs * across.inputs,
                       .depth = down.taps * across.taps * qn_bf16_quads(conv->out_channels),
                       .height = qn_gpu_divisor(down.inputs),
                       .width = qn_gpu_divisor(across.inputs),
                       .taps_across = qn_gpu_divisor(QN_MAX(across.taps, 1)),
                       .pixel_quads = qn_gpu_divisor(qn_bf16_quads(conv->out_channels)),
                       .image_h = (qn_index)w->out_h,
                       .image_w = (qn_index)w->out_w,
                       .origin_y = down.origin,
                       .origin_x = across.origin,
                       .step_y = 1,
                       .step_x = 1,
                       .tap_y = 0U - down.distance,
                       .tap_x = 0U - across.distance};
}

/* Left out if the phase has no taps. */
static qn_mem pack_taps(qn_script *script, const qn_conv_shape *conv, qn_mem w, const qn_product *product, phase down,
                        phase across) {
    const qn_transpose_job transpose = {.filters = product->column_tiles * product->width,
                                        .depth = product->slices * QN_SLICE_QUADS,
                                        .real_depth = product->gather.depth,
                                        .taps_across = product->gather.taps_across,
                                        .tap_quads = product->gather.pixel_quads,
                                        .in_channels = conv->in_channels,
                                        .out_channels = conv->out_channels,
                                        .kernel_w = (qn_index)conv->window.kernel_w,
                                        .patch = conv->patch,
                                        .first_i = down.tap,
                                        .first_j = across.tap,
                                        .step_i = down.tap_step,
                                        .step_j = across.tap_step};
    const size_t quads = (size_t)transpose.filters * transpose.depth;
    if (quads == 0) return (qn_mem){0};
    const qn_mem packed = qn_script_keep(script, 4 * quads);
    QN_LAUNCH(script, transpose_weights, qn_groups_for_items(script, quads), .packed = packed, .w = w, .p = transpose);
    return packed;
}

/* The phases of one launch have the tiles that suit all their rows at the greatest of their depths. */
static void launch_phases(qn_script *script, const qn_call *call, qn_grad_input_tensor_64_args args, const phase *down,
                          const phase *across, int count) {
    const qn_conv_shape conv = qn_gpu_conv_shape(&call->params.conv);
    const qn_window *w = &conv.window;
    qn_mem *const packed[] = {&args.packed0, &args.packed1, &args.packed2, &args.packed3};
    qn_gather all = {0};
    for (int n = 0; n < count; n++) {
        const qn_gather gather = gather_of(&conv, down[n], across[n]);
        all.rows += gather.rows;
        all.depth = QN_MAX(all.depth, gather.depth);
    }
    qn_product whole = qn_gpu_product(script, all, conv.in_channels, QN_OF_BF16);
    args.p = (qn_grad_input_job){.phases = (qn_index)count,
                                 .in_h = (qn_index)w->in_h,
                                 .in_w = (qn_index)w->in_w,
                                 .stride_h = (qn_index)w->stride_h,
                                 .stride_w = (qn_index)w->stride_w,
                                 .in_quads = conv.in_channels % 4 == 0 && args.dx.offset % sizeof(qn_quad) == 0};
    for (int n = 0; n < count; n++) {
        const qn_product product = qn_gpu_in_same_tiles(whole, gather_of(&conv, down[n], across[n]));
        args.p.phase[n] = (qn_phase){product, down[n].first, across[n].first};
        args.p.tasks = QN_MAX(args.p.tasks, args.p.phases * product.tasks);
        *packed[n] = pack_taps(script, &conv, call->arg[QN_CONV_GRAD_INPUT_W], &product, down[n], across[n]);
    }
    whole.tasks = args.p.tasks;
    qn_gpu_launch_tiles(script, QN_ENTRY_grad_input_tensor_64, &whole, QN_OF_BF16, &args);
}

void qn_gpu_grad_input_by_phases(qn_script *script, const qn_call *call, qn_grad_input_tensor_64_args args) {
    const qn_window *w = &call->params.conv.window;
    const int columns = QN_MIN(w->stride_w, w->in_w), phases = QN_MIN(w->stride_h, w->in_h) * columns;
    phase down[QN_MOST_PHASES], across[QN_MOST_PHASES];
    for (int i = 0; i < phases; i++) {
        const int n = i % QN_MOST_PHASES;
        down[n] = phase_of(i / columns, w->in_h, w->kernel_h, w->stride_h, w->dilation_h, w->pad_top);
        across[n] = phase_of(i % columns, w->in_w, w->kernel_w, w->stride_w, w->dilation_w, w->pad_left);
        if (n + 1 == QN_MOST_PHASES || i + 1 == phases) launch_phases(script, call, args, down, across, n + 1);
    }
}

void qn_gpu_grad_input_on_tensor_cores(qn_script *script, const qn_call *call) {
    const qn_conv_params *conv = &call->params.conv;
    const qn_mem dx = call->arg[QN_CONV_GRAD_INPUT_DX];
    const qn_mem dy = qn_gpu_narrowed_gradient(script, conv, call->arg[QN_CONV_GRAD_INPUT_DY]);
    if (!qn_gpu_suits_bf16_library(script, conv)) {
        qn_gpu_grad_input_by_phases(script, call, (qn_grad_input_tensor_64_args){.dx = dx, .dy = dy});
        return;
    }
    const qn_matrix w = {(size_t)conv->out_channels, (size_t)conv->in_channels,
                         .items = call->arg[QN_CONV_GRAD_INPUT_W]};
    const qn_gpu_gemm gemm = {.shape = {conv->window.batch, conv->in_channels, conv->out_channels, .alpha = 1},
                              .type = QN_GEMM_BF16,
                              .a = dy,
                              .b = qn_gpu_narrow_to_scratch(script, w),
                              .c = dx};
    qn_script_add_checked_gemm(script, &gemm);
}
