/* Kernels that find ranges and derive scales from them. */
#include "ref/epilogue.h"

void qn_ref_observe(const qn_observe_params *p, qn_observe_arguments arg) {
    arg.range[0] = arg.range[1] = 0;
    for (int i = 0; i < p->count; i++) ref_widen_range(arg.range, arg.x[i]);
}

static float moving_average(float old, float seen, float rate) { return old + rate * (seen - old); }

/* Divides each end on its own, because high - low can overflow. */
static float scale_of_range(float low, float high, float steps) {
    return high > low ? fmaxf(high / steps - low / steps, QN_SMALLEST_SCALE) : QN_EMPTY_RANGE_SCALE;
}

static int32_t zero_point_of_range(float low, float scale, qn_bounds b) {
    return (int32_t)ref_saturate(ref_round_half_even(b.qmin - low / scale), b.qmin, b.qmax);
}

void qn_ref_update_range(const qn_update_range_params *p, qn_update_range_arguments arg) {
    const float low = fminf(ref_saturate(arg.seen[0], p->bounds.clip_min, p->bounds.clip_max), 0);
    const float high = fmaxf(ref_saturate(arg.seen[1], p->bounds.clip_min, p->bounds.clip_max), 0);
    arg.state[0] = p->rate == 0 ? fminf(arg.state[0], low) : moving_average(arg.state[0], low, p->rate);
    arg.state[1] = p->rate == 0 ? fmaxf(arg.state[1], high) : moving_average(arg.state[1], high, p->rate);
    *arg.scale = scale_of_range(arg.state[0], arg.state[1], p->bounds.qmax - p->bounds.qmin);
    *arg.zero = zero_point_of_range(arg.state[0], *arg.scale, p->bounds);
}

void qn_ref_dynamic_range(const qn_dynamic_range_params *p, qn_dynamic_range_arguments arg) {
    const float step = (arg.seen[1] - arg.seen[0]) / p->qmax;
    *arg.scale = step > 0 ? step : 1;
    *arg.zero = zero_point_of_range(arg.seen[0], *arg.scale, (qn_bounds){.qmax = p->qmax});
}

static float slide_window(float *history, uint32_t size, uint32_t step, float threshold, float seen) {
    const float old = history[step % size];
    history[step % size] = seen;
    if (seen > threshold) return seen;
    if (!(fabsf(old - threshold) < 1e-6F)) return threshold;
    float greatest = 0;
    for (uint32_t i = 0; i < QN_MIN(step, size); i++)
        if (history[i] > greatest) greatest = history[i];
    return greatest;
}

void qn_ref_update_threshold(const qn_update_threshold_params *p, qn_update_threshold_arguments arg) {
    if (p->rule == QN_THRESHOLD_AVERAGE) {
        float *total = arg.tally;
        *arg.history = p->rate * *arg.history + 1;
        *total = p->rate * *total + *arg.seen;
        *arg.s = *total / *arg.history;
    } else if (p->rule == QN_THRESHOLD_WINDOW) {
        uint32_t *step = arg.tally;
        *arg.s = slide_window(arg.history, (uint32_t)p->window_size, ++*step, *arg.s, *arg.seen);
    } else {
        for (int i = 0; i < p->count; i++)
            if (p->rule == QN_THRESHOLD_LATEST || arg.seen[i] > arg.s[i]) arg.s[i] = arg.seen[i];
    }
}

void qn_ref_weight_scale(const qn_weight_scale_params *p, qn_weight_scale_arguments arg) {
    for (int row = 0; row < p->rows; row++) {
        float magnitudes[2] = {0, 0}, pairs[2] = {0, 0};
        for (int i = 0; i < p->length; i++) ref_widen_range(magnitudes, fabsf(arg.w[row * p->length + i]));
        for (int i = 0; p->pair_step && i + 1 < p->length; i += p->pair_step)
            ref_widen_range(pairs, fabsf(arg.w[row * p->length + i] + arg.w[row * p->length + i + 1]));
        arg.scale[row] = fmaxf(fmaxf(magnitudes[1] * (arg.clip_ratio ? arg.clip_ratio[row] : 1), pairs[1]) / p->qmax,
                               QN_SMALLEST_SCALE);
        if (!arg.bias) continue;
        const float scale_for_bias = fabsf(arg.bias[row]) / (*arg.x_scale * p->bias_limit);
        if (isfinite(scale_for_bias) && scale_for_bias > arg.scale[row]) arg.scale[row] = scale_for_bias;
    }
}
