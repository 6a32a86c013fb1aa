/* Elementwise routines on floats. */
#ifndef QN_CPU_ROUTINES_FLOATS_H
#define QN_CPU_ROUTINES_FLOATS_H

#include "cpu/routines/functions.h"

static inline vfloat sigmoid(vfloat a) {
    const vfloat x = clamp(a, v_splat(-18), v_splat(18)), u = x * x;
    vfloat p = v_fma(v_splat(4.37031012579801e-11F), u, v_splat(1.15627324459942e-07F));
    p = v_fma(p, u, v_splat(6.08574864600143e-05F));
    p = v_fma(p, u, v_splat(8.51377133304701e-03F));
    p = v_fma(p, u, v_splat(2.48287947061529e-01F));
    vfloat r = v_fma(v_splat(6.10247389755681e-13F), u, v_splat(5.76102136993427e-09F));
    r = v_fma(r, u, v_splat(6.29106785017040e-06F));
    r = v_fma(r, u, v_splat(1.70198817374094e-03F));
    r = v_fma(r, u, v_splat(1.16817656904453e-01F));
    r = v_fma(r, u, v_splat(9.93151921023180e-01F));
    return v_max(v_splat(0), x * p / r + 0.5F);
}

INLINE vfloat inverse_threshold(vfloat s) { return 1 / v_select(s <= 1e-30F, s + 1e-6F, s); }

INLINE vfloat round_half_away(vfloat x) {
    const vfloat even = v_round_half_even(x), half = (vfloat)(((vint)x & INT32_MIN) | (vint)v_splat(0.5F));
    return v_select(x - even == half, x + half, even);
}

/* In steps of `precision` times the power of two at or below |x|. The cap keeps the step of infinity finite. */
INLINE vfloat round_to_precision(vfloat x, float precision, float least_step) {
    const vfloat step = clamp((vfloat)((vint)x & 0x7F800000) * precision, v_splat(least_step), v_splat(0x1p127F));
    return v_round_half_even(x / step) * step;
}

INLINE vfloat to_level(vfloat x, vfloat from, vfloat to, vfloat steps) {
    const vfloat level = v_round_half_even((x - from) / (to - from) * steps);
    return v_keep(~((x <= from) & (x <= to)), v_select((x > from) & (x > to), v_splat(INFINITY), level));
}

INLINE vfloat level_slope(vfloat x, vfloat from, vfloat to) {
    return v_keep((from != to) & (((from <= x) & (x <= to)) | ((to <= x) & (x <= from))), 1 / (to - from));
}

INLINE vfloat map_vector(int op, vfloat a, vfloat b, vfloat c, vfloat alpha, vfloat beta) {
    const vfloat zero = v_splat(0), one = v_splat(1), t = alpha * b + beta;
    switch (op) {
    case QN_MAP_AFFINE: return alpha * a + beta;
    case QN_MAP_CLIP: return clamp(a, alpha, beta);
    case QN_MAP_SQRT: return v_sqrt(a);
    case QN_MAP_SIGMOID: return sigmoid(a);
    case QN_MAP_HARD_SIGMOID: return clamp(alpha * a + beta, zero, one);
    case QN_MAP_HARD_SWISH: return a * clamp(alpha * a + beta, zero, one);
    case QN_MAP_ADD: return a + b;
    case QN_MAP_SUB: return a - b;
    case QN_MAP_MUL: return a * b;
    case QN_MAP_DIV: return a / b;
    case QN_MAP_BLEND: return alpha * a + beta * b;
    case QN_MAP_CLIP_GRAD: return v_keep((alpha < b) & (b < beta), a);
    case QN_MAP_SIGMOID_GRAD: {
        const vfloat s = sigmoid(b);
        return a * (s * (one - s));
    }
    case QN_MAP_HARD_SIGMOID_GRAD: return v_keep((zero < t) & (t < one), a * alpha);
    case QN_MAP_HARD_SWISH_GRAD: return v_keep(~(t <= zero), v_select(t >= one, a, a * (t + alpha * b)));
    case QN_MAP_DIVIDE_BY: return a / alpha;
    case QN_MAP_LEVELS: return alpha * inverse_threshold(b) * a;
    case QN_MAP_LEVELS_CLIPPED: return alpha * inverse_threshold(b) * clamp(a, -b, b);
    case QN_MAP_ROUND_EVEN: return clamp(v_round_half_even(a), alpha, beta);
    case QN_MAP_ROUND_AWAY: return clamp(round_half_away(a), alpha, beta);
    case QN_MAP_ROUND_E4M3: return clamp(round_to_precision(a, 0x1p-3F, 0x1p-9F), alpha, beta);
    case QN_MAP_ROUND_E5M2: return clamp(round_to_precision(a, 0x1p-2F, 0x1p-16F), alpha, beta);
    case QN_MAP_ROUND_HALF: return clamp(round_to_precision(a, 0x1p-10F, 0x1p-24F), alpha, beta);
    case QN_MAP_TO_LEVEL: return to_level(a, b, c, alpha);
    case QN_MAP_FROM_LEVEL: return v_select(a == INFINITY, c, a / alpha * (c - b) + b);
    case QN_MAP_LEVEL_SLOPE: return level_slope(a, b, c);
    case QN_MAP_EXP: return exact_exp(a);
    case QN_MAP_TANH: return exact_tanh(a);
    case QN_MAP_ERF: return exact_erf(a);
    case QN_MAP_LEAKY_RELU: return v_select(a < zero, alpha * a, a);
    case QN_MAP_GELU: return normal_cdf(a) * a;
    case QN_MAP_LOG: return each_lane(qn_exact_log, a);
    case QN_MAP_FLOOR: return alpha * round_down(alpha * a);
    case QN_MAP_SIN: return each_lane(qn_exact_sin, a);
    case QN_MAP_COS: return each_lane(qn_exact_cos, a);
    case QN_MAP_ATAN: return each_lane(qn_exact_atan, a);
    case QN_MAP_EXPM1: return each_lane(qn_exact_expm1, a);
    case QN_MAP_LOG1P: return each_lane(qn_exact_log1p, a);
    case QN_MAP_POW: return exact_pow(a, b);
    case QN_MAP_PRELU: return v_select(a < zero, a * b, a);
    case QN_MAP_GELU_GRAD: return a * gelu_slope(b);
    case QN_MAP_FMOD: return exact_fmod(a, b);
    default: return a * b + c;
    }
}

/* Operands that the operation does not take are read from a, and the compiler drops those reads. */
INLINE void map_vectors(int op, float *y, const qn_cpu_operand operand[3], int count, const qn_map_params *params) {
    const qn_cpu_operand a = operand[0], b = operand[1].x ? operand[1] : a, c = operand[2].x ? operand[2] : a;
    const vfloat alpha = v_splat(params->alpha), beta = v_splat(params->beta);
    const ptrdiff_t a_step = a.repeats ? 0 : LANES, b_step = b.repeats ? 0 : LANES, c_step = c.repeats ? 0 : LANES;
    const float *const end = y + count;
    for (const float *x0 = a.x, *x1 = b.x, *x2 = c.x; y < end; y += LANES, x0 += a_step, x1 += b_step, x2 += c_step)
        v_store(y, map_vector(op, v_load(x0), v_load(x1), v_load(x2), alpha, beta));
}

static void map_whole_vectors(float *y, const qn_cpu_operand operand[3], int count, const qn_map_params *params) {
#define MAP_CASE(op)                                                                                                   \
    case QN_MAP_##op: map_vectors(QN_MAP_##op, y, operand, count, params); break
    switch (params->op) {
        MAP_CASE(AFFINE);
        MAP_CASE(CLIP);
        MAP_CASE(SQRT);
        MAP_CASE(SIGMOID);
        MAP_CASE(HARD_SIGMOID);
        MAP_CASE(HARD_SWISH);
        MAP_CASE(ADD);
        MAP_CASE(SUB);
        MAP_CASE(MUL);
        MAP_CASE(DIV);
        MAP_CASE(BLEND);
        MAP_CASE(CLIP_GRAD);
        MAP_CASE(SIGMOID_GRAD);
        MAP_CASE(HARD_SIGMOID_GRAD);
        MAP_CASE(HARD_SWISH_GRAD);
        MAP_CASE(MUL_ADD);
        MAP_CASE(DIVIDE_BY);
        MAP_CASE(LEVELS);
        MAP_CASE(LEVELS_CLIPPED);
        MAP_CASE(ROUND_EVEN);
        MAP_CASE(ROUND_AWAY);
        MAP_CASE(ROUND_E4M3);
        MAP_CASE(ROUND_E5M2);
        MAP_CASE(ROUND_HALF);
        MAP_CASE(TO_LEVEL);
        MAP_CASE(FROM_LEVEL);
        MAP_CASE(LEVEL_SLOPE);
        MAP_CASE(EXP);
        MAP_CASE(TANH);
        MAP_CASE(ERF);
        MAP_CASE(LEAKY_RELU);
        MAP_CASE(GELU);
        MAP_CASE(LOG);
        MAP_CASE(FLOOR);
        MAP_CASE(SIN);
        MAP_CASE(COS);
        MAP_CASE(ATAN);
        MAP_CASE(EXPM1);
        MAP_CASE(LOG1P);
        MAP_CASE(POW);
        MAP_CASE(PRELU);
        MAP_CASE(GELU_GRAD);
        MAP_CASE(FMOD);
    default: break;
    }
#undef MAP_CASE
    _Static_assert(QN_MAP_COUNT == 43, "each operation needs a case here and in map_vector");
}

static void map(float *y, const qn_cpu_operand operand[3], int count, const qn_map_params *params) {
    const int rest = count % LANES, whole = count - rest;
    map_whole_vectors(y, operand, whole, params);
    if (rest == 0) return;
    float last[3][LANES] = {{0}};
    for (int k = 0; k < 3; k++)
        if (operand[k].x) v_store(last[k], v_load_part(operand[k].x + (operand[k].repeats ? 0 : whole), rest));
    map_whole_vectors(last[0], (qn_cpu_operand[]){{.x = last[0]}, {.x = last[1]}, {.x = last[2]}}, LANES, params);
    v_store_part(y + whole, v_load(last[0]), rest);
}

static void apply_mask(float *y, const float *x, const uint8_t *mask, int count) {
    EACH_VECTOR(count, store(y + i, v_keep(load_u8(mask + i, n) > 0, load(x + i, n)), n));
}

INLINE vfloat times_slopes(vfloat dy, const uint8_t *x, int n, const float *slopes) {
    vfloat slope = {0};
    UNROLLED for (int lane = 0; lane < n; lane++) slope[lane] = slopes[x[lane]];
    return v_keep(slope != 0, dy * slope);
}

static void apply_slopes(float *dx, const float *dy, const uint8_t *x, int count, const float *slopes) {
    EACH_VECTOR(count, store(dx + i, times_slopes(load(dy + i, n), x + i, n, slopes), n));
}

INLINE void sgd_vector(float *w, float *m, const float *g, int n, qn_optimizer_params p, float rate) {
    const vfloat weight = load(w, n), momentum = p.beta1 * load(m, n) + (load(g, n) + p.weight_decay * weight);
    store(m, momentum, n);
    store(w, weight - rate * momentum, n);
}

INLINE void adam_vector(float *w, float *m, float *v, const float *g, int n, qn_optimizer_params p,
                        const float *rates) {
    const vfloat weight = load(w, n), gradient = load(g, n);
    const vfloat mean = p.beta1 * load(m, n) + (1 - p.beta1) * gradient;
    const vfloat square = p.beta2 * load(v, n) + (1 - p.beta2) * (gradient * gradient);
    const vfloat step = mean * rates[1] / (v_sqrt(square * rates[2]) + p.epsilon) + p.weight_decay * weight;
    store(w, weight - rates[0] * step, n);
    store(m, mean, n);
    store(v, square, n);
}

static void optimize(float *w, float *m, float *v, const float *g, int count, const qn_optimizer_params *params,
                     const float *rates) {
    const qn_optimizer_params p = *params;
    if (p.rule == QN_OPTIMIZER_SGD)
        EACH_VECTOR(count, sgd_vector(w + i, m + i, g + i, n, p, rates[0]));
    else
        EACH_VECTOR(count, adam_vector(w + i, m + i, v + i, g + i, n, p, rates));
}

#endif
