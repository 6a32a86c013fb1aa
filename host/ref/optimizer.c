#include <math.h>

#include "ref/ref.h"

/* These update the moments, and return the direction that the weight moves against. */
static float sgd_direction(const qn_optimizer_params *p, float *m, float w, float g) {
    *m = p->beta1 * *m + (g + p->weight_decay * w);
    return *m;
}

static float adam_direction(const qn_optimizer_params *p, float *m, float *v, float w, float g, const float *rates) {
    *m = p->beta1 * *m + (1 - p->beta1) * g;
    *v = p->beta2 * *v + (1 - p->beta2) * (g * g);
    return *m * rates[1] / (sqrtf(*v * rates[2]) + p->epsilon) + p->weight_decay * w;
}

void qn_ref_optimizer(const qn_optimizer_params *p, qn_optimizer_arguments arg) {
    for (int i = 0; arg.rates[1] != 0 && i < p->count; i++) {
        const float direction = p->rule == QN_OPTIMIZER_ADAM
                                    ? adam_direction(p, &arg.m[i], &arg.v[i], arg.w[i], arg.g[i], arg.rates)
                                    : sgd_direction(p, &arg.m[i], arg.w[i], arg.g[i]);
        arg.w[i] -= arg.rates[0] * direction;
    }
}
