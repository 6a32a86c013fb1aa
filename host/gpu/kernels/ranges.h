/* Kernels that find ranges and derive scales from them. */
#ifndef QN_GPU_KERNELS_RANGES_H
#define QN_GPU_KERNELS_RANGES_H

#include "gpu/kernels/epilogue.h"
#include "gpu/kernels/unrolled_load.h"

typedef struct qn_observe_job {
    qn_index count, quads; /* the first `quads` fours of x can be read at once */
} qn_observe_job;

typedef struct qn_weight_scale_job {
    qn_weight_scale_params weights;
    qn_columns columns;
    int in_quads; /* else its items are single weights */
} qn_weight_scale_job;

/* Each group leaves a pair. */
#define QN_ARGS_observe(OUT, IN, LOCAL, PARAMS)                                                                        \
    OUT(float, ranges) IN(float, x) QN_SCRATCH_ARG(LOCAL) PARAMS(qn_observe_job)
/* The first group alone writes the range of all x, times [factor]. */
#define QN_ARGS_join_ranges(OUT, IN, LOCAL, PARAMS)                                                                    \
    OUT(float, range) IN(float, x) IN(float, factor) QN_SCRATCH_ARG(LOCAL) PARAMS(qn_observe_params)
#define QN_ARGS_update_range(OUT, IN, LOCAL, PARAMS) QN_DECLARED(update_range, OUT, IN) PARAMS(qn_update_range_params)
#define QN_ARGS_dynamic_range(OUT, IN, LOCAL, PARAMS)                                                                  \
    QN_DECLARED(dynamic_range, OUT, IN) PARAMS(qn_dynamic_range_params)
#define QN_ARGS_update_threshold(OUT, IN, LOCAL, PARAMS)                                                               \
    OUT(float, s) IN(float, seen) OUT(float, weight) OUT(float, total) PARAMS(qn_update_threshold_params)
/* The window rule, for one group. */
#define QN_ARGS_slide_window(OUT, IN, LOCAL, PARAMS)                                                                   \
    OUT(float, s)                                                                                                      \
    IN(float, seen) OUT(float, history) OUT(qn_u32, tally) QN_SCRATCH_ARG(LOCAL) PARAMS(qn_update_threshold_params)
#define QN_ARGS_weight_scale(OUT, IN, LOCAL, PARAMS)                                                                   \
    QN_DECLARED(weight_scale, OUT, IN) QN_SCRATCH_ARG(LOCAL) PARAMS(qn_weight_scale_job)

#ifdef QN_DEVICE_CODE

QN_KERNEL(observe) {
    qn_range range = {0.0F, 0.0F};
    QN_FOR_EACH_LOAD (first, p.quads) {
        qn_quad values[QN_UNROLLED_QUADS];
        qn_load_unrolled(values, x, first, p.quads);
        QN_REPEAT (n, 4 * QN_UNROLLED_QUADS) qn_widen(&range, qn_float_of(values[n / 4].word[n % 4]));
    }
    QN_FOR_EACH (rest, p.count - 4 * p.quads) {
        const qn_index i = 4 * p.quads + rest;
        qn_widen(&range, x[i]);
    }
    qn_store_range(ranges, scratch, range, 1.0F);
}

QN_KERNEL(join_ranges) {
    QN_FOR_EACH_TASK (task, 1) {
        qn_range whole = {0.0F, 0.0F};
        for (qn_index i = qn_thread(); i < (qn_index)p.count; i += QN_GROUP) qn_widen(&whole, x[i]);
        qn_combine_range(range, scratch, whole, factor ? *factor : 1.0F);
    }
}

QN_KERNEL(update_range) {
    if (qn_group() != 0 || qn_thread() != 0) return;
    const float seen_low = qn_min(qn_max(qn_min(seen[0], p.bounds.clip_max), p.bounds.clip_min), 0.0F);
    const float seen_high = qn_max(qn_min(qn_max(seen[1], p.bounds.clip_min), p.bounds.clip_max), 0.0F);
    const float low = p.rate == 0.0F ? qn_min(state[0], seen_low) : state[0] + p.rate * (seen_low - state[0]);
    const float high = p.rate == 0.0F ? qn_max(state[1], seen_high) : state[1] + p.rate * (seen_high - state[1]);
    const float steps = p.bounds.qmax - p.bounds.qmin;
    const float unit =
        high > low ? qn_max(qn_divide(high, steps) - qn_divide(low, steps), QN_SMALLEST_SCALE) : QN_EMPTY_RANGE_SCALE;
    state[0] = low;
    state[1] = high;
    *scale = unit;
    *zero = (int)qn_saturate(qn_round_half_even(p.bounds.qmin - qn_divide(low, unit)), p.bounds.qmin, p.bounds.qmax);
}

QN_KERNEL(dynamic_range) {
    if (qn_group() != 0 || qn_thread() != 0) return;
    const float span = qn_divide(seen[1] - seen[0], p.qmax), unit = span > 0.0F ? span : 1.0F;
    *scale = unit;
    *zero = (int)qn_saturate(qn_round_half_even(qn_divide(-seen[0], unit)), 0.0F, p.qmax);
}

QN_KERNEL(update_threshold) {
    QN_FOR_EACH (i, p.count) {
        if (p.rule == QN_THRESHOLD_AVERAGE) {
            weight[i] = p.rate * weight[i] + 1.0F;
            total[i] = p.rate * total[i] + seen[i];
            s[i] = qn_divide(total[i], weight[i]);
        } else {
            s[i] = p.rule == QN_THRESHOLD_LATEST ? seen[i] : qn_max(seen[i], s[i]);
        }
    }
}

/* Only the first thread touches what changes. It tells the others the step, and how many entries to search. */
QN_KERNEL(slide_window) {
    QN_FOR_EACH_TASK (task, 1) {
        const int leads = qn_thread() == 0;
        const qn_index size = (qn_index)p.window_size;
        const qn_index step = qn_column_count(scratch, leads ? *tally + 1 : 0, 1), slot = step % size;
        const int searches = leads && !(*seen > *s) && qn_abs(history[slot] - *s) < 1e-6F;
        const qn_index entries = qn_column_count(scratch, searches ? qn_lesser(step, size) : 0, 1);
        float greatest = 0.0F;
        for (qn_index i = qn_thread(); i < entries; i += QN_GROUP)
            greatest = qn_max(*(i == slot ? seen : history + i), greatest);
        greatest = qn_column_max(scratch, greatest, 1);
        if (leads) {
            *s = searches ? greatest : qn_max(*seen, *s);
            history[slot] = *seen;
            *tally = step;
        }
    }
}

typedef struct qn_weight_sizes {
    float single, pair;
} qn_weight_sizes;

/* `next` is the weight after it, or infinity at the end of a row. */
QN_FUNCTION void qn_note_weight(qn_weight_sizes *sizes, float weight, float next, int starts_pair) {
    const float single = qn_abs(weight), pair = qn_abs(weight + next);
    if (single < QN_INFINITY) sizes->single = qn_max(single, sizes->single);
    if (starts_pair && pair < QN_INFINITY) sizes->pair = qn_max(pair, sizes->pair);
}

QN_FUNCTION void qn_note_quads(qn_weight_sizes *sizes, QN_GLOBAL const float *row, qn_thread_slice slice,
                               int pair_step) {
    for (qn_index first = slice.first; first < slice.end; first += QN_UNROLLED_QUADS * slice.stride) {
        float weights[QN_UNROLLED_QUADS][5];
        QN_REPEAT (k, QN_UNROLLED_QUADS) {
            const qn_index item = first + k * slice.stride;
            qn_unpack_quad(weights[k], item < slice.end ? ((QN_GLOBAL const qn_quad *)row)[item] : qn_quad_of(0));
            weights[k][4] = pair_step == 1 && item + 1 < slice.end ? row[4 * item + 4] : QN_INFINITY;
        }
        QN_REPEAT (k, QN_UNROLLED_QUADS)
            QN_REPEAT (n, 4)
                qn_note_weight(sizes, weights[k][n], weights[k][n + 1], n % 2 ? pair_step == 1 : pair_step != 0);
    }
}

QN_KERNEL(weight_scale) {
    const int pair_step = p.weights.pair_step;
    QN_FOR_EACH_TASK (task, p.columns.blocks) {
        const qn_thread_slice slice = qn_thread_slice_of(&p.columns, task);
        QN_GLOBAL const float *row = w + slice.column * (qn_index)p.weights.length;
        qn_weight_sizes sizes = {0.0F, 0.0F};
        if (p.in_quads) {
            qn_note_quads(&sizes, row, slice, pair_step);
        } else {
            QN_FOR_EACH_ITEM (item, slice)
                qn_note_weight(&sizes, row[item], item + 1 < slice.end ? row[item + 1] : QN_INFINITY,
                               item % 2 ? pair_step == 1 : pair_step != 0);
        }
        const float greatest = qn_column_max(scratch, sizes.single, p.columns.width);
        const float greatest_pair = qn_column_max(scratch, sizes.pair, p.columns.width);
        if (slice.leads) {
            const float reach = qn_max(greatest * (clip_ratio ? clip_ratio[slice.column] : 1.0F), greatest_pair);
            const float for_weights = qn_max(qn_divide(reach, p.weights.qmax), QN_SMALLEST_SCALE);
            const float for_bias = bias ? qn_divide(qn_abs(bias[slice.column]), *x_scale * p.weights.bias_limit) : 0.0F;
            scale[slice.column] = qn_is_finite(for_bias) ? qn_max(for_bias, for_weights) : for_weights;
        }
    }
}

#endif
#endif
