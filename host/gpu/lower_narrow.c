/* Operands of the products on tensor cores, rounded to bf16. */
#include <string.h>

#include "device/describe.h"
#include "gpu/lower.h"

void qn_gpu_narrow(qn_script *script, qn_mem y, qn_matrix x) {
    const qn_index quads = qn_bf16_quads(x.columns);
    const bool aligned = x.columns % QN_BF16_PER_QUAD == 0 &&
                         x.items.offset % (x.zero.buffer ? 4 : sizeof(qn_quad)) == 0 && x.mask.offset % 4 == 0;
    QN_LAUNCH(script, narrow, qn_groups_for_items(script, x.rows * quads), .y = y, .x = x.items, .mask = x.mask,
              .zero = x.zero, .p = {(qn_index)x.rows * quads, (qn_index)x.columns, qn_gpu_divisor(quads), aligned});
}

qn_mem qn_gpu_narrow_to_scratch(qn_script *script, qn_matrix x) {
    const qn_mem y = qn_script_scratch(script, 4 * x.rows * qn_bf16_quads(x.columns));
    qn_gpu_narrow(script, y, x);
    return y;
}

qn_matrix qn_gpu_gradient_matrix(const qn_conv_params *conv, qn_mem dy) {
    return (qn_matrix){qn_gpu_conv_shape(conv).out_pixels, (size_t)conv->out_channels, .items = dy};
}

qn_mem qn_gpu_narrowed_gradient(qn_script *script, const qn_conv_params *conv, qn_mem dy) {
    if (script->narrowed.values.buffer) return script->narrowed.values;
    return qn_gpu_narrow_to_scratch(script, qn_gpu_gradient_matrix(conv, dy));
}

/* The library is faster at a large product, and a dense layer has little that could fuse with ours. */
bool qn_gpu_suits_bf16_library(const qn_script *script, const qn_conv_params *conv) {
    const qn_conv_params dense = qn_pointwise_conv(conv->window.batch, conv->in_channels, conv->out_channels);
    return script->may_use_library && memcmp(conv, &dense, sizeof dense) == 0 &&
           (conv->in_channels | conv->out_channels) % QN_BF16_PER_QUAD == 0 &&
           (size_t)conv->in_channels * (size_t)conv->out_channels >= script->gpu->fewest_library_weights;
}
