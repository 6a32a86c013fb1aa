/* Pooling of any kind. A thread takes one channel of one pixel, so neighbours read neighbouring channels. */
#ifndef QN_GPU_KERNELS_POOL_H
#define QN_GPU_KERNELS_POOL_H

#include "gpu/kernels/epilogue.h"

/* x, and the forward y, hold floats or codes. */
#define QN_ARGS_pool(OUT, IN, LOCAL, PARAMS) QN_DECLARED(pool, OUT, IN) PARAMS(qn_pool_params)
#define QN_ARGS_pool_grad(OUT, IN, LOCAL, PARAMS) QN_DECLARED(pool_grad, OUT, IN) PARAMS(qn_pool_params)
#define QN_ARGS_qpool(OUT, IN, LOCAL, PARAMS)                                                                          \
    QN_EPILOGUE_LIST(OUT, IN, LOCAL) QN_DECLARED(qpool, OUT, IN) PARAMS(qn_qpool_params)

#ifdef QN_DEVICE_CODE

QN_FUNCTION qn_index qn_pool_outputs(const qn_pool_params *p) {
    return (qn_index)(p->window.batch * p->window.out_h * p->window.out_w * p->channels);
}

QN_FUNCTION float qn_pool_input(const qn_pool_params *p, QN_GLOBAL const qn_u8 *x, qn_index pixel, qn_index channel) {
    const qn_index at = pixel * (qn_index)p->channels + channel;
    return p->on_codes ? (float)x[at] : ((QN_GLOBAL const float *)x)[at];
}

/* Along one axis, how many taps from `start` on lie in [0, extent). */
QN_FUNCTION qn_index qn_taps_within(qn_index start, int taps, int dilation, qn_index extent) {
    qn_index count = 0;
    for (int i = 0; i < taps; i++) count += start + (qn_index)i * (qn_index)dilation < extent ? 1 : 0;
    return count;
}

QN_FUNCTION float qn_mean_divisor(const qn_pool_params *p, qn_place corner) {
    const qn_window *w = &p->window;
    const int padded = p->mode == QN_POOL_MEAN_WITH_PADDING;
    const qn_index top = padded ? (qn_index)w->pad_top : 0, bottom = padded ? (qn_index)w->pad_bottom : 0;
    const qn_index left = padded ? (qn_index)w->pad_left : 0, right = padded ? (qn_index)w->pad_right : 0;
    return (float)(qn_taps_within(corner.y + top, w->kernel_h, w->dilation_h, top + (qn_index)w->in_h + bottom) *
                   qn_taps_within(corner.x + left, w->kernel_w, w->dilation_w, left + (qn_index)w->in_w + right));
}

/* The pixel of the first greatest tap. */
QN_FUNCTION qn_index qn_greatest_pixel(const qn_pool_params *p, QN_GLOBAL const qn_u8 *x, qn_place corner,
                                       qn_index channel) {
    qn_index best = QN_NO_PIXEL;
    float greatest = 0.0F;
    QN_FOR_EACH_TAP (i, j, p->window) {
        const qn_index pixel = qn_pixel_under(&p->window, corner, qn_tap_at(&p->window, i, j));
        if (pixel == QN_NO_PIXEL) continue;
        const float value = qn_pool_input(p, x, pixel, channel);
        if (best != QN_NO_PIXEL && !(value > greatest)) continue;
        best = pixel;
        greatest = value;
    }
    return best;
}

/* Sums each row on its own, which keeps the error of a large window small. */
QN_FUNCTION float qn_window_mean(const qn_pool_params *p, QN_GLOBAL const qn_u8 *x, qn_place corner, qn_index channel) {
    float sum = 0.0F;
    for (qn_index i = 0; i < (qn_index)p->window.kernel_h; i++) {
        float row = 0.0F;
        for (qn_index j = 0; j < (qn_index)p->window.kernel_w; j++) {
            const qn_index pixel = qn_pixel_under(&p->window, corner, qn_tap_at(&p->window, i, j));
            if (pixel != QN_NO_PIXEL) row += qn_pool_input(p, x, pixel, channel);
        }
        sum += row;
    }
    return sum / qn_mean_divisor(p, corner);
}

QN_KERNEL(pool) {
    QN_FOR_EACH (at, qn_pool_outputs(&p)) {
        const qn_index channel = at % (qn_index)p.channels;
        const qn_place corner = qn_corner_of(&p.window, at / (qn_index)p.channels);
        const float value = p.mode == QN_POOL_MAX
                                ? qn_pool_input(&p, x, qn_greatest_pixel(&p, x, corner, channel), channel)
                                : qn_window_mean(&p, x, corner, channel);
        if (p.on_codes)
            y[at] = (qn_u8)value;
        else
            ((QN_GLOBAL float *)y)[at] = value;
    }
}

/* Along one axis, the outputs first to last - 1 are those whose windows span an input. */
typedef struct qn_reach {
    qn_index first, last;
} qn_reach;

QN_FUNCTION qn_reach qn_reach_of(qn_index padded, int taps, int dilation, int stride, int outputs) {
    const qn_index extent = (qn_index)(taps - 1) * (qn_index)dilation;
    qn_reach reach;
    reach.first = padded > extent ? (padded - extent - 1) / (qn_index)stride + 1 : 0;
    reach.last = qn_lesser(padded / (qn_index)stride + 1, (qn_index)outputs);
    return reach;
}

/* Each input gathers from the windows that hold it, so that nothing needs an atomic addition. */
QN_KERNEL(pool_grad) {
    const qn_window *w = &p.window;
    const qn_index channels = (qn_index)p.channels;
    QN_FOR_EACH (at, (qn_index)(w->batch * w->in_h * w->in_w) * channels) {
        const qn_index pixel = at / channels, channel = at % channels;
        const qn_place input = qn_place_of(pixel, w->in_h, w->in_w);
        const qn_index padded_y = input.y + (qn_index)w->pad_top, padded_x = input.x + (qn_index)w->pad_left;
        const qn_reach rows = qn_reach_of(padded_y, w->kernel_h, w->dilation_h, w->stride_h, w->out_h);
        const qn_reach columns = qn_reach_of(padded_x, w->kernel_w, w->dilation_w, w->stride_w, w->out_w);
        float sum = 0.0F;
        for (qn_index row = rows.first; row < rows.last; row++) {
            for (qn_index column = columns.first; column < columns.last; column++) {
                const qn_index down = padded_y - row * (qn_index)w->stride_h;
                const qn_index across = padded_x - column * (qn_index)w->stride_w;
                if (down % (qn_index)w->dilation_h != 0 || across % (qn_index)w->dilation_w != 0) continue;
                const qn_place corner = {input.image, input.y - down, input.x - across};
                const qn_index output = (input.image * (qn_index)w->out_h + row) * (qn_index)w->out_w + column;
                const float gradient = dy[output * channels + channel];
                if (p.mode != QN_POOL_MAX)
                    sum += gradient / qn_mean_divisor(&p, corner);
                else if (qn_greatest_pixel(&p, x, corner, channel) == pixel)
                    sum += gradient;
            }
        }
        dx[at] = sum;
    }
}

QN_KERNEL(qpool) {
    const qn_epilogue epilogue = qn_epilogue_of(p.bounds, *scale, *zero);
    const qn_window *w = &p.pool.window;
    const qn_index channels = (qn_index)p.pool.channels, taps = (qn_index)(w->kernel_h * w->kernel_w);
    const int input_zero = *x_zero;
    const float input_scale = *x_scale, multiplier = qn_divide(input_scale, epilogue.scale * (float)taps);
    qn_range range = {0.0F, 0.0F};
    QN_FOR_EACH (at, qn_pool_outputs(&p.pool)) {
        const qn_index channel = at % channels;
        const qn_place corner = qn_corner_of(w, at / channels);
        if (p.global) {
            qn_u64 codes = 0; /* a large image overflows 32 bits */
            for (qn_index tap = 0; tap < taps; tap++) codes += x[(corner.image * taps + tap) * channels + channel];
            const float sum = (float)((qn_s64)codes - (qn_s64)taps * input_zero);
            y[at] = (qn_u8)qn_code_zero_after(&epilogue, &range, mask, at, sum * multiplier);
            continue;
        }
        float sum = 0.0F;
        QN_FOR_EACH_TAP (i, j, *w) {
            const qn_index pixel = qn_pixel_under(w, corner, qn_tap_at(w, i, j));
            if (pixel != QN_NO_PIXEL) sum += (float)(x[pixel * channels + channel] - input_zero) * input_scale;
        }
        const float t = qn_divide(qn_divide(sum, qn_mean_divisor(&p.pool, corner)), epilogue.scale) + epilogue.zero;
        y[at] = (qn_u8)qn_code_zero_before(&epilogue, &range, mask, at, t);
    }
    qn_store_range(ranges, scratch, range, 1.0F);
}

#endif
#endif
