#include "cpu/paired_gradient.h"

#include <string.h>

qn_status qn_cpu_plan_paired_gradient(qn_cpu_large_gemm **out, qn_cpu_setup *setup) {
    enum { FEWEST_INPUTS = 64, FEWEST_OUTPUTS = 128 }; /* with fewer, gathering x costs more than pairing saves */
    const qn_conv_params *conv = &setup->call->params.conv;
    const qn_window *w = &conv->window;
    const qn_gemm_params product = {conv->out_channels, w->kernel_h * w->kernel_w * (conv->in_channels / conv->groups),
                                    w->batch * w->out_h * w->out_w, .transpose_a = true, .alpha = 1};
    *out = NULL;
    if (conv->groups > 1 || conv->in_channels < FEWEST_INPUTS || conv->out_channels < FEWEST_OUTPUTS) return QN_OK;
    if (!qn_cpu_suits_paired(setup->level, &product)) return QN_OK;
    return qn_cpu_plan_large_gemm(out, setup, &product, QN_CONV_GRAD_WEIGHT_X, true);
}

/* `count` channels of x from element `at` on. It fetches the same ones of a pixel that is soon to come. */
static void read_channels(const qn_cpu_job *job, float *values, ptrdiff_t at, int count) {
    enum { PIXELS_AHEAD = 8 };
    const qn_conv_grad_weight_arguments *arg = &job->arg.conv_grad_weight;
    const qn_window *w = &job->params->conv.window;
    const ptrdiff_t channels = job->params->conv.in_channels, size = arg->x_scale ? 1 : sizeof(float);
    const ptrdiff_t later = at + PIXELS_AHEAD * channels * w->stride_w;
    const char *x = arg->x;
    if (later < channels * w->batch * w->in_h * w->in_w) qn_cpu_fetch(x + later * size, (size_t)(count * size));
    if (arg->x_scale)
        job->level->dequantize(values, x + at, QN_CODE_U8, count, *arg->x_scale, *arg->x_zero);
    else
        memcpy(values, x + at * size, (size_t)(count * size));
}

static void make_patch(const qn_cpu_job *job, float *values, int pixel, int first, int count) {
    const qn_window *w = &job->params->conv.window;
    const int channels = job->params->conv.in_channels, image_row = pixel / w->out_w;
    const ptrdiff_t image = image_row / w->out_h;
    const ptrdiff_t top = (ptrdiff_t)(image_row % w->out_h) * w->stride_h - w->pad_top;
    const ptrdiff_t left = (ptrdiff_t)(pixel % w->out_w) * w->stride_w - w->pad_left;
    for (int tap = first / channels, channel = first % channels; count > 0; tap++, channel = 0) {
        const ptrdiff_t row = top + (ptrdiff_t)(tap / w->kernel_w) * w->dilation_h;
        const ptrdiff_t column = left + (ptrdiff_t)(tap % w->kernel_w) * w->dilation_w;
        const int run = QN_MIN(channels - channel, count);
        if (row >= 0 && row < w->in_h && column >= 0 && column < w->in_w)
            read_channels(job, values, ((image * w->in_h + row) * w->in_w + column) * channels + channel, run);
        else
            memset(values, 0, sizeof *values * run);
        values += run;
        count -= run;
    }
}

void qn_cpu_run_paired_gradient(const qn_cpu_job *job, qn_cpu_large_gemm *plan) {
    const qn_conv_grad_weight_arguments *arg = &job->arg.conv_grad_weight;
    qn_cpu_run_large_gemm(job, plan,
                          (qn_cpu_gemm_operands){arg->dw, arg->dy, .make_b = make_patch, .row_sums = arg->dbias});
}
