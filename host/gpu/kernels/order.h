/* Finding extremes, and sorting. */
#ifndef QN_GPU_KERNELS_ORDER_H
#define QN_GPU_KERNELS_ORDER_H

#include "gpu/kernels/columns.h"

typedef struct qn_extreme_job {
    qn_extreme_params extreme;
    qn_columns columns;
} qn_extreme_job;

/* Where columns are split, a first launch writes the position that wins each part to `winners`, which is
 * [splits, count]. A second takes those as its `candidates`, and writes y. */
#define QN_ARGS_extreme(OUT, IN, LOCAL, PARAMS)                                                                        \
    QN_DECLARED(extreme, OUT, IN)                                                                                      \
    OUT(qn_u32, winners)                                                                                               \
    IN(qn_u32, candidates) LOCAL(qn_u64, keys, QN_GROUP) QN_SCRATCH_ARG(LOCAL) PARAMS(qn_extreme_job)

/* One pass of a merge sort. An order is [outer * inner, length], and holds positions along the middle axis of x. In
 * `runs`, each `width` of them are sorted, of which only the first k are there. Without it, the width is 1. */
typedef struct qn_merge_runs_job {
    qn_top_k_params top;
    qn_index width;
} qn_merge_runs_job;

#define QN_ARGS_merge_runs(OUT, IN, LOCAL, PARAMS)                                                                     \
    OUT(qn_u32, merged) IN(qn_u32, runs) IN(qn_u8, x) PARAMS(qn_merge_runs_job)
/* `order` is the result of the last pass, if there was one. */
#define QN_ARGS_top_k(OUT, IN, LOCAL, PARAMS) QN_DECLARED(top_k, OUT, IN) IN(qn_u32, order) PARAMS(qn_top_k_params)

#ifdef QN_DEVICE_CODE

#include "device/scalar/order.h"

/* The greater key wins, and then the greater `tie`, which stands for a position. Both are 0 for no element. */
typedef struct qn_contender {
    qn_u64 key;
    qn_u32 tie;
} qn_contender;

QN_FUNCTION qn_contender qn_better_of(qn_contender a, qn_u64 key, qn_u32 tie) {
    const qn_contender b = {key, tie};
    if (b.key > a.key || (b.key == a.key && b.tie > a.tie)) return b;
    return a;
}

QN_KERNEL(extreme) {
    QN_FOR_EACH_TASK (task, p.columns.blocks * p.columns.splits) {
        const qn_thread_slice slice = qn_thread_slice_of(&p.columns, task);
        const qn_index base = qn_walk_to(&p.extreme.kept, slice.column).of[0];
        qn_contender best = {0, 0};
        QN_FOR_EACH_ITEM (item, slice) {
            const qn_index position = candidates ? candidates[item * p.columns.count + slice.column] : item;
            const qn_index from = base + qn_walk_to(&p.extreme.searched, position).of[0];
            best = qn_better_of(best, qn_order_key(x, from, p.extreme.type, p.extreme.least),
                                p.extreme.prefers_last ? position + 1 : ~position);
        }
        keys[qn_thread()] = best.key;
        scratch[qn_thread()] = best.tie;
        qn_barrier();
        if (slice.leads) {
            best.key = keys[qn_thread()]; /* read back, as in qn_combine */
            best.tie = scratch[qn_thread()];
            for (qn_index other = qn_thread() + p.columns.width; other < QN_GROUP; other += p.columns.width)
                best = qn_better_of(best, keys[other], scratch[other]);
            const qn_index position = p.extreme.prefers_last ? best.tie - 1 : ~best.tie;
            if (winners)
                winners[slice.split * p.columns.count + slice.column] = position;
            else if (p.extreme.gives_position)
                qn_store_bits(y, slice.column, 8, position);
            else
                qn_move_element(y, slice.column, x, base + qn_walk_to(&p.extreme.searched, position).of[0],
                                p.extreme.type);
        }
        qn_barrier();
    }
}

QN_FUNCTION qn_index qn_place_in_row(const qn_top_k_params *p, qn_index row, qn_index position) {
    const qn_index inner = (qn_index)p->inner;
    return (row / inner * (qn_index)p->length + position) * inner + row % inner;
}

/* Each element finds its own place: after those of its run that are before it, and those of the neighbouring run,
 * which it counts by bisection. Of two that tie, the one from the earlier run goes first. */
QN_KERNEL(merge_runs) {
    const qn_index length = (qn_index)p.top.length, k = (qn_index)p.top.k;
    QN_FOR_EACH (i, (qn_index)(p.top.outer * p.top.inner) * length) {
        const qn_index row = i / length, at = i % length, run = at / p.width, rank = at % p.width;
        if (rank >= k) continue;
        const qn_index position = runs ? runs[i] : at, other = (run ^ 1U) * p.width;
        const qn_u64 key = qn_order_key(x, qn_place_in_row(&p.top, row, position), p.top.type, p.top.least);
        qn_index low = 0, high = other < length ? qn_lesser(qn_lesser(p.width, length - other), k) : 0;
        while (low < high) {
            const qn_index middle = (low + high) / 2, rival = runs ? runs[row * length + other + middle] : other;
            const qn_u64 rival_key = qn_order_key(x, qn_place_in_row(&p.top, row, rival), p.top.type, p.top.least);
            if (rival_key > key || (rival_key == key && other < at))
                low = middle + 1;
            else
                high = middle;
        }
        if (rank + low < k) merged[row * length + (run & ~1U) * p.width + rank + low] = position;
    }
}

QN_KERNEL(top_k) {
    const qn_index inner = (qn_index)p.inner, k = (qn_index)p.k;
    QN_FOR_EACH (i, (qn_index)p.outer * k * inner) {
        const qn_index row = i / inner / k * inner + i % inner;
        const qn_index position = order ? order[row * (qn_index)p.length + i / inner % k] : 0;
        qn_move_element(y, i, x, qn_place_in_row(&p, row, position), p.type);
        if (indices) qn_store_bits(indices, i, 8, position);
    }
}

#endif
#endif
