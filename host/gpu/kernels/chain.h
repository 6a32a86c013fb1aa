/* The interpreter of chains (see chain_program.h), and its entry points. */
#ifndef QN_GPU_KERNELS_CHAIN_H
#define QN_GPU_KERNELS_CHAIN_H

#include "gpu/kernels/chain_elements.h"
#include "gpu/kernels/chain_rows.h"

/* How many groups of a chain fit a multiprocessor of an H100. */
enum { QN_RESIDENT_CHAINS = 6, QN_RESIDENT_SUMMING_CHAINS = 4 };

typedef struct qn_chain_sums_job {
    qn_columns columns; /* its items are splits */
    float factor;       /* of the sum of values */
} qn_chain_sums_job;

/* clang-format off */
#define QN_CHAIN_PLACE_LIST(OUT, IN)                                                                                   \
    IN(qn_u8, x0) IN(qn_u8, x1) IN(qn_u8, x2) IN(qn_u8, x3) IN(qn_u8, x4) IN(qn_u8, x5) IN(qn_u8, x6) IN(qn_u8, x7)    \
    IN(qn_u8, x8) IN(qn_u8, x9) IN(qn_u8, x10) IN(qn_u8, x11)                                                          \
    OUT(qn_u8, y0) OUT(qn_u8, y1) OUT(qn_u8, y2) OUT(qn_u8, y3) OUT(qn_u8, y4) OUT(qn_u8, y5) OUT(qn_u8, y6)
/* A wide chain. All arrays of its elements can be moved four at a time. */
#define QN_ARGS_chain_wide(OUT, IN, LOCAL, PARAMS)                                                                          \
    QN_CHAIN_PLACE_LIST(OUT, IN) OUT(float, ranges)                                                                    \
    LOCAL(qn_quad, cells, QN_CHAIN_CELLS * QN_GROUP) LOCAL(qn_quad, shared, QN_CHAIN_SHARED_QUADS)                     \
    LOCAL(qn_u32, scratch, 2 * QN_GROUP) PARAMS(qn_chain_program)
/* One that moves elements one by one. */
#define QN_ARGS_chain_narrow QN_ARGS_chain_wide
/* A wide one that sums columns, which takes more registers. */
#define QN_ARGS_chain_summing QN_ARGS_chain_wide
/* Adds up the splits of each sum that it left. */
#define QN_ARGS_chain_sums(OUT, IN, LOCAL, PARAMS)                                                                     \
    OUT(float, y0) OUT(float, y1) OUT(float, y2) IN(float, x0) IN(float, x1) IN(float, x2) QN_SCRATCH_ARG(LOCAL)       \
    PARAMS(qn_chain_sums_job)
/* clang-format on */

#define QN_CHAIN_ENTRIES(X) X(chain_wide) X(chain_narrow) X(chain_summing) X(chain_sums)

#ifdef QN_DEVICE_CODE

/* What a thread keeps in registers. */
typedef struct qn_chain_registers {
    float a[QN_CHAIN_VALUES], sums[QN_CHAIN_SUMS * QN_CHAIN_VALUES];
    qn_row_state row;
    qn_range range;
} qn_chain_registers;

#define QN_LIGHT_MAP_CASE(name)                                                                                        \
    case QN_CHAIN_MAP + QN_MAP_##name: qn_map_light(r->a, t, step, QN_MAP_##name); break;

QN_FUNCTION void qn_run_step(qn_chain_registers *r, const qn_chain_thread *t, QN_STEP *step, float per_element,
                             int sums_columns) {
    switch (step->op) {
    case QN_CHAIN_RESTORE: qn_read_operand(r->a, t, step); break;
    case QN_CHAIN_SAVE: qn_save(t, step->y, r->a); break;
    case QN_CHAIN_STORE_WORDS: qn_store_words(t, step, r->a); break;
    case QN_CHAIN_STORE_BYTES: qn_store_bytes(t, step); break;
    case QN_CHAIN_STORE_ROW:
        if (qn_leads_row(t)) QN_PLACE(qn_u32, t, step, 0)[t->row] = qn_cell(t, step->a)->word[0];
        break;
    case QN_CHAIN_STORE_BF16: qn_store_bf16(t, step, r->a); break;
    case QN_CHAIN_KEEP_IF_SET: qn_keep_if(r->a, t, step, 1); break;
    case QN_CHAIN_KEEP_IF_CLEAR: qn_keep_if(r->a, t, step, 0); break;
    case QN_CHAIN_IS_NAN: qn_find_nans(t, step, r->a); break;
    case QN_CHAIN_LOOKUP: qn_look_up(t, step); break;
    case QN_CHAIN_LOOKUP_GRAD: qn_apply_slopes(r->a, t, step); break;
    case QN_CHAIN_DEQUANTIZE: qn_dequantize_cell(r->a, t, step); break;
    case QN_CHAIN_DIVIDE:
        qn_divide_all(r->a, QN_CHAIN_VALUES, qn_float_of(qn_constants_of(t, step)->word[0]),
                      qn_float_of(qn_constants_of(t, step)->word[1]));
        break;
    case QN_CHAIN_ADD_CODES: qn_combine_codes(r->a, t, step, 1); break;
    case QN_CHAIN_MUL_CODES: qn_combine_codes(r->a, t, step, 0); break;
    case QN_CHAIN_ROUND: qn_round_to_cells(t, step, &r->range, r->a); break;
    case QN_CHAIN_ROW_SUM: qn_sum_row(&r->row, t, r->a); break;
    case QN_CHAIN_ROW_RESULT: *qn_cell(t, step->y) = qn_quad_of(qn_bits_of(step->alpha * r->row.first)); break;
    case QN_CHAIN_SOFTMAX_MAX: qn_softmax_max(r->a, &r->row, t); break;
    case QN_CHAIN_SOFTMAX_EXP: qn_softmax_exp(r->a, &r->row); break;
    case QN_CHAIN_SOFTMAX_SCALE: qn_softmax_scale(r->a, &r->row); break;
    case QN_CHAIN_NORM_SPREAD: qn_norm_spread(r->a, &r->row, t, per_element); break;
    case QN_CHAIN_NORM_SCALE: qn_norm_scale(r->a, &r->row, t, step, per_element); break;
    case QN_CHAIN_NORM_AFFINE: qn_norm_affine(r->a, t, step); break;
    case QN_CHAIN_NORM_GRAD_SUMS:
        if (sums_columns) qn_norm_grad_sums(r->a, r->sums, &r->row, t, step);
        break;
    case QN_CHAIN_NORM_GRAD:
        if (sums_columns) qn_norm_grad(r->a, &r->row, t, step, per_element);
        break;
    case QN_CHAIN_COLUMN_SUM:
        QN_EACH_ELEMENT (j)
            if (sums_columns && qn_has_element(t, j)) r->sums[QN_SUM_OF_VALUES * QN_CHAIN_VALUES + j] += r->a[j];
        break;
        QN_CHAIN_LIGHT_MAPS(QN_LIGHT_MAP_CASE)
    default: qn_map_heavy(r->a, t, step); break;
    }
}

QN_FUNCTION void qn_run_tile(qn_chain_registers *r, const qn_chain_thread *t, QN_LOCAL qn_u32 *scratch,
                             const qn_chain_program *p, int sums_columns) {
    QN_STEP *steps = t->shared->step;
    qn_index i = 0;
    QN_ROLLED for (; i < p->fetches; i++) qn_start_fetch(t, steps + i);
    QN_EACH_ELEMENT (j) r->a[j] = 0.0F;
    if (i < p->loads && steps[i].op == QN_CHAIN_LOAD) qn_load_words(r->a, t, steps + i++);
    QN_ROLLED for (; i < p->loads; i++) qn_load_repeated(t, steps + i);
    qn_await_fetches();
    QN_ROLLED for (qn_index next = p->loads; next < p->steps; next++) {
        const int combines = steps[next].combines;
        qn_run_step(r, t, steps + next, p->layout.per_element, sums_columns);
        qn_combine_row(&r->row, combines, scratch, combines ? 1U << p->layout.lane_bits : 1);
    }
}

/* The first thread has written the places. */
QN_FUNCTION void qn_share_program(QN_LOCAL qn_chain_shared *shared, const qn_chain_program *p) {
    QN_REPEAT_ON_GPU (i, QN_CHAIN_STEPS)
        if (qn_thread() == i / (QN_CHAIN_STEPS / 3) * 32 + 32) shared->step[i] = p->step[i];
    QN_REPEAT_ON_GPU (i, QN_CHAIN_WALKS)
        if (qn_thread() == 0) shared->walk[i] = p->walk[i];
    qn_barrier();
    if (qn_thread() < p->steps) qn_prepare_step(shared, qn_thread(), p->bounds);
    qn_barrier();
}

QN_FUNCTION qn_range qn_run_chain(QN_LOCAL qn_quad *cells, QN_LOCAL qn_chain_shared *shared, QN_LOCAL qn_u32 *scratch,
                                  const qn_chain_program *p, qn_index width, int sums_columns) {
    const qn_chain_layout *layout = &p->layout;
    const qn_index lanes = 1U << layout->lane_bits, tile_rows = QN_GROUP >> layout->lane_bits;
    qn_chain_thread t = {shared, cells + qn_thread(), width, 0, 0, 0, lanes * width, 0};
    qn_chain_registers r;
    r.row.first = r.row.second = r.row.centre = r.range.least = r.range.greatest = 0.0F;
    qn_share_program(shared, p);
    QN_FOR_EACH_TASK (task, layout->splits * layout->segments.value) {
        const qn_index split = qn_quotient(task, layout->segments), segment = task - split * layout->segments.value;
        t.column = segment * lanes * QN_CHAIN_VALUES + (qn_thread() & (lanes - 1)) * width;
        const qn_index left = t.column < layout->length ? (layout->length - t.column) / width : 0;
        QN_REPEAT_ON_GPU (j, sums_columns ? QN_CHAIN_SUMS * QN_CHAIN_VALUES : 0) r.sums[j] = 0.0F;
        for (qn_index top = split * tile_rows; top < layout->rows; top += layout->splits * tile_rows) {
            t.row = top + (qn_thread() >> layout->lane_bits);
            t.position = t.row * layout->length + t.column;
            t.accesses = t.row < layout->rows ? (left + lanes - 1) >> layout->lane_bits : 0;
            qn_run_tile(&r, &t, scratch, p, sums_columns);
        }
        QN_REPEAT_ON_GPU (n, sums_columns ? QN_CHAIN_SUMS : 0)
            qn_leave_sums((QN_GLOBAL float *)(p->sum_place[n] ? shared->place[p->sum_place[n]] : 0), split, &t, layout,
                          r.sums + n * QN_CHAIN_VALUES);
    }
    return r.range;
}

#define QN_SHARE_PLACE(type, name) state->place[place++] = (QN_GLOBAL qn_u8 *)name;
#ifndef QN_KERNEL_FOR_GROUPS
#define QN_KERNEL_FOR_GROUPS(name, groups) QN_KERNEL(name)
#endif
#define QN_CHAIN_KERNEL(name, width, sums_columns)                                                                     \
    QN_KERNEL_FOR_GROUPS(name, (sums_columns) ? QN_RESIDENT_SUMMING_CHAINS : QN_RESIDENT_CHAINS) {                     \
        QN_LOCAL qn_chain_shared *state = (QN_LOCAL qn_chain_shared *)shared;                                          \
        int place = 0;                                                                                                 \
        if (qn_thread() == 0) {                                                                                        \
            QN_CHAIN_PLACE_LIST(QN_SHARE_PLACE, QN_SHARE_PLACE)                                                        \
        }                                                                                                              \
        qn_store_range(ranges, scratch, qn_run_chain(cells, state, scratch, &p, width, sums_columns), 1.0F);           \
    }
QN_CHAIN_KERNEL(chain_wide, 4, 0)
QN_CHAIN_KERNEL(chain_narrow, 1, 0)
QN_CHAIN_KERNEL(chain_summing, 4, 1)

QN_KERNEL(chain_sums) {
    QN_FOR_EACH_TASK (task, QN_CHAIN_SUMS * p.columns.blocks) {
        const qn_index sum = task / p.columns.blocks;
        const qn_thread_slice slice = qn_thread_slice_of(&p.columns, task % p.columns.blocks);
        QN_GLOBAL const float *x = sum == 0 ? x0 : sum == 1 ? x1 : x2;
        QN_GLOBAL float *y = sum == 0 ? y0 : sum == 1 ? y1 : y2;
        float total = 0.0F;
        if (x)
            QN_FOR_EACH_ITEM (split, slice) total += x[split * p.columns.count + slice.column];
        total = qn_column_sum(scratch, total, p.columns.width);
        if (x && slice.leads) y[slice.column] = sum == QN_SUM_OF_VALUES ? p.factor * total : total;
    }
}

#endif
#endif
