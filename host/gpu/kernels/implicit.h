/* Implicit GEMM: convolution as a matrix product whose rows are gathered from the image as they are loaded, 16 bytes at
 * a time. A pixel must be a whole number of quads, so its channels are first padded where they are not. */
#ifndef QN_GPU_KERNELS_IMPLICIT_H
#define QN_GPU_KERNELS_IMPLICIT_H

#include "gpu/kernels/tiles.h"

enum { QN_PRODUCT_ROWS = 128, QN_SLICE_QUADS = 8 };

/* Row (image, y, x) is the pixels at origin + (y, x) * step + (i, j) * tap, for each tap (i, j) in row-major order.
 * Distances wrap, so they may be negative. */
typedef struct qn_gather {
    qn_index rows, depth; /* the depth counts quads */
    qn_divisor height, width;
    qn_divisor taps_across, pixel_quads;
    qn_index image_h, image_w;
    qn_index origin_y, origin_x, step_y, step_x, tap_y, tap_x;
    int has_padding; /* some tap of some row may lie outside the image */
} qn_gather;

/* Gathered rows times `columns` packed filters. Those are padded with zeros to whole tiles of `width` filters, and to
 * whole slices of depth. */
typedef struct qn_product {
    qn_gather gather;
    qn_index columns, width, column_tiles, slices, tasks;
    qn_index slots;   /* of a tensor kernel's pipeline */
    int on_warpgroup; /* with wgmma, not mma */
} qn_product;

/* Each line of the image, of `line_bytes`, becomes `across` pixels of whole quads. Pixel n holds the `channels` bytes
 * from first + n * step on, with the zero point for those outside the line. So it is either a pixel of the image, or
 * all the pixels under one row of a window. */
typedef struct qn_pad_job {
    qn_index quads, channels, line_bytes, first, step;
    qn_divisor pixel_quads, across;
} qn_pad_job;

#define QN_ARGS_pad_codes(OUT, IN, LOCAL, PARAMS) OUT(qn_quad, padded) IN(qn_u8, x) IN(int, zero) PARAMS(qn_pad_job)

#ifdef QN_DEVICE_CODE

/* A place in the image, or a distance. `at` counts quads. */
typedef struct qn_spot {
    qn_index y, x, at;
} qn_spot;

#define QN_NOWHERE 0x80000000U

QN_FUNCTION qn_place qn_place_of_row(const qn_gather *gather, qn_index row) {
    const qn_index line = qn_quotient(row, gather->width), image = qn_quotient(line, gather->height);
    const qn_place place = {image, line - image * gather->height.value, row - line * gather->width.value};
    return place;
}

/* Rows past the last lie in the padding. */
QN_FUNCTION qn_spot qn_spot_of_row(const qn_gather *gather, qn_index row) {
    const qn_place place = qn_place_of_row(gather, row);
    const qn_index y = place.y * gather->step_y + gather->origin_y, x = place.x * gather->step_x + gather->origin_x;
    const qn_spot spot = {y, row < gather->rows ? x : QN_NOWHERE,
                          ((place.image * gather->image_h + y) * gather->image_w + x) * gather->pixel_quads.value};
    return spot;
}

/* So do quads past the depth. */
QN_FUNCTION qn_spot qn_spot_of_quad(const qn_gather *gather, qn_index quad) {
    const qn_index tap = qn_quotient(quad, gather->pixel_quads), i = qn_quotient(tap, gather->taps_across);
    const qn_index y = i * gather->tap_y, x = (tap - i * gather->taps_across.value) * gather->tap_x;
    const qn_spot spot = {quad < gather->depth ? y : QN_NOWHERE, x,
                          (y * gather->image_w + x - tap) * gather->pixel_quads.value + quad};
    return spot;
}

QN_FUNCTION int qn_is_inside(const qn_gather *gather, qn_spot row, qn_spot quad) {
    return row.y + quad.y < gather->image_h && row.x + quad.x < gather->image_w;
}

QN_KERNEL(pad_codes) {
    const qn_u32 padding = (qn_u32)*zero & 0xFF;
    QN_FOR_EACH (i, p.quads) {
        const qn_index pixel = qn_quotient(i, p.pixel_quads), channel = 16 * (i - pixel * p.pixel_quads.value);
        const qn_index line = qn_quotient(pixel, p.across);
        const qn_index start = p.first + (pixel - line * p.across.value) * p.step + channel;
        qn_quad codes = qn_quad_of(0);
        QN_REPEAT (n, 16) {
            const qn_index at = line * p.line_bytes + start + n;
            const qn_u32 code = channel + n < p.channels && start + n < p.line_bytes ? x[at] : padding;
            codes.word[n / 4] += code << 8 * (n % 4);
        }
        padded[i] = codes;
    }
}

#endif
#endif
