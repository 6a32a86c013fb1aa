/* The gate: a ruined model fails, with labels or without, and noise decides nothing. */
#include "jobs/gate.h"

#include "harness/fragile_job.h"
#include "jobs/hold_out.h"

QN_TEST(Gate, HoldsTopOneToAPointByDefault) {
    qn_test_write_fragile_job(1000, true);
    const qn_result *failed = qn_test_quench_json(1, FRAGILE_JOB);
    CHECK_NUMBER(failed, "gate.max_drop", 0.01);
    CHECK_TEXT(failed, "gate.measure", "top1");
    CHECK_NEAR(qn_result_number(failed, "gate.drop"), 1 - qn_result_number(failed, "int8.agreement"), 1e-8);
    CHECK_NUMBER(failed, "verify.ok", 1);
}

QN_TEST(Gate, WithoutLabelsJudgesByAgreementOrOutputError) {
    qn_test_write_fragile_job(1000, false);
    const qn_result *usual = qn_test_quench_json(1, FRAGILE_JOB);
    CHECK_TEXT(usual, "gate.measure", "output_error");
    CHECK_NUMBER(usual, "gate.max_drop", 0.25);
    qn_test_quench(0, FRAGILE_JOB "--max-drop 0.9");
    CHECK_TEXT(qn_test_quench_json(1, FRAGILE_JOB "--max-drop 0.05"), "gate.measure", "agreement");

    qn_context *context = qn_test_context("cpu");
    const qn_model *model = qn_test_model("input x[?,8,1,1]; y = ConvTranspose x w[8,2,2,2]; z = Conv y v[2,2,1,1]");
    CHECK_OK(qn_model_save(model, qn_test_temp_path("net.onnx")));
    const qn_result *result = qn_test_quench_json(1, FRAGILE_JOB "--max-drop 0.001");
    const qn_data *held = qn_test_data("x[300,8,1,1]");
    const double error =
        qn_test_relative_gap(qn_test_read(context, qn_test_load(qn_result_text(result, "output")), held, "z"),
                             qn_test_read(context, model, held, "z"));
    CHECK_TEXT(result, "gate.measure", "output_error");
    CHECK_NEAR(qn_result_number(result, "gate.drop"), error, 1e-6);
    qn_test_quench(0, FRAGILE_JOB "--max-drop 0.05");
}

static qn_verdict usual_verdict(qn_score c) { return qn_gate(&c, NULL); }

static qn_score scores(double error, double agreement) {
    qn_score c = {.samples = 500, .commonest = 0.1};
    c.has[QN_METRIC_OUTPUT_ERROR] = true;
    c.has[QN_METRIC_AGREEMENT] = c.has[QN_METRIC_SCORE_ERROR] = !isnan(agreement);
    c.of[QN_METRIC_OUTPUT_ERROR] = c.of[QN_METRIC_SCORE_ERROR] = (qn_reading){error, error, NAN, NAN};
    c.of[QN_METRIC_AGREEMENT] = qn_agreement_reading(500 * agreement, 500);
    return c;
}

QN_TEST(Gate, WithoutLabelsExcusesAnErrorOnlyByPredictionsThatHold) {
    CHECK(usual_verdict(scores(0.25, 0.42)).ok); /* an embedding */
    CHECK(!usual_verdict(scores(0.26, 0.89)).ok);
    CHECK(usual_verdict(scores(0.26, 0.9)).ok);
    CHECK(!usual_verdict(scores(0.26, NAN)).ok);
    qn_score c = scores(0.8, 1);
    c.commonest = 0.95;
    CHECK(!usual_verdict(c).ok);
    c = scores(0.3, 1);
    c.others_error = 0.3;
    CHECK(!usual_verdict(c).ok);
    c = scores(0.03, 0.42);
    c.of[QN_METRIC_SCORE_ERROR].drop = 0.9;
    CHECK(!usual_verdict(c).ok);
}

QN_TEST(Gate, SeesThroughAnOffsetThatAllClassesShare) {
    CHECK_OK(qn_model_save(qn_test_model("input x[?,8,1,1]; c = Conv x w[4,8,1,1] b[4]{1000}; y = Flatten c"),
                           qn_test_temp_path("net.onnx")));
    CHECK_OK(qn_data_save(qn_test_data("x[64,8,1,1]"), qn_test_temp_path("data.npz")));
    const qn_result *result = qn_test_quench_json(1, "quantize @net.onnx --data @data.npz -o @out.onnx --device cpu");
    CHECK(qn_result_number(result, "int8.output_error") < 0.01);
    CHECK_TEXT(result, "gate.measure", "score_error");
}

static qn_score labelled(int64_t samples, int64_t lost, int64_t gained, double error) {
    qn_score c = scores(error, 1 - (double)(lost + gained) / (double)samples);
    c.samples = samples;
    c.has[QN_METRIC_TOP1] = true;
    c.of[QN_METRIC_TOP1] = qn_paired_drop((double)lost, (double)gained, (double)samples);
    return c;
}

QN_TEST(Gate, FailsADropByDefaultOnlyBeyondItsNoise) {
    const qn_score noisy = labelled(500, 13, 6, 0.05);
    const qn_verdict verdict = usual_verdict(noisy);
    CHECK(verdict.ok);
    CHECK_EQ(verdict.drop, 0.014);
    CHECK_NEAR(verdict.low, 7.0 / 502 - 1.96 * sqrt(21 - 49.0 / 502) / 502, 1e-12);
    CHECK_NEAR(verdict.high, 7.0 / 502 + 1.96 * sqrt(21 - 49.0 / 502) / 502, 1e-12);
    CHECK(!qn_gate(&noisy, qn_test_options("max-drop=0.01")).ok);
    CHECK(!usual_verdict(labelled(50000, 1300, 600, 0.05)).ok);
    CHECK(!usual_verdict(labelled(4, 1, 0, 0.9)).ok);    /* too few to be sure, but the outputs are ruined */
    CHECK(usual_verdict(labelled(500, 30, 40, 0.9)).ok); /* training moved the outputs, for the better */
}

QN_TEST(Gate, PrintsTheDropWithItsInterval) {
    qn_test_write_fragile_job(1, true);
    CHECK_CONTAINS(qn_test_quench(0, FRAGILE_JOB).out, "(95% interval of the fall: ");
}

QN_TEST(Gate, FailsAndSaysWhyWhenTheFloatModelIsAtChance) {
    const qn_model *model = qn_test_model("input x[?,10]; y = Gemm x w[10,10]{1,0,0,0,0,0,0,0,0,0,0}");
    const char *job = "quantize @net.onnx --data @data.npz -o @out.onnx --device cpu ";
    static const char *const rows[][2] = {
        {"x[40,10]{1,0,0,0,0,0,0,0,0,0,0} labels:int64[40]{5}", "labels are probably numbered otherwise"},
        {"x[40,10]{1,0,0,0,0,0,0,0,0,0} labels:int64[40]{0,1,2,3,4,5,6,7,8,9}", "not preprocessed as in its training"}};
    CHECK_OK(qn_model_save(model, qn_test_temp_path("net.onnx")));
    for (int i = 0; i < QN_COUNTOF(rows); i++) {
        CHECK_OK(qn_data_save(qn_test_data(rows[i][0]), qn_test_temp_path("data.npz")));
        const qn_result *result = qn_test_quench_json(1, qn_test_format("%s--max-drop 0.5", job));
        CHECK_NUMBER(result, "gate.drop", 0);
        CHECK_CONTAINS(qn_result_text(result, "gate.cause"), rows[i][1]);
        CHECK_CONTAINS(qn_test_quench(1, job).out, "gate FAILED: the float model is no better than chance");
    }
    CHECK_OK(qn_data_save(qn_test_data("x[1,10]{1,0} labels:int64[1]{5}"), qn_test_temp_path("data.npz")));
    qn_test_quench(0, job); /* one wrong answer shows nothing */
}

QN_TEST(Gate, JudgesOutputsOfEveryType) {
    const char *job = "quantize @net.onnx --data @data.npz -o @out.onnx --device cpu ";
    CHECK_OK(qn_data_save(qn_test_data("x[256,16]*4"), qn_test_temp_path("data.npz")));
    for (char **type = qn_test_split("10 16 6", " "); *type; type++) {
        CHECK_OK(qn_model_save(
            qn_test_model(qn_test_format("input x[?,16]; g = MatMul x w[16,8]*9; y = Cast g to=%s", *type)),
            qn_test_temp_path("net.onnx")));
        CHECK_NEAR(qn_result_number(qn_test_quench_json(0, job), "int8.output_error"), 0.01, 0.008);
        const qn_result *coarse = qn_test_quench_json(1, qn_test_format("%s--weight-bits 2", job));
        CHECK_NUMBER(coarse, "gate.ok", 0);
        CHECK_NUMBER(coarse, "verify.ok", 1);
    }
}

/* Counts how often each row is in the job's samples. */
static void count_rows(int *counts, const qn_samples *samples) {
    for (int64_t i = 0; i < samples->count; i++) counts[qn_samples_row(samples, i)]++;
}

QN_TEST(HoldOut, NeverJudgesOnWhatTrainsHoweverFewThereAre) {
    static const int rows[][2] = {{2, 1}, {9, 1}, {100, 20}, {999, 100}, {3000, 300}, {20000, 1000}};
    for (int i = 0; i < QN_COUNTOF(rows); i++) {
        const int all = rows[i][0];
        const qn_data *data = qn_test_data(qn_test_format("x[%d,1]", all));
        qn_job training = {
            qn_test_context("ref"), qn_test_options(all > 2 ? "steps=1 validation-samples=3" : "steps=1"), {0}};
        qn_job evaluation = training;
        qn_samples validation = {0};
        bool is_apart = false;
        CHECK_OK(qn_samples_all(&training.samples, data));
        CHECK_OK(qn_hold_out_evaluation(&is_apart, &training, &evaluation, i % 2 ? data : NULL));
        CHECK_OK(qn_hold_out_validation(&training, &validation, 0));
        CHECK(is_apart);
        CHECK_EQ(evaluation.samples.count, rows[i][1]);
        int *counts = qn_test_alloc((size_t)all, sizeof(int));
        count_rows(counts, &training.samples);
        count_rows(counts, &evaluation.samples);
        count_rows(counts, &validation);
        for (int row = 0; row < all; row++) CHECK_EQ(counts[row], 1);
    }
    qn_test_write_small_job(1);
    CHECK_CONTAINS(qn_test_quench(2, "quantize @net.onnx --data @data.npz -o @out.onnx --steps 1").err,
                   "data.npz: one sample cannot");
}
