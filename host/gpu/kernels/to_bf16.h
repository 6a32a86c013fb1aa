/* Masking gradients and rounding them to bf16, for any kernel that produces one. */
#ifndef QN_GPU_KERNELS_TO_BF16_H
#define QN_GPU_KERNELS_TO_BF16_H

#include "gpu/kernels/common.h"

#ifdef QN_DEVICE_CODE

#ifndef QN_HAS_BF16_PAIR
QN_FUNCTION qn_u32 qn_bf16_of(float x) {
    const qn_u32 bits = qn_bits_of(x);
    return qn_is_nan(x) ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

/* To nearest, ties to even. NaN stays NaN. */
QN_FUNCTION qn_u32 qn_bf16_pair(float low, float high) { return qn_bf16_of(low) | qn_bf16_of(high) << 16; }
#endif

QN_FUNCTION qn_u64 qn_four_bf16(qn_quad floats) {
    return qn_bf16_pair(qn_float_of(floats.word[0]), qn_float_of(floats.word[1])) |
           (qn_u64)qn_bf16_pair(qn_float_of(floats.word[2]), qn_float_of(floats.word[3])) << 32;
}

QN_FUNCTION qn_quad qn_mask_four(qn_quad floats, qn_u32 masks) {
    QN_REPEAT (n, 4) floats.word[n] = masks & 0xFFU << 8 * n ? floats.word[n] : 0;
    return floats;
}

#endif
#endif
