/* Kernels on matrices whose rows fall into groups, each with a scale of its own. */
#ifndef QN_DEVICE_KERNELS_GROUPS_H
#define QN_DEVICE_KERNELS_GROUPS_H

#include "device/kernels/epilogue.h"
#include "device/scalar/types.h"

/* clang-format off */

/* Element (row, i) belongs to group (row, i / group). The last group of a row may be shorter. */
typedef struct qn_groups_params {
    int rows, length, group;
    float qmax;          /* quantize_groups: the greatest code */
    int bits, row_bytes; /* dequantize_groups: how the codes are stored */
    float usual_zero;    /* dequantize_groups: stands in for absent zero points */
} qn_groups_params;

#define QN_GROUPS_IN_ROW(p) (((p)->length - 1) / (p)->group + 1)
#define QN_GROUP_COUNT(p) ((qn_s64)(p)->rows * QN_GROUPS_IN_ROW(p))
#define QN_GROUPED_ELEMENTS(p) ((qn_s64)(p)->rows * (p)->length)

#define QN_GROUPS_KERNELS(X, BORROWS) \
    X(QUANTIZE_GROUPS, quantize_groups, groups) \
    BORROWS(DEQUANTIZE_GROUPS, dequantize_groups, groups) \
    BORROWS(GROUP_SCALE_GRAD, group_scale_grad, groups) \
    BORROWS(ROUND_GROUPS, round_groups, groups)

/* quantize_groups, exact: with its group's scale s and zero point z, which is a whole number, and steps = x / s,
 *     codes = min(max(rne(steps) + z, 0), qmax); NaN gives 0
 * [mask] is that of epilogue.h, with qmin = 0 and no clip limits. */
#define QN_ARGUMENTS_quantize_groups(OUT, IN, EPILOGUE) \
    OUT(QN_QUANTIZE_GROUPS_CODES, codes, U8, QN_GROUPED_ELEMENTS(p), REQUIRED) \
    OUT(QN_QUANTIZE_GROUPS_MASK, mask, U8, QN_GROUPED_ELEMENTS(p), OPTIONAL) \
    IN(QN_QUANTIZE_GROUPS_X, x, F32, QN_GROUPED_ELEMENTS(p), REQUIRED) \
    IN(QN_QUANTIZE_GROUPS_SCALE, scale, F32, QN_GROUP_COUNT(p), REQUIRED) \
    IN(QN_QUANTIZE_GROUPS_ZERO, zero, F32, QN_GROUP_COUNT(p), REQUIRED)

/* dequantize_groups, exact: y = (code - [zero]) * [scale], where a scale may be any float. A code takes 2, 4 or 8 bits,
 * and the first of a byte is its lowest. Rows begin row_bytes apart. */
#define QN_ARGUMENTS_dequantize_groups(OUT, IN, EPILOGUE) \
    OUT(QN_DEQUANTIZE_GROUPS_Y, y, F32, QN_GROUPED_ELEMENTS(p), REQUIRED) \
    IN(QN_DEQUANTIZE_GROUPS_CODES, codes, U8, (int64_t)p->rows * p->row_bytes, REQUIRED) \
    IN(QN_DEQUANTIZE_GROUPS_SCALE, scale, F32, QN_GROUP_COUNT(p), OPTIONAL) \
    IN(QN_DEQUANTIZE_GROUPS_ZERO, zero, F32, QN_GROUP_COUNT(p), OPTIONAL)

/* group_scale_grad, close: the gradient of each group's scale while its codes stay, from that of its dequantized values:
 *     y = the sum of dy * (code - zero) */
#define QN_ARGUMENTS_group_scale_grad(OUT, IN, EPILOGUE) \
    OUT(QN_GROUP_SCALE_GRAD_Y, y, F32, QN_GROUP_COUNT(p), CLOSE) \
    IN(QN_GROUP_SCALE_GRAD_DY, dy, F32, QN_GROUPED_ELEMENTS(p), REQUIRED) \
    IN(QN_GROUP_SCALE_GRAD_CODES, codes, U8, QN_GROUPED_ELEMENTS(p), REQUIRED) \
    IN(QN_GROUP_SCALE_GRAD_ZERO, zero, F32, QN_GROUP_COUNT(p), REQUIRED)

#define QN_GREATEST_INPUT_CODE 127.0f
/* The greatest code divided by a smaller magnitude could overflow. */
#define QN_LEAST_INPUT_MAGNITUDE 0x1p-100f

/* round_groups, exact: rounds each group to symmetric int8, and gives the values that the codes stand for. With m the
 * greatest |x| of the group that is not NaN, or 0, and c = QN_GREATEST_INPUT_CODE,
 *     y = rne(x * (m < QN_LEAST_INPUT_MAGNITUDE ? 0 : c / m)) * (m / c) */
#define QN_ARGUMENTS_round_groups(OUT, IN, EPILOGUE) \
    OUT(QN_ROUND_GROUPS_Y, y, F32, QN_GROUPED_ELEMENTS(p), REQUIRED) \
    IN(QN_ROUND_GROUPS_X, x, F32, QN_GROUPED_ELEMENTS(p), REQUIRED)

/* clang-format on */

#endif
