/* The integer products on several threads. Each thread runs the plain kernel on some of the images or matrices, so the
 * bits do not depend on their number. */
#include "ref/slices.h"

#include "ref/ref.h"

#define LEAST_MULTIPLIES_FOR_A_THREAD 1e6

typedef struct sliced_call {
    const qn_call *call;
    int items, slices;
} sliced_call;

/* Moves an epilogue that observes no range on by that many results. */
static void skip_results(qn_epilogue_arguments *epilogue, int32_t **sums, int64_t count) {
    epilogue->y = (char *)epilogue->y + count * (int64_t)(epilogue->scale ? sizeof(uint8_t) : sizeof(float));
    if (epilogue->mask) epilogue->mask += count;
    if (*sums) *sums += count;
}

static void convolve_images(qn_qconv_params p, qn_qconv_arguments arg, int64_t first, int count) {
    qn_window *w = &p.conv.window;
    w->batch = count;
    arg.x += first * w->in_h * w->in_w * p.conv.in_channels;
    skip_results(&arg.epilogue, &arg.sums, first * w->out_h * w->out_w * p.conv.out_channels);
    qn_ref_qconv(&p, arg);
}

static void multiply_matrices(qn_qmatmul_params p, qn_qmatmul_arguments arg, int64_t first, int count) {
    p.products = count;
    if (!p.shares_a) arg.a += first * p.m * p.k;
    if (!p.shares_b) arg.b += first * p.k * p.n;
    skip_results(&arg.epilogue, &arg.sums, first * p.m * p.n);
    qn_ref_qmatmul(&p, arg);
}

static void run_slice(void *context, int slice) {
    const sliced_call *s = context;
    const qn_arguments arguments = qn_call_addresses(s->call);
    const int64_t first = (int64_t)s->items * slice / s->slices, end = (int64_t)s->items * (slice + 1) / s->slices;
    if (s->call->kernel == QN_KERNEL_QCONV)
        convolve_images(s->call->params.qconv, arguments.qconv, first, (int)(end - first));
    else
        multiply_matrices(s->call->params.qmatmul, arguments.qmatmul, first, (int)(end - first));
}

static double multiplies_of_an_item(const qn_call *call) {
    const qn_conv_params *conv = &call->params.qconv.conv;
    const qn_qmatmul_params *product = &call->params.qmatmul;
    const qn_window *w = &conv->window;
    if (call->kernel == QN_KERNEL_QMATMUL) return (double)product->m * product->n * product->k;
    return (double)w->out_h * w->out_w * conv->out_channels * w->kernel_h * w->kernel_w * conv->in_channels /
           conv->groups;
}

bool qn_ref_run_in_slices(qn_team *team, const qn_call *call) {
    const bool is_conv = call->kernel == QN_KERNEL_QCONV;
    if ((!is_conv && call->kernel != QN_KERNEL_QMATMUL) || call->arg[QN_EPILOGUE_RANGE].buffer) return false;
    sliced_call s = {call, is_conv ? call->params.qconv.conv.window.batch : call->params.qmatmul.products, 0};
    const double worthwhile = s.items * multiplies_of_an_item(call) / LEAST_MULTIPLIES_FOR_A_THREAD;
    s.slices = (int)QN_MIN((double)QN_MIN(qn_team_size(team), s.items), worthwhile);
    if (s.slices > 1) qn_team_run(team, s.slices, run_slice, &s);
    return s.slices > 1;
}
