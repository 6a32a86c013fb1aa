/* Making a model's input from samples as they travel to the device, or stay there. */
#ifndef QN_DEVICE_KERNELS_BATCH_H
#define QN_DEVICE_KERNELS_BATCH_H

#include "device/kernels/notation.h"

/* clang-format off */

#define QN_TABLE_LEVELS 256

/* A sample is [channels, area] or, with channels last, [area, channels]. x has `samples` of them, and y has `picks`. */
typedef struct qn_gather_batch_params {
    int picks, samples, channels, area;
    int x_channels_last, y_channels_last;
    int element_size; /* of y: 1, 2, 4 or 8 */
    int tables;       /* 0, 1, or one for each channel */
} qn_gather_batch_params;

/* gather_batch, exact: y[i, c, a] = x[[indices[i]], c, a], or without indices x[i, c, a]. With tables x holds bytes, and
 * y gets that entry of the channel's table. Indices are in range. Unlike other tensors, x may have 2^31 elements or
 * more. */
#define QN_ARGUMENTS_gather_batch(OUT, IN, EPILOGUE) \
    OUT(QN_GATHER_BATCH_Y, y, ANY(type_of_size(p->element_size)), (int64_t)p->picks * p->channels * p->area, REQUIRED) \
    IN(QN_GATHER_BATCH_X, x, ANY(type_of_size(p->tables ? 1 : p->element_size)), \
       (int64_t)p->samples * p->channels * p->area, REQUIRED) \
    IN(QN_GATHER_BATCH_INDICES, indices, I32, p->picks, OPTIONAL) \
    IN(QN_GATHER_BATCH_TABLES, tables, ANY(type_of_size(p->element_size)), (int64_t)p->tables * QN_TABLE_LEVELS, OPTIONAL)

/* clang-format on */

#endif
