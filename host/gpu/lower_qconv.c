/* Integer convolution: on our own kernels, or on the library's int8 GEMM, a chunk of pixels at a time. */
#include "base/memory.h"
#include "device/describe.h"
#include "gpu/lower.h"

enum {
    /* Tensor cores want both sides of the packed weights to be multiples of this. */
    LIBRARY_MULTIPLE = 16,
    /* Longer patches could overflow int32, and a library need not wrap as the contract does. */
    LIBRARY_LONGEST_PATCH = 131071,
    /* cuBLAS 13.0 and 13.1 may refuse an int8 product with more rows. */
    LIBRARY_MOST_PIXELS = 65536
};

#define OUTPUTS_OF(call, group_ranges)                                                                                 \
    QN_EPILOGUE_OF(call, group_ranges), .sums = (call)->arg[QN_QCONV_SUMS], .x_scale = (call)->arg[QN_QCONV_X_SCALE],  \
                                        .w_scale = (call)->arg[QN_QCONV_W_SCALE]

typedef struct packed_weights {
    qn_mem words, offsets;
} packed_weights;

/* For `filters` rows of `words`; the last two are as in qn_pack_job. */
static packed_weights pack_runs(qn_script *script, const qn_call *call, size_t filters, size_t words, qn_index run,
                                qn_index run_words) {
    const qn_conv_shape conv = qn_gpu_conv_shape(&call->params.qconv.conv);
    packed_weights packed;
    packed.words = qn_script_keep(script, filters * words);
    packed.offsets = qn_script_keep(script, conv.out_channels);
    const qn_pack_job pack = {
        qn_gpu_columns(script, filters, words, 0), conv.out_channels, conv.patch, run, qn_gpu_divisor(run_words),
        script->path >= QN_PATH_MMA ? 0 : 128};
    QN_LAUNCH(script, pack_weights, qn_groups_for_columns(script, &pack.columns), .packed = packed.words,
              .offsets = packed.offsets, .w = call->arg[QN_QCONV_W], .bias = call->arg[QN_QCONV_BIAS],
              .x_zero = call->arg[QN_QCONV_X_ZERO], .p = pack);
    return packed;
}

static packed_weights pack_weights(qn_script *script, const qn_call *call, const qn_qconv_job *job) {
    return pack_runs(script, call, job->filters, job->words, job->conv.patch, job->words);
}

/* Few channels would leave most of each quad empty. So the pixels under one row of a window become one pixel. */
static bool joins_taps(const qn_conv_shape *conv) {
    const qn_window *w = &conv->window;
    const double bytes = (double)w->batch * w->in_h * w->out_w * w->kernel_w * conv->in_channels;
    return conv->in_channels <= sizeof(qn_quad) / 2 && w->kernel_w > 1 && w->dilation_w == 1 && bytes <= INT32_MAX;
}

qn_image qn_gpu_image_of_codes(qn_script *script, const qn_conv_shape *conv, qn_mem x, qn_mem zero) {
    const qn_window *w = &conv->window;
    qn_conv_shape padded = *conv;
    qn_pad_job job = {.line_bytes = (qn_index)w->in_w * conv->in_channels, .step = conv->in_channels};
    if (joins_taps(conv)) {
        job.first = (qn_index)-w->pad_left * conv->in_channels;
        job.step *= (qn_index)w->stride_w;
        padded.in_channels *= (qn_index)w->kernel_w;
        padded.window.in_w = w->out_w;
        padded.window.kernel_w = padded.window.stride_w = 1;
        padded.window.pad_left = 0;
    }
    const qn_index quads = (qn_index)qn_parts(padded.in_channels, sizeof(qn_quad));
    qn_image image = {x, padded.in_channels, qn_gpu_gather(&padded, quads)};
    if ((conv->in_channels | x.offset) % sizeof(qn_quad) == 0) return image;
    job.quads = (qn_index)(w->batch * w->in_h * padded.window.in_w) * quads;
    job.channels = padded.in_channels;
    job.pixel_quads = image.gather.pixel_quads;
    job.across = qn_gpu_divisor((qn_index)padded.window.in_w);
    image.quads = qn_script_scratch(script, (size_t)4 * job.quads);
    QN_LAUNCH(script, pad_codes, qn_groups_for_items(script, job.quads), .padded = image.quads, .x = x, .zero = zero,
              .p = job);
    return image;
}

bool qn_gpu_gives_words(const qn_call *call, size_t columns, qn_mem sums) {
    const qn_mem *arg = call->arg;
    const size_t word_bytes = arg[QN_EPILOGUE_SCALE].buffer ? 4 : sizeof(qn_quad);
    return (columns | arg[QN_EPILOGUE_MASK].offset) % 4 == 0 && arg[QN_EPILOGUE_Y].offset % word_bytes == 0 &&
           sums.offset % sizeof(qn_quad) == 0;
}

static void attach_addition(qn_qconv_tensor_64_args *args, const qn_fused_addition *addition, qn_mem group_ranges) {
    const qn_mem *arg = addition->call->arg;
    if (!addition->needs_own_codes) args->y = (qn_mem){0};
    args->other = arg[addition->other];
    args->other_scale = arg[addition->other + 1];
    args->other_zero = arg[addition->other + 2];
    args->total = arg[QN_EPILOGUE_Y];
    args->total_mask = arg[QN_EPILOGUE_MASK];
    args->total_ranges = group_ranges;
    args->total_scale = arg[QN_EPILOGUE_SCALE];
    args->total_zero = arg[QN_EPILOGUE_ZERO];
    args->p.total_bounds = addition->call->params.qbinary.bounds;
    args->p.other_is_first = addition->other == QN_QBINARY_A;
}

void qn_gpu_gathered_qconv(qn_script *script, const qn_call *call, const qn_fused_addition *addition) {
    const qn_qconv_params *p = &call->params.qconv;
    const qn_conv_shape conv = qn_gpu_conv_shape(&p->conv);
    const qn_image image = qn_gpu_image_of_codes(script, &conv, call->arg[QN_QCONV_X], call->arg[QN_QCONV_X_ZERO]);
    const qn_product product = qn_gpu_product(script, image.gather, conv.out_channels, QN_OF_CODES);
    const packed_weights packed =
        pack_runs(script, call, (size_t)product.column_tiles * product.width,
                  (size_t)product.slices * QN_SLICE_QUADS * 4, image.channels, 4 * image.gather.pixel_quads.value);
    const qn_index groups = qn_groups_for_tasks(script, product.tasks);
    /* qconv_dot takes the same. */
    qn_qconv_tensor_64_args args = {
        OUTPUTS_OF(call, qn_gpu_group_ranges(script, call, groups)),
        .x = image.quads,
        .x_zero = call->arg[QN_QCONV_X_ZERO],
        .packed = packed.words,
        .offsets = packed.offsets,
        .p = {product, p->bounds, .per_channel = p->per_channel,
              .in_words = qn_gpu_gives_words(call, conv.out_channels, call->arg[QN_QCONV_SUMS])}};
    if (addition) attach_addition(&args, addition, qn_gpu_group_ranges(script, addition->call, groups));
    if (script->path == QN_PATH_DOT)
        qn_script_add_launch(script, QN_ENTRY_qconv_dot, groups, &args);
    else
        qn_gpu_launch_tiles(script, QN_ENTRY_qconv_tensor_64, &product, QN_OF_CODES, &args);
    qn_gpu_join_ranges(script, call, args.ranges, groups);
    if (addition) qn_gpu_join_ranges(script, addition->call, args.total_ranges, groups);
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
            .type = QN_GEMM_INT8,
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

bool qn_gpu_is_worth_unfolding(const qn_gpu *gpu, const qn_conv_params *conv) {
    const size_t patch = qn_gpu_conv_shape(conv).patch;
    const size_t padded_weights =
        qn_round_up(patch, LIBRARY_MULTIPLE) * qn_round_up((size_t)conv->out_channels, LIBRARY_MULTIPLE);
    return gpu->traits.library && gpu->traits.library_convolves && conv->groups == 1 &&
           patch <= LIBRARY_LONGEST_PATCH && padded_weights >= gpu->fewest_library_weights &&
           padded_weights <= INT32_MAX;
}

void qn_gpu_lower_qconv(qn_script *script, const qn_call *call) {
    const qn_qconv_params *p = &call->params.qconv;
    qn_qconv_job job = {.conv = qn_gpu_conv_shape(&p->conv), .bounds = p->bounds, .per_channel = p->per_channel};
    job.aligned = job.conv.group_in % 4 == 0 && call->arg[QN_QCONV_X].offset % 4 == 0;
    if (script->path != QN_PATH_PORTABLE)
        qn_gpu_gathered_qconv(script, call, NULL);
    else if (script->may_use_library && qn_gpu_is_worth_unfolding(script->gpu, &p->conv))
        run_on_library(script, call, job);
    else if (job.conv.group_out >= QN_FEWEST_TILED_COLUMNS)
        run_tiled(script, call, with_tiles(job));
    else
        run_direct(script, call, job);
}

void qn_gpu_portable_int8_gemm(qn_script *script, const qn_gpu_gemm *gemm) {
    const qn_conv_params pointwise = qn_pointwise_conv(gemm->shape.m, gemm->shape.k, gemm->shape.n);
    const qn_qconv_job job = with_tiles((qn_qconv_job){.conv = qn_gpu_conv_shape(&pointwise), .aligned = true});
    QN_LAUNCH(script, qconv_tiled, qn_groups_for_tasks(script, job.tiles.tasks), .sums = gemm->c, .x = gemm->a,
              .packed = gemm->b, .p = job);
}
