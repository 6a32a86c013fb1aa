/* Gradients for weights in 16-bit fixed point, against sums in double. */
#include "base/random.h"
#include "device/describe.h"
#include "harness/cpu_levels.h"
#include "harness/launch.h"

typedef struct layer {
    int rows, inputs, outputs;
    int32_t zero;
    float *dy, *dw, *dbias;
    uint8_t *x;
} layer;

static const float x_scale = 0.03F;

static layer draw_layer(int rows, int inputs, int outputs) {
    const layer l = {rows,
                     inputs,
                     outputs,
                     .zero = 100,
                     .dy = qn_test_alloc((size_t)rows * outputs, sizeof(float)),
                     .dw = qn_test_alloc((size_t)outputs * inputs, sizeof(float)),
                     .dbias = qn_test_alloc((size_t)outputs, sizeof(float)),
                     .x = qn_test_alloc((size_t)rows * inputs, 1)};
    for (int i = 0; i < rows * outputs; i++) l.dy[i] = qn_random_uniform(1, 0, (uint64_t)i, -1, 1);
    for (int i = 0; i < rows * inputs; i++) l.x[i] = (uint8_t)qn_random_uniform(2, 0, (uint64_t)i, 0, 255.9F);
    return l;
}

static void launch(const layer *l, const char *level, bool may_round) {
    qn_device *device = qn_test_open_own_level(qn_test_cpu_level(level), 1 + l->rows % 3);
    float scale = x_scale;
    int32_t zero = l->zero;
    device->config.bf16_backward = may_round;
    qn_test_launch(device, QN_KERNEL_CONV_GRAD_WEIGHT,
                   (qn_params){.conv = qn_pointwise_conv(l->rows, l->inputs, l->outputs)},
                   (qn_test_args){l->dw, l->dbias, l->dy, l->x, &scale, &zero});
}

/* The greatest error of a filter, relative to its norm. A filter of zeros, or with a NaN, must be just that. */
static double worst_error(const layer *l) {
    double worst = 0, *sums = qn_test_alloc((size_t)l->inputs, sizeof *sums);
    for (ptrdiff_t out = 0; out < l->outputs; out++) {
        double bias = 0, size = 0, errors = 0, squares = 0;
        memset(sums, 0, sizeof *sums * l->inputs);
        for (ptrdiff_t row = 0; row < l->rows; row++) {
            const double dy = l->dy[row * l->outputs + out];
            for (int in = 0; in < l->inputs; in++) sums[in] += dy * x_scale * (l->x[row * l->inputs + in] - l->zero);
            bias += dy;
            size += fabs(dy);
        }
        for (int in = 0; in < l->inputs; in++) {
            const double got = l->dw[out * l->inputs + in];
            CHECK(isfinite(got) == isfinite(size));
            errors += (got - sums[in]) * (got - sums[in]);
            squares += sums[in] * sums[in];
        }
        if (!isfinite(size)) continue;
        CHECK_THAT(fabs(l->dbias[out] - bias) <= 1e-5 * size, "bias %d is %g, not %g", (int)out, l->dbias[out], bias);
        if (errors > 0) worst = fmax(worst, sqrt(errors / squares));
    }
    return worst;
}

/* Float sums err by less than the lower bound, so it shows that the product was in fixed point. */
static void check_rounded(const layer *l, const char *level) {
    launch(l, level, true);
    const double error = worst_error(l);
    CHECK_THAT(error > 3e-6 && error < 1e-4, "%s: the error is %g", level, error);
}

/* A row is left alone, and panels and tiles are cut short. Then come several blocks of each operand, and two bands. */
QN_TEST(CpuFixedPoint, IsCloseAtEveryEdge) {
    static const int sizes[][3] = {{65, 64, 67}, {66, 416, 64}, {64, 64, 389}, {1031, 64, 64}};
    for (int i = 0; i < QN_COUNTOF(sizes); i++) {
        const layer l = draw_layer(sizes[i][0], sizes[i][1], sizes[i][2]);
        check_rounded(&l, "avx2");
    }
}

QN_TEST(CpuFixedPoint, IsCloseWithVnni) {
    const layer l = draw_layer(67, 160, 67);
    check_rounded(&l, "avx-vnni");
    check_rounded(&l, "avx512-vnni");
}

QN_TEST(CpuFixedPoint, IsOffWhenGradientsMayNotRound) {
    const layer l = draw_layer(65, 64, 64);
    launch(&l, "avx2", false);
    CHECK(worst_error(&l) < 1e-6);
}

/* Without the shifts, the first row would leave the others eight bits, and the error would be above the bound. */
QN_TEST(CpuFixedPoint, KeepsTheDigitsOfSmallRowsAndChannels) {
    static const float sizes[] = {0, 1e-17F, 1e-3F, 1, 1e17F};
    const layer l = draw_layer(256, 64, 70);
    for (int i = 0; i < l.rows * l.outputs; i++) {
        const int row = i / l.outputs;
        l.dy[i] *= sizes[i % QN_COUNTOF(sizes)] * (row == 0 ? 1 : row % 50 == 1 ? 0 : 0.004F);
    }
    check_rounded(&l, "avx2");
}

/* The shifts look at the first 64 channels only. */
QN_TEST(CpuFixedPoint, FindsALoneValueAndPassesOnWhatIsNotFinite) {
    const layer l = draw_layer(300, 64, 70);
    memset(l.dy, 0, sizeof *l.dy * l.rows * l.outputs);
    l.dy[200 * l.outputs + 69] = 0.3F;
    l.dy[201 * l.outputs + 68] = NAN;
    l.dy[202 * l.outputs + 67] = INFINITY;
    check_rounded(&l, "avx2");
}

/* Half of the rows are shifted, so 16 bits for each would carry the sums past 32. */
QN_TEST(CpuFixedPoint, CannotOverflow) {
    layer l = draw_layer(256, 64, 64);
    l.zero = 0;
    memset(l.x, UINT8_MAX, (size_t)l.rows * l.inputs);
    for (int i = 0; i < l.rows * l.outputs; i++) l.dy[i] = i / l.outputs % 2 ? 1.9997F : 0.9997F;
    check_rounded(&l, "avx2");
}
