/* QDQ models as other tools write them: on integer kernels where those are exact, and otherwise as written. */
#include "harness/jobs.h"

#define SIGNED_INPUT "q = QuantizeLinear x s[]{0.5} z:int8[]{-3}; d = DequantizeLinear q s z;"
#define WEIGHTS "w = DequantizeLinear codes:int8[2,2]{1,2,3,4} "

/* x is (1, 2), which every input quantizer here holds exactly. */
static void check_layer(const char *device_name, const char *body, const char *expected, const char *arithmetic) {
    qn_context *context = qn_test_context(device_name);
    const qn_model *model = qn_test_model(qn_test_format("input x[?,2]; %s", body));
    const qn_data *data = qn_test_data("x[1,2]{1,2}");
    const qn_tensor *y = qn_data_find(qn_test_data(qn_test_format("y[1,2]{%s}", expected)), "y");
    CHECK_EQ(qn_test_largest_gap(qn_test_read(context, model, data, "y"), y), 0);
    CHECK_TEXT(qn_test_inspect(model), "layers.0.arithmetic", arithmetic);
    CHECK_NUMBER(qn_test_verify(context, NULL, model, data, "batch=1"), "ok", strcmp(arithmetic, "int8") == 0);
}

QN_DEVICE_TEST(ForeignQdq, WeightsWithAScaleForEachColumn) {
    check_layer(device_name, SIGNED_INPUT WEIGHTS "ws[2]{1,0.25} axis=1; y = Gemm d w", "7,2.5", "int8");
}

QN_DEVICE_TEST(ForeignQdq, OneWeightScaleABiasAndNoZeroPoints) {
    check_layer(device_name,
                "q = QuantizeLinear x s[]{0.5}; d = DequantizeLinear q s;" WEIGHTS "ws[]{2};"
                "b = DequantizeLinear sums:int32[2]{5,-30} bs[]{1}; y = Gemm d w b transB=1",
                "15,-8", "int8");
}

QN_DEVICE_TEST(ForeignQdq, ClipOnSignedCodes) {
    check_layer(device_name,
                SIGNED_INPUT WEIGHTS "ws[]{1}; g = Gemm d w; p = QuantizeLinear g t[]{2} o:int8[]{-10};"
                                     "c = Clip p low:int8[]{-10} high:int8[]{-6}; y = DequantizeLinear c t o",
                "8,8", "int8");
}

QN_DEVICE_TEST(ForeignQdq, WeightsWithAZeroPointStayInFloat) {
    check_layer(device_name, SIGNED_INPUT WEIGHTS "ws[]{1} wz:int8[]{1}; y = Gemm d w", "4,7", "float");
}

QN_DEVICE_TEST(ForeignQdq, ScalesAlongTheSummedAxisStayInFloat) {
    check_layer(device_name, SIGNED_INPUT WEIGHTS "ws[2]{1,0.25} axis=0; y = Gemm d w", "2.5,4", "float");
}

QN_DEVICE_TEST(ForeignQdq, AFloatBiasStaysInFloat) {
    check_layer(device_name, SIGNED_INPUT WEIGHTS "ws[]{1}; y = Gemm d w b[2]{0.125,0}", "7.125,10", "float");
}

QN_DEVICE_TEST(ForeignQdq, AFloatBiasIsRoundedWhereTheOutputIsQuantized) {
    check_layer(device_name,
                SIGNED_INPUT WEIGHTS
                "ws[]{1}; g = Gemm d w b[2]{0.3,0}; p = QuantizeLinear g t[]{0.25}; y = DequantizeLinear p t",
                "7.5,10", "int8");
}

QN_DEVICE_TEST(ForeignQdq, MatMulByWeights) {
    check_layer(device_name, SIGNED_INPUT WEIGHTS "ws[2]{1,0.25} axis=1; y = MatMul d w", "7,2.5", "int8");
}

QN_DEVICE_TEST(ForeignQdq, TrainsFurtherFromWhereItStood) {
    qn_context *context = qn_test_context(device_name);
    const qn_data *data = qn_test_small_data(8);
    for (char **target = qn_test_split("target=ort target=tensorrt", " "); *target; target++) {
        const qn_model *theirs = qn_test_exported(qn_test_calibrated(context, qn_test_small_net(), data, *target));
        const qn_model *untouched = qn_test_exported(qn_test_trained(NULL, context, theirs, data, "steps=1 lr=0"));
        CHECK(qn_tensor_equal(qn_test_read(context, untouched, data, "logits"),
                              qn_test_read(context, theirs, data, "logits")));
        const qn_model *trained = qn_test_trained(NULL, context, theirs, data, "steps=5 lr=0.01"),
                       *ours = qn_test_exported(trained);
        CHECK(qn_result_number(qn_test_evaluate(context, ours, data, ""), "loss") <
              qn_result_number(qn_test_evaluate(context, theirs, data, ""), "loss") - 0.05);
        const qn_result *verdict = qn_test_verify(context, trained, ours, data, "ref-samples=2");
        CHECK_NUMBER(verdict, "ok", 1);
        CHECK_NUMBER(verdict, "layers.count", 4);
    }
}

QN_TEST(ForeignQdq, KeepsItsOwnQuantizers) {
    qn_model *model = qn_test_model("input x[?,2];" SIGNED_INPUT WEIGHTS "ws[]{1}; y = Gemm d w");
    CHECK_FAILS(qn_model_apply(model, "prepare", qn_test_options("weight-bits=4")), QN_ERR_INVALID,
                "start from the float model");
}

QN_TEST(ForeignQdq, OnnxRuntimesOwnFileVerifiesWithWarnings) {
    const qn_model *model = qn_test_load(qn_test_sample_path("models/resnet8.ort-qdq.onnx"));
    const qn_result *description = qn_test_inspect(model);
    CHECK_NUMBER(description, "warnings", 8);
    CHECK_TEXT(description, "warnings.1.name", "/1/a/a.0/Conv");
    CHECK_CONTAINS(qn_result_text(description, "warnings.1.reason"), "input is int8 and has several readers");
    CHECK_NUMBER(qn_test_verify(qn_test_context("cpu"), NULL, model, qn_test_data("image[2,1,28,28]"), ""), "ok", 1);
}
