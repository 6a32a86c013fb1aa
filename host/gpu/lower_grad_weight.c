/* The gradients of a convolution's weights and bias on tensor cores. */
#include "base/memory.h"
#include "gpu/lower.h"

/* Partial sums up to this size are kept apart, so that a sequence can add those of all layers at once. */
enum { MOST_KEPT_PARTIAL_SUMS = 1 << 20 };

/* [splits, lines, padded channels] floats, of which y gets the first `channels`. */
typedef struct partial_sums {
    size_t splits, lines, padded_channels, channels;
    qn_mem sums;
} partial_sums;

static partial_sums with_room(qn_script *script, partial_sums partial) {
    const size_t count = partial.splits * partial.lines * partial.padded_channels;
    partial.sums = count <= MOST_KEPT_PARTIAL_SUMS ? qn_script_keep(script, count) : qn_script_scratch(script, count);
    return partial;
}

static void sum_splits(qn_script *script, qn_mem y, const partial_sums *partial, qn_mem factor) {
    const qn_splits_job job = {
        qn_gpu_columns(script, partial->lines * partial->padded_channels / 4, partial->splits, QN_COLUMNS_ADJACENT),
        qn_gpu_divisor((qn_index)partial->padded_channels), (qn_index)partial->channels,
        partial->channels == partial->padded_channels && y.offset % sizeof(qn_quad) == 0};
    QN_LAUNCH(script, sum_splits, qn_groups_for_columns(script, &job.columns), .y = y, .partial = partial->sums,
              .factor = factor, .p = job);
}

static partial_sums room_for_bias(qn_script *script, size_t splits, size_t channels) {
    return with_room(script, (partial_sums){splits, 1, qn_round_up(channels, QN_BF16_PER_QUAD), .channels = channels});
}

static void sum_gradient(qn_script *script, qn_mem dbias, qn_mem dy, const qn_conv_shape *conv) {
    const qn_columns columns = qn_gpu_columns(script, qn_bf16_quads(conv->out_channels), conv->out_pixels,
                                              QN_COLUMNS_ADJACENT | QN_COLUMNS_MAY_SPLIT);
    const partial_sums partial = room_for_bias(script, columns.splits, conv->out_channels);
    QN_LAUNCH(script, sum_bf16, qn_groups_for_columns(script, &columns), .sums = partial.sums, .x = dy, .p = columns);
    sum_splits(script, dbias, &partial, (qn_mem){0});
}

static qn_mem narrow_image(qn_script *script, const qn_conv_shape *conv, const qn_mem *arg) {
    return qn_gpu_narrow_to_scratch(script, (qn_matrix){conv->in_pixels, conv->in_channels, arg[QN_CONV_GRAD_WEIGHT_X],
                                                        .zero = arg[QN_CONV_GRAD_WEIGHT_X_ZERO]});
}

static void run_on_library(qn_script *script, const qn_conv_shape *conv, const qn_mem *arg, qn_mem dy) {
    if (arg[QN_CONV_GRAD_WEIGHT_DBIAS].buffer) sum_gradient(script, arg[QN_CONV_GRAD_WEIGHT_DBIAS], dy, conv);
    const qn_gpu_gemm gemm = {
        .shape = {(int)conv->out_channels, (int)conv->in_channels, (int)conv->out_pixels, .transpose_a = 1, .alpha = 1},
        .type = QN_GEMM_BF16,
        .a = dy,
        .b = narrow_image(script, conv, arg),
        .c = arg[QN_CONV_GRAD_WEIGHT_DW],
        .factor = arg[QN_CONV_GRAD_WEIGHT_X_SCALE]};
    qn_script_add_checked_gemm(script, &gemm);
}

static void run_on_kernel(qn_script *script, const qn_conv_shape *conv, const qn_mem *arg, qn_mem dy) {
    const qn_mem zero = arg[QN_CONV_GRAD_WEIGHT_X_ZERO], dbias = arg[QN_CONV_GRAD_WEIGHT_DBIAS];
    const int form = zero.buffer ? QN_OF_CODES_TRANSPOSED : QN_OF_BF16_TRANSPOSED;
    const qn_image image = zero.buffer ? qn_gpu_image_of_codes(script, conv, arg[QN_CONV_GRAD_WEIGHT_X], zero)
                                       : (qn_image){narrow_image(script, conv, arg), conv->in_channels,
                                                    qn_gpu_gather(conv, qn_bf16_quads(conv->in_channels))};
    const size_t quad_items = zero.buffer ? sizeof(qn_quad) : QN_BF16_PER_QUAD;
    const qn_grad_weight_job job = {qn_gpu_product(script, image.gather, conv->out_channels, form),
                                    (qn_index)qn_parts(image.gather.depth * quad_items, QN_PRODUCT_ROWS),
                                    qn_bf16_quads(conv->out_channels)};
    const size_t splits = job.product.tasks / job.row_tiles / job.product.column_tiles;
    const partial_sums weights =
        with_room(script, (partial_sums){splits, (size_t)conv->out_channels * (conv->patch / image.channels),
                                         image.gather.pixel_quads.value * quad_items, .channels = image.channels});
    const partial_sums bias = dbias.buffer ? room_for_bias(script, splits, conv->out_channels) : (partial_sums){0};
    qn_gpu_launch_tiles(script, QN_ENTRY_grad_weight_tensor_64, &job.product, form,
                        &(qn_grad_weight_tensor_64_args){weights.sums, bias.sums, dy, image.quads, zero, job});
    sum_splits(script, arg[QN_CONV_GRAD_WEIGHT_DW], &weights, arg[QN_CONV_GRAD_WEIGHT_X_SCALE]);
    if (dbias.buffer) sum_splits(script, dbias, &bias, (qn_mem){0});
}

void qn_gpu_grad_weight_on_tensor_cores(qn_script *script, const qn_call *call) {
    const qn_conv_shape conv = qn_gpu_conv_shape(&call->params.conv);
    const qn_mem dy = qn_gpu_narrowed_gradient(script, &call->params.conv, call->arg[QN_CONV_GRAD_WEIGHT_DY]);
    if (qn_gpu_suits_bf16_library(script, &call->params.conv))
        run_on_library(script, &conv, call->arg, dy);
    else
        run_on_kernel(script, &conv, call->arg, dy);
}
