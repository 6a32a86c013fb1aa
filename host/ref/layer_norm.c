#include <math.h>

#include "ref/ref.h"

void qn_ref_layer_norm(const qn_layer_norm_params *p, void *const *arg) {
    float *means = arg[QN_LAYER_NORM_MEAN], *inv_stds = arg[QN_LAYER_NORM_INV_STD];
    const float *gamma = arg[QN_LAYER_NORM_GAMMA], *beta = arg[QN_LAYER_NORM_BETA];
    for (int64_t row = 0; row < p->rows; row++) {
        float *y = (float *)arg[QN_LAYER_NORM_Y] + row * p->length;
        const float *x = (const float *)arg[QN_LAYER_NORM_X] + row * p->length;
        double sum = 0, squares = 0;
        for (int i = 0; i < p->length; i++) sum += x[i];
        const double mean = sum / p->length;
        for (int i = 0; i < p->length; i++) squares += (x[i] - mean) * (x[i] - mean);
        const double inv_std = 1 / sqrt(squares / p->length + p->epsilon);
        for (int i = 0; i < p->length; i++) y[i] = (float)((x[i] - mean) * inv_std * gamma[i] + (beta ? beta[i] : 0));
        if (means) means[row] = (float)mean;
        if (inv_stds) inv_stds[row] = (float)inv_std;
    }
}

static double standardized(const qn_layer_norm_params *p, void *const *arg, int64_t row, int i) {
    const float *x = arg[QN_LAYER_NORM_GRAD_X], *mean = arg[QN_LAYER_NORM_GRAD_MEAN];
    return ((double)x[row * p->length + i] - mean[row]) * ((const float *)arg[QN_LAYER_NORM_GRAD_INV_STD])[row];
}

void qn_ref_layer_norm_grad(const qn_layer_norm_params *p, void *const *arg) {
    float *dx = arg[QN_LAYER_NORM_GRAD_DX];
    const float *dy = arg[QN_LAYER_NORM_GRAD_DY], *gamma = arg[QN_LAYER_NORM_GRAD_GAMMA];
    const float *inv_std = arg[QN_LAYER_NORM_GRAD_INV_STD];
    for (int64_t row = 0; row < p->rows; row++) {
        double level = 0, tilt = 0;
        for (int i = 0; i < p->length; i++) {
            const double scaled = (double)dy[row * p->length + i] * gamma[i];
            level += scaled / p->length;
            tilt += scaled * standardized(p, arg, row, i) / p->length;
        }
        for (int i = 0; i < p->length; i++) {
            const double scaled = (double)dy[row * p->length + i] * gamma[i];
            dx[row * p->length + i] = (float)((scaled - level - standardized(p, arg, row, i) * tilt) * inv_std[row]);
        }
    }
    for (int i = 0; i < p->length; i++) {
        double products = 0, sum = 0;
        for (int64_t row = 0; row < p->rows; row++) {
            products += dy[row * p->length + i] * standardized(p, arg, row, i);
            sum += dy[row * p->length + i];
        }
        ((float *)arg[QN_LAYER_NORM_GRAD_DGAMMA])[i] = (float)products;
        ((float *)arg[QN_LAYER_NORM_GRAD_DBETA])[i] = (float)sum;
    }
}
