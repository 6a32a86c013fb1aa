/* QDQ models as other tools write them: on integer kernels where those are exact, and otherwise as written. */
#include "harness/jobs.h"
#include "passes/quantize/quantizers.h"
#include "quant/stage.h"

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

QN_DEVICE_TEST(ForeignQdq, WeightsWithAZeroPoint) {
    check_layer(device_name, SIGNED_INPUT WEIGHTS "ws[]{1} wz:int8[]{1}; y = Gemm d w", "4,7", "int8");
}

/* Less their zero points, these need one, two and three int8 parts. */
QN_DEVICE_TEST(ForeignQdq, UnsignedWeights) {
    static const char *const rows[][2] = {{"128", "124,-126"}, {"3,200", "499,-342"}, {"0", "508,258"}};
    for (int i = 0; i < QN_COUNTOF(rows); i++)
        check_layer(device_name,
                    qn_test_format(SIGNED_INPUT "w = DequantizeLinear codes:uint8[2,2]{0,254,254,2} ws[2]{1} "
                                                "wz:uint8[2]{%s} axis=1; y = Gemm d w",
                                   rows[i][0]),
                    rows[i][1], "int8");
}

QN_DEVICE_TEST(ForeignQdq, UnsignedWeightsInGroups) {
    qn_context *context = qn_test_context(device_name);
    const qn_model *model =
        qn_test_model("input x[?,4,1,1]; q = QuantizeLinear x s[]{1}; d = DequantizeLinear q s;"
                      "w = DequantizeLinear codes:uint8[2,2,1,1]{255,0,0,200} s wz:uint8[]{0}; c = Conv d w group=2;"
                      "p = QuantizeLinear c t[]{5}; y = DequantizeLinear p t");
    const qn_data *data = qn_test_data("x[1,4,1,1]{1,2,3,4}");
    CHECK_EQ(qn_test_largest_gap(qn_test_read(context, model, data, "y"),
                                 qn_data_find(qn_test_data("y[1,2,1,1]{255,800}"), "y")),
             0);
    CHECK_NUMBER(qn_test_verify(context, NULL, model, data, ""), "layers.count", 1);
}

QN_DEVICE_TEST(ForeignQdq, DynamicQuantizationVerifies) {
    const qn_model *model = qn_test_model("input x[?,4]; q,s,z = DynamicQuantizeLinear x;"
                                          "sums = MatMulInteger q w:uint8[4,2]{255,0,7} z wz:uint8[2]{3,9};"
                                          "floats = Cast sums to=1; y = Mul floats s");
    const qn_result *result = qn_test_verify(qn_test_context(device_name), NULL, model, qn_test_data("x[6,4]"), "");
    CHECK_NUMBER(result, "ok", 1);
    CHECK_NUMBER(result, "layers.count", 1);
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

/* The teacher of distillation, and what bias correction aims at. The range of x's codes is from 0 to 6.375. */
QN_TEST(ForeignQdq, KeepsTheClampsThatItsRangesStandForWhenItRunsWithoutRounding) {
    const qn_model *model = qn_test_model(
        "input x[?,2]; q = QuantizeLinear x s[]{0.025}; d = DequantizeLinear q s;" WEIGHTS "ws[]{1}; y = Gemm d w");
    const qn_model *twin = qn_test_apply(model, "prepare", "");
    CHECK_OK(qn_bypass_quantizers(twin->graph));
    qn_stage_set(twin->graph, QN_STAGE_FLOAT);
    const qn_tensor *y = qn_test_read(qn_test_context("ref"), twin, qn_test_data("x[2,2]{-1,0.01,9,0}"), "y");
    CHECK_NEAR(qn_test_largest_gap(y, qn_data_find(qn_test_data("y[2,2]{0.03,0.04,6.375,12.75}"), "y")), 0, 1e-5);
}

QN_TEST(ForeignQdq, KeepsItsOwnQuantizers) {
    qn_model *model = qn_test_model("input x[?,2];" SIGNED_INPUT WEIGHTS "ws[]{1}; y = Gemm d w");
    CHECK_FAILS(qn_model_apply(model, "prepare", qn_test_options("weight-bits=4")), QN_ERR_INVALID,
                "start from the float model");
}

QN_TEST(ForeignQdq, OnnxRuntimesOwnFileHasWarningsAndCanSaturate) {
    const qn_model *model = qn_test_load(qn_test_sample_path("models/resnet8.ort-qdq.onnx"));
    const qn_result *description = qn_test_inspect(model);
    CHECK_NUMBER(description, "warnings", 8);
    CHECK_TEXT(description, "warnings.1.op", "Conv");
    CHECK_CONTAINS(qn_result_text(description, "warnings.1.reason"), "input is int8 and has several readers");
    CHECK_NUMBER(qn_test_verify(qn_test_context("cpu"), NULL, model, qn_test_data("image[2,1,28,28]"), ""),
                 "layers.saturating", 10);
}
