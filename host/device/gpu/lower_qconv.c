/* Integer convolution: on the library's int8 GEMM, a chunk of pixels at a time, or on our own kernels. */
#include "base/memory.h"
#include "device/gpu/lower.h"

enum {
    /* Tensor cores want both sides of the packed weights to be multiples of this. */
    LIBRARY_MULTIPLE = 16,
    /* Longer patches could overflow int32, and a library need not wrap as the contract does. */
    LIBRARY_LONGEST_PATCH = 131071,
    /* cuBLAS 13.0 and 13.1 may refuse an int8 product with more rows. */
    LIBRARY_MOST_PIXELS = 65536
};

#define OUTPUTS_OF(call, group_ranges)                                                                                 \
    QN_STAGE_OF(call, group_ranges), .sums = (call)->arg[QN_QCONV_SUMS], .x_scale = (call)->arg[QN_QCONV_X_SCALE],     \
                                     .w_scale = (call)->arg[QN_QCONV_W_SCALE]

typedef struct packed_weights {
    qn_mem words, offsets;
} packed_weights;

static packed_weights pack_weights(qn_script *script, const qn_call *call, const qn_qconv_job *job) {
    packed_weights packed;
    packed.words = qn_script_scratch(script, (size_t)job->filters * job->words);
    packed.offsets = qn_script_scratch(script, job->conv.out_channels);
    const qn_pack_job pack = {qn_gpu_columns(script, job->filters, job->words, 0), job->conv.out_channels,
                              job->conv.patch};
    QN_LAUNCH(script, pack_weights, qn_groups_for_columns(script, &pack.columns), .packed = packed.words,
              .offsets = packed.offsets, .w = call->arg[QN_QCONV_W], .bias = call->arg[QN_QCONV_BIAS],
              .x_zero = call->arg[QN_QCONV_X_ZERO], .p = pack);
    return packed;
}

static void run_on_library(qn_script *script, const qn_call *call, qn_qconv_job job) {
    const qn_conv_shape *conv = &job.conv;
    job.words = (qn_index)qn_round_up(conv->patch, LIBRARY_MULTIPLE) / 4;
    job.filters = (qn_index)qn_round_up(conv->out_channels, LIBRARY_MULTIPLE);
    const packed_weights packed = pack_weights(script, call, &job);
    const qn_index fitting = qn_gpu_chunk_pixels(script, conv->out_pixels, 4 * ((size_t)job.words + job.filters));
    const size_t most_pixels = QN_MIN(fitting, LIBRARY_MOST_PIXELS);
    const qn_mem patches = qn_script_scratch(script, most_pixels * job.words);
    const qn_mem products = qn_script_scratch(script, most_pixels * job.filters);
    const qn_index groups = qn_groups_for_items(script, most_pixels * conv->out_channels);
    const size_t all_groups = qn_parts(conv->out_pixels, most_pixels) * groups;
    const qn_mem all_ranges = qn_gpu_group_ranges(script, call, all_groups);

    qn_mem ranges = all_ranges;
    for (job.first = 0; job.first < conv->out_pixels; job.first += job.pixels) {
        job.pixels = (qn_index)QN_MIN(most_pixels, conv->out_pixels - job.first);
        QN_LAUNCH(script, unfold_codes, qn_groups_for_items(script, (size_t)job.pixels * job.words), .patches = patches,
                  .x = call->arg[QN_QCONV_X], .x_zero = call->arg[QN_QCONV_X_ZERO], .p = job);
        const qn_gpu_gemm gemm = {
            .shape = {(int)job.pixels, (int)job.filters, 4 * (int)job.words, .transpose_b = 1, .alpha = 1},
            .int8 = true,
            .a = patches,
            .b = packed.words,
            .c = products};
        qn_script_add_checked_gemm(script, &gemm);
        QN_LAUNCH(script, requantize, groups, OUTPUTS_OF(call, ranges), .products = products, .offsets = packed.offsets,
                  .p = job);
        ranges = qn_mem_after(ranges, 2 * sizeof(float) * groups);
    }
    qn_gpu_join_ranges(script, call, all_ranges, all_groups);
}

static qn_qconv_job with_tiles(qn_qconv_job job) {
    const qn_conv_shape *conv = &job.conv;
    job.words = (qn_index)qn_parts(conv->patch, 4);
    job.filters = conv->out_channels;
    job.tiles = qn_gpu_tiles(conv->out_pixels, conv->group_out, job.words, conv->out_channels / conv->group_out, 1);
    return job;
}

static void run_tiled(qn_script *script, const qn_call *call, qn_qconv_job job) {
    const packed_weights packed = pack_weights(script, call, &job);
    const qn_index groups = qn_groups_for_tasks(script, job.tiles.tasks);
    const qn_mem ranges = qn_gpu_group_ranges(script, call, groups);
    QN_LAUNCH(script, qconv_tiled, groups, OUTPUTS_OF(call, ranges), .x = call->arg[QN_QCONV_X],
              .x_zero = call->arg[QN_QCONV_X_ZERO], .packed = packed.words, .offsets = packed.offsets, .p = job);
    qn_gpu_join_ranges(script, call, ranges, groups);
}

static void run_direct(qn_script *script, const qn_call *call, qn_qconv_job job) {
    const qn_mem *arg = call->arg;
    const qn_index groups = qn_groups_for_items(script, (size_t)job.conv.out_pixels * job.conv.out_channels);
    const qn_mem ranges = qn_gpu_group_ranges(script, call, groups);
    QN_LAUNCH(script, qconv_direct, groups, OUTPUTS_OF(call, ranges), .x = arg[QN_QCONV_X],
              .x_zero = arg[QN_QCONV_X_ZERO], .w = arg[QN_QCONV_W], .bias = arg[QN_QCONV_BIAS], .p = job);
    qn_gpu_join_ranges(script, call, ranges, groups);
}

static bool suits_library(const qn_script *script, const qn_conv_shape *conv) {
    const size_t padded_weights =
        qn_round_up(conv->patch, LIBRARY_MULTIPLE) * qn_round_up(conv->out_channels, LIBRARY_MULTIPLE);
    return script->may_use_library && script->gpu->traits.library_convolves && conv->group_out == conv->out_channels &&
           conv->patch <= LIBRARY_LONGEST_PATCH && padded_weights <= INT32_MAX;
}

void qn_gpu_lower_qconv(qn_script *script, const qn_call *call) {
    const qn_qconv_params *p = &call->params.qconv;
    qn_qconv_job job = {.conv = qn_gpu_conv_shape(&p->conv), .bounds = p->bounds, .per_channel = p->per_channel};
    job.aligned = job.conv.group_in % 4 == 0 && call->arg[QN_QCONV_X].offset % 4 == 0;
    if (suits_library(script, &job.conv))
        run_on_library(script, call, job);
    else if (job.conv.group_out >= QN_FEWEST_TILED_COLUMNS)
        run_tiled(script, call, with_tiles(job));
    else
        run_direct(script, call, job);
}

void qn_gpu_portable_int8_gemm(qn_script *script, const qn_gpu_gemm *gemm) {
    const qn_conv_params pointwise = {.window = {gemm->shape.m, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, .pad_top = 0},
                                      .in_channels = gemm->shape.k,
                                      .out_channels = gemm->shape.n,
                                      .groups = 1};
    const qn_qconv_job job = with_tiles((qn_qconv_job){.conv = qn_gpu_conv_shape(&pointwise), .aligned = true});
    QN_LAUNCH(script, qconv_tiled, qn_groups_for_tasks(script, job.tiles.tasks), .sums = gemm->c, .x = gemm->a,
              .packed = gemm->b, .p = job);
}
