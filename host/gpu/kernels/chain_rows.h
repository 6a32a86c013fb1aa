/* The steps of a chain that reduce: softmax, layer norm, and sums of rows and columns. `a` is the accumulator. A row
 * stays in the registers of neighbouring threads, so it is read once. */
#ifndef QN_GPU_KERNELS_CHAIN_ROWS_H
#define QN_GPU_KERNELS_CHAIN_ROWS_H

#include "gpu/kernels/chain_memory.h"

#ifdef QN_DEVICE_CODE

/* The first two are combined over the row between steps. */
typedef struct qn_row_state {
    float first, second, centre;
} qn_row_state;

QN_FUNCTION void qn_join_lanes(qn_row_state *row, int combines, qn_u32 first, qn_u32 second) {
    row->first =
        combines == QN_COMBINES_SUMS ? row->first + qn_float_of(first) : qn_max(row->first, qn_float_of(first));
    row->second += qn_float_of(second);
}

/* Gives all of `lanes` neighbouring threads the same bits. All threads must take part. */
QN_FUNCTION void qn_combine_row(qn_row_state *row, int combines, QN_LOCAL qn_u32 *scratch, qn_index lanes) {
    qn_index apart = 1;
#ifdef QN_WARP
    QN_ROLLED for (; apart < qn_lesser(lanes, QN_WARP); apart *= 2) qn_join_lanes(
        row, combines, qn_shuffle_xor(qn_bits_of(row->first), apart), qn_shuffle_xor(qn_bits_of(row->second), apart));
#endif
    QN_ROLLED for (; apart < lanes; apart *= 2) {
        scratch[qn_thread()] = qn_bits_of(row->first);
        scratch[QN_GROUP + qn_thread()] = qn_bits_of(row->second);
        qn_barrier();
        qn_join_lanes(row, combines, scratch[qn_thread() ^ apart], scratch[QN_GROUP + (qn_thread() ^ apart)]);
        qn_barrier();
    }
}

QN_FUNCTION void qn_sum_row(qn_row_state *row, const qn_chain_thread *t, const float *a) {
    row->first = 0.0F;
    QN_EACH_ELEMENT (j)
        if (qn_has_element(t, j)) row->first += a[j];
}

QN_FUNCTION void qn_softmax_max(float *a, qn_row_state *row, const qn_chain_thread *t) {
    row->first = -QN_INFINITY;
    QN_EACH_ELEMENT (j) {
        a[j] = qn_has_element(t, j) ? a[j] : -QN_INFINITY;
        row->first = qn_fmax(a[j], row->first);
    }
}

/* -0 marks what was -inf, which must give 0 whatever the sum is. */
QN_FUNCTION void qn_softmax_exp(float *a, qn_row_state *row) {
    const float greatest = row->first;
    row->first = 0.0F;
    QN_EACH_ELEMENT (j) {
        const float power = qn_exp(a[j] - greatest);
        a[j] = a[j] == -QN_INFINITY ? -0.0F : power;
        row->first += a[j];
    }
}

QN_FUNCTION void qn_softmax_scale(float *a, const qn_row_state *row) {
    if (row->first > 0.0F) {
        const float factor = qn_divide(1.0F, row->first);
        QN_EACH_ELEMENT (j) a[j] = qn_abs(a[j]) * factor;
    } else {
        QN_EACH_ELEMENT (j) a[j] = qn_bits_of(a[j]) == 0x80000000U ? 0.0F : row->first;
    }
}

/* `centre` is the mean as a float. The mean of the deviations from it then corrects its rounding error. */
QN_FUNCTION void qn_norm_spread(float *a, qn_row_state *row, const qn_chain_thread *t, float per_element) {
    row->centre = row->first * per_element;
    row->first = row->second = 0.0F;
    QN_EACH_ELEMENT (j) {
        a[j] = qn_has_element(t, j) ? a[j] - row->centre : 0.0F;
        row->first += a[j];
        row->second = qn_multiply_add(a[j], a[j], row->second);
    }
}

QN_FUNCTION int qn_leads_row(const qn_chain_thread *t) { return t->column == 0 && t->accesses > 0; }

QN_FUNCTION void qn_norm_scale(float *a, const qn_row_state *row, const qn_chain_thread *t, QN_STEP *step,
                               float per_element) {
    const float drift = row->first * per_element, variance = qn_max(0.0F, row->second * per_element - drift * drift);
    const float factor = qn_divide(1.0F, qn_sqrt(variance + step->alpha));
    QN_EACH_ELEMENT (j) a[j] = (a[j] - drift) * factor;
    if (qn_leads_row(t) && QN_HAS_PLACE(t, step, 0)) QN_PLACE(float, t, step, 0)[t->row] = row->centre + drift;
    if (qn_leads_row(t) && QN_HAS_PLACE(t, step, 1)) QN_PLACE(float, t, step, 1)[t->row] = factor;
}

QN_FUNCTION void qn_load_columns(float *values, const qn_chain_thread *t, QN_GLOBAL const float *x) {
    QN_EACH_ACCESS (k, t) qn_load_access(values + k * t->width, t, x, k, t->column + k * t->apart);
}

QN_FUNCTION void qn_norm_affine(float *a, const qn_chain_thread *t, QN_STEP *step) {
    float b[QN_CHAIN_VALUES];
    qn_load_columns(b, t, QN_PLACE(float, t, step, 0));
    QN_EACH_ELEMENT (j) a[j] *= b[j];
    if (!QN_HAS_PLACE(t, step, 1)) return;
    qn_load_columns(b, t, QN_PLACE(float, t, step, 1));
    QN_EACH_ELEMENT (j) a[j] += b[j];
}

/* Quad k of a layer norm's input, standardized. */
QN_FUNCTION void qn_standardized(float *four, const qn_chain_thread *t, QN_STEP *step, qn_index k, float mean,
                                 float inv_std) {
    qn_unpack_quad(four, *qn_cell(t, step->b + k));
    QN_REPEAT (n, 4) four[n] = (four[n] - mean) * inv_std;
}

/* These two are for wide chains. `sums` is [QN_CHAIN_SUMS, QN_CHAIN_VALUES]. */
QN_FUNCTION void qn_norm_grad_sums(float *a, float *sums, qn_row_state *row, const qn_chain_thread *t, QN_STEP *step) {
    row->first = row->second = 0.0F;
    if (t->accesses == 0) return;
    const float mean = QN_PLACE(float, t, step, 1)[t->row], inv_std = QN_PLACE(float, t, step, 2)[t->row];
    float gamma[QN_CHAIN_VALUES];
    qn_load_columns(gamma, t, QN_PLACE(float, t, step, 0));
    QN_REPEAT_ON_GPU (k, QN_CHAIN_QUADS) {
        if (k >= t->accesses) continue;
        float x[4];
        qn_standardized(x, t, step, k, mean, inv_std);
        QN_REPEAT (n, 4) {
            const qn_index j = 4 * k + n, of_gamma = QN_SUM_OF_GAMMA * QN_CHAIN_VALUES + j;
            sums[of_gamma] = qn_multiply_add(a[j], x[n], sums[of_gamma]);
            sums[QN_SUM_OF_BETA * QN_CHAIN_VALUES + j] += a[j];
            a[j] *= gamma[j];
            row->first += a[j];
            row->second = qn_multiply_add(a[j], x[n], row->second);
        }
    }
}

QN_FUNCTION void qn_norm_grad(float *a, const qn_row_state *row, const qn_chain_thread *t, QN_STEP *step,
                              float per_element) {
    if (t->accesses == 0) return;
    const float mean = QN_PLACE(float, t, step, 1)[t->row], inv_std = QN_PLACE(float, t, step, 2)[t->row];
    const float level = row->first * per_element, tilt = row->second * per_element;
    QN_REPEAT_ON_GPU (k, QN_CHAIN_QUADS) {
        float x[4];
        qn_standardized(x, t, step, k, mean, inv_std);
        QN_REPEAT (n, 4) a[4 * k + n] = qn_multiply_add(x[n], -tilt, a[4 * k + n] - level) * inv_std;
    }
}

/* Adds up one of the sums over the rows of a tile, and writes that as `partial`'s row. All threads must take part. */
QN_FUNCTION void qn_leave_sums(QN_GLOBAL float *partial, qn_index split, const qn_chain_thread *t,
                               const qn_chain_layout *layout, const float *sums) {
    const qn_index lanes = 1U << layout->lane_bits;
    qn_save(t, 0, sums);
    qn_barrier();
    QN_ROLLED for (qn_index k = 0; partial && qn_thread() < lanes && k < QN_CHAIN_QUADS; k++) {
        const qn_index column = t->column + k * t->apart;
        float total[4] = {0.0F, 0.0F, 0.0F, 0.0F};
        QN_ROLLED for (qn_index other = 0; other < QN_GROUP; other += lanes) {
            const qn_quad part = qn_cell(t, k)[other];
            QN_REPEAT (n, 4) total[n] += qn_float_of(part.word[n]);
        }
        if (column < layout->length)
            *(QN_GLOBAL qn_quad *)(partial + split * layout->length + column) = qn_pack_quad(total);
    }
    qn_barrier();
}

#endif
#endif
