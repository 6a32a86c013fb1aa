/* Kernels on matrices whose rows fall into groups. Those groups are not the groups of threads. */
#ifndef QN_GPU_KERNELS_GROUPS_H
#define QN_GPU_KERNELS_GROUPS_H

#include "gpu/kernels/common.h"

/* clang-format off */
#define QN_GROUPS_ENTRIES(X) X(quantize_groups) X(dequantize_groups) X(group_scale_grad) X(round_groups)

#define QN_ARGS_quantize_groups(OUT, IN, LOCAL, PARAMS) QN_DECLARED(quantize_groups, OUT, IN) PARAMS(qn_groups_params)
#define QN_ARGS_dequantize_groups(OUT, IN, LOCAL, PARAMS)                                                              \
    QN_DECLARED(dequantize_groups, OUT, IN) PARAMS(qn_groups_params)
#define QN_ARGS_group_scale_grad(OUT, IN, LOCAL, PARAMS) QN_DECLARED(group_scale_grad, OUT, IN) PARAMS(qn_groups_params)
#define QN_ARGS_round_groups(OUT, IN, LOCAL, PARAMS) QN_DECLARED(round_groups, OUT, IN) PARAMS(qn_groups_params)
/* clang-format on */

#ifdef QN_DEVICE_CODE

QN_FUNCTION qn_index qn_group_of_element(qn_groups_params p, qn_index i) {
    const qn_index length = (qn_index)p.length;
    return i / length * (qn_index)QN_GROUPS_IN_ROW(&p) + i % length / (qn_index)p.group;
}

typedef struct qn_group_span {
    qn_index first, end;
} qn_group_span;

QN_FUNCTION qn_group_span qn_elements_of_group(qn_groups_params p, qn_index g) {
    const qn_index in_row = (qn_index)QN_GROUPS_IN_ROW(&p), row = g / in_row * (qn_index)p.length;
    const qn_index column = g % in_row * (qn_index)p.group;
    const qn_group_span span = {row + column, row + qn_lesser(column + (qn_index)p.group, (qn_index)p.length)};
    return span;
}

QN_KERNEL(quantize_groups) {
    QN_FOR_EACH (i, QN_GROUPED_ELEMENTS(&p)) {
        const qn_index g = qn_group_of_element(p, i);
        const float z = zero[g], steps = qn_divide(x[i], scale[g]), whole = qn_round_half_even(steps);
        const float residue = (whole - steps) * QN_RESIDUE_LEVELS + (QN_RESIDUE_ZERO + 0.5F);
        codes[i] = (qn_u8)qn_saturate(whole + z, 0.0F, p.qmax);
        if (mask) mask[i] = (qn_u8)(steps > -z - 0.5F && steps < p.qmax - z + 0.5F ? residue : 0.0F);
    }
}

QN_KERNEL(dequantize_groups) {
    const qn_index length = (qn_index)p.length, bits = (qn_index)p.bits, in_byte = 8 / bits;
    QN_FOR_EACH (i, QN_GROUPED_ELEMENTS(&p)) {
        const qn_index g = qn_group_of_element(p, i), column = i % length;
        const qn_u32 byte = codes[i / length * (qn_index)p.row_bytes + column / in_byte];
        const float code = (float)(byte >> column % in_byte * bits & ((1U << bits) - 1U));
        y[i] = (code - (zero ? zero[g] : p.usual_zero)) * (scale ? scale[g] : 1.0F);
    }
}

/* In these two a thread takes a whole group, which is a cache line or a few. */
QN_KERNEL(group_scale_grad) {
    QN_FOR_EACH (g, QN_GROUP_COUNT(&p)) {
        const qn_group_span span = qn_elements_of_group(p, g);
        float sum = 0.0F;
        for (qn_index i = span.first; i < span.end; i++) sum += dy[i] * ((float)codes[i] - zero[g]);
        y[g] = sum;
    }
}

QN_KERNEL(round_groups) {
    QN_FOR_EACH (g, QN_GROUP_COUNT(&p)) {
        const qn_group_span span = qn_elements_of_group(p, g);
        float greatest = 0.0F;
        for (qn_index i = span.first; i < span.end; i++) greatest = qn_max(qn_abs(x[i]), greatest);
        const float factor = greatest < QN_LEAST_INPUT_MAGNITUDE ? 0.0F : qn_divide(QN_GREATEST_INPUT_CODE, greatest);
        const float step = qn_divide(greatest, QN_GREATEST_INPUT_CODE);
        for (qn_index i = span.first; i < span.end; i++) y[i] = qn_round_half_even(x[i] * factor) * step;
    }
}

#endif
#endif
