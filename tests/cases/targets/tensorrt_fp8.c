/* fp8 for TensorRT: placement, ranges, training, and each check of verification. */
#include "harness/launch.h"
#include "harness/program.h"
#include "ops/ops.h"
#include "passes/train/objective.h"

#define FP8 "target=tensorrt number-format=fp8 batch=8"
#define TWO_LAYERS                                                                                                     \
    "input x[?,16]; a = Gemm x w[16,16] b[16] transB=1; r = Relu a; c = Gemm r v[16,16] transB=1; y = Add c x"

typedef struct subject {
    qn_context *context;
    qn_data *data;
    qn_model *prepared, *file;
} subject;

static subject quantize(const char *device_name, const char *options) {
    subject s = {.context = qn_test_context(device_name), .data = qn_test_data("x[16,16]*3")};
    s.prepared = qn_test_calibrated(s.context, qn_test_model(TWO_LAYERS), s.data, qn_test_format(FP8 " %s", options));
    s.file = qn_test_exported(s.prepared);
    return s;
}

static qn_tensor *operand_of(const qn_model *model, const char *layer, int slot, int operand) {
    return qn_test_node(model, layer)->in[slot]->producer->in[operand]->data;
}

static bool is_quantized(const qn_model *model, const char *layer, int slot) {
    return qn_value_made_by(qn_test_node(model, layer)->in[slot], &qn_op_fake_quant) != NULL;
}

QN_TEST(Fp8, QuantizesOnlyWhatTensorRtHasKernelsFor) {
    const qn_model *model = qn_test_apply(
        qn_test_model("input x[?,16,6,6]; narrow = Conv x w1[24,16,1,1]; wide = Conv narrow w2[24,24,3,3] pads=1,1,1,1;"
                      "sum = Add wide narrow; depthwise = Conv sum w3[24,1,1,1] group=24;"
                      "large = Conv depthwise w4[24,24,6,6]; f = Flatten large; y = Gemm f w5[15,24] transB=1"),
        "prepare", FP8);
    CHECK(is_quantized(model, "/wide", 0) && is_quantized(model, "/wide", 1) && is_quantized(model, "/sum", 1));
    CHECK_EQ(qn_test_count_nodes(model, "FakeQuant"), 2);
    const char *layers = qn_result_json(qn_test_inspect(model));
    CHECK_CONTAINS(layers, "more than 16 channels");
    CHECK_CONTAINS(layers, "at most 32 taps");
    CHECK_CONTAINS(layers, "16 inputs and 16 outputs");
}

QN_TEST(Fp8, LeavesTheFloatsToOtherReaders) {
    const qn_model *model = qn_test_apply(qn_test_model(TWO_LAYERS), "prepare", FP8);
    CHECK(is_quantized(model, "/a", 0) && !is_quantized(model, "/a", 2) && !is_quantized(model, "/y", 1));
}

QN_TEST(Fp8, RefusesWhatItCannotDo) {
    static const char *const cases[][2] = {{"number-format=fp8", "needs the target 'tensorrt', not 'ort'"},
                                           {FP8 " weight-bits=4", "weight-bits needs int8"},
                                           {FP8 " act-range=learned", "in fp8: "},
                                           {FP8 " skip=/a,/c", "nothing to quantize"}};
    for (int i = 0; i < QN_COUNTOF(cases); i++)
        CHECK_FAILS(qn_model_apply(qn_test_model(TWO_LAYERS), "prepare", qn_test_options(cases[i][0])),
                    QN_ERR_UNSUPPORTED, cases[i][1]);
    qn_model *frozen = qn_test_apply(quantize("cpu", "").prepared, "freeze", "");
    CHECK_FAILS(qn_model_apply(frozen, "to_int8", NULL), QN_ERR_UNSUPPORTED, "no int8 form");
}

QN_TEST(Fp8, GivesTheGreatestMagnitudeTheLastCode) {
    qn_context *context = qn_test_context("cpu");
    const qn_data *data = qn_test_data("x[8,16]{1,-7,0.01,3}");
    const qn_model *model = qn_test_calibrated(context, qn_test_model(TWO_LAYERS), data, FP8);
    CHECK_EQ(qn_tensor_get(qn_test_initializer(model, "x.scale"), 0), 7.0F / 448);
}

/* Clipping buys a float no precision, so the least squared error is near the whole range. */
QN_TEST(Fp8, HasItsOwnGridForCalibrators) {
    const double whole = qn_tensor_get(qn_test_initializer(quantize("cpu", "").prepared, "r.scale"), 0);
    for (char **name = qn_test_split("mse kl emd", " "); *name; name++) {
        const qn_model *model = quantize("cpu", qn_test_format("calibrator=%s", *name)).prepared;
        const double ratio = qn_tensor_get(qn_test_initializer(model, "r.scale"), 0) / whole;
        CHECK_THAT(ratio <= 1 && ratio > (strcmp(*name, "mse") == 0 ? 0.85 : 0.45), "%s keeps %g", *name, ratio);
    }
}

QN_DEVICE_TEST(Fp8, PassesTheGradientUnlessItSaturates) {
    qn_model *model = qn_test_model("input x[1,4]; a = Mul x w[4]{1}; y = FakeQuant a s[]{2} formula=onnx_e4m3 "
                                    "gradient=masked");
    qn_parameter *parameters = NULL;
    const qn_seed seed = {qn_graph_find(model->graph, "y"), qn_graph_find(model->graph, "x")};
    CHECK_OK(qn_differentiate(&parameters, model->graph, &seed, 1));
    const qn_tensor *gradient = qn_test_read(qn_test_context(device_name), model,
                                             qn_test_data("x[1,4]{3,-900,930,-1000}"), parameters->gradient->name);
    CHECK_VALUES((const float *)gradient->values, 9, 810000, 0, 0);
}

QN_DEVICE_TEST(Fp8, TrainsAndFreezesWithoutAGap) {
    const subject s = quantize(device_name, "bias-correction=true");
    const qn_model *trained =
        qn_test_trained(NULL, s.context, s.prepared, s.data, "batch=8 steps=4 lr=0.01 validation-samples=0");
    const qn_model *file = qn_test_exported(trained);
    const qn_result *result = qn_test_verify(s.context, trained, file, s.data, "batch=8");
    CHECK_NUMBER(result, "ok", 1);
    CHECK_NUMBER(result, "freeze.mismatches", 0);
    CHECK_NUMBER(result, "layers.count", 2);
    CHECK(qn_result_number(result, "simulation.values") > 16 * 16); /* codes, beside the outputs */
    CHECK_EQ(operand_of(file, "/a", 1, QN_IN_X)->type, QN_F8E4M3);
    CHECK(!qn_tensor_equal(operand_of(file, "/a", 1, QN_IN_X), operand_of(s.file, "/a", 1, QN_IN_X)));
    CHECK(!qn_tensor_equal(operand_of(file, "/c", 0, QN_IN_SCALE), operand_of(s.file, "/c", 0, QN_IN_SCALE)));
}

static void check_fault(const subject *s, const qn_model *prepared, const char *check, const char *cause) {
    const qn_result *result = qn_test_verify(s->context, prepared, s->file, s->data, "batch=8");
    CHECK_NUMBER(result, qn_test_format("%s.ok", check), 0);
    CHECK_CONTAINS(qn_result_text(result, qn_test_format("%s.cause", check)), cause);
}

QN_TEST(Fp8, FreezeFindsOneChangedCodeOrBias) {
    subject s = quantize("cpu", "");
    ((uint8_t *)operand_of(s.file, "/c", 1, QN_IN_X)->values)[5] ^= 1;
    check_fault(&s, s.prepared, "freeze", "element 5 of 'v.quantized'");
    s.file = qn_test_exported(s.prepared);
    ((float *)qn_test_node(s.file, "/a")->in[2]->data->values)[3] += 1e-6F;
    check_fault(&s, s.prepared, "freeze", "element 3 of 'b");
}

QN_TEST(Fp8, LayersFindsTheCodeOfNan) {
    const subject s = quantize("cpu", "");
    ((uint8_t *)operand_of(s.file, "/a", 1, QN_IN_X)->values)[5] = 0x7F;
    check_fault(&s, NULL, "layers", "NaN");
}

QN_TEST(Fp8, LayersFindsAnActivationWithSeveralScales) {
    const subject s = {qn_test_context("cpu"), qn_test_data("x[8,2]"), NULL,
                       qn_test_model("input x[?,2]; q = QuantizeLinear x s[2]{0.1,0.2} z:float8e4m3fn[2]{0};"
                                     "d = DequantizeLinear q s z; w = DequantizeLinear c:float8e4m3fn[2,2]{1,2} t[]{1};"
                                     "y = MatMul d w")};
    check_fault(&s, NULL, "layers", "several scales");
}

/* A cpu device whose rounding to fp8 doubles the first code of a batch. */
static const qn_device_ops *sound_ops;

static qn_status launch_with_fault(qn_device *device, const qn_call *call, qn_mem workspace) {
    QN_TRY(sound_ops->launch(device, call, workspace));
    if (call->kernel == QN_KERNEL_MAP && call->params.map.op == QN_MAP_ROUND_E4M3)
        *(float *)qn_mem_address(call->arg[QN_MAP_Y]) *= 2;
    return QN_OK;
}

QN_TEST(Fp8, KernelsAndSimulationFindAWrongRounding) {
    static qn_device_ops faulty_ops;
    const subject s = quantize("cpu", "");
    sound_ops = s.context->device->ops;
    faulty_ops = *sound_ops;
    faulty_ops.launch = launch_with_fault;
    faulty_ops.record = NULL; /* a replay would pass the fault by */
    s.context->device->ops = &faulty_ops;
    check_fault(&s, NULL, "kernels", "x.quantized.codes");
    check_fault(&s, NULL, "simulation", "x.quantized.codes");
}

QN_TEST(Fp8, IsNamedByTheSummaries) {
    CHECK_OK(qn_model_save(qn_test_model(TWO_LAYERS), qn_test_temp_path("net.onnx")));
    CHECK_OK(qn_data_save(qn_test_data("x[16,16]"), qn_test_temp_path("data.npz")));
    const char *summary = qn_test_quench(0, "quantize @net.onnx --data @data.npz -o @fp8.onnx --device cpu "
                                            "--target tensorrt --number-format fp8")
                              .out;
    CHECK_CONTAINS(summary, "\nfp8    ");
    CHECK_CONTAINS(summary, "2 in fp8");
    CHECK(!strstr(summary, "integer") && !strstr(summary, "int8"));
    CHECK_CONTAINS(qn_test_quench(0, "inspect @fp8.onnx").out, "fp8   Gemm");
}
