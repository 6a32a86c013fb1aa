/* Small models of the kinds that quantization tools get wrong. */
#include "harness/jobs.h"
#include "ops/ops.h"

typedef struct outcome {
    qn_context *context;
    qn_model *model, *prepared, *int8;
    qn_result *verdict;
} outcome;

/* Calibrates, exports and verifies. */
static outcome quantize(const char *device_name, const char *text, const qn_data *data) {
    outcome o = {.context = qn_test_context(device_name), .model = qn_test_model(text)};
    o.prepared = qn_test_calibrated(o.context, o.model, data, "batch=4");
    o.int8 = qn_test_exported(o.prepared);
    o.verdict = qn_test_verify(o.context, o.prepared, o.int8, data, "batch=4");
    CHECK_NUMBER(o.verdict, "ok", 1);
    return o;
}

static void check_frozen_equals_prepared(const outcome *o, const qn_data *data, const char *name) {
    CHECK_THAT(qn_tensor_equal(qn_test_read(o->context, o->prepared, data, name),
                               qn_test_read(o->context, o->int8, data, name)),
               "'%s' differs once frozen", name);
}

static double gap_to_float(const outcome *o, const qn_data *data) {
    return qn_test_largest_gap(qn_test_read(o->context, o->int8, data, "y"),
                               qn_test_read(o->context, o->model, data, "y"));
}

static double step_of(const outcome *o, const char *tensor) {
    return qn_tensor_get(qn_test_initializer(o->int8, qn_test_format("%s.scale", tensor)), 0);
}

static void check_scales_are_positive(const qn_model *int8) {
    CHECK(qn_test_count_nodes(int8, "DequantizeLinear") > 0);
    QN_EACH_NODE (node, int8->graph) {
        const qn_tensor *scale = node->op == &qn_op_dequantize_linear ? node->in[QN_IN_SCALE]->data : NULL;
        for (int64_t i = 0; scale && i < qn_tensor_count(scale); i++)
            CHECK_THAT(isnormal((float)qn_tensor_get(scale, i)) && qn_tensor_get(scale, i) > 0, "'%s' holds %g",
                       node->in[QN_IN_SCALE]->name, qn_tensor_get(scale, i));
    }
}

QN_DEVICE_TEST(Hazard, OneLayerKeepsItsCodesOnceFrozen) {
    const qn_data *data = qn_test_data("x[4,3,5,5]");
    const outcome o = quantize(device_name, "input x[?,3,5,5]; y = Conv x w[3,3,1,1] b[3]", data);
    check_frozen_equals_prepared(&o, data, "y");
    CHECK_NUMBER(o.verdict, "layers.count", 1);
    CHECK(gap_to_float(&o, data) < 2 * step_of(&o, "y"));
}

QN_DEVICE_TEST(Hazard, ThirtyResidualBlocksDifferInNoCode) {
    const char *text = "input x0[?,4,3,3]";
    for (int i = 0; i < 30; i++)
        text = qn_test_format("%s; c%d = Conv x%d w%d[4,4,1,1]*0.3 b%d[4]*0.1; x%d = Add x%d c%d", text, i, i, i, i,
                              i + 1, i, i);
    const qn_data *data = qn_test_data("x0[4,4,3,3]");
    const outcome o = quantize(device_name, qn_test_format("%s; y = Conv x30 w[4,4,1,1]", text), data);
    CHECK_NUMBER(o.verdict, "float", 0);
    CHECK_NUMBER(o.verdict, "freeze.mismatches", 0);
    CHECK(qn_result_number(o.verdict, "freeze.values") >= 62 * 4 * 36);
    check_frozen_equals_prepared(&o, data, "x15");
    check_frozen_equals_prepared(&o, data, "y");
}

/* Only calibration and training move a range, and both leave the scales that evaluation then uses. */
QN_DEVICE_TEST(Hazard, FreezingUsesTheScalesLastEvaluated) {
    qn_context *context = qn_test_context(device_name);
    const qn_data *data = qn_test_classes("x[4,3]", 2), *larger = qn_test_classes("x[4,3]*10", 2);
    const qn_model *model = qn_test_model("input x[?,3]; h = Gemm x w[3,3]; r = Relu h; y = Gemm r v[3,2]");
    const qn_model *prepared = qn_test_calibrated(context, model, data, ""), *before = qn_test_exported(prepared);
    qn_test_evaluate(context, prepared, larger, "");
    CHECK(qn_test_same_model(qn_test_exported(prepared), before));
    const qn_model *trained = qn_test_trained(NULL, context, prepared, larger, "steps=2 lr=0");
    CHECK(!qn_test_same_model(qn_test_exported(trained), before));
    CHECK(qn_tensor_equal(qn_test_read(context, trained, data, "y"),
                          qn_test_read(context, qn_test_exported(trained), data, "y")));
}

QN_DEVICE_TEST(Hazard, DeadChannelStillGivesItsBias) {
    const qn_data *data = qn_test_data("x[4,2,1,1]");
    const outcome o =
        quantize(device_name, "input x[?,2,1,1]; y = Conv x w[3,2,1,1]{1,-1,0,0,0,0} b[3]{0,0.75,0}", data);
    check_scales_are_positive(o.int8);
    const qn_tensor *y = qn_test_read(o.context, o.int8, data, "y");
    for (int sample = 0; sample < 4; sample++) {
        CHECK_NEAR(qn_tensor_get(y, 3 * sample + 1), 0.75, step_of(&o, "y") / 2);
        CHECK_EQ(qn_tensor_get(y, 3 * sample + 2), 0);
    }
}

QN_DEVICE_TEST(Hazard, ReluThatNeverFiresHasAScale) {
    const qn_data *data = qn_test_classes("x[4,2]", 2);
    const outcome o = quantize(device_name,
                               "input x[?,2]; h = Gemm x w[2,2] b[2]{-9} transB=1; dead = Relu h;"
                               "y = Gemm dead v[2,2] c[2]{0.3,-0.2} transB=1",
                               data);
    check_scales_are_positive(o.int8);
    CHECK_NEAR(gap_to_float(&o, data), 0, 0.01);
    check_scales_are_positive(qn_test_exported(qn_test_trained(NULL, o.context, o.prepared, data, "steps=3 batch=4")));
}

QN_DEVICE_TEST(Hazard, WeightScaleWidensUntilTheBiasFits) {
    const qn_data *data = qn_test_data("x[4,2,1,1]{0,127.5,64,3,127.5}");
    const outcome o = quantize(device_name, "input x[?,2,1,1]; y = Conv x w[2,2,1,1]{1e-7} b[2]{5,-4.5}", data);
    CHECK_EQ(step_of(&o, "x"), 0.5);
    CHECK_NEAR(gap_to_float(&o, data), 0, step_of(&o, "y"));
}

QN_DEVICE_TEST(Hazard, FoldingSurvivesZeroAndNegativeGamma) {
    const qn_data *data = qn_test_classes("x[4,2,1,1]", 3);
    const outcome o = quantize(device_name,
                               "input x[?,2,1,1]; c = Conv x w[3,2,1,1]{1,0.5};"
                               "y = BatchNormalization c g[3]{1,0,-1} b[3]{0,0.5,0} m[3]{0} v[3]{1}",
                               data);
    CHECK_NEAR(gap_to_float(&o, data), 0, 1.5 * step_of(&o, "y"));
    CHECK_NEAR(qn_tensor_get(qn_test_read(o.context, o.int8, data, "y"), 1), 0.5, step_of(&o, "y") / 2);
    for (char **mode = qn_test_split("batch-norm=fold batch-norm=live", " "); *mode; mode++) {
        const qn_data *step = qn_test_outputs(o.context, qn_test_apply(o.prepared, "differentiate", *mode), data);
        CHECK(step->arrays.count >= 4);
        for (size_t i = 0; i < step->arrays.count; i++) CHECK(qn_tensor_is_finite(step->arrays.item[i].tensor));
        const qn_model *trained =
            qn_test_trained(NULL, o.context, o.prepared, data, qn_test_format("steps=2 batch=4 %s", *mode));
        CHECK_NUMBER(qn_test_verify(o.context, trained, qn_test_exported(trained), data, "batch=4"), "ok", 1);
    }
}

QN_DEVICE_TEST(Hazard, SumsDoNotSaturateAtSixteenBits) {
    const qn_data *data = qn_test_data("x[4,2]{255}");
    const outcome o = quantize(device_name, "input x[?,2]; y = Gemm x w[1,2]{127} transB=1", data);
    const qn_tensor *codes = qn_test_initializer(o.int8, "w.quantized.codes");
    CHECK_EQ(qn_tensor_get(codes, 0) + qn_tensor_get(codes, 1), 128);
    const qn_model *theirs = qn_test_model("input x[?,2]; q = QuantizeLinear x s[]{1}; d = DequantizeLinear q s;"
                                           "w = DequantizeLinear codes:int8[1,2]{127} s; y = Gemm d w transB=1");
    CHECK_EQ(qn_tensor_get(qn_test_read(o.context, theirs, data, "y"), 0), 64770);
}

QN_DEVICE_TEST(Hazard, SkipBranchRunsOnIntegersAndLeftoversAreListed) {
    const outcome o = quantize(device_name,
                               "input x[?,3,4,4]; a = Conv x wa[3,3,3,3] pads=1,1,1,1; r = Relu a;"
                               "b = Conv r wb[3,3,1,1]; sum = Add b x; out = Relu sum; c = Conv out wc[2,3,4,4];"
                               "flat = Flatten c; y = Softmax flat",
                               qn_test_data("x[4,3,4,4]"));
    CHECK_NUMBER(o.verdict, "layers.count", 3);
    CHECK_NUMBER(o.verdict, "float", 1);
    CHECK_TEXT(o.verdict, "float.0.name", "/y");
    CHECK_TEXT(qn_test_inspect(o.int8), "layers.2.op", "QAdd");
}

QN_DEVICE_TEST(Hazard, BatchDimensionStaysSymbolic) {
    const outcome o = quantize(device_name,
                               "input x[?,3,8,8]; c = Conv x w[2,3,3,3] strides=3,3; n = Shape c end=1;"
                               "shape = Concat n rest{8} axis=0; flat = Reshape c shape; y = Gemm flat v[8,3]",
                               qn_test_data("x[4,3,8,8]"));
    CHECK_TEXT(qn_test_inspect(o.int8), "inputs.0.shape.0", "N");
    CHECK_EQ(o.int8->graph->outputs.port[0].shape.dim[0], -1);
    const qn_data *seven = qn_test_data("x[7,3,8,8]"), *one = qn_test_data("x[1,3,8,8]");
    const float *together = qn_test_read(o.context, o.int8, seven, "y")->values;
    const qn_tensor *x = qn_data_find(one, "x");
    for (int i = 0; i < 7; i++) {
        memcpy(x->values, (char *)qn_data_find(seven, "x")->values + i * qn_tensor_bytes(x), qn_tensor_bytes(x));
        const qn_tensor *alone = qn_test_read(o.context, o.int8, one, "y");
        for (int k = 0; k < 3; k++) CHECK_EQ(qn_tensor_get(alone, k), together[3 * i + k]);
    }
}

QN_DEVICE_TEST(Hazard, CalibrationMemoryDoesNotGrowWithTheBatches) {
    qn_context *context = qn_test_context(device_name);
    const qn_model *model = qn_test_model("input x[?,1,4,4]; y = Conv x w[16,1,1,1]");
    const qn_data *data = qn_test_data("x[400,1,4,4]");
    context->device->config.resident_share = 0; /* samples that stay on a GPU give way to anything else */
    qn_test_calibrated(context, model, data, "batch=2 calib-samples=16"); /* the fewest that try remedies */
    const size_t peak = context->device->peak_bytes, left = context->device->bytes_in_use;
    CHECK(peak > left);
    qn_test_calibrated(context, model, data, "batch=2 calib-samples=400");
    CHECK_EQ(context->device->peak_bytes, peak);
    CHECK_EQ(context->device->bytes_in_use, left);
}

QN_DEVICE_TEST(Hazard, NanIsReportedWithItsTensorAndSample) {
    qn_context *context = qn_test_context(device_name);
    const qn_data *data = qn_test_small_data(8);
    qn_model *prepared = qn_test_calibrated(context, qn_test_small_net(), data, "batch=8");
    ((float *)qn_data_find(data, "x")->values)[2 * 72 + 5] = NAN;
    const qn_options *options = qn_test_options("batch=8");
    CHECK_FAILS(qn_calibrate(NULL, context, prepared, data, options), QN_ERR_INVALID, "'x': sample 2 holds NaN");
    CHECK_FAILS(qn_train(NULL, context, prepared, data, options), QN_ERR_INVALID, "'x': sample 2 holds NaN");
    CHECK_FAILS(qn_evaluate(NULL, context, prepared, data, options), QN_ERR_INVALID, "'x': sample 2 holds NaN");
}

QN_DEVICE_TEST(Hazard, MaskBeforeSoftmaxEntersNoRange) {
    const qn_data *data = qn_test_data("x[4,3]");
    for (char **hidden = qn_test_split("-inf -1e9", " "); *hidden; hidden++) {
        const char *text = qn_test_format("input x[?,3]; s = Gemm x w[3,3] transB=1; m = Add s mask[3]{0,%s,0};"
                                          "p = Softmax m; y = Gemm p v[3,3]{1,0,0,0} transB=1",
                                          *hidden);
        const outcome o = quantize(device_name, text, data);
        check_scales_are_positive(o.int8);
        CHECK_NEAR(gap_to_float(&o, data), 0, 0.02);
    }
}

QN_DEVICE_TEST(Hazard, RangeReachesAClipBeyondTheData) {
    const qn_data *data = qn_test_data("x[4,2,1,1]");
    for (int low = -6; low <= 5; low += 11) {
        const char *text =
            qn_test_format("input x[?,2,1,1]; c = Conv x w[2,2,1,1]; y = Clip c low[]{%d} high[]{%d}", low, low + 1);
        const outcome o = quantize(device_name, text, data);
        CHECK_NEAR(gap_to_float(&o, data), 0, 0.02);
    }
}

QN_TEST(Hazard, NegativeVarianceIsRefused) {
    qn_model *model =
        qn_test_model("input x[?,2]; g = Gemm x w[2,2]; y = BatchNormalization g a[2] b[2] m[2] v[2]{1,-1}");
    CHECK_FAILS(qn_model_apply(model, "prepare", NULL), QN_ERR_INVALID, "'v'");
}

QN_TEST(Hazard, NarrowWeightsUseTheirWholeRangeAndNoMore) {
    static const struct {
        const char *options;
        int largest;
    } widths[] = {{"", 127}, {"reduce-range=true", 63}, {"weight-bits=4", 7}, {"weight-bits=2 reduce-range=true", 1}};
    for (int i = 0; i < QN_COUNTOF(widths); i++) {
        const qn_model *int8 = qn_test_exported(
            qn_test_calibrated(qn_test_context("cpu"), qn_test_small_net(), qn_test_small_data(4), widths[i].options));
        const qn_tensor *codes = qn_test_node(int8, "/depthwise")->in[1]->producer->in[QN_IN_X]->data;
        CHECK_EQ(codes->type, QN_I8);
        for (int channel = 0; channel < 8; channel++) {
            double largest = 0;
            for (int k = 0; k < 9; k++) largest = fmax(largest, fabs(qn_tensor_get(codes, 9 * channel + k)));
            CHECK_EQ(largest, widths[i].largest);
        }
    }
}

/* The mask is made in the model from 0 and 1, is given ready, or is filled in by Where. */
QN_TEST(Hazard, AMaskEntersNoRangeWhateverReadsIt) {
    static const char *const maskings[][2] = {
        {"off = Sub one[]{1} m; bias = Mul off fill[]{-3.4028235e38}; masked = Add a bias", "1,0,1"},
        {"off = Sub one[]{1} m; bias = Mul off fill[]{-10000}; masked = Add bias a", "1,0,1"},
        {"masked = Add a m", "0,-1e9,0"},
        {"on = Greater m zero[]{0}; filled = Where on a fill[]{-1e9}; masked = Add filled a", "1,0,1"},
        {"masked = Add a constant[6]{0,-1e9,0}; unused = Identity m", "1"},
    };
    static const char *const readers[] = {"MaxPool masked kernel_shape=6", "Sigmoid masked", "Relu masked"};
    qn_context *context = qn_test_context("cpu");
    for (int i = 0; i < QN_COUNTOF(maskings) * QN_COUNTOF(readers); i++)
        for (char **target = qn_test_split("target=ort target=tensorrt target=openvino", " "); *target; target++) {
            const char *const *masking = maskings[i / QN_COUNTOF(readers)];
            const qn_data *data = qn_test_data(qn_test_format("x[16,4,6] m[16,4,6]{%s}", masking[1]));
            const qn_model *model = qn_test_model(
                qn_test_format("input x[?,4,6]; input m[?,4,6]; a = Conv x w[4,4,1]; %s; r = %s; y = Conv r v[3,4,1]",
                               masking[0], readers[i % QN_COUNTOF(readers)]));
            const qn_model *int8 = qn_test_exported(qn_test_calibrated(context, model, data, *target));
            const double error =
                qn_test_relative_gap(qn_test_read(context, int8, data, "y"), qn_test_read(context, model, data, "y"));
            CHECK_THAT(error < 0.03, "%s, %s, %s: %g", masking[0], readers[i % QN_COUNTOF(readers)], *target, error);
        }
}

/* As in linear attention: the last column of a product divides the others, and is often near 0. */
QN_TEST(Hazard, ADivisorIsNotRounded) {
    const qn_data *data = qn_test_data("x[8,6,4]");
    const outcome o = quantize("cpu",
                               "input x[?,6,4]; a = MatMul x u[4,2]; q = Relu a; b = MatMul x v[4,2]; k = Relu b; "
                               "kt = Transpose k perm=0,2,1; ones = Pad x pads{0,0,0,0,0,1} one[]{1}; "
                               "kv = MatMul kt ones; all = MatMul q kv; top = Slice all zero{0} four{4} last{2}; "
                               "sum = Slice all four five{5} last; guarded = Add sum epsilon[]{1e-5}; "
                               "mean = Div top guarded; y = MatMul mean w[4,3]",
                               data);
    for (char **name = qn_test_split("all kv ones", " "); *name; name++)
        CHECK_THAT(!qn_value_made_by(qn_graph_find(o.int8->graph, *name), &qn_op_dequantize_linear), "%s", *name);
    CHECK(qn_tensor_is_finite(qn_test_read(o.context, o.int8, data, "mean")));
}

QN_TEST(Hazard, StandardizedWeightsAreQuantized) {
    for (int is_training = 0; is_training < 2; is_training++) {
        const char *text = qn_test_format("input x[?,2,4,4]; rows = Reshape w[3,2,3,3] flat{1,3,-1}; "
                                          "norm = BatchNormalization rows" NORM_OPERANDS(
                                              "n", 3) " training_mode=%d; "
                                                      "shape = Shape w; v = Reshape norm shape; y = Conv x v",
                                          is_training);
        CHECK_NUMBER(quantize("cpu", text, qn_test_data("x[8,2,4,4]")).verdict, "layers.count", 1);
    }
}

QN_TEST(Hazard, ABiasThatIsAlsoAnAddendStaysABias) {
    const outcome o = quantize("cpu",
                               "input x[?,4]; a = Gemm x u[4,4] b[4] transB=1; r = Relu a; s = Add r b; "
                               "y = Gemm s v[4,4] b transB=1",
                               qn_test_data("x[8,4]"));
    CHECK_NUMBER(o.verdict, "layers.count", 2);
}

/* As where a rotary embedding turns all of a head, and passes on the rest. The second is empty only at a later size. */
QN_TEST(Hazard, AnEmptySliceOfCodesIsHarmless) {
    static const char *const text = "input x[?,2,?]; c = Conv x w[4,2,1]; rest = Slice c first{4} end{99} axis{2}; "
                                    "t = Tanh c; both = Concat t rest axis=2; y = Conv both v[2,4,1]";
    for (int length = 4; length <= 6; length += 2) {
        const outcome o = quantize("cpu", text, qn_test_data(qn_test_format("x[8,2,%d]", length)));
        CHECK(gap_to_float(&o, qn_test_data("x[2,2,4]*0.5")) < 0.05);
    }
}
