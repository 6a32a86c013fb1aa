/* The portable float GEMM, and the kernels with which a vendor's GEMM is checked against the portable ones. */
#ifndef QN_GPU_KERNELS_GEMM_H
#define QN_GPU_KERNELS_GEMM_H

#include "gpu/kernels/columns.h"
#include "gpu/kernels/tiles.h"

typedef struct qn_gemm_job {
    qn_tiles tiles;
    qn_strides a, b;
    qn_index a_step, b_step; /* from the matrix of one product to the next */
    float alpha;
} qn_gemm_job;

/* A matrix of whole numbers in [-amplitude, amplitude] as floats or, for an amplitude of 0, of any bytes, each xored
 * with `flip`. Line i + period repeats line i. */
typedef struct qn_pattern_job {
    qn_index lines, depth, period, seed;
    int depth_first;
    qn_index amplitude, flip;
    int as_bf16; /* in place of floats, for an amplitude that it holds */
} qn_pattern_job;

typedef struct qn_compare_job {
    qn_index count, period;
    int as_floats;
} qn_compare_job;

#define QN_ARGS_gemm(OUT, IN, LOCAL, PARAMS) QN_DECLARED(gemm, OUT, IN) QN_SLICE_ARGS(LOCAL, float) PARAMS(qn_gemm_job)
#define QN_ARGS_pattern(OUT, IN, LOCAL, PARAMS) OUT(qn_u8, matrix) PARAMS(qn_pattern_job)
/* Each group counts the i for which actual[i] differs from expected[i % period]. */
#define QN_ARGS_compare(OUT, IN, LOCAL, PARAMS)                                                                        \
    OUT(qn_u32, differences) IN(qn_u32, actual) IN(qn_u32, expected) QN_SCRATCH_ARG(LOCAL) PARAMS(qn_compare_job)

#ifdef QN_DEVICE_CODE

QN_KERNEL(gemm) {
    QN_FOR_EACH_TASK (task, p.tiles.tasks) {
        const qn_tile tile = qn_tile_of(&p.tiles, task);
        float block[QN_BLOCK * QN_BLOCK] = {0.0F};
        QN_FOR_EACH_SLICE (k, tile) {
            qn_load_matrix(a_slice, QN_TILE_ROWS, QN_A_PITCH, a + tile.product * p.a_step, p.a, tile.row, p.tiles.rows,
                           k, tile.end);
            qn_load_b(b_slice, b + tile.product * p.b_step, p.b, &p.tiles, tile, k);
            qn_multiply_floats(block, a_slice, b_slice);
        }
        qn_store_block(y + tile.product * p.tiles.rows * p.tiles.columns, p.tiles.columns, 1, block, p.alpha, bias,
                       &p.tiles, tile);
    }
}

QN_FUNCTION qn_u32 qn_scramble(qn_u32 x) {
    x = (x ^ (x >> 15)) * 0x9E3779B1U;
    x = (x ^ (x >> 13)) * 0x85EBCA77U;
    return x ^ (x >> 16);
}

QN_KERNEL(pattern) {
    QN_FOR_EACH (i, p.lines * p.depth) {
        const qn_index line = p.depth_first ? i % p.lines : i / p.depth, k = p.depth_first ? i / p.lines : i % p.depth;
        const qn_u32 bits = qn_scramble(qn_scramble(qn_scramble(p.seed + 1) + line % p.period) + k);
        const float whole = (float)(bits % (2 * p.amplitude + 1)) - (float)p.amplitude;
        if (p.as_bf16)
            ((QN_GLOBAL unsigned short *)matrix)[i] = (unsigned short)(qn_bits_of(whole) >> 16);
        else if (p.amplitude)
            ((QN_GLOBAL float *)matrix)[i] = whole;
        else
            matrix[i] = (qn_u8)(bits ^ p.flip);
    }
}

QN_KERNEL(compare) {
    qn_u32 count = 0;
    QN_FOR_EACH (i, p.count) {
        const qn_u32 a = actual[i], b = expected[i % p.period];
        count += (p.as_floats ? qn_float_of(a) == qn_float_of(b) : a == b) ? 0 : 1;
    }
    count = qn_column_count(scratch, count, 1);
    if (qn_thread() == 0) differences[qn_group()] = count;
}

#endif
#endif
