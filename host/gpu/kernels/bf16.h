/* What comes before and after the bf16 products on tensor cores. */
#ifndef QN_GPU_KERNELS_BF16_H
#define QN_GPU_KERNELS_BF16_H

#include "gpu/kernels/columns.h"
#include "gpu/kernels/implicit.h"
#include "gpu/kernels/to_bf16.h"

typedef struct qn_narrow_job {
    qn_index quads, channels;
    qn_divisor pixel_quads;
    int aligned; /* there is no padding, and eight channels of x and mask can be read in two pieces */
} qn_narrow_job;

/* The taps first + (i, j) * step of w, as [filters, depth] quads: a filter for each input channel, and in each tap the
 * output channels. */
typedef struct qn_transpose_job {
    qn_index filters, depth, real_depth;
    qn_divisor taps_across, tap_quads;
    qn_index in_channels, out_channels, kernel_w, patch;
    qn_index first_i, first_j, step_i, step_j;
} qn_transpose_job;

/* A column is a quad of the padded sums, and its items are splits. */
typedef struct qn_splits_job {
    qn_columns columns;
    qn_divisor padded_channels;
    qn_index channels;
    int aligned; /* there is no padding, and y can be written in quads */
} qn_splits_job;

/* y = x as bf16, with channels padded by zeros to whole quads. x is floats, masked by [mask], or with [zero] codes less
 * that, which bf16 holds exactly. */
#define QN_ARGS_narrow(OUT, IN, LOCAL, PARAMS)                                                                         \
    OUT(qn_quad, y) IN(qn_u8, x) IN(qn_u8, mask) IN(int, zero) PARAMS(qn_narrow_job)
/* The sums of each split of the columns of bf16. A column is a quad of eight channels. */
#define QN_ARGS_sum_bf16(OUT, IN, LOCAL, PARAMS)                                                                       \
    OUT(float, sums) IN(qn_quad, x) QN_SCRATCH_ARG(LOCAL) PARAMS(qn_columns)
#define QN_ARGS_transpose_weights(OUT, IN, LOCAL, PARAMS) OUT(qn_quad, packed) IN(float, w) PARAMS(qn_transpose_job)
/* y = [factor] times the sum of the splits, without the padded channels. */
#define QN_ARGS_sum_splits(OUT, IN, LOCAL, PARAMS)                                                                     \
    OUT(float, y) IN(qn_quad, partial) IN(float, factor) QN_SCRATCH_ARG(LOCAL) PARAMS(qn_splits_job)

#ifdef QN_DEVICE_CODE

QN_FUNCTION qn_quad qn_eight_bf16(const float *values) {
    qn_quad halves;
    QN_REPEAT (n, 4) {
        const qn_index low = 2 * n;
        halves.word[n] = qn_bf16_pair(values[low], values[low + 1]);
    }
    return halves;
}

QN_FUNCTION void qn_read_four(float *values, const qn_u8 *x, const qn_u8 *mask, const int *zero, qn_index four) {
    if (zero) {
        const qn_u32 codes = ((const qn_u32 *)x)[four];
        QN_REPEAT (n, 4) values[n] = qn_byte_as_float(codes, n) - (float)*zero;
        return;
    }
    const qn_quad floats = qn_mask_four(((const qn_quad *)x)[four], mask ? ((const qn_u32 *)mask)[four] : 0xFFFFFFFFU);
    QN_REPEAT (n, 4) values[n] = qn_float_of(floats.word[n]);
}

QN_FUNCTION float qn_read_one(const qn_u8 *x, const qn_u8 *mask, const int *zero, qn_index at) {
    if (zero) return (float)(x[at] - *zero);
    return !mask || mask[at] ? ((const float *)x)[at] : 0.0F;
}

QN_KERNEL(narrow) {
    QN_FOR_EACH (i, p.quads) {
        float values[8];
        if (p.aligned) {
            qn_read_four(values, x, mask, zero, 2 * i);
            qn_read_four(values + 4, x, mask, zero, 2 * i + 1);
        } else {
            const qn_index pixel = qn_quotient(i, p.pixel_quads), channel = 8 * (i - pixel * p.pixel_quads.value);
            QN_REPEAT (n, 8)
                values[n] =
                    channel + n < p.channels ? qn_read_one(x, mask, zero, pixel * p.channels + channel + n) : 0.0F;
        }
        y[i] = qn_eight_bf16(values);
    }
}

enum { QN_ITEMS_AHEAD = 4 };

/* The next items of a thread's column of quads, with zeros past its end. */
QN_FUNCTION void qn_fetch_items(qn_quad *items, const qn_quad *x, const qn_columns *columns, qn_thread_slice slice) {
    QN_REPEAT (k, QN_ITEMS_AHEAD) {
        const qn_index item = slice.first + k * slice.stride, at = item * columns->count + slice.column;
        items[k] = item < slice.end ? x[at] : qn_quad_of(0);
    }
}

QN_KERNEL(sum_bf16) {
    QN_FOR_EACH_TASK (task, p.blocks * p.splits) {
        qn_thread_slice slice = qn_thread_slice_of(&p, task);
        float totals[8] = {0.0F};
        for (; slice.first < slice.end; slice.first += QN_ITEMS_AHEAD * slice.stride) {
            qn_quad items[QN_ITEMS_AHEAD];
            qn_fetch_items(items, x, &p, slice);
            QN_REPEAT (k, QN_ITEMS_AHEAD)
                QN_REPEAT (n, 8)
                    totals[n] += qn_float_of(n % 2 ? items[k].word[n / 2] & 0xFFFF0000U : items[k].word[n / 2] << 16);
        }
        QN_REPEAT (n, 8) {
            const float total = qn_column_sum(scratch, totals[n], p.width);
            const qn_index at = 8 * (slice.split * p.count + slice.column) + n;
            if (slice.leads) sums[at] = total;
        }
    }
}

/* Neighbours take neighbouring input channels, which is how w lies. */
QN_KERNEL(transpose_weights) {
    QN_FOR_EACH (item, p.filters * p.depth) {
        const qn_index quad = item / p.filters, channel = item - quad * p.filters, to = channel * p.depth + quad;
        const qn_index tap = qn_quotient(quad, p.tap_quads), first_output = 8 * (quad - tap * p.tap_quads.value);
        const qn_index i = qn_quotient(tap, p.taps_across), j = tap - i * p.taps_across.value;
        const qn_index within =
            ((p.first_i + i * p.step_i) * p.kernel_w + p.first_j + j * p.step_j) * p.in_channels + channel;
        const int is_real = quad < p.real_depth && channel < p.in_channels;
        float values[8];
        QN_REPEAT (n, 8) {
            const qn_index at = (first_output + n) * p.patch + within;
            values[n] = is_real && first_output + n < p.out_channels ? w[at] : 0.0F;
        }
        packed[to] = qn_eight_bf16(values);
    }
}

QN_KERNEL(sum_splits) {
    QN_FOR_EACH_TASK (task, p.columns.blocks) {
        qn_thread_slice slice = qn_thread_slice_of(&p.columns, task);
        float totals[4] = {0.0F};
        for (; slice.first < slice.end; slice.first += QN_ITEMS_AHEAD * slice.stride) {
            qn_quad items[QN_ITEMS_AHEAD];
            qn_fetch_items(items, partial, &p.columns, slice);
            QN_REPEAT (k, QN_ITEMS_AHEAD)
                QN_REPEAT (n, 4) totals[n] += qn_float_of(items[k].word[n]);
        }
        qn_quad results;
        QN_REPEAT (n, 4) {
            if (p.columns.width < QN_GROUP) totals[n] = qn_column_sum(scratch, totals[n], p.columns.width);
            results.word[n] = qn_bits_of(factor ? *factor * totals[n] : totals[n]);
        }
        const qn_index line = qn_quotient(4 * slice.column, p.padded_channels);
        const qn_index channel = 4 * slice.column - line * p.padded_channels.value, first = line * p.channels + channel;
        if (slice.leads && p.aligned) ((qn_quad *)y)[slice.column] = results;
        QN_REPEAT (n, 4)
            if (slice.leads && !p.aligned && channel + n < p.channels) y[first + n] = qn_float_of(results.word[n]);
    }
}

#endif
#endif
