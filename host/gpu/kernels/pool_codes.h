/* The pools that image networks spend their time in, on four or sixteen channels of codes at a time. */
#ifndef QN_GPU_KERNELS_POOL_CODES_H
#define QN_GPU_KERNELS_POOL_CODES_H

#include "gpu/kernels/epilogue.h"
#include "gpu/kernels/to_bf16.h"

/* An item is `words` words of one pixel, of the output or, for the gradient, of the input. The divisors take its number
 * apart. Windows have no dilation, and at most 256 taps. */
typedef struct qn_max_pool_job {
    qn_window window;
    qn_index items, words;
    qn_divisor in_pixel, width, height, stride_h, stride_w;
} qn_max_pool_job;

typedef struct qn_global_qpool_job {
    qn_columns columns; /* a column is a word of one image, and its items are pixels */
    qn_divisor words;   /* of a pixel */
    qn_bounds bounds;
} qn_global_qpool_job;

/* [y] gets the greatest codes, and [taps] the number of the first tap that has each. */
#define QN_ARGS_max_pool(OUT, IN, LOCAL, PARAMS) OUT(qn_u32, y) OUT(qn_u32, taps) IN(qn_u32, x) PARAMS(qn_max_pool_job)
/* Writes [dx], and [narrowed], which is that masked by [mask] and rounded to bf16. */
#define QN_ARGS_max_pool_grad(OUT, IN, LOCAL, PARAMS)                                                                  \
    OUT(qn_quad, dx) OUT(qn_u64, narrowed) IN(qn_u32, mask) IN(qn_quad, dy) IN(qn_u32, taps) PARAMS(qn_max_pool_job)
#define QN_ARGS_global_qpool(OUT, IN, LOCAL, PARAMS)                                                                   \
    QN_EPILOGUE_LIST(OUT, IN, LOCAL) QN_DECLARED(qpool, OUT, IN) PARAMS(qn_global_qpool_job)

#ifdef QN_DEVICE_CODE

/* Also gives the item's number within its pixel. */
QN_FUNCTION qn_place qn_place_of_item(qn_index *within, const qn_max_pool_job *p, qn_index item) {
    const qn_index pixel = qn_quotient(item, p->in_pixel), row = qn_quotient(pixel, p->width);
    const qn_index image = qn_quotient(row, p->height);
    const qn_place place = {image, row - image * p->height.value, pixel - row * p->width.value};
    *within = item - pixel * p->in_pixel.value;
    return place;
}

/* Byte `which` of each key. */
QN_FUNCTION void qn_store_keys(QN_GLOBAL qn_u32 *y, qn_index item, const qn_u32 *keys, qn_index words, qn_index which) {
    qn_quad bytes = qn_quad_of(0);
    QN_REPEAT (n, 4 * words) bytes.word[n / 4] |= (keys[n] >> 8 * which & 0xFF) << 8 * (n % 4);
    QN_REPEAT (n, 4) bytes.word[n] ^= which == 0 ? 0xFFFFFFFFU : 0;
    if (words == 4)
        ((QN_GLOBAL qn_quad *)y)[item] = bytes;
    else
        y[item] = bytes.word[0];
}

/* A key has a code in its second byte, and below that the tap's number inverted, so the first of equal codes wins. */
QN_FUNCTION void qn_max_pool_in(QN_GLOBAL qn_u32 *y, QN_GLOBAL qn_u32 *taps, QN_GLOBAL const qn_u32 *x,
                                const qn_max_pool_job *p, qn_index words) {
    const qn_window *w = &p->window;
    QN_FOR_EACH (item, p->items) {
        qn_index within = 0;
        qn_place corner = qn_place_of_item(&within, p, item);
        corner.y = corner.y * (qn_index)w->stride_h - (qn_index)w->pad_top;
        corner.x = corner.x * (qn_index)w->stride_w - (qn_index)w->pad_left;
        qn_u32 keys[16], inverted = 0x100;
        QN_REPEAT (n, 16) keys[n] = 0;
        QN_FOR_EACH_TAP (i, j, *w) {
            const qn_tap tap = {i, j, 0};
            const qn_index pixel = qn_pixel_under(w, corner, tap), at = pixel * p->in_pixel.value + within;
            inverted--;
            if (pixel == QN_NO_PIXEL) continue;
            const qn_quad codes = words == 4 ? ((QN_GLOBAL const qn_quad *)x)[at] : qn_quad_of(x[at]);
            QN_REPEAT (n, 4 * words) {
                const qn_u32 key = qn_byte_above(codes.word[n / 4], n % 4, inverted);
                keys[n] = key > keys[n] ? key : keys[n];
            }
        }
        if (y) qn_store_keys(y, item, keys, words, 1);
        if (taps) qn_store_keys(taps, item, keys, words, 0);
    }
}

QN_KERNEL(max_pool) {
    if (p.words == 4)
        qn_max_pool_in(y, taps, x, &p, 4);
    else
        qn_max_pool_in(y, taps, x, &p, 1);
}

/* Along one axis, the first output whose window reaches an input. */
QN_FUNCTION qn_index qn_first_window(qn_index padded, int taps, qn_divisor stride) {
    return padded >= (qn_index)taps ? qn_quotient(padded - (qn_index)taps, stride) + 1 : 0;
}

/* Each input gathers from the windows that hold it, so that nothing needs an atomic addition. */
QN_KERNEL(max_pool_grad) {
    const qn_window *w = &p.window;
    QN_FOR_EACH (item, p.items) {
        qn_index within = 0;
        const qn_place input = qn_place_of_item(&within, &p, item);
        const qn_index y = input.y + (qn_index)w->pad_top, x = input.x + (qn_index)w->pad_left;
        const qn_index first_column = qn_first_window(x, w->kernel_w, p.stride_w);
        const qn_index rows = qn_lesser(qn_quotient(y, p.stride_h) + 1, (qn_index)w->out_h);
        const qn_index columns = qn_lesser(qn_quotient(x, p.stride_w) + 1, (qn_index)w->out_w);
        const qn_u32 masks = mask ? mask[item] : 0xFFFFFFFFU;
        float sums[4] = {0.0F, 0.0F, 0.0F, 0.0F};
        QN_ROLLED for (qn_index row = qn_first_window(y, w->kernel_h, p.stride_h); row < rows; row++) {
            const qn_index row_start = (input.image * (qn_index)w->out_h + row) * (qn_index)w->out_w;
            const qn_index first_tap = (y - row * p.stride_h.value) * (qn_index)w->kernel_w + x;
            QN_ROLLED for (qn_index column = first_column; column < columns; column++) {
                const qn_index at = (row_start + column) * p.in_pixel.value + within;
                const qn_u32 others = taps[at] ^ (first_tap - column * p.stride_w.value) * 0x01010101U;
                const qn_quad gradients = dy[at];
                QN_REPEAT (n, 4) sums[n] += others & 0xFFU << 8 * n ? 0.0F : qn_float_of(gradients.word[n]);
            }
        }
        if (dx) dx[item] = qn_pack_quad(sums);
        if (narrowed) narrowed[item] = qn_four_bf16(qn_mask_four(qn_pack_quad(sums), masks));
    }
}

/* The sums must fit 31 bits. */
QN_KERNEL(global_qpool) {
    const qn_epilogue epilogue = qn_epilogue_of(p.bounds, *scale, *zero);
    const qn_index pixels = p.columns.length;
    const float multiplier = qn_divide(*x_scale, epilogue.scale * (float)pixels);
    qn_range range = {0.0F, 0.0F};
    QN_FOR_EACH_TASK (task, p.columns.blocks) {
        const qn_thread_slice slice = qn_thread_slice_of(&p.columns, task);
        const qn_index first = slice.column + qn_quotient(slice.column, p.words) * (pixels - 1) * p.words.value;
        qn_quad sums = qn_quad_of(0);
        QN_FOR_EACH_ITEM (pixel, slice) {
            const qn_u32 codes = ((QN_GLOBAL const qn_u32 *)x)[first + pixel * p.words.value];
            QN_REPEAT (n, 4) sums.word[n] += codes >> 8 * n & 0xFF;
        }
        QN_REPEAT (n, 4) {
            const int sum = (int)qn_column_count(scratch, sums.word[n], p.columns.width) - (int)pixels * *x_zero;
            sums.word[n] = qn_bits_of((float)sum * multiplier);
        }
        if (slice.leads)
            ((QN_GLOBAL qn_u32 *)y)[slice.column] =
                qn_four_codes_zero_after(&epilogue, &range, (QN_GLOBAL qn_u32 *)mask, slice.column, sums);
    }
    qn_store_range(ranges, scratch, range, 1.0F);
}

#endif
#endif
