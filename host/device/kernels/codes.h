/* Elementwise kernels that make or read codes. */
#ifndef QN_DEVICE_KERNELS_CODES_H
#define QN_DEVICE_KERNELS_CODES_H

#include "device/kernels/epilogue.h"

/* clang-format off */

enum { QN_QBINARY_ADD, QN_QBINARY_MUL };

typedef struct qn_qbinary_params {
    qn_walk walk; /* operands a and b; the outputs are dense */
    int op;
    qn_bounds bounds;
} qn_qbinary_params;

/* qbinary, exact: uint8 codes a and b to uint8 codes, z before.
 * add: ra = a_scale / s; rb = b_scale / s; t = fma(a, ra, fma(b, rb, z - fma(ra, a_zero, rb * b_zero)))
 * mul: t = (float)((a - a_zero) * (b - b_zero)) * (a_scale * b_scale / s) + z */
#define QN_ARGUMENTS_qbinary(OUT, IN, EPILOGUE) \
    EPILOGUE(QN_QBINARY_EPILOGUE, QN_U8, positions(&p->walk), 1, REQUIRED, REQUIRED) \
    IN(QN_QBINARY_A, a, U8, span(&p->walk, 0), REQUIRED) \
    IN(QN_QBINARY_A_SCALE, a_scale, F32, 1, REQUIRED) \
    IN(QN_QBINARY_A_ZERO, a_zero, I32, 1, REQUIRED) \
    IN(QN_QBINARY_B, b, U8, span(&p->walk, 1), REQUIRED) \
    IN(QN_QBINARY_B_SCALE, b_scale, F32, 1, REQUIRED) \
    IN(QN_QBINARY_B_ZERO, b_zero, I32, 1, REQUIRED)

/* Element i uses entry (i / inner) % channels of the scale and of the zero point. */
typedef struct qn_quantize_params {
    int count, channels, inner;
    int code_type;
    qn_bounds bounds; /* unused when dequantizing */
} qn_quantize_params;

/* quantize, exact: steps = x / s, z after; y is uint8, int8 or int32. Here z is optional (0), s and z have `channels`
 * entries, and range needs channels == 1. */
#define QN_ARGUMENTS_quantize(OUT, IN, EPILOGUE) \
    EPILOGUE(QN_QUANTIZE_EPILOGUE, code_type(p->code_type), p->count, p->channels, REQUIRED, OPTIONAL) \
    IN(QN_QUANTIZE_X, x, F32, p->count, REQUIRED)

/* dequantize, exact: y = ((float)x - (float)[zero]) * scale, for x of any code type. */
#define QN_ARGUMENTS_dequantize(OUT, IN, EPILOGUE) \
    OUT(QN_DEQUANTIZE_Y, y, F32, p->count, REQUIRED) \
    IN(QN_DEQUANTIZE_X, x, ANY(code_type(p->code_type)), p->count, REQUIRED) \
    IN(QN_DEQUANTIZE_SCALE, scale, F32, p->channels, REQUIRED) \
    IN(QN_DEQUANTIZE_ZERO, zero, I32, p->channels, OPTIONAL)

typedef struct qn_lookup_params {
    int count;
} qn_lookup_params;

/* lookup, exact: y = table[x], all uint8, with 256 entries. */
#define QN_ARGUMENTS_lookup(OUT, IN, EPILOGUE) \
    OUT(QN_LOOKUP_Y, y, U8, p->count, REQUIRED) \
    IN(QN_LOOKUP_X, x, U8, p->count, REQUIRED) \
    IN(QN_LOOKUP_TABLE, table, U8, 256, REQUIRED)

/* lookup_grad, exact: dx = dy * slopes[x], but 0 where that slope is 0. dx may be dy. */
#define QN_ARGUMENTS_lookup_grad(OUT, IN, EPILOGUE) \
    OUT(QN_LOOKUP_GRAD_DX, dx, F32, p->count, REQUIRED) \
    IN(QN_LOOKUP_GRAD_DY, dy, F32, p->count, REQUIRED) \
    IN(QN_LOOKUP_GRAD_X, x, U8, p->count, REQUIRED) \
    IN(QN_LOOKUP_GRAD_SLOPES, slopes, F32, 256, REQUIRED)

/* clang-format on */

#endif
