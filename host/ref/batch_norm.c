#include <math.h>

#include "ref/ref.h"

static float blend_running(float running, double batch, double momentum) {
    return (float)(momentum * running + (1 - momentum) * batch);
}

void qn_ref_batch_norm(const qn_batch_norm_params *p, void *const *arg) {
    float *y = arg[QN_BATCH_NORM_Y], *means = arg[QN_BATCH_NORM_MEAN], *inv_stds = arg[QN_BATCH_NORM_INV_STD];
    float *running_mean = arg[QN_BATCH_NORM_RUNNING_MEAN], *running_variance = arg[QN_BATCH_NORM_RUNNING_VARIANCE];
    const float *x = arg[QN_BATCH_NORM_X], *gamma = arg[QN_BATCH_NORM_GAMMA], *beta = arg[QN_BATCH_NORM_BETA];
    const int64_t count = (int64_t)p->rows * p->channels;
    for (int c = 0; c < p->channels; c++) {
        double sum = 0, squares = 0;
        for (int64_t i = c; i < count; i += p->channels) sum += x[i];
        const double mean = sum / p->rows;
        for (int64_t i = c; i < count; i += p->channels) squares += (x[i] - mean) * (x[i] - mean);
        const double variance = squares / p->rows, inv_std = 1 / sqrt(variance + p->epsilon);
        for (int64_t i = c; i < count; i += p->channels) y[i] = (float)((x[i] - mean) * inv_std * gamma[c] + beta[c]);
        means[c] = (float)mean;
        inv_stds[c] = (float)inv_std;
        running_mean[c] = blend_running(running_mean[c], mean, p->momentum);
        running_variance[c] = blend_running(running_variance[c], variance, p->momentum);
    }
}

void qn_ref_batch_norm_grad(const qn_batch_norm_params *p, void *const *arg) {
    float *dx = arg[QN_BATCH_NORM_GRAD_DX], *dgamma = arg[QN_BATCH_NORM_GRAD_DGAMMA];
    float *dbeta = arg[QN_BATCH_NORM_GRAD_DBETA];
    const float *dy = arg[QN_BATCH_NORM_GRAD_DY], *x = arg[QN_BATCH_NORM_GRAD_X],
                *gamma = arg[QN_BATCH_NORM_GRAD_GAMMA];
    const float *means = arg[QN_BATCH_NORM_GRAD_MEAN], *inv_stds = arg[QN_BATCH_NORM_GRAD_INV_STD];
    const int64_t count = (int64_t)p->rows * p->channels;
    for (int c = 0; c < p->channels; c++) {
        const double mean = means[c], inv_std = inv_stds[c];
        double sum = 0, weighted_sum = 0;
        for (int64_t i = c; i < count; i += p->channels) {
            sum += dy[i];
            weighted_sum += dy[i] * (x[i] - mean) * inv_std;
        }
        for (int64_t i = c; i < count; i += p->channels) {
            const double normalized = (x[i] - mean) * inv_std;
            dx[i] = (float)(gamma[c] * inv_std * (dy[i] - (sum + normalized * weighted_sum) / p->rows));
        }
        dgamma[c] = (float)weighted_sum;
        dbeta[c] = (float)sum;
    }
}
