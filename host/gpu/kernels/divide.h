/* Correctly rounded division of many floats by one, in three operations each: a product with the correctly rounded
 * reciprocal, and one correction by the exact remainder (Markstein). That holds where nothing overflows or underflows.
 */
#ifndef QN_GPU_KERNELS_DIVIDE_H
#define QN_GPU_KERNELS_DIVIDE_H

#include "gpu/kernels/common.h"

#ifdef QN_DEVICE_CODE

/* 0 for a divisor that needs the full division. */
QN_FUNCTION float qn_reciprocal_of(float divisor) {
    return divisor >= 0x1p-40F && divisor <= 0x1p40F ? qn_divide(1.0F, divisor) : 0.0F;
}

/* `count` must be a constant. */
QN_FUNCTION void qn_divide_all(float *x, qn_index count, float divisor, float reciprocal) {
    float total = 0.0F;
    qn_u32 least = 0xFFFFFFFFU; /* doubling drops the sign, and a zero wraps to the greatest number */
    QN_REPEAT_ON_GPU (n, count) {
        total += qn_abs(x[n]);
        least = qn_lesser(least, 2 * qn_bits_of(x[n]) - 1);
    }
    if (reciprocal != 0.0F && total < 0x1p80F && least >= 2 * qn_bits_of(0x1p-80F)) {
        QN_REPEAT_ON_GPU (n, count) {
            const float estimate = x[n] * reciprocal;
            x[n] = qn_fma(-qn_fma(estimate, divisor, -x[n]), reciprocal, estimate);
        }
    } else {
        QN_REPEAT_ON_GPU (n, count) x[n] = qn_divide(x[n], divisor);
    }
}

#endif
#endif
