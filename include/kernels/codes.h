/* Elementwise kernels that make or read codes. */
#ifndef QN_KERNELS_CODES_H
#define QN_KERNELS_CODES_H

#include "kernels/stage.h"

typedef struct qn_qbinary_job {
    qn_qbinary_params qbinary;
    qn_index count;
} qn_qbinary_job;

/* clang-format off */
#define QN_ARGS_quantize(OUT, IN, LOCAL, PARAMS) QN_STAGE_LIST(OUT, IN, LOCAL) IN(float, x) PARAMS(qn_quantize_params)
#define QN_ARGS_dequantize(OUT, IN, LOCAL, PARAMS)                                                                     \
    OUT(float, y) IN(qn_u8, x) IN(float, scale) IN(int, zero) PARAMS(qn_quantize_params)
#define QN_ARGS_lookup(OUT, IN, LOCAL, PARAMS) OUT(qn_u8, y) IN(qn_u8, x) IN(qn_u8, table) PARAMS(qn_lookup_params)
#define QN_ARGS_qbinary(OUT, IN, LOCAL, PARAMS)                                                                        \
    QN_STAGE_LIST(OUT, IN, LOCAL) IN(qn_u8, a) IN(float, a_scale) IN(int, a_zero) IN(qn_u8, b) IN(float, b_scale)      \
    IN(int, b_zero) PARAMS(qn_qbinary_job)
/* clang-format on */

#ifdef QN_DEVICE_CODE

QN_FUNCTION qn_index qn_channel_of(const qn_quantize_params *p, qn_index i) {
    return p->channels > 1 ? i / (qn_index)p->inner % (qn_index)p->channels : 0;
}

QN_KERNEL(quantize) {
    qn_stage stage = qn_stage_of(p.bounds, scale[0], zero ? zero[0] : 0);
    qn_range range = {0.0F, 0.0F};
    QN_FOR_EACH (i, p.count) {
        const qn_index channel = qn_channel_of(&p, i);
        if (p.channels > 1) stage = qn_stage_of(p.bounds, scale[channel], zero ? zero[channel] : 0);
        const float code = qn_code_zero_after(&stage, &range, pass, i, qn_divide(x[i], stage.scale));
        if (p.code_type == QN_CODE_I32) /* the float nearest to the greatest int is too large for one */
            ((QN_GLOBAL int *)y)[i] = code >= 2147483648.0F ? 2147483647 : (int)code;
        else
            y[i] = (qn_u8)(int)code;
    }
    qn_store_range(ranges, scratch, range, 1.0F);
}

QN_FUNCTION float qn_code_at(QN_GLOBAL const qn_u8 *codes, int code_type, qn_index i) {
    switch (code_type) {
    case QN_CODE_U8: return (float)codes[i];
    case QN_CODE_I8: return (float)((QN_GLOBAL const qn_s8 *)codes)[i];
    case QN_CODE_I32: return (float)((QN_GLOBAL const int *)codes)[i];
    default: return ((QN_GLOBAL const float *)codes)[i];
    }
}

QN_KERNEL(dequantize) {
    QN_FOR_EACH (i, p.count) {
        const qn_index channel = qn_channel_of(&p, i);
        y[i] = (qn_code_at(x, p.code_type, i) - (zero ? (float)zero[channel] : 0.0F)) * scale[channel];
    }
}

QN_KERNEL(lookup) {
    QN_FOR_EACH (i, p.count) y[i] = table[x[i]];
}

QN_KERNEL(qbinary) {
    const qn_stage stage = qn_stage_of(p.qbinary.bounds, *scale, *zero);
    const int zero_a = *a_zero, zero_b = *b_zero;
    const float ratio_a = qn_divide(*a_scale, stage.scale), ratio_b = qn_divide(*b_scale, stage.scale);
    const float offset = stage.zero - qn_fma(ratio_a, (float)zero_a, ratio_b * (float)zero_b);
    const float multiplier = qn_divide(*a_scale * *b_scale, stage.scale);
    qn_range range = {0.0F, 0.0F};
    QN_FOR_EACH (i, p.count) {
        const qn_offsets at = qn_walk_to(&p.qbinary.walk, i);
        const int code_a = a[at.of[0]], code_b = b[at.of[1]];
        const float t = p.qbinary.op == QN_QBINARY_ADD
                            ? qn_fma((float)code_a, ratio_a, qn_fma((float)code_b, ratio_b, offset))
                            : (float)((code_a - zero_a) * (code_b - zero_b)) * multiplier + stage.zero;
        y[i] = (qn_u8)qn_code_zero_before(&stage, &range, pass, i, t);
    }
    qn_store_range(ranges, scratch, range, 1.0F);
}

#endif
#endif
