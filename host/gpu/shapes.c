/* How work is divided among threads and groups. It depends only on sizes and the device, so sums repeat exactly. */
#include "base/memory.h"
#include "gpu/lower.h"

enum {
    ITEMS_PER_THREAD = 4,     /* a column gets more threads only while each has this many items */
    ITEMS_PER_SPLIT = 16,     /* and more tasks only while each thread has this many */
    COALESCED_WIDTH = 32,     /* adjacent columns that one memory transaction covers */
    NARROWEST_ADJACENT = 4,   /* for long columns that cannot be split */
    CHUNK_PIXEL_MULTIPLE = 64 /* keeps every chunk of a float tensor at a multiple of 256 bytes */
};

static bool continues(const qn_walk *outer, const qn_walk *walk, int d, int operands) {
    for (int k = 0; k < operands; k++)
        if (outer->stride[k][outer->rank - 1] != (int64_t)walk->stride[k][d] * walk->dim[d]) return false;
    return true;
}

qn_walk qn_gpu_simplify_walk(const qn_walk *walk, int operands) {
    qn_walk simple = {0};
    for (int d = 0; d < walk->rank; d++) {
        if (walk->dim[d] == 1) continue;
        if (simple.rank == 0 || !continues(&simple, walk, d, operands)) simple.dim[simple.rank++] = 1;
        simple.dim[simple.rank - 1] *= walk->dim[d];
        for (int k = 0; k < operands; k++) simple.stride[k][simple.rank - 1] = walk->stride[k][d];
    }
    if (simple.rank == 0) simple.dim[simple.rank++] = 1;
    return simple;
}

qn_walk qn_gpu_sort_walk(const qn_walk *walk, int operand) {
    qn_walk sorted = {.rank = walk->rank};
    const int *key = walk->stride[operand];
    for (int d = 0; d < walk->rank; d++) {
        int to = 0;
        for (int other = 0; other < walk->rank; other++)
            to += key[other] > key[d] || (key[other] == key[d] && other < d);
        sorted.dim[to] = walk->dim[d];
        for (int k = 0; k < 2; k++) sorted.stride[k][to] = walk->stride[k][d];
    }
    return qn_gpu_simplify_walk(&sorted, 2);
}

qn_index qn_gpu_walk_count(const qn_walk *walk) {
    qn_index count = 1;
    for (int d = 0; d < walk->rank; d++) count *= (qn_index)walk->dim[d];
    return count;
}

qn_columns qn_gpu_columns(const qn_script *script, size_t count, size_t length, int flags) {
    const size_t max_groups = script->gpu->traits.max_groups;
    size_t narrowest = 1;
    if (flags & QN_COLUMNS_ADJACENT) {
        const bool needs_threads = !(flags & QN_COLUMNS_MAY_SPLIT) && count < max_groups * NARROWEST_ADJACENT;
        while (narrowest < count && narrowest < (needs_threads ? NARROWEST_ADJACENT : COALESCED_WIDTH)) narrowest *= 2;
    }
    size_t width = QN_GROUP;
    while (width > narrowest && QN_GROUP / width * ITEMS_PER_THREAD < length) width /= 2;

    const size_t blocks = qn_parts(count, width);
    size_t splits = 1;
    if (flags & QN_COLUMNS_MAY_SPLIT)
        splits = QN_MIN(qn_parts(length, QN_GROUP / width * ITEMS_PER_SPLIT), qn_parts(max_groups, blocks));
    const size_t span = qn_parts(length, splits);
    return (qn_columns){.count = (qn_index)count,
                        .length = (qn_index)length,
                        .width = (qn_index)width,
                        .span = (qn_index)span,
                        .blocks = (qn_index)blocks,
                        .splits = (qn_index)qn_parts(length, span)};
}

qn_tiles qn_gpu_tiles(size_t rows, size_t columns, size_t depth, size_t products, size_t splits) {
    qn_tiles tiles = {.rows = (qn_index)rows,
                      .columns = (qn_index)columns,
                      .depth = (qn_index)depth,
                      .products = (qn_index)products,
                      .row_tiles = (qn_index)qn_parts(rows, QN_TILE_ROWS),
                      .column_tiles = (qn_index)qn_parts(columns, QN_TILE_COLUMNS),
                      .span = (qn_index)qn_round_up(qn_parts(depth, splits), QN_TILE_DEPTH)};
    tiles.tasks = tiles.row_tiles * tiles.column_tiles * tiles.products * (qn_index)qn_parts(depth, tiles.span);
    return tiles;
}

qn_conv_shape qn_gpu_conv_shape(const qn_conv_params *conv) {
    const qn_window *w = &conv->window;
    const int group_in = conv->in_channels / conv->groups;
    return (qn_conv_shape){.window = *w,
                           .in_channels = (qn_index)conv->in_channels,
                           .out_channels = (qn_index)conv->out_channels,
                           .group_in = (qn_index)group_in,
                           .group_out = (qn_index)(conv->out_channels / conv->groups),
                           .patch = (qn_index)(w->kernel_h * w->kernel_w * group_in),
                           .in_pixels = (qn_index)(w->batch * w->in_h * w->in_w),
                           .out_pixels = (qn_index)(w->batch * w->out_h * w->out_w)};
}

qn_divisor qn_gpu_divisor(qn_index value) {
    qn_index shift = 31;
    while ((uint64_t)1 << (shift - 31) < value) shift++;
    return (qn_divisor){value, (qn_index)((((uint64_t)1 << shift) + value - 1) / value), shift};
}

qn_gather qn_gpu_gather(const qn_conv_shape *conv, qn_index pixel_quads) {
    const qn_window *w = &conv->window;
    return (qn_gather){.rows = conv->out_pixels,
                       .depth = (qn_index)(w->kernel_h * w->kernel_w) * pixel_quads,
                       .height = qn_gpu_divisor((qn_index)w->out_h),
                       .width = qn_gpu_divisor((qn_index)w->out_w),
                       .taps_across = qn_gpu_divisor((qn_index)w->kernel_w),
                       .pixel_quads = qn_gpu_divisor(pixel_quads),
                       .image_h = (qn_index)w->in_h,
                       .image_w = (qn_index)w->in_w,
                       .origin_y = (qn_index)-w->pad_top,
                       .origin_x = (qn_index)-w->pad_left,
                       .step_y = (qn_index)w->stride_h,
                       .step_x = (qn_index)w->stride_w,
                       .tap_y = (qn_index)w->dilation_h,
                       .tap_x = (qn_index)w->dilation_w,
                       .has_padding = w->pad_top > 0 || w->pad_left > 0 ||
                                      (w->out_h - 1) * w->stride_h + (w->kernel_h - 1) * w->dilation_h >= w->in_h ||
                                      (w->out_w - 1) * w->stride_w + (w->kernel_w - 1) * w->dilation_w >= w->in_w};
}

qn_index qn_gpu_chunk_pixels(const qn_script *script, size_t pixels, size_t pixel_bytes) {
    size_t fitting = QN_MAX(script->gpu->chunk_bytes / pixel_bytes, 1);
    if (fitting >= pixels) return (qn_index)pixels;
    if (fitting < CHUNK_PIXEL_MULTIPLE) return (qn_index)fitting;
    fitting -= fitting % CHUNK_PIXEL_MULTIPLE;
    /* Even chunks, so that the last is not a sliver. */
    return (qn_index)qn_round_up(qn_parts(pixels, qn_parts(pixels, fitting)), CHUNK_PIXEL_MULTIPLE);
}
