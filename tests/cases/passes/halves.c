/* Float16 models that keep their types. */
#include "passes/halves/halves.h"
#include "harness/launch.h"
#include "harness/program.h"
#include "ops/ops.h"

#define TENSORRT "target=tensorrt batch=8"
#define HALF_NET                                                                                                       \
    "input x[?,16]; a = Gemm x w[16,16] b[16] transB=1; r = Relu a;"                                                   \
    "m = Mul r g[16]+; y = Gemm m v[16,16] c[16] transB=1"

/* The model with float16 for every type, as it is read from a file. */
static qn_model *halved(const char *text) {
    const qn_model *model = qn_test_model(text);
    model->graph->inputs.port->type = model->graph->outputs.port->type = QN_F16;
    QN_EACH_VALUE (value, model->graph) {
        qn_tensor *half = NULL;
        if (!qn_value_is_initializer(value) || value->type != QN_F32) continue;
        CHECK_OK(qn_tensor_convert(&half, value->data, QN_F16));
        qn_value_set_data(value, qn_test_own_tensor(half));
    }
    CHECK_OK(qn_model_save(model, qn_test_temp_path("source.onnx")));
    return qn_test_load(qn_test_temp_path("source.onnx"));
}

static const qn_result *verify_for_tensorrt(const char *text, const char *data_text, const char *options) {
    qn_context *context = qn_test_context("cpu");
    const qn_data *data = qn_test_data(data_text);
    const qn_model *prepared = qn_test_calibrated(context, halved(text), data, TENSORRT " equalize=false");
    return qn_test_verify(context, prepared, qn_test_exported(prepared), data, options);
}

static const float *round_to_half(const char *device_name, const char *x, qn_half_rule rule) {
    const qn_model *model = qn_test_model("input x[6]; y = Identity x");
    qn_node *reader = qn_test_node(model, "/y");
    const qn_cursor at = qn_before(reader);
    qn_node_set_input(reader, 0, qn_emit_output(at, qn_emit_round_to_half(at, reader->in[0], rule)));
    return qn_test_read(qn_test_context(device_name), model, qn_test_data(x), "y")->values;
}

QN_DEVICE_TEST(Halves, RoundByEachRule) {
    static const char *const x = "x[6]{2049,2051,65519,65520,1e-12,7e-8}";
    const float *as_cast = round_to_half(device_name, x, QN_HALF_AS_CAST);
    CHECK_VALUES(as_cast, 2048, 2052, 65504);
    CHECK(as_cast[3] > 3e38F && as_cast[4] == 0 && as_cast[5] == 0x1p-24F);
    CHECK_VALUES(round_to_half(device_name, x, QN_HALF_UNBOUNDED), 2048, 2052, 65504, 65536, 0, 0x1p-24F);
    CHECK_VALUES(round_to_half(device_name, x, QN_HALF_AS_SCALE), 2048, 2052, 65504, 65504, 0x1p-24F, 0x1p-23F);
}

QN_DEVICE_TEST(Halves, TrainOnTheValuesThatTheFileStores) {
    qn_context *context = qn_test_context(device_name);
    const qn_data *data = qn_test_data("x:float16[16,16]");
    for (char **options = qn_test_split("act-range=learned number-format=fp8", " "); *options; options++) {
        const qn_model *prepared =
            qn_test_calibrated(context, halved(HALF_NET), data, qn_test_format(TENSORRT " %s", *options));
        prepared = qn_test_trained(NULL, context, prepared, data, "batch=8 steps=2 lr=1e-4 validation-samples=0");
        CHECK(!qn_fits_halves(qn_test_node(prepared, "/m")->in[1]->data)); /* small steps add up in float32 */
        const qn_model *file = qn_test_exported(prepared);
        QN_EACH_VALUE (value, file->graph) CHECK(!qn_value_is_initializer(value) || value->type != QN_F32);
        const qn_result *result = qn_test_verify(context, prepared, file, data, "batch=8 max-drop=1");
        CHECK_NUMBER(result, "ok", 1);
        CHECK_NUMBER(result, "freeze.mismatches", 0);
        CHECK(qn_result_number(result, "float16.mismatches") > 0);
    }
}

QN_TEST(Halves, AreWidenedForATargetThatDoesNotKeepThem) {
    qn_context *context = qn_test_context("cpu");
    const qn_data *data = qn_test_data("x:float16[8,16]");
    const qn_model *file = qn_test_exported(qn_test_calibrated(context, halved(HALF_NET), data, "target=openvino"));
    CHECK(!qn_keeps_halves(file->graph));
    CHECK_EQ(qn_test_node(file, "/a")->in[1]->producer->in[QN_IN_SCALE]->type, QN_F32);
}

QN_TEST(Halves, FailWhereAnOverflowReachesTheOutputs) {
    const qn_result *result = verify_for_tensorrt("input x[?,16]; a = Gemm x w[16,16]*40 transB=1; square = Mul a a;"
                                                  "y = Sqrt square",
                                                  "x:float16[8,16]*4", "max-drop=1");
    CHECK_NUMBER(result, "float16.ok", 0);
    CHECK_TEXT(result, "first_difference", "/square");
    CHECK_NUMBER(result, "freeze.ok", 1);
}

QN_TEST(Halves, PassWhereAnOverflowEndsInASoftmax) {
    const qn_result *result = verify_for_tensorrt("input x[?,16]; a = Gemm x w[16,16] b[16]{-30} transB=1;"
                                                  "r = Abs a; masked = Sub mask[16]{0,-65504} r; y = Softmax masked",
                                                  "x:float16[8,16]", "max-drop=1");
    CHECK_NUMBER(result, "ok", 1);
    CHECK(qn_result_number(result, "float16.overflows./masked") >= QN_HALF_OVERFLOW);
}

/* As a decoder's cache is at first. */
QN_TEST(Halves, PassAnEmptyResult) {
    const qn_result *result = verify_for_tensorrt(
        "input x[?,16]; a = Gemm x w[16,16] transB=1; s = Slice a from{0} to{0} axes{1}; t = Tanh s;"
        "y = Concat a t axis=1",
        "x:float16[8,16]", "");
    CHECK_NUMBER(result, "float16.ok", 1);
}

QN_TEST(Halves, FailTheGateWhereRoundingRuinsTheOutputs) {
    const qn_result *result = verify_for_tensorrt("input x[?,16]; a = Gemm x w[16,16] transB=1; r = Tanh a;"
                                                  "up = Add r big[]{4096}; y = Sub up big",
                                                  "x:float16[8,16]", "");
    CHECK_NUMBER(result, "float16.ok", 0);
    CHECK_CONTAINS(qn_result_text(result, "float16.cause"), "in float16 it fails the gate");
}

QN_TEST(Halves, RefuseAParameterThatHasOutgrownThem) {
    const qn_model *prepared = qn_test_calibrated(qn_test_context("cpu"), halved(HALF_NET),
                                                  qn_test_data("x:float16[8,16]"), TENSORRT " equalize=false");
    ((float *)qn_test_node(prepared, "/m")->in[1]->data->values)[2] = 7e4F;
    CHECK_FAILS(qn_model_apply(qn_test_clone(prepared), "freeze", NULL), QN_ERR_INVALID, "overflows the float16");
}
