/* Known answers for the float kernels, worked out by hand. */
#include "harness/launch.h"

QN_DEVICE_TEST(FloatKernels, CopyMaskAndReduce) {
    qn_device *device = qn_test_open_device(device_name);
    float x[] = {1, 2, 3, 4, 5, 6}, y[7] = {0, 0, 0, -1};
    qn_test_launch(device, QN_KERNEL_COPY, (qn_params){.copy = {{2, {2, 3}, {{1, 2}, {4, 1}}}, sizeof(float)}},
                   (qn_test_args){y, x});
    CHECK_VALUES(y, 1, 3, 5, -1, 2, 4, 6);
    qn_test_launch(device, QN_KERNEL_MASK, (qn_params){.mask = {3}},
                   (qn_test_args){y, FLOATS(NAN, 2, 3), BYTES(0, 1, 0)});
    CHECK_VALUES(y, 0, 2, 0);
    qn_test_launch(device, QN_KERNEL_REDUCE,
                   (qn_params){.reduce = {{1, {3}, {{1}}}, {1, {2}, {{3}}}, 0.5F, QN_REDUCE_SUM}},
                   (qn_test_args){y, x});
    CHECK_VALUES(y, 2.5, 3.5, 4.5);
}

QN_DEVICE_TEST(FloatKernels, EveryMapOperation) {
    float a[] = {-4, 1, 4, NAN}, b[] = {-2, 0.25F, 2, 1}, c[] = {10}, y[4] = {0};
    const struct {
        int operands;
        double y[3], for_nan;
    } answers[QN_MAP_COUNT] = {
        [QN_MAP_AFFINE] = {1, {-0.5, 0.75, 1.5}, NAN},
        [QN_MAP_CLIP] = {1, {0.25, 0.5, 0.5}, NAN},
        [QN_MAP_SQRT] = {1, {NAN, 1, 2}, NAN},
        [QN_MAP_SIGMOID] = {1, {0.01798621, 0.73105858, 0.98201379}, NAN},
        [QN_MAP_HARD_SIGMOID] = {1, {0, 0.75, 1}, NAN},
        [QN_MAP_HARD_SWISH] = {1, {0, 0.75, 4}, NAN},
        [QN_MAP_ADD] = {2, {-6, 1.25, 6}, NAN},
        [QN_MAP_SUB] = {2, {-2, 0.75, 2}, NAN},
        [QN_MAP_MUL] = {2, {8, 0.25, 8}, NAN},
        [QN_MAP_DIV] = {2, {2, 4, 2}, NAN},
        [QN_MAP_BLEND] = {2, {-2, 0.375, 2}, NAN},
        [QN_MAP_CLIP_GRAD] = {2, {0, 0, 0}, 0},
        [QN_MAP_SIGMOID_GRAD] = {2, {-0.41997434, 0.24613408, 0.41997434}, NAN},
        [QN_MAP_HARD_SIGMOID_GRAD] = {2, {0, 0.25, 0}, NAN},
        [QN_MAP_HARD_SWISH_GRAD] = {2, {0, 0.625, 4}, NAN},
        [QN_MAP_MUL_ADD] = {3, {18, 10.25, 18}, NAN},
        [QN_MAP_DIVIDE_BY] = {1, {-16, 4, 16}, NAN},
        [QN_MAP_LEVELS] = {2, {0.5 + 0x1p-22, 1, 0.5}, NAN}, /* -2 + 1e-6 rounds to -2 + 2^-20 */
        [QN_MAP_LEVELS_CLIPPED] = {2, {0.25 + 0x1p-23, 0.25, 0.25}, NAN},
        [QN_MAP_ROUND_EVEN] = {1, {0.25, 0.5, 0.5}, NAN},
        [QN_MAP_ROUND_AWAY] = {1, {0.25, 0.5, 0.5}, NAN},
        [QN_MAP_ROUND_E4M3] = {1, {0.25, 0.5, 0.5}, NAN},
        [QN_MAP_ROUND_E5M2] = {1, {0.25, 0.5, 0.5}, NAN},
        [QN_MAP_ROUND_HALF] = {1, {0.25, 0.5, 0.5}, NAN},
        [QN_MAP_TO_LEVEL] = {3, {0, 0, 0}, NAN},
        [QN_MAP_FROM_LEVEL] = {3, {-194, 39.25, 130}, NAN},
        [QN_MAP_LEVEL_SLOPE] = {3, {0, 1 / 9.75F, 0.125}, 0},
        [QN_MAP_EXP] = {1, {0.018315639, 2.718281828, 54.59815003}, NAN},
        [QN_MAP_TANH] = {1, {-0.9993293, 0.76159416, 0.9993293}, NAN},
        [QN_MAP_ERF] = {1, {-0.99999998, 0.84270079, 0.99999998}, NAN},
        [QN_MAP_LEAKY_RELU] = {1, {-1, 1, 4}, NAN},
        [QN_MAP_GELU] = {1, {-0.00012668497, 0.84134475, 3.99987332}, NAN},
        [QN_MAP_LOG] = {1, {NAN, 0, 1.38629436}, NAN},
        [QN_MAP_FLOOR] = {1, {-0.25, 0, 0.25}, NAN},
        [QN_MAP_SIN] = {1, {0.7568025, 0.84147098, -0.7568025}, NAN},
        [QN_MAP_COS] = {1, {-0.65364362, 0.54030231, -0.65364362}, NAN},
        [QN_MAP_ATAN] = {1, {-1.32581766, 0.78539816, 1.32581766}, NAN},
        [QN_MAP_EXPM1] = {1, {-0.98168436, 1.71828183, 53.59815003}, NAN},
        [QN_MAP_LOG1P] = {1, {NAN, 0.69314718, 1.60943791}, NAN},
        [QN_MAP_POW] = {2, {0.0625, 1, 16}, NAN},
        [QN_MAP_PRELU] = {2, {8, 1, 4}, NAN},
        [QN_MAP_GELU_GRAD] = {2, {0.3409272, 0.69537335, 4.3409272}, NAN},
        [QN_MAP_FMOD] = {2, {0, 0, 0}, NAN},
    };
    qn_device *device = qn_test_open_device(device_name);
    qn_map_params p = {{1, {4}, {{1}, {1}, {0}}}, 0, 0.25F, 0.5F};
    for (p.op = 0; p.op < QN_MAP_COUNT; p.op++) {
        const int operands = answers[p.op].operands;
        const double *expected = answers[p.op].y;
        const bool is_series = p.op == QN_MAP_SIGMOID || p.op == QN_MAP_SIGMOID_GRAD || p.op == QN_MAP_TANH ||
                               p.op == QN_MAP_ERF || p.op == QN_MAP_GELU || p.op == QN_MAP_GELU_GRAD ||
                               (p.op >= QN_MAP_SIN && p.op <= QN_MAP_LOG1P);
        const double tolerance = is_series ? 5e-7 : 0;
        qn_test_launch(device, QN_KERNEL_MAP, (qn_params){.map = p},
                       (qn_test_args){y, a, operands > 1 ? b : NULL, operands > 2 ? c : NULL});
        CHECK_VALUES_NEAR(y, tolerance, expected[0], expected[1], expected[2], answers[p.op].for_nan);
    }
    qn_test_launch(device, QN_KERNEL_MAP, (qn_params){.map = {p.walk, QN_MAP_CLIP_GRAD, -2, 2}},
                   (qn_test_args){y, a, b});
    CHECK_VALUES(y, 0, 1, 0, NAN);
}

/* ONNX Runtime 1.26.0 gave these bits for Sigmoid. */
QN_DEVICE_TEST(FloatKernels, SigmoidGivesTheRuntimesBits) {
    float x[] = {-INFINITY, -17, -11.5F, -3.3F, -0.7F, 0, 0.1F, 2.7F, 9.25F, 30}, y[10] = {0};
    qn_test_launch(qn_test_open_device(device_name), QN_KERNEL_MAP,
                   (qn_params){.map = {.walk = {1, {10}, {{1}}}, .op = QN_MAP_SIGMOID}}, (qn_test_args){y, x});
    CHECK_VALUES(y, 0x0p+0, 0x1.8p-24, 0x1.54p-17, 0x1.23662p-5, 0x1.53c698p-2, 0x1p-1, 0x1.0cca12p-1, 0x1.dfc1f4p-1,
                 0x1.fff368p-1, 0x1p+0);
}

QN_DEVICE_TEST(FloatKernels, Gemm) {
    qn_device *device = qn_test_open_device(device_name);
    float y[4] = {0};
    qn_test_launch(device, QN_KERNEL_GEMM, (qn_params){.gemm = {2, 2, 3, false, false, 1}},
                   (qn_test_args){y, FLOATS(1, 2, 3, 4, 5, 6), FLOATS(7, 8, 9, 10, 11, 12)});
    CHECK_VALUES(y, 58, 64, 139, 154);
    qn_test_launch(device, QN_KERNEL_GEMM, (qn_params){.gemm = {2, 2, 3, true, true, 0.5F}},
                   (qn_test_args){y, FLOATS(1, 4, 2, 5, 3, 6), FLOATS(7, 9, 11, 8, 10, 12), FLOATS(1, -1)});
    CHECK_VALUES(y, 30, 31, 70.5, 76);
}

/* A 3 x 3 image under a 2 x 2 window with stride 2, padded above and to the left: the windows hold 1, 2, 2, 4 taps. */
static const qn_window corner_padded = {1, 3, 3, 2, 2, 2, 2, 2, 2, 1, 1, .pad_top = 1, .pad_left = 1};

QN_DEVICE_TEST(FloatKernels, ConvolutionAndItsGradients) {
    qn_device *device = qn_test_open_device(device_name);
    const qn_params params = {.conv = {corner_padded, 1, 1, 1}};
    float x[] = {1, 2, 3, 4, 5, 6, 7, 8, 9}, w[] = {1, 2, 3, 4}, dy[] = {1, -1, 2, 3}, out[9] = {0}, dbias[1] = {0};
    qn_test_launch(device, QN_KERNEL_CONV, params, (qn_test_args){out, x, w, FLOATS(0.5F)});
    CHECK_VALUES(out, 4.5, 18.5, 36.5, 77.5);
    qn_test_launch(device, QN_KERNEL_CONV_GRAD_INPUT, params, (qn_test_args){out, dy, w});
    CHECK_VALUES(out, 4, -3, -4, 4, 3, 6, 8, 9, 12);
    qn_test_launch(device, QN_KERNEL_CONV_GRAD_WEIGHT, params, (qn_test_args){out, dbias, dy, x});
    CHECK_VALUES(out, 15, 26, 22, 39);
    CHECK_VALUES(dbias, 5);
    qn_test_launch(device, QN_KERNEL_CONV_GRAD_WEIGHT, params,
                   (qn_test_args){out, NULL, dy, BYTES(5, 7, 9, 11, 13, 15, 17, 19, 21), FLOATS(0.25F), INT32S(3)});
    CHECK_VALUES(out, 7.5, 13, 11, 19.5);
}

QN_DEVICE_TEST(FloatKernels, GroupedDilatedConvolutionAndItsGradients) {
    qn_device *device = qn_test_open_device(device_name);
    /* One window over the first and last of three pixels; two groups of two channels in, one out. */
    const qn_params params = {.conv = {{1, 1, 3, 1, 1, 1, 2, 1, 1, 1, 2, 0, 0, 0, 0}, 4, 2, 2}};
    float x[] = {1, 2, 3, 4, 99, 99, 99, 99, 5, 6, 7, 8}, w[] = {1, 2, 3, 4, -1, 0, 2, 1}, dy[] = {2, -1},
          out[12] = {0};
    qn_test_launch(device, QN_KERNEL_CONV, params, (qn_test_args){out, x, w});
    CHECK_VALUES(out, 44, 19);
    qn_test_launch(device, QN_KERNEL_CONV_GRAD_INPUT, params, (qn_test_args){out, dy, w});
    CHECK_VALUES(out, 2, 4, 1, 0, 0, 0, 0, 0, 6, 8, -2, -1);
    qn_test_launch(device, QN_KERNEL_CONV_GRAD_WEIGHT, params, (qn_test_args){out, NULL, dy, x});
    CHECK_VALUES(out, 2, 4, 10, 12, -3, -4, -7, -8);
}

QN_DEVICE_TEST(FloatKernels, PoolingAndItsGradient) {
    qn_device *device = qn_test_open_device(device_name);
    float x[] = {-1, -2, -2, -4, -8, -5, -7, -5, -6}, dy[] = {4, 8, 12, 16}, out[9] = {0};
    qn_params params = {.pool = {corner_padded, 1, QN_POOL_MAX, false}};
    qn_test_launch(device, QN_KERNEL_POOL, params, (qn_test_args){out, x});
    CHECK_VALUES(out, -1, -2, -4, -5);
    qn_test_launch(device, QN_KERNEL_POOL_GRAD, params, (qn_test_args){out, dy, x});
    CHECK_VALUES(out, 4, 8, 0, 12, 0, 16, 0, 0, 0);

    params.pool.mode = QN_POOL_MEAN;
    qn_test_launch(device, QN_KERNEL_POOL, params, (qn_test_args){out, x});
    CHECK_VALUES(out, -1, -2, -5.5, -6);
    qn_test_launch(device, QN_KERNEL_POOL_GRAD, params, (qn_test_args){out, dy});
    CHECK_VALUES(out, 4, 4, 4, 6, 4, 4, 6, 4, 4);

    params.pool.mode = QN_POOL_MEAN_WITH_PADDING;
    qn_test_launch(device, QN_KERNEL_POOL, params, (qn_test_args){out, x});
    CHECK_VALUES(out, -0.25, -1, -2.75, -6);
    /* Without the padding, the last windows reach past the image, and what lies there does not count. */
    params.pool.window.pad_top = params.pool.window.pad_left = 0;
    qn_test_launch(device, QN_KERNEL_POOL, params, (qn_test_args){out, x});
    CHECK_VALUES(out, -3.75, -3.5, -6, -6);

    uint8_t codes[4] = {0};
    qn_test_launch(device, QN_KERNEL_POOL, (qn_params){.pool = {corner_padded, 1, QN_POOL_MAX, true}},
                   (qn_test_args){codes, BYTES(0, 200, 3, 4, 5, 255, 7, 8, 9)});
    CHECK_VALUES(codes, 0, 200, 7, 255);
}

QN_DEVICE_TEST(FloatKernels, BatchNormAndItsGradient) {
    qn_device *device = qn_test_open_device(device_name);
    /* Both channels have variance 3, so with epsilon 1 the deviation is 2. */
    const qn_params params = {.batch_norm = {4, 2, 1, 0.75F}};
    float x[] = {0, 10, 0, 10, 0, 10, 4, 6}, gamma[] = {2, -1}, out[8] = {0}, mean[2] = {0}, inv_std[2] = {0};
    float running_mean[] = {5, 1}, running_variance[] = {7, 3}, dgamma[2] = {0}, dbeta[2] = {0};
    qn_test_launch(device, QN_KERNEL_BATCH_NORM, params,
                   (qn_test_args){out, mean, inv_std, running_mean, running_variance, x, gamma, FLOATS(1, 0)});
    CHECK_VALUES_NEAR(out, 2e-6, 0, -0.5, 0, -0.5, 0, -0.5, 4, 1.5);
    CHECK_VALUES_NEAR(mean, 2e-6, 1, 9);
    CHECK_VALUES_NEAR(inv_std, 2e-6, 0.5, 0.5);
    CHECK_VALUES_NEAR(running_mean, 2e-6, 4, 3);
    CHECK_VALUES_NEAR(running_variance, 2e-6, 6, 3);
    qn_test_launch(device, QN_KERNEL_BATCH_NORM_GRAD, params,
                   (qn_test_args){out, dgamma, dbeta, FLOATS(4, 0, 0, 0, 0, 0, 0, 8), x, gamma, mean, inv_std});
    CHECK_VALUES_NEAR(out, 4e-6, 2.75, 0.25, -1.25, 0.25, -1.25, 0.25, -0.25, -0.75);
    CHECK_VALUES_NEAR(dgamma, 4e-6, -2, -12);
    CHECK_VALUES_NEAR(dbeta, 4e-6, 4, 8);
}

QN_DEVICE_TEST(FloatKernels, SoftmaxAndCrossEntropy) {
    qn_device *device = qn_test_open_device(device_name);
    float y[6] = {0}, loss[2] = {0};
    int32_t rank[2] = {0};
    qn_test_launch(device, QN_KERNEL_SOFTMAX, (qn_params){.softmax = {1, 3, 2, false}},
                   (qn_test_args){y, FLOATS(0, 1000, logf(3), 1000, -INFINITY, -1000)});
    CHECK_VALUES_NEAR(y, 2e-7, 0.25, 0.5, 0.75, 0.5, 0, 0);
    for (int inner = 1; inner <= 2; inner++) {
        qn_test_launch(device, QN_KERNEL_SOFTMAX, (qn_params){.softmax = {2 / inner, 3, inner, false}},
                       (qn_test_args){y, FLOATS(-INFINITY, -INFINITY, -INFINITY, -INFINITY, -INFINITY, -INFINITY)});
        CHECK_VALUES(y, 0, 0, 0, 0, 0, 0);
    }

    qn_test_launch(device, QN_KERNEL_CROSS_ENTROPY, (qn_params){.cross_entropy = {2, 3, false, 0}},
                   (qn_test_args){loss, rank, y, FLOATS(0, logf(2), 0, 500, 0, 0), INT32S(2, 1)});
    CHECK_NEAR(loss[0], log(4), 1e-6);
    CHECK_NEAR(loss[1], 500, 1e-4);
    CHECK_VALUES(rank, 2, 1);
    CHECK_VALUES_NEAR(y, 2e-7, 0.125, 0.25, -0.375, 0.5, -0.5, 0);

    const qn_params on_probabilities = {.cross_entropy = {2, 2, true, 77}};
    qn_test_launch(device, QN_KERNEL_CROSS_ENTROPY, on_probabilities,
                   (qn_test_args){loss, rank, y, FLOATS(0.75F, 0.25F, 1, 0), INT32S(1, 1)});
    CHECK_VALUES_NEAR(loss, 2e-5, log(4), 77);
    CHECK_VALUES_NEAR(y, 1e-6, 0, -2, 0);
    CHECK_NEAR(y[3], -0.5e30, 1e24);
    qn_test_launch(device, QN_KERNEL_CROSS_ENTROPY, on_probabilities,
                   (qn_test_args){loss, rank, NULL, FLOATS(NAN, 1, NAN, 1), INT32S(0, 1)});
    CHECK_VALUES_NEAR(loss, 1e-7, NAN, 0);
    CHECK_VALUES(rank, 2, 0);
}

QN_DEVICE_TEST(FloatKernels, Optimizers) {
    qn_device *device = qn_test_open_device(device_name);
    float w[] = {4}, m[] = {2}, v[] = {0};
    qn_test_launch(device, QN_KERNEL_OPTIMIZER, (qn_params){.optimizer = {1, QN_OPTIMIZER_SGD, 0.5F, 0, 0, 0.25F}},
                   (qn_test_args){w, m, NULL, FLOATS(3), FLOATS(0.5F, 1, 1)});
    CHECK(m[0] == 5 && w[0] == 1.5F);
    qn_test_launch(device, QN_KERNEL_OPTIMIZER, (qn_params){.optimizer = {1, QN_OPTIMIZER_ADAM, 0.5F, 0.75F, 1, 2}},
                   (qn_test_args){w, m, v, FLOATS(3), FLOATS(0.25F, 2, 4)});
    CHECK(m[0] == 4 && v[0] == 2.25F && w[0] == 0.25F);
}

QN_DEVICE_TEST(FloatKernels, GatherMarksAndSkipsIndicesOutOfRange) {
    qn_device *device = qn_test_open_device(device_name);
    const qn_params params = {.gather = {1, 3, 4, 1, sizeof(float), sizeof(int32_t)}};
    int32_t indices[] = {2, -1, 3, -3};
    float y[4] = {0}, dx[3] = {0};
    qn_test_launch(device, QN_KERNEL_GATHER, params, (qn_test_args){y, FLOATS(10, 20, 30), indices});
    CHECK_VALUES(y, 30, 30, NAN, 10);
    qn_test_launch(device, QN_KERNEL_GATHER_GRAD, params, (qn_test_args){dx, FLOATS(1, 2, 4, 8), indices});
    CHECK_VALUES(dx, 8, 0, 3);
}

QN_DEVICE_TEST(FloatKernels, CastsToEightBitFloats) {
    qn_device *device = qn_test_open_device(device_name);
    float x[] = {1, -0x1p-9F, 0x1p-10F, 464, 465, -INFINITY, NAN};
    uint8_t y[7] = {0};
    qn_typed_map_params p = {{1, {7}, {{1}}}, QN_TYPED_CAST, QN_F8E4M3, QN_F32, QN_F32};
    qn_test_launch(device, QN_KERNEL_TYPED_MAP, (qn_params){.typed_map = p}, (qn_test_args){y, x});
    CHECK_VALUES(y, 0x38, 0x81, 0, 0x7E, 0x7F, 0x7F, 0x7F);
    p.y_type = QN_F8E5M2;
    qn_test_launch(device, QN_KERNEL_TYPED_MAP, (qn_params){.typed_map = p}, (qn_test_args){y, x});
    CHECK_VALUES(y, 0x3C, 0x98, 0x14, 0x5F, 0x5F, 0xFC, 0x7E);
    p.op = QN_TYPED_SATURATING_CAST;
    qn_test_launch(device, QN_KERNEL_TYPED_MAP, (qn_params){.typed_map = p}, (qn_test_args){y, x});
    CHECK_VALUES(y, 0x3C, 0x98, 0x14, 0x5F, 0x5F, 0xFB, 0x7E);
}

QN_DEVICE_TEST(FloatKernels, LogAndPowerAreCloseToTheTrueOnes) {
    enum { COUNT = 2000 };
    qn_device *device = qn_test_open_device(device_name);
    float x[COUNT], y[COUNT];
    for (int i = 0; i < COUNT; i++) x[i] = expf((float)(2 * i - COUNT) / 401);
    qn_map_params p = {{1, {COUNT}, {{1}}}, QN_MAP_LOG, 0, 0};
    qn_test_launch(device, QN_KERNEL_MAP, (qn_params){.map = p}, (qn_test_args){y, x});
    for (int i = 0; i < COUNT; i++) CHECK_NEAR(y[i], log((double)x[i]), 2.5e-7 * fabs(log((double)x[i])));
    p.op = QN_MAP_POW;
    qn_test_launch(device, QN_KERNEL_MAP, (qn_params){.map = p}, (qn_test_args){y, x, FLOATS(-1.75F)});
    for (int i = 0; i < COUNT; i++) CHECK_NEAR(y[i] / pow(x[i], -1.75), 1, 2e-6);
}
