/* observe, update_range, dynamic_range, update_threshold and weight_scale. */
#include <math.h>

#include "cpu/kernel.h"

static void observe_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    (void)context;
    job->level->observe(slice.extremes, job->arg.observe.x + slice.begin, slice.end - slice.begin);
}

static void write_observed(const qn_cpu_job *job, qn_cpu_extremes seen) {
    job->arg.observe.range[0] = seen.least;
    job->arg.observe.range[1] = seen.greatest;
}

static qn_status prepare_observe(qn_cpu_setup *setup) {
    const uint32_t streamed = QN_ARG_BIT(QN_OBSERVE_X);
    qn_cpu_flow flow = qn_cpu_element_flow(setup, observe_slice, setup->call->params.observe.count, 0.3, streamed);
    flow.finish = write_observed;
    return qn_cpu_plan_flow(setup, flow);
}

const qn_cpu_kernel qn_cpu_observe = {prepare_observe, qn_cpu_run_flow};

static void run_update_range(const qn_cpu_job *job) {
    const qn_bounds b = job->params->update_range.bounds;
    const float rate = job->params->update_range.rate;
    const float *seen = job->arg.update_range.seen;
    float *state = job->arg.update_range.state;
    const float seen_low = fminf(fmaxf(fminf(seen[0], b.clip_max), b.clip_min), 0);
    const float seen_high = fmaxf(fminf(fmaxf(seen[1], b.clip_min), b.clip_max), 0);
    const float low = rate == 0 ? fminf(state[0], seen_low) : state[0] + rate * (seen_low - state[0]);
    const float high = rate == 0 ? fmaxf(state[1], seen_high) : state[1] + rate * (seen_high - state[1]);
    const float steps = b.qmax - b.qmin;
    const float scale = high > low ? fmaxf(high / steps - low / steps, QN_SMALLEST_SCALE) : QN_EMPTY_RANGE_SCALE;
    state[0] = low;
    state[1] = high;
    *job->arg.update_range.scale = scale;
    *job->arg.update_range.zero = (int32_t)fminf(fmaxf(rintf(b.qmin - low / scale), b.qmin), b.qmax);
}

const qn_cpu_kernel qn_cpu_update_range = {.run = run_update_range};

static void run_dynamic_range(const qn_cpu_job *job) {
    const float qmax = job->params->dynamic_range.qmax, *seen = job->arg.dynamic_range.seen;
    const float step = (seen[1] - seen[0]) / qmax, scale = step > 0 ? step : 1;
    *job->arg.dynamic_range.scale = scale;
    *job->arg.dynamic_range.zero = (int32_t)fminf(fmaxf(rintf(-seen[0] / scale), 0), qmax);
}

const qn_cpu_kernel qn_cpu_dynamic_range = {.run = run_dynamic_range};

static void slide_window(const qn_cpu_job *job, float *s, float seen) {
    float *history = job->arg.update_threshold.history;
    uint32_t *tally = job->arg.update_threshold.tally;
    const uint32_t size = (uint32_t)job->params->update_threshold.window_size, step = ++*tally;
    const bool greatest_leaves = fabsf(history[step % size] - *s) < 1e-6F;
    history[step % size] = seen;
    if (seen > *s) {
        *s = seen;
    } else if (greatest_leaves) {
        float greatest = 0;
        for (uint32_t i = 0; i < QN_MIN(step, size); i++) greatest = QN_MAX(history[i], greatest);
        *s = greatest;
    }
}

static void run_update_threshold(const qn_cpu_job *job) {
    const qn_update_threshold_params *p = &job->params->update_threshold;
    float *s = job->arg.update_threshold.s;
    const float *seen = job->arg.update_threshold.seen;
    if (p->rule == QN_THRESHOLD_WINDOW) {
        slide_window(job, s, *seen);
    } else if (p->rule == QN_THRESHOLD_AVERAGE) {
        float *weight = job->arg.update_threshold.history, *total = job->arg.update_threshold.tally;
        *weight = p->rate * *weight + 1;
        *total = p->rate * *total + *seen;
        *s = *total / *weight;
    } else {
        for (int i = 0; i < p->count; i++) s[i] = p->rule == QN_THRESHOLD_LATEST ? seen[i] : QN_MAX(seen[i], s[i]);
    }
}

const qn_cpu_kernel qn_cpu_update_threshold = {.run = run_update_threshold};

/* The greatest finite |w[i] + w[i + 1]|, for every even i. */
static float greatest_pair(const qn_cpu_job *job, const float *w, ptrdiff_t length) {
    enum { BLOCK = 256 };
    qn_cpu_extremes seen = {0, 0};
    float sums[BLOCK];
    for (ptrdiff_t first = 0; first < length / 2; first += BLOCK) {
        const ptrdiff_t count = QN_MIN(length / 2 - first, BLOCK);
        for (ptrdiff_t i = 0; i < count; i++) sums[i] = w[2 * (first + i)] + w[2 * (first + i) + 1];
        job->level->observe(&seen, sums, count);
    }
    return fmaxf(-seen.least, seen.greatest);
}

static void weight_scale_slice(const qn_cpu_job *job, const void *context, qn_cpu_slice slice) {
    (void)context;
    const qn_weight_scale_params *p = &job->params->weight_scale;
    const float *w = job->arg.weight_scale.w, *bias = job->arg.weight_scale.bias;
    const float *x_scale = job->arg.weight_scale.x_scale, *slices = job->arg.weight_scale.clip_ratio;
    float *scales = job->arg.weight_scale.scale;
    for (ptrdiff_t row = slice.begin; row < slice.end; row++) {
        qn_cpu_extremes seen = {0, 0};
        job->level->observe(&seen, w + row * p->length, p->length);
        float reach = fmaxf(-seen.least, seen.greatest) * (slices ? slices[row] : 1);
        if (p->pair_step) reach = fmaxf(reach, greatest_pair(job, w + row * p->length, p->length));
        if (p->pair_step == 1) reach = fmaxf(reach, greatest_pair(job, w + row * p->length + 1, p->length - 1));
        const float for_weights = fmaxf(reach / p->qmax, QN_SMALLEST_SCALE);
        const float for_bias = bias ? fabsf(bias[row]) / (*x_scale * p->bias_limit) : 0;
        scales[row] = isfinite(for_bias) && for_bias > for_weights ? for_bias : for_weights;
    }
}

static void run_weight_scale(const qn_cpu_job *job) {
    const qn_weight_scale_params *p = &job->params->weight_scale;
    qn_cpu_run(job, qn_cpu_divide(job->threads, p->rows, 1, 50 + 0.3 * p->length), weight_scale_slice, NULL);
}

const qn_cpu_kernel qn_cpu_weight_scale = {.run = run_weight_scale};
