/* The input of a convolution, a block at a time. A block is some rows of one image, or some whole images. It is
 * staged in a small buffer with its padding and in the type that the product wants, so that any tap of any position
 * is at (the position's offset + the tap's offset), and no loop tests a bound. */
#ifndef QN_CPU_PATCHES_H
#define QN_CPU_PATCHES_H

#include "cpu/kernel.h"

typedef enum qn_cpu_form {
    QN_CPU_FLOATS,      /* as they are */
    QN_CPU_DEQUANTIZED, /* from codes */
    QN_CPU_BYTES,       /* codes as they are, padded with the zero point */
    QN_CPU_INT16,       /* codes less the zero point */
    QN_CPU_INT32,
} qn_cpu_form;

/* Position p reads from the `span` pixels that start at p * stride - before. */
typedef struct qn_cpu_axis {
    int size, positions, stride;
    int64_t before, span;
    int skip; /* staging takes one pixel in this many; planning may raise it from 1 */
} qn_cpu_axis;

typedef struct qn_cpu_patches {
    int batch, channels;
    qn_cpu_axis down, across;
    qn_cpu_form form;
    bool reads_ahead;    /* the product may read up to a vector past a pixel's last channel */
    bool spreads_lines;  /* the product walks down the pixels, which should not all fall in a few cache sets */
    int block_positions; /* about how many a block should have */

    /* Set by qn_cpu_plan_patches. */
    int images, rows;                        /* of a full block; several images only with all their rows */
    int strips, blocks;                      /* per image, and in all */
    bool in_place;                           /* the input needs no staging */
    int width;                               /* staged pixels in a row */
    int pixel_pitch, row_pitch, image_pitch; /* in elements */
    size_t staging_bytes;
} qn_cpu_patches;

typedef struct qn_cpu_block {
    int image, images, row, rows;
} qn_cpu_block;

/* The tensor to stage; `scale` and `zero` are those of codes. */
typedef struct qn_cpu_input {
    const void *x;
    float scale;
    int32_t zero;
    bool stands_for_floats; /* it holds codes, although the form is QN_CPU_FLOATS */
} qn_cpu_input;

/* The same convolution on the same memory, reshaped to have many rows where it has none to speak of. */
qn_conv_params qn_cpu_reshape_conv(const qn_conv_params *conv);
/* The patches that a convolution reads from x. */
qn_cpu_patches qn_cpu_conv_patches(const qn_conv_params *conv, qn_cpu_form form);

static inline bool qn_cpu_is_depthwise(const qn_conv_params *conv) {
    return conv->groups > 1 && conv->groups == conv->in_channels && conv->groups == conv->out_channels;
}

qn_status qn_cpu_plan_patches(qn_cpu_patches *patches, int threads);
/* The offsets of a full block's positions in row-major order, keeping to the first `height` rows and `width` columns
 * of each image. A smaller block has a prefix of them. NULL when out of memory. */
int *qn_cpu_position_offsets(qn_pool *pool, const qn_cpu_patches *patches, int height, int width);

static inline int qn_cpu_tap_offset(const qn_cpu_patches *patches, int64_t down, int64_t across) {
    return (int)(down * patches->row_pitch + across * patches->pixel_pitch);
}

static inline int qn_cpu_form_bytes(qn_cpu_form form) {
    return form == QN_CPU_BYTES ? 1 : form == QN_CPU_INT16 ? 2 : 4;
}

/* The room for staging an input that stands for floats, which cannot be read in place. */
size_t qn_cpu_dequantized_bytes(const qn_cpu_patches *patches);

qn_cpu_block qn_cpu_block_at(const qn_cpu_patches *patches, int index);
/* Call once on a buffer before staging blocks in it: writes the padding that they all share. */
void qn_cpu_clear_staging(const qn_cpu_patches *patches, void *staging, qn_cpu_input input);
/* Returns the address that the block's offsets count from. */
const void *qn_cpu_stage_block(const qn_cpu_level *level, const qn_cpu_patches *patches, void *staging,
                               qn_cpu_input input, qn_cpu_block block);

#endif
