/* Float convolution and its gradients: on the library's GEMM, a chunk of pixels at a time, or on our own kernels. */
#include "gpu/lower.h"

/* A split of the weight gradient covers at least this many pixels. */
enum { FEWEST_PIXELS_PER_SPLIT = 256 };

static qn_index group_count(const qn_conv_shape *conv) { return conv->out_channels / conv->group_out; }

static bool suits_library(const qn_script *script, const qn_conv_shape *conv) {
    return script->may_use_library && script->gpu->traits.library_convolves && group_count(conv) == 1;
}

/* A pointwise convolution needs no unfolding: the image already is its matrix of patches. */
static bool is_pointwise(const qn_conv_shape *conv) {
    const qn_window *w = &conv->window;
    return w->kernel_h == 1 && w->kernel_w == 1 && w->stride_h == 1 && w->stride_w == 1 && w->pad_top == 0 &&
           w->pad_left == 0 && w->out_h == w->in_h && w->out_w == w->in_w;
}

static size_t pixel_bytes(const qn_conv_shape *conv) {
    return ((size_t)conv->patch + conv->out_channels) * sizeof(float);
}

static qn_mem row_of(qn_mem matrix, size_t row, size_t length) {
    return qn_mem_after(matrix, row * length * sizeof(float));
}

/* Goes through the output pixels, with a matrix of patches for each chunk. */
typedef struct chunker {
    qn_conv_chunk_job job;
    qn_index most_pixels;
    qn_mem image, scratch; /* without scratch, the image is used as it is */
} chunker;

static chunker begin_chunks(qn_script *script, const qn_conv_shape *conv, qn_index most_pixels, qn_mem image,
                            bool in_place) {
    chunker chunks = {.job = {.conv = *conv}, .most_pixels = most_pixels, .image = image};
    if (!in_place) chunks.scratch = qn_script_scratch(script, (size_t)most_pixels * conv->patch);
    return chunks;
}

static bool next_chunk(chunker *chunks) {
    chunks->job.first += chunks->job.pixels;
    chunks->job.pixels = QN_MIN(chunks->most_pixels, chunks->job.conv.out_pixels - chunks->job.first);
    return chunks->job.pixels > 0;
}

static qn_mem patches_of(const chunker *chunks) {
    return chunks->scratch.buffer ? chunks->scratch : row_of(chunks->image, chunks->job.first, chunks->job.conv.patch);
}

static void unfold(qn_script *script, const chunker *chunks, qn_mem x_scale, qn_mem x_zero) {
    if (!chunks->scratch.buffer) return;
    QN_LAUNCH(script, unfold, qn_groups_for_items(script, (size_t)chunks->job.pixels * chunks->job.conv.patch),
              .patches = chunks->scratch, .x = chunks->image, .x_scale = x_scale, .x_zero = x_zero, .p = chunks->job);
}

static void conv_on_library(qn_script *script, const qn_conv_shape *conv, const qn_mem *arg, qn_gemm_type type) {
    const qn_index most_pixels = qn_gpu_chunk_pixels(script, conv->out_pixels, pixel_bytes(conv));
    chunker chunks = begin_chunks(script, conv, most_pixels, arg[QN_CONV_X], is_pointwise(conv));
    while (next_chunk(&chunks)) {
        unfold(script, &chunks, (qn_mem){0}, (qn_mem){0});
        const qn_gpu_gemm gemm = {
            .shape = {(int)chunks.job.pixels, (int)conv->out_channels, (int)conv->patch, .transpose_b = 1, .alpha = 1},
            .type = type,
            .a = patches_of(&chunks),
            .b = arg[QN_CONV_W],
            .c = row_of(arg[QN_CONV_Y], chunks.job.first, conv->out_channels)};
        qn_script_add_checked_gemm(script, &gemm);
    }
    qn_gpu_add_bias(script, arg[QN_CONV_Y], arg[QN_CONV_BIAS], conv->out_pixels, conv->out_channels);
}

void qn_gpu_lower_conv(qn_script *script, const qn_call *call) {
    const qn_conv_shape conv = qn_gpu_conv_shape(&call->params.conv);
    const qn_mem *arg = call->arg;
    if (suits_library(script, &conv)) {
        conv_on_library(script, &conv, arg, qn_gpu_float_type(script, call));
    } else if (conv.group_out >= QN_FEWEST_TILED_COLUMNS) {
        const qn_tiles tiles = qn_gpu_tiles(conv.out_pixels, conv.group_out, conv.patch, group_count(&conv), 1);
        QN_LAUNCH(script, conv_tiled, qn_groups_for_tasks(script, tiles.tasks), .y = arg[QN_CONV_Y],
                  .x = arg[QN_CONV_X], .w = arg[QN_CONV_W], .bias = arg[QN_CONV_BIAS], .p = {conv, tiles});
    } else {
        QN_LAUNCH(script, conv_direct, qn_groups_for_items(script, (size_t)conv.out_pixels * conv.out_channels),
                  .y = arg[QN_CONV_Y], .x = arg[QN_CONV_X], .w = arg[QN_CONV_W], .bias = arg[QN_CONV_BIAS], .p = conv);
    }
}

/* Folding needs whole images. Returns 0 if not even one fits a chunk. */
static qn_index pixels_to_fold(const qn_script *script, const qn_conv_shape *conv) {
    if (is_pointwise(conv)) return qn_gpu_chunk_pixels(script, conv->out_pixels, pixel_bytes(conv));
    const size_t batch = (size_t)conv->window.batch, image_pixels = conv->out_pixels / batch;
    const size_t fitting = script->gpu->chunk_bytes / pixel_bytes(conv) / image_pixels;
    return fitting ? (qn_index)(qn_parts(batch, qn_parts(batch, fitting)) * image_pixels) : 0;
}

static void grad_input_on_library(qn_script *script, const qn_conv_shape *conv, const qn_mem *arg) {
    const qn_mem dx = arg[QN_CONV_GRAD_INPUT_DX];
    chunker chunks = begin_chunks(script, conv, pixels_to_fold(script, conv), dx, is_pointwise(conv));
    while (next_chunk(&chunks)) {
        const qn_gpu_gemm gemm = {
            .shape = {(int)chunks.job.pixels, (int)conv->patch, (int)conv->out_channels, .alpha = 1},
            .a = row_of(arg[QN_CONV_GRAD_INPUT_DY], chunks.job.first, conv->out_channels),
            .b = arg[QN_CONV_GRAD_INPUT_W],
            .c = patches_of(&chunks)};
        qn_script_add_checked_gemm(script, &gemm);
        if (!chunks.scratch.buffer) continue;
        const size_t inputs = (size_t)chunks.job.pixels * conv->in_pixels / conv->out_pixels * conv->in_channels;
        QN_LAUNCH(script, fold, qn_groups_for_items(script, inputs), .dx = dx, .patches = chunks.scratch,
                  .p = chunks.job);
    }
}

void qn_gpu_lower_conv_grad_input(qn_script *script, const qn_call *call) {
    const qn_conv_shape conv = qn_gpu_conv_shape(&call->params.conv);
    const qn_mem *arg = call->arg;
    const qn_mem dx = arg[QN_CONV_GRAD_INPUT_DX], dy = arg[QN_CONV_GRAD_INPUT_DY], w = arg[QN_CONV_GRAD_INPUT_W];
    if (script->path != QN_PATH_PORTABLE) {
        qn_gpu_grad_input_on_tensor_cores(script, call);
    } else if (suits_library(script, &conv) && pixels_to_fold(script, &conv) > 0) {
        grad_input_on_library(script, &conv, arg);
    } else if (conv.group_in >= QN_FEWEST_TILED_COLUMNS) {
        const size_t depth = (size_t)(conv.patch / conv.group_in) * conv.group_out;
        const qn_tiles tiles = qn_gpu_tiles(conv.in_pixels, conv.group_in, depth, group_count(&conv), 1);
        QN_LAUNCH(script, grad_input_tiled, qn_groups_for_tasks(script, tiles.tasks), .dx = dx, .dy = dy, .w = w,
                  .p = {conv, tiles});
    } else {
        QN_LAUNCH(script, grad_input_direct, qn_groups_for_items(script, (size_t)conv.in_pixels * conv.in_channels),
                  .dx = dx, .dy = dy, .w = w, .p = conv);
    }
}

static void grad_weight_on_library(qn_script *script, const qn_conv_shape *conv, const qn_mem *arg) {
    const qn_mem x_scale = arg[QN_CONV_GRAD_WEIGHT_X_SCALE];
    const qn_index most_pixels = qn_gpu_chunk_pixels(script, conv->out_pixels, pixel_bytes(conv));
    chunker chunks =
        begin_chunks(script, conv, most_pixels, arg[QN_CONV_GRAD_WEIGHT_X], is_pointwise(conv) && !x_scale.buffer);
    while (next_chunk(&chunks)) {
        unfold(script, &chunks, x_scale, arg[QN_CONV_GRAD_WEIGHT_X_ZERO]);
        const qn_gpu_gemm gemm = {
            .shape = {(int)conv->out_channels, (int)conv->patch, (int)chunks.job.pixels, .transpose_a = 1, .alpha = 1},
            .accumulate = chunks.job.first > 0,
            .a = row_of(arg[QN_CONV_GRAD_WEIGHT_DY], chunks.job.first, conv->out_channels),
            .b = patches_of(&chunks),
            .c = arg[QN_CONV_GRAD_WEIGHT_DW]};
        qn_script_add_checked_gemm(script, &gemm);
    }
}

static qn_tiles split_tiles(const qn_script *script, const qn_conv_shape *conv) {
    const qn_tiles whole = qn_gpu_tiles(conv->patch, conv->group_out, conv->out_pixels, group_count(conv), 1);
    const size_t splits = QN_MIN(qn_parts(conv->out_pixels, FEWEST_PIXELS_PER_SPLIT),
                                 qn_parts(script->gpu->traits.max_groups, whole.tasks));
    return qn_gpu_tiles(whole.rows, whole.columns, whole.depth, whole.products, splits);
}

static void grad_weight_on_kernels(qn_script *script, const qn_conv_shape *conv, const qn_mem *arg) {
    const size_t weights = (size_t)conv->out_channels * conv->patch;
    const bool tiled = conv->group_out >= QN_FEWEST_TILED_COLUMNS;
    const qn_tiles tiles = split_tiles(script, conv);
    const qn_columns columns =
        qn_gpu_columns(script, weights, conv->out_pixels, QN_COLUMNS_ADJACENT | QN_COLUMNS_MAY_SPLIT);
    const size_t splits = tiled ? qn_parts(tiles.depth, tiles.span) : columns.splits;
    const qn_mem dw = arg[QN_CONV_GRAD_WEIGHT_DW], dy = arg[QN_CONV_GRAD_WEIGHT_DY], x = arg[QN_CONV_GRAD_WEIGHT_X];
    const qn_mem x_scale = arg[QN_CONV_GRAD_WEIGHT_X_SCALE], x_zero = arg[QN_CONV_GRAD_WEIGHT_X_ZERO];
    const qn_mem partial = splits > 1 ? qn_script_scratch(script, splits * weights) : dw;
    if (tiled)
        QN_LAUNCH(script, grad_weight_tiled, qn_groups_for_tasks(script, tiles.tasks), .dw = partial, .dy = dy, .x = x,
                  .x_scale = x_scale, .x_zero = x_zero, .p = {*conv, tiles});
    else
        QN_LAUNCH(script, grad_weight_direct, qn_groups_for_columns(script, &columns), .dw = partial, .dy = dy, .x = x,
                  .x_scale = x_scale, .x_zero = x_zero, .p = {*conv, columns});
    if (splits > 1) qn_gpu_sum_rows(script, dw, partial, splits, weights, 1);
}

void qn_gpu_lower_conv_grad_weight(qn_script *script, const qn_call *call) {
    const qn_conv_shape conv = qn_gpu_conv_shape(&call->params.conv);
    const qn_mem *arg = call->arg;
    if (script->path != QN_PATH_PORTABLE) {
        qn_gpu_grad_weight_on_tensor_cores(script, call);
        return;
    }
    if (suits_library(script, &conv))
        grad_weight_on_library(script, &conv, arg);
    else
        grad_weight_on_kernels(script, &conv, arg);
    if (arg[QN_CONV_GRAD_WEIGHT_DBIAS].buffer)
        qn_gpu_sum_rows(script, arg[QN_CONV_GRAD_WEIGHT_DBIAS], arg[QN_CONV_GRAD_WEIGHT_DY], conv.out_pixels,
                        conv.out_channels, 1);
}
