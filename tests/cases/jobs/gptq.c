/* GPTQ and activation-aware scaling of grouped weights, and training from where they leave a model. */
#include "harness/jobs.h"
#include "passes/layer.h"

#define IN_GROUPS "activations=float weight-bits=4 group-size=16 "
#define PLAIN "gptq=false scale-inputs=false"

/* The inputs of its layers have few degrees of freedom, and some are far larger than the others. Neither length is a
 * multiple of the group. */
#define GATED_BLOCK                                                                                                    \
    "input x[?,4,6]; e = MatMul x embed[6,24];"                                                                        \
    "n = LayerNormalization e gamma[24]{1,0.5,9,1,0.7,1,0.4} beta[24]*0.1;"                                            \
    "g = MatMul n gate[24,40]; u = MatMul n up[24,40]; s = Sigmoid g; a = Mul g s; h = Mul a u;"                       \
    "d = MatMul h down[40,24]; y = Add e d"

static double error_of(const qn_model *model, const qn_model *calibrated, const qn_data *data) {
    qn_context *context = qn_test_context("cpu");
    return qn_test_relative_gap(qn_test_read(context, qn_test_exported(calibrated), data, "y"),
                                qn_test_read(context, model, data, "y"));
}

static qn_model *chosen(qn_result **result, const char *device, const qn_model *model, const qn_data *data,
                        const char *placing, const char *options) {
    qn_model *prepared = qn_test_apply(model, "prepare", placing);
    CHECK_OK(qn_calibrate(result, qn_test_context(device), prepared, data, qn_test_options(options)));
    if (result) qn_test_own_result(*result);
    return prepared;
}

QN_TEST(Gptq, EachMethodLowersTheErrorOnOtherSamples) {
    static const char *const ladder[] = {PLAIN, "gptq=false", "scale-inputs=false", ""};
    const qn_model *model = qn_test_model(GATED_BLOCK);
    const qn_data *data = qn_test_data("x[100,4,6]"), *other = qn_test_data("x[40,4,6]");
    double before = INFINITY;
    for (int i = 0; i < QN_COUNTOF(ladder); i++) {
        const double error = error_of(model, chosen(NULL, "cpu", model, data, IN_GROUPS "skip=/e", ladder[i]), other);
        CHECK_THAT(error < 0.9 * before, "'%s' took the error from %g to %g", ladder[i], before, error);
        before = error;
    }
}

QN_TEST(Gptq, TurnedOffLeavesTheModelAsItIs) {
    const qn_model *model = qn_test_model(GATED_BLOCK);
    CHECK(qn_test_same_model(chosen(NULL, "cpu", model, qn_test_data("x[8,4,6]"), IN_GROUPS, PLAIN),
                             qn_test_apply(model, "prepare", IN_GROUPS)));
}

/* At 8 bits any fault in the factors would be far above the rounding. */
QN_TEST(Gptq, ScalesInputsOnlyWhereThatIsFreeAndChangesNoResult) {
    static const struct {
        const char *end, *skip;
        int scaled;
    } cases[] = {{"", "", 3}, {"; output y; output n", "", 1}, {"; output y; output u", "", 2}, {"", "skip=/g", 1}};
    const qn_data *data = qn_test_data("x[16,4,6]");
    for (int i = 0; i < QN_COUNTOF(cases); i++) {
        const qn_model *model = qn_test_model(qn_test_format(GATED_BLOCK "%s", cases[i].end));
        const char *placing = qn_test_format("activations=float group-size=16 %s", cases[i].skip);
        qn_result *result = NULL;
        const qn_model *scaled = chosen(&result, "cpu", model, data, placing, "gptq=false");
        CHECK_NUMBER(result, "gptq.scaled_layers", cases[i].scaled);
        CHECK_EQ(qn_test_count_nodes(scaled, "Mul"), 2);
        CHECK_NEAR(error_of(model, scaled, data), 0, 0.02);
    }
}

/* The first layer loses its small weights. The second reads the same inputs, and can make up for that in the sum. */
QN_TEST(Gptq, ALayerMakesUpForWhatItsResidualSumLacks) {
    const qn_model *model = qn_test_model("input x[?,4]; a = Gemm x v[2,4]{15,0.4,-0.4,0.4} transB=1; r = Identity x;"
                                          "t = Neg r; b = Gemm t w[2,4]*0.1 bias[2] transB=1; y = Add a b");
    const qn_data *data = qn_test_data("x[256,4]"), *other = qn_test_data("x[64,4]");
    const double before = error_of(model, chosen(NULL, "cpu", model, data, IN_GROUPS, PLAIN), other);
    const double after = error_of(model, chosen(NULL, "cpu", model, data, IN_GROUPS, ""), other);
    CHECK_THAT(after < before / 4, "the error went from %g to %g", before, after);
}

QN_DEVICE_TEST(Gptq, LeavesWeightsOnTheirGridAndRepeats) {
    qn_context *context = qn_test_context(device_name);
    const qn_model *model = qn_test_model(GATED_BLOCK);
    const qn_data *data = qn_test_data("x[2,4,6]");
    const qn_model *calibrated = chosen(NULL, device_name, model, data, IN_GROUPS, "");
    CHECK(qn_test_same_model(calibrated, chosen(NULL, device_name, model, data, IN_GROUPS, "")));
    QN_EACH_NODE (node, calibrated->graph)
        if (qn_is_layer(node))
            CHECK_NEAR(qn_test_largest_gap(qn_test_read(context, calibrated, data, node->in[QN_LAYER_WEIGHTS]->name),
                                           qn_layer_parameter(node, QN_LAYER_WEIGHTS)->data),
                       0, 1e-6);
}

QN_TEST(Gptq, CopesWithInputsAndWeightsThatAreAllZero) {
    const qn_model *model = qn_test_model("input x[?,20]; z = Mul x keep[20]{1,0,0}; a = MatMul z v[20,20]{0};"
                                          "b = MatMul a u[20,20]; c = MatMul z w[20,20]; y = Add b c");
    const qn_data *data = qn_test_data("x[64,20]");
    CHECK(error_of(model, chosen(NULL, "cpu", model, data, IN_GROUPS, ""), data) <
          error_of(model, chosen(NULL, "cpu", model, data, IN_GROUPS, PLAIN), data));
}

QN_TEST(Gptq, NamesTheLayerWhoseInputIsNotFinite) {
    qn_model *prepared =
        qn_test_apply(qn_test_model("input x[?,4]; l = Log x; y = MatMul l w[4,4]"), "prepare", IN_GROUPS);
    CHECK_FAILS(qn_calibrate(NULL, qn_test_context("cpu"), prepared, qn_test_data("x[8,4]"), NULL), QN_ERR_INVALID,
                "its input is not finite");
    CHECK_CONTAINS(qn_last_error(), "/y");
}

static const qn_model *with_padding(const char *mask, int pad) {
    const qn_model *model = qn_test_model(qn_test_format(
        "input input_ids:int64[?,?]; input %s:int64[?,?]; e = Gather table[4,16] input_ids; a = MatMul e u[16,16];"
        "r = Relu a; b = MatMul r v[16,16]; s = Add e b; y = MatMul s w[16,4]",
        mask));
    const char *data = qn_test_format("input_ids:int64[6,3]{0,1,%d,2,1,0} %s:int64[6,3]{1,1,0,1,1,1}", pad, mask);
    return chosen(NULL, "cpu", model, qn_test_data(data), IN_GROUPS, "");
}

QN_TEST(Gptq, LeavesOutPadding) {
    CHECK(qn_test_same_model(with_padding("attention_mask", 0), with_padding("attention_mask", 3)));
    CHECK(!qn_test_same_model(with_padding("other", 0), with_padding("other", 3)));
}

QN_TEST(Gptq, IsNotAppliedUnaskedToWeightsThatWereChosenOrTrained) {
    qn_context *context = qn_test_context("cpu");
    const qn_model *model = qn_test_model(GATED_BLOCK);
    const qn_data *data = qn_test_data("x[8,4,6]");
    const qn_model *const done[] = {
        chosen(NULL, "cpu", model, data, IN_GROUPS, ""),
        qn_test_trained(NULL, context, qn_test_apply(model, "prepare", IN_GROUPS), data, "steps=1")};
    for (int i = 0; i < QN_COUNTOF(done); i++) {
        qn_model *again = qn_test_clone(done[i]);
        CHECK_OK(qn_calibrate(NULL, context, again, data, NULL));
        CHECK(qn_test_same_model(again, done[i]));
    }
}

QN_TEST(Gptq, RefusesTheOptionsOfAnotherMode) {
    static const char *const cases[][3] = {{"", "gptq=true", "gptq needs activations to be 'float'"},
                                           {"", "scale-inputs=true", "scale-inputs needs activations to be 'float'"},
                                           {IN_GROUPS, "reconstruct=layers", "reconstruct"}};
    for (int i = 0; i < QN_COUNTOF(cases); i++)
        CHECK_FAILS(qn_calibrate(NULL, qn_test_context("cpu"),
                                 qn_test_apply(qn_test_model(GATED_BLOCK), "prepare", cases[i][0]),
                                 qn_test_data("x[2,4,6]"), qn_test_options(cases[i][1])),
                    QN_ERR_INVALID, cases[i][2]);
}

/* Afterwards the weights lie on their codes, and a layer without its quantizer would seem to lose nothing. */
QN_TEST(Gptq, AReportShowsWhatPlainRoundingCosts) {
    qn_result *results[2] = {NULL};
    for (int i = 0; i < QN_COUNTOF(results); i++) {
        const char *options =
            qn_test_format(IN_GROUPS "max-drop=1 report=%s %s", qn_test_temp_path("report.html"), i ? PLAIN : "");
        CHECK_OK(qn_quantize(&results[i], qn_test_context("cpu"), qn_test_model(GATED_BLOCK), qn_test_data("x[4,4,6]"),
                             NULL, qn_test_temp_path("out.onnx"), qn_test_options(options)));
        qn_test_own_result(results[i]);
    }
    CHECK_NUMBER(results[0], "sensitivity.layers.0.snr_alone",
                 qn_result_number(results[1], "sensitivity.layers.0.snr_alone"));
}

QN_TEST(GroupTraining, DistillationAfterGptqLeavesTablesAloneButLabelsDoNot) {
    const qn_model *model = qn_test_model("input ids:int64[?,2]; e = Gather table[4,16] ids; f = Flatten e;"
                                          "y = Gemm f w[3,32] transB=1");
    const char *path = qn_test_temp_path("prepared.onnx");
    for (int has_labels = 0; has_labels < 2; has_labels++) {
        const qn_data *data =
            qn_test_data(qn_test_format("ids:int64[6,2]{0,1,2,3,1} %s", has_labels ? "labels:int64[6]{0,1,2}" : ""));
        const char *options =
            qn_test_format(IN_GROUPS "steps=2 validation-samples=0 max-drop=1 save-prepared=%s", path);
        CHECK_OK(qn_quantize(NULL, qn_test_context("cpu"), model, data, qn_test_data("ids:int64[2,2]{0,1,2}"),
                             qn_test_temp_path("out.onnx"), qn_test_options(options)));
        CHECK_EQ(qn_tensor_equal(qn_test_initializer(qn_test_load(path), "table"), qn_test_initializer(model, "table")),
                 !has_labels);
    }
}

/* The labels ask for results a quarter larger, which the scales can give exactly if the codes stay. Rows of 20 end in a
 * short group. */
QN_DEVICE_TEST(GroupTraining, MovesScalesAndKeepsCodes) {
    qn_context *context = qn_test_context(device_name);
    for (int length = 16; length <= 20; length += 4) {
        const qn_model *model =
            qn_test_model(qn_test_format("input x[?,%d]; y = Gemm x w[2,%d]+ transB=1", length, length));
        qn_data *data = qn_test_data(qn_test_format("x[8,%d]+", length));
        const qn_model *start = chosen(NULL, "cpu", model, data, IN_GROUPS, "");
        qn_tensor *labels = qn_test_own_tensor(qn_tensor_share(qn_test_read(context, start, data, "y")));
        for (int i = 0; i < 16; i++) ((float *)labels->values)[i] *= 1.25F;
        CHECK_OK(qn_data_add(data, "labels", labels));
        const qn_model *trained = qn_test_trained(NULL, context, start, data, "steps=30 batch=8 lr=0.0009");
        CHECK_NEAR(qn_test_relative_gap(qn_test_read(context, trained, data, "y"), labels), 0, 0.03);
        const qn_model *frozen[] = {qn_test_apply(start, "freeze", ""), qn_test_apply(trained, "freeze", "")};
        CHECK(qn_tensor_equal(qn_test_initializer(frozen[0], "w.quantized.codes"),
                              qn_test_initializer(frozen[1], "w.quantized.codes")));
    }
}
