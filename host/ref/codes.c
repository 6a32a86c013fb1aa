/* Elementwise kernels that make or read codes. */
#include "ref/epilogue.h"
#include "ref/indexing.h"

typedef struct quantizer {
    float scale;
    int32_t zero;
} quantizer;

static quantizer read_quantizer(const float *scale, const int32_t *zero) { return (quantizer){*scale, *zero}; }

/* These give the unrounded code, with the output's zero point in it. */
static float add_codes(int a, quantizer qa, int b, quantizer qb, const ref_epilogue *out) {
    const float ratio_a = qa.scale / out->scale, ratio_b = qb.scale / out->scale;
    const float offset = out->zero - fmaf(ratio_a, (float)qa.zero, ratio_b * (float)qb.zero);
    return fmaf((float)a, ratio_a, fmaf((float)b, ratio_b, offset));
}

static float multiply_codes(int a, quantizer qa, int b, quantizer qb, const ref_epilogue *out) {
    const float multiplier = qa.scale * qb.scale / out->scale;
    return (float)((a - qa.zero) * (b - qb.zero)) * multiplier + out->zero;
}

void qn_ref_qbinary(const qn_qbinary_params *p, qn_qbinary_arguments arg) {
    const quantizer qa = read_quantizer(arg.a_scale, arg.a_zero);
    const quantizer qb = read_quantizer(arg.b_scale, arg.b_zero);
    const ref_epilogue epilogue = qn_ref_epilogue_begin(arg.epilogue, p->bounds, QN_CODE_U8);
    ref_cursor i = {0};
    do {
        const float t = p->op == QN_QBINARY_ADD ? add_codes(arg.a[i.at[0]], qa, arg.b[i.at[1]], qb, &epilogue)
                                                : multiply_codes(arg.a[i.at[0]], qa, arg.b[i.at[1]], qb, &epilogue);
        qn_ref_epilogue_zero_before(&epilogue, i.position, t);
    } while (ref_advance(&i, &p->walk));
    qn_ref_epilogue_end(&epilogue);
}

static int channel_of(const qn_quantize_params *p, int index) { return index / p->inner % p->channels; }

void qn_ref_quantize(const qn_quantize_params *p, qn_quantize_arguments arg) {
    ref_epilogue epilogue = qn_ref_epilogue_begin(arg.epilogue, p->bounds, p->code_type);
    for (int i = 0; i < p->count; i++) {
        if (p->channels > 1) qn_ref_epilogue_select(&epilogue, channel_of(p, i));
        qn_ref_epilogue_zero_after(&epilogue, i, arg.x[i] / epilogue.scale);
    }
    qn_ref_epilogue_end(&epilogue);
}

static float code_to_float(const void *codes, int code_type, int index) {
    switch (code_type) {
    case QN_CODE_U8: return ((const uint8_t *)codes)[index];
    case QN_CODE_I8: return ((const int8_t *)codes)[index];
    case QN_CODE_I32: return (float)((const int32_t *)codes)[index];
    default: return ((const float *)codes)[index];
    }
}

void qn_ref_dequantize(const qn_quantize_params *p, qn_dequantize_arguments arg) {
    for (int i = 0; i < p->count; i++) {
        const int channel = channel_of(p, i);
        const float code = code_to_float(arg.x, p->code_type, i);
        arg.y[i] = (code - (arg.zero ? (float)arg.zero[channel] : 0)) * arg.scale[channel];
    }
}

void qn_ref_lookup(const qn_lookup_params *p, qn_lookup_arguments arg) {
    for (int i = 0; i < p->count; i++) arg.y[i] = arg.table[arg.x[i]];
}

void qn_ref_lookup_grad(const qn_lookup_params *p, qn_lookup_grad_arguments arg) {
    for (int i = 0; i < p->count; i++) {
        const float slope = arg.slopes[arg.x[i]];
        arg.dx[i] = slope == 0 ? 0 : arg.dy[i] * slope;
    }
}
