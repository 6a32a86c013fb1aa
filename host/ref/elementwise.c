/* Kernels that walk their operands: copy, map, mask and reduce. */
#include <math.h>
#include <string.h>

#include "ref/epilogue.h"
#include "ref/functions.h"
#include "ref/indexing.h"

void qn_ref_copy(const qn_copy_params *p, qn_copy_arguments arg) {
    char *y = arg.y;
    const char *x = arg.x;
    const char zeros[sizeof(int64_t)] = {0};
    ref_cursor c = {0};
    for (int d = 0; d < p->walk.rank; d++)
        for (int k = 0; k < 2; k++)
            if (p->walk.stride[k][d] < 0) c.at[k] += (1 - p->walk.dim[d]) * p->walk.stride[k][d];
    do {
        memcpy(y + c.at[1] * p->element_size, x ? x + c.at[0] * p->element_size : zeros, (size_t)p->element_size);
    } while (ref_advance(&c, &p->walk));
}

/* NaN passes through. */
static float clamp(float x, float low, float high) {
    const float raised = x < low ? low : x;
    return raised > high ? high : raised;
}

static float rational_sigmoid(float a) {
    static const float numerator[] = {4.37031012579801e-11F, 1.15627324459942e-07F, 6.08574864600143e-05F,
                                      8.51377133304701e-03F, 2.48287947061529e-01F};
    static const float denominator[] = {6.10247389755681e-13F, 5.76102136993427e-09F, 6.29106785017040e-06F,
                                        1.70198817374094e-03F, 1.16817656904453e-01F, 9.93151921023180e-01F};
    const float x = clamp(a, -18, 18), u = x * x;
    const float odd_part = x * ref_horner(numerator, QN_COUNTOF(numerator), u);
    return clamp(odd_part / ref_horner(denominator, QN_COUNTOF(denominator), u) + 0.5F, 0, INFINITY);
}

static float normal_cdf(float x) { return 0.5F * qn_ref_erf(QN_SQRT_HALF * x) + 0.5F; }

static float sigmoid_slope(float x) {
    const float s = rational_sigmoid(x);
    return s * (1 - s);
}

static float affine(const qn_map_params *p, float x) { return p->alpha * x + p->beta; }

static float hard_swish_grad(const qn_map_params *p, float dy, float x) {
    const float t = affine(p, x);
    if (t <= 0) return 0;
    return t >= 1 ? dy : dy * (t + p->alpha * x);
}

static float levels(float x, float threshold, float steps) {
    const float inverse = 1 / (threshold <= 1e-30F ? threshold + 1e-6F : threshold);
    return steps * inverse * x;
}

static float round_to_significant_bits(float x, int bits, int least_step_exponent) {
    if (!isfinite(x)) return x;
    int exponent = 0;
    frexpf(x, &exponent);
    const int step_exponent = QN_MAX(exponent - bits, least_step_exponent);
    return ldexpf(ref_round_half_even(ldexpf(x, -step_exponent)), step_exponent);
}

static float to_level(float x, float from, float to, float steps) {
    if (x <= from && x <= to) return 0;
    if (x > from && x > to) return INFINITY;
    return ref_round_half_even((x - from) / (to - from) * steps);
}

static float level_slope(float x, float from, float to) {
    const bool is_inside = from < to ? from <= x && x <= to : to <= x && x <= from;
    return is_inside && from != to ? 1 / (to - from) : 0;
}

static float apply(const qn_map_params *p, float a, float b, float c) {
    switch (p->op) {
    case QN_MAP_AFFINE: return affine(p, a);
    case QN_MAP_CLIP: return clamp(a, p->alpha, p->beta);
    case QN_MAP_SQRT: return sqrtf(a);
    case QN_MAP_SIGMOID: return rational_sigmoid(a);
    case QN_MAP_HARD_SIGMOID: return clamp(affine(p, a), 0, 1);
    case QN_MAP_HARD_SWISH: return a * clamp(affine(p, a), 0, 1);
    case QN_MAP_ADD: return a + b;
    case QN_MAP_SUB: return a - b;
    case QN_MAP_MUL: return a * b;
    case QN_MAP_DIV: return a / b;
    case QN_MAP_BLEND: return p->alpha * a + p->beta * b;
    case QN_MAP_CLIP_GRAD: return p->alpha < b && b < p->beta ? a : 0;
    case QN_MAP_SIGMOID_GRAD: return a * sigmoid_slope(b);
    case QN_MAP_HARD_SIGMOID_GRAD: return 0 < affine(p, b) && affine(p, b) < 1 ? a * p->alpha : 0;
    case QN_MAP_HARD_SWISH_GRAD: return hard_swish_grad(p, a, b);
    case QN_MAP_MUL_ADD: return a * b + c;
    case QN_MAP_DIVIDE_BY: return a / p->alpha;
    case QN_MAP_LEVELS: return levels(a, b, p->alpha);
    case QN_MAP_LEVELS_CLIPPED: return levels(clamp(a, -b, b), b, p->alpha);
    case QN_MAP_ROUND_EVEN: return clamp(ref_round_half_even(a), p->alpha, p->beta);
    case QN_MAP_ROUND_AWAY: return clamp(roundf(a), p->alpha, p->beta);
    case QN_MAP_ROUND_E4M3: return clamp(round_to_significant_bits(a, 4, -9), p->alpha, p->beta);
    case QN_MAP_ROUND_E5M2: return clamp(round_to_significant_bits(a, 3, -16), p->alpha, p->beta);
    case QN_MAP_ROUND_HALF: return clamp(round_to_significant_bits(a, 11, -24), p->alpha, p->beta);
    case QN_MAP_TO_LEVEL: return to_level(a, b, c, p->alpha);
    case QN_MAP_FROM_LEVEL: return a == INFINITY ? c : a / p->alpha * (c - b) + b;
    case QN_MAP_LEVEL_SLOPE: return level_slope(a, b, c);
    case QN_MAP_EXP: return qn_ref_exp(a);
    case QN_MAP_TANH: return qn_ref_tanh(a);
    case QN_MAP_ERF: return qn_ref_erf(a);
    case QN_MAP_LEAKY_RELU: return a < 0 ? p->alpha * a : a;
    case QN_MAP_GELU: return normal_cdf(a) * a;
    case QN_MAP_LOG: return qn_ref_log(a);
    case QN_MAP_FLOOR: return p->alpha * floorf(p->alpha * a);
    case QN_MAP_SIN: return qn_ref_sin(a);
    case QN_MAP_COS: return qn_ref_cos(a);
    case QN_MAP_ATAN: return qn_ref_atan(a);
    case QN_MAP_EXPM1: return qn_ref_expm1(a);
    case QN_MAP_LOG1P: return qn_ref_log1p(a);
    case QN_MAP_POW: return qn_ref_pow(a, b);
    case QN_MAP_PRELU: return a < 0 ? a * b : a;
    case QN_MAP_GELU_GRAD: return a * (normal_cdf(b) + QN_NORMAL_PEAK * b * qn_ref_exp(-0.5F * (b * b)));
    case QN_MAP_FMOD: return fmodf(a, b);
    default: return NAN;
    }
}

void qn_ref_map(const qn_map_params *p, qn_map_arguments arg) {
    ref_cursor i = {0};
    do {
        arg.y[i.position] = apply(p, arg.a[i.at[0]], arg.b ? arg.b[i.at[1]] : 0, arg.c ? arg.c[i.at[2]] : 0);
    } while (ref_advance(&i, &p->walk));
}

void qn_ref_mask(const qn_mask_params *p, qn_mask_arguments arg) {
    for (int i = 0; i < p->count; i++) arg.y[i] = arg.mask[i] ? arg.x[i] : 0;
}

void qn_ref_reduce(const qn_reduce_params *p, qn_reduce_arguments arg) {
    ref_cursor kept = {0};
    do {
        ref_cursor summed = {0};
        double sum = 0;
        float magnitudes[2] = {0, 0};
        do {
            const float term = arg.x[kept.at[0] + summed.at[0]];
            sum += term;
            ref_widen_range(magnitudes, fabsf(term));
        } while (ref_advance(&summed, &p->summed));
        arg.y[kept.position] = p->op == QN_REDUCE_ABS_MAX ? magnitudes[1] : (float)(p->factor * sum);
    } while (ref_advance(&kept, &p->kept));
}
