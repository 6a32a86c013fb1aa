/* Equalization must leave the float function alone, lower the error, and give models that train and verify. */
#include "harness/jobs.h"
#include "passes/quantize/quantizers.h"
#include "quant/stage.h"

#define SAMPLES "x[16,4,4,4]"

/* Sets the channels apart as training can: the first axis of each constant named "wide..." is multiplied by a size for
 * each channel, and the input channels of each named "narrow..." are divided by it. */
static qn_model *uneven(const char *body) {
    static const float sizes[] = {32, 0.25F, 2, 0.5F};
    qn_model *model = qn_test_model(qn_test_format("opset 20; input x[?,4,4,4]; %s", body));
    QN_EACH_VALUE (value, model->graph) {
        const bool is_wide = strncmp(value->name, "wide", 4) == 0;
        if (!value->data || (!is_wide && strncmp(value->name, "narrow", 6) != 0)) continue;
        const int64_t inner =
            qn_shape_span(&value->shape, is_wide || value->shape.dim[1] == 1 ? 1 : 2, value->shape.rank);
        for (int64_t i = 0; i < qn_tensor_count(value->data); i++)
            ((float *)value->data->values)[i] *= is_wide ? sizes[i / inner % 4] : 1 / sizes[i / inner % 4];
    }
    return model;
}

static qn_model *without_quantizers(const qn_model *calibrated) {
    qn_model *model = qn_test_clone(calibrated);
    CHECK_OK(qn_bypass_quantizers(model->graph));
    qn_graph_drop_dead(model->graph);
    qn_stage_set(model->graph, QN_STAGE_FLOAT);
    return model;
}

static qn_model *calibrated(qn_result **result, qn_context *context, const qn_model *model, const qn_data *data,
                            const char *options) {
    qn_model *prepared = qn_test_apply(model, "prepare", options);
    CHECK_OK(qn_calibrate(result, context, prepared, data, qn_test_options(options)));
    qn_test_own_result(*result);
    return prepared;
}

static double gap(qn_context *context, const qn_model *model, const qn_model *exact, const qn_data *data) {
    return qn_test_relative_gap(qn_test_read(context, model, data, "y"), qn_test_read(context, exact, data, "y"));
}

/* The float function must also hold for inputs that are far larger than those of calibration. */
static qn_model *check_equalizes(const char *device_name, const char *body, const char *options, int multiplications) {
    qn_context *context = qn_test_context(device_name);
    const qn_model *model = uneven(body);
    const qn_data *data = qn_test_data(SAMPLES);
    qn_result *result = NULL;
    const char *common = qn_test_format("bias-correction=false %s", options);
    const qn_model *plain = calibrated(&result, context, model, data, qn_test_format("equalize=false %s", common));
    CHECK_NUMBER(result, "equalization", 0);
    qn_model *equalized = calibrated(&result, context, model, data, qn_test_format("equalize=true %s", common));
    CHECK_NUMBER(result, "equalization", 1);
    CHECK_NUMBER(result, "remedies.0.multiplications", multiplications);
    CHECK_NEAR(gap(context, without_quantizers(equalized), model, qn_test_data("x[3,4,4,4]*20")), 0, 2e-5);
    const qn_model *exported = qn_test_exported(equalized);
    const double before = gap(context, plain, model, data), after = gap(context, exported, model, data);
    CHECK_THAT(after < before / 2, "the error went from %g to %g", before, after);
    const qn_result *verdict = qn_test_verify(context, equalized, exported, data, "limit=2 ref-samples=1");
    CHECK_NUMBER(verdict, "ok", 1);
    return equalized;
}

#define EQUALIZES(name, options, multiplications, body)                                                                \
    QN_TEST(Equalization, name) { check_equalizes("cpu", body, options, multiplications); }
#define WIDE(y) #y " = Conv x wide." #y "[4,4,1,1] wide." #y ".b[4]*0.2;"
#define NARROW(x) "y = Conv " #x " narrow[4,4,1,1]"
#define DEPTHWISE(x) "y = Conv " #x " narrow[4,1,3,3] group=4"
#define SILU(y, x) #y ".s = Sigmoid " #x ";" #y " = Mul " #x " " #y ".s;"
#define EXCITED(function)                                                                                              \
    "c = Conv x w[4,4,1,1]; r = Relu c; m = GlobalAveragePool r; s = Conv m s.w[4,4,1,1]*0.01 s.b[4]" function ";"     \
    "e = Mul r g; y = Conv e narrow[4,4,1,1]"
#define TOKENS "t = Reshape x shape{-1,16,4};"

// clang-format off
EQUALIZES(AcrossRelu, "", 0, WIDE(c) "r = Relu c;" DEPTHWISE(r))
EQUALIZES(AcrossRelu6, "", 0, "c = Conv x wide[4,4,1,1]*0.2; r = Clip c low[]{0} high[]{6};" NARROW(r))
EQUALIZES(AcrossLeakyReluAndPools, "", 0,
          WIDE(c) "r = LeakyRelu c; p = Pad r pads{0,0,1,1,0,0,1,1}; m = MaxPool p kernel_shape=2,2;"
          "a = AveragePool m kernel_shape=2,2;" NARROW(a))
EQUALIZES(AcrossPRelu, "", 0, WIDE(c) "r = PRelu c slope[4,1,1]*0.3;" NARROW(r))
EQUALIZES(AcrossAResidualSum, "", 0, WIDE(a) WIDE(b) "s = Add a b; r = Relu s;" NARROW(r))
EQUALIZES(AcrossAShift, "", 0, WIDE(c) "r = Relu c; s = Add r shift[]{0.1}; y = Conv s narrow[4,4,3,3] pads=1,1,1,1")
EQUALIZES(AcrossBatchNorm, "", 0,
          "c = Conv x w[4,4,1,1]; n = BatchNormalization c wide.g[4]+ wide.b[4]*0.2 m[4]*0.1 v[4]+; r = Relu n;" NARROW(r))
EQUALIZES(AcrossConcatAndSplit, "", 0,
          WIDE(a) WIDE(b) "j = Concat a b axis=1; p,q = Split j axis=1 num_outputs=2; k = Concat q p axis=1;"
          "y = Conv k narrow[4,8,1,1]")
EQUALIZES(AcrossAShuffleAndASlice, "", 0,
          "c = Conv x wide[16,4,1,1]; g = Reshape c split{-1,4,4,4,4}; t = Transpose g perm=0,2,1,3,4;"
          "u = Transpose t perm=0,2,1,4,3; j = Reshape u joined{-1,16,4,4}; s = Slice j from{4} to{8} axes{1};" NARROW(s))
EQUALIZES(IntoAGemm, "", 0, WIDE(c) "r = Relu c; t = Transpose r perm=0,2,3,1; f = Flatten t axis=3;"
          "g = Gemm f narrow[4,4] transB=1; y = Reshape g rows{-1,64}")
EQUALIZES(IntoGroups, "", 0, "c = Conv x wide[8,4,1,1]; r = Relu c; y = Conv r narrow[6,4,1,1] group=2")
EQUALIZES(FromLayerNorm, "", 0,
          TOKENS "n = LayerNormalization t wide.g[4]+ wide.b[4]*0.2; r = Reshape n rows{-1,4};"
          "g = Gemm r narrow[4,4] transB=1; y = Reshape g samples{-1,64}")
EQUALIZES(FromANormThatIsSpelledOut, "", 0,
          TOKENS "s = Mul t t; m = ReduceMean s axes{2}; d = Sqrt m; u = Div t d; n = Mul u wide.g[4]+;"
          "r = Reshape n rows{-1,4}; g = Gemm r narrow[4,4] transB=1; y = Reshape g samples{-1,64}")
EQUALIZES(AcrossAttention, "", 0,
          "f = Reshape x rows{-1,4}; v = Gemm f wide[4,4] transB=1; h = Reshape v heads{-1,16,2,2};"
          "t = Transpose h perm=0,2,1,3; k = Reshape x keys{-1,2,2,16}; q = Transpose k perm=0,1,3,2; s = MatMul q k;"
          "p = Softmax s; a = MatMul p t; u = Transpose a perm=0,2,1,3; r = Reshape u rows; g = Gemm r narrow[4,4] transB=1;"
          "y = Reshape g samples{-1,64}")
EQUALIZES(AcrossSilu, "", 1, WIDE(c) SILU(h, c) DEPTHWISE(h))
EQUALIZES(AcrossSiluOfRows, "", 1,
          "f = Reshape x rows{-1,4}; c = Gemm f wide[4,4] transB=1;" SILU(h, c)
          "g = Gemm h narrow[4,4] transB=1; y = Reshape g samples{-1,64}")
EQUALIZES(AcrossHardSwish, "", 1, WIDE(c) "h = HardSwish c;" DEPTHWISE(h))
EQUALIZES(AcrossMish, "", 2, WIDE(c) "h = Mish c;" DEPTHWISE(h))
EQUALIZES(AfterAFunctionOfFloats, "target=openvino", 1, WIDE(c) SILU(h, c) DEPTHWISE(h))
EQUALIZES(WithSignedCodes, "target=tensorrt", 0, WIDE(c) "r = Relu c;" DEPTHWISE(r))
EQUALIZES(OfASigmoidGate, "", 1, EXCITED("{4,-4.8,-2.7,-4.1}; g = Sigmoid s"))
EQUALIZES(OfAHardGate, "", 0, EXCITED("{2.4,-2.46,-2.19,-2.42}; g = HardSigmoid s"))
// clang-format on

/* The dead channel's folded weights are some hundred times the others. */
QN_TEST(Equalization, OfADeadChannelBeforeBatchNorm) {
    check_equalizes(
        "cpu",
        "c = Conv x w[4,4,1,1] b[4]{0.1,-9,0.1,0.1}; r = Relu c;"
        "n = BatchNormalization r g[4]+ beta[4]{0} m[4]{0.2,0,0.2,0.2} v[4]{0.1,0,0.1,0.1}; y = Conv n u[4,4,1,1]",
        "weight-bits=4", 0);
}

/* Each of these has a reader that would see the factors. */
QN_TEST(Equalization, LeavesChannelsThatItCannotRestore) {
    static const char *const bodies[] = {
        WIDE(c) "r = Relu c;" NARROW(r) "; output y; output r",
        WIDE(c) "s = Softmax c axis=1; a = Conv c narrow[4,4,1,1]; y = Add a s",
        WIDE(c) "s = Add c x;" NARROW(s),
        WIDE(c) "t = Transpose c perm=0,2,1,3;" NARROW(t),
        WIDE(c) "s = Slice c from{-1} to{-9} axes{1} steps{-1};" NARROW(s),
        WIDE(c) "p = Pad c pads{0,1,0,0,0,-1,0,0};" NARROW(p),
        WIDE(c) "r = Clip c low[]{-1} high[]{9};" NARROW(r),
        WIDE(c) "a = Conv c narrow[4,4,1,1]; y = Conv a narrow",
    };
    qn_context *context = qn_test_context("cpu");
    const qn_data *data = qn_test_data(SAMPLES);
    for (int i = 0; i < QN_COUNTOF(bodies); i++) {
        qn_result *result = NULL;
        calibrated(&result, context, uneven(bodies[i]), data, "equalize=true");
        CHECK_THAT(qn_result_number(result, "equalization") == 0, "%s", bodies[i]);
    }
}

QN_TEST(Equalization, KeepsTheFunctionWhereAGatedProductJoinsASum) {
    qn_context *context = qn_test_context("cpu");
    const qn_model *model = uneven(WIDE(a) WIDE(b) "m = GlobalAveragePool x; s = Conv m w[4,4,1,1] s.b[4]{2,-4,0,-3};"
                                                   "g = Sigmoid s; e = Mul a g; t = Add e b;" NARROW(t));
    const qn_data *data = qn_test_data(SAMPLES);
    qn_result *result = NULL;
    const qn_model *equalized = calibrated(&result, context, model, data, "equalize=true bias-correction=false");
    CHECK_NUMBER(result, "equalization", 1);
    CHECK_NEAR(gap(context, without_quantizers(equalized), model, data), 0, 1e-5);
}

QN_DEVICE_TEST(Equalization, GivesAModelThatTrainsAndFreezesExactly) {
    const char *body =
        "c = Conv x w[4,4,1,1]; n = BatchNormalization c wide.g[4]+ wide.b[4]*0.2 m[4]*0.1 v[4]+;" SILU(h, n)
            DEPTHWISE(h);
    qn_context *context = qn_test_context(device_name);
    const qn_data *data = qn_test_data("x[4,4,4,4]");
    const qn_model *trained =
        qn_test_trained(NULL, context, check_equalizes(device_name, body, "", 1), data, "steps=2");
    const qn_result *verdict = qn_test_verify(context, trained, qn_test_exported(trained), data, "ref-samples=1");
    CHECK_NUMBER(verdict, "ok", 1);
    CHECK_NUMBER(verdict, "freeze.output_error", 0);
}

QN_TEST(Equalization, IsRefusedWhereItCannotBeDone) {
    qn_context *context = qn_test_context("cpu");
    const qn_data *data = qn_test_data("x[4,4]");
    const qn_model *model = qn_test_model("input x[?,4]; y = Gemm x w[4,4]");
    const qn_options *options = qn_test_options("equalize=true");
    qn_result *result = NULL;
    CHECK_FAILS(qn_calibrate(&result, context, qn_test_calibrated(context, model, data, ""), data, options),
                QN_ERR_INVALID, "has no ranges yet");
    CHECK_FAILS(qn_calibrate(&result, context, qn_test_apply(model, "prepare", "target=nnpi"), data, options),
                QN_ERR_UNSUPPORTED, "does not take equalize");
}

/* ---- The remedies of a default calibration ---- */

QN_TEST(Remedies, AreAppliedWhereATrialShowsThatTheyHelp) {
    qn_result *result = NULL;
    const qn_model *model = uneven("c = Conv x wide[4,4,1,1]+; r = Relu c; y = Conv r narrow[4,4,1,1]");
    calibrated(&result, qn_test_context("cpu"), model, qn_test_data("x[32,4,4,4]+"), "weight-bits=4");
    for (int i = 0; i < 2; i++) {
        CHECK_NUMBER(result, i ? "bias_correction" : "equalization", 1);
        CHECK_NUMBER(result, qn_test_format("remedies.%d.samples", i), 4);
        CHECK(qn_result_number(result, qn_test_format("remedies.%d.error_with", i)) <
              qn_result_number(result, qn_test_format("remedies.%d.error_without", i)));
    }
}

/* At 2 bits the second weight rounds to 0. The bias then gains its mean, but the samples that judge have another. */
QN_TEST(Remedies, AreLeftOutWhereTheyHarm) {
    qn_context *context = qn_test_context("cpu");
    const qn_model *model = qn_test_model("input x[?,2]; y = Gemm x w[1,2]{1,0.4} b[1]{0} transB=1");
    const qn_data *data = qn_test_data("x[32,2]{1,1}");
    qn_samples all, others, judging;
    CHECK_OK(qn_samples_all(&all, data));
    qn_samples_split(&others, &judging, all, 4);
    for (int i = 0; i < judging.count; i++)
        ((float *)data->arrays.item[0].tensor->values)[2 * qn_samples_row(&judging, i) + 1] = 0;
    qn_result *result = NULL;
    const char *options = "weight-bits=2 weight-range=observed equalize=false";
    const qn_model *chosen = calibrated(&result, context, model, data, options);
    CHECK_NUMBER(result, "bias_correction", 0);
    CHECK(qn_result_number(result, "remedies.0.error_with") > 0.3);
    const char *without = qn_test_format("%s bias-correction=false", options);
    CHECK(qn_test_same_model(chosen, qn_test_calibrated(context, model, data, without)));
}

/* That model teaches in training, and is what sensitivity is measured against. */
QN_TEST(Remedies, LeaveTheModelWithoutItsQuantizersAsItWas) {
    qn_context *context = qn_test_context("cpu");
    const qn_model *model = uneven(
        "c = Conv x w[4,4,1,1]; n = BatchNormalization c" NORM_OPERANDS("n", 4) ";"
                                                                                "r = Relu n; y = Conv r v[4,4,1,1]");
    const qn_data *data = qn_test_data("x[4,4,4,4]+");
    const qn_model *corrected = qn_test_calibrated(context, model, data, "weight-bits=3 bias-correction=true");
    CHECK_OK(qn_model_save(corrected, qn_test_temp_path("corrected.onnx")));
    corrected = qn_test_load(qn_test_temp_path("corrected.onnx"));
    CHECK_NEAR(gap(context, without_quantizers(corrected), model, data), 0, 1e-6);
    CHECK_NEAR(gap(context, without_quantizers(qn_test_apply(corrected, "fold_batch_norm", "")), model, data), 0, 1e-6);
}

/* The first key has a third of the weight, and the others each less than half a step of that. */
QN_TEST(Remedies, LeaveAttentionThatIsSpreadThinInFloat) {
    qn_context *context = qn_test_context("cpu");
    for (int keys = 200; keys <= 1500; keys += 1300) {
        qn_model *model = qn_test_model(qn_test_format(
            "input x[?,%d,2]; v = MatMul x w[2,2]+; t = Transpose x perm=0,2,1; s = Add t first[%d]{0}; p = Softmax s;"
            "a = MatMul p v; y = MatMul a u[2,2]+",
            keys, keys));
        *(float *)qn_test_initializer(model, "first")->values = logf((float)keys / 2);
        const qn_data *data = qn_test_data(qn_test_format("x[2,%d,2]+", keys));
        qn_result *result = NULL;
        const qn_model *chosen = calibrated(&result, context, model, data, "");
        const qn_model *rounded = qn_test_calibrated(context, model, data, "float-attention=false");
        CHECK_NUMBER(result, "float_attention", keys > 255);
        CHECK_EQ(gap(context, rounded, model, data) > 0.3, keys > 255);
        CHECK_NEAR(gap(context, qn_test_exported(chosen), model, data), 0, keys > 255 ? 0.02 : 0.1);
        CHECK_NUMBER(qn_test_verify(context, chosen, qn_test_exported(chosen), data, "ref-samples=1"), "ok", 1);
    }
}

QN_TEST(Remedies, AreNotTriedOnAModelThatHasRanges) {
    qn_context *context = qn_test_context("cpu");
    const qn_data *data = qn_test_data(SAMPLES "+");
    const qn_model *plain = qn_test_calibrated(context, uneven(WIDE(c) "r = Relu c;" NARROW(r)), data,
                                               "equalize=false bias-correction=false");
    qn_result *result = NULL;
    calibrated(&result, context, qn_test_exported(plain), data, "");
    CHECK_NUMBER(result, "remedies", 0);
}

QN_TEST(Remedies, DoNotDependOnTheBatchSize) {
    qn_context *context = qn_test_context("cpu");
    const qn_model *model = uneven(WIDE(c) SILU(h, c) DEPTHWISE(h));
    const qn_data *data = qn_test_data("x[19,4,4,4]");
    CHECK(qn_test_same_model(qn_test_calibrated(context, model, data, "batch=1 bias-correction=false"),
                             qn_test_calibrated(context, model, data, "batch=7 bias-correction=false")));
}
