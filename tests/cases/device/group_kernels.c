/* Known answers of the kernels on groups. */
#include <math.h>

#include "harness/launch.h"

/* Rows of 3 in groups of 2, so that each ends in a short one. */
#define GROUPS(...) ((qn_params){.groups = {.rows = 2, .length = 3, .group = 2, __VA_ARGS__}})

QN_DEVICE_TEST(Groups, QuantizeRoundsTiesToEvenAndClamps) {
    uint8_t codes[6] = {0}, mask[6] = {0};
    qn_test_launch(qn_test_open_device(device_name), QN_KERNEL_QUANTIZE_GROUPS, GROUPS(.qmax = 15),
                   (qn_test_args){codes, mask, FLOATS(1.25F, -0.75F, 100, -9, NAN, 0.25F), FLOATS(0.5F, 2, 1, 1),
                                  FLOATS(3, 0, 8, 15)});
    CHECK_VALUES(codes, 5, 1, 15, 0, 0, 15);
    CHECK_VALUES(mask, 1, 1, 0, 0, 0, 65);
}

QN_DEVICE_TEST(Groups, DequantizeTakesTheLowBitsFirst) {
    qn_device *device = qn_test_open_device(device_name);
    float y[6] = {0};
    qn_test_launch(device, QN_KERNEL_DEQUANTIZE_GROUPS, GROUPS(.bits = 4, .row_bytes = 2),
                   (qn_test_args){y, BYTES(0x21, 0xF3, 0xF0, 0x09), FLOATS(1, 2, -0.5F, 3), FLOATS(0, 1, 8, 9.5F)});
    CHECK_VALUES(y, 1, 2, 4, 4, -3.5, -1.5);
    qn_test_launch(device, QN_KERNEL_DEQUANTIZE_GROUPS, GROUPS(.bits = 2, .row_bytes = 1, .usual_zero = 2),
                   (qn_test_args){y, BYTES(0xE4, 0x1B)});
    CHECK_VALUES(y, -2, -1, 0, 1, 0, -1);
}

QN_DEVICE_TEST(Groups, ScaleGradientSumsCodesLessTheirZeroPoint) {
    float y[4] = {0};
    qn_test_launch(qn_test_open_device(device_name), QN_KERNEL_GROUP_SCALE_GRAD, GROUPS(.qmax = 15),
                   (qn_test_args){y, FLOATS(2, 1, 1, 4, 4, 3), BYTES(5, 15, 0, 7, 7, 9), FLOATS(3, 6, 8, 8)});
    CHECK_VALUES_NEAR(y, 1e-6, 16, -6, -8, 3);
}

QN_DEVICE_TEST(Groups, RoundingGivesEachGroupItsOwnStep) {
    float y[6] = {0};
    qn_test_launch(qn_test_open_device(device_name), QN_KERNEL_ROUND_GROUPS, GROUPS(.qmax = 0),
                   (qn_test_args){y, FLOATS(-254, 5, 0, 127, -3.5F, 1e-37F)});
    CHECK_VALUES(y, -254, 4, 0, 127, -4, 0);
}
