/* How Winograd's method cuts a convolution: its output into tiles of 4 x 4 pixels, which count through the whole
 * batch; those into blocks, which are spread together; and its columns into slabs, whose filters stay in cache. */
#ifndef QN_CPU_TILING_H
#define QN_CPU_TILING_H

#include "cpu/conv_routines.h"
#include "cpu/kernel.h"

typedef struct qn_cpu_tiling {
    qn_conv_params conv;
    int down, across, tiles; /* in an image, and in all */
    int block, blocks;       /* the tiles of a full block */
    int panel, slab, slabs;  /* the columns of a panel, and of a full slab */
    int tile_pitch;          /* of a block's spread inputs, in elements, like the next */
    ptrdiff_t plane_pitch;
} qn_cpu_tiling;

typedef struct qn_cpu_tiling_limits {
    int block, slab, element_bytes;
} qn_cpu_tiling_limits;

/* Whether the method applies and pays. The batch has no say, so that a sample gives the same bits in any batch. */
bool qn_cpu_suits_winograd(const qn_cpu_level *level, const qn_conv_params *conv);
/* There are blocks for `threads` threads, unless they would get too small. */
qn_cpu_tiling qn_cpu_tile(const qn_cpu_level *level, const qn_conv_params *conv, qn_cpu_tiling_limits limits,
                          int threads);

/* An odd number of cache lines that holds `count` elements, so that neighbours fall in different cache sets. */
static inline ptrdiff_t qn_cpu_skewed(ptrdiff_t count, int element_bytes) {
    const ptrdiff_t per_line = QN_CPU_CACHE_LINE / element_bytes;
    return ((count + per_line - 1) / per_line | 1) * per_line;
}

static inline int qn_cpu_block_tiles(const qn_cpu_tiling *tiling, int block) {
    return QN_MIN(tiling->block, tiling->tiles - block * tiling->block);
}

static inline int qn_cpu_slab_columns(const qn_cpu_tiling *tiling, int slab) {
    return QN_MIN(tiling->slab, tiling->conv.out_channels - slab * tiling->slab);
}

/* The tiles of a block, from its tile `first` to the end of their row, in the output. The caller fills in `channels`
 * and the pitches of the planes. */
typedef struct qn_cpu_tile_row {
    ptrdiff_t image;
    qn_cpu_tiles tiles;
} qn_cpu_tile_row;

qn_cpu_tile_row qn_cpu_tile_row_at(const qn_cpu_tiling *tiling, int block, int first);

/* `form` is that of the planes: floats from floats or from codes, or int16. Codes lose their zero point, but keep their
 * scale. */
typedef enum qn_cpu_spread_form {
    QN_CPU_SPREAD_FLOATS,
    QN_CPU_SPREAD_CODES_AS_FLOATS,
    QN_CPU_SPREAD_CODES
} qn_cpu_spread_form;

void qn_cpu_spread_block(const qn_cpu_level *level, const qn_cpu_tiling *tiling, void *planes, const void *x,
                         qn_cpu_spread_form form, int32_t zero, int block);

#endif
