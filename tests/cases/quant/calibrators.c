/* The calibrators, on tensors whose best range is known, and bias correction. */
#include "harness/jobs.h"
#include "passes/passes.h"
#include "passes/quantize/quantizers.h"

/* The greatest value that the input's codes stand for, after calibrating on samples of one value each. */
static double threshold_of(const char *device_name, const qn_data *data, const char *options) {
    const qn_shape *shape = &qn_data_find(data, "x")->shape;
    const qn_model *model =
        qn_test_model(qn_test_format("input x[?,%d]; y = Gemm x w[%d,2]", (int)shape->dim[1], (int)shape->dim[1]));
    const qn_model *prepared = qn_test_calibrated(qn_test_context(device_name), model, data, options);
    return qn_tensor_get(qn_test_initializer(prepared, "x.scale"), 0) *
           (UINT8_MAX - qn_tensor_get(qn_test_initializer(prepared, "x.zero_point"), 0));
}

static float *values_of(const qn_data *data) { return qn_data_find(data, "x")->values; }

QN_DEVICE_TEST(Calibrator, MinMaxCoversEverythingAndANonNegativeTensorIsUnsigned) {
    CHECK_NEAR(threshold_of(device_name, qn_test_data("x[3,1]{2,5,1}"), "calibrator=minmax batch=1"), 5, 1e-6);
    CHECK_NEAR(threshold_of(device_name, qn_test_data("x[2,2]{-1,2,0,4}"), "calibrator=minmax batch=1"), 4, 1e-6);
}

QN_DEVICE_TEST(Calibrator, AverageIsOfEachSamplesPeakWhateverTheBatch) {
    const qn_data *data = qn_test_data("x[4,2]{2,0,1,1,0,4,3,2}");
    for (int batch = 1; batch <= 4; batch++)
        CHECK_NEAR(threshold_of(device_name, data, qn_test_format("calibrator=avg batch=%d", batch)), 2.5, 1e-6);
}

QN_DEVICE_TEST(Calibrator, PercentileStopsAtItsShareWhateverTheBatch) {
    const qn_data *data = qn_test_data("x[3,683]");
    for (int i = 0; i <= 2048; i++) values_of(data)[i] = (float)i;
    CHECK_NEAR(threshold_of(device_name, data, "percentile=90 batch=3"), 1844.5, 1e-3);
    CHECK_NEAR(threshold_of(device_name, data, "percentile=90 batch=2"), 1844.5, 1e-3);
    CHECK_NEAR(threshold_of(device_name, data, "calibrator=percentile percentile=100"), 2048, 1e-3);
}

QN_DEVICE_TEST(Calibrator, KlTakesTheLeastDivergenceAndNotTheFirstCandidate) {
    CHECK_NEAR(threshold_of(device_name, qn_test_data("x[7,1]{0,1440,1440,2000,2000,2000,2048}"), "calibrator=kl"),
               2001.5, 1e-3);
    CHECK_NEAR(threshold_of(device_name, qn_test_data("x[4,1]{3}"), "calibrator=kl"), 3, 1e-6);
}

/* Between 0 and 1, but for one value. */
static qn_data *with_outlier(float outlier) {
    qn_data *data = qn_test_data("x[64,256]");
    for (int i = 0; i < 64 * 256; i++) values_of(data)[i] = fabsf(values_of(data)[i]);
    values_of(data)[77] = outlier;
    return data;
}

/* For n values and k steps, n * (t / k)^2 / 12 + (outlier - t)^2 is least at t = outlier / (1 + n / (12 * k^2)). */
QN_DEVICE_TEST(Calibrator, MseWeighsClippingAgainstRounding) {
    CHECK_NEAR(threshold_of(device_name, with_outlier(4), "calibrator=mse"), 4 / (1 + 16384 / (12 * 255.0 * 255)),
               0.04);
    CHECK_NEAR(threshold_of(device_name, with_outlier(4), "act-bits=4") * 15 / UINT8_MAX, 1, 0.1);
}

QN_TEST(Calibrator, SearchesKeepNegativeValues) {
    const qn_data *data = qn_test_data("x[4,1]{0.1,0.2,0.3,-1}");
    const qn_model *model = qn_test_model("input x[?,1]; y = Gemm x w[1,1]{1}");
    qn_context *context = qn_test_context("cpu");
    for (char **name = qn_test_split("mse emd kl percentile", " "); *name; name++) {
        const qn_model *prepared = qn_test_calibrated(context, model, data, qn_test_format("calibrator=%s", *name));
        CHECK_NEAR(qn_test_largest_gap(qn_test_read(context, prepared, data, "y"), qn_data_find(data, "x")), 0, 0.021);
    }
}

QN_TEST(Calibrator, EmdKeepsTheMeanAndTheDeviation) {
    const qn_data *data = qn_test_data("x[5,1]{0.5,0.5,0.5,0.5,1}");
    /* Codes 0 to 3 give 2t/3 and t, whose mean is right at t = 9/11; the deviation changes far less with t. */
    const double threshold = threshold_of("cpu", data, "calibrator=emd act-bits=2") * 3 / UINT8_MAX;
    CHECK_NEAR(threshold, 9.0 / 11, 0.01);
}

QN_DEVICE_TEST(Calibrator, EachGivesTheSameRangesAsRef) {
    const qn_model *model = qn_test_model("input x[?,6]; r = Relu x; y = Gemm r w[6,2]");
    const qn_data *data = qn_test_data("x[9,6]");
    for (char **name = qn_test_split("minmax kl percentile mse avg emd", " "); *name; name++) {
        const char *options = qn_test_format("calibrator=%s batch=4", *name);
        CHECK(qn_test_same_model(
            qn_test_calibrated(qn_test_context(device_name), model, data, options),
            qn_test_calibrated(qn_test_context("ref"), model, data, qn_test_format("calibrator=%s", *name))));
    }
}

static double mean_error(qn_context *context, const qn_model *int8, const qn_model *model, const qn_data *data) {
    const qn_tensor *ours = qn_test_read(context, int8, data, "y"), *exact = qn_test_read(context, model, data, "y");
    double sum = 0;
    for (int64_t i = 0; i < qn_tensor_count(exact); i++) sum += qn_tensor_get(ours, i) - qn_tensor_get(exact, i);
    return sum / (double)qn_tensor_count(exact);
}

/* At 2 bits the weights 0.4 round to 0, which takes 0.8 times the inputs' mean of 1 from the output. */
QN_DEVICE_TEST(BiasCorrection, RemovesTheMeanErrorOfAnyLayer) {
    static const char *const bodies[] = {
        "y = Conv x w[1,3,1,1]{1,0.4,0.4} b[1]{0.5}", "y = Conv x w[1,3,1,1]{1,0.4,0.4}",
        "c = Conv x w[1,3,1,1]{1,0.4,0.4}; y = BatchNormalization c g[1]{1} b[1]{0} m[1]{0} v[1]{1}",
        "t = Transpose x perm=0,2,3,1; y = MatMul t w[3,1]{1,0.4,0.4}"};
    qn_context *context = qn_test_context(device_name);
    const qn_data *data = qn_test_data("x[7,3,2,2]+");
    for (int i = 0; i < QN_COUNTOF(bodies); i++) {
        const qn_model *model = qn_test_model(qn_test_format("input x[?,3,2,2]; %s", bodies[i]));
        const char *options = "weight-bits=2 weight-range=observed batch=4 target=openvino";
        CHECK_NEAR(mean_error(context, qn_test_calibrated(context, model, data, options), model, data), -0.8, 0.1);
        const qn_model *corrected =
            qn_test_calibrated(context, model, data, qn_test_format("%s bias-correction=true", options));
        CHECK_NEAR(mean_error(context, qn_test_exported(corrected), model, data), 0, 0.005);
        CHECK_NUMBER(qn_test_verify(context, corrected, qn_test_exported(corrected), data, ""), "ok", 1);
    }
}

/* The first layer's second channel is always 0.4 of a step, which the Mul before the last layer makes large. */
QN_TEST(BiasCorrection, RemovesTheMeanErrorOfEveryRoundingSinceTheLayerBefore) {
    qn_context *context = qn_test_context("cpu");
    const qn_model *model = qn_test_model("input x[?,1,2,2]; c = Conv x w[2,1,1,1]{255,0} b[2]{0,0.4};"
                                          "m = MaxPool c kernel_shape=1,1; s = Mul m k[2,1,1]{0.001,1};"
                                          "y = Conv s v[1,2,1,1]{0,1}");
    const qn_data *data = qn_test_data("x[2,1,2,2]{0,1}");
    CHECK_NEAR(mean_error(context, qn_test_calibrated(context, model, data, ""), model, data), -0.4, 0.01);
    CHECK_NEAR(mean_error(context, qn_test_calibrated(context, model, data, "bias-correction=true"), model, data), 0,
               0.01);
}

QN_TEST(BiasCorrection, CannotBeLeftToFreezing) {
    qn_model *prepared = qn_test_calibrated(qn_test_context("cpu"), qn_test_small_net(), qn_test_small_data(4), "");
    CHECK_FAILS(qn_model_apply(prepared, "freeze", qn_test_options("bias-correction=true")), QN_ERR_INVALID,
                "when calibrating");
}

static double distance_from(qn_context *context, const qn_model *exact, const qn_model *model, const qn_data *data) {
    return qn_test_largest_gap(qn_test_read(context, model, data, "y"), qn_test_read(context, exact, data, "y"));
}

static qn_model *teacher_of(const qn_model *prepared) {
    qn_model *teacher = qn_test_clone(prepared);
    CHECK_OK(qn_fold_batch_norm(teacher->graph));
    CHECK_OK(qn_bypass_quantizers(teacher->graph));
    return teacher;
}

QN_TEST(BiasCorrection, LeavesTheTeacherOfAFileAsTheFloatModel) {
    qn_context *context = qn_test_context("cpu");
    const qn_model *model =
        qn_test_model("input x[?,17,2,2]; c = Conv x w[17,17,1,1]; n = BatchNormalization c" NORM_OPERANDS(
            "n", 17) "; r = Relu n; y = Conv r v[17,17,1,1]");
    const qn_data *data = qn_test_data("x[8,17,2,2]+");
    for (char **how = qn_test_split("weight-bits=2;target=tensorrt number-format=fp8", ";"); *how; how++) {
        const char *path = qn_test_temp_path("prepared.onnx");
        CHECK_OK(qn_model_save(
            qn_test_calibrated(context, model, data, qn_test_format("%s bias-correction=true", *how)), path));
        const qn_model *file = qn_test_load(path);
        CHECK(distance_from(context, model, teacher_of(file), data) < 1e-5);
        file = qn_test_trained(NULL, context, file, data, "steps=0");
        CHECK(distance_from(context, model, teacher_of(file), data) < 1e-5);
    }
}

/* Rounding takes the input's second channel from 0.4 to 0, and the corrected bias gives that back. */
QN_TEST(BiasCorrection, IsNotTaughtASecondTimeToAnExport) {
    qn_context *context = qn_test_context("cpu");
    const qn_model *model = qn_test_model("input x[?,2]; y = Gemm x w[1,2]{0,1} b[1]{0} transB=1");
    const qn_data *data = qn_test_data("x[4,2]{255,0.4}");
    const qn_model *file = qn_test_exported(qn_test_calibrated(context, model, data, "bias-correction=true"));
    qn_result *result = NULL;
    const qn_model *trained = qn_test_trained(&result, context, file, data, "steps=1 lr=0 validation-samples=0");
    CHECK_NEAR(mean_error(context, file, model, data), 0, 0.01);
    CHECK_NEAR(mean_error(context, teacher_of(trained), model, data), 0, 0.01);
    CHECK(qn_result_number(result, "first_loss") < 1e-4); /* against a teacher that gives 0.8, it is 0.25 */
}
