/* The integer convolution for GPUs that have dot products of four bytes, but no tensor cores that we can reach.
 * A thread sums 8 x 8 results from quads in local memory, while its part of the next slice is on its way. */
#ifndef QN_GPU_KERNELS_QCONV_DOT_H
#define QN_GPU_KERNELS_QCONV_DOT_H

#include "gpu/kernels/qconv_tile.h"

enum {
    QN_DOT_WIDTH = 64,
    QN_DOT_QUADS = 4,                /* the depth of a slice */
    QN_DOT_PITCH = QN_DOT_QUADS + 1, /* spreads neighbouring lines over the banks */
    QN_DOT_SIDE = 8,                 /* of a thread's block, whose rows and columns are interleaved with others' */
    QN_DOT_STAGED_ROWS = QN_PRODUCT_ROWS / 2,
    QN_DOT_STAGED_PITCH = QN_DOT_WIDTH / 4 + 2
};

#define QN_ARGS_qconv_dot(OUT, IN, LOCAL, PARAMS)                                                                      \
    QN_QCONV_PRODUCT_LIST(OUT, IN)                                                                                     \
    QN_SCRATCH_ARG(LOCAL) LOCAL(qn_quad, lines, QN_DOT_STAGED_ROWS *QN_DOT_STAGED_PITCH) PARAMS(qn_qconv_product_job)

#ifdef QN_DEVICE_CODE

enum {
    QN_DOT_LINES_AT_ONCE = QN_GROUP / QN_DOT_QUADS,
    QN_DOT_ROW_LOADS = QN_PRODUCT_ROWS / QN_DOT_LINES_AT_ONCE,
    QN_DOT_LOADS = QN_DOT_ROW_LOADS + QN_DOT_WIDTH / QN_DOT_LINES_AT_ONCE,
    QN_DOT_ROW_STEP = QN_PRODUCT_ROWS / QN_DOT_SIDE
};

/* This thread's quads of a slice: first those of the rows, and then those of the filters. */
QN_FUNCTION void qn_fetch_dot_slice(qn_quad *fetched, const qn_product *product, QN_GLOBAL const qn_quad *x,
                                    qn_u32 padding, const qn_spot *rows, QN_GLOBAL const qn_quad *packed,
                                    qn_index filter, qn_index first_quad) {
    const qn_index quad = first_quad + qn_thread() % QN_DOT_QUADS;
    const qn_spot tap = qn_spot_of_quad(&product->gather, quad);
    QN_REPEAT (n, QN_DOT_ROW_LOADS) {
        const qn_index at = rows[n].at + tap.at;
        fetched[n] = qn_quad_of(padding);
        if (qn_is_inside(&product->gather, rows[n], tap)) fetched[n] = x[at];
    }
    QN_REPEAT (n, QN_DOT_LOADS - QN_DOT_ROW_LOADS) {
        const qn_index at = (filter + n * QN_DOT_LINES_AT_ONCE) * product->slices * QN_SLICE_QUADS + quad;
        fetched[QN_DOT_ROW_LOADS + n] = packed[at];
    }
}

/* Dot products take signed bytes, so the codes of the rows are stored less 128. */
QN_FUNCTION void qn_store_dot_slice(QN_LOCAL qn_quad *lines, const qn_quad *fetched) {
    QN_REPEAT (n, QN_DOT_LOADS) {
        const qn_index line = qn_thread() / QN_DOT_QUADS + n * QN_DOT_LINES_AT_ONCE;
        const qn_index at = line * QN_DOT_PITCH + qn_thread() % QN_DOT_QUADS;
        qn_quad codes = fetched[n];
        QN_REPEAT (k, 4) codes.word[k] ^= n < QN_DOT_ROW_LOADS ? 0x80 * QN_EACH_BYTE : 0;
        lines[at] = codes;
    }
}

QN_FUNCTION void qn_multiply_dot_slice(qn_u32 *block, QN_LOCAL const qn_quad *lines, qn_index quads) {
    for (qn_index quad = 0; quad < quads; quad++) {
        qn_quad filters[QN_DOT_SIDE];
        QN_REPEAT (j, QN_DOT_SIDE) {
            const qn_index at = (QN_PRODUCT_ROWS + qn_thread() % QN_DOT_SIDE + j * QN_DOT_SIDE) * QN_DOT_PITCH + quad;
            filters[j] = lines[at];
        }
        QN_REPEAT (i, QN_DOT_SIDE) {
            const qn_index at = (qn_thread() / QN_DOT_SIDE + i * QN_DOT_ROW_STEP) * QN_DOT_PITCH + quad;
            const qn_quad codes = lines[at];
            QN_REPEAT (n, 4 * QN_DOT_SIDE) {
                const qn_index j = n % QN_DOT_SIDE, k = n / QN_DOT_SIDE, sum = i * QN_DOT_SIDE + j;
                block[sum] = qn_native_dot4(codes.word[k], filters[j].word[k], block[sum]);
            }
        }
    }
}

QN_FUNCTION void qn_stage_dot_half(QN_LOCAL qn_quad *lines, const qn_u32 *block, qn_index is_second) {
    enum { HALF = QN_DOT_SIDE * QN_DOT_SIDE / 2 };
    QN_REPEAT (n, HALF) {
        const qn_index line = qn_thread() / QN_DOT_SIDE + n / QN_DOT_SIDE * QN_DOT_ROW_STEP;
        const qn_index column = qn_thread() % QN_DOT_SIDE + n % QN_DOT_SIDE * QN_DOT_SIDE;
        const qn_index at = line * QN_DOT_STAGED_PITCH + column / 4;
        lines[at].word[column % 4] = is_second ? block[HALF + n] : block[n];
    }
}

QN_KERNEL(qconv_dot) {
    QN_BEGIN_QCONV_TILES();
    const qn_gather *gather = &p.product.gather;
    const qn_u32 padding = ((qn_u32)*x_zero & 0xFF) * QN_EACH_BYTE;
    QN_FOR_EACH_TASK (task, p.product.tasks) {
        const qn_index row = task / p.product.column_tiles * QN_PRODUCT_ROWS;
        const qn_index column = task % p.product.column_tiles * QN_DOT_WIDTH, line = qn_thread() / QN_DOT_QUADS;
        qn_spot rows[QN_DOT_ROW_LOADS];
        QN_REPEAT (n, QN_DOT_ROW_LOADS) rows[n] = qn_spot_of_row(gather, row + line + n * QN_DOT_LINES_AT_ONCE);
        qn_u32 block[QN_DOT_SIDE * QN_DOT_SIDE] = {0};
        qn_quad fetched[QN_DOT_LOADS];
        qn_fetch_dot_slice(fetched, &p.product, x, padding, rows, packed, column + line, 0);
        for (qn_index quad = 0; quad < gather->depth; quad += QN_DOT_QUADS) {
            qn_store_dot_slice(lines, fetched);
            qn_barrier();
            if (quad + QN_DOT_QUADS < gather->depth)
                qn_fetch_dot_slice(fetched, &p.product, x, padding, rows, packed, column + line, quad + QN_DOT_QUADS);
            const int has_rows = row + qn_thread() / QN_DOT_SIDE < gather->rows;
            qn_multiply_dot_slice(block, lines, has_rows ? qn_lesser(QN_DOT_QUADS, gather->depth - quad) : 0);
            qn_barrier();
        }
        for (qn_index part = 0; part < 2; part++) {
            const qn_index first = qn_lesser(row + part * QN_DOT_STAGED_ROWS, gather->rows);
            const qn_staged staged = {
                lines,  QN_DOT_STAGED_PITCH, qn_lesser(QN_DOT_STAGED_ROWS, gather->rows - first), QN_DOT_WIDTH, first,
                column, p.product.columns};
            qn_stage_dot_half(lines, block, part);
            qn_barrier();
            qn_emit_tile(&out, &residual, offsets, staged, p.in_words, ranges != 0);
            qn_barrier();
        }
    }
    qn_combine_range(ranges, scratch, out.range, 1.0F);
    qn_store_range(total_ranges, scratch, residual.range, 1.0F);
}

#endif
#endif
