/* What the search weighs: its forecast of the gate, the cost of layers in float, and time. */
#include "harness/fragile_job.h"
#include "jobs/analysis/search/forecast.h"

static void check_repeats(void) {
    qn_test_quench(0, "quantize --config @out.onnx.yaml -o @again.onnx");
    CHECK(qn_test_same_file(qn_test_temp_path("out.onnx"), qn_test_temp_path("again.onnx")));
}

static qn_forecast forecast_of(int64_t samples, double drop, double changed) {
    qn_score score = {.samples = samples};
    score.has[QN_METRIC_TOP1] = score.has[QN_METRIC_AGREEMENT] = true;
    score.of[QN_METRIC_TOP1] = (qn_reading){0.8, drop, -1, 1};
    score.of[QN_METRIC_AGREEMENT] = qn_agreement_reading(1 - changed, 1);
    score.of[QN_METRIC_NEAR_CHANGES].value = changed;
    return qn_forecast_gate(&score, qn_test_options("max-drop=0.02"));
}

QN_TEST(Search, BelievesADropOfNothingOnlyFromManySamples) {
    const qn_forecast few = forecast_of(50, 0, 0.1), many = forecast_of(4000, 0, 0.1);
    CHECK_NEAR(few.expected, 0.03 * 5 / 6, 1e-9);
    CHECK(!qn_is_likely_to_pass(&few));
    CHECK(qn_is_safe(&many));
}

QN_TEST(Search, ReconstructsNarrowWeightsBeforeItLeavesAnyInFloat) {
    const qn_model *model = qn_test_model("input x[?,2]; a = Gemm x a.w[32,2] transB=1; b = Gemm a b.w[32,32] transB=1;"
                                          "y = Gemm b y.w[1,32] transB=1");
    CHECK_OK(qn_model_save(model, qn_test_temp_path("net.onnx")));
    CHECK_OK(qn_data_save(qn_test_data("x[100,2]"), qn_test_temp_path("data.npz")));
    CHECK_OK(qn_data_save(qn_test_data("x[90,2]"), qn_test_temp_path("held.npz")));
    const char *job = FRAGILE_JOB "--weight-bits 3 --calibrator minmax --search --max-drop 0.03";
    const qn_result *result = qn_test_quench_json(0, job);
    CHECK_TEXT(result, "search.chosen", "calibrator minmax, reconstruction by layers");
    CHECK_NUMBER(result, "search.trials.1.samples", 50);
    CHECK_NUMBER(result, "calibrate.reconstruction.samples", 100);
    CHECK_NUMBER(result, "integer_share", 1);
    check_repeats();
    CHECK_NUMBER(qn_test_quench_json(0, qn_test_format("%s --validation-samples 30", job)),
                 "calibrate.reconstruction.samples", 70);
    check_repeats();
}

/* Either of the two branches in float would do. The wide one has more of the error, and nearly all of the work. */
QN_TEST(Search, LeavesTheCheaperLayerInFloat) {
    const qn_model *model = qn_test_model("input x[?,64]; input z[?,2]; wide = Gemm x wide.w[64,64] transB=1; narrow = "
                                          "Gemm z narrow.w[64,2]*0.97 transB=1;"
                                          "a = Exp wide; b = Exp narrow; sum = Add a b; y = ReduceSum sum axes{1}");
    CHECK_OK(qn_model_save(model, qn_test_temp_path("net.onnx")));
    CHECK_OK(qn_data_save(qn_test_data("x[350,64] z[350,2]"), qn_test_temp_path("data.npz")));
    const char *job = "quantize @net.onnx --data @data.npz --eval-data @held.npz -o @out.onnx --device cpu "
                      "--calibrator minmax --bias-correction=false";
    CHECK_OK(qn_data_save(qn_test_data("x[999,64] z[999,2]"), qn_test_temp_path("held.npz")));
    const qn_result *plain = qn_test_quench_json(0, qn_test_format("%s --report @report.html", job));
    CHECK_TEXT(plain, "sensitivity.layers.0.name", "/wide");
    const qn_result *result = qn_test_quench_json(
        0, qn_test_format("%s --search --max-drop %g", job, 0.88 * qn_result_number(plain, "int8.output_error")));
    CHECK_NUMBER(result, "search.float_layers", 1);
    CHECK_TEXT(result, "search.float_layers.0", "/narrow");
    CHECK_NEAR(qn_result_number(result, "integer_share"), 64.0 / 66, 1e-6);
}

QN_TEST(Search, TakesTheBestSoFarWhenTimeRunsOut) {
    qn_test_write_fragile_job(1, true);
    const qn_result *result =
        qn_test_quench_json(1, FRAGILE_JOB "--search --max-drop -0.5 --search-seconds 0 --steps 2");
    CHECK_NUMBER(result, "search.out_of_time", 1);
    CHECK_NUMBER(result, "search.trials", 2);
    CHECK_NUMBER(result, "train.steps", 2);
}

/* Makes time run out while the second trial calibrates. */
static void outlast_the_budget(const qn_result *event, void *context) {
    const char *stage = qn_result_text(event, "stage");
    if (stage && strcmp(stage, "calibrating") == 0 && ((qn_context **)context)[0]->deadline > 0)
        ((qn_context **)context)[0]->deadline = 1e-9;
}

QN_TEST(Search, GivesUpATrialInItsMiddleAndStillDelivers) {
    static qn_context *context;
    qn_result *result = NULL;
    context = qn_test_context("cpu");
    context->listener = outlast_the_budget;
    context->user = &context;
    CHECK_OK(qn_quantize(&result, context, qn_test_small_net(), qn_test_small_data(16), NULL,
                         qn_test_temp_path("out.onnx"), qn_test_options("search=true max-drop=-1")));
    qn_test_own_result(result);
    CHECK_NUMBER(result, "search.out_of_time", 1);
    CHECK_NUMBER(result, "search.trials", 1);
    CHECK_NUMBER(result, "verify.ok", 1);
}

QN_TEST(Search, NamesNoLayerThatEqualizationHasAdded) {
    const qn_model *model =
        qn_test_model("input x[?,2,3,3]; a = Conv x a.w[4,2,1,1]{200,100,1,-1,.5,1,-1,.3}; h = HardSwish a;"
                      "b = Conv h b.w[4,4,1,1]{.005,1,-1,.5}; c = Conv b c.w[4,4,1,1]; y = Conv c y.w[1,4,1,1]");
    CHECK_OK(qn_model_save(model, qn_test_temp_path("net.onnx")));
    CHECK_OK(qn_data_save(qn_test_data("x[40,2,3,3]"), qn_test_temp_path("data.npz")));
    const qn_result *result = qn_test_quench_json(1, "quantize @net.onnx --data @data.npz -o @out.onnx --device cpu "
                                                     "--equalize --calibrator minmax --search --max-drop -1");
    const int last = (int)qn_result_number(result, "search.trials") - 1;
    CHECK_NUMBER(result, "calibrate.remedies.0.multiplications", 1);
    CHECK_CONTAINS(qn_result_text(result, qn_test_format("search.trials.%d.what", last)), "3 layers in float");
}
