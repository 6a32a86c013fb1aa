/* Elementwise kernels that make or read codes. */
#ifndef QN_GPU_KERNELS_CODES_H
#define QN_GPU_KERNELS_CODES_H

#include "gpu/kernels/divide.h"
#include "gpu/kernels/epilogue.h"
#include "gpu/kernels/unrolled_load.h"

typedef struct qn_qbinary_job {
    qn_qbinary_params qbinary;
    qn_index count;
} qn_qbinary_job;

/* For codes that are bytes. An item is some neighbouring elements that share a scale, and are aligned to their size. */
typedef struct qn_scaled_items_job {
    qn_index items;
    qn_divisor in_channel, channels;
    int is_signed;
    qn_bounds bounds;
} qn_scaled_items_job;

/* clang-format off */
#define QN_ARGS_quantize(OUT, IN, LOCAL, PARAMS)                                                                       \
    QN_EPILOGUE_LIST(OUT, IN, LOCAL) QN_DECLARED(quantize, OUT, IN) PARAMS(qn_quantize_params)
/* For one scale, codes that are bytes, and arguments that start at a multiple of four elements. */
#define QN_ARGS_quantize_wide QN_ARGS_quantize
/* Items of sixteen, as in the rows of weights. It gives no range. */
#define QN_ARGS_quantize_runs(OUT, IN, LOCAL, PARAMS)                                                                  \
    OUT(qn_quad, y) OUT(qn_quad, mask) IN(float, scale) IN(int, zero) IN(qn_quad, x) PARAMS(qn_scaled_items_job)
/* Items of four. */
#define QN_ARGS_dequantize_wide(OUT, IN, LOCAL, PARAMS) QN_DECLARED(dequantize, OUT, IN) PARAMS(qn_scaled_items_job)
#define QN_ARGS_dequantize(OUT, IN, LOCAL, PARAMS) QN_DECLARED(dequantize, OUT, IN) PARAMS(qn_quantize_params)
#define QN_ARGS_lookup(OUT, IN, LOCAL, PARAMS) QN_DECLARED(lookup, OUT, IN) PARAMS(qn_lookup_params)
#define QN_ARGS_lookup_grad(OUT, IN, LOCAL, PARAMS) QN_DECLARED(lookup_grad, OUT, IN) PARAMS(qn_lookup_params)
#define QN_ARGS_qbinary(OUT, IN, LOCAL, PARAMS)                                                                        \
    QN_EPILOGUE_LIST(OUT, IN, LOCAL) QN_DECLARED(qbinary, OUT, IN) PARAMS(qn_qbinary_job)
/* clang-format on */

#ifdef QN_DEVICE_CODE

QN_FUNCTION qn_index qn_channel_of(const qn_quantize_params *p, qn_index i) {
    return p->channels > 1 ? i / (qn_index)p->inner % (qn_index)p->channels : 0;
}

QN_KERNEL(quantize) {
    qn_epilogue epilogue = qn_epilogue_of(p.bounds, scale[0], zero ? zero[0] : 0);
    qn_range range = {0.0F, 0.0F};
    QN_FOR_EACH (i, p.count) {
        const qn_index channel = qn_channel_of(&p, i);
        if (p.channels > 1) epilogue = qn_epilogue_of(p.bounds, scale[channel], zero ? zero[channel] : 0);
        const float code = qn_code_zero_after(&epilogue, &range, mask, i, qn_divide(x[i], epilogue.scale));
        if (p.code_type == QN_CODE_I32) /* the float nearest to the greatest int is too large for one */
            ((QN_GLOBAL int *)y)[i] = code >= 2147483648.0F ? 2147483647 : (int)code;
        else
            y[i] = (qn_u8)(int)code;
    }
    qn_store_range(ranges, scratch, range, 1.0F);
}

QN_FUNCTION void qn_divide_quads(qn_quad *quads, float divisor, float reciprocal) {
    float values[4 * QN_UNROLLED_QUADS];
    QN_REPEAT (k, QN_UNROLLED_QUADS) qn_unpack_quad(values + 4 * k, quads[k]);
    qn_divide_all(values, 4 * QN_UNROLLED_QUADS, divisor, reciprocal);
    QN_REPEAT (k, QN_UNROLLED_QUADS) quads[k] = qn_pack_quad(values + 4 * k);
}

QN_FUNCTION qn_index qn_channel_of_item(const qn_scaled_items_job *p, qn_index item) {
    const qn_index run = qn_quotient(item, p->in_channel);
    return run - qn_quotient(run, p->channels) * p->channels.value;
}

QN_KERNEL(quantize_runs) {
    QN_FOR_EACH (item, p.items) {
        const qn_index channel = qn_channel_of_item(&p, item);
        qn_quad values[QN_UNROLLED_QUADS], codes;
        QN_REPEAT (k, QN_UNROLLED_QUADS) values[k] = x[QN_UNROLLED_QUADS * item + k];
        const qn_epilogue epilogue = qn_epilogue_of(p.bounds, scale[channel], zero ? zero[channel] : 0);
        qn_range unused = {0.0F, 0.0F};
        qn_divide_quads(values, epilogue.scale, qn_reciprocal_of(epilogue.scale));
        QN_REPEAT (k, QN_UNROLLED_QUADS)
            codes.word[k] = qn_four_codes_zero_after(&epilogue, &unused, (QN_GLOBAL qn_u32 *)mask,
                                                     QN_UNROLLED_QUADS * item + k, values[k]);
        y[item] = codes;
    }
}

QN_KERNEL(quantize_wide) {
    const qn_epilogue epilogue = qn_epilogue_of(p.bounds, *scale, zero ? *zero : 0);
    const float reciprocal = qn_reciprocal_of(epilogue.scale);
    const qn_index quads = (qn_index)p.count / 4;
    qn_range range = {0.0F, 0.0F};
    QN_FOR_EACH_LOAD (first, quads) {
        qn_quad values[QN_UNROLLED_QUADS];
        qn_load_unrolled(values, x, first, quads);
        qn_divide_quads(values, epilogue.scale, reciprocal);
        QN_REPEAT (k, QN_UNROLLED_QUADS) {
            const qn_index word = first + k * QN_GROUP;
            if (word >= quads) continue;
            ((QN_GLOBAL qn_u32 *)y)[word] =
                qn_four_codes_zero_after(&epilogue, &range, (QN_GLOBAL qn_u32 *)mask, word, values[k]);
        }
    }
    QN_FOR_EACH (rest, p.count % 4) {
        const qn_index i = 4 * quads + rest;
        y[i] = (qn_u8)(int)qn_code_zero_after(&epilogue, &range, mask, i, qn_divide(x[i], epilogue.scale));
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

/* Flipping the top bit of a signed byte adds 128. */
QN_FUNCTION void qn_dequantize_word(float *four, qn_u32 codes, int is_signed, float scale, float zero) {
    const qn_u32 bytes = is_signed ? codes ^ 0x80808080U : codes;
    const float bias = is_signed ? 0x1p23F + 128.0F : 0x1p23F;
    QN_REPEAT (n, 4) four[n] = (qn_biased_byte(bytes, n) - bias - zero) * scale;
}

QN_KERNEL(dequantize_wide) {
    QN_FOR_EACH_LOAD (first, p.items) {
        qn_u32 codes[QN_UNROLLED_QUADS];
        float scales[QN_UNROLLED_QUADS], zeros[QN_UNROLLED_QUADS];
        QN_REPEAT (k, QN_UNROLLED_QUADS) {
            const qn_index item = qn_lesser(first + k * QN_GROUP, p.items - 1), channel = qn_channel_of_item(&p, item);
            codes[k] = ((QN_GLOBAL const qn_u32 *)x)[item];
            scales[k] = scale[channel];
            zeros[k] = (float)(zero ? zero[channel] : 0);
        }
        QN_REPEAT (k, QN_UNROLLED_QUADS) {
            float four[4];
            qn_dequantize_word(four, codes[k], p.is_signed, scales[k], zeros[k]);
            if (first + k * QN_GROUP < p.items) ((QN_GLOBAL qn_quad *)y)[first + k * QN_GROUP] = qn_pack_quad(four);
        }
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

QN_FUNCTION float qn_times_slope(float gradient, float slope) { return slope == 0.0F ? 0.0F : gradient * slope; }

QN_KERNEL(lookup_grad) {
    QN_FOR_EACH (i, p.count) dx[i] = qn_times_slope(dy[i], slopes[x[i]]);
}

typedef struct qn_adder {
    float ratio_a, ratio_b, offset;
} qn_adder;

QN_FUNCTION qn_adder qn_adder_of(const qn_epilogue *epilogue, float a_scale, int a_zero, float b_scale, int b_zero) {
    const float ratio_a = qn_divide(a_scale, epilogue->scale), ratio_b = qn_divide(b_scale, epilogue->scale);
    const qn_adder adder = {ratio_a, ratio_b, epilogue->zero - qn_fma(ratio_a, (float)a_zero, ratio_b * (float)b_zero)};
    return adder;
}

QN_FUNCTION float qn_add_codes(const qn_adder *adder, float a, float b) {
    return qn_fma(a, adder->ratio_a, qn_fma(b, adder->ratio_b, adder->offset));
}

QN_KERNEL(qbinary) {
    const qn_epilogue epilogue = qn_epilogue_of(p.qbinary.bounds, *scale, *zero);
    const int zero_a = *a_zero, zero_b = *b_zero;
    const qn_adder adder = qn_adder_of(&epilogue, *a_scale, zero_a, *b_scale, zero_b);
    const float multiplier = qn_divide(*a_scale * *b_scale, epilogue.scale);
    qn_range range = {0.0F, 0.0F};
    QN_FOR_EACH (i, p.count) {
        const qn_offsets at = qn_walk_to(&p.qbinary.walk, i);
        const int code_a = a[at.of[0]], code_b = b[at.of[1]];
        const float t = p.qbinary.op == QN_QBINARY_ADD
                            ? qn_add_codes(&adder, (float)code_a, (float)code_b)
                            : (float)((code_a - zero_a) * (code_b - zero_b)) * multiplier + epilogue.zero;
        y[i] = (qn_u8)qn_code_zero_before(&epilogue, &range, mask, i, t);
    }
    qn_store_range(ranges, scratch, range, 1.0F);
}

#endif
#endif
