/* A copy whose source and result are contiguous along different axes. A tile passes through local memory, so that
 * neighbouring threads both read and write neighbouring elements. */
#ifndef QN_GPU_KERNELS_TRANSPOSE_H
#define QN_GPU_KERNELS_TRANSPOSE_H

#include "gpu/kernels/typed.h"

/* A tile has 2^QN_TRANSPOSED_BITS elements, and no side under 4. Each of its rows is padded by one word. */
enum { QN_TRANSPOSED_BITS = 11, QN_TRANSPOSED_EACH = (1 << QN_TRANSPOSED_BITS) / QN_GROUP };

/* Side 0 is the axis along which x is contiguous, and side 1 that of y. */
typedef struct qn_transposed_side {
    qn_index length, tile_bits;
    qn_index stride; /* along it in the other array */
    qn_divisor tiles;
} qn_transposed_side;

typedef struct qn_tiled_copy_job {
    qn_walk outer;
    qn_transposed_side side[2];
    qn_index tasks;
    int element_size; /* 1 or 4 */
} qn_tiled_copy_job;

#define QN_ARGS_tiled_copy(OUT, IN, LOCAL, PARAMS)                                                                     \
    QN_DECLARED(copy, OUT, IN) LOCAL(qn_u32, tile, 5 << (QN_TRANSPOSED_BITS - 2)) PARAMS(qn_tiled_copy_job)

#ifdef QN_DEVICE_CODE

/* A thread's element k, counting along one side first. */
typedef struct qn_tile_element {
    qn_index along, across;
} qn_tile_element;

QN_FUNCTION qn_tile_element qn_tile_element_of(qn_index thread, qn_index k, qn_index bits) {
    const qn_index number = k * QN_GROUP + thread;
    const qn_tile_element element = {number & ((1U << bits) - 1), number >> bits};
    return element;
}

/* x starts at the tile's corner, of which left[] elements lie within each side. */
QN_FUNCTION void qn_read_tile(QN_LOCAL qn_u32 *tile, QN_GLOBAL const qn_u8 *x, const qn_tiled_copy_job *p,
                              qn_index thread, const qn_index *left, int size) {
    const qn_index bits = p->side[0].tile_bits;
    qn_u32 values[QN_TRANSPOSED_EACH];
    QN_REPEAT (k, QN_TRANSPOSED_EACH) {
        const qn_tile_element e = qn_tile_element_of(thread, k, bits);
        const int exists = e.along < left[0] && e.across < left[1];
        values[k] = exists ? (qn_u32)qn_load_bits(x, e.across * p->side[1].stride + e.along, size) : 0;
    }
    QN_REPEAT (k, QN_TRANSPOSED_EACH)
        tile[k * QN_GROUP + thread + qn_tile_element_of(thread, k, bits).across] = values[k];
}

QN_FUNCTION void qn_write_tile(QN_GLOBAL qn_u8 *y, QN_LOCAL const qn_u32 *tile, const qn_tiled_copy_job *p,
                               qn_index thread, const qn_index *left, int size) {
    const qn_index pitch = (1U << p->side[0].tile_bits) + 1;
    QN_REPEAT (k, QN_TRANSPOSED_EACH) {
        const qn_tile_element e = qn_tile_element_of(thread, k, p->side[1].tile_bits);
        const qn_u32 value = tile[e.along * pitch + e.across];
        if (e.along < left[1] && e.across < left[0])
            qn_store_bits(y, e.across * p->side[0].stride + e.along, size, value);
    }
}

QN_KERNEL(tiled_copy) {
    QN_FOR_EACH_TASK (task, p.tasks) {
        /* The second term is 0. Without it, nvcc holds every element's coordinates in registers from task to task. */
        const qn_index thread = qn_thread() + (task >> 31);
        qn_index rest = task, first[2], left[2];
        QN_REPEAT (n, 2) {
            const qn_index outer = qn_quotient(rest, p.side[n].tiles);
            first[n] = (rest - outer * p.side[n].tiles.value) << p.side[n].tile_bits;
            left[n] = p.side[n].length - first[n];
            rest = outer;
        }
        const qn_offsets at = qn_walk_to(&p.outer, rest);
        const qn_u64 from = at.of[0] + first[1] * p.side[1].stride + first[0];
        const qn_u64 to = at.of[1] + first[0] * p.side[0].stride + first[1];
        if (p.element_size == 1)
            qn_read_tile(tile, x + from, &p, thread, left, 1);
        else
            qn_read_tile(tile, x + 4 * from, &p, thread, left, 4);
        qn_barrier();
        if (p.element_size == 1)
            qn_write_tile(y + to, tile, &p, thread, left, 1);
        else
            qn_write_tile(y + 4 * to, tile, &p, thread, left, 4);
        qn_barrier();
    }
}

#endif
#endif
