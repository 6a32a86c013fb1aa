/* Elementwise kernels that make or read codes. */
#include "ref/indexing.h"
#include "ref/stage.h"

typedef struct quantizer {
    float scale;
    int32_t zero;
} quantizer;

static quantizer read_quantizer(const float *scale, const int32_t *zero) { return (quantizer){*scale, *zero}; }

/* These give the unrounded code, with the output's zero point in it. */
static float add_codes(int a, quantizer qa, int b, quantizer qb, const ref_stage *out) {
    const float ratio_a = qa.scale / out->scale, ratio_b = qb.scale / out->scale;
    const float offset = out->zero - fmaf(ratio_a, (float)qa.zero, ratio_b * (float)qb.zero);
    return fmaf((float)a, ratio_a, fmaf((float)b, ratio_b, offset));
}

static float multiply_codes(int a, quantizer qa, int b, quantizer qb, const ref_stage *out) {
    const float multiplier = qa.scale * qb.scale / out->scale;
    return (float)((a - qa.zero) * (b - qb.zero)) * multiplier + out->zero;
}

void qn_ref_qbinary(const qn_qbinary_params *p, void *const *arg) {
    const uint8_t *a = arg[QN_QBINARY_A], *b = arg[QN_QBINARY_B];
    const quantizer qa = read_quantizer(arg[QN_QBINARY_A_SCALE], arg[QN_QBINARY_A_ZERO]);
    const quantizer qb = read_quantizer(arg[QN_QBINARY_B_SCALE], arg[QN_QBINARY_B_ZERO]);
    const ref_stage stage = qn_ref_stage_begin(arg, p->bounds, QN_CODE_U8);
    ref_cursor i = {0};
    do {
        const float t = p->op == QN_QBINARY_ADD ? add_codes(a[i.at[0]], qa, b[i.at[1]], qb, &stage)
                                                : multiply_codes(a[i.at[0]], qa, b[i.at[1]], qb, &stage);
        qn_ref_stage_zero_before(&stage, i.position, t);
    } while (ref_advance(&i, &p->walk));
    qn_ref_stage_end(&stage);
}

static int channel_of(const qn_quantize_params *p, int index) { return index / p->inner % p->channels; }

void qn_ref_quantize(const qn_quantize_params *p, void *const *arg) {
    const float *x = arg[QN_QUANTIZE_X];
    ref_stage stage = qn_ref_stage_begin(arg, p->bounds, p->code_type);
    for (int i = 0; i < p->count; i++) {
        if (p->channels > 1) qn_ref_stage_select(&stage, channel_of(p, i));
        qn_ref_stage_zero_after(&stage, i, x[i] / stage.scale);
    }
    qn_ref_stage_end(&stage);
}

static float code_to_float(const void *codes, int code_type, int index) {
    switch (code_type) {
    case QN_CODE_U8: return ((const uint8_t *)codes)[index];
    case QN_CODE_I8: return ((const int8_t *)codes)[index];
    case QN_CODE_I32: return (float)((const int32_t *)codes)[index];
    default: return ((const float *)codes)[index];
    }
}

void qn_ref_dequantize(const qn_quantize_params *p, void *const *arg) {
    float *y = arg[QN_DEQUANTIZE_Y];
    const float *scale = arg[QN_DEQUANTIZE_SCALE];
    const int32_t *zero = arg[QN_DEQUANTIZE_ZERO];
    for (int i = 0; i < p->count; i++) {
        const int channel = channel_of(p, i);
        const float code = code_to_float(arg[QN_DEQUANTIZE_X], p->code_type, i);
        y[i] = (code - (zero ? (float)zero[channel] : 0)) * scale[channel];
    }
}

void qn_ref_lookup(const qn_lookup_params *p, void *const *arg) {
    uint8_t *y = arg[QN_LOOKUP_Y];
    const uint8_t *x = arg[QN_LOOKUP_X], *table = arg[QN_LOOKUP_TABLE];
    for (int i = 0; i < p->count; i++) y[i] = table[x[i]];
}
