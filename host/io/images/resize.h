/* Resizing as Pillow does it for 8-bit images: one axis after the other, rounding to bytes after each, with a filter
 * that widens when shrinking. */
#ifndef QN_IO_IMAGES_RESIZE_H
#define QN_IO_IMAGES_RESIZE_H

#include "io/images/picture.h"

typedef enum qn_filter { QN_BILINEAR, QN_BICUBIC, QN_LANCZOS } qn_filter;

/* An axis is resized to `resized` pixels, of which `count` are kept, from `first` on. */
typedef struct qn_resized_axis {
    int64_t resized, first;
    int count;
} qn_resized_axis;

/* Computes only the pixels that are kept: `out` is [rows.count, columns.count, channels]. */
qn_status qn_picture_resize(uint8_t *out, const qn_picture *picture, qn_resized_axis rows, qn_resized_axis columns,
                            qn_filter filter);

#endif
