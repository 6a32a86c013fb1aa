/* What calibration and learned scales gather from a tensor. */
#include "ref/stage.h"

static int bin_of(float value, float threshold) {
    if (value == 0) return QN_HISTOGRAM_SIDE;
    const int distance = 1 + (int)fminf(floorf(fabsf(value) / threshold * QN_HISTOGRAM_SIDE), QN_HISTOGRAM_SIDE - 1);
    return QN_HISTOGRAM_SIDE + (value < 0 ? -distance : distance);
}

void qn_ref_histogram(const qn_histogram_params *p, void *const *arg) {
    int32_t *counts = arg[QN_HISTOGRAM_COUNTS];
    const float *x = arg[QN_HISTOGRAM_X], *range = arg[QN_HISTOGRAM_RANGE];
    const int32_t used = *(const int32_t *)arg[QN_HISTOGRAM_USED];
    for (int bin = 0; bin < QN_HISTOGRAM_BINS; bin++) counts[bin] = 0;
    for (int i = 0; i < QN_MIN(used, p->samples) * p->length; i++)
        if (isfinite(x[i])) counts[bin_of(ref_saturate(x[i], range[0], range[1]), fmaxf(-range[0], range[1]))]++;
}

static double slope_of(const qn_bounds *bounds, float code, uint8_t pass, int32_t zero) {
    if (pass) return ((double)pass - QN_RESIDUE_ZERO) / QN_RESIDUE_LEVELS;
    return code == bounds->qmin || code == bounds->qmax ? (double)code - zero : 0;
}

void qn_ref_scale_grad(const qn_scale_grad_params *p, void *const *arg) {
    float *y = arg[QN_SCALE_GRAD_Y];
    const float *dy = arg[QN_SCALE_GRAD_DY];
    const uint8_t *codes = arg[QN_SCALE_GRAD_CODES], *pass = arg[QN_SCALE_GRAD_PASS];
    const int32_t *zero = arg[QN_SCALE_GRAD_ZERO];
    for (int row = 0; row < p->rows; row++) {
        double sum = 0;
        for (int i = row * p->length; i < (row + 1) * p->length; i++) {
            const float code = p->is_signed ? (float)(int8_t)codes[i] : (float)codes[i];
            sum += dy[i] * slope_of(&p->bounds, code, pass[i], zero ? *zero : 0);
        }
        y[row] = (float)sum;
    }
}
