/* Which elements of a chain a thread has, and how they move between device memory, its cells and its registers.
 * `width`, a constant in each kernel, is how many neighbouring elements one access moves: 4 or 1. */
#ifndef QN_GPU_KERNELS_CHAIN_MEMORY_H
#define QN_GPU_KERNELS_CHAIN_MEMORY_H

#include "gpu/kernels/chain_program.h"
#include "gpu/kernels/epilogue.h"
#include "gpu/kernels/fetch.h"
#include "gpu/kernels/to_bf16.h"

enum { QN_CHAIN_SHARED_QUADS = 88 };

#ifdef QN_DEVICE_CODE

/* The program, where it can be indexed, and what is worked out once for all tiles. */
typedef struct qn_chain_shared {
    qn_quad constants[QN_CHAIN_STEPS];
    qn_chain_step step[QN_CHAIN_STEPS];
    qn_chain_walk walk[QN_CHAIN_WALKS];
    qn_epilogue epilogue;
    QN_GLOBAL qn_u8 *place[QN_CHAIN_PLACES];
} qn_chain_shared;
typedef char qn_chain_shared_fits[sizeof(qn_chain_shared) <= QN_CHAIN_SHARED_QUADS * sizeof(qn_quad) ? 1 : -1];

/* A thread's part of a tile. Access k is to the elements from position + k * apart on; only the first `accesses` exist.
 */
typedef struct qn_chain_thread {
    QN_LOCAL qn_chain_shared *shared;
    QN_LOCAL qn_quad *cells;
    qn_index width, row, column, position, apart, accesses;
} qn_chain_thread;

#define QN_EACH_ACCESS(k, t) QN_REPEAT_ON_GPU (k, QN_CHAIN_VALUES / (t)->width)
#define QN_EACH_ELEMENT(j) QN_REPEAT_ON_GPU (j, QN_CHAIN_VALUES)
#define QN_STEP QN_LOCAL const qn_chain_step

QN_FUNCTION int qn_has_element(const qn_chain_thread *t, qn_index j) { return j / t->width < t->accesses; }
QN_FUNCTION QN_LOCAL qn_quad *qn_cell(const qn_chain_thread *t, qn_index cell) { return t->cells + cell * QN_GROUP; }
QN_FUNCTION qn_u32 qn_byte_in(qn_quad bytes, qn_index j) { return qn_byte_into(bytes.word[j / 4], j % 4, 0); }

QN_FUNCTION QN_GLOBAL qn_u8 *qn_chain_place(QN_LOCAL const qn_chain_shared *shared, qn_index place) {
    QN_GLOBAL qn_u8 *address = shared->place[place];
#ifdef __CUDA_ARCH__ /* which nvcc cannot tell of a pointer that has been through memory */
    __builtin_assume(__isGlobal(address));
#endif
    return address;
}

#define QN_PLACE(type, t, step, n) ((QN_GLOBAL type *)qn_chain_place((t)->shared, (step)->place + (n)))
#define QN_HAS_PLACE(t, step, n) ((t)->shared->place[(step)->place + (n)] != 0)

QN_FUNCTION void qn_locate(qn_index *at, const qn_chain_thread *t, QN_STEP *step) {
    QN_EACH_ACCESS (k, t) at[k] = t->position + k * t->apart;
    if (step->variant == 0) return;
    QN_LOCAL const qn_chain_walk *walk = &t->shared->walk[step->variant - 1];
    QN_EACH_ACCESS (k, t) at[k] *= walk->stride;
    QN_ROLLED for (qn_index i = 0; i < walk->terms; i++) {
        const qn_chain_term term = walk->term[i];
        QN_EACH_ACCESS (k, t) at[k] += qn_quotient(t->position + k * t->apart, term.divisor) * term.weight;
    }
}

/* Access k of x, at that element, or zeros. */
QN_FUNCTION void qn_load_access(float *values, const qn_chain_thread *t, QN_GLOBAL const float *x, qn_index k,
                                qn_index at) {
    QN_REPEAT_ON_GPU (n, t->width) values[n] = 0.0F;
    if (k >= t->accesses) return;
    if (t->width == 4)
        qn_unpack_quad(values, *(QN_GLOBAL const qn_quad *)(x + at));
    else
        values[0] = x[at];
}

QN_FUNCTION void qn_load_words(float *values, const qn_chain_thread *t, QN_STEP *step) {
    QN_GLOBAL const float *x = QN_PLACE(float, t, step, 0);
    qn_index at[QN_CHAIN_VALUES];
    qn_locate(at, t, step);
    QN_EACH_ACCESS (k, t) qn_load_access(values + k * t->width, t, x, k, at[k]);
}

/* In a narrow chain, only words can be fetched. */
QN_FUNCTION void qn_start_fetch(const qn_chain_thread *t, QN_STEP *step) {
    QN_GLOBAL const qn_u32 *x = QN_PLACE(qn_u32, t, step, 0);
    QN_LOCAL qn_quad *y = qn_cell(t, step->y);
    qn_index at[QN_CHAIN_VALUES];
    qn_locate(at, t, step);
    if (t->width == 1) {
        QN_EACH_ELEMENT (j) qn_fetch_word(&y[j / 4 * QN_GROUP].word[j % 4], x, at[j], j < t->accesses);
    } else if (step->op == QN_CHAIN_FETCH_WORDS) {
        QN_REPEAT_ON_GPU (k, QN_CHAIN_QUADS) qn_fetch_quad(&y[k * QN_GROUP], x, at[k], k < t->accesses);
    } else {
        QN_REPEAT_ON_GPU (k, QN_CHAIN_QUADS) qn_fetch_word(&y->word[k], x, at[k] / 4, k < t->accesses);
    }
}

/* One element for each access. */
QN_FUNCTION void qn_load_repeated(const qn_chain_thread *t, QN_STEP *step) {
    QN_GLOBAL const qn_u8 *x = QN_PLACE(qn_u8, t, step, 0);
    QN_LOCAL qn_quad *y = qn_cell(t, step->y);
    qn_index at[QN_CHAIN_VALUES];
    qn_locate(at, t, step);
    if (t->width == 4 && step->op == QN_CHAIN_REPEAT_WORDS) {
        QN_EACH_ACCESS (k, t) at[k] = k < t->accesses ? ((QN_GLOBAL const qn_u32 *)x)[at[k]] : 0;
        QN_EACH_ACCESS (k, t) y[k * QN_GROUP] = qn_quad_of(at[k]);
        return;
    }
    qn_quad bytes = qn_quad_of(0);
    QN_EACH_ACCESS (k, t) at[k] = k < t->accesses ? x[at[k]] : 0;
    QN_EACH_ACCESS (k, t) bytes.word[k * t->width / 4] += at[k] * (t->width == 4 ? 0x01010101U : 1U << 8 * (k % 4));
    *y = bytes;
}

QN_FUNCTION void qn_store_words(const qn_chain_thread *t, QN_STEP *step, const float *values) {
    QN_GLOBAL float *y = QN_PLACE(float, t, step, 0);
    qn_index at[QN_CHAIN_VALUES];
    qn_locate(at, t, step);
    QN_EACH_ACCESS (k, t) {
        if (t->width == 4 && k < t->accesses) *(QN_GLOBAL qn_quad *)(y + at[k]) = qn_pack_quad(values + 4 * k);
        if (t->width == 1 && k < t->accesses) y[at[k]] = values[k];
    }
}

QN_FUNCTION void qn_store_bytes(const qn_chain_thread *t, QN_STEP *step) {
    QN_GLOBAL qn_u8 *y = QN_PLACE(qn_u8, t, step, 0);
    const qn_quad bytes = *qn_cell(t, step->a);
    qn_index at[QN_CHAIN_VALUES];
    qn_locate(at, t, step);
    QN_EACH_ACCESS (k, t) {
        if (t->width == 4 && k < t->accesses) *(QN_GLOBAL qn_u32 *)(y + at[k]) = bytes.word[k];
        if (t->width == 1 && k < t->accesses) y[at[k]] = (qn_u8)qn_byte_in(bytes, k);
    }
}

QN_FUNCTION void qn_store_bf16(const qn_chain_thread *t, QN_STEP *step, const float *values) {
    QN_GLOBAL qn_u16 *y = QN_PLACE(qn_u16, t, step, 0);
    qn_index at[QN_CHAIN_VALUES];
    qn_locate(at, t, step);
    QN_EACH_ACCESS (k, t) {
        if (t->width == 4 && k < t->accesses)
            *(QN_GLOBAL qn_u64 *)(y + at[k]) = qn_four_bf16(qn_pack_quad(values + 4 * k));
        if (t->width == 1 && k < t->accesses) y[at[k]] = (qn_u16)qn_bf16_pair(values[k], 0.0F);
    }
}

QN_FUNCTION void qn_save(const qn_chain_thread *t, qn_index cell, const float *values) {
    QN_REPEAT_ON_GPU (k, QN_CHAIN_QUADS) *qn_cell(t, cell + k) = qn_pack_quad(values + 4 * k);
}

/* Quad k of a step's operand is first[k * apart]. */
typedef struct qn_chain_operand {
    QN_LOCAL const qn_quad *first;
    qn_index apart;
} qn_chain_operand;

QN_FUNCTION QN_LOCAL qn_quad *qn_constants_of(const qn_chain_thread *t, QN_STEP *step) {
    return t->shared->constants + (step - t->shared->step);
}

QN_FUNCTION qn_chain_operand qn_chain_operand_of(const qn_chain_thread *t, QN_STEP *step) {
    const int in_cells = step->operand == QN_OPERAND_CELLS || step->operand == QN_OPERAND_ROW;
    qn_chain_operand operand;
    operand.first = in_cells ? qn_cell(t, step->b) : qn_constants_of(t, step);
    operand.apart = step->operand == QN_OPERAND_CELLS ? QN_GROUP : 0;
    return operand;
}

QN_FUNCTION void qn_read_operand(float *values, const qn_chain_thread *t, QN_STEP *step) {
    const qn_chain_operand operand = qn_chain_operand_of(t, step);
    QN_REPEAT_ON_GPU (k, QN_CHAIN_QUADS) qn_unpack_quad(values + 4 * k, operand.first[k * operand.apart]);
}

#endif
#endif
