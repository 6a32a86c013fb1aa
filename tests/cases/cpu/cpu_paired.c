/* The paired product: against ref, and on rows and columns of very different sizes. */
#include <stdatomic.h>

#include "base/random.h"
#include "cpu/paired.h"
#include "device/cases/build.h"
#include "device/describe.h"
#include "harness/cpu_levels.h"
#include "harness/launch.h"
#include "jobs/tools/selftest.h"

static const qn_cpu_paired_routines *real;
static atomic_int paired_calls;

static void count_multiply(const qn_cpu_paired_product *product) {
    paired_calls++;
    real->multiply(product);
}

static qn_device *open_counting(int threads) {
    qn_cpu_level *level = qn_test_alloc(1, sizeof *level);
    qn_cpu_paired_routines *routines = qn_test_alloc(1, sizeof *routines);
    *level = *qn_test_cpu_level("avx2-zen3");
    real = level->paired;
    *routines = (qn_cpu_paired_routines){real->balance, count_multiply};
    level->paired = routines;
    paired_calls = 0;
    return qn_test_open_own_level(level, threads);
}

static void check_case(qn_case c, int threads) {
    qn_kernel_report report;
    CHECK_OK(qn_selftest_cases(&report, open_counting(threads),
                               &(qn_case_list){.kernel = c.kernel, .item = &c, .count = 1}));
    CHECK_THAT(report.failures == 0 && report.values > 0, "%s", report.first_failure);
    CHECK(paired_calls > 0);
}

/* Strips, groups of steps and panels are left over, in one piece or several either way. The last has two bands. */
QN_TEST(CpuPaired, MatchesRef) {
    static const int sizes[][3] = {{49, 128, 129}, {50, 144, 401}, {195, 128, 128}, {51, 176, 530}, {48, 1376, 390}};
    for (int i = 0; i < QN_COUNTOF(sizes); i++) {
        const int m = sizes[i][0], n = sizes[i][1], k = sizes[i][2];
        check_case((qn_case){.kernel = QN_KERNEL_GEMM,
                             .params.gemm = {m, n, k, i & 1, i >> 1 & 1, 1},
                             .omitted = QN_ARG_BIT(QN_GEMM_BIAS),
                             .constant_args = i == 0 ? QN_ARG_BIT(QN_GEMM_B) : 0,
                             .fill = {[QN_GEMM_A] = qn_uniform(-1, 1), [QN_GEMM_B] = qn_uniform(-(i % 2), 1)},
                             .magnitude[QN_GEMM_Y] = sqrt(k)},
                   1 + i % 3);
    }
}

QN_TEST(CpuPaired, GivesTheGradientsOfConvolutions) {
    const qn_case_window strided = {
        3, {17, 14}, .kernel = {3, 2}, .stride = {2, 2}, .dilation = {1, 2}, .pad_before = {1, 2}, .pad_after = {1, 1}};
    const qn_conv_params shapes[] = {
        {qn_case_slide(&strided), 72, 130, 1}, {qn_case_slide(&strided), 64, 128, 1}, qn_pointwise_conv(410, 144, 129)};
    for (int i = 0; i < QN_COUNTOF(shapes); i++) {
        const qn_window *w = &shapes[i].window;
        const double magnitude = sqrt(w->batch * w->out_h * w->out_w);
        const bool on_codes = i % 2 == 0;
        check_case(
            (qn_case){.kernel = QN_KERNEL_CONV_GRAD_WEIGHT,
                      .params.conv = shapes[i],
                      .omitted = on_codes
                                     ? 0
                                     : QN_ARG_BIT(QN_CONV_GRAD_WEIGHT_X_SCALE) | QN_ARG_BIT(QN_CONV_GRAD_WEIGHT_X_ZERO),
                      .fill = {[QN_CONV_GRAD_WEIGHT_DY] = qn_uniform(-1, 1),
                               [QN_CONV_GRAD_WEIGHT_X] = on_codes ? qn_any_bits() : qn_uniform(-1, 1),
                               [QN_CONV_GRAD_WEIGHT_X_SCALE] = qn_uniform(0.002, 0.004),
                               [QN_CONV_GRAD_WEIGHT_X_ZERO] = qn_uniform(0, 255)},
                      .magnitude = {[QN_CONV_GRAD_WEIGHT_DW] = magnitude, [QN_CONV_GRAD_WEIGHT_DBIAS] = magnitude}},
            2);
    }
}

enum { TERMS = 300, OUTPUTS = 128, INPUTS = 128 };

/* [TERMS, lines]: lines of zeros, tiny ones, huge ones, and ones in which a single term stands out. */
static float *draw_lines(int lines, uint64_t seed) {
    static const float sizes[] = {0, 1e-17F, 1e-3F, 1, 1e17F};
    float *x = qn_test_alloc((size_t)TERMS * lines, sizeof *x);
    for (int i = 0; i < TERMS * lines; i++) {
        const int line = i % lines;
        x[i] = sizes[line / 6 % QN_COUNTOF(sizes)] * qn_random_uniform(seed, 0, (uint64_t)i, -0.5F, 1);
        if (line % 3 == 0 && i / lines != line) x[i] *= 1e-3F;
    }
    return x;
}

QN_TEST(CpuPaired, ErrsRelativeToEachRowAndColumn) {
    float *dy = draw_lines(OUTPUTS, 1), *x = draw_lines(INPUTS, 2);
    float *dw = qn_test_alloc((size_t)OUTPUTS * INPUTS, sizeof *dw);
    dy[9 * OUTPUTS + 121] = NAN; /* among zeros, at a step that is not paired */
    qn_test_launch(open_counting(1), QN_KERNEL_CONV_GRAD_WEIGHT,
                   (qn_params){.conv = qn_pointwise_conv(TERMS, INPUTS, OUTPUTS)}, (qn_test_args){dw, NULL, dy, x});
    CHECK(paired_calls > 0);
    for (int i = 0; i < OUTPUTS * INPUTS; i++) {
        double sum = 0, dy_squares = 0, x_squares = 0;
        for (int term = 0; term < TERMS; term++) {
            const double a = dy[term * OUTPUTS + i / INPUTS], b = x[term * INPUTS + i % INPUTS];
            sum += a * b;
            dy_squares += a * a;
            x_squares += b * b;
        }
        CHECK_THAT(isnan(sum) ? isnan(dw[i]) : fabs(dw[i] - sum) <= 1e-5 * sqrt(dy_squares * x_squares),
                   "element %d is %.9g, not %.9g", i, dw[i], sum);
    }
}
