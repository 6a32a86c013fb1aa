/* The shared cases again, with their inputs' recipes but in random shapes, large enough to cross the cpu back end's
 * tiles, panels, chunks, blocks and slices. QUENCH_CPU_SHAPES sets how many shapes each kernel gets. */
#include <stdio.h>
#include <stdlib.h>

#include "base/random.h"
#include "device/cases/build.h"
#include "harness/cpu_levels.h"
#include "harness/harness.h"
#include "jobs/tools/selftest.h"

typedef struct dice {
    uint64_t seed, throws;
} dice;

static int roll(dice *d, int low, int high) {
    return low + (int)(qn_random_bits(d->seed, 0, d->throws++) % (uint64_t)(high - low + 1));
}

/* Small values are as likely as large ones, and one value in three is a multiple of 16. */
static int roll_size(dice *d, int high) {
    const int most = high >> roll(d, 0, 4), size = roll(d, 1, QN_MAX(most, 1));
    return size > 16 && roll(d, 0, 2) == 0 ? size / 16 * 16 : size;
}

static qn_window roll_window(dice *d, bool for_pooling) {
    qn_case_window w = {.batch = roll_size(d, 12)};
    const bool pointwise = !for_pooling && roll(d, 0, 5) == 0;
    for (int axis = 0; axis < 2; axis++) {
        w.kernel[axis] = pointwise ? 1 : roll(d, 1, 4);
        w.stride[axis] = roll(d, 0, 1) ? 1 : roll(d, 2, 3);
        w.dilation[axis] = for_pooling || roll(d, 0, 3) ? 1 : 2;
        const int most_padding = for_pooling ? w.kernel[axis] - 1 : 3 * roll(d, 0, 1);
        w.pad_before[axis] = roll(d, 0, most_padding);
        w.pad_after[axis] = roll(d, 0, most_padding);
        w.image[axis] = (w.kernel[axis] - 1) * w.dilation[axis] + roll_size(d, 80);
    }
    return qn_case_slide(&w);
}

static double taps_of(const qn_window *w) { return w->kernel_h * w->kernel_w; }
static double pixels_of(const qn_window *w) { return w->batch * w->out_h * w->out_w; }
static double depth_of(const qn_conv_params *p) { return taps_of(&p->window) * p->in_channels / p->groups; }

/* As large as ref can do in a few milliseconds. */
static qn_conv_params roll_conv(dice *d, qn_case *c) {
    for (;;) {
        const int kind = roll(d, 0, 3), groups = kind == 0 ? roll_size(d, 140) : kind == 1 ? roll(d, 2, 4) : 1;
        qn_conv_params p = {roll_window(d, false), groups, groups, groups};
        if (kind != 0) p.in_channels *= roll_size(d, 160 / groups);
        if (kind != 0) p.out_channels *= roll_size(d, 160 / groups);
        const double outputs = pixels_of(&p.window) * p.out_channels;
        const double inputs = (double)p.window.batch * p.window.in_h * p.window.in_w * p.in_channels;
        if (outputs * depth_of(&p) > 3e6 || inputs + outputs > 1e5) continue;
        snprintf(c->name, sizeof c->name, "%d to %d channels in %d groups, %.100s", p.in_channels, p.out_channels,
                 groups, qn_case_window_text(&p.window).text);
        return p;
    }
}

static void reshape_conv(dice *d, qn_case *c) {
    c->params.conv = roll_conv(d, c);
    c->magnitude[QN_CONV_Y] = sqrt(depth_of(&c->params.conv));
}

static void reshape_grad_input(dice *d, qn_case *c) {
    qn_conv_params p = roll_conv(d, c);
    const bool mostly_edges = roll(d, 0, 3) == 0; /* where the taps that miss dy are left out */
    while (mostly_edges && (p.window.out_h * p.window.stride_h > 0.75 * p.window.in_h || p.window.out_w < 8))
        p = roll_conv(d, c);
    c->params.conv = p;
    c->magnitude[QN_CONV_GRAD_INPUT_DX] = sqrt(taps_of(&p.window) * p.out_channels / p.groups);
}

static void reshape_grad_weight(dice *d, qn_case *c) {
    c->params.conv = roll_conv(d, c);
    if (roll(d, 0, 15) == 0) { /* weights so many that the threads divide them */
        const qn_case_window w = {roll(d, 1, 3), {3, 3}, .kernel = {3, 3}, .pad_before = {1, 0}};
        c->params.conv = (qn_conv_params){qn_case_slide(&w), 128, roll(d, 115, 140), 1};
        snprintf(c->name, sizeof c->name, "128 to %d channels", c->params.conv.out_channels);
    }
    c->magnitude[QN_CONV_GRAD_WEIGHT_DW] = c->magnitude[QN_CONV_GRAD_WEIGHT_DBIAS] =
        sqrt(pixels_of(&c->params.conv.window));
}

static void reshape_qconv(dice *d, qn_case *c) {
    const double old_depth = depth_of(&c->params.qconv.conv);
    c->params.qconv.conv = roll_conv(d, c);
    const double shrink = sqrt(old_depth / depth_of(&c->params.qconv.conv)); /* keeps most codes unclamped */
    c->fill[QN_QCONV_X_SCALE].low *= shrink;
    c->fill[QN_QCONV_X_SCALE].high *= shrink;
}

static void reshape_gemm(dice *d, qn_case *c) {
    qn_gemm_params *p = &c->params.gemm;
    p->m = roll_size(d, 200);
    p->n = roll_size(d, 150);
    p->k = roll_size(d, 300);
    if (roll(d, 0, 3) == 0) { /* large enough to be staged, at times in several pieces either way */
        p->m = roll(d, 48, 110);
        p->n = 16 * roll(d, 8, 10);
        p->k = roll(d, 128, 500);
    }
    c->magnitude[QN_GEMM_Y] = sqrt(p->k);
    snprintf(c->name, sizeof c->name, "m %d, n %d, k %d", p->m, p->n, p->k);
}

static void reshape_stack(dice *d, qn_case *c) {
    qn_gemm_stack_params *p = &c->params.gemm_stack;
    p->products = roll(d, 1, 4);
    p->gemm.m = roll_size(d, 150);
    p->gemm.n = roll_size(d, 100);
    p->gemm.k = roll_size(d, 100);
    c->magnitude[QN_GEMM_Y] = sqrt(p->gemm.k);
    snprintf(c->name, sizeof c->name, "%d of m %d, n %d, k %d", p->products, p->gemm.m, p->gemm.n, p->gemm.k);
}

static qn_case_broadcast roll_broadcast(dice *d) {
    qn_case_broadcast shape = {.rank = roll(d, 1, 4)};
    for (int i = 0; i < shape.rank; i++) shape.dim[i] = 1;
    for (int count = 1, target = roll(d, 1, 50000); count < target;) {
        const int factor = roll(d, 2, QN_MIN(9, target / count + 1));
        shape.dim[roll(d, 0, shape.rank - 1)] *= factor;
        count *= factor;
    }
    for (int k = 0; k < 3; k++) shape.along[k] = roll(d, 0, 1) ? (unsigned)roll(d, 0, (1 << shape.rank) - 1) : 0;
    return shape;
}

static qn_walk roll_walk(dice *d, qn_case *c) {
    qn_case_broadcast shape = roll_broadcast(d);
    if (c->in_place) shape.along[c->in_place - QN_MAP_A] = 0;
    const qn_walk walk = qn_case_walk(&shape);
    snprintf(c->name, sizeof c->name, "%.150s", qn_case_walk_text(&walk, 3).text);
    return walk;
}

static void reshape_map(dice *d, qn_case *c) { c->params.map.walk = roll_walk(d, c); }
static void reshape_qbinary(dice *d, qn_case *c) { c->params.qbinary.walk = roll_walk(d, c); }

/* Sums a dense tensor along the axes of one broadcast. */
static void reshape_reduce(dice *d, qn_case *c) {
    const qn_case_broadcast shape = roll_broadcast(d);
    const int summed_axes = roll(d, 0, (1 << shape.rank) - 1);
    qn_reduce_params *p = &c->params.reduce;
    p->kept = p->summed = (qn_walk){.rank = shape.rank};
    double terms = 1;
    for (int axis = shape.rank - 1, stride = 1; axis >= 0; stride *= shape.dim[axis--]) {
        const bool summed = summed_axes >> axis & 1;
        p->kept.dim[axis] = summed ? 1 : shape.dim[axis];
        p->summed.dim[axis] = summed ? shape.dim[axis] : 1;
        p->kept.stride[0][axis] = p->summed.stride[0][axis] = stride;
        terms *= p->summed.dim[axis];
    }
    c->magnitude[QN_REDUCE_Y] = p->factor * sqrt(terms);
    snprintf(c->name, sizeof c->name, "keep %.70s, sum %.70s", qn_case_walk_text(&p->kept, 1).text,
             qn_case_walk_text(&p->summed, 1).text);
}

static void roll_pool(dice *d, qn_case *c, qn_pool_params *p) {
    do {
        p->window = roll_window(d, true);
        p->channels = roll_size(d, 140);
    } while (p->window.batch * p->window.in_h * p->window.in_w * p->channels > 100000);
    snprintf(c->name, sizeof c->name, "mode %d, %d channels, %.100s", p->mode, p->channels,
             qn_case_window_text(&p->window).text);
}

static void reshape_pool(dice *d, qn_case *c) { roll_pool(d, c, &c->params.pool); }

static void reshape_qpool(dice *d, qn_case *c) {
    c->params.qpool.global = false;
    roll_pool(d, c, &c->params.qpool.pool);
}

static void reshape_quantize(dice *d, qn_case *c) {
    qn_quantize_params *p = &c->params.quantize;
    if (p->channels > 1) p->channels = 1 + roll_size(d, 200);
    p->inner = roll(d, 0, 2) ? roll_size(d, 300) : 1;
    p->count = p->channels * p->inner * (1 + roll(d, 0, 80000) / (p->channels * p->inner));
    snprintf(c->name, sizeof c->name, "%d elements, %d channels of %d", p->count, p->channels, p->inner);
}

/* The rows stay, because the case's allowances depend on them. */
static void reshape_batch_norm(dice *d, qn_case *c) {
    qn_batch_norm_params *p = &c->params.batch_norm;
    p->channels = roll(d, 1, QN_MIN(300, 1 + 200000 / p->rows));
    snprintf(c->name, sizeof c->name, "%d rows of %d", p->rows, p->channels);
}

static const struct {
    qn_kernel kernel;
    void (*reshape)(dice *d, qn_case *c);
} families[] = {
    {QN_KERNEL_CONV, reshape_conv},
    {QN_KERNEL_CONV_GRAD_INPUT, reshape_grad_input},
    {QN_KERNEL_CONV_GRAD_WEIGHT, reshape_grad_weight},
    {QN_KERNEL_QCONV, reshape_qconv},
    {QN_KERNEL_GEMM, reshape_gemm},
    {QN_KERNEL_MAP, reshape_map},
    {QN_KERNEL_QBINARY, reshape_qbinary},
    {QN_KERNEL_REDUCE, reshape_reduce},
    {QN_KERNEL_POOL, reshape_pool},
    {QN_KERNEL_POOL_GRAD, reshape_pool},
    {QN_KERNEL_QPOOL, reshape_qpool},
    {QN_KERNEL_QUANTIZE, reshape_quantize},
    {QN_KERNEL_DEQUANTIZE, reshape_quantize},
    {QN_KERNEL_BATCH_NORM, reshape_batch_norm},
    {QN_KERNEL_BATCH_NORM_GRAD, reshape_batch_norm},
    {QN_KERNEL_GEMM_STACK, reshape_stack},
};

static void release_list(void *list) { qn_cases_release(list); }

/* Each level draws shapes of its own, and gives them to the thread counts in turn. */
static void check_shapes(const char *level) {
    static const int threads[] = {1, 2, 3, 7};
    qn_device *devices[QN_COUNTOF(threads)];
    for (int i = 0; i < QN_COUNTOF(threads); i++) devices[i] = qn_test_open_cpu_level(level, threads[i]);
    const char *wanted = getenv("QUENCH_CPU_SHAPES");
    const long shapes = wanted ? strtol(wanted, NULL, 10) : 24;
    CHECK_THAT(shapes > 0, "QUENCH_CPU_SHAPES is '%s', not a positive number", wanted);
    for (int f = 0; f < QN_COUNTOF(families); f++) {
        qn_case_list *models = qn_test_own(qn_test_alloc(1, sizeof *models), release_list);
        CHECK_OK(qn_cases_list(models, families[f].kernel));
        for (long i = 0; i < shapes; i++) {
            dice d = {qn_random_bits(strlen(level) * 256 + (uint64_t)level[0], (uint64_t)f, (uint64_t)i), 0};
            qn_case c = models->item[roll(&d, 0, (int)models->count - 1)];
            families[f].reshape(&d, &c);
            qn_device *device = devices[i % QN_COUNTOF(threads)];
            qn_kernel_report report;
            CHECK_OK(qn_selftest_cases(&report, device, &(qn_case_list){.kernel = c.kernel, .item = &c, .count = 1}));
            CHECK_THAT(report.failures == 0 && report.values > 0, "%s, shape %ld: %s", device->description, i,
                       report.first_failure);
        }
    }
}

#define SHAPES_TEST(identifier, name)                                                                                  \
    QN_TEST(CpuShapesMatchRef, identifier) { check_shapes(name); }
QN_TEST_CPU_LEVELS(SHAPES_TEST)
