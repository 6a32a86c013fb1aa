#include "cpu/tiling.h"

bool qn_cpu_suits_winograd(const qn_cpu_level *level, const qn_conv_params *conv) {
    enum { MOST_CHANNELS = 512 }; /* whose float sums use half of the kernels' tolerance */
    const qn_window *w = &conv->window;
    const int panel = 2 * level->lanes;
    if (w->kernel_h != 3 || w->kernel_w != 3 || w->stride_h != 1 || w->stride_w != 1 || w->dilation_h != 1 ||
        w->dilation_w != 1 || conv->groups != 1)
        return false;
    if (conv->in_channels % panel || conv->out_channels % panel) return false;
    if (QN_MIN(conv->in_channels, conv->out_channels) < 16 ||
        QN_MAX(conv->in_channels, conv->out_channels) > MOST_CHANNELS)
        return false;
    const double tiles = (double)qn_cpu_ceil_div(w->out_h, QN_CPU_TILE) * qn_cpu_ceil_div(w->out_w, QN_CPU_TILE);
    return tiles * QN_CPU_PLANES <= 0.5 * w->out_h * w->out_w * QN_CPU_TAPS;
}

qn_cpu_tiling qn_cpu_tile(const qn_cpu_level *level, const qn_conv_params *conv, qn_cpu_tiling_limits limits,
                          int threads) {
    enum { MANY_CHANNELS = 256 };
    const int product_rows = level->lanes > 8 ? 8 : 6; /* the height of a product's tile in registers */
    /* Each block passes over a slab's filters. Only where those are large does that cost more than a large block. */
    if (conv->in_channels < MANY_CHANNELS) limits.block /= 2;
    qn_cpu_tiling t = {.conv = *conv, .panel = 2 * level->lanes};
    t.down = qn_cpu_ceil_div(conv->window.out_h, QN_CPU_TILE);
    t.across = qn_cpu_ceil_div(conv->window.out_w, QN_CPU_TILE);
    t.tiles = conv->window.batch * t.down * t.across;
    const int blocks = (int)qn_round_up((size_t)qn_cpu_ceil_div(t.tiles, limits.block), (size_t)threads);
    t.block = QN_MIN(qn_cpu_ceil_div(qn_cpu_ceil_div(t.tiles, blocks), product_rows) * product_rows, t.tiles);
    t.blocks = qn_cpu_ceil_div(t.tiles, t.block);
    t.slab = qn_cpu_ceil_div(conv->out_channels / t.panel, qn_cpu_ceil_div(conv->out_channels, limits.slab)) * t.panel;
    t.slabs = qn_cpu_ceil_div(conv->out_channels, t.slab);
    const bool conflicts = conv->in_channels * limits.element_bytes % (4 * QN_CPU_CACHE_LINE) == 0;
    t.tile_pitch = conflicts ? (int)qn_cpu_skewed(conv->in_channels, limits.element_bytes) : conv->in_channels;
    t.plane_pitch = qn_cpu_skewed((ptrdiff_t)t.block * t.tile_pitch, limits.element_bytes);
    return t;
}

qn_cpu_tile_row qn_cpu_tile_row_at(const qn_cpu_tiling *t, int block, int first) {
    const int tile = block * t->block + first, column = tile % t->across, row = tile / t->across;
    return (qn_cpu_tile_row){
        .image = row / t->down,
        .tiles = {.height = t->conv.window.out_h,
                  .width = t->conv.window.out_w,
                  .top = row % t->down * QN_CPU_TILE,
                  .left = column * QN_CPU_TILE,
                  .count = QN_MIN(t->across - column, qn_cpu_block_tiles(t, block) - first),
                  .pixel_pitch = t->conv.out_channels},
    };
}

void qn_cpu_spread_block(const qn_cpu_level *level, const qn_cpu_tiling *t, void *planes, const void *x,
                         qn_cpu_spread_form form, int32_t zero, int block) {
    const qn_window *w = &t->conv.window;
    for (int first = 0; first < qn_cpu_block_tiles(t, block);) {
        const qn_cpu_tile_row row = qn_cpu_tile_row_at(t, block, first);
        const qn_cpu_tiles tiles = {
            .height = w->in_h,
            .width = w->in_w,
            .top = row.tiles.top - w->pad_top,
            .left = row.tiles.left - w->pad_left,
            .count = row.tiles.count,
            .channels = t->conv.in_channels,
            .pixel_pitch = t->conv.in_channels,
            .tile_pitch = t->tile_pitch,
            .plane_pitch = t->plane_pitch,
        };
        const ptrdiff_t from = row.image * w->in_h * w->in_w * tiles.channels, to = (ptrdiff_t)first * t->tile_pitch;
        if (form == QN_CPU_SPREAD_FLOATS)
            level->conv->spread_floats((float *)planes + to, (const float *)x + from, &tiles);
        else if (form == QN_CPU_SPREAD_CODES_AS_FLOATS)
            level->conv->spread_codes_as_floats((float *)planes + to, (const uint8_t *)x + from, &tiles, zero);
        else
            level->conv->spread_codes((int16_t *)planes + to, (const uint8_t *)x + from, &tiles, zero);
        first += tiles.count;
    }
}
