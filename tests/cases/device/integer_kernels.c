/* Known answers for the kernels that make or read codes. Parity shows that the back ends agree with ref; these show
 * that what they agree on is right. */
#include "harness/launch.h"

#define UNCLIPPED(qmin, qmax) ((qn_bounds){qmin, qmax, -INFINITY, INFINITY})

static void quantize(qn_device *device, void *y, int code_type, int count, float *x, float scale, int32_t zero) {
    const qn_bounds bounds[] = {[QN_CODE_U8] = UNCLIPPED(0, 255),
                                [QN_CODE_I8] = UNCLIPPED(-128, 127),
                                [QN_CODE_I32] = UNCLIPPED(-0x1p30F, 0x1p30F)};
    qn_test_launch(device, QN_KERNEL_QUANTIZE, (qn_params){.quantize = {count, 1, 1, code_type, bounds[code_type]}},
                   (qn_test_args){y, [QN_EPILOGUE_SCALE] = &scale, [QN_EPILOGUE_ZERO] = &zero, [QN_QUANTIZE_X] = x});
}

QN_DEVICE_TEST(IntegerKernels, QuantizeDividesRoundsToEvenAndSaturates) {
    qn_device *device = qn_test_open_device(device_name);
    int8_t y[5] = {0};
    quantize(device, y, QN_CODE_I8, 1, FLOATS(1.55F), 0.1F, 0);
    CHECK_VALUES(y, 15); /* multiplying by the reciprocal gives 16 */
    quantize(device, y, QN_CODE_I8, 4, FLOATS(0.5F, 1.5F, 2.5F, -0.5F), 1, 1);
    CHECK_VALUES(y, 1, 3, 3, 1);
    quantize(device, y, QN_CODE_I8, 5, FLOATS(-3.4e38F, 3.4e38F, INFINITY, -INFINITY, NAN), 1e-7F, -128);
    CHECK_VALUES(y, -128, 127, 127, -128, -128);
    int32_t bias[3] = {0};
    quantize(device, bias, QN_CODE_I32, 3, FLOATS(0.37F, 1e30F, -1e30F), 0.02F * 0.005F, 0);
    CHECK_VALUES(bias, 3700, 0x1p30, -0x1p30);
}

QN_DEVICE_TEST(IntegerKernels, EpilogueReportsWhatWasClamped) {
    qn_device *device = qn_test_open_device(device_name);
    uint8_t y[7] = {0}, mask[7] = {0};
    float range[2] = {-99, 99};
    qn_test_args args = {
        y, mask, range, FLOATS(0.5F), INT32S(10), FLOATS(-5.25F, -5.125F, 0, 0.125F, 6, 122.625F, INFINITY)};
    qn_test_launch(device, QN_KERNEL_QUANTIZE, (qn_params){.quantize = {7, 1, 1, QN_CODE_U8, UNCLIPPED(0, 255)}}, args);
    CHECK_VALUES(y, 0, 0, 10, 10, 22, 255, 255);
    CHECK_VALUES(mask, 0, 192, 128, 65, 128, 65, 0); /* residues of 0.25, 0 and -0.25 */
    CHECK_VALUES(range, -5.25, 122.625);
    qn_test_launch(device, QN_KERNEL_QUANTIZE, (qn_params){.quantize = {7, 1, 1, QN_CODE_U8, {0, 255, 0, 6}}}, args);
    CHECK_VALUES(y, 10, 10, 10, 10, 22, 22, 22);
    CHECK_VALUES(mask, 0, 0, 0, 65, 0, 0, 0);
    CHECK_VALUES(range, -5.25, 122.625);
}

QN_DEVICE_TEST(IntegerKernels, ScalesFollowTheChannelAxis) {
    qn_device *device = qn_test_open_device(device_name);
    const qn_params params = {.quantize = {8, 2, 2, QN_CODE_I8, UNCLIPPED(-127, 127)}};
    float scale[] = {1, 0.25F}, x[] = {1, 2, 3, 4, 5, 6, 7, -80};
    int32_t zero[] = {0, -1};
    int8_t codes[8] = {0};
    qn_test_launch(device, QN_KERNEL_QUANTIZE, params, (qn_test_args){codes, [QN_EPILOGUE_SCALE] = scale, zero, x});
    CHECK_VALUES(codes, 1, 2, 11, 15, 5, 6, 27, -127);
    qn_test_launch(device, QN_KERNEL_DEQUANTIZE, params, (qn_test_args){x, codes, scale, zero});
    CHECK_VALUES(x, 1, 2, 3, 4, 5, 6, 7, -31.5);
}

static qn_params integer_gemm(int k, int n) {
    const qn_window one_pixel = {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0};
    return (qn_params){.qconv = {{one_pixel, k, n, 1}, false, UNCLIPPED(0, 255)}};
}

QN_DEVICE_TEST(IntegerKernels, SumsNeverSaturate) {
    int32_t sums[3] = {0};
    float y[3] = {0};
    qn_test_launch(qn_test_open_device(device_name), QN_KERNEL_QCONV, integer_gemm(2, 3),
                   (qn_test_args){y, [QN_QCONV_SUMS] = sums, BYTES(255, 255), FLOATS(0.5F), INT32S(0),
                                  INT8S(127, 127, -128, -128, 1, 0), FLOATS(0.25F), INT32S(0, 0, INT32_MAX)});
    CHECK_VALUES(sums, 64770, -65280, INT32_MIN + 254);
    CHECK_VALUES(y, 8096.25, -8160, (INT32_MIN + 254) / 8.0);
}

QN_DEVICE_TEST(IntegerKernels, RequantizesWithAFloatMultiplier) {
    uint8_t y[1] = {0};
    qn_test_launch(qn_test_open_device(device_name), QN_KERNEL_QCONV, integer_gemm(1, 1),
                   (qn_test_args){y, [QN_EPILOGUE_SCALE] = FLOATS(0.1F), INT32S(0), [QN_QCONV_X] = BYTES(35),
                                  FLOATS(0.02F), INT32S(0), INT8S(100), FLOATS(0.005F)});
    CHECK_VALUES(y, 3); /* 3500 * 0.0009999999; exact arithmetic gives 4 */
}

QN_DEVICE_TEST(IntegerKernels, PaddingHoldsTheZeroPoint) {
    /* A row of two pixels, a window of two, and one column of padding on each side. */
    const qn_window window = {1, 1, 2, 1, 3, 1, 2, 1, 1, 1, 1, .pad_left = 1, .pad_right = 1};
    int32_t sums[6] = {0};
    uint8_t y[6] = {0};
    qn_test_launch(qn_test_open_device(device_name), QN_KERNEL_QCONV,
                   (qn_params){.qconv = {{window, 1, 2, 1}, true, UNCLIPPED(0, 255)}},
                   (qn_test_args){y, [QN_EPILOGUE_SCALE] = FLOATS(2), INT32S(101), sums, BYTES(13, 5), FLOATS(1),
                                  INT32S(10), INT8S(1, 2, -3, 4), FLOATS(1, 2), INT32S(0, 7)});
    CHECK_VALUES(sums, 6, 19, -7, -22, -5, 22);
    CHECK_VALUES(y, 104, 120, 97, 79, 99, 123);
}

QN_DEVICE_TEST(IntegerKernels, AddAndMulRoundAfterAddingTheZeroPoint) {
    qn_device *device = qn_test_open_device(device_name);
    uint8_t y[3] = {0};
    int32_t a_zero = 0, b_zero = 0;
    qn_params params = {.qbinary = {{1, {3}, {{1}, {0}}}, QN_QBINARY_ADD, UNCLIPPED(0, 255)}};
    qn_test_args args = {y,
                         [QN_EPILOGUE_SCALE] = FLOATS(1),
                         INT32S(1),
                         BYTES(3, 1, 255),
                         FLOATS(0.5F),
                         &a_zero,
                         BYTES(2),
                         FLOATS(0.5F),
                         &b_zero};
    qn_test_launch(device, QN_KERNEL_QBINARY, params, args);
    CHECK_VALUES(y, 4, 2, 130); /* adding it after rounding gives 3, 3, 129 */
    params.qbinary.op = QN_QBINARY_MUL;
    qn_test_launch(device, QN_KERNEL_QBINARY, params, args);
    CHECK_VALUES(y, 2, 2, 128);
    a_zero = 5;
    b_zero = 6;
    qn_test_launch(device, QN_KERNEL_QBINARY, params, args);
    CHECK_VALUES(y, 3, 5, 0);
    params.qbinary.op = QN_QBINARY_ADD;
    qn_test_launch(device, QN_KERNEL_QBINARY, params, args);
    CHECK_VALUES(y, 0, 0, 124);
}

QN_DEVICE_TEST(IntegerKernels, TheTwoMeansRoundDifferently) {
    qn_device *device = qn_test_open_device(device_name);
    const qn_window whole = {1, 2, 2, 1, 1, 2, 2, 1, 1, 1, 1, 0, 0, 0, 0};
    uint8_t y[1] = {0};
    int32_t x_zero = 0;
    qn_params params = {.qpool = {{whole, 1, QN_POOL_MEAN, false}, false, UNCLIPPED(0, 255)}};
    qn_test_args args = {y, [QN_EPILOGUE_SCALE] = FLOATS(1), INT32S(1), BYTES(2, 3, 2, 3), FLOATS(1), &x_zero};
    qn_test_launch(device, QN_KERNEL_QPOOL, params, args);
    CHECK_VALUES(y, 4);
    params.qpool.global = true;
    qn_test_launch(device, QN_KERNEL_QPOOL, params, args);
    CHECK_VALUES(y, 3);
    x_zero = 2;
    qn_test_launch(device, QN_KERNEL_QPOOL, params, args);
    CHECK_VALUES(y, 1);
}

QN_DEVICE_TEST(IntegerKernels, LookupGrad) {
    float dx[3] = {0}, slopes[256] = {[0] = -2, [255] = 0.5F};
    qn_test_launch(qn_test_open_device(device_name), QN_KERNEL_LOOKUP_GRAD, (qn_params){.lookup = {3}},
                   (qn_test_args){dx, FLOATS(3, 5, INFINITY), BYTES(255, 0, 128), slopes});
    CHECK_VALUES(dx, 1.5, -10, 0);
}

QN_DEVICE_TEST(IntegerKernels, LookupAndObserve) {
    qn_device *device = qn_test_open_device(device_name);
    uint8_t y[3] = {0}, table[256] = {[0] = 9, [128] = 7, [255] = 200};
    qn_test_launch(device, QN_KERNEL_LOOKUP, (qn_params){.lookup = {3}}, (qn_test_args){y, BYTES(255, 0, 128), table});
    CHECK_VALUES(y, 200, 9, 7);
    float range[2] = {-99, 99};
    qn_test_launch(device, QN_KERNEL_OBSERVE, (qn_params){.observe = {5}},
                   (qn_test_args){range, FLOATS(2, -INFINITY, NAN, 3, INFINITY)});
    CHECK_VALUES(range, 0, 3);
}

QN_DEVICE_TEST(IntegerKernels, DynamicRangesAreThoseOfOnnx) {
    const struct {
        float seen[2], scale;
        int32_t zero;
    } rows[] = {{{-255, 765}, 4, 64}, {{-2.5F, 252.5F}, 1, 2}, {{-510, 0}, 2, 255}, {{0, 0}, 1, 0}};
    qn_device *device = qn_test_open_device(device_name);
    for (int i = 0; i < QN_COUNTOF(rows); i++) {
        float scale = -1;
        int32_t zero = -1;
        qn_test_launch(device, QN_KERNEL_DYNAMIC_RANGE, (qn_params){.dynamic_range = {UINT8_MAX}},
                       (qn_test_args){&scale, &zero, FLOATS(rows[i].seen[0], rows[i].seen[1])});
        CHECK_EQ(scale, rows[i].scale);
        CHECK_EQ(zero, rows[i].zero);
    }
}

QN_DEVICE_TEST(IntegerKernels, RangesGiveFinitePositiveScales) {
    const struct {
        qn_update_range_params params;
        float state[2], seen[2], new_state[2], scale;
        int32_t zero;
    } rows[] = {
        {{UNCLIPPED(0, 255), 0}, {-255, 1}, {-1, 765}, {-255, 765}, 4, 64},
        {{UNCLIPPED(0, 255), 0.5F}, {0, 1000}, {0, 20}, {0, 510}, 2, 0},
        {{{0, 15, 0, 7.5F}, 0}, {0, 0}, {-3, 100}, {0, 7.5F}, 0.5F, 0},
        {{UNCLIPPED(0, 255), 0}, {0, 0}, {0, 0}, {0, 0}, QN_EMPTY_RANGE_SCALE, 0},
        {{UNCLIPPED(0, 255), 0}, {0, 0}, {0, 1e-30F}, {0, 1e-30F}, QN_SMALLEST_SCALE, 0},
        {{UNCLIPPED(-128, 127), 0}, {0, 0}, {-0x1.fep127F, 0x1.fep127F}, {-0x1.fep127F, 0x1.fep127F}, 0x1p121F, 0},
    };
    qn_device *device = qn_test_open_device(device_name);
    for (int i = 0; i < QN_COUNTOF(rows); i++) {
        float state[] = {rows[i].state[0], rows[i].state[1]}, scale = -1;
        int32_t zero = -1;
        qn_test_launch(device, QN_KERNEL_UPDATE_RANGE, (qn_params){.update_range = rows[i].params},
                       (qn_test_args){state, &scale, &zero, FLOATS(rows[i].seen[0], rows[i].seen[1])});
        CHECK_VALUES(state, rows[i].new_state[0], rows[i].new_state[1]);
        CHECK_EQ(scale, rows[i].scale);
        CHECK_EQ(zero, rows[i].zero);
    }
}

QN_DEVICE_TEST(IntegerKernels, WeightScalesStayPositiveAndLeaveRoomForTheBias) {
    qn_device *device = qn_test_open_device(device_name);
    const qn_params params = {.weight_scale = {3, 2, 127, 0x1p30F, 0}};
    float scale[3] = {0}, w[] = {-254, INFINITY, 0, 0, 1e-7F, -1e-7F};
    qn_test_launch(device, QN_KERNEL_WEIGHT_SCALE, params, (qn_test_args){scale, w});
    CHECK_VALUES(scale, 2, QN_SMALLEST_SCALE, 1e-7F / 127);
    qn_test_launch(device, QN_KERNEL_WEIGHT_SCALE, params, (qn_test_args){scale, w, FLOATS(1, 5, -4.5F), FLOATS(0.5F)});
    CHECK_VALUES(scale, 2, 5 * 0x1p-29, 4.5 * 0x1p-29);
}

QN_DEVICE_TEST(IntegerKernels, WeightScalesCoverEachPair) {
    static const float expected[][2] = {{3, 2}, {5, 4}, {3, 4}}; /* by pair step */
    qn_device *device = qn_test_open_device(device_name);
    float scale[2] = {0}, w[] = {-1, 3, 2, -2, 3, -2, -2, 1, 1, 2};
    for (int step = 0; step <= 2; step++) {
        const qn_params params = {.weight_scale = {2, 5, 1, 0x1p30F, step}};
        qn_test_launch(device, QN_KERNEL_WEIGHT_SCALE, params, (qn_test_args){scale, w});
        CHECK_VALUES(scale, expected[step][0], expected[step][1]);
    }
}
