/* The steps of a chain that work on each element alone. `a` is the accumulator. */
#ifndef QN_GPU_KERNELS_CHAIN_ELEMENTS_H
#define QN_GPU_KERNELS_CHAIN_ELEMENTS_H

#include "gpu/kernels/chain_memory.h"
#include "gpu/kernels/codes.h"
#include "gpu/kernels/divide.h"
#include "gpu/kernels/elementwise.h"

#ifdef QN_DEVICE_CODE

QN_FUNCTION float qn_float_at(QN_GLOBAL const qn_u8 *place, float otherwise) {
    return place ? *(QN_GLOBAL const float *)place : otherwise;
}

QN_FUNCTION int qn_zero_at(QN_GLOBAL const qn_u8 *place) { return place ? *(QN_GLOBAL const int *)place : 0; }

/* Reads the scalars of one step, and works out its constants. */
QN_FUNCTION void qn_prepare_step(QN_LOCAL qn_chain_shared *shared, qn_index index, qn_bounds bounds) {
    const qn_chain_step step = shared->step[index];
    QN_GLOBAL qn_u8 *QN_LOCAL *place = shared->place + step.place;
    float constants[4] = {0.0F, 0.0F, 0.0F, 0.0F};
    if (step.operand == QN_OPERAND_SCALAR) {
        QN_REPEAT (n, 4) constants[n] = qn_float_at(place[0], 0.0F);
    } else if (step.op == QN_CHAIN_DEQUANTIZE) {
        constants[0] = qn_float_at(place[0], 0.0F);
        constants[1] = (float)qn_zero_at(place[1]);
    } else if (step.op == QN_CHAIN_DIVIDE) {
        constants[0] = qn_float_at(place[0], step.alpha);
        constants[1] = qn_reciprocal_of(constants[0]);
    } else if (step.op >= QN_CHAIN_ADD_CODES && step.op <= QN_CHAIN_ROUND) {
        const qn_epilogue epilogue = qn_epilogue_of(bounds, qn_float_at(place[0], 0.0F), qn_zero_at(place[1]));
        if (step.op == QN_CHAIN_ROUND) {
            shared->epilogue = epilogue;
        } else {
            const float a_scale = qn_float_at(place[2], 0.0F), b_scale = qn_float_at(place[4], 0.0F);
            const int a_zero = qn_zero_at(place[3]), b_zero = qn_zero_at(place[5]);
            const qn_adder adder = qn_adder_of(&epilogue, a_scale, a_zero, b_scale, b_zero);
            const int adds = step.op == QN_CHAIN_ADD_CODES;
            constants[0] = adds ? adder.ratio_a : (float)a_zero;
            constants[1] = adds ? adder.ratio_b : (float)b_zero;
            constants[2] = adds ? adder.offset : epilogue.zero;
            constants[3] = qn_divide(a_scale * b_scale, epilogue.scale);
        }
    }
    shared->constants[index] = qn_pack_quad(constants);
}

QN_FUNCTION void qn_keep_if(float *a, const qn_chain_thread *t, QN_STEP *step, int set) {
    const qn_quad bytes = *qn_cell(t, step->a);
    float b[QN_CHAIN_VALUES];
    qn_read_operand(b, t, step);
    QN_EACH_ELEMENT (j) a[j] = ((bytes.word[j / 4] & 0xFFU << 8 * (j % 4)) != 0) == set ? a[j] : b[j];
}

QN_FUNCTION void qn_find_nans(const qn_chain_thread *t, QN_STEP *step, const float *a) {
    qn_quad bytes = qn_quad_of(0);
    QN_EACH_ELEMENT (j) bytes.word[j / 4] |= qn_is_nan(a[j]) ? 1U << 8 * (j % 4) : 0;
    *qn_cell(t, step->y) = bytes;
}

QN_FUNCTION void qn_look_up(const qn_chain_thread *t, QN_STEP *step) {
    QN_GLOBAL const qn_u8 *table = QN_PLACE(qn_u8, t, step, 0);
    const qn_quad codes = *qn_cell(t, step->a);
    qn_quad bytes = qn_quad_of(0);
    QN_EACH_ELEMENT (j) bytes.word[j / 4] += table[qn_byte_in(codes, j)] * (1U << 8 * (j % 4));
    *qn_cell(t, step->y) = bytes;
}

QN_FUNCTION void qn_apply_slopes(float *a, const qn_chain_thread *t, QN_STEP *step) {
    QN_GLOBAL const float *slopes = QN_PLACE(float, t, step, 0);
    const qn_quad codes = *qn_cell(t, step->a);
    QN_EACH_ELEMENT (j) a[j] = qn_times_slope(a[j], slopes[qn_byte_in(codes, j)]);
}

QN_FUNCTION void qn_dequantize_cell(float *a, const qn_chain_thread *t, QN_STEP *step) {
    const qn_quad codes = *qn_cell(t, step->a);
    float constants[4];
    qn_unpack_quad(constants, *qn_constants_of(t, step));
    QN_REPEAT_ON_GPU (k, QN_CHAIN_QUADS)
        qn_dequantize_word(a + 4 * k, codes.word[k], step->variant, constants[0], constants[1]);
}

/* Zero points are bytes, so the product of two differences is exact in a float. */
QN_FUNCTION void qn_combine_codes(float *a, const qn_chain_thread *t, QN_STEP *step, int adds) {
    const qn_quad first = *qn_cell(t, step->a), second = *qn_cell(t, step->b);
    float constants[4];
    qn_unpack_quad(constants, *qn_constants_of(t, step));
    const qn_adder adder = {constants[0], constants[1], constants[2]};
    QN_EACH_ELEMENT (j) {
        const float x = qn_byte_as_float(first.word[j / 4], j % 4), y = qn_byte_as_float(second.word[j / 4], j % 4);
        a[j] =
            adds ? qn_add_codes(&adder, x, y) : (x - constants[0]) * (y - constants[1]) * constants[3] + constants[2];
    }
}

QN_FUNCTION void qn_round_to_cells(const qn_chain_thread *t, QN_STEP *step, qn_range *range, const float *a) {
    const qn_epilogue epilogue = t->shared->epilogue;
    const float before = step->variant & QN_ROUND_ZERO_BEFORE ? epilogue.zero : 0.0F, after = epilogue.zero - before;
    qn_quad codes, masks;
    QN_REPEAT_ON_GPU (k, QN_CHAIN_QUADS)
        codes.word[k] = qn_pack_codes(&epilogue, qn_round_four(&epilogue, qn_pack_quad(a + 4 * k), after), after);
    *qn_cell(t, step->y) = codes;
    if (!(step->variant & (QN_ROUND_WITH_MASK | QN_ROUND_WITH_RANGE))) return;
    QN_REPEAT_ON_GPU (k, QN_CHAIN_QUADS) {
        float steps[4], rounded[4];
        QN_REPEAT (n, 4) {
            steps[n] = a[4 * k + n] - before;
            rounded[n] = steps[n] + QN_ROUNDER;
            if (qn_has_element(t, 4 * k + n)) qn_widen_group_range(range, steps[n]);
        }
        masks.word[k] = qn_four_masks(&epilogue, qn_pack_quad(steps), qn_pack_quad(rounded));
    }
    if (step->variant & QN_ROUND_WITH_MASK) *qn_cell(t, step->b) = masks;
}

QN_FUNCTION void qn_map_light(float *a, const qn_chain_thread *t, QN_STEP *step, int op) {
    const float alpha = step->alpha, beta = step->beta;
    float b[QN_CHAIN_VALUES];
    qn_read_operand(b, t, step);
    QN_EACH_ELEMENT (j) a[j] = qn_apply(op, alpha, beta, a[j], b[j], 0.0F);
}

#define QN_HEAVY_MAP_CASE(name)                                                                                        \
    case QN_CHAIN_MAP + QN_MAP_##name:                                                                                 \
        QN_REPEAT_ON_GPU (n, 4) y[n] = qn_apply(QN_MAP_##name, alpha, beta, a[n], b[n], 0.0F);                         \
        break;

/* Registers cannot be indexed, so each turn takes the first quad, and puts its results last. */
QN_FUNCTION void qn_map_heavy(float *a, const qn_chain_thread *t, QN_STEP *step) {
    const qn_chain_operand operand = qn_chain_operand_of(t, step);
    const float alpha = step->alpha, beta = step->beta;
    const int op = step->op;
    QN_ROLLED for (qn_index k = 0; k < QN_CHAIN_QUADS; k++) {
        float b[4], y[4] = {0.0F, 0.0F, 0.0F, 0.0F};
        qn_unpack_quad(b, operand.first[k * operand.apart]);
        switch (op) {
            QN_CHAIN_HEAVY_MAPS(QN_HEAVY_MAP_CASE)
        default: break;
        }
        QN_REPEAT_ON_GPU (j, QN_CHAIN_VALUES - 4) a[j] = a[j + 4];
        QN_REPEAT (n, 4) a[QN_CHAIN_VALUES - 4 + n] = y[n];
    }
}

#endif
#endif
