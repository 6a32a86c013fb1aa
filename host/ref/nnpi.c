/* The kernels of NNP-I's arithmetic. Whatever is rounded once is computed in double. */
#include <float.h>

#include "ref/stage.h"

static float to_half(double x) {
    if (!isfinite(x)) return (float)x;
    int exponent = 0;
    frexp(x, &exponent);
    const int step_exponent = QN_MAX(exponent - 11, -24);
    const double rounded = ldexp(rint(ldexp(x, -step_exponent)), step_exponent);
    return (float)(fabs(rounded) > 65504 ? copysign(INFINITY, x) : rounded);
}

static float half_fma(double a, double b, double c) { return to_half(a * b + c); }

static void emit_whole(const ref_stage *stage, int64_t index, float whole) {
    qn_ref_stage_zero_after(stage, index, whole * stage->scale / stage->scale);
}

void qn_ref_nnpi_quantize(const qn_nnpi_quantize_params *p, void *const *arg) {
    const float *x = arg[QN_QUANTIZE_X];
    const ref_stage stage = qn_ref_stage_begin(arg, p->bounds, QN_CODE_U8);
    const float inverse = to_half(fmaxf(1 / stage.scale, 1e-10F));
    for (int i = 0; i < p->count; i++) {
        const float t = p->in_float ? x[i] / stage.scale + stage.zero : half_fma(to_half(x[i]), inverse, stage.zero);
        emit_whole(&stage, i, roundf(t) - stage.zero);
    }
    qn_ref_stage_end(&stage);
}

void qn_ref_nnpi_requantize(const qn_nnpi_requantize_params *p, void *const *arg) {
    const uint8_t *x = arg[QN_REQUANTIZE_X];
    const int32_t *sums = arg[QN_REQUANTIZE_SUMS], *x_zero = arg[QN_REQUANTIZE_X_ZERO],
                  *w_zero = arg[QN_REQUANTIZE_W_ZERO];
    const float *x_scale = arg[QN_REQUANTIZE_X_SCALE], *w_scale = arg[QN_REQUANTIZE_W_SCALE];
    const ref_stage stage = qn_ref_stage_begin(arg, p->bounds, QN_CODE_U8);
    const double m = ref_saturate(*x_scale * *w_scale / stage.scale, 0, 0x1p23F);
    const int shift = (int)fmin(fmax(floor(log2(255 / m)), 0), QN_NNPI_LONGEST_SHIFT);
    const int64_t factor = (int64_t)ldexp(m, shift), half = shift ? (int64_t)1 << (shift - 1) : 0;
    for (int row = 0; row < p->rows; row++) {
        int64_t row_sum = 0;
        for (int k = 0; k < p->length; k++) row_sum += x[row * p->length + k] - *x_zero;
        for (int i = row * p->columns; i < (row + 1) * p->columns; i++) {
            const int32_t sum = (int32_t)(uint32_t)(sums[i] - *w_zero * row_sum);
            emit_whole(&stage, i, (float)((sum * factor + half) >> shift));
        }
    }
    qn_ref_stage_end(&stage);
}

void qn_ref_nnpi_dequantize(const qn_nnpi_params *p, void *const *arg) {
    float *y = arg[QN_DEQUANTIZE_Y];
    const uint8_t *x = arg[QN_DEQUANTIZE_X];
    const float *scale = arg[QN_DEQUANTIZE_SCALE];
    const int32_t *zero = arg[QN_DEQUANTIZE_ZERO];
    for (int i = 0; i < p->count; i++) y[i] = ((float)x[i] - (float)*zero) / (1 / *scale);
}

static float swish(float a, const float *knots) {
    const double spacing = 28.5 / 384, per_knot = to_half(1 / spacing);
    const float rounded = to_half(a);
    if (isnan(rounded) || rounded > 8 || rounded == 0) return rounded;
    const double x = fmaxf(rounded, -20.5F);
    const int knot = (int)ref_saturate(floorf(half_fma(x, per_knot, 276.25)), 0, 382);
    const float share = to_half(to_half(x - half_fma(spacing, knot, -20.5)) * per_knot), left = to_half(knots[knot]);
    return to_half((double)to_half(knots[knot + 1] * share) + half_fma(-share, left, left));
}

void qn_ref_nnpi_swish(const qn_nnpi_params *p, void *const *arg) {
    float *y = arg[QN_SWISH_Y];
    const float *x = arg[QN_SWISH_X];
    for (int i = 0; i < p->count; i++) y[i] = swish(x[i], arg[QN_SWISH_KNOTS]);
}

void qn_ref_nnpi_range(const qn_nnpi_range_params *p, void *const *arg) {
    const float *range = arg[QN_NNPI_RANGE_SEEN];
    const float step = range[1] - range[0] < 0x1p127F ? (float)(((double)range[1] - range[0]) / 255) : 0x1p120F;
    float scale = ref_saturate(to_half(step), 0x1p-14F, 65504);
    if (p->packed) scale = step < FLT_MIN ? 0.1F : step;
    *(int32_t *)arg[QN_NNPI_RANGE_ZERO] =
        (int32_t)ref_saturate(ref_round_half_even(-range[0] / scale), 0, 255) - (p->packed ? 128 : 0);
    *(float *)arg[QN_NNPI_RANGE_SCALE] = p->packed ? fmaxf(scale, 6.1e-5F) : scale;
}
