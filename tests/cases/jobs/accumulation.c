/* Steps of several batches. */
#include "harness/program.h"

static void check_as_one_batch(qn_context *context, const qn_model *model, const qn_data *data, const char *options,
                               const char *weights) {
    qn_result *result = NULL;
    const char *common = qn_test_format("epochs=2 schedule=constant %s", options);
    const qn_model *whole = qn_test_trained(NULL, context, model, data, qn_test_format("%s batch=6", common));
    const qn_model *small = qn_test_trained(NULL, context, model, data, qn_test_format("%s batch=2", common));
    const qn_model *parts =
        qn_test_trained(&result, context, model, data, qn_test_format("%s batch=2 accumulate=3", common));
    CHECK_NUMBER(result, "steps", 2);
    const qn_tensor *expected = qn_test_initializer(whole, weights);
    CHECK_NEAR(qn_test_largest_gap(qn_test_initializer(parts, weights), expected), 0, 1e-5);
    CHECK(qn_test_largest_gap(qn_test_initializer(small, weights), expected) > 1e-3);
    CHECK(qn_test_largest_gap(qn_test_initializer(model, weights), expected) > 1e-3);
}

#define CONVOLUTION "input x[?,2,3,3]; c = Conv x w[4,2,3,3] b[4]; f = Flatten c; y = Gemm f v[4,3]"

QN_DEVICE_TEST(Accumulation, GivesTheStepsOfOneLargeBatch) {
    qn_context *context = qn_test_context(device_name);
    const qn_model *model = qn_test_model(CONVOLUTION);
    const qn_data *data = qn_test_classes("x[6,2,3,3]", 3);
    check_as_one_batch(context, model, data, "lr=0.01 weight-decay=0.1", "w");
    check_as_one_batch(context, qn_test_calibrated(context, model, data, "act-range=learned weight-range=learned"),
                       data, "lr=0.1 optimizer=sgd", "w");
}

/* The samples have from 0 to 3 tokens that count. */
QN_TEST(Accumulation, WeighsBatchesByTheirTokens) {
    qn_context *context = qn_test_context("cpu");
    const qn_model *model = qn_test_model("input input_ids:int64[?,?]; input attention_mask:int64[?,?]; "
                                          "e = Gather table[5,4] input_ids; logits = MatMul e w[4,5]*2");
    const char *text = "input_ids:int64[6,4]{0,1,2,3,4} attention_mask:int64[6,4]{1,0,0,0,1,1,1,1,1,1,0,0,1,0,0,0}";
    const qn_data *labelled = qn_test_data(qn_test_format("%s labels:int64[6,4]{0,1,2,3,4}", text));
    check_as_one_batch(context, model, labelled, "lr=0.1 optimizer=sgd", "table");
    const qn_model *calibrated = qn_test_calibrated(context, model, labelled, "weight-bits=2 act-range=learned");
    check_as_one_batch(context, calibrated, qn_test_data(text), "lr=0.1 optimizer=sgd", "table");
}

QN_TEST(Accumulation, ResumesToTheSameBytes) {
    static const char line[] = "train @net.onnx --data @data.npz --device cpu --batch 2 --schedule constant";
    qn_test_write_small_job(8);
    qn_test_quench(0, qn_test_format("%s --accumulate 3 --steps 4 -o @whole.onnx", line));
    qn_test_quench(0, qn_test_format("%s --accumulate 3 --steps 2 --checkpoint @c.onnx -o @half.onnx", line));
    qn_test_quench(2, qn_test_format("%s --accumulate 2 --steps 4 --checkpoint @c.onnx --resume -o @rest.onnx", line));
    qn_test_quench(0, qn_test_format("%s --accumulate 3 --steps 4 --checkpoint @c.onnx --resume -o @rest.onnx", line));
    CHECK(qn_test_same_file(qn_test_temp_path("whole.onnx"), qn_test_temp_path("rest.onnx")));
}
