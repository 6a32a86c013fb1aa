/* Convolution: in float, its two gradients, and on integers. */
#include "ref/epilogue.h"
#include "ref/indexing.h"

/* The gradients sum this many neighbouring input channels at a time, which keeps their reads contiguous. The integer
 * form sums as many output channels, which share the work of finding each tap. */
enum { CHANNEL_BLOCK = 64 };

static int group_inputs(const qn_conv_params *p) { return p->in_channels / p->groups; }
static int group_outputs(const qn_conv_params *p) { return p->out_channels / p->groups; }

/* The first input channel that an output channel reads. */
static int first_input(const qn_conv_params *p, int out_channel) {
    return out_channel / group_outputs(p) * group_inputs(p);
}

/* Where the weights of tap (i, j) of an output channel start. */
static int64_t weights_at(const qn_conv_params *p, int out_channel, int i, int j) {
    return (((int64_t)out_channel * p->window.kernel_h + i) * p->window.kernel_w + j) * group_inputs(p);
}

static double float_window_sum(const qn_conv_params *p, const float *x, const float *w, ref_pixel output, int channel) {
    const int first = first_input(p, channel), depth = group_inputs(p);
    double sum = 0;
    for (int i = 0; i < p->window.kernel_h; i++) {
        for (int j = 0; j < p->window.kernel_w; j++) {
            const int64_t pixel = ref_input_index(&p->window, ref_tap(&p->window, output, i, j));
            if (pixel < 0) continue;
            const float *inputs = x + pixel * p->in_channels + first, *weights = w + weights_at(p, channel, i, j);
            for (int c = 0; c < depth; c++) sum += (double)inputs[c] * weights[c];
        }
    }
    return sum;
}

void qn_ref_conv(const qn_conv_params *p, qn_conv_arguments arg) {
    for (int pixel = 0; pixel < ref_output_pixels(&p->window); pixel++) {
        const ref_pixel output = ref_pixel_at(pixel, p->window.out_h, p->window.out_w);
        for (int channel = 0; channel < p->out_channels; channel++) {
            const double sum = float_window_sum(p, arg.x, arg.w, output, channel);
            *arg.y++ = (float)(sum + (arg.bias ? arg.bias[channel] : 0));
        }
    }
}

/* The output pixel whose tap (i, j) is that input pixel, or -1 if there is none. */
static int64_t output_reading(const qn_window *w, ref_pixel input, int i, int j) {
    const int down = input.row + w->pad_top - i * w->dilation_h,
              across = input.column + w->pad_left - j * w->dilation_w;
    if (down < 0 || across < 0 || down % w->stride_h || across % w->stride_w) return -1;
    const int row = down / w->stride_h, column = across / w->stride_w;
    return row < w->out_h && column < w->out_w ? ((int64_t)input.image * w->out_h + row) * w->out_w + column : -1;
}

/* The gradient of channels `first` to `first + count - 1` of one group, at one input pixel. */
static void input_gradient_block(float *dx, const qn_conv_params *p, const float *dy, const float *w, ref_pixel input,
                                 int group, int first, int count) {
    const int first_output = group * group_outputs(p), end_output = first_output + group_outputs(p);
    double sum[CHANNEL_BLOCK] = {0};
    for (int i = 0; i < p->window.kernel_h; i++) {
        for (int j = 0; j < p->window.kernel_w; j++) {
            const int64_t pixel = output_reading(&p->window, input, i, j);
            if (pixel < 0) continue;
            for (int channel = first_output; channel < end_output; channel++) {
                const double gradient = dy[pixel * p->out_channels + channel];
                const float *weights = w + weights_at(p, channel, i, j) + first;
                for (int c = 0; c < count; c++) sum[c] += gradient * weights[c];
            }
        }
    }
    for (int c = 0; c < count; c++) dx[c] = (float)sum[c];
}

void qn_ref_conv_grad_input(const qn_conv_params *p, qn_conv_grad_input_arguments arg) {
    for (int pixel = 0; pixel < ref_input_pixels(&p->window); pixel++) {
        const ref_pixel input = ref_pixel_at(pixel, p->window.in_h, p->window.in_w);
        for (int group = 0; group < p->groups; group++) {
            for (int first = 0; first < group_inputs(p); first += CHANNEL_BLOCK) {
                const int count = QN_MIN(CHANNEL_BLOCK, group_inputs(p) - first);
                input_gradient_block(arg.dx, p, arg.dy, arg.w, input, group, first, count);
                arg.dx += count;
            }
        }
    }
}

/* The gradient of weights `first` to `first + count - 1` of tap (i, j) of one output channel. */
static void weight_gradient_block(const qn_conv_params *p, qn_conv_grad_weight_arguments arg, int channel, int i, int j,
                                  int first, int count) {
    const qn_window *window = &p->window;
    const float *reals = arg.x;
    const uint8_t *codes = arg.x;
    const int first_channel = first_input(p, channel) + first;
    double sum[CHANNEL_BLOCK] = {0};
    for (int output = 0; output < ref_output_pixels(window); output++) {
        const ref_pixel tap = ref_tap(window, ref_pixel_at(output, window->out_h, window->out_w), i, j);
        const int64_t pixel = ref_input_index(window, tap);
        if (pixel < 0) continue;
        const int64_t at = pixel * p->in_channels + first_channel;
        const double gradient = arg.dy[output * p->out_channels + channel];
        if (arg.x_scale)
            for (int c = 0; c < count; c++) sum[c] += gradient * (codes[at + c] - *arg.x_zero);
        else
            for (int c = 0; c < count; c++) sum[c] += gradient * reals[at + c];
    }
    float *dw = arg.dw + weights_at(p, channel, i, j) + first;
    for (int c = 0; c < count; c++) dw[c] = (float)(arg.x_scale ? sum[c] * *arg.x_scale : sum[c]);
}

void qn_ref_conv_grad_weight(const qn_conv_params *p, qn_conv_grad_weight_arguments arg) {
    for (int channel = 0; channel < p->out_channels; channel++) {
        for (int i = 0; i < p->window.kernel_h; i++)
            for (int j = 0; j < p->window.kernel_w; j++)
                for (int first = 0; first < group_inputs(p); first += CHANNEL_BLOCK)
                    weight_gradient_block(p, arg, channel, i, j, first, QN_MIN(CHANNEL_BLOCK, group_inputs(p) - first));
        if (!arg.dbias) continue;
        double sum = 0;
        for (int pixel = 0; pixel < ref_output_pixels(&p->window); pixel++)
            sum += arg.dy[pixel * p->out_channels + channel];
        arg.dbias[channel] = (float)sum;
    }
}

/* A code less its zero point fits 16 bits, in which compilers vectorize this. Unsigned sums are modulo 2^32, as the
 * contract has them. */
static uint32_t sum_products(const uint8_t *inputs, int16_t zero, const int8_t *weights, int count) {
    uint32_t sum = 0;
    for (int c = 0; c < count; c++) sum += (uint32_t)((int16_t)(inputs[c] - zero) * weights[c]);
    return sum;
}

/* Output channels `first` to `first + count - 1` of one pixel. Padding holds the zero point, so it adds nothing. */
static void integer_window_sums(uint32_t *sums, const qn_conv_params *p, const qn_qconv_arguments *arg,
                                ref_pixel output, int first, int count) {
    const int depth = group_inputs(p), outputs = group_outputs(p);
    const int64_t filter = weights_at(p, 1, 0, 0);
    const int16_t zero = (int16_t)*arg->x_zero;
    for (int k = 0; k < count; k++) sums[k] = (uint32_t)(arg->bias ? arg->bias[first + k] : 0);
    for (int i = 0; i < p->window.kernel_h; i++) {
        for (int j = 0; j < p->window.kernel_w; j++) {
            const int64_t pixel = ref_input_index(&p->window, ref_tap(&p->window, output, i, j));
            if (pixel < 0) continue;
            const uint8_t *inputs = arg->x + pixel * p->in_channels + first_input(p, first);
            const int8_t *weights = arg->w + weights_at(p, first, i, j);
            if (depth == 1 && outputs == 1) { /* depthwise */
                for (int k = 0; k < count; k++) sums[k] += sum_products(inputs + k, zero, weights + k * filter, 1);
                continue;
            }
            for (int k = 0, left_in_group = outputs - first % outputs; k < count; k++) {
                sums[k] += sum_products(inputs, zero, weights + k * filter, depth);
                if (--left_in_group == 0) inputs += depth, left_in_group = outputs;
            }
        }
    }
}

static float requantize(int32_t sum, float unit, float output_scale) { return (float)sum * (unit / output_scale); }

void qn_ref_qconv(const qn_qconv_params *p, qn_qconv_arguments arg) {
    const qn_conv_params *conv = &p->conv;
    const float x_scale = *arg.x_scale;
    uint32_t sums[CHANNEL_BLOCK];
    const bool to_codes = arg.epilogue.scale != NULL;
    const ref_epilogue epilogue =
        to_codes ? qn_ref_epilogue_begin(arg.epilogue, p->bounds, QN_CODE_U8) : (ref_epilogue){0};
    int64_t index = 0;
    for (int pixel = 0; pixel < ref_output_pixels(&conv->window); pixel++) {
        const ref_pixel output = ref_pixel_at(pixel, conv->window.out_h, conv->window.out_w);
        for (int channel = 0; channel < conv->out_channels; channel++, index++) {
            if (channel % CHANNEL_BLOCK == 0)
                integer_window_sums(sums, conv, &arg, output, channel,
                                    QN_MIN(CHANNEL_BLOCK, conv->out_channels - channel));
            const int32_t sum = (int32_t)sums[channel % CHANNEL_BLOCK];
            const float unit = x_scale * arg.w_scale[p->per_channel ? channel : 0];
            if (arg.sums) arg.sums[index] = sum;
            if (to_codes)
                qn_ref_epilogue_zero_after(&epilogue, index, requantize(sum, unit, epilogue.scale));
            else
                ((float *)arg.epilogue.y)[index] = (float)sum * unit;
        }
    }
    qn_ref_epilogue_end(&epilogue);
}
