/* The convolutions on tensor cores whose rows are pixels: forward on codes, and the gradient of the input on bf16. */
#ifndef QN_GPU_KERNELS_TENSOR_ROWS_H
#define QN_GPU_KERNELS_TENSOR_ROWS_H

#include "gpu/kernels/bf16.h"
#include "gpu/kernels/qconv_tile.h"
#include "gpu/kernels/tensor_tiles.h"

enum { QN_MOST_PHASES = 4 };

/* The input pixels at `first` plus a multiple of the stride, which all take the same taps. */
typedef struct qn_phase {
    qn_product product;
    qn_index first_y, first_x;
} qn_phase;

/* Tasks take the phases in turn, so that those which read the same part of dy run at about the same time. */
typedef struct qn_grad_input_job {
    qn_phase phase[QN_MOST_PHASES];
    qn_index phases, tasks;
    qn_index in_h, in_w, stride_h, stride_w;
    int in_quads; /* four channels of every output, the addend and the masks can be moved at once */
} qn_grad_input_job;

#define QN_ARGS_qconv_tensor_64(OUT, IN, LOCAL, PARAMS)                                                                \
    QN_QCONV_PRODUCT_LIST(OUT, IN) QN_PIPELINE_ARG(LOCAL) PARAMS(qn_qconv_product_job)
#define QN_ARGS_qconv_tensor_128 QN_ARGS_qconv_tensor_64

/* [dx] = the product plus [addend], which may be dx, masked by [mask]. [narrowed] = that, masked by [narrowed_mask], as
 * bf16. Without in_quads there is only dx. Each phase that has taps has its own packed weights. */
/* clang-format off */
#define QN_ARGS_grad_input_tensor_64(OUT, IN, LOCAL, PARAMS)                                                           \
    OUT(qn_u32, dx) OUT(qn_u64, narrowed) IN(qn_quad, dy) IN(qn_quad, addend) IN(qn_u32, mask)                         \
    IN(qn_u32, narrowed_mask) IN(qn_quad, packed0) IN(qn_quad, packed1) IN(qn_quad, packed2) IN(qn_quad, packed3)      \
    QN_PIPELINE_ARG(LOCAL) PARAMS(qn_grad_input_job)
/* clang-format on */
#define QN_ARGS_grad_input_tensor_128 QN_ARGS_grad_input_tensor_64

#if defined(QN_DEVICE_CODE) && defined(QN_LARGE_KERNEL)

QN_FUNCTION qn_staged qn_multiply_rows(qn_quad *pipeline, const qn_product *product, int form, qn_index width,
                                       const qn_quad *image, qn_u32 padding, const qn_quad *packed, qn_index task) {
    const qn_index row = task / product->column_tiles * QN_PRODUCT_ROWS, column = task % product->column_tiles * width;
    const qn_operands from = qn_operands_of(product, image, padding, packed, row, column);
    qn_multiply_tile(pipeline, 0, &from, product, product->slices, form, width);
    const qn_staged staged = {pipeline,
                              QN_SUMS_PITCH(form, width),
                              qn_lesser(QN_PRODUCT_ROWS, product->gather.rows - row),
                              width,
                              row,
                              column,
                              product->columns};
    return staged;
}

/* The epilogue is set up again for each tile, since the product needs the registers. */
#define QN_QCONV_TILES(width)                                                                                          \
    const qn_u32 padding = ((qn_u32)*x_zero & 0xFF) * QN_EACH_BYTE;                                                    \
    qn_range range = {0.0F, 0.0F}, total_range = {0.0F, 0.0F};                                                         \
    QN_FOR_EACH_TASK (task, p.product.tasks) {                                                                         \
        const qn_staged staged = qn_multiply_rows(pipeline, &p.product, QN_OF_CODES, width, x, padding, packed, task); \
        QN_BEGIN_QCONV_TILES();                                                                                        \
        out.range = range;                                                                                             \
        residual.range = total_range;                                                                                  \
        qn_emit_tile(&out, &residual, offsets, staged, p.in_words, ranges != 0);                                       \
        range = out.range;                                                                                             \
        total_range = residual.range;                                                                                  \
        qn_barrier();                                                                                                  \
    }                                                                                                                  \
    qn_store_range(ranges, (qn_u32 *)pipeline, range, 1.0F);                                                           \
    qn_store_range(total_ranges, (qn_u32 *)pipeline, total_range, 1.0F)

QN_LARGE_KERNEL(qconv_tensor_64, QN_NARROW_GROUPS) { QN_QCONV_TILES(QN_SLAB); }
QN_LARGE_KERNEL(qconv_tensor_128, QN_WIDE_GROUPS) { QN_QCONV_TILES(QN_WIDEST_TILE); }

typedef struct qn_outlet {
    qn_u32 *dx;
    qn_u64 *narrowed;
    const qn_quad *addend;
    const qn_u32 *mask, *narrowed_mask;
} qn_outlet;

QN_FUNCTION qn_index qn_input_pixel(const qn_grad_input_job *p, const qn_phase *phase, qn_index row) {
    if (p->stride_h * p->stride_w == 1) return row;
    const qn_place place = qn_place_of_row(&phase->product.gather, row);
    return (place.image * p->in_h + phase->first_y + place.y * p->stride_h) * p->in_w + phase->first_x +
           place.x * p->stride_w;
}

/* A thread reads what half of its lines need before it uses any of that. */
QN_FUNCTION void qn_store_input_quads(const qn_grad_input_job *p, const qn_phase *phase, qn_outlet out,
                                      qn_staged staged) {
    const qn_strip strip = qn_strip_of(staged);
    const qn_index ahead = QN_PRODUCT_ROWS / strip.step / 2;
    for (qn_index first = strip.line; first < staged.rows; first += ahead * strip.step) {
        enum { MOST_AHEAD = QN_WIDEST_TILE / 8 };
        qn_index at[MOST_AHEAD];
        qn_quad addends[MOST_AHEAD];
        qn_u32 masks[MOST_AHEAD], narrowed_masks[MOST_AHEAD];
        QN_REPEAT (k, ahead) {
            const int is_real = first + k * strip.step < staged.rows;
            at[k] = qn_input_pixel(p, phase, staged.row + first + k * strip.step) * (staged.columns / 4) +
                    staged.column / 4 + strip.quad;
            addends[k] = out.addend && is_real ? out.addend[at[k]] : qn_quad_of(0);
            masks[k] = out.mask && is_real ? out.mask[at[k]] : QN_EACH_BYTE;
            narrowed_masks[k] = out.narrowed_mask && is_real ? out.narrowed_mask[at[k]] : QN_EACH_BYTE;
        }
        QN_REPEAT (k, ahead) {
            const int is_real = first + k * strip.step < staged.rows;
            const qn_index own = (first + k * strip.step) * staged.pitch + strip.quad;
            qn_quad sums = staged.sums[own];
            QN_REPEAT (n, 4) sums.word[n] = qn_bits_of(qn_float_of(sums.word[n]) + qn_float_of(addends[k].word[n]));
            sums = qn_mask_four(sums, masks[k]);
            if (out.dx && is_real) ((qn_quad *)out.dx)[at[k]] = sums;
            if (out.narrowed && is_real) out.narrowed[at[k]] = qn_four_bf16(qn_mask_four(sums, narrowed_masks[k]));
        }
    }
}

QN_FUNCTION void qn_store_input_words(const qn_grad_input_job *p, const qn_phase *phase, qn_u32 *dx, qn_staged staged) {
    const qn_index lane = qn_thread() % staged.width, column = staged.column + lane;
    if (column >= staged.columns) return;
    for (qn_index line = qn_thread() / staged.width; line < staged.rows; line += QN_GROUP / staged.width) {
        const qn_index at = qn_input_pixel(p, phase, staged.row + line) * staged.columns + column;
        const qn_index own = line * staged.pitch + lane / 4;
        dx[at] = staged.sums[own].word[lane % 4];
    }
}

/* Rows are input pixels, columns are input channels, and the depth is [taps, output channels]. */
QN_FUNCTION void qn_grad_input_tile(const qn_grad_input_job *p, const qn_phase *phase, qn_outlet out, const qn_quad *dy,
                                    const qn_quad *packed, qn_quad *pipeline, qn_index width, qn_index tile) {
    if (tile >= phase->product.tasks) return;
    const qn_staged staged = qn_multiply_rows(pipeline, &phase->product, QN_OF_BF16, width, dy, 0, packed, tile);
    if (p->in_quads)
        qn_store_input_quads(p, phase, out, staged);
    else
        qn_store_input_words(p, phase, out.dx, staged);
    qn_barrier();
}

#define QN_GRAD_INPUT_TILES(width)                                                                                     \
    const qn_outlet out = {dx, narrowed, addend, mask, narrowed_mask};                                                 \
    QN_FOR_EACH_TASK (task, p.tasks) {                                                                                 \
        const qn_index n = task % p.phases;                                                                            \
        const qn_quad *packed = n == 0 ? packed0 : n == 1 ? packed1 : n == 2 ? packed2 : packed3;                      \
        qn_grad_input_tile(&p, &p.phase[n], out, dy, packed, pipeline, width, task / p.phases);                        \
    }

QN_LARGE_KERNEL(grad_input_tensor_64,
                QN_NARROW_GROUPS){QN_GRAD_INPUT_TILES(QN_SLAB)} QN_LARGE_KERNEL(grad_input_tensor_128, QN_WIDE_GROUPS) {
    QN_GRAD_INPUT_TILES(QN_WIDEST_TILE)
}

#endif
#endif
