/* Training that computes its activations again gives the same bytes in less memory. */
#include "base/file.h"
#include "harness/full_device.h"
#include "harness/jobs.h"

#define BLOCK(y, x)                                                                                                    \
#y "c = Conv " #x " " #y ".w[2,2,1,1] " #y ".b[2]; " #y "n = BatchNormalization " #y                               \
       "c" NORM_OPERANDS(#y, 2) "; " #y "r = Relu " #y "n; " #y " = Add " #y "r " #x ";"
#define RESIDUAL_NET                                                                                                   \
    "input x[?,2,8,8];" BLOCK(a, x) BLOCK(b, a) BLOCK(c, b) BLOCK(d, c) BLOCK(e, d) BLOCK(f, e) BLOCK(g, f)            \
        BLOCK(h, g) "m = GlobalAveragePool h; flat = Flatten m; y = Gemm flat head[2,3]"

#define LAYER(y, x)                                                                                                    \
#y "n = LayerNormalization " #x " " #y ".gain[4]+; " #y "u = MatMul " #y "n " #y ".up[4,16]; " #y "t = Tanh " #y   \
       "u; " #y "d = MatMul " #y "t " #y ".down[16,4]; " #y " = Add " #y "d " #x ";"
#define TIED_TEXT_MODEL                                                                                                \
    "input input_ids:int64[?,?]; e = Gather table[5,4] input_ids;" LAYER(a, e) LAYER(b, a) LAYER(c, b)                 \
        LAYER(d, c) "head = Transpose table; logits = MatMul d head"

/* Returns the device's peak with recomputing, over that without. */
static double check_same_bytes(qn_context *context, const qn_model *model, const qn_data *data, const char *options) {
    const qn_model *trained[2];
    double peak[2];
    for (int i = 0; i < 2; i++) {
        context->device->peak_bytes = 0;
        trained[i] = qn_test_trained(NULL, context, model, data,
                                     qn_test_format("steps=2 lr=0.01 recompute=%s %s", i ? "true" : "false", options));
        peak[i] = (double)context->device->peak_bytes;
    }
    CHECK_THAT(qn_test_same_model(trained[1], trained[0]), "the models differ with '%s'", options);
    CHECK(!qn_test_same_model(trained[0], model));
    return peak[1] / peak[0];
}

/* A second update would show in batch norm's statistics, and in the observed ranges. */
QN_DEVICE_TEST(Recompute, GivesTheSameBytesInLessMemory) {
    qn_context *context = qn_test_context(device_name);
    const qn_model *model = qn_test_model(RESIDUAL_NET);
    const qn_data *data = qn_test_classes("x[16,2,8,8]", 3);
    const double part = check_same_bytes(context, model, data, "batch=16");
    if (!context->device->separate_buffers) CHECK_THAT(part < 0.8, "it takes %g of the memory", part);
    const qn_model *calibrated =
        qn_test_calibrated(qn_test_context("cpu"), model, qn_test_data("x[2,2,8,8]"), "calibrator=minmax");
    check_same_bytes(context, calibrated, data, "batch=2 accumulate=2 distill=true");
}

/* Paddle's thresholds move in the middle of the forward pass. */
QN_TEST(Recompute, HoldsForEachWayToFindScales) {
    qn_context *context = qn_test_context("cpu");
    const qn_model *model = qn_test_model(RESIDUAL_NET);
    const qn_data *data = qn_test_classes("x[2,2,8,8]", 3);
    const qn_model *learned = qn_test_calibrated(context, model, data, "act-range=learned weight-range=learned");
    check_same_bytes(context, learned, data, "batch-norm=live");
    check_same_bytes(context, learned, data, "arithmetic=simulated");
    check_same_bytes(context, qn_test_apply(model, "prepare", "target=paddle"), data, "");
}

/* The plans for both lengths share their state, however they are cut. */
QN_TEST(Recompute, HoldsForTiedTablesAndSeveralLengths) {
    static const char lines[] = "{\"input_ids\": [0, 1, 2], \"labels\": [1, 2, 3]}\n"
                                "{\"input_ids\": [4, 3, 2, 1, 0, 1, 2], \"labels\": [3, 2, 1, 0, 1, 2, -100]}\n";
    qn_context *context = qn_test_context("cpu");
    const qn_model *model = qn_test_model(TIED_TEXT_MODEL);
    qn_data *data = NULL;
    CHECK_OK(qn_file_write(qn_test_temp_path("text.jsonl"), lines, strlen(lines)));
    CHECK_OK(qn_data_load(&data, qn_test_temp_path("text.jsonl"), NULL));
    qn_test_own_data(data);
    check_same_bytes(context, model, data, "batch=1");
    check_same_bytes(context, qn_test_calibrated(context, model, data, ""), data, "batch=1");
}

QN_TEST(Recompute, IsAdvisedWhereItMakesTheBatchFit) {
    qn_context *context = qn_test_context("cpu");
    const qn_model *model = qn_test_model(RESIDUAL_NET);
    const qn_data *data = qn_test_classes("x[16,2,8,8]", 3);
    qn_test_limit_memory(context->device);
    qn_test_trained(NULL, context, model, data, "steps=1 batch=16 recompute=true");
    qn_test_capacity = context->device->peak_bytes;
    CHECK_FAILS(qn_train(NULL, context, qn_test_clone(model), data, qn_test_options("steps=1 batch=16")),
                QN_ERR_NO_MEMORY, "; with recompute it fits");
}
