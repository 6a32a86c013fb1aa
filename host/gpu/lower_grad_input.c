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

static void grad_input_of_phase(qn_script *script, const qn_call *call, qn_grad_input_tensor_64_args args, phase down,
                                phase across) {
    const qn_conv_shape conv = qn_gpu_conv_shape(&call->params.conv);
    const qn_window *w = &conv.window;
    const qn_gather gather = {.rows = (qn_index)w->batch * down.inputs * across.inputs,
                              .depth = down.taps * across.taps * qn_bf16_quads(conv.out_channels),
                              .height = qn_gpu_divisor(down.inputs),
                              .width = qn_gpu_divisor(across.inputs),
                              .taps_across = qn_gpu_divisor(QN_MAX(across.taps, 1)),
                              .pixel_quads = qn_gpu_divisor(qn_bf16_quads(conv.out_channels)),
                              .image_h = (qn_index)w->out_h,
                              .image_w = (qn_index)w->out_w,
                              .origin_y = down.origin,
                              .origin_x = across.origin,
                              .step_y = 1,
                              .step_x = 1,
                              .tap_y = 0U - down.distance,
                              .tap_x = 0U - across.distance};
    const qn_product product = qn_gpu_product(script, gather, conv.in_channels, QN_OF_BF16);
    const qn_transpose_job transpose = {.filters = product.column_tiles * product.width,
                                        .depth = product.slices * QN_SLICE_QUADS,
                                        .real_depth = gather.depth,
                                        .taps_across = gather.taps_across,
                                        .tap_quads = gather.pixel_quads,
                                        .in_channels = conv.in_channels,
                                        .out_channels = conv.out_channels,
                                        .kernel_w = (qn_index)w->kernel_w,
                                        .patch = conv.patch,
                                        .first_i = down.tap,
                                        .first_j = across.tap,
                                        .step_i = down.tap_step,
                                        .step_j = across.tap_step};
    const size_t quads = (size_t)transpose.filters * transpose.depth;
    if (quads > 0) {
        args.packed = qn_script_keep(script, 4 * quads);
        QN_LAUNCH(script, transpose_weights, qn_groups_for_items(script, quads), .packed = args.packed,
                  .w = call->arg[QN_CONV_GRAD_INPUT_W], .p = transpose);
    } else {
        args.dy = (qn_mem){0};
    }
    args.p = (qn_grad_input_job){product,
                                 (qn_index)w->in_h,
                                 (qn_index)w->in_w,
                                 down.first,
                                 across.first,
                                 (qn_index)w->stride_h,
                                 (qn_index)w->stride_w,
                                 conv.in_channels % 4 == 0 && args.dx.offset % sizeof(qn_quad) == 0};
    qn_script_step *step = qn_gpu_launch_tiles(script, QN_ENTRY_grad_input_tensor_64, &product, QN_OF_BF16, &args);
    const size_t item_bytes = 4 * !!args.dx.buffer + 2 * !!args.narrowed.buffer + 4 * !!args.addend.buffer +
                              !!args.mask.buffer + !!args.narrowed_mask.buffer;
    if (step) step->untouched_bytes = (size_t)(conv.in_pixels - gather.rows) * conv.in_channels * item_bytes;
}

void qn_gpu_grad_input_by_phases(qn_script *script, const qn_call *call, qn_grad_input_tensor_64_args args) {
    const qn_window *w = &call->params.conv.window;
    for (int y = 0; y < QN_MIN(w->stride_h, w->in_h); y++)
        for (int x = 0; x < QN_MIN(w->stride_w, w->in_w); x++)
            grad_input_of_phase(script, call, args,
                                phase_of(y, w->in_h, w->kernel_h, w->stride_h, w->dilation_h, w->pad_top),
                                phase_of(x, w->in_w, w->kernel_w, w->stride_w, w->dilation_w, w->pad_left));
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
