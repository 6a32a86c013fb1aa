/* Kernels that give each thread whole float elements: copy, map, mask and the optimizer. */
#ifndef QN_GPU_KERNELS_ELEMENTWISE_H
#define QN_GPU_KERNELS_ELEMENTWISE_H

#include "gpu/kernels/typed.h"

typedef struct qn_copy_job {
    qn_copy_params copy;
    qn_index count, x_origin, y_origin;
} qn_copy_job;

typedef struct qn_map_job {
    qn_map_params map;
    qn_index count;
} qn_map_job;

#define QN_ARGS_copy(OUT, IN, LOCAL, PARAMS) QN_DECLARED(copy, OUT, IN) PARAMS(qn_copy_job)
#define QN_ARGS_map(OUT, IN, LOCAL, PARAMS) QN_DECLARED(map, OUT, IN) PARAMS(qn_map_job)
#define QN_ARGS_mask(OUT, IN, LOCAL, PARAMS) QN_DECLARED(mask, OUT, IN) PARAMS(qn_mask_params)
#define QN_ARGS_optimizer(OUT, IN, LOCAL, PARAMS) QN_DECLARED(optimizer, OUT, IN) PARAMS(qn_optimizer_params)

#ifdef QN_DEVICE_CODE

#include "device/scalar/circular.h"

QN_KERNEL(copy) {
    QN_FOR_EACH (i, p.count) {
        const qn_offsets at = qn_walk_to(&p.copy.walk, i);
        const qn_u64 bits = x ? qn_load_bits(x, p.x_origin + at.of[0], p.copy.element_size) : 0;
        qn_store_bits(y, p.y_origin + at.of[1], p.copy.element_size, bits);
    }
}

/* The rational function of docs/reference/arithmetic.md. */
QN_FUNCTION float qn_sigmoid(float a) {
    const float x = qn_clamp(a, -18.0F, 18.0F), u = x * x;
    float above = qn_fma(4.37031012579801e-11F, u, 1.15627324459942e-07F);
    above = qn_fma(above, u, 6.08574864600143e-05F);
    above = qn_fma(above, u, 8.51377133304701e-03F);
    above = qn_fma(above, u, 2.48287947061529e-01F);
    float below = qn_fma(6.10247389755681e-13F, u, 5.76102136993427e-09F);
    below = qn_fma(below, u, 6.29106785017040e-06F);
    below = qn_fma(below, u, 1.70198817374094e-03F);
    below = qn_fma(below, u, 1.16817656904453e-01F);
    below = qn_fma(below, u, 9.93151921023180e-01F);
    return qn_max(0.0F, qn_divide(x * above, below) + 0.5F);
}

QN_FUNCTION float qn_sigmoid_slope(float x) {
    const float s = qn_sigmoid(x);
    return s * (1.0F - s);
}

QN_FUNCTION float qn_inverse_threshold(float s) { return qn_divide(1.0F, s <= 1e-30F ? s + 1e-6F : s); }

QN_FUNCTION float qn_to_level(float x, float from, float to, float steps) {
    const float level = qn_round_half_even(qn_divide(x - from, to - from) * steps);
    return x <= from && x <= to ? 0.0F : x > from && x > to ? QN_INFINITY : level;
}

QN_FUNCTION float qn_level_slope(float x, float from, float to) {
    return from != to && ((from <= x && x <= to) || (to <= x && x <= from)) ? qn_divide(1.0F, to - from) : 0.0F;
}

QN_FUNCTION float qn_apply(int op, float alpha, float beta, float a, float b, float c) {
    const float affine_a = alpha * a + beta, affine_b = alpha * b + beta;
    switch (op) {
    case QN_MAP_AFFINE: return affine_a;
    case QN_MAP_CLIP: return qn_clamp(a, alpha, beta);
    case QN_MAP_SQRT: return qn_sqrt(a);
    case QN_MAP_SIGMOID: return qn_sigmoid(a);
    case QN_MAP_HARD_SIGMOID: return qn_clamp(affine_a, 0.0F, 1.0F);
    case QN_MAP_HARD_SWISH: return a * qn_clamp(affine_a, 0.0F, 1.0F);
    case QN_MAP_ADD: return a + b;
    case QN_MAP_SUB: return a - b;
    case QN_MAP_MUL: return a * b;
    case QN_MAP_DIV: return qn_divide(a, b);
    case QN_MAP_BLEND: return alpha * a + beta * b;
    case QN_MAP_CLIP_GRAD: return alpha < b && b < beta ? a : 0.0F;
    case QN_MAP_SIGMOID_GRAD: return a * qn_sigmoid_slope(b);
    case QN_MAP_HARD_SIGMOID_GRAD: return 0.0F < affine_b && affine_b < 1.0F ? a * alpha : 0.0F;
    case QN_MAP_HARD_SWISH_GRAD: return affine_b <= 0.0F ? 0.0F : affine_b >= 1.0F ? a : a * (affine_b + alpha * b);
    case QN_MAP_DIVIDE_BY: return qn_divide(a, alpha);
    case QN_MAP_LEVELS: return alpha * qn_inverse_threshold(b) * a;
    case QN_MAP_LEVELS_CLIPPED: return alpha * qn_inverse_threshold(b) * qn_clamp(a, -b, b);
    case QN_MAP_ROUND_EVEN: return qn_clamp(qn_round_half_even(a), alpha, beta);
    case QN_MAP_ROUND_AWAY: return qn_clamp(qn_round_half_away(a), alpha, beta);
    case QN_MAP_ROUND_E4M3: return qn_clamp(qn_round_to_precision(a, 0x1p-3F, 0x1p-9F), alpha, beta);
    case QN_MAP_ROUND_E5M2: return qn_clamp(qn_round_to_precision(a, 0x1p-2F, 0x1p-16F), alpha, beta);
    case QN_MAP_ROUND_HALF: return qn_clamp(qn_round_to_precision(a, 0x1p-10F, 0x1p-24F), alpha, beta);
    case QN_MAP_TO_LEVEL: return qn_to_level(a, b, c, alpha);
    case QN_MAP_FROM_LEVEL: return a == QN_INFINITY ? c : qn_divide(a, alpha) * (c - b) + b;
    case QN_MAP_LEVEL_SLOPE: return qn_level_slope(a, b, c);
    case QN_MAP_EXP: return qn_exact_exp(a);
    case QN_MAP_TANH: return qn_exact_tanh(a);
    case QN_MAP_ERF: return qn_exact_erf(a);
    case QN_MAP_LEAKY_RELU: return a < 0.0F ? alpha * a : a;
    case QN_MAP_GELU: return qn_normal_cdf(a) * a;
    case QN_MAP_LOG: return qn_exact_log(a);
    case QN_MAP_FLOOR: return alpha * qn_round_down(alpha * a);
    case QN_MAP_SIN: return qn_exact_sin(a);
    case QN_MAP_COS: return qn_exact_cos(a);
    case QN_MAP_ATAN: return qn_exact_atan(a);
    case QN_MAP_EXPM1: return qn_exact_expm1(a);
    case QN_MAP_LOG1P: return qn_exact_log1p(a);
    case QN_MAP_POW: return qn_exact_pow(a, b);
    case QN_MAP_PRELU: return a < 0.0F ? a * b : a;
    case QN_MAP_GELU_GRAD: return a * qn_gelu_slope(b);
    case QN_MAP_FMOD: return qn_exact_fmod(a, b);
    default: return a * b + c;
    }
}

QN_KERNEL(map) {
    QN_FOR_EACH (i, p.count) {
        const qn_offsets at = qn_walk_to(&p.map.walk, i);
        y[i] = qn_apply(p.map.op, p.map.alpha, p.map.beta, a[at.of[0]], b ? b[at.of[1]] : 0.0F, c ? c[at.of[2]] : 0.0F);
    }
}

QN_KERNEL(mask) {
    QN_FOR_EACH (i, p.count) y[i] = mask[i] ? x[i] : 0.0F;
}

/* Returns the new weight. */
QN_FUNCTION float qn_update_weight(const qn_optimizer_params *p, const float *rates, float weight, float *m, float *v,
                                   float gradient) {
    const float decay = p->weight_decay * weight;
    if (p->rule == QN_OPTIMIZER_SGD) {
        *m = p->beta1 * *m + (gradient + decay);
        return weight - rates[0] * *m;
    }
    *m = p->beta1 * *m + (1.0F - p->beta1) * gradient;
    *v = p->beta2 * *v + (1.0F - p->beta2) * (gradient * gradient);
    return weight - rates[0] * (qn_divide(*m * rates[1], qn_sqrt(*v * rates[2]) + p->epsilon) + decay);
}

QN_KERNEL(optimizer) {
    const int has_v = p.rule != QN_OPTIMIZER_SGD;
    const float factors[3] = {rates[0], rates[1], rates[2]};
    const qn_index count = factors[1] == 0 ? 0 : (qn_index)p.count;
    const qn_index quads = ((qn_u64)w | (qn_u64)m | (qn_u64)v | (qn_u64)g) % sizeof(qn_quad) ? 0 : count / 4;
    QN_FOR_EACH (i, quads) {
        float weights[4], first[4], second[4], gradients[4];
        qn_unpack_quad(weights, ((QN_GLOBAL qn_quad *)w)[i]);
        qn_unpack_quad(first, ((QN_GLOBAL qn_quad *)m)[i]);
        qn_unpack_quad(second, has_v ? ((QN_GLOBAL qn_quad *)v)[i] : qn_quad_of(0));
        qn_unpack_quad(gradients, ((QN_GLOBAL const qn_quad *)g)[i]);
        QN_REPEAT (n, 4) weights[n] = qn_update_weight(&p, factors, weights[n], first + n, second + n, gradients[n]);
        ((QN_GLOBAL qn_quad *)w)[i] = qn_pack_quad(weights);
        ((QN_GLOBAL qn_quad *)m)[i] = qn_pack_quad(first);
        if (has_v) ((QN_GLOBAL qn_quad *)v)[i] = qn_pack_quad(second);
    }
    QN_FOR_EACH (rest, count - 4 * quads) {
        const qn_index i = 4 * quads + rest;
        float first = m[i], second = has_v ? v[i] : 0.0F;
        w[i] = qn_update_weight(&p, factors, w[i], &first, &second, g[i]);
        m[i] = first;
        if (has_v) v[i] = second;
    }
}

#endif
#endif
