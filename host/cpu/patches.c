#include "cpu/patches.h"

#include <limits.h>
#include <string.h>

static bool is_identity(int in, int out, int kernel, int stride, int before) {
    return in == out && kernel == 1 && before == 0 && (stride == 1 || in == 1);
}

qn_conv_params qn_cpu_reshape_conv(const qn_conv_params *conv) {
    qn_conv_params reshaped = *conv;
    const qn_window *w = &conv->window;
    if (!is_identity(w->in_h, w->out_h, w->kernel_h, w->stride_h, w->pad_top)) return reshaped;
    /* Each row is an image of its own, turned upright. */
    reshaped.window = (qn_window){
        .batch = w->batch * w->in_h,
        .in_h = w->in_w,
        .out_h = w->out_w,
        .kernel_h = w->kernel_w,
        .stride_h = w->stride_w,
        .dilation_h = w->dilation_w,
        .pad_top = w->pad_left,
        .in_w = 1,
        .out_w = 1,
        .kernel_w = 1,
        .stride_w = 1,
        .dilation_w = 1,
    };
    if (!is_identity(w->in_w, w->out_w, w->kernel_w, w->stride_w, w->pad_left)) return reshaped;
    /* A GEMM: all the pixels in one column. */
    reshaped.window.in_h = reshaped.window.out_h = reshaped.window.batch * w->in_w;
    reshaped.window.batch = reshaped.window.stride_h = 1;
    return reshaped;
}

qn_cpu_patches qn_cpu_conv_patches(const qn_conv_params *conv, qn_cpu_form form) {
    const qn_window *w = &conv->window;
    return (qn_cpu_patches){
        .batch = w->batch,
        .channels = conv->in_channels,
        .down = {w->in_h, w->out_h, w->stride_h, w->pad_top, (int64_t)(w->kernel_h - 1) * w->dilation_h + 1, 1},
        .across = {w->in_w, w->out_w, w->stride_w, w->pad_left, (int64_t)(w->kernel_w - 1) * w->dilation_w + 1, 1},
        .form = form,
        .reads_ahead = qn_cpu_is_depthwise(conv),
    };
}

static int staged_stride(const qn_cpu_axis *axis) { return axis->stride / axis->skip; }

static int64_t staged_extent(const qn_cpu_axis *axis, int positions) {
    return (int64_t)(positions - 1) * staged_stride(axis) + axis->span;
}

static bool needs_no_padding(const qn_cpu_axis *axis) {
    return axis->before == 0 && (int64_t)(axis->positions - 1) * axis->stride + axis->span <= axis->size;
}

/* As many equal blocks as it takes to keep to block_positions, and to give each thread its part. */
static void choose_blocks(qn_cpu_patches *p, int threads) {
    const int height = p->down.positions, width = p->across.positions;
    const int64_t all_rows = (int64_t)p->batch * height;
    const int most_rows = QN_MAX(QN_MIN(p->block_positions / width, qn_cpu_ceil_div(all_rows, threads)), 1);
    int strips = qn_cpu_ceil_div(height, most_rows);
    if (p->batch == 1 && strips > 1) strips = (int)qn_round_up((size_t)strips, (size_t)threads);
    p->rows = qn_cpu_ceil_div(height, strips);
    if (width == 1 && p->rows > QN_CPU_TILE_MULTIPLE && strips > 2 * threads) p->rows -= p->rows % QN_CPU_TILE_MULTIPLE;
    p->strips = qn_cpu_ceil_div(height, p->rows);
    p->images = 1;
    if (p->strips == 1) {
        const int groups = qn_cpu_ceil_div(p->batch, QN_MAX(most_rows / height, 1));
        p->images = qn_cpu_ceil_div(p->batch, (int64_t)qn_round_up((size_t)groups, (size_t)threads));
    }
    p->blocks = qn_cpu_ceil_div(p->batch, p->images) * p->strips;
}

qn_status qn_cpu_plan_patches(qn_cpu_patches *p, int threads) {
    enum { CONFLICTING_PITCH = 4 * QN_CPU_CACHE_LINE, SHORT_GAP = 64 };
    choose_blocks(p, threads);
    const int element_bytes = qn_cpu_form_bytes(p->form);
    const bool spreads = p->spreads_lines && (int64_t)p->channels * element_bytes % CONFLICTING_PITCH == 0;
    p->in_place = (p->form == QN_CPU_FLOATS || p->form == QN_CPU_BYTES) && !p->reads_ahead && !spreads &&
                  needs_no_padding(&p->down) && needs_no_padding(&p->across);
    /* With one tap, the pixels that a stride passes over are left out, unless picking costs more than converting. */
    const bool picks_pixels = (int64_t)p->channels * (p->across.stride - 1) >= SHORT_GAP;
    p->down.skip = !p->in_place && p->down.span == 1 ? p->down.stride : 1;
    p->across.skip = !p->in_place && p->across.span == 1 && picks_pixels ? p->across.stride : 1;
    const int64_t pixel_pitch = (int64_t)p->channels + (spreads ? QN_CPU_CACHE_LINE / element_bytes : 0);
    const int64_t width = p->in_place ? p->across.size : staged_extent(&p->across, p->across.positions);
    const int64_t height = p->in_place ? p->down.size : staged_extent(&p->down, p->rows);
    const double elements = (double)p->images * (double)height * (double)width * (double)pixel_pitch;
    if (elements > INT_MAX)
        return qn_fail(QN_ERR_UNSUPPORTED, "with its padding, one row of windows covers %.0f elements; the limit is %d",
                       elements, INT_MAX);
    p->width = (int)width;
    p->pixel_pitch = (int)pixel_pitch;
    p->row_pitch = p->width * p->pixel_pitch;
    p->image_pitch = (int)height * p->row_pitch;
    p->staging_bytes = p->in_place ? 0 : (size_t)elements * (size_t)element_bytes + QN_CPU_MAX_LANES * sizeof(float);
    return QN_OK;
}

int *qn_cpu_position_offsets(qn_pool *pool, const qn_cpu_patches *p, int height, int width) {
    const int64_t down = staged_stride(&p->down);
    const int64_t across = staged_stride(&p->across);
    const int rows = QN_MIN(p->rows, height);
    int *offsets = qn_pool_alloc(pool, (size_t)p->images * rows * width, sizeof *offsets), *next = offsets;
    for (int image = 0; offsets && image < p->images; image++)
        for (int y = 0; y < rows; y++)
            for (int x = 0; x < width; x++)
                *next++ = image * p->image_pitch + qn_cpu_tap_offset(p, y * down, x * across);
    return offsets;
}

/* From the first element that a block reads in place to the end of its last row. */
static int elements_in_place(const qn_cpu_patches *p, int images, int rows) {
    return (images - 1) * p->image_pitch + (int)staged_extent(&p->down, rows) * p->row_pitch;
}

size_t qn_cpu_dequantized_bytes(const qn_cpu_patches *p) {
    return p->in_place ? (size_t)elements_in_place(p, p->images, p->rows) * sizeof(float) : p->staging_bytes;
}

qn_cpu_block qn_cpu_block_at(const qn_cpu_patches *p, int index) {
    const int image = index / p->strips * p->images, row = index % p->strips * p->rows;
    return (qn_cpu_block){image, QN_MIN(p->images, p->batch - image), row, QN_MIN(p->rows, p->down.positions - row)};
}

static int padding_byte(const qn_cpu_patches *p, qn_cpu_input input) {
    return p->form == QN_CPU_BYTES ? input.zero : 0;
}

void qn_cpu_clear_staging(const qn_cpu_patches *p, void *staging, qn_cpu_input input) {
    memset(staging, padding_byte(p, input), p->staging_bytes);
}

static void convert(const qn_cpu_level *level, qn_cpu_form form, void *to, qn_cpu_input input, ptrdiff_t at,
                    int count) {
    const uint8_t *codes = (const uint8_t *)input.x + at;
    switch (input.stands_for_floats ? QN_CPU_DEQUANTIZED : form) {
    case QN_CPU_FLOATS: memcpy(to, (const float *)input.x + at, (size_t)count * sizeof(float)); break;
    case QN_CPU_DEQUANTIZED: level->dequantize(to, codes, QN_CODE_U8, count, input.scale, input.zero); break;
    case QN_CPU_BYTES: memcpy(to, codes, (size_t)count); break;
    case QN_CPU_INT16: level->center_int16(to, codes, count, input.zero); break;
    case QN_CPU_INT32: level->center_int32(to, codes, count, input.zero); break;
    }
}

/* Of `count` staged pixels, [begin, end) lie inside the input, where `begin` is pixel `source`. */
typedef struct inside {
    ptrdiff_t count, begin, end, source, skip;
} inside;

static inside inside_of(const qn_cpu_axis *axis, int first_position, int positions) {
    const int64_t start = (int64_t)first_position * axis->stride - axis->before, skip = axis->skip;
    const int64_t count = staged_extent(axis, positions);
    const int64_t begin = QN_MIN(start < 0 ? (skip - 1 - start) / skip : 0, count);
    const int64_t end = QN_MIN((axis->size - start + skip - 1) / skip, count);
    return (inside){count, begin, QN_MAX(end, begin), start + begin * skip, skip};
}

static void stage_image(const qn_cpu_level *level, const qn_cpu_patches *p, char *to, qn_cpu_input input,
                        ptrdiff_t image, qn_cpu_block block) {
    const inside rows = inside_of(&p->down, block.row, block.rows);
    const inside columns = inside_of(&p->across, 0, p->across.positions);
    const ptrdiff_t pixel_bytes = (ptrdiff_t)p->pixel_pitch * qn_cpu_form_bytes(p->form),
                    row_bytes = p->width * pixel_bytes;
    if (p->strips > 1) { /* otherwise these rows are padding in every block */
        memset(to, padding_byte(p, input), (size_t)(rows.begin * row_bytes));
        memset(to + rows.end * row_bytes, padding_byte(p, input), (size_t)((rows.count - rows.end) * row_bytes));
    }
    ptrdiff_t lines = rows.end - rows.begin, pixels = columns.end - columns.begin;
    if (lines == 0 || pixels == 0) return;
    if (rows.skip == 1 && columns.skip == 1 && pixels == p->width && pixels == p->across.size) {
        pixels *= lines;
        lines = 1;
    }
    const ptrdiff_t run = columns.skip == 1 && p->pixel_pitch == p->channels ? pixels : 1;
    for (ptrdiff_t line = 0; line < lines; line++) {
        const ptrdiff_t source_row = image * p->down.size + rows.source + line * rows.skip;
        const ptrdiff_t source = source_row * p->across.size + columns.source;
        char *first = to + (rows.begin + line) * row_bytes + columns.begin * pixel_bytes;
        for (ptrdiff_t i = 0; i < pixels; i += run)
            convert(level, p->form, first + i * pixel_bytes, input, (source + i * columns.skip) * p->channels,
                    (int)run * p->channels);
    }
}

const void *qn_cpu_stage_block(const qn_cpu_level *level, const qn_cpu_patches *p, void *staging, qn_cpu_input input,
                               qn_cpu_block block) {
    const ptrdiff_t element_bytes = qn_cpu_form_bytes(p->form), image_bytes = p->image_pitch * element_bytes;
    if (p->in_place) {
        const ptrdiff_t at =
            (ptrdiff_t)block.image * p->image_pitch + (ptrdiff_t)block.row * p->down.stride * p->row_pitch;
        if (!input.stands_for_floats) return (const char *)input.x + at * element_bytes;
        convert(level, p->form, staging, input, at, elements_in_place(p, block.images, block.rows));
        return staging;
    }
    for (int i = 0; i < block.images; i++)
        stage_image(level, p, (char *)staging + i * image_bytes, input, block.image + i, block);
    return staging;
}
