/* Dynamic quantization: its arithmetic, its files, its verification, and when it is the default. */
#include "harness/compiled.h"
#include "harness/program.h"
#include "passes/quantize/quantizers.h"

#define DYNAMIC "activations=dynamic "

/* Two layers that share an input, one without a bias, and one that reads a layer directly. */
#define BLOCK                                                                                                          \
    "input x[?,3,8]; a = MatMul x wa[8,6]; first = Add a ba[6]; second = MatMul x wb[8,6]; gate = Sigmoid second; "    \
    "mixed = Mul first gate; b = MatMul mixed wc[6,8]; third = Add bc[8] b; y = MatMul third wd[8,4]"
#define IMAGES                                                                                                         \
    "input x[?,2,5,5]; c = Conv x wc[4,2,3,3] pads=1,1,1,1; n = BatchNormalization c" NORM_OPERANDS(                   \
        "n", 4) "; r = Relu n; d = Conv r wd[4,1,3,3] group=4; s = Add d shift[4,1,1]; f = Flatten s; y = Gemm f "     \
                "w[3,36] b[3] transB=1"
#define TEXT                                                                                                           \
    "input input_ids:int64[?,?]; e = Gather table[5,8]*1 input_ids; h = MatMul e wa[8,8]; r = Relu h; "                \
    "hidden = MatMul r wb[8,4]"
#define TEXT_DATA "input_ids:int64[24,3]{0,3,1,4,2,2,0}"

enum { WEIGHTS = 1 };

static qn_model *prepared_of(const char *model) { return qn_test_apply(qn_test_model(model), "prepare", DYNAMIC); }

/* The inputs span -1 to 1.55 in the first run, and twice that in the second. 0.204 is 20.4 and 10.2 steps. */
QN_DEVICE_TEST(Dynamic, RoundsByEachRunsOwnRangeAndAddsAFloatBias) {
    const qn_model *prepared = prepared_of("input x[?,3]; y = Gemm x w[1,3]{0,0,2} b[1]{0.0001} transB=1");
    const qn_model *const models[] = {prepared, qn_test_exported(prepared)};
    qn_context *context = qn_test_context(device_name);
    for (int i = 0; i < QN_COUNTOF(models); i++) {
        const qn_tensor *y = qn_test_read(context, models[i], qn_test_data("x[1,3]{-1,1.55,0.214}"), "y");
        CHECK_NEAR(qn_tensor_get(y, 0), 2 * 0.21 + 0.0001, 1e-6);
        y = qn_test_read(context, models[i], qn_test_data("x[2,3]{-1,1.55,0.214,-2,3.1,0}"), "y");
        CHECK_NEAR(qn_tensor_get(y, 0), 2 * 0.22 + 0.0001, 1e-6);
        y = qn_test_read(context, models[i], qn_test_data("x[1,3]{0}"), "y");
        CHECK_EQ(qn_tensor_get(y, 0), 0.0001F);
    }
}

QN_DEVICE_TEST(Dynamic, TrainsAndVerifiesWithoutCalibration) {
    static const char *const cases[][2] = {{BLOCK, "x[6,3,8]"}, {IMAGES, "x[6,2,5,5]"}};
    qn_context *context = qn_test_context(device_name);
    for (int i = 0; i < QN_COUNTOF(cases); i++) {
        const qn_data *data = qn_test_data(cases[i][1]);
        const qn_model *prepared = prepared_of(cases[i][0]);
        const qn_model *trained = qn_test_trained(NULL, context, prepared, data, "steps=2 batch=3 lr=0.01");
        const qn_model *exported = qn_test_exported(trained);
        const qn_result *result = qn_test_verify(context, trained, exported, data, "batch=4 ref-samples=2");
        CHECK_NUMBER(result, "ok", 1);
        CHECK_NUMBER(result, "freeze.mismatches", 0);
        CHECK_NUMBER(result, "layers.count", i == 0 ? 4 : 3);
        CHECK(qn_result_number(result, "freeze.values") > 0 && qn_result_number(result, "simulation.values") > 0);
        CHECK(!qn_test_same_model(exported, qn_test_exported(prepared)));
    }
}

QN_TEST(Dynamic, AFileSharesQuantizersAndHasNoRows) {
    const qn_model *exported = qn_test_exported(prepared_of(BLOCK));
    CHECK_EQ(qn_test_count_nodes(exported, "MatMulInteger"), 4);
    CHECK_EQ(qn_test_count_nodes(exported, "DynamicQuantizeLinear"), 3);
    for (char **op = qn_test_split("Reshape Shape Transpose DequantizeLinear", " "); *op; op++)
        CHECK_EQ(qn_test_count_nodes(exported, *op), 0);
    const qn_result *found = qn_test_inspect(exported);
    CHECK_TEXT(found, "activations", "dynamic");
    CHECK_TEXT(found, "layers.0.op", "QGemm");
    CHECK_NUMBER(found, "warnings", 0);
}

/* The shape of the result is that of x, or of the other input, with `last` for its last axis. */
static int shapes_left(const char *measured, const char *operand, const char *last) {
    const qn_model *model = qn_test_model(qn_test_format(
        "input x[?,?,8]; input other[?,?,8]; s = Shape %s; n = Gather s i:int64[]{0}; t = Gather s j:int64[]{1}; "
        "nn = Unsqueeze n ax{0}; tt = Unsqueeze t ax; list = Concat nn tt heads{%s} width{4} axis=0; "
        "h = MatMul x w[8,8]; sum = Add h %s; y = Reshape sum list",
        measured, last, operand));
    const qn_model *prepared = qn_test_apply(model, "prepare", DYNAMIC), *exported = qn_test_exported(prepared);
    const qn_data *data = qn_test_data("x[3,5,8] other[3,5,8]");
    CHECK_NUMBER(qn_test_verify(qn_test_context("cpu"), prepared, exported, data, ""), "ok", 1);
    return qn_test_count_nodes(exported, "Shape");
}

QN_TEST(Dynamic, AFileComputesOnlyTheShapesThatItMust) {
    CHECK_EQ(shapes_left("x", "b[8]", "-1"), 0);
    CHECK_EQ(shapes_left("x", "other", "2"), 0);
    CHECK_EQ(shapes_left("x", "other", "-1"), 1); /* a batch of one in x could be widened */
    CHECK_EQ(shapes_left("other", "b[8]", "2"), 1);
}

QN_TEST(Dynamic, AFileReopensAsTheSameModel) {
    static const char *const cases[][2] = {{BLOCK, "x[6,3,8]"}, {IMAGES, "x[6,2,5,5]"}};
    qn_context *context = qn_test_context("cpu");
    for (int i = 0; i < QN_COUNTOF(cases); i++) {
        const qn_data *data = qn_test_data(cases[i][1]);
        const qn_model *exported = qn_test_exported(prepared_of(cases[i][0]));
        const qn_model *reopened = qn_test_apply(exported, "prepare", "");
        CHECK_NUMBER(qn_test_verify(context, reopened, exported, data, ""), "ok", 1);
        const qn_model *trained = qn_test_trained(NULL, context, exported, data, "steps=2 batch=3 lr=0.01");
        CHECK_NUMBER(qn_test_verify(context, trained, qn_test_exported(trained), data, ""), "ok", 1);
    }
}

/* The constant that is operand 1 of the Mul or the Add that gives a value. */
static float *constant_before(const qn_value *value) { return value->producer->in[1]->data->values; }

QN_TEST(Dynamic, FreezeCheckNamesTheLayerWithAChangedConstant) {
    const qn_model *prepared = prepared_of(BLOCK);
    for (int fault = 0; fault < 3; fault++) {
        const qn_model *exported = qn_test_exported(prepared);
        const qn_value *y = qn_graph_find(exported->graph, "third");
        if (fault == 0) ((int8_t *)qn_test_node(exported, "/b")->in[WEIGHTS]->data->values)[5] ^= 1;
        if (fault == 1) constant_before(y)[2] += 1e-6F;
        if (fault == 2) constant_before(y->producer->in[0]->producer->in[1])[2] *= 1.0001F;
        const qn_result *result =
            qn_test_verify(qn_test_context("cpu"), prepared, exported, qn_test_data("x[4,3,8]"), "");
        CHECK_NUMBER(result, "freeze.ok", 0);
        CHECK_TEXT(result, "first_difference", "/b");
    }
}

QN_TEST(Dynamic, LayersCheckFindsPairsThatSaturateAndSumsThatOverflow) {
    qn_context *context = qn_test_context("cpu");
    const qn_model *exported = qn_test_exported(prepared_of(BLOCK));
    int8_t *codes = qn_test_node(exported, "/b")->in[WEIGHTS]->data->values;
    codes[0] = codes[8] = 65;
    const qn_result *result = qn_test_verify(context, NULL, exported, qn_test_data("x[4,3,8]"), "");
    CHECK_TEXT(result, "layers.layer", "/b");
    CHECK_NUMBER(result, "layers.saturating.0.pair", 130);
    /* The sum stays in int32 at a zero point of 128, but a run may find 0. */
    exported = qn_test_exported(prepared_of("input x[?,140000]; y = MatMul x w[140000,1]{1}"));
    result = qn_test_verify(context, NULL, exported, qn_test_data("x[1,140000]"), "");
    CHECK_CONTAINS(qn_result_text(result, "layers.cause"), "beyond int32");
}

static const qn_device_ops *sound_ops;
static qn_kernel faulty_kernel;

/* The first result of each of these kernels is a float. */
static qn_status launch_with_fault(qn_device *device, const qn_call *call, qn_mem workspace) {
    QN_TRY(sound_ops->launch(device, call, workspace));
    if (call->kernel == faulty_kernel) *(float *)qn_mem_address(call->arg[0]) *= 1.5F;
    return QN_OK;
}

QN_TEST(Dynamic, KernelAndSimulationChecksFindAFaultyKernel) {
    static const struct {
        qn_kernel kernel;
        const char *failing, *passing, *options;
    } cases[] = {{QN_KERNEL_DYNAMIC_RANGE, "kernels.ok", "simulation.ok", ""},
                 {QN_KERNEL_DYNAMIC_RANGE, "kernels.ok", "simulation.ok", "ref-samples=2"},
                 {QN_KERNEL_QCONV, "kernels.ok", "layers.ok", "ref-samples=2"},
                 {QN_KERNEL_GEMM, "simulation.ok", "kernels.ok", ""}};
    static qn_device_ops faulty_ops;
    const qn_model *exported = qn_test_exported(prepared_of(BLOCK));
    for (int i = 0; i < QN_COUNTOF(cases); i++) {
        qn_context *context = qn_test_context("cpu");
        faulty_ops = *(sound_ops = context->device->ops);
        faulty_ops.launch = launch_with_fault;
        faulty_ops.record = NULL; /* a replay would pass the fault by */
        faulty_kernel = cases[i].kernel;
        context->device->ops = &faulty_ops;
        const qn_result *result = qn_test_verify(context, NULL, exported, qn_test_data("x[6,3,8]"), cases[i].options);
        CHECK_NUMBER(result, cases[i].failing, 0);
        CHECK_NUMBER(result, cases[i].passing, 1);
    }
}

QN_TEST(Dynamic, AFixedBatchIsKeptAndAnOpenOneIsFree) {
    qn_context *context = qn_test_context("cpu");
    const qn_data *data = qn_test_data("x[4,3]{0.01,0.02,0.03,50,0,-70} labels:int64[4]{0,1}");
    double loss[2][2];
    for (int is_open = 0; is_open < 2; is_open++) {
        const qn_model *model =
            qn_test_exported(prepared_of(qn_test_format("input x[%s,3]; y = MatMul x w[3,2]", is_open ? "?" : "1")));
        loss[is_open][0] = qn_result_number(qn_test_evaluate(context, model, data, "batch=1"), "loss");
        loss[is_open][1] = qn_result_number(qn_test_evaluate(context, model, data, "batch=4"), "loss");
    }
    CHECK(loss[0][0] == loss[0][1] && loss[0][0] == loss[1][0] && loss[1][0] != loss[1][1]);
}

/* One channel of the normalized tensor is 60 times as wide as the others, and has small weights. */
QN_TEST(Dynamic, RemediesLowerTheErrorAndKeepTheFloatModel) {
    const qn_model *model = qn_test_model("input x[?,3,6]; n = LayerNormalization x gamma[6]{60,1,1,1,1,1}; "
                                          "y = MatMul n w[6,2]{0.01,-0.01,0.9,0.3,-0.5,0.7,0.2,0.8,-0.6,0.1,0.4,-0.9}");
    qn_context *context = qn_test_context("cpu");
    const qn_data *data = qn_test_data("x[32,3,6]");
    const qn_tensor *exact = qn_test_read(context, model, data, "y");
    const qn_model *plain = qn_test_calibrated(context, model, data, DYNAMIC "equalize=false bias-correction=false");
    const qn_model *equalized = qn_test_calibrated(context, model, data, DYNAMIC "bias-correction=true");
    CHECK(qn_test_relative_gap(qn_test_read(context, equalized, data, "y"), exact) <
          0.3 * qn_test_relative_gap(qn_test_read(context, plain, data, "y"), exact));
    CHECK_NUMBER(qn_test_verify(context, equalized, qn_test_exported(equalized), data, ""), "ok", 1);
    qn_model *bypassed = qn_test_clone(equalized);
    CHECK_OK(qn_bypass_quantizers(bypassed->graph));
    CHECK(qn_test_relative_gap(qn_test_read(context, bypassed, data, "y"), exact) < 1e-5);
}

static const qn_result *quantize(const char *model, const char *data, const char *flags) {
    CHECK_OK(qn_model_save(qn_test_model(model), qn_test_temp_path("float.onnx")));
    CHECK_OK(qn_data_save(qn_test_data(data), qn_test_temp_path("data.npz")));
    return qn_test_quench_json(
        0, qn_test_format("quantize @float.onnx --data @data.npz -o @int8.onnx --device cpu %s", flags));
}

QN_TEST(Dynamic, IsTheDefaultOfQuantizeForTextAlone) {
    CHECK_TEXT(quantize(TEXT, TEXT_DATA, ""), "activations", "dynamic");
    CHECK_TEXT(qn_test_inspect(qn_test_model(TEXT)), "activations", "dynamic");
    for (char **flag = qn_test_split("--calibrator=minmax --act-bits=7 --target=openvino --activations=static", " ");
         *flag; flag++)
        CHECK_TEXT(quantize(TEXT, TEXT_DATA, *flag), "activations", "static");
    CHECK_TEXT(quantize(BLOCK, "x[24,3,8]", ""), "activations", "static");
    const qn_model *convolutional =
        qn_test_model("input input_ids:int64[?,3]; e = Gather table[5,8] input_ids; y = Conv e w[4,3,3]");
    CHECK_TEXT(qn_test_inspect(convolutional), "activations", "static");
    CHECK_TEXT(qn_test_inspect(qn_test_apply(qn_test_model(TEXT), "prepare", "")), "activations", "static");
}

QN_TEST(Dynamic, ARunThatResumesKeepsItsMode) {
    static const char flags[] = "--steps 2 --batch 4 --checkpoint @checkpoint.onnx --resume";
    CHECK_TEXT(quantize(TEXT, TEXT_DATA, qn_test_format("%s --activations static", flags)), "activations", "static");
    CHECK_TEXT(quantize(TEXT, TEXT_DATA, flags), "activations", "static");
}

QN_TEST(Dynamic, SearchesAndReports) {
    const qn_result *result = quantize(TEXT, TEXT_DATA, "--search --save-config @int8.yaml --report @report.html");
    CHECK_CONTAINS(qn_result_text(result, "search.chosen"), "dynamic activations");
    CHECK_NUMBER(result, "sensitivity.layers", 2);
    CHECK(isfinite(qn_result_number(result, "sensitivity.layers.1.snr_alone")));
    CHECK_NUMBER(result, "integer_share", 1);
    result =
        qn_test_quench_json(0, "quantize @float.onnx --data @data.npz -o @again.onnx --device cpu --config @int8.yaml");
    CHECK(qn_test_same_file(qn_test_temp_path("int8.onnx"), qn_test_temp_path("again.onnx")));
}

QN_TEST(Dynamic, NarrowWeightsAreReconstructedAndTrained) {
    static const char *const recipes[] = {"--reconstruct layers", "--reconstruct blocks --reconstruct-steps 5",
                                          "--steps 3 --batch 4"};
    static const char narrow[] = "--activations dynamic --weight-bits 4 --max-drop 1 --bias-correction=false";
    const double plain = qn_result_number(quantize(BLOCK, "x[64,3,8]", narrow), "int8.output_error");
    for (int i = 0; i < QN_COUNTOF(recipes); i++) {
        const qn_result *result = quantize(BLOCK, "x[64,3,8]", qn_test_format("%s %s", narrow, recipes[i]));
        CHECK_NUMBER(result, "verify.layers.count", 4);
        CHECK(i == 2 || qn_result_number(result, "int8.output_error") < plain);
    }
}

QN_TEST(Dynamic, RefusesWhatItCannotDo) {
    CHECK_FAILS(qn_model_apply(qn_test_model(BLOCK), "prepare", qn_test_options(DYNAMIC "act-bits=4")), QN_ERR_INVALID,
                "act-bits needs static activations");
    CHECK_FAILS(qn_calibrate(NULL, qn_test_context("cpu"), prepared_of(BLOCK), qn_test_data("x[4,3,8]"),
                             qn_test_options("calibrator=kl")),
                QN_ERR_INVALID, "calibrator needs static activations");
    CHECK_FAILS(qn_model_apply(qn_test_model(BLOCK), "prepare", qn_test_options(DYNAMIC "target=tensorrt")),
                QN_ERR_UNSUPPORTED, "dynamic quantization");
}

#define READS_CACHE                                                                                                    \
    "input input_ids:int64[?,?]; input past_key[?,?,8]; e = Gather table[5,8]*1 input_ids; o = MatMul past_key "       \
    "wa[8,4]; old = Add o ba[4]; new = MatMul e wb[8,4]; all = Concat old new axis=1; hidden = MatMul all wc[4,4]"

QN_DEVICE_TEST(EmptyCache, MayBeReadByALayer) {
    qn_context *context = qn_test_context(device_name);
    const qn_data *data = qn_test_data(TEXT_DATA);
    const qn_model *prepared = prepared_of("opset 13; " READS_CACHE);
    const qn_model *trained = qn_test_trained(NULL, context, prepared, data, "steps=2 batch=4 lr=0.01");
    CHECK_NUMBER(qn_test_verify(context, trained, qn_test_exported(trained), data, "batch=4"), "ok", 1);
    CHECK(qn_tensor_equal(qn_test_initializer(trained, "ba"), qn_test_initializer(prepared, "ba")));
    CHECK_FAILS(qn_calibrate(NULL, context, qn_test_apply(qn_test_model(READS_CACHE), "prepare", ""), data, NULL),
                QN_ERR_INVALID, "give the cache's arrays too");
}

/* The rows that fill up the last batch count in its ranges. Unless they too are kept in step, a code that flips there
 * makes the two runs' later ranges differ. */
QN_TEST(Dynamic, VerificationKeepsTheRowsThatFillABatchInStep) {
    const qn_model *prepared = prepared_of(BLOCK), *exported = qn_test_exported(prepared);
    qn_context *context = qn_test_context("cpu");
    const qn_result *full = qn_test_verify(context, prepared, exported, qn_test_data("x[8,3,8]"), "batch=4");
    const qn_result *filled = qn_test_verify(context, prepared, exported, qn_test_data("x[5,3,8]"), "batch=4");
    CHECK_NUMBER(filled, "ok", 1);
    CHECK_NUMBER(filled, "simulation.values", qn_result_number(full, "simulation.values"));
}
