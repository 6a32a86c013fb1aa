/* Picking slices by indices that lie on the device, and adding them back. */
#ifndef QN_GPU_KERNELS_GATHER_H
#define QN_GPU_KERNELS_GATHER_H

#include "gpu/kernels/accumulate.h"

/* An item is one element of a picked slice, or for gather_quads one quad. */
typedef struct qn_picks_job {
    qn_gather_params gather;
    qn_index items;
    qn_divisor inner, picks;
} qn_picks_job;

/* So many terms of one sum are loaded at once. The contract leaves them to a single thread. */
enum { QN_PICKS_AT_ONCE = 32 };

/* Each thread loads this many elements of a batch before it stores any, so that their latencies overlap. */
enum { QN_BATCH_UNROLL = 8, QN_BATCH_TILE = QN_BATCH_UNROLL * QN_GROUP };

/* A sample of y is a matrix with `columns`. The strides say what a row and a column of that add in x and in the tables.
 */
typedef struct qn_gather_batch_job {
    qn_index picks, length, element_size;
    qn_divisor tiles, columns; /* of a sample */
    qn_index x_stride[2], table_stride[2];
} qn_gather_batch_job;

#define QN_ARGS_gather_batch(OUT, IN, LOCAL, PARAMS) QN_DECLARED(gather_batch, OUT, IN) PARAMS(qn_gather_batch_job)
#define QN_ARGS_gather(OUT, IN, LOCAL, PARAMS) QN_DECLARED(gather_slices, OUT, IN) PARAMS(qn_gather_params)
#define QN_ARGS_gather_quads(OUT, IN, LOCAL, PARAMS) QN_DECLARED(gather_slices, OUT, IN) PARAMS(qn_picks_job)
#define QN_ARGS_picked_slices(OUT, IN, LOCAL, PARAMS) OUT(qn_u32, slices) IN(qn_u8, indices) PARAMS(qn_gather_params)
/* Writes only the slices that were picked. `order` is as for scatter. */
#define QN_ARGS_gather_grad(OUT, IN, LOCAL, PARAMS)                                                                    \
    OUT(float, dx) IN(float, dy) IN(qn_u32, slices) IN(qn_u32, order) PARAMS(qn_picks_job)

#ifdef QN_DEVICE_CODE

#include "device/scalar/typed.h"

QN_KERNEL(gather) {
    const qn_index inner = (qn_index)p.inner, picks = (qn_index)p.picks, slices = (qn_index)p.slices;
    QN_FOR_EACH (i, (qn_index)p.outer * picks * inner) {
        const qn_index row = i / inner, slice = qn_picked_slice(&p, indices, row % picks);
        const qn_index from = (row / picks * slices + slice) * inner + i % inner;
        qn_store_bits(y, i, p.element_size, slice < slices ? qn_load_bits(x, from, p.element_size) : ~(qn_u64)0);
    }
}

/* y and x are one sample each. Threads past its end load its last element, so that no load needs a branch. */
QN_FUNCTION void qn_convert_tile(QN_GLOBAL qn_u8 *y, QN_GLOBAL const qn_u8 *x, QN_GLOBAL const qn_u8 *tables,
                                 const qn_gather_batch_job *p, qn_index first, int x_size, int y_size) {
    qn_u64 bits[QN_BATCH_UNROLL];
    qn_index table[QN_BATCH_UNROLL];
    QN_REPEAT (k, QN_BATCH_UNROLL) {
        const qn_index at = qn_lesser(first + k * QN_GROUP, p->length - 1);
        const qn_index row = qn_quotient(at, p->columns), column = at - row * p->columns.value;
        bits[k] = qn_load_bits(x, row * p->x_stride[0] + column * p->x_stride[1], x_size);
        table[k] = row * p->table_stride[0] + column * p->table_stride[1];
    }
    if (tables) {
        QN_REPEAT (k, QN_BATCH_UNROLL) bits[k] = qn_load_bits(tables, table[k] + (qn_index)bits[k], y_size);
    }
    QN_REPEAT (k, QN_BATCH_UNROLL)
        if (first + k * QN_GROUP < p->length) qn_store_bits(y, first + k * QN_GROUP, y_size, bits[k]);
}

QN_KERNEL(gather_batch) {
    const int y_size = (int)p.element_size, x_size = tables ? 1 : y_size;
    QN_FOR_EACH_TASK (task, p.picks * p.tiles.value) {
        const qn_index pick = qn_quotient(task, p.tiles), sample = indices ? (qn_index)indices[pick] : pick;
        const qn_index first = (task - pick * p.tiles.value) * QN_BATCH_TILE + qn_thread();
        QN_GLOBAL qn_u8 *to = y + (qn_u64)pick * p.length * (qn_u64)y_size;
        QN_GLOBAL const qn_u8 *from = x + (qn_u64)sample * p.length * (qn_u64)x_size;
        /* Constant sizes take the switches out of the usual cases. */
        if (y_size == 4 && x_size == 4)
            qn_convert_tile(to, from, 0, &p, first, 4, 4);
        else if (y_size == 4)
            qn_convert_tile(to, from, tables, &p, first, 1, 4);
        else
            qn_convert_tile(to, from, tables, &p, first, x_size, y_size);
    }
}

QN_KERNEL(gather_quads) {
    QN_FOR_EACH (i, p.items) {
        const qn_index row = qn_quotient(i, p.inner), outer = qn_quotient(row, p.picks);
        const qn_index slice = qn_picked_slice(&p.gather, indices, row - outer * p.picks.value);
        const qn_index from = i + (outer * (qn_index)p.gather.slices + slice - row) * p.inner.value;
        ((QN_GLOBAL qn_quad *)y)[i] =
            slice < (qn_index)p.gather.slices ? ((QN_GLOBAL const qn_quad *)x)[from] : qn_quad_of(0xFFFFFFFFU);
    }
}

QN_KERNEL(picked_slices) {
    QN_FOR_EACH (pick, p.picks) slices[pick] = qn_picked_slice(&p, indices, pick);
}

/* The thread of the first pick of a slice adds them all. */
QN_KERNEL(gather_grad) {
    const qn_index inner = p.inner.value, picks = p.picks.value;
    QN_FOR_EACH (i, p.items) {
        const qn_index row = qn_quotient(i, p.inner), outer = qn_quotient(row, p.picks), column = i - row * inner;
        qn_index at = row - outer * picks;
        const qn_index slice = slices[qn_sorted_pick(order, at)];
        if (slice >= (qn_index)p.gather.slices || (at > 0 && slices[order[at - 1]] == slice)) continue;
        QN_GLOBAL const float *terms = dy + outer * picks * inner + column;
        float total = 0.0F;
        for (; at + QN_PICKS_AT_ONCE <= picks && slices[order[at + QN_PICKS_AT_ONCE - 1]] == slice;
             at += QN_PICKS_AT_ONCE) {
            float loaded[QN_PICKS_AT_ONCE];
            QN_REPEAT (k, QN_PICKS_AT_ONCE) loaded[k] = terms[order[at + k] * inner];
            QN_REPEAT (k, QN_PICKS_AT_ONCE) total += loaded[k];
        }
        for (; at < picks && slices[qn_sorted_pick(order, at)] == slice; at++)
            total += terms[qn_sorted_pick(order, at) * inner];
        dx[(outer * (qn_index)p.gather.slices + slice) * inner + column] = total;
    }
}

#endif
#endif
