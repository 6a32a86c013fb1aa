/* Reductions, in a fixed order and without atomics. */
#ifndef QN_GPU_KERNELS_COLUMNS_H
#define QN_GPU_KERNELS_COLUMNS_H

#include "gpu/kernels/common.h"

/* `count` columns of `length` items, each to be reduced. A task takes `width` neighbouring columns (a power of two up
 * to QN_GROUP) and `span` items of each. Where a column is split over several tasks, each leaves a partial result, and
 * a second launch adds them. */
typedef struct qn_columns {
    qn_index count, length;
    qn_index width, span;
    qn_index blocks, splits; /* count / width and length / span, rounded up */
} qn_columns;

#define QN_SCRATCH_ARG(LOCAL) LOCAL(qn_u32, scratch, QN_GROUP)

#ifdef QN_DEVICE_CODE

/* One thread's slice of a task: the items first, first + stride and so on, up to `end`, of one column. A thread past
 * the last column has no items. */
typedef struct qn_thread_slice {
    qn_index column, split, first, end, stride;
    int leads; /* the thread that writes the column's result */
} qn_thread_slice;

QN_FUNCTION qn_thread_slice qn_thread_slice_of(const qn_columns *columns, qn_index task) {
    const qn_index lane = qn_thread() / columns->width;
    const qn_index column = task % columns->blocks * columns->width + qn_thread() % columns->width;
    qn_thread_slice slice;
    slice.column = qn_lesser(column, columns->count - 1);
    slice.split = task / columns->blocks;
    slice.first = slice.split * columns->span + lane;
    slice.end = column < columns->count ? qn_lesser((slice.split + 1) * columns->span, columns->length) : 0;
    slice.stride = QN_GROUP / columns->width;
    slice.leads = lane == 0 && column < columns->count;
    return slice;
}

#define QN_FOR_EACH_ITEM(item, slice) for (qn_index item = (slice).first; item < (slice).end; item += (slice).stride)

enum { QN_COMBINE_FLOAT_SUM, QN_COMBINE_FLOAT_MAX, QN_COMBINE_INTEGER_SUM };

QN_FUNCTION qn_u32 qn_combine_two(int how, qn_u32 a, qn_u32 b) {
    if (how == QN_COMBINE_INTEGER_SUM) return a + b;
    const float x = qn_float_of(a), y = qn_float_of(b);
    return qn_bits_of(how == QN_COMBINE_FLOAT_SUM ? x + y : qn_max(x, y));
}

/* Gives each thread the combined values of the threads that equal it modulo `width`. All must take part. */
QN_FUNCTION qn_u32 qn_combine(int how, QN_LOCAL qn_u32 *scratch, qn_u32 value, qn_index width) {
    qn_index apart = width;
#ifdef QN_WARP
    for (; apart < QN_WARP; apart *= 2) value = qn_combine_two(how, value, qn_shuffle_xor(value, apart));
#endif
    scratch[qn_thread()] = value;
    qn_barrier();
    if (qn_thread() < width) {
        /* Read back, because Intel's compiler for CPUs (2026.2) can lose the first thread's copy at the barrier. */
        value = scratch[qn_thread()];
        for (qn_index other = qn_thread() + apart; other < QN_GROUP; other += apart)
            value = qn_combine_two(how, value, scratch[other]);
        scratch[qn_thread()] = value;
    }
    qn_barrier();
    value = scratch[qn_thread() % width];
    qn_barrier();
    return value;
}

QN_FUNCTION float qn_column_sum(QN_LOCAL qn_u32 *scratch, float value, qn_index width) {
    return qn_float_of(qn_combine(QN_COMBINE_FLOAT_SUM, scratch, qn_bits_of(value), width));
}

/* No value may be NaN. */
QN_FUNCTION float qn_column_max(QN_LOCAL qn_u32 *scratch, float value, qn_index width) {
    return qn_float_of(qn_combine(QN_COMBINE_FLOAT_MAX, scratch, qn_bits_of(value), width));
}

QN_FUNCTION qn_u32 qn_column_count(QN_LOCAL qn_u32 *scratch, qn_u32 value, qn_index width) {
    return qn_combine(QN_COMBINE_INTEGER_SUM, scratch, value, width);
}

#endif
#endif
