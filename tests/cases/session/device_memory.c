/* A device that is too small for a job: the error says how much was needed, and names a batch size that works. */
#include <stdlib.h>

#include "harness/full_device.h"
#include "harness/jobs.h"

static qn_context *small_context(void) {
    qn_context *context = qn_test_context("cpu");
    qn_test_limit_memory(context->device);
    return context;
}

typedef enum job { EVALUATE, CALIBRATE, TRAIN, VERIFY, QUANTIZE, BENCH, JOBS } job;

static qn_status run(job which, qn_context *context, const qn_model *calibrated, long batch) {
    const qn_data *data = qn_test_small_data(64);
    const qn_options *options = qn_test_options(qn_test_format("batch=%ld steps=1 calibrator=minmax", batch));
    switch (which) {
    case EVALUATE: return qn_evaluate(NULL, context, calibrated, data, options);
    case CALIBRATE: return qn_calibrate(NULL, context, qn_test_clone(calibrated), data, options);
    case TRAIN: return qn_train(NULL, context, qn_test_clone(calibrated), data, options);
    case VERIFY:
        return qn_verify(NULL, context, calibrated, qn_test_apply(calibrated, "freeze export", ""), data, options);
    case QUANTIZE:
        return qn_quantize(NULL, context, qn_test_small_net(), data, qn_test_small_data(64),
                           qn_test_temp_path("out.onnx"), options);
    default: return qn_bench(NULL, context, calibrated, options);
    }
}

QN_TEST(DeviceMemory, RunningOutNamesTheLargestHalvedBatchThatFits) {
    qn_context *context = small_context();
    const qn_model *model =
        qn_test_calibrated(context, qn_test_small_net(), qn_test_small_data(4), "calibrator=minmax");
    for (job which = EVALUATE; which < JOBS; which++) {
        qn_test_capacity = SIZE_MAX;
        context->device->peak_bytes = 0;
        CHECK_OK(run(which, context, model, 16));
        qn_test_capacity = context->device->peak_bytes;
        CHECK_FAILS(run(which, context, model, 64), QN_ERR_NO_MEMORY, "the test's device is full; batch 16 fits");
        const int tried = which == QUANTIZE ? 64 / 3 : 64; /* equalization comes first, on a third of the samples */
        CHECK_CONTAINS(qn_last_error(), qn_test_format("batch %d needs at least 0.", tried));
        CHECK_EQ(context->device->bytes_in_use, 0);
    }
    qn_test_capacity = 1000;
    CHECK_FAILS(run(TRAIN, context, model, 64), QN_ERR_NO_MEMORY, "no smaller batch fits either");
}

QN_TEST(DeviceMemory, RunningOutSaysHowMuchWasNeeded) {
    qn_context *context = small_context();
    const qn_model *model = qn_test_model("input x[?,1024]; y = Softmax x");
    const qn_data *data = qn_test_data("x[256,1024]");
    qn_data *outputs = NULL;
    qn_test_capacity = 1 << 20;
    CHECK_FAILS(qn_run(&outputs, context, model, data, NULL, NULL), QN_ERR_NO_MEMORY,
                "these inputs need at least 2.0 MiB of device memory");
}
