/* The gradients of a convolution's weights and bias on tensor cores. Rows are the elements of a patch, columns are
 * output channels, and the depth, which is split among groups, is output pixels. */
#ifndef QN_GPU_KERNELS_TENSOR_GRAD_WEIGHT_H
#define QN_GPU_KERNELS_TENSOR_GRAD_WEIGHT_H

#include "gpu/kernels/epilogue.h"
#include "gpu/kernels/tensor_tiles.h"

/* The product's slices are those of one split. */
typedef struct qn_grad_weight_job {
    qn_product product;
    qn_index row_tiles, dy_quads;
} qn_grad_weight_job;

/* dy is bf16. So is x or, with [x_zero], it is codes. `partial` is [splits, out_channels, taps, padded channels]
 * floats, and [bias_partial] is [splits, padded out_channels]. */
/* clang-format off */
#define QN_ARGS_grad_weight_tensor_64(OUT, IN, LOCAL, PARAMS)                                                          \
    OUT(qn_quad, partial) OUT(qn_u32, bias_partial) IN(qn_quad, dy) IN(qn_quad, x) IN(int, x_zero)                     \
    QN_PIPELINE_ARG(LOCAL) PARAMS(qn_grad_weight_job)
/* clang-format on */
#define QN_ARGS_grad_weight_tensor_128 QN_ARGS_grad_weight_tensor_64

#if defined(QN_DEVICE_CODE) && defined(QN_LARGE_KERNEL)

/* As qn_sum_columns left them: lane 4g has columns g and g + 8 of its warp's, in words 0 and 2. */
QN_FUNCTION void qn_store_column_totals(qn_u32 *bias, qn_index count, const qn_u32 *totals, qn_index column,
                                        qn_index width) {
    QN_REPEAT (n, 2 * width / QN_SLAB) {
        const qn_index own = 2 * n;
        const qn_index at =
            column + n / 2 * QN_SLAB + qn_thread() / QN_WARP * 16 + n % 2 * 8 + qn_thread() % QN_WARP / 4;
        if (qn_thread() % 4 == 0 && at < count) bias[at] = totals[own];
    }
}

/* `from` has all but the place of the tile. */
QN_FUNCTION void qn_grad_weight_tiles(const qn_grad_weight_job *p, qn_quad *partial, qn_u32 *bias_partial,
                                      qn_operands from, qn_quad *pipeline, int form, qn_index width) {
    if (form != QN_OF_CODES_TRANSPOSED) from.zero_point = 0; /* which the compiler cannot tell */
    const qn_index quad_items = form == QN_OF_CODES_TRANSPOSED ? 16 : 8,
                   line_quads = from.gather->depth * quad_items / 4;
    QN_FOR_EACH_TASK (task, p->product.tasks) {
        const qn_index band = task / p->product.column_tiles, split = band / p->row_tiles;
        const qn_index row = band % p->row_tiles * QN_PRODUCT_ROWS, first_bias = split * 8 * p->dy_quads;
        from.column = task % p->product.column_tiles * width;
        from.first_pixel = split * p->product.slices * QN_SLAB;
        from.sums_columns = bias_partial && row == 0;
        QN_REPEAT (block, QN_GATHERED_LINES(form) / QN_SLAB)
            from.spots[block] = qn_spot_of_quad(from.gather, row / quad_items + block * QN_SLICE_QUADS + qn_own_quad());
        const qn_index slices =
            qn_lesser(p->product.slices, (from.gather->rows - from.first_pixel + QN_SLAB - 1) / QN_SLAB);
        qn_u32 totals[4 * QN_WIDEST_TILE / QN_SLAB] = {0};
        qn_multiply_tile(pipeline, totals, &from, &p->product, slices, form, width);
        if (from.sums_columns)
            qn_store_column_totals(bias_partial + first_bias, 8 * p->dy_quads, totals, from.column, width);

        const qn_index lane = qn_thread() % QN_WARP, lines = qn_lesser(width, p->product.columns - from.column);
        for (qn_index line = qn_thread() / QN_WARP; line < lines; line += QN_GROUP / QN_WARP) {
            const qn_index at = (split * p->product.columns + from.column + line) * line_quads + row / 4 + lane;
            const qn_index own = line * QN_SUMS_PITCH(form, width) + lane;
            if (row / 4 + lane < line_quads) partial[at] = pipeline[own];
        }
        qn_barrier();
    }
}

#define QN_GRAD_WEIGHT_TILES(width)                                                                                    \
    const qn_u32 padding = x_zero ? ((qn_u32)*x_zero & 0xFF) * QN_EACH_BYTE : 0;                                       \
    const qn_operands from = {&p.product.gather, x, dy, padding, p.dy_quads, 0, 0, 0, {{0, 0, 0}}};                    \
    if (x_zero)                                                                                                        \
        qn_grad_weight_tiles(&p, partial, bias_partial, from, pipeline, QN_OF_CODES_TRANSPOSED, width);                \
    else                                                                                                               \
        qn_grad_weight_tiles(&p, partial, bias_partial, from, pipeline, QN_OF_BF16_TRANSPOSED, width)

QN_LARGE_KERNEL(grad_weight_tensor_64, QN_NARROW_GROUPS) { QN_GRAD_WEIGHT_TILES(QN_SLAB); }
QN_LARGE_KERNEL(grad_weight_tensor_128, QN_WIDE_GROUPS) { QN_GRAD_WEIGHT_TILES(QN_WIDEST_TILE); }

#endif
#endif
